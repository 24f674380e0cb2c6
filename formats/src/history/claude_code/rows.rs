//! One row of Claude Code's. Most of those of the type `user` were typed by nobody.

use afterword_proto::v1::Role;

use super::typed;
use crate::history::{
    blocks,
    object::Object,
    row::{Row, text_part},
};

pub(super) fn has_results(source: &Object<'_>) -> bool {
    let content = source.object("message").objects("content");
    content.iter().any(|block| block.text("type") == "tool_result")
}

pub(super) fn read(source: &Object<'_>, row: &mut Row) {
    (row.id, row.time) = (source.text("uuid"), source.time("timestamp"));
    let message = source.object("message");
    match &*source.text("type") {
        // The program's own word, such as an error, in the model's place.
        "assistant"
            if message.text("model") == "<synthetic>" || source.flag("isApiErrorMessage") =>
        {
            row.aside(Role::Assistant, &all_text(&message));
        }
        "assistant" => {
            row.reply(&message.text("content"));
            message.objects("content").iter().for_each(|block| blocks::reply(block, row));
        }
        "user" if source.flag("isCompactSummary") => row.summary(&all_text(&message)),
        "user" => {
            read_user(&message, "content", is_by_a_person(source) && !has_results(source), row)
        }
        _ => {
            let queued = source.object("attachment");
            if queued.text("type") == "queued_command" {
                let is_prompt = ["", "prompt"].contains(&&*queued.text("commandMode"));
                read_user(&queued, "prompt", is_prompt && is_by_a_person(&queued), row);
                row.steering();
            }
        }
    }
}

fn is_by_a_person(source: &Object<'_>) -> bool {
    let origins = [source.object("origin").text("kind"), source.text("turnOrigin")];
    // A program that runs Claude Code through its SDK may or may not be passing on what a person typed.
    let is_embedded = ["sdk-ts", "sdk-py"].contains(&&*source.text("entrypoint"));
    (!is_embedded || origins.iter().any(|origin| origin == "human"))
        && !["isMeta", "isVisibleInTranscriptOnly", "isSynthetic"]
            .iter()
            .any(|name| source.flag(name))
        && !["agentId", "sourceToolUseID", "planContent"].iter().any(|name| source.has(name))
        && source.text("promptSource") != "system"
        && origins.iter().all(|origin| ["", "human", "user"].contains(&&**origin))
}

/// The field holds a text, or a list of blocks.
fn read_user(holder: &Object<'_>, field: &str, is_by_a_person: bool, row: &mut Row) {
    let (mut texts, mut files) = (vec![holder.text(field)], Vec::new());
    for block in holder.objects(field) {
        match &*block.text("type") {
            "text" => texts.push(block.text("text")),
            "image" | "document" if is_by_a_person => files.push(blocks::file(&block, row)),
            "image" | "document" => row.lose("files that a program put in the user's name"),
            "tool_result" => blocks::result(&block, row),
            kind => row.unknown("parts", kind),
        }
    }
    let (mut parts, mut injected) = (Vec::new(), Vec::new());
    for text in &texts {
        let (own, others) =
            if is_by_a_person { typed::split(text) } else { (String::new(), vec![&**text]) };
        parts.extend(text_part(&own));
        for other in others.into_iter().filter(|text| !text.trim().is_empty()) {
            match typed::pasted(other).filter(|_| is_by_a_person) {
                Some(pasted) => files.push(row.file("pasted", Some(pasted.into()))),
                None => injected.push(other),
            }
        }
    }
    parts.extend(files);
    row.prompt(parts);
    row.injected(&injected.join("\n"));
}

fn all_text(message: &Object<'_>) -> String {
    let blocks = message.objects("content").into_iter().map(|block| block.text("text"));
    let texts = [message.text("content")].into_iter().chain(blocks);
    Vec::from_iter(texts.filter(|text| !text.is_empty())).join("\n")
}
