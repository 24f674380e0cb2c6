//! `afterword undo` and `redo`.

use afterword_client::{
    v1::{GetSessionRequest, RedoRequest, UndoRequest},
    wording::indented,
};
use afterword_kit::text::counted;
use anyhow::{Result, ensure};

use super::Remote;
use crate::{
    args::{Redo, Undo},
    failure::Failure,
};

pub(super) async fn undo(remote: &Remote, args: Undo) -> Result<()> {
    let session_id = session(remote, args.session, args.keep_files).await?;
    let request = UndoRequest {
        profile: remote.profile(),
        session_id: session_id.clone(),
        turns: args.turns.get(),
        keep_files: args.keep_files,
        ..Default::default()
    };
    let undone = remote.client.sessions().undo(request).await?.into_inner();
    remote.output.item(&undone, |undone| {
        let turns = counted(undone.turns_undone, "turn", "turns");
        let text = format!(
            "Undid {turns} in session {session_id}, from:\n    {}",
            indented(&undone.prefill)
        );
        undone
            .withdrawn_changeset_ids
            .iter()
            .fold(text, |text, id| format!("{text}\nWithdrew what changeset {id} learned there."))
            + &undone.about_files()
    })
}

pub(super) async fn redo(remote: &Remote, args: Redo) -> Result<()> {
    let session_id = session(remote, args.session, args.keep_files).await?;
    let request = RedoRequest {
        profile: remote.profile(),
        session_id: session_id.clone(),
        keep_files: args.keep_files,
        ..Default::default()
    };
    let redone = remote.client.sessions().redo(request).await?.into_inner();
    remote.output.item(&redone, |redone| {
        format!(
            "Restored {} in session {session_id}.{}",
            counted(redone.turns_restored, "turn", "turns"),
            redone.about_files()
        )
    })
}

/// The latest session may be another terminal's, so the files of another folder are touched only by name.
pub(super) async fn session(
    remote: &Remote,
    named: Option<String>,
    keeps_files: bool,
) -> Result<String> {
    let is_meant = named.is_some() || keeps_files;
    let session_id = remote.session_or_latest(named).await?;
    if !is_meant {
        let request =
            GetSessionRequest { profile: remote.profile(), session_id: session_id.clone() };
        let workspace = remote.client.call(request).await?.session.unwrap_or_default().workspace;
        ensure!(
            workspace.is_empty()
                || std::env::current_dir().is_ok_and(|here| here.starts_with(&workspace)),
            Failure::Conflict(format!(
                "the latest session, {session_id}, works in {workspace}; name it, or run this there"
            ))
        );
    }
    Ok(session_id)
}
