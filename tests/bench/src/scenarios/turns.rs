//! Turns in sessions whose agents are live: one at a time, and 16 at once.

use anyhow::{Context, Result, ensure};
use futures::future::try_join_all;

use crate::{
    corpus::MESSAGE_BYTES,
    frontend::{Chat, for_each},
    lab::Lab,
    meter::{Meter, median_figure, rate},
    rows::Figure,
};

/// From Submit to the event that ends the run.
///
/// Each session has nine timed turns, so its history runs from 8 below `messages` to 8 above.
pub(super) async fn warm(lab: &Lab, row: &str, messages: usize, sessions: usize) -> Result<Figure> {
    let (server, frontend) = lab.start().await?;
    // The system prompt and the tools weigh as much as some messages, and must not pass for them.
    lab.model.rewind();
    frontend.create().await?.turn(lab.corpus.prompt(0)).await?;
    let preamble =
        lab.model.first_request().context("the model was not asked")?.bytes / MESSAGE_BYTES;

    let mut chats = Vec::new();
    for _ in 0..sessions {
        let id = frontend.import(lab.corpus.span(0, messages - 10)).await?;
        let mut chat = frontend.open(&id).await?;
        chat.turn(lab.corpus.prompt(0)).await?;
        chats.push(chat);
    }
    frontend.await_index().await?;

    let mut meter = Meter::start(server.processes())?;
    for chat in &mut chats {
        for turn in 1..=9 {
            lab.model.rewind();
            meter.time(chat.turn(lab.corpus.prompt(turn))).await?;
            expect_history(lab, preamble + messages - 8)?;
        }
    }
    meter.finish(row)
}

/// Checks that the model's first request was large enough to hold this many messages.
pub(super) fn expect_history(lab: &Lab, messages: usize) -> Result<()> {
    let bytes = lab.model.first_request().context("the model was not asked")?.bytes;
    ensure!(bytes > messages * MESSAGE_BYTES, "{bytes} bytes cannot hold {messages} messages");
    Ok(())
}

/// In each round 16 new sessions have a turn to warm up, and then 15 timed ones without a pause.
pub(super) async fn throughput(lab: &Lab) -> Result<Figure> {
    const SESSIONS: usize = 16;
    let turns = lab.size(15, 2);
    let (server, frontend) = lab.start().await?;
    let mut figures = Vec::new();
    for _ in 0..lab.size(9, 1) {
        let begin = async |number| {
            let mut chat = frontend.create().await?;
            chat.turn(lab.corpus.prompt(number)).await?;
            Ok(chat)
        };
        let mut chats = for_each(SESSIONS, begin).await?;
        let talk = async |(number, chat): (usize, &mut Chat)| -> Result<()> {
            for turn in 1..=turns {
                chat.turn(lab.corpus.prompt(turn * SESSIONS + number)).await?;
            }
            Ok(())
        };
        let all = try_join_all(chats.iter_mut().enumerate().map(talk));
        figures.push(rate("throughput", &server.processes(), SESSIONS * turns, all).await?);
    }
    median_figure(figures)
}
