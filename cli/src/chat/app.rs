//! The app's state, and what the user can do with it.

use std::time::Instant;

use afterword_client::{
    new_request_id,
    state::{Input, SessionList, SessionState},
    v1::*,
};
use ratatui::layout::Rect;

use super::{
    composer::Composer,
    learned::Learned,
    news::{News, Sent, SessionNews},
    picker::{Choice, Picker, Purpose},
    scroll::Scroll,
    server::{Server, Task},
    view::Layouts,
};
use crate::wording;

pub(super) struct App {
    pub(super) server: Server,
    pub(super) list: SessionList,
    list_watch: Task,
    pub(super) visit: Visit,
    pub(super) composer: Composer,
    pub(super) overlay: Option<Overlay>,
    pub(super) is_connected: bool,
    pub(super) is_unfolded: bool,
    pub(super) has_sidebar: bool,
    pub(super) is_done: bool,
    pub(super) started: Instant,
    /// Prompts that may or may not have arrived. Sent again, each keeps its request id.
    pub(super) unconfirmed: Vec<Sent>,
    /// Where the sidebar last drew each session.
    pub(super) targets: Vec<(Rect, String)>,
    _commands: Task,
}

/// The session on the screen.
#[derive(Default)]
pub(super) struct Visit {
    /// Tells its news from that of earlier visits.
    pub(super) number: u64,
    pub(super) session_id: String,
    pub(super) state: SessionState,
    /// `None` while the session does not exist. It is created with its first prompt.
    pub(super) watch: Option<Task>,
    pub(super) paging: Option<Task>,
    /// A page has failed, and is not asked for again until something else has happened.
    pub(super) is_stuck: bool,
    pub(super) scroll: Scroll,
    pub(super) layouts: Layouts,
    /// What the server said outside the conversation, since the last prompt.
    pub(super) notes: Vec<Note>,
    /// The prompt that the input will replace, and the revision at which it was chosen.
    pub(super) editing: Option<(String, u64)>,
}

pub(super) struct Note {
    pub(super) text: String,
    pub(super) is_error: bool,
}

pub(super) enum Overlay {
    Picker(Picker),
    Learned(Learned),
    Help,
}

impl App {
    pub(super) fn new(server: Server, session_id: Option<String>) -> Self {
        let mut app = Self {
            list_watch: server.watch_list(),
            _commands: server
                .ask(ListCommandsRequest { profile: server.profile() }, News::Commands),
            server,
            list: SessionList::default(),
            visit: Visit::default(),
            composer: Composer::new(),
            overlay: None,
            is_connected: true,
            is_unfolded: false,
            has_sidebar: true,
            is_done: false,
            started: Instant::now(),
            unconfirmed: Vec::new(),
            targets: Vec::new(),
        };
        app.open(session_id);
        app
    }

    /// A new one for `None`.
    pub(super) fn open(&mut self, session_id: Option<String>) {
        let number = self.visit.number + 1;
        let watch = session_id.as_ref().map(|id| self.server.watch(number, id, None));
        self.visit = Visit {
            number,
            watch,
            session_id: session_id.unwrap_or_else(afterword_kit::new_id),
            ..Visit::default()
        };
    }

    pub(super) fn switch_profile(&mut self, profile: String) {
        self.server.profile = profile;
        (self.list, self.list_watch) = (SessionList::default(), self.server.watch_list());
        self.composer.forget_history();
        self.open(None);
    }

    /// Those in the sidebar.
    pub(super) fn sessions(&self) -> impl Iterator<Item = &Session> {
        self.list
            .rows()
            .iter()
            .filter(|row| !row.archived || row.session_id == self.visit.session_id)
    }

    pub(super) fn open_neighbour(&mut self, by: isize) {
        let place = self.sessions().position(|row| row.session_id == self.visit.session_id);
        let next = place.map_or(Some(0), |place| place.checked_add_signed(by));
        if let Some(id) =
            next.and_then(|next| self.sessions().nth(next)).map(|row| row.session_id.clone())
        {
            self.open(Some(id));
        }
    }

    pub(super) fn is_animated(&self) -> bool {
        let is_active = |row: &Session| {
            row.status() == SessionStatus::Running || !row.active_review_id.is_empty()
        };
        self.is_connected
            && (self.visit.state.is_busy() || self.sessions().take(100).any(is_active))
    }

    pub(super) fn fetch_what_is_needed(&mut self) {
        let Visit { number, session_id, state, watch, paging, is_stuck, scroll, .. } =
            &mut self.visit;
        if watch.is_none() || state.session().session_id.is_empty() {
            return;
        }
        let older = state.older_page_token().filter(|_| scroll.wants_older);
        let token = if state.needs().newest_page { Some("") } else { older };
        if let Some(token) = token.filter(|_| paging.is_none() && !*is_stuck) {
            *paging = Some(self.server.page(*number, session_id, token.to_owned()));
        }
    }

    pub(super) fn note(&mut self, text: impl Into<String>, is_error: bool) {
        self.visit.notes.push(Note { text: text.into(), is_error });
        self.visit.notes.drain(..self.visit.notes.len().saturating_sub(20));
    }

    pub(super) fn send(&mut self) {
        let Some(text) = self.composer.take() else { return };
        self.visit.notes.clear();
        self.visit.scroll = Scroll::default();
        match self.visit.editing.take() {
            None if wording::is_command(&text) => self.command(text),
            editing => self.prompt(text, editing),
        }
    }

    pub(super) fn command(&mut self, text: String) {
        let (name, argument) =
            text.trim().split_once(char::is_whitespace).unwrap_or((text.trim(), ""));
        match name {
            "/new" => self.open(None),
            "/sessions" => self.pick(Purpose::Session, argument),
            "/search" => self.pick(Purpose::Search, argument),
            "/profile" => self.pick(Purpose::Profile, argument),
            "/edit" => self.pick(Purpose::Edit, argument),
            "/learned" => self.show_learned(),
            "/keys" => self.overlay = Some(Overlay::Help),
            "/quit" | "/exit" => self.is_done = true,
            _ => {
                let (visit, session_id) = self.existing();
                let request = ExecRequest {
                    profile: self.server.profile(),
                    session_id,
                    command: text.clone(),
                    ..Default::default()
                };
                self.server.order(request, move |done| {
                    News::Session(visit, SessionNews::Executed(text, done))
                });
            }
        }
    }

    fn prompt(&mut self, text: String, editing: Option<(String, u64)>) {
        let ((_, session_id), profile) = (self.existing(), self.server.profile());
        let earlier = self
            .unconfirmed
            .extract_if(.., |sent| {
                (&sent.session_id, &sent.text, &sent.editing) == (&session_id, &text, &editing)
            })
            .next();
        let request_id = earlier.map_or_else(new_request_id, |sent| sent.request_id);
        self.visit
            .state
            .apply(Input::Sending { request_id: request_id.clone(), text: text.clone() });
        let sent = Sent {
            session_id: session_id.clone(),
            request_id: request_id.clone(),
            text: text.clone(),
            editing: editing.clone(),
        };
        let tell = move |run_id| News::Sent(sent, run_id);
        match editing {
            Some((message_id, revision)) => {
                let request = EditTurnRequest {
                    profile,
                    session_id,
                    request_id,
                    text,
                    message_id,
                    expected_revision: Some(revision),
                    ..Default::default()
                };
                self.server.order(request, |done| tell(done.map(|done| done.run_id)));
            }
            None => {
                let request =
                    SubmitRequest { profile, session_id, request_id, text, ..Default::default() };
                self.server.order(request, |done| tell(done.map(|done| done.run_id)));
            }
        }
    }

    /// The visit's number and session, which will exist before any mutation that is ordered next.
    fn existing(&self) -> (u64, String) {
        let Visit { number, ref session_id, ref state, .. } = self.visit;
        if state.session().session_id.is_empty() {
            let request = CreateSessionRequest {
                profile: self.server.profile(),
                session_id: session_id.clone(),
                source: "chat".into(),
                ..Default::default()
            };
            self.server.order(request, move |done| {
                News::Session(number, SessionNews::Created(done.map(drop)))
            });
        }
        (number, session_id.clone())
    }

    /// Returns whether there was anything to cancel.
    pub(super) fn cancel(&mut self) -> bool {
        let row = self.visit.state.session();
        let Some(run_id) =
            [&row.active_run_id, &row.active_review_id].into_iter().find(|id| !id.is_empty())
        else {
            return false;
        };
        let request = CancelRequest {
            profile: self.server.profile(),
            run_id: run_id.clone(),
            ..Default::default()
        };
        self.server.order(request, |done| News::Done(done.map(drop)));
        self.is_connected
    }

    pub(super) fn answer(&mut self, decision: ApprovalDecision) {
        let Some(approval) = self.visit.state.approvals().next() else { return };
        let (profile, approval_id) = (self.server.profile(), approval.approval_id.clone());
        let request = RespondToApprovalRequest {
            profile,
            approval_id,
            decision: decision.into(),
            ..Default::default()
        };
        self.server.order(request, |done| News::Done(done.map(drop)));
    }

    pub(super) fn choose(&mut self, choice: Choice) {
        self.overlay = None;
        match choice {
            Choice::Session(session_id) => self.open(Some(session_id)),
            Choice::Profile(profile) => self.switch_profile(profile),
            Choice::Hit { session_id, message_id } => {
                self.open(Some(session_id));
                self.visit.scroll = Scroll::seeking(message_id);
            }
            Choice::Prompt { message_id, text, revision } => {
                self.composer.replace(&text);
                self.visit.scroll = Scroll::seeking(message_id.clone());
                self.visit.editing = Some((message_id, revision));
            }
        }
    }

    /// What is left on the terminal.
    pub(super) fn farewell(&self) -> Vec<String> {
        let unsent = self.visit.state.outgoing().filter(|prompt| prompt.run_id.is_none());
        let mut lines: Vec<_> =
            unsent.map(|prompt| format!("This may not have been sent: {}", prompt.text)).collect();
        if !self.visit.state.session().session_id.is_empty() {
            let profile = Some(&self.server.profile)
                .filter(|name| *name != "default")
                .map(|name| format!(" --profile {name}"));
            lines.push(format!(
                "To go on: afterword chat {}{}",
                self.visit.session_id,
                profile.unwrap_or_default()
            ));
        }
        lines
    }
}
