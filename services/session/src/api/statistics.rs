//! GetStatistics. The days are worked out here, and the store counts.

use afterword_kit::{Error, Result};
use afterword_proto::{internal::v1::TallyRequest, v1::*};
use jiff::{Timestamp, ToSpan, civil::Date, tz::TimeZone};

use super::{Call, input};
use crate::{record::required, store::call};

const MAX_DAYS: u32 = 366;

pub(crate) async fn get(
    call: Call,
    request: GetStatisticsRequest,
) -> Result<GetStatisticsResponse> {
    if request.days > MAX_DAYS {
        return Err(Error::invalid("days", format!("must be {MAX_DAYS} at most")));
    }
    let zone = match input::label("time_zone", &request.time_zone)? {
        "" => TimeZone::UTC,
        name => TimeZone::get(name).map_err(|_| {
            Error::invalid("time_zone", "is not known; give an IANA name, such as Europe/Lisbon")
        })?,
    };
    let today = zone.to_datetime(Timestamp::now()).date();
    let begun = |date: Date| Some((date, zone.to_timestamp(date.into()).ok()?.as_microsecond()));
    let mut days =
        Vec::from_iter(today.series((-1).day()).take(request.days as usize).filter_map(begun));
    days.reverse();

    let day_starts = days.iter().map(|(_, start)| *start).collect();
    let request = TallyRequest { profile: call.profile().to_string(), day_starts };
    let mut found = required(call!(call.node.store, tally, request)?.found, "its statistics")?;
    found.days.iter_mut().zip(days).for_each(|(day, (date, _))| day.date = date.to_string());
    Ok(found)
}
