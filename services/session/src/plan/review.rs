//! A review's life. Until it ends it has written nothing but its own run, so it can always start again.
//!
//! The open run is the only guard against a second review, and it goes when the run ends, however it ends.

use afterword_kit::{Error, Reason, Result};
use afterword_proto::{
    internal::v1::{Findings, RunRecord, event_record::Kind as Event},
    v1::{RefineResponse, RunError, RunKind, RunState},
};

use super::{Change, State, state};
use crate::learning::Lesson;

const MAX_PASSES: usize = 8;
const MAX_ATTEMPTS_LOST: u32 = 3;

impl State {
    /// Whether the pass in progress is the review's last.
    pub(crate) fn is_last_pass(&self) -> bool {
        self.review.as_ref().is_some_and(|run| run.passes_done as usize + 1 >= run.focuses.len())
    }
}

impl Change {
    /// Queues a review, or joins the open one. An empty `focus` is a review of everything.
    pub(crate) fn refine(&mut self, focus: String) -> Result<RefineResponse> {
        if self.state.standing.reviewable_count == 0 {
            let message =
                "the stored conversation is empty; send a message or import some, then refine";
            return Err(Error::new(Reason::NothingToRefine, message));
        }
        let joined = self.state.review.is_some();
        let mut run = self.state.review.clone().unwrap_or_else(|| self.new_run(RunKind::Review));
        if !run.focuses.contains(&focus) {
            if run.focuses.len() >= MAX_PASSES {
                let message =
                    format!("the review has {MAX_PASSES} focuses; refine again when it has ended");
                return Err(Error::new(Reason::QueueFull, message));
            }
            run.focuses.push(focus);
            self.save(&run);
        }
        let run_id = run.run_id.clone();
        self.state.review = Some(run);
        Ok(RefineResponse { run_id, joined })
    }

    pub(super) fn start_review(&mut self) {
        if let Some(mut run) = self.take_review(RunState::Queued) {
            self.start_attempt(&mut run);
            self.state.review = Some(run);
        }
    }

    /// The transcript is about to change, so the review will begin again from its first pass.
    pub(crate) fn review_gives_way(&mut self) {
        if let Some(run) = self.take_review(RunState::Running) {
            self.requeue(RunRecord { passes_done: 0, findings: None, ..run });
        }
    }

    /// The attempt went down with its worker or its owner.
    pub(crate) fn lose_review_attempt(&mut self, cause: RunError) {
        let Some(mut run) = self.take_review(RunState::Running) else { return };
        run.attempts_lost += 1;
        if run.attempts_lost < MAX_ATTEMPTS_LOST {
            return self.requeue(run);
        }
        let message =
            format!("it was cut off {MAX_ATTEMPTS_LOST} times, and last {}", cause.message);
        self.state.review = Some(run);
        self.fail_review(RunError { message, ..cause });
    }

    /// Keeps what a pass found, and goes on to the next.
    pub(crate) fn finish_pass(&mut self, findings: Findings) {
        if let Some(mut run) = self.take_review(RunState::Running) {
            run.passes_done += 1;
            run.findings = Some(findings);
            self.start_attempt(&mut run);
            self.state.review = Some(run);
        }
    }

    /// Ends the review with what it learned: the changeset, the mark and the summary land together.
    pub(crate) fn finish_review(&mut self, lesson: Lesson) {
        let Some(mut run) = self.state.review.take() else { return };
        if !lesson.budget_spent && run.focuses.iter().any(String::is_empty) {
            self.state.standing.reviewed_through = self.state.row.last_position;
        }
        run.changeset_id = lesson.changeset.iter().map(|c| c.changeset_id.as_str()).collect();
        self.commit.changeset = lesson.changeset;
        self.commit.refresh_knowledge = true;
        let error = lesson.budget_spent.then(|| {
            let message = "the model was still calling tools when the review's steps ran out; \
                           refine with a focus, or raise `limits.review_steps`";
            Error::new(Reason::BudgetSpent, message).into()
        });
        self.end_review(run, lesson.summary, error);
    }

    pub(crate) fn fail_review(&mut self, error: RunError) {
        if let Some(run) = self.state.review.take() {
            let summary = format!("The review failed and saved nothing: {}", error.message);
            self.end_review(run, summary, Some(error));
        }
    }

    pub(super) fn cancel_review(&mut self) {
        if let Some(run) = self.state.review.take() {
            self.end(RunRecord { findings: None, ..run }, RunState::Cancelled, None);
        }
    }

    fn end_review(&mut self, run: RunRecord, summary: String, error: Option<RunError>) {
        self.emit(Event::ReviewSummary(run.number));
        let state = if error.is_some() { RunState::Failed } else { RunState::Completed };
        self.end(RunRecord { summary, findings: None, ..run }, state, error);
    }

    fn take_review(&mut self, state: RunState) -> Option<RunRecord> {
        self.state.review.take_if(|run| run.state() == state)
    }

    fn requeue(&mut self, mut run: RunRecord) {
        run.set_state(RunState::Queued);
        self.emit(Event::RunQueued(state::queued(&run)));
        self.save(&run);
        self.state.review = Some(run);
    }
}

pub(super) fn owner_lost() -> RunError {
    Error::new(Reason::WorkerLost, "the server stopped while it ran; refine again").into()
}
