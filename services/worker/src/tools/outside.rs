//! A session's MCP tools. Only a turn can run one, because only a turn stores a call before it runs.

use std::time::Duration;

use afterword_kit::{Error, Reason, Result};
use afterword_proto::{
    internal::v1::{ToolDefinition, ToolSet},
    v1::{ToolCall, ToolProgress, WarningKind},
};
use prost::Message;
use serde_json::{Map, Value, value::RawValue};
use tokio::sync::Semaphore;

use super::Outcome;
use crate::{context::Setting, mcp::ToolPolicy, model::Definition};

/// So that a server which hangs as it starts does not hold up the first turn of every new session.
const RESPITE: Duration = Duration::from_secs(30);

pub(crate) struct OutsideTool {
    pub(crate) definition: Definition,
    stored: ToolDefinition,
}

impl OutsideTool {
    /// Those of the launch policy.
    pub(crate) async fn frozen(setting: &Setting<'_>) -> Result<Vec<Self>> {
        let Some(sha256) = setting.policy.tool_set.as_deref().filter(|sha256| !sha256.is_empty())
        else {
            return Ok(Vec::new());
        };
        let (profile, session_id) = setting.session;
        let stored = setting.worker.store.blob(profile, session_id, sha256).await?;
        let damaged = |_| {
            Error::new(
                Reason::StoreUnavailable,
                "the session's stored tools are damaged; reload them",
            )
        };
        Ok(Self::all(ToolSet::decode(&*stored).map_err(damaged)?))
    }

    /// Those that the servers have now, which the launch policy takes.
    pub(crate) async fn freeze(setting: &Setting<'_>) -> Result<Vec<Self>> {
        let found = setting.scope.servers.list(RESPITE).await;
        for failure in found.failures {
            let advice = "Once that is mended, `afterword tools reload` or `/tools reload` brings the session up to date";
            let message =
                format!("The tools are not as configured: {}. {advice}.", failure.message);
            setting.owner.warn(WarningKind::ToolsMissing, message).await?;
        }
        let offered = found.offered.unwrap_or_default();
        setting.owner.store_tool_set(offered.clone()).await?;
        Ok(Self::all(offered))
    }

    fn all(set: ToolSet) -> Vec<Self> {
        let tool = |mut stored: ToolDefinition| {
            let parameters = RawValue::from_string(std::mem::take(&mut stored.parameters)).ok()?;
            let description = std::mem::take(&mut stored.description);
            Some(Self {
                definition: Definition { name: stored.name.clone(), description, parameters },
                stored,
            })
        };
        set.tools.into_iter().filter_map(tool).collect()
    }

    /// Runs a stored call if its policy or the user allows it, in one of the `slots`.
    pub(crate) async fn run(
        &self,
        setting: &Setting<'_>,
        call: &ToolCall,
        slots: &Semaphore,
    ) -> Result<Outcome> {
        let (servers, owner) = (&setting.scope.servers, setting.owner);
        let arguments: Map<String, Value> = match serde_json::from_str(&call.arguments) {
            Ok(arguments) => arguments,
            Err(_) if call.arguments.trim().is_empty() => Map::new(),
            Err(error) => return Ok(Outcome::Malformed(error.to_string())),
        };
        match servers.policy(&self.stored) {
            ToolPolicy::Allow => {}
            ToolPolicy::Deny => return Ok(Outcome::NotAllowed),
            ToolPolicy::Ask => {
                // The user is shown what will be sent, and not a text that could be read in two ways.
                let shown = ToolCall {
                    arguments: Value::from(arguments.clone()).to_string(),
                    ..call.clone()
                };
                if !owner.seek_permission(shown).await? {
                    return Ok(Outcome::Refused(
                        "the user denied this call. Nothing was run.".to_owned(),
                    ));
                }
            }
        }
        let _slot = slots.acquire().await;
        let report = |progress| {
            owner.report_progress(ToolProgress { call_id: call.call_id.clone(), ..progress })
        };
        report(ToolProgress::default());
        Ok(Outcome::Outside(servers.call(&self.stored, arguments, report).await))
    }
}
