//! What an owner keeps in memory of its session: the row and the open runs, and no transcript.

use std::{collections::VecDeque, sync::Arc};

use afterword_kit::{Head, new_id, text::preview};
use afterword_proto::{
    internal::v1::{
        Activity, Cut, Findings, LaunchPolicy, RunRecord, SessionDetail, SessionRecord, Standing,
    },
    v1::{Part, RunKind, RunQueued, RunState, Snapshot, Usage, Warning},
};

use crate::present;

const PREVIEW_CHARS: usize = 200;
const MAX_WARNINGS: usize = 16;

#[derive(Clone, Default)]
pub(crate) struct State {
    pub(crate) head: Head,
    /// Of the latest rewrite. It is not stored, since it only saves the worker a read.
    pub(crate) cut: Option<Cut>,
    /// The session's row. Its head, its detail and its digest of the runs are filled in by `record`.
    pub(super) row: SessionRecord,
    pub(super) detail: SessionDetail,
    pub(super) standing: Standing,
    /// The running turn or compaction.
    pub(super) active: Option<RunRecord>,
    /// Prompts that the running turn has taken in. They end with it.
    pub(super) steered: Vec<RunRecord>,
    /// Steering first. Shared, because each holds a whole prompt and the state is copied for every change.
    pub(super) queue: VecDeque<Arc<RunRecord>>,
    /// Queued or running.
    pub(super) review: Option<RunRecord>,
    /// Running.
    pub(super) side: Vec<Arc<RunRecord>>,
}

impl State {
    /// `row` gives the id, the source and the source key.
    pub(crate) fn new(row: SessionRecord, title: String, policy: LaunchPolicy, now: i64) -> Self {
        let titled = !title.is_empty();
        Self {
            head: Head { instance_id: new_id(), ..Head::default() },
            row: SessionRecord { updated_at: now, ..row },
            detail: SessionDetail {
                title,
                titled,
                policy: Some(policy),
                created_at: now,
                ..Default::default()
            },
            ..Self::default()
        }
    }

    pub(crate) fn load(mut row: SessionRecord, open_runs: Vec<RunRecord>) -> Self {
        let mut detail = row.detail.take().unwrap_or_default();
        let standing = detail.standing.take().unwrap_or_default();
        let mut state =
            Self { head: row.head.take().into(), row, detail, standing, ..Self::default() };
        for run in open_runs {
            match (run.kind(), run.state()) {
                (RunKind::Review, _) => state.review = Some(run),
                (RunKind::Background | RunKind::Aside | RunKind::Title, _) => {
                    state.side.push(Arc::new(run))
                }
                (_, RunState::Queued) => state.enqueue(run),
                (_, _) if run.steered_into_run_id.is_empty() => state.active = Some(run),
                (_, _) => state.steered.push(run),
            }
        }
        state
    }

    pub(crate) fn session_id(&self) -> &str {
        &self.row.session_id
    }

    pub(crate) fn knowledge_snapshot(&self) -> u64 {
        self.row.knowledge_snapshot
    }

    /// The store decides it, in the commit.
    pub(crate) fn set_knowledge_snapshot(&mut self, revision: u64) {
        self.row.knowledge_snapshot = revision;
    }

    pub(crate) fn is_busy(&self) -> bool {
        self.active.is_some()
    }

    pub(crate) fn policy(&self) -> LaunchPolicy {
        self.detail.policy.clone().unwrap_or_default()
    }

    /// What the review's finished windows found.
    pub(crate) fn findings(&self) -> Findings {
        self.review.as_ref().and_then(|run| run.findings.clone()).unwrap_or_default()
    }

    pub(crate) fn open_runs(&self) -> impl Iterator<Item = &RunRecord> {
        let shared = self.queue.iter().chain(&self.side).map(Arc::as_ref);
        self.active.iter().chain(&self.steered).chain(&self.review).chain(shared)
    }

    /// The runs that should each have an attempt on a worker.
    pub(crate) fn running(&self) -> impl Iterator<Item = &RunRecord> {
        let review = self.review.iter().filter(|run| run.state() == RunState::Running);
        self.active.iter().chain(review).chain(self.side.iter().map(Arc::as_ref))
    }

    /// The running turn, for adding to its draft. That is stored with the turn's next write.
    pub(crate) fn turn_mut(&mut self) -> Option<&mut RunRecord> {
        self.active.as_mut().filter(|run| run.kind() == RunKind::Turn)
    }

    fn running_mut(&mut self, run_id: &str) -> Option<&mut RunRecord> {
        let side = self.side.iter_mut().filter(|run| run.run_id == run_id).map(Arc::make_mut);
        self.active.iter_mut().chain(&mut self.review).chain(side).find(|run| run.run_id == run_id)
    }

    /// That is stored with the run's next write.
    pub(crate) fn add_warning(&mut self, run_id: &str, warning: Warning) {
        if let Some(run) = self.running_mut(run_id)
            && run.warnings.len() < MAX_WARNINGS
            && !run.warnings.contains(&warning)
        {
            run.warnings.push(warning);
        }
    }

    /// Counts a model request towards a running run. That is stored with the run's next write.
    pub(crate) fn add_usage(&mut self, run_id: &str, usage: Usage) {
        let Some(run) = self.running_mut(run_id) else { return };
        *run.usage.get_or_insert_default() += usage;
        if run.kind() == RunKind::Turn {
            self.standing.context_tokens = usage.input_tokens.saturating_add(usage.output_tokens);
        }
    }

    pub(crate) fn snapshot(&self) -> Snapshot {
        let turn = self.active.as_ref().filter(|run| run.kind() == RunKind::Turn);
        Snapshot {
            session: Some(present::session(self.record())),
            partial_reply: turn.map(present::partial_reply),
            queue: self.queue.iter().map(|run| queued(run)).collect(),
            approvals: self.open_approvals().cloned().collect(),
        }
    }

    pub(super) fn enqueue(&mut self, run: RunRecord) {
        let place = self.queue.partition_point(|waiting| waiting.steers || !run.steers);
        self.queue.insert(place, Arc::new(run));
    }

    pub(super) fn record(&self) -> SessionRecord {
        let run_id =
            |run: &Option<RunRecord>| run.as_ref().map(|r| r.run_id.clone()).unwrap_or_default();
        let stored = self.detail.activity.as_ref().filter(|_| self.active.is_some());
        let activity = Activity {
            turn_run_id: run_id(&self.active),
            turn_started_at: self.active.as_ref().and_then(|run| run.started_at),
            // The prompt has left the run for the transcript, so its preview cannot be made again.
            turn_preview: stored.map(|stored| stored.turn_preview.clone()).unwrap_or_default(),
            queued_count: self.queue.len().try_into().unwrap_or(u32::MAX),
            review_run_id: run_id(&self.review),
            awaits_approval: self.open_approvals().next().is_some(),
        };
        let (activity, standing) = (Some(activity), Some(self.standing.clone()));
        SessionRecord {
            head: Some((&self.head).into()),
            owner_alive: true,
            has_open_runs: self.open_runs().next().is_some(),
            detail: Some(SessionDetail { activity, standing, ..self.detail.clone() }),
            ..self.row.clone()
        }
    }
}

pub(super) fn queued(run: &RunRecord) -> RunQueued {
    RunQueued { run_id: run.run_id.clone(), kind: run.kind, preview: preview_of(&run.prompt) }
}

pub(super) fn preview_of(parts: &[Part]) -> String {
    preview(&Part::labelled_text(parts), PREVIEW_CHARS)
}
