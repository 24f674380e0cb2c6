//! What the actor does with each thing that an attempt reports.

use afterword_kit::{Reason, Result, text::cut};
use afterword_proto::{
    internal::v1::{Ended, Proposal},
    v1::{Author, Delta, RetryWait, RunKind, watch_response::Item},
};
use tokio::time::Instant;

use super::{
    Actor, CHECKPOINT_INTERVAL,
    attempt::{Progress, Report},
};
use crate::{
    learning::{self, CONFLICT_BACKOFF, Draft, Refusal},
    plan::{Change, Ending},
};

const MAX_DELTA_BYTES: usize = 1 << 20;

enum Stream {
    Text,
    Reasoning,
}

impl Actor {
    pub(super) async fn on_report(&mut self, report: Report) -> Result<()> {
        let Report { run_id, kind, progress } = report;
        match (progress, kind) {
            (Progress::Usage(usage), _) => self.state.add_usage(&run_id, usage),
            (Progress::Retrying(retrying), _) => {
                let (wait_ms, cause) = (retrying.wait_ms, retrying.cause);
                self.feed.publish(Item::RetryWait(RetryWait { run_id, wait_ms, cause }));
            }
            (Progress::Lost(cause), RunKind::Review) => {
                self.apply(|change| change.lose_review_attempt(cause)).await?
            }
            (Progress::Ended(ended), RunKind::Review) => self.end_pass(&run_id, *ended).await?,
            (Progress::Lost(cause), _) => {
                self.end_run(&run_id, kind, Ending::Failed(cause)).await?
            }
            (Progress::Ended(ended), _) => self.end_run(&run_id, kind, (*ended).into()).await?,

            (Progress::Text(text), RunKind::Turn) => self.add_to_draft(Stream::Text, &text),
            (Progress::Reasoning(text), RunKind::Turn) => {
                self.add_to_draft(Stream::Reasoning, &text)
            }
            (Progress::Message(message, stored), RunKind::Turn) => {
                let mut change = self.change();
                change.add_step(message);
                let added = change.messages().to_vec();
                self.commit(change).await?;
                let _ = stored.send(added);
            }
            (Progress::Compaction(compaction, stored), RunKind::Turn) => {
                self.apply(|change| change.add_compaction(compaction)).await?;
                let _ = stored.send(Vec::new());
            }
            (Progress::Learn(proposal, verdict), RunKind::Turn) => {
                let _ = verdict.send(self.learn(&run_id, &proposal).await?);
            }
            // Only a turn writes to the conversation, whatever a worker sends.
            (
                Progress::Text(_)
                | Progress::Reasoning(_)
                | Progress::Message(..)
                | Progress::Compaction(..)
                | Progress::Learn(..),
                _,
            ) => {}
        }
        Ok(())
    }

    async fn end_run(&mut self, run_id: &str, kind: RunKind, ending: Ending) -> Result<()> {
        let wants_title = self.node.options.auto_title
            && self.grace_ends_at.is_none()
            && matches!((kind, &ending), (RunKind::Turn, Ending::Completed(_)));
        self.apply(|change| {
            match kind {
                RunKind::Turn | RunKind::Compaction => change.end_active(ending),
                _ => change.end_side_run(run_id, ending),
            }
            if wants_title {
                change.request_title();
            }
        })
        .await
    }

    async fn end_pass(&mut self, run_id: &str, ended: Ended) -> Result<()> {
        let findings = ended.findings.unwrap_or_default();
        match ended.error {
            Some(error) => self.apply(|change| change.fail_review(error)).await,
            None if !self.state.is_last_pass() => {
                self.apply(|change| change.finish_pass(findings)).await
            }
            None => {
                self.commit_learning(|change, draft| {
                    let lesson =
                        learning::conclude(draft, &findings, change.state().session_id(), run_id);
                    change.finish_review(lesson);
                })
                .await
            }
        }
    }

    fn add_to_draft(&mut self, stream: Stream, mut text: &str) {
        let Some(turn) = self.state.turn_mut() else { return };
        let (draft, item): (_, fn(Delta) -> Item) = match stream {
            Stream::Text => (&mut turn.draft_text, Item::TextDelta),
            Stream::Reasoning => (&mut turn.draft_reasoning, Item::ReasoningDelta),
        };
        // A provider that does not really stream sends its whole reply as one delta.
        while !text.is_empty() {
            let piece = cut(text, MAX_DELTA_BYTES);
            let (run_id, attempt, offset) = (turn.run_id.clone(), turn.attempt, draft.len() as u64);
            self.feed.publish(item(Delta { run_id, attempt, offset, text: piece.to_owned() }));
            draft.push_str(piece);
            text = &text[piece.len()..];
        }
        self.checkpoint_at.get_or_insert_with(|| Instant::now() + CHECKPOINT_INTERVAL);
    }

    /// A `memory` call in an ordinary turn, which is a changeset of its own.
    async fn learn(&mut self, run_id: &str, proposal: &Proposal) -> Result<Result<(), Refusal>> {
        self.commit_learning(|change, mut draft| {
            let verdict = draft.propose(proposal);
            change.set_changeset(draft.into_changeset(
                Author::Agent,
                change.state().session_id(),
                run_id,
            ));
            verdict
        })
        .await
    }

    /// Plans on the profile's current knowledge, and plans again if that changes before the commit.
    async fn commit_learning<T>(&mut self, plan: impl Fn(&mut Change, Draft) -> T) -> Result<T> {
        let mut pauses = backon::BackoffBuilder::build(CONFLICT_BACKOFF);
        loop {
            let draft = learning::draft(&self.store).await?;
            let mut change = self.change();
            let value = plan(&mut change, draft);
            match (self.commit(change).await, pauses.next()) {
                (Err(error), Some(pause)) if error.reason == Reason::KnowledgeConflict => {
                    tokio::time::sleep(pause).await;
                }
                (outcome, _) => return outcome.map(|()| value),
            }
        }
    }
}
