//! A request's bytes. Pure: the same request always gives the same ones.

use afterword_proto::v1::ToolCall;
use serde::Serialize;
use serde_json::value::RawValue;

use crate::{conversation::Entry, model::Request};

/// Room for a short answer in JSON, and a stop for a small model that has begun to repeat itself.
const STRUCTURED_MAX_TOKENS: u32 = 256;

/// `messages` comes last, so that a conversation's next request begins with the bytes of this one.
#[derive(Serialize)]
struct Body<'a> {
    model: &'a str,
    stream: bool,
    stream_options: StreamOptions,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    tools: Vec<Tool<'a>>,
    #[serde(flatten)]
    structured: Option<Structured<'a>>,
    messages: Vec<Message<'a>>,
}

#[derive(Serialize)]
struct StreamOptions {
    include_usage: bool,
}

#[derive(Serialize)]
#[serde(tag = "type", rename = "function")]
struct Tool<'a> {
    function: &'a RawValue,
}

#[derive(Serialize)]
struct Structured<'a> {
    temperature: u8,
    max_tokens: u32,
    response_format: ResponseFormat<'a>,
}

#[derive(Serialize)]
#[serde(tag = "type", rename = "json_schema")]
struct ResponseFormat<'a> {
    json_schema: NamedSchema<'a>,
}

#[derive(Serialize)]
struct NamedSchema<'a> {
    name: &'a str,
    schema: &'a RawValue,
}

#[derive(Serialize)]
#[serde(tag = "role", rename_all = "lowercase")]
enum Message<'a> {
    System {
        content: &'a str,
    },
    User {
        content: &'a str,
    },
    Assistant {
        content: Option<&'a str>,
        #[serde(skip_serializing_if = "Vec::is_empty")]
        tool_calls: Vec<Call<'a>>,
    },
    Tool {
        tool_call_id: &'a str,
        content: &'a str,
    },
}

#[derive(Serialize)]
#[serde(tag = "type", rename = "function")]
struct Call<'a> {
    id: &'a str,
    function: Function<'a>,
}

#[derive(Serialize)]
struct Function<'a> {
    name: &'a str,
    arguments: &'a str,
}

pub(super) fn encode(model: &str, request: &Request<'_>) -> serde_json::Result<Vec<u8>> {
    let tool = |definition| serde_json::from_str(definition).map(|function| Tool { function });
    let schema = request.schema.map(serde_json::from_str).transpose()?;
    let system = Message::System { content: request.system };
    serde_json::to_vec(&Body {
        model,
        stream: true,
        stream_options: StreamOptions { include_usage: true },
        tools: request.tools.iter().copied().map(tool).collect::<Result<_, _>>()?,
        structured: schema.map(|schema| Structured {
            temperature: 0,
            max_tokens: STRUCTURED_MAX_TOKENS,
            response_format: ResponseFormat { json_schema: NamedSchema { name: "answer", schema } },
        }),
        messages: [system].into_iter().chain(request.entries.iter().map(message)).collect(),
    })
}

fn message<'a>(entry: &'a Entry<'_>) -> Message<'a> {
    match entry {
        Entry::User(content) => Message::User { content },
        Entry::Assistant { text, calls } => Message::Assistant {
            content: Some(&**text).filter(|text| !text.is_empty()),
            tool_calls: calls.iter().copied().map(call).collect(),
        },
        Entry::Result(result) => {
            Message::Tool { tool_call_id: &result.call_id, content: &result.text }
        }
    }
}

fn call(call: &ToolCall) -> Call<'_> {
    // Servers parse old calls' arguments for their templates, so one cut call would fail every later request.
    let is_object = serde_json::from_str::<&RawValue>(&call.arguments)
        .is_ok_and(|value| value.get().starts_with('{'));
    let arguments = if is_object { &call.arguments } else { "{}" };
    Call { id: &call.call_id, function: Function { name: &call.name, arguments } }
}
