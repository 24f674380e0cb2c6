//! A session's MCP tools. Only a turn can run one, because only a turn stores a call before it runs.

use std::{collections::BTreeMap, time::Duration};

use afterword_kit::{Error, Reason, Result};
use afterword_proto::{
    internal::v1::{LaunchPolicy, ToolDefinition, ToolSet},
    v1::{Approval, ToolCall, ToolProgress, WarningKind},
};
use prost::Message;
use serde_json::{Map, Value, value::RawValue};
use tokio::sync::Semaphore;

use super::{arguments, outcome::Outcome};
use crate::{
    history::SessionKey, mcp::ToolPolicy, model::Definition, owner::Decision, setting::Setting,
    worker::Worker,
};

/// So that a server which hangs as it starts does not hold up the first turn of every new session.
const RESPITE: Duration = Duration::from_secs(30);

#[derive(Default)]
pub(crate) struct OutsideTools {
    tools: Vec<OutsideTool>,
    /// What the servers say of using them, by server.
    pub(crate) instructions: BTreeMap<String, String>,
}

pub(super) struct OutsideTool {
    definition: Definition,
    stored: ToolDefinition,
}

/// A call that waits for its place in the order.
pub(super) enum Admitted<'a> {
    Settled(Outcome),
    Runnable {
        tool: &'a ToolDefinition,
        arguments: Map<String, Value>,
        /// If the user was asked.
        decision: Option<Decision>,
    },
}

impl OutsideTools {
    /// Those of the launch policy.
    pub(crate) async fn frozen(
        worker: &Worker,
        (profile, session_id): &SessionKey,
        policy: &LaunchPolicy,
    ) -> Result<Self> {
        let Some(sha256) = policy.tool_set.as_deref().filter(|sha256| !sha256.is_empty()) else {
            return Ok(Self::default());
        };
        let stored = worker.store.blob(profile, session_id, sha256).await?;
        let damaged = |_| {
            Error::new(
                Reason::StoreUnavailable,
                "the session's stored tools are damaged; reload them",
            )
        };
        Ok(Self::all(ToolSet::decode(&*stored).map_err(damaged)?))
    }

    /// Those that the servers have now, which the launch policy takes.
    pub(crate) async fn freeze(setting: &Setting<'_>) -> Result<Self> {
        let found = setting.servers.list(RESPITE).await;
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

    fn all(set: ToolSet) -> Self {
        let tool = |mut stored: ToolDefinition| {
            let parameters = RawValue::from_string(std::mem::take(&mut stored.parameters)).ok()?;
            let description = std::mem::take(&mut stored.description);
            Some(OutsideTool {
                definition: Definition { name: stored.name.clone(), description, parameters },
                stored,
            })
        };
        Self {
            tools: set.tools.into_iter().filter_map(tool).collect(),
            instructions: set.instructions,
        }
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.tools.is_empty()
    }

    pub(crate) fn definitions(&self) -> impl Iterator<Item = &Definition> {
        self.tools.iter().map(|tool| &tool.definition)
    }

    pub(crate) fn only_reads(&self, name: &str) -> bool {
        self.find(name).is_some_and(OutsideTool::is_read_only)
    }

    pub(super) fn find(&self, name: &str) -> Option<&OutsideTool> {
        self.tools.iter().find(|tool| tool.definition.name == name)
    }
}

impl OutsideTool {
    pub(super) fn is_read_only(&self) -> bool {
        self.stored.read_only
    }

    /// Reads a stored call, and puts the question to the user if its policy is to ask, or it `is_asked` already.
    pub(super) async fn admit(
        &self,
        setting: &Setting<'_>,
        call: &ToolCall,
        is_asked: bool,
    ) -> Result<Admitted<'_>> {
        let arguments = match arguments::read(&call.arguments, &self.definition.parameters) {
            Ok(arguments) => arguments,
            Err(why) => return Ok(Admitted::Settled(Outcome::Malformed(why))),
        };
        let decision = match setting.servers.policy(&self.stored) {
            ToolPolicy::Allow if !is_asked => None,
            ToolPolicy::Deny => return Ok(Admitted::Settled(Outcome::NotAllowed)),
            ToolPolicy::Allow | ToolPolicy::Ask => {
                // The user is shown what will be sent, and not a text that could be read in two ways.
                let arguments = Value::from(arguments.clone()).to_string();
                let (call_id, tool, grants) = (
                    call.call_id.clone(),
                    call.name.clone(),
                    Vec::from_iter((!is_asked).then(|| call.name.clone())),
                );
                Some(
                    setting
                        .owner
                        .seek_permission(Approval {
                            call_id,
                            tool,
                            arguments,
                            grants,
                            ..Approval::default()
                        })
                        .await?,
                )
            }
        };
        Ok(Admitted::Runnable { tool: &self.stored, arguments, decision })
    }
}

impl Admitted<'_> {
    /// Runs it in one of the `slots`, unless the user denies it.
    pub(super) async fn run(
        self,
        setting: &Setting<'_>,
        call: &ToolCall,
        slots: &Semaphore,
    ) -> Result<Outcome> {
        let (tool, arguments, decision) = match self {
            Self::Settled(outcome) => return Ok(outcome),
            Self::Runnable { tool, arguments, decision } => (tool, arguments, decision),
        };
        if let Some(decision) = decision
            && let Some(why) = decision.refusal().await?
        {
            return Ok(Outcome::Refused(why));
        }
        let _slot = slots.acquire().await;
        let report = |progress| {
            setting
                .owner
                .report_progress(ToolProgress { call_id: call.call_id.clone(), ..progress })
        };
        report(ToolProgress::default());
        Ok(Outcome::Outside(setting.servers.call(tool, arguments, report).await))
    }
}
