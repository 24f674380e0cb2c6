//! What an import says as it goes, and at its end.

use afterword_kit::text::counted;
use anyhow::{Result, ensure};
use indicatif::ProgressBar;
use serde::Serialize;
use serde_json::json;

use crate::{failure::Failure, output};

#[derive(Default, Serialize)]
pub(super) struct Totals {
    pub(super) sessions: u64,
    pub(super) messages: u64,
    pub(super) memories: u64,
    pub(super) skills: u64,
    /// Messages, memories and skills that the server had.
    pub(super) already_there: u64,
    /// Left out on purpose.
    skipped: u64,
    failed: u64,
    dry_run: bool,
}

pub(super) struct Report {
    pub(super) totals: Totals,
    /// It counts rows of the source.
    pub(super) progress: ProgressBar,
    json: bool,
}

impl Report {
    pub(super) fn new(json: bool, dry_run: bool) -> Self {
        Self {
            totals: Totals { dry_run, ..Totals::default() },
            progress: output::progress(0),
            json,
        }
    }

    /// For what Afterword has no place for, or the user has not asked for.
    pub(super) fn skip(&mut self, subject: &str, why: &str) {
        self.totals.skipped += 1;
        self.say("skipped", subject, why);
    }

    pub(super) fn fail(&mut self, subject: &str, why: &str) {
        self.totals.failed += 1;
        self.say("failed", subject, why);
    }

    fn say(&self, what: &str, subject: &str, why: &str) {
        self.progress.suspend(|| match self.json {
            true => {
                drop(output::line(&json!({what: {"subject": subject, "why": why}}).to_string()))
            }
            false => output::note(&format!("{what}: {subject}: {why}")),
        });
    }

    pub(super) fn finish(self) -> Result<()> {
        self.progress.finish_and_clear();
        let Totals { sessions, messages, memories, skills, already_there, failed, dry_run, .. } =
            self.totals;
        let mut text = format!(
            "{} {}, {}, {} and {}",
            if dry_run { "Found" } else { "Imported" },
            counted(sessions, "session", "sessions"),
            counted(messages, "message", "messages"),
            counted(memories, "memory", "memories"),
            counted(skills, "skill", "skills"),
        );
        if already_there > 0 {
            text +=
                &format!("; {} there already", counted(already_there, "item was", "items were"));
        }
        output::line(&if self.json { json!({"totals": self.totals}).to_string() } else { text })?;
        ensure!(
            failed == 0,
            Failure::Partial(format!("{} could not be imported", counted(failed, "item", "items")))
        );
        Ok(())
    }
}
