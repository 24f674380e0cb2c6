//! Compaction changes what the model is sent, and nothing else.

use crate::prelude::*;

async fn compact(stack: &Stack, chat: &Chat, summary: &str) {
    stack.model.script([Reply::text(summary)]);
    chat.finish(&chat.start_compaction("").await).await;
}

/// What the next turn sends, with the summary's exchange shortened to the summary.
async fn next_request(stack: &Stack, chat: &Chat) -> Vec<String> {
    chat.say("next").await;
    shortened(&stack.model.last_request().texts())
}

fn shortened(texts: &[&str]) -> Vec<String> {
    let last_line = |text: &&str| text.lines().last().unwrap_or_default().to_owned();
    texts.iter().filter(|text| **text != "Understood.").map(last_line).collect()
}

#[tokio::test]
async fn three_compactions_leave_every_original_under_its_id_and_a_review_sees_them_all() {
    let stack = start().await;
    let chat = conversation(&stack, 4).await;
    for round in 1..=3 {
        let before = chat.messages(MessageView::Display).await;
        compact(&stack, &chat, &format!("Likes kites.\nS{round}")).await;
        assert_eq!(chat.messages(MessageView::Audit).await, before);
        let request = stack.model.last_request();
        assert!(
            request.is_for_summary()
                && (round == 1 || request.last_text().contains(&format!("S{}", round - 1)))
        );
        chat.say(&format!("more{round}")).await;
    }
    let expected = ["S3", "more1", "re: more1", "more2", "re: more2", "more3", "re: more3", "next"];
    assert_eq!(next_request(&stack, &chat).await, expected);
    let context = call!(chat, get_context, GetContextRequest {}).unwrap();
    assert!(
        context
            .compactions
            .iter()
            .map(|c| c.summary.lines().last().unwrap())
            .eq(["S3", "S2", "S1"])
    );
    assert_eq!(
        (context.counts.unwrap().user, context.tokens_used, context.context_window),
        (8, 15, 128_000)
    );
    assert_eq!(chat.get().await.usage.unwrap().compactions.unwrap().requests, 3);

    assert_eq!(chat.search("q1").await, ["q1"]);
    stack.model.script([Reply::remember("Likes kites.", "Likes kites.")]);
    chat.refine("").await;
    assert_eq!(stack.model.last_request().texts()[..16], chat.texts().await);
    assert!(chat.api.memories().await.is_empty());
}

#[tokio::test]
async fn a_compaction_keeps_the_session_running_and_is_told_its_focus() {
    let stack = start().await;
    let chat = conversation(&stack, 3).await;
    let gate = stack.model.stall_after("S");
    let run_id = chat.exec("/compress the file names").await.unwrap().run_id;
    gate.reached().await;
    assert!(stack.model.last_request().system().ends_with("the file names"));
    assert_eq!(chat.get().await.status(), SessionStatus::Running);
    refused(chat.exec("/undo").await, Reason::SessionBusy);

    let queued = chat.submit("q4").await;
    gate.open();
    assert_eq!(chat.finish(&run_id).await.kind(), RunKind::Compaction);
    chat.finish(&queued).await;
    assert_eq!(shortened(&stack.model.last_request().texts()), ["S", "q2", "a2", "q3", "a3", "q4"]);
}

#[tokio::test]
async fn a_summariser_that_fails_says_nothing_or_is_cut_short_changes_nothing() {
    let mut stack = setup().set("models.scripted.retries", 0).start().await;
    let chat = conversation(&stack, 3).await;
    let revision = chat.get().await.revision;
    let half = || Reply::text("Half a summ");
    for reply in [
        Reply::status(500, "down"),
        Reply::text(" \n"),
        half().cut(),
        half().finish_reason("length"),
    ] {
        stack.model.script([reply]);
        chat.failure(&chat.start_compaction("").await).await;
    }
    let gate = stack.model.stall_after("Half a summ");
    let crashed = chat.start_compaction("").await;
    gate.reached().await;
    stack.crash_and_restart().await;

    let chat = stack.api().await.session("s");
    assert_eq!(
        (chat.run(&crashed).await.state(), chat.get().await.revision),
        (RunState::Interrupted, revision)
    );
    assert_eq!(next_request(&stack, &chat).await, ["q1", "a1", "q2", "a2", "q3", "a3", "next"]);
}

#[tokio::test]
async fn retry_and_undo_act_on_the_users_words_and_undoing_into_the_range_voids_the_summary() {
    let stack = start().await;
    let chat = conversation(&stack, 4).await;
    compact(&stack, &chat, "S").await;
    chat.finish(&chat.exec("/retry").await.unwrap().run_id).await;
    assert_eq!(shortened(&stack.model.last_request().texts()), ["S", "q3", "a3", "q4"]);

    assert_eq!(chat.undo(3).await.prefill, "q2");
    chat.exec("/redo").await.unwrap();
    assert_eq!(chat.undo(2).await.prefill, "q3");
    assert_eq!(next_request(&stack, &chat).await, ["S", "next"]);
    assert_eq!(next_request(&stack, &chat.fork("").await).await, ["S", "next", "re: next", "next"]);
    chat.undo(2).await;
    assert_eq!(next_request(&stack, &chat).await, ["q1", "a1", "next"]);
}

#[tokio::test]
async fn there_is_nothing_to_compact_in_a_single_turn() {
    let stack = start().await;
    let chat = conversation(&stack, 1).await;
    assert!(
        chat.finish(&chat.start_compaction("").await).await.text.starts_with("Nothing to compact")
    );
    assert_eq!(stack.model.requests().len(), 1);
}

#[tokio::test]
async fn a_long_conversation_is_compacted_by_itself_and_never_outgrows_the_window() {
    let stack = setup().set("context_window", 3000).start().await;
    let chat = stack.chat("s").await;
    stack.model.always(|request| Reply::text(if request.is_for_summary() { "S" } else { "ok" }));
    for turn in 0..30 {
        chat.say(&format!("{turn:0>400}")).await;
    }
    let requests = stack.model.requests();
    assert!((2..10).contains(&requests.iter().filter(|request| request.is_for_summary()).count()));
    assert!(requests.iter().all(|request| request.texts().concat().len() < 3000 * 3));
    assert_eq!(chat.texts().await.len(), 60);
}

#[tokio::test]
async fn a_compaction_in_the_middle_of_a_task_keeps_its_prompt_verbatim_also_after_a_restart() {
    let mut stack = setup().set("context_window", 3000).start().await;
    let chat = stack.chat("s").await;
    let step = || Reply::text(&"x".repeat(2300)).and_call("shell", "{}");
    stack.model.script([step(), step()]);
    stack.model.always(|request| Reply::text(if request.is_for_summary() { "S" } else { "Done." }));
    chat.say("Port it to Zig, exactly so.").await;

    let request = stack.model.last_request();
    assert_eq!(shortened(&request.texts()), ["S", "Port it to Zig, exactly so."]);
    stack.crash_and_restart().await;
    stack.api().await.session("s").say("next").await;
    assert!(stack.model.last_request().extends(&request));
}

#[tokio::test]
async fn an_overflow_causes_one_compaction_and_then_the_turn_goes_on_or_fails() {
    let stack = start().await;
    let chat = conversation(&stack, 3).await;
    stack.model.script([Reply::overflow(), Reply::text("S"), Reply::text("a4")]);
    assert_eq!(chat.say("q4").await.text, "a4");
    assert_eq!(shortened(&stack.model.last_request().texts()), ["S", "q3", "a3", "q4"]);

    stack.model.script([Reply::overflow(), Reply::text("S2"), Reply::overflow()]);
    let (reason, message) = chat.failure(&chat.submit("q5").await).await;
    assert!(reason == "MODEL_REJECTED" && message.contains("larger window"), "{message}");
    assert_eq!(stack.model.requests().len(), 9);
}

#[tokio::test]
async fn a_summariser_with_a_smaller_window_than_configured_gets_the_record_in_pieces() {
    let stack = start().await;
    let texts: Vec<_> = (0..40).map(|number| format!("{number:0>300}")).collect();
    let chat = stack.api().await.import("s", &texts).await;
    stack.model.always(|request| {
        if request.last_text().len() > 4000 { Reply::overflow() } else { Reply::text("S") }
    });
    chat.finish(&chat.start_compaction("").await).await;

    let requests = stack.model.requests();
    let taken =
        requests.iter().map(|request| request.last_text()).filter(|text| text.len() <= 4000);
    let record: String = taken.map(|text| text.split_once("Record:\n").unwrap().1).collect();
    assert!(texts[..36].iter().all(|text| record.contains(text)));
}

#[tokio::test]
async fn a_retry_voids_a_summary_that_ends_with_its_prompt() {
    let stack = start().await;
    let chat = stack.chat("s").await;
    stack.model.script([Reply::status(400, "no")]);
    chat.failure(&chat.submit("q1").await).await;
    chat.say("q2").await;
    compact(&stack, &chat, "S").await;
    chat.undo(1).await;
    assert_eq!(chat.finish(&chat.exec("/retry").await.unwrap().run_id).await.text, "re: q1");
}

#[tokio::test]
async fn a_steered_task_is_compacted_around_its_users_words_and_no_step_ever_comes_back() {
    let stack = setup().set("context_window", 3000).start().await;
    let chat = stack.chat("s").await;
    let (gate, step) = (Gate::default(), || Reply::text(&"x".repeat(2500)).and_call("shell", "{}"));
    stack.model.script([Reply::call("shell", &json!({})).wait(&gate), step(), step()]);
    stack.model.always(|request| match request.is_for_summary() {
        true => Reply::text("S"),
        false => Reply::status(400, "no"),
    });
    let task = chat.submit("task").await;
    gate.reached().await;
    chat.exec("/steer in Zig").await.unwrap();
    gate.open();
    chat.failure(&task).await;
    assert_eq!(
        shortened(&stack.model.last_request().texts()),
        ["S", "task", "(no reply)", "in Zig"]
    );

    stack.model.script([Reply::text("a2")]);
    chat.say("q2").await;
    assert!(
        stack
            .model
            .last_request()
            .extends(&stack.model.requests().into_iter().rev().nth(1).unwrap())
    );
    compact(&stack, &chat, "S2").await;
    stack.model.script([Reply::text("a3")]);
    assert_eq!(next_request(&stack, &chat).await, ["S2", "q2", "a2", "next"]);
}

#[tokio::test]
async fn summarising_a_huge_import_takes_a_bounded_number_of_requests() {
    let stack = setup().set("context_window", 3000).start().await;
    let texts: Vec<_> = (0..1000).map(|number| format!("{number:0>500}")).collect();
    let chat = stack.api().await.import("s", &texts).await;
    stack.model.always(|_| Reply::text("S"));
    chat.finish(&chat.start_compaction("").await).await;
    assert!(stack.model.requests().len() <= 33);
}
