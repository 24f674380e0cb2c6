//! A request's bytes.
//!
//! OpenAI refuses a reasoning item without the item that followed it, and that item under its id without the
//! reasoning. So a reply goes back either whole, as it came, or with neither its reasoning nor its ids.

use serde::Serialize;
use serde_json::{Value, json, value::RawValue};

use super::{Label, events::Events};
use crate::model::{
    Definition, ModelOptions, Provider,
    dialect::{Body, Content, Dialect, Encoded, chat, sampling},
    fit::{self, Block, Fitted, Piece},
};

#[derive(Serialize)]
#[serde(tag = "type", rename = "function")]
struct Tool<'a> {
    #[serde(flatten)]
    definition: &'a Definition,
    /// Left out, it would make every optional argument required.
    strict: bool,
}

#[derive(Serialize)]
#[serde(tag = "type", rename_all = "snake_case")]
enum Item<'a> {
    Message {
        role: &'static str,
        #[serde(flatten)]
        label: Label,
        #[serde(skip_serializing_if = "Option::is_none")]
        status: Option<&'static str>,
        content: Content<'a>,
    },
    FunctionCall {
        #[serde(flatten)]
        label: Label,
        call_id: &'a str,
        name: &'a str,
        arguments: &'a str,
    },
    FunctionCallOutput {
        call_id: &'a str,
        output: Content<'a>,
    },
    #[serde(untagged)]
    Reasoning(&'a RawValue),
}

pub(in crate::model::dialect) fn encode(
    model: &ModelOptions,
    request: &Fitted<'_>,
) -> serde_json::Result<Encoded> {
    let mut input = Vec::new();
    for message in &request.messages {
        match message {
            fit::Message::User(pieces) => input.push(Item::Message {
                role: "user",
                label: Label::default(),
                status: None,
                content: content(pieces),
            }),
            fit::Message::Assistant(blocks) => {
                input.extend(reply(blocks));
                input.extend(fit::calls(blocks).map(|call| Item::FunctionCallOutput {
                    call_id: &call.id,
                    output: content(&call.result),
                }));
            }
        }
    }
    let tools: Vec<_> =
        request.tools.iter().map(|definition| Tool { definition, strict: false }).collect();
    Ok(Encoded {
        body: body(model, request)?.finish(&tools, "input", &input)?,
        assembler: Box::new(Events::new(model, request.output_limit)),
    })
}

fn body(model: &ModelOptions, request: &Fitted<'_>) -> serde_json::Result<Body> {
    let mut body = Body::new(model);
    body.set("instructions", request.system);
    body.set("store", false);
    if let Some(limit) = request.output_limit {
        body.set("max_output_tokens", limit);
    }
    if let Some(effort) = request.effort {
        let mut reasoning = json!({"effort": effort});
        // Only an effort shows that the model reasons. One that does not refuses both of these.
        if request.asks_for_summary {
            reasoning["summary"] = "auto".into();
            body.set("include", ["reasoning.encrypted_content"]);
        }
        body.set("reasoning", reasoning);
    }
    if let Some(schema) = request.schema.map(serde_json::from_str::<Value>).transpose()? {
        // llama.cpp ignores `text.format`, and passes the fields that it does not know on to its chat completions.
        if model.software() == Provider::LlamaCpp {
            chat::constrain(&mut body, model, request, schema.clone());
        } else if model.provider.takes_temperature() {
            body.set("temperature", 0);
        }
        let format =
            json!({"type": "json_schema", "name": "answer", "strict": true, "schema": schema});
        body.set("text", json!({"format": format}));
    }
    if let Some(schema) = sampling::apply(Dialect::Responses, request.sampling, &mut body)? {
        let format =
            json!({"type": "json_schema", "name": "answer", "strict": false, "schema": schema});
        body.set("text", json!({"format": format}));
    }
    Ok(body)
}

fn content<'a>(pieces: &'a [Piece<'_>]) -> Content<'a> {
    Content::new(
        pieces,
        |text| json!({"type": "input_text", "text": text}),
        |url| json!({"type": "input_image", "image_url": url, "detail": "auto"}),
    )
}

fn reply<'a>(blocks: &'a [Block<'_>]) -> Vec<Item<'a>> {
    let item = |block: &'a Block<'_>| {
        let label = |opaque| serde_json::from_str::<Label>(opaque).unwrap_or_default();
        Some(match block {
            Block::Reasoning(_, own) => Item::Reasoning(serde_json::from_str(&own.opaque).ok()?),
            Block::Text { text, opaque } => Item::Message {
                role: "assistant",
                label: label(opaque),
                status: None,
                content: Content::Plain((&**text).into()),
            },
            Block::Call(call) => Item::FunctionCall {
                label: label(&call.opaque),
                call_id: &call.id,
                name: &call.name,
                arguments: &call.arguments,
            },
        })
    };
    let mut items: Vec<_> = blocks.iter().filter_map(item).collect();
    let is_reasoning = |item: &Item<'_>| matches!(item, Item::Reasoning(_));
    let is_whole = items.iter().any(is_reasoning)
        && !items.last().is_some_and(is_reasoning)
        && !items
            .iter()
            .any(|item| matches!(item, Item::Message { label, .. } if label.id.is_none()));
    items.retain(|item| is_whole || !is_reasoning(item));
    for item in &mut items {
        match item {
            Item::Message { label, .. } | Item::FunctionCall { label, .. } if !is_whole => {
                label.id = None
            }
            // Under its id, a message has to have the form that it came in.
            Item::Message { status, content, .. } => {
                let text = json!({"type": "output_text", "text": content, "annotations": []});
                (*status, *content) = (Some("completed"), Content::Parts(vec![text]));
            }
            _ => {}
        }
    }
    items
}
