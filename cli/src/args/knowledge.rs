//! The commands on memories, skills and changesets.

use std::path::PathBuf;

use clap::{ColorChoice, Subcommand, ValueEnum, builder::NonEmptyStringValueParser};
use jiff::{Timestamp, civil::DateTime, tz::TimeZone};

#[derive(clap::Args)]
pub(crate) struct Recall {
    /// Any text
    #[arg(required = true)]
    pub(crate) query: Vec<String>,
    /// Only these, with commas between [default: all]
    #[arg(long = "kind", value_name = "KINDS", value_delimiter = ',')]
    pub(crate) kinds: Vec<RecallOf>,
    /// Leave out what belongs to another project
    #[arg(long, value_name = "NAME")]
    pub(crate) project: Option<String>,
    /// Only this session's messages, and what it taught
    #[arg(long, short, value_name = "ID", value_parser = NonEmptyStringValueParser::new())]
    pub(crate) session: Option<String>,
    /// Only what was said from this day or time on, such as 2026-04-01
    #[arg(long, value_name = "DATE", value_parser = moment)]
    pub(crate) after: Option<Timestamp>,
    /// Only what was said before this day or time
    #[arg(long, value_name = "DATE", value_parser = moment)]
    pub(crate) before: Option<Timestamp>,
    /// How many to list, up to 100
    #[arg(long, short = 'n', value_name = "N", default_value_t = 10, value_parser = clap::value_parser!(i32).range(1..=100))]
    pub(crate) limit: i32,
}

#[derive(Clone, Copy, ValueEnum)]
pub(crate) enum RecallOf {
    Memory,
    Skill,
    Message,
}

/// One without an offset is in this machine's zone.
fn moment(text: &str) -> Result<Timestamp, &'static str> {
    let local = || TimeZone::system().to_timestamp(text.parse::<DateTime>()?);
    text.parse()
        .or_else(|_| local())
        .map_err(|_| "give a day as 2026-04-01, or a time as 2026-04-01T09:30")
}

#[derive(clap::Args)]
pub(crate) struct Refine {
    /// [default: the most recently active]
    pub(crate) session: Option<String>,
    /// What to look for
    #[arg(long, value_name = "TEXT")]
    pub(crate) focus: Option<String>,
    /// Review every session that has unreviewed messages, oldest first. Run it again to resume
    #[arg(long, conflicts_with_all = ["session", "focus"])]
    pub(crate) all: bool,
    #[command(flatten)]
    pub(crate) backlog: Backlog,
}

#[derive(clap::Args)]
#[command(next_help_heading = "With --all")]
#[group(requires = "all", conflicts_with_all = ["session", "focus"], multiple = true)]
pub(crate) struct Backlog {
    /// Only sessions with a message from this day or time on, such as 2026-04-01
    #[arg(long, value_name = "DATE", value_parser = moment)]
    pub(crate) since: Option<Timestamp>,
    /// Only those from this source, such as chatgpt or claude-code
    #[arg(long, value_name = "NAME")]
    pub(crate) source: Option<String>,
    /// Only those of this project
    #[arg(long, value_name = "NAME")]
    pub(crate) project: Option<String>,
    /// How many to review at once [default: as many as the model takes, up to 4]
    #[arg(long, short = 'j', value_name = "N", value_parser = clap::value_parser!(u32).range(1..=32))]
    pub(crate) jobs: Option<u32>,
    /// Only say how many sessions and tokens it would be
    #[arg(long)]
    pub(crate) dry_run: bool,
}

#[derive(clap::Args)]
pub(crate) struct Memory {
    #[command(subcommand)]
    pub(crate) action: Option<MemoryAction>,
}

#[derive(Subcommand)]
pub(crate) enum MemoryAction {
    /// List the memories, with their evidence [default]
    List(MemoryFilter),
    /// Find the memories that best fit a text
    Search {
        #[arg(required = true)]
        query: Vec<String>,
        /// How many to list, up to 100
        #[arg(long, short = 'n', value_name = "N", default_value_t = 20, value_parser = clap::value_parser!(i32).range(1..=100))]
        limit: i32,
    },
    /// Add a memory
    Add {
        content: String,
        #[arg(long, default_value = "user")]
        target: Target,
        /// Keep it in every system prompt
        #[arg(long)]
        pin: bool,
        #[command(flatten)]
        placing: Placing,
    },
    /// Change a memory's text, its project or its `when`
    Edit {
        /// Its id, or the last 8 characters of that
        id: String,
        #[arg(required_unless_present_any = ["project", "when"])]
        content: Option<String>,
        #[command(flatten)]
        placing: Placing,
    },
    /// Keep memories in every system prompt
    Pin {
        #[arg(required = true)]
        ids: Vec<String>,
    },
    /// Have memories be recalled only when they matter
    Unpin {
        #[arg(required = true)]
        ids: Vec<String>,
    },
    /// Delete memories
    Delete {
        #[arg(required = true)]
        ids: Vec<String>,
        /// Remove every version's text for good, also of a memory that is deleted already
        #[arg(long)]
        erase: bool,
    },
}

#[derive(Default, clap::Args)]
pub(crate) struct MemoryFilter {
    /// Only the pinned
    #[arg(long)]
    pub(crate) pinned: bool,
    /// Only this project's; "" for those that hold everywhere
    #[arg(long, value_name = "NAME")]
    pub(crate) project: Option<String>,
}

#[derive(clap::Args)]
pub(crate) struct Placing {
    /// It holds only in this project; "" means everywhere
    #[arg(long, value_name = "NAME")]
    pub(crate) project: Option<String>,
    /// A few words on the situations in which it matters, by which it is recalled too
    #[arg(long, value_name = "TEXT")]
    pub(crate) when: Option<String>,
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
        pending: Pending,
        /// Apply them even if their items have changed since
        #[arg(long)]
        force: bool,
    },
    /// Turn a changeset's pending edits down
    Reject(Pending),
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

#[derive(clap::Args)]
pub(crate) struct Pending {
    /// The changesets
    #[arg(required_unless_present = "all")]
    pub(crate) ids: Vec<String>,
    /// Only this edit; may be repeated
    #[arg(long = "edit", value_name = "ID")]
    pub(crate) edit_ids: Vec<String>,
    /// Every edit that waits
    #[arg(long, conflicts_with_all = ["ids", "edit_ids"])]
    pub(crate) all: bool,
}
