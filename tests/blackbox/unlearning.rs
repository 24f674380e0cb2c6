//! What is learned stands as long as an active copy of its evidence does.

use crate::prelude::*;

#[tokio::test]
async fn an_undo_takes_a_memory_out_of_a_later_sessions_next_request_and_redo_puts_it_back() {
    let mut stack = start().await;
    let (source, changeset_id) = taught(&stack, "source", "I keep bees").await;
    let later = stack.chat("later").await;
    later.say("one").await;
    let before = stack.model.last_request();
    assert!(before.system().contains("I keep bees"));

    let undo = async || call!(source, undo, UndoRequest { request_id: "u" }).unwrap();
    assert_eq!(undo().await.withdrawn_changeset_ids, [&*changeset_id]);
    assert_eq!(undo().await.withdrawn_changeset_ids, [&*changeset_id]);
    assert_eq!(source.api.outcomes(&changeset_id).await[0].0, EditOutcome::Withdrawn);
    later.say("two").await;
    assert!(
        !stack.model.last_request().raw.contains("bees") && source.api.memories().await.is_empty()
    );

    source.exec("/redo").await.unwrap();
    later.say("three").await;
    assert!(stack.model.last_request().extends(&before));
    source.undo(1).await;
    stack.crash_and_restart().await;
    assert!(stack.api().await.memories().await.is_empty());
}

#[tokio::test]
async fn undoing_a_correction_brings_back_what_it_replaced_and_leaves_earlier_turns_learning() {
    let stack = start().await;
    let (chat, _) = taught(&stack, "s", "I live in Oslo").await;
    let id = chat.api.memories().await.remove(0).memory_id;
    stack.model.script([
        Reply::replace(&id, "Lives in Bergen.", "I live in Bergen"),
        Reply::text("Noted."),
    ]);
    chat.say("I live in Bergen now").await;
    assert_eq!(chat.api.memory_texts().await, ["Lives in Bergen."]);
    assert!(chat.exec("/undo").await.unwrap().output.contains("withdrawn"));
    assert_eq!(chat.api.memory_texts().await, ["I live in Oslo"]);
}

#[tokio::test]
async fn an_edit_withdraws_the_prompts_learning_and_a_retry_only_that_of_the_calls_that_it_hides() {
    let stack = start().await;
    let chat = stack.api().await.import("s", &["I keep bees. Publish the site."]).await;
    chat.try_import(tool_use("make publish", "ok").into(), true).await.unwrap();
    let calls = [
        Reply::remember("Keeps bees.", "I keep bees"),
        Reply::write_skill("create", "publish", "Run make publish.", "make publish"),
    ];
    review(&stack, &chat, calls).await;
    assert_eq!(chat.api.skill("publish").await.evidence[0].role(), Role::Assistant);

    chat.finish(&chat.exec("/retry").await.unwrap().run_id).await;
    let system = stack.model.last_request().system().to_owned();
    assert!(
        system.contains("Keeps bees.")
            && !system.contains("publish")
            && chat.api.skills().await.is_empty()
    );
    chat.finish(&chat.try_edit(&chat.ids().await[0], "Hello").await.unwrap().run_id).await;
    assert!(!stack.model.last_request().raw.contains("bees"));
}

#[tokio::test]
async fn a_compaction_and_a_reset_unlearn_nothing() {
    let stack = start().await;
    let (chat, _) = taught(&stack, "s", "I keep bees").await;
    chat.say("more").await;
    chat.finish(&chat.start_compaction("").await).await;
    chat.exec("/reset").await.unwrap();
    chat.say("anew").await;
    assert!(stack.model.last_request().system().contains("I keep bees"));
}

#[tokio::test]
async fn a_memory_stands_until_its_words_are_undone_in_every_fork_and_every_session_that_said_them()
{
    let stack = start().await;
    let original = stack
        .api()
        .await
        .import("s", &["I keep bees", "Oh.", "As I said, I keep bees", "Yes."])
        .await;
    let early = original.fork("").await;
    review(&stack, &early, [Reply::remember("Keeps bees.", "I keep bees")]).await;
    let late = early.fork("").await;
    let other = late.api.import("other", &["I keep bees", "Noted."]).await;
    review(&stack, &other, [Reply::remember("Keeps bees.", "I keep bees")]).await;

    for (chat, turns) in [(&early, 2), (&original, 2), (&other, 1), (&late, 1)] {
        assert!(chat.undo(turns).await.withdrawn_changeset_ids.is_empty());
        assert_eq!(chat.api.memory_texts().await, ["Keeps bees."]);
    }
    assert_eq!(late.undo(1).await.withdrawn_changeset_ids.len(), 1);
    assert!(late.api.memories().await.is_empty());
    other.exec("/redo").await.unwrap();
    assert_eq!(other.api.memories().await[0].evidence[0].session_id, "other");
}

#[tokio::test]
async fn two_forks_that_undo_at_once_withdraw_it_and_exactly_one_is_told() {
    let stack = start().await;
    for round in 0..5 {
        let (one, _) = taught(&stack, &round.to_string(), &format!("I own {round} hats")).await;
        let two = one.fork("").await;
        let (first, second) = tokio::join!(one.undo(1), two.undo(1));
        assert_eq!(first.withdrawn_changeset_ids.len() + second.withdrawn_changeset_ids.len(), 1);
        assert!(one.api.memories().await.is_empty());
    }
}

#[tokio::test]
async fn deleting_a_session_with_forget_erases_what_it_alone_taught() {
    let stack = start().await;
    let (kept, _) = taught(&stack, "kept", "I live in Oslo").await;
    let (api, id) = (&kept.api, kept.api.memories().await.remove(0).memory_id);
    let chat =
        api.import("s", &["I live in Zyxwvu. I keep qwertzu. To feed them, stir qwertzu."]).await;
    let file = json!({"action": "write_file", "name": "feed", "path": "a.md", "content": "stir qwertzu", "evidence": "stir qwertzu"});
    let calls = [
        Reply::replace(&id, "Lives in Zyxwvu.", "I live in Zyxwvu"),
        Reply::write_skill("create", "feed", "Stir qwertzu.", "stir qwertzu"),
        Reply::call("skill_manage", &file),
        Reply::remember("Sells qwertzu in Paris.", "I keep qwertzu"),
        Reply::remember("Eats qwertzu.", "never said"),
    ];
    let summary = review(&stack, &chat, calls).await.text;
    assert_eq!(api.skill("feed").await.files.len(), 1, "{summary}");

    call!(chat, delete_session, DeleteSessionRequest { forget: true }).unwrap();
    assert_eq!(api.memory_texts().await, ["I live in Oslo"]);
    assert_eq!((api.skills().await.len(), api.changesets().await.len()), (0, 1));
    assert!(!stack.stores("Zyxwvu").await && !stack.stores("qwertzu").await);
}

#[tokio::test]
async fn deleting_a_session_moves_its_evidence_to_a_fork_and_never_revives_what_was_withdrawn() {
    let stack = start().await;
    let (chat, _) = taught(&stack, "s", "I keep bees").await;
    let fork = chat.fork("").await;
    stack.model.script([Reply::remember("Uses vim.", "I use vim"), Reply::text("Noted.")]);
    chat.say("I use vim").await;
    chat.undo(1).await;
    call!(chat, delete_session, DeleteSessionRequest {}).unwrap();

    let memories = fork.api.memories().await;
    let evidence = &memories[0].evidence[0];
    assert_eq!(
        (memories.len(), &evidence.session_id, &evidence.message_id),
        (1, &fork.id, &fork.ids().await[0])
    );
    assert!(!stack.stores("use vim").await);
    fork.undo(1).await;
    assert!(fork.api.memories().await.is_empty());
}

#[tokio::test]
async fn deleting_the_last_fork_of_what_was_undone_withdraws_it() {
    let stack = start().await;
    let (chat, _) = taught(&stack, "s", "I keep bees").await;
    let fork = chat.fork("").await;
    chat.undo(1).await;
    call!(fork, delete_session, DeleteSessionRequest {}).unwrap();
    assert!(chat.api.memories().await.is_empty());
    chat.exec("/redo").await.unwrap();
    assert_eq!(chat.api.memories().await[0].evidence[0].session_id, "s");
}
