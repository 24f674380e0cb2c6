//! The conversation's half of putting a workspace's files back.
//!
//! One commit gives the restoration a number. The worker then changes the files, and a second commit changes the history and
//! marks that number as committed. The worker takes back any restoration that never gets its mark.

use afterword_kit::{
    Result,
    text::{cut, preview},
};
use afterword_proto::{
    internal::v1::{LaunchPolicy, RestoreFilesResponse, Workspace, workspace::Remnant},
    v1::{IrreversibleCall, ToolCall},
};

use super::{Change, Tail, revision_conflict};

const SUMMARY_CHARS: usize = 120;
/// Of the lines that a model is told, and of the paths in one.
const MAX_REMNANTS: usize = 30;
const MAX_PATHS: usize = 20;

/// What a worker has done, and the conversation has yet to commit.
#[derive(Clone)]
pub(crate) struct Restoration {
    pub(crate) number: u32,
    pub(crate) is_redo: bool,
    pub(crate) keeps_files: bool,
    /// `None` if the files were to be kept, and no worker could say which those are.
    pub(crate) done: Option<RestoreFilesResponse>,
}

/// What a client is told.
#[derive(Default)]
pub(crate) struct Files {
    pub(crate) restored_files: Vec<String>,
    pub(crate) conflicts: Vec<String>,
    pub(crate) irreversible_calls: Vec<IrreversibleCall>,
    pub(crate) copies: String,
}

impl Files {
    /// Adds the schedules that a tail has made, which no undo takes back.
    pub(crate) fn and_schedules(mut self, tail: &Tail) -> Self {
        let made = tail.calls.iter().filter(|call| call.name == ToolCall::SCHEDULE);
        self.irreversible_calls.extend(made.map(|call| {
            IrreversibleCall {
                call_id: call.call_id.clone(),
                tool: call.name.clone(),
                summary: call.arguments.clone(),
                why: "a schedule stays until it is deleted, as by `afterword schedules delete`"
                    .to_owned(),
            }
        }));
        self
    }
}

/// The start of a call's command or path, or else of its arguments.
pub(super) fn summary(call: &ToolCall) -> String {
    preview(
        cut(call.subject().as_deref().unwrap_or(&call.arguments), 8 * SUMMARY_CHARS),
        SUMMARY_CHARS,
    )
}

impl Change {
    /// Tries a mutation on a copy, so that no file is touched for one that would be refused. Then takes a number for it.
    pub(crate) fn begin_restoration<R>(
        &mut self,
        plan: impl FnOnce(&mut Self) -> Result<R>,
    ) -> Result<LaunchPolicy> {
        plan(&mut Self::new(&self.state, self.now))?;
        let policy = &mut self.state.session.policy;
        policy.workspace.as_mut().ok_or_else(revision_conflict)?.latest += 1;
        self.changes_row = true;
        Ok(policy.clone())
    }

    /// Call it after the change to the history.
    pub(crate) fn commit_restoration(&mut self, restoration: Option<Restoration>) -> Result<Files> {
        let Some(Restoration { number, is_redo, keeps_files, done }) = restoration else {
            return Ok(Files::default());
        };
        let session = &mut self.state.session;
        let workspace = session
            .policy
            .workspace
            .as_mut()
            .filter(|workspace| workspace.latest == number)
            .ok_or_else(revision_conflict)?;
        if let Some(undone) = session.undone.last_mut().filter(|_| !is_redo) {
            undone.restoration = number;
        }
        let state =
            if is_redo { "were taken back, and have not been made again" } else { "still stand" };
        let Some(RestoreFilesResponse {
            restored_files,
            mut conflicts,
            irreversible_calls,
            copies,
            ..
        }) = done
        else {
            note(workspace, format!("Any changes to files {state}."));
            return Ok(Files::default());
        };
        workspace.committed = number;
        if !conflicts.is_empty() {
            let more = if conflicts.len() > MAX_PATHS { ", and more" } else { "" };
            let paths = Vec::from_iter(
                conflicts.iter().take(MAX_PATHS).map(|path| preview(path, SUMMARY_CHARS)),
            );
            note(
                workspace,
                format!("Your changes to these files {state}: {}{more}", paths.join(", ")),
            );
        }
        for IrreversibleCall { tool, summary, why, .. } in
            irreversible_calls.iter().filter(|_| !is_redo)
        {
            note(
                workspace,
                format!(
                    "This call still stands, since {}: {tool} {summary}",
                    preview(why, 4 * SUMMARY_CHARS)
                ),
            );
        }
        conflicts.retain(|_| !keeps_files);
        Ok(Files { restored_files, conflicts, irreversible_calls, copies })
    }

    /// Takes what has been read anew of its folder.
    pub(crate) fn refresh_workspace(&mut self, fresh: Workspace) {
        if let Some(old) = &mut self.state.session.policy.workspace {
            let remnants = std::mem::take(&mut old.remnants);
            *old = Workspace { latest: old.latest, committed: old.committed, remnants, ..fresh };
        }
    }

    /// For a redo that was planned on a read of the session.
    pub(crate) fn require_last_restoration(&self, number: u32) -> Result<()> {
        match self.state.session.undone.last() {
            Some(undone) if undone.restoration != number => Err(revision_conflict()),
            _ => Ok(()),
        }
    }
}

fn note(workspace: &mut Workspace, text: String) {
    workspace.remnants.push(Remnant { restoration: workspace.latest, text });
    workspace.remnants.drain(..workspace.remnants.len().saturating_sub(MAX_REMNANTS));
}
