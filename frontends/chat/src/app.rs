//! The app's state: what the user can do with it, and where each piece of news goes.

use std::path::PathBuf;

use afterword_client::{
    Error, Reason, Watched,
    state::{Input, SessionList},
    v1::*,
    wording::{self, is_command},
};
use ratatui::layout::Rect;

use crate::{
    choices::{Choice, Purpose},
    composer::Composer,
    folder,
    learned::Learned,
    news::{Contact, News, SessionNews},
    outbox::{Letter, Outbox},
    picker::Picker,
    scroll::Scroll,
    server::{Server, Task},
    terminal::Leave,
    visit::Visit,
};

pub(super) struct App {
    pub(super) server: Server,
    list: SessionList,
    list_watch: Task,
    pub(super) visit: Visit,
    pub(super) composer: Composer,
    pub(super) overlay: Option<Overlay>,
    list_contact: Contact,
    pub(super) is_unfolded: bool,
    pub(super) has_sidebar: bool,
    pub(super) is_done: bool,
    outbox: Outbox,
    /// Where the sidebar last drew each session.
    pub(super) targets: Vec<(Rect, String)>,
    commands_call: Task,
    prompts_call: Task,
    /// With the folder and the revision that the files were listed at.
    files_call: Option<((PathBuf, u64), Task)>,
    pub(super) leave: Option<Leave>,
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
            commands_call: server.list_commands(),
            prompts_call: server.earlier_prompts(),
            files_call: None,
            leave: None,
            server,
            list: SessionList::default(),
            visit: Visit::default(),
            composer: Composer::new(),
            overlay: None,
            list_contact: Contact::Up,
            is_unfolded: false,
            has_sidebar: true,
            is_done: false,
            outbox: Outbox::default(),
            targets: Vec::new(),
        };
        app.open(session_id);
        app
    }

    /// A new one for `None`.
    pub(super) fn open(&mut self, session_id: Option<String>) {
        self.visit = self.visit.next(&self.server, session_id);
    }

    fn switch_profile(&mut self, profile: String) {
        self.server.profile = profile;
        (self.list, self.list_watch) = (SessionList::default(), self.server.watch_list());
        self.commands_call = self.server.list_commands();
        self.composer.forget_history();
        self.prompts_call = self.server.earlier_prompts();
        self.open(None);
    }

    /// Of the session on the screen, or of the one that its first prompt will begin.
    pub(super) fn workspace(&self) -> Option<PathBuf> {
        let path = if self.visit.is_stored() {
            &self.visit.state.session().workspace
        } else {
            &self.server.workspace
        };
        (!path.is_empty()).then(|| path.into())
    }

    /// Once an `@` is typed, and again if the agent may have made more since.
    pub(super) fn list_files_if_needed(&mut self) {
        let Some(folder) = self.workspace() else { return self.composer.files.clear() };
        let basis = (folder.clone(), self.visit.state.session().revision);
        let is_listed = |(at, _): &(_, Task)| *at == basis || !self.composer.text().contains('@');
        if !self.files_call.as_ref().is_some_and(is_listed) {
            let files = async {
                News::Files(
                    tokio::task::spawn_blocking(move || folder::files(&folder))
                        .await
                        .unwrap_or_default(),
                )
            };
            self.files_call = Some((basis, self.server.await_news(files)));
        }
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
        let is_moving = self.visit.state.is_busy() || self.sessions().take(100).any(is_active);
        (self.trouble().is_none() && is_moving)
            || self.visit.retry_at.is_some()
            || self.visit.command.is_some()
    }

    /// Why what is on the screen may no longer hold.
    pub(super) fn trouble(&self) -> Option<&str> {
        [&self.visit.contact, &self.list_contact].into_iter().find_map(|contact| match contact {
            Contact::Up => None,
            Contact::Down(why) => Some(why.as_str()),
        })
    }

    /// Gives back what a failure or an edit has taken from the input.
    pub(super) fn return_unsent(&mut self) {
        if self.visit.editing.is_none() {
            self.composer.bring_back();
        }
        if self.composer.area.is_empty()
            && self.visit.editing.is_none()
            && let Some(letter) =
                self.outbox.take_back(&self.server.profile, &self.visit.session_id)
        {
            self.composer.replace(&letter.text);
            self.visit.printed.extend(
                letter.attachments.into_iter().filter(|attached| attached.sha256.is_empty()),
            );
            self.visit.editing = letter.editing;
        }
    }

    pub(super) fn send(&mut self) {
        let typed = self.composer.whole_text();
        let answer = wording::answer(&typed).filter(|_| self.visit.editing.is_none());
        if let (Some((decision, reason)), Some(approval_id)) = (answer, self.visit.question.take())
        {
            self.composer.replace("");
            return self.server.answer(approval_id, decision, reason);
        }
        // What a paste begins with behind its label is no command.
        let shown = self.composer.text();
        let Some(text) = self.composer.take() else { return };
        self.visit.notes.clear();
        self.visit.scroll = Scroll::default();
        match self.visit.editing.take() {
            None if is_command(&shown) => self.command(text),
            None if let Some((line, folder)) =
                text.strip_prefix('!').filter(|_| shown.starts_with('!')).zip(self.workspace()) =>
            {
                let (visit, line) = (self.visit.number, line.trim().to_owned());
                let ran = async move {
                    News::Session(visit, SessionNews::Ran(folder::run(folder, line).await))
                };
                self.visit.command = Some(self.server.await_news(ran));
            }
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
            "/editor" => self.leave = Some(Leave::Edit),
            "/keys" => self.overlay = Some(Overlay::Help),
            "/quit" | "/exit" => self.is_done = true,
            _ => {
                let letter = self.letter(text, None);
                self.server.exec(self.visit.number, self.outbox.send(letter.clone()), letter);
            }
        }
    }

    fn prompt(&mut self, text: String, editing: Option<(String, u64)>) {
        if !self.visit.is_stored() {
            self.server.create_session(self.visit.number, &self.visit.session_id);
        }
        // An edit keeps what its prompt had, and the files are about to be put back.
        let mentioned = self
            .workspace()
            .filter(|_| editing.is_none())
            .map(|folder| folder::attachments(&folder, &self.composer.files, &text));
        let (mentioned, left_out) = mentioned.unwrap_or_default();
        if !left_out.is_empty() {
            let why = "only images and UTF-8 text of up to 1 MiB are, and nothing that git ignores";
            self.visit.note(
                format!(
                    "Not attached: {} ({why}). The agent can still read it.",
                    left_out.join(", ")
                ),
                false,
            );
        }
        let attachments = [mentioned, self.visit.printed.clone()].concat();
        let letter = Letter { attachments, ..self.letter(text.clone(), editing) };
        self.visit.printed.clear();
        let request_id = self.outbox.send(letter.clone());
        self.visit.state.apply(Input::Sending { request_id: request_id.clone(), text });
        self.server.prompt(request_id, letter);
    }

    fn letter(&self, text: String, editing: Option<(String, u64)>) -> Letter {
        let (profile, session_id) = (self.server.profile(), self.visit.session_id.clone());
        Letter { profile, session_id, text, editing, attachments: Vec::new() }
    }

    /// Returns whether there was anything to cancel.
    pub(super) fn cancel(&mut self) -> bool {
        if self.visit.command.take().is_some() {
            return true;
        }
        let row = self.visit.state.session();
        let Some(run_id) =
            [&row.active_run_id, &row.active_review_id].into_iter().find(|id| !id.is_empty())
        else {
            return false;
        };
        self.server.cancel(run_id.clone());
        self.trouble().is_none()
    }

    pub(super) fn pick(&mut self, purpose: Purpose, query: &str) {
        self.overlay = Some(Overlay::Picker(match purpose {
            Purpose::Session => Picker::sessions(self.list.rows(), query),
            Purpose::Profile => Picker::profiles(&self.server, query),
            Purpose::Edit => Picker::prompts(&self.server, &self.visit.session_id, query),
            Purpose::Search => Picker::search(&self.server, query),
        }));
    }

    pub(super) fn show_learned(&mut self) {
        let mut pane = Learned::default();
        pane.load(&self.server);
        self.overlay = Some(Overlay::Learned(pane));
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
                match &self.visit.editing {
                    // Chosen again after a conflict, it keeps its changes.
                    Some((earlier, _)) if *earlier == message_id => {}
                    Some(_) => self.composer.replace(&text),
                    None => {
                        self.composer.set_aside();
                        self.composer.replace(&text);
                    }
                }
                self.visit.scroll = Scroll::seeking(message_id.clone());
                self.visit.editing = Some((message_id, revision));
            }
        }
    }

    pub(super) fn on_news(&mut self, news: News) {
        match (news, &mut self.overlay) {
            (News::List(profile, watched), _) if profile == self.server.profile => {
                self.on_list(watched)
            }
            (News::Session(visit, news), overlay) if visit == self.visit.number => {
                if let (true, Some(Overlay::Learned(pane))) = (news.is_review_summary(), overlay) {
                    pane.load(&self.server);
                }
                self.visit.on_news(&self.server, news);
            }
            (News::Sent(request_id, outcome), _) => self.on_sent(request_id, outcome),
            (News::Executed(visit, request_id, outcome), _) => {
                self.on_executed(visit, &request_id, outcome)
            }
            (News::Prompts(profile, prompts), _) if profile == self.server.profile => {
                self.composer.recall_too(prompts)
            }
            (News::Files(files), _) => self.composer.files = files,
            (News::Commands(Ok(listed)), _) => self.composer.offer(listed),
            (News::Entries(purpose, query, entries), Some(Overlay::Picker(picker))) => {
                picker.take(purpose, &query, entries)
            }
            (News::Changesets(is_more, page), Some(Overlay::Learned(pane))) => {
                pane.take(is_more, page)
            }
            (News::Ruled(outcome), Some(Overlay::Learned(pane))) => {
                pane.status = outcome.unwrap_or_else(|error| error.message);
                pane.load(&self.server);
            }
            (News::Ruled(Ok(said)), _) => self.visit.note(said, false),
            (News::Commands(Err(error)) | News::Ruled(Err(error)) | News::Done(Err(error)), _) => {
                self.visit.note(error.message, true)
            }
            // Whatever asked for it has left the screen.
            (News::List(..) | News::Session(..) | News::Entries(..) | News::Changesets(..), _) => {}
            (News::Done(Ok(())) | News::Prompts(..), _) => {}
        }
    }

    fn on_list(&mut self, watched: Result<Watched<watch_sessions_response::Item>, Error>) {
        self.list_contact = Contact::from(&watched);
        match watched {
            Ok(Watched::Item(item)) => {
                self.list.apply(item);
                if let Some(row) =
                    self.list.get(&self.visit.session_id).filter(|_| self.visit.watch.is_some())
                {
                    self.visit.state.apply(Input::Row(row.clone()));
                }
            }
            Ok(Watched::Reconnecting(_)) => {}
            Err(error) => self.visit.note(error.message, true),
        }
    }

    fn on_sent(&mut self, request_id: String, outcome: Result<(String, String), Error>) {
        match outcome {
            Ok((about_files, run_id)) => {
                if !about_files.is_empty() {
                    self.visit.note(about_files.trim_start(), false);
                }
                self.outbox.settle(&request_id);
                self.visit.state.apply(Input::Sent { request_id, run_id });
            }
            Err(error) => {
                self.on_unsent(&request_id, &error);
                self.visit.state.apply(Input::SendFailed { request_id });
            }
        }
    }

    fn on_executed(&mut self, visit: u64, request_id: &str, outcome: Result<ExecResponse, Error>) {
        let ExecResponse { output, prefill, run_id, session_id } = match outcome {
            Ok(done) => done,
            Err(error) => return self.on_unsent(request_id, &error),
        };
        self.outbox.settle(request_id);
        if visit != self.visit.number {
            return;
        }
        if session_id == self.visit.session_id {
            self.visit.on_news(&self.server, SessionNews::Created(Ok(())));
        } else if !session_id.is_empty() {
            self.open(Some(session_id));
        } else if self.visit.watch.is_none() && self.list.get(&self.visit.session_id).is_some() {
            // An earlier try of this command created it, or someone else did.
            self.visit.on_news(&self.server, SessionNews::Created(Ok(())));
        }
        // The status line shows a run that has started, but not what became of its files.
        if run_id.is_empty() || output.contains('\n') {
            self.visit.note(output, false);
        }
        self.composer.give_back(&prefill);
    }

    fn on_unsent(&mut self, request_id: &str, error: &Error) {
        let Some(letter) = self.outbox.fail(request_id, error.is_transient()) else { return };
        let is_here =
            (&letter.profile, &letter.session_id) == (&self.server.profile, &self.visit.session_id);
        let said = match (is_here, is_command(&letter.text)) {
            (true, true) => error.message.clone(),
            (true, false) if error.reason == Some(Reason::RevisionConflict) => "Not sent: the conversation has changed. Ctrl+R chooses the prompt again, and keeps your text.".into(),
            (true, false) => format!("Not sent: {error}"),
            (false, _) => format!("Not sent to session {}, where it waits in the input: {error}", letter.session_id),
        };
        // A bare command is quicker typed again than deleted.
        if is_command(&letter.text)
            && !letter.text.trim().contains(char::is_whitespace)
            && !error.is_transient()
        {
            self.outbox.settle(request_id);
        }
        self.visit.note(said, true);
    }

    /// What is left on the terminal.
    pub(super) fn farewell(&self) -> Vec<String> {
        let mut lines: Vec<_> = self
            .outbox
            .unsent()
            .map(|letter| format!("This may not have been sent: {}", letter.text))
            .collect();
        if self.visit.is_stored() {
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
