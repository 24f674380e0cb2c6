//! The arguments of `afterword sessions`.

use clap::{Subcommand, builder::NonEmptyStringValueParser};

#[derive(clap::Args)]
pub(crate) struct Sessions {
    #[command(subcommand)]
    pub(crate) action: Option<SessionAction>,
    #[command(flatten)]
    pub(crate) filter: SessionFilter,
}

#[derive(Subcommand)]
pub(crate) enum SessionAction {
    /// List the sessions, the most recently active first [default]
    List(SessionFilter),
    /// Erase a session, with all that is stored of it
    Delete {
        #[arg(value_parser = NonEmptyStringValueParser::new())]
        id: String,
        /// Also erase what was learned from this session alone
        #[arg(long)]
        forget: bool,
        /// Confirm that it cannot be brought back
        #[arg(long, required = true)]
        yes: bool,
    },
}

#[derive(clap::Args)]
pub(crate) struct SessionFilter {
    /// How many to list; 0 lists all [default: 50]
    #[arg(long, short = 'n', value_name = "N")]
    limit: Option<usize>,
    /// Include archived sessions
    #[arg(long)]
    pub(crate) archived: bool,
}

impl SessionFilter {
    pub(crate) fn limit(&self) -> usize {
        self.limit.unwrap_or(50)
    }

    /// The flags count on either side of `list`.
    pub(crate) fn or(self, earlier: Self) -> Self {
        Self { limit: self.limit.or(earlier.limit), archived: self.archived || earlier.archived }
    }
}
