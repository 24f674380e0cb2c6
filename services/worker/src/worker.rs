//! What every attempt of a worker shares.

use std::sync::Mutex;

use afterword_kit::{Result, StoreClient};
use afterword_proto::internal::v1::GetStatusResponse;
use tokio_util::{sync::CancellationToken, task::TaskTracker};

use crate::{
    agent::Agents,
    cores::Cores,
    options::{Limits, Options},
    scope::Scopes,
    workspace::Workspaces,
};

pub(crate) struct Worker {
    pub(crate) store: StoreClient,
    pub(crate) agents: Agents,
    pub(crate) cores: Cores,
    pub(crate) scopes: Scopes,
    pub(crate) workspaces: Workspaces,
    pub(crate) limits: Limits,
    /// Closed once no new attempt is taken.
    pub(crate) attempts: TaskTracker,
    pub(crate) abandon: CancellationToken,
    /// As of the last check.
    pub(crate) health: Mutex<Result<()>>,
}

impl Worker {
    pub(crate) fn new(options: Options, store: StoreClient) -> Self {
        Self {
            agents: Agents::new(store.clone(), options.max_agents, options.max_agent_bytes),
            cores: Cores::new(store.clone()),
            store,
            scopes: Scopes::new(options.catalog, options.profiles),
            workspaces: Workspaces::new(options.workspaces),
            limits: options.limits,
            attempts: TaskTracker::new(),
            abandon: CancellationToken::new(),
            health: Mutex::new(Ok(())),
        }
    }

    pub(crate) fn status(&self) -> GetStatusResponse {
        let count = |count: usize| count.try_into().unwrap_or(u32::MAX);
        GetStatusResponse {
            attempt_count: count(self.attempts.len()),
            live_agent_count: count(self.agents.count()),
        }
    }
}
