//! What an owner keeps in memory of its session: the row and the open runs, and no transcript.

use std::{collections::VecDeque, sync::Arc};

use afterword_kit::{Head, RunId, SessionId, text::preview};
use afterword_proto::{
    internal::v1::{Activity, Cut, LaunchPolicy, Marks},
    v1::{Approval, ApprovalState, Part, RunKind, RunQueued, RunState, Snapshot, Usage, Warning},
};

use crate::{
    present,
    run::{Compaction, Life, Review, Run, SideKind, SideRun, Turn},
    session::Session,
};

const PREVIEW_CHARS: usize = 200;
const MAX_WARNINGS: usize = 16;

#[derive(Clone)]
pub(crate) struct State {
    /// What it says of its open runs is brought up to date by `digested`.
    pub(super) session: Session,
    /// Of the latest rewrite. It is not stored, since it only saves the worker a read.
    pub(crate) cut: Option<Cut>,
    /// The last check failed, so the next waits for another turn or another owner.
    pub(super) check_rests: bool,
    pub(super) active: Option<Active>,
    /// Prompts that the running turn has taken in. They end with it.
    pub(super) steered: Vec<Turn>,
    /// Steering first. Shared, because each holds a whole prompt and the state is copied for every change.
    pub(super) queue: VecDeque<Arc<Turn>>,
    /// Queued or running.
    pub(super) review: Option<Review>,
    /// Running.
    pub(super) side: Vec<Arc<SideRun>>,
}

/// The run that keeps a session busy.
#[derive(Clone, PartialEq)]
#[expect(clippy::large_enum_variant, reason = "it is nearly always the larger one")]
pub(super) enum Active {
    Turn(Turn),
    Compaction(Compaction),
}

/// A run that should have an attempt on a worker.
#[derive(Clone, Copy)]
pub(crate) enum Running<'a> {
    Turn(&'a Turn),
    Review(&'a Review),
    Compaction(&'a Compaction),
    Side(&'a SideRun),
}

impl Active {
    pub(super) fn life(&self) -> &Life {
        let (Self::Turn(Turn { life, .. }) | Self::Compaction(Compaction { life, .. })) = self;
        life
    }

    fn life_mut(&mut self) -> &mut Life {
        let (Self::Turn(Turn { life, .. }) | Self::Compaction(Compaction { life, .. })) = self;
        life
    }
}

impl<'a> Running<'a> {
    pub(crate) fn life(self) -> &'a Life {
        let (Self::Turn(Turn { life, .. })
        | Self::Review(Review { life, .. })
        | Self::Compaction(Compaction { life, .. })
        | Self::Side(SideRun { life, .. })) = self;
        life
    }
}

impl State {
    pub(crate) fn new(session: Session, open_runs: Vec<Run>) -> Self {
        let (steered, queue, side) = Default::default();
        let mut state = Self {
            session,
            cut: None,
            check_rests: false,
            active: None,
            steered,
            queue,
            review: None,
            side,
        };
        for run in open_runs {
            match run {
                Run::Turn(turn) if turn.life.state == RunState::Queued => state.enqueue(turn),
                Run::Turn(turn) if turn.steered_into.is_some() => state.steered.push(turn),
                Run::Turn(turn) => state.active = Some(Active::Turn(turn)),
                Run::Compaction(compaction) => state.active = Some(Active::Compaction(compaction)),
                Run::Review(review) => state.review = Some(review),
                Run::Side(side) => state.side.push(Arc::new(side)),
            }
        }
        state
    }

    pub(crate) fn session_id(&self) -> &SessionId {
        &self.session.id
    }

    pub(crate) fn head(&self) -> &Head {
        &self.session.head
    }

    pub(crate) fn knowledge_snapshot(&self) -> u64 {
        self.session.knowledge_snapshot
    }

    /// The store decides it, in the commit.
    pub(crate) fn set_knowledge_snapshot(&mut self, revision: u64) {
        self.session.knowledge_snapshot = revision;
    }

    pub(crate) fn is_busy(&self) -> bool {
        self.active.is_some()
    }

    pub(crate) fn is_child(&self) -> bool {
        self.session.policy.parent.is_some()
    }

    pub(super) fn is_checking(&self) -> bool {
        self.side.iter().any(|side| side.kind == SideKind::Check)
    }

    pub(crate) fn policy(&self) -> &LaunchPolicy {
        &self.session.policy
    }

    /// As `Change::freeze_tools` for none, which is worth no write of its own.
    pub(crate) fn freeze_no_tools(&mut self) {
        self.session.policy.tool_set.get_or_insert_default();
    }

    /// Whether the pass in progress is the review's last.
    pub(crate) fn is_last_pass(&self) -> bool {
        let passes_left = |review: &Review| review.passes.iter().filter(|pass| !pass.done).count();
        self.review.as_ref().is_some_and(|review| passes_left(review) <= 1)
    }

    pub(crate) fn open_runs(&self) -> impl Iterator<Item = &Life> {
        (self.active.iter().map(Active::life))
            .chain(self.steered.iter().map(|turn| &turn.life))
            .chain(self.review.iter().map(|review| &review.life))
            .chain(self.queue.iter().map(|turn| &turn.life))
            .chain(self.side.iter().map(|side| &side.life))
    }

    pub(crate) fn running(&self) -> impl Iterator<Item = Running<'_>> {
        let active = self.active.iter().filter_map(|active| match active {
            Active::Turn(turn) => (!turn.recovery.is_parked).then_some(Running::Turn(turn)),
            Active::Compaction(compaction) => Some(Running::Compaction(compaction)),
        });
        let review = self.review.iter().filter(|review| review.life.state == RunState::Running);
        let side = self.side.iter().map(|side| Running::Side(side));
        active.chain(review.map(Running::Review)).chain(side)
    }

    pub(crate) fn turn(&self) -> Option<&Turn> {
        let Some(Active::Turn(turn)) = &self.active else { return None };
        Some(turn)
    }

    /// The running turn, for adding to its draft. That is stored with the turn's next write.
    pub(crate) fn turn_mut(&mut self) -> Option<&mut Turn> {
        let Some(Active::Turn(turn)) = &mut self.active else { return None };
        Some(turn)
    }

    /// The running turn's own, oldest first.
    pub(crate) fn approvals(&self) -> impl DoubleEndedIterator<Item = &Approval> {
        self.turn().into_iter().flat_map(|turn| &turn.approvals)
    }

    /// That is stored with the run's next write.
    pub(crate) fn add_warning(&mut self, run_id: &RunId, warning: Warning) {
        if let Some(Life { warnings, .. }) = self.life_mut(run_id)
            && warnings.len() < MAX_WARNINGS
            && !warnings.contains(&warning)
        {
            warnings.push(warning);
        }
    }

    /// Counts a model request towards a running run. That is stored with the run's next write.
    pub(crate) fn add_usage(&mut self, run_id: &RunId, usage: Usage) {
        let Some(life) = self.life_mut(run_id) else { return };
        life.usage += usage;
        if self.turn().is_some_and(|turn| turn.life.id == *run_id) {
            self.session.standing.context_tokens =
                usage.input_tokens.saturating_add(usage.output_tokens);
        }
    }

    pub(crate) fn snapshot(&self) -> Snapshot {
        Snapshot {
            session: Some(present::session(self.digested())),
            partial_reply: self.turn().map(present::partial_reply),
            queue: self.queue.iter().map(|turn| queued(turn)).collect(),
            approvals: self.open_approvals().cloned().collect(),
        }
    }

    pub(super) fn marks(&mut self) -> &mut Marks {
        &mut self.session.standing.marks
    }

    pub(super) fn enqueue(&mut self, turn: Turn) {
        let place = self.queue.partition_point(|waiting| waiting.steers || !turn.steers);
        self.queue.insert(place, Arc::new(turn));
    }

    pub(super) fn take_queued(&mut self, run_id: &RunId) -> Option<Turn> {
        let place = self.queue.iter().position(|turn| turn.life.id == *run_id)?;
        self.queue.remove(place).map(Arc::unwrap_or_clone)
    }

    /// The session as it is stored and shown.
    pub(super) fn digested(&self) -> Session {
        let id = |life: Option<&Life>| life.map_or_else(String::new, |life| (&life.id).into());
        let active = self.active.as_ref().map(Active::life);
        // The prompt has left the run for the transcript, so its preview cannot be made again.
        let turn_preview = if self.is_busy() { &self.session.activity.turn_preview } else { "" };
        let activity = Activity {
            turn_run_id: id(active),
            turn_started_at: active.and_then(|life| life.started_at),
            turn_preview: turn_preview.to_owned(),
            queued_count: self.queue.len().try_into().unwrap_or(u32::MAX),
            review_run_id: id(self.review.as_ref().map(|review| &review.life)),
            awaits_approval: self.open_approvals().next().is_some(),
        };
        let has_open_runs = self.open_runs().next().is_some();
        Session { activity, has_open_runs, owner_alive: true, ..self.session.clone() }
    }

    pub(super) fn open_approvals(&self) -> impl Iterator<Item = &Approval> {
        let relayed = self.turn().into_iter().flat_map(|turn| &turn.relayed);
        self.approvals().filter(|approval| approval.state() == ApprovalState::Open).chain(relayed)
    }

    fn life_mut(&mut self, run_id: &RunId) -> Option<&mut Life> {
        let side = self.side.iter_mut().filter(|side| side.life.id == *run_id);
        (self.active.iter_mut().map(Active::life_mut))
            .chain(self.review.iter_mut().map(|review| &mut review.life))
            .chain(side.map(|side| &mut Arc::make_mut(side).life))
            .find(|life| life.id == *run_id)
    }
}

pub(super) fn queued(turn: &Turn) -> RunQueued {
    let (run_id, kind) = (turn.life.id.to_string(), RunKind::Turn.into());
    RunQueued { run_id, kind, preview: preview_of(&turn.prompt) }
}

pub(super) fn preview_of(parts: &[Part]) -> String {
    preview(&Part::labelled_text(parts), PREVIEW_CHARS)
}
