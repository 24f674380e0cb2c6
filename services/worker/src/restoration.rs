//! What an owner asks about a workspace's files outside a turn: to put them back, or to show what has changed.

use std::{path::PathBuf, time::Duration};

use afterword_kit::{Error, ProfileName, Reason, Result, SessionId};
use afterword_proto::{
    internal::v1::{DiffFilesRequest, RestoreFilesRequest, RestoreFilesResponse},
    v1::{FileDiff, IrreversibleCall, ToolCall},
};
use afterword_workspace::{Plan, Restoration, Restored};

use crate::{
    tools::{self, OutsideTools},
    worker::Worker,
    workspace::{WORKSPACE_TOOLS, unavailable},
};

/// Long enough for a command that has just been cancelled to end, and for its checkpoint.
const PATIENCE: Duration = Duration::from_secs(20);
const MAX_PATHS: usize = 10_000;
const MAX_DIFF_BYTES: usize = 1 << 20;

pub(crate) async fn restore(
    worker: &Worker,
    request: RestoreFilesRequest,
) -> Result<RestoreFilesResponse> {
    let RestoreFilesRequest {
        instance_id,
        policy,
        mut calls,
        redoes,
        keep_files,
        is_abandoned,
        ..
    } = request;
    let session = (ProfileName::parse(&request.profile)?, SessionId::parse(&request.session_id)?);
    let policy = policy.unwrap_or_default();
    let workspace =
        policy.workspace.as_ref().ok_or_else(|| Error::invalid("policy", "has no workspace"))?;
    let outside = OutsideTools::frozen(worker, &session, &policy).await?;
    calls.retain(|call| match tools::named(&call.name) {
        Some(tool) => WORKSPACE_TOOLS.contains(&&*call.name) && !tool.is_read_only,
        None => !outside.only_reads(&call.name),
    });
    let (own, others): (Vec<_>, Vec<_>) =
        calls.iter().partition(|call| tools::named(&call.name).is_some());
    let plan = match redoes {
        0 => Plan::Undo(own.iter().map(|call| call.call_id.clone()).collect()),
        number => Plan::Redo(number),
    };

    let desk = worker.workspaces.desk(&session.0, &instance_id, workspace).await?;
    let busy = |_| {
        Error::new(
            Reason::SessionBusy,
            "a command is still running in this workspace; wait for it to end",
        )
    };
    let turnstile = tokio::time::timeout(PATIENCE, desk.turnstile()).await.map_err(busy)?;
    let (number, committed) = (workspace.latest, workspace.committed);
    let done = desk.work(move |desk| match is_abandoned {
        true => desk.settle(&turnstile).map(|_| Restored::default()),
        false => desk.checkpoints(|checkpoints| {
            checkpoints.restore(
                &desk.folder,
                Restoration {
                    session: &desk.session,
                    number,
                    committed,
                    plan,
                    keeps_files: keep_files,
                },
            )
        }),
    });
    let Restored { files, conflicts, irreversible, displaced } =
        done.await?.map_err(|why| unavailable(&workspace.path, why))?;

    let copies = desk.work(move |desk| {
        let (temporary, folder) =
            (desk.temporary().ok()?, PathBuf::from(format!("undone-{number}")));
        let copied = displaced
            .iter()
            .filter(|(path, data)| temporary.put_copy(&folder.join(path), data).is_ok())
            .count();
        (copied > 0).then(|| temporary.path().join(folder).display().to_string())
    });
    let copies = copies.await?.unwrap_or_default();

    let described = |call: &ToolCall, why: &str| IrreversibleCall {
        call_id: call.call_id.clone(),
        tool: call.name.clone(),
        summary: call.arguments.clone(),
        why: why.to_owned(),
    };
    let the_undo = ToolCall { name: "undo".to_owned(), ..ToolCall::default() };
    let by_id: std::collections::HashMap<_, _> =
        own.into_iter().map(|call| (&call.call_id, call)).collect();
    let own = irreversible
        .iter()
        .map(|(id, why)| described(by_id.get(id).copied().unwrap_or(&the_undo), why));
    let others = others
        .into_iter()
        .map(|call| described(call, "what an MCP server does cannot be taken back"));
    Ok(RestoreFilesResponse {
        error: None,
        copies,
        restored_files: texts(files),
        conflicts: texts(conflicts),
        irreversible_calls: own.chain(others).take(MAX_PATHS).collect(),
    })
}

pub(crate) async fn diff(worker: &Worker, request: DiffFilesRequest) -> Result<Vec<FileDiff>> {
    let workspace = request.workspace.unwrap_or_default();
    let desk = worker
        .workspaces
        .desk(&ProfileName::parse(&request.profile)?, &request.instance_id, &workspace)
        .await?;
    let diffs = desk.work(move |desk| {
        desk.checkpoints(|checkpoints| {
            checkpoints.diffs(&desk.folder, &desk.session, request.undone, MAX_DIFF_BYTES)
        })
    });
    let diffs = diffs.await?.map_err(|why| unavailable(&workspace.path, why))?;
    Ok(diffs
        .into_iter()
        .take(MAX_PATHS)
        .map(|(path, diff)| FileDiff { path: path.display().to_string(), diff })
        .collect())
}

fn texts(paths: Vec<PathBuf>) -> Vec<String> {
    paths.into_iter().take(MAX_PATHS).map(|path| path.display().to_string()).collect()
}
