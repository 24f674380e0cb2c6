//! What the actor does with each thing that an attempt reports.

use afterword_kit::{Reason, Result, RunId};

use afterword_proto::{
    internal::v1::{MessageRecord, Permission, Retrying, Stored},
    v1::{RetryWait, RunKind, ToolProgress, watch_response::Item},
};
use tokio::sync::oneshot;

use super::{
    Actor,
    attempt::{Progress, Report},
};
use crate::plan::{self, Change, Ending};

impl Actor {
    pub(super) async fn on_report(&mut self, report: Report) -> Result<()> {
        let Report { run_id, kind, progress, .. } = report;
        match (progress, kind) {
            (Progress::Usage(usage), _) => self.state.add_usage(&run_id, usage),
            (Progress::Warning(warning), _) => self.state.add_warning(&run_id, warning),
            (Progress::Retrying(Retrying { wait_ms, cause, fallback_model }), _) => {
                self.feed.publish(Item::RetryWait(RetryWait {
                    run_id: run_id.into(),
                    wait_ms,
                    cause,
                    fallback_model,
                }));
            }
            (Progress::HandedBack, _) => self.apply(Change::park_turn).await?,
            (Progress::Lost(cause), RunKind::Turn) if self.node.hands_turns_on() => {
                self.apply(|change| change.lose_turn_attempt(Ending::Failed(cause))).await?
            }
            (Progress::Stalled(cause), _) => {
                let patience = self.node.options.patience;
                self.apply(|change| change.stall_turn(patience, Ending::Failed(cause))).await?
            }
            (Progress::Granted(answered), _) => self.apply(|change| change.heed(&answered)).await?,
            (Progress::Orphaned, _) => self.end_run(&run_id, kind, Ending::Cancelled).await?,
            (Progress::Lost(cause), RunKind::Review | RunKind::Curation) => {
                self.apply(|change| change.lose_review_attempt(cause)).await?
            }
            (Progress::Ended(ended), RunKind::Review | RunKind::Curation) => {
                if let Some(error) = ended.error {
                    self.apply(|change| change.fail_review(error)).await?;
                }
            }
            (Progress::PassDone(lesson, landed), RunKind::Review | RunKind::Curation) => {
                match self.state.is_last_pass() {
                    true => self.learn(|change| change.finish_review(*lesson), landed).await?,
                    false => self.apply(Change::finish_pass).await?,
                }
            }
            (
                Progress::WindowDone(position, findings, stored),
                RunKind::Review | RunKind::Curation,
            ) => {
                self.apply(|change| change.finish_window(position, findings)).await?;
                let _ = stored.send(self.stored(Vec::new()));
            }
            (Progress::Lost(cause), _) => {
                self.end_run(&run_id, kind, Ending::Failed(cause)).await?
            }
            (Progress::Ended(ended), _) => self.end_run(&run_id, kind, (*ended).into()).await?,

            (Progress::Streamed(streamed), RunKind::Turn) => {
                self.unstored.show(&streamed, &mut self.state, &mut self.feed)
            }
            (Progress::Message(message, stored), RunKind::Turn) => {
                let mut change = self.change();
                change.add_step(message);
                let messages = change.messages().to_vec();
                self.commit(change).await?;
                let _ = stored.send(self.stored(messages));
            }
            (Progress::Compaction(compaction, stored), RunKind::Turn) => {
                self.apply(|change| change.add_compaction(compaction)).await?;
                let _ = stored.send(self.stored(Vec::new()));
            }
            (Progress::Recollection(recollection, stored), RunKind::Turn) => {
                self.apply(|change| change.recollect(recollection)).await?;
                let _ = stored.send(self.stored(Vec::new()));
            }
            (Progress::Learn(learned, sources, landed), RunKind::Turn) => {
                self.learn(|change| change.learn(*learned, sources), landed).await?
            }
            (Progress::Learn(settled, _, landed), RunKind::Check) => {
                self.learn(|change| change.settle(*settled), landed).await?
            }
            (Progress::ToolSet(tools, stored), RunKind::Turn) => {
                match tools.tools.is_empty() {
                    true => self.state.freeze_no_tools(),
                    false => self.apply(|change| change.freeze_tools(&tools)).await?,
                }
                let _ = stored.send(self.stored(Vec::new()));
            }
            (Progress::ApprovalWanted(wanted, permission), RunKind::Turn) => {
                self.permissions.push((wanted.call_id.clone(), permission));
                self.apply(|change| change.request_approval(*wanted)).await?;
                self.pass_on_answers();
            }
            (Progress::Delegation { call_id, task, made }, RunKind::Turn) => {
                let mut change = self.change();
                let mut child = change.delegate(call_id, task);
                if !change.is_empty() {
                    // A new child takes its places as it is loaded, and is then refused none.
                    let (quotas, profile) = (&self.node.quotas, self.store.name());
                    match quotas
                        .runs
                        .take_one(profile)
                        .and(quotas.live_sessions.take_one(profile))
                        .map(drop)
                    {
                        Ok(()) => self.commit(change).await?,
                        Err(full) => child = Err(full),
                    }
                }
                let _ = made.send(child);
            }
            (Progress::Child(child, approvals), RunKind::Turn) => {
                self.apply(|change| change.follow_child(&child, approvals)).await?
            }
            (Progress::Tool(progress), RunKind::Turn) => {
                let progress = ToolProgress { run_id: run_id.into(), ..progress };
                self.feed.publish(Item::ToolProgress(progress))
            }
            // Only a turn writes to the conversation, whatever a worker sends.
            (
                Progress::Streamed(_)
                | Progress::Message(..)
                | Progress::Compaction(..)
                | Progress::Learn(..)
                | Progress::ToolSet(..)
                | Progress::Recollection(..)
                | Progress::ApprovalWanted(..)
                | Progress::Tool(_)
                | Progress::Delegation { .. }
                | Progress::Child(..)
                | Progress::WindowDone(..)
                | Progress::PassDone(..),
                _,
            ) => {}
        }
        Ok(())
    }

    /// Tells the turn of each approval that the stored state no longer has open.
    pub(super) fn pass_on_answers(&mut self) {
        for (call_id, permission) in std::mem::take(&mut self.permissions) {
            match self.state.approvals().rfind(|approval| approval.call_id == call_id) {
                Some(approval) if plan::is_open(approval) => {
                    self.permissions.push((call_id, permission))
                }
                approval => {
                    let reason =
                        approval.map(|approval| approval.reason.clone()).unwrap_or_default();
                    let _ = permission.send(Permission {
                        call_id,
                        granted: approval.is_some_and(plan::is_granted),
                        reason,
                    });
                }
            }
        }
    }

    fn stored(&self, messages: Vec<MessageRecord>) -> Stored {
        Stored { messages, knowledge_snapshot: self.state.knowledge_snapshot() }
    }

    async fn end_run(&mut self, run_id: &RunId, kind: RunKind, ending: Ending) -> Result<()> {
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

    /// Commits what was decided off the actor. If its items have changed since, whoever decided is told so.
    async fn learn(
        &mut self,
        plan: impl FnOnce(&mut Change),
        landed: oneshot::Sender<Result<()>>,
    ) -> Result<()> {
        match self.apply(plan).await {
            Err(error) if error.reason != Reason::KnowledgeConflict => return Err(error),
            outcome => drop(landed.send(outcome)),
        }
        Ok(())
    }
}
