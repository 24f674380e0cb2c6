//! Watch: every stored event exactly once and in order, from any cursor and at any reading speed.

use std::{convert::Infallible, sync::Arc};

use afterword_kit::{Error, EventSeq, Reason, Result};
use afterword_proto::v1::{CaughtUp, CursorReset, WatchRequest, watch_response::Item};
use futures::Stream;
use tokio::sync::mpsc;
use tokio_stream::wrappers::ReceiverStream;

use super::Call;
use crate::{actor::Subscription, present};

pub(crate) async fn watch(
    call: Call,
    request: WatchRequest,
) -> Result<impl Stream<Item = Result<Item>>> {
    let subscription = call.session(&request.session_id)?.subscribe().await?;
    let (client, items) = mpsc::channel(1);
    let watcher = Watcher {
        call,
        session_id: request.session_id,
        cursor: request.after_seq.map_or(subscription.head.event_seq, EventSeq),
        client: client.clone(),
    };
    tokio::spawn(async move {
        tokio::select! {
            Err(error) = watcher.run(subscription) => drop(client.send(Err(error)).await),
            () = client.closed() => {}
        }
    });
    Ok(ReceiverStream::new(items))
}

struct Watcher {
    call: Call,
    session_id: String,
    /// The last event that the client has.
    cursor: EventSeq,
    client: mpsc::Sender<Result<Item>>,
}

impl Watcher {
    async fn run(mut self, mut subscription: Subscription) -> Result<Infallible> {
        let instance_id = subscription.head.instance_id.clone();
        while subscription.head.instance_id == instance_id {
            self.send(Item::Snapshot(std::mem::take(&mut subscription.snapshot))).await;
            self.catch_up(subscription.head.event_seq).await?;
            while let Some(item) = subscription.next().await {
                self.send(Arc::unwrap_or_clone(item)).await;
            }
            subscription = self.call.session(&self.session_id)?.subscribe().await?;
        }
        Err(Error::new(Reason::SessionNotFound, "the session was erased; another now has its id"))
    }

    /// Sends the stored events up to the one at which the subscription began.
    async fn catch_up(&mut self, through: EventSeq) -> Result<()> {
        while self.cursor != through {
            let entries =
                self.call.store.events(&self.session_id, self.cursor.0, through.0).await?;
            let first = entries.first().and_then(|entry| entry.event.as_ref());
            if first.is_none_or(|first| EventSeq(first.seq) != self.cursor.next()) {
                self.cursor = through;
                self.send(Item::CursorReset(CursorReset { seq: through.0 })).await;
                break;
            }
            for entry in entries {
                self.send(Item::Event(present::event(&self.session_id, entry))).await;
            }
        }
        self.send(Item::CaughtUp(CaughtUp { seq: through.0 })).await;
        Ok(())
    }

    async fn send(&mut self, item: Item) {
        if let Item::Event(event) = &item {
            self.cursor = EventSeq(event.seq);
        }
        // If the client has gone, the task is about to be dropped.
        let _ = self.client.send(Ok(item)).await;
    }
}
