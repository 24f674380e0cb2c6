//! What comes back from the server, and what the app makes of it.

use afterword_client::{
    Error, Reason, Watched,
    state::Input,
    v1::{event::Kind, watch_response::Item, *},
};

use super::{
    app::{App, Overlay},
    picker::{Entry, Purpose},
};
use crate::failure::Failure;

#[allow(clippy::large_enum_variant, reason = "few are in flight at once")]
pub(super) enum News {
    /// With its profile.
    List(String, Result<Watched<watch_sessions_response::Item>, Error>),
    /// With the number of the visit that asked.
    Session(u64, SessionNews),
    /// With the run's id.
    Sent(Sent, Result<String, Error>),
    Commands(Result<ListCommandsResponse, Error>),
    /// With the query that they answer.
    Entries(Purpose, String, Result<Vec<Entry>, Error>),
    /// Whether they follow those that the pane has.
    Changesets(bool, Result<ListChangesetsResponse, Error>),
    /// What came of a ruling on a changeset.
    Ruled(Result<String, Error>),
    Done(Result<(), Error>),
}

#[allow(clippy::large_enum_variant, reason = "few are in flight at once")]
pub(super) enum SessionNews {
    Watched(Result<Watched<Item>, Error>),
    /// With the token that it was asked by.
    Page(String, Result<ListMessagesResponse, Error>),
    Created(Result<(), Error>),
    /// With the command.
    Executed(String, Result<ExecResponse, Error>),
}

pub(super) struct Sent {
    pub(super) session_id: String,
    pub(super) request_id: String,
    pub(super) text: String,
    pub(super) editing: Option<(String, u64)>,
}

impl App {
    pub(super) fn on_news(&mut self, news: News) {
        match news {
            News::List(profile, watched) if profile == self.server.profile => self.on_list(watched),
            News::Session(visit, news) if visit == self.visit.number => self.on_session(news),
            News::List(..) | News::Session(..) | News::Done(Ok(())) => {}
            News::Sent(sent, outcome) => self.on_sent(sent, outcome),
            News::Commands(Ok(listed)) => self.composer.offer(listed.commands),
            News::Entries(purpose, query, entries) => {
                if let Some(Overlay::Picker(picker)) = &mut self.overlay {
                    picker.take(purpose, &query, entries);
                }
            }
            News::Changesets(is_more, page) => {
                if let Some(Overlay::Learned(pane)) = &mut self.overlay {
                    pane.take(is_more, page);
                }
            }
            News::Ruled(outcome) => self.on_ruled(outcome),
            News::Commands(Err(error)) | News::Done(Err(error)) => self.note(error.message, true),
        }
    }

    fn on_list(&mut self, watched: Result<Watched<watch_sessions_response::Item>, Error>) {
        self.is_connected = matches!(watched, Ok(Watched::Item(_)));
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
            Err(error) => self.note(error.message, true),
        }
    }

    fn on_session(&mut self, news: SessionNews) {
        let visit = &mut self.visit;
        match news {
            SessionNews::Watched(Ok(Watched::Item(item))) => {
                visit.is_stuck = false;
                let event = if let Item::Event(event) = &item { event.kind.clone() } else { None };
                visit.state.apply(Input::Watch(item));
                event.into_iter().for_each(|kind| self.on_stored(kind));
            }
            SessionNews::Watched(Ok(Watched::Reconnecting(_))) => {}
            SessionNews::Watched(Err(error)) if error.reason == Some(Reason::SessionNotFound) => {
                if visit.state.session().session_id.is_empty() {
                    visit.watch = None;
                } else {
                    self.open(None);
                    self.note("That session has been deleted.", true);
                }
            }
            SessionNews::Page(token, page) => {
                (visit.paging, visit.is_stuck) = (None, page.is_err());
                match page {
                    Ok(page) if token.is_empty() => visit.state.apply(Input::NewestPage(page)),
                    Ok(page) => visit.state.apply(Input::OlderPage { token, page }),
                    Err(error) if error.is_transient() => {}
                    Err(error) => self.note(error.message, true),
                }
            }
            SessionNews::Created(Err(error)) if error.reason != Some(Reason::SessionExists) => {
                self.note(error.message, true)
            }
            SessionNews::Created(done) if done.is_ok() || visit.watch.is_none() => {
                // From the start, since its first run may be over before the watch begins.
                visit.watch =
                    Some(self.server.watch(visit.number, &visit.session_id, done.ok().map(|()| 0)));
            }
            SessionNews::Created(_) => {}
            SessionNews::Executed(_, Ok(ExecResponse { output, prefill, run_id, session_id })) => {
                if !session_id.is_empty() {
                    self.open(Some(session_id));
                }
                // The status line shows a run that has started.
                if run_id.is_empty() {
                    self.note(output, false);
                }
                self.composer.give_back(&prefill);
            }
            SessionNews::Executed(command, Err(error)) => {
                // It may be a long prompt, behind `/steer` for one.
                self.composer.give_back(if command.contains(' ') { &command } else { "" });
                self.note(error.message, true);
            }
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
                self.reload_learned();
            }
            Kind::RunEnded(run)
                if !matches!(run.kind(), RunKind::Review | RunKind::Title)
                    && run.steered_into_run_id.is_empty() =>
            {
                run.warnings.iter().for_each(|warning| self.note(&warning.message, false));
                match Failure::of(&run) {
                    Some(Failure::Cancelled(_)) => self.note("Cancelled.", false),
                    Some(failure) => self.note(failure.to_string(), true),
                    None if run.kind() == RunKind::Turn => {}
                    None => self.note(run.text, false),
                }
            }
            _ => {}
        }
    }

    /// Whichever session is open by now, a prompt that failed comes back to the input.
    fn on_sent(&mut self, sent: Sent, outcome: Result<String, Error>) {
        let request_id = sent.request_id.clone();
        match outcome {
            Ok(run_id) => self.visit.state.apply(Input::Sent { request_id, run_id }),
            Err(error) => {
                self.visit.state.apply(Input::SendFailed { request_id });
                self.composer.give_back(&sent.text);
                if sent.session_id == self.visit.session_id
                    && error.reason != Some(Reason::RevisionConflict)
                {
                    self.visit.editing.clone_from(&sent.editing);
                }
                self.note(format!("Not sent: {}", error.message), true);
                self.unconfirmed.extend(error.is_transient().then_some(sent));
            }
        }
    }
}
