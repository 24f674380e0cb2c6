//! The session list: read once, or watched.

use std::sync::Arc;

use afterword_kit::{Reason, Result};
use afterword_proto::{
    internal::v1::{self as internal, list_sessions_request::Cursor},
    v1::{watch_sessions_response::Item, *},
};
use tokio_util::task::AbortOnDropHandle;

use super::{
    Call, input,
    paging::{self, List},
    stream::{Items, Sink, apart, produce},
};
use crate::{
    peers::relay_changes,
    present,
    route::shutting_down,
    session_list::{ListSubscription, Pending},
};

pub(crate) async fn list(call: Call, request: ListSessionsRequest) -> Result<ListSessionsResponse> {
    let ListSessionsRequest {
        source,
        include_archived,
        pinned_only,
        id_prefix,
        parent_session_id,
        ..
    } = request;
    input::label("parent_session_id", &parent_session_id)?;
    let filters = format!(
        "{include_archived} {pinned_only}{}{parent_session_id}",
        input::label("id_prefix", &id_prefix)?
    );
    let list = List::new(&call, &["sessions", input::label("source", &source)?, &filters]);
    let query = internal::ListSessionsRequest {
        after: list.cursor(&request.page_token)?,
        limit: paging::limit(request.page_size)?,
        source,
        include_archived,
        pinned_only,
        id_prefix,
        parent_session_id,
        ..Default::default()
    };
    let (sessions, more) = call.store.sessions(query).await?;
    let last =
        sessions.last().map(|s| Cursor { updated_at: s.updated_at, session_id: s.id.to_string() });
    Ok(ListSessionsResponse {
        next_page_token: list.token(more, last),
        sessions: sessions.into_iter().map(present::session).collect(),
    })
}

pub(crate) async fn watch(
    call: Call,
    _: WatchSessionsRequest,
) -> Result<Items<WatchSessionsResponse>> {
    call.store.require().await?;
    // A session that changes while the snapshot is being read is then sent again after it.
    let subscription = Arc::new(call.node.lists.subscribe(call.store.name()));
    // In a task of its own, because another node's stream that nobody read would stall every call to that node.
    let relay = AbortOnDropHandle::new(tokio::spawn({
        let (Call { node, store, .. }, subscription) = (call.clone(), Arc::clone(&subscription));
        async move {
            relay_changes(&node.peers, node.lease.renewal_interval(), store.name(), &subscription)
                .await
        }
    }));
    Ok(produce(|client| async move {
        let _relay = relay;
        tokio::select! {
            outcome = follow(&call, &subscription, &client) => outcome,
            () = call.actors.drained() => Err(shutting_down()),
        }
    }))
}

async fn follow(
    call: &Call,
    subscription: &ListSubscription,
    client: &Sink<WatchSessionsResponse>,
) -> Result<()> {
    let send = |item| client.send(WatchSessionsResponse { item: Some(item) });
    let mut has_snapshot = false;
    loop {
        match subscription.next().await {
            Pending::Sessions(_) if !has_snapshot => {}
            Pending::Everything => {
                has_snapshot = true;
                let mut request = ListSessionsRequest {
                    include_archived: true,
                    page_size: 1000,
                    ..Default::default()
                };
                loop {
                    let page = apart(list(call.clone(), request.clone())).await?;
                    let (first, last) =
                        (request.page_token.is_empty(), page.next_page_token.is_empty());
                    send(Item::Snapshot(SessionsSnapshot { sessions: page.sessions, first, last }))
                        .await;
                    if last {
                        break;
                    }
                    request.page_token = page.next_page_token;
                }
            }
            Pending::Sessions(session_ids) => {
                for session_id in session_ids {
                    let (store, id) = (call.store.clone(), session_id.clone());
                    send(match apart(async move { store.session(&id).await }).await {
                        Ok(session)
                            if session.has_curations() || session.policy.parent.is_some() =>
                        {
                            continue;
                        }
                        Err(error) if error.reason == Reason::SessionNotFound => {
                            Item::RemovedSessionId(session_id.into())
                        }
                        found => Item::Changed(present::session(found?)),
                    })
                    .await;
                }
            }
        }
    }
}
