//! A request that the scripted model received.

use std::sync::Arc;

use axum::http::HeaderMap;
use serde_json::Value;

use super::{anthropic, openai, responses};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Dialect {
    Chat,
    Responses,
    Anthropic,
}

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

    /// In the Responses API, the items of its input.
    pub fn messages(&self) -> &[Value] {
        list(&self.body[if self.dialect() == Dialect::Responses { "input" } else { "messages" }])
    }

    /// The names of the tools on offer.
    pub fn tools(&self) -> Vec<&str> {
        list(&self.body["tools"])
            .iter()
            .map(|tool| tool.get("function").unwrap_or(tool)["name"].as_str().unwrap_or_default())
            .collect()
    }

    pub(super) fn dialect(&self) -> Dialect {
        match self.path.rsplit('/').next() {
            Some("messages") => Dialect::Anthropic,
            Some("responses") => Dialect::Responses,
            _ => Dialect::Chat,
        }
    }

    /// Whose rules it has to keep.
    pub(super) fn provider(&self) -> &str {
        self.path.split('/').nth(1).unwrap_or_default()
    }

    pub fn system(&self) -> &str {
        match self.dialect() {
            Dialect::Chat => text(&self.messages()[0]),
            Dialect::Responses => self.body["instructions"].as_str().unwrap_or_default(),
            Dialect::Anthropic => self.body["system"][0]["text"].as_str().unwrap_or_default(),
        }
    }

    /// The `<context>` block of the last of the user's messages, or nothing.
    pub fn head(&self) -> &str {
        let prompt = self.messages().iter().rfind(|message| message["role"] == "user");
        prompt.map_or("", |prompt| headed(prompt).0)
    }

    /// Every message's text but the system prompt's, without its head.
    pub fn texts(&self) -> Vec<&str> {
        self.messages()[usize::from(self.dialect() == Dialect::Chat)..].iter().map(text).collect()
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
        self.messages()
            .last()
            .is_some_and(|last| last["role"] == "tool" || last["type"] == "function_call_output")
    }

    /// Whether this begins with all of `earlier` up to the end of its last message, byte for byte.
    pub fn extends(&self, earlier: &Self) -> bool {
        self.raw.starts_with(earlier.raw.strip_suffix("]}").expect("the conversation comes last"))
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
        match self.dialect() {
            Dialect::Chat => openai::check(self),
            Dialect::Responses => responses::check(self),
            Dialect::Anthropic => anthropic::check(self),
        }
    }
}

pub(super) fn text(message: &Value) -> &str {
    headed(message).1
}

/// Of the first text, if it has several.
fn headed(message: &Value) -> (&str, &str) {
    let whole = match message.get("output").unwrap_or(&message["content"]) {
        Value::Array(blocks) => blocks
            .iter()
            .find_map(|block| block["text"].as_str().or(block["content"][0]["text"].as_str()))
            .unwrap_or_default(),
        plain => plain.as_str().unwrap_or_default(),
    };
    whole
        .strip_prefix("<context>\n")
        .and_then(|rest| rest.split_once("\n</context>\n\n"))
        .unwrap_or(("", whole))
}

pub(super) fn list(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

pub(super) fn is_plain(name: &str, max_bytes: usize) -> bool {
    (1..=max_bytes).contains(&name.len())
        && name.chars().all(|c| c.is_ascii_alphanumeric() || "_-".contains(c))
}
