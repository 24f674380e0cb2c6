//! Sorts a provider's failures by what could mend them, and says so. Pure.
//!
//! Providers share no codes, and some report a permanent fault under a status that invites a retry. So the
//! words of the body count before the status does.

use std::time::Duration;

use afterword_kit::{Error, Reason, describe, text::preview};
use jiff::Timestamp;
use serde_json::Value;

use super::ModelOptions;
use crate::http;

/// A longer wait is not sat out: the run fails, and says when to come back.
const MAX_WAIT: Duration = Duration::from_secs(60);

const MARKS: &[(Fault, &[&str])] = &[
    (Fault::Credit, &["insufficient_quota", "credit balance is too low", "insufficient balance"]),
    (Fault::Auth, &["api key not valid", "api_key_invalid"]),
    (
        Fault::Overflow,
        &[
            "context_length_exceeded",
            "exceed_context_size_error",
            "maximum context length",
            "exceeds the context window",
            "exceed context limit",
            "prompt is too long",
            "exceeds the maximum number of tokens",
            "request too large for",
        ],
    ),
];
/// These count only in the provider's own sentence, since the rest may echo the request.
const REFUSED_PARTS: &[(Fault, &[&str])] = &[
    (
        Fault::Tools,
        &["schema for function", "input_schema", "function_declarations", "json schema conversion"],
    ),
    (Fault::Images, &["image", "multimodal", "multi-modal"]),
    (Fault::Reasoning, &["thinking", "reasoning", "signature"]),
];
/// What llama.cpp and Ollama answer with a 500.
const PERMANENT: &[&str] =
    &["jinja", "template", "failed to parse", "not supported", "unsupported", "image", "schema"];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Fault {
    Unreachable,
    RateLimited,
    Cut,
    Credit,
    Auth,
    /// Only a shorter request could succeed.
    Overflow,
    /// A request without these might succeed.
    Images,
    Reasoning,
    Tools,
    Rejected,
}

#[derive(Debug, PartialEq, Eq)]
pub(crate) struct Failure {
    pub(super) fault: Fault,
    retry_after: Option<Duration>,
    /// Some of the reply is on a screen, so no other reply may follow it.
    pub(super) shown: bool,
    /// In the provider's words, where it gave any.
    pub(super) detail: String,
}

impl Failure {
    pub(super) fn new(fault: Fault, detail: impl Into<String>) -> Self {
        Self { fault, retry_after: None, shown: false, detail: detail.into() }
    }

    pub(super) fn unreachable(error: reqwest::Error) -> Self {
        Self::new(Fault::Unreachable, describe(&error.without_url()))
    }

    /// The answer is not a usable stream, and would not be the next time either.
    pub(super) fn malformed(detail: impl Into<String>) -> Self {
        Self::new(Fault::Rejected, detail)
    }

    /// From an error response, or from an error in the middle of a stream.
    pub(super) fn from_response(status: u16, retry_after: Option<Duration>, body: &str) -> Self {
        let json: Value = serde_json::from_str(body).unwrap_or_default();
        // Gemini wraps its error in a list, and OpenRouter keeps the words of the provider behind it apart.
        let json = json.get(0).unwrap_or(&json);
        let pointers = ["/error/metadata/raw", "/error/message", "/error", "/message", "/detail"];
        let words = pointers
            .into_iter()
            .find_map(|pointer| json.pointer(pointer)?.as_str())
            .unwrap_or(body);
        let (whole, sentence) = (body.to_lowercase(), words.to_lowercase());
        let has = |text: &str, marks: &[&str]| marks.iter().any(|mark| text.contains(mark));
        let find = |text, table: &[(Fault, &[&str])]| {
            table.iter().find(|(_, marks)| has(text, marks)).map(|(fault, _)| *fault)
        };

        let fault = find(&whole, MARKS).unwrap_or_else(|| match status {
            401 | 403 => Fault::Auth,
            402 => Fault::Credit,
            413 => Fault::Overflow,
            429 => Fault::RateLimited,
            408 | 502.. => Fault::Unreachable,
            500 if !has(&sentence, PERMANENT) => Fault::Unreachable,
            _ => find(&sentence, REFUSED_PARTS).unwrap_or(Fault::Rejected),
        });
        let retry_after = retry_after.or_else(|| retry_delay(json));
        Self { retry_after, ..Self::new(fault, format!("HTTP {status}: {words}")) }
    }

    pub(super) fn after(self, shown: bool) -> Self {
        Self { shown, ..self }
    }

    /// The least wait before the same request is worth sending again, if it ever is.
    pub(super) fn least_wait(&self) -> Option<Duration> {
        let passes = matches!(self.fault, Fault::Unreachable | Fault::RateLimited | Fault::Cut);
        Some(self.retry_after.unwrap_or_default())
            .filter(|wait| passes && !self.shown && *wait <= MAX_WAIT)
    }

    /// The request is not to blame, so another model may answer it.
    pub(super) fn is_outage(&self) -> bool {
        !self.shown
            && matches!(
                self.fault,
                Fault::Unreachable | Fault::RateLimited | Fault::Cut | Fault::Credit
            )
    }

    pub(super) fn to_error(&self, name: &str, options: &ModelOptions) -> Error {
        let (reason, what, advice) = match self.fault {
            Fault::Unreachable => (
                Reason::ModelUnreachable,
                "is not answering",
                "check that it is running, and its URL",
            ),
            Fault::Auth if options.key.is_none() => {
                (Reason::ModelAuth, "wants a key", "configure one for it")
            }
            Fault::Auth => {
                (Reason::ModelAuth, "refused the key", "check the key that is configured for it")
            }
            Fault::RateLimited => (Reason::ModelRateLimited, "is rate-limited", "try again later"),
            Fault::Cut => (Reason::ModelStreamCut, "broke off its answer", "try again"),
            Fault::Credit => (
                Reason::ModelRejected,
                "has no credit left",
                "top up the account, or use another model",
            ),
            Fault::Overflow => (
                Reason::ModelRejected,
                "cannot take this much",
                "send less, or use a model with a larger window",
            ),
            Fault::Reasoning => (
                Reason::ModelRejected,
                "rejected the request",
                "check the model's `reasoning_effort`, `thinking_budget` and `send_reasoning`",
            ),
            Fault::Tools => (
                Reason::ModelRejected,
                "rejected a tool",
                "if it is an MCP tool, deny it in `tool_policy`, and reload the tools",
            ),
            Fault::Images | Fault::Rejected => (
                Reason::ModelRejected,
                "rejected the request",
                "check the model's name, `provider` and URL, which usually ends in /v1",
            ),
        };
        let advice = self
            .retry_after
            .filter(|wait| *wait > MAX_WAIT)
            .map_or_else(|| advice.to_owned(), come_back);
        // Providers echo a wrong key.
        let detail = options
            .key
            .iter()
            .fold(self.detail.clone(), |detail, key| detail.replace(key.expose(), "[key]"));
        let (place, detail) = (http::shown(&options.url), preview(&detail, 500));
        Error::new(reason, format!("model `{name}` at {place} {what} ({detail}); {advice}"))
    }
}

/// A `Retry-After` header, which is seconds or a date.
pub(super) fn retry_after(value: &str, now: Timestamp) -> Option<Duration> {
    let date = || jiff::fmt::rfc2822::DateTimeParser::new().parse_timestamp(value).ok();
    seconds(value).or_else(|| Some(date()?.duration_since(now).try_into().unwrap_or_default()))
}

/// Gemini gives the wait in the body.
fn retry_delay(error: &Value) -> Option<Duration> {
    let details = error.pointer("/error/details")?.as_array()?;
    seconds(details.iter().find_map(|detail| detail["retryDelay"].as_str())?.strip_suffix('s')?)
}

fn seconds(text: &str) -> Option<Duration> {
    Duration::try_from_secs_f64(text.trim().parse().ok()?).ok()
}

fn come_back(wait: Duration) -> String {
    let at = Timestamp::now().checked_add(wait).unwrap_or(Timestamp::MAX);
    format!(
        "it asks to wait {} seconds, so try again after {}",
        wait.as_secs(),
        at.strftime("%F %T UTC")
    )
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn the_words_of_a_failure_count_before_its_status() {
        for (status, words, fault) in [
            (401, "", Fault::Auth),
            (400, "API key not valid.", Fault::Auth),
            (404, "no such model", Fault::Rejected),
            (307, "", Fault::Rejected),
            (402, "", Fault::Credit),
            (429, "insufficient_quota", Fault::Credit),
            (429, "slow down", Fault::RateLimited),
            (529, "Overloaded", Fault::Unreachable),
            (500, "oops", Fault::Unreachable),
            (500, "Jinja Exception: roles must alternate", Fault::Rejected),
            (500, "exceed_context_size_error", Fault::Overflow),
            (400, "prompt is too long: 9 tokens > 8 maximum", Fault::Overflow),
            (500, "image input is not supported", Fault::Images),
            (500, "this model is missing data required for image input", Fault::Images),
            (400, "tools.5.custom.input_schema: JSON schema is invalid", Fault::Tools),
            (400, "Invalid `signature` in `thinking` block", Fault::Reasoning),
        ] {
            let body = json!({"error": {"message": words}}).to_string();
            assert_eq!(
                Failure::from_response(status, None, &body).fault,
                fault,
                "{status} {words}"
            );
        }
    }

    #[test]
    fn a_wait_is_read_in_every_form_and_sat_out_only_if_it_is_short() {
        let now = "2015-10-21T07:28:00Z".parse().unwrap();
        let wait = |header, body| {
            Failure::from_response(429, retry_after(header, now), body)
                .least_wait()
                .map(|wait| wait.as_secs())
        };
        assert_eq!(wait("2", ""), Some(2));
        assert_eq!(wait("Wed, 21 Oct 2015 07:28:30 GMT", ""), Some(30));
        assert_eq!(wait("Wed, 21 Oct 2015 07:00:00 GMT", ""), Some(0));
        assert_eq!(
            wait("soon", r#"[{"error": {"details": [{}, {"retryDelay": "7s"}]}}]"#),
            Some(7)
        );
        assert_eq!(wait("18000", ""), None);
    }
}
