//! Undo, redo, edit, retry and reset. None of them removes or alters a message.

use afterword_kit::{Error, Reason, Result, RunId, new_id};
use afterword_proto::{
    internal::v1::{Cut, PreviewRewindResponse, Rewind},
    v1::{HistoryCause, Part, RedoResponse, RoleCounts, UndoResponse},
};

use super::{
    Change, Tail, marks,
    state::{self, Active},
};
use crate::{
    present,
    run::{Manner, Turn},
    session::{Standing, Undone},
};

/// Undos in a row that can be taken back.
const MAX_UNDONE: usize = 256;

impl Change {
    /// It commits only if it withdraws just what `withdrawn` foresees.
    pub(crate) fn undo(&mut self, tail: &Tail, withdrawn: PreviewRewindResponse) -> UndoResponse {
        self.commit.withdraws = Some(withdrawn.clone());
        let before = self.state.session.standing.clone();
        let (turns, rows) = (tail.turns, tail.tally.rows);
        let rewind = self.rewind(tail, tail.prompt.position);
        let owed_check = self.state.session.owes_check || self.state.is_checking();
        let undone = &mut self.state.session.undone;
        undone.push(Undone { rewind, before, turns, rows, restoration: 0, owed_check });
        undone.drain(..undone.len().saturating_sub(MAX_UNDONE));
        self.announce(HistoryCause::Undo);
        UndoResponse {
            turns_undone: turns,
            rewound_count: rows,
            prefill: present::prefill(&tail.prompt),
            prefill_attachments: tail
                .prompt
                .parts
                .iter()
                .filter_map(Part::as_attachment)
                .cloned()
                .collect(),
            withdrawn_changeset_ids: withdrawn.changeset_ids,
            revision: self.state.session.head.revision.0,
            ..UndoResponse::default()
        }
    }

    pub(crate) fn redo(&mut self) -> Result<RedoResponse> {
        let message =
            "there is no undo to take back; a new turn or a reset makes the earlier ones final";
        let undone = self
            .state
            .session
            .undone
            .pop()
            .ok_or_else(|| Error::new(Reason::NothingToRedo, message))?;
        self.commit.restore = Some(undone.rewind);
        if let Some(workspace) = &mut self.state.session.policy.workspace {
            workspace.remnants.retain(|remnant| remnant.restoration != undone.restoration);
        }
        self.state.session.standing = undone.before;
        self.state.session.owes_check |= undone.owed_check;
        self.rewrite();
        self.announce(HistoryCause::Redo);
        let revision = self.state.session.head.revision.0;
        Ok(RedoResponse {
            turns_restored: undone.turns,
            restored_count: undone.rows,
            revision,
            ..RedoResponse::default()
        })
    }

    /// Hides the tail and starts a turn in its place.
    pub(crate) fn edit(&mut self, tail: &Tail, prompt: Vec<Part>, manner: Manner) -> RunId {
        self.rewind(tail, tail.prompt.position);
        self.announce(HistoryCause::Edit);
        let turn = Turn::new(self.new_life(), prompt, manner);
        self.start_turn(turn)
    }

    /// Hides all of the tail but its prompt, and answers that again, with any steering said anew.
    pub(crate) fn retry(&mut self, tail: &Tail, manner: Manner) -> RunId {
        let before = self.state.session.standing.clone();
        let rewind = self.rewind(tail, tail.prompt.position + 1);
        self.count(&tail.prompt);
        self.state.marks().turns += 1;
        // If the new attempt leaves no message, Redo brings the old answer back.
        self.state.session.undone = vec![Undone {
            rewind,
            before,
            turns: 1,
            rows: tail.tally.rows - 1,
            restoration: 0,
            owed_check: false,
        }];
        self.announce(HistoryCause::Retry);
        let manner = Manner { automatic: tail.prompt.automatic, ..manner };
        let turn = Turn::new(self.new_life(), Vec::new(), manner);
        let run_id = self.activate(Active::Turn(turn), state::preview_of(&tail.prompt.parts));
        tail.steering.iter().rev().for_each(|parts| self.say_steering(parts.clone()));
        run_id
    }

    /// Follows an imported conversation's source, which has gone back to before a row. No Redo takes that back.
    pub(super) fn go_back(&mut self, tail: &Tail) {
        self.rewind(tail, tail.from_position);
        tail.spared.iter().rev().for_each(|row| self.count(row));
        self.state.session.undone.clear();
        self.announce(HistoryCause::Undo);
    }

    pub(crate) fn reset(&mut self) {
        self.draw_boundary();
        self.state.session.undone.clear();
        if let Some(workspace) = &mut self.state.session.policy.workspace {
            workspace.remnants.clear();
        }
        self.commit.refresh_knowledge = true;
        self.announce(HistoryCause::Reset);
    }

    /// The display and the model start afresh. The rows before stay active, for search and review.
    pub(super) fn draw_boundary(&mut self) {
        let Standing { reviewable_count, marks, .. } = self.state.session.standing;
        self.state.session.standing = Standing { reviewable_count, marks, ..Standing::default() };
        self.state.session.reset_after = self.state.session.last_position;
        self.rewrite();
    }

    /// Hides the rows from a position on, and takes the whole tail out of the standing.
    fn rewind(&mut self, tail: &Tail, from_position: u64) -> Rewind {
        let standing = &self.state.session.standing;
        let (shown, gone) = (standing.displayed, tail.tally.displayed);
        let (turn_id, turn_ordinal) = tail.previous_turn.clone().unwrap_or_default();
        self.state.session.standing = Standing {
            turn_id,
            turn_ordinal,
            displayed: RoleCounts {
                user: shown.user.saturating_sub(gone.user),
                assistant: shown.assistant.saturating_sub(gone.assistant),
                tool: shown.tool.saturating_sub(gone.tool),
            },
            reviewable_count: standing.reviewable_count.saturating_sub(tail.tally.reviewable),
            marks: marks::rewound(standing.marks, from_position, tail.turns),
            context_tokens: 0,
            preview: tail.previous_preview.clone().unwrap_or_default(),
        };
        let (since_revision, prompt_position) =
            (self.state.session.head.rewritten_at.0, tail.prompt.position);
        self.rewrite();
        self.state.cut = Some(Cut { since_revision, position: prompt_position });
        self.rewind_review(from_position);
        self.commit
            .rewind
            .insert(Rewind { operation_id: new_id(), from_position, prompt_position })
            .clone()
    }
}
