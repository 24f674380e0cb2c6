//! What only a Watch can tell: the reply in progress, the queue, the approvals and the running tools.

use crate::v1::{event::Kind, *};

/// The reply in progress.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Draft {
    pub run_id: String,
    pub text: String,
    pub reasoning: String,
}

#[derive(Clone, Debug, Default)]
pub(super) struct Live {
    /// The event after which all this holds.
    pub(super) seq: u64,
    pub(super) draft: Draft,
    pub(super) queue: Vec<RunQueued>,
    pub(super) approvals: Vec<Approval>,
    pub(super) tools: Vec<ToolProgress>,
    pub(super) retry: Option<RetryWait>,
}

impl Live {
    pub(super) fn new(seq: u64, snapshot: Snapshot) -> Self {
        let PartialReply { run_id, text, reasoning, .. } =
            snapshot.partial_reply.unwrap_or_default();
        let draft = Draft { run_id, text, reasoning };
        Self { seq, draft, queue: snapshot.queue, approvals: snapshot.approvals, ..Self::default() }
    }

    pub(super) fn follow(&mut self, kind: &Kind) {
        match kind {
            Kind::RunQueued(run) if run.kind() == RunKind::Turn => self.queue.push(run.clone()),
            Kind::RunStarted(RunStarted { run_id, .. }) => {
                self.queue.retain(|run| run.run_id != *run_id);
                // A turn that starts again writes its reply afresh, also if none of it had been stored.
                if self.draft.run_id == *run_id {
                    self.draft = Draft::default();
                }
            }
            Kind::RunEnded(Run { run_id, .. }) => {
                self.queue.retain(|run| run.run_id != *run_id);
                self.tools.retain(|tool| tool.run_id != *run_id);
                self.retry.take_if(|retry| retry.run_id == *run_id);
            }
            Kind::MessageAdded(message) => {
                if message.role() == Role::Assistant {
                    (self.draft, self.retry) = Default::default();
                }
                for result in message.parts.iter().filter_map(Part::as_tool_result) {
                    self.tools.retain(|tool| tool.call_id != result.call_id);
                }
            }
            Kind::ApprovalRequested(approval) => self.approvals.push(approval.clone()),
            Kind::ApprovalResolved(approval) => {
                self.approvals.retain(|open| open.approval_id != approval.approval_id)
            }
            Kind::RunQueued(_)
            | Kind::HistoryChanged(_)
            | Kind::ReviewSummary(_)
            | Kind::SessionUpdated(_) => {}
        }
    }

    /// Takes what is new in a delta. After one that is missing the draft stands still until its message comes.
    pub(super) fn extend(&mut self, delta: &Delta, part: fn(&mut Draft) -> &mut String) {
        if self.draft.run_id != delta.run_id {
            self.draft = Draft { run_id: delta.run_id.clone(), ..Draft::default() };
        }
        let text = part(&mut self.draft);
        let known =
            usize::try_from(delta.offset).ok().and_then(|offset| text.len().checked_sub(offset));
        text.push_str(known.and_then(|known| delta.text.get(known..)).unwrap_or_default());
        self.retry = None;
    }

    pub(super) fn report(&mut self, progress: ToolProgress) {
        match self.tools.iter_mut().find(|tool| tool.call_id == progress.call_id) {
            Some(tool) => *tool = progress,
            None => self.tools.push(progress),
        }
    }
}
