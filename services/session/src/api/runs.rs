//! Starting turns and reviews, cancelling them, and waiting for them.

use afterword_kit::Result;
use afterword_proto::v1::{watch_response::Item, *};

use super::{Call, input};
use crate::{present, route::Route};

const MAX_FOCUS_BYTES: usize = 4000;

pub(crate) async fn submit(call: Call, request: SubmitRequest) -> Result<SubmitResponse> {
    let limits = call.node.options.limits;
    input::required_text("text", &request.text, limits.prompt_bytes)?;
    let when_busy = input::choice("when_busy", request.when_busy)?;
    let models = call.node.workers.models().await;
    call.mutate(&request.session_id, Route::Submit, move |change| {
        change.require_model(&models)?;
        Ok(SubmitResponse {
            run_id: change.submit(request.text, when_busy, limits.queued_prompts)?,
        })
    })
    .await
}

pub(crate) async fn refine(call: Call, request: RefineRequest) -> Result<RefineResponse> {
    input::text("focus", &request.focus, MAX_FOCUS_BYTES)?;
    let focus = request.focus.trim().to_owned();
    let models = call.node.workers.models().await;
    call.mutate(&request.session_id, Route::Refine, move |change| {
        let response = change.refine(focus)?;
        change.require_model(&models)?;
        Ok(response)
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
    Ok(present::run(&found.session_id, found.run.unwrap_or_default(), found.reply))
}
