//! Watch: every stored event exactly once and in order, from any cursor and at any reading speed.

use std::sync::Arc;

use afterword_kit::{Error, EventSeq, Head, Reason, Result, SessionId};
use afterword_proto::v1::{
    CaughtUp, CursorReset, WatchRequest, WatchResponse, watch_response::Item,
};

use super::{
    Call,
    stream::{Items, Sink, apart, produce},
};
use crate::{actor::Subscription, plan::State, present};

pub(crate) async fn watch(call: Call, request: WatchRequest) -> Result<Items<WatchResponse>> {
    let session_id = SessionId::parse(&request.session_id)?;
    let subscription = subscribe(&call, &session_id, None).await?;
    let cursor = request.after_seq.map_or(subscription.head.event_seq, EventSeq);
    Ok(produce(|client| Watcher { call, session_id, cursor, client }.run(subscription)))
}

/// On a disk that takes no write a session can get no owner. One at rest is then shown as it is stored, unless
/// that is what has been `shown`, and waits for an owner.
async fn subscribe(
    call: &Call,
    session_id: &SessionId,
    shown: Option<&Head>,
) -> Result<Subscription> {
    loop {
        let error = match call.session(session_id).subscribe().await {
            Err(error) if matches!(error.reason, Reason::DiskFull | Reason::DiskReadOnly) => error,
            outcome => return outcome,
        };
        let session = call.store.session(session_id).await?;
        // Whoever waits for one of its runs has to be told why that does not end.
        if session.has_open_runs {
            return Err(error);
        }
        let stored = Subscription::stored(&State::new(session, Vec::new()));
        if shown != Some(&stored.head) {
            return Ok(stored);
        }
        tokio::time::sleep(call.node.lease.renewal_interval()).await;
    }
}

struct Watcher {
    call: Call,
    session_id: SessionId,
    /// The last event that the client has.
    cursor: EventSeq,
    client: Sink<WatchResponse>,
}

impl Watcher {
    async fn run(mut self, mut subscription: Subscription) -> Result<()> {
        let instance_id = subscription.head.instance_id.clone();
        while subscription.head.instance_id == instance_id {
            if let Some(snapshot) = subscription.snapshot.take() {
                self.send(Item::Snapshot(*snapshot)).await;
            }
            let through = subscription.head.event_seq;
            if !Box::pin(self.replay(through)).await? {
                self.cursor = through;
                self.send(Item::CursorReset(CursorReset { seq: through.0 })).await;
            }
            self.send(Item::CaughtUp(CaughtUp { seq: through.0 })).await;
            while let Some(item) = subscription.next().await {
                self.send(Arc::unwrap_or_clone(item)).await;
            }
            let (call, id, shown) = (self.call.clone(), self.session_id.clone(), subscription.head);
            subscription =
                apart(Box::pin(async move { subscribe(&call, &id, Some(&shown)).await })).await?;
        }
        Err(Error::new(Reason::SessionNotFound, "the session was erased; another now has its id"))
    }

    /// Sends the stored events after the cursor, and returns whether they were all still there.
    async fn replay(&mut self, through: EventSeq) -> Result<bool> {
        while self.cursor != through {
            let (store, id, after) =
                (self.call.store.clone(), self.session_id.clone(), self.cursor);
            let entries = apart(async move { store.events(&id, after.0, through.0).await }).await?;
            if entries.is_empty() {
                return Ok(false);
            }
            for (event, run, message) in entries {
                let event = present::event(&self.session_id, event, run, message)?;
                if EventSeq(event.seq) != self.cursor.next() {
                    return Ok(false);
                }
                self.send(Item::Event(event)).await;
            }
        }
        Ok(true)
    }

    fn send(&mut self, item: Item) -> impl Future<Output = ()> {
        if let Item::Event(event) = &item {
            self.cursor = EventSeq(event.seq);
        }
        self.client.send(WatchResponse { item: Some(item) })
    }
}
