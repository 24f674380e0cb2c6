//! A request's bytes.
//!
//! A thinking block is valid only after the very system prompt, tools and messages that it was made after. So
//! each is stored with their hash, and is left out once a compaction or a new memory has changed them.

use serde::Serialize;
use serde_json::{
    Map, Value, json,
    value::{RawValue, to_raw_value},
};
use sha2::{Digest, Sha256};

use super::{REDACTED_THINKING, THINKING, events::Events};
use crate::model::{
    ModelOptions,
    dialect::{Body, Dialect, Encoded, sampling},
    fit::{self, Fitted, Piece},
};

/// The API requires a limit, and every current model allows this one.
const USUAL_MAX_TOKENS: u32 = 32_000;

#[derive(Serialize)]
struct Tool<'a> {
    name: &'a str,
    description: &'a str,
    input_schema: &'a RawValue,
}

#[derive(Serialize)]
struct Message<'a> {
    role: &'a str,
    content: Vec<Block<'a>>,
}

#[derive(Serialize)]
#[serde(tag = "type", rename_all = "snake_case")]
enum Block<'a> {
    Text { text: &'a str },
    Image { source: Source<'a> },
    Thinking { thinking: &'a str, signature: &'a str },
    RedactedThinking { data: &'a str },
    ToolUse { id: &'a str, name: &'a str, input: &'a RawValue },
    ToolResult { tool_use_id: &'a str, content: Vec<Block<'a>>, is_error: bool },
}

#[derive(Serialize)]
#[serde(tag = "type", rename = "base64")]
struct Source<'a> {
    media_type: &'a str,
    data: &'a str,
}

/// The messages that are written so far, and the hash of everything up to their end.
struct Written {
    messages: Vec<Box<RawValue>>,
    hash: Sha256,
}

impl Written {
    fn push(&mut self, role: &str, content: Vec<Block<'_>>) -> serde_json::Result<()> {
        let message = to_raw_value(&Message { role, content })?;
        self.hash.update(message.get());
        self.messages.push(message);
        Ok(())
    }

    fn prefix(&self) -> Vec<u8> {
        self.hash.clone().finalize().to_vec()
    }
}

pub(in crate::model::dialect) fn encode(
    model: &ModelOptions,
    request: &Fitted<'_>,
) -> serde_json::Result<Encoded> {
    let tools: Vec<_> = request
        .tools
        .iter()
        .map(|tool| Tool {
            name: &tool.name,
            description: &tool.description,
            input_schema: &tool.parameters,
        })
        .collect();
    let hash = Sha256::new_with_prefix(serde_json::to_vec(&(&tools, request.system))?);
    let mut written = Written { messages: Vec::new(), hash };
    // Whether the last turn's first reply begins with thinking, if it has a reply yet.
    let mut began_thinking = None;
    for message in &request.messages {
        match message {
            fit::Message::User(pieces) => {
                began_thinking = None;
                written.push("user", content(pieces))?;
            }
            fit::Message::Assistant(blocks) => {
                let reply = reply(blocks, &written)?;
                began_thinking.get_or_insert(matches!(
                    reply.first(),
                    Some(Block::Thinking { .. } | Block::RedactedThinking { .. })
                ));
                written.push("assistant", reply)?;
                // A result that is marked as an error may hold only text.
                let results: Vec<_> = fit::calls(blocks)
                    .map(|call| Block::ToolResult {
                        tool_use_id: &call.id,
                        content: content(&call.result),
                        is_error: call.failed && !call.result.iter().any(Piece::is_image),
                    })
                    .collect();
                if !results.is_empty() {
                    written.push("user", results)?;
                }
            }
        }
    }

    let mut body = body(model, request, began_thinking.unwrap_or(true))?;
    let mut system = json!({"type": "text", "text": request.system});
    // The first mark is shared by a profile's sessions. The second is moved to the end by the provider, so
    // that no message's bytes change from one request to the next.
    if !request.is_one_off {
        system["cache_control"] = json!({"type": "ephemeral"});
        body.set("cache_control", json!({"type": "ephemeral"}));
    }
    body.set("system", [system]);
    Ok(Encoded {
        body: body.finish(&tools, "messages", &written.messages)?,
        assembler: Box::new(Events::new(model.source(), written.prefix())),
    })
}

/// With a budget, thinking cannot begin in the middle of a turn, which `may_think` is false for.
fn body(model: &ModelOptions, request: &Fitted<'_>, may_think: bool) -> serde_json::Result<Body> {
    let (mut body, mut output) = (Body::new(model), Map::new());
    let budget = model.thinking_budget.map_or(0, u32::from);
    let usual = USUAL_MAX_TOKENS.min(model.window() / 5).max(1).saturating_add(budget);
    let own = model.max_output_tokens.map_or(usual, u32::from);
    // Thinking counts towards the limit, and a client cannot know of the budget.
    let asked = request.sampling.and_then(|asked| asked.max_output_tokens);
    body.set("max_tokens", asked.map_or(own, |asked| asked.saturating_add(budget).min(own)));
    let thinking = match request.effort {
        None => {
            (budget > 0 && may_think).then(|| json!({"type": "enabled", "budget_tokens": budget}))
        }
        Some("none") => Some(json!({"type": "disabled"})),
        Some(effort) => {
            output.insert("effort".to_owned(), json!(effort));
            Some(json!({"type": "adaptive", "display": "summarized"}))
        }
    };
    let asked = sampling::apply(Dialect::Anthropic, request.sampling, &mut body)?;
    if let Some(schema) = request.schema.map(serde_json::from_str::<Value>).transpose()?.or(asked) {
        output.insert("format".to_owned(), json!({"type": "json_schema", "schema": schema}));
    }
    if let Some(thinking) = thinking {
        body.set("thinking", thinking);
    }
    if !output.is_empty() {
        body.set("output_config", output);
    }
    Ok(body)
}

fn content<'a>(pieces: &'a [Piece<'_>]) -> Vec<Block<'a>> {
    let block = |piece: &'a Piece<'_>| match piece {
        Piece::Text(text) => Block::Text { text },
        Piece::Image { media_type, base64 } => {
            Block::Image { source: Source { media_type, data: base64 } }
        }
    };
    pieces.iter().map(block).collect()
}

fn reply<'a>(blocks: &'a [fit::Block<'_>], before: &Written) -> serde_json::Result<Vec<Block<'a>>> {
    let mut reply = Vec::new();
    for block in blocks {
        reply.push(match block {
            fit::Block::Text { text, .. } => Block::Text { text },
            fit::Block::Call(call) => Block::ToolUse {
                id: &call.id,
                name: &call.name,
                input: serde_json::from_str(&call.arguments)?,
            },
            fit::Block::Reasoning(_, own) if own.prefix != before.prefix() => continue,
            fit::Block::Reasoning(thinking, own) => match own.field.as_str() {
                THINKING => Block::Thinking { thinking, signature: &own.opaque },
                REDACTED_THINKING => Block::RedactedThinking { data: &own.opaque },
                _ => continue,
            },
        });
    }
    Ok(reply)
}
