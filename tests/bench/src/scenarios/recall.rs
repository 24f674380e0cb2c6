//! What recall costs with the real embedder: a query at size, its memory, and a turn beside the indexer.

use std::time::{Duration, Instant};

use afterword_proto::v1::{knowledge_service_client::KnowledgeServiceClient, *};
use anyhow::{Context, Result, ensure};

use crate::{
    frontend::{Frontend, for_each},
    lab::Lab,
    meter::Meter,
    rows::Figure,
    server::Server,
};

const MESSAGES_EACH: usize = 100;
/// About as many tokens as a question has.
const QUERY_BYTES: usize = 60;

async fn recall(frontend: &Frontend, query: &str) -> Result<RecallResponse> {
    let request = RecallRequest { query: query.into(), ..Default::default() };
    Ok(KnowledgeServiceClient::new(frontend.link()).recall(request).await?.into_inner())
}

pub(super) async fn until(frontend: &Frontend, holds: impl Fn(u64) -> bool) -> Result<()> {
    loop {
        let found = recall(frontend, "").await?;
        if found.by_meaning && holds(found.index_pending) {
            return Ok(());
        }
        tokio::time::sleep(Duration::from_millis(100)).await;
    }
}

/// Has a server of the lab's embed these many messages, and gives its embedder's CPU time for each.
pub(super) async fn embed(lab: &Lab, messages: usize) -> Result<Figure> {
    let (server, frontend) = lab.start().await?;
    frontend.import(lab.corpus.span(0, 1)).await?;
    until(&frontend, |pending| pending == 0).await?;
    let before = server.processes().embedder_cpu()?;
    frontend.import(lab.corpus.span(1, messages)).await?;
    until(&frontend, |pending| pending == 0).await?;
    let spent = server.processes().embedder_cpu()?.ms_since(&before);
    ensure!(spent > 0.0, "the embedder's thread was not found");
    Ok(Figure::new("indexer", spent / messages as f64))
}

async fn fill(lab: &Lab, frontend: &Frontend, messages: usize, memories: usize) -> Result<()> {
    for_each(messages / MESSAGES_EACH, async |number| {
        frontend.import(lab.corpus.span(number * MESSAGES_EACH, MESSAGES_EACH)).await
    })
    .await?;
    for_each(memories, async |number| {
        let request = PutMemoryRequest {
            content: lab.corpus.message(number)[100..].to_owned(),
            ..Default::default()
        };
        Ok(KnowledgeServiceClient::new(frontend.link()).put_memory(request).await.map(drop)?)
    })
    .await?;
    frontend.await_index().await
}

/// Embedding so many texts would take over an hour. So one is embedded, and every row is given a copy of its vector,
/// which costs a query the same.
async fn embedded(lab: &Lab, messages: usize, memories: usize) -> Result<Server> {
    let server = lab.site(&lab.model).await?.with_embedder()?.start().await?;
    let frontend = server.connect().await?;
    frontend.import(lab.corpus.span(0, 1)).await?;
    until(&frontend, |pending| pending == 0).await?;
    drop(frontend);
    let mut site = server.stop().await?;
    site.settings.clear();
    let server = site.start().await?;
    fill(lab, &server.connect().await?, messages, memories).await?;
    let site = server.stop().await?;
    rusqlite::Connection::open(site.profile_file())?.execute_batch(COPY_VECTORS)?;
    site.with_embedder()?.start().await
}

const COPY_VECTORS: &str = "
    INSERT OR IGNORE INTO message_vectors SELECT message_key, 'default', 0, (SELECT vector FROM message_vectors) FROM messages;
    INSERT INTO edit_vectors SELECT edit_id, 'default', 0, (SELECT vector FROM message_vectors), x'' FROM items;
    UPDATE sessions SET embedded_through = last_position;
    UPDATE items SET unembedded = 0";

pub(super) async fn at_size(lab: &Lab) -> Result<Vec<Figure>> {
    let (mut cpu_ms, mut memory, mut cold) = (Vec::new(), 0.0, Duration::ZERO);
    for scale in [lab.size(100, 1), lab.size(1000, 2)] {
        let server = embedded(lab, 100 * scale, 30 * scale).await?;
        let (frontend, before) =
            (server.connect().await?, server.processes().proportional_bytes()?);
        let began = Instant::now();
        let first = recall(&frontend, lab.corpus.message(0)).await?;
        cold = began.elapsed();
        ensure!(
            first.by_meaning && first.index_pending == 0,
            "{} texts have no vector",
            first.index_pending
        );
        let mut meter = Meter::start(server.processes())?;
        for number in 0..lab.size(101, 2) {
            let query = &lab.corpus.message(number)[..QUERY_BYTES];
            let hits = meter.time(recall(&frontend, query)).await?.hits;
            ensure!(hits.len() == 10, "a query has {} hits", hits.len());
        }
        cpu_ms.push(meter.finish("recall-cpu")?.cpu_ms.context("no CPU time")?);
        memory = server.processes().proportional_bytes()? - before;
    }
    Ok(vec![
        Figure::new("recall-cpu", cpu_ms[1])
            .with_note(format!("The first, which reads the index, takes {cold:.1?}")),
        Figure::new("recall-growth", cpu_ms[1] / cpu_ms[0]),
        Figure::new("recall-memory", memory),
    ])
}

/// Each server has a backlog of messages. The two cannot take turns, since one's embedder would burden both.
pub(super) async fn beside_the_indexer(lab: &Lab) -> Result<Figure> {
    let mut ratios = Vec::new();
    for _ in 0..lab.size(5, 1) {
        let mut medians = Vec::new();
        for embeds in [false, true] {
            let site = lab.site(&lab.model).await?;
            let server = if embeds { site.with_embedder()? } else { site }.start().await?;
            let (frontend, backlog) = (server.connect().await?, lab.size(5_000, 2_000));
            fill(lab, &frontend, backlog, 20).await?;
            if embeds {
                until(&frontend, |pending| pending < backlog as u64).await?;
            }
            let mut meter = Meter::start(server.processes())?;
            for _ in 0..lab.size(30, 1) {
                let mut chat = frontend.create().await?;
                chat.turn(lab.corpus.prompt(0)).await?;
                for turn in 1..10 {
                    meter.time(chat.turn(lab.corpus.prompt(turn))).await?;
                }
            }
            ensure!(
                !embeds || recall(&frontend, "").await?.index_pending > 0,
                "the embedder was idle"
            );
            medians.push(meter.finish("recall-turn")?.value);
        }
        ratios.push(
            Figure::new("recall-turn", medians[1] / medians[0])
                .with_note(format!("From {:.2} ms to {:.2} ms", medians[0], medians[1])),
        );
    }
    crate::meter::median_figure(ratios)
}
