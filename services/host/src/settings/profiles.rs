//! The `[profiles.NAME]` tables: models, keys and MCP servers that only one profile can reach.

use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
};

use afterword_kit::ProfileName;
use afterword_worker::{
    Catalog, ERRAND_TOOLS, McpOptions, ProfileOptions, ToolPolicy, WORKSPACE_TOOLS, WorkspaceRules,
};
use anyhow::{Result, anyhow};
use serde::Deserialize;

use super::{
    Settings, mcp, models,
    models::{Holder, Moa},
};

#[derive(Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct Profile {
    model: Option<String>,
    review_model: Option<String>,
    moa: Option<Moa>,
    pub(super) models: BTreeMap<String, models::Entry>,
    shared_models: bool,
    mcp_config: Option<PathBuf>,
    mcp_servers: BTreeMap<String, mcp::Entry>,
    #[serde(deserialize_with = "super::list")]
    mcp_inherit_env: Vec<String>,
    tool_policy: BTreeMap<String, ToolPolicy>,
    #[serde(deserialize_with = "super::list")]
    workspace_roots: Vec<PathBuf>,
    #[serde(deserialize_with = "super::list")]
    shell_readable: Vec<PathBuf>,
    #[serde(deserialize_with = "super::list")]
    shell_inherit_env: Vec<String>,
}

impl Default for Profile {
    fn default() -> Self {
        Self {
            model: None,
            review_model: None,
            moa: None,
            models: BTreeMap::new(),
            shared_models: true,
            mcp_config: None,
            mcp_servers: BTreeMap::new(),
            // Without these, `npx` and `uvx` find neither their interpreters nor their caches.
            mcp_inherit_env: vec!["PATH".into(), "HOME".into()],
            tool_policy: BTreeMap::new(),
            workspace_roots: Vec::new(),
            shell_readable: Vec::new(),
            shell_inherit_env: Vec::new(),
        }
    }
}

impl Settings {
    pub fn profiles(&self, shared: &Catalog) -> Result<BTreeMap<ProfileName, ProfileOptions>> {
        let resolve = |(name, profile): (&String, &Profile)| {
            let resolved = || {
                let name = ProfileName::parse(name)?;
                let (catalog, mcp) = (profile.catalog(shared)?, profile.mcp(&name, self)?);
                Ok((name, ProfileOptions { catalog, mcp, workspace: profile.workspace(self) }))
            };
            resolved().map_err(|why: anyhow::Error| anyhow!("[profiles.{name}]: {why:#}"))
        };
        self.profiles.iter().map(resolve).collect()
    }

    /// What may hold the server's keys or data, and is therefore no part of any workspace.
    pub(crate) fn private_paths(&self) -> Vec<PathBuf> {
        let keys =
            self.tls.iter().map(|tls| &tls.key).chain(self.cluster_tls.iter().map(|tls| &tls.key));
        keys.map(|key| self.path(key))
            .chain([self.data_directory.clone()])
            .chain(self.file.clone())
            .collect()
    }

    /// Those that have a table.
    pub fn profile_names(&self) -> impl Iterator<Item = ProfileName> {
        self.profiles.keys().filter_map(|name| ProfileName::parse(name).ok())
    }

    pub fn mcp_config(&self, profile: &ProfileName) -> Option<&Path> {
        self.profiles.get(profile.as_str())?.mcp_config.as_deref()
    }

    /// Whether a profile has a table for this model, rather than sharing the server's.
    pub fn is_own_model(&self, profile: &ProfileName, model: &str) -> bool {
        self.profiles
            .get(profile.as_str())
            .is_some_and(|profile| profile.models.contains_key(model))
    }
}

impl Profile {
    fn catalog(&self, shared: &Catalog) -> Result<Catalog> {
        let mut catalog = if self.shared_models { shared.clone() } else { Catalog::default() };
        // Whoever gives a profile its own models does not expect its conversations to go to others unasked.
        if !self.models.is_empty() {
            catalog = Catalog {
                models: catalog.models,
                default: models::only(&self.models),
                ..Catalog::default()
            };
        }
        catalog.models.extend(models::resolve(&self.models, Holder::Profile)?);
        catalog.default = self.model.clone().or(catalog.default);
        catalog.review = self.review_model.clone().or(catalog.review);
        if let Some(moa) = &self.moa {
            (catalog.moa_references, catalog.moa_aggregator) =
                (moa.references.clone(), moa.aggregator.clone());
        }
        models::checked(catalog)
    }

    fn workspace(&self, settings: &Settings) -> WorkspaceRules {
        let paths = |given: &[PathBuf]| given.iter().map(|path| settings.path(path)).collect();
        WorkspaceRules {
            roots: paths(&self.workspace_roots),
            readable: paths(&self.shell_readable),
            variables: self.shell_inherit_env.clone(),
            policies: self.tool_policy.clone(),
        }
    }

    fn mcp(&self, name: &ProfileName, settings: &Settings) -> Result<McpOptions> {
        let file = self.mcp_config.as_deref().map(|path| settings.path(path));
        let host = mcp::Host::new(name, &settings.data_directory, &self.mcp_inherit_env);
        let servers = mcp::servers(file.as_deref(), &self.mcp_servers, &settings.directory, &host)?;
        // A mistyped `deny` would leave its tool to its server's policy.
        let is_known = |key: &&String| {
            let rest = |server: &String| {
                key.strip_prefix(server).or_else(|| {
                    key.strip_prefix(
                        &server.replace(|c: char| !c.is_ascii_alphanumeric() && c != '-', "_"),
                    )
                })
            };
            servers.keys().filter_map(rest).any(|rest| rest.is_empty() || rest.starts_with("__"))
        };
        if let Some(key) = self.tool_policy.keys().find(|key| {
            !is_known(key) && !WORKSPACE_TOOLS.iter().chain(&ERRAND_TOOLS).any(|tool| tool == key)
        }) {
            return Err(anyhow!(
                "`tool_policy` names `{key}`, which is neither an MCP server nor a tool's full name, such as `shell` or `time__get_current_time`"
            ));
        }
        for (tool, usual) in ERRAND_TOOLS.into_iter().zip([ToolPolicy::Allow, ToolPolicy::Ask]) {
            let is_other = |given: &ToolPolicy| ![usual, ToolPolicy::Deny].contains(given);
            if self.tool_policy.get(tool).is_some_and(is_other) && !servers.contains_key(tool) {
                return Err(anyhow!("`tool_policy.{tool}` can only be changed to `deny`"));
            }
        }
        let enabled = servers.into_iter().filter_map(|(name, options)| Some((name, options?)));
        Ok(McpOptions { servers: enabled.collect(), policies: self.tool_policy.clone() })
    }
}
