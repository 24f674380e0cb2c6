//! Claude's data export. A conversation is one list, in which edits and retries are branches.

use std::{collections::HashMap, path::Path};

use anyhow::{Result, ensure};

use super::{
    Conversation, Header, Sink, blocks,
    bundle::Bundle,
    conversation::Slot,
    export,
    object::Object,
    row::{Row, text_part},
    tree,
};

/// The parent of a first message.
const ROOT: &str = "00000000-0000-4000-8000-000000000000";

pub async fn read(sink: &mut impl Sink, path: &Path) -> Result<()> {
    export::read(sink, path, conversation).await
}

fn conversation<'a>(object: &Object<'a>, _: &'a mut Bundle) -> Result<Conversation<'a>> {
    ensure!(object.has("chat_messages"), "it has no `chat_messages`");
    let header = Header {
        id: object.text("uuid"),
        title: object.text("name"),
        source: "claude",
        created_at: object.time("created_at"),
        is_pinned: object.flag("is_starred"),
        is_private: object.flag("is_temporary"),
        ..Header::default()
    };
    let messages = object.objects("chat_messages");
    let places: HashMap<_, _> =
        messages.iter().enumerate().map(|(place, message)| (message.text("uuid"), place)).collect();
    let place_of = |id: String| places.get(&id).copied().filter(|_| !id.is_empty());
    // An old export names no parents.
    let parent = |(place, message): (usize, &Object<'_>)| match message.text("parent_message_uuid")
    {
        id if id == ROOT => None,
        id => place_of(id).or(place.checked_sub(1)),
    };
    let parents = Vec::from_iter(messages.iter().enumerate().map(parent));
    let mut is_leaf = vec![true; messages.len()];
    parents.iter().flatten().for_each(|parent| is_leaf[*parent] = false);
    let newest = (0..messages.len())
        .filter(|place| is_leaf[*place])
        .max_by_key(|place| messages[*place].time("created_at").map(afterword_kit::micros));
    let leaf = place_of(object.text("current_leaf_message_uuid")).or(newest).unwrap_or_default();
    let slots =
        tree::line_up(&parents, leaf).into_iter().map(|slot| Slot { goes_on: false, ..slot });
    Ok(Conversation::new(header, slots.collect(), move |place, row| {
        read_message(&messages[place], row);
        Ok(())
    }))
}

fn read_message(message: &Object<'_>, row: &mut Row) {
    (row.id, row.time) = (message.text("uuid"), message.time("created_at"));
    let content = message.objects("content");
    match &*message.text("sender") {
        "human" => read_prompt(message, &content, row),
        "assistant" => {
            content.iter().for_each(|block| blocks::reply(block, row));
            if row.entries.is_empty() {
                row.reply(&message.text("text"));
            }
        }
        sender => row.unknown("senders", sender),
    }
    if row.entries.is_empty() {
        row.lose("messages with nothing in them");
    }
}

fn read_prompt(message: &Object<'_>, content: &[Object<'_>], row: &mut Row) {
    let mut parts = Vec::new();
    for block in content {
        match &*block.text("type") {
            "text" | "voice_note" => parts.extend(text_part(&block.text("text"))),
            "tool_result" => blocks::result(block, row),
            kind => row.unknown("parts", kind),
        }
    }
    if parts.is_empty() && row.entries.is_empty() {
        parts.extend(text_part(&message.text("text")));
    }
    // What was pasted or uploaded is a file, and so never the user's own words.
    let attachments = message.objects("attachments");
    let names = Vec::from_iter(attachments.iter().map(|file| file.text("file_name")));
    for (file, name) in attachments.iter().zip(&names) {
        parts.push(row.file(name, Some(file.text("extracted_content").into_bytes())));
    }
    let others = message.objects("files").into_iter().map(|file| file.text("file_name"));
    parts.extend(others.filter(|name| !names.contains(name)).map(|name| row.file(&name, None)));
    row.prompt(parts);
}
