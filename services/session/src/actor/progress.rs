//! What the actor does with each thing that its attempt reports.

use afterword_kit::{Reason, Result, text::cut};
use afterword_proto::{
    internal::v1::{Ended, Proposal},
    v1::{Author, Delta, RetryWait, watch_response::Item},
};
use tokio::time::Instant;

use super::{Actor, CHECKPOINT_INTERVAL, attempt::Progress};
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
    pub(super) async fn on_progress(&mut self, progress: Progress) -> Result<()> {
        let is_turn = self.state.is_busy();
        match progress {
            Progress::Text(text) => self.add_to_draft(Stream::Text, text),
            Progress::Reasoning(text) => self.add_to_draft(Stream::Reasoning, text),
            Progress::Usage(usage) => self.state.add_usage(usage),
            Progress::Retrying(retrying) => self.feed.publish(Item::RetryWait(RetryWait {
                run_id: self.running_id(),
                wait_ms: retrying.wait_ms,
                cause: retrying.cause,
            })),
            Progress::Message(message, stored) => {
                self.apply(|change| change.add_step(message)).await?;
                let _ = stored.send(());
            }
            Progress::Learn(proposal, verdict) => drop(verdict.send(self.learn(&proposal).await?)),
            Progress::Ended(Ended { error: Some(error), .. }) | Progress::Lost(error)
                if is_turn =>
            {
                self.apply(|change| change.end_turn(Ending::Failed(error))).await?;
            }
            Progress::Ended(Ended { reply, .. }) if is_turn => {
                self.apply(|change| change.end_turn(Ending::Completed(reply.unwrap_or_default())))
                    .await?;
            }
            Progress::Lost(cause) => self.apply(|change| change.lose_review_attempt(cause)).await?,
            Progress::Ended(Ended { error: Some(error), .. }) => {
                self.apply(|change| change.fail_review(error)).await?;
            }
            Progress::Ended(Ended { findings, .. }) if self.state.is_last_pass() => {
                let (findings, run_id) = (findings.unwrap_or_default(), self.running_id());
                self.commit_learning(|change, draft| {
                    let lesson =
                        learning::conclude(draft, &findings, &change.state().session_id, &run_id);
                    change.finish_review(lesson);
                })
                .await?;
            }
            Progress::Ended(Ended { findings, .. }) => {
                self.apply(|change| change.finish_pass(findings.unwrap_or_default())).await?;
            }
        }
        Ok(())
    }

    fn running_id(&self) -> String {
        self.state.running().map(|run| run.run_id.clone()).unwrap_or_default()
    }

    fn add_to_draft(&mut self, stream: Stream, text: String) {
        let Some(turn) = self.state.turn_mut() else { return };
        let (draft, item): (_, fn(Delta) -> Item) = match stream {
            Stream::Text => (&mut turn.draft_text, Item::TextDelta),
            Stream::Reasoning => (&mut turn.draft_reasoning, Item::ReasoningDelta),
        };
        // A provider that does not really stream sends its whole reply as one delta.
        let mut rest = text.as_str();
        while !rest.is_empty() {
            let text = cut(rest, MAX_DELTA_BYTES).to_owned();
            rest = &rest[text.len()..];
            let offset = draft.len() as u64;
            draft.push_str(&text);
            let (run_id, attempt) = (turn.run_id.clone(), turn.attempt);
            self.feed.publish(item(Delta { run_id, attempt, offset, text }));
        }
        self.checkpoint_at.get_or_insert_with(|| Instant::now() + CHECKPOINT_INTERVAL);
    }

    /// A `memory` call in an ordinary turn, which is a changeset of its own.
    async fn learn(&mut self, proposal: &Proposal) -> Result<Result<(), Refusal>> {
        let run_id = self.running_id();
        self.commit_learning(|change, mut draft| {
            let verdict = draft.propose(proposal);
            change.set_changeset(draft.into_changeset(
                Author::Agent,
                &change.state().session_id,
                &run_id,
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
