//! Times, as other programs write them in JSON.

use afterword_kit::text::preview;
use jiff::{civil::DateTime, fmt::rfc2822, tz::TimeZone};
use prost_types::Timestamp;
use serde_json::Value;

use crate::openai_messages::{field, text};

const FIELDS: [&str; 6] =
    ["created_at", "timestamp", "createdAt", "create_time", "created", "time"];
/// As seconds this is in the year 5138, and as milliseconds in 1973.
const NEXT_UNIT: f64 = 1e11;
const EARLIEST: i64 = 100_000_000;
const DAY: i64 = 86_400;

/// When a message or a conversation says that it is from, or why that cannot be read.
pub(super) fn of(object: &Value) -> Result<Option<Timestamp>, String> {
    let is_given = |name: &&str| !matches!(text(object, name).trim(), "" | "0" | "0.0");
    let Some(name) = FIELDS.into_iter().find(is_given) else { return Ok(None) };
    plausible(field(object, name)).map(Some).ok_or_else(|| {
        format!(
            "its `{name}`, {}, is not kept; write a time that has passed, as 2024-03-01T09:30:00Z, or as Unix time",
            preview(&text(object, name), 40)
        )
    })
}

/// Digits such as 20240301 read as a day in 1970, and with a time of day as one far ahead. A session from the future
/// would be the latest for ever.
pub(super) fn plausible(value: &Value) -> Option<Timestamp> {
    read(value)
        .filter(|time| (EARLIEST..jiff::Timestamp::now().as_second() + DAY).contains(&time.seconds))
}

/// Unix time in any unit from seconds to nanoseconds, ISO 8601, or RFC 2822. One without a zone is UTC.
pub(super) fn read(value: &Value) -> Option<Timestamp> {
    let time = match value {
        Value::String(text) => {
            written(text.trim()).or_else(|| counted(text.trim().parse().ok()?))?
        }
        number => counted(number.as_f64()?)?,
    };
    // The API takes no year before the first.
    (time.to_zoned_datetime(TimeZone::UTC).year() > 0)
        .then(|| afterword_kit::timestamp(time.as_microsecond()))
}

fn written(text: &str) -> Option<jiff::Timestamp> {
    let local =
        || text.trim_end_matches(" UTC").parse::<DateTime>()?.to_zoned_datetime(TimeZone::UTC);
    let zoned = || local().or_else(|_| rfc2822::parse(text)).map(|time| time.timestamp());
    text.parse().or_else(|_| zoned()).ok()
}

fn counted(count: f64) -> Option<jiff::Timestamp> {
    let seconds =
        [1.0, 1e3, 1e6, 1e9].into_iter().map(|unit| count / unit).find(|s| *s < NEXT_UNIT)?;
    let since = std::time::Duration::try_from_secs_f64(seconds).ok()?;
    jiff::Timestamp::UNIX_EPOCH.checked_add(since).ok()
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, test_runner::RngSeed};
    use serde_json::json;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn every_spelling_of_a_time_reads_the_same(seconds in 200_000_000..4_000_000_000_i64) {
            let time = jiff::Timestamp::from_second(seconds).unwrap();
            let (utc, east) = (time.to_zoned_datetime(TimeZone::UTC), time.to_zoned_datetime(TimeZone::fixed(jiff::tz::offset(2))));
            let written = |format| json!(utc.strftime(format).to_string());
            for spelling in [
                json!(seconds),
                json!(format!(" {seconds}.0")),
                json!(seconds * 1_000),
                json!(seconds * 1_000_000),
                json!(time.to_string()),
                json!(east.strftime("%FT%T%:z").to_string()),
                json!(rfc2822::to_string(&east).unwrap()),
                written("%FT%T.000"),
                written("%F %T"),
                written("%F %T UTC"),
            ] {
                prop_assert_eq!(read(&spelling), Some(Timestamp { seconds, nanos: 0 }), "{}", spelling);
            }
        }
    }

    #[test]
    fn what_is_no_time_or_could_be_two_is_refused() {
        for value in [
            json!("01/02/2024"),
            json!("NaN"),
            json!(-1),
            json!(20_230_501),
            json!(20_230_501_100_000_u64),
            json!("2999-01-01"),
            json!(1e30),
            json!(true),
            json!("-000001-01-01"),
        ] {
            assert!(of(&json!({"created_at": value})).is_err(), "{value}");
        }
    }
}
