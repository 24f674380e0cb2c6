//! What an owner keeps in memory of its session: the row and the open runs, and no transcript.

use std::{collections::VecDeque, sync::Arc};

use afterword_kit::{Head, new_id, text::preview};
use afterword_proto::{
    internal::v1::{Activity, LaunchPolicy, RunRecord, SessionDetail, SessionRecord},
    v1::{Part, RunKind, RunQueued, RunState, Snapshot, Usage},
};

use crate::present;

const PREVIEW_CHARS: usize = 200;

#[derive(Clone, Default)]
pub(crate) struct State {
    pub(crate) session_id: String,
    pub(crate) head: Head,
    pub(crate) knowledge_snapshot: u64,
    pub(super) source: String,
    pub(super) updated_at: i64,
    pub(super) detail: SessionDetail,
    /// Running.
    pub(super) turn: Option<RunRecord>,
    /// Shared, because each holds a whole prompt and the state is copied for every change.
    pub(super) queue: VecDeque<Arc<RunRecord>>,
    /// Queued or running.
    pub(super) review: Option<RunRecord>,
}

impl State {
    pub(crate) fn new(
        session_id: String,
        title: String,
        source: String,
        policy: LaunchPolicy,
        now: i64,
    ) -> Self {
        Self {
            session_id,
            head: Head { instance_id: new_id(), ..Head::default() },
            source,
            updated_at: now,
            detail: SessionDetail {
                title,
                policy: Some(policy),
                created_at: now,
                ..Default::default()
            },
            ..Self::default()
        }
    }

    pub(crate) fn load(record: SessionRecord, open_runs: Vec<RunRecord>) -> Self {
        let mut state = Self {
            session_id: record.session_id,
            head: record.head.into(),
            knowledge_snapshot: record.knowledge_snapshot,
            source: record.source,
            updated_at: record.updated_at,
            detail: record.detail.unwrap_or_default(),
            ..Self::default()
        };
        for run in open_runs {
            match (run.kind(), run.state()) {
                (RunKind::Review, _) => state.review = Some(run),
                (_, RunState::Running) => state.turn = Some(run),
                (_, _) => state.queue.push_back(Arc::new(run)),
            }
        }
        state
    }

    pub(crate) fn is_busy(&self) -> bool {
        self.turn.is_some()
    }

    pub(crate) fn policy(&self) -> LaunchPolicy {
        self.detail.policy.clone().unwrap_or_default()
    }

    pub(crate) fn open_runs(&self) -> impl Iterator<Item = &RunRecord> {
        self.turn.iter().chain(self.queue.iter().map(Arc::as_ref)).chain(&self.review)
    }

    /// The run that should have an attempt on a worker. There is one at most.
    pub(crate) fn running(&self) -> Option<&RunRecord> {
        self.turn.iter().chain(&self.review).find(|run| run.state() == RunState::Running)
    }

    /// The running turn, for adding to its draft. That is stored with the turn's next write.
    pub(crate) fn turn_mut(&mut self) -> Option<&mut RunRecord> {
        self.turn.as_mut()
    }

    /// Counts a model request towards the running run. That is stored with the run's next write.
    pub(crate) fn add_usage(&mut self, usage: Usage) {
        if self.turn.is_some() {
            self.detail.context_tokens = usage.input_tokens.saturating_add(usage.output_tokens);
        }
        if let Some(run) = self.turn.as_mut().or(self.review.as_mut()) {
            *run.usage.get_or_insert_default() += usage;
        }
    }

    pub(crate) fn snapshot(&self) -> Snapshot {
        Snapshot {
            session: Some(present::session(self.record())),
            partial_reply: self.turn.as_ref().map(present::partial_reply),
            queue: self.queue.iter().map(|run| queued(run)).collect(),
        }
    }

    pub(super) fn record(&self) -> SessionRecord {
        let run_id =
            |run: &Option<RunRecord>| run.as_ref().map(|r| r.run_id.clone()).unwrap_or_default();
        let stored = self.detail.activity.as_ref().filter(|_| self.turn.is_some());
        let activity = Activity {
            turn_run_id: run_id(&self.turn),
            turn_started_at: self.turn.as_ref().and_then(|turn| turn.started_at),
            // The prompt has left the run for the transcript, so its preview cannot be made again.
            turn_preview: stored.map(|stored| stored.turn_preview.clone()).unwrap_or_default(),
            queued_count: self.queue.len().try_into().unwrap_or(u32::MAX),
            review_run_id: run_id(&self.review),
        };
        SessionRecord {
            session_id: self.session_id.clone(),
            head: Some((&self.head).into()),
            source: self.source.clone(),
            updated_at: self.updated_at,
            knowledge_snapshot: self.knowledge_snapshot,
            owner_alive: true,
            has_open_runs: self.open_runs().next().is_some(),
            detail: Some(SessionDetail { activity: Some(activity), ..self.detail.clone() }),
        }
    }
}

pub(super) fn queued(run: &RunRecord) -> RunQueued {
    RunQueued { run_id: run.run_id.clone(), kind: run.kind, preview: prompt_preview(&run.prompt) }
}

pub(super) fn prompt_preview(prompt: &[Part]) -> String {
    preview(&Part::joined_text(prompt), PREVIEW_CHARS)
}
