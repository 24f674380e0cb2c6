//! The sessions of Claude Code and of Codex: once, or for as long as they are written.

use std::{
    collections::HashSet,
    path::{Path, PathBuf},
    time::{Duration, Instant},
};

use afterword_client::Reason;
use afterword_formats::history::{Journal, Sink, claude_code, codex};
use anyhow::Result;
use tokio::signal::unix::{SignalKind, signal};

use super::Importer;
use crate::{args::Source, failure, output};

/// A session is read once it has been still for so long, so that few replies are taken half written.
const PAUSE: Duration = Duration::from_secs(1);
/// Following rests so many times as long as it worked, up to the longest rest.
const REST_FACTOR: u32 = 4;
const LONGEST_REST: Duration = Duration::from_secs(10);
/// The session is in use here just now.
const PASSING: [Reason; 2] = [Reason::SessionBusy, Reason::RevisionConflict];

#[derive(Clone, Copy)]
pub(super) enum Agent {
    ClaudeCode,
    Codex,
}

impl Agent {
    pub(super) fn of(source: Source) -> Option<Self> {
        match source {
            Source::ClaudeCode => Some(Self::ClaudeCode),
            Source::Codex => Some(Self::Codex),
            _ => None,
        }
    }

    fn find(self, path: &Path) -> Result<Vec<Journal>> {
        match self {
            Self::ClaudeCode => claude_code::find(path),
            Self::Codex => codex::find(path),
        }
    }

    async fn read(self, importer: &mut Importer, journal: &Journal) -> Result<()> {
        match self {
            Self::ClaudeCode => claude_code::read(importer, journal).await,
            Self::Codex => codex::read(importer, journal).await,
        }
    }
}

pub(super) async fn import(importer: &mut Importer, agent: Agent, path: &Path) -> Result<()> {
    let journals = agent.find(path)?;
    importer.progress(journals.iter().map(Journal::bytes).sum(), 0);
    for journal in &journals {
        let outcome = agent.read(importer, journal).await;
        importer.go_on(&journal.path().display().to_string(), outcome)?;
    }
    Ok(())
}

/// Until it is interrupted. Each batch is stored whole, so that may happen at any point.
pub(super) async fn follow(mut importer: Importer, agent: Agent, paths: &[PathBuf]) -> Result<()> {
    let (mut interrupt, mut end) =
        (signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?);
    tokio::select! {
        failed = keep_up(&mut importer, agent, paths) => failed?,
        _ = interrupt.recv() => {}
        _ = end.recv() => {}
    }
    importer.report.finish()
}

async fn keep_up(importer: &mut Importer, agent: Agent, paths: &[PathBuf]) -> Result<()> {
    importer.report.say_each_once();
    let (mut imported, mut seen) = (HashSet::new(), None::<HashSet<Journal>>);
    loop {
        let began = Instant::now();
        let found = paths.iter().filter(|path| path.exists()).map(|path| agent.find(path));
        let found = found.collect::<Result<Vec<_>>>()?.concat();
        let is_due = |journal: &&Journal| {
            !imported.contains(*journal) && seen.as_ref().is_none_or(|seen| seen.contains(*journal))
        };
        let due = Vec::from_iter(found.iter().filter(is_due));
        importer.progress(due.iter().map(|journal| journal.bytes()).sum(), 0);
        for journal in due {
            let (outcome, name) = (agent.read(importer, journal).await, journal.path().display());
            match outcome.as_ref().err().and_then(failure::of_call) {
                Some(error)
                    if error.is_transient()
                        || error.reason.is_some_and(|reason| PASSING.contains(&reason)) =>
                {
                    importer.report.wait(&name.to_string(), &error.to_string());
                }
                _ => {
                    importer.go_on(&name.to_string(), outcome)?;
                    imported.insert(journal.clone());
                }
            }
        }
        importer.report.so_far(seen.is_none())?;
        if seen.is_none() {
            output::note("Following; Ctrl-C ends it.");
        }
        let now = seen.insert(found.into_iter().collect());
        imported.retain(|journal| now.contains(journal));
        tokio::time::sleep((began.elapsed() * REST_FACTOR).clamp(PAUSE, LONGEST_REST)).await;
    }
}
