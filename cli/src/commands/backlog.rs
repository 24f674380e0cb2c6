//! `afterword refine --all`. The server's marks say what is left, so there is nothing to resume from but them.

use std::collections::BTreeSet;

use afterword_client::{Error, Reason, v1::*};
use afterword_kit::{
    micros,
    text::{counted, preview},
};
use anyhow::{Result, bail, ensure};
use futures::{FutureExt, StreamExt, stream::FuturesUnordered};
use indicatif::{HumanCount, ProgressBar};
use serde_json::json;
use tokio::signal::unix::{SignalKind, signal};

use super::{Remote, refine, require_completed, sessions};
use crate::{args::Backlog, failure::Failure, output};

const USUAL_JOBS: u32 = 4;
/// Of so many sessions, spread over the backlog, the messages are read for the estimate.
const SAMPLE: usize = 100;
const BYTES_PER_TOKEN: u64 = 3;
/// What the instructions and the small questions come to for each of the user's messages, on the held-out conversations.
const TOKENS_PER_PROMPT: u64 = 4500;

pub(super) async fn refine(remote: &Remote, args: Backlog) -> Result<()> {
    let sessions = unreviewed(remote, &args).await?;
    let total = counted(sessions.len(), "session", "sessions");
    if sessions.is_empty() {
        let is_narrowed = args.since.is_some() || args.source.is_some() || args.project.is_some();
        output::note(match is_narrowed {
            true => "No such session has unreviewed messages.",
            false => "Every session has been reviewed.",
        });
        return Ok(());
    }
    let jobs = match args.jobs {
        Some(jobs) => jobs,
        None => jobs(remote).await?,
    };
    let tokens = expected_tokens(remote, &sessions).await?;
    if args.dry_run && remote.output.json {
        return output::line(&json!({"sessions": sessions.len(), "tokens": tokens}).to_string());
    }
    let at_once = if jobs > 1 { format!(", {jobs} at a time") } else { String::new() };
    output::note(&format!("{total} to review{at_once}: about {} tokens.", HumanCount(tokens)));
    if args.dry_run {
        return Ok(());
    }
    let Tally { reviewed, changesets, .. } = review_all(remote, &sessions, jobs as usize).await?;
    // Reviews that run side by side cannot see what the others learn.
    if jobs > 1
        && changesets > 1
        && let Err(error) = refine::curate(remote).await
    {
        output::note(&format!(
            "warning: {error}; `afterword curate` compares what these reviews learned"
        ));
    }
    ensure!(
        reviewed == sessions.len(),
        "reviewed {reviewed} of {total}; run it again for the rest"
    );
    output::note(&format!("Reviewed {total}."));
    Ok(())
}

/// Oldest first, so that a newer fact comes after the one that it replaces.
async fn unreviewed(remote: &Remote, args: &Backlog) -> Result<Vec<Session>> {
    let mut sessions = sessions::matching(remote, |_| true).await?;
    narrow(&mut sessions, "source", args.source.as_deref(), |session| &session.source)?;
    narrow(&mut sessions, "project", args.project.as_deref(), |session| &session.project)?;
    let since = args.since.map(|since| since.as_microsecond());
    sessions.retain(|session| session.unreviewed && session.last_message_at.map(micros) >= since);
    sessions.sort_by_key(|session| session.last_message_at.map(micros));
    Ok(sessions)
}

/// A name that no session has is more likely mistyped than done with.
fn narrow(
    sessions: &mut Vec<Session>,
    what: &str,
    wanted: Option<&str>,
    of: impl Fn(&Session) -> &String,
) -> Result<()> {
    let Some(wanted) = wanted.map(str::trim) else { return Ok(()) };
    let names = BTreeSet::from_iter(sessions.iter().map(&of).filter(|name| !name.is_empty()));
    let names = Vec::from_iter(names.into_iter().take(20).cloned()).join(", ");
    sessions.retain(|session| of(session).eq_ignore_ascii_case(wanted));
    let others = if names.is_empty() { "none" } else { &names };
    ensure!(
        !sessions.is_empty(),
        Failure::NotFound(format!("no such session has the {what} `{wanted}`; they have {others}"))
    );
    Ok(())
}

async fn jobs(remote: &Remote) -> Result<u32> {
    let models = remote.client.call(ListModelsRequest { profile: remote.profile() }).await?.models;
    let reviewer = models.iter().max_by_key(|model| (model.is_review_model, model.is_default));
    Ok(match reviewer.map_or(1, |model| model.max_concurrent) {
        0 => USUAL_JOBS,
        limit => limit.min(USUAL_JOBS),
    })
}

/// To two digits.
async fn expected_tokens(remote: &Remote, sessions: &[Session]) -> Result<u64> {
    let (mut tokens, mut sampled) = (0, 0);
    for session in sessions.iter().step_by(sessions.len().div_ceil(SAMPLE)) {
        let (profile, session_id) = (remote.profile(), session.session_id.clone());
        let request =
            ListMessagesRequest { profile, session_id, page_size: 400, ..Default::default() };
        // The first page stands for the rest. A session that has gone meanwhile costs nothing.
        for message in
            remote.client.call(request).await.map(|page| page.messages).unwrap_or_default()
        {
            let calls = message.parts.iter().filter_map(Part::as_tool_call);
            let bytes = message.text.len() + calls.map(|call| call.arguments.len()).sum::<usize>();
            tokens += bytes as u64 / BYTES_PER_TOKEN
                + TOKENS_PER_PROMPT * u64::from(message.role() == Role::User);
            sampled += 1;
        }
    }
    let messages: u64 = sessions.iter().map(|session| u64::from(session.message_count)).sum();
    let expected = tokens.saturating_mul(messages) / sampled.max(1);
    let unit = 10_u64.pow(expected.checked_ilog10().unwrap_or(0).saturating_sub(1));
    Ok(expected.div_ceil(unit) * unit)
}

#[derive(Default)]
struct Tally {
    reviewed: usize,
    changesets: usize,
    failures_in_a_row: u32,
    is_stopped: bool,
}

/// Those that have begun are followed to their end, whatever stops the rest.
async fn review_all(remote: &Remote, sessions: &[Session], jobs: usize) -> Result<Tally> {
    let bar = output::progress(sessions.len());
    // It remembers a Ctrl-C that comes between two reviews, or too late to cancel one.
    let mut interrupts = signal(SignalKind::interrupt())?;
    let (mut waiting, mut running, mut tally) =
        (sessions.iter(), FuturesUnordered::new(), Tally::default());
    loop {
        tally.is_stopped |= waiting.len() > 0 && interrupts.recv().now_or_never().is_some();
        let room =
            if tally.is_stopped || tally.failures_in_a_row >= 3 { 0 } else { jobs - running.len() };
        running.extend(waiting.by_ref().take(room).map(|session| review(remote, session, &bar)));
        let Some(run) = running.next().await.transpose()? else { break };
        bar.inc(1);
        let Some(run) = run else { continue };
        tally.changesets += usize::from(!run.changeset_id.is_empty());
        match run.state() {
            RunState::Completed => {
                (tally.reviewed, tally.failures_in_a_row) = (tally.reviewed + 1, 0)
            }
            RunState::Cancelled => tally.is_stopped = true,
            // A few sessions that always fail must not keep every later run from the rest.
            _ => tally.failures_in_a_row += u32::from(!has_failed_before(remote, &run).await?),
        }
    }
    bar.finish_and_clear();
    if tally.is_stopped {
        bail!("stopped after {} of {}; run it again to go on", tally.reviewed, sessions.len());
    }
    ensure!(
        tally.failures_in_a_row < 3,
        "three reviews in a row failed; mend the cause, and run it again"
    );
    Ok(tally)
}

async fn has_failed_before(remote: &Remote, run: &Run) -> Result<bool> {
    let request = ListRunsRequest {
        profile: remote.profile(),
        session_id: run.session_id.clone(),
        ..Default::default()
    };
    let runs = remote.client.call(request).await?.runs;
    Ok(runs.iter().any(|other| {
        other.run_id != run.run_id && (other.kind, other.state) == (run.kind, run.state)
    }))
}

/// `None` if it is passed over.
async fn review(remote: &Remote, session: &Session, bar: &ProgressBar) -> Result<Option<Run>> {
    let session_id = &session.session_id;
    bar.set_message(preview(
        if session.title.is_empty() { session_id } else { &session.title },
        60,
    ));
    let say = |text: String| bar.suspend(|| output::note(&format!("Session {session_id}: {text}")));
    let run = match refine::start(remote, session_id, String::new()).await {
        Ok(started) => refine::wait(remote, &started.run_id).await?,
        Err(status) => match Error::from(status.clone()).reason {
            Some(
                Reason::SessionBusy
                | Reason::SessionNotFound
                | Reason::NothingToRefine
                | Reason::ModelNotConfigured,
            ) => {
                say(format!("passed over: {}", status.message()));
                return Ok(None);
            }
            _ => return Err(status.into()),
        },
    };
    if remote.output.json || !run.changeset_id.is_empty() {
        bar.suspend(|| {
            remote.output.item(&run, |run| format!("Session {session_id}: {}", run.text))
        })?;
    }
    if let Err(error) = require_completed(&run)
        && run.state() != RunState::Cancelled
    {
        say(error.to_string());
    }
    Ok(Some(run))
}
