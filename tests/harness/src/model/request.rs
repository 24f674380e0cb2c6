//! A request that the scripted model received, and the rules that it holds one to.

use std::sync::Arc;

use axum::http::HeaderMap;
use serde_json::Value;

#[derive(Clone, Debug)]
pub struct Request {
    /// The body, byte for byte.
    pub raw: Arc<str>,
    pub body: Arc<Value>,
    pub authorization: Option<String>,
}

impl Request {
    pub(super) fn new(headers: &HeaderMap, body: &[u8]) -> Self {
        Self {
            raw: String::from_utf8_lossy(body).into(),
            body: Arc::new(serde_json::from_slice(body).unwrap_or_default()),
            authorization: headers
                .get("authorization")
                .map(|value| value.to_str().unwrap().to_owned()),
        }
    }

    pub fn messages(&self) -> &[Value] {
        self.body["messages"].as_array().map_or(&[], Vec::as_slice)
    }

    pub fn system(&self) -> &str {
        text(&self.messages()[0])
    }

    /// Every message's text but the system prompt's.
    pub fn texts(&self) -> Vec<&str> {
        self.messages()[1..].iter().map(text).collect()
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
        let mut unanswered: Vec<&Value> = Vec::new();
        let mut reply_is_due = false;
        for (index, message) in self.messages().iter().enumerate() {
            let calls = message["tool_calls"].as_array().map_or(&[][..], Vec::as_slice);
            let fault = |what: &str| Err(format!("message {index}: {what}"));
            match message["role"].as_str().unwrap_or_default() {
                "tool" => match unanswered.iter().position(|id| **id == message["tool_call_id"]) {
                    Some(call) => drop(unanswered.remove(call)),
                    None => return fault("a result without a call"),
                },
                _ if !unanswered.is_empty() => return fault("a call without a result"),
                "system" if index == 0 => {}
                _ if text(message).trim().is_empty() && calls.is_empty() => return fault("empty"),
                "user" if !reply_is_due => reply_is_due = true,
                "assistant" if reply_is_due => {
                    if !calls.iter().all(is_well_formed) {
                        return fault(
                            "a call without an id, or whose arguments are no JSON object",
                        );
                    }
                    unanswered.extend(calls.iter().map(|call| &call["id"]));
                    reply_is_due = !calls.is_empty();
                }
                _ => return fault("a second system message, or roles that do not alternate"),
            }
        }
        match (unanswered.is_empty(), reply_is_due) {
            (true, true) => Ok(()),
            _ => Err("the request does not end where a reply is due".into()),
        }
    }
}

fn text(message: &Value) -> &str {
    message["content"].as_str().unwrap_or_default()
}

fn is_well_formed(call: &Value) -> bool {
    let arguments =
        serde_json::from_str::<Value>(call["function"]["arguments"].as_str().unwrap_or_default());
    call["id"].as_str().is_some_and(|id| !id.is_empty())
        && arguments.is_ok_and(|value| value.is_object())
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn the_scripted_model_refuses_what_a_strict_provider_would() {
        let accepts = |roles: &str| {
            let call = json!({"id": "1", "function": {"name": "f", "arguments": "{}"}});
            let message = |letter| match letter {
                's' => json!({"role": "system", "content": "x"}),
                'u' => json!({"role": "user", "content": "x"}),
                'a' => json!({"role": "assistant", "content": "x"}),
                'c' => json!({"role": "assistant", "tool_calls": [call]}),
                _ => json!({"role": "tool", "tool_call_id": "1", "content": "x"}),
            };
            let messages: Vec<_> = roles.chars().map(message).collect();
            let body = json!({"model": "m", "stream": true, "messages": messages}).to_string();
            Request::new(&HeaderMap::new(), body.as_bytes()).check().is_ok()
        };
        assert!(["su", "suau", "suct", "suctctau"].into_iter().all(accepts));
        assert!(
            !["ssu", "suasu", "suu", "sau", "suaau", "suc", "sucu", "sut", "suctu"]
                .into_iter()
                .any(accepts)
        );
    }
}
