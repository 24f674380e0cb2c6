//! Checks on what clients send. Each error names the field, and says what would do.
//!
//! An id that has a type is checked by parsing it, once, in the operation that is given it.

use std::ops::RangeInclusive;

pub(super) use afterword_kit::id::check as id;
use afterword_kit::{Error, Reason, Result};
use afterword_proto::v1::Sampling;
use prost_types::Timestamp;

/// The years 1 to 9999, which is all that a protobuf timestamp may hold.
const VALID_SECONDS: RangeInclusive<i64> = -62_135_596_800..=253_402_300_799;

/// An id or a name that may be empty.
pub(super) fn label<'a>(field: &str, value: &'a str) -> Result<&'a str> {
    if value.is_empty() { Ok(value) } else { id(field, value) }
}

/// A project's name without the space around it, which may be empty.
pub(super) fn project(value: &str) -> Result<&str> {
    text("project", value, 200)?;
    if value.contains(char::is_control) {
        return Err(Error::invalid("project", "has a control character; give a name on one line"));
    }
    Ok(value.trim())
}

/// Free text, which may be empty.
pub(super) fn text(field: &str, value: &str, max_bytes: usize) -> Result<()> {
    if value.len() > max_bytes {
        let message =
            format!("`{field}` has {} bytes; shorten it to {max_bytes} at most", value.len());
        return Err(Error::new(Reason::TooLarge, message));
    }
    Ok(())
}

pub(super) fn required_text(field: &str, value: &str, max_bytes: usize) -> Result<()> {
    if value.trim().is_empty() {
        return Err(Error::invalid(field, "is empty; give some text"));
    }
    text(field, value, max_bytes)
}

/// An enum value. An unknown one is refused, because any default might not be what the client meant.
pub(super) fn choice<E: TryFrom<i32>>(field: &str, value: i32) -> Result<E> {
    let advice =
        || format!("is {value}, which this server does not know; use one of its named values");
    E::try_from(value).map_err(|_| Error::invalid(field, advice()))
}

pub(super) fn time(field: &str, time: Option<Timestamp>) -> Result<Option<Timestamp>> {
    let is_valid = |at: Timestamp| {
        VALID_SECONDS.contains(&at.seconds) && (0..1_000_000_000).contains(&at.nanos)
    };
    if time.is_none_or(is_valid) {
        Ok(time)
    } else {
        Err(Error::invalid(field, "is not a valid time"))
    }
}

pub(super) fn sampling(sampling: &Sampling) -> Result<()> {
    for (name, value, range) in [
        ("temperature", sampling.temperature, 0.0..=2.0),
        ("top_p", sampling.top_p, 0.0..=1.0),
        ("frequency_penalty", sampling.frequency_penalty, -2.0..=2.0),
        ("presence_penalty", sampling.presence_penalty, -2.0..=2.0),
    ] {
        if value.is_some_and(|value| !range.contains(&value)) {
            let advice = format!("must be from {} to {}", range.start(), range.end());
            return Err(Error::invalid(&format!("sampling.{name}"), advice));
        }
    }
    if sampling.max_output_tokens == Some(0) {
        return Err(Error::invalid("sampling.max_output_tokens", "is 0; give 1 or more, or none"));
    }
    if sampling.stop.len() > 16 {
        return Err(Error::invalid("sampling.stop", "has more than 16 texts; give fewer"));
    }
    sampling.stop.iter().try_for_each(|stop| text("sampling.stop", stop, 200))?;
    label("sampling.reasoning_effort", &sampling.reasoning_effort)?;
    let schema = &sampling.json_schema;
    text("sampling.json_schema", schema, 16 << 10)?;
    if !schema.is_empty() && serde_json::from_str::<serde_json::Map<_, _>>(schema).is_err() {
        return Err(Error::invalid("sampling.json_schema", "is no JSON object"));
    }
    Ok(())
}
