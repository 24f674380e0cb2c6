//! Reading and rewinding a session of 10,000 messages, whose agent is live.

use std::time::Instant;

use afterword_proto::v1::{EditTurnRequest, ListMessagesRequest, Message};
use anyhow::{Result, ensure};

use super::turns::expect_history;
use crate::{
    frontend::{Chat, Frontend, new_id},
    lab::Lab,
    meter::Meter,
    rows::Figure,
    server::Server,
};

fn length(lab: &Lab) -> usize {
    lab.size(10_000, 100)
}

/// The last two messages come from a real turn.
async fn prepare(lab: &Lab) -> Result<(Server, Frontend, Chat)> {
    let (server, frontend) = lab.start().await?;
    let id = frontend.import(lab.corpus.span(0, length(lab) - 2)).await?;
    let mut chat = frontend.open(&id).await?;
    chat.turn(lab.corpus.prompt(0)).await?;
    frontend.await_index().await?;
    Ok((server, frontend, chat))
}

/// ListMessages in the largest pages, one after another, with the client's decoding.
pub(super) async fn read(lab: &Lab) -> Result<Figure> {
    let (server, frontend, chat) = prepare(lab).await?;
    read_all(&frontend, &chat.id).await?;
    let mut meter = Meter::start(server.processes())?;
    for _ in 0..lab.size(21, 2) {
        let messages = meter.time(read_all(&frontend, &chat.id)).await?;
        ensure!(messages.len() == length(lab), "{} messages were read", messages.len());
        let imported = lab.corpus.span(0, length(lab) - 2);
        ensure!(imported.zip(&messages).all(|(text, read)| text == read.text), "a text differs");
    }
    meter.finish("read")
}

async fn read_all(frontend: &Frontend, session_id: &str) -> Result<Vec<Message>> {
    let (mut messages, mut page_token) = (Vec::new(), String::new());
    loop {
        let request = ListMessagesRequest {
            session_id: session_id.into(),
            page_size: 1_000,
            page_token,
            ..Default::default()
        };
        let page = frontend.rpc().list_messages(request).await?.into_inner();
        messages.extend(page.messages);
        page_token = page.next_page_token;
        if page_token.is_empty() {
            return Ok(messages);
        }
    }
}

/// Turns are undone one after another, under a live agent.
pub(super) async fn undo(lab: &Lab) -> Result<Figure> {
    let (server, frontend, mut chat) = prepare(lab).await?;
    let mut meter = Meter::start(server.processes())?;
    let turns = lab.size(21, 2);
    for _ in 0..turns {
        meter.time(chat.undo()).await?;
    }
    let figure = meter.finish("undo")?;
    for _ in 0..turns {
        chat.redo().await?;
    }
    expect_length(lab, &frontend, &chat).await?;
    Ok(figure)
}

/// EditTurn on the last prompt, until the first delta. The CPU time is that of the whole turn.
pub(super) async fn edit(lab: &Lab) -> Result<Figure> {
    let (server, frontend, mut chat) = prepare(lab).await?;
    let mut meter = Meter::start(server.processes())?;
    for turn in 1..=lab.size(21, 2) {
        let last_turn = meter.aside(frontend.newest(&chat.id, 2)).await?;
        let request = EditTurnRequest {
            session_id: chat.id.clone(),
            request_id: new_id(),
            expected_revision: Some(last_turn.revision),
            message_id: last_turn.messages[1].message_id.clone(),
            text: lab.corpus.prompt(turn).into(),
            ..Default::default()
        };
        lab.model.rewind();
        let start = Instant::now();
        let send = async { Ok(frontend.rpc().edit_turn(request).await?) };
        let (_, first_delta) = tokio::try_join!(send, chat.reply())?;
        meter.record(first_delta - start);
        expect_history(lab, length(lab) - 1)?;
    }
    let figure = meter.finish("edit")?;
    expect_length(lab, &frontend, &chat).await?;
    Ok(figure)
}

async fn expect_length(lab: &Lab, frontend: &Frontend, chat: &Chat) -> Result<()> {
    let count = frontend.session(&chat.id).await?.message_count;
    ensure!(count as usize == length(lab), "the session was left with {count} messages");
    Ok(())
}
