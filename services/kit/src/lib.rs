//! Plumbing that Afterword's crates share. It holds no product decision.

pub mod blob;
pub mod disk;
mod error;
mod head;
pub mod id;
pub mod json;
pub mod layers;
mod lock;
pub mod pool;
mod profile;
mod replicas;
mod secret;
pub mod steps;
mod store_client;
pub mod text;
pub mod trace;
pub mod transport;

use std::time::{SystemTime, UNIX_EPOCH};

pub use afterword_proto::Reason;
pub use error::{Error, Result, describe};
pub use head::{Epoch, EventSeq, Head, Revision};
pub use id::{MessageId, NodeId, RequestId, RunId, SessionId};
pub use lock::Locked;
pub use profile::ProfileName;
pub use secret::Secret;
pub use store_client::StoreClient;

/// A fresh id. Ids made by one process sort in the order they were made.
pub fn new_id() -> String {
    uuid::Uuid::now_v7().to_string()
}

/// No id that [`new_id`] makes at this time or later sorts before this one.
pub fn lowest_id_at(micros: i64) -> String {
    let millis = u64::try_from(micros / 1000).unwrap_or(0);
    uuid::Builder::from_unix_timestamp_millis(millis, &[0; 10]).into_uuid().to_string()
}

/// Microseconds since 1970, the unit of every stored time.
pub fn now_micros() -> i64 {
    let elapsed = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default();
    i64::try_from(elapsed.as_micros()).unwrap_or(i64::MAX)
}

pub use afterword_proto::timestamp;

/// The inverse of [`timestamp`]. A time beyond its range is the first or the last.
pub fn micros(time: prost_types::Timestamp) -> i64 {
    time.seconds.saturating_mul(1_000_000).saturating_add(i64::from(time.nanos / 1000))
}
