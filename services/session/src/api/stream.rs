//! Streaming responses, written as plain async functions.
//!
//! A producer runs in its response's own task, so whatever it has ready goes out together.

use std::{
    future::poll_fn,
    sync::{Arc, Mutex},
    task::Poll,
};

use afterword_kit::{Locked, Result, trace::Cause};
use futures::{
    FutureExt, StreamExt,
    stream::{self, BoxStream},
};
use tokio_util::task::AbortOnDropHandle;

use crate::route::shutting_down;

pub(crate) type Items<T> = BoxStream<'static, Result<T>>;

/// Only for the producer's own future, and for one item at a time.
pub(super) struct Sink<T>(Arc<Mutex<Option<T>>>);

impl<T> Sink<T> {
    /// Waits for the client to make room. No part of the producer runs meanwhile.
    pub(super) fn send(&self, item: T) -> impl Future<Output = ()> {
        *self.0.locked() = Some(item);
        // It needs no waking, since a stream that has given an item is polled again.
        poll_fn(|_| if self.0.locked().is_some() { Poll::Pending } else { Poll::Ready(()) })
    }
}

/// Runs `producer` for as long as the client is there. Its error ends the stream.
pub(super) fn produce<T, F>(producer: impl FnOnce(Sink<T>) -> F) -> Items<T>
where
    T: Send + 'static,
    F: Future<Output = Result<()>> + Send + 'static,
{
    let sent = Arc::new(Mutex::new(None));
    let mut work = Some(Box::pin(producer(Sink(Arc::clone(&sent)))));
    let items = stream::poll_fn(move |context| {
        let Some(running) = &mut work else { return Poll::Ready(None) };
        match running.poll_unpin(context) {
            Poll::Pending => {
                sent.locked().take().map_or(Poll::Pending, |item| Poll::Ready(Some(Ok(item))))
            }
            Poll::Ready(outcome) => {
                work = None;
                Poll::Ready(outcome.err().map(Err))
            }
        }
    });
    items.boxed()
}

/// For a producer's call to another service. A client that stops reading stops the producer, and an answer that nobody
/// read would stall every call on the same connection.
pub(super) async fn apart<T: Send + 'static>(
    call: impl Future<Output = Result<T>> + Send + 'static,
) -> Result<T> {
    AbortOnDropHandle::new(tokio::spawn(Cause::current().scope(call)))
        .await
        .unwrap_or_else(|_| Err(shutting_down()))
}
