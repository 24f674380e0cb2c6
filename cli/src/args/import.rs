//! The arguments of `afterword import`.

use std::path::PathBuf;

use clap::ValueEnum;

#[derive(clap::Args)]
pub(crate) struct Import {
    #[arg(ignore_case = true)]
    pub(crate) source: Source,
    /// [default for claude-code and codex: where they keep their sessions]
    #[arg(value_name = "PATH")]
    pub(crate) paths: Vec<PathBuf>,
    /// Read everything and report what is there, without a server
    #[arg(long)]
    pub(crate) dry_run: bool,
    /// Keep running, and import what Claude Code or Codex writes from now on too
    #[arg(long, conflicts_with = "dry_run")]
    pub(crate) follow: bool,
}

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
pub(crate) enum Source {
    /// ChatGPT's data export: the ZIP, its folder, or a conversations.json
    Chatgpt,
    /// Claude's data export, likewise
    Claude,
    /// Claude Code's sessions: a folder, or one file
    ClaudeCode,
    /// Codex's sessions, likewise
    Codex,
    /// A Hermes Agent home, a state.db, or an export
    Hermes,
    /// Messages in the form of OpenAI's chat API, as JSON or JSONL
    Openai,
    /// What `afterword export` printed, or the folder of `afterword export --all`
    Afterword,
}
