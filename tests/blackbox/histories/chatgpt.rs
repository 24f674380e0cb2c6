//! `afterword import chatgpt`.

use std::io::{Cursor, Write};

use zip::{CompressionMethod, ZipWriter, write::SimpleFileOptions};

use super::*;

fn said(role: &str, text: &str) -> Value {
    json!({"author": {"role": role}, "content": {"content_type": "text", "parts": [text]}})
}

/// Each node is its id, its parent's and its message. None has `children`.
fn tree(id: &str, current: &str, nodes: &[(&str, &str, Value)]) -> Value {
    let mut mapping = json!({"root": {"message": null, "parent": null}});
    for (id, parent, message) in nodes {
        mapping[*id] = json!({"parent": parent, "message": message});
    }
    json!({"id": id, "title": "Bees", "create_time": LONG_AGO, "current_node": current, "mapping": mapping})
}

/// The user and the assistant by turns.
pub(super) fn plain(id: &str, texts: &[&str]) -> Value {
    let ids = Vec::from_iter(
        ["root".to_owned()].into_iter().chain((0..texts.len()).map(|n| format!("n{n}"))),
    );
    let node = |(n, text): (usize, &&str)| {
        (&*ids[n + 1], &*ids[n], said(["user", "assistant"][n % 2], text))
    };
    tree(id, &ids[texts.len()], &Vec::from_iter(texts.iter().enumerate().map(node)))
}

fn zip(files: &[(&str, &[u8])]) -> Vec<u8> {
    let mut zip = ZipWriter::new(Cursor::new(Vec::new()));
    for (name, data) in files {
        let options = SimpleFileOptions::default().compression_method(CompressionMethod::Deflated);
        zip.start_file(*name, options).unwrap();
        zip.write_all(data).unwrap();
    }
    zip.finish().unwrap().into_inner()
}

async fn import_one(stack: &Stack, conversation: Value) -> String {
    save(stack, "conversations.json", json!([conversation]).to_string());
    import(stack, &["chatgpt", "conversations.json"]).await
}

#[tokio::test]
async fn shards_and_their_images_come_from_the_zip_or_its_folder() {
    let stack = start().await;
    let parts = json!([{"content_type": "image_asset_pointer", "asset_pointer": "sediment://file_AB"}, "What is it?"]);
    let prompt = json!({"author": {"role": "user"}, "content": {"content_type": "multimodal_text", "parts": parts},
        "metadata": {"attachments": [{"id": "file_AB"}, {"id": "file-CD", "name": "notes.txt"}]}});
    let shards = [plain("one", &["Hi"]), tree("two", "a", &[("a", "root", prompt)])]
        .map(|one| json!([one]).to_string());
    let files: [(&str, &[u8]); 5] = [
        ("export/conversations-000.json", shards[0].as_bytes()),
        ("export/conversations-001.json", shards[1].as_bytes()),
        ("export/shared_conversations.json", b"[{}]"),
        ("export/user-1/file_AB-sanitized.png", PNG),
        ("export/file-CD-notes.txt", b"Notes."),
    ];
    save(&stack, "export.zip", zip(&files));
    files.iter().for_each(|(name, data)| drop(save(&stack, name, data)));
    for (profile, path) in [("zip", "export.zip"), ("folder", "export")] {
        let api = stack.api().await.create_profile(profile).await;
        let said = import(&stack, &["chatgpt", path, "--profile", profile]).await;
        assert!(said.starts_with("Imported 2 sessions, 2 messages"), "{said}");
        assert_eq!(
            rows(&api.session("two")).await,
            ["user [image] | What is it? | [file notes.txt]"]
        );
        let session = api.session("one").get().await;
        assert_eq!((&*session.title, &*session.source), ("Bees", "chatgpt"));
        assert_eq!(
            [session.created_at, session.updated_at].map(|at| at.unwrap().seconds),
            [LONG_AGO; 2]
        );
    }
}

#[tokio::test]
async fn the_branch_that_was_last_seen_is_the_conversation_whatever_the_times_say() {
    let stack = start().await;
    let at = |seconds: i64, mut message: Value| {
        message["create_time"] = json!(LONG_AGO + seconds);
        message
    };
    let nodes = [
        ("q", "root", at(5, said("user", "Hi"))),
        ("seen", "q", at(1, said("assistant", "Seen"))),
        ("newer", "q", at(9, said("assistant", "Left"))),
    ];
    import_one(&stack, tree("c", "seen", &nodes)).await;
    assert_eq!(rows_of(&stack, "c").await, ["user Hi", "-assistant Left", "assistant Seen"]);
}

#[tokio::test]
async fn a_broken_conversation_is_named_and_costs_no_other() {
    let stack = start().await;
    let [first, last] = ["first", "last"].map(|id| plain(id, &["Hi"]));
    save(&stack, "c.json", format!(r#"[{first}, {{"id": "bare"}}, {{"mapping": nope}}, {last}]"#));
    let (succeeded, printed, said) =
        output(&mut stack.command(&["import", "chatgpt", "c.json"])).await;
    assert!(!succeeded && printed.starts_with("Imported 2 sessions"), "{printed}");
    assert!(said.contains("conversation 2: `bare`: it has no `mapping`"), "{said}");
    assert!(said.contains("conversation 3: it is not JSON"), "{said}");
}

#[tokio::test]
async fn thoughts_and_calls_are_kept_and_only_the_prompt_is_evidence() {
    let stack = start().await;
    let of = |role: &str, content: Value| json!({"author": {"role": role}, "content": content});
    let mut call = of("assistant", json!({"content_type": "code", "text": "1 + 1"}));
    call["recipient"] = json!("python");
    let nodes = [
        (
            "a",
            "root",
            of(
                "user",
                json!({"content_type": "user_editable_context", "user_profile": "I fly kites."}),
            ),
        ),
        ("b", "a", said("user", "I keep bees.")),
        (
            "c",
            "b",
            of("assistant", json!({"content_type": "thoughts", "thoughts": [{"content": "Sum."}]})),
        ),
        ("d", "c", of("assistant", json!({"content_type": "reasoning_recap", "content": "2 s"}))),
        ("e", "d", call),
        ("f", "e", of("tool", json!({"content_type": "execution_output", "text": "2"}))),
        ("g", "f", of("assistant", json!({"content_type": "smell"}))),
        (
            "h",
            "g",
            said(
                "assistant",
                "In \u{e200}entity\u{e202}[\"city\", \"Graz\"]\u{e201}.\u{e200}cite\u{e202}turn0\u{e201}",
            ),
        ),
    ];
    let said = import_one(&stack, tree("c", "h", &nodes)).await;
    assert!(said.contains("messages of the unknown kind `smell`: 1"), "{said}");
    assert_eq!(
        rows_of(&stack, "c").await,
        [
            "injected I fly kites.",
            "user I keep bees.",
            r#"assistant (Sum.) | e=python{"input":"1 + 1"}"#,
            "tool e:2",
            "assistant In Graz."
        ]
    );
    assert_eq!(
        learned_from(&stack, "c", &["I fly kites.", "I keep bees."]).await,
        ["I keep bees."]
    );
}

#[tokio::test]
async fn what_is_not_to_be_remembered_is_kept_but_neither_recalled_nor_reviewed() {
    let (stack, mut conversation) = (start().await, plain("c", &["I keep bees.", "Good."]));
    for mark in [true, false] {
        conversation["is_do_not_remember"] = json!(mark);
        import_one(&stack, conversation.clone()).await;
    }
    let chat = stack.api().await.session("c");
    assert_eq!(rows(&chat).await, ["aside I keep bees.", "aside Good."]);
    assert_eq!(chat.api.recall("bees").await, [""; 0]);
    refused(chat.try_refine("").await, Reason::NothingToRefine);
}

#[tokio::test]
async fn a_regenerated_reply_is_followed_and_what_its_prompt_taught_stays() {
    let stack = start().await;
    let mut conversation = plain("c", &["I keep bees.", "First"]);
    import_one(&stack, conversation.clone()).await;
    learned_from(&stack, "c", &["I keep bees."]).await;
    conversation["mapping"]["again"] =
        json!({"parent": "n0", "message": said("assistant", "Second")});
    let chat = stack.api().await.session("c");
    for (current, text) in [("again", "Second"), ("n1", "First"), ("again", "Second")] {
        conversation["current_node"] = json!(current);
        assert!(import_one(&stack, conversation.clone()).await.contains("followed 1 rewind"));
        assert_eq!(chat.texts().await, ["I keep bees.", text]);
    }
    assert!(import_one(&stack, conversation).await.starts_with("Imported 0 sessions, 0 messages"));
    assert_eq!(chat.get().await.message_count, 2);
    assert_eq!(chat.api.memory_texts().await, ["I keep bees."]);
    assert_eq!(chat.undo(1).await.rewound_count, 2);
}

#[tokio::test]
async fn a_rewind_in_the_source_hides_nothing_that_was_said_here() {
    let stack = start().await;
    let mut conversation = plain("c", &["Hi", "Hello"]);
    import_one(&stack, conversation.clone()).await;
    let chat = stack.api().await.session("c");
    chat.say("And here").await;
    conversation["current_node"] = json!("n0");
    save(&stack, "c.json", json!([conversation]).to_string());
    assert!(fail(&stack, &["import", "chatgpt", "c.json"]).await.contains("it has gone back"));
    assert_eq!(chat.texts().await.len(), 4);
}

#[tokio::test]
async fn a_file_that_another_program_saved_again_reads_the_same() {
    let (stack, conversation) = (start().await, plain("c", &["Café \"]}", "Oui"]));
    import_one(&stack, conversation.clone()).await;
    for text in [
        format!("\u{feff}{:#}\n", json!([conversation])).replace('\n', "\r\n"),
        format!("{conversation:#}"),
        format!("{conversation}\n").replace('é', "\\u00e9"),
    ] {
        save(&stack, "again.json", text);
        let said = import(&stack, &["chatgpt", "again.json"]).await;
        assert!(said.contains("0 messages") && said.contains("2 items were there"), "{said}");
    }
}

#[tokio::test]
async fn an_import_that_was_cut_short_goes_on_where_it_stopped() {
    let stack = start().await;
    let text = json!([plain("one", &["Hi"]), plain("two", &["Ho"])]).to_string();
    save(&stack, "c.json", &text[..text.len() - 20]);
    assert!(fail(&stack, &["import", "chatgpt", "c.json"]).await.contains("it is cut off"));
    save(&stack, "c.json", text);
    assert!(
        import(&stack, &["chatgpt", "c.json"]).await.starts_with("Imported 1 session, 1 message")
    );
}

#[tokio::test]
async fn a_zip_that_unpacks_beyond_the_limit_is_refused() {
    let stack = start().await;
    let mut bomb = zip(&[("conversations.json", b"[]")]);
    // The size that the central directory declares.
    let entry = bomb.windows(4).position(|bytes| bytes == b"PK\x01\x02").unwrap();
    bomb[entry + 24..entry + 28].copy_from_slice(&(3_u32 << 30).to_le_bytes());
    save(&stack, "bomb.zip", bomb);
    let said = fail(&stack, &["import", "chatgpt", "bomb.zip"]).await;
    assert!(said.contains("it unpacks to 3072 MiB"), "{said}");
}
