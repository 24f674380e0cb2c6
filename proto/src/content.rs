//! Small conveniences on the generated types, so that every service reads them the same way.

use std::ops::AddAssign;

use crate::{
    internal::v1::{MessageRecord, NewMessage},
    v1::{Part, Role, RoleCounts, RunState, ToolCall, ToolResult, Usage, Visibility, part::Kind},
};

impl From<Kind> for Part {
    fn from(kind: Kind) -> Self {
        Self { kind: Some(kind), provider_data: Vec::new() }
    }
}

impl Part {
    /// A part of plain text.
    pub fn text(text: impl Into<String>) -> Self {
        Kind::Text(text.into()).into()
    }

    /// What `Message.text` holds for these parts: text and tool results, joined by newlines.
    pub fn joined_text(parts: &[Self]) -> String {
        let texts = parts.iter().filter_map(|part| match part.kind.as_ref()? {
            Kind::Text(text) | Kind::ToolResult(ToolResult { text, .. }) => Some(text.as_str()),
            Kind::Reasoning(_) | Kind::ToolCall(_) => None,
        });
        texts.collect::<Vec<_>>().join("\n")
    }

    pub fn as_tool_call(&self) -> Option<&ToolCall> {
        match &self.kind {
            Some(Kind::ToolCall(call)) => Some(call),
            _ => None,
        }
    }

    pub fn as_tool_result(&self) -> Option<&ToolResult> {
        match &self.kind {
            Some(Kind::ToolResult(result)) => Some(result),
            _ => None,
        }
    }
}

impl ToolResult {
    /// Closes a call whose result was never stored. A tool is not run twice, so nobody can know.
    pub fn unknown(call_id: String) -> Self {
        let text = "Outcome unknown: the turn ended before this call's result was recorded.";
        Self { call_id, text: text.to_owned(), failed: true }
    }
}

impl NewMessage {
    pub fn new(role: Role, parts: Vec<Part>) -> Self {
        Self { role: role.into(), parts, ..Self::default() }
    }

    pub fn text(role: Role, text: impl Into<String>) -> Self {
        Self::new(role, vec![Part::text(text)])
    }
}

impl MessageRecord {
    /// Whether this is the prompt of a turn that the user started.
    pub fn starts_turn(&self) -> bool {
        (self.role(), self.visibility()) == (Role::User, Visibility::Normal) && !self.steering
    }
}

impl Role {
    /// For people, and for models that read a transcript as text.
    pub fn label(self) -> &'static str {
        match self {
            Self::User => "user",
            Self::Assistant => "assistant",
            Self::Tool | Self::Unspecified => "tool",
        }
    }
}

impl RoleCounts {
    pub fn total(self) -> u32 {
        self.user + self.assistant + self.tool
    }

    pub fn of(&mut self, role: Role) -> &mut u32 {
        match role {
            Role::User => &mut self.user,
            Role::Assistant => &mut self.assistant,
            Role::Tool | Role::Unspecified => &mut self.tool,
        }
    }
}

impl RunState {
    /// Whether the run has yet to end.
    pub fn is_open(self) -> bool {
        matches!(self, Self::Queued | Self::Running)
    }
}

impl AddAssign for Usage {
    /// Saturates, because the numbers come from providers.
    fn add_assign(&mut self, other: Self) {
        self.input_tokens = self.input_tokens.saturating_add(other.input_tokens);
        self.output_tokens = self.output_tokens.saturating_add(other.output_tokens);
        self.cached_input_tokens =
            self.cached_input_tokens.saturating_add(other.cached_input_tokens);
        self.requests = self.requests.saturating_add(other.requests);
    }
}
