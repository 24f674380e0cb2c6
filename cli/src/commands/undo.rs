//! `afterword undo` and `redo`.

use afterword_client::{
    v1::{RedoRequest, UndoRequest},
    wording::indented,
};
use afterword_kit::text::counted;
use anyhow::Result;

use super::Remote;
use crate::args::{Redo, Undo};

pub(super) async fn undo(remote: &Remote, args: Undo) -> Result<()> {
    let session_id = remote.session_or_latest(args.session).await?;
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
    let session_id = remote.session_or_latest(args.session).await?;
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
