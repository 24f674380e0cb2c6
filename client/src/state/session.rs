//! One session.

use std::collections::VecDeque;

use super::{Draft, age, live::Live, transcript::Transcript};
use crate::v1::{event::Kind, watch_response::Item, *};

/// Enough to outlast any answer to a Submit.
const REMEMBERED_RUNS: usize = 64;

/// Something that was heard or done.
#[derive(Clone, Debug)]
#[non_exhaustive]
#[allow(clippy::large_enum_variant, reason = "each is applied as soon as it is made")]
pub enum Input {
    /// The session's row, from any response or list.
    Row(Session),
    Watch(Item),
    /// The first page of ListMessages with `newest_first`.
    NewestPage(ListMessagesResponse),
    /// The page that [`SessionState::older_page_token`] was for.
    OlderPage {
        token: String,
        page: ListMessagesResponse,
    },
    /// A Submit is on its way.
    Sending {
        request_id: String,
        text: String,
    },
    Sent {
        request_id: String,
        run_id: String,
    },
    SendFailed {
        request_id: String,
    },
}

/// What the frontend should fetch, unless it is doing so already.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Needs {
    /// The newest page of messages.
    pub newest_page: bool,
    /// A new Watch, since an event was missed. [`Client::watch`](crate::Client::watch) misses none.
    pub snapshot: bool,
}

/// A prompt that the server does not show yet.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Outgoing {
    pub request_id: String,
    pub text: String,
    /// Set once the server has acknowledged it.
    pub run_id: Option<String>,
    /// The same text has arrived as a message, ahead of the acknowledgement.
    is_echoed: bool,
}

/// All that a frontend shows of one session.
#[derive(Clone, Debug, Default)]
pub struct SessionState {
    row: Session,
    live: Option<Live>,
    missed_seq: u64,
    transcript: Transcript,
    outgoing: Vec<Outgoing>,
    seen_runs: VecDeque<String>,
}

impl SessionState {
    /// The newest row, with the status, the runs, the title and the model as later events have left them.
    pub fn session(&self) -> &Session {
        &self.row
    }

    /// Whether to show a spinner: the server has a turn open, or a prompt is not acknowledged yet.
    pub fn is_busy(&self) -> bool {
        self.is_running() || self.outgoing.iter().any(|prompt| prompt.run_id.is_none())
    }

    /// The newest messages on display, oldest first.
    pub fn messages(&self) -> &[Message] {
        &self.transcript.messages
    }

    /// For ListMessages with `newest_first`, if there are more before [`messages`](Self::messages).
    pub fn older_page_token(&self) -> Option<&str> {
        Some(self.transcript.older_token.as_str()).filter(|token| !token.is_empty())
    }

    pub fn draft(&self) -> Option<&Draft> {
        let draft = self.live.as_ref().map(|live| &live.draft);
        draft.filter(|draft| {
            self.is_active(&draft.run_id) && !(draft.text.is_empty() && draft.reasoning.is_empty())
        })
    }

    /// The open ones, oldest first.
    pub fn approvals(&self) -> impl Iterator<Item = &Approval> {
        self.live
            .iter()
            .flat_map(|live| &live.approvals)
            .filter(|approval| self.is_active(&approval.run_id))
    }

    pub fn running_tools(&self) -> impl Iterator<Item = &ToolProgress> {
        self.live.iter().flat_map(|live| &live.tools).filter(|tool| self.is_active(&tool.run_id))
    }

    pub fn retry_wait(&self) -> Option<&RetryWait> {
        self.live.as_ref()?.retry.as_ref().filter(|retry| self.is_active(&retry.run_id))
    }

    /// The prompts that wait behind the turn.
    pub fn queue(&self) -> &[RunQueued] {
        self.live.as_ref().filter(|_| self.row.queued_count > 0).map_or(&[], |live| &live.queue)
    }

    /// To be shown after everything else.
    pub fn outgoing(&self) -> impl Iterator<Item = &Outgoing> {
        self.outgoing.iter().filter(|prompt| !prompt.is_echoed)
    }

    pub fn needs(&self) -> Needs {
        let snapshot = self.missed_seq > self.live.as_ref().map_or(0, |live| live.seq);
        Needs { newest_page: self.transcript.is_stale(), snapshot }
    }

    pub fn apply(&mut self, input: Input) {
        match input {
            Input::Row(row) => self.take_row(row),
            Input::Watch(item) => self.take_item(item),
            Input::NewestPage(page) => self.transcript.take_newest(page),
            Input::OlderPage { token, page } => self.transcript.take_older(&token, page),
            Input::Sending { request_id, text } => {
                self.outgoing.retain(|prompt| prompt.request_id != request_id);
                self.outgoing.push(Outgoing { request_id, text, run_id: None, is_echoed: false });
            }
            Input::Sent { request_id, run_id } => {
                let prompt =
                    self.outgoing.iter_mut().find(|prompt| prompt.request_id == request_id);
                prompt.into_iter().for_each(|prompt| prompt.run_id = Some(run_id.clone()));
            }
            Input::SendFailed { request_id } => {
                self.outgoing.retain(|prompt| prompt.request_id != request_id)
            }
        }
        let Self { outgoing, seen_runs, transcript, live, .. } = self;
        let is_shown = |run_id: &String| {
            seen_runs.contains(run_id)
                || live.iter().flat_map(|live| &live.queue).any(|run| run.run_id == *run_id)
                || transcript
                    .messages
                    .iter()
                    .rev()
                    .take(1000)
                    .any(|message| message.turn_id == *run_id)
        };
        outgoing.retain(|prompt| !prompt.run_id.as_ref().is_some_and(is_shown));
    }

    fn is_running(&self) -> bool {
        matches!(self.row.status(), SessionStatus::Running | SessionStatus::Waiting)
    }

    /// Whatever belongs to a turn is shown only while the row names that turn, so no row can leave any behind.
    fn is_active(&self, run_id: &str) -> bool {
        self.is_running() && self.row.active_run_id == run_id
    }

    fn take_row(&mut self, row: Session) {
        if age(&row) < age(&self.row) {
            return;
        }
        if self.row.created_at.is_some() && row.created_at != self.row.created_at {
            // The session was deleted, and this is another with its id.
            *self = Self {
                outgoing: std::mem::take(&mut self.outgoing),
                missed_seq: row.event_seq,
                ..Self::default()
            };
        }
        self.row = row;
        if !self.is_running() {
            self.transcript.want(self.row.event_seq);
            self.outgoing.retain(|prompt| prompt.run_id.is_none());
        }
    }

    fn take_item(&mut self, item: Item) {
        match (item, &mut self.live) {
            (Item::Snapshot(mut snapshot), _) => {
                let row = snapshot.session.take().unwrap_or_default();
                let (created_at, seq) = (row.created_at, row.event_seq);
                self.take_row(row);
                if created_at == self.row.created_at
                    && self.live.as_ref().is_none_or(|live| live.seq <= seq)
                {
                    self.live = Some(Live::new(seq, snapshot));
                }
            }
            (Item::Event(event), _) => self.take_event(&event),
            (Item::CaughtUp(CaughtUp { seq }) | Item::CursorReset(CursorReset { seq }), _) => {
                self.transcript.want(seq)
            }
            (Item::TextDelta(delta), Some(live)) => live.extend(&delta, |draft| &mut draft.text),
            (Item::ReasoningDelta(delta), Some(live)) => {
                live.extend(&delta, |draft| &mut draft.reasoning)
            }
            (Item::ToolProgress(progress), Some(live)) => live.report(progress),
            (Item::RetryWait(wait), Some(live)) => live.retry = Some(wait),
            (_, None) => {}
        }
    }

    fn take_event(&mut self, event: &Event) {
        self.transcript.follow(event);
        let Some(live) =
            self.live.as_mut().filter(|live| live.seq.checked_add(1) == Some(event.seq))
        else {
            self.missed_seq = self.missed_seq.max(event.seq);
            return;
        };
        live.seq = event.seq;
        event.kind.iter().for_each(|kind| live.follow(kind));
        if self.row.event_seq.checked_add(1) == Some(event.seq) {
            advance(&mut self.row, event, live);
        }
        match &event.kind {
            Some(Kind::RunEnded(run)) => {
                self.seen_runs.truncate(REMEMBERED_RUNS);
                self.seen_runs.push_front(run.run_id.clone());
            }
            Some(Kind::MessageAdded(message)) if message.role() == Role::User => {
                let is_it =
                    |prompt: &&mut Outgoing| !prompt.is_echoed && prompt.text == message.text;
                self.outgoing
                    .iter_mut()
                    .find(is_it)
                    .into_iter()
                    .for_each(|prompt| prompt.is_echoed = true);
            }
            _ => {}
        }
    }
}

/// Takes a row on by the one event that follows it.
fn advance(row: &mut Session, event: &Event, live: &Live) {
    row.event_seq = event.seq;
    match &event.kind {
        Some(Kind::RunQueued(run)) if run.kind() == RunKind::Review => {
            row.active_review_id.clone_from(&run.run_id)
        }
        Some(Kind::RunStarted(run)) => match run.kind() {
            RunKind::Review => row.active_review_id.clone_from(&run.run_id),
            // One that starts during another is steering it.
            RunKind::Turn | RunKind::Compaction if row.active_run_id.is_empty() => {
                (row.active_run_id, row.run_started_at) = (run.run_id.clone(), event.created_at);
            }
            _ => {}
        },
        Some(Kind::RunEnded(run)) if run.run_id == row.active_review_id => {
            row.active_review_id.clear()
        }
        Some(Kind::RunEnded(run)) if run.run_id == row.active_run_id => {
            (row.active_run_id, row.pending_user_text, row.run_started_at) = Default::default();
        }
        Some(Kind::SessionUpdated(SessionUpdated { title, pinned, archived, model, unread })) => {
            (row.title, row.pinned, row.archived, row.model, row.unread) =
                (title.clone(), *pinned, *archived, model.clone(), *unread);
        }
        _ => {}
    }
    row.queued_count = live.queue.len().try_into().unwrap_or(u32::MAX);
    row.set_status(match (row.active_run_id.is_empty(), live.approvals.is_empty()) {
        (true, _) => SessionStatus::Idle,
        (false, true) => SessionStatus::Running,
        (false, false) => SessionStatus::Waiting,
    });
}
