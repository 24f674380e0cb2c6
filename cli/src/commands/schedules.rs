//! `afterword schedules`.

use afterword_client::v1::*;
use afterword_kit::{micros, text::preview, timestamp};
use anyhow::Result;
use jiff::{Timestamp, tz::TimeZone};

use super::Remote;
use crate::{
    args::{ScheduleAction, Schedules, Time, Timing},
    failure::Failure,
    output,
};

pub(super) async fn run(remote: &Remote, args: Schedules) -> Result<()> {
    match args.action.unwrap_or(ScheduleAction::List) {
        ScheduleAction::List => list(remote).await,
        ScheduleAction::Add { prompt, timing } => add(remote, prompt.join(" "), timing).await,
        ScheduleAction::Edit { id, prompt, timing } => {
            update(remote, id, prompt, timing, None).await
        }
        ScheduleAction::Pause { id } => {
            update(remote, id, None, Timing::default(), Some(true)).await
        }
        ScheduleAction::Resume { id } => {
            update(remote, id, None, Timing::default(), Some(false)).await
        }
        ScheduleAction::Delete { id } => {
            let request = DeleteScheduleRequest {
                profile: remote.profile(),
                schedule_id: id.clone(),
                ..Default::default()
            };
            remote
                .output
                .item(&remote.client.call(request).await?, |_| format!("Deleted schedule {id}"))
        }
    }
}

async fn list(remote: &Remote) -> Result<()> {
    let request = ListSchedulesRequest { profile: remote.profile(), ..Default::default() };
    if remote.print_list(0, request, describe).await? == 0 {
        output::note("No schedules yet; make one with `afterword schedules add`.");
    }
    Ok(())
}

async fn add(remote: &Remote, prompt: String, timing: Timing) -> Result<()> {
    let request = CreateScheduleRequest {
        profile: remote.profile(),
        prompt,
        at: at(&timing)?.map(timestamp),
        time_zone: zone(&timing).unwrap_or_default(),
        cron: timing.cron.unwrap_or_default(),
        session_id: timing.session.unwrap_or_default(),
        ..Default::default()
    };
    remote.output.item(&remote.client.call(request).await?.schedule.unwrap_or_default(), describe)
}

async fn update(
    remote: &Remote,
    schedule_id: String,
    prompt: Option<String>,
    timing: Timing,
    paused: Option<bool>,
) -> Result<()> {
    let request = UpdateScheduleRequest {
        profile: remote.profile(),
        schedule_id,
        prompt,
        at: at(&timing)?.map(timestamp),
        time_zone: zone(&timing),
        cron: timing.cron,
        session_id: timing.session,
        paused,
        ..Default::default()
    };
    remote.output.item(&remote.client.call(request).await?.schedule.unwrap_or_default(), describe)
}

/// A time that is given in this machine's zone is shown in it too.
fn zone(timing: &Timing) -> Option<String> {
    let own = || timing.at.as_ref().and(TimeZone::system().iana_name().map(str::to_owned));
    timing.time_zone.clone().or_else(own)
}

fn at(timing: &Timing) -> Result<Option<i64>> {
    Ok(match timing.at {
        None => None,
        Some(Time::Exact(time)) => Some(time.as_microsecond()),
        Some(Time::Local(time)) => {
            let zone =
                timing.time_zone.as_deref().map_or_else(|| Ok(TimeZone::system()), TimeZone::get);
            let zone = zone.map_err(|_| {
                Failure::Usage("--time-zone is no IANA name, such as Europe/Lisbon")
            })?;
            Some(
                zone.to_timestamp(time)
                    .map_err(|_| Failure::Usage("--at is too far off"))?
                    .as_microsecond(),
            )
        }
    })
}

fn describe(schedule: &Schedule) -> String {
    let Schedule { schedule_id, cron, time_zone, session_id, pause_reason, .. } = schedule;
    let zone = TimeZone::get(time_zone).unwrap_or(TimeZone::UTC);
    let local_time = |time| {
        let time = Timestamp::from_microsecond(Option::map_or(time, 0, micros)).unwrap_or_default();
        time.to_zoned_datetime(zone.clone()).strftime("%a %F %R").to_string()
    };
    let when = match &**cron {
        "" => format!("once, on {} ({time_zone})", local_time(schedule.at)),
        cron => format!("{cron} ({time_zone})"),
    };
    let into = if session_id.is_empty() {
        "a new session".to_owned()
    } else {
        format!("session {session_id}")
    };
    let next = match (schedule.paused, schedule.next_at) {
        (true, _) if pause_reason.is_empty() => "paused".to_owned(),
        (true, _) => format!("paused, since {pause_reason}"),
        (false, None) => "no further firing".to_owned(),
        (false, next) => format!("next {}", local_time(next)),
    };
    let last = schedule.last_firing.as_ref().map(|last| {
        let state = last.state().as_str_name().trim_start_matches("RUN_STATE_").to_lowercase();
        let why =
            last.error.as_ref().map(|error| format!(": {}", error.message)).unwrap_or_default();
        format!("\n  last {} in {}, {state}{why}", local_time(last.fired_at), last.session_id)
    });
    format!(
        "{schedule_id}  {when}, into {into}\n  {}\n  {next}{}",
        preview(&schedule.prompt, 200),
        last.unwrap_or_default()
    )
}
