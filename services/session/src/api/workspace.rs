//! A session's workspace. Its files are the worker's, so each operation here asks that.

use afterword_kit::{Error, Reason, Result, SessionId};
use afterword_proto::{
    internal::v1::{
        DiffFilesRequest, OpenWorkspaceRequest, OpenWorkspaceResponse, RestoreFilesRequest,
    },
    v1::{GetDiffRequest, GetDiffResponse, ToolCall},
};

use super::{Call, children, input};
use crate::{
    plan::{Change, Restoration},
    route::Route,
    session::Session,
};

const MAX_PATH_BYTES: usize = 4096;

/// Checks that the caller may use a folder, and reads what a model is told of it. Nothing, for an empty path.
pub(super) async fn open(call: &Call, path: &str) -> Result<OpenWorkspaceResponse> {
    if path.is_empty() {
        return Ok(OpenWorkspaceResponse::default());
    }
    input::text("workspace", path, MAX_PATH_BYTES)?;
    if !path.starts_with('/') || path.contains(char::is_control) {
        return Err(Error::invalid(
            "workspace",
            "must be a folder's absolute path on the worker, without control characters",
        ));
    }
    call.store.require().await?;
    let by_admin = call.access.profiles().is_none();
    let request = OpenWorkspaceRequest {
        profile: call.profile().to_string(),
        path: path.to_owned(),
        by_admin,
    };
    call.node.workers.open_workspace(call.profile(), request).await
}

/// Keeps a token that could not have chosen a session's folder from acting there. It has to come before a request is
/// forwarded, since an owner takes what it is sent for an admin's.
pub(super) async fn require_access(call: &Call, session_id: &SessionId) -> Result<()> {
    if call.access.enters_any_workspace() {
        return Ok(());
    }
    match call.store.session(session_id).await {
        Ok(session)
            if session.policy.workspace.as_ref().is_some_and(|workspace| workspace.is_admins) =>
        {
            Err(Error::new(
                Reason::TokenScope,
                "this session's workspace is beneath none of the profile's `workspace_roots`; use an admin's token",
            ))
        }
        Err(error) if error.reason != Reason::SessionNotFound => Err(error),
        _ => Ok(()),
    }
}

pub(crate) async fn diff(call: Call, request: GetDiffRequest) -> Result<GetDiffResponse> {
    let Session { id, head, policy, .. } =
        call.store.session(&SessionId::parse(&request.session_id)?).await?;
    require_access(&call, &id).await?;
    if policy.workspace.is_none() {
        return Ok(GetDiffResponse::default());
    }
    let request = DiffFilesRequest {
        profile: call.profile().to_string(),
        instance_id: head.instance_id,
        workspace: policy.workspace,
        undone: request.undone,
    };
    Ok(GetDiffResponse {
        files: call.node.workers.diff_files(call.profile(), &id, request).await?.files,
    })
}

/// What a mutator of history takes back.
pub(super) enum Reversal {
    Calls(Vec<ToolCall>),
    Restoration(u32),
}

/// A mutator of history, with the files that go with it.
pub(super) struct Rewrite {
    pub(super) call: Call,
    pub(super) session_id: SessionId,
    pub(super) route: Route,
    pub(super) reversal: Reversal,
    pub(super) keep_files: bool,
}

impl Rewrite {
    /// Puts any files back, if `rehearsal` shows that the mutator would be taken. `commit` then has to commit it with that
    /// restoration, or the files go back to how they were.
    pub(super) async fn run<
        T,
        R: Send + 'static,
        F: Future<Output = Result<R>> + Send + 'static,
    >(
        self,
        rehearsal: impl FnOnce(&mut Change) -> Result<T> + Send + 'static,
        commit: impl FnOnce(Call, SessionId, Option<Restoration>) -> F + Send + 'static,
    ) -> Result<R> {
        let Self { call, session_id, route, reversal, keep_files } = self;
        let (calls, redoes) = match reversal {
            Reversal::Calls(calls) => {
                (Box::pin(children::with_their_calls(&call, &session_id, calls)).await?, 0)
            }
            Reversal::Restoration(number) => (Vec::new(), number),
        };
        let Some(instance_id) =
            instance_to_restore(&call, &session_id, !calls.is_empty() || redoes > 0).await?
        else {
            return Box::pin(commit(call, session_id, None)).await;
        };
        require_access(&call, &session_id).await?;
        // A client that hangs up must not leave the files and the conversation apart.
        super::to_the_end(Box::pin(async move {
            let policy = call
                .session(&session_id)
                .mutate(route, None, |change| change.begin_restoration(rehearsal))
                .await?;
            let number = policy.workspace.as_ref().map_or(0, |workspace| workspace.latest);
            let request = RestoreFilesRequest {
                profile: call.profile().to_string(),
                session_id: session_id.to_string(),
                instance_id,
                policy: Some(policy),
                calls,
                redoes,
                keep_files,
                is_abandoned: false,
            };
            let restore =
                |request| call.node.workers.restore_files(call.profile(), &session_id, request);
            let outcome = match restore(request.clone()).await {
                Err(error) if !keep_files => Err(Error {
                    message: format!(
                        "{}. Nothing was changed; `keep_files` does without the files",
                        error.message
                    ),
                    ..error
                }),
                done => {
                    let restoration = Restoration {
                        number,
                        is_redo: redoes > 0,
                        keeps_files: keep_files,
                        done: done.ok(),
                    };
                    commit(call.clone(), session_id.clone(), Some(restoration)).await
                }
            };
            // Where the commit may have landed, the session's next turn or undo finds out.
            if outcome.as_ref().is_err_and(|error| {
                !matches!(error.reason, Reason::StoreUnavailable | Reason::OwnerMoved)
            }) {
                let _ = restore(RestoreFilesRequest { is_abandoned: true, ..request }).await;
            }
            outcome
        }))
        .await
    }
}

/// `None` if no file is concerned. Also for a request that has been answered before, whose commit is bound to fail.
async fn instance_to_restore(
    call: &Call,
    session_id: &SessionId,
    has_any: bool,
) -> Result<Option<String>> {
    if !has_any {
        return Ok(None);
    }
    let session = call.store.session(session_id).await?;
    if session.policy.workspace.is_none() {
        return Ok(None);
    }
    match &call.key {
        Some(key) if key.is_spent(&call.store).await? => Ok(None),
        _ => Ok(Some(session.head.instance_id)),
    }
}
