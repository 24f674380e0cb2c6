//! One attempt at a run: a task that holds the stream to the worker, and reports to the actor.
//!
//! Whatever may be slow, finding a worker or searching for a quote, happens here, so that the actor
//! is always free to take a Submit or a Cancel.

mod curation;
mod errands;
mod leash;
mod line;
mod proposals;

use std::{
    pin::Pin,
    sync::Arc,
    task::{Context, Poll},
    time::Duration,
};

use afterword_kit::{
    Error, Reason, Result, RunId, SessionId,
    trace::{Cause, Span},
};
use afterword_proto::{
    internal::v1::{
        Ended, Findings, Permission, Start, attempt_request::Item as Answer,
        attempt_response::Item, start,
    },
    v1::{Approval, RunKind},
};
use futures::{StreamExt, stream::Peekable};
use tokio::{
    sync::{mpsc, oneshot},
    task::JoinSet,
    time::sleep,
};
use tokio_stream::wrappers::ReceiverStream;
use tokio_util::task::AbortOnDropHandle;
use tracing::Instrument;

pub(super) use self::line::Progress;
use self::{curation::Round, errands::Errands, leash::Leash, line::Line, proposals::Docket};
use super::{Actors, draft::Streamed, judge::Judge};
use crate::{
    grounding::Grounding,
    plan::{Running, State},
    run::Life,
    store::ProfileStore,
    workers::lost,
};

const STALL_PAUSE: Duration = Duration::from_secs(1);

/// Progress, and which run made it.
pub(super) struct Report {
    pub(super) run_id: RunId,
    pub(super) kind: RunKind,
    pub(super) progress: Progress,
    pub(super) cause: Cause,
}

/// Dropping it cancels the attempt, without waiting for the worker.
pub(super) struct Attempt {
    run_id: RunId,
    kind: RunKind,
    attempt: u32,
    progress: Peekable<ReceiverStream<Progress>>,
    span: Span,
    _task: AbortOnDropHandle<()>,
}

impl Attempt {
    pub(super) fn start(
        actors: &Arc<Actors>,
        store: &ProfileStore,
        grounding: &Arc<Grounding>,
        state: &State,
        run: Running<'_>,
        cause: &Cause,
    ) -> Self {
        let (node, Life { id, attempt, .. }) = (actors.node(), run.life());
        let (kind, task) = task(run);
        let start = Start {
            profile: store.name().to_string(),
            session_id: state.session_id().into(),
            run_id: id.into(),
            head: Some(state.head().into()),
            knowledge_snapshot: state.knowledge_snapshot(),
            policy: Some(state.policy().clone()),
            task: Some(task),
            cut: state.cut,
            sampling: match run {
                Running::Turn(turn) => turn.manner.sampling.as_deref().cloned(),
                _ => None,
            },
        };
        let (actor, progress) = mpsc::channel(16);
        let findings = match run {
            Running::Review(review) => review.findings.clone(),
            _ => Findings::default(),
        };
        let judge = Judge::new(store, grounding, state, id, findings, node.options.second_opinion);
        let session_id = state.session_id().clone();
        let driver = Driver {
            actors: Arc::clone(actors),
            actor: Line(actor),
            is_resumed: kind == RunKind::Turn && *attempt > 1,
            judge,
            docket: Docket::default(),
            round: Round::new(run, node.options.curation),
            kind,
            store: store.clone(),
            session_id,
        };
        let span = cause.span(
            "attempt",
            &[
                ("afterword.profile", store.name().as_str()),
                ("afterword.run_id", id.as_str()),
                ("afterword.run_kind", kind.as_str_name()),
            ],
        );
        let logged = tracing::info_span!("attempt", run = id.as_str(), attempt);
        let task = tokio::spawn(span.cause().scope(Box::pin(driver.run(start)).instrument(logged)));
        Self {
            run_id: id.clone(),
            kind,
            attempt: *attempt,
            progress: ReceiverStream::new(progress).peekable(),
            span,
            _task: AbortOnDropHandle::new(task),
        }
    }

    pub(super) fn is_for(&self, run: &Life) -> bool {
        (&self.run_id, self.attempt) == (&run.id, run.attempt)
    }

    pub(super) fn is_turn(&self) -> bool {
        self.kind == RunKind::Turn
    }

    /// The next report if it is text. Any other stays for `poll_report`.
    pub(super) async fn next_text(&mut self) -> Option<Streamed> {
        match Pin::new(&mut self.progress)
            .next_if(|next| matches!(next, Progress::Streamed(_)))
            .await?
        {
            Progress::Streamed(streamed) => Some(streamed),
            _ => None,
        }
    }

    pub(super) fn poll_report(&mut self, context: &mut Context<'_>) -> Poll<Report> {
        self.progress.poll_next_unpin(context).map(|progress| Report {
            run_id: self.run_id.clone(),
            kind: self.kind,
            cause: self.span.cause(),
            progress: progress
                .unwrap_or_else(|| Progress::Lost(lost("its stream was dropped").into())),
        })
    }
}

/// What a worker is asked to do for a run.
fn task(run: Running<'_>) -> (RunKind, start::Task) {
    match run {
        Running::Turn(turn) => {
            let task = start::Turn {
                moa: turn.manner.moa,
                automatic: turn.manner.automatic,
                steps: turn.recovery.steps,
                open_call_ids: turn.open_call_ids.clone(),
                asked_call_ids: turn.unapproved_call_ids(),
            };
            (RunKind::Turn, start::Task::Turn(task))
        }
        Running::Review(review) if review.kind() == RunKind::Curation => {
            (RunKind::Curation, start::Task::Curation(start::Curation {}))
        }
        Running::Review(review) => {
            let pass = review.passes.iter().find(|pass| !pass.done).cloned().unwrap_or_default();
            let (focus, after_position) = (pass.focus, pass.read_through);
            let task = start::Review { focus, after_position, ..Default::default() };
            (RunKind::Review, start::Task::Review(task))
        }
        Running::Compaction(run) => {
            (RunKind::Compaction, start::Task::Compact(start::Compact { focus: run.focus.clone() }))
        }
        Running::Side(side) => {
            let kind = RunKind::from(side.kind);
            (kind, start::Task::Side(start::Side { kind: kind.into(), text: side.prompt.clone() }))
        }
    }
}

struct Driver {
    actors: Arc<Actors>,
    actor: Line,
    /// It is a turn's, and not its first.
    is_resumed: bool,
    judge: Judge,
    docket: Docket,
    round: Round,
    kind: RunKind,
    store: ProfileStore,
    session_id: SessionId,
}

impl Driver {
    async fn run(mut self, start: Start) {
        let parent = start.policy.as_ref().and_then(|policy| policy.parent.as_ref());
        let outcome = match parent.map(|parent| Leash::new(&self, parent)) {
            Some(Ok(leash)) => {
                Box::pin(leash.hold(self.drive(start))).await.unwrap_or(Ok(Progress::Orphaned))
            }
            Some(Err(error)) => Err(error),
            None => self.drive(start).await,
        };
        let last = match outcome {
            Ok(Progress::Ended(ended))
                if ended.error.is_none()
                    && matches!(self.kind, RunKind::Review | RunKind::Curation) =>
            {
                match Box::pin(self.conclude()).await {
                    Ok(()) => return,
                    Err(error) => Progress::Lost(error.into()),
                }
            }
            Ok(last) => last,
            Err(error) if self.is_stall(&error) => {
                sleep(STALL_PAUSE).await;
                Progress::Stalled(error.into())
            }
            Err(error) if self.is_loss(&error) => {
                tracing::warn!(%error, "the attempt is lost");
                Progress::Lost(error.into())
            }
            Err(error) => {
                Progress::Ended(Box::new(Ended { error: Some(error.into()), ..Ended::default() }))
            }
        };
        self.report(last).await;
    }

    /// Whether another attempt might fare better. A turn has waited for a worker as long as it should.
    fn is_loss(&self, error: &Error) -> bool {
        match error.reason {
            Reason::WorkerLost => true,
            Reason::WorkerUnavailable => self.kind != RunKind::Turn,
            _ => false,
        }
    }

    fn is_stall(&self, error: &Error) -> bool {
        (error.reason, self.kind) == (Reason::StoreUnavailable, RunKind::Turn)
            && self.actors.node().hands_turns_on()
    }

    /// Gives the last thing to report.
    async fn drive(&mut self, mut start: Start) -> Result<Progress> {
        let node = Arc::clone(self.actors.node());
        if let Some(start::Task::Review(review)) = &mut start.task {
            review.held = Box::pin(self.judge.applied()).await?;
            review.has_second_opinion = self.judge.second_opinion;
        }
        // A child goes to its parent's worker, which has their checkpoints and any MCP servers of their own.
        let parent = start.policy.as_ref().and_then(|policy| policy.parent.as_ref());
        let holder = parent.map_or_else(
            || Ok(self.session_id.clone()),
            |parent| SessionId::parse(&parent.session_id),
        )?;
        let wait =
            if self.is_resumed { node.options.patience.resume } else { node.options.worker_wait };
        let mut stream = match node.workers.start(self.store.name(), &holder, start, wait).await {
            Err(_) if self.is_resumed => {
                let error = Some(lost("no other has come up in time").into());
                return Ok(Progress::Ended(Box::new(Ended { error, ..Ended::default() })));
            }
            stream => stream?,
        };
        // The answers that only one call waits for.
        let mut later = JoinSet::new();
        loop {
            let item = tokio::select! {
                item = stream.next() => item?,
                Some(answer) = later.join_next() => {
                    stream.answer(answer.map_err(|_| lost("its owner stopped"))??).await?;
                    continue;
                }
            };
            let answer = match item {
                Some(Item::TextDelta(text)) => {
                    self.report(Progress::Streamed(Streamed::Text(text))).await
                }
                Some(Item::ReasoningDelta(text)) => {
                    self.report(Progress::Streamed(Streamed::Reasoning(text))).await
                }
                Some(Item::Usage(usage)) => self.report(Progress::Usage(usage)).await,
                Some(Item::Retrying(retrying)) => self.report(Progress::Retrying(retrying)).await,
                Some(Item::Warning(warning)) => self.report(Progress::Warning(warning)).await,
                Some(Item::ToolProgress(progress)) => self.report(Progress::Tool(progress)).await,
                Some(Item::ToolSet(tools)) => Some(Answer::Stored(
                    self.actor.ask(|stored| Progress::ToolSet(tools, stored)).await?,
                )),
                Some(Item::Recollection(recollection)) => Some(Answer::Stored(
                    self.actor.ask(|stored| Progress::Recollection(recollection, stored)).await?,
                )),
                Some(Item::ApprovalWanted(wanted)) => {
                    later.spawn(self.seek_permission(Box::new(wanted)).await?);
                    None
                }
                Some(Item::Errand(errand)) => {
                    let done = Errands::of(self).run(errand);
                    later.spawn(Cause::current().scope(done.in_current_span()));
                    None
                }
                Some(Item::Message(message)) => Some(Answer::Stored(
                    self.actor.ask(|stored| Progress::Message(message, stored)).await?,
                )),
                Some(Item::Compaction(compaction)) => Some(Answer::Stored(
                    self.actor.ask(|stored| Progress::Compaction(compaction, stored)).await?,
                )),
                Some(Item::Proposal(proposal)) => Some(Box::pin(self.on_proposal(proposal)).await?),
                Some(Item::BriefWanted(_)) if self.kind == RunKind::Curation => {
                    Some(Box::pin(self.next_inspection()).await?)
                }
                Some(Item::Assessment(found)) => Some(Box::pin(self.on_assessment(found)).await?),
                Some(Item::BriefWanted(_)) => Some(Box::pin(self.next_brief()).await?),
                Some(Item::Opinion(opinion)) => Some(Box::pin(self.on_opinion(opinion)).await?),
                Some(Item::WindowDone(window)) => {
                    let (position, findings) = (window.position, self.judge.close_window(window));
                    Some(Answer::Stored(
                        self.actor
                            .ask(|stored| Progress::WindowDone(position, findings, stored))
                            .await?,
                    ))
                }
                Some(Item::Ended(ended)) => {
                    let stall =
                        ended.error.clone().map(Error::from).filter(|error| self.is_stall(error));
                    return stall.map_or_else(|| Ok(Progress::Ended(Box::new(ended))), Err);
                }
                Some(Item::Leaving(_)) if self.kind == RunKind::Turn && node.hands_turns_on() => {
                    return Ok(Progress::HandedBack);
                }
                Some(Item::Leaving(_)) => return Err(lost("it stopped")),
                // No item is one from a newer worker.
                Some(Item::Heartbeat(_)) | None => None,
            };
            if let Some(answer) = answer {
                stream.answer(answer).await?;
            }
        }
    }

    /// Opens an approval, unless a standing one covers the call. What it returns waits for the answer.
    async fn seek_permission(
        &self,
        mut wanted: Box<Approval>,
    ) -> Result<impl Future<Output = Result<Answer>> + use<>> {
        let denied = Permission { call_id: wanted.call_id.clone(), ..Permission::default() };
        let (reply, answer) = oneshot::channel();
        let (grants, can_be_covered) =
            (self.store.grants(Some(&self.session_id)).await?, !wanted.grants.is_empty());
        wanted.grants.retain(|needed| grants.iter().all(|grant| grant.tool != *needed));
        if can_be_covered && wanted.grants.is_empty() {
            let _ = reply.send(Permission { granted: true, ..denied.clone() });
        } else {
            self.report(Progress::ApprovalWanted(wanted, reply)).await;
        }
        Ok(async move { Ok(Answer::Permission(answer.await.unwrap_or(denied))) })
    }

    /// Passes on something that the worker expects no answer to.
    async fn report(&self, progress: Progress) -> Option<Answer> {
        self.actor.tell(progress).await;
        None
    }
}
