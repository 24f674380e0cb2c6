//! The commands on memories, skills and changesets.

use std::path::PathBuf;

use clap::{ColorChoice, Subcommand, ValueEnum};

#[derive(clap::Args)]
pub(crate) struct Memory {
    #[command(subcommand)]
    pub(crate) action: Option<MemoryAction>,
}

#[derive(Subcommand)]
pub(crate) enum MemoryAction {
    /// List the memories, with their evidence [default]
    List,
    /// Add a memory
    Add {
        content: String,
        #[arg(long, default_value = "user")]
        target: Target,
    },
    /// Change a memory's text
    Edit { id: String, content: String },
    /// Delete a memory
    Delete {
        id: String,
        /// Remove every version's text for good, also of a memory that is deleted already
        #[arg(long)]
        erase: bool,
    },
}

#[derive(Clone, Copy, ValueEnum)]
pub(crate) enum Target {
    /// About the user
    User,
    /// The agent's own notes
    Notes,
}

#[derive(clap::Args)]
pub(crate) struct Skills {
    #[command(subcommand)]
    pub(crate) action: Option<SkillAction>,
}

#[derive(Subcommand)]
pub(crate) enum SkillAction {
    /// List the skills [default]
    List,
    /// Print a skill, with where it came from
    Show {
        name: String,
        /// An earlier version [default: the current one]
        #[arg(long, value_name = "N")]
        version: Option<u32>,
    },
    /// Add or update the skill in a folder, or all those below it
    Import { dir: PathBuf },
    /// Write each skill as a folder
    Export {
        dir: PathBuf,
        /// Only these [default: all]
        names: Vec<String>,
        /// Replace a folder that is there and differs
        #[arg(long)]
        force: bool,
    },
    /// Delete a skill
    Delete {
        name: String,
        /// Remove every version's text for good, also of a skill that is deleted already
        #[arg(long)]
        erase: bool,
    },
}

#[derive(clap::Args)]
pub(crate) struct Changes {
    #[command(subcommand)]
    pub(crate) action: Option<ChangeAction>,
    #[command(flatten)]
    pub(crate) filter: ChangeFilter,
    /// When to colour the diffs
    #[arg(long, global = true, value_name = "WHEN", default_value = "auto")]
    pub(crate) color: ColorChoice,
}

#[derive(clap::Args)]
pub(crate) struct ChangeFilter {
    /// List only those that wait for approval
    #[arg(long)]
    pub(crate) pending: bool,
    /// List only those that this session made
    #[arg(long, short, value_name = "ID")]
    pub(crate) session: Option<String>,
    /// How many to list; 0 lists all [default: 20]
    #[arg(long, short = 'n', value_name = "N")]
    limit: Option<usize>,
}

impl ChangeFilter {
    pub(crate) fn limit(&self) -> usize {
        self.limit.unwrap_or(20)
    }

    /// The flags count on either side of `list`.
    pub(crate) fn or(self, earlier: Self) -> Self {
        Self {
            pending: self.pending || earlier.pending,
            session: self.session.or(earlier.session),
            limit: self.limit.or(earlier.limit),
        }
    }
}

#[derive(Subcommand)]
pub(crate) enum ChangeAction {
    /// List the changesets, with their diffs [default]
    List(ChangeFilter),
    /// Print one changeset
    Show { id: String },
    /// Apply a changeset's pending edits
    Approve {
        #[command(flatten)]
        edits: Edits,
        /// Apply them even if their items have changed since
        #[arg(long)]
        force: bool,
    },
    /// Turn a changeset's pending edits down
    Reject(Edits),
    /// Take a changeset's applied edits back
    Revert(Edits),
}

#[derive(clap::Args)]
pub(crate) struct Edits {
    /// The changeset
    pub(crate) id: String,
    /// Only this edit of it; may be repeated
    #[arg(long = "edit", value_name = "ID")]
    pub(crate) edit_ids: Vec<String>,
}
