//! Reviews that nobody asks for: from stored counters, and only of what is new.

use crate::prelude::*;

/// Waits for the session's nth review, and gives the messages that its last request showed.
async fn nth_review(stack: &Stack, chat: &Chat, nth: usize) -> Vec<String> {
    let run = eventually("a review", async || reviews(chat).await.into_iter().nth(nth)).await;
    assert!(chat.finish(&run.run_id).await.automatic);
    let request =
        stack.model.requests().into_iter().rfind(|request| request.is_for_review()).unwrap();
    request.texts().split_last().unwrap().1.iter().map(|&text| text.to_owned()).collect()
}

/// Oldest first.
async fn reviews(chat: &Chat) -> Vec<Run> {
    let runs = call!(chat, list_runs, ListRunsRequest {}).unwrap().runs;
    runs.into_iter().rev().filter(|run| run.kind() == RunKind::Review).collect()
}

#[tokio::test]
async fn every_tenth_turn_counted_across_a_restart_starts_a_review_of_what_is_new() {
    // An empty variable leaves the default.
    let mut stack = setup().set("learning.review_every_turns", "").start().await;
    conversation(&stack, 9).await;
    stack.crash_and_restart().await;
    let chat = stack.api().await.session("s");
    assert!(reviews(&chat).await.is_empty() && chat.get().await.unreviewed);
    stack.model.script([Reply::text("a10"), Reply::remember("Keeps bees.", "I keep bees")]);
    chat.say("I keep bees").await;
    let tenth = stack.model.request(9).await;
    assert_eq!(nth_review(&stack, &chat, 0).await.len(), 20);
    assert!(chat.api.memory_texts().await == ["Keeps bees."] && !chat.get().await.unreviewed);

    for turn in 11..=20 {
        chat.say(&format!("q{turn}")).await;
    }
    let shown = nth_review(&stack, &chat, 1).await;
    assert_eq!((shown.len(), &*shown[0]), (20, "q11"));
    assert!(stack.model.request(12).await.extends(&tenth), "the conversation keeps its prompt");
    chat.refine("").await;
    assert_eq!(stack.model.last_request().texts().len(), 41, "an explicit refine reads it all");
}

#[tokio::test]
async fn tool_steps_start_a_review_when_their_turn_has_ended() {
    let stack = setup().set("learning.review_every_tool_steps", 3).start().await;
    let chat = stack.chat("s").await;
    let step = || Reply::call("a", &json!({})).and_call("b", "{}");
    stack.model.script([step(), step(), Reply::text("One.")]);
    chat.say("first").await;
    assert!(reviews(&chat).await.is_empty());
    stack.model.script([step(), step(), Reply::text("Two.")]);
    chat.say("second").await;
    assert_eq!(nth_review(&stack, &chat, 0).await.last().unwrap(), "Two.");
}

#[tokio::test]
async fn a_quiet_session_is_reviewed_once_even_across_a_restart_and_imported_history_never() {
    let mut stack = setup().set("learning.review_after_quiet_secs", 1).start().await;
    let api = stack.api().await;
    api.import("untouched", &["old words"]).await;
    api.import("s", &["imported", "Oh."]).await.say("live").await;
    stack.crash_and_restart().await;

    let chat = stack.api().await.session("s");
    assert_eq!(nth_review(&stack, &chat, 0).await, ["live", "re: live"]);
    assert!(chat.get().await.unreviewed, "its imported part is left for an explicit refine");
    let other = stack.chat("other").await;
    other.say("later").await;
    nth_review(&stack, &other, 0).await;
    assert_eq!(
        (reviews(&chat).await.len(), reviews(&chat.api.session("untouched")).await.len()),
        (1, 0)
    );
}

#[tokio::test]
async fn an_undo_pulls_the_mark_back_and_neither_a_focus_nor_a_failure_moves_it() {
    let stack = setup().set("learning.review_every_turns", 2).start().await;
    let chat = conversation(&stack, 2).await;
    nth_review(&stack, &chat, 0).await;
    chat.undo(1).await;
    assert!(!chat.get().await.unreviewed);

    chat.say("q3").await;
    chat.refine("food").await;
    stack.model.script([Reply::text("a4"), Reply::status(400, "no")]);
    chat.say("q4").await;
    chat.failure(&reviews(&chat).await[2].run_id).await;
    chat.say("q5").await;
    assert_eq!(reviews(&chat).await.len(), 3, "a failed review waits for its next occasion");
    chat.say("q6").await;
    assert_eq!(nth_review(&stack, &chat, 3).await[..3], ["q3", "re: q3", "q4"]);
}

#[tokio::test]
async fn a_refine_that_joins_an_automatic_review_widens_it_to_the_whole_conversation() {
    let stack = setup().set("learning.review_every_turns", 1).start().await;
    let (chat, gate) = (stack.api().await.import("s", &["imported", "Oh."]).await, Gate::default());
    stack.model.script([Reply::text("a"), Reply::text("Done.").wait(&gate)]);
    chat.say("live").await;
    gate.reached().await;
    let joined = chat.try_refine("").await.unwrap();
    gate.open();

    assert!(joined.joined && !chat.finish(&joined.run_id).await.automatic);
    assert_eq!(stack.model.last_request().texts()[0], "imported");
    assert!(!chat.get().await.unreviewed);
}

#[tokio::test]
async fn with_automatic_review_off_a_refine_without_a_focus_still_runs_every_time() {
    let stack = start().await;
    let chat = conversation(&stack, 12).await;
    assert!(reviews(&chat).await.is_empty());
    chat.say("I keep bees").await;
    assert!(
        review(&stack, &chat, [Reply::remember("Keeps bees.", "I keep bees")])
            .await
            .text
            .starts_with("Made 1 change")
    );
    assert_eq!(review(&stack, &chat, []).await.text, "Nothing to save.");
    stack.model.script([Reply::status(400, "no")]);
    assert_eq!(chat.failure(&chat.start_refine("").await).await.0, "MODEL_REJECTED");
}
