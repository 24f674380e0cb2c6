//! The commands for MCP tools and approvals.

use clap::{Subcommand, ValueEnum};

#[derive(clap::Args)]
pub(crate) struct Tools {
    #[command(subcommand)]
    pub(crate) action: Option<ToolAction>,
}

#[derive(Subcommand)]
pub(crate) enum ToolAction {
    /// List the tools [default]
    List,
    /// Give a session the tools that the servers have now
    Reload {
        /// [default: the most recently active]
        session: Option<String>,
    },
    /// Have a tool ask again, in every session
    Revoke { tool: String },
}

#[derive(clap::Args)]
pub(crate) struct Approve {
    /// As `afterword approvals` lists it
    pub(crate) approval: String,
    /// Which calls of that tool may run
    #[arg(long = "for", value_name = "WHICH", value_enum, default_value_t = Extent::Once)]
    pub(crate) extent: Extent,
}

#[derive(Clone, Copy, ValueEnum)]
pub(crate) enum Extent {
    /// This one
    Once,
    /// All in this session
    Session,
    /// All in this profile
    Always,
}

#[derive(clap::Args)]
pub(crate) struct Deny {
    /// As `afterword approvals` lists it
    pub(crate) approval: String,
    /// What the agent is told
    #[arg(long, value_name = "TEXT")]
    pub(crate) reason: Option<String>,
}

/// How `ask` answers approvals by itself.
#[derive(Clone, clap::Args)]
pub(crate) struct Answers {
    /// Let a tool run, or commands that begin so, such as "cargo test"; never outside the sandbox. May be repeated
    #[arg(long, value_name = "WHAT")]
    pub(crate) allow: Vec<String>,
    /// Without a terminal: deny any other call that nobody has answered in this time
    #[arg(long, value_name = "SECS", default_value_t = 60)]
    pub(crate) approval_timeout: u32,
}
