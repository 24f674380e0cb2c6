//! Answering approvals: by command, or at the terminal while `ask` waits.

use std::{
    collections::VecDeque,
    future::pending,
    io::{self, IsTerminal},
    time::Duration,
};

use afterword_client::{
    v1::{watch_response::Item, *},
    wording::{answer, call, choices, indented, outcome},
};
use anyhow::{Result, bail};
use rustix::termios::{QueueSelector, tcflush};
use tokio::{
    sync::mpsc,
    time::{Instant, sleep_until},
};

use super::{Remote, sessions};
use crate::{
    args::{Answers, Approve, Deny, Extent},
    failure::Failure,
    output,
};

pub(super) async fn list(remote: &Remote) -> Result<()> {
    let waiting =
        sessions::matching(remote, |session| session.status() == SessionStatus::Waiting).await?;
    if waiting.is_empty() {
        output::note("No tool call is waiting.");
    }
    for Session { session_id, .. } in waiting {
        let request = WatchRequest { profile: remote.profile(), session_id, after_seq: None };
        let first = remote.client.sessions().watch(request).await?.into_inner().message().await?;
        let Some(WatchResponse { item: Some(Item::Snapshot(snapshot)) }) = first else { continue };
        for approval in &snapshot.approvals {
            remote.output.item(approval, |approval| {
                let Approval { approval_id, session_id, .. } = approval;
                format!("{approval_id}  in session {session_id}\n    {}", indented(&call(approval)))
            })?;
        }
    }
    Ok(())
}

pub(super) async fn approve(remote: &Remote, args: Approve) -> Result<()> {
    let decision = match args.extent {
        Extent::Once => ApprovalDecision::Once,
        Extent::Session => ApprovalDecision::Session,
        Extent::Always => ApprovalDecision::Always,
    };
    decide(remote, args.approval, decision, "").await
}

pub(super) async fn deny(remote: &Remote, args: Deny) -> Result<()> {
    decide(remote, args.approval, ApprovalDecision::Deny, &args.reason.unwrap_or_default()).await
}

async fn decide(
    remote: &Remote,
    approval_id: String,
    decision: ApprovalDecision,
    reason: &str,
) -> Result<()> {
    let answer = respond(remote, approval_id, decision, reason).await?;
    let approval = answer.approval.unwrap_or_default();
    if !answer.accepted {
        bail!(Failure::Conflict(format!("too late: {} was {}", approval.tool, outcome(&approval))));
    }
    remote.output.item(&approval, |approval| format!("{} is {}.", approval.tool, outcome(approval)))
}

async fn respond(
    remote: &Remote,
    approval_id: String,
    decision: ApprovalDecision,
    reason: &str,
) -> Result<RespondToApprovalResponse> {
    let request = RespondToApprovalRequest {
        profile: remote.profile(),
        approval_id,
        decision: decision.into(),
        reason: reason.to_owned(),
        ..Default::default()
    };
    Ok(remote.client.sessions().respond_to_approval(request).await?.into_inner())
}

/// Puts a session's open approvals to whoever is at the terminal, one at a time, unless the flags answer them.
pub(super) struct Questions<'a> {
    remote: &'a Remote,
    /// The flags answer only for this one.
    run_id: &'a str,
    answers: Answers,
    /// Without a terminal, when the first open one is given up on.
    deadline: Option<Instant>,
    /// The first is the one on the screen.
    open: VecDeque<Approval>,
    /// From the first question on, if there is a terminal.
    typed: Option<mpsc::Receiver<String>>,
}

impl<'a> Questions<'a> {
    pub(super) fn new(remote: &'a Remote, run_id: &'a str, answers: Answers) -> Self {
        Self { remote, run_id, answers, deadline: None, open: VecDeque::new(), typed: None }
    }

    pub(super) async fn requested(&mut self, approval: Approval) -> Result<()> {
        if self.open.iter().any(|open| open.approval_id == approval.approval_id) {
            return Ok(());
        }
        if approval.run_id == self.run_id && is_allowed(&approval, &self.answers.allow) {
            return respond(self.remote, approval.approval_id, ApprovalDecision::Once, "")
                .await
                .map(drop);
        }
        if !io::stdin().is_terminal() {
            let (id, profile) = (&approval.approval_id, &self.remote.profile);
            output::note(&format!("[waiting for approval: {}]", call(&approval)));
            output::note(&format!(
                "[answer with `afterword approve {id} --profile {profile}`, or with `deny`]"
            ));
        }
        self.open.push_back(approval);
        if self.open.len() == 1 {
            self.ask();
        }
        Ok(())
    }

    pub(super) fn resolved(&mut self, approval: &Approval) {
        let Some(place) =
            self.open.iter().position(|open| open.approval_id == approval.approval_id)
        else {
            return;
        };
        self.open.remove(place);
        output::note(&format!("[{} {}]", approval.tool, outcome(approval)));
        if place == 0 {
            self.ask();
        }
    }

    /// The next line that is typed, or `None` when the time for an answer is up.
    pub(super) async fn next_answer(&mut self) -> Option<String> {
        if let Some(deadline) = self.deadline {
            sleep_until(deadline).await;
            return None;
        }
        match &mut self.typed {
            Some(typed) => typed.recv().await.or_else(|| self.typed.take().and(None)),
            None => pending().await,
        }
    }

    pub(super) async fn answer(&mut self, line: Option<String>) -> Result<()> {
        let Some(approval) = self.open.front() else { return Ok(()) };
        let (decision, reason) = match (&line, self.deadline.take()) {
            (Some(line), _) if let Some(typed) = answer(line) => typed,
            (Some(_), _) => {
                self.ask();
                return Ok(());
            }
            (None, None) => return Ok(()),
            (None, Some(_)) if approval.run_id == self.run_id => (ApprovalDecision::Deny, "nobody was there to approve it."),
            (None, Some(_)) => bail!(Failure::Conflict("an earlier turn waits for an approval. Your message is stored, and will be answered after that one".into())),
        };
        let answered = respond(self.remote, approval.approval_id.clone(), decision, reason).await;
        let refusal =
            answered.as_ref().err().and_then(|error| error.downcast_ref::<tonic::Status>());
        let Some(status) = refusal.filter(|status| status.code() == tonic::Code::PermissionDenied)
        else {
            return answered.map(drop);
        };
        output::note(&format!("[{}]", status.message()));
        self.ask();
        Ok(())
    }

    fn ask(&mut self) {
        let patience = Duration::from_secs(self.answers.approval_timeout.into());
        self.deadline = self
            .open
            .front()
            .filter(|_| !io::stdin().is_terminal())
            .map(|_| Instant::now() + patience);
        let Some(approval) = self.open.front().filter(|_| self.deadline.is_none()) else { return };
        // What was typed before the question is no answer to it.
        let _ = tcflush(io::stdin(), QueueSelector::IFlush);
        let typed = self.typed.get_or_insert_with(read_lines);
        while typed.try_recv().is_ok() {}
        output::note(&format!(
            "Run {}{}?\n  {}",
            call(approval),
            if approval.diff.is_empty() { "" } else { "\n" },
            choices(approval)
        ));
    }
}

/// A file that may hold secrets has no grants, and so is not allowed by its tool's name.
fn is_allowed(approval: &Approval, allowed: &[String]) -> bool {
    let has = |name: &str| allowed.iter().any(|given| given == name);
    let begins = |grant: &str| {
        allowed.iter().any(|given| format!("{grant} ").starts_with(&format!("shell:{given} ")))
    };
    let is_covered = !approval.grants.is_empty()
        && approval.grants.iter().all(|grant| has(grant) || begins(grant));
    !approval.outside
        && (is_covered || approval.tool == "shell" && (has("shell") || has(&approval.summary)))
}

/// On a thread of its own, which does not keep the process from ending.
fn read_lines() -> mpsc::Receiver<String> {
    let (lines, typed) = mpsc::channel(16);
    std::thread::spawn(move || {
        if io::stdin().lines().map_while(Result::ok).all(|line| lines.blocking_send(line).is_ok()) {
            output::note(
                "[the input is closed; answer with `afterword approvals` and `approve`, or cancel with Ctrl-C]",
            );
        }
    });
    typed
}
