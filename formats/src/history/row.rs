//! What a reader makes of one row of its source. The role "user" has two methods here, and only `prompt` is a person's words.

use afterword_kit::{
    blob,
    text::{abridge, preview},
};
use afterword_proto::v1::{Message, Part, Role, ToolCall, ToolResult, Visibility, part::Kind};
use base64::{Engine, prelude::BASE64_STANDARD};
use prost_types::Timestamp;
use serde_json::{Value, json};

use super::{ATTACHMENT_BYTES, conversation::Entry};

/// With these, no message comes near the server's limit on a request.
const MAX_TEXT_BYTES: usize = 16 << 20;
const MAX_PARTS: usize = 400;

#[derive(Default)]
pub(super) struct Row {
    /// Its id in the source, if it has one.
    pub(super) id: String,
    pub(super) time: Option<Timestamp>,
    pub(super) entries: Vec<Entry>,
}

impl Row {
    /// What a person typed or attached.
    pub(super) fn prompt(&mut self, parts: Vec<Part>) {
        self.push(Role::User, Visibility::Normal, parts);
    }

    /// The same, sent into a running turn.
    pub(super) fn steering(&mut self) {
        for entry in &mut self.entries {
            if let Entry::Message(message) = entry {
                message.steering = message.visibility() == Visibility::Normal;
            }
        }
    }

    /// What a program told the model in the user's name.
    pub(super) fn injected(&mut self, text: &str) {
        self.push(Role::User, Visibility::ModelOnly, Vec::from_iter(text_part(text)));
    }

    /// What means nothing outside the program that wrote it.
    pub(super) fn aside(&mut self, role: Role, text: &str) {
        self.push(role, Visibility::AuditOnly, Vec::from_iter(text_part(text)));
    }

    pub(super) fn reply(&mut self, text: &str) {
        self.push(Role::Assistant, Visibility::Normal, Vec::from_iter(text_part(text)));
    }

    pub(super) fn reasoning(&mut self, text: &str) {
        let part = (!text.trim().is_empty()).then(|| Kind::Reasoning(text.to_owned()).into());
        self.push(Role::Assistant, Visibility::Normal, Vec::from_iter(part));
    }

    pub(super) fn call(&mut self, call_id: String, name: String, input: Value) {
        // A provider takes only an object.
        let arguments = match input {
            Value::String(text)
                if serde_json::from_str::<Value>(&text).is_ok_and(|v| v.is_object()) =>
            {
                text
            }
            Value::Object(_) => input.to_string(),
            Value::Null => "{}".to_owned(),
            other => json!({"input": other}).to_string(),
        };
        let or = |text: String, otherwise: &str| {
            if text.is_empty() { otherwise.to_owned() } else { text }
        };
        let call = ToolCall { call_id: or(call_id, "call"), name: or(name, "tool"), arguments };
        self.push(Role::Assistant, Visibility::Normal, vec![Kind::ToolCall(call).into()]);
    }

    /// Without a `call_id` it answers the last call.
    pub(super) fn result(&mut self, call_id: String, mut parts: Vec<Part>, failed: bool) {
        let result = ToolResult { call_id, text: Part::joined_text(&parts), failed };
        parts.retain(|part| part.as_attachment().is_some());
        parts.insert(0, Kind::ToolResult(result).into());
        self.push(Role::Tool, Visibility::Normal, parts);
    }

    /// What the model was given from here on, in place of all before.
    pub(super) fn summary(&mut self, text: &str) {
        self.aside(Role::User, text);
        if !text.trim().is_empty()
            && let Some(Entry::Message(message)) = self.entries.pop()
        {
            self.entries.push(Entry::Summary(message));
        }
    }

    /// `what` is a plural, such as `images that are only a link`.
    pub(super) fn lose(&mut self, what: impl Into<String>) {
        self.entries.push(Entry::Loss(what.into()));
    }

    pub(super) fn unknown(&mut self, things: &str, kind: &str) {
        self.lose(unknown(things, kind));
    }

    /// An image or a text file or, if it cannot be kept, a word in its place.
    pub(super) fn file(&mut self, name: &str, data: Option<Vec<u8>>) -> Part {
        let name = preview(&name.replace(char::is_control, " "), 45);
        let attachment = match data {
            None => Err("attached files that the source does not hold"),
            Some(data) if data.len() > ATTACHMENT_BYTES => Err("attached files of over 20 MiB"),
            Some(data) => blob::attachment(name.clone(), data)
                .map_err(|_| "attached files that are neither text nor a PNG, JPEG, GIF or WebP"),
        };
        attachment.map(Part::from).unwrap_or_else(|what| {
            self.lose(what);
            Part::text("[a file that was not kept]")
        })
    }

    /// From base64, alone or in a `data:` URL.
    pub(super) fn encoded_file(&mut self, encoded: &str) -> Part {
        let encoded = encoded.split_once(";base64,").map_or(encoded, |(_, data)| data);
        self.file("", BASE64_STANDARD.decode(encoded.trim()).ok().filter(|data| !data.is_empty()))
    }

    fn push(&mut self, role: Role, visibility: Visibility, mut parts: Vec<Part>) {
        let (count, mut room) = (parts.len(), 2 * ATTACHMENT_BYTES);
        parts.truncate(MAX_PARTS);
        parts.retain(|part| {
            let left = room.checked_sub(part.as_attachment().map_or(0, |file| file.data.len()));
            left.inspect(|left| room = *left).is_some()
        });
        let mut is_cut = parts.len() < count;
        for kind in parts.iter_mut().filter_map(|part| part.kind.as_mut()) {
            if let Kind::Text(text) | Kind::ToolResult(ToolResult { text, .. }) = kind
                && text.len() > MAX_TEXT_BYTES
            {
                (*text, is_cut) = (abridge(text, MAX_TEXT_BYTES).into_owned(), true);
            }
        }
        if is_cut {
            self.lose("parts of messages with over 16 MiB of text, 40 MiB of files or 400 parts");
        }
        if !parts.is_empty() {
            let (role, visibility) = (role.into(), visibility.into());
            self.entries.push(Entry::Message(Message {
                role,
                visibility,
                parts,
                ..Message::default()
            }));
        }
    }
}

pub(super) fn text_part(text: &str) -> Option<Part> {
    (!text.trim().is_empty()).then(|| Part::text(text))
}

pub(super) fn unknown(things: &str, kind: &str) -> String {
    format!("{things} of the unknown kind `{}`", preview(kind, 40))
}
