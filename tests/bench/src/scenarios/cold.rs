//! The first thing that a new process does. Its data exists already, and its files are in the page cache.

use std::time::Instant;

use afterword_proto::v1::{RefineRequest, RunState, WaitRunRequest};
use anyhow::{Context, Result, ensure};

use super::turns::expect_history;
use crate::{
    corpus::MESSAGE_BYTES,
    frontend::new_id,
    lab::Lab,
    meter::{CpuReading, median_figure, milliseconds},
    report::quantity,
    rows::{Figure, Unit},
};

/// From the spawn, through connecting, CreateSession, Watch and Submit, to the first delta.
pub(super) async fn start(lab: &Lab) -> Result<Figure> {
    let mut site = lab.site(&lab.model).await?;
    let mut figures = Vec::new();
    for turn in 0..=lab.size(15, 1) {
        let start = Instant::now();
        let server = site.start().await?;
        let mut chat = server.connect().await?.create().await?;
        let first_delta = chat.turn(lab.corpus.prompt(turn)).await?;
        let cpu_ms = server.processes().cpu()?.ms_since(&CpuReading::default());
        figures.push(Figure::new("start", milliseconds(first_delta - start)).with_cpu(cpu_ms));
        drop(chat);
        site = server.stop().await?;
    }
    // The first start made the database.
    median_figure(figures.split_off(1))
}

/// From Watch and Submit, as a process's first calls, to the first delta.
pub(super) async fn resume(lab: &Lab) -> Result<Figure> {
    let ((mut server, frontend), messages) = (lab.start().await?, lab.size(10_000, 100));
    let id = frontend.import(lab.corpus.span(0, messages)).await?;
    frontend.await_index().await?;
    drop(frontend);

    let mut figures = Vec::new();
    for turn in 0..lab.size(5, 1) {
        server = server.stop().await?.start().await?;
        let frontend = server.connect().await?;
        lab.model.rewind();
        let start = Instant::now();
        let first_delta = frontend.open(&id).await?.turn(lab.corpus.prompt(turn)).await?;
        expect_history(lab, messages)?;
        figures.push(Figure::new("resume", milliseconds(first_delta - start)));
    }
    median_figure(figures)
}

pub(super) async fn refine(lab: &Lab) -> Result<Vec<Figure>> {
    Ok(vec![
        refine_at(lab, "refine-169", 169).await?,
        refine_at(lab, "refine-10000", lab.size(10_000, 200)).await?,
    ])
}

/// From Refine, as a process's first call, until the model has read a whole request.
async fn refine_at(lab: &Lab, row: &str, messages: usize) -> Result<Figure> {
    let (mut server, frontend) = lab.start().await?;
    let mut sessions = Vec::new();
    for _ in 0..lab.size(7, 1) {
        sessions.push(frontend.import(lab.corpus.span(0, messages)).await?);
    }
    frontend.await_index().await?;
    drop(frontend);

    let mut figures = Vec::new();
    for session_id in sessions {
        server = server.stop().await?.start().await?;
        let mut rpc = server.connect().await?.rpc();
        let request = RefineRequest { session_id, request_id: new_id(), ..Default::default() };
        lab.model.rewind();
        let (before, start) = (server.processes().cpu()?, Instant::now());
        let run_id = rpc.refine(request).await?.into_inner().run_id;
        let ended = rpc.wait_run(WaitRunRequest { run_id, ..Default::default() }).await?;
        let cpu_ms = server.processes().cpu()?.ms_since(&before);

        let run = ended.into_inner().run.context("no run")?;
        ensure!(run.state() == RunState::Completed, "a review ended as {run:?}");
        let asked = lab.model.first_request().context("the model was not asked")?;
        let size = quantity(asked.bytes as f64, Unit::Bytes);
        ensure!(asked.bytes > messages * MESSAGE_BYTES, "the review sent only {size}");
        let figure = Figure::new(row, milliseconds(asked.at - start)).with_cpu(cpu_ms);
        figures.push(figure.with_note(format!("A request of {size}; CPU of the whole review")));
    }
    median_figure(figures)
}
