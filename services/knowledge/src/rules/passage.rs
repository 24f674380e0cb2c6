//! A text in a conversation that can be quoted: what the user said, a call's arguments or a result. Pure.

use afterword_kit::{json, steps, text::cut};
use afterword_proto::{
    internal::v1::MessageRecord,
    v1::{Part, ToolResult},
};
use serde_json::Value;

/// The best last.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Source {
    FailedCall,
    ToolResult,
    WorkedCall,
    User,
}

impl Source {
    /// That of the call which this answers.
    pub(super) fn of_call(result: &ToolResult) -> Self {
        if has_failed(result) { Self::FailedCall } else { Self::WorkedCall }
    }
}

/// Where one is. The latest is the greatest.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Passage {
    /// Its message's.
    pub(super) position: u64,
    /// The index of its call or result. All of a user's message is one passage.
    pub(super) part: usize,
    pub(super) source: Source,
}

impl Passage {
    /// `None` if it is not in this message.
    pub(super) fn text_in(self, message: &MessageRecord) -> Option<String> {
        let part = message.parts.get(self.part).filter(|_| message.position == self.position)?;
        Some(match self.source {
            Source::User => Part::joined_text(&message.parts),
            Source::ToolResult => part.as_tool_result()?.text.clone(),
            Source::WorkedCall | Source::FailedCall => {
                plain_arguments(&part.as_tool_call()?.arguments)
            }
        })
    }
}

/// The values in a call's JSON, each on its own line, so that a command can be quoted as it was run.
pub(super) fn plain_arguments(arguments: &str) -> String {
    fn gather(value: &Value, lines: &mut Vec<String>) {
        match value {
            Value::String(text) => lines.push(text.clone()),
            Value::Array(values) => values.iter().for_each(|value| gather(value, lines)),
            Value::Object(fields) => fields.values().for_each(|value| gather(value, lines)),
            other => lines.push(other.to_string()),
        }
    }
    let Ok(value) = serde_json::from_str(&json::mended(steps::over(arguments))) else {
        return arguments.to_owned();
    };
    let mut lines = Vec::new();
    gather(&value, &mut lines);
    lines.join("\n")
}

/// Many tools, and every import from a format without the flag, say so only in their text.
fn has_failed(result: &ToolResult) -> bool {
    const OPENINGS: &[&str] = &["error", "fatal", "fail", "traceback", "exception", "panic"];
    const PHRASES: &[&str] = &["command not found", "permission denied", "no such file", ": error"];
    let report: Value = serde_json::from_str(&json::mended(&result.text)).unwrap_or_default();
    let first_line = cut(result.text.trim_start(), 300).lines().next();
    let first_line = first_line.unwrap_or_default().to_lowercase();
    result.failed
        || OPENINGS.iter().any(|opening| first_line.starts_with(opening))
        || PHRASES.iter().any(|phrase| first_line.contains(phrase))
        || report["success"] == false
        || report["exit_code"].as_i64().is_some_and(|code| code != 0)
        || report["error"].is_object()
        || report["error"].as_str().is_some_and(|error| !error.is_empty())
}
