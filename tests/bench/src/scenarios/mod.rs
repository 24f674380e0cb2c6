//! The experiments. Each starts a server of its own, and gives the figures of one or more rows.

mod append;
mod cold;
mod completions;
mod growth;
mod history;
mod import;
mod learning;
mod library;
mod memory;
mod recall;
mod schedules;
mod soak;
mod streams;
mod turns;
mod walls;
mod workspace;

use std::time::Duration;

use anyhow::{Context, Result};
use futures::{FutureExt, TryFutureExt, future::LocalBoxFuture};

use crate::{
    lab::Lab,
    rows::{Figure, Scenario},
};

/// Far more than any scenario needs, so that a server which hangs fails the run.
const PATIENCE: Duration = Duration::from_secs(600);

pub(crate) async fn run(scenario: Scenario, lab: &Lab) -> Result<Vec<Figure>> {
    let work = match scenario {
        Scenario::Start => one(cold::start(lab)),
        Scenario::ShortTurn => one(turns::warm(lab, "turn-20", 20, lab.size(40, 1))),
        Scenario::LongTurn => {
            one(turns::warm(lab, "turn-2000", lab.size(2_000, 40), lab.size(10, 1)))
        }
        Scenario::Completions => completions::beside_grpc(lab).boxed_local(),
        Scenario::Schedules => one(schedules::idle(lab)),
        Scenario::Throughput => one(turns::throughput(lab)),
        Scenario::Memory => one(memory::per_session(lab)),
        Scenario::Read => one(history::read(lab)),
        Scenario::Undo => one(history::undo(lab)),
        Scenario::Edit => one(history::edit(lab)),
        Scenario::Append => one(append::eight_writers(lab)),
        Scenario::Library => library::list_and_search(lab).boxed_local(),
        Scenario::Disk => one(library::disk_after_turns(lab)),
        Scenario::Rest => one(memory::at_rest(lab)),
        Scenario::Resume => one(cold::resume(lab)),
        Scenario::Command => one(workspace::turn_with_a_command(lab)),
        Scenario::Indexer => one(recall::embed(lab, lab.size(200, 2))),
        Scenario::Watchers => one(memory::with_watchers(lab)),
        Scenario::Streams => streams::many_at_once(lab).boxed_local(),
        Scenario::Refine => cold::refine(lab).boxed_local(),
        Scenario::LongerHistory => growth::longer_history(lab).boxed_local(),
        Scenario::MoreSessions => one(growth::more_sessions(lab)),
        Scenario::MoreMemories => one(learning::more_memories(lab)),
        Scenario::LongerReview => one(learning::longer_review(lab)),
        Scenario::SharedKnowledge => one(learning::shared_knowledge(lab)),
        Scenario::Recall => recall::at_size(lab).boxed_local(),
        Scenario::BusyIndexer => one(recall::beside_the_indexer(lab)),
        Scenario::Neighbour => one(walls::beside_scans(lab)),
        Scenario::Erasure => one(walls::beside_an_erasure(lab)),
        Scenario::Workspace => workspace::beside_git_and_ripgrep(lab).boxed_local(),
        Scenario::SmallImport => import::export(lab, "import-small", 200).boxed_local(),
        Scenario::LargeImport => import::export(lab, "import-large", 2000).boxed_local(),
        Scenario::LongRollout => import::rollout(lab, "import-rollout", 700).boxed_local(),
        Scenario::Soak => soak::run(lab).boxed_local(),
    };
    let limit = if scenario == Scenario::Soak { lab.soak + PATIENCE } else { PATIENCE };
    tokio::time::timeout(limit, work).await.context("the scenario hangs")?
}

/// So that no scenario has the download.
pub(crate) async fn fetch_embedder(lab: &Lab) -> Result<()> {
    tokio::time::timeout(PATIENCE, recall::embed(lab, 1)).await.context("no embedder")?.map(drop)
}

fn one<'a>(
    work: impl Future<Output = Result<Figure>> + 'a,
) -> LocalBoxFuture<'a, Result<Vec<Figure>>> {
    work.map_ok(|figure| vec![figure]).boxed_local()
}
