//! The folder that `afterword export --all` writes, and `afterword import afterword` reads.

use serde::{Deserialize, Serialize};

/// It is written last, so a folder without it is not whole.
pub(crate) const MANIFEST: &str = "profile.json";
pub(crate) const CHANGESETS: &str = "changesets.jsonl";
pub(crate) const ERASURES: &str = "erasures.jsonl";
pub(crate) const SCHEDULES: &str = "schedules.jsonl";
pub(crate) const SESSIONS: &str = "sessions";
pub(crate) const FORMAT: u32 = 1;

#[derive(Serialize, Deserialize)]
pub(crate) struct Manifest {
    pub(crate) format: u32,
    pub(crate) profile: String,
    pub(crate) instructions: String,
    pub(crate) time_zone: String,
    pub(crate) require_learning_approval: bool,
    /// How many there are, so that a copy which lacks some cannot pass for a whole one.
    pub(crate) sessions: u64,
    pub(crate) changesets: u64,
}
