//! The arguments of `afterword schedules`.

use clap::Subcommand;
use jiff::{Timestamp, civil::DateTime};

#[derive(clap::Args)]
pub(crate) struct Schedules {
    #[command(subcommand)]
    pub(crate) action: Option<ScheduleAction>,
}

#[derive(Subcommand)]
pub(crate) enum ScheduleAction {
    /// List them, each with its next and its last firing
    List,
    /// Have a prompt sent later, once or regularly
    #[command(group = clap::ArgGroup::new("when").args(["cron", "at"]).required(true))]
    Add {
        #[arg(required = true)]
        prompt: Vec<String>,
        #[command(flatten)]
        timing: Timing,
    },
    /// Change one
    Edit {
        id: String,
        #[arg(long)]
        prompt: Option<String>,
        #[command(flatten)]
        timing: Timing,
    },
    /// Keep one from firing
    Pause { id: String },
    /// Let a paused one fire again
    Resume { id: String },
    /// Remove one
    Delete { id: String },
}

#[derive(clap::Args, Default)]
pub(crate) struct Timing {
    /// Minute, hour, day of the month, month and day of the week, such as '0 9 * * MON-FRI'
    #[arg(long, conflicts_with = "at")]
    pub(crate) cron: Option<String>,
    /// Once, such as at 2027-04-01T09:30. Without an offset it is in --time-zone, or else in this machine's
    #[arg(long, value_name = "TIME", value_parser = time)]
    pub(crate) at: Option<Time>,
    /// An IANA name [default for --cron: the profile's, or else the server's]
    #[arg(long, value_name = "ZONE")]
    pub(crate) time_zone: Option<String>,
    /// An existing conversation [default: a new one each time]
    #[arg(long, short, value_name = "ID")]
    pub(crate) session: Option<String>,
}

#[derive(Clone)]
pub(crate) enum Time {
    Exact(Timestamp),
    Local(DateTime),
}

fn time(text: &str) -> Result<Time, &'static str> {
    let local = |_| text.parse().map(Time::Local);
    text.parse().map(Time::Exact).or_else(local).map_err(|_| "give a time such as 2027-04-01T09:30")
}
