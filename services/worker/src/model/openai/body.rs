//! A request's bytes. Pure: the same request always gives the same ones.

use std::borrow::Cow;

use serde::Serialize;
use serde_json::{Map, Value, json};

use super::{REASONING, REASONING_CONTENT, REASONING_DETAILS};
use crate::model::{
    Definition, Encoded, ModelOptions, Provider, SendReasoning,
    fit::{self, Block, Fitted, Piece},
};

/// Room for a short answer in JSON, and a stop for a small model that has begun to repeat itself.
const STRUCTURED_MAX_TOKENS: u32 = 256;
/// What Gemini takes for the signature of a call that it did not make.
const NO_SIGNATURE: &str = "skip_thought_signature_validator";

/// `messages` comes last, so that a conversation's next request begins with the bytes of this one.
#[derive(Serialize)]
struct Body<'a> {
    model: &'a str,
    stream: bool,
    #[serde(flatten)]
    parameters: Map<String, Value>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    tools: Vec<Tool<'a>>,
    messages: Vec<Message<'a>>,
}

#[derive(Serialize)]
#[serde(tag = "type", rename = "function")]
struct Tool<'a> {
    function: &'a Definition,
}

#[derive(Serialize)]
#[serde(tag = "role", rename_all = "lowercase")]
enum Message<'a> {
    System {
        content: Cow<'a, str>,
    },
    User {
        content: Content<'a>,
    },
    Assistant {
        content: Option<Cow<'a, str>>,
        #[serde(flatten)]
        reasoning: Map<String, Value>,
        #[serde(skip_serializing_if = "Vec::is_empty")]
        tool_calls: Vec<Call<'a>>,
    },
    Tool {
        tool_call_id: &'a str,
        content: Content<'a>,
    },
}

#[derive(Serialize)]
#[serde(untagged)]
enum Content<'a> {
    /// Which is all that some servers take.
    Plain(Cow<'a, str>),
    Parts(Vec<Value>),
}

#[derive(Serialize)]
#[serde(tag = "type", rename = "function")]
struct Call<'a> {
    id: &'a str,
    function: Function<'a>,
    #[serde(skip_serializing_if = "Option::is_none")]
    extra_content: Option<Value>,
}

#[derive(Serialize)]
struct Function<'a> {
    name: &'a str,
    arguments: &'a str,
}

pub(in crate::model) fn encode(
    model: &ModelOptions,
    request: &Fitted<'_>,
) -> serde_json::Result<Encoded> {
    let system = match request.schema.filter(|_| model.provider == Provider::DeepSeek) {
        Some(schema) => {
            format!("{}\nThe JSON follows this schema: {schema}", request.system).into()
        }
        None => request.system.into(),
    };
    let mut messages = vec![Message::System { content: system }];
    for message in &request.messages {
        match message {
            fit::Message::User(pieces) => messages.push(Message::User { content: content(pieces) }),
            fit::Message::Assistant(blocks) => {
                messages.push(assistant(model, blocks));
                messages.extend(fit::calls(blocks).map(|call| Message::Tool {
                    tool_call_id: &call.id,
                    content: content(&call.result),
                }));
            }
        }
    }
    let tools = request.tools.iter().map(|function| Tool { function }).collect();
    let body = Body {
        model: &model.id,
        stream: true,
        parameters: parameters(model, request)?,
        tools,
        messages,
    };
    Ok(Encoded { body: serde_json::to_vec(&body)?.into(), prefix: Vec::new() })
}

fn parameters(
    model: &ModelOptions,
    request: &Fitted<'_>,
) -> serde_json::Result<Map<String, Value>> {
    let (provider, mut parameters) = (model.provider, Map::new());
    let mut set = |name: &str, value| drop(parameters.insert(name.to_owned(), value));
    // Mistral always sends usage, and has refused to be asked for it.
    if provider != Provider::Mistral {
        set("stream_options", json!({"include_usage": true}));
    }
    let short =
        request.schema.filter(|_| model.reasoning_effort.is_none()).map(|_| STRUCTURED_MAX_TOKENS);
    if let Some(limit) = model.max_output_tokens.map(u32::from).or(short) {
        set(
            if provider == Provider::OpenAi { "max_completion_tokens" } else { "max_tokens" },
            json!(limit),
        );
    }
    match (provider, model.reasoning_effort.as_deref()) {
        (_, None) => {}
        (Provider::OpenRouter, Some(effort)) => set("reasoning", json!({"effort": effort})),
        (Provider::DeepSeek, Some("none")) => set("thinking", json!({"type": "disabled"})),
        (_, Some(effort)) => set("reasoning_effort", json!(effort)),
    }
    // The other providers behind it cache unasked.
    if provider == Provider::OpenRouter && model.id.starts_with("anthropic/") && !request.is_one_off
    {
        set("cache_control", json!({"type": "ephemeral"}));
    }
    if let Some(schema) = request.schema.map(serde_json::from_str::<Value>).transpose()? {
        // OpenAI's reasoning models refuse any temperature.
        if provider != Provider::OpenAi {
            set("temperature", json!(0));
        }
        set(
            "response_format",
            match provider {
                Provider::DeepSeek => json!({"type": "json_object"}),
                _ => {
                    json!({"type": "json_schema", "json_schema": {"name": "answer", "schema": schema}})
                }
            },
        );
    }
    Ok(parameters)
}

fn content<'a>(pieces: &'a [Piece<'_>]) -> Content<'a> {
    let text =
        |piece: &'a Piece<'_>| if let Piece::Text(text) = piece { Some(&**text) } else { None };
    let part = |piece: &Piece<'_>| match piece {
        Piece::Text(text) => json!({"type": "text", "text": text}),
        Piece::Image { media_type, base64 } => {
            json!({"type": "image_url", "image_url": {"url": format!("data:{media_type};base64,{base64}")}})
        }
    };
    match pieces.iter().map(text).collect::<Option<Vec<_>>>() {
        Some(texts) => Content::Plain(joined(&texts, "\n\n").unwrap_or_default()),
        None => Content::Parts(pieces.iter().map(part).collect()),
    }
}

fn assistant<'a>(model: &ModelOptions, blocks: &'a [Block<'_>]) -> Message<'a> {
    let (mut texts, mut reasoning) = (Vec::new(), Map::new());
    let always = model.send_reasoning == SendReasoning::Always;
    if always {
        reasoning.insert(REASONING_CONTENT.to_owned(), json!(""));
    }
    for block in blocks {
        match block {
            Block::Text(text) => texts.push(&**text),
            Block::Reasoning(text, own) => reasoning.extend(match own.field.as_str() {
                _ if always => Some((REASONING_CONTENT.to_owned(), json!(text))),
                REASONING_CONTENT | REASONING => Some((own.field.clone(), json!(text))),
                REASONING_DETAILS => serde_json::from_str(&own.opaque)
                    .ok()
                    .map(|details| (own.field.clone(), details)),
                _ => None,
            }),
            Block::Call(_) => {}
        }
    }
    let call = |(index, call): (usize, &'a fit::Call<'_>)| {
        let needs_signature = model.provider == Provider::Gemini && index == 0;
        let unsigned =
            || needs_signature.then(|| json!({"google": {"thought_signature": NO_SIGNATURE}}));
        Call {
            id: &call.id,
            function: Function { name: &call.name, arguments: call.arguments },
            extra_content: serde_json::from_str(&call.opaque).ok().or_else(unsigned),
        }
    };
    Message::Assistant {
        content: joined(&texts, "\n"),
        reasoning,
        tool_calls: fit::calls(blocks).enumerate().map(call).collect(),
    }
}

fn joined<'a>(texts: &[&'a str], separator: &str) -> Option<Cow<'a, str>> {
    match texts {
        [] => None,
        [text] => Some(Cow::Borrowed(text)),
        texts => Some(texts.join(separator).into()),
    }
}
