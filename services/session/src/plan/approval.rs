//! Approvals. Each is kept on its turn's run, and is resolved exactly once: by an answer, or by that turn's end.

use afterword_kit::{RunId, text::cut, timestamp};
use afterword_proto::{
    internal::v1::{Grant, event_record::Kind as Event},
    v1::{Approval, ApprovalDecision, ApprovalState, RespondToApprovalResponse},
};

use super::{Change, State};
use crate::run::Turn;

/// A snapshot has to hold those of all the calls of one reply.
const MAX_ARGUMENT_BYTES: usize = 16 << 10;

/// An approval's id names its run, so that it needs no index of its own.
pub(crate) fn run_of(approval_id: &str) -> Option<RunId> {
    RunId::parse(approval_id.rsplit_once('.').map_or(approval_id, |(run_id, _)| run_id)).ok()
}

impl Change {
    /// Does nothing unless the call is stored, and has no result yet.
    pub(crate) fn request_approval(&mut self, wanted: Approval) {
        let session_id = self.state.session_id().into();
        let Some(turn) =
            self.state.turn_mut().filter(|turn| turn.open_call_ids.contains(&wanted.call_id))
        else {
            return;
        };
        let approval = Approval {
            approval_id: format!("{}.{}", turn.life.id, turn.approvals.len() + 1),
            run_id: turn.life.id.to_string(),
            arguments: cut(&wanted.arguments, MAX_ARGUMENT_BYTES).to_owned(),
            diff: cut(&wanted.diff, MAX_ARGUMENT_BYTES).to_owned(),
            truncated: wanted.arguments.len().max(wanted.diff.len()) > MAX_ARGUMENT_BYTES,
            state: ApprovalState::Open.into(),
            decision: ApprovalDecision::Unspecified.into(),
            requested_at: Some(timestamp(self.now)),
            session_id,
            ..wanted
        };
        turn.approvals.push(approval.clone());
        self.emit(Event::ApprovalRequested(approval));
        self.checkpoint();
    }

    /// `None` unless the approval is the running turn's. An answer for more than one call also settles
    /// the other open approvals that it covers.
    pub(crate) fn answer(
        &mut self,
        approval_id: &str,
        decision: ApprovalDecision,
        reason: &str,
    ) -> Option<RespondToApprovalResponse> {
        let find = |state: &State| {
            state.approvals().find(|approval| approval.approval_id == approval_id).cloned()
        };
        let asked = find(&self.state)?;
        let accepted = is_open(&asked);
        if accepted {
            let would_stand =
                matches!(decision, ApprovalDecision::Session | ApprovalDecision::Always);
            let decision = if would_stand && asked.grants.is_empty() {
                ApprovalDecision::Once
            } else {
                decision
            };
            let granted = if would_stand { &asked.grants[..] } else { &[] };
            self.commit.grants = granted
                .iter()
                .map(|tool| Grant { tool: tool.clone(), decision: decision.into() })
                .collect();
            let resolved = resolve(self.state.turn_mut()?, Some(decision), reason, |open| {
                open.approval_id == approval_id
                    || !open.grants.is_empty()
                        && open.grants.iter().all(|needed| granted.contains(needed))
            });
            resolved.into_iter().for_each(|event| self.emit(event));
            self.checkpoint();
        }
        Some(RespondToApprovalResponse { approval: find(&self.state), accepted })
    }

    /// For a turn that is ending. Returns the calls that are known not to have run.
    pub(super) fn lapse_approvals(&mut self, turn: &mut Turn) -> Vec<String> {
        resolve(turn, None, "", |_| true).into_iter().for_each(|event| self.emit(event));
        let not_granted = turn.approvals.iter().filter(|approval| !is_granted(approval));
        not_granted.map(|approval| approval.call_id.clone()).collect()
    }
}

/// Closes the open approvals that are meant, and returns the events that say so.
fn resolve(
    turn: &mut Turn,
    decision: Option<ApprovalDecision>,
    reason: &str,
    is_meant: impl Fn(&Approval) -> bool,
) -> Vec<Event> {
    let state = if decision.is_some() { ApprovalState::Answered } else { ApprovalState::Lapsed };
    let close = |approval: &mut Approval| {
        approval.set_state(state);
        approval.set_decision(decision.unwrap_or(ApprovalDecision::Unspecified));
        (approval.arguments, approval.summary, approval.diff, approval.truncated) =
            Default::default();
        reason.clone_into(&mut approval.reason);
        Event::ApprovalResolved(approval.clone())
    };
    turn.approvals.iter_mut().filter(|open| is_open(open) && is_meant(open)).map(close).collect()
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
