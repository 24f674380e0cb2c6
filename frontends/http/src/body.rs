//! Bodies, within limits on their size, their time and what they may become in memory.

use std::{
    hash::{BuildHasher, RandomState},
    time::Duration,
};

use afterword_kit::{Error, Reason, Result};
use axum::{
    body::{Body, HttpBody},
    response::{IntoResponse, Response},
};
use bytes::Bytes;
use http::{
    HeaderMap, HeaderValue,
    header::{CONTENT_ENCODING, CONTENT_TYPE},
};
use http_body_util::{BodyExt, LengthLimitError, Limited};
use serde_json::Value;
use tokio::sync::{Semaphore, SemaphorePermit};

/// For all of a body.
const DEADLINE: Duration = Duration::from_secs(60);
/// Work on so much is not worth another thread, and so much may be read before its token is checked.
pub(crate) const SMALL_BYTES: usize = 64 << 10;
/// About what a value of JSON takes in memory, however little is in it.
const VALUE_BYTES: usize = 64;

/// For large bodies, each of which takes several times its size in memory.
pub(crate) struct Room {
    all: Semaphore,
    /// A token has one by its hash, so that one slow client leaves room for the others.
    shares: [Semaphore; 256],
    hasher: RandomState,
}

impl Default for Room {
    fn default() -> Self {
        Self {
            all: Semaphore::new(8),
            shares: std::array::from_fn(|_| Semaphore::new(2)),
            hasher: RandomState::new(),
        }
    }
}

impl Room {
    /// Waits until a large body may be read.
    pub(crate) async fn take(
        &self,
        token: Option<&HeaderValue>,
    ) -> Option<[SemaphorePermit<'_>; 2]> {
        let [place, ..] = self.hasher.hash_one(token).to_le_bytes();
        Some([
            self.shares[usize::from(place)].acquire().await.ok()?,
            self.all.acquire().await.ok()?,
        ])
    }
}

pub(crate) fn may_be_large(body: &Body) -> bool {
    body.size_hint().upper().is_none_or(|bytes| bytes > SMALL_BYTES as u64)
}

/// Without its parameters.
pub(crate) fn media_type(headers: &HeaderMap) -> &str {
    let whole = headers.get(CONTENT_TYPE).and_then(|value| value.to_str().ok());
    whole.and_then(|whole| whole.split(';').next()).unwrap_or_default().trim()
}

pub(crate) fn require_uncompressed(headers: &HeaderMap) -> Result<()> {
    let compressed = [CONTENT_ENCODING.as_str(), "connect-content-encoding"]
        .into_iter()
        .find(|name| headers.get(*name).is_some_and(|coding| coding != "identity"));
    compressed.map_or(Ok(()), |name| {
        Err(Error::invalid(name, "is not supported; send the body uncompressed"))
    })
}

/// JSON has bytes in base64, so it may be a third longer than protobuf.
pub(crate) const fn json_limit(max_request_bytes: usize) -> usize {
    max_request_bytes.saturating_add(max_request_bytes / 3)
}

pub(crate) async fn read(body: Body, max_bytes: usize) -> Result<Bytes> {
    let too_large = || {
        Error::new(
            Reason::TooLarge,
            format!("the body is over {max_bytes} bytes; send less at once"),
        )
    };
    if body.size_hint().lower() > max_bytes as u64 {
        return Err(too_large());
    }
    match tokio::time::timeout(DEADLINE, Limited::new(body, max_bytes).collect()).await {
        Ok(Ok(whole)) => Ok(whole.to_bytes()),
        Ok(Err(error)) if error.is::<LengthLimitError>() => Err(too_large()),
        Ok(Err(_)) => Err(Error::invalid("body", "was cut off; send it again")),
        Err(_) => Err(Error::invalid("body", "took over a minute to arrive; send less at once")),
    }
}

/// `{},` is three bytes here and dozens in memory, so a limit on bytes alone bounds little.
pub(crate) fn require_few_values(json: &[u8], max_bytes: usize) -> Result<()> {
    let (mut values, mut in_text, mut bytes) = (0_usize, false, json.iter());
    while let Some(byte) = bytes.next() {
        match byte {
            b'"' => in_text = !in_text,
            b'\\' => drop(bytes.next()),
            b',' | b'{' | b'[' => values += usize::from(!in_text),
            _ => {}
        }
    }
    let most = max_bytes / VALUE_BYTES;
    match values > most {
        true => Err(Error::new(
            Reason::TooLarge,
            format!("the body has over {most} values; send less at once"),
        )),
        false => Ok(()),
    }
}

/// Does work that grows with `bytes`, off the runtime's threads if that is much.
pub(crate) async fn convert<T: Send + 'static>(
    bytes: usize,
    work: impl FnOnce() -> T + Send + 'static,
) -> Result<T> {
    if bytes <= SMALL_BYTES {
        return Ok(work());
    }
    let stopped = |_| Error::new(Reason::OwnerMoved, "the server is shutting down; try again");
    tokio::task::spawn_blocking(work).await.map_err(stopped)
}

pub(crate) fn json(value: &Value) -> Response {
    ([(CONTENT_TYPE, "application/json")], value.to_string()).into_response()
}

#[cfg(test)]
mod tests {
    use futures::FutureExt;

    use super::*;

    #[test]
    fn one_token_cannot_take_all_the_room() {
        let room = Room::default();
        let take = |token: u32| room.take(Some(&token.into())).now_or_never();
        let held = [take(0), take(0), take(0)];
        assert_eq!(held.each_ref().map(Option::is_some), [true, true, false]);
        assert!((1..10).any(|token| take(token).is_some()));
    }
}
