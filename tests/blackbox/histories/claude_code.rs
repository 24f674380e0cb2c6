//! `afterword import claude-code`.

use std::{io::Write, process::Stdio};

use super::*;

const FILE: &str = ".claude/projects/-hive/s.jsonl";

fn row(kind: &str, id: &str, parent: &str, message: Value) -> Value {
    let parent = Some(parent).filter(|parent| !parent.is_empty());
    json!({"type": kind, "uuid": id, "parentUuid": parent, "sessionId": "s", "cwd": "/gone/hive", "timestamp": LONG_AGO, "message": message})
}

pub(super) fn user(id: &str, parent: &str, text: &str) -> Value {
    row("user", id, parent, json!({"role": "user", "content": text}))
}

fn block(id: &str, parent: &str, reply: &str, block: Value) -> Value {
    row("assistant", id, parent, json!({"id": reply, "content": [block]}))
}

fn reply(id: &str, parent: &str, text: &str) -> Value {
    block(id, parent, id, json!({"type": "text", "text": text}))
}

fn call(id: &str, parent: &str) -> Value {
    block(id, parent, "m", json!({"type": "tool_use", "id": id, "name": "Read", "input": {}}))
}

fn result(id: &str, call: &str, text: &str) -> Value {
    row(
        "user",
        id,
        call,
        json!({"content": [{"type": "tool_result", "tool_use_id": call, "content": text}]}),
    )
}

fn with(mut row: Value, field: &str, value: impl Into<Value>) -> Value {
    row[field] = value.into();
    row
}

/// From its usual place.
async fn imported(stack: &Stack, rows: &[Value]) -> Vec<String> {
    save(stack, FILE, lines(rows));
    import(stack, &["claude-code"]).await;
    rows_of(stack, "s").await
}

#[tokio::test]
async fn no_row_that_nobody_typed_is_evidence() {
    let stack = start().await;
    let queued = |mode: &str, text: &str| json!({"type": "queued_command", "commandMode": mode, "prompt": text});
    let source = [
        with(user("a", "", "I grow figs."), "isMeta", true),
        user("b", "a", "<command-name>I grow limes.</command-name>"),
        user("c", "b", "<local-command-stdout>I grow plums.</local-command-stdout>"),
        user(
            "d",
            "c",
            "I keep bees. <user-prompt-submit-hook>I grow pears.</user-prompt-submit-hook>",
        ),
        call("e", "d"),
        result("f", "e", "I grow dates."),
        with(
            row("attachment", "g", "f", Value::Null),
            "attachment",
            queued("task-notification", "I grow kiwis."),
        ),
        with(
            row("attachment", "h", "g", Value::Null),
            "attachment",
            queued("prompt", "I sell honey."),
        ),
        with(user("i", "h", "I grow melons."), "origin", json!({"kind": "peer"})),
        with(user("k", "i", "I grow leeks."), "entrypoint", "sdk-ts"),
        with(user("j", "k", "I grow grapes."), "isCompactSummary", true),
    ];
    assert!(imported(&stack, &source).await.contains(&"steering I sell honey.".to_owned()));
    let planted =
        ["figs", "limes", "plums", "pears", "dates", "kiwis", "melons", "leeks", "grapes"]
            .map(|fruit| format!("I grow {fruit}."));
    let quotes =
        Vec::from_iter(planted.iter().map(String::as_str).chain(["I keep bees.", "I sell honey."]));
    assert_eq!(learned_from(&stack, "s", &quotes).await, ["I keep bees.", "I sell honey."]);
}

#[tokio::test]
async fn the_rows_of_a_reply_are_one_message_with_the_results_of_all_its_calls() {
    let source = [
        user("q", "", "Read"),
        block("t", "q", "m", json!({"type": "thinking", "thinking": "All."})),
        call("x", "t"),
        call("y", "x"),
        result("ry", "y", "Y"),
        call("z", "y"),
        result("rz", "z", "Z"),
        result("rx", "x", "X"),
        reply("end", "rx", "Done."),
    ];
    assert_eq!(
        imported(&start().await, &source).await,
        [
            "user Read",
            "assistant (All.) | x=Read{} | y=Read{} | z=Read{}",
            "tool y:Y",
            "tool z:Z",
            "tool x:X",
            "assistant Done."
        ]
    );
}

#[tokio::test]
async fn a_dead_branch_is_hidden_and_neither_a_compaction_nor_a_missing_parent_loses_the_start() {
    let stack = start().await;
    let boundary = json!({"type": "system", "subtype": "compact_boundary", "uuid": "cut", "parentUuid": null, "logicalParentUuid": "e"});
    let source = [
        user("a", "", "One"),
        reply("b", "a", "1"),
        user("c", "b", "Dead"),
        user("d", "b", "Two"),
        reply("e", "d", "2"),
        boundary,
        with(user("f", "cut", "They counted."), "isCompactSummary", true),
        user("g", "lost", "Three"),
        reply("h", "g", "3"),
        json!({"type": "summary", "summary": "Counting", "leafUuid": "h"}),
    ];
    // The compaction comes with a later import.
    imported(&stack, &source[..5]).await;
    assert_eq!(
        imported(&stack, &source).await,
        [
            "user One",
            "assistant 1",
            "-user Dead",
            "user Two",
            "assistant 2",
            "aside They counted.",
            "user Three",
            "assistant 3"
        ]
    );
    let chat = stack.api().await.session("s");
    let session = chat.get().await;
    assert_eq!((&*session.title, &*session.project), ("Counting", "/gone/hive"));
    assert_eq!(session.updated_at.unwrap().seconds, LONG_AGO);
    chat.say("Four").await;
    let sent = stack.model.last_request().texts().join("\n");
    assert!(
        sent.contains("They counted.") && sent.contains("Three") && !sent.contains("Two"),
        "{sent}"
    );
}

#[tokio::test]
async fn a_subagents_rows_join_no_session() {
    let stack = start().await;
    save(
        &stack,
        ".claude/projects/-hive/s/subagents/agent-1.jsonl",
        lines(&[user("x", "", "I am the parent.")]),
    );
    let source = [user("a", "", "Hi"), with(user("b", "", "So am I."), "isSidechain", true)];
    assert_eq!(imported(&stack, &source).await, ["user Hi"]);
}

#[tokio::test]
async fn a_session_is_of_the_project_that_a_workspace_in_its_folder_has() {
    let stack = start().await;
    save(&stack, "hive/.git/HEAD", "ref: refs/heads/main\n");
    save(
        &stack,
        "hive/.git/config",
        "[remote \"origin\"]\n\turl = git@forge.example:ada/bees.git\n",
    );
    let folder = stack.root().join("hive/a/worktree/that/is/gone").display().to_string();
    imported(&stack, &[with(user("a", "", "Hi"), "cwd", folder)]).await;
    assert_eq!(stack.api().await.session("s").get().await.project, "ada/bees");
}

#[tokio::test]
async fn following_keeps_in_step_through_a_half_written_line_and_a_rewind() {
    let stack = start().await;
    let second = user("c", "b", "I keep wasps.").to_string();
    let (start, end) = second.split_at(40);
    let path = save(&stack, FILE, lines(&[user("a", "", "Hi"), reply("b", "a", "Hello")]) + start);
    let mut command = stack.command(&["import", "claude-code", "--follow"]);
    let mut follower = command.stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap();
    let (api, mut file) =
        (stack.api().await, fs::File::options().append(true).open(&path).unwrap());
    let until = async |wanted: &[&str]| {
        let request = request!(ListMessagesRequest { session_id: "s" });
        eventually("the import", async || {
            let messages = api.client.call(request.clone()).await.ok()?.messages;
            messages.iter().map(|message| &message.text).eq(wanted).then_some(())
        })
        .await;
    };
    until(&["Hi", "Hello"]).await;
    writeln!(file, "{end}").unwrap();
    until(&["Hi", "Hello", "I keep wasps."]).await;
    learned_from(&stack, "s", &["I keep wasps."]).await;
    writeln!(file, "{}", user("d", "b", "I keep bees.")).unwrap();
    let written = fs::read(&path).unwrap();
    until(&["Hi", "Hello", "I keep bees."]).await;
    assert_eq!(api.memory_texts().await, [""; 0]);

    let id = rustix::process::Pid::from_raw(follower.id().unwrap().try_into().unwrap()).unwrap();
    rustix::process::kill_process(id, Signal::INT).unwrap();
    assert!(soon("its end", follower.wait()).await.unwrap().success());
    assert_eq!(fs::read(&path).unwrap(), written);
}

#[tokio::test]
async fn another_programs_file_in_its_folder_does_not_matter() {
    let stack = start().await;
    save(&stack, ".claude/plugins/cases.jsonl", lines(&[json!({"messages": []})]));
    assert_eq!(imported(&stack, &[user("a", "", "Hi")]).await, ["user Hi"]);
}

#[tokio::test]
async fn a_turn_that_was_undone_here_stays_so_when_its_reply_grows() {
    let stack = start().await;
    let more = block("c", "b", "b", json!({"type": "text", "text": "More"}));
    let source = [user("a", "", "Hi"), reply("b", "a", "Hello"), more, user("d", "c", "Next")];
    imported(&stack, &source[..2]).await;
    let chat = stack.api().await.session("s");
    chat.undo(1).await;
    imported(&stack, &source).await;
    assert_eq!(chat.texts().await, ["Next"]);
}

#[tokio::test]
async fn a_deleted_session_is_imported_again_unless_it_was_to_be_forgotten() {
    let stack = start().await;
    let chat = stack.api().await.session("s");
    for forget in [false, true] {
        assert_eq!(imported(&stack, &[user("a", "", "Hi")]).await, ["user Hi"]);
        call!(chat, delete_session, DeleteSessionRequest { forget: forget }).unwrap();
    }
    assert!(import(&stack, &["claude-code"]).await.contains("deleted here to be forgotten: 1"));
    refused(call!(chat, get_session, GetSessionRequest {}), Reason::SessionNotFound);
}
