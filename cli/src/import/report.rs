//! What an import says as it goes, and at its end.

use std::collections::{BTreeMap, HashSet};

use afterword_kit::text::counted;
use anyhow::{Result, ensure};
use indicatif::ProgressBar;
use serde::Serialize;
use serde_json::json;

use crate::{args::Source, failure::Failure, output};

/// A source names the kinds, so there may be any number.
const MAX_TALLIES: usize = 100;

#[derive(Clone, Default, Serialize)]
pub(super) struct Totals {
    pub(super) sessions: u64,
    pub(super) messages: u64,
    pub(super) memories: u64,
    pub(super) skills: u64,
    pub(super) changesets: u64,
    /// Sessions that were taken back to where their source is.
    pub(super) rewinds: u64,
    /// Messages, memories, skills and changesets that the server had.
    pub(super) already_there: u64,
    #[serde(skip)]
    pub(super) forgotten: u64,
    /// Left out on purpose.
    skipped: u64,
    pub(super) failed: u64,
    dry_run: bool,
}

impl Totals {
    /// How many messages have been met, or failures in their place.
    pub(super) fn met(&self) -> u64 {
        self.messages + self.already_there + self.forgotten + self.failed
    }
}

pub(super) struct Report {
    pub(super) totals: Totals,
    /// It counts rows of the source, or bytes.
    pub(super) progress: ProgressBar,
    json: bool,
    tallies: BTreeMap<String, u64>,
    /// While following, what has been said. A file is read again at each change, and has the same faults.
    said: Option<HashSet<String>>,
    /// The totals at the last word of them.
    told: Totals,
}

impl Report {
    pub(super) fn new(source: Source, json: bool, dry_run: bool) -> Self {
        let progress = match source {
            Source::Hermes | Source::Openai | Source::Afterword => output::progress(0),
            _ => output::byte_progress(),
        };
        let (totals, told) = (Totals { dry_run, ..Totals::default() }, Totals::default());
        Self { totals, progress, json, tallies: BTreeMap::new(), said: None, told }
    }

    pub(super) fn say_each_once(&mut self) {
        self.said = Some(HashSet::new());
    }

    /// For what Afterword has no place for, or the user has not asked for.
    pub(super) fn skip(&mut self, subject: &str, why: &str) {
        self.totals.skipped += u64::from(self.say("skipped", subject, why));
    }

    /// As `skip`, for what is only counted.
    pub(super) fn tally(&mut self, what: &str) {
        let has_room = self.tallies.len() < MAX_TALLIES || self.tallies.contains_key(what);
        let what = if has_room { what } else { "rows of yet other kinds" };
        *self.tallies.entry(what.to_owned()).or_default() += 1;
    }

    pub(super) fn fail(&mut self, subject: &str, why: &str) {
        self.totals.failed += u64::from(self.say("failed", subject, why));
    }

    /// For what will be tried again.
    pub(super) fn wait(&mut self, subject: &str, why: &str) {
        self.say("waiting", subject, why);
    }

    /// Gives whether it is news.
    fn say(&mut self, what: &str, subject: &str, why: &str) -> bool {
        let is_news = self.is_news(format!("{subject}\n{why}"));
        self.progress.suspend(|| match self.json {
            _ if !is_news => {}
            true => {
                drop(output::line(&json!({what: {"subject": subject, "why": why}}).to_string()))
            }
            false => output::note(&format!("{what}: {subject}: {why}")),
        });
        is_news
    }

    fn is_news(&mut self, text: String) -> bool {
        self.said.as_mut().is_none_or(|said| said.insert(text))
    }

    fn say_tallies(&mut self) {
        for (what, count) in std::mem::take(&mut self.tallies) {
            if self.is_news(what.clone()) {
                self.totals.skipped += count;
                self.say("skipped", &what, &count.to_string());
            }
        }
    }

    /// While following: the totals, at first and whenever something has been stored.
    pub(super) fn so_far(&mut self, is_first: bool) -> Result<()> {
        self.progress.finish_and_clear();
        self.say_tallies();
        let stored = |totals: &Totals| (totals.messages, totals.rewinds);
        if is_first || stored(&self.totals) != stored(&self.told) {
            self.told = self.totals.clone();
            self.say_totals()?;
        }
        self.totals.already_there = 0;
        Ok(())
    }

    pub(super) fn finish(mut self) -> Result<()> {
        self.progress.finish_and_clear();
        self.say_tallies();
        self.say_totals()?;
        let failed = self.totals.failed;
        ensure!(
            failed == 0,
            Failure::Partial(format!("{} could not be imported", counted(failed, "item", "items")))
        );
        Ok(())
    }

    fn say_totals(&self) -> Result<()> {
        let totals = &self.totals;
        let mut text = format!(
            "{} {}, {}, {} and {}",
            if totals.dry_run { "Found" } else { "Imported" },
            counted(totals.sessions, "session", "sessions"),
            counted(totals.messages, "message", "messages"),
            counted(totals.memories, "memory", "memories"),
            counted(totals.skills, "skill", "skills"),
        );
        for (count, before, one, many) in [
            (totals.changesets, ", in ", "changeset", "changesets"),
            (totals.rewinds, "; followed ", "rewind", "rewinds"),
            (totals.already_there, "; ", "item was there already", "items were there already"),
        ] {
            if count > 0 {
                text += &format!("{before}{}", counted(count, one, many));
            }
        }
        output::line(&if self.json { json!({"totals": totals}).to_string() } else { text })
    }
}
