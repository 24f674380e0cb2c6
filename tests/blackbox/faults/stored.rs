//! Reads what a fault run has left.

use tonic::Status;

use super::checker::{Child, Knowledge};
use crate::prelude::*;

/// Every page of a list.
macro_rules! all {
    ($items:ident, |$token:ident| $page:expr) => {{
        let (mut all, mut $token) = (Vec::new(), String::new());
        loop {
            let page = $page?;
            all.extend(page.$items);
            $token = page.next_page_token;
            if $token.is_empty() {
                break all;
            }
        }
    }};
}

pub(super) async fn session(chat: Chat) -> Result<(Vec<Message>, Vec<Run>, Vec<Event>), Status> {
    let audit = all!(messages, |token| call!(
        chat,
        list_messages,
        ListMessagesRequest { view: MessageView::Audit, page_token: token }
    ));
    let runs = all!(runs, |token| call!(chat, list_runs, ListRunsRequest { page_token: token }));
    let (mut stream, mut events) = (call!(chat, watch, WatchRequest { after_seq: 0 })?, Vec::new());
    loop {
        match stream.message().await?.and_then(|response| response.item) {
            Some(watch_response::Item::Event(event)) => events.push(event),
            Some(watch_response::Item::CaughtUp(_)) => return Ok((audit, runs, events)),
            _ => {}
        }
    }
}

pub(super) async fn knowledge(chat: Chat) -> Result<Knowledge, Status> {
    Ok(Knowledge {
        changesets: all!(changesets, |token| know!(
            chat.api,
            list_changesets,
            ListChangesetsRequest { page_token: token }
        )),
        memories: all!(memories, |token| know!(
            chat.api,
            list_memories,
            ListMemoriesRequest { page_token: token }
        )),
        profile: chat.api.profile,
    })
}

/// Fails while one of them is still at work.
pub(super) async fn children(chat: Chat) -> Result<Vec<Child>, Status> {
    let (profile, mut client) = (&chat.api.profile, chat.api.client.sessions());
    let list = |token: String| {
        request!(ListSessionsRequest {
            profile: profile,
            parent_session_id: &chat.id,
            page_token: token
        })
    };
    let mut children = Vec::new();
    for row in all!(sessions, |token| client
        .list_sessions(list(token))
        .await
        .map(tonic::Response::into_inner))
    {
        let (audit, runs, events) = session(chat.api.session(&row.session_id)).await?;
        if runs.iter().any(|run| run.state().is_open()) {
            return Err(Status::unavailable("not yet"));
        }
        children.push(Child { audit, runs, events });
    }
    Ok(children)
}

/// Those of this session.
pub(super) async fn schedules(chat: Chat) -> Result<Vec<Schedule>, Status> {
    let mut client = chat.api.client.schedules();
    let list = |token: String| {
        request!(ListSchedulesRequest { profile: &chat.api.profile, page_token: token })
    };
    let mut all = all!(schedules, |token| client
        .list_schedules(list(token))
        .await
        .map(tonic::Response::into_inner));
    all.retain(|schedule| schedule.session_id == chat.id);
    Ok(all)
}
