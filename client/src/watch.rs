//! Watches that outlive their connection.

use backon::BackoffBuilder;
use futures::{Stream, StreamExt, stream};
use tonic::{Response, Status, Streaming};

use crate::{Client, Error, Reason, call::BACKOFF, v1::*};

/// What a watch delivers.
#[derive(Clone, Debug)]
pub enum Watched<T> {
    Item(T),
    /// The connection is lost, and is being made again. The next item begins a snapshot.
    Reconnecting(Error),
}

impl Client {
    /// Watches a session. It reconnects for as long as it is read, from the last event that it delivered, so
    /// each stored event comes once and in order. An error is its last item: the session or the token is gone.
    pub fn watch(
        &self,
        request: WatchRequest,
    ) -> impl Stream<Item = Result<Watched<watch_response::Item>, Error>> + Send + Unpin + use<>
    {
        let open = |client: Self, request| async move { client.sessions().watch(request).await };
        self.reconnecting(request, open, |request, response: WatchResponse| {
            use watch_response::Item;
            request.after_seq = match response.item.as_ref()? {
                Item::Snapshot(snapshot) => {
                    request.after_seq.or(snapshot.session.as_ref().map(|row| row.event_seq))
                }
                Item::Event(Event { seq, .. }) | Item::CursorReset(CursorReset { seq }) => {
                    Some(*seq)
                }
                _ => request.after_seq,
            };
            response.item
        })
    }

    /// Watches a profile's sessions, in the same way.
    pub fn watch_sessions(
        &self,
        request: WatchSessionsRequest,
    ) -> impl Stream<Item = Result<Watched<watch_sessions_response::Item>, Error>> + Send + Unpin + use<>
    {
        let open =
            |client: Self, request| async move { client.sessions().watch_sessions(request).await };
        self.reconnecting(request, open, |_, response: WatchSessionsResponse| response.item)
    }

    /// `advance` takes a response's item, and moves the request past it.
    fn reconnecting<Q, R, T, F>(
        &self,
        request: Q,
        open: fn(Self, Q) -> F,
        advance: fn(&mut Q, R) -> Option<T>,
    ) -> stream::BoxStream<'static, Result<Watched<T>, Error>>
    where
        Q: Clone + Send + 'static,
        R: Send + 'static,
        T: Send + 'static,
        F: Future<Output = Result<Response<Streaming<R>>, Status>> + Send + 'static,
    {
        let start = Some((self.clone(), request, None::<Streaming<R>>, None));
        let next = stream::unfold(start, move |state| async move {
            let (client, mut request, mut stream, mut pauses) = state?;
            let error = loop {
                let Some(responses) = &mut stream else {
                    if let Some(pause) = pauses.as_mut().and_then(Iterator::next) {
                        tokio::time::sleep(pause).await;
                    }
                    match open(client.clone(), request.clone()).await {
                        Ok(opened) => stream = Some(opened.into_inner()),
                        Err(status) => break Error::from(status),
                    }
                    continue;
                };
                match responses.message().await {
                    // One without an item is from a newer server.
                    Ok(Some(response)) => {
                        if let Some(item) = advance(&mut request, response) {
                            return Some((
                                Ok(Watched::Item(item)),
                                Some((client, request, stream, None)),
                            ));
                        }
                    }
                    Ok(None) => break Status::unavailable("the server ended the stream").into(),
                    Err(status) => break status.into(),
                }
            };
            if !error.is_transient() && error.reason != Some(Reason::Overloaded) {
                return Some((Err(error), None));
            }
            let pauses = pauses.or_else(|| Some(BACKOFF.build()));
            Some((Ok(Watched::Reconnecting(error)), Some((client, request, None, pauses))))
        });
        next.boxed()
    }
}
