//! The OpenAI-compatible chat completions API, streamed.

mod body;
mod chunks;

use std::{
    io,
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering},
    },
    time::Duration,
};

use afterword_kit::describe;
use afterword_proto::internal::v1::attempt_response::Item;
use futures::{StreamExt, stream::BoxStream};
use reqwest::{Response, header};
use sse_stream::{Sse, SseByteStream};

use self::chunks::Assembler;
use super::{Failure, ModelOptions, Reply, Request, Retry};

/// The event parser has no limit of its own.
const MAX_EVENT_BYTES: usize = 16 << 20;
/// Ends a stream that goes on for ever without saying anything.
const MAX_STREAM_BYTES: usize = 256 << 20;
const MAX_ERROR_BYTES: usize = 64 << 10;

/// A reply as it arrives.
pub(super) struct ReplyStream {
    events: BoxStream<'static, Result<Sse, sse_stream::Error>>,
    bytes_since_event: Arc<AtomicUsize>,
    assembler: Assembler,
}

pub(super) async fn send(
    http: &reqwest::Client,
    options: &ModelOptions,
    request: &Request<'_>,
) -> Result<ReplyStream, Failure> {
    let mut url = options.url.clone();
    url.set_path(&format!("{}/chat/completions", options.url.path().trim_end_matches('/')));
    let body = body::encode(&options.id, request).map_err(|e| Failure::malformed(e.to_string()))?;
    let mut call = http.post(url).header(header::CONTENT_TYPE, "application/json").body(body);
    if let Some(key) = &options.key {
        call = call.bearer_auth(key.expose());
    }

    let response = call.send().await.map_err(|error| Failure::unreachable(&error.without_url()))?;
    let content_type = text_header(&response, header::CONTENT_TYPE).unwrap_or_default();
    let is_page = content_type.contains("/json") || content_type.contains("/html");
    if !response.status().is_success() || is_page {
        return Err(refusal(response).await);
    }

    let bytes_since_event = Arc::new(AtomicUsize::new(0));
    let pending = Arc::clone(&bytes_since_event);
    let mut total = 0;
    let bytes = response.bytes_stream().map(move |bytes| {
        let bytes = bytes.map_err(|error| io::Error::other(describe(&error.without_url())))?;
        total += bytes.len();
        let in_event = pending.fetch_add(bytes.len(), Ordering::Relaxed);
        if in_event > MAX_EVENT_BYTES || total > MAX_STREAM_BYTES {
            return Err(io::Error::other("the stream is larger than any reply could be"));
        }
        Ok(bytes)
    });
    let events = SseByteStream::new(bytes).boxed();
    Ok(ReplyStream { events, bytes_since_event, assembler: Assembler::default() })
}

impl ReplyStream {
    /// The next event's deltas, or `None` at the end.
    pub(super) async fn next(&mut self) -> Result<Option<Vec<Item>>, Failure> {
        if self.assembler.is_done() {
            return Ok(None);
        }
        match self.events.next().await {
            Some(Ok(event)) => {
                self.bytes_since_event.store(0, Ordering::Relaxed);
                self.assembler.push(&event.data.unwrap_or_default()).map(Some)
            }
            Some(Err(error)) if !self.assembler.is_complete() => {
                Err(Failure::cut(describe(&error)))
            }
            Some(Err(_)) | None => Ok(None),
        }
    }

    pub(super) fn finish(self) -> Result<Reply, Failure> {
        self.assembler.finish()
    }
}

async fn refusal(mut response: Response) -> Failure {
    let seconds = text_header(&response, header::RETRY_AFTER).and_then(|value| value.parse().ok());
    let retry_after = seconds.and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
    let mut body = Vec::new();
    while body.len() < MAX_ERROR_BYTES
        && let Ok(Some(bytes)) = response.chunk().await
    {
        body.extend_from_slice(&bytes);
    }
    let failure = Failure::from_response(
        response.status().as_u16(),
        retry_after,
        &String::from_utf8_lossy(&body),
    );
    if response.status().is_success() && failure.retry == Retry::Never {
        return Failure::malformed(format!(
            "it has to stream its answer, and did not; {}",
            failure.detail
        ));
    }
    failure
}

fn text_header(response: &Response, name: header::HeaderName) -> Option<&str> {
    response.headers().get(name)?.to_str().ok()
}
