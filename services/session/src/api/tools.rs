//! A profile's MCP tools, and approvals. Clients see and allow tools; only the operator configures them.

use afterword_kit::{Error, Reason, Result, SessionId};
use afterword_proto::{internal::v1::ToolSet, v1::*};

use super::{Call, input};
use crate::{plan, route::Route, run::Run};

pub(crate) async fn list(call: Call, request: ListToolsRequest) -> Result<ListToolsResponse> {
    Ok(survey(&call, SessionId::parse_optional(&request.session_id)?.as_ref()).await?.0)
}

pub(crate) async fn reload(call: Call, request: ReloadToolsRequest) -> Result<ReloadToolsResponse> {
    let session_id = SessionId::parse(&request.session_id)?;
    let (ListToolsResponse { tools, failures }, offered) = survey(&call, Some(&session_id)).await?;
    call.mutate(&session_id, Route::ReloadTools, move |change| {
        change.reload_tools(&offered);
        Ok(ReloadToolsResponse { session: Some(change.session()), tools, failures })
    })
    .await
}

async fn survey(
    call: &Call,
    session_id: Option<&SessionId>,
) -> Result<(ListToolsResponse, ToolSet)> {
    // First, so that no server is started for a profile or a session that does not exist.
    let grants = call.store.grants(session_id).await?;
    let mut found = call.node.workers.tools(call.store.name(), session_id).await?;
    for tool in &mut found.tools {
        let given =
            grants.iter().filter(|grant| grant.tool == tool.name).map(|grant| grant.decision());
        tool.set_standing_approval(given.max().unwrap_or_default());
    }
    Ok((
        ListToolsResponse { tools: found.tools, failures: found.failures },
        found.offered.unwrap_or_default(),
    ))
}

pub(crate) async fn respond(
    call: Call,
    request: RespondToApprovalRequest,
) -> Result<RespondToApprovalResponse> {
    let session_id = SessionId::parse_optional(&request.session_id)?;
    let approval_id = input::id("approval_id", &request.approval_id)?;
    let decision = input::choice("decision", request.decision)?;
    if decision == ApprovalDecision::Unspecified {
        return Err(Error::invalid(
            "decision",
            "is missing; give APPROVAL_DECISION_ONCE, _SESSION, _ALWAYS or _DENY",
        ));
    }
    let (session_id, _) = read(&call, session_id.as_ref(), approval_id).await?;
    let id = approval_id.to_owned();
    let answered = call.mutate(&session_id, Route::Respond, move |change| {
        change.answer(&id, decision).ok_or_else(not_found)
    });
    match answered.await {
        // Its turn is over, so what is stored of it is final.
        Err(error) if error.reason == Reason::ApprovalNotFound => {
            let (_, approval) = read(&call, Some(&session_id), approval_id).await?;
            Ok(RespondToApprovalResponse { approval: Some(approval), accepted: false })
        }
        outcome => outcome,
    }
}

/// An approval, with its session's id.
async fn read(
    call: &Call,
    session_id: Option<&SessionId>,
    approval_id: &str,
) -> Result<(SessionId, Approval)> {
    let run_id = plan::run_of(approval_id).ok_or_else(not_found)?;
    let found = match call.store.run(session_id, &run_id).await {
        Err(error) if error.reason == Reason::RunNotFound => return Err(not_found()),
        found => found?,
    };
    let Run::Turn(turn) = found.run else { return Err(not_found()) };
    let approval = turn.approvals.into_iter().find(|approval| approval.approval_id == approval_id);
    Ok((found.session_id, approval.ok_or_else(not_found)?))
}

pub(crate) async fn revoke(
    call: Call,
    request: RevokeApprovalRequest,
) -> Result<RevokeApprovalResponse> {
    input::id("tool", &request.tool)?;
    let response = RevokeApprovalResponse {};
    call.store.delete_grants(request.tool, call.receipt(&response)).await?;
    Ok(response)
}

fn not_found() -> Error {
    Error::new(
        Reason::ApprovalNotFound,
        "there is no such approval here; check the id, session and profile",
    )
}
