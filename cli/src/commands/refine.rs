//! `afterword refine` of one session, and `afterword curate`.

use afterword_client::v1::*;
use anyhow::Result;

use super::{Remote, require_completed};
use crate::{args::Refine, output};

pub(super) async fn run(remote: &Remote, args: Refine) -> Result<()> {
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

pub(super) async fn start(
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

pub(super) async fn wait(remote: &Remote, run_id: &str) -> Result<Run> {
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
