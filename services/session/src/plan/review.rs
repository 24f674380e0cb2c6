//! A review's life. Until it ends it has written nothing but its own run, so it can always stop, and
//! go on from its last finished window.
//!
//! The open run is the only guard against a second review, and it goes when the run ends, however it ends.
//! A curation is a review too, of the profile's knowledge, in a session that has nothing else.

use afterword_kit::{Error, Reason, Result};
use afterword_knowledge::{rules, rules::Lesson};
use afterword_proto::{
    internal::v1::{Findings, Pass, event_record::Kind as Event},
    v1::{CurateResponse, RefineResponse, RunError, RunKind, RunQueued, RunState},
};

use super::{Catalog, Change};
use crate::run::{Review, Run};

const MAX_PASSES: usize = 8;
const MAX_ATTEMPTS_LOST: u32 = 3;

impl Change {
    /// Queues a review, or joins the open one. An empty `focus` is a review of everything.
    pub(crate) fn refine(&mut self, focus: String) -> Result<RefineResponse> {
        if self.state.session.standing.reviewable_count == 0 {
            let message =
                "the stored conversation is empty; send a message or import some, then refine";
            return Err(Error::new(Reason::NothingToRefine, message));
        }
        self.require_conversation()?;
        let joined = self.state.review.is_some();
        let mut run = self.state.review.clone().unwrap_or_else(|| Review::new(self.new_life()));
        if !run.passes.iter().any(|pass| (&pass.focus, pass.after) == (&focus, 0)) {
            if run.passes.len() >= MAX_PASSES {
                let message =
                    format!("the review has {MAX_PASSES} focuses; refine again when it has ended");
                return Err(Error::new(Reason::QueueFull, message));
            }
            run.passes.push(Pass { focus, ..Pass::default() });
        }
        run.automatic = false;
        let run_id = run.life.id.to_string();
        self.keep_review(run);
        Ok(RefineResponse { run_id, joined })
    }

    pub(super) fn require_conversation(&self) -> Result<()> {
        if self.state.session.has_curations() {
            return Err(Error::invalid("session_id", "has the curations, and no conversation"));
        }
        Ok(())
    }

    /// Queues a curation on the default model, or joins the open one.
    pub(crate) fn curate(&mut self, automatic: bool, catalog: &Catalog) -> Result<CurateResponse> {
        let joined = self.state.review.is_some();
        let mut run = self.state.review.clone().unwrap_or_else(|| {
            let curated = Some(self.state.session.curated.clone().unwrap_or_default());
            let findings = Findings { curated, ..Findings::default() };
            Review { automatic, findings, ..Review::new(self.new_life()) }
        });
        if !joined {
            self.state.session.policy.model.clear();
            self.require_model(catalog)?;
        }
        run.automatic &= automatic;
        // Changes are counted from the snapshot, so one that fails waits for the next occasion.
        self.commit.refresh_knowledge = true;
        let (run_id, session_id) = (run.life.id.to_string(), self.state.session_id().into());
        self.keep_review(run);
        Ok(CurateResponse { run_id, session_id, joined })
    }

    pub(super) fn queue_automatic_review(&mut self, after: u64) {
        let passes = vec![Pass { after, read_through: after, ..Pass::default() }];
        self.state.review =
            Some(Review { passes, automatic: true, ..Review::new(self.new_life()) });
    }

    /// It would read on into rows that are not to be reviewed unasked.
    pub(super) fn drop_automatic_review(&mut self) {
        if self.state.review.as_ref().is_some_and(|run| run.automatic) {
            self.cancel_review();
        }
    }

    pub(super) fn start_review(&mut self) {
        if let Some(mut run) = self.take_review(RunState::Queued) {
            let kind = run.kind();
            self.start_attempt(&mut run.life, kind);
            self.keep_review(run);
        }
    }

    /// The transcript is about to change, so every pass will have more to read.
    pub(crate) fn review_gives_way(&mut self) {
        if let Some(mut run) = self.take_review(RunState::Running) {
            run.passes.iter_mut().for_each(|pass| pass.done = false);
            self.requeue(run);
        }
    }

    /// Takes from a review all that it has of the rows from a position on.
    pub(super) fn rewind_review(&mut self, from_position: u64) {
        let Some(mut run) = self.state.review.take() else { return };
        for pass in &mut run.passes {
            pass.after = pass.after.min(from_position - 1);
            pass.read_through = pass.read_through.min(from_position - 1);
        }
        rules::forget_from(&mut run.findings, from_position);
        self.keep_review(run);
    }

    /// Keeps what the review has found up to a position.
    pub(crate) fn finish_window(&mut self, position: u64, findings: Findings) {
        let Some(mut run) = self.take_review(RunState::Running) else { return };
        if let Some(pass) = run.passes.iter_mut().find(|pass| !pass.done) {
            // Only a review that gets nowhere is given up on.
            if std::mem::replace(&mut pass.read_through, position) < position {
                run.attempts_lost = 0;
            }
        }
        if findings.inspected > run.findings.inspected {
            run.attempts_lost = 0;
        }
        run.findings = findings;
        self.keep_review(run);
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

    pub(crate) fn finish_pass(&mut self) {
        if let Some(mut run) = self.take_review(RunState::Running) {
            run.passes
                .iter_mut()
                .filter(|pass| !pass.done)
                .take(1)
                .for_each(|pass| pass.done = true);
            self.start_attempt(&mut run.life, RunKind::Review);
            self.keep_review(run);
        }
    }

    /// Ends the review with what it learned: the changeset, the mark and the summary land together.
    pub(crate) fn finish_review(&mut self, lesson: Lesson) {
        let Some(mut run) = self.state.review.take() else { return };
        for pass in run.passes.iter().filter(|pass| pass.focus.is_empty()) {
            match lesson.budget_spent {
                true => self.mark_tried(pass),
                false => self.mark_reviewed(pass),
            }
        }
        let changeset = lesson.change.as_ref().and_then(|change| change.changeset.as_ref());
        run.changeset_id =
            changeset.map(|changeset| changeset.changeset_id.clone()).unwrap_or_default();
        self.commit.knowledge = lesson.change;
        if lesson.curated.is_some() {
            (self.state.session.curated, self.commit.refresh_knowledge) = (lesson.curated, true);
            return self.end_review(run, lesson.summary, None);
        }
        // Unasked, it must not cost the conversation its provider's cache.
        self.commit.refresh_knowledge |= !run.automatic;
        let error = lesson.budget_spent.then(|| {
            let message = "the review ran out of steps, tokens or room for changes; refine again, with a \
                           focus if need be, or raise `limits.review_steps` or `limits.review_tokens`";
            Error::new(Reason::BudgetSpent, message).into()
        });
        self.end_review(run, lesson.summary, error);
    }

    pub(crate) fn fail_review(&mut self, error: RunError) {
        if let Some(run) = self.state.review.take() {
            let what = if run.kind() == RunKind::Curation { "curation" } else { "review" };
            let summary = format!("The {what} failed and saved nothing: {}", error.message);
            self.end_review(run, summary, Some(error));
        }
    }

    pub(super) fn cancel_review(&mut self) {
        if let Some(run) = self.state.review.take() {
            self.end(
                Run::Review(Review { findings: Findings::default(), ..run }),
                RunState::Cancelled,
                None,
            );
        }
    }

    fn end_review(&mut self, run: Review, summary: String, error: Option<RunError>) {
        self.emit(Event::ReviewSummary(run.life.number));
        let state = if error.is_some() { RunState::Failed } else { RunState::Completed };
        let run = Review { summary, findings: Findings::default(), ..run };
        self.end(Run::Review(run), state, error);
    }

    fn take_review(&mut self, state: RunState) -> Option<Review> {
        self.state.review.take_if(|run| run.life.state == state)
    }

    fn requeue(&mut self, mut run: Review) {
        run.life.state = RunState::Queued;
        let (run_id, kind) = (run.life.id.to_string(), run.kind().into());
        self.emit(Event::RunQueued(RunQueued { run_id, kind, preview: String::new() }));
        self.keep_review(run);
    }

    /// Saves the review, which stays open.
    fn keep_review(&mut self, run: Review) {
        self.save(Run::Review(run.clone()));
        self.state.review = Some(run);
    }
}

pub(super) fn owner_lost() -> RunError {
    Error::new(Reason::WorkerLost, "the server stopped while it ran; refine again").into()
}
