//! The settings file's tables of plain values, with their defaults.

use std::{path::PathBuf, time::Duration};

use anyhow::{Result, ensure};
use serde::Deserialize;

use super::{DAY, days, seconds};

/// Leaves room in a message between services for what an import grows by when it is stored.
const MAX_LIMIT: usize = afterword_kit::transport::MAX_INTERNAL_MESSAGE_BYTES / 2;

/// PEM files.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Tls {
    pub(crate) cert: PathBuf,
    pub(crate) key: PathBuf,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct ClusterTls {
    pub(crate) ca: PathBuf,
    pub(crate) cert: PathBuf,
    pub(crate) key: PathBuf,
    pub(crate) server_name: Option<String>,
}

#[derive(Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Learning {
    pub(crate) review_every_turns: u32,
    pub(crate) review_every_tool_steps: u32,
    #[serde(rename = "review_after_quiet_secs", deserialize_with = "seconds")]
    pub(crate) review_after_quiet: Duration,
    pub(crate) skills: bool,
    pub(crate) second_opinion: bool,
    pub(crate) curate_after_changes: u32,
    #[serde(rename = "curate_after_idle_secs", deserialize_with = "seconds")]
    pub(crate) curate_after_idle: Duration,
    #[serde(rename = "retire_skills_after_secs", deserialize_with = "seconds")]
    pub(crate) retire_skills_after: Duration,
}

impl Default for Learning {
    fn default() -> Self {
        Self {
            review_every_turns: 10,
            review_every_tool_steps: 10,
            review_after_quiet: Duration::from_secs(900),
            skills: true,
            second_opinion: true,
            curate_after_changes: 25,
            curate_after_idle: Duration::from_secs(1800),
            retire_skills_after: Duration::from_secs(180 * 86_400),
        }
    }
}

#[derive(Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Limits {
    pub(crate) prompt_bytes: usize,
    pub(crate) attachment_bytes: usize,
    pub(crate) queued_prompts: usize,
    pub(crate) import_bytes: usize,
    pub(crate) turn_steps: u32,
    pub(crate) review_steps: u32,
    pub(crate) review_tokens: u32,
    pub(crate) knowledge_prompt_bytes: usize,
    pub(crate) calls: usize,
    pub(crate) calls_per_profile: usize,
    pub(crate) streams: usize,
    pub(crate) streams_per_profile: usize,
    pub(crate) runs: usize,
    pub(crate) runs_per_profile: usize,
    pub(crate) live_sessions: usize,
    pub(crate) live_sessions_per_profile: usize,
    pub(crate) live_agents: usize,
    pub(crate) live_agent_bytes: usize,
    pub(crate) checkpoint_bytes: u64,
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            prompt_bytes: 2 << 20,
            attachment_bytes: 20 << 20,
            queued_prompts: 32,
            import_bytes: 64 << 20,
            turn_steps: 90,
            review_steps: 16,
            review_tokens: 1_000_000,
            knowledge_prompt_bytes: 32 << 10,
            calls: 32_768,
            calls_per_profile: 4096,
            streams: 24_576,
            streams_per_profile: 12_288,
            runs: 16_384,
            runs_per_profile: 4096,
            live_sessions: 65_536,
            live_sessions_per_profile: 32_768,
            live_agents: 4096,
            live_agent_bytes: 256 << 20,
            checkpoint_bytes: 2 << 30,
        }
    }
}

impl Limits {
    pub(super) fn check(&self) -> Result<()> {
        for (name, value) in [
            ("prompt_bytes", self.prompt_bytes),
            ("attachment_bytes", self.attachment_bytes),
            ("import_bytes", self.import_bytes),
            ("turn_steps", self.turn_steps as usize),
            ("review_steps", self.review_steps as usize),
            ("review_tokens", self.review_tokens as usize),
            ("calls", self.calls),
            ("calls_per_profile", self.calls_per_profile),
            ("streams", self.streams),
            ("streams_per_profile", self.streams_per_profile),
            ("runs", self.runs),
            ("runs_per_profile", self.runs_per_profile),
            ("live_sessions", self.live_sessions),
            ("live_sessions_per_profile", self.live_sessions_per_profile),
        ] {
            ensure!(
                (1..=MAX_LIMIT).contains(&value),
                "`limits.{name}` must be from 1 to {MAX_LIMIT}"
            );
        }
        Ok(())
    }
}

#[derive(Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Timeouts {
    #[serde(rename = "shutdown_grace_secs", deserialize_with = "seconds")]
    pub(crate) shutdown_grace: Duration,
    #[serde(rename = "worker_wait_secs", deserialize_with = "seconds")]
    pub(crate) worker_wait: Duration,
    #[serde(rename = "idle_release_secs", deserialize_with = "seconds")]
    pub(crate) idle_release: Duration,
    #[serde(rename = "lease_secs", deserialize_with = "seconds")]
    pub(crate) lease: Duration,
    #[serde(rename = "resume_secs", deserialize_with = "seconds")]
    pub(crate) resume: Duration,
    #[serde(rename = "scheduled_approval_secs", deserialize_with = "seconds")]
    pub(crate) scheduled_approval: Duration,
}

impl Default for Timeouts {
    fn default() -> Self {
        Self {
            shutdown_grace: Duration::from_secs(5),
            worker_wait: Duration::from_secs(5),
            idle_release: Duration::from_secs(300),
            lease: Duration::from_secs(10),
            resume: Duration::from_secs(300),
            scheduled_approval: Duration::from_secs(600),
        }
    }
}

#[derive(Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Retention {
    #[serde(rename = "event_days", deserialize_with = "days")]
    pub(crate) events: Duration,
    #[serde(rename = "receipt_days", deserialize_with = "days")]
    pub(crate) receipts: Duration,
    #[serde(rename = "checkpoint_days", deserialize_with = "days")]
    pub(crate) checkpoints: Duration,
}

impl Default for Retention {
    fn default() -> Self {
        Self { events: 30 * DAY, receipts: 7 * DAY, checkpoints: 14 * DAY }
    }
}
