//! Streaming responses, written as plain async functions.

use afterword_kit::Result;
use futures::{StreamExt, stream::BoxStream};
use tokio::sync::mpsc;
use tokio_stream::wrappers::ReceiverStream;

pub(crate) type Items<T> = BoxStream<'static, Result<T>>;

/// Items are boxed because a channel has room for 32 whatever its bound, and most streams are idle.
pub(super) struct Sink<T>(mpsc::Sender<Box<Result<T>>>);

impl<T> Sink<T> {
    /// Waits for the client to make room.
    pub(super) async fn send(&self, item: T) {
        // If the client has gone, the producer is about to be dropped.
        let _ = self.0.send(Box::new(Ok(item))).await;
    }
}

/// Runs `producer` for as long as the client is there. Its error ends the stream.
pub(super) fn produce<T, F>(producer: impl FnOnce(Sink<T>) -> F) -> Items<T>
where
    T: Send + 'static,
    F: Future<Output = Result<()>> + Send + 'static,
{
    let (client, items) = mpsc::channel(1);
    let work = Box::pin(producer(Sink(client.clone())));
    tokio::spawn(async move {
        let outcome = tokio::select! {
            outcome = work => outcome,
            () = client.closed() => return,
        };
        if let Err(error) = outcome {
            let _ = client.send(Box::new(Err(error))).await;
        }
    });
    ReceiverStream::new(items).map(|item| *item).boxed()
}
