//! Content in the form of Anthropic's API, which both Claude's export and Claude Code write.

use afterword_proto::v1::Part;
use serde_json::Value;

use super::{
    object::Object,
    row::{Row, text_part},
};

/// One block of a reply. Claude's export has the results among them.
pub(super) fn reply(block: &Object<'_>, row: &mut Row) {
    match &*block.text("type") {
        "text" => row.reply(&block.text("text")),
        "thinking" => row.reasoning(&block.text("thinking")),
        "tool_use" | "server_tool_use" | "mcp_tool_use" => {
            let own = || format!("{}-{}", row.id, row.entries.len());
            let call_id = Some(block.text("id")).filter(|id| !id.is_empty()).unwrap_or_else(own);
            row.call(call_id, block.text("name"), block.get::<Value>("input"));
        }
        kind if kind.ends_with("tool_result") => result(block, row),
        "redacted_thinking" | "token_budget" => {}
        kind => row.unknown("parts", kind),
    }
}

pub(super) fn result(block: &Object<'_>, row: &mut Row) {
    let mut parts = Vec::from_iter(text_part(&block.text("content")));
    for inner in block.objects("content") {
        parts.extend(match &*inner.text("type") {
            "image" | "document" => Some(file(&inner, row)),
            _ => {
                let texts = ["title", "url", "text", "tool_name"].map(|name| inner.text(name));
                text_part(
                    &Vec::from_iter(texts.into_iter().filter(|text| !text.is_empty())).join("\n"),
                )
            }
        });
    }
    row.result(block.text("tool_use_id"), parts, block.flag("is_error"));
}

/// An `image` or a `document`.
pub(super) fn file(block: &Object<'_>, row: &mut Row) -> Part {
    let source = block.object("source");
    match &*source.text("type") {
        "text" => row.file(&block.text("title"), Some(source.text("data").into_bytes())),
        _ => row.encoded_file(&source.text("data")),
    }
}
