//! The transcript store: every stored byte, on SQLite or PostgreSQL.
//!
//! It guards writes and keeps them; it plans none. It knows nothing of models, workers or clients.

mod db;
mod error;
mod fence;
mod rpc;
mod store;
mod tables;

use std::{path::PathBuf, sync::Arc};

use afterword_kit::transport::MAX_INTERNAL_MESSAGE_BYTES;
use afterword_proto::internal::v1::transcript_store_service_server::{
    SERVICE_NAME, TranscriptStoreServiceServer,
};
use tonic::service::RoutesBuilder;

use crate::store::Store;

/// Where the data is kept.
pub enum Location {
    /// A file for each profile in this directory. The caller must hold the directory's lock.
    Sqlite(PathBuf),
    /// The database at this URL.
    Postgres(String),
}

/// Why the store could not be opened.
#[derive(Debug, thiserror::Error)]
#[error(transparent)]
pub struct OpenError(#[from] error::Error);

/// An open store.
pub struct TranscriptStore(Arc<Store>);

impl TranscriptStore {
    /// Connects and migrates. Data from a newer release is refused.
    pub async fn open(location: Location) -> Result<Self, OpenError> {
        Ok(Self(Arc::new(Store::open(location).await?)))
    }

    /// Adds `TranscriptStoreService` to a server.
    pub fn add_routes(&self, routes: &mut RoutesBuilder) {
        let service = TranscriptStoreServiceServer::new(rpc::Service(Arc::clone(&self.0)));
        routes.add_service(service.max_decoding_message_size(MAX_INTERNAL_MESSAGE_BYTES));
    }

    /// Waits for the writes in progress, and closes every connection.
    pub async fn close(self) {
        self.0.close().await;
    }
}

/// Whether a gRPC path is one of the reads that a worker needs.
pub fn is_worker_read(path: &str) -> bool {
    let method = path.strip_prefix('/').and_then(|path| path.strip_prefix(SERVICE_NAME));
    matches!(method, Some("/ListMessages" | "/ListMemories"))
}
