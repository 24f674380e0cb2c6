//! What a worker is started with.

use std::collections::BTreeMap;

use afterword_kit::ProfileName;

use crate::{
    mcp::McpOptions,
    model::Catalog,
    workspace::{WorkspaceOptions, WorkspaceRules},
};

pub struct Options {
    /// The models of every profile that is not in `profiles`.
    pub catalog: Catalog,
    pub profiles: BTreeMap<ProfileName, ProfileOptions>,
    /// Bounds on the cache of live agents.
    pub max_agents: usize,
    pub max_agent_bytes: usize,
    pub limits: Limits,
    pub workspaces: WorkspaceOptions,
}

pub struct ProfileOptions {
    /// All of its models, any shared ones included.
    pub catalog: Catalog,
    pub mcp: McpOptions,
    pub workspace: WorkspaceRules,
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
