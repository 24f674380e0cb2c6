//! A request that the scripted model received.

use std::sync::Arc;

use axum::http::HeaderMap;
use serde_json::Value;

use super::{anthropic, openai};

#[derive(Clone, Debug)]
pub struct Request {
    /// The body, byte for byte.
    pub raw: Arc<str>,
    pub body: Arc<Value>,
    pub path: String,
    /// Or Anthropic's header for a key.
    pub authorization: Option<String>,
}

impl Request {
    pub(super) fn new(path: &str, headers: &HeaderMap, body: &[u8]) -> Self {
        Self {
            raw: String::from_utf8_lossy(body).into(),
            body: Arc::new(serde_json::from_slice(body).unwrap_or_default()),
            path: path.to_owned(),
            authorization: headers
                .get("authorization")
                .or(headers.get("x-api-key"))
                .map(|value| value.to_str().unwrap().to_owned()),
        }
    }

    pub fn messages(&self) -> &[Value] {
        list(&self.body["messages"])
    }

    /// The names of the tools on offer.
    pub fn tools(&self) -> Vec<&str> {
        list(&self.body["tools"])
            .iter()
            .map(|tool| tool.get("function").unwrap_or(tool)["name"].as_str().unwrap_or_default())
            .collect()
    }

    pub(super) fn is_anthropic(&self) -> bool {
        self.path.ends_with("/messages")
    }

    pub fn system(&self) -> &str {
        self.body["system"][0]["text"].as_str().unwrap_or_else(|| text(&self.messages()[0]))
    }

    /// Every message's text but the system prompt's.
    pub fn texts(&self) -> Vec<&str> {
        self.messages()[usize::from(!self.is_anthropic())..].iter().map(text).collect()
    }

    pub fn last_text(&self) -> &str {
        self.messages().last().map_or("", text)
    }

    /// Whether this asks for a compaction's summary.
    pub fn is_for_summary(&self) -> bool {
        self.system().starts_with("You write the notes")
    }

    /// Whether this is the first request of a review's window, in `tools` mode.
    pub fn is_for_review(&self) -> bool {
        self.last_text().contains("Review the conversation so far")
    }

    /// Whether the model is being shown the results of its calls.
    pub fn follows_calls(&self) -> bool {
        self.messages().last().is_some_and(|message| message["role"] == "tool")
    }

    /// Whether this begins with all of `earlier` up to the end of its last message, byte for byte.
    pub fn extends(&self, earlier: &Self) -> bool {
        self.raw.starts_with(earlier.raw.strip_suffix("]}").expect("`messages` comes last"))
    }

    pub(super) fn check(&self) -> Result<(), String> {
        if self.body["stream"] != true || !self.body["model"].is_string() {
            return Err("the body needs `model` and `stream`".into());
        }
        let mut names = self.tools();
        names.sort_unstable();
        if !names.iter().all(|name| is_plain(name, 64))
            || names.windows(2).any(|pair| pair[0] == pair[1])
        {
            return Err("a tool's name is not valid, or not its own".into());
        }
        if self.is_anthropic() { anthropic::check(self) } else { openai::check(self) }
    }
}

/// The first, if it has several.
pub(super) fn text(message: &Value) -> &str {
    match &message["content"] {
        Value::Array(blocks) => blocks
            .iter()
            .find_map(|block| block["text"].as_str().or(block["content"][0]["text"].as_str()))
            .unwrap_or_default(),
        plain => plain.as_str().unwrap_or_default(),
    }
}

pub(super) fn list(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

pub(super) fn is_plain(name: &str, max_bytes: usize) -> bool {
    (1..=max_bytes).contains(&name.len())
        && name.chars().all(|c| c.is_ascii_alphanumeric() || "_-".contains(c))
}
