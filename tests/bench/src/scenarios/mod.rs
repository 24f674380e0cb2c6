//! The experiments. Each starts a server of its own, and gives the figures of one or more rows.

mod append;
mod cold;
mod growth;
mod history;
mod library;
mod memory;
mod soak;
mod streams;
mod turns;

use std::time::Duration;

use anyhow::{Context, Result};
use futures::{FutureExt, TryFutureExt, future::LocalBoxFuture};

use crate::{lab::Lab, rows::Figure};

/// Far more than any scenario needs, so that a server which hangs fails the run.
const PATIENCE: Duration = Duration::from_secs(600);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Scenario {
    Start,
    ShortTurn,
    LongTurn,
    Throughput,
    Memory,
    Read,
    Undo,
    Edit,
    Append,
    Library,
    Disk,
    Watchers,
    Streams,
    Refine,
    LongerHistory,
    MoreSessions,
    Soak,
}

impl Scenario {
    pub(crate) async fn run(self, lab: &Lab) -> Result<Vec<Figure>> {
        let work = match self {
            Self::Start => one(cold::start(lab)),
            Self::ShortTurn => one(turns::warm(lab, "turn-20", 20, lab.size(40, 1))),
            Self::LongTurn => {
                one(turns::warm(lab, "turn-2000", lab.size(2_000, 40), lab.size(10, 1)))
            }
            Self::Throughput => one(turns::throughput(lab)),
            Self::Memory => one(memory::per_session(lab)),
            Self::Read => one(history::read(lab)),
            Self::Undo => one(history::undo(lab)),
            Self::Edit => one(history::edit(lab)),
            Self::Append => one(append::eight_writers(lab)),
            Self::Library => library::list_and_search(lab).boxed_local(),
            Self::Disk => one(library::disk_after_turns(lab)),
            Self::Watchers => one(memory::with_watchers(lab)),
            Self::Streams => streams::many_at_once(lab).boxed_local(),
            Self::Refine => cold::refine(lab).boxed_local(),
            Self::LongerHistory => growth::longer_history(lab).boxed_local(),
            Self::MoreSessions => one(growth::more_sessions(lab)),
            Self::Soak => soak::run(lab).boxed_local(),
        };
        let limit = if self == Self::Soak { lab.soak + PATIENCE } else { PATIENCE };
        tokio::time::timeout(limit, work).await.context("the scenario hangs")?
    }
}

fn one<'a>(
    work: impl Future<Output = Result<Figure>> + 'a,
) -> LocalBoxFuture<'a, Result<Vec<Figure>>> {
    work.map_ok(|figure| vec![figure]).boxed_local()
}
