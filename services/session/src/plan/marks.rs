//! How far reviews have come, and when the next automatic one is due. All of it is stored with the session.

use afterword_proto::internal::v1::{Marks, Pass};

use super::Change;
use crate::options::AutoReview;

impl Change {
    /// Queues a review of what is new, if the session has nothing else to do and one is due.
    pub(crate) fn review_if_due(&mut self, triggers: AutoReview) {
        let state = &mut self.state;
        if self.commit.erase
            || state.session.has_curations()
            || state.is_busy()
            || !state.queue.is_empty()
            || state.review.is_some()
        {
            return;
        }
        let Marks { turns, tool_steps, automatic_after, last_active, .. } = *state.marks();
        let has_reached = |count: u32, limit: u32| limit > 0 && count >= limit;
        let is_quiet = state
            .session
            .quiet_since
            .is_some_and(|since| Some(since) <= triggers.quiet_before(self.now));
        if is_quiet
            || has_reached(turns, triggers.turns)
            || has_reached(tool_steps, triggers.tool_steps)
        {
            // Now and not when it ends, so that one which fails waits for the next occasion.
            self.restart_counting();
            if automatic_after < last_active {
                self.queue_automatic_review(automatic_after);
            }
        }
    }

    /// Moves the marks past a finished pass without a focus.
    pub(super) fn mark_reviewed(&mut self, pass: &Pass) {
        let marks = self.state.marks();
        marks.automatic_after = marks.last_active;
        if pass.after <= marks.reviewed_through {
            marks.reviewed_through = marks.last_active;
        }
        self.restart_counting();
    }

    /// What ran out of budget is left to an explicit refine, so that no automatic one pays for it again.
    pub(super) fn mark_tried(&mut self, pass: &Pass) {
        let marks = self.state.marks();
        marks.automatic_after = marks.automatic_after.max(pass.read_through);
    }

    fn restart_counting(&mut self) {
        let marks = self.state.marks();
        (marks.turns, marks.tool_steps, self.state.session.quiet_since) = (0, 0, None);
        self.changes_row = true;
    }
}

/// The marks once the rows from a position on, with so many turns, are hidden.
pub(super) fn rewound(marks: Marks, from_position: u64, turns: u32) -> Marks {
    let before = from_position - 1;
    Marks {
        last_active: marks.last_active.min(before),
        reviewed_through: marks.reviewed_through.min(before),
        automatic_after: marks.automatic_after.min(before),
        turns: marks.turns.saturating_sub(turns),
        tool_steps: marks.tool_steps,
    }
}
