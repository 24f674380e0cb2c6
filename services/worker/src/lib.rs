//! The review worker: it holds live agents, talks to models, and does every kind of run.
//!
//! It can only read the store. Whatever it makes goes up the attempt's stream to the session's owner,
//! whose address it never learns.

mod agent;
mod attempt;
mod compaction;
mod context;
mod conversation;
mod history;
mod knowledge;
mod moa;
mod model;
mod owner;
mod prompt;
mod review;
mod rpc;
mod side;
mod tools;
mod turn;

use std::{sync::Arc, time::Duration};

use afterword_kit::{StoreClient, transport::MAX_INTERNAL_MESSAGE_BYTES};
use afterword_proto::internal::v1::review_worker_service_server::ReviewWorkerServiceServer;
use tokio_util::{sync::CancellationToken, task::TaskTracker};
use tonic::service::RoutesBuilder;

pub use crate::model::{Catalog, ModelOptions, ReviewMode};
use crate::{agent::Agents, model::Models};

pub struct Options {
    pub catalog: Catalog,
    /// Bounds on the cache of live agents.
    pub max_agents: usize,
    pub max_agent_bytes: usize,
    pub limits: Limits,
}

#[derive(Clone, Copy)]
pub struct Limits {
    /// Model requests in one turn, and in one window of a review.
    pub turn_steps: u32,
    pub review_steps: u32,
    /// Read and written by the model in one window of a review.
    pub review_tokens: u64,
    /// Of memories and skills in a system prompt.
    pub knowledge_bytes: usize,
}

/// A running worker.
pub struct ReviewWorker(Arc<Worker>);

/// What every attempt shares.
struct Worker {
    store: StoreClient,
    agents: Agents,
    models: Models,
    limits: Limits,
    /// Closed once no new attempt is taken.
    attempts: TaskTracker,
    abandon: CancellationToken,
}

impl ReviewWorker {
    pub fn new(options: Options, store: StoreClient) -> Self {
        Self(Arc::new(Worker {
            agents: Agents::new(store.clone(), options.max_agents, options.max_agent_bytes),
            store,
            models: Models::new(options.catalog),
            limits: options.limits,
            attempts: TaskTracker::new(),
            abandon: CancellationToken::new(),
        }))
    }

    /// Adds `ReviewWorkerService` to a server.
    pub fn add_routes(&self, routes: &mut RoutesBuilder) {
        let service = ReviewWorkerServiceServer::new(rpc::Service(Arc::clone(&self.0)));
        routes.add_service(service.max_decoding_message_size(MAX_INTERNAL_MESSAGE_BYTES));
    }

    /// Takes no new attempt, and gives those in progress `grace` to end.
    pub async fn drain(self, grace: Duration) {
        self.0.attempts.close();
        let _ = tokio::time::timeout(grace, self.0.attempts.wait()).await;
        self.0.abandon.cancel();
    }
}
