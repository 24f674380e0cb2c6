//! One attempt at a run: a task that holds the stream to the worker, and reports to the actor.
//!
//! Whatever may be slow, finding a worker or searching for a quote, happens here, so that the actor
//! is always free to take a Submit or a Cancel.

mod curation;
mod proposals;

use std::{
    sync::Arc,
    task::{Context, Poll},
};

use afterword_kit::{
    Reason, Result, RunId, SessionId,
    trace::{Cause, Span},
};
use afterword_knowledge::rules::Lesson;
use afterword_proto::{
    internal::v1::{
        Ended, Findings, KnowledgeChange, NewMessage, Permission, Recollection, Retrying, Start,
        Stored, ToolSet, attempt_request::Item as Answer, attempt_response::Item, start,
    },
    v1::{Approval, Compaction, RunError, RunKind, ToolProgress, Usage, Warning},
};
use futures::{StreamExt, stream::FuturesUnordered};
use tokio::sync::{mpsc, oneshot};
use tokio_util::task::AbortOnDropHandle;
use tracing::Instrument;

use self::{curation::Round, proposals::Docket};
use super::judge::Judge;
use crate::{
    grounding::Grounding,
    node::Node,
    plan::{Running, State},
    run::Life,
    store::ProfileStore,
    workers::lost,
};

pub(super) enum Progress {
    Text(String),
    Reasoning(String),
    Usage(Usage),
    Retrying(Retrying),
    Warning(Warning),
    Tool(ToolProgress),
    /// Each is answered once it is on disk.
    Message(NewMessage, oneshot::Sender<Stored>),
    Compaction(Compaction, oneshot::Sender<Stored>),
    ToolSet(ToolSet, oneshot::Sender<Stored>),
    Recollection(Recollection, oneshot::Sender<Stored>),
    /// Answered when the user has.
    ApprovalWanted(Box<Approval>, oneshot::Sender<Permission>),
    /// What a turn's proposal or a check comes to, and the edits that its call repeats. The answer may be a lost race.
    Learn(Box<KnowledgeChange>, Vec<String>, oneshot::Sender<Result<()>>),
    /// A review's pass has read all. The lesson counts if no other pass follows, and is answered likewise.
    PassDone(Box<Lesson>, oneshot::Sender<Result<()>>),
    /// A review has read up to a position, and this is all that it has found so far.
    WindowDone(u64, Findings, oneshot::Sender<Stored>),
    Ended(Box<Ended>),
    /// No worker took the attempt, or the one that did is gone.
    Lost(RunError),
}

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
    progress: mpsc::Receiver<Progress>,
    span: Span,
    _task: AbortOnDropHandle<()>,
}

impl Attempt {
    pub(super) fn start(
        node: &Arc<Node>,
        store: &ProfileStore,
        grounding: &Arc<Grounding>,
        state: &State,
        run: Running<'_>,
        cause: &Cause,
    ) -> Self {
        let Life { id, attempt, .. } = run.life();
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
            actor,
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
        let task = tokio::spawn(
            span.cause().scope(driver.run(Arc::clone(node), start).instrument(logged)),
        );
        Self {
            run_id: id.clone(),
            kind,
            attempt: *attempt,
            progress,
            span,
            _task: AbortOnDropHandle::new(task),
        }
    }

    pub(super) fn is_for(&self, run: &Life) -> bool {
        (&self.run_id, self.attempt) == (&run.id, run.attempt)
    }

    pub(super) fn poll_report(&mut self, context: &mut Context<'_>) -> Poll<Report> {
        self.progress.poll_recv(context).map(|progress| Report {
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
            (RunKind::Turn, start::Task::Turn(start::Turn { moa: turn.manner.moa }))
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
    actor: mpsc::Sender<Progress>,
    judge: Judge,
    docket: Docket,
    round: Round,
    kind: RunKind,
    store: ProfileStore,
    session_id: SessionId,
}

impl Driver {
    async fn run(mut self, node: Arc<Node>, start: Start) {
        let last = match self.drive(&node, start).await {
            Ok(Ended { error: None, .. })
                if matches!(self.kind, RunKind::Review | RunKind::Curation) =>
            {
                match Box::pin(self.conclude()).await {
                    Ok(()) => return,
                    Err(error) => Progress::Lost(error.into()),
                }
            }
            Ok(ended) => Progress::Ended(Box::new(ended)),
            Err(error)
                if matches!(error.reason, Reason::WorkerLost | Reason::WorkerUnavailable) =>
            {
                tracing::warn!(%error, "the attempt is lost");
                Progress::Lost(error.into())
            }
            Err(error) => {
                Progress::Ended(Box::new(Ended { error: Some(error.into()), ..Ended::default() }))
            }
        };
        self.report(last).await;
    }

    async fn drive(&mut self, node: &Node, mut start: Start) -> Result<Ended> {
        if let Some(start::Task::Review(review)) = &mut start.task {
            review.held = Box::pin(self.judge.applied()).await?;
            review.has_second_opinion = self.judge.second_opinion;
        }
        let mut stream = node.workers.start(self.store.name(), &self.session_id, start).await?;
        let mut permissions = FuturesUnordered::new();
        loop {
            let item = tokio::select! {
                item = stream.next() => item?,
                Some(permission) = permissions.next() => {
                    stream.answer(Answer::Permission(permission)).await?;
                    continue;
                }
            };
            let answer = match item {
                Some(Item::TextDelta(text)) => self.report(Progress::Text(text)).await,
                Some(Item::ReasoningDelta(text)) => self.report(Progress::Reasoning(text)).await,
                Some(Item::Usage(usage)) => self.report(Progress::Usage(usage)).await,
                Some(Item::Retrying(retrying)) => self.report(Progress::Retrying(retrying)).await,
                Some(Item::Warning(warning)) => self.report(Progress::Warning(warning)).await,
                Some(Item::ToolProgress(progress)) => self.report(Progress::Tool(progress)).await,
                Some(Item::ToolSet(tools)) => {
                    Some(Answer::Stored(self.ask(|stored| Progress::ToolSet(tools, stored)).await?))
                }
                Some(Item::Recollection(recollection)) => Some(Answer::Stored(
                    self.ask(|stored| Progress::Recollection(recollection, stored)).await?,
                )),
                Some(Item::ApprovalWanted(wanted)) => {
                    permissions.push(self.seek_permission(Box::new(wanted)).await?);
                    None
                }
                Some(Item::Message(message)) => Some(Answer::Stored(
                    self.ask(|stored| Progress::Message(message, stored)).await?,
                )),
                Some(Item::Compaction(compaction)) => Some(Answer::Stored(
                    self.ask(|stored| Progress::Compaction(compaction, stored)).await?,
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
                        self.ask(|stored| Progress::WindowDone(position, findings, stored)).await?,
                    ))
                }
                Some(Item::Ended(ended)) => return Ok(ended),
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
    ) -> Result<impl Future<Output = Permission> + use<>> {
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
        Ok(async move { answer.await.unwrap_or(denied) })
    }

    /// Passes on something that the worker expects no answer to.
    async fn report(&self, progress: Progress) -> Option<Answer> {
        // The channel closes only as this task is aborted.
        let _ = self.actor.send(progress).await;
        None
    }

    async fn ask<T>(&self, progress: impl FnOnce(oneshot::Sender<T>) -> Progress) -> Result<T> {
        let (reply, answer) = oneshot::channel();
        self.report(progress(reply)).await;
        answer.await.map_err(|_| lost("its owner stopped"))
    }
}
