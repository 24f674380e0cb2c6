//! What all runs share: being scheduled, started, cancelled and ended.

use std::sync::Arc;

use afterword_kit::RunId;
use afterword_proto::{
    internal::v1::{Ended, event_record::Kind as Event},
    v1::{RunError, RunKind, RunStarted, RunState},
};

use super::{Change, state::Active};
use crate::run::{Life, Run, SideKind};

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
            return self.resume_turn();
        }
        self.check_if_owed();
        match self.state.queue.pop_front() {
            Some(next) => drop(self.start_turn(Arc::unwrap_or_clone(next))),
            // It would propose again what the check is about to apply.
            None if self.state.is_checking() => {}
            None => self.start_review(),
        }
    }

    /// Ends the named run if it is open. Without a name, it ends the one that is most in the user's way.
    pub(crate) fn cancel(&mut self, run_id: Option<&RunId>) -> Option<RunId> {
        let state = &self.state;
        let active = state.active.as_ref().map(|active| &active.life().id);
        let review = state.review.as_ref().map(|review| &review.life.id);
        let asked_for =
            state.side.iter().rfind(|side| !matches!(side.kind, SideKind::Title | SideKind::Check));
        let run_id = run_id.or(active).or(review).or(asked_for.map(|side| &side.life.id))?.clone();
        if active == Some(&run_id) {
            self.end_active(Ending::Cancelled);
        } else if review == Some(&run_id) {
            self.cancel_review();
        } else if state.side.iter().any(|side| side.life.id == run_id) {
            self.end_side_run(&run_id, Ending::Cancelled);
        } else {
            // A steered prompt has left the queue: the turn has heard it, and nobody asked to end the turn.
            let turn = self.state.take_queued(&run_id)?;
            // The prompt stays on the run, and never enters the transcript.
            self.end(Run::Turn(turn), RunState::Cancelled, None);
        }
        Some(run_id)
    }

    /// Ends the running turn or compaction, if there is one.
    pub(crate) fn end_active(&mut self, ending: Ending) {
        match self.state.active.take() {
            Some(Active::Turn(turn)) => self.end_turn(turn, ending),
            Some(Active::Compaction(compaction)) => self.end_compaction(compaction, ending),
            None => {}
        }
    }

    /// Stores the running turn or compaction, so that a crash keeps the draft that the user has seen.
    pub(crate) fn checkpoint(&mut self) {
        if let Some(turn) = self.state.turn_mut() {
            turn.recovery.alive_at = self.now;
        }
        match self.state.active.clone() {
            Some(Active::Turn(turn)) => self.save(Run::Turn(turn)),
            Some(Active::Compaction(compaction)) => self.save(Run::Compaction(compaction)),
            None => {}
        }
    }

    /// Erases the session. Those who wait for its runs are told that they were cancelled.
    pub(crate) fn erase(&mut self, forget: bool) {
        let open: Vec<_> = self.state.open_runs().map(|life| life.id.clone()).collect();
        open.iter().for_each(|run_id| drop(self.cancel(Some(run_id))));
        (self.commit.erase, self.commit.forget) = (true, forget);
    }

    pub(super) fn new_life(&mut self) -> Life {
        self.state.session.run_count += 1;
        Life::queued(self.state.session.run_count, self.now)
    }

    pub(super) fn save(&mut self, run: Run) {
        self.runs.insert(run.life().number, run);
    }

    /// The run has then to be saved.
    pub(super) fn start_attempt(&mut self, life: &mut Life, kind: RunKind) -> RunId {
        life.state = RunState::Running;
        life.attempt += 1;
        life.started_at.get_or_insert(self.now);
        let (run_id, kind, attempt) = (life.id.to_string(), kind.into(), life.attempt);
        self.emit(Event::RunStarted(RunStarted { run_id, kind, attempt }));
        life.id.clone()
    }

    /// Makes a run the one that keeps the session busy. `preview` is of the prompt that it answers.
    pub(super) fn activate(&mut self, mut run: Active, preview: String) -> RunId {
        self.review_gives_way();
        self.state.session.activity.turn_preview = preview;
        let run_id = match &mut run {
            Active::Turn(turn) => {
                self.state.session.quiet_since.take_if(|_| !turn.manner.automatic);
                self.start_attempt(&mut turn.life, RunKind::Turn)
            }
            Active::Compaction(run) => self.start_attempt(&mut run.life, RunKind::Compaction),
        };
        self.state.active = Some(run);
        self.checkpoint();
        run_id
    }

    /// The one way in which a run ends. It takes the run, so that nothing can end it again.
    pub(super) fn end(&mut self, mut run: Run, state: RunState, error: Option<RunError>) {
        let totals = self.state.session.usage.get_or_insert_default();
        let (life, total) = match &mut run {
            Run::Turn(turn) => (&mut turn.life, &mut totals.turns),
            Run::Review(review) => (&mut review.life, &mut totals.reviews),
            Run::Compaction(compaction) => (&mut compaction.life, &mut totals.compactions),
            Run::Side(side) if side.kind == SideKind::Check => {
                (&mut side.life, &mut totals.reviews)
            }
            Run::Side(side) => (&mut side.life, &mut totals.side_runs),
        };
        *total.get_or_insert_default() += life.usage;
        (life.state, life.error, life.ended_at) = (state, error, Some(self.now));
        self.emit(Event::RunEnded(life.number));
        self.save(run);
    }
}
