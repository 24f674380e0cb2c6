//! One row of Codex's. An item in the user's name is a person's words only if an event says that they typed it.

use std::{
    collections::HashSet,
    hash::{DefaultHasher, Hash, Hasher},
};

use afterword_proto::v1::{Part, Role};
use serde_json::Value;

use crate::history::{
    object::Object,
    row::{Row, text_part},
};

/// An editor puts what it has open before this.
const REQUEST_HEADING: &str = "## My request for Codex:";
/// In a rollout without events, what begins so was not typed.
const OPENINGS: [&str; 4] = ["<", "# AGENTS.md", "Another language model started", "Warning: "];

/// The hashes of the prompts that events tell of.
#[derive(Default)]
pub(super) struct Typed(HashSet<u64>);

impl Typed {
    pub(super) fn insert(&mut self, text: &str) -> u64 {
        self.0.insert(hash(text));
        hash(text)
    }

    pub(super) fn has_any(&self, hashes: &[u64]) -> bool {
        hashes.iter().any(|hash| self.0.contains(hash))
    }

    /// The first versions wrote no events.
    fn has(&self, text: &str) -> bool {
        self.0.contains(&hash(text))
            || self.0.is_empty()
                && !OPENINGS.iter().any(|opening| text.trim_start().starts_with(opening))
    }
}

/// A row's kind, and its payload if it is not its own.
pub(super) fn unwrapped<'a>(row: &Object<'a>) -> (String, Option<Object<'a>>) {
    match row.text("type") {
        kind if row.has("payload") => (kind, Some(row.object("payload"))),
        kind if kind.is_empty() && (row.has("id") || row.has("record_type")) => {
            ("session_meta".into(), None)
        }
        kind if kind == "message" || kind == "reasoning" || row.has("call_id") => {
            ("response_item".into(), None)
        }
        kind => (kind, None),
    }
}

/// The prompt that an event tells of.
pub(super) fn typed_text(event: &Object<'_>) -> Option<String> {
    match &*event.text("type") {
        "user_message" if ["", "plain"].contains(&&*event.text("kind")) => {
            Some(event.text("message"))
        }
        "item_completed" => {
            let item =
                Some(event.object("item")).filter(|item| item.text("type") == "UserMessage")?;
            Some(texts(&item, "content").concat())
        }
        _ => None,
    }
}

/// Of each of an item's texts, and of all together.
pub(super) fn hashes(item: &Object<'_>) -> Vec<u64> {
    let texts = texts(item, "content");
    texts.iter().chain([&texts.concat()]).map(|text| hash(text)).collect()
}

pub(super) fn read(source: &Object<'_>, typed: &Typed, row: &mut Row) {
    let (kind, payload) = unwrapped(source);
    let item = payload.as_ref().unwrap_or(source);
    // A fork stamps the rows that it copies with its own time.
    let made = item.object("internal_chat_message_metadata_passthrough").time("create_time");
    row.time = made.or(source.time("timestamp"));
    let call_id = item.any_text(&["call_id", "id"]);
    match (&*kind, &*item.text("type")) {
        ("compacted", _) if item.text("message").trim().is_empty() => {
            row.lose("summaries that are encrypted")
        }
        ("compacted", _) => row.summary(&item.text("message")),
        ("event_msg", _) => {
            read_prompt(&[typed_text(item).unwrap_or_default()], Vec::new(), |_| true, row)
        }
        // The `compacted` row has it too.
        (_, "message") if source.object("metadata").flag("compaction_output") => {}
        (_, "message") => read_message(item, typed, row),
        (_, "reasoning") => {
            row.reasoning(&[texts(item, "summary"), texts(item, "content")].concat().join("\n\n"))
        }
        (_, "function_call") => row.call(call_id, item.text("name"), item.get("arguments")),
        (_, "custom_tool_call") => row.call(call_id, item.text("name"), item.get("input")),
        (_, "tool_search_call") => row.call(call_id, "tool_search".into(), item.get("arguments")),
        (_, "local_shell_call") => row.call(call_id, "shell".into(), item.get("action")),
        (_, "web_search_call") => {
            row.call(call_id, "web_search".into(), item.get("action"));
            row.result(String::new(), vec![Part::text(item.text("status"))], false);
        }
        (_, "function_call_output" | "custom_tool_call_output") => read_output(item, row),
        (_, "tool_search_output") => {
            row.result(call_id, vec![Part::text(item.get::<Value>("tools").to_string())], false);
        }
        (_, "ghost_snapshot" | "compaction") => {}
        (_, kind) => row.unknown("items", kind),
    }
}

fn read_message(item: &Object<'_>, typed: &Typed, row: &mut Row) {
    let texts = texts(item, "content");
    match &*item.text("role") {
        "assistant" => row.reply(&texts.join("\n")),
        "user" => {
            let is_whole = typed.0.contains(&hash(&texts.concat()));
            let images = images(item, "content", row);
            read_prompt(&texts, images, |text| is_whole || typed.has(text), row);
        }
        _ => row.aside(Role::User, &texts.join("\n")),
    }
}

fn read_prompt(
    texts: &[String],
    images: Vec<Part>,
    is_typed: impl Fn(&str) -> bool,
    row: &mut Row,
) {
    let (mut parts, mut injected) = (Vec::new(), Vec::new());
    for text in texts {
        let (context, request) = if is_typed(text) { split(text) } else { (&**text, "") };
        parts.extend(text_part(request));
        injected.extend(Some(context).filter(|context| !context.trim().is_empty()));
    }
    parts.extend(images);
    row.prompt(parts);
    row.injected(&injected.join("\n"));
}

fn read_output(item: &Object<'_>, row: &mut Row) {
    let whole = item.object("output");
    let texts = [item.text("output"), whole.any_text(&["content", "text"])]
        .into_iter()
        .chain(texts(item, "output"));
    let mut parts = Vec::from_iter(texts.filter_map(|text| text_part(&text)));
    parts.extend(images(item, "output", row));
    row.result(item.text("call_id"), parts, whole.get::<Option<bool>>("success") == Some(false));
}

/// But for the tags that frame an image.
fn texts(item: &Object<'_>, field: &str) -> Vec<String> {
    let is_frame = |text: &String| {
        text.starts_with("<image") && text.ends_with('>') && !text.contains('\n')
            || text == "</image>"
    };
    let texts = item.objects(field).into_iter().map(|piece| piece.text("text"));
    texts.filter(|text| !text.is_empty() && !is_frame(text)).collect()
}

fn images(item: &Object<'_>, field: &str, row: &mut Row) -> Vec<Part> {
    let pieces =
        item.objects(field).into_iter().filter(|piece| piece.text("type") == "input_image");
    pieces.map(|piece| row.encoded_file(&piece.text("image_url"))).collect()
}

/// What an editor added, and the request.
fn split(text: &str) -> (&str, &str) {
    text.rsplit_once(REQUEST_HEADING)
        .map_or(("", text), |(context, request)| (context, request.trim()))
}

fn hash(text: &str) -> u64 {
    let mut hasher = DefaultHasher::new();
    split(text).1.trim().hash(&mut hasher);
    hasher.finish()
}
