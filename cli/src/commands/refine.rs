//! `afterword refine`, of one session or of all that need it; and `afterword curate`.

use afterword_client::{Error, Reason, v1::*};
use afterword_kit::text::{counted, preview};
use anyhow::{Result, anyhow, ensure};
use futures::FutureExt;
use tokio::signal::unix::{SignalKind, signal};

use super::{Remote, require_completed, sessions};
use crate::{args::Refine, output};

pub(super) async fn run(remote: &Remote, args: Refine) -> Result<()> {
    if args.all {
        return all(remote).await;
    }
    let session_id = remote.session_or_latest(args.session).await?;
    let started = start(remote, &session_id, args.focus.unwrap_or_default()).await?;
    let doing = if started.joined { "Joined the review of" } else { "Reviewing" };
    output::note(&format!("{doing} session {session_id}"));

    report(remote, &started.run_id).await
}

pub(super) async fn curate(remote: &Remote) -> Result<()> {
    let request = CurateRequest { profile: remote.profile(), ..Default::default() };
    let started = remote.client.sessions().curate(request).await?.into_inner();
    let doing = if started.joined { "Joined the curation of" } else { "Curating" };
    output::note(&format!("{doing} profile {}", remote.profile));
    report(remote, &started.run_id).await
}

async fn report(remote: &Remote, run_id: &str) -> Result<()> {
    let run = wait(remote, run_id).await?;
    // The summary of a review that failed without saving only repeats its error.
    if remote.output.json || run.state() == RunState::Completed || !run.changeset_id.is_empty() {
        remote.output.item(&run, |run| run.text.clone())?;
    }
    require_completed(&run)
}

/// The server's marks say what is left, so there is nothing to resume from but them.
async fn all(remote: &Remote) -> Result<()> {
    let sessions = unreviewed(remote).await?;
    let bar = output::progress(sessions.len());
    let (mut reviewed, mut failures_in_a_row) = (0, 0);
    // It remembers a Ctrl-C that comes between two reviews, or too late to cancel one.
    let mut interrupts = signal(SignalKind::interrupt())?;
    let stopped =
        |reviewed| anyhow!("stopped after {reviewed} of {}; run it again to go on", sessions.len());
    for session in &sessions {
        ensure!(interrupts.recv().now_or_never().is_none(), stopped(reviewed));
        let session_id = &session.session_id;
        bar.set_message(preview(
            if session.title.is_empty() { session_id } else { &session.title },
            60,
        ));
        let say =
            |text: String| bar.suspend(|| output::note(&format!("Session {session_id}: {text}")));
        let run = match start(remote, session_id, String::new()).await {
            Ok(started) => wait(remote, &started.run_id).await?,
            Err(status) => match Error::from(status.clone()).reason {
                Some(
                    Reason::SessionBusy
                    | Reason::SessionNotFound
                    | Reason::NothingToRefine
                    | Reason::ModelNotConfigured,
                ) => {
                    say(format!("passed over: {}", status.message()));
                    bar.inc(1);
                    continue;
                }
                _ => return Err(status.into()),
            },
        };
        if remote.output.json || !run.changeset_id.is_empty() {
            bar.suspend(|| {
                remote.output.item(&run, |run| format!("Session {session_id}: {}", run.text))
            })?;
        }
        match require_completed(&run) {
            Ok(()) => (reviewed, failures_in_a_row) = (reviewed + 1, 0),
            Err(_) if run.state() == RunState::Cancelled => return Err(stopped(reviewed)),
            Err(error) => {
                say(error.to_string());
                failures_in_a_row += 1;
                ensure!(
                    failures_in_a_row < 3,
                    "three reviews in a row failed; mend the cause, and run it again"
                );
            }
        }
        bar.inc(1);
    }
    bar.finish_and_clear();
    let total = counted(sessions.len(), "session", "sessions");
    ensure!(
        reviewed == sessions.len(),
        "reviewed {reviewed} of {total}; run it again for the rest"
    );
    output::note(&if reviewed == 0 {
        "Every session has been reviewed.".to_owned()
    } else {
        format!("Reviewed {total}.")
    });
    Ok(())
}

/// Oldest first, so that a newer fact comes after the one that it replaces.
async fn unreviewed(remote: &Remote) -> Result<Vec<Session>> {
    let mut sessions = sessions::matching(remote, |session| session.unreviewed).await?;
    sessions.sort_by_key(|session| session.last_message_at.map(|time| (time.seconds, time.nanos)));
    Ok(sessions)
}

async fn start(
    remote: &Remote,
    session_id: &str,
    focus: String,
) -> Result<RefineResponse, tonic::Status> {
    let request = RefineRequest {
        profile: remote.profile(),
        session_id: session_id.to_owned(),
        focus,
        ..Default::default()
    };
    Ok(remote.client.sessions().refine(request).await?.into_inner())
}

async fn wait(remote: &Remote, run_id: &str) -> Result<Run> {
    let request = WaitRunRequest {
        profile: remote.profile(),
        run_id: run_id.to_owned(),
        ..Default::default()
    };
    let wait = async {
        Ok(remote.client.sessions().wait_run(request).await?.into_inner().run.unwrap_or_default())
    };
    remote.attend(run_id, wait).await
}
