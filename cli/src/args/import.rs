//! The arguments of `afterword import`.

use std::path::PathBuf;

use clap::ValueEnum;

#[derive(clap::Args)]
pub(crate) struct Import {
    #[arg(ignore_case = true)]
    pub(crate) source: Source,
    #[arg(required = true, value_name = "PATH")]
    pub(crate) paths: Vec<PathBuf>,
    /// Read everything and report what is there, without a server
    #[arg(long)]
    pub(crate) dry_run: bool,
}

#[derive(Clone, Copy, ValueEnum)]
pub(crate) enum Source {
    /// A Hermes Agent home, a state.db, or an export
    Hermes,
    /// Messages in the form of OpenAI's chat API, as JSON or JSONL
    Openai,
    /// What `afterword export` printed
    Afterword,
}
