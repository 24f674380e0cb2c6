//! Approvals. Each is kept on its turn's run, and is resolved exactly once: by an answer, or by that turn's end.

use std::sync::Arc;

use afterword_kit::{Error, Reason, RunId, blob, micros, text::cut, timestamp};
use afterword_proto::{
    internal::v1::{Grant, event_record::Kind as Event},
    v1::{Approval, ApprovalDecision, ApprovalState, RespondToApprovalResponse, RunState},
};

use super::{Change, State};
use crate::{
    options::Patience,
    run::{Run, Turn},
};

const UNANSWERED: &str = "A schedule began this turn, and nobody answered in time.";

/// A snapshot has to hold those of all the calls of one reply.
const MAX_ARGUMENT_BYTES: usize = 16 << 10;

/// An approval's id names its run, so that it needs no index of its own.
pub(crate) fn run_of(approval_id: &str) -> Option<RunId> {
    RunId::parse(approval_id.rsplit_once('.').map_or(approval_id, |(run_id, _)| run_id)).ok()
}

impl Change {
    /// Does nothing unless the call is stored and has no result yet, or if an earlier attempt has asked the same.
    pub(crate) fn request_approval(&mut self, wanted: Approval) {
        let session_id = self.state.session_id().into();
        let Some(turn) =
            self.state.turn_mut().filter(|turn| turn.open_call_ids.contains(&wanted.call_id))
        else {
            return;
        };
        // Without a tool it is whichever question stands. A file may have changed between two attempts.
        let digest =
            blob::id(format!("{}\0{}\0{}", wanted.outside, wanted.summary, wanted.diff).as_bytes());
        let latest = turn.approvals.iter().rposition(|asked| asked.call_id == wanted.call_id);
        if wanted.tool.is_empty()
            || latest.and_then(|place| turn.approval_digests.get(place)) == Some(&digest)
        {
            return;
        }
        turn.approval_digests.push(digest);
        turn.note_progress();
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
            let resolved =
                resolve(&mut self.state.turn_mut()?.approvals, Some(decision), reason, |open| {
                    open.approval_id == approval_id || is_covered(open, granted)
                });
            resolved.into_iter().for_each(|event| self.emit(event));
            self.checkpoint();
        }
        Some(RespondToApprovalResponse { approval: find(&self.state), accepted })
    }

    /// Settles a child's open approvals that a lasting answer to its sibling covers.
    pub(crate) fn heed(&mut self, answered: &Approval) {
        let Some(turn) = self.state.turn_mut() else { return };
        let resolved = resolve(&mut turn.approvals, Some(answered.decision()), "", |open| {
            is_covered(open, &answered.grants)
        });
        if !resolved.is_empty() {
            resolved.into_iter().for_each(|event| self.emit(event));
            self.checkpoint();
        }
    }

    /// Denies what a schedule's turn has waited for too long, so that it can say what it could not do. One that has been
    /// queued for as long behind another's approval fails.
    pub(crate) fn deny_overdue(&mut self, patience: Patience) {
        let now = self.now;
        let is_overdue =
            |open: &Approval| patience.is_overdue(open.requested_at.map_or(0, micros), now);
        if let Some(turn) = self.state.turn_mut().filter(|turn| turn.is_scheduled()) {
            let resolved =
                resolve(&mut turn.approvals, Some(ApprovalDecision::Deny), UNANSWERED, is_overdue);
            return resolved.into_iter().for_each(|event| self.emit(event));
        }
        let is_stuck = self.state.open_approvals().any(is_overdue);
        let gives_up = |turn: &&Arc<Turn>| {
            is_stuck && turn.is_scheduled() && patience.is_overdue(turn.life.created_at, now)
        };
        for run_id in Vec::from_iter(
            self.state.queue.iter().filter(gives_up).map(|turn| turn.life.id.clone()),
        ) {
            let Some(turn) = self.state.take_queued(&run_id) else { continue };
            let why =
                "the session's running turn is waiting for an approval; answer that, or cancel it";
            self.end(
                Run::Turn(turn),
                RunState::Failed,
                Some(Error::new(Reason::SessionBusy, why).into()),
            );
            self.set_unread(true);
        }
    }

    /// Lapses those of calls that have their results all the same.
    pub(super) fn lapse_answered(&mut self) {
        let Some(Turn { approvals, open_call_ids, .. }) = self.state.turn_mut() else { return };
        let resolved = resolve(approvals, None, "", |open| !open_call_ids.contains(&open.call_id));
        resolved.into_iter().for_each(|event| self.emit(event));
    }

    /// For a turn that is ending.
    pub(super) fn lapse_approvals(&mut self, turn: &mut Turn) {
        for approvals in [&mut turn.approvals, &mut std::mem::take(&mut turn.relayed)] {
            resolve(approvals, None, "", |_| true).into_iter().for_each(|event| self.emit(event));
        }
    }
}

impl Turn {
    /// The open calls that are known not to have run, since the user has not allowed them.
    pub(crate) fn unapproved_call_ids(&self) -> Vec<String> {
        let not_granted = self.approvals.iter().filter(|approval| !is_granted(approval));
        let ids = not_granted.map(|approval| approval.call_id.clone());
        ids.filter(|id| self.open_call_ids.contains(id)).collect()
    }
}

/// Closes the open approvals that are meant, and returns the events that say so.
fn resolve(
    approvals: &mut [Approval],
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
    approvals.iter_mut().filter(|open| is_open(open) && is_meant(open)).map(close).collect()
}

fn is_covered(approval: &Approval, granted: &[String]) -> bool {
    !approval.grants.is_empty() && approval.grants.iter().all(|needed| granted.contains(needed))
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
