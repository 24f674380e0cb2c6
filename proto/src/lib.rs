//! Afterword's gRPC contract, generated from the `.proto` files beside this crate.
//!
//! The services meet here and nowhere else: none of them depends on another.

mod codec;
mod content;
mod encoded;
mod files;
mod knowledge;
mod pairing;
mod reason;
mod sampling;
pub mod shown;

pub use encoded::EncodedPage;
pub use knowledge::{CURATION_KEY, handle};
pub use reason::{ERROR_DOMAIN, Reason};

/// Of a query for a search or for recall, no more counts.
pub const MAX_QUERY_BYTES: usize = 4000;

/// Of a compaction's summary, whether a worker wrote it or it is imported.
pub const MAX_SUMMARY_BYTES: usize = 64 << 10;

/// A stored time as the public API gives it.
pub fn timestamp(micros: i64) -> prost_types::Timestamp {
    let nanos = i32::try_from(micros.rem_euclid(1_000_000) * 1000).unwrap_or_default();
    prost_types::Timestamp { seconds: micros.div_euclid(1_000_000), nanos }
}

/// The public API.
#[allow(clippy::large_enum_variant, reason = "generated")]
pub mod v1 {
    tonic::include_proto!("afterword.v1");

    /// The encoded descriptors of this package and its imports.
    pub const FILE_DESCRIPTOR_SET: &[u8] =
        include_bytes!(concat!(env!("OUT_DIR"), "/public.binpb"));

    /// The same without comments, which is quicker to decode.
    pub const BARE_DESCRIPTOR_SET: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/bare.binpb"));
}

/// The API between the services. Not for clients.
pub mod internal {
    #[allow(clippy::large_enum_variant, reason = "generated")]
    pub mod v1 {
        tonic::include_proto!("afterword.internal.v1");

        /// The encoded descriptors of this package and its imports, without comments.
        pub const FILE_DESCRIPTOR_SET: &[u8] =
            include_bytes!(concat!(env!("OUT_DIR"), "/internal.binpb"));
    }
}
