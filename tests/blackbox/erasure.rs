//! What is erased is nowhere: not in an answer, not in a model's request, and not in the store's bytes.

use std::fs;

use sqlx::{Connection, Executor};

use crate::prelude::*;

async fn turn(stack: &Stack, chat: &Chat, prompt: &str, calls: impl IntoIterator<Item = Reply>) {
    stack.model.script(calls.into_iter().chain([Reply::text("Done.")]));
    chat.say(prompt).await;
}

async fn delete(chat: &Chat, forget: bool) {
    call!(chat, delete_session, DeleteSessionRequest { forget: forget }).unwrap();
}

#[tokio::test]
async fn erasing_the_session_that_removed_a_memory_does_not_bring_it_back() {
    let stack = start().await;
    let (first, _) = taught(&stack, "first", "I live in Oslo").await;
    let id = first.api.memories().await.remove(0).memory_id;
    let second = stack.chat("second").await;
    let remove = json!({"action": "remove", "id": id, "evidence": "forget that I live in Oslo"});
    turn(&stack, &second, "Please forget that I live in Oslo", [Reply::call("memory", &remove)])
        .await;
    assert!(first.api.memories().await.is_empty());

    delete(&first, false).await;
    delete(&second, true).await;
    stack.chat("third").await.say("Hello").await;
    assert!(first.api.memories().await.is_empty());
    assert!(!stack.model.last_request().raw.contains("Oslo"));
}

#[tokio::test]
async fn a_forgotten_skill_leaves_other_sessions_summaries_refusals_results_and_patches() {
    let stack = start().await;
    let api = stack.api().await;
    api.put_skill("release", "Tag the commit.\n", Author::Agent).await;
    let patch = async |chat: &Chat, body: &str, said: &str| {
        let calls = [
            Reply::view_skill("release"),
            Reply::write_skill("patch", "release", body, said),
            Reply::remember("Must ask zyxwvu first.", "never said"),
        ];
        review(&stack, chat, calls).await
    };
    let source = api.import("source", &["On a release, ask zyxwvu first"]).await;
    patch(&source, "Tag the commit.\nAsk zyxwvu first.\n", "ask zyxwvu first").await;
    let reader = stack.chat("reader").await;
    let search = Reply::call("session_search", &json!({"query": "release"}));
    turn(&stack, &reader, "How do I ship?", [Reply::view_skill("release"), search]).await;
    assert!(reader.results().await.iter().all(|result| result.text.contains("zyxwvu")));
    let later = api.import("later", &["Then sign the archive"]).await;
    let body = "Tag the commit.\nAsk zyxwvu first.\nSign the archive.\n";
    patch(&later, body, "sign the archive").await;
    assert_eq!(api.skill("release").await.body, body);

    delete(&source, true).await;
    assert_eq!(api.skill("release").await.body, "Tag the commit.\nSign the archive.\n");
    reader.say("Again").await;
    assert!(!stack.model.last_request().raw.contains("zyxwvu"));
    assert!(!stack.stores("zyxwvu").await);
}

#[tokio::test]
async fn a_memory_can_be_erased_after_its_session_and_itself_were_deleted() {
    let stack = start().await;
    let (chat, _) = taught(&stack, "s", "I keep qwertzu").await;
    let id = chat.api.memories().await.remove(0).memory_id;
    delete(&chat, false).await;
    run(&stack, &["memory", "delete", &id]).await;
    assert!(stack.stores("qwertzu").await);

    assert_eq!(
        run(&stack, &["memory", "delete", "--erase", &id]).await,
        format!("Erased memory {id}\n")
    );
    assert!(chat.api.changesets().await.is_empty());
    assert!(!stack.stores("qwertzu").await);
    let again = know!(chat.api, delete_memory, DeleteMemoryRequest { memory_id: id, erase: true });
    refused(again, Reason::MemoryNotFound);
}

#[tokio::test]
async fn an_erased_skill_takes_its_files_and_its_receipt_along() {
    let stack = start().await;
    let api = stack.api().await;
    let file = request!(SkillFile { path: "a.md", data: "stir qwertzu" });
    let skill = request!(Skill {
        name: "feed",
        description: "Feeds zyxwvu.",
        body: "Stir.",
        files: [file]
    });
    let put =
        async || know!(api, put_skill, PutSkillRequest { skill: skill.clone(), request_id: "r" });
    put().await.unwrap();

    let stale = know!(
        api,
        delete_skill,
        DeleteSkillRequest { name: "feed", erase: true, expected_version: 7 }
    );
    refused(stale, Reason::KnowledgeConflict);
    assert_eq!(run(&stack, &["skills", "delete", "--erase", "feed"]).await, "Erased skill feed\n");
    assert!(put().await.unwrap_err().message().contains("erased"));
    assert!(!stack.stores("qwertzu").await && !stack.stores("zyxwvu").await);
}

#[tokio::test]
async fn an_erased_memory_is_learned_again_only_if_it_is_said_again() {
    let stack = start().await;
    let (chat, _) = taught(&stack, "s", "I keep bees").await;
    let id = chat.api.memories().await.remove(0).memory_id;
    let (first, chat) = (&chat, chat.api.import("unreviewed", &["I keep bees"]).await);
    delete(first, false).await;
    know!(chat.api, delete_memory, DeleteMemoryRequest { memory_id: id, erase: true }).unwrap();

    review(&stack, &chat, [Reply::remember("Keeps bees.", "I keep bees")]).await;
    assert!(chat.api.memories().await.is_empty());
    turn(&stack, &chat, "I keep bees", [Reply::remember("Keeps bees.", "I keep bees")]).await;
    assert_eq!(chat.api.memory_texts().await, ["Keeps bees."]);
}

#[tokio::test]
async fn a_review_in_progress_does_not_bring_back_what_it_read_of_an_erased_skill() {
    let stack = start().await;
    let chat = stack.api().await.import("s", &["Then sign the archive"]).await;
    chat.api.put_skill("release", "Ask zyxwvu first.\n", Author::Agent).await;
    let patch = Reply::write_skill(
        "patch",
        "release",
        "Ask zyxwvu first.\nSign the archive.\n",
        "sign the archive",
    );
    stack.model.script([Reply::view_skill("release"), patch]);
    let (run_id, gate) = stalled_review(&stack, &chat, "").await;

    know!(chat.api, delete_skill, DeleteSkillRequest { name: "release", erase: true }).unwrap();
    gate.open();
    chat.finish(&run_id).await;
    assert!(chat.api.skills().await.is_empty() && chat.api.changesets().await.is_empty());
}

#[tokio::test]
async fn an_erasure_that_a_crash_cut_short_is_finished_at_the_next_start() {
    let mut stack = setup().set("database_url", "").start().await;
    let chat = stack.api().await.import("s", &["I keep qwertzu", "Noted."]).await;
    let path = stack.data_dir().join("profiles/default.db");
    // It keeps the purge from finishing.
    let mut reader =
        sqlx::SqliteConnection::connect(&format!("sqlite:{}", path.display())).await.unwrap();
    reader.execute("BEGIN; SELECT COUNT(*) FROM messages").await.unwrap();
    delete(&chat, true).await;
    stack.session_node().kill().await;
    reader.close().await.unwrap();

    // As SQLite does now and then when it moves a row, leave a copy before the rows of a table's page.
    let mut file = fs::read(&path).unwrap();
    let page_bytes = usize::from(u16::from_be_bytes([file[16], file[17]]));
    let is_roomy_leaf = |page: &&mut [u8]| page[0] == 0x0D && page[100..200] == [0; 100];
    let page = file.chunks_mut(page_bytes).find(is_roomy_leaf).unwrap();
    page[150..157].copy_from_slice(b"qwertzu");
    fs::write(&path, file).unwrap();

    stack.crash_and_restart().await;
    let is_gone = || !fs::read(&path).unwrap().windows(7).any(|bytes| bytes == b"qwertzu");
    eventually("the purge", async || is_gone().then_some(())).await;
    let check = output(stack.command(&["check"]).env_remove("AFTERWORD_DATABASE_URL")).await;
    assert!(check.0, "{}", check.2);
}

#[tokio::test]
async fn the_tries_that_came_before_a_memory_are_erased_with_it() {
    let stack = start().await;
    let chat = stack.api().await.import("s", &["Look it up"]).await;
    chat.try_import(tool_use("look", "The sky is blue").into(), true).await.unwrap();
    let tries = ["never said", "The sky is blue", "I keep qwertzu"]
        .map(|quote| Reply::remember("Keeps QWERTZU.", quote));
    turn(&stack, &chat, "I keep qwertzu", tries).await;
    let id = chat.api.memories().await.remove(0).memory_id;
    assert_eq!(chat.api.changesets().await.len(), 2, "one waits for approval");

    know!(chat.api, delete_memory, DeleteMemoryRequest { memory_id: id, erase: true }).unwrap();
    assert!(!stack.stores("QWERTZU").await);
}

#[tokio::test]
async fn deleting_a_session_without_forget_leaves_later_patches_of_what_it_undid() {
    let stack = start().await;
    let first = stack.api().await.import("first", &["To release, tag the commit"]).await;
    review(
        &stack,
        &first,
        [Reply::write_skill("create", "release", "Tag the commit.\n", "tag the commit")],
    )
    .await;
    let (second, body) = (
        first.api.import("second", &["Then sign the archive"]).await,
        "Tag the commit.\nSign the archive.\n",
    );
    review(
        &stack,
        &second,
        [
            Reply::view_skill("release"),
            Reply::write_skill("patch", "release", body, "sign the archive"),
        ],
    )
    .await;
    first.undo(1).await;

    delete(&first, false).await;
    assert_eq!(first.api.skill("release").await.body, body);
}

#[tokio::test]
async fn a_removals_summary_loses_what_a_forgotten_session_had_taught() {
    let stack = start().await;
    let (first, _) = taught(&stack, "first", "I keep qwertzu").await;
    let (api, id) = (&first.api, first.api.memories().await.remove(0).memory_id);
    let second = api.import("second", &["I keep goats"]).await;
    review(&stack, &second, [Reply::replace(&id, "I keep qwertzu and goats", "I keep goats")])
        .await;
    let third = api.import("third", &["I sold the goats"]).await;
    let remove = json!({"action": "remove", "id": id, "evidence": "I sold the goats"});
    assert!(
        review(&stack, &third, [Reply::call("memory", &remove)])
            .await
            .text
            .contains("Removed: I keep qwertzu")
    );

    delete(&first, true).await;
    assert!(!stack.stores("qwertzu").await);
}

#[tokio::test]
async fn a_turn_in_progress_does_not_store_what_it_read_of_the_users_own_erased_memory() {
    let stack = start().await;
    let (chat, gate) = (stack.chat("s").await, Gate::default());
    let memory = chat.api.put_memory("My dentist is Qwertzu.").await;
    stack.model.script([Reply::remember(&memory.content, "Who is my dentist?").wait(&gate)]);
    let run_id = chat.submit("Who is my dentist?").await;
    gate.reached().await;
    know!(
        chat.api,
        delete_memory,
        DeleteMemoryRequest { memory_id: memory.memory_id, erase: true }
    )
    .unwrap();
    gate.open();
    chat.finish(&run_id).await;
    assert!(chat.api.changesets().await.is_empty());
}

#[tokio::test]
async fn another_memorys_quote_of_the_same_sentence_loses_the_erased_words() {
    let stack = start().await;
    let said = "I take Qwertzu daily and I play chess";
    let chat = stack.api().await.import("s", &[said]).await;
    review(
        &stack,
        &chat,
        ["I take Qwertzu daily", "I play chess"].map(|fact| Reply::remember(fact, said)),
    )
    .await;
    run(&stack, &["memory", "delete", "--erase", &chat.api.memories().await[0].memory_id]).await;
    assert_eq!(chat.api.memories().await[0].evidence[0].quote, "I … … … and I play chess");
}

#[tokio::test]
async fn importing_a_home_again_does_not_bring_back_what_was_erased() {
    let stack = start().await;
    let (api, home) = (stack.api().await, stack.root().join("home"));
    for (path, text) in [
        ("memories/MEMORY.md", "Keeps qwertzu."),
        ("skills/feed/SKILL.md", "---\nname: feed\ndescription: Feeds qwertzu.\n---\nStir."),
    ] {
        fs::create_dir_all(home.join(path).parent().unwrap()).unwrap();
        fs::write(home.join(path), text).unwrap();
    }
    run(&stack, &["import", "hermes", "home"]).await;
    run(&stack, &["memory", "delete", "--erase", &api.memories().await[0].memory_id]).await;
    run(&stack, &["skills", "delete", "--erase", "feed"]).await;
    run(&stack, &["import", "hermes", "home"]).await;
    assert!(!stack.stores("qwertzu").await);
}
