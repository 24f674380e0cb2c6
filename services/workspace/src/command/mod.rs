//! A shell command, run by a supervisor: a process of its own, which raises the walls, and outlives whatever the command
//! starts. The supervisor ends all of that when its input closes, as it does on a time-out, a cancel or the server's death.

mod environment;
mod git_guard;
mod git_settings;
mod output;
mod supervisor;
#[cfg(target_os = "linux")]
mod walls;

/// Only Linux has them.
#[cfg(not(target_os = "linux"))]
mod walls {
    pub fn enforced() -> Result<String, String> {
        Err("this system has no Landlock".to_owned())
    }

    pub(super) fn raise(_: &super::Order) -> std::io::Result<()> {
        Err(std::io::ErrorKind::Unsupported.into())
    }
}

use std::{
    io,
    os::unix::process::ExitStatusExt,
    path::{Path, PathBuf},
    process::Stdio,
    time::Duration,
};

use serde::{Deserialize, Serialize};
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    process::Command,
    time::{Instant, sleep_until},
};

pub use self::{
    environment::{inherited, readable_by_default},
    output::Output,
    supervisor::supervise,
    walls::enforced,
};

/// The first argument of a program that has to call [`supervise`].
pub const SUPERVISE: &str = "supervise-command";
/// Begins each line of the output in which the supervisor reports on a repository.
pub const NOTICE: &str = "afterword: ";
/// How long a supervisor has to end everything, before it is ended itself.
const GRACE: Duration = Duration::from_secs(5);

#[derive(Serialize, Deserialize)]
pub struct Order {
    pub line: String,
    pub workspace: PathBuf,
    /// The only other folder that it can write in.
    pub temporary: PathBuf,
    /// All of its variables, but for those that follow from the rest of the order.
    pub environment: Vec<(String, String)>,
    pub is_walled: bool,
    /// Each `.git` whose hooks and settings it may not change, from the workspace.
    pub guarded: Vec<PathBuf>,
    pub readable: Vec<PathBuf>,
    /// Readable too. Their paths have no links.
    pub repository: Vec<PathBuf>,
    /// Out of reach, also beneath what is readable.
    pub hidden: Vec<PathBuf>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum End {
    Exited(i32),
    TimedOut,
    Cancelled,
}

/// Returns when nothing that the command started is left. `supervisor` is the program, and `changed` hears of new output.
pub async fn run(
    supervisor: &Path,
    order: &Order,
    limit: Duration,
    cancelled: impl Future<Output = ()>,
    output: &mut Output,
    mut changed: impl FnMut(&Output),
) -> io::Result<End> {
    let mut command = Command::new(supervisor);
    command
        .arg(SUPERVISE)
        .env_clear()
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::null());
    let mut child = command.spawn()?;
    let (mut lifeline, mut said) =
        child.stdin.take().zip(child.stdout.take()).ok_or(io::ErrorKind::BrokenPipe)?;
    lifeline.write_all(format!("{}\n", serde_json::to_string(order)?).as_bytes()).await?;

    let (mut lifeline, mut end, mut deadline) = (Some(lifeline), None, Instant::now() + limit);
    let (mut cancelled, mut buffer) = (std::pin::pin!(cancelled), vec![0; 64 << 10]);
    loop {
        let cause = tokio::select! {
            read = said.read(&mut buffer) => match read? {
                0 => break,
                length => {
                    output.push(&buffer[..length]);
                    changed(output);
                    continue;
                }
            },
            () = sleep_until(deadline) => End::TimedOut,
            () = &mut cancelled, if end.is_none() => End::Cancelled,
        };
        if lifeline.take().is_none() {
            child.start_kill()?;
            break;
        }
        (end, deadline) = (Some(cause), Instant::now() + GRACE);
    }
    let status = child.wait().await?;
    Ok(end.unwrap_or(End::Exited(
        status.code().or(status.signal().map(|signal| 128 + signal)).unwrap_or(1),
    )))
}
