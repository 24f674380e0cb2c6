//! `afterword import claude`.

use super::*;

pub(super) fn conversation(messages: &[Value]) -> Value {
    json!({"uuid": "c", "name": "Bees", "created_at": "2024-03-01T00:00:00Z", "chat_messages": messages})
}

fn message(id: &str, parent: &str, sender: &str, text: &str) -> Value {
    json!({"uuid": id, "parent_message_uuid": parent, "sender": sender, "text": "", "content": [{"type": "text", "text": text}]})
}

async fn imported(stack: &Stack, messages: &[Value]) -> Vec<String> {
    save(stack, "export/conversations.json", json!([conversation(messages)]).to_string());
    import(stack, &["claude", "export"]).await;
    rows_of(stack, "c").await
}

#[tokio::test]
async fn an_edit_in_the_flat_list_abandons_the_branch_before_it() {
    let root = "00000000-0000-4000-8000-000000000000";
    let messages = [
        message("a", root, "human", "I keep wasps."),
        message("b", "a", "assistant", "Why?"),
        message("c", root, "human", "I keep bees."),
        message("d", "c", "assistant", "Good."),
    ];
    assert_eq!(
        imported(&start().await, &messages).await,
        ["-user I keep wasps.", "-assistant Why?", "user I keep bees.", "assistant Good."]
    );
}

#[tokio::test]
async fn pasted_text_is_a_file_and_no_evidence_also_in_an_old_export() {
    let stack = start().await;
    let pasted = json!([{"file_name": "paste.txt", "extracted_content": "I fly kites."}]);
    let messages = [
        json!({"sender": "human", "text": "I keep bees.", "attachments": pasted}),
        json!({"sender": "assistant", "text": "Good."}),
    ];
    assert_eq!(
        imported(&stack, &messages).await,
        ["user I keep bees. | [file paste.txt]", "assistant Good."]
    );
    assert_eq!(
        learned_from(&stack, "c", &["I fly kites.", "I keep bees."]).await,
        ["I keep bees."]
    );
}

#[tokio::test]
async fn a_reply_is_cut_at_the_results_in_it() {
    let content = json!([
        {"type": "thinking", "thinking": "Look."},
        {"type": "tool_use", "name": "web", "input": {}},
        {"type": "tool_result", "content": [{"type": "text", "text": "Found"}]},
        {"type": "text", "text": "Here."},
    ]);
    let messages = [
        message("a", "", "human", "Hi"),
        json!({"uuid": "b", "sender": "assistant", "content": content}),
    ];
    assert_eq!(
        imported(&start().await, &messages).await,
        ["user Hi", "assistant (Look.) | b-1=web{}", "tool b-1:Found", "assistant Here."]
    );
}
