//! Dates and times as a model is told them: in the profile's zone. Pure.

use afterword_kit::micros;
use jiff::{Timestamp, ZonedDateTime, tz::TimeZone};

#[derive(Clone)]
pub(crate) struct Calendar(TimeZone);

impl Calendar {
    /// The worker's own zone stands in for one that is not given.
    pub(crate) fn of(zone: &str) -> Self {
        Self(
            Some(zone)
                .filter(|name| !name.is_empty())
                .and_then(|name| TimeZone::get(name).ok())
                .unwrap_or_else(TimeZone::system),
        )
    }

    /// Empty if it has no name.
    pub(crate) fn zone(&self) -> &str {
        self.0.iana_name().unwrap_or_default()
    }

    /// Such as `2026-03-04`.
    pub(crate) fn day(&self, time: Option<prost_types::Timestamp>) -> String {
        self.at(time.map_or(0, micros)).date().to_string()
    }

    /// Such as `Wednesday 2026-03-04 09:30 +01:00`.
    pub(crate) fn moment(&self, micros: i64) -> String {
        self.at(micros).strftime("%A %F %R %:z").to_string()
    }

    /// Reads a day, which stands for its start, or a time with or without its offset.
    pub(crate) fn read(&self, text: &str) -> Option<prost_types::Timestamp> {
        let local =
            || text.parse::<jiff::civil::DateTime>().and_then(|time| self.0.to_timestamp(time));
        text.parse::<Timestamp>()
            .or_else(|_| local())
            .ok()
            .map(|time| afterword_kit::timestamp(time.as_microsecond()))
    }

    fn at(&self, micros: i64) -> ZonedDateTime {
        Timestamp::from_microsecond(micros).unwrap_or_default().to_zoned_datetime(self.0.clone())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_day_is_that_of_the_zone() {
        let (tokyo, evening) =
            (Calendar::of("Asia/Tokyo"), Calendar::of("UTC").read("2026-03-04T20:00"));
        assert_eq!(tokyo.day(evening), "2026-03-05");
        assert_eq!(tokyo.moment(micros(evening.unwrap())), "Thursday 2026-03-05 05:00 +09:00");
        assert_eq!(tokyo.read("2026-03-05"), tokyo.read("2026-03-04T15:00:00Z"));
    }
}
