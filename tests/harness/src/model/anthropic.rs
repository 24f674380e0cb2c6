//! The Messages API: its rules, and scripted deltas as its events. A thinking block is bound to all before it.

use std::{
    collections::HashSet,
    hash::{DefaultHasher, Hash, Hasher},
};

use serde_json::{Value, json};

use super::request::{Request, is_plain, list};

fn signature(request: &Request, messages_before: usize, thinking: &str) -> String {
    let mut hasher = DefaultHasher::new();
    let before = json!([
        request.body["model"],
        request.system(),
        request.body["tools"],
        request.messages()[..messages_before],
        thinking
    ]);
    before.to_string().hash(&mut hasher);
    hasher.finish().to_string()
}

pub(super) fn check(request: &Request) -> Result<(), String> {
    let (body, messages) = (&request.body, request.messages());
    let max_tokens = body["max_tokens"].as_u64().ok_or("`max_tokens` is required")?;
    let budget = body["thinking"]["budget_tokens"].as_u64();
    if messages.len() % 2 == 0
        || request.raw.matches("\"cache_control\"").count() > 4
        || budget >= Some(max_tokens)
    {
        return Err("no reply is due, over four cache marks, or a budget over the limit".into());
    }
    let (mut ids, mut unanswered, mut turn_began) = (HashSet::new(), Vec::new(), 0);
    for (index, message) in messages.iter().enumerate() {
        let (blocks, by_user) = (list(&message["content"]), index % 2 == 0);
        let fault = |what: &str| Err(format!("message {index}: {what}"));
        if message["role"] != if by_user { "user" } else { "assistant" }
            || blocks.last().is_none_or(|last| last["type"] == "thinking")
        {
            return fault("roles that do not alternate, no content, or thinking at the end");
        }
        let answered: Vec<_> =
            blocks.iter().map_while(|block| block["tool_use_id"].as_str()).collect();
        if answered != std::mem::take(&mut unanswered) {
            return fault("results that are not those of the calls before");
        }
        turn_began = if by_user && answered.is_empty() { index } else { turn_began };
        for block in blocks.iter().chain(blocks.iter().flat_map(|block| list(&block["content"]))) {
            let field = |name| block[name].as_str().unwrap_or_default();
            let is_valid = match (field("type"), by_user) {
                ("text", _) => !field("text").trim().is_empty(),
                ("image", true) => {
                    block["source"]["data"].as_str().is_some_and(|data| data.len() <= 5 << 20)
                }
                ("tool_result", true) => {
                    answered.contains(&field("tool_use_id"))
                        && (block["is_error"] != true
                            || list(&block["content"]).iter().all(|inner| inner["type"] == "text"))
                }
                ("thinking", false) => {
                    field("signature") == signature(request, index, field("thinking"))
                        && block.get("cache_control").is_none()
                }
                ("tool_use", false) => {
                    unanswered.push(field("id"));
                    is_plain(field("id"), 64)
                        && ids.insert(field("id"))
                        && is_plain(field("name"), 64)
                        && block["input"].is_object()
                        && !request.tools().is_empty()
                }
                _ => false,
            };
            if !is_valid {
                return fault(&format!("a `{}` block is not valid", field("type")));
            }
        }
    }
    match messages.get(turn_began + 1) {
        Some(first) if budget.is_some() && first["content"][0]["type"] != "thinking" => {
            Err("with a budget, the turn in progress must begin with thinking".into())
        }
        _ => Ok(()),
    }
}

/// Writes one reply.
pub(super) struct Events<'a> {
    request: &'a Request,
    blocks: usize,
}

impl<'a> Events<'a> {
    pub(super) fn start(request: &'a Request) -> (Self, Value) {
        (
            Self { request, blocks: 0 },
            json!({"type": "message_start", "message": {"usage": {"input_tokens": 10, "output_tokens": 1}}}),
        )
    }

    pub(super) fn delta(&mut self, delta: &Value) -> Vec<Value> {
        let call = &delta["tool_calls"][0];
        let (block, pieces) = if let Some(thinking) = delta["reasoning_content"].as_str() {
            let signature = signature(self.request, self.request.messages().len(), thinking);
            let pieces = vec![
                json!({"type": "thinking_delta", "thinking": thinking}),
                json!({"type": "signature_delta", "signature": signature}),
            ];
            (Some(json!({"type": "thinking", "thinking": ""})), pieces)
        } else if let Some(text) = delta["content"].as_str() {
            (
                Some(json!({"type": "text", "text": ""})),
                vec![json!({"type": "text_delta", "text": text})],
            )
        } else if let Some(name) = call["function"]["name"].as_str() {
            (
                Some(json!({"type": "tool_use", "id": call["id"], "name": name, "input": {}})),
                Vec::new(),
            )
        } else {
            (
                None,
                vec![
                    json!({"type": "input_json_delta", "partial_json": call["function"]["arguments"]}),
                ],
            )
        };
        self.blocks += usize::from(block.is_some());
        let index = self.blocks - 1;
        let start = block.map(
            |block| json!({"type": "content_block_start", "index": index, "content_block": block}),
        );
        start
            .into_iter()
            .chain(pieces.into_iter().map(
                |delta| json!({"type": "content_block_delta", "index": index, "delta": delta}),
            ))
            .collect()
    }

    pub(super) fn end(finish_reason: &str) -> [Value; 2] {
        let reason = match finish_reason {
            "tool_calls" => "tool_use",
            "length" => "max_tokens",
            _ => "end_turn",
        };
        [
            json!({"type": "message_delta", "delta": {"stop_reason": reason}, "usage": {"output_tokens": 5}}),
            json!({"type": "message_stop"}),
        ]
    }
}
