//! Approvals. Each is kept on its turn's run, and is resolved exactly once: by an answer, or by that turn's end.

use afterword_kit::{text::cut, timestamp};
use afterword_proto::{
    internal::v1::{Grant, RunRecord, event_record::Kind as Event},
    v1::{Approval, ApprovalDecision, ApprovalState, RespondToApprovalResponse, ToolCall},
};

use super::{Change, State};

/// A snapshot has to hold those of all the calls of one reply.
const MAX_ARGUMENT_BYTES: usize = 16 << 10;

/// An approval's id names its run, so that it needs no index of its own.
pub(crate) fn run_of(approval_id: &str) -> &str {
    approval_id.rsplit_once('.').map_or(approval_id, |(run_id, _)| run_id)
}

impl State {
    pub(crate) fn approvals(&self) -> impl Iterator<Item = &Approval> {
        self.active.iter().flat_map(|run| &run.approvals)
    }

    pub(super) fn open_approvals(&self) -> impl Iterator<Item = &Approval> {
        self.approvals().filter(|approval| is_open(approval))
    }
}

impl Change {
    /// Does nothing unless the call is stored, and has no result yet.
    pub(crate) fn request_approval(&mut self, call: ToolCall) {
        let session_id = self.state.session_id().to_owned();
        let Some(turn) =
            self.state.turn_mut().filter(|turn| turn.open_call_ids.contains(&call.call_id))
        else {
            return;
        };
        let approval = Approval {
            approval_id: format!("{}.{}", turn.run_id, turn.approvals.len() + 1),
            run_id: turn.run_id.clone(),
            call_id: call.call_id,
            tool: call.name,
            arguments: cut(&call.arguments, MAX_ARGUMENT_BYTES).to_owned(),
            truncated: call.arguments.len() > MAX_ARGUMENT_BYTES,
            state: ApprovalState::Open.into(),
            decision: ApprovalDecision::Unspecified.into(),
            requested_at: Some(timestamp(self.now)),
            session_id,
        };
        turn.approvals.push(approval.clone());
        self.emit(Event::ApprovalRequested(approval));
        self.checkpoint();
    }

    /// `None` unless the approval is the running turn's. An answer for more than one call also settles
    /// the other open approvals of that tool.
    pub(crate) fn answer(
        &mut self,
        approval_id: &str,
        decision: ApprovalDecision,
    ) -> Option<RespondToApprovalResponse> {
        let find = |state: &State| {
            state.approvals().find(|approval| approval.approval_id == approval_id).cloned()
        };
        let asked = find(&self.state)?;
        let accepted = is_open(&asked);
        if accepted {
            let stands = matches!(decision, ApprovalDecision::Session | ApprovalDecision::Always);
            self.commit.grant =
                stands.then(|| Grant { tool: asked.tool.clone(), decision: decision.into() });
            let mut turn = self.state.active.take()?;
            self.resolve(&mut turn, Some(decision), |open| {
                open.approval_id == approval_id || stands && open.tool == asked.tool
            });
            self.state.active = Some(turn);
            self.checkpoint();
        }
        Some(RespondToApprovalResponse { approval: find(&self.state), accepted })
    }

    /// For a turn that is ending. Returns the calls that are known not to have run.
    pub(super) fn lapse_approvals(&mut self, turn: &mut RunRecord) -> Vec<String> {
        self.resolve(turn, None, |_| true);
        let not_granted = turn.approvals.iter().filter(|approval| !is_granted(approval));
        not_granted.map(|approval| approval.call_id.clone()).collect()
    }

    fn resolve(
        &mut self,
        turn: &mut RunRecord,
        decision: Option<ApprovalDecision>,
        is_meant: impl Fn(&Approval) -> bool,
    ) {
        for approval in
            turn.approvals.iter_mut().filter(|approval| is_open(approval) && is_meant(approval))
        {
            approval.set_state(if decision.is_some() {
                ApprovalState::Answered
            } else {
                ApprovalState::Lapsed
            });
            approval.set_decision(decision.unwrap_or_default());
            (approval.arguments, approval.truncated) = Default::default();
            self.emit(Event::ApprovalResolved(approval.clone()));
        }
    }
}

pub(crate) fn is_open(approval: &Approval) -> bool {
    approval.state() == ApprovalState::Open
}

pub(crate) fn is_granted(approval: &Approval) -> bool {
    match approval.decision() {
        ApprovalDecision::Once | ApprovalDecision::Session | ApprovalDecision::Always => true,
        ApprovalDecision::Deny | ApprovalDecision::Unspecified => false,
    }
}
