//! What a workspace costs, beside the programs that a developer would use. A tool's own time is that of a turn in a large
//! repository, less that of the same turn in an empty one.

use std::{
    fs,
    future::pending,
    path::Path,
    time::{Duration, Instant},
};

use afterword_proto::v1::CreateSessionRequest;
use afterword_workspace::{
    Folder,
    command::{self, End, Order, Output},
};
use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};
use tokio::process::Command;

use super::learning::{calls, text};
use crate::{
    frontend::{Chat, Frontend},
    lab::Lab,
    meter::{milliseconds, percentile},
    model::{Model, Pace},
    rows::Figure,
    server::Server,
};

const FILES_PER_FOLDER: usize = 25;
const NEEDLE: &str = "needle_7";
/// Longer than a file's stamp takes to be trusted.
const SETTLING: Duration = Duration::from_millis(2500);

/// Makes the call that the prompt names. After any result but the expected one it says nothing, which fails the turn.
fn worker(request: &Value) -> Option<Value> {
    let last = request["messages"].as_array()?.last()?;
    match text(last)? {
        "shell" => calls("shell", [json!({"command": "true"})]),
        "search" => calls("search_files", [json!({"pattern": NEEDLE})]),
        result if result == "Exit status 0." || result.starts_with("needle:1:") => None,
        _ => Some(json!({"content": ""})),
    }
}

pub(super) async fn beside_git_and_ripgrep(lab: &Lab) -> Result<Vec<Figure>> {
    let scratch = tempfile::tempdir_in(lab.scratch())?;
    let root = scratch.path().canonicalize()?;
    let (empty, large) = (root.join("empty"), root.join("large"));
    fill(lab, &empty, 0).await?;
    fill(lab, &large, lab.size(50_000, 50)).await?;
    tokio::time::sleep(SETTLING).await;

    let model = Model::start(&lab.corpus, Pace::Ruled(worker))?;
    let server = with_shell(lab, &model).await?;
    let frontend = server.connect().await?;
    let mut chats = [open(&frontend, &empty).await?, open(&frontend, &large).await?];
    let mut figures = Vec::new();
    // A command has a look at the folder before it, and one after.
    for (row, prompt, looks, peer) in [
        ("files-checkpoint", "shell", 2.0, &["git", "status", "--porcelain"][..]),
        ("files-search", "search", 1.0, &["rg", "--smart-case", "--line-number", NEEDLE, "."]),
    ] {
        let (mut ours, mut theirs) = (Vec::new(), Vec::new());
        for _ in 0..lab.size(15, 1) {
            let [empty, full] = &mut chats;
            ours.push((timed(full.turn(prompt)).await? - timed(empty.turn(prompt)).await?) / looks);
            theirs.push(timed(run(&large, peer)).await?);
        }
        let first = ours[0];
        let [ours, theirs] = [ours, theirs].map(|mut samples| percentile(&mut samples, 50));
        figures.push(Figure::new(row, ours / theirs).with_note(format!(
            "{ours:.0} ms over {theirs:.0}; the first took {:.0}",
            first * looks
        )));
    }
    figures.push(sandbox(lab, &empty, &root).await?);
    Ok(figures)
}

/// In an empty folder. The model fails the turn unless the command has met its walls.
pub(super) async fn turn_with_a_command(lab: &Lab) -> Result<Figure> {
    let scratch = tempfile::tempdir_in(lab.scratch())?;
    let folder = scratch.path().canonicalize()?.join("work");
    fs::create_dir(&folder)?;
    let model = Model::start(&lab.corpus, Pace::Commanding)?;
    let server = with_shell(lab, &model).await?;
    let (mut chat, mut times) = (open(&server.connect().await?, &folder).await?, Vec::new());
    for turn in 0..=lab.size(21, 1) {
        times.push(timed(chat.turn(lab.corpus.prompt(turn))).await?);
    }
    Ok(Figure::new("command", percentile(&mut times[1..], 50)))
}

async fn with_shell(lab: &Lab, model: &Model) -> Result<Server> {
    let mut site = lab.site(model).await?;
    site.settings.push(("AFTERWORD_PROFILES__DEFAULT__TOOL_POLICY__SHELL".into(), "allow".into()));
    site.start().await
}

async fn sandbox(lab: &Lab, workspace: &Path, temporary: &Path) -> Result<Figure> {
    let (readable, hidden) = command::readable_by_default();
    let order = Order {
        line: "true".into(),
        workspace: workspace.into(),
        temporary: temporary.into(),
        environment: command::inherited(&[]),
        is_walled: true,
        guarded: vec![".git".into()],
        repository: vec![workspace.into()],
        readable,
        hidden,
    };
    let mut added = Vec::new();
    for _ in 0..lab.size(101, 1) {
        let mut output = Output::new(1024, Folder::open(temporary)?, "output".into());
        let walled = timed(async {
            let end = command::run(
                &lab.binary,
                &order,
                Duration::from_secs(60),
                pending(),
                &mut output,
                |_| {},
            )
            .await?;
            ensure!(end == End::Exited(0), "a command ended as {end:?}");
            Ok(())
        });
        added.push(walled.await? - timed(run(workspace, &["/bin/bash", "-c", "true"])).await?);
    }
    Ok(Figure::new("files-sandbox", percentile(&mut added, 50)))
}

async fn fill(lab: &Lab, root: &Path, files: usize) -> Result<()> {
    fs::create_dir(root)?;
    fs::write(root.join("needle"), NEEDLE)?;
    fs::write(root.join(".gitignore"), "/target\n*.log\nnode_modules/\n")?;
    for number in 0..files {
        let folder = root.join(format!(
            "{}/{}",
            number / FILES_PER_FOLDER / 50,
            number / FILES_PER_FOLDER % 50
        ));
        fs::create_dir_all(&folder)?;
        fs::write(
            folder.join(format!("{number}.txt")),
            format!("{number}\n{}\n", lab.corpus.message(number)),
        )?;
    }
    let commit = "git init -q && git add -A && git -c gc.auto=0 -c user.name=b -c user.email=b@example.org commit -qm all";
    run(root, &["sh", "-c", commit]).await
}

async fn open(frontend: &Frontend, folder: &Path) -> Result<Chat> {
    let request =
        CreateSessionRequest { workspace: folder.display().to_string(), ..Default::default() };
    let session = frontend.rpc().create_session(request).await?.into_inner().session;
    frontend.open(&session.context("no session")?.session_id).await
}

async fn run(folder: &Path, words: &[&str]) -> Result<()> {
    let done = Command::new(words[0])
        .args(&words[1..])
        .current_dir(folder)
        .output()
        .await
        .with_context(|| format!("cannot run {}", words[0]))?;
    ensure!(done.status.success(), "{}: {}", words[0], String::from_utf8_lossy(&done.stderr));
    Ok(())
}

async fn timed<T>(work: impl Future<Output = Result<T>>) -> Result<f64> {
    let began = Instant::now();
    work.await?;
    Ok(milliseconds(began.elapsed()))
}
