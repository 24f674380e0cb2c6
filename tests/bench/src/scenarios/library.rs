//! A profile with many sessions of ten messages each: listing it, searching it, and its size on disk.

use anyhow::{Result, ensure};

use crate::{
    frontend::{Frontend, for_each},
    lab::Lab,
    meter::Meter,
    rows::Figure,
    server::Server,
};

const MESSAGES_EACH: usize = 10;

pub(super) async fn list_and_search(lab: &Lab) -> Result<Vec<Figure>> {
    let sessions = lab.size(10_000, 60);
    let messages = sessions * MESSAGES_EACH;
    let (server, frontend) = lab.start().await?;
    server.site.put_off_analysis().await?;
    let texts = |number| lab.corpus.span(number * MESSAGES_EACH, MESSAGES_EACH);
    for_each(sessions, async |number| frontend.import(texts(number)).await).await?;
    frontend.await_index().await?;
    let (common, rare) = (lab.corpus.common_word(), lab.corpus.rare_word());
    let search = async |row, word| {
        let matches = lab.corpus.count_matches(word, messages);
        let mut meter = Meter::start(server.processes())?;
        for _ in 0..lab.size(101, 2) {
            let hits = meter.time(frontend.search(word)).await?;
            ensure!(hits.len() == matches.min(20), "{} hits of {matches} for {word}", hits.len());
            ensure!(hits.iter().all(|hit| hit.snippet.contains(word)), "a hit lacks {word}");
        }
        Ok(meter.finish(row)?.with_note(format!("{matches} messages match")))
    };
    let mut figures = Vec::new();
    if lab.postgres.is_some() {
        figures.push(search("search-fresh", rare).await?);
    }
    server.site.analyze().await?;

    let mut meter = Meter::start(server.processes())?;
    for _ in 0..lab.size(201, 2) {
        let listed = meter.time(frontend.list(50)).await?;
        let times = listed.iter().map(|session| session.updated_at.map(|t| (t.seconds, t.nanos)));
        ensure!(times.rev().is_sorted(), "the list is out of order");
    }
    figures.push(meter.finish("list")?);
    figures.extend([search("search-common", common).await?, search("search-rare", rare).await?]);
    figures.push(disk("imported", server, frontend, messages).await?);
    Ok(figures)
}

/// The corpus's first 10,000 messages arrive as real turns, with their runs, events and receipts.
pub(super) async fn disk_after_turns(lab: &Lab) -> Result<Figure> {
    const TURNS_EACH: usize = MESSAGES_EACH / 2;
    let sessions = lab.size(1_000, 4);
    let (server, frontend) = lab.start().await?;
    lab.model.rewind();
    for_each(sessions, async |number| {
        let mut chat = frontend.create().await?;
        for turn in 0..TURNS_EACH {
            chat.turn(lab.corpus.prompt(number * TURNS_EACH + turn)).await?;
        }
        Ok(())
    })
    .await?;
    disk("disk", server, frontend, sessions * MESSAGES_EACH).await
}

/// Once the index has caught up, and after a clean shutdown.
async fn disk(row: &str, server: Server, frontend: Frontend, messages: usize) -> Result<Figure> {
    frontend.await_index().await?;
    drop(frontend);
    let bytes = server.stop().await?.stored_bytes().await?;
    Ok(Figure::new(row, bytes / messages as f64))
}
