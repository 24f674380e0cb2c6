//! Creating, reading, listing and closing sessions.

use afterword_kit::{Result, new_id, now_micros};
use afterword_proto::{
    internal::v1::{self as internal, list_sessions_request::Cursor},
    v1::*,
};

use super::{
    Call, input,
    paging::{self, List},
};
use crate::{
    plan::{self, Change, State},
    present,
    route::Route,
};

const MAX_TITLE_BYTES: usize = 1000;
const MAX_INSTRUCTIONS_BYTES: usize = 128 << 10;

pub(crate) async fn create(
    call: Call,
    request: CreateSessionRequest,
) -> Result<CreateSessionResponse> {
    let change = plan_new(&call, request).await?;
    store_new(&call, change, |session| CreateSessionResponse { session: Some(session) }).await
}

/// A session that is not stored yet. It needs no owner, because nobody else knows of it.
pub(super) async fn plan_new(call: &Call, request: CreateSessionRequest) -> Result<Change> {
    let CreateSessionRequest { session_id, title, source, model, instructions, .. } = request;
    input::label("session_id", &session_id)?;
    input::label("source", &source)?;
    input::label("model", &model)?;
    input::text("title", &title, MAX_TITLE_BYTES)?;
    input::text("instructions", &instructions, MAX_INSTRUCTIONS_BYTES)?;

    let policy = plan::launch_policy(&model, instructions, &call.node.workers.models().await)?;
    let session_id = if session_id.is_empty() { new_id() } else { session_id };
    let now = now_micros();
    Ok(Change::create(State::new(session_id, title, source, policy, now), now))
}

pub(super) async fn store_new<R: prost::Message>(
    call: &Call,
    mut change: Change,
    respond: impl FnOnce(Session) -> R,
) -> Result<R> {
    let response = respond(change.session());
    change.set_receipt(call.receipt(&response));
    call.store.commit(change.into_commit().0).await?;
    Ok(response)
}

pub(crate) async fn get(call: Call, request: GetSessionRequest) -> Result<GetSessionResponse> {
    let record = call.store.session(input::id("session_id", &request.session_id)?).await?;
    Ok(GetSessionResponse { session: Some(present::session(record)) })
}

pub(crate) async fn list(call: Call, request: ListSessionsRequest) -> Result<ListSessionsResponse> {
    let list = List::new(&call, &["sessions", input::label("source", &request.source)?]);
    let query = internal::ListSessionsRequest {
        after: list.cursor(&request.page_token)?,
        limit: paging::limit(request.page_size)?,
        source: request.source,
        ..Default::default()
    };
    let page = call.store.sessions(query).await?;
    let last = page.sessions.last();
    let last = last.map(|s| Cursor { updated_at: s.updated_at, session_id: s.session_id.clone() });
    Ok(ListSessionsResponse {
        next_page_token: list.token(page.more, last),
        sessions: page.sessions.into_iter().map(present::session).collect(),
    })
}

pub(crate) async fn close(
    call: Call,
    request: CloseSessionRequest,
) -> Result<CloseSessionResponse> {
    let response =
        call.mutate(&request.session_id, Route::Close, |_| Ok(CloseSessionResponse {})).await?;
    call.node.workers.drop_agent(call.store.name(), &request.session_id).await;
    Ok(response)
}

pub(crate) async fn models(call: Call, _: ListModelsRequest) -> Result<ListModelsResponse> {
    call.store.require().await?;
    Ok(ListModelsResponse { models: call.node.workers.models().await?.to_vec() })
}
