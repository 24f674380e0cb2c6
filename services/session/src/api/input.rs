//! Checks on what clients send. Each error names the field, and says what would do.
//!
//! An id that has a type is checked by parsing it, once, in the operation that is given it.

use std::ops::RangeInclusive;

pub(super) use afterword_kit::id::check as id;
use afterword_kit::{Error, Reason, Result};
use afterword_proto::v1::{Sampling, TurnSettings};
use prost_types::Timestamp;

pub(super) const MAX_INSTRUCTIONS_BYTES: usize = 128 << 10;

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

pub(super) fn settings(given: Option<TurnSettings>) -> Result<TurnSettings> {
    let given = given.unwrap_or_default();
    label("settings.model", &given.model)?;
    text("settings.instructions", given.instructions(), MAX_INSTRUCTIONS_BYTES)?;
    sampling("settings.sampling", given.sampling.as_ref()).map(|()| given)
}

pub(super) fn sampling(field: &str, sampling: Option<&Sampling>) -> Result<()> {
    let Some(sampling) = sampling else { return Ok(()) };
    let schema = &sampling.json_schema;
    let is_object = || serde_json::from_str::<serde_json::Map<_, _>>(schema).is_ok();
    let no_object =
        || (!schema.is_empty() && !is_object()).then_some(("json_schema", "is no JSON object"));
    match sampling.fault().or_else(no_object) {
        Some((name, advice)) => Err(Error::invalid(&format!("{field}.{name}"), advice)),
        None => Ok(()),
    }
}
