//! Small conveniences on the generated types, so that every service reads them the same way.

use std::ops::AddAssign;

use crate::{
    internal::v1::{MessageRecord, NewMessage},
    v1::{
        ApprovalDecision, Attachment, Part, Role, RoleCounts, RunState, Tool, ToolCall, ToolPolicy,
        ToolResult, Usage, Visibility, part::Kind,
    },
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
            Kind::Reasoning(_) | Kind::ToolCall(_) | Kind::Attachment(_) => None,
        });
        texts.collect::<Vec<_>>().join("\n")
    }

    /// As `joined_text`, and then a line for each attachment.
    pub fn labelled_text(parts: &[Self]) -> String {
        let text = Some(Self::joined_text(parts)).filter(|text| !text.is_empty());
        let labels = parts.iter().filter_map(Self::as_attachment).map(Attachment::label);
        text.into_iter().chain(labels).collect::<Vec<_>>().join("\n")
    }

    pub fn as_tool_call(&self) -> Option<&ToolCall> {
        match &self.kind {
            Some(Kind::ToolCall(call)) => Some(call),
            _ => None,
        }
    }

    pub fn as_attachment(&self) -> Option<&Attachment> {
        match &self.kind {
            Some(Kind::Attachment(attachment)) => Some(attachment),
            _ => None,
        }
    }

    pub fn as_attachment_mut(&mut self) -> Option<&mut Attachment> {
        match &mut self.kind {
            Some(Kind::Attachment(attachment)) => Some(attachment),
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

impl From<Attachment> for Part {
    fn from(attachment: Attachment) -> Self {
        Kind::Attachment(attachment).into()
    }
}

impl Attachment {
    pub fn is_image(&self) -> bool {
        self.media_type.starts_with("image/")
    }

    /// What stands for it in text.
    pub fn label(&self) -> String {
        let kind = if self.is_image() { "image" } else { "file" };
        if self.name.is_empty() { format!("[{kind}]") } else { format!("[{kind} {}]", self.name) }
    }
}

impl crate::v1::ToolCall {
    /// The tool that gives a task to a child session.
    pub const DELEGATE: &str = "delegate";
    /// The tool that has a prompt sent later.
    pub const SCHEDULE: &str = "schedule";

    /// Its path, pattern, command line or prompt, if it is of a built-in tool and has one.
    pub fn subject(&self) -> Option<String> {
        let name = match &*self.name {
            "read_file" | "write_file" | "edit_file" => "path",
            "search_files" => "pattern",
            "shell" => "command",
            Self::DELEGATE => "task",
            Self::SCHEDULE => "prompt",
            _ => return None,
        };
        let arguments: serde_json::Value = serde_json::from_str(&self.arguments).ok()?;
        Some(arguments.get(name)?.as_str()?.to_owned())
    }
}

impl ToolResult {
    /// Said of a call whose result was never stored. A tool is not run twice, so nobody can know.
    pub const UNKNOWN: &str =
        "Outcome unknown: the turn ended before this call's result was recorded.";

    pub fn unknown(call_id: String) -> Self {
        Self { call_id, text: Self::UNKNOWN.to_owned(), failed: true }
    }

    /// The server's word that a call did nothing.
    pub fn refused(call_id: String, why: &str) -> Self {
        Self { call_id, text: format!("Refused: {why}"), failed: true }
    }

    /// Whether it is the server's word that the call did nothing.
    pub fn is_refusal(&self) -> bool {
        self.failed && ["Refused: ", "Not run: "].iter().any(|start| self.text.starts_with(start))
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

impl Tool {
    /// What happens to a call of it, for people.
    pub fn standing(&self) -> &'static str {
        match (self.policy(), self.standing_approval()) {
            (ToolPolicy::Allow, _) => "allowed",
            (ToolPolicy::Deny, _) => "denied",
            (_, ApprovalDecision::Always) => "always approved",
            (_, ApprovalDecision::Session) => "approved in this session",
            (_, _) => "asks",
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
        for (total, more) in [
            (&mut self.input_tokens, other.input_tokens),
            (&mut self.output_tokens, other.output_tokens),
            (&mut self.cached_input_tokens, other.cached_input_tokens),
            (&mut self.cache_write_tokens, other.cache_write_tokens),
            (&mut self.reasoning_tokens, other.reasoning_tokens),
            (&mut self.requests, other.requests),
            (&mut self.priced_requests, other.priced_requests),
        ] {
            *total = total.saturating_add(more);
        }
        self.cost_usd += other.cost_usd;
    }
}

impl crate::internal::v1::ScheduleRecord {
    pub fn id(&self) -> &str {
        self.schedule.as_ref().map_or("", |schedule| &schedule.schedule_id)
    }
}

impl crate::internal::v1::Permission {
    /// What the model is told if it is not granted.
    pub fn refusal(&self) -> String {
        let reason = if self.reason.is_empty() {
            String::new()
        } else {
            format!(" The reason given: {}", self.reason)
        };
        format!("the user denied this call. Nothing was run.{reason}")
    }
}
