//! Every decision about a session's state, with no I/O.
//!
//! A [`Change`] starts as a copy of the [`State`] and gathers what must be written for it to become the
//! next one. If its commit fails, it is dropped and nothing has happened.

mod approval;
mod children;
mod compaction;
mod files;
mod history;
mod import;
mod marks;
mod policy;
mod recovery;
mod review;
mod runs;
mod side;
mod state;
mod tail;
mod turn;

use std::collections::BTreeMap;

use afterword_kit::{Error, Head, Reason, Result, SessionId, new_id};
use afterword_proto::{
    internal::v1::{
        Blob, CommitRequest, EventRecord, MessageRecord, Receipt, event_record::Kind as Event,
    },
    v1::{self, HistoryCause, HistoryChanged, Part, Role, Visibility},
};

pub(crate) use self::{
    approval::{is_granted, is_open, run_of},
    children::child_id,
    files::{Files, Restoration},
    import::Transcript,
    policy::{Catalog, choose_model, launch_policy},
    runs::Ending,
    state::{Running, State},
    tail::{Reach, Survey, Tail},
};
use crate::{present, run::Run, session::Session};

pub(crate) struct Change {
    state: State,
    now: i64,
    /// The write so far, but for the session's row, its runs and its fork. Without a `base` it creates the session.
    commit: CommitRequest,
    /// By number, each as it was last saved.
    runs: BTreeMap<u64, Run>,
    /// New sessions that are created in the same commit.
    fork: Option<Box<Self>>,
    child: Option<Box<Self>>,
    /// The row has to be written, although no event says so.
    changes_row: bool,
}

impl Change {
    pub(crate) fn new(state: &State, now: i64) -> Self {
        let base = Some(state.head().into());
        Self::with(state.clone(), now, CommitRequest { base, ..CommitRequest::default() })
    }

    /// Stores a new session, with the knowledge of this moment.
    pub(crate) fn create(session: Session, now: i64) -> Self {
        let commit = CommitRequest { refresh_knowledge: true, ..CommitRequest::default() };
        Self::with(State::new(session, Vec::new()), now, commit)
    }

    fn with(mut state: State, now: i64, commit: CommitRequest) -> Self {
        state.session.head.commit_count += 1;
        Self {
            state,
            now,
            commit,
            runs: BTreeMap::new(),
            fork: None,
            child: None,
            changes_row: false,
        }
    }

    /// The session as it will be, for a response. Call it last.
    pub(crate) fn session(&mut self) -> v1::Session {
        self.schedule();
        present::session(self.state.digested())
    }

    /// The rows that this change adds.
    pub(crate) fn messages(&self) -> &[MessageRecord] {
        &self.commit.messages
    }

    pub(crate) fn open_run_count(&self) -> usize {
        self.state.open_runs().count()
    }

    pub(crate) fn set_receipt(&mut self, receipt: Option<Receipt>) {
        self.commit.receipt = receipt;
    }

    /// For a client that names the revision which it saw.
    pub(crate) fn require_revision(&self, expected: Option<u64>) -> Result<()> {
        if expected.is_some_and(|expected| expected != self.state.session.head.revision.0) {
            return Err(revision_conflict());
        }
        Ok(())
    }

    /// For a mutation that was planned on a read of the transcript.
    pub(crate) fn require_unchanged_since(&self, read_at: &Head) -> Result<()> {
        if self.state.session.head.instance_id != read_at.instance_id {
            return Err(revision_conflict());
        }
        self.require_revision(Some(read_at.revision.0))
    }

    pub(crate) fn instance_id(&self) -> &str {
        &self.state.session.head.instance_id
    }

    pub(crate) fn is_empty(&self) -> bool {
        let CommitRequest { knowledge, receipt, recollection, .. } = &self.commit;
        let writes_beside = knowledge.is_some() || receipt.is_some() || recollection.is_some();
        self.listed().is_empty() && self.runs.is_empty() && !writes_beside && !self.changes_row
    }

    /// The sessions whose rows in a list this changes.
    pub(crate) fn listed(&self) -> Vec<SessionId> {
        let CommitRequest { base, events, erase, .. } = &self.commit;
        let own = (base.is_none() || *erase || !events.is_empty()).then_some(self);
        let changes = own.into_iter().chain(self.fork.as_deref());
        changes.map(|change| change.state.session.id.clone()).collect()
    }

    /// The events, as watchers will get them once the change is on disk.
    pub(crate) fn events(&self) -> Result<Vec<v1::Event>> {
        let present = |event: &EventRecord| {
            let run = match &event.kind {
                Some(Event::RunEnded(number) | Event::ReviewSummary(number)) => {
                    self.runs.get(number)
                }
                _ => None,
            };
            let position = match (&event.kind, run) {
                (Some(Event::MessageAdded(position)), _) => Some(*position),
                (_, Some(Run::Turn(turn))) => turn.reply_position,
                _ => None,
            };
            let message = self.messages().iter().find(|message| Some(message.position) == position);
            present::event(self.state.session_id(), event.clone(), run.cloned(), message.cloned())
        };
        self.commit.events.iter().map(present).collect()
    }

    /// The write, and the state that holds once it has landed.
    pub(crate) fn into_commit(self) -> (CommitRequest, State) {
        let session = Some(self.state.digested().into());
        let runs = self.runs.into_values().map(Into::into).collect();
        let fork = self.fork.map(|fork| Box::new(fork.into_commit().0));
        let child = self.child.map(|child| Box::new(child.into_commit().0));
        (CommitRequest { session, runs, fork, child, ..self.commit }, self.state)
    }

    fn emit(&mut self, kind: Event) {
        // Renaming or pinning must not move a session in the list.
        if !matches!(kind, Event::SessionUpdated(_)) {
            self.state.session.updated_at = self.now;
        }
        let head = &mut self.state.session.head;
        head.event_seq = head.event_seq.next();
        self.commit.events.push(EventRecord {
            seq: head.event_seq.0,
            created_at: self.now,
            kind: Some(kind),
        });
    }

    /// Appends a row at the next position, under a new id unless it has one.
    fn append(&mut self, mut message: MessageRecord) -> u64 {
        self.keep_attachments(&mut message.parts);
        let session = &mut self.state.session;
        session.head.revision = session.head.revision.next();
        session.last_position += 1;
        session.last_message_at = session.last_message_at.max(Some(message.created_at));
        // What an undo hid could no longer come back at the end.
        session.undone.clear();
        let position = session.last_position;
        let message_id =
            Some(message.message_id).filter(|id| !id.is_empty()).unwrap_or_else(new_id);
        let message = MessageRecord { position, message_id, ..message };
        self.count(&message);
        self.commit.messages.push(message);
        position
    }

    /// Moves their data to the blobs. One that has none is a copy of one that the profile has.
    fn keep_attachments(&mut self, parts: &mut [Part]) {
        for attachment in parts.iter_mut().filter_map(Part::as_attachment_mut) {
            let (sha256, data) = (attachment.sha256.clone(), std::mem::take(&mut attachment.data));
            self.commit.blobs.push(Blob { sha256, data });
        }
    }

    /// Takes the newest active row into the session's standing.
    fn count(&mut self, message: &MessageRecord) {
        let standing = &mut self.state.session.standing;
        if message.rewound_by.is_some() {
            return;
        }
        if !message.automatic {
            standing.marks.last_active = message.position;
        }
        standing.turn_id.clone_from(&message.turn_id);
        standing.turn_ordinal = message.turn_ordinal;
        standing.reviewable_count += u64::from(is_reviewable(message));
        if message.visibility() == Visibility::Normal {
            *standing.displayed.of(message.role()) += 1;
        }
        if let Some(preview) = list_preview(message) {
            standing.preview = preview;
        }
    }

    /// Raises the revision for a change that no copy of the transcript can follow by reading on.
    fn rewrite(&mut self) {
        let head = &mut self.state.session.head;
        head.revision = head.revision.next();
        head.rewritten_at = head.revision;
        self.state.cut = None;
        self.state.session.standing.context_tokens = 0;
        self.review_gives_way();
    }

    fn announce(&mut self, cause: HistoryCause) {
        let changed =
            HistoryChanged { revision: self.state.session.head.revision.0, cause: cause.into() };
        self.emit(Event::HistoryChanged(changed));
    }
}

/// What a list shows for a session that ends with this message, if it is one to show.
fn list_preview(message: &MessageRecord) -> Option<String> {
    let is_shown = message.visibility() == Visibility::Normal && message.role() != Role::Tool;
    is_shown.then(|| state::preview_of(&message.parts)).filter(|preview| !preview.is_empty())
}

fn is_reviewable(message: &MessageRecord) -> bool {
    message.visibility() != Visibility::AuditOnly && !message.automatic
}

fn revision_conflict() -> Error {
    let message =
        "the conversation has changed since it was read; look at it again, then try again";
    Error::new(Reason::RevisionConflict, message)
}

#[cfg(test)]
mod tests;
