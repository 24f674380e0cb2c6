//! Every decision about a session's state, with no I/O.
//!
//! A [`Change`] starts as a copy of the [`State`] and gathers what must be written for it to become the
//! next one. If its commit fails, it is dropped and nothing has happened.

mod import;
mod policy;
mod review;
mod state;
mod turn;

use std::collections::BTreeMap;

use afterword_kit::{Error, Head, Reason, Result, new_id};
use afterword_proto::{
    internal::v1::{
        Changeset, CommitRequest, EventEntry, EventRecord, MessageRecord, Receipt, RunRecord,
        event_record::Kind as Event,
    },
    v1::{self, Role, RunError, RunKind, RunStarted, RunState, Visibility},
};

pub(crate) use self::{policy::launch_policy, state::State, turn::Ending};
use crate::present;

pub(crate) struct Change {
    /// `None` creates the session.
    base: Option<Head>,
    state: State,
    now: i64,
    messages: Vec<MessageRecord>,
    /// By number, each as it was last saved.
    runs: BTreeMap<u64, RunRecord>,
    events: Vec<EventRecord>,
    changeset: Option<Changeset>,
    refresh_knowledge: bool,
    receipt: Option<Receipt>,
}

impl Change {
    pub(crate) fn new(state: &State, now: i64) -> Self {
        Self { base: Some(state.head.clone()), ..Self::blank(state.clone(), now) }
    }

    /// Stores a new session, with the knowledge of this moment.
    pub(crate) fn create(state: State, now: i64) -> Self {
        Self { refresh_knowledge: true, ..Self::blank(state, now) }
    }

    fn blank(mut state: State, now: i64) -> Self {
        state.head.commit_count += 1;
        Self {
            base: None,
            state,
            now,
            messages: Vec::new(),
            runs: BTreeMap::new(),
            events: Vec::new(),
            changeset: None,
            refresh_knowledge: false,
            receipt: None,
        }
    }

    /// The state as it will be.
    pub(crate) fn state(&self) -> &State {
        &self.state
    }

    /// The session as it will be, for a response. Call it last.
    pub(crate) fn session(&mut self) -> v1::Session {
        self.schedule();
        present::session(self.state.record())
    }

    pub(crate) fn set_receipt(&mut self, receipt: Option<Receipt>) {
        self.receipt = receipt;
    }

    pub(crate) fn set_changeset(&mut self, changeset: Option<Changeset>) {
        self.changeset = changeset;
    }

    /// For a mutation that was planned on a read of the transcript.
    pub(crate) fn require_unchanged_since(&self, read_at: &Head) -> Result<()> {
        let head = &self.state.head;
        if (&head.instance_id, head.revision) != (&read_at.instance_id, read_at.revision) {
            let message = "the conversation changed meanwhile; look at it again, then try again";
            return Err(Error::new(Reason::RevisionConflict, message));
        }
        Ok(())
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.events.is_empty()
            && self.runs.is_empty()
            && self.changeset.is_none()
            && self.receipt.is_none()
    }

    /// Starts whatever can run now. Turns come before the review, which steps aside for them.
    pub(crate) fn schedule(&mut self) {
        if self.state.turn.is_some() {
            return;
        }
        if let Some(next) = self.state.queue.pop_front() {
            self.review_gives_way();
            self.start_turn(std::sync::Arc::unwrap_or_clone(next));
        } else {
            self.start_review();
        }
    }

    /// Closes what a dead owner left open.
    pub(crate) fn recover(&mut self) {
        self.end_turn(Ending::Interrupted);
        self.lose_review_attempt(review::owner_lost());
    }

    /// Ends the named run if it is open; without a name, the running turn or else the review.
    pub(crate) fn cancel(&mut self, run_id: Option<&str>) -> Option<String> {
        let state = &self.state;
        let run = match run_id {
            Some(run_id) => state.open_runs().find(|run| run.run_id == run_id),
            None => state.turn.as_ref().or(state.review.as_ref()),
        }?;
        let run_id = run.run_id.clone();
        match (run.kind(), run.state()) {
            (RunKind::Review, _) => self.cancel_review(),
            (_, RunState::Running) => self.end_turn(Ending::Cancelled),
            (_, _) => self.cancel_queued(&run_id),
        }
        Some(run_id)
    }

    /// The events, as watchers will get them once the change is on disk.
    pub(crate) fn events(&self) -> Vec<v1::Event> {
        let message =
            |position| self.messages.iter().find(|m| Some(m.position) == position).cloned();
        let entry = |event: &EventRecord| {
            let (run, position) = match &event.kind {
                Some(Event::MessageAdded(position)) => (None, Some(*position)),
                Some(Event::RunEnded(number) | Event::ReviewSummary(number)) => {
                    let run = self.runs.get(number);
                    (run.cloned(), run.and_then(|run| run.reply_position))
                }
                _ => (None, None),
            };
            EventEntry { event: Some(event.clone()), run, message: message(position) }
        };
        self.events
            .iter()
            .map(|event| present::event(&self.state.session_id, entry(event)))
            .collect()
    }

    /// The write, and the state that holds once it has landed.
    pub(crate) fn into_commit(self) -> (CommitRequest, State) {
        let commit = CommitRequest {
            profile: String::new(),
            base: self.base.as_ref().map(Into::into),
            session: Some(self.state.record()),
            messages: self.messages,
            runs: self.runs.into_values().collect(),
            events: self.events,
            changeset: self.changeset,
            refresh_knowledge: self.refresh_knowledge,
            receipt: self.receipt,
        };
        (commit, self.state)
    }

    fn emit(&mut self, kind: Event) {
        let head = &mut self.state.head;
        head.event_seq = head.event_seq.next();
        self.state.updated_at = self.now;
        self.events.push(EventRecord {
            seq: head.event_seq.0,
            created_at: self.now,
            kind: Some(kind),
        });
    }

    /// Appends a row, under a new id and the next position.
    fn append(&mut self, message: MessageRecord) -> u64 {
        let detail = &mut self.state.detail;
        detail.last_position += 1;
        detail.last_message_at = detail.last_message_at.max(Some(message.created_at));
        if message.rewound_by.is_none() && message.visibility() != Visibility::AuditOnly {
            detail.reviewable_count += 1;
        }
        if message.rewound_by.is_none() && message.visibility() == Visibility::Normal {
            let displayed = detail.displayed.get_or_insert_default();
            match message.role() {
                Role::User => displayed.user += 1,
                Role::Assistant => displayed.assistant += 1,
                Role::Tool | Role::Unspecified => displayed.tool += 1,
            }
        }
        self.state.head.revision = self.state.head.revision.next();
        let position = detail.last_position;
        self.messages.push(MessageRecord { position, message_id: new_id(), ..message });
        position
    }

    fn new_run(&mut self, kind: RunKind) -> RunRecord {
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

    fn save(&mut self, run: &RunRecord) {
        self.runs.insert(run.number, run.clone());
    }

    fn start_attempt(&mut self, run: &mut RunRecord) {
        run.set_state(RunState::Running);
        run.attempt += 1;
        run.started_at.get_or_insert(self.now);
        let (run_id, kind, attempt) = (run.run_id.clone(), run.kind, run.attempt);
        self.emit(Event::RunStarted(RunStarted { run_id, kind, attempt }));
        self.save(run);
    }

    /// The one way in which a run ends. It takes the run, so that nothing can end it again.
    fn end(&mut self, mut run: RunRecord, state: RunState, error: Option<RunError>) {
        let total = match run.kind() {
            RunKind::Review => &mut self.state.detail.review_usage,
            RunKind::Turn | RunKind::Unspecified => &mut self.state.detail.turn_usage,
        };
        *total.get_or_insert_default() += run.usage.unwrap_or_default();
        run.set_state(state);
        run.error = error;
        run.ended_at = Some(self.now);
        self.emit(Event::RunEnded(run.number));
        self.runs.insert(run.number, run);
    }
}

#[cfg(test)]
mod tests;
