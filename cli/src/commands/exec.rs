//! `afterword exec` and `cancel`.

use afterword_client::v1::{CancelRequest, ExecRequest, WaitRunRequest};
use anyhow::Result;

use super::{Remote, require_completed, undo};
use crate::args::{Cancel, Exec};

pub(super) async fn exec(remote: &Remote, args: Exec) -> Result<()> {
    let command = args.command.join(" ");
    let name = command
        .split_whitespace()
        .next()
        .unwrap_or_default()
        .trim_start_matches('/')
        .to_lowercase();
    let keeps_files =
        !["undo", "redo", "retry"].contains(&&*name) || command.contains("--keep-files");
    let (mut sessions, session_id) =
        (remote.client.sessions(), undo::session(remote, args.session, keeps_files).await?);
    let request =
        ExecRequest { profile: remote.profile(), session_id, command, ..Default::default() };
    let done = sessions.exec(request).await?.into_inner();
    remote.output.item(&done, |done| done.output.clone())?;
    if done.run_id.is_empty() {
        return Ok(());
    }
    let request = WaitRunRequest {
        profile: remote.profile(),
        run_id: done.run_id.clone(),
        ..Default::default()
    };
    let wait = async { Ok(sessions.wait_run(request).await?.into_inner().run.unwrap_or_default()) };
    let run = remote.attend(&done.run_id, wait).await?;
    remote.output.item(&run, |run| run.text.clone())?;
    require_completed(&run)
}

pub(super) async fn cancel(remote: &Remote, args: Cancel) -> Result<()> {
    let session_id = remote.session_or_latest(args.session).await?;
    let request = CancelRequest { profile: remote.profile(), session_id, ..Default::default() };
    let done = remote.client.sessions().cancel(request).await?.into_inner();
    remote.output.item(&done, |done| {
        if done.run_id.is_empty() {
            "Nothing is running.".to_owned()
        } else {
            format!("Cancelled run {}.", done.run_id)
        }
    })
}
