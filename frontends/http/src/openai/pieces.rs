//! A reply as it comes: from a turn's watch, or from a completion that is not stored.

use std::collections::VecDeque;

use afterword_kit::{Error, Reason, new_id};
use afterword_proto::v1::{event::Kind, watch_response::Item, *};
use futures::{
    StreamExt, TryStreamExt,
    stream::{self, BoxStream},
};
use http::StatusCode;
use tonic::Streaming;

use super::{
    exchange::{AFRESH, NOTICE, place_of},
    failure::Failure,
    labels::Labels,
    question::Question,
    turn::Turn,
    view::View,
};
use crate::caller::Caller;

pub(super) struct Reply {
    pub(super) id: String,
    pub(super) model: String,
    /// The last is an `End`, or a failure.
    pub(super) pieces: BoxStream<'static, Result<Piece, Failure>>,
}

impl Reply {
    pub(super) fn with_warning(self, message: &'static str) -> Self {
        let add = move |mut piece| {
            if let Piece::End { warnings, .. } = &mut piece {
                warnings.push(Warning { message: message.to_owned(), ..Warning::default() });
            }
            piece
        };
        Self { pieces: self.pieces.map_ok(add).boxed(), ..self }
    }
}

pub(super) enum Piece {
    Text(String),
    Reasoning(String),
    End { usage: Usage, warnings: Vec<Warning> },
}

pub(super) async fn of_completion(
    caller: &Caller,
    labels: &Labels,
    question: &Question,
) -> Result<Reply, Failure> {
    let mut messages = question.messages_from(0, true);
    messages.push(question.prompt.message());
    let request = CompleteRequest {
        profile: labels.profile.clone(),
        model: question.model.clone(),
        instructions: question.all_instructions(),
        messages,
        sampling: Some(question.sampling.clone()),
        plain: labels.is_task,
        project: labels.project.clone(),
    };
    let piece = async |response: CompleteResponse| {
        Ok(response.item.map(|item| match item {
            complete_response::Item::TextDelta(text) => Piece::Text(text),
            complete_response::Item::ReasoningDelta(text) => Piece::Reasoning(text),
            complete_response::Item::Completion(end) => {
                Piece::End { usage: end.usage.unwrap_or_default(), warnings: end.warnings }
            }
        }))
    };
    let model = request.model.clone();
    let responses = caller.sessions().complete(request).await?.into_inner();
    Ok(Reply { id: new_id(), model, pieces: responses.err_into().try_filter_map(piece).boxed() })
}

/// A stream goes on past an approval. Any other reply ends there, or its client would never be told.
pub(super) fn of_turn(
    caller: &Caller,
    labels: &Labels,
    turn: Turn,
    address: &str,
    question: &Question,
) -> Reply {
    let Turn { view: View { session, approvals, mut stored, draft_bytes, watch }, run } = turn;
    // A browser remembers the profile that it last showed.
    let profile = if labels.profile.is_empty() { "default" } else { &labels.profile };
    let mut follower = Follower {
        caller: caller.clone(),
        profile: labels.profile.clone(),
        link: format!("{address}/?profile={profile}{}", place_of(&session.session_id)),
        run_id: run.run_id.clone(),
        is_streamed: question.is_streamed,
        has_started: run.state() == RunState::Running,
        watch,
        ready: VecDeque::new(),
        sent: 0,
        has_text: false,
        has_given: false,
        is_waiting: false,
        has_ended: false,
    };
    if let Some(last) = stored.pop().filter(|_| run.state() != RunState::Unspecified) {
        follower.say(&last.exchange.reply);
    }
    follower.sent = draft_bytes;
    approvals.iter().for_each(|approval| follower.ask(approval));
    let id = run.run_id.clone();
    if run.state() == RunState::Completed {
        follower.end(run);
    }
    let pieces = stream::unfold(Box::new(follower), async |mut follower| {
        Some((follower.next().await?, follower))
    });
    let model = if question.model.is_empty() { session.model } else { question.model.clone() };
    Reply { id, model, pieces: pieces.boxed() }
}

struct Follower {
    caller: Caller,
    profile: String,
    /// To the session on the page.
    link: String,
    run_id: String,
    is_streamed: bool,
    watch: Streaming<WatchResponse>,
    ready: VecDeque<Result<Piece, Failure>>,
    /// Bytes of the message in progress.
    sent: usize,
    has_started: bool,
    has_text: bool,
    /// The client has had some of the reply.
    has_given: bool,
    is_waiting: bool,
    has_ended: bool,
}

impl Follower {
    async fn next(&mut self) -> Option<Result<Piece, Failure>> {
        while self.ready.is_empty() && !self.has_ended {
            match self.watch.message().await {
                Ok(Some(response)) => response.item.into_iter().for_each(|item| self.hear(item)),
                Ok(None) => self.finish(Err(Error::new(
                    Reason::OwnerMoved,
                    "the server is stopping; try again",
                )
                .into())),
                Err(status) => self.finish(Err(status.into())),
            }
        }
        self.has_given = true;
        self.ready.pop_front()
    }

    fn hear(&mut self, item: Item) {
        match item {
            // After a gap, the stored message has what was missed.
            Item::TextDelta(delta)
                if self.is_streamed
                    && delta.run_id == self.run_id
                    && delta.offset == self.sent as u64 =>
            {
                self.say(&delta.text)
            }
            Item::ReasoningDelta(delta) if delta.run_id == self.run_id => {
                self.ready.push_back(Ok(Piece::Reasoning(delta.text)))
            }
            Item::Event(Event { kind: Some(kind), .. }) => match kind {
                Kind::RunStarted(started) if started.run_id == self.run_id && self.sent > 0 => {
                    self.sent = 0;
                    self.say(&format!("{AFRESH}. All of it is at <{}>.]", self.link));
                    self.sent = 0;
                }
                Kind::RunStarted(started) => self.has_started |= started.run_id == self.run_id,
                Kind::MessageAdded(message)
                    if self.has_started
                        && message.role() == Role::Assistant
                        && !message.interrupted =>
                {
                    self.say(message.text.get(self.sent..).unwrap_or_default());
                    self.sent = 0;
                }
                Kind::ApprovalRequested(approval) if approval.run_id == self.run_id => {
                    self.ask(&approval)
                }
                Kind::ApprovalResolved(_) => self.is_waiting = false,
                Kind::RunEnded(run) if run.run_id == self.run_id => self.end(run),
                _ => {}
            },
            _ => {}
        }
    }

    /// A turn's messages are paragraphs of one reply.
    fn say(&mut self, text: &str) {
        if !text.is_empty() {
            let gap = if self.has_text && self.sent == 0 { "\n\n" } else { "" };
            self.ready.push_back(Ok(Piece::Text(format!("{gap}{text}"))));
            (self.sent, self.has_text) = (self.sent + text.len(), true);
        }
    }

    fn ask(&mut self, Approval { tool, approval_id, .. }: &Approval) {
        let (link, profile) = (&self.link, &self.profile);
        let flag = if profile.is_empty() { String::new() } else { format!(" --profile {profile}") };
        let then = if self.is_streamed { "" } else { " The rest of this reply will be there." };
        self.say(&format!("{NOTICE}`{tool}` needs your approval. Give it with `afterword approve {approval_id}{flag}`, or at <{link}>.{then}]"));
        (self.sent, self.is_waiting) = (0, true);
        if !self.is_streamed {
            self.finish(Ok(Piece::End { usage: Usage::default(), warnings: Vec::new() }));
        }
    }

    fn end(&mut self, run: Run) {
        self.finish(match (run.state(), run.error) {
            (RunState::Completed, _) => {
                Ok(Piece::End { usage: run.usage.unwrap_or_default(), warnings: run.warnings })
            }
            (_, Some(error)) => Err(Error::from(error).into()),
            (RunState::Cancelled, _) => {
                Err(Failure::new(StatusCode::CONFLICT, "cancelled", "the turn was cancelled"))
            }
            (_, None) => Err(Failure::new(
                StatusCode::SERVICE_UNAVAILABLE,
                "interrupted",
                "the turn was interrupted; try again",
            )),
        });
    }

    fn finish(&mut self, last: Result<Piece, Failure>) {
        self.ready.push_back(last);
        self.has_ended = true;
    }
}

/// A client's stop button hangs up. One that has had nothing yet may only have timed out, and will ask again.
impl Drop for Follower {
    fn drop(&mut self) {
        if self.is_streamed && self.has_given && !self.has_ended && !self.is_waiting {
            let request = CancelRequest {
                profile: self.profile.clone(),
                run_id: self.run_id.clone(),
                ..Default::default()
            };
            let mut sessions = self.caller.sessions();
            tokio::spawn(async move { sessions.cancel(request).await });
        }
    }
}
