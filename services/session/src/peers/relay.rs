//! Brings a watcher of the session list the changes that other nodes make.

use std::{convert::Infallible, time::Duration};

use afterword_kit::{NodeId, ProfileName, SessionId};
use afterword_proto::internal::v1::{WatchChangesRequest, WatchChangesResponse};
use futures::{
    StreamExt,
    future::{join_all, ready},
    stream::{once, select_all},
};
use tokio::time::{sleep, timeout};

use super::{BRIEF_DEADLINE, Peers};
use crate::session_list::ListSubscription;

/// Listens to every node. Each time that it starts to, the first included, it has the watcher read the
/// whole list: a node may have gone unheard, or have died and left its sessions idle. One that
/// goes unheard is tried again after a `pause`.
pub(crate) async fn relay_changes(
    peers: &Peers,
    pause: Duration,
    profile: &ProfileName,
    watcher: &ListSubscription,
) -> Infallible {
    let mut living = peers.living.subscribe();
    loop {
        let ids: Vec<_> = living.borrow_and_update().keys().cloned().collect();
        let listen = |id: NodeId| async move {
            let (mut peer, request) =
                (peers.by_id(&id)?.inner(), WatchChangesRequest { profile: profile.to_string() });
            Some(
                timeout(BRIEF_DEADLINE, peer.watch_changes(request)).await.ok()?.ok()?.into_inner(),
            )
        };
        let streams = join_all(ids.into_iter().map(listen)).await;
        watcher.everything_changed();

        // Each stream ends in `None`, and one that did not open is only that.
        let changes = streams.into_iter().map(|stream| {
            futures::stream::iter(stream).flatten().map(Result::ok).chain(once(ready(None))).boxed()
        });
        let mut changes = select_all(changes.chain([futures::stream::pending().boxed()]));
        let mut retry = None;
        loop {
            tokio::select! {
                Some(change) = changes.next() => match change {
                    Some(WatchChangesResponse { everything: true, .. }) => watcher.everything_changed(),
                    Some(WatchChangesResponse { session_ids, .. }) => {
                        let ids = session_ids.iter().flat_map(|id| SessionId::parse(id));
                        watcher.changed(&ids.collect::<Vec<_>>());
                    }
                    None => retry = retry.or_else(|| Some(Box::pin(sleep(pause)))),
                },
                Some(()) = futures::future::OptionFuture::from(retry.as_mut()) => break,
                _ = living.changed() => break,
            }
        }
    }
}
