//! Starting turns, reviews and side runs; listing, cancelling and waiting for runs.

use afterword_kit::{Error, Reason, Result, RunId, SessionId};
use afterword_proto::{
    internal::v1 as internal,
    v1::{watch_response::Item, *},
};

use super::{
    Call, attachments, input,
    paging::{self, List},
};
use crate::{
    present,
    route::Route,
    run::{Manner, RunEntry, SideKind},
};

pub(super) const MAX_FOCUS_BYTES: usize = 4000;

pub(crate) async fn submit(call: Call, request: SubmitRequest) -> Result<SubmitResponse> {
    let session_id = SessionId::parse(&request.session_id)?;
    let limits = call.node.options.limits;
    let attached = attachments::accept(&call, &session_id, request.attachments).await?;
    let prompt = attachments::prompt(request.text, attached, limits.prompt_bytes)?;
    let when_busy = input::choice("when_busy", request.when_busy)?;
    let settings = input::settings(request.settings)?;
    if settings.sampling.is_some() && when_busy == WhenBusy::Steer {
        let advice = "needs a turn of its own, and cannot steer; queue it";
        return Err(Error::invalid("settings.sampling", advice));
    }
    let models = call.models().await;
    if request.moa && when_busy == WhenBusy::Steer {
        return Err(Error::invalid("moa", "needs a turn of its own, and cannot steer; queue it"));
    }
    let lacks_moa =
        request.moa && models.as_ref().is_ok_and(|all| !all.iter().any(|m| m.is_moa_reference));
    call.mutate(&session_id, Route::Submit, move |change| {
        change.require_revision(request.expected_revision)?;
        let manner = Manner { moa: request.moa, ..change.adopt(settings, &models)? };
        if lacks_moa {
            let message = "no reference models are configured; name some in `moa.references`";
            return Err(Error::new(Reason::ModelNotConfigured, message));
        }
        Ok(SubmitResponse {
            run_id: change.submit(prompt, when_busy, manner, limits.queued_prompts)?.into(),
        })
    })
    .await
}

pub(crate) async fn refine(call: Call, request: RefineRequest) -> Result<RefineResponse> {
    let session_id = SessionId::parse(&request.session_id)?;
    input::text("focus", &request.focus, MAX_FOCUS_BYTES)?;
    let focus = request.focus.trim().to_owned();
    let models = call.models().await;
    call.mutate(&session_id, Route::Refine, move |change| {
        let response = change.refine(focus)?;
        change.require_model(&models)?;
        Ok(response)
    })
    .await
}

pub(crate) async fn start_side_run(
    call: Call,
    request: StartSideRunRequest,
) -> Result<StartSideRunResponse> {
    let session_id = SessionId::parse(&request.session_id)?;
    input::required_text("text", &request.text, call.node.options.limits.prompt_bytes)?;
    let kind = match input::choice("kind", request.kind)? {
        SideRunKind::Unspecified | SideRunKind::Background => SideKind::Background,
        SideRunKind::Aside => SideKind::Aside,
    };
    let models = call.models().await;
    call.mutate(&session_id, Route::SideRun, move |change| {
        change.require_model(&models)?;
        Ok(StartSideRunResponse { run_id: change.start_side_run(kind, request.text)?.into() })
    })
    .await
}

pub(crate) async fn cancel(call: Call, request: CancelRequest) -> Result<CancelResponse> {
    let (session_id, run_id) = if request.run_id.is_empty() {
        (SessionId::parse(&request.session_id)?, None)
    } else {
        let found = find(&call, &request.session_id, &request.run_id).await?;
        (found.session_id, Some(found.run.life().id.clone()))
    };
    call.mutate(&session_id, Route::Cancel, move |change| {
        let cancelled = change.cancel(run_id.as_ref());
        Ok(CancelResponse { run_id: cancelled.map_or_else(String::new, String::from) })
    })
    .await
}

pub(crate) async fn get(call: Call, request: GetRunRequest) -> Result<GetRunResponse> {
    let found = find(&call, &request.session_id, &request.run_id).await?;
    Ok(GetRunResponse { run: Some(present::run(found)) })
}

pub(crate) async fn list(call: Call, request: ListRunsRequest) -> Result<ListRunsResponse> {
    let session_id = SessionId::parse(&request.session_id)?;
    let list = List::new(&call, &["runs", session_id.as_str(), &request.open_only.to_string()]);
    let query = internal::ListRunsRequest {
        before_number: list.cursor(&request.page_token)?,
        open_only: request.open_only,
        limit: paging::limit(request.page_size)?,
        ..Default::default()
    };
    let (entries, more) = call.store.runs(&session_id, query).await?;
    Ok(ListRunsResponse {
        next_page_token: list.token(more, entries.last().map(|entry| entry.run.life().number)),
        runs: entries.into_iter().map(present::run).collect(),
    })
}

pub(crate) async fn wait(call: Call, request: WaitRunRequest) -> Result<WaitRunResponse> {
    // Each round ends with the run, or with a subscription that was too late or was cut off.
    loop {
        let found = find(&call, &request.session_id, &request.run_id).await?;
        if !found.run.life().state.is_open() {
            return Ok(WaitRunResponse { run: Some(present::run(found)) });
        }
        let mut subscription = call.session(&found.session_id).subscribe().await?;
        if !subscription.open_run_ids.contains(&found.run.life().id) {
            continue;
        }
        while let Some(item) = subscription.next().await {
            if let Item::Event(Event { kind: Some(event::Kind::RunEnded(run)), .. }) = &*item
                && run.run_id == request.run_id
            {
                return Ok(WaitRunResponse { run: Some(run.clone()) });
            }
        }
    }
}

/// The run that a request names, with or without its session.
async fn find(call: &Call, session_id: &str, run_id: &str) -> Result<RunEntry> {
    call.store.run(SessionId::parse_optional(session_id)?.as_ref(), &RunId::parse(run_id)?).await
}
