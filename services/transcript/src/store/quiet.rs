//! Which profiles a periodic scan can skip, so that the files of idle ones get to close.
//!
//! Only on SQLite does this process see every commit. On PostgreSQL nothing is ever skipped.

use std::{
    collections::HashSet,
    sync::{Mutex, PoisonError},
};

use afterword_kit::ProfileName;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Scan {
    OpenRuns,
    Index,
}

pub(super) struct Quiet(Option<Mutex<HashSet<(Scan, ProfileName)>>>);

impl Quiet {
    pub(super) fn new(sees_every_commit: bool) -> Self {
        Self(sees_every_commit.then(Mutex::default))
    }

    /// Whether the scan is due. The profile then counts as quiet until it is disturbed, so a commit that
    /// lands during the scan is not missed.
    pub(super) fn begin(&self, scan: Scan, profile: &ProfileName) -> bool {
        let Some(quiet) = &self.0 else { return true };
        quiet.lock().unwrap_or_else(PoisonError::into_inner).insert((scan, profile.clone()))
    }

    pub(super) fn disturb(&self, profile: &ProfileName) {
        let Some(quiet) = &self.0 else { return };
        let mut quiet = quiet.lock().unwrap_or_else(PoisonError::into_inner);
        for scan in [Scan::OpenRuns, Scan::Index] {
            quiet.remove(&(scan, profile.clone()));
        }
    }
}
