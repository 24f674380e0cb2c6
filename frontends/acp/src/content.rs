//! Between the protocol's content and Afterword's messages. Pure.

use std::collections::HashMap;

use afterword_client::v1::{part::Kind, *};
use afterword_kit::{
    json::mended,
    text::{abridge, preview},
};
use base64::{Engine, prelude::BASE64_STANDARD};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::wire::Fault;

const RESULT_BYTES: usize = 64 << 10;

#[derive(Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub(super) enum Block {
    Text { text: String },
    Image { data: String, uri: Option<String> },
    ResourceLink { uri: String },
    Resource { resource: Resource },
}

#[derive(Deserialize)]
pub(super) struct Resource {
    uri: String,
    text: Option<String>,
    blob: Option<String>,
}

/// What the editor embeds becomes an attachment, so that a file's text never passes for the user's own words.
pub(super) fn prompt(blocks: Vec<Block>) -> Result<(String, Vec<Attachment>), Fault> {
    let (mut texts, mut attachments) = (Vec::new(), Vec::new());
    let decode = |data: &str| {
        BASE64_STANDARD
            .decode(data)
            .map_err(|_| Fault::new(Fault::INVALID_PARAMS, "an attachment is not base64"))
    };
    let mut attach = |uri: &str, data: Vec<u8>| {
        let name = percent_encoding::percent_decode_str(uri.rsplit('/').next().unwrap_or_default())
            .decode_utf8_lossy();
        attachments.extend((!data.is_empty()).then(|| Attachment {
            name: preview(&name, 50),
            data,
            ..Default::default()
        }));
    };
    for block in blocks {
        match block {
            Block::Text { text } | Block::ResourceLink { uri: text } => texts.push(text),
            Block::Image { data, uri } => attach(&uri.unwrap_or_default(), decode(&data)?),
            Block::Resource { resource: Resource { uri, text: Some(text), .. } } => {
                attach(&uri, text.into())
            }
            Block::Resource { resource: Resource { uri, blob, .. } } => {
                attach(&uri, decode(&blob.unwrap_or_default())?)
            }
        }
    }
    Ok((texts.join("\n"), attachments))
}

fn chunk(kind: &str, text: &str) -> Value {
    json!({"sessionUpdate": kind, "content": {"type": "text", "text": text}})
}

pub(super) fn said(text: &str) -> Value {
    chunk("agent_message_chunk", text)
}

pub(super) fn thought(text: &str) -> Value {
    chunk("agent_thought_chunk", text)
}

/// Editors read Markdown, and the server's own reports are plain text.
pub(super) fn report(text: &str) -> Value {
    said(&format!("{}\n\n", afterword_client::wording::fenced(text)))
}

/// A stored message, as the updates that show it.
pub(super) fn replay(message: &Message, calls: &mut Calls<'_>) -> Vec<Value> {
    if message.role() == Role::User {
        return vec![chunk("user_message_chunk", &Part::labelled_text(&message.parts))];
    }
    let show = |part: &Part| match part.kind.as_ref()? {
        Kind::Text(text) => Some(said(text)),
        Kind::Reasoning(text) => Some(thought(text)),
        _ => calls.update(part),
    };
    message.parts.iter().filter_map(show).collect()
}

/// Shows the tool calls of a session in this folder, and then their results.
pub(super) struct Calls<'a> {
    pub(super) workspace: &'a str,
    /// By call, of the writes that have no result yet.
    diffs: HashMap<String, Value>,
}

impl<'a> Calls<'a> {
    pub(super) fn new(workspace: &'a str) -> Self {
        Self { workspace, diffs: HashMap::new() }
    }

    pub(super) fn update(&mut self, part: &Part) -> Option<Value> {
        Some(match part.kind.as_ref()? {
            Kind::ToolCall(call) => {
                let (mut update, diff) = described(call, self.workspace);
                (update["sessionUpdate"], update["status"]) =
                    ("tool_call".into(), "pending".into());
                self.diffs.extend(diff.map(|diff| (call.call_id.clone(), diff)));
                update
            }
            Kind::ToolResult(result) => {
                // Without an old text a diff means a new file, and only the result says whether it is one.
                let holds = |diff: &Value| {
                    !result.failed
                        && (diff["oldText"].is_string() || result.text.starts_with("Created "))
                };
                let shown = self
                    .diffs
                    .remove(&result.call_id)
                    .filter(holds)
                    .unwrap_or_else(|| plain(&abridge(&result.text, RESULT_BYTES)));
                let status = if result.failed { "failed" } else { "completed" };
                json!({"sessionUpdate": "tool_call_update", "toolCallId": result.call_id, "status": status, "content": [shown]})
            }
            Kind::Text(_) | Kind::Reasoning(_) | Kind::Attachment(_) => return None,
        })
    }
}

/// With the diff of a write.
fn described(call: &ToolCall, workspace: &str) -> (Value, Option<Value>) {
    let mut diff = None;
    let kind = match call.name.as_str() {
        "session_search" | "search_files" => "search",
        "skill_view" | "read_file" => "read",
        "write_file" | "edit_file" => "edit",
        "shell" => "execute",
        _ => "other",
    };
    let (subject, given) = (call.subject(), arguments(&call.arguments));
    let title = subject
        .as_ref()
        .map_or(call.name.clone(), |subject| format!("{} {}", call.name, preview(subject, 200)));
    let mut described = json!({"toolCallId": call.call_id, "title": title, "kind": kind});
    if let Some(path) = subject.filter(|_| matches!(kind, "read" | "edit") && !workspace.is_empty())
    {
        let path = std::path::Path::new(workspace).join(path);
        described["locations"] = json!([{"path": path, "line": given["offset"].as_u64()}]);
        let (old, new) =
            (given["old_text"].as_str(), given["new_text"].as_str().or(given["content"].as_str()));
        diff = new.map(|new| json!({"type": "diff", "path": path, "oldText": old, "newText": new}));
        described["content"] = diff.iter().filter(|_| old.is_some()).cloned().collect();
    }
    described["rawInput"] = given;
    (described, diff)
}

pub(super) fn progress(progress: &ToolProgress) -> Value {
    let mut update = json!({"sessionUpdate": "tool_call_update", "toolCallId": progress.call_id, "status": "in_progress"});
    if !progress.output.is_empty() {
        update["content"] = json!([plain(&progress.output)]);
    }
    update
}

const CHOICES: [(&str, &str, &str, ApprovalDecision); 4] = [
    ("once", "Allow", "allow_once", ApprovalDecision::Once),
    ("session", "Allow in this session", "allow_always", ApprovalDecision::Session),
    ("always", "Always allow", "allow_always", ApprovalDecision::Always),
    ("deny", "Deny", "reject_once", ApprovalDecision::Deny),
];

pub(super) fn question(session_id: &str, approval: &Approval, workspace: &str) -> Value {
    let Approval { call_id, tool, arguments, grants, .. } = approval.clone();
    let (mut call, _) = described(&ToolCall { call_id, name: tool, arguments }, workspace);
    let diff = call["content"].as_array().into_iter().flatten().cloned();
    call["content"] = diff.chain([plain(&afterword_client::wording::call(approval))]).collect();
    let commands =
        Vec::from_iter(grants.iter().filter_map(|grant| grant.strip_prefix("shell:"))).join(", ");
    let option = |(id, name, kind, _): (_, &str, _, _)| match kind {
        "allow_always" if grants.is_empty() => None,
        "allow_always" if !commands.is_empty() => {
            Some(json!({"optionId": id, "name": format!("{name}: {commands}"), "kind": kind}))
        }
        _ => Some(json!({"optionId": id, "name": name, "kind": kind})),
    };
    json!({"sessionId": session_id, "toolCall": call, "options": Vec::from_iter(CHOICES.into_iter().filter_map(option))})
}

/// Anything but a choice that allows the call denies it.
pub(super) fn decision(answer: &Value) -> ApprovalDecision {
    let is_chosen =
        |id| answer["outcome"]["outcome"] == "selected" && answer["outcome"]["optionId"] == id;
    CHOICES
        .into_iter()
        .find(|(id, ..)| is_chosen(*id))
        .map_or(ApprovalDecision::Deny, |choice| choice.3)
}

pub(super) fn commands(listed: &ListCommandsResponse) -> Value {
    let describe = |command: &Command| {
        let input = (!command.arguments.is_empty()).then(|| json!({"hint": command.arguments}));
        json!({"name": command.name, "description": command.help, "input": input})
    };
    let commands: Vec<_> = listed.commands.iter().chain(&listed.skills).map(describe).collect();
    json!({"sessionUpdate": "available_commands_update", "availableCommands": commands})
}

fn plain(text: &str) -> Value {
    json!({"type": "content", "content": {"type": "text", "text": afterword_client::wording::fenced(text)}})
}

fn arguments(json: &str) -> Value {
    serde_json::from_str(&mended(json)).unwrap_or_else(|_| json.into())
}
