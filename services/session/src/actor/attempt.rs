//! One attempt at a run: a task that holds the stream to the worker, and reports to the actor.
//!
//! Whatever may be slow, finding a worker or searching for a quote, happens here, so that the actor
//! is always free to take a Submit or a Cancel.

use std::{
    sync::Arc,
    task::{Context, Poll},
};

use afterword_kit::{Error, Reason, Result, describe};
use afterword_proto::{
    internal::v1::{
        Ended, Findings, MessageRecord, NewMessage, Proposal, Retrying, RunRecord, Start, Stored,
        Verdict, attempt_request::Item as Answer, attempt_response::Item, start, verdict::Outcome,
    },
    v1::{Compaction, Part, RunError, RunKind, Usage},
};
use tokio::sync::{mpsc, oneshot};
use tokio_util::task::AbortOnDropHandle;
use tracing::Instrument;

use crate::{
    learning::{self, Draft, Refusal},
    node::Node,
    plan::State,
    store::ProfileStore,
};

pub(super) enum Progress {
    Text(String),
    Reasoning(String),
    Usage(Usage),
    Retrying(Retrying),
    /// Each is answered once it is on disk, with the rows that were added.
    Message(NewMessage, oneshot::Sender<Vec<MessageRecord>>),
    Compaction(Compaction, oneshot::Sender<Vec<MessageRecord>>),
    /// A turn's proposal, with its evidence found.
    Learn(Proposal, oneshot::Sender<Result<(), Refusal>>),
    /// A review's findings include those of its earlier passes.
    Ended(Box<Ended>),
    /// No worker took the attempt, or the one that did is gone.
    Lost(RunError),
}

/// Progress, and which run made it.
pub(super) struct Report {
    pub(super) run_id: String,
    pub(super) kind: RunKind,
    pub(super) progress: Progress,
}

/// Dropping it cancels the attempt, without waiting for the worker.
pub(super) struct Attempt {
    run_id: String,
    kind: RunKind,
    attempt: u32,
    progress: mpsc::Receiver<Progress>,
    _task: AbortOnDropHandle<()>,
}

impl Attempt {
    pub(super) fn start(
        node: &Arc<Node>,
        store: &ProfileStore,
        state: &State,
        run: &RunRecord,
    ) -> Self {
        let is_review = run.kind() == RunKind::Review;
        let focus = || run.focuses.get(run.passes_done as usize).cloned().unwrap_or_default();
        let task = match run.kind() {
            RunKind::Turn | RunKind::Unspecified => start::Task::Turn(start::Turn { moa: run.moa }),
            RunKind::Review => start::Task::Review(start::Review { focus: focus() }),
            RunKind::Compaction => start::Task::Compact(start::Compact { focus: focus() }),
            RunKind::Background | RunKind::Aside | RunKind::Title => {
                start::Task::Side(start::Side {
                    kind: run.kind,
                    text: Part::joined_text(&run.prompt),
                })
            }
        };
        let start = Start {
            profile: store.name().to_string(),
            session_id: state.session_id().to_owned(),
            run_id: run.run_id.clone(),
            head: Some((&state.head).into()),
            knowledge_snapshot: state.knowledge_snapshot(),
            policy: Some(state.policy()),
            task: Some(task),
        };
        let (actor, progress) = mpsc::channel(16);
        let driver = Driver {
            store: store.clone(),
            session_id: state.session_id().to_owned(),
            actor,
            review: is_review.then(|| Review {
                findings: run.findings.clone().unwrap_or_default(),
                draft: None,
            }),
        };
        let span = tracing::info_span!("attempt", run = run.run_id, attempt = run.attempt);
        let task = tokio::spawn(driver.run(Arc::clone(node), start).instrument(span));
        Self {
            run_id: run.run_id.clone(),
            kind: run.kind(),
            attempt: run.attempt,
            progress,
            _task: AbortOnDropHandle::new(task),
        }
    }

    pub(super) fn is_for(&self, run: &RunRecord) -> bool {
        (&self.run_id, self.attempt) == (&run.run_id, run.attempt)
    }

    pub(super) fn poll_report(&mut self, context: &mut Context<'_>) -> Poll<Report> {
        self.progress.poll_recv(context).map(|progress| Report {
            run_id: self.run_id.clone(),
            kind: self.kind,
            progress: progress
                .unwrap_or_else(|| Progress::Lost(lost("its stream was dropped").into())),
        })
    }
}

struct Driver {
    store: ProfileStore,
    session_id: String,
    actor: mpsc::Sender<Progress>,
    review: Option<Review>,
}

struct Review {
    findings: Findings,
    /// The knowledge as the accepted proposals would leave it. Read when the first one comes.
    draft: Option<Draft>,
}

impl Driver {
    async fn run(mut self, node: Arc<Node>, start: Start) {
        let last = match self.drive(&node, start).await {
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

    async fn drive(&mut self, node: &Node, start: Start) -> Result<Ended> {
        let mut stream = node.workers.start(start).await?;
        loop {
            let response = stream.up.message().await.map_err(|status| lost(&describe(&status)))?;
            let answer = match response.ok_or_else(|| lost("it stopped"))?.item {
                Some(Item::TextDelta(text)) => self.report(Progress::Text(text)).await,
                Some(Item::ReasoningDelta(text)) => self.report(Progress::Reasoning(text)).await,
                Some(Item::Usage(usage)) => self.report(Progress::Usage(usage)).await,
                Some(Item::Retrying(retrying)) => self.report(Progress::Retrying(retrying)).await,
                Some(Item::Message(message)) => {
                    let messages = self.ask(|stored| Progress::Message(message, stored)).await?;
                    Some(Answer::Stored(Stored { messages }))
                }
                Some(Item::Compaction(compaction)) => {
                    let messages =
                        self.ask(|stored| Progress::Compaction(compaction, stored)).await?;
                    Some(Answer::Stored(Stored { messages }))
                }
                Some(Item::Proposal(proposal)) => {
                    Some(Answer::Verdict(Verdict { outcome: Some(self.judge(proposal).await?) }))
                }
                Some(Item::Ended(ended)) => return Ok(self.with_findings(ended)),
                // From a newer worker.
                None => None,
            };
            if let Some(answer) = answer {
                stream.down.send(answer).await.map_err(|_| lost("it stopped listening"))?;
            }
        }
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

    async fn judge(&mut self, proposal: Proposal) -> Result<Outcome> {
        let verdict = match learning::ground(&self.store, &self.session_id, proposal).await? {
            Ok(proposal) => {
                let memory_id = proposal.memory_id.clone();
                let verdict = match &mut self.review {
                    Some(review) => review.hold(&self.store, proposal).await?,
                    None => self.ask(|verdict| Progress::Learn(proposal, verdict)).await?,
                };
                verdict.map(|()| memory_id)
            }
            Err(refusal) => Err(refusal),
        };
        if let (Err(refusal), Some(review)) = (&verdict, &mut self.review) {
            *review.findings.refusals.entry(refusal.label().to_owned()).or_default() += 1;
        }
        Ok(verdict.map_or_else(|refusal| Outcome::Refused(refusal.to_string()), Outcome::Accepted))
    }

    /// The worker may add its own refusals to a review's findings, but no proposal that was not judged.
    fn with_findings(&mut self, ended: Ended) -> Ended {
        let reported = ended.findings.unwrap_or_default();
        let findings = self.review.take().map(|Review { mut findings, .. }| {
            findings.budget_spent |= reported.budget_spent;
            for (why, count) in reported.refusals {
                *findings.refusals.entry(why).or_default() += count;
            }
            findings
        });
        Ended { findings, ..ended }
    }
}

impl Review {
    /// Keeps a proposal for the review's changeset, if it stands beside those kept before.
    async fn hold(
        &mut self,
        store: &ProfileStore,
        proposal: Proposal,
    ) -> Result<Result<(), Refusal>> {
        let draft = match &mut self.draft {
            Some(draft) => draft,
            unread @ None => {
                let draft = unread.insert(learning::draft(store).await?);
                // One that no longer stands is reported when the review ends.
                self.findings.proposals.iter().for_each(|earlier| drop(draft.propose(earlier)));
                draft
            }
        };
        Ok(draft.propose(&proposal).map(|()| self.findings.proposals.push(proposal)))
    }
}

fn lost(how: &str) -> Error {
    Error::new(
        Reason::WorkerLost,
        format!("the worker was lost ({how}); see its log, and try again"),
    )
}
