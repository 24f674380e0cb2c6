//! What all runs share: being scheduled, started, cancelled, recovered and ended.

use std::sync::Arc;

use afterword_kit::new_id;
use afterword_proto::{
    internal::v1::{Ended, RunRecord, event_record::Kind as Event},
    v1::{RunError, RunKind, RunStarted, RunState},
};

use super::{Change, review};

pub(crate) enum Ending {
    /// With what the worker made.
    Completed(Box<Ended>),
    Failed(RunError),
    Cancelled,
    Interrupted,
}

impl Ending {
    /// The run's state and error, and what it made if it completed.
    pub(super) fn split(self) -> (RunState, Option<RunError>, Option<Ended>) {
        match self {
            Self::Completed(made) => (RunState::Completed, None, Some(*made)),
            Self::Failed(error) => (RunState::Failed, Some(error), None),
            Self::Cancelled => (RunState::Cancelled, None, None),
            Self::Interrupted => (RunState::Interrupted, None, None),
        }
    }
}

impl From<Ended> for Ending {
    fn from(mut ended: Ended) -> Self {
        ended.error.take().map_or_else(|| Self::Completed(Box::new(ended)), Self::Failed)
    }
}

impl Change {
    /// Starts whatever can run now. Turns come before the review, which steps aside for them.
    pub(crate) fn schedule(&mut self) {
        if self.state.is_busy() {
            return;
        }
        match self.state.queue.pop_front() {
            Some(next) => self.start_turn(Arc::unwrap_or_clone(next)),
            None => self.start_review(),
        }
    }

    /// Closes what a dead owner left open.
    pub(crate) fn recover(&mut self) {
        self.interrupt_all();
        self.lose_review_attempt(review::owner_lost());
    }

    /// Interrupts every run that cannot be started again.
    pub(crate) fn interrupt_all(&mut self) {
        self.end_active(Ending::Interrupted);
        while let Some(run) = self.state.side.first() {
            self.end_side_run(&run.run_id.clone(), Ending::Interrupted);
        }
    }

    /// Ends the named run if it is open. Without a name, it ends the one that is most in the user's way.
    pub(crate) fn cancel(&mut self, run_id: Option<&str>) -> Option<String> {
        let state = &self.state;
        let asked_for =
            || state.side.iter().map(Arc::as_ref).rfind(|run| run.kind() != RunKind::Title);
        let run = match run_id {
            Some(run_id) => state.open_runs().find(|run| run.run_id == run_id),
            None => state.active.as_ref().or(state.review.as_ref()).or_else(asked_for),
        }?;
        let run_id = run.run_id.clone();
        match (run.kind(), run.state()) {
            (RunKind::Review, _) => self.cancel_review(),
            (RunKind::Background | RunKind::Aside | RunKind::Title, _) => {
                self.end_side_run(&run_id, Ending::Cancelled)
            }
            (_, RunState::Queued) => self.cancel_queued(&run_id),
            // The turn has heard it, and whoever wanted it unsaid did not ask to end the turn.
            (_, _) if !run.steered_into_run_id.is_empty() => return None,
            (_, _) => self.end_active(Ending::Cancelled),
        }
        Some(run_id)
    }

    /// Ends the running turn or compaction, if there is one.
    pub(crate) fn end_active(&mut self, ending: Ending) {
        match self.state.active.take() {
            Some(run) if run.kind() == RunKind::Compaction => self.end_compaction(run, ending),
            Some(run) => self.end_turn(run, ending),
            None => {}
        }
    }

    /// Erases the session. Those who wait for its runs are told that they were cancelled.
    pub(crate) fn erase(&mut self, forget: bool) {
        let open: Vec<_> = self.state.open_runs().map(|run| run.run_id.clone()).collect();
        open.iter().for_each(|run_id| drop(self.cancel(Some(run_id))));
        (self.commit.erase, self.commit.forget) = (true, forget);
    }

    pub(super) fn new_run(&mut self, kind: RunKind) -> RunRecord {
        self.state.detail.run_count += 1;
        RunRecord {
            run_id: new_id(),
            number: self.state.detail.run_count,
            kind: kind.into(),
            state: RunState::Queued.into(),
            created_at: self.now,
            ..RunRecord::default()
        }
    }

    pub(super) fn save(&mut self, run: &RunRecord) {
        self.runs.insert(run.number, run.clone());
    }

    pub(super) fn start_attempt(&mut self, run: &mut RunRecord) {
        run.set_state(RunState::Running);
        run.attempt += 1;
        run.started_at.get_or_insert(self.now);
        let (run_id, kind, attempt) = (run.run_id.clone(), run.kind, run.attempt);
        self.emit(Event::RunStarted(RunStarted { run_id, kind, attempt }));
        self.save(run);
    }

    /// Makes a run the one that keeps the session busy. `preview` is of the prompt that it answers.
    pub(super) fn activate(&mut self, mut run: RunRecord, preview: String) {
        self.review_gives_way();
        self.state.row.quiet_since.take_if(|_| run.kind() == RunKind::Turn);
        self.state.detail.activity.get_or_insert_default().turn_preview = preview;
        self.start_attempt(&mut run);
        self.state.active = Some(run);
    }

    /// The one way in which a run ends. It takes the run, so that nothing can end it again.
    pub(super) fn end(&mut self, mut run: RunRecord, state: RunState, error: Option<RunError>) {
        let totals = self.state.detail.usage.get_or_insert_default();
        let total = match run.kind() {
            RunKind::Turn | RunKind::Unspecified => &mut totals.turns,
            RunKind::Review => &mut totals.reviews,
            RunKind::Compaction => &mut totals.compactions,
            RunKind::Background | RunKind::Aside | RunKind::Title => &mut totals.side_runs,
        };
        *total.get_or_insert_default() += run.usage.unwrap_or_default();
        run.set_state(state);
        run.error = error;
        run.ended_at = Some(self.now);
        self.emit(Event::RunEnded(run.number));
        self.runs.insert(run.number, run);
    }
}
