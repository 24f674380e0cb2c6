//! A steady mixed load, under which memory, descriptors and the WAL must stop growing.
//!
//! An abandoned session and its agent stay live for five minutes, so the first quarter of a full soak is not compared.

use std::{
    cell::Cell,
    time::{Duration, Instant},
};

use afterword_proto::v1::DeleteSessionRequest;
use anyhow::{Result, ensure};
use futures::future::try_join_all;
use tokio::time::{MissedTickBehavior, interval};

use crate::{
    frontend::new_id,
    lab::Lab,
    report::quantity,
    rows::{Figure, Unit},
    server::Server,
};

const USERS: usize = 16;
const BETWEEN_TURNS: Duration = Duration::from_millis(80);
const READINGS: u32 = 40;

pub(super) async fn run(lab: &Lab) -> Result<Vec<Figure>> {
    let (server, _) = lab.start().await?;
    let turns = Cell::new(0);
    let (before, start) = (server.processes().cpu()?, Instant::now());
    let users = try_join_all((0..USERS).map(|_| keep_talking(lab, &server, &turns, start)));
    let (_, [memory, descriptors, wal]) = tokio::try_join!(users, observe(lab, &server))?;

    let turns = turns.get() as f64;
    let rate = Figure::new("soak-rate", turns / start.elapsed().as_secs_f64())
        .with_cpu(server.processes().cpu()?.ms_since(&before) / turns)
        .with_note(format!("{turns} turns in {:.1} minutes", lab.soak.as_secs_f64() / 60.0));
    Ok(vec![
        rate,
        drift("soak-memory", memory, Unit::Bytes),
        drift("soak-descriptors", descriptors, Unit::Count),
        drift("soak-wal", wal, Unit::Bytes),
    ])
}

/// Each conversation has a connection of its own. Every other one is deleted, and the rest abandoned.
async fn keep_talking(
    lab: &Lab,
    server: &Server,
    turns: &Cell<usize>,
    start: Instant,
) -> Result<()> {
    let mut ticks = interval(BETWEEN_TURNS);
    ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
    let mut deletes = false;
    while start.elapsed() < lab.soak {
        let frontend = server.connect().await?;
        let mut chat = frontend.create().await?;
        for _ in 0..lab.size(20, 2) {
            ticks.tick().await;
            chat.turn(lab.corpus.prompt(turns.replace(turns.get() + 1))).await?;
        }
        chat.undo().await?;
        frontend.newest(&chat.id, 2).await?;
        frontend.list(1).await?;
        let hits = frontend.search(lab.corpus.common_word()).await?;
        ensure!(!hits.is_empty(), "a search found nothing");
        if deletes {
            let (session_id, request_id) = (chat.id, new_id());
            let request = DeleteSessionRequest { session_id, request_id, ..Default::default() };
            frontend.rpc().delete_session(request).await?;
        }
        deletes = !deletes;
    }
    Ok(())
}

async fn observe(lab: &Lab, server: &Server) -> Result<[Vec<f64>; 3]> {
    let [mut memory, mut descriptors, mut wal] = <[Vec<f64>; 3]>::default();
    for _ in 0..READINGS {
        tokio::time::sleep(lab.soak / READINGS).await;
        memory.push(server.processes().resident_bytes()?);
        descriptors.push(server.processes().descriptors()? as f64);
        wal.push(server.site.profile_bytes("-wal")?);
    }
    Ok([memory, descriptors, wal])
}

fn drift(row: &str, series: Vec<f64>, unit: Unit) -> Figure {
    let peak = |quarter: &[f64]| quarter.iter().copied().fold(0.0, f64::max);
    let peaks: Vec<_> = series.chunks(series.len() / 4).map(peak).collect();
    let shown: Vec<_> = peaks.iter().map(|&peak| quantity(peak, unit)).collect();
    let note = format!("Peaks by quarter: {}", shown.join(", "));
    Figure { series, note, ..Figure::new(row, peaks[3] / peaks[1]) }
}
