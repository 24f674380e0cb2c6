//! `afterword import codex`.

use std::collections::BTreeMap;

use super::*;

fn row(kind: &str, payload: Value) -> Value {
    json!({"timestamp": "2024-03-01T00:00:00Z", "type": kind, "payload": payload})
}

pub(super) fn meta(id: &str) -> Value {
    row(
        "session_meta",
        json!({"id": id, "cwd": "/gone", "git": {"repository_url": "https://forge.example/ada/bees.git"}}),
    )
}

fn item(role: &str, text: &str) -> Value {
    row(
        "response_item",
        json!({"type": "message", "role": role, "content": [{"type": "input_text", "text": text}]}),
    )
}

fn turn(prompt: &str, reply: &str) -> Vec<Value> {
    vec![
        row("event_msg", json!({"type": "task_started"})),
        item("user", prompt),
        row("event_msg", json!({"type": "user_message", "message": prompt})),
        row("event_msg", json!({"type": "agent_message", "message": reply})),
        item("assistant", reply),
    ]
}

async fn imported(stack: &Stack, id: &str, rows: &[Vec<Value>]) -> Vec<String> {
    save(stack, &format!(".codex/sessions/2024/03/01/rollout-{id}.jsonl"), lines(&rows.concat()));
    import(stack, &["codex"]).await;
    rows_of(stack, id).await
}

/// The real Codex, in the stack's home.
async fn codex(stack: &Stack, args: &[&str]) -> String {
    let script = concat!(env!("CARGO_MANIFEST_DIR"), "/../tests/blackbox/histories/codex.py");
    let (succeeded, printed, said) =
        output(beside(stack, "python").arg(script).arg(stack.root()).args(args)).await;
    assert!(succeeded, "{said}");
    printed
}

#[tokio::test]
async fn each_message_comes_once_and_only_what_an_event_says_was_typed_is_evidence() {
    let stack = start().await;
    let newer = json!({"type": "item_completed", "item": {"type": "UserMessage", "content": [{"type": "text", "text": "I sell honey."}]}});
    let source = [
        vec![meta("t"), item("developer", "Rules"), item("user", "I grow figs.")],
        turn("Open: I grow limes.\n## My request for Codex:\nI keep bees.", "Good."),
        vec![
            row("event_msg", json!({"type": "task_started"})),
            item("user", "I sell honey."),
            row("event_msg", newer),
        ],
    ];
    assert_eq!(
        imported(&stack, "t", &source).await,
        [
            "aside Rules",
            "injected I grow figs.",
            "user I keep bees.",
            "injected Open: I grow limes.\n",
            "assistant Good.",
            "user I sell honey."
        ]
    );
    let quotes = ["I grow figs.", "I grow limes.", "I keep bees.", "I sell honey."];
    assert_eq!(learned_from(&stack, "t", &quotes).await, quotes[2..]);
    assert_eq!(stack.api().await.session("t").get().await.project, "ada/bees");
}

#[tokio::test]
async fn a_rollback_hides_its_turns_also_after_they_were_imported() {
    let stack = start().await;
    let rollback = vec![row("event_msg", json!({"type": "thread_rolled_back", "num_turns": 2}))];
    let source =
        [vec![meta("t")], turn("a", "1"), turn("b", "2"), turn("c", "3"), rollback, turn("b", "2")];
    imported(&stack, "t", &source[..3]).await;
    assert_eq!(
        imported(&stack, "t", &source).await,
        [
            "user a",
            "assistant 1",
            "-user b",
            "-assistant 2",
            "-user c",
            "-assistant 3",
            "user b",
            "assistant 2"
        ]
    );
}

#[tokio::test]
async fn a_fork_is_a_session_of_its_own_and_a_compaction_repeats_nothing() {
    let (stack, mut own) = (start().await, meta("fork"));
    own["payload"]["forked_from_id"] = json!("t");
    let compacted = row(
        "compacted",
        json!({"message": "Said a.", "replacement_history": [item("user", "a")["payload"]]}),
    );
    let source = [vec![own, meta("t")], turn("a", "1"), vec![compacted], turn("b", "2")];
    assert_eq!(
        imported(&stack, "fork", &source).await,
        ["user a", "assistant 1", "aside Said a.", "user b", "assistant 2"]
    );
    let chat = stack.api().await.session("fork");
    assert_eq!(chat.get().await.origin_session_id, "t");
    assert_eq!(
        call!(chat, get_context, GetContextRequest {}).unwrap().compactions[0].summary,
        "Said a."
    );
}

#[tokio::test]
async fn a_mark_not_to_remember_that_comes_later_withdraws_what_was_learned() {
    let (stack, mut marked) = (start().await, meta("t"));
    marked["payload"]["memory_mode"] = json!("disabled");
    let source = [vec![meta("t")], turn("I keep bees.", "Good."), vec![marked]];
    imported(&stack, "t", &source[..2]).await;
    assert_eq!(learned_from(&stack, "t", &["I keep bees."]).await.len(), 1);
    imported(&stack, "t", &source).await;
    assert_eq!(stack.api().await.recall("bees").await, [""; 0]);
}

#[tokio::test]
async fn a_thread_that_an_agent_began_is_left_out() {
    let (stack, mut child) = (start().await, meta("child"));
    child["payload"]["source"] = json!({"subagent": {"thread_spawn": {}}});
    save(
        &stack,
        ".codex/sessions/rollout-child.jsonl",
        lines(&[vec![child], turn("Do it", "Done")].concat()),
    );
    imported(&stack, "t", &[vec![meta("t")], turn("a", "1")]).await;
    refused(
        call!(stack.api().await.session("child"), get_session, GetSessionRequest {}),
        Reason::SessionNotFound,
    );
}

#[tokio::test]
#[ignore = "needs Codex"]
async fn what_the_real_codex_wrote_imports_as_it_shows_it() {
    let stack = start().await;
    let shown: BTreeMap<String, Vec<String>> =
        serde_json::from_str(&codex(&stack, &["threads"]).await).unwrap();
    let said = import(&stack, &["codex"]).await;
    assert!(said.starts_with("Imported 6 sessions"), "{said}");
    let (api, mut hidden) = (stack.api().await, Vec::new());
    for (thread, texts) in shown {
        let chat = api.session(&thread);
        let mut messages = chat.messages(MessageView::Display).await;
        messages.retain(|message| message.role() != Role::Tool && !message.text.is_empty());
        assert_eq!(Vec::from_iter(messages.into_iter().map(|message| message.text)), texts);
        assert!(chat.get().await.title.starts_with("Bees, "));
        hidden.extend(rows(&chat).await.into_iter().filter(|row| row.starts_with("-user")));
    }
    assert_eq!(hidden, ["-user I keep wasps.", "-user They sting."]);
    assert!(import(&stack, &["codex"]).await.starts_with("Imported 0 sessions, 0 messages"));
}
