//! Finds or makes the session that a question belongs to.

use afterword_kit::{Reason, blob, micros, new_id, now_micros};
use afterword_proto::{handle, v1::*};
use http::StatusCode;

use super::{
    alignment::{self, Step},
    exchange::{NOTICE, marks},
    failure::Failure,
    labels::{Labels, Name},
    question::Question,
    view::{View, changed},
};
use crate::caller::Caller;

pub(super) const SOURCE: &str = "openai";
/// Of the sessions that open alike, how many are listed, and how many of those read.
const LISTED: i32 = 200;
const READ: usize = 8;
/// No client sends a request again after so long.
const RETRY_MICROS: i64 = 30 * 60 * 1_000_000;
/// More than a session's preview has.
const OPENING_CHARS: usize = 256;

pub(super) struct Finder<'a> {
    pub(super) caller: &'a Caller,
    pub(super) labels: &'a Labels,
    pub(super) question: &'a Question,
}

pub(super) struct Found {
    pub(super) view: View,
    pub(super) step: Step,
    /// This very request has been here before.
    pub(super) is_repeat: bool,
    /// The session was made for it.
    pub(super) is_new: bool,
}

impl Finder<'_> {
    pub(super) async fn find(&self) -> Result<Found, Failure> {
        match &self.labels.name {
            Some(name) => Box::pin(self.named(name)).await,
            None => Box::pin(self.unnamed()).await,
        }
    }

    async fn named(&self, Name { session_id, sends_all }: &Name) -> Result<Found, Failure> {
        let (view, is_new) = match self.view(session_id).await? {
            Some(view) => (view, false),
            None => (self.create(session_id).await?, true),
        };
        let (is_repeat, Question { history, prompt, .. }) =
            (self.is_repeat(&view).await?, self.question);
        let step = alignment::nearly(&view.stored, history, prompt, *sends_all, is_repeat);
        Ok(Found { view, step, is_repeat, is_new })
    }

    async fn unnamed(&self) -> Result<Found, Failure> {
        let (Question { history, prompt, .. }, id_prefix) = (self.question, self.id_prefix());
        let may_repeat = self.labels.is_retry || self.labels.key.is_some();
        let mut alike = Vec::new();
        if may_repeat || !history.is_empty() {
            let request = ListSessionsRequest {
                profile: self.labels.profile.clone(),
                id_prefix: id_prefix.clone(),
                page_size: LISTED,
                include_archived: true,
                ..Default::default()
            };
            alike = self.caller.sessions().list_sessions(request).await?.into_inner().sessions;
        }
        let (recent, older) = alike.split_at(if may_repeat { alike.len().min(READ) } else { 0 });
        let (may_end, mut fitting) = (self.may_end(), None);
        for session in
            recent.iter().chain(older.iter().filter(|session| may_end(session)).take(READ))
        {
            let Some(view) = self.view(&session.session_id).await? else { continue };
            let step = alignment::exactly(&view.stored, &session.session_id, history, prompt);
            if step == Step::Again && self.is_repeat(&view).await? && self.has_asked(&view).await? {
                return Ok(Found { view, step, is_repeat: true, is_new: false });
            }
            // A reply may be another chat's, and has to stay.
            let has_failed = !view.is_busy()
                && view
                    .stored
                    .last()
                    .is_some_and(|last| !last.is_answered && last.exchange.reply.is_empty());
            if step == Step::Next && !history.is_empty() || step == Step::Again && has_failed {
                fitting.get_or_insert(Found { view, step, is_repeat: false, is_new: false });
                // A twin may still have the first of this request.
                if !may_repeat {
                    break;
                }
            }
        }
        if let Some(found) = fitting {
            return Ok(found);
        }
        // Requests with one key make one session, also if they come at once.
        let unique = self.labels.request_id(&id_prefix).unwrap_or_else(new_id);
        let session_id = format!("{id_prefix}{}", handle(&unique));
        let is_new = alike.iter().all(|session| session.session_id != session_id);
        let view = match is_new {
            true => match self.fork(&alike, &session_id).await? {
                Some(view) => view,
                None => self.create(&session_id).await?,
            },
            false => self.view(&session_id).await?.ok_or_else(changed)?,
        };
        match alignment::exactly(&view.stored, &session_id, history, prompt) {
            Step::Next => Ok(Found { view, step: Step::Next, is_repeat: false, is_new }),
            _ => Err(changed()),
        }
    }

    /// A regenerate or an edit branches off from a session that has gone on. As a fork of that, its history keeps its
    /// dates, and what is erased or forgotten of it later reaches both.
    async fn fork(
        &self,
        alike: &[Session],
        fork_session_id: &str,
    ) -> Result<Option<View>, Failure> {
        let (history, profile) = (&self.question.history, &self.labels.profile);
        // A notice names its session, so only that one's own history can have it.
        if history.is_empty() || history.iter().any(|exchange| exchange.reply.contains(NOTICE)) {
            return Ok(None);
        }
        let may_have_it = |session: &&Session| session.message_count as usize > history.len();
        for Session { session_id, created_at, .. } in alike.iter().filter(may_have_it).take(READ) {
            let Some(view) = self.view(session_id).await?.filter(|view| !view.is_busy()) else {
                continue;
            };
            let Some(shared @ [.., last]) = view.stored.get(..history.len()) else { continue };
            // What a session was made with may be a program's examples, with which each request begins a new chat.
            let was_said = last.is_copy || last.said_at.map(micros) > created_at.map(micros);
            if !was_said
                || alignment::exactly(shared, session_id, history, &self.question.prompt)
                    != Step::Next
            {
                continue;
            }
            let request = ForkRequest {
                profile: profile.clone(),
                session_id: session_id.clone(),
                expected_revision: Some(view.session.revision),
                message_id: last.last_message_id.clone(),
                fork_session_id: fork_session_id.to_owned(),
                ..Default::default()
            };
            self.caller.sessions().fork(request).await?;
            return self.view(fork_session_id).await?.ok_or_else(changed).map(Some);
        }
        Ok(None)
    }

    /// The session's latest turn that has started, if it asked the model for what the question does.
    pub(super) async fn same_turn(&self, session: &Session) -> Result<Option<Run>, Failure> {
        let Question { model, sampling, .. } = self.question;
        let request = ListRunsRequest {
            profile: self.labels.profile.clone(),
            session_id: session.session_id.clone(),
            page_size: 16,
            ..Default::default()
        };
        let runs = self.caller.sessions().list_runs(request).await?.into_inner().runs;
        let latest =
            runs.into_iter().find(|run| run.kind() == RunKind::Turn && run.started_at.is_some());
        Ok(latest.filter(|run| {
            (model.is_empty() || *model == session.model)
                && run.sampling.clone().unwrap_or_default() == *sampling
        }))
    }

    /// Whether the session's last request was this one in all but its messages. A count of retries alone may be another chat's.
    async fn has_asked(&self, View { session, .. }: &View) -> Result<bool, Failure> {
        if self.labels.key.is_some() {
            return Ok(true);
        }
        let request = GetContextRequest {
            profile: self.labels.profile.clone(),
            session_id: session.session_id.clone(),
        };
        let instructions =
            self.caller.sessions().get_context(request).await?.into_inner().instructions;
        Ok(instructions.trim() == self.question.all_instructions().trim()
            && self.same_turn(session).await?.is_some())
    }

    /// Chats that open alike share the start of their ids, by which they are found. Many clients put the time into their
    /// instructions, so digits there do not count.
    fn id_prefix(&self) -> String {
        let Question { user, instructions, history, prompt, .. } = self.question;
        let first = history
            .iter()
            .map(|exchange| &exchange.prompt)
            .find(|first| !first.is_empty())
            .unwrap_or(prompt);
        let instructions = instructions.replace(|mark: char| mark.is_ascii_digit(), "");
        let opening = [user, &self.labels.project, &instructions, first.text.trim()].join("\0");
        format!("chat-{:.12}-", blob::id(opening.as_bytes()))
    }

    /// Tells whether a session's newest text could be in the history's last exchange, or be the prompt itself.
    fn may_end(&self) -> impl Fn(&Session) -> bool + use<> {
        let Question { history, prompt, .. } = self.question;
        let (last, least) = (history.last().map(|last| &*last.reply), history.len());
        let has_notice = last.is_some_and(|reply| reply.contains(NOTICE));
        // Each paragraph of a reply may be a message.
        let paragraphs = last
            .into_iter()
            .flat_map(|reply| reply.rmatch_indices("\n\n").map(|(at, _)| &reply[at..]).take(200));
        let texts = last.into_iter().chain([&*prompt.text]).chain(paragraphs);
        let openings =
            Vec::from_iter(texts.map(|text| String::from_iter(marks(text).take(OPENING_CHARS))));
        move |session| {
            let preview = String::from_iter(marks(session.preview.trim_end_matches('…')));
            let shows =
                |opening: &String| opening.starts_with(&preview) || preview.starts_with(opening);
            session.message_count as usize >= least
                && (has_notice
                    || session.status() != SessionStatus::Idle
                    || openings.iter().any(shows))
        }
    }

    async fn is_repeat(&self, View { session, stored, .. }: &View) -> Result<bool, Failure> {
        let Some(request_id) = self.labels.request_id(&session.session_id) else {
            let is_recent = |at| now_micros() - micros(at) < RETRY_MICROS;
            return Ok(self.labels.is_retry && session.last_message_at.is_some_and(is_recent));
        };
        if stored.last().is_none_or(|last| last.exchange.prompt != self.question.prompt) {
            return Ok(false);
        }
        // No session is at this revision, so nothing is done, and the refusal says whether the id has been used.
        let never = RetryRequest {
            profile: self.labels.profile.clone(),
            session_id: session.session_id.clone(),
            request_id,
            expected_revision: Some(u64::MAX),
            ..Default::default()
        };
        let Err(failure) = self.caller.sessions().retry(never).await.map_err(Failure::from) else {
            return Ok(false);
        };
        match failure.reason {
            Some(Reason::RequestIdReused) => Ok(true),
            Some(Reason::RevisionConflict | Reason::SessionBusy) => Ok(false),
            _ => Err(failure),
        }
    }

    async fn view(&self, session_id: &str) -> Result<Option<View>, Failure> {
        let is_lone = self.question.history.is_empty()
            && self.labels.name.is_some()
            && !self.labels.is_from_open_webui();
        match View::read(self.caller, &self.labels.profile, session_id, !is_lone).await {
            Err(failure) if failure.reason == Some(Reason::SessionNotFound) => Ok(None),
            view => view.map(Some),
        }
    }

    /// A session that has the question's history.
    async fn create(&self, session_id: &str) -> Result<View, Failure> {
        let request = ImportSessionRequest {
            profile: self.labels.profile.clone(),
            session_id: session_id.to_owned(),
            source: SOURCE.to_owned(),
            model: self.question.model.clone(),
            instructions: self.question.all_instructions(),
            project: self.labels.project.clone(),
            messages: self.question.messages_from(0, true),
            unless_forgotten: !self.question.history.is_empty(),
            ..Default::default()
        };
        self.import(request).await?;
        self.view(session_id).await?.ok_or_else(changed)
    }

    pub(super) async fn import(&self, request: ImportSessionRequest) -> Result<Session, Failure> {
        match self
            .caller
            .sessions()
            .import_session(futures::stream::iter([request]))
            .await
            .map_err(Failure::from)
        {
            Err(failure) if failure.reason == Some(Reason::KnowledgeConflict) => {
                let message = "this conversation was deleted to be forgotten; begin a new one";
                Err(Failure::new(StatusCode::CONFLICT, "session_forgotten", message))
            }
            imported => imported?.into_inner().session.ok_or_else(changed),
        }
    }
}
