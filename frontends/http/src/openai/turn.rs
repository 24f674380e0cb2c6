//! Finds or makes a question's session, and starts the turn that answers it.
//!
//! Each change names the revision that it was planned on. So of two chats that are alike so far, only one can take a session.

use afterword_kit::{Error, Reason, blob, micros, new_id, now_micros};
use afterword_proto::{
    handle,
    v1::{watch_response::Item, *},
};
use futures::future::OptionFuture;
use http::StatusCode;
use tonic::Streaming;

use super::{
    alignment::{self, Step},
    exchange::{NOTICE, Stored, marks},
    failure::Failure,
    labels::Labels,
    question::Question,
};
use crate::caller::Caller;

const SOURCE: &str = "openai";
/// How often a turn is planned, since each change to its session takes a new look.
const MAX_TRIES: usize = 12;
/// Of the sessions that open alike, how many are listed, and how many of those read.
const LISTED: i32 = 200;
const READ: usize = 8;
/// No client sends a request again after so long.
const RETRY_MICROS: i64 = 30 * 60 * 1_000_000;

pub(super) struct Turn {
    pub(super) session: Session,
    pub(super) run: Run,
    /// Opened before it started.
    pub(super) watch: Streaming<WatchResponse>,
    /// Of one that an earlier request started: what it has said, and what it is waiting for.
    pub(super) reply_so_far: String,
    pub(super) approvals: Vec<Approval>,
}

/// A session at one revision.
struct View {
    session: Session,
    approvals: Vec<Approval>,
    stored: Vec<Stored>,
    /// Read only if the question has some.
    instructions: String,
    watch: Streaming<WatchResponse>,
}

pub(super) async fn start(
    caller: &Caller,
    labels: &Labels,
    question: &Question,
    session_id: &mut Option<String>,
) -> Result<Turn, Failure> {
    let (starter, mut tries) = (Starter { caller, labels, question }, 0);
    loop {
        tries += 1;
        let is_race = |failure: &Failure| {
            use Reason::{RevisionConflict, SessionBusy, SessionExists};
            matches!(failure.reason, Some(RevisionConflict | SessionBusy | SessionExists))
        };
        match Box::pin(starter.attempt(session_id)).await {
            Err(failure) if is_race(&failure) && tries < MAX_TRIES => {}
            outcome => return outcome,
        }
    }
}

struct Starter<'a> {
    caller: &'a Caller,
    labels: &'a Labels,
    question: &'a Question,
}

impl Starter<'_> {
    async fn attempt(&self, session_id: &mut Option<String>) -> Result<Turn, Failure> {
        let (mut view, mut step, is_repeat) = match &self.labels.name {
            Some(name) => Box::pin(self.named(&name.session_id, name.sends_all)).await?,
            None => Box::pin(self.unnamed()).await?,
        };
        let id = session_id.insert(view.session.session_id.clone()).clone();
        let is_busy = view.session.status() != SessionStatus::Idle;
        if step == Step::Again
            && (is_repeat || is_busy)
            && let Some(run) = self.latest_turn(&id).await?
            && matches!(run.state(), RunState::Running | RunState::Completed)
        {
            let View { session, approvals, mut stored, watch, .. } = view;
            let reply_so_far = stored.pop().map(|last| last.exchange.reply).unwrap_or_default();
            return Ok(Turn { session, run, watch, reply_so_far, approvals });
        }
        if step == Step::Foreign {
            let message = "the named session holds another conversation; name a new one, or send only the new message";
            return Err(Failure::new(StatusCode::CONFLICT, "history_mismatch", message));
        }
        if is_busy {
            return Err(self.wait_until_idle(view).await);
        }
        self.adopt_settings(&mut view).await?;
        if let Step::Rewrite { hide_from, first, has_prompt } = step {
            let request = ImportSessionRequest {
                append: true,
                expected_revision: Some(view.session.revision),
                rewind_from_message_id: hide_from.unwrap_or_default(),
                ..self.import(&id, self.question.messages_from(first, !has_prompt))
            };
            let imported =
                self.caller.sessions().import_session(futures::stream::iter([request])).await?;
            (view.session, step) =
                (imported.into_inner().session.unwrap_or(view.session), Step::Next);
        }
        let request_id = self.labels.request_id.clone().filter(|_| !is_repeat).unwrap_or_default();
        let run =
            Run { run_id: self.take(step, &view.session, request_id).await?, ..Run::default() };
        Ok(Turn {
            session: view.session,
            run,
            watch: view.watch,
            reply_so_far: String::new(),
            approvals: Vec::new(),
        })
    }

    async fn named(
        &self,
        session_id: &str,
        sends_all: bool,
    ) -> Result<(View, Step, bool), Failure> {
        let view = match self.view(session_id).await {
            Err(failure) if failure.reason == Some(Reason::SessionNotFound) => {
                self.create(session_id).await?
            }
            view => view?,
        };
        let (is_repeat, Question { history, prompt, .. }) =
            (self.is_repeat(&view).await?, self.question);
        let step = alignment::nearly(&view.stored, history, prompt, sends_all, is_repeat);
        Ok((view, step, is_repeat))
    }

    async fn unnamed(&self) -> Result<(View, Step, bool), Failure> {
        let (Question { history, prompt, .. }, id_prefix) = (self.question, self.id_prefix());
        let may_repeat = self.labels.is_retry || self.labels.request_id.is_some();
        let mut alike = Vec::new();
        if may_repeat || !history.is_empty() {
            let (profile, id_prefix) = (self.labels.profile.clone(), id_prefix.clone());
            let request = ListSessionsRequest {
                profile,
                id_prefix,
                page_size: LISTED,
                include_archived: true,
                ..Default::default()
            };
            alike = self.caller.sessions().list_sessions(request).await?.into_inner().sessions;
        }
        let recent = alike.iter().filter(|_| may_repeat).take(READ);
        for session in recent.chain(alike.iter().filter(|session| self.may_end(session)).take(READ))
        {
            let view = match self.view(&session.session_id).await {
                Err(failure) if failure.reason == Some(Reason::SessionNotFound) => continue,
                view => view?,
            };
            let has_failed = view.session.status() == SessionStatus::Idle
                && view.stored.last().is_some_and(|last| !last.is_answered);
            match alignment::exactly(&view.stored, history, prompt) {
                Step::Next if !history.is_empty() => return Ok((view, Step::Next, false)),
                // Otherwise it may be another chat's reply, which has to stay.
                Step::Again if self.is_repeat(&view).await? => {
                    return Ok((view, Step::Again, true));
                }
                Step::Again
                    if has_failed
                        && view
                            .stored
                            .last()
                            .is_some_and(|last| last.exchange.reply.is_empty()) =>
                {
                    return Ok((view, Step::Again, false));
                }
                _ => {}
            }
        }
        // Requests with one key make one session, also if they come at once.
        let unique = self.labels.request_id.clone().unwrap_or_else(new_id);
        let session_id = format!("{id_prefix}{}", handle(&unique));
        let is_there = alike.iter().any(|session| session.session_id == session_id);
        let view =
            if is_there { self.view(&session_id).await? } else { self.create(&session_id).await? };
        match alignment::exactly(&view.stored, history, prompt) {
            Step::Next => Ok((view, Step::Next, false)),
            _ => Err(changed()),
        }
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

    /// Whether a session's newest text could be the history's last, or the prompt itself.
    fn may_end(&self, session: &Session) -> bool {
        let preview = String::from_iter(marks(session.preview.trim_end_matches('…')));
        let shows = |text: &str| {
            text.contains(NOTICE)
                || String::from_iter(marks(text)).contains(&preview)
                || preview.starts_with(&String::from_iter(marks(text)))
        };
        let Question { history, prompt, .. } = self.question;
        session.message_count as usize >= history.len()
            && (history.last().is_some_and(|last| shows(&last.reply)) || shows(&prompt.text))
    }

    /// Whether this very request has been here before.
    async fn is_repeat(&self, view: &View) -> Result<bool, Failure> {
        let Some(request_id) = self.labels.request_id.clone() else {
            let is_recent = view
                .session
                .last_message_at
                .is_some_and(|at| now_micros() - micros(at) < RETRY_MICROS);
            return Ok(self.labels.is_retry && is_recent);
        };
        if view.stored.last().is_none_or(|last| last.exchange.prompt != self.question.prompt) {
            return Ok(false);
        }
        // No session is at this revision, so nothing is done, and the refusal says whether the id has been used.
        let never = Session { revision: u64::MAX, ..view.session.clone() };
        match self.take(Step::Again, &never, request_id).await {
            Err(failure) if failure.reason == Some(Reason::RequestIdReused) => Ok(true),
            Err(failure)
                if !matches!(
                    failure.reason,
                    Some(Reason::RevisionConflict | Reason::SessionBusy)
                ) =>
            {
                Err(failure)
            }
            Ok(_) | Err(_) => Ok(false),
        }
    }

    async fn view(&self, session_id: &str) -> Result<View, Failure> {
        let (profile, session_id) = (|| self.labels.profile.clone(), || session_id.to_owned());
        let watch = async {
            let request =
                WatchRequest { profile: profile(), session_id: session_id(), after_seq: None };
            let mut watch = self.caller.sessions().watch(request).await?.into_inner();
            match watch.message().await?.and_then(|first| first.item) {
                Some(Item::Snapshot(Snapshot { session: Some(session), approvals, .. })) => {
                    Ok((watch, session, approvals))
                }
                _ => Err(changed()),
            }
        };
        let transcript = async {
            let mut request = ListMessagesRequest {
                profile: profile(),
                session_id: session_id(),
                page_size: 1000,
                ..Default::default()
            };
            let mut stored = Vec::new();
            loop {
                let page =
                    self.caller.sessions().list_messages(request.clone()).await?.into_inner();
                page.messages.into_iter().for_each(|message| Stored::add(&mut stored, message));
                request.page_token = page.next_page_token;
                if request.page_token.is_empty() {
                    return Ok((stored, page.revision));
                }
            }
        };
        let instructions = async {
            let request = GetContextRequest { profile: profile(), session_id: session_id() };
            let context = (!self.question.instructions.is_empty())
                .then_some(async { self.caller.sessions().get_context(request).await });
            Ok(OptionFuture::from(context)
                .await
                .transpose()?
                .map(|context| context.into_inner().instructions))
        };
        let ((watch, session, approvals), (stored, revision), instructions) =
            tokio::try_join!(Box::pin(watch), Box::pin(transcript), Box::pin(instructions))?;
        if revision != session.revision {
            return Err(changed());
        }
        Ok(View {
            session,
            approvals,
            stored,
            instructions: instructions.unwrap_or_default(),
            watch,
        })
    }

    /// A session that has the question's history.
    async fn create(&self, session_id: &str) -> Result<View, Failure> {
        let request = self.import(session_id, self.question.messages_from(0, true));
        self.caller.sessions().import_session(futures::stream::iter([request])).await?;
        self.view(session_id).await
    }

    fn import(&self, session_id: &str, messages: Vec<Message>) -> ImportSessionRequest {
        ImportSessionRequest {
            profile: self.labels.profile.clone(),
            session_id: session_id.to_owned(),
            source: SOURCE.to_owned(),
            model: self.question.model.clone(),
            instructions: self.question.instructions.clone(),
            project: self.labels.project.clone(),
            messages,
            ..Default::default()
        }
    }

    async fn latest_turn(&self, session_id: &str) -> Result<Option<Run>, Failure> {
        let request = ListRunsRequest {
            profile: self.labels.profile.clone(),
            session_id: session_id.to_owned(),
            page_size: 16,
            ..Default::default()
        };
        let runs = self.caller.sessions().list_runs(request).await?.into_inner().runs;
        Ok(runs.into_iter().find(|run| run.kind() == RunKind::Turn && run.started_at.is_some()))
    }

    /// Gives the failure to report, which as a rule only has the turn planned again.
    async fn wait_until_idle(&self, mut view: View) -> Failure {
        while view.approvals.is_empty() {
            match view.watch.message().await.map(|response| response?.item) {
                Ok(Some(Item::Event(Event {
                    kind: Some(event::Kind::ApprovalRequested(approval)),
                    ..
                }))) => view.approvals.push(approval),
                Ok(Some(Item::Event(Event { kind: Some(event::Kind::RunEnded(run)), .. })))
                    if run.run_id == view.session.active_run_id =>
                {
                    return changed();
                }
                Ok(None | Some(Item::Snapshot(_))) => return changed(),
                Ok(Some(_)) => {}
                Err(status) => return status.into(),
            }
        }
        let message = "the last turn is waiting for an approval; answer it on the page (`afterword web`) or with `afterword approvals`, and send this again";
        Failure::new(StatusCode::CONFLICT, "approval_required", message)
    }

    async fn adopt_settings(&self, view: &mut View) -> Result<(), Failure> {
        let Question { model, instructions, sampling, .. } = self.question;
        let (profile, session_id) = (self.labels.profile.clone(), view.session.session_id.clone());
        let model = if model.is_empty() { &view.session.model } else { model }.clone();
        if model != view.session.model
            || *sampling != view.session.sampling.clone().unwrap_or_default()
        {
            view.session.model.clone_from(&model);
            let (profile, session_id, sampling) =
                (profile.clone(), session_id.clone(), Some(sampling.clone()));
            self.caller
                .sessions()
                .set_model(SetModelRequest {
                    profile,
                    session_id,
                    model,
                    sampling,
                    ..Default::default()
                })
                .await?;
        }
        if *instructions != view.instructions {
            let request = SetInstructionsRequest {
                profile,
                session_id,
                instructions: instructions.clone(),
                ..Default::default()
            };
            self.caller.sessions().set_instructions(request).await?;
        }
        Ok(())
    }

    /// Gives the run's id.
    async fn take(
        &self,
        step: Step,
        session: &Session,
        request_id: String,
    ) -> Result<String, Failure> {
        let (profile, session_id, expected_revision) =
            (self.labels.profile.clone(), session.session_id.clone(), Some(session.revision));
        let (text, attachments) =
            (self.question.prompt.text.clone(), self.question.prompt.attachments.clone());
        let mut sessions = self.caller.sessions();
        Ok(match step {
            Step::Again => {
                let request = RetryRequest {
                    profile,
                    session_id,
                    request_id,
                    expected_revision,
                    keep_files: false,
                };
                sessions.retry(request).await?.into_inner().run_id
            }
            Step::Edit { message_id } => {
                let request = EditTurnRequest {
                    profile,
                    session_id,
                    request_id,
                    expected_revision,
                    message_id,
                    text,
                    attachments,
                    drop_attachments: true,
                    ..Default::default()
                };
                sessions.edit_turn(request).await?.into_inner().run_id
            }
            Step::Next | Step::Rewrite { .. } | Step::Foreign => {
                let when_busy = WhenBusy::Reject.into();
                let request = SubmitRequest {
                    profile,
                    session_id,
                    request_id,
                    expected_revision,
                    text,
                    attachments,
                    when_busy,
                    moa: false,
                };
                sessions.submit(request).await?.into_inner().run_id
            }
        })
    }
}

fn changed() -> Failure {
    Error::new(Reason::RevisionConflict, "the session keeps changing; try again").into()
}
