//! `afterword import openai` and `afterword import afterword`.

use std::fs;

use crate::prelude::*;

const DOT: &str = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJ";

fn messages() -> Vec<serde_json::Value> {
    vec![
        json!({"role": "system", "content": "Be brief."}),
        json!({"role": "user", "content": [{"type": "text", "text": "Café?"}, {"type": "image_url", "image_url": {"url": format!("data:image/png;base64,{DOT}")}}]}),
        json!({"role": "assistant", "content": null, "tool_calls": [{"id": "c", "function": {"name": "look", "arguments": "{}"}}]}),
        json!({"role": "tool", "tool_call_id": "c", "content": "open"}),
        json!({"role": "assistant", "content": "Oui.", "reasoning_content": "It is open."}),
    ]
}

/// Every session of a profile, without what differs from one import to the next.
async fn contents(api: &Api) -> Vec<(String, Vec<(Visibility, Vec<Part>)>)> {
    let mut all = Vec::new();
    for session in api
        .client
        .call(request!(ListSessionsRequest { profile: &api.profile }))
        .await
        .unwrap()
        .sessions
    {
        let messages = api.session(&session.session_id).messages(MessageView::Audit).await;
        all.push((
            session.session_id,
            messages.into_iter().map(|message| (message.visibility(), message.parts)).collect(),
        ));
    }
    all
}

#[tokio::test]
async fn however_a_conversation_is_saved_it_imports_the_same_and_only_once() {
    let (stack, messages) = (start().await, messages());
    let lines = messages.iter().map(|message| format!("{message}\n")).collect::<String>();
    let pretty = serde_json::to_string_pretty(&messages).unwrap();
    let forms = [
        ("json", json!(messages).to_string()),
        ("json", format!("\u{feff}\r\n{}\r\n\r\n", pretty.replace('\n', "\r\n"))),
        ("json", format!("{:#}", json!({"Messages": messages}))),
        ("json", json!([{"messages": messages}]).to_string()),
        ("JSONL", format!("\u{feff}{}", lines.replace('\n', "\r\n \r\n"))),
        ("txt", lines.replace("\"role\"", "\"Role\"").replace("\"user\"", "\"USER\"")),
        ("jsonl", json!({"messages": messages}).to_string()),
        ("jsonl", serde_json::to_string_pretty(&messages).unwrap()),
    ];
    let (api, mut first) = (stack.api().await, None);
    for (number, (extension, text)) in forms.into_iter().enumerate() {
        let (name, profile) = (format!("café.{extension}"), format!("p{number}"));
        fs::write(stack.root().join(&name), text).unwrap();
        let (api, args) = (
            api.create_profile(&profile).await,
            ["import", "openai", &name, "--profile", &profile],
        );
        assert!(
            run(&stack, &args).await.starts_with("Imported 1 session, 5 messages"),
            "form {number}"
        );
        assert!(
            run(&stack, &args).await.starts_with("Imported 0 sessions, 0 messages"),
            "form {number}"
        );
        let found = contents(&api).await;
        assert_eq!(first.get_or_insert_with(|| found.clone()), &found, "form {number}");
    }
    let (session_id, rows) = &first.unwrap()[0];
    assert!(
        rows[0].0 == Visibility::ModelOnly
            && rows[1].1[1].as_attachment().is_some()
            && rows[4].1.len() == 2
    );
    api.in_profile("p0").session(session_id).say("Merci").await;
    assert!(stack.model.last_request().texts().contains(&"Oui."));
}

#[tokio::test]
async fn what_cannot_be_read_is_named_by_file_line_and_cause_and_the_rest_is_imported() {
    let stack = start().await;
    let good = |text: &str| json!({"messages": [{"role": "user", "content": text}]}).to_string();
    let lines = [
        good("one").into_bytes(),
        b"{\"messages\": [".into(),
        b"\"caf\xe9\"".into(),
        br#"{"role": "narrator"}"#.into(),
        good("one").into(),
    ];
    let files: [(&str, Vec<u8>, &[&str]); 4] = [
        (
            "a.jsonl",
            lines.join(&b'\n'),
            &[
                "a.jsonl, line 2: EOF",
                "a.jsonl, line 3: it is not UTF-8",
                "a.jsonl, line 4: its `role` is `narrator`",
            ],
        ),
        (
            "b.json",
            b"[\n  {\"role\": \"user\", \"content\": \"x\"},\n]".into(),
            &["b.json: trailing comma at line 3"],
        ),
        ("c.json", b"\xff\xfe[\0]\0".into(), &["c.json: it is UTF-16"]),
        ("d.json", b"[\n\n  {\"content\": \"x\"}\n]".into(), &["d.json, line 3: it has no `role`"]),
    ];
    for (name, bytes, causes) in files {
        fs::write(stack.root().join(name), bytes).unwrap();
        let said = fail(&stack, &["import", "openai", name]).await;
        assert!(causes.iter().all(|cause| said.contains(cause)), "{said}");
    }
    assert_eq!(contents(&stack.api().await).await.len(), 2);
}

#[tokio::test]
async fn a_session_that_was_not_imported_is_never_added_to() {
    let stack = start().await;
    let chat = conversation(&stack, 1).await;
    fs::write(stack.root().join("a.json"), json!({"id": "s", "messages": messages()}).to_string())
        .unwrap();
    assert!(
        fail(&stack, &["import", "openai", "a.json"])
            .await
            .contains("another session with this id")
    );
    assert_eq!(chat.texts().await.len(), 2);
}

#[tokio::test]
async fn an_export_comes_back_whole_or_not_at_all() {
    let stack = start().await;
    let chat = conversation(&stack, 2).await;
    chat.undo(1).await;
    let (copy, exported) =
        (chat.api.create_profile("work").await.session("s"), run(&stack, &["export", "s"]).await);
    let import = ["import", "afterword", "s.jsonl", "--profile=work"];
    fs::write(stack.root().join("s.jsonl"), &exported[..exported.len() - 9]).unwrap();
    assert!(fail(&stack, &import).await.contains("is not part of an export"));
    fs::write(stack.root().join("s.jsonl"), exported.replace('\n', "\r\n")).unwrap();
    assert!(run(&stack, &import).await.starts_with("Imported 1 session, 4 messages"));
    assert!(run(&stack, &import).await.starts_with("Imported 0 sessions"));
    assert_eq!(copy.messages(MessageView::Audit).await, chat.messages(MessageView::Audit).await);

    let moved = chat.api.create_profile("moved").await.session("s");
    let import = ["import", "afterword", "s.jsonl", "--profile=moved"];
    fs::write(stack.root().join("s.jsonl"), exported.replace("\"scripted\"", "\"gone\"")).unwrap();
    let (succeeded, _, said) = output(&mut stack.command(&import)).await;
    assert!(
        succeeded && said.contains("`gone` is not configured, so the session gets the default"),
        "{said}"
    );
    assert_eq!(
        (moved.get().await.model, moved.texts().await),
        ("scripted".into(), chat.texts().await)
    );
    let (succeeded, _, said) = output(&mut stack.command(&import)).await;
    assert!(succeeded && !said.contains("gone"), "{said}");
}

#[tokio::test]
async fn a_file_that_has_grown_adds_its_end_and_another_that_begins_alike_is_not_merged_in() {
    let stack = start().await;
    let import = async |texts: &[&str]| {
        let messages: Vec<_> = texts
            .iter()
            .zip(["user", "assistant"].iter().cycle())
            .map(|(text, role)| json!({"role": role, "content": text}))
            .collect();
        fs::write(stack.root().join("a.json"), json!({"id": 1, "messages": messages}).to_string())
            .unwrap();
        output(&mut stack.command(&["import", "openai", "a.json"])).await
    };
    assert!(import(&["Hi", "Hello"]).await.0 && import(&["Hi", "Hello", "Hi", "Again?"]).await.0);
    assert!(import(&["Hi", "Again?"]).await.2.contains("not what was imported as session `1`"));
    assert_eq!(stack.api().await.session("1").texts().await, ["Hi", "Hello", "Hi", "Again?"]);
}

/// Imports a file of this text, and gives its session `s` and what the command printed.
async fn import_text(stack: &Stack, source: &str, text: &str) -> (Chat, String) {
    fs::write(stack.root().join("file.json"), text).unwrap();
    let (succeeded, printed, said) =
        output(&mut stack.command(&["import", source, "file.json"])).await;
    assert!(succeeded, "{printed}{said}");
    (stack.api().await.session("s"), printed + &said)
}

async fn seconds(chat: &Chat) -> Vec<i64> {
    let messages = chat.messages(MessageView::Audit).await;
    messages.iter().map(|message| message.created_at.unwrap().seconds).collect()
}

const MARCH_2024: i64 = 1_709_251_200;

#[tokio::test]
async fn each_message_keeps_its_date_or_takes_its_neighbours() {
    let stack = start().await;
    let file = json!({"id": "s", "messages": [
        {"role": "system", "content": "Be brief."},
        {"role": "user", "content": "q1", "created_at": "2024-03-01T02:00:00+02:00"},
        {"role": "assistant", "content": "a1", "timestamp": MARCH_2024 + 1},
        {"role": "user", "content": "q2", "Timestamp": (MARCH_2024 + 2) * 1000},
        {"role": "assistant", "content": "a2", "created_at": null},
        {"role": "user", "content": "q3", "created_at": "2024-03-01 00:00:03"},
    ]});
    let (chat, _) = import_text(&stack, "openai", &file.to_string()).await;
    assert_eq!(seconds(&chat).await, [0, 0, 1, 2, 2, 3].map(|after| MARCH_2024 + after));
    let Session { created_at, updated_at, .. } = chat.get().await;
    assert_eq!(
        [created_at, updated_at].map(|time| time.unwrap().seconds),
        [MARCH_2024, MARCH_2024 + 3]
    );
}

#[tokio::test]
async fn a_date_that_cannot_be_read_is_reported_and_its_message_kept() {
    let stack = start().await;
    let message = json!({"role": "user", "content": "q", "timestamp": "01/02/2024"});
    let file = json!({"id": "s", "created_at": MARCH_2024, "messages": [message]});
    let (chat, report) = import_text(&stack, "openai", &file.to_string()).await;
    assert!(report.contains("message 1") && report.contains("01/02/2024"), "{report}");
    assert_eq!(seconds(&chat).await, [MARCH_2024]);
}

#[tokio::test]
async fn an_address_from_an_old_import_does_not_replace_the_current_one() {
    let stack = start().await;
    let (now, _) = taught(&stack, "now", "I live in Porto.").await;
    let said = json!({"role": "user", "content": "I live in Ghent.", "created_at": "2024-03-01"});
    let file = json!({"id": "s", "messages": [said, {"role": "assistant", "content": "Noted."}]});
    let (old, _) = import_text(&stack, "openai", &file.to_string()).await;
    let id = &now.api.memories().await[0].memory_id;
    review(&stack, &old, [Reply::replace(id, "I live in Ghent.", "I live in Ghent.")]).await;
    assert_eq!(now.api.memory_texts().await, ["I live in Porto."]);

    let new = now.api.import("new", &["I live in Ghent.", "Noted."]).await;
    review(&stack, &new, [Reply::replace(id, "I live in Ghent.", "I live in Ghent.")]).await;
    assert_eq!(now.api.memory_texts().await, ["I live in Ghent."]);
}

#[tokio::test]
async fn half_an_emoji_costs_no_message_in_any_format() {
    let messages = r#""messages": [{"role": "user", "content": "cut \ud83d"}]"#;
    for (source, text) in [
        ("openai", format!("{{\n\"id\": \"s\", {messages}}}")),
        ("openai", format!("{{\"id\": \"s\", {messages}}}\n{{\"id\": \"t\", {messages}}}")),
        ("hermes", format!("{{\"id\": \"s\", {messages}}}")),
        (
            "afterword",
            r#"{"session_id": "s", "extras": {"row_count": 1}, "messages": [{"role": "ROLE_USER", "text": "cut \ud83d"}]}"#.into(),
        ),
    ] {
        let stack = start().await;
        let (chat, _) = import_text(&stack, source, &text).await;
        assert_eq!(chat.texts().await, ["cut \u{fffd}"], "{text}");
    }
}

#[tokio::test]
async fn a_session_that_was_to_be_forgotten_is_not_imported_again() {
    let stack = start().await;
    let (api, import) = (stack.api().await, ["import", "openai", "chat.json"]);
    fs::write(stack.root().join("chat.json"), json!(messages()).to_string()).unwrap();
    run(&stack, &import).await;
    let chat = api.session(&contents(&api).await[0].0);
    call!(chat, delete_session, DeleteSessionRequest { forget: true }).unwrap();
    run(&stack, &import).await;
    assert_eq!(contents(&api).await, []);
}

#[tokio::test]
async fn a_forgotten_session_is_known_again_in_a_file_of_another_name() {
    let stack = start().await;
    let api = stack.api().await;
    let said = json!([{"role": "user", "content": "I keep bees"}, {"role": "assistant", "content": "Good."}]);
    for name in ["chat.json", "renamed.json"] {
        fs::write(stack.root().join(name), said.to_string()).unwrap();
    }
    run(&stack, &["import", "openai", "chat.json"]).await;
    let chat = api.session(&contents(&api).await[0].0);
    call!(chat, delete_session, DeleteSessionRequest { forget: true }).unwrap();
    run(&stack, &["import", "openai", "renamed.json"]).await;
    assert_eq!(contents(&api).await, []);
}

#[tokio::test]
async fn one_exchange_in_common_with_a_forgotten_session_refuses_no_other() {
    let stack = start().await;
    let api = stack.api().await;
    let thanks = ["Thank you very much", "You are welcome!"];
    let chat = api.import("s", &[["I keep bees", "Good."], thanks].concat()).await;
    call!(chat, delete_session, DeleteSessionRequest { forget: true }).unwrap();
    let roles = ["user", "assistant"].into_iter().cycle();
    let said = roles.zip([["I keep hens", "Good."], thanks].concat());
    let said = Vec::from_iter(said.map(|(role, text)| json!({"role": role, "content": text})));
    fs::write(stack.root().join("chat.json"), json!(said).to_string()).unwrap();
    run(&stack, &["import", "openai", "chat.json"]).await;
    assert!(api.recall("hens").await.contains(&"I keep hens".to_owned()));
}

#[tokio::test]
async fn a_forgotten_exchange_is_known_after_an_imports_first_batch() {
    let stack = start().await;
    let (api, told) = (stack.api().await, ["I keep bees", "Good."]);
    let chat = api.import("s", &[["I keep hens", "Good."], told].concat()).await;
    call!(chat, delete_session, DeleteSessionRequest { forget: true }).unwrap();
    let said = ["user", "assistant"]
        .into_iter()
        .cycle()
        .zip(["q", "a"].repeat(2500).into_iter().chain(told));
    let said = Vec::from_iter(said.map(|(role, text)| json!({"role": role, "content": text})));
    fs::write(stack.root().join("chat.json"), json!(said).to_string()).unwrap();
    assert!(run(&stack, &["import", "openai", "chat.json"]).await.contains("5002 messages"));
    assert!(!api.recall("bees").await.concat().contains("bees"));
}
