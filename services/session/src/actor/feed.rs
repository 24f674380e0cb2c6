//! Fans a session's events and deltas out to its watchers, without ever waiting for one.
//!
//! A watcher that falls too far behind is cut off, as all are when the actor ends. It then subscribes
//! again and reads what it missed from the store, so it costs a bounded amount and loses no event.

use std::sync::{
    Arc,
    atomic::{AtomicUsize, Ordering},
};

use afterword_kit::Head;
use afterword_proto::v1::{Snapshot, watch_response::Item};
use tokio::sync::mpsc;

use crate::plan::State;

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
    pub(crate) snapshot: Snapshot,
    pub(crate) open_run_ids: Vec<String>,
    items: mpsc::UnboundedReceiver<Weighed>,
    backlog: Arc<AtomicUsize>,
}

impl Feed {
    pub(super) fn subscribe(&mut self, state: &State) -> Subscription {
        self.forget_departed();
        let (sender, items) = mpsc::unbounded_channel();
        let backlog = Arc::new(AtomicUsize::new(0));
        self.watchers.push((sender, Arc::clone(&backlog)));
        Subscription {
            head: state.head.clone(),
            snapshot: state.snapshot(),
            open_run_ids: state.open_runs().map(|run| run.run_id.clone()).collect(),
            items,
            backlog,
        }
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
    /// `None` once the subscription has been cut off.
    pub(crate) async fn next(&mut self) -> Option<Arc<Item>> {
        let (item, bytes) = self.items.recv().await?;
        self.backlog.fetch_sub(bytes, Ordering::Relaxed);
        Some(item)
    }
}
