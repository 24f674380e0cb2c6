//! What became of a call, and how the model is told.

use afterword_proto::{
    internal::v1::NewMessage,
    v1::{Part, Role, ToolCall, ToolResult, part::Kind},
};

use crate::mcp;

const UNKNOWN: &str = "\
Outcome unknown: the server was interrupted before this call's result was recorded. It may have \
taken effect, and was not run again.";

pub(crate) enum Outcome {
    Done(String),
    /// The instructions of the skill with this name.
    Skill {
        name: String,
        text: String,
    },
    /// From something that may have failed after it began: an MCP server, a command or a child.
    Outside(mcp::Output),
    /// Why nothing was done.
    Refused(String),
    NotAllowed,
    /// An earlier attempt may have run it.
    Unknown,
    Malformed(String),
}

impl Outcome {
    pub(crate) fn into_message(self, call: &ToolCall) -> NewMessage {
        let failed = !matches!(
            self,
            Self::Done(_) | Self::Skill { .. } | Self::Outside(mcp::Output { failed: false, .. })
        );
        let (mut used_skill, mut images) = (String::new(), Vec::new());
        let text = match self {
            Self::Done(text) => text,
            Self::Skill { name, text } => {
                used_skill = name;
                text
            }
            Self::Outside(output) => {
                images = output.images;
                output.text
            }
            Self::Refused(why) => format!("Refused: {why}"),
            Self::NotAllowed => "Refused: that tool is not available. Nothing was run.".to_owned(),
            Self::Unknown => UNKNOWN.to_owned(),
            Self::Malformed(why) => format!("Refused: the arguments are not valid: {why}."),
        };
        let result = ToolResult { call_id: call.call_id.clone(), text, failed };
        let parts =
            [Kind::ToolResult(result).into()].into_iter().chain(images.into_iter().map(Part::from));
        NewMessage { used_skill, ..NewMessage::new(Role::Tool, parts.collect()) }
    }
}
