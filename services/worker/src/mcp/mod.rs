//! A profile's MCP servers. One that is missing, hangs or dies fails its own calls, and nothing else.

mod connection;
mod mend;
mod options;
mod server;
mod stdio;
mod streamable;
mod translate;

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use afterword_kit::text::{cut, preview};
use afterword_proto::{
    internal::v1::{ListToolsResponse, ToolDefinition, ToolSet},
    v1::{self, Attachment, ToolProgress, ToolServerFailure},
};
use futures::future::join_all;
use rmcp::model::Tool;
use serde_json::{Map, Value};

pub use self::options::{McpOptions, ServerOptions, ToolPolicy, Transport};
use self::{connection::Listing, server::Server};
use crate::tool_name::safe_name;

/// This leaves room for the built-in ones.
const MAX_OFFERED: usize = 120;
/// Of one server's, denied ones too.
const MAX_LISTED: usize = 1000;
const MAX_INSTRUCTIONS_BYTES: usize = 16 << 10;
const MAX_MESSAGE_BYTES: usize = 32 << 20;

/// Clones share the servers.
#[derive(Clone, Default)]
pub(crate) struct Servers {
    servers: BTreeMap<String, Arc<Server>>,
    policies: BTreeMap<String, ToolPolicy>,
}

/// What a call gave, or why it gave nothing.
pub(crate) struct Output {
    pub(crate) text: String,
    pub(crate) images: Vec<Attachment>,
    pub(crate) failed: bool,
}

impl Servers {
    pub(crate) fn new(options: McpOptions) -> Self {
        let servers = options
            .servers
            .into_iter()
            .map(|(name, server)| (name.clone(), Arc::new(Server::new(name, server))));
        Self { servers: servers.collect(), policies: options.policies }
    }

    /// With a session's own too. A name of the profile's keeps its meaning, since policies and approvals go by names.
    pub(crate) fn and(&self, own: &Self) -> Self {
        let servers = own.servers.clone().into_iter().chain(self.servers.clone());
        Self { servers: servers.collect(), policies: self.policies.clone() }
    }

    /// As the configuration is now, whatever it was when a session was given the tool.
    pub(crate) fn policy(&self, tool: &ToolDefinition) -> ToolPolicy {
        if self.servers.get(&tool.server).is_none_or(|server| !server.enables(&tool.remote_name)) {
            return ToolPolicy::Deny;
        }
        let spellings = spellings(&tool.server, &tool.remote_name);
        let by_tool = spellings.iter().find_map(|name| self.policies.get(name).copied());
        by_tool.or(self.policies.get(&tool.server).copied()).unwrap_or_default()
    }

    /// A mistyped `deny` would leave its tool to its server's policy, and nobody would know.
    fn idle_policies<'a>(&'a self, server: &str, tools: &[Tool]) -> Vec<&'a String> {
        let names: Vec<_> = tools.iter().flat_map(|tool| spellings(server, &tool.name)).collect();
        let is_of_server = |key: &str| {
            [server, &safe_name(server)].iter().any(|name| key.starts_with(&format!("{name}__")))
        };
        self.policies
            .keys()
            .filter(|key| {
                is_of_server(key) && !names.contains(key) && !self.servers.contains_key(*key)
            })
            .collect()
    }

    /// By name, in whichever order the servers answer. One that failed to start less than `respite` ago is
    /// not tried again.
    pub(crate) async fn list(&self, respite: Duration) -> ListToolsResponse {
        let answers = join_all(self.servers.values().map(|server| server.tools(respite))).await;
        let (mut found, mut failures) = (BTreeMap::new(), Vec::new());
        let mut instructions = BTreeMap::new();
        let mut fail = |server: &str, message| {
            failures.push(ToolServerFailure { server: server.to_owned(), message })
        };
        for (server, answer) in self.servers.keys().zip(answers) {
            let Ok(Listing { mut tools, instructions: said }) =
                answer.inspect_err(|why| fail(server, why.clone()))
            else {
                continue;
            };
            if let Some(said) = said.as_deref().map(str::trim).filter(|said| !said.is_empty()) {
                instructions.insert(server.clone(), cut(said, MAX_INSTRUCTIONS_BYTES).to_owned());
            }
            let idle_policies = self.idle_policies(server, &tools);
            tools.retain(|tool| self.servers[server].enables(&tool.name));
            let usable: Vec<_> = tools
                .iter()
                .take(MAX_LISTED)
                .filter_map(|tool| translate::definition(server, tool))
                .collect();
            if let unusable @ 1.. = tools.len() - usable.len() {
                fail(
                    server,
                    format!(
                        "{unusable} tools of the MCP server `{server}` are left out, for their number, the size of their schemas or their parameters' names"
                    ),
                );
            }
            for key in idle_policies {
                fail(
                    server,
                    format!(
                        "`tool_policy` names `{key}`, and the MCP server `{server}` has no such tool; correct the name"
                    ),
                );
            }
            found.extend(usable.into_iter().map(|tool| (tool.name.clone(), tool)));
        }

        let tools = found.values().map(|tool| self.describe(tool)).collect();
        let mut offered: Vec<_> =
            found.into_values().filter(|tool| self.policy(tool) != ToolPolicy::Deny).collect();
        let beyond = offered.get(MAX_OFFERED..).unwrap_or_default();
        for first in beyond.chunk_by(|a, b| a.server == b.server).map(|tools| &tools[0]) {
            fail(
                &first.server,
                format!(
                    "a model is offered {MAX_OFFERED} MCP tools at most, so those from `{}` on are left out; deny some that are not needed",
                    first.name
                ),
            );
        }
        offered.truncate(MAX_OFFERED);
        instructions.retain(|server, _| offered.iter().any(|tool| tool.server == *server));
        ListToolsResponse {
            tools,
            failures,
            offered: Some(ToolSet { tools: offered, instructions }),
        }
    }

    /// Runs a call, whatever its policy.
    pub(crate) async fn call(
        &self,
        tool: &ToolDefinition,
        arguments: Map<String, Value>,
        report: impl Fn(ToolProgress),
    ) -> Output {
        let report = |said: rmcp::model::ProgressNotificationParam| {
            let message = preview(&said.message.unwrap_or_default(), 500);
            report(ToolProgress {
                progress: said.progress,
                total: said.total,
                message,
                ..ToolProgress::default()
            });
        };
        let outcome = match self.servers.get(&tool.server) {
            Some(server) => server.call(&tool.remote_name, arguments, report).await,
            None => Err(format!("Not run: there is no MCP server `{}`", tool.server)),
        };
        let failed = outcome.as_ref().map_or(true, |result| result.is_error == Some(true));
        let (text, images) = outcome.map_or_else(|why| (why, Vec::new()), translate::result);
        Output { text, images, failed }
    }

    /// The end of a server's standard error, which is for the operator alone.
    pub(crate) fn last_words(&self, server: &str) -> String {
        self.servers.get(server).map(|server| server.last_words()).unwrap_or_default()
    }

    /// A later call starts its server again.
    pub(crate) async fn stop(&self) {
        join_all(self.servers.values().map(|server| server.stop())).await;
    }

    fn describe(&self, tool: &ToolDefinition) -> v1::Tool {
        v1::Tool {
            name: tool.name.clone(),
            server: tool.server.clone(),
            description: preview(&tool.description, 300),
            policy: v1::ToolPolicy::from(self.policy(tool)).into(),
            ..v1::Tool::default()
        }
    }
}

/// An operator may well write a tool's name as its server spells it.
fn spellings(server: &str, tool: &str) -> [String; 2] {
    [translate::name(server, tool), format!("{server}__{tool}")]
}
