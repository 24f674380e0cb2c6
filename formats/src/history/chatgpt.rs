//! ChatGPT's data export. A conversation is a tree of nodes, and `current_node` is the leaf that the user last saw.

use std::{
    collections::{HashMap, HashSet},
    path::Path,
    sync::LazyLock,
};

use afterword_proto::v1::{Part, Role};
use anyhow::{Result, ensure};
use regex::{Captures, Regex};
use serde_json::Value;

use super::{
    Conversation, Header, Sink,
    bundle::Bundle,
    export,
    object::Object,
    row::{Row, text_part},
    tree,
};

/// Where a kind of content has its text, if not in `parts`.
const TEXT_FIELDS: [&str; 6] =
    ["user_profile", "user_instructions", "model_set_context", "text", "result", "content"];

struct Node<'a> {
    id: String,
    parent: String,
    message: Object<'a>,
}

pub async fn read(sink: &mut impl Sink, path: &Path) -> Result<()> {
    export::read(sink, path, conversation).await
}

fn conversation<'a>(object: &Object<'a>, uploads: &'a mut Bundle) -> Result<Conversation<'a>> {
    let header = Header {
        id: object.any_text(&["id", "conversation_id"]),
        title: object.text("title"),
        source: "chatgpt",
        created_at: object.time("create_time"),
        is_archived: object.flag("is_archived"),
        is_pinned: object.flag("is_starred"),
        is_private: object.flag("is_do_not_remember"),
        ..Header::default()
    };
    let mapping = object.object("mapping");
    ensure!(mapping.names().next().is_some(), "it has no `mapping` of messages");
    let node = |id: &String| {
        let node = mapping.object(id);
        Node { id: id.clone(), parent: node.text("parent"), message: node.object("message") }
    };
    let mut nodes = Vec::from_iter(mapping.names().map(node));
    // Times only order the branches, and stand in for a link that is broken.
    nodes.sort_by_cached_key(|node| node.message.time("create_time").map(afterword_kit::micros));

    let places: HashMap<_, _> =
        nodes.iter().enumerate().map(|(place, node)| (&node.id, place)).collect();
    let parent = |(place, node): (usize, &Node<'_>)| match &*node.parent {
        "" => None,
        _ => places.get(&node.parent).copied().or(place.checked_sub(1)),
    };
    let parents = Vec::from_iter(nodes.iter().enumerate().map(parent));
    let leaf = places.get(&object.text("current_node")).copied().unwrap_or(nodes.len() - 1);
    Ok(Conversation::new(header, tree::line_up(&parents, leaf), move |place, row| {
        read_node(&nodes[place], uploads, row);
        Ok(())
    }))
}

fn read_node(Node { id, message, .. }: &Node<'_>, uploads: &mut Bundle, row: &mut Row) {
    (row.id, row.time) = (id.clone(), message.time("create_time"));
    let (content, metadata) = (message.object("content"), message.object("metadata"));
    let kind = content.text("content_type");
    let is_hidden = metadata.flag("is_visually_hidden_from_conversation")
        || metadata.flag("is_user_system_message");
    let mut parts = parts(&content, uploads, row);
    let text = Part::joined_text(&parts);
    let recipient = Some(message.text("recipient")).filter(|to| !["", "all"].contains(&&**to));
    match (&*message.object("author").text("role"), &*kind) {
        ("", _) if !message.has("content") => {}
        ("user", "text" | "multimodal_text") if !is_hidden => {
            // An image is among the parts too.
            let listed = content.objects("parts");
            let pointers = listed.iter().map(|part| part.text("asset_pointer"));
            let shown: HashSet<_> = pointers.map(|pointer| file_id(&pointer).to_owned()).collect();
            for file in metadata.objects("attachments") {
                if !shown.contains(&file.text("id")) {
                    parts.push(row.file(&file.text("name"), uploads.upload(&file.text("id"))));
                }
            }
            row.prompt(parts);
        }
        ("user", "text" | "multimodal_text" | "user_editable_context") | ("system", _) => {
            row.injected(&text)
        }
        ("assistant", "thoughts") => {
            let thoughts = content.objects("thoughts");
            let thoughts = thoughts.iter().map(|thought| thought.any_text(&["content", "summary"]));
            row.reasoning(&Vec::from_iter(thoughts).join("\n\n"));
        }
        // It says only for how long the model thought.
        ("assistant", "reasoning_recap") => {}
        ("assistant", "model_editable_context") => row.aside(Role::Assistant, &text),
        ("assistant", "text" | "multimodal_text" | "code") => match recipient {
            Some(tool) => row.call(id.clone(), tool, text.into()),
            None if is_hidden => row.aside(Role::Assistant, &text),
            None => {
                row.reply(&unmarked(&text));
                if parts.iter().any(|part| part.as_attachment().is_some()) {
                    row.lose("images in replies");
                }
            }
        },
        ("tool", _) => row.result(String::new(), parts, kind == "system_error"),
        ("user" | "assistant", _) => row.unknown("messages", &kind),
        (role, _) => row.unknown("authors", role),
    }
}

fn parts(content: &Object<'_>, uploads: &mut Bundle, row: &mut Row) -> Vec<Part> {
    let mut parts =
        Vec::from_iter(TEXT_FIELDS.iter().filter_map(|name| text_part(&content.text(name))));
    for part in content.get::<Vec<Value>>("parts") {
        let field = |name| part[name].as_str().unwrap_or_default();
        match (part.as_str(), field("content_type")) {
            (Some(text), _) => parts.extend(text_part(text)),
            (None, "audio_transcription") => parts.extend(text_part(field("text"))),
            (None, "image_asset_pointer") => {
                parts.push(row.file("", uploads.upload(file_id(field("asset_pointer")))));
            }
            (None, "") if part.is_null() => {}
            (None, kind) if kind.ends_with("asset_pointer") => {
                row.lose("recordings of sound or video")
            }
            (None, kind) => row.unknown("parts", kind),
        }
    }
    parts
}

fn file_id(pointer: &str) -> &str {
    pointer.rsplit('/').next().unwrap_or_default()
}

/// Without the markers of citations and widgets. One that names something gives way to the name.
fn unmarked(text: &str) -> String {
    #[expect(clippy::expect_used, reason = "the pattern is fixed")]
    static MARKER: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new("\u{e200}([^\u{e200}\u{e201}]*)\u{e201}|[\u{e200}-\u{e206}]|【[0-9:]{1,12}†[^【】]{0,200}】").expect("a pattern")
    });
    let name = |found: &Captures<'_>| {
        let mut fields = found.get(1)?.as_str().split('\u{e202}');
        match (fields.next()?, fields.next()?) {
            // Its type or its source comes first.
            (kind, list) if kind.ends_with("entity") => {
                Some(serde_json::from_str::<Value>(list).ok()?.get(1)?.as_str()?.to_owned())
            }
            ("url" | "link_title" | "video", title) => match fields.next() {
                Some(url) if url.starts_with("http") => Some(format!("[{title}]({url})")),
                _ => Some(title.to_owned()),
            },
            _ => None,
        }
    };
    MARKER.replace_all(text, |found: &Captures<'_>| name(found).unwrap_or_default()).into_owned()
}
