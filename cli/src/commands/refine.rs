//! `afterword refine`.

use afterword_client::v1::{RefineRequest, RunState, WaitRunRequest};
use anyhow::Result;

use super::{Remote, require_completed};
use crate::{args::Refine, output};

pub(super) async fn run(remote: &Remote, args: Refine) -> Result<()> {
    let session_id = remote.session_or_latest(args.session).await?;
    let mut sessions = remote.client.sessions();
    let request = RefineRequest {
        profile: remote.profile(),
        session_id: session_id.clone(),
        focus: args.focus.unwrap_or_default(),
        ..Default::default()
    };
    let started = sessions.refine(request).await?.into_inner();
    let doing = if started.joined { "Joined the review of" } else { "Reviewing" };
    output::note(&format!("{doing} session {session_id}"));

    let request =
        WaitRunRequest { profile: remote.profile(), session_id, run_id: started.run_id.clone() };
    let wait = async { Ok(sessions.wait_run(request).await?.into_inner().run.unwrap_or_default()) };
    let run = remote.attend(&started.run_id, wait).await?;
    // The summary of a review that failed without saving only repeats its error.
    if remote.output.json || run.state() == RunState::Completed || !run.changeset_id.is_empty() {
        remote.output.item(&run, |run| run.text.clone())?;
    }
    require_completed(&run)
}
