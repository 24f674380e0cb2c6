//! Tools and approvals. Clients see and allow tools; only the operator configures them.

use afterword_kit::{Error, Reason, Result, RunId, SessionId};
use afterword_proto::{
    internal::v1::{self as internal, OpenWorkspaceRequest, ToolSet},
    v1::*,
};

use super::{Call, input};
use crate::{
    access::Need,
    plan,
    route::Route,
    run::{Run, RunEntry},
    session::Session,
};

const MAX_REASON_BYTES: usize = 2000;
const MAX_OWN_SERVERS: usize = 32;

pub(crate) async fn list(call: Call, request: ListToolsRequest) -> Result<ListToolsResponse> {
    let session = match SessionId::parse_optional(&request.session_id)? {
        Some(session_id) => Some(call.store.session(&session_id).await?),
        None => None,
    };
    Ok(survey(&call, session.as_ref(), Vec::new()).await?.0)
}

pub(crate) async fn reload(call: Call, request: ReloadToolsRequest) -> Result<ReloadToolsResponse> {
    let (session_id, own) = (SessionId::parse(&request.session_id)?, request.mcp_servers);
    if !own.is_empty() {
        call.access.require(Need::Admin, call.profile())?;
    }
    if own.len() > MAX_OWN_SERVERS {
        return Err(Error::invalid(
            "mcp_servers",
            format!("has over {MAX_OWN_SERVERS}; give fewer"),
        ));
    }
    own.iter().try_for_each(|server| input::id("mcp_servers.name", &server.name).map(drop))?;
    let session = call.store.session(&session_id).await?;
    let (ListToolsResponse { tools, failures }, offered) =
        survey(&call, Some(&session), own).await?;
    let workspace = match session.policy.workspace {
        Some(old) => {
            let request = OpenWorkspaceRequest {
                profile: call.profile().to_string(),
                path: old.path.clone(),
                by_admin: old.ceiling == "/",
            };
            // A link in its place must not move the session to another folder.
            call.node
                .workers
                .open_workspace(call.profile(), request)
                .await?
                .workspace
                .filter(|fresh| fresh.path == old.path)
        }
        None => None,
    };
    call.mutate(&session_id, Route::ReloadTools, move |change| {
        workspace.into_iter().for_each(|fresh| change.refresh_workspace(fresh));
        change.reload_tools(&offered);
        Ok(ReloadToolsResponse { session: Some(change.session()), tools, failures })
    })
    .await
}

async fn survey(
    call: &Call,
    session: Option<&Session>,
    mcp_servers: Vec<McpServer>,
) -> Result<(ListToolsResponse, ToolSet)> {
    let session_id = session.map(|session| &session.id);
    // First, so that no server is started for a profile that does not exist.
    let grants = call.store.grants(session_id).await?;
    let request = internal::ListToolsRequest {
        profile: call.profile().to_string(),
        session_id: session_id.map(SessionId::to_string).unwrap_or_default(),
        instance_id: session.map(|session| session.head.instance_id.clone()).unwrap_or_default(),
        workspace: session.and_then(|session| session.policy.workspace.clone()),
        mcp_servers,
    };
    let mut found = call.node.workers.tools(call.store.name(), session_id, request).await?;
    // An MCP tool's name has two underscores, and a standing approval of one that is gone covers nothing.
    for grant in
        grants.iter().filter(|grant| grant.tool.contains(':') || !grant.tool.contains("__"))
    {
        if found.tools.iter().all(|tool| tool.name != grant.tool) {
            found.tools.push(Tool {
                name: grant.tool.clone(),
                policy: ToolPolicy::Ask.into(),
                ..Tool::default()
            });
        }
    }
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
    input::text("reason", &request.reason, MAX_REASON_BYTES)?;
    if decision != ApprovalDecision::Deny && !request.reason.is_empty() {
        return Err(Error::invalid(
            "reason",
            "goes only with APPROVAL_DECISION_DENY; leave it out",
        ));
    }
    let (session_id, approval) = read(&call, session_id.as_ref(), approval_id).await?;
    if approval.outside && decision != ApprovalDecision::Deny {
        // Such a command can read every profile's data, and the server's keys.
        call.access.require(Need::Admin, call.profile())?;
    }
    let (id, reason) = (approval_id.to_owned(), request.reason.trim().to_owned());
    let answered = call.mutate(&session_id, Route::Respond, move |change| {
        change.answer(&id, decision, &reason).ok_or_else(not_found)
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
        Err(error) if error.reason == Reason::RunNotFound => {
            of_child(call, session_id, &run_id).await
        }
        found => found,
    };
    let found = match found {
        Err(error) if error.reason == Reason::RunNotFound => return Err(not_found()),
        found => found?,
    };
    let Run::Turn(turn) = found.run else { return Err(not_found()) };
    let approval = turn.approvals.into_iter().find(|approval| approval.approval_id == approval_id);
    Ok((found.session_id, approval.ok_or_else(not_found)?))
}

async fn of_child(call: &Call, parent_id: Option<&SessionId>, run_id: &RunId) -> Result<RunEntry> {
    let found = call.store.run(None, run_id).await?;
    let parent = call.store.session(&found.session_id).await?.policy.parent.unwrap_or_default();
    if parent_id.is_some_and(|id| id.as_str() == parent.session_id) {
        Ok(found)
    } else {
        Err(not_found())
    }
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
