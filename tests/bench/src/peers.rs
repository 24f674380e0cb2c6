//! Runs the script that measures a peer, in a network namespace that has only loopback.

use std::{
    path::{PathBuf, absolute},
    process::Stdio,
};

use anyhow::{Context, Result, ensure};
use tokio::process::Command;

use crate::{
    lab::Lab,
    rows::{Figure, Row, Subject},
};

pub(crate) struct Peers {
    pub(crate) python: PathBuf,
    pub(crate) script: PathBuf,
}

impl Peers {
    /// The figures for those of the rows that this peer has.
    pub(crate) async fn measure(
        &self,
        lab: &Lab,
        peer: Subject,
        rows: &[&Row],
    ) -> Result<Vec<Figure>> {
        if rows.is_empty() {
            return Ok(Vec::new());
        }
        let scratch = tempfile::tempdir_in(lab.scratch())?;
        let corpus = scratch.path().join("corpus.json");
        lab.corpus.save(&corpus)?;

        let mut command = Command::new("unshare");
        // With a namespace for process ids too, whatever the peer has started ends with the script.
        command.args(["--map-root-user", "--net", "--pid", "--kill-child", "--mount-proc"]);
        command.args(["sh", "-c", r#"ip link set lo up && exec "$@""#, "sh"]);
        command.arg(absolute(&self.python)?).arg(absolute(&self.script)?);
        command.arg(format!("{peer:?}")).args(rows.iter().map(|row| row.measure()));
        command.arg("--corpus").arg(corpus).arg("--bench").arg(std::env::current_exe()?);
        command.args(lab.quick.then_some("--quick"));
        command.env_clear().env("PATH", "/usr/sbin:/usr/bin:/sbin:/bin").env("LANG", "C.UTF-8");
        command.env("HOME", scratch.path()).env("PYTHONDONTWRITEBYTECODE", "1");
        command.current_dir(scratch.path()).stdout(Stdio::piped()).kill_on_drop(true);

        let output = command.spawn().context("running unshare")?.wait_with_output().await?;
        ensure!(output.status.success(), "the peer's script ended with {}", output.status);
        Ok(serde_json::from_slice(&output.stdout)?)
    }
}
