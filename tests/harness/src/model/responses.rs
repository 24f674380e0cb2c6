//! The Responses API as OpenAI serves it with `store: false`: its rules, and scripted deltas as its events.
//!
//! An item's id tells which reply it is from, its place there, and whether reasoning came just before it. So the
//! rules on what must go back together need no memory.

use std::{
    collections::HashSet,
    hash::{BuildHasher, BuildHasherDefault, DefaultHasher},
};

use serde_json::{Value, json};

use super::request::{Request, is_plain, list, text};

const PARAMETERS: [&str; 12] = [
    "top_p",
    "model",
    "stream",
    "store",
    "instructions",
    "input",
    "tools",
    "include",
    "reasoning",
    "text",
    "temperature",
    "max_output_tokens",
];
const REASONED: &str = "_reasoned";

fn digest(text: &str) -> u64 {
    BuildHasherDefault::<DefaultHasher>::default().hash_one(text)
}

/// Only the model that wrote it can read it.
fn sealed(request: &Request, id: &str) -> String {
    format!("sealed-{}", digest(&format!("{}{id}", request.body["model"])))
}

/// The reply that an item is from, and its place there.
fn origin(item: &Value) -> Option<(&str, usize)> {
    let mut parts = item["id"].as_str()?.split('_').skip(1);
    Some((parts.next()?, parts.next()?.parse().ok()?))
}

pub(super) fn check(request: &Request) -> Result<(), String> {
    check_parameters(request)?;
    let items = request.messages();
    let (mut call_ids, mut unanswered) = (HashSet::new(), Vec::new());
    for (index, item) in items.iter().enumerate() {
        let field = |name| item[name].as_str().unwrap_or_default();
        let fault = |what: &str| Err(format!("item {index}: {what}"));
        let follows = |earlier: &Value, later: &Value| {
            origin(earlier).is_some_and(|(reply, place)| origin(later) == Some((reply, place + 1)))
        };
        if field("id").ends_with(REASONED)
            && !items[..index].last().is_some_and(|last| follows(last, item))
        {
            return fault("it lacks the reasoning that came before it");
        }
        let is_valid = match (field("type"), field("role")) {
            ("message", "user") => unanswered.is_empty() && is_input(&item["content"]),
            ("message", "assistant") => {
                let has_its_form = match item.get("id") {
                    Some(_) => {
                        item["content"][0]["type"] == "output_text" && item["status"].is_string()
                    }
                    None => item["content"].is_string(),
                };
                has_its_form && !text(item).trim().is_empty()
            }
            ("reasoning", _) => {
                field("encrypted_content") == sealed(request, field("id"))
                    && item["summary"].is_array()
                    && items.get(index + 1).is_some_and(|next| follows(item, next))
            }
            ("function_call", _) => {
                unanswered.push(field("call_id"));
                is_plain(field("call_id"), 64)
                    && call_ids.insert(field("call_id"))
                    && is_plain(field("name"), 64)
                    && serde_json::from_str::<Value>(field("arguments"))
                        .is_ok_and(|a| a.is_object())
                    && !request.tools().is_empty()
            }
            ("function_call_output", _) => {
                !unanswered.is_empty()
                    && unanswered.remove(0) == field("call_id")
                    && is_input(&item["output"])
            }
            _ => false,
        };
        if !is_valid {
            return fault(&format!("this `{}` is not valid here", field("type")));
        }
    }
    let is_due = request.follows_calls() || items.last().is_some_and(|last| last["role"] == "user");
    (is_due && unanswered.is_empty()).then_some(()).ok_or("no reply is due".into())
}

fn check_parameters(request: &Request) -> Result<(), String> {
    let body = &request.body;
    let is_refused = |name: &&String| match request.provider() {
        // It passes what it does not know on to its chat completions.
        "llama.cpp" => *name == "previous_response_id",
        "openai" if *name == "temperature" => true,
        _ => !PARAMETERS.contains(&name.as_str()),
    };
    if let Some(name) = body.as_object().into_iter().flat_map(|body| body.keys()).find(is_refused) {
        return Err(format!("`{name}` is not permitted"));
    }
    let is_function = |tool: &Value| {
        tool["type"] == "function" && tool["strict"] == false && tool["parameters"].is_object()
    };
    match body["max_output_tokens"].as_u64() {
        _ if body["store"] != false => Err("the provider would keep the conversation".into()),
        _ if !list(&body["tools"]).iter().all(is_function) => {
            Err("a tool is no loose function".into())
        }
        Some(..16) => Err("`max_output_tokens` is below 16".into()),
        _ => Ok(()),
    }
}

fn is_input(content: &Value) -> bool {
    let has_words = |text: &Value| text.as_str().is_some_and(|text| !text.trim().is_empty());
    let is_part = |part: &Value| match part["type"].as_str() {
        Some("input_text") => has_words(&part["text"]),
        Some("input_image") => {
            part["image_url"].as_str().is_some_and(|url| url.starts_with("data:image/"))
        }
        _ => false,
    };
    has_words(content) || (!list(content).is_empty() && list(content).iter().all(is_part))
}

/// Writes one reply.
pub(super) struct Events<'a> {
    request: &'a Request,
    /// The last is still open.
    items: Vec<Value>,
}

impl<'a> Events<'a> {
    pub(super) fn start(request: &'a Request) -> (Self, Value) {
        let response = json!({"status": "in_progress", "output": [], "error": null, "usage": null});
        (
            Self { request, items: Vec::new() },
            json!({"type": "response.created", "response": response}),
        )
    }

    pub(super) fn delta(&mut self, delta: &Value) -> Vec<Value> {
        let call = &delta["tool_calls"][0];
        let is_open = |kind| self.items.last().is_some_and(|item| item["type"] == kind);
        let (begun, event, at, more) = if let Some(thought) = delta["reasoning_content"].as_str() {
            let item =
                json!({"type": "reasoning", "summary": [{"type": "summary_text", "text": ""}]});
            (Some(item), "reasoning_summary_text", "/summary/0/text", thought)
        } else if let Some(text) = delta["content"].as_str() {
            let content = json!([{"type": "output_text", "text": "", "annotations": []}]);
            let item = json!({"type": "message", "role": "assistant", "content": content});
            (Some(item).filter(|_| !is_open("message")), "output_text", "/content/0/text", text)
        } else {
            let item = call["function"]["name"].as_str().map(|name| {
                json!({"type": "function_call", "call_id": call["id"], "name": name, "arguments": ""})
            });
            let arguments = call["function"]["arguments"].as_str().unwrap_or_default();
            (item, "function_call_arguments", "/arguments", arguments)
        };
        let mut events = begun.map(|item| self.open(item)).unwrap_or_default();
        let index = self.items.len() - 1;
        let item = &mut self.items[index];
        let whole = item.pointer_mut(at).unwrap();
        *whole = format!("{}{more}", whole.as_str().unwrap()).into();
        let kind = format!("response.{event}.delta");
        events.push(
            json!({"type": kind, "output_index": index, "item_id": item["id"], "delta": more}),
        );
        events
    }

    fn open(&mut self, mut item: Value) -> Vec<Value> {
        let is_reasoned = self.items.last().is_some_and(|last| last["type"] == "reasoning");
        let (reply, place) = (digest(&self.request.raw), self.items.len());
        let id = format!("item_{reply}_{place}{}", if is_reasoned { REASONED } else { "" });
        let ended = self.close();
        item["id"] = id.into();
        let added =
            json!({"type": "response.output_item.added", "output_index": place, "item": item});
        self.items.push(item);
        ended.into_iter().chain([added]).collect()
    }

    fn close(&mut self) -> Option<Value> {
        let index = self.items.len().checked_sub(1)?;
        let item = &mut self.items[index];
        if item["type"] == "reasoning" {
            item["encrypted_content"] = sealed(self.request, item["id"].as_str().unwrap()).into();
        }
        Some(json!({"type": "response.output_item.done", "output_index": index, "item": item}))
    }

    /// `usage` is as chat completions have it.
    pub(super) fn end(mut self, finish_reason: &str, usage: &Value) -> Vec<Value> {
        let (status, details) = match finish_reason {
            "stop" | "tool_calls" => ("completed", Value::Null),
            "length" => ("incomplete", json!({"reason": "max_output_tokens"})),
            other => ("incomplete", json!({"reason": other})),
        };
        let usage = json!({
            "input_tokens": usage["prompt_tokens"],
            "input_tokens_details": usage["prompt_tokens_details"],
            "output_tokens": usage["completion_tokens"],
            "output_tokens_details": usage["completion_tokens_details"],
        });
        let ended = self.close();
        let response = json!({"status": status, "incomplete_details": details, "output": self.items, "usage": usage});
        let end = json!({"type": format!("response.{status}"), "response": response});
        ended.into_iter().chain([end]).collect()
    }
}

#[cfg(test)]
mod tests {
    use axum::http::HeaderMap;

    use super::*;

    #[test]
    fn reasoning_and_the_item_after_it_go_back_together_or_not_at_all() {
        let request = |input: Vec<Value>| {
            let tools =
                json!([{"type": "function", "name": "f", "strict": false, "parameters": {}}]);
            let body = json!({"model": "m", "stream": true, "store": false, "tools": tools, "input": input});
            Request::new("/v1/responses", &HeaderMap::new(), body.to_string().as_bytes())
        };
        let accepts = |items: &str| {
            let call = |id: Option<&str>| json!({"type": "function_call", "id": id, "call_id": "c", "name": "f", "arguments": "{}"});
            let seal = sealed(&request(Vec::new()), "item_1_0");
            let item = |letter| match letter {
                'u' => json!({"type": "message", "role": "user", "content": "x"}),
                'r' => {
                    json!({"type": "reasoning", "id": "item_1_0", "summary": [], "encrypted_content": seal})
                }
                'x' => json!({"type": "reasoning", "id": "item_1_0", "summary": []}),
                'C' => call(Some("item_1_1_reasoned")),
                'c' => call(None),
                _ => json!({"type": "function_call_output", "call_id": "c", "output": "x"}),
            };
            request(items.chars().map(item).collect()).check().is_ok()
        };
        assert!(["u", "uco", "urCo", "urCou"].into_iter().all(accepts));
        assert!(
            !["uCo", "urco", "uru", "uxCo", "uc", "ucu", "uo", "ucoco"].into_iter().any(accepts)
        );
    }
}
