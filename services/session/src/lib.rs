//! The session service: the public API, and the one owner and writer of each conversation.
//!
//! A request comes in through `rpc`, is checked by its operation in `api`, and, if it changes a
//! session, goes to that session's `actor`. The actor has `plan` work out the change, commits it, and
//! only then tells anyone. It knows no SQL, no provider's format and no provider's key.
//!
//! Imports run one way: from the edge (`rpc`, `peer_rpc`, `api`) to the shell (`actor`, `node`, `store`
//! and what they hold), to the decisions (`plan`, `route`, `schedule`, `present`), to the types (`run`, `session`,
//! and `record`, which converts them).

mod access;
mod actor;
mod api;
mod grounding;
mod learning;
mod lease;
mod node;
mod options;
mod pages;
mod peer_rpc;
mod peers;
mod plan;
mod present;
mod quota;
mod receipt;
mod record;
mod route;
mod rpc;
mod run;
mod schedule;
mod scheduler;
mod session;
mod session_list;
mod store;
mod upkeep;
mod workers;

use std::sync::Arc;

use afterword_kit::{Error, Result, layers::AuthLayer};
use tokio_util::task::AbortOnDropHandle;
use tonic::service::RoutesBuilder;

pub use crate::options::{AutoReview, Curation, Limits, Network, Options, Patience, Share};
use crate::{actor::Actors, node::Node};

/// A running session node.
pub struct SessionNode {
    node: Arc<Node>,
    actors: Arc<Actors>,
    upkeep: AbortOnDropHandle<()>,
}

impl SessionNode {
    /// Takes the node's lease, and recovers the runs that a crash left open.
    pub async fn start(options: Options, network: Network) -> Result<Self> {
        let node = Node::start(options, network).await?;
        let actors = Actors::new(Arc::clone(&node));
        let upkeep = AbortOnDropHandle::new(tokio::spawn(upkeep::keep_up(Arc::clone(&actors))));
        upkeep::reap(&actors).await;
        Ok(Self { node, actors, upkeep })
    }

    /// Adds the public services to a server.
    pub fn add_routes(&self, routes: &mut RoutesBuilder) {
        rpc::add_routes(&self.actors, routes);
    }

    /// Must guard the public services: they refuse a request that has not passed it.
    pub fn auth_layer(&self) -> AuthLayer {
        AuthLayer::new(access::TokenGate {
            bootstrap_token: self.node.options.bootstrap_token.clone(),
            tokens: Arc::clone(&self.node.tokens),
            store: self.node.store.clone(),
        })
    }

    /// The most memory that one request to the public services may take.
    pub fn max_request_bytes(&self) -> usize {
        rpc::max_request_bytes(&self.node.options.limits)
    }

    /// Adds what other nodes call. It checks no token, so the server must admit only them.
    pub fn add_peer_routes(&self, routes: &mut RoutesBuilder) {
        rpc::add_peer_routes(&self.actors, routes);
    }

    /// Fails unless the store is healthy and some worker takes runs.
    pub async fn check_health(&self) -> Result<()> {
        self.node.store.check_health().await?;
        self.node.workers.roster.require_any()
    }

    /// Resolves when the process should end: a client asked, or another process took the node's name.
    pub async fn stop_requested(&self) -> Result<(), Error> {
        self.node.stop_requested().await
    }

    /// Lets running turns end, leaves the rest of them and queued work stored, and gives up the lease.
    pub async fn shut_down(&self) {
        self.actors.drain().await;
        self.upkeep.abort();
        self.node.lease.end().await;
    }
}
