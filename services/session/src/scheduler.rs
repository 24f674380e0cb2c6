//! Fires the schedules that are due. Every node looks at all of them, and whichever owns a firing's session starts it.

use std::{collections::HashMap, sync::Arc, time::Duration};

use afterword_kit::{ProfileName, Reason, Result, RunId, now_micros};
use afterword_proto::{
    internal::v1::{ListDueSchedulesRequest, ScheduleRecord},
    v1::RunState,
};
use futures::{StreamExt, stream};
use tokio::time::timeout;
use tonic::Code;

use crate::{
    access::{Access, Need},
    actor::Actors,
    api::{Call, schedules},
    schedule::Plan,
    store::call,
};

const CONCURRENT_FIRINGS: usize = 16;
/// In one round, so that no profile's schedules hold up another's.
const PER_PROFILE: usize = 64;
/// Between rounds, while there is work.
const BUSY_PAUSE: Duration = Duration::from_millis(100);

/// Goes on until it is dropped.
pub(crate) async fn keep_time(actors: &Arc<Actors>) {
    let node = actors.node();
    // Another node may have been given one meanwhile.
    let longest = node.lease.renewal_interval();
    loop {
        let pause = Box::pin(round(actors)).await.unwrap_or_else(|error| {
            tracing::warn!(%error, "cannot look for schedules that are due");
            longest
        });
        let _ = timeout(pause.min(longest), node.rescheduled.notified()).await;
    }
}

/// Gives the time until there is more to do.
async fn round(actors: &Arc<Actors>) -> Result<Duration> {
    let mut request = ListDueSchedulesRequest {
        now: now_micros(),
        after_wake_at: i64::MIN,
        ..Default::default()
    };
    let (mut pause, mut counts) = (Duration::MAX, HashMap::<_, usize>::new());
    loop {
        let mut page = call!(actors.node().store, list_due_schedules, request.clone())?;
        if let Some(last) = page.records.last() {
            (request.after_wake_at, request.after_schedule_id) =
                (last.wake_at(), last.id().to_owned());
            pause = BUSY_PAUSE;
        }
        page.records.retain(|record| {
            let count = counts.entry(record.profile.clone()).or_default();
            *count += 1;
            *count <= PER_PROFILE
        });
        let attend = async |record: ScheduleRecord| {
            let id = record.id().to_owned();
            if let Err(error) = advance(actors, record).await {
                tracing::debug!(reason = %error.reason, schedule = id, "leaving a schedule for later");
            }
        };
        stream::iter(page.records).for_each_concurrent(CONCURRENT_FIRINGS, attend).await;
        if !page.more {
            let until = |at: i64| {
                Duration::from_micros(at.saturating_sub(now_micros()).try_into().unwrap_or(0))
            };
            return Ok(page.next_wake_at.map_or(pause, |at| until(at).min(pause)));
        }
    }
}

/// Takes a schedule as far as it can go now. Of nodes that write the same step, all but one fail.
async fn advance(actors: &Arc<Actors>, record: ScheduleRecord) -> Result<()> {
    let store = actors.node().profile(ProfileName::parse(&record.profile)?);
    let mut plan = Plan::from(record);
    if plan.fire(now_micros()) {
        let fired = plan.into_next();
        store.put_schedule(fired.clone(), None).await?;
        plan = fired.into();
    }
    let Some(firing) = plan.firing().cloned() else { return Ok(()) };
    match store
        .run(None, &RunId::parse(&firing.run_id)?)
        .await
        .map(|found| found.run.life().clone())
    {
        Ok(run) if !run.state.is_open() => plan.note(run.state, run.error),
        Ok(_) => plan.note(RunState::Running, None),
        Err(error) if error.reason != Reason::RunNotFound => return Err(error),
        // It has been deleted with its session.
        Err(_) if firing.state() == RunState::Running => plan.note(RunState::Cancelled, None),
        Err(_) => {
            let call = Call::new(actors, &Access::UNLIMITED, Need::Write, store.name().as_str())?;
            match schedules::start(call, &plan, firing).await {
                Ok(()) => plan.note(RunState::Running, None),
                // It is left to the session's owner.
                Err(error) if error.reason == Reason::OwnerMoved => return Err(error),
                Err(error) if error.reason == Reason::SessionBusy => {}
                Err(error)
                    if matches!(
                        error.reason.code(),
                        Code::Unavailable | Code::ResourceExhausted
                    ) => {}
                Err(error) => plan.note(RunState::Failed, Some(error.into())),
            }
        }
    }
    plan.rest(now_micros());
    store.put_schedule(plan.into_next(), None).await
}
