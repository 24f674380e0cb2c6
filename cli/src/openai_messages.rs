//! Messages in the form of OpenAI's chat API, as messages to import.

use afterword_client::v1::{Message, Part, Role, ToolCall, ToolResult, Visibility, part::Kind};
use serde::Deserialize;
use serde_json::Value;

#[derive(Deserialize)]
pub(crate) struct ChatMessage {
    role: ChatRole,
    content: Option<Content>,
    tool_calls: Option<Vec<Call>>,
    tool_call_id: Option<String>,
}

#[derive(Clone, Copy, Deserialize)]
#[serde(rename_all = "lowercase")]
enum ChatRole {
    #[serde(alias = "developer")]
    System,
    User,
    Assistant,
    Tool,
}

#[derive(Deserialize)]
#[serde(untagged, expecting = "`content` must be text, or a list of parts with `text`")]
enum Content {
    Text(String),
    Parts(Vec<TextPart>),
}

#[derive(Deserialize)]
struct TextPart {
    text: String,
}

#[derive(Deserialize)]
struct Call {
    id: String,
    function: Function,
}

#[derive(Deserialize)]
struct Function {
    name: String,
    arguments: Value,
}

impl From<ChatMessage> for Message {
    fn from(message: ChatMessage) -> Self {
        let text = match message.content {
            Some(Content::Text(text)) => text,
            Some(Content::Parts(parts)) => {
                parts.into_iter().map(|part| part.text).collect::<Vec<_>>().join("\n")
            }
            None => String::new(),
        };
        let (role, visibility) = match message.role {
            // The model was told this, and the user never said it.
            ChatRole::System => (Role::User, Visibility::ModelOnly),
            ChatRole::User => (Role::User, Visibility::Normal),
            ChatRole::Assistant => (Role::Assistant, Visibility::Normal),
            ChatRole::Tool => (Role::Tool, Visibility::Normal),
        };
        let first = match role {
            Role::Tool => Some(Kind::ToolResult(ToolResult {
                call_id: message.tool_call_id.unwrap_or_default(),
                text,
                failed: false,
            })),
            _ => (!text.is_empty()).then_some(Kind::Text(text)),
        };
        let calls = message.tool_calls.into_iter().flatten().map(|Call { id, function }| {
            let arguments = function
                .arguments
                .as_str()
                .map_or_else(|| function.arguments.to_string(), str::to_owned);
            Kind::ToolCall(ToolCall { call_id: id, name: function.name, arguments })
        });
        let parts = first.into_iter().chain(calls).map(Part::from).collect();
        Self { role: role.into(), visibility: visibility.into(), parts, ..Self::default() }
    }
}
