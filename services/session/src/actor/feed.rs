//! Fans a session's events and deltas out to its watchers, without ever waiting for one.
//!
//! A watcher that falls too far behind is cut off, as all are when the actor ends. It then subscribes
//! again and reads what it missed from the store, so it costs a bounded amount and loses no event.

use std::sync::{
    Arc,
    atomic::{AtomicUsize, Ordering},
};

use afterword_kit::{Head, RunId};
use afterword_proto::{
    internal::v1::{SubscribeRequest, SubscribeResponse, subscribe_response},
    v1::{Snapshot, watch_response::Item},
};
use tokio::sync::mpsc;
use tonic::{Response, Status};

use crate::{peers::Peer, plan::State};

const MAX_BACKLOG_BYTES: usize = 4 << 20;

/// An item, with the bytes that it counts for.
type Weighed = (Arc<Item>, usize);

#[derive(Default)]
pub(super) struct Feed {
    /// Each channel is bounded by its backlog, in bytes.
    watchers: Vec<(mpsc::UnboundedSender<Weighed>, Arc<AtomicUsize>)>,
}

/// A session's state at one moment, and everything after it.
pub(crate) struct Subscription {
    pub(crate) head: Head,
    /// Taken by whoever shows it, so that an idle watcher does not hold its room.
    pub(crate) snapshot: Option<Box<Snapshot>>,
    pub(crate) open_run_ids: Vec<RunId>,
    items: mpsc::UnboundedReceiver<Weighed>,
    backlog: Arc<AtomicUsize>,
}

impl Feed {
    pub(super) fn subscribe(&mut self, state: &State) -> Subscription {
        let open_run_ids = state.open_runs().map(|run| run.id.clone()).collect();
        self.add(state.head().clone(), state.snapshot(), open_run_ids)
    }

    fn add(&mut self, head: Head, snapshot: Snapshot, open_run_ids: Vec<RunId>) -> Subscription {
        self.forget_departed();
        let (sender, items) = mpsc::unbounded_channel();
        let backlog = Arc::new(AtomicUsize::new(0));
        self.watchers.push((sender, Arc::clone(&backlog)));
        Subscription { head, snapshot: Some(Box::new(snapshot)), open_run_ids, items, backlog }
    }

    pub(super) fn is_watched(&mut self) -> bool {
        self.forget_departed();
        !self.watchers.is_empty()
    }

    pub(super) fn publish(&mut self, item: Item) {
        let bytes = size_of::<Item>() + item.encoded_len();
        let item = Arc::new(item);
        self.watchers.retain(|(sender, backlog)| {
            backlog.fetch_add(bytes, Ordering::Relaxed) <= MAX_BACKLOG_BYTES
                && sender.send((Arc::clone(&item), bytes)).is_ok()
        });
    }

    fn forget_departed(&mut self) {
        self.watchers.retain(|(sender, _)| !sender.is_closed());
    }
}

impl Subscription {
    /// A session that has no actor, as it is stored. Nothing follows.
    pub(crate) fn stored(state: &State) -> Self {
        Feed::default().subscribe(state)
    }

    /// One at another node. It is read at that node's pace and cut off like any other, because a stream that
    /// nobody read would stall every call on the same connection.
    pub(super) async fn remote(
        peer: Peer,
        request: SubscribeRequest,
    ) -> Result<Response<Self>, Status> {
        let mut stream = peer.inner().subscribe(request).await?.into_inner();
        let Some(SubscribeResponse { item: Some(subscribe_response::Item::Opening(opening)) }) =
            stream.message().await?
        else {
            return Err(Status::unavailable("its subscription did not open"));
        };
        let open_run_ids = opening.open_run_ids.iter().map(|id| RunId::parse(id));
        let mut feed = Feed::default();
        let subscription = feed.add(
            opening.head.into(),
            opening.snapshot.unwrap_or_default(),
            open_run_ids.collect::<Result<_, _>>()?,
        );
        tokio::spawn(async move {
            let mut gone = std::pin::pin!(peer.gone());
            while let Some((watcher, _)) = feed.watchers.first() {
                let response = tokio::select! {
                    response = stream.message() => response,
                    () = watcher.closed() => return,
                    () = &mut gone => return,
                };
                let Ok(Some(SubscribeResponse { item })) = response else { return };
                if let Some(subscribe_response::Item::Live(live)) = item {
                    live.item.into_iter().for_each(|item| feed.publish(item));
                }
            }
        });
        Ok(Response::new(subscription))
    }

    /// `None` once the subscription has been cut off.
    pub(crate) async fn next(&mut self) -> Option<Arc<Item>> {
        let (item, bytes) = self.items.recv().await?;
        self.backlog.fetch_sub(bytes, Ordering::Relaxed);
        Some(item)
    }
}
