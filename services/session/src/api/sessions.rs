//! Creating, finding, changing and deleting sessions.

use afterword_kit::{Reason, Result, SessionId, now_micros};
use afterword_proto::{
    internal::v1::LaunchPolicy,
    v1::{self, *},
};

use super::{
    Call,
    input::{self, MAX_INSTRUCTIONS_BYTES},
    workspace,
};
use crate::{
    plan::{self, Change},
    present,
    route::Route,
    session::Session,
};

pub(super) const MAX_TITLE_BYTES: usize = 1000;

pub(crate) async fn create(
    call: Call,
    request: CreateSessionRequest,
) -> Result<CreateSessionResponse> {
    let change = plan_new(&call, request, None).await?;
    store_new(&call, change, |session| CreateSessionResponse { session: Some(session) }).await
}

/// A session that is not stored yet. It needs no owner, because nobody else knows of it.
pub(super) async fn plan_new(
    call: &Call,
    request: CreateSessionRequest,
    source_key: Option<String>,
) -> Result<Change> {
    let CreateSessionRequest {
        session_id,
        title,
        source,
        model,
        instructions,
        project,
        workspace,
        ..
    } = request;
    let session_id = SessionId::parse_optional(&session_id)?.unwrap_or_else(SessionId::fresh);
    input::label("source", &source)?;
    input::label("model", &model)?;
    input::text("title", &title, MAX_TITLE_BYTES)?;
    input::text("instructions", &instructions, MAX_INSTRUCTIONS_BYTES)?;

    let project = input::project(&project)?;
    let opened = workspace::open(call, &workspace).await?;
    let project = if project.is_empty() { opened.project } else { project.to_owned() };
    let standing_instructions = call.store.get().await?.instructions;
    let policy = plan::launch_policy(
        &model,
        instructions,
        call.node.options.learns_skills,
        &call.models().await,
    )?;
    let now = now_micros();
    let new = Session::new(
        session_id,
        title,
        LaunchPolicy { project, standing_instructions, workspace: opened.workspace, ..policy },
        now,
    );
    Ok(Change::create(Session { source, source_key, ..new }, now))
}

pub(super) fn store_new<R: prost::Message, F: FnOnce(v1::Session) -> R>(
    call: &Call,
    mut change: Change,
    respond: F,
) -> impl Future<Output = Result<R>> + use<R, F> {
    let response = respond(change.session());
    change.set_receipt(call.receipt(&response));
    let (call, listed, commit) = (call.clone(), change.listed(), change.into_commit().0);
    let stored = super::to_the_end(Box::pin(async move {
        call.store.commit(commit).await?;
        call.node.lists.changed(call.store.name(), &listed);
        Ok(())
    }));
    async { stored.await.map(|()| response) }
}

pub(crate) async fn resolve(
    call: Call,
    request: ResolveSessionRequest,
) -> Result<ResolveSessionResponse> {
    let source_key = input::id("source_key", &request.source_key)?;
    let respond = |session| ResolveSessionResponse { session: Some(session) };
    let found = match call.store.session_by_key(source_key).await {
        Err(error) if error.reason == Reason::SessionNotFound => {
            let source = source_key.split(':').next().unwrap_or_default().to_owned();
            let description = CreateSessionRequest { source, ..Default::default() };
            let change = plan_new(&call, description, Some(source_key.to_owned())).await?;
            match store_new(&call, change, respond).await {
                // Two messages from a new chat came at once, and the other made the session.
                Err(error) if error.reason == Reason::SessionExists => {
                    call.store.session_by_key(source_key).await?
                }
                outcome => return outcome,
            }
        }
        found => found?,
    };
    match call.key {
        // A request id is only ever answered with its receipt stored.
        Some(_) => {
            call.mutate(&found.id, Route::Update, move |change| Ok(respond(change.session()))).await
        }
        None => Ok(respond(present::session(found))),
    }
}

pub(crate) async fn get(call: Call, request: GetSessionRequest) -> Result<GetSessionResponse> {
    let session = call.store.session(&SessionId::parse(&request.session_id)?).await?;
    Ok(GetSessionResponse { session: Some(present::session(session)) })
}

pub(crate) async fn update(
    call: Call,
    request: UpdateSessionRequest,
) -> Result<UpdateSessionResponse> {
    let UpdateSessionRequest { session_id, title, pinned, archived, unread, .. } = request;
    let session_id = SessionId::parse(&session_id)?;
    input::text("title", title.as_deref().unwrap_or_default(), MAX_TITLE_BYTES)?;
    call.mutate(&session_id, Route::Update, move |change| {
        change.update(title, pinned, archived);
        unread.into_iter().for_each(|unread| change.set_unread(unread));
        Ok(UpdateSessionResponse { session: Some(change.session()) })
    })
    .await
}

pub(crate) async fn set_model(call: Call, request: SetModelRequest) -> Result<SetModelResponse> {
    let session_id = SessionId::parse(&request.session_id)?;
    input::id("model", &request.model)?;
    let models = call.models().await;
    call.mutate(&session_id, Route::SetModel, move |change| {
        change.set_model(&request.model, &models)?;
        Ok(SetModelResponse { session: Some(change.session()) })
    })
    .await
}

pub(crate) async fn set_instructions(
    call: Call,
    request: SetInstructionsRequest,
) -> Result<SetInstructionsResponse> {
    let session_id = SessionId::parse(&request.session_id)?;
    input::text("instructions", &request.instructions, MAX_INSTRUCTIONS_BYTES)?;
    call.mutate(&session_id, Route::SetInstructions, move |change| {
        change.set_instructions(request.instructions);
        Ok(SetInstructionsResponse { session: Some(change.session()) })
    })
    .await
}

pub(crate) async fn close(
    call: Call,
    request: CloseSessionRequest,
) -> Result<CloseSessionResponse> {
    let session_id = SessionId::parse(&request.session_id)?;
    call.mutate(&session_id, Route::Close, |_| Ok(CloseSessionResponse {})).await
}

pub(crate) async fn delete(
    call: Call,
    request: DeleteSessionRequest,
) -> Result<DeleteSessionResponse> {
    let DeleteSessionRequest { session_id, expected_revision, forget, .. } = request;
    let session_id = SessionId::parse(&session_id)?;
    let erase = move |change: &mut Change| {
        change.require_revision(expected_revision)?;
        change.erase(forget);
        Ok(DeleteSessionResponse {})
    };
    call.with_room(|| call.mutate(&session_id, Route::Delete, erase)).await
}

pub(crate) async fn models(call: Call, _: ListModelsRequest) -> Result<ListModelsResponse> {
    call.store.require().await?;
    Ok(ListModelsResponse { models: call.models().await?.to_vec() })
}
