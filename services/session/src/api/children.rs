//! What a session's children have done, for the mutators that take it back.

use std::time::Duration;

use afterword_kit::{Reason, Result, SessionId};
use afterword_proto::v1::ToolCall;
use tokio::time::{sleep, timeout};

use super::{Call, history};
use crate::{
    plan::{self, Reach},
    route::session_busy,
};

/// For a child to notice that its parent's turn has ended, also across a takeover.
const PATIENCE: Duration = Duration::from_secs(20);
const PAUSE: Duration = Duration::from_millis(20);

/// Adds the calls of the children that some of these have had, once all of those have ended.
pub(super) async fn with_their_calls(
    call: &Call,
    session_id: &SessionId,
    mut calls: Vec<ToolCall>,
) -> Result<Vec<ToolCall>> {
    let delegated = Vec::from_iter(calls.extract_if(.., |call| call.name == ToolCall::DELEGATE));
    if delegated.is_empty() {
        return Ok(calls);
    }
    let parent = call.store.session(session_id).await?;
    if !parent.activity.turn_run_id.is_empty() {
        return Err(session_busy());
    }
    for ToolCall { call_id, .. } in delegated {
        let child_id = plan::child_id(&parent.head.instance_id, &call_id)?;
        let ended = async {
            while call.store.session(&child_id).await?.has_open_runs {
                sleep(PAUSE).await;
            }
            history::survey(call, &child_id, Reach::Turns(1)).await?.found
        };
        match timeout(PATIENCE, ended).await.map_err(|_| session_busy())? {
            Ok(tail) => calls.extend(tail.calls),
            // It never began, or the call is a copy in a fork.
            Err(error)
                if matches!(error.reason, Reason::SessionNotFound | Reason::NothingToUndo) => {}
            Err(error) => return Err(error),
        }
    }
    Ok(calls)
}
