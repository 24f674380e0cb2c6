//! Which profiles a periodic scan can skip, so that the files of idle ones stay closed.
//!
//! Only on SQLite does this process see every commit. On PostgreSQL nothing is ever skipped.

use std::{
    collections::HashMap,
    sync::{Mutex, MutexGuard},
};

use afterword_kit::{Locked, ProfileName};
use tokio::sync::Notify;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Scan {
    OpenRuns,
    Index,
    Vectors,
    Untidiness,
}

/// The time from which each scan is due again without a commit, if there is one.
type Skipped = HashMap<(Scan, ProfileName), Option<i64>>;

pub(super) struct Quiet {
    skipped: Option<Mutex<Skipped>>,
    /// Told of each commit through this process.
    pub(super) disturbed: Notify,
}

impl Quiet {
    pub(super) fn new(sees_every_commit: bool) -> Self {
        Self { skipped: sees_every_commit.then(Mutex::default), disturbed: Notify::new() }
    }

    /// Whether the scan is due. The profile then counts as quiet until it is disturbed, so a commit that
    /// lands during the scan is not missed.
    pub(super) fn begin(&self, scan: Scan, profile: &ProfileName, time: i64) -> bool {
        let Some(mut skipped) = self.skipped() else { return true };
        let key = (scan, profile.clone());
        let is_due = skipped.get(&key).is_none_or(|from| from.is_some_and(|from| from <= time));
        if is_due {
            skipped.insert(key, None);
        }
        is_due
    }

    /// Has the scan done again from that time on, by the clock that `begin` is given.
    pub(super) fn repeat(&self, scan: Scan, profile: &ProfileName, from: i64) {
        if let Some(mut skipped) = self.skipped()
            && let Some(due) = skipped.get_mut(&(scan, profile.clone()))
        {
            *due = Some(due.map_or(from, |due| due.min(from)));
        }
    }

    pub(super) fn disturb(&self, profile: &ProfileName) {
        self.disturbed.notify_one();
        let Some(mut skipped) = self.skipped() else { return };
        for scan in [Scan::OpenRuns, Scan::Index, Scan::Vectors, Scan::Untidiness] {
            skipped.remove(&(scan, profile.clone()));
        }
    }

    fn skipped(&self) -> Option<MutexGuard<'_, Skipped>> {
        Some(self.skipped.as_ref()?.locked())
    }
}
