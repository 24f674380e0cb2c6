//! A request's bytes.

use std::borrow::Cow;

use serde::Serialize;
use serde_json::{Map, Value, json};

use super::{REASONING, REASONING_CONTENT, REASONING_DETAILS, chunks::Chunks};
use crate::model::{
    Definition, ModelOptions, Provider, SendReasoning,
    dialect::{Body, Content, Dialect, Encoded, joined, sampling},
    fit::{self, Block, Fitted, Piece},
};

/// What Gemini takes for the signature of a call that it did not make.
const NO_SIGNATURE: &str = "skip_thought_signature_validator";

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

pub(in crate::model::dialect) fn encode(
    model: &ModelOptions,
    request: &Fitted<'_>,
) -> serde_json::Result<Encoded> {
    let asked = request.sampling.map(|asked| &*asked.json_schema).filter(|asked| !asked.is_empty());
    let system = match request.schema.or(asked).filter(|_| model.provider == Provider::DeepSeek) {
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
    let tools: Vec<_> = request.tools.iter().map(|function| Tool { function }).collect();
    Ok(Encoded {
        body: body(model, request)?.finish(&tools, "messages", &messages)?,
        assembler: Box::new(Chunks::new(model.source())),
    })
}

fn body(model: &ModelOptions, request: &Fitted<'_>) -> serde_json::Result<Body> {
    let (provider, mut body) = (model.provider, Body::new(model));
    // Mistral always sends usage, and has refused to be asked for it.
    if provider != Provider::Mistral {
        body.set("stream_options", json!({"include_usage": true}));
    }
    if let Some(limit) = request.output_limit {
        body.set(
            if provider == Provider::OpenAi { "max_completion_tokens" } else { "max_tokens" },
            limit,
        );
    }
    match (provider, request.effort) {
        (_, None) => {}
        (Provider::OpenRouter, Some(effort)) => body.set("reasoning", json!({"effort": effort})),
        (Provider::DeepSeek, Some("none")) => body.set("thinking", json!({"type": "disabled"})),
        (_, Some(effort)) => body.set("reasoning_effort", effort),
    }
    // The other providers behind it cache unasked.
    if provider == Provider::OpenRouter && model.id.starts_with("anthropic/") && !request.is_one_off
    {
        body.set("cache_control", json!({"type": "ephemeral"}));
    }
    if let Some(schema) = request.schema.map(serde_json::from_str).transpose()? {
        constrain(&mut body, model, request, schema);
    }
    if let Some(schema) = sampling::apply(Dialect::Chat, request.sampling, &mut body)? {
        set_format(&mut body, model, schema);
    }
    Ok(body)
}

/// Asks for an answer that follows `schema`, without sampling.
pub(in crate::model::dialect) fn constrain(
    body: &mut Body,
    model: &ModelOptions,
    request: &Fitted<'_>,
    schema: Value,
) {
    if model.provider.takes_temperature() {
        body.set("temperature", 0);
    }
    if model.software() == Provider::LlamaCpp && request.effort.is_none_or(|e| e == "none") {
        body.set("chat_template_kwargs", json!({"enable_thinking": false}));
    }
    set_format(body, model, schema);
}

fn set_format(body: &mut Body, model: &ModelOptions, schema: Value) {
    let format = match model.provider {
        Provider::DeepSeek => json!({"type": "json_object"}),
        _ => json!({"type": "json_schema", "json_schema": {"name": "answer", "schema": schema}}),
    };
    body.set("response_format", format);
}

fn content<'a>(pieces: &'a [Piece<'_>]) -> Content<'a> {
    Content::new(
        pieces,
        |text| json!({"type": "text", "text": text}),
        |url| json!({"type": "image_url", "image_url": {"url": url}}),
    )
}

fn assistant<'a>(model: &ModelOptions, blocks: &'a [Block<'_>]) -> Message<'a> {
    let (mut texts, mut reasoning) = (Vec::new(), Map::new());
    let always = model.send_reasoning == SendReasoning::Always;
    if always {
        reasoning.insert(REASONING_CONTENT.to_owned(), json!(""));
    }
    for block in blocks {
        match block {
            Block::Text { text, .. } => texts.push(&**text),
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
            function: Function { name: &call.name, arguments: &call.arguments },
            extra_content: serde_json::from_str(&call.opaque).ok().or_else(unsigned),
        }
    };
    Message::Assistant {
        content: joined(&texts, "\n"),
        reasoning,
        tool_calls: fit::calls(blocks).enumerate().map(call).collect(),
    }
}
