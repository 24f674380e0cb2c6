//! The review worker: it holds live agents, talks to models, and does every kind of run.
//!
//! It can only read the store. Whatever it makes goes up the attempt's stream to the session's owner,
//! whose address it never learns.

mod agent;
mod attempt;
mod calendar;
mod check;
mod compaction;
mod context;
mod conversation;
mod cores;
mod curation;
mod head;
mod history;
mod http;
mod knowledge;
mod mcp;
mod moa;
mod model;
mod offer;
mod opinion;
mod options;
mod owner;
mod prompt;
mod question;
mod recollection;
mod restoration;
mod review;
mod rpc;
mod scope;
mod setting;
mod side;
mod thinking;
mod tool_name;
mod tools;
mod turn;
mod worker;
mod workspace;

use std::{sync::Arc, time::Duration};

use afterword_kit::{Locked, StoreClient, transport::MAX_INTERNAL_MESSAGE_BYTES};
use afterword_proto::internal::v1::review_worker_service_server::ReviewWorkerServiceServer;
use tonic::service::RoutesBuilder;

use crate::worker::Worker;
pub use crate::{
    check::{check_model, check_servers, list_models},
    mcp::{McpOptions, ServerOptions, ToolPolicy, Transport},
    model::{
        Catalog, Dialect, Key, ModelOptions, Preset, Prices, Provider, ReviewMode, SendReasoning,
        Served,
    },
    options::{Limits, Options, ProfileOptions},
    tools::ERRAND_TOOLS,
    workspace::{WORKSPACE_TOOLS, WorkspaceOptions, WorkspaceRules},
};

/// A running worker.
pub struct ReviewWorker(Arc<Worker>);

impl ReviewWorker {
    pub fn new(options: Options, store: StoreClient) -> Self {
        Self(Arc::new(Worker::new(options, store)))
    }

    /// Adds `ReviewWorkerService` to a server.
    pub fn add_routes(&self, routes: &mut RoutesBuilder) {
        let service = ReviewWorkerServiceServer::new(rpc::Service(Arc::clone(&self.0)));
        routes.add_service(service.max_decoding_message_size(MAX_INTERNAL_MESSAGE_BYTES));
    }

    /// Fails unless the store is healthy. It also brings the worker's gauges up to date, and now and then tidies its checkpoints.
    pub async fn check_health(&self) -> afterword_kit::Result<()> {
        if self.0.workspaces.is_sweep_due() {
            let worker = Arc::clone(&self.0);
            tokio::task::spawn_blocking(move || worker.workspaces.sweep());
        }
        let status = self.0.status();
        metrics::gauge!("afterword_attempts").set(status.attempt_count);
        metrics::gauge!("afterword_live_agents").set(status.live_agent_count);
        let health = self.0.store.check_health().await;
        self.0.health.locked().clone_from(&health);
        health
    }

    /// Takes no new attempt, gives those in progress `grace` to end, and stops the MCP servers.
    pub async fn drain(&self, grace: Duration) {
        self.0.attempts.close();
        let _ = tokio::time::timeout(grace, self.0.attempts.wait()).await;
        self.0.abandon.cancel();
        self.0.attempts.wait().await;
        self.0.workspaces.commands.close();
        self.0.workspaces.commands.wait().await;
        self.0.scopes.stop_servers().await;
    }
}
