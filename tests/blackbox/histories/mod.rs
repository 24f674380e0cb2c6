//! One memory for all agents: their histories coming in, `afterword mcp`, and the way out. The fixtures are made here.

mod archive;
mod backlog;
mod chatgpt;
mod claude;
mod claude_code;
mod codex;
mod serving;

use std::{fs, path::PathBuf};

use serde_json::Value;

use crate::prelude::*;

/// 2024-03-01.
const LONG_AGO: i64 = 1_709_251_200;

fn save(stack: &Stack, name: &str, data: impl AsRef<[u8]>) -> PathBuf {
    let path = stack.root().join(name);
    fs::create_dir_all(path.parent().unwrap()).unwrap();
    fs::write(&path, data).unwrap();
    path
}

fn lines(rows: &[Value]) -> String {
    rows.iter().map(|row| format!("{row}\n")).collect()
}

/// What an import that succeeds says, on both of its outputs.
async fn import(stack: &Stack, args: &[&str]) -> String {
    let (succeeded, printed, said) =
        output(&mut stack.command(&[&["import"], args].concat())).await;
    assert!(succeeded, "{printed}{said}");
    said + &printed
}

/// Every row: `-` if it is hidden, who it counts as from, and its parts.
async fn rows(chat: &Chat) -> Vec<String> {
    let part = |part: &Part| match part.kind.clone().unwrap() {
        part::Kind::Text(text) => text,
        part::Kind::Reasoning(text) => format!("({text})"),
        part::Kind::ToolCall(call) => format!("{}={}{}", call.call_id, call.name, call.arguments),
        part::Kind::ToolResult(result) => format!("{}:{}", result.call_id, result.text),
        part::Kind::Attachment(file) => file.label(),
    };
    let row = |message: Message| {
        let from = match message.visibility() {
            Visibility::ModelOnly => "injected",
            Visibility::AuditOnly => "aside",
            _ if message.steering => "steering",
            _ => message.role().label(),
        };
        let parts = Vec::from_iter(message.parts.iter().map(part)).join(" | ");
        format!("{}{from} {parts}", if message.rewound { "-" } else { "" })
    };
    chat.messages(MessageView::Audit).await.into_iter().map(row).collect()
}

async fn rows_of(stack: &Stack, session_id: &str) -> Vec<String> {
    rows(&stack.api().await.session(session_id)).await
}

/// Has a review propose each of these, quoting itself, and gives what the profile then knows.
async fn learned_from(stack: &Stack, session_id: &str, quotes: &[&str]) -> Vec<String> {
    let api = stack.api().await;
    let calls = quotes.iter().map(|quote| Reply::remember(quote, quote));
    review(stack, &api.session(session_id), calls).await;
    api.memory_texts().await
}

#[tokio::test]
async fn a_file_of_another_kind_is_refused_with_the_command_that_takes_it() {
    let stack = start().await;
    let files = [
        ("chatgpt", json!([chatgpt::plain("c", &["Hi"])]).to_string()),
        ("claude", json!([claude::conversation(&[])]).to_string()),
        ("claude-code", lines(&[claude_code::user("a", "", "Hi")])),
        ("codex", lines(&[codex::meta("t")])),
    ];
    for (right, text) in &files {
        save(&stack, "file.json", text);
        for wrong in ["chatgpt", "claude", "claude-code", "codex", "openai", "afterword"] {
            if wrong != *right {
                let said = fail(&stack, &["import", wrong, "file.json"]).await;
                assert!(said.contains(&format!("use `afterword import {right}`")), "{said}");
            }
        }
    }
}

#[tokio::test]
async fn what_yields_no_message_is_no_success() {
    let stack = start().await;
    save(&stack, "list.json", "[]");
    save(
        &stack,
        "rows.jsonl",
        lines(&[codex::meta("t"), json!({"type": "hologram", "payload": {}})]),
    );
    fs::create_dir(stack.root().join("empty")).unwrap();
    for (source, path, cause) in [
        ("chatgpt", "list.json", "it holds no messages"),
        ("claude", "empty", "it has no conversations.json"),
        ("claude-code", "empty", "it holds no messages"),
        ("codex", "rows.jsonl", "rows of the unknown kind `hologram`: 1"),
    ] {
        let said = fail(&stack, &["import", source, path]).await;
        assert!(said.contains(cause), "{said}");
    }
}

#[tokio::test]
#[ignore = "needs the public samples, at HISTORY_SAMPLES"]
async fn the_public_samples_import_with_their_counts() {
    let (stack, folder) = (start().await, std::env::var("HISTORY_SAMPLES").unwrap());
    // Ten messages and the custom instructions; and the ten whose texts have not been emptied.
    for (source, totals) in
        [("chatgpt", "1 session, 11 messages"), ("claude", "1 session, 10 messages")]
    {
        let said = import(&stack, &[source, &format!("{folder}/{source}.json")]).await;
        assert!(said.contains(&format!("Imported {totals}")), "{said}");
    }
}
