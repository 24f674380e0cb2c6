//! Runs: the life that all of them share, and what each kind has of its own.

use afterword_kit::{RunId, SessionId};
use afterword_proto::{
    internal::v1::{Child, Findings, MessageRecord, Pass, Recovery},
    v1::{Approval, Part, RunError, RunKind, RunState, Sampling, Usage, Warning},
};

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Run {
    Turn(Turn),
    Review(Review),
    Compaction(Compaction),
    Side(SideRun),
}

/// A run as a client is told of it.
pub(crate) struct RunEntry {
    pub(crate) session_id: SessionId,
    pub(crate) run: Run,
    /// The message that ended a turn.
    pub(crate) reply: Option<MessageRecord>,
}

/// What every run has.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Life {
    pub(crate) id: RunId,
    /// The run's place in its session, from 1.
    pub(crate) number: u64,
    pub(crate) state: RunState,
    pub(crate) attempt: u32,
    pub(crate) created_at: i64,
    pub(crate) started_at: Option<i64>,
    pub(crate) ended_at: Option<i64>,
    pub(crate) usage: Usage,
    pub(crate) error: Option<RunError>,
    pub(crate) warnings: Vec<Warning>,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Turn {
    pub(crate) life: Life,
    /// Until the turn starts, and it becomes a message.
    pub(crate) prompt: Vec<Part>,
    pub(crate) manner: Manner,
    /// The running turn should take this prompt in.
    pub(crate) steers: bool,
    /// The turn that did.
    pub(crate) steered_into: Option<RunId>,
    pub(crate) draft: Draft,
    /// Stored tool calls that have no result yet.
    pub(crate) open_call_ids: Vec<String>,
    /// Open or not.
    pub(crate) approvals: Vec<Approval>,
    /// Of what each of those showed, which an answered one no longer has.
    pub(crate) approval_digests: Vec<String>,
    pub(crate) reply_position: Option<u64>,
    pub(crate) recovery: Recovery,
    pub(crate) children: Vec<Child>,
    /// Its children's open approvals, as its own watchers are shown them.
    pub(crate) relayed: Vec<Approval>,
}

/// How a turn is to be answered, and for whom.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Manner {
    pub(crate) moa: bool,
    pub(crate) sampling: Option<Box<Sampling>>,
    /// A schedule or a parent agent began it.
    pub(crate) automatic: bool,
    /// That of the schedule behind it, if there is one.
    pub(crate) schedule_id: String,
}

/// What has streamed of a turn's next message.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Draft {
    pub(crate) text: String,
    pub(crate) reasoning: String,
}

/// Of the conversation or, as a curation, of the profile's knowledge. That has no passes.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Review {
    pub(crate) life: Life,
    pub(crate) automatic: bool,
    /// In order.
    pub(crate) passes: Vec<Pass>,
    /// What their finished windows found, until the review ends.
    pub(crate) findings: Findings,
    /// With a worker or an owner.
    pub(crate) attempts_lost: u32,
    pub(crate) summary: String,
    /// Empty if it applied nothing and left nothing pending.
    pub(crate) changeset_id: String,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Compaction {
    pub(crate) life: Life,
    pub(crate) focus: String,
    /// Says whether anything was compacted. The model's summary is a record of its own.
    pub(crate) report: String,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct SideRun {
    pub(crate) life: Life,
    pub(crate) kind: SideKind,
    pub(crate) prompt: String,
    pub(crate) answer: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum SideKind {
    Background,
    Aside,
    Title,
    Check,
}

impl Run {
    pub(crate) fn life(&self) -> &Life {
        let (Self::Turn(Turn { life, .. })
        | Self::Review(Review { life, .. })
        | Self::Compaction(Compaction { life, .. })
        | Self::Side(SideRun { life, .. })) = self;
        life
    }
}

impl Life {
    pub(crate) fn queued(number: u64, now: i64) -> Self {
        Self {
            id: RunId::fresh(),
            number,
            state: RunState::Queued,
            attempt: 0,
            created_at: now,
            started_at: None,
            ended_at: None,
            usage: Usage::default(),
            error: None,
            warnings: Vec::new(),
        }
    }
}

impl Turn {
    pub(crate) fn new(life: Life, prompt: Vec<Part>, manner: Manner) -> Self {
        Self {
            life,
            prompt,
            manner,
            steers: false,
            steered_into: None,
            draft: Draft::default(),
            open_call_ids: Vec::new(),
            approvals: Vec::new(),
            approval_digests: Vec::new(),
            reply_position: None,
            recovery: Recovery::default(),
            children: Vec::new(),
            relayed: Vec::new(),
        }
    }

    pub(crate) fn is_scheduled(&self) -> bool {
        !self.manner.schedule_id.is_empty()
    }

    /// It has got somewhere, so what it has lost until now is forgiven.
    pub(crate) fn note_progress(&mut self) {
        (self.recovery.attempts_lost, self.recovery.stalled_since) = (0, None);
    }
}

impl Review {
    pub(crate) fn new(life: Life) -> Self {
        Self {
            life,
            automatic: false,
            passes: Vec::new(),
            findings: Findings::default(),
            attempts_lost: 0,
            summary: String::new(),
            changeset_id: String::new(),
        }
    }

    pub(crate) fn kind(&self) -> RunKind {
        if self.passes.is_empty() { RunKind::Curation } else { RunKind::Review }
    }
}

impl From<SideKind> for RunKind {
    fn from(kind: SideKind) -> Self {
        match kind {
            SideKind::Background => Self::Background,
            SideKind::Aside => Self::Aside,
            SideKind::Title => Self::Title,
            SideKind::Check => Self::Check,
        }
    }
}
