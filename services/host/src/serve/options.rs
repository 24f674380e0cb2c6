//! Each service's options, from the settings.

use afterword_session::Share;
use anyhow::Result;

use crate::{data_dir::DataDir, settings::Settings};

pub(super) fn worker(settings: &Settings, data_dir: &DataDir) -> Result<afterword_worker::Options> {
    let catalog = settings.catalog()?;
    let profiles = settings.profiles(&catalog)?;
    if catalog.models.is_empty()
        && profiles.values().all(|profile| profile.catalog.models.is_empty())
    {
        tracing::warn!(
            "no model is configured: history can be read and imported, but no turn can run"
        );
    }
    Ok(afterword_worker::Options {
        catalog,
        profiles,
        max_agents: settings.limits.live_agents,
        max_agent_bytes: settings.limits.live_agent_bytes,
        limits: afterword_worker::Limits {
            turn_steps: settings.limits.turn_steps,
            review_steps: settings.limits.review_steps,
            review_tokens: settings.limits.review_tokens.into(),
            knowledge_bytes: settings.limits.knowledge_prompt_bytes,
        },
        workspaces: afterword_worker::WorkspaceOptions {
            directory: data_dir.path().join("workspaces"),
            private: settings.private_paths(),
            secret: crate::inputs::files(),
            // On Linux this is the program that is running, also after an upgrade has replaced its file.
            supervisor: if cfg!(target_os = "linux") {
                "/proc/self/exe".into()
            } else {
                std::env::current_exe()?
            },
            bounds: afterword_workspace::Bounds {
                bytes: settings.limits.checkpoint_bytes,
                age: settings.retention.checkpoints,
            },
        },
    })
}

/// Needs the server's lock.
pub(super) fn session(
    settings: &Settings,
    data_dir: &DataDir,
) -> Result<afterword_session::Options> {
    let Settings { learning, limits, timeouts, node_name, .. } = settings;
    Ok(afterword_session::Options {
        node_name: node_name.clone().map_or_else(|| data_dir.node_name(), Ok)?,
        lease: timeouts.lease,
        bootstrap_token: (!settings.no_auth)
            .then(|| data_dir.settle_token(settings.bootstrap_token.clone()))
            .transpose()?,
        limits: afterword_session::Limits {
            prompt_bytes: limits.prompt_bytes,
            attachment_bytes: limits.attachment_bytes,
            queued_prompts: limits.queued_prompts,
            import_bytes: limits.import_bytes,
            calls_per_profile: limits.calls_per_profile,
            streams: Share { node: limits.streams, profile: limits.streams_per_profile },
            runs: Share { node: limits.runs, profile: limits.runs_per_profile },
            live_sessions: Share {
                node: limits.live_sessions,
                profile: limits.live_sessions_per_profile,
            },
        },
        auto_title: settings.auto_title.unwrap_or(true),
        auto_review: afterword_session::AutoReview {
            turns: learning.review_every_turns,
            tool_steps: learning.review_every_tool_steps,
            quiet: learning.review_after_quiet,
        },
        curation: afterword_session::Curation {
            // It asks what a second opinion does, so a model that cannot give one is not asked unbidden.
            changed_items: if learning.second_opinion { learning.curate_after_changes } else { 0 },
            idle: learning.curate_after_idle,
            unused: learning.retire_skills_after,
        },
        learns_skills: learning.skills,
        second_opinion: learning.second_opinion,
        worker_wait: timeouts.worker_wait,
        patience: afterword_session::Patience {
            resume: timeouts.resume,
            scheduled_approval: timeouts.scheduled_approval,
        },
        idle_release: timeouts.idle_release,
        shutdown_grace: timeouts.shutdown_grace,
    })
}
