//! The sessions of Claude Code and of Codex: once, or for as long as they are written.

use std::{
    collections::HashSet,
    path::{Path, PathBuf},
    time::{Duration, Instant},
};

use afterword_client::{Client, Reason};
use afterword_formats::history::{Journal, Sink, claude_code, codex};
use afterword_kit::text::counted;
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
///
/// `reach` finds the server anew, since one that has been restarted may have another port.
pub(super) async fn follow<F: Future<Output = Result<Client>>>(
    mut importer: Importer,
    agent: Agent,
    paths: &[PathBuf],
    reach: impl Fn() -> F,
) -> Result<()> {
    let (mut interrupt, mut end) =
        (signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?);
    importer.report.say_each_once();
    let mut follower = Follower { importer, agent, paths, imported: HashSet::new(), seen: None };
    let keep_up = async {
        loop {
            let began = Instant::now();
            if let Err(error) = follower.look(&reach).await {
                break error;
            }
            tokio::time::sleep((began.elapsed() * REST_FACTOR).clamp(PAUSE, LONGEST_REST)).await;
        }
    };
    tokio::select! {
        error = keep_up => return Err(error),
        _ = interrupt.recv() => {}
        _ = end.recv() => {}
    }
    let left =
        follower.find()?.iter().filter(|journal| !follower.imported.contains(*journal)).count();
    if left > 0 {
        output::note(&format!(
            "{} for the next import.",
            counted(left, "session's changes are left", "sessions' changes are left")
        ));
    }
    follower.importer.report.finish()
}

struct Follower<'a> {
    importer: Importer,
    agent: Agent,
    paths: &'a [PathBuf],
    imported: HashSet<Journal>,
    /// At the last look, if there has been one.
    seen: Option<HashSet<Journal>>,
}

impl Follower<'_> {
    fn find(&self) -> Result<Vec<Journal>> {
        let found =
            self.paths.iter().filter(|path| path.exists()).map(|path| self.agent.find(path));
        Ok(found.collect::<Result<Vec<_>>>()?.concat())
    }

    async fn look<F: Future<Output = Result<Client>>>(
        &mut self,
        reach: impl Fn() -> F,
    ) -> Result<()> {
        let found = self.find()?;
        let is_due = |journal: &&Journal| {
            !self.imported.contains(*journal)
                && self.seen.as_ref().is_none_or(|seen| seen.contains(*journal))
        };
        let due = Vec::from_iter(found.iter().filter(is_due));
        if !due.is_empty() {
            match reach().await {
                Ok(client) => self.import(client, due).await?,
                Err(error) => self.importer.report.wait("the server", &failure::explain(&error)),
            }
        }
        self.importer.report.so_far(self.seen.is_none())?;
        if self.seen.is_none() {
            output::note("Following, with the totals after each change; Ctrl-C ends it.");
        }
        let now = self.seen.insert(found.into_iter().collect());
        self.imported.retain(|journal| now.contains(journal));
        Ok(())
    }

    async fn import(&mut self, client: Client, due: Vec<&Journal>) -> Result<()> {
        let importer = &mut self.importer;
        importer.client = Some(client.with_patience(PAUSE));
        importer.progress(due.iter().map(|journal| journal.bytes()).sum(), 0);
        for journal in due {
            let (outcome, name) =
                (self.agent.read(importer, journal).await, journal.path().display().to_string());
            match outcome.as_ref().err().and_then(failure::of_call) {
                Some(error) if error.reason.is_some_and(|reason| PASSING.contains(&reason)) => {
                    importer.report.wait(&name, &error.to_string());
                }
                Some(error) if error.is_transient() => {
                    importer.report.wait("the server", &error.to_string());
                    break;
                }
                _ => {
                    importer.go_on(&name, outcome)?;
                    self.imported.insert(journal.clone());
                }
            }
        }
        Ok(())
    }
}
