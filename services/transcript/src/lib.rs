//! The transcript store: every stored byte, on SQLite or PostgreSQL.
//!
//! It guards writes and keeps them; it plans none. It knows nothing of chat models, workers or clients.

mod db;
mod error;
mod fence;
mod offline;
mod rpc;
mod store;
mod tables;
mod terms;

use std::{path::PathBuf, sync::Arc, time::Duration};

use afterword_embedder::Embedder;
use afterword_kit::transport::MAX_INTERNAL_MESSAGE_BYTES;
use afterword_proto::internal::v1::transcript_store_service_server::{
    SERVICE_NAME, TranscriptStoreServiceServer,
};
use tokio_util::task::AbortOnDropHandle;
use tonic::service::RoutesBuilder;

pub use crate::offline::{
    Contents, Damage, Report, back_up, check, is_unused, rebuild_list, restore, restore_profile,
};
use crate::store::Store;
pub use crate::store::describe_embedder;

/// Where the data is kept.
pub enum Location {
    /// A file for each profile in this directory. The caller must hold the directory's lock.
    Sqlite(PathBuf),
    /// The database at this URL.
    Postgres(String),
}

/// How long events and receipts are kept. Messages and runs are kept until their session is deleted.
#[derive(Clone, Copy)]
pub struct Retention {
    pub events: Duration,
    pub receipts: Duration,
}

/// Why the store could not be opened, copied or checked.
#[derive(Debug, thiserror::Error)]
#[error(transparent)]
pub struct StoreError(#[from] error::Error);

/// An open store.
pub struct TranscriptStore {
    store: Arc<Store>,
    upkeep: AbortOnDropHandle<()>,
}

impl TranscriptStore {
    /// Connects and migrates. Data from a newer release is refused. Without an embedder, recall is by words.
    pub async fn open(
        location: Location,
        retention: Retention,
        embedder: Option<Embedder>,
    ) -> Result<Self, StoreError> {
        let store = Box::pin(Store::open(location, embedder)).await?;
        let upkeep = AbortOnDropHandle::new(tokio::spawn(Arc::clone(&store).keep_up(retention)));
        Ok(Self { store, upkeep })
    }

    /// Adds `TranscriptStoreService` to a server.
    pub fn add_routes(&self, routes: &mut RoutesBuilder) {
        let service = TranscriptStoreServiceServer::new(rpc::Service(Arc::clone(&self.store)));
        routes.add_service(service.max_decoding_message_size(MAX_INTERNAL_MESSAGE_BYTES));
    }

    /// Fails unless the database answers, can be written, and has no damaged or lost profile.
    pub async fn check_health(&self) -> afterword_kit::Result<()> {
        match self.store.health().await.store.unwrap_or_default().problem {
            problem if problem.is_empty() => Ok(()),
            problem => {
                Err(afterword_kit::Error::new(afterword_kit::Reason::StoreUnavailable, problem))
            }
        }
    }

    /// Waits for the writes in progress, and closes every connection.
    pub async fn close(&self) {
        self.upkeep.abort();
        self.store.close().await;
    }
}

/// Whether a gRPC path is one of the reads that a worker needs.
pub fn is_worker_read(path: &str) -> bool {
    let method = path.strip_prefix('/').and_then(|path| path.strip_prefix(SERVICE_NAME));
    let of_knowledge =
        ["/GetKnowledgeStamp", "/ListItems", "/RankMemories", "/FindIds", "/ListChangesets"];
    let others = ["/CheckHealth", "/ListMessages", "/GetBlob", "/Recall", "/ReadAround"];
    method.is_some_and(|method| of_knowledge.contains(&method) || others.contains(&method))
}
