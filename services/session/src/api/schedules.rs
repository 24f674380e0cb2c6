//! Making, listing, changing and deleting schedules, and starting their turns.

use afterword_kit::{Error, Reason, Result, RunId, SessionId, now_micros, text::preview};
use afterword_proto::v1::*;

use super::{
    Call, input,
    paging::{self, List},
    sessions, workspace,
};
use crate::{plan::Change, route::Route, schedule::Plan};

const SOURCE: &str = "schedule";
const TITLE_CHARS: usize = 80;
/// A firing writes its schedule too.
const MAX_TRIES: usize = 8;

pub(crate) async fn create(
    call: Call,
    request: CreateScheduleRequest,
) -> Result<CreateScheduleResponse> {
    let CreateScheduleRequest { prompt, cron, at, session_id, time_zone, paused, .. } = request;
    let (at, profile) = (input::time("at", at)?, call.store.get().await?);
    let time_zone = if time_zone.is_empty() { profile.time_zone } else { time_zone };
    let instance_id = instance_of(&call, &session_id).await?;
    let wanted =
        Schedule { prompt, cron, at, session_id, time_zone, paused, ..Schedule::default() };
    let plan = Plan::new(call.profile(), wanted, instance_id, now_micros())?;
    put(&call, plan, |schedule| CreateScheduleResponse { schedule }).await
}

pub(crate) async fn list(
    call: Call,
    request: ListSchedulesRequest,
) -> Result<ListSchedulesResponse> {
    let list = List::new(&call, &["schedules"]);
    let after = list.cursor(&request.page_token)?.unwrap_or_default();
    let page = call.store.schedules(after, paging::limit(request.page_size)?).await?;
    Ok(ListSchedulesResponse {
        next_page_token: list
            .token(page.more, page.records.last().map(|last| last.id().to_owned())),
        schedules: page.records.into_iter().map(|record| Plan::from(record).shown()).collect(),
    })
}

pub(crate) async fn update(
    call: Call,
    request: UpdateScheduleRequest,
) -> Result<UpdateScheduleResponse> {
    let mut tries = 0;
    loop {
        tries += 1;
        let plan = changed(&call, request.clone()).await?;
        match put(&call, plan, |schedule| UpdateScheduleResponse { schedule }).await {
            Err(error) if error.reason == Reason::RevisionConflict && tries < MAX_TRIES => {}
            outcome => return outcome,
        }
    }
}

async fn changed(call: &Call, request: UpdateScheduleRequest) -> Result<Plan> {
    let UpdateScheduleRequest {
        schedule_id, prompt, cron, at, session_id, time_zone, paused, ..
    } = request;
    let (mut plan, now) = (
        Plan::from(call.store.schedule(input::id("schedule_id", &schedule_id)?).await?),
        now_micros(),
    );
    // A firing that has yet to start takes the new prompt to its own session.
    for id in [&plan.schedule.session_id]
        .into_iter()
        .chain(plan.firing().map(|firing| &firing.session_id))
    {
        if let Some(id) = SessionId::parse_optional(id)? {
            workspace::require_access(call, &id).await?;
        }
    }
    if let Some(session_id) = session_id {
        (plan.instance_id, plan.schedule.session_id) =
            (instance_of(call, &session_id).await?, session_id);
    }
    let schedule = &mut plan.schedule;
    let is_timed_anew = cron.is_some() || at.is_some();
    let has_moved = is_timed_anew || time_zone.is_some() && !schedule.cron.is_empty();
    if is_timed_anew {
        (schedule.cron, schedule.at) = (cron.unwrap_or_default(), input::time("at", at)?);
    }
    prompt.into_iter().for_each(|prompt| schedule.prompt = prompt);
    time_zone.into_iter().for_each(|name| schedule.time_zone = name);
    plan.check()?;
    if has_moved {
        plan.set_time(now)?;
    }
    paused.into_iter().try_for_each(|paused| plan.set_paused(paused, now))?;
    Ok(plan)
}

pub(crate) async fn delete(
    call: Call,
    request: DeleteScheduleRequest,
) -> Result<DeleteScheduleResponse> {
    input::id("schedule_id", &request.schedule_id)?;
    let response = DeleteScheduleResponse {};
    call.store.delete_schedule(request.schedule_id, call.receipt(&response)).await?;
    Ok(response)
}

/// Of a session that the caller could send a prompt to now. Empty for none.
async fn instance_of(call: &Call, session_id: &str) -> Result<String> {
    let Some(session_id) = SessionId::parse_optional(session_id)? else { return Ok(String::new()) };
    let session = call.store.session(&session_id).await?;
    Route::Submit.admit(false, session.policy.parent.is_some())?;
    workspace::require_access(call, &session_id).await.map(|()| session.head.instance_id)
}

async fn put<R: prost::Message>(
    call: &Call,
    plan: Plan,
    respond: impl FnOnce(Option<Schedule>) -> R,
) -> Result<R> {
    let response = respond(Some(plan.shown()));
    call.store.put_schedule(plan.into_next(), call.receipt(&response)).await?;
    call.node.rescheduled.notify_one();
    Ok(response)
}

/// Gives a firing's prompt to its session, unless that has been done.
pub(crate) async fn start(call: Call, plan: &Plan, firing: Firing) -> Result<()> {
    let Schedule { schedule_id, prompt, .. } = plan.schedule.clone();
    let (session_id, run_id) =
        (SessionId::parse(&firing.session_id)?, RunId::parse(&firing.run_id)?);
    let instance_id = Some(plan.firing_instance_id.clone()).filter(|id| !id.is_empty());
    let key = GetRunRequest { run_id: firing.run_id, ..Default::default() };
    let keyed = call.clone().with_request_id(format!("schedule:{run_id}"), &key)?;
    let submit = async |keyed: Call, _| {
        if instance_id.is_none() {
            let (title, source) = (preview(&prompt, TITLE_CHARS), SOURCE.to_owned());
            let new = CreateSessionRequest {
                session_id: firing.session_id,
                title,
                source,
                ..Default::default()
            };
            match sessions::create(call.clone(), new).await {
                Err(error) if error.reason != Reason::SessionExists => return Err(error),
                Ok(_) | Err(_) => {}
            }
        }
        let (models, max_queued) = (call.models().await, call.node.options.limits.queued_prompts);
        let fire = move |change: &mut Change| {
            if instance_id.is_some_and(|instance_id| instance_id != change.instance_id()) {
                return Err(Error::new(Reason::SessionNotFound, "its session has been deleted"));
            }
            // It waits for a worker, as nobody is there to try again.
            models.as_ref().map_err(Error::clone)?;
            change.require_model(&models)?;
            Ok(SubmitResponse {
                run_id: change.fire(schedule_id, run_id, prompt, max_queued)?.into(),
            })
        };
        keyed.mutate(&session_id, Route::Submit, fire).await
    };
    keyed.once(submit, ()).await.map(drop)
}
