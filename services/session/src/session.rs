//! A session, without its messages and its runs.

use afterword_kit::{Head, SessionId, new_id};
use afterword_proto::{
    CURATION_KEY,
    internal::v1::{Activity, Curated, LaunchPolicy, Marks, Rewind},
    v1::{RoleCounts, SessionUsage},
};

#[derive(Clone)]
pub(crate) struct Session {
    pub(crate) id: SessionId,
    pub(crate) head: Head,
    pub(crate) source: String,
    pub(crate) source_key: Option<String>,
    pub(crate) origin_session_id: String,
    pub(crate) title: String,
    /// A title has been set or asked for, so none is made up again.
    pub(crate) titled: bool,
    /// A turn has left an edit unchecked, and no check is at it.
    pub(crate) owes_check: bool,
    /// Only of the session that has the profile's curations.
    pub(crate) curated: Option<Curated>,
    pub(crate) pinned: bool,
    pub(crate) archived: bool,
    pub(crate) unread: bool,
    pub(crate) policy: LaunchPolicy,
    /// The revision of the profile's knowledge that is in the prompt.
    pub(crate) knowledge_snapshot: u64,
    pub(crate) created_at: i64,
    pub(crate) updated_at: i64,
    pub(crate) last_message_at: Option<i64>,
    /// When the last turn ended, until a review has been queued for it.
    pub(crate) quiet_since: Option<i64>,
    pub(crate) last_position: u64,
    /// The display and the model's context begin after this position.
    pub(crate) reset_after: u64,
    pub(crate) standing: Standing,
    /// The undos that can be taken back, the latest last.
    pub(crate) undone: Vec<Undone>,
    pub(crate) run_count: u64,
    /// Of the runs that have ended, if any has.
    pub(crate) usage: Option<SessionUsage>,
    /// A digest of the open runs, so that listing sessions reads no runs.
    pub(crate) activity: Activity,
    pub(crate) has_open_runs: bool,
    pub(crate) owner_alive: bool,
}

/// What follows from the active rows, kept so that no read has to count them.
#[derive(Clone, Default)]
pub(crate) struct Standing {
    /// The newest turn's.
    pub(crate) turn_id: String,
    pub(crate) turn_ordinal: u32,
    pub(crate) displayed: RoleCounts,
    pub(crate) reviewable_count: u64,
    pub(crate) marks: Marks,
    /// Of the latest model request of a turn.
    pub(crate) context_tokens: u64,
    pub(crate) preview: String,
}

#[derive(Clone)]
pub(crate) struct Undone {
    pub(crate) rewind: Rewind,
    pub(crate) before: Standing,
    pub(crate) turns: u32,
    pub(crate) rows: u32,
    /// The number under which it put files back, or 0.
    pub(crate) restoration: u32,
    /// An edit may have been waiting for its check, which passes over what is withdrawn.
    pub(crate) owed_check: bool,
}

impl Session {
    pub(crate) fn new(id: SessionId, title: String, policy: LaunchPolicy, now: i64) -> Self {
        Self {
            id,
            head: Head { instance_id: new_id(), ..Head::default() },
            source: String::new(),
            source_key: None,
            origin_session_id: String::new(),
            titled: !title.is_empty(),
            title,
            owes_check: false,
            curated: None,
            pinned: false,
            archived: false,
            unread: false,
            policy,
            knowledge_snapshot: 0,
            created_at: now,
            updated_at: now,
            last_message_at: None,
            quiet_since: None,
            last_position: 0,
            reset_after: 0,
            standing: Standing::default(),
            undone: Vec::new(),
            run_count: 0,
            usage: None,
            activity: Activity::default(),
            has_open_runs: false,
            owner_alive: false,
        }
    }

    pub(crate) fn has_curations(&self) -> bool {
        self.source_key.as_deref() == Some(CURATION_KEY)
    }
}
