//! Starting turns, reviews and side runs; listing, cancelling and waiting for runs.

use afterword_kit::{Error, Reason, Result};
use afterword_proto::{
    internal::v1 as internal,
    v1::{watch_response::Item, *},
};

use super::{
    Call, attachments, input,
    paging::{self, List},
};
use crate::{present, route::Route};

pub(super) const MAX_FOCUS_BYTES: usize = 4000;

pub(crate) async fn submit(call: Call, request: SubmitRequest) -> Result<SubmitResponse> {
    let limits = call.node.options.limits;
    let attached = attachments::accept(&call, &request.session_id, request.attachments).await?;
    let prompt = attachments::prompt(request.text, attached, limits.prompt_bytes)?;
    let when_busy = input::choice("when_busy", request.when_busy)?;
    let models = call.models().await;
    if request.moa && when_busy == WhenBusy::Steer {
        return Err(Error::invalid("moa", "needs a turn of its own, and cannot steer; queue it"));
    }
    let lacks_moa =
        request.moa && models.as_ref().is_ok_and(|all| !all.iter().any(|m| m.is_moa_reference));
    call.mutate(&request.session_id, Route::Submit, move |change| {
        change.require_model(&models)?;
        if lacks_moa {
            let message = "no reference models are configured; name some in `moa.references`";
            return Err(Error::new(Reason::ModelNotConfigured, message));
        }
        Ok(SubmitResponse {
            run_id: change.submit(prompt, when_busy, request.moa, limits.queued_prompts)?,
        })
    })
    .await
}

pub(crate) async fn refine(call: Call, request: RefineRequest) -> Result<RefineResponse> {
    input::text("focus", &request.focus, MAX_FOCUS_BYTES)?;
    let focus = request.focus.trim().to_owned();
    let models = call.models().await;
    call.mutate(&request.session_id, Route::Refine, move |change| {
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
    input::required_text("text", &request.text, call.node.options.limits.prompt_bytes)?;
    let kind = match input::choice("kind", request.kind)? {
        SideRunKind::Unspecified | SideRunKind::Background => RunKind::Background,
        SideRunKind::Aside => RunKind::Aside,
    };
    let models = call.models().await;
    call.mutate(&request.session_id, Route::SideRun, move |change| {
        change.require_model(&models)?;
        Ok(StartSideRunResponse { run_id: change.start_side_run(kind, request.text)? })
    })
    .await
}

pub(crate) async fn cancel(call: Call, request: CancelRequest) -> Result<CancelResponse> {
    let run_id = Some(request.run_id).filter(|id| !id.is_empty());
    let session_id = match &run_id {
        Some(run_id) => read(&call, &request.session_id, run_id).await?.session_id,
        None => request.session_id,
    };
    call.mutate(&session_id, Route::Cancel, move |change| {
        Ok(CancelResponse { run_id: change.cancel(run_id.as_deref()).unwrap_or_default() })
    })
    .await
}

pub(crate) async fn get(call: Call, request: GetRunRequest) -> Result<GetRunResponse> {
    Ok(GetRunResponse { run: Some(read(&call, &request.session_id, &request.run_id).await?) })
}

pub(crate) async fn list(call: Call, request: ListRunsRequest) -> Result<ListRunsResponse> {
    let session_id = input::id("session_id", &request.session_id)?;
    let list = List::new(&call, &["runs", session_id, &request.open_only.to_string()]);
    let query = internal::ListRunsRequest {
        session_id: session_id.to_owned(),
        before_number: list.cursor(&request.page_token)?,
        open_only: request.open_only,
        limit: paging::limit(request.page_size)?,
        ..Default::default()
    };
    let page = call.store.runs(query).await?;
    let last = page.entries.last().and_then(|entry| entry.run.as_ref()).map(|run| run.number);
    Ok(ListRunsResponse {
        next_page_token: list.token(page.more, last),
        runs: page.entries.into_iter().map(|entry| present::run(session_id, entry)).collect(),
    })
}

pub(crate) async fn wait(call: Call, request: WaitRunRequest) -> Result<WaitRunResponse> {
    let WaitRunRequest { session_id, run_id, .. } = &request;
    // Each round ends with the run, or with a subscription that was too late or was cut off.
    loop {
        let run = read(&call, session_id, run_id).await?;
        if !run.state().is_open() {
            return Ok(WaitRunResponse { run: Some(run) });
        }
        let mut subscription = call.session(&run.session_id)?.subscribe().await?;
        if !subscription.open_run_ids.contains(run_id) {
            continue;
        }
        while let Some(item) = subscription.next().await {
            if let Item::Event(Event { kind: Some(event::Kind::RunEnded(run)), .. }) = &*item
                && run.run_id == *run_id
            {
                return Ok(WaitRunResponse { run: Some(run.clone()) });
            }
        }
    }
}

async fn read(call: &Call, session_id: &str, run_id: &str) -> Result<Run> {
    let found = call
        .store
        .run(input::label("session_id", session_id)?, input::id("run_id", run_id)?)
        .await?;
    Ok(present::run(&found.session_id, found.entry.unwrap_or_default()))
}
