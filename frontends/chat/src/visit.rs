//! The session on the screen, and what its news does to it.

use std::time::{Duration, Instant};

use afterword_client::{
    Reason, Watched,
    state::{Input, SessionState},
    v1::{event::Kind, watch_response::Item, *},
    wording::run_failure,
};

use crate::{
    news::{Contact, SessionNews},
    scroll::Scroll,
    server::{Server, Task},
};

const MAX_PRINTED: usize = 4;

#[derive(Default)]
pub(super) struct Visit {
    /// Tells its news from that of earlier visits.
    pub(super) number: u64,
    pub(super) session_id: String,
    pub(super) state: SessionState,
    /// `None` while the session does not exist. It is created with its first prompt.
    pub(super) watch: Option<Task>,
    paging: Option<Task>,
    pub(super) contact: Contact,
    /// After a page has failed: when to ask again.
    pub(super) retry_at: Option<Instant>,
    /// The approval that was last drawn. No other can be answered.
    pub(super) question: Option<String>,
    pub(super) scroll: Scroll,
    /// What the server said outside the conversation, since the last prompt.
    pub(super) notes: Vec<Note>,
    /// The prompt that the input will replace, and the revision at which it was chosen.
    pub(super) editing: Option<(String, u64)>,
    /// In per cent of the model's window, as of the last turn.
    pub(super) context_use: Option<u64>,
    /// With the revision that it was asked at.
    context_call: Option<(u64, Task)>,
    /// With the event that it was asked at.
    marking: Option<(u64, Task)>,
    /// The user's own command, while it runs.
    pub(super) command: Option<Task>,
    /// What those printed, until a prompt has taken it along.
    pub(super) printed: Vec<Attachment>,
}

pub(super) struct Note {
    pub(super) text: String,
    pub(super) is_error: bool,
}

impl Visit {
    /// The one after this, to a new session for `None`.
    pub(super) fn next(&self, server: &Server, session_id: Option<String>) -> Self {
        let number = self.number + 1;
        let watch = session_id.as_ref().map(|id| server.watch(number, id, None));
        let session_id = session_id.unwrap_or_else(afterword_kit::new_id);
        Self { number, watch, session_id, ..Self::default() }
    }

    /// Whether the session is known to exist.
    pub(super) fn is_stored(&self) -> bool {
        !self.state.session().session_id.is_empty()
    }

    pub(super) fn note(&mut self, text: impl Into<String>, is_error: bool) {
        self.notes.push(Note { text: text.into(), is_error });
        self.notes.drain(..self.notes.len().saturating_sub(20));
    }

    pub(super) fn fetch_what_is_needed(&mut self, server: &Server) {
        if self.watch.is_none() || !self.is_stored() {
            return;
        }
        let revision = self.state.session().revision;
        if !self.state.is_busy() && self.context_call.as_ref().is_none_or(|(at, _)| *at != revision)
        {
            self.context_call = Some((revision, server.context(self.number, &self.session_id)));
        }
        let Session { unread, event_seq, .. } = *self.state.session();
        if unread && self.marking.as_ref().is_none_or(|(at, _)| *at != event_seq) {
            self.marking = Some((event_seq, server.mark_read(&self.session_id)));
        }
        self.retry_at.take_if(|time| *time <= Instant::now());
        let older = self.state.older_page_token().filter(|_| self.scroll.wants_older);
        let token = if self.state.needs().newest_page { Some("") } else { older };
        if let Some(token) = token.filter(|_| self.paging.is_none() && self.retry_at.is_none()) {
            self.paging = Some(server.page(self.number, &self.session_id, token.to_owned()));
        }
    }

    pub(super) fn on_news(&mut self, server: &Server, news: SessionNews) {
        if let SessionNews::Watched(watched) = &news {
            self.contact = watched.into();
        }
        match news {
            SessionNews::Watched(Ok(Watched::Item(item))) => {
                let event = if let Item::Event(event) = &item { event.kind.clone() } else { None };
                self.state.apply(Input::Watch(item));
                event.into_iter().for_each(|kind| self.on_stored(kind));
            }
            SessionNews::Watched(Ok(Watched::Reconnecting(_))) => {}
            SessionNews::Watched(Err(error)) if error.reason == Some(Reason::SessionNotFound) => {
                if self.is_stored() {
                    *self = self.next(server, None);
                    self.note("That session has been deleted.", true);
                } else {
                    self.watch = None;
                }
            }
            SessionNews::Page(token, page) => {
                (self.paging, self.retry_at) =
                    (None, page.is_err().then(|| Instant::now() + Duration::from_secs(2)));
                match page {
                    Ok(page) if token.is_empty() => self.state.apply(Input::NewestPage(page)),
                    Ok(page) => self.state.apply(Input::OlderPage { token, page }),
                    Err(error) if error.is_transient() => {}
                    Err(error) => self.note(error.message, true),
                }
            }
            SessionNews::Created(Err(error)) if error.reason != Some(Reason::SessionExists) => {
                self.note(error.message, true)
            }
            SessionNews::Created(done) if done.is_ok() || self.watch.is_none() => {
                // From the start, since its first run may be over before the watch begins.
                self.watch =
                    Some(server.watch(self.number, &self.session_id, done.ok().map(|()| 0)));
            }
            SessionNews::Context(GetContextResponse { tokens_used, context_window, .. }) => {
                self.context_use = (100 * tokens_used)
                    .checked_div(context_window.into())
                    .filter(|_| tokens_used > 0);
            }
            SessionNews::Ran(printed) => {
                self.command = None;
                self.note(
                    format!("{printed}\nThis goes along with your next message; Esc drops it."),
                    false,
                );
                self.printed.push(Attachment {
                    name: "command output".into(),
                    data: printed.into(),
                    ..Attachment::default()
                });
                self.printed.drain(..self.printed.len().saturating_sub(MAX_PRINTED));
            }
            SessionNews::Created(_) => {}
            SessionNews::Watched(Err(error)) => self.note(error.message, true),
        }
    }

    fn on_stored(&mut self, event: Kind) {
        match event {
            Kind::ReviewSummary(summary)
                if !summary.automatic || !summary.changeset_id.is_empty() =>
            {
                let hint = if summary.changeset_id.is_empty() {
                    ""
                } else {
                    "\nCtrl+L shows what was learned."
                };
                self.note(format!("{}{hint}", summary.text), false);
            }
            Kind::RunEnded(run) if run.kind() == RunKind::Check => {
                if let Some(error) = run.error {
                    let why = error.message;
                    self.note(format!("What the agent would learn waits for you in Ctrl+L, since it could not be checked: {why}"), true);
                }
            }
            Kind::RunEnded(run)
                if !matches!(run.kind(), RunKind::Review | RunKind::Title)
                    && run.steered_into_run_id.is_empty() =>
            {
                run.warnings.iter().for_each(|warning| self.note(&warning.message, false));
                match run_failure(&run) {
                    Some(failure) => {
                        // The note will stand under the answer to a later prompt.
                        let which = if self.state.queue().is_empty() { "" } else { "Earlier, " };
                        self.note(format!("{which}{failure}"), run.state() != RunState::Cancelled);
                    }
                    None if run.kind() == RunKind::Turn => {}
                    None => self.note(run.text, false),
                }
            }
            _ => {}
        }
    }
}
