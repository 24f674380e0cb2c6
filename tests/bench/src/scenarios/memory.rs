//! What live sessions cost in memory. Each has had one turn, and keeps its Watch open.

use anyhow::Result;

use super::recall;
use crate::{
    frontend::{Chat, for_each},
    lab::Lab,
    report::quantity,
    rows::{Figure, Unit},
    server::Server,
};

const SESSIONS_PER_CONNECTION: usize = 100;

/// The growth over many sessions, after a few have paid for whatever is made once.
pub(super) async fn per_session(lab: &Lab) -> Result<Figure> {
    let sessions = lab.size(1_000, 10);
    let (server, _first) = settled(lab, lab.size(32, 2)).await?;
    let before = server.processes().proportional_bytes()?;
    let _rest = populate(lab, &server, sessions).await?;
    let growth = server.processes().proportional_bytes()? - before;
    Ok(Figure::new("memory", growth / sessions as f64))
}

pub(super) async fn at_rest(lab: &Lab) -> Result<Figure> {
    let (server, _chats) = settled(lab, 5).await?;
    Ok(Figure::new("rest", server.processes().proportional_bytes()?))
}

/// A server with so many sessions. If it has an embedder, that has been read and has done its work.
async fn settled(lab: &Lab, sessions: usize) -> Result<(Server, Vec<Chat>)> {
    let (server, frontend) = lab.start().await?;
    let chats = populate(lab, &server, sessions).await?;
    if lab.embeds {
        recall::until(&frontend, |pending| pending == 0).await?;
    }
    Ok((server, chats))
}

pub(super) async fn with_watchers(lab: &Lab) -> Result<Figure> {
    let (server, _) = lab.start().await?;
    let empty = quantity(server.processes().resident_bytes()?, Unit::Bytes);
    let mut chats = populate(lab, &server, lab.size(10_000, 20)).await?;
    let resident = server.processes().resident_bytes()?;
    // The oldest watchers would be the first to have been dropped.
    for chat in chats.iter_mut().take(10) {
        chat.turn(lab.corpus.prompt(0)).await?;
    }
    Ok(Figure::new("watchers", resident).with_note(format!("{empty} without any")))
}

async fn populate(lab: &Lab, server: &Server, sessions: usize) -> Result<Vec<Chat>> {
    let connections = sessions.div_ceil(SESSIONS_PER_CONNECTION);
    let frontends = for_each(connections, async |_| server.connect().await).await?;
    for_each(sessions, async |number| {
        let mut chat = frontends[number / SESSIONS_PER_CONNECTION].create().await?;
        chat.turn(lab.corpus.prompt(number)).await?;
        Ok(chat)
    })
    .await
}
