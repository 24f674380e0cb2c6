//! Measures an `afterword` binary over gRPC, and its peers on the same workload. `tests/benchmark` runs it.
//!
//! Every scenario checks the answers that it times, so a broken server fails instead of looking fast.

#![expect(clippy::print_stdout, reason = "the report is this program's output")]

mod corpus;
mod frontend;
mod lab;
mod machine;
mod meter;
mod model;
mod options;
mod peers;
mod report;
mod responses;
mod rows;
mod scenarios;
mod server;

use std::time::Instant;

use anyhow::{Context, Result, ensure};
use clap::Parser;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

use crate::{
    corpus::Corpus,
    lab::Lab,
    machine::Machine,
    model::{Model, Pace},
    options::{Options, Subcommand},
    peers::Peers,
    report::Report,
    rows::Subject,
};

/// As in the binary, whose frontends this stands for.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

// One thread, to leave the other cores to the server.
#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<()> {
    let options = Options::parse();
    // Each streaming turn holds a socket to the model.
    let most = getrlimit(Resource::Nofile).maximum;
    setrlimit(Resource::Nofile, Rlimit { current: most, maximum: most })?;
    match options.subcommand {
        Some(Subcommand::Model { commanding: true }) => serve_model(Pace::Commanding),
        Some(Subcommand::Model { commanding: false }) => serve_model(Pace::Instant),
        None => measure(&options).await,
    }
}

fn serve_model(pace: Pace) -> Result<()> {
    let model = Model::start(&Corpus::generate(model::REPLIES * 2), pace)?;
    println!("{}", model.url());
    std::io::copy(&mut std::io::stdin(), &mut std::io::sink())?;
    Ok(())
}

async fn measure(options: &Options) -> Result<()> {
    let selection = options.selection()?;
    let mut lab = Lab::new(options)?;
    let mut report = Report::new(Machine::describe(lab.scratch())?, options.quick);

    let postgres = options.postgres.clone().filter(|_| !options.no_postgres);
    let layouts = [(Subject::Sqlite, None), (Subject::Embedding, None)].into_iter();
    for (subject, url) in layouts.chain(postgres.map(|url| (Subject::Postgres, Some(url)))) {
        (lab.postgres, lab.embeds) = (url, subject == Subject::Embedding);
        let rows = selection.rows(subject);
        if lab.embeds && !rows.is_empty() {
            scenarios::fetch_embedder(&lab).await?;
        }
        let mut due: Vec<_> = rows.iter().map(|row| row.scenario).collect();
        due.dedup();
        for scenario in due {
            let (name, start) = (format!("{scenario:?} ({subject:?})"), Instant::now());
            let figures = scenarios::run(scenario, &lab).await;
            eprintln!("{name} took {:.1} s", start.elapsed().as_secs_f64());
            report.record(subject, &rows, figures.context(name));
        }
    }

    if let Some(python) = options.python() {
        let peers = Peers { python, script: options.peer_script.clone() };
        for subject in [Subject::Hermes, Subject::SqliteSession, Subject::Codex] {
            let rows = selection.rows(subject);
            let figures = peers.measure(&lab, subject, &rows).await;
            report.record(subject, &rows, figures.with_context(|| format!("{subject:?}")));
        }
    }

    println!("{}", report.markdown());
    match &options.json {
        Some(file) => std::fs::write(file, serde_json::to_string_pretty(&report.json())? + "\n")
            .with_context(|| format!("writing {}", file.display()))?,
        None => println!("```json\n{}\n```", report.json()),
    }
    ensure!(report.is_complete(), "some scenarios failed");
    Ok(())
}
