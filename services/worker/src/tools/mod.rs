//! The agent's tools. What is offered depends only on the launch policy, so that every kind of run shares
//! one prefix; what may run is decided when a call is dispatched.

mod memory;
mod search;

use afterword_kit::Result;
use afterword_proto::{
    internal::v1::NewMessage,
    v1::{Memory, Role, ToolCall, ToolResult, part::Kind},
};
use serde::de::DeserializeOwned;

use crate::context::Context;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Tool {
    Memory,
    SessionSearch,
}

impl Tool {
    pub(crate) const ALL: &[Self] = &[Self::Memory, Self::SessionSearch];

    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Memory => "memory",
            Self::SessionSearch => "session_search",
        }
    }

    /// The name, description and parameters, as JSON.
    pub(crate) fn definition(self) -> &'static str {
        match self {
            Self::Memory => include_str!("../../prompts/memory_tool.json"),
            Self::SessionSearch => include_str!("../../prompts/search_tool.json"),
        }
    }
}

/// What became of a call.
pub(crate) enum Outcome {
    Done(String),
    /// The tool ran, and this is why it did nothing.
    Refused(String),
    NotAllowed,
    Malformed(serde_json::Error),
}

impl Outcome {
    pub(crate) fn into_message(self, call: &ToolCall) -> NewMessage {
        let failed = !matches!(self, Self::Done(_));
        let text = match self {
            Self::Done(text) => text,
            Self::Refused(why) => format!("Refused: {why}."),
            Self::NotAllowed => "Refused: that tool is not available. Nothing was run.".to_owned(),
            Self::Malformed(error) => format!("Refused: the arguments are not valid: {error}."),
        };
        let result = ToolResult { call_id: call.call_id.clone(), text, failed };
        NewMessage::new(Role::Tool, vec![Kind::ToolResult(result).into()])
    }
}

/// Runs a call if its tool is both offered and `allowed`. `shown` is the memories as the model saw them.
pub(crate) async fn dispatch(
    context: &Context<'_>,
    call: &ToolCall,
    allowed: &[Tool],
    shown: &[Memory],
) -> Result<Outcome> {
    async fn with_arguments<A: DeserializeOwned, F: Future<Output = Result<Outcome>>>(
        call: &ToolCall,
        run: impl FnOnce(A) -> F,
    ) -> Result<Outcome> {
        match serde_json::from_str(&call.arguments) {
            Ok(arguments) => run(arguments).await,
            Err(error) => Ok(Outcome::Malformed(error)),
        }
    }

    match context.tools().find(|tool| tool.name() == call.name && allowed.contains(tool)) {
        Some(Tool::Memory) => with_arguments(call, |a| memory::run(context, a, shown)).await,
        Some(Tool::SessionSearch) => with_arguments(call, |a| search::run(context, a)).await,
        None => Ok(Outcome::NotAllowed),
    }
}
