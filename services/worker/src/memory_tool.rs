//! The `memory` tool. A call is only a proposal: the session's owner decides it.

use afterword_kit::Result;
use afterword_proto::{
    internal::v1::{Action, Proposal, verdict::Outcome},
    v1::{Evidence, Memory, MemoryTarget, ToolCall, ToolResult},
};
use serde::Deserialize;

use crate::{attempt::Context, owner::Owner};

pub(crate) const NAME: &str = "memory";

/// The tool's name, description and parameters, as JSON.
pub(crate) fn definition() -> &'static str {
    include_str!("../prompts/memory_tool.json")
}

/// Why a call never reached the owner.
pub(crate) enum Undispatched {
    NotAllowed,
    Malformed(serde_json::Error),
}

impl Undispatched {
    /// For a review's summary.
    pub(crate) fn label(&self) -> &'static str {
        match self {
            Self::NotAllowed => "a tool that a review may not use",
            Self::Malformed(_) => "malformed",
        }
    }

    pub(crate) fn result(&self, call: &ToolCall) -> ToolResult {
        let text = match self {
            Self::NotAllowed => "Refused: that tool is not available. Nothing was run.".to_owned(),
            Self::Malformed(error) => format!("Refused: the arguments are not valid: {error}."),
        };
        ToolResult { call_id: call.call_id.clone(), text, failed: true }
    }
}

#[derive(Deserialize)]
struct Arguments {
    action: Verb,
    target: Option<Target>,
    content: Option<String>,
    id: Option<String>,
    evidence: String,
}

#[derive(Deserialize)]
#[serde(rename_all = "lowercase")]
enum Verb {
    Add,
    Replace,
    Remove,
}

#[derive(Deserialize)]
#[serde(rename_all = "lowercase")]
enum Target {
    User,
    Notes,
}

/// Reads a call as a proposal. `shown` is the memories as the model last saw them.
pub(crate) fn parse(
    context: &Context<'_>,
    call: &ToolCall,
    shown: &[Memory],
) -> Result<Proposal, Undispatched> {
    if call.name != NAME || !context.offers(NAME) {
        return Err(Undispatched::NotAllowed);
    }
    let arguments: Arguments =
        serde_json::from_str(&call.arguments).map_err(Undispatched::Malformed)?;
    let action = match arguments.action {
        Verb::Add => Action::Add,
        Verb::Replace => Action::Replace,
        Verb::Remove => Action::Remove,
    };
    let target = match arguments.target {
        Some(Target::User) => MemoryTarget::User,
        Some(Target::Notes) => MemoryTarget::Notes,
        None => MemoryTarget::Unspecified,
    };
    let memory_id = arguments.id.unwrap_or_default();
    Ok(Proposal {
        action: action.into(),
        target: target.into(),
        content: arguments.content.unwrap_or_default(),
        base_version: shown.iter().find(|m| m.memory_id == memory_id).map_or(0, |m| m.version),
        memory_id,
        evidence: Some(Evidence { quote: arguments.evidence, ..Evidence::default() }),
    })
}

/// Puts a proposal to the owner, and words the verdict for the model.
pub(crate) async fn submit(
    owner: &mut Owner,
    call: &ToolCall,
    proposal: Proposal,
) -> Result<ToolResult> {
    let (text, failed) = match owner.propose(proposal).await? {
        Outcome::Accepted(memory_id) => (format!("Accepted (id {memory_id})."), false),
        Outcome::Refused(why) => (format!("Refused: {why}."), true),
    };
    Ok(ToolResult { call_id: call.call_id.clone(), text, failed })
}
