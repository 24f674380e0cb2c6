//! Which paths an import reads, and whether they hold what it was told.

use std::{
    env,
    path::{Path, PathBuf},
};

use afterword_formats::history::Kind;
use anyhow::{Context, Result, anyhow, bail};

use crate::{args::Source, failure::Failure};

/// Those that were given, or else the source's usual place.
pub(super) fn paths(source: Source, mut given: Vec<PathBuf>) -> Result<Vec<PathBuf>> {
    if given.is_empty() {
        let (variable, folder) = match source {
            Source::ClaudeCode => ("CLAUDE_CONFIG_DIR", ".claude"),
            Source::Codex => ("CODEX_HOME", ".codex"),
            _ => bail!(Failure::Usage("name the file or the folder to import")),
        };
        let named = env::var_os(variable).filter(|path| !path.is_empty()).map(PathBuf::from);
        let usual = named.or_else(|| Some(env::home_dir()?.join(folder)));
        given.push(usual.context("there is no home folder; name the folder to import")?);
    }
    for path in &given {
        path.metadata().map_err(|error| anyhow!("cannot read {}: {error}", path.display()))?;
    }
    Ok(given)
}

pub(super) fn require_kind(source: Source, path: &Path) -> Result<()> {
    let (right, command, what) = match Kind::of(path) {
        None => return Ok(()),
        Some(Kind::Chatgpt) => (Source::Chatgpt, "chatgpt", "ChatGPT's export"),
        Some(Kind::Claude) => (Source::Claude, "claude", "Claude's export"),
        Some(Kind::ClaudeCode) => (Source::ClaudeCode, "claude-code", "Claude Code's"),
        Some(Kind::Codex) => (Source::Codex, "codex", "Codex's"),
        Some(Kind::Hermes) => (Source::Hermes, "hermes", "Hermes Agent's"),
        Some(Kind::Afterword) => (Source::Afterword, "afterword", "Afterword's own export"),
        // Hermes's exports have that form too.
        Some(Kind::Openai) if source == Source::Hermes => return Ok(()),
        Some(Kind::Openai) => (Source::Openai, "openai", "in the form of OpenAI's chat API"),
    };
    if right != source {
        bail!("it is {what}; use `afterword import {command}`");
    }
    Ok(())
}
