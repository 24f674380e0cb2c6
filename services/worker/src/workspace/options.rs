//! What the operator has settled about workspaces.

use std::{collections::BTreeMap, path::PathBuf};

use afterword_workspace::Bounds;

use crate::mcp::ToolPolicy;

/// The tools that a workspace gives a session.
pub const WORKSPACE_TOOLS: [&str; 5] =
    ["read_file", "write_file", "edit_file", "search_files", "shell"];

pub struct WorkspaceOptions {
    /// Where checkpoints and temporary folders go, with a folder for each profile.
    pub directory: PathBuf,
    /// The data directory and any other file of the server's. No workspace holds one, and no command reads one.
    pub private: Vec<PathBuf>,
    /// Other files that settings were read from. No command reads one that is outside its workspace.
    pub secret: Vec<PathBuf>,
    /// A program that supervises a command, as `afterword` does.
    pub supervisor: PathBuf,
    /// Of each profile's checkpoints.
    pub bounds: Bounds,
}

/// One profile's.
#[derive(Clone, Default)]
pub struct WorkspaceRules {
    /// Where a token that is no admin's may choose a workspace.
    pub roots: Vec<PathBuf>,
    /// What a command may read and is given, beside the usual.
    pub readable: Vec<PathBuf>,
    pub variables: Vec<String>,
    pub policies: BTreeMap<String, ToolPolicy>,
}

impl WorkspaceRules {
    pub(crate) fn policy(&self, tool: &str) -> ToolPolicy {
        let default = if tool == "shell" { ToolPolicy::Ask } else { ToolPolicy::Allow };
        self.policies.get(tool).copied().unwrap_or(default)
    }
}
