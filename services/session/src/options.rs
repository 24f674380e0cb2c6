//! What a session node is started with.

use std::time::Duration;

use afterword_kit::{
    Secret, StoreClient,
    transport::{Dialer, Link},
};

pub struct Options {
    /// Outlives a restart. A node that starts under its old name takes its sessions back at once.
    pub node_name: String,
    /// How long a node that has stopped renewing its lease keeps its sessions.
    pub lease: Duration,
    /// An admin's token that is not in the store. With none, every caller is an admin.
    pub bootstrap_token: Option<Secret>,
    pub limits: Limits,
    /// Whether a session without a title gets one from its model, after its first turn.
    pub auto_title: bool,
    pub auto_review: AutoReview,
    pub curation: Curation,
    /// Whether a new session's agent may write skills.
    pub learns_skills: bool,
    /// Whether a model is asked what a proposal's quote means. Otherwise only its provenance counts.
    pub second_opinion: bool,
    /// How long a run waits for some worker to answer.
    pub worker_wait: Duration,
    /// How long an unwatched session without runs keeps its owner.
    pub idle_release: Duration,
    /// How long running turns may go on after a shutdown has begun.
    pub shutdown_grace: Duration,
    pub patience: Patience,
}

#[derive(Clone, Copy)]
pub struct Limits {
    pub prompt_bytes: usize,
    pub attachment_bytes: usize,
    pub queued_prompts: usize,
    pub import_bytes: usize,
    /// Calls that are answered at once. The port limits those of the whole node.
    pub calls_per_profile: usize,
    /// Calls that last: streams, and waiting for a run.
    pub streams: Share,
    /// Queued or running.
    pub runs: Share,
    pub live_sessions: Share,
}

/// How long a turn outlasts what it depends on.
#[derive(Clone, Copy)]
pub struct Patience {
    /// Without an owner or a worker. With zero, it ends with them.
    pub resume: Duration,
    /// Without an answer to an approval, if a schedule began it.
    pub scheduled_approval: Duration,
}

impl Patience {
    /// How often a running turn is stored, to show that it is alive, and its approvals are looked at.
    pub(crate) fn beat(self) -> Duration {
        let limits =
            [self.resume, self.scheduled_approval].into_iter().filter(|limit| !limit.is_zero());
        (limits.min().unwrap_or(Duration::MAX) / 10)
            .clamp(Duration::from_millis(100), Duration::from_secs(30))
    }

    /// Whether a turn that was last stored at `alive_at` goes on. Its owner may have lived for another beat.
    pub(crate) fn resumes(self, alive_at: i64, now: i64) -> bool {
        !self.resume.is_zero() && alive_at >= before(now, self.resume.saturating_add(self.beat()))
    }

    pub(crate) fn is_overdue(self, asked_at: i64, now: i64) -> bool {
        asked_at <= before(now, self.scheduled_approval)
    }
}

/// A node's limit, and how much of it one profile may take.
#[derive(Clone, Copy)]
pub struct Share {
    pub node: usize,
    pub profile: usize,
}

/// How a node reaches the other services.
pub struct Network {
    pub store: StoreClient,
    /// A worker in this process.
    pub own_worker: Option<Link>,
    /// Each `HOST:PORT` stands for a worker at every address of that host.
    pub workers: Vec<String>,
    pub worker_dialer: Dialer,
    /// Where other nodes reach this one, and how it reaches them.
    pub peering: Option<(String, Dialer)>,
}

/// What starts a review that nobody asked for. Each is switched off by zero.
#[derive(Clone, Copy, Default)]
pub struct AutoReview {
    pub turns: u32,
    pub tool_steps: u32,
    /// Since a session's last turn.
    pub quiet: Duration,
}

impl AutoReview {
    /// A session whose last turn ended by this time has been quiet for long enough.
    pub(crate) fn quiet_before(self, now: i64) -> Option<i64> {
        (!self.quiet.is_zero()).then(|| before(now, self.quiet))
    }
}

#[derive(Clone, Copy)]
pub struct Curation {
    /// How many items must have changed for one to start unasked. Zero starts none.
    pub changed_items: u32,
    /// And for how long the profile must then have been idle.
    pub idle: Duration,
    /// A skill that has been neither used nor changed for so long is retired. Zero retires none.
    pub unused: Duration,
}

impl Curation {
    pub(crate) fn idle_before(self, now: i64) -> i64 {
        before(now, self.idle)
    }

    pub(crate) fn unused_before(self, now: i64) -> i64 {
        if self.unused.is_zero() { i64::MIN } else { before(now, self.unused) }
    }
}

fn before(now: i64, by: Duration) -> i64 {
    now.saturating_sub(i64::try_from(by.as_micros()).unwrap_or(i64::MAX))
}
