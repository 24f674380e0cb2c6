//! Sorts a provider's failures into those worth retrying and those that need a person. Pure.

use std::time::Duration;

use afterword_kit::{Error, Reason, describe, text::preview};
use serde_json::Value;

use super::ModelOptions;

/// A longer wait is not sat out: the run fails, and says when to come back.
const MAX_WAIT: Duration = Duration::from_secs(60);

/// Providers share no code for a request that exceeds the window, so their words have to do.
const OVERFLOW_MARKS: &[&str] = &[
    "context_length_exceeded",
    "exceed_context_size_error",
    "maximum context length",
    "exceeds the context window",
    "prompt is too long",
    "exceeds the maximum number of tokens",
];

#[derive(Debug, PartialEq, Eq)]
pub(crate) struct Failure {
    pub(super) reason: Reason,
    pub(super) retry: Retry,
    /// In the provider's words, where it gave any.
    pub(super) detail: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Retry {
    Never,
    Soon,
    After(Duration),
    /// Only a shorter request could succeed.
    Shorter,
}

impl Failure {
    pub(super) fn unreachable(error: &reqwest::Error) -> Self {
        Self { reason: Reason::ModelUnreachable, retry: Retry::Soon, detail: describe(error) }
    }

    pub(super) fn cut(detail: impl Into<String>) -> Self {
        Self { reason: Reason::ModelStreamCut, retry: Retry::Soon, detail: detail.into() }
    }

    /// The answer is not a usable stream, and would not be the next time either.
    pub(super) fn malformed(detail: impl Into<String>) -> Self {
        Self { reason: Reason::ModelRejected, retry: Retry::Never, detail: detail.into() }
    }

    /// From an error response, or from an error in the middle of a stream.
    pub(super) fn from_response(status: u16, retry_after: Option<Duration>, body: &str) -> Self {
        let json: Value = serde_json::from_str(body).unwrap_or_default();
        let words = ["/error/message", "/0/error/message", "/error", "/message", "/detail"]
            .into_iter()
            .find_map(|pointer| json.pointer(pointer)?.as_str());
        let mut detail = format!("HTTP {status}: {}", words.unwrap_or(body));
        // Some servers report a permanent fault under a status that invites a retry.
        let permanent = json["error"]["type"] == "insufficient_quota";
        let lower = body.to_lowercase();
        let overflowed = status == 413 || OVERFLOW_MARKS.iter().any(|mark| lower.contains(mark));

        let (reason, retry) = match status {
            401 | 403 => (Reason::ModelAuth, Retry::Never),
            _ if permanent => (Reason::ModelRejected, Retry::Never),
            429 => (Reason::ModelRateLimited, Retry::Soon),
            _ if overflowed => (Reason::ModelRejected, Retry::Shorter),
            408 | 500.. => (Reason::ModelUnreachable, Retry::Soon),
            _ => (Reason::ModelRejected, Retry::Never),
        };
        let retry = match (retry, retry_after) {
            (Retry::Soon, Some(wait)) if wait > MAX_WAIT => {
                detail = format!("it asks to wait {} seconds; {detail}", wait.as_secs());
                Retry::Never
            }
            (Retry::Soon, Some(wait)) => Retry::After(wait),
            (retry, _) => retry,
        };
        Self { reason, retry, detail }
    }

    pub(super) fn to_error(&self, name: &str, options: &ModelOptions) -> Error {
        let (what, advice) = match self.reason {
            Reason::ModelUnreachable => {
                ("is not answering", "check that it is running, and its URL")
            }
            Reason::ModelAuth if options.key.is_none() => ("wants a key", "configure one for it"),
            Reason::ModelAuth => ("refused the key", "check the key that is configured for it"),
            Reason::ModelRateLimited => ("is rate-limited", "try again later"),
            Reason::ModelStreamCut => ("broke off its answer", "try again"),
            _ if self.retry == Retry::Shorter => {
                ("cannot take this much", "send less, or use a model with a larger window")
            }
            _ => ("rejected the request", "check the model's URL, name and context window"),
        };
        // Providers echo a wrong key, and a URL can hold one too.
        let detail = match &options.key {
            Some(key) => self.detail.replace(key.expose(), "[key]"),
            None => self.detail.clone(),
        };
        let place = format!("{}{}", options.url.origin().ascii_serialization(), options.url.path());
        let detail = preview(&detail, 500);
        Error::new(self.reason, format!("model `{name}` at {place} {what} ({detail}); {advice}"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn failures_are_sorted_by_status_body_and_wait() {
        let check = |status, wait: Option<u64>, body, reason, retry| {
            let failure = Failure::from_response(status, wait.map(Duration::from_secs), body);
            assert_eq!((failure.reason, failure.retry), (reason, retry), "{status} {body}");
        };
        let overflow = r#"{"error": {"type": "exceed_context_size_error"}}"#;
        check(401, None, "", Reason::ModelAuth, Retry::Never);
        check(404, None, "<html>", Reason::ModelRejected, Retry::Never);
        check(307, None, "", Reason::ModelRejected, Retry::Never);
        check(503, None, "[]", Reason::ModelUnreachable, Retry::Soon);
        check(500, None, overflow, Reason::ModelRejected, Retry::Shorter);
        check(429, Some(2), "", Reason::ModelRateLimited, Retry::After(Duration::from_secs(2)));
        check(429, Some(18_000), "", Reason::ModelRateLimited, Retry::Never);
    }
}
