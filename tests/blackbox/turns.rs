//! Submit, the queue, Cancel and the tool loop.

use crate::prelude::*;

#[tokio::test]
async fn each_request_extends_the_last_whether_the_agent_is_warm_closed_or_gone() {
    let mut stack = start().await;
    let chat = stack.chat("s").await;
    chat.say("one").await;
    chat.say("two").await;
    call!(chat, close_session, CloseSessionRequest {}).unwrap();
    chat.say("three").await;
    stack.crash_and_restart().await;
    stack.api().await.session("s").say("four").await;

    let requests = stack.model.requests();
    assert!(requests.windows(2).all(|pair| pair[1].extends(&pair[0])));
    assert_eq!(
        requests[3].texts(),
        ["one", "re: one", "two", "re: two", "three", "re: three", "four"]
    );
    let log = stack.logs();
    let warmth: Vec<_> =
        log.lines().filter_map(|line| line.split_once("warm=")).map(|(_, warm)| warm).collect();
    assert_eq!(warmth, ["false", "true", "false", "false"]);
}

#[tokio::test]
async fn the_session_shows_its_running_turn_and_its_queue() {
    let stack = start().await;
    let chat = stack.chat("s").await;
    let (running, gate) = stalled_turn(&stack, &chat, "first\nline").await;
    let queued = chat.submit("second").await;

    let session = chat.get().await;
    assert_eq!((session.status(), session.queued_count), (SessionStatus::Running, 1));
    assert_eq!((&session.active_run_id, &*session.pending_user_text), (&running, "first line"));
    assert!(session.run_started_at.is_some());
    assert_eq!(chat.run(&queued).await.state(), RunState::Queued);
    assert_eq!(chat.texts().await, ["first\nline"], "a queued prompt is not in the transcript yet");

    gate.open();
    chat.finish(&queued).await;
    let session = chat.get().await;
    assert_eq!((session.status(), session.message_count), (SessionStatus::Idle, 4));
    assert_eq!((&*session.active_run_id, &*session.pending_user_text), ("", ""));
    let ordinals: Vec<_> =
        chat.messages(MessageView::Display).await.iter().map(|m| m.turn_ordinal).collect();
    assert_eq!(ordinals, [1, 1, 2, 2]);
}

#[tokio::test]
async fn a_busy_session_rejects_when_asked_to_and_when_its_queue_is_full() {
    let stack = setup().set("limits.queued_prompts", 1).start().await;
    let chat = stack.chat("s").await;
    let (_, gate) = stalled_turn(&stack, &chat, "a").await;
    refused(
        call!(chat, submit, SubmitRequest { text: "b", when_busy: WhenBusy::Reject }),
        Reason::SessionBusy,
    );
    let queued = chat.submit("c").await;
    refused(chat.try_submit("d").await, Reason::QueueFull);

    gate.open();
    chat.finish(&queued).await;
    assert_eq!(chat.texts().await, ["a", "partial", "c", "re: c"]);
}

#[tokio::test]
async fn cancel_keeps_the_streamed_text_marked_interrupted_and_the_queue_goes_on() {
    let stack = start().await;
    let chat = stack.chat("s").await;
    let (first, gate) = stalled_turn(&stack, &chat, "a").await;
    let second = chat.submit("b").await;

    assert_eq!(chat.cancel("").await, first);
    gate.abandoned().await;
    let run = chat.wait(&first).await;
    assert_eq!((run.state(), &*run.text), (RunState::Cancelled, "partial"));
    chat.finish(&second).await;
    let messages = chat.messages(MessageView::Display).await;
    let shown: Vec<_> = messages.iter().map(|m| (&*m.text, m.interrupted)).collect();
    assert_eq!(shown, [("a", false), ("partial", true), ("b", false), ("re: b", false)]);
    assert_eq!(chat.cancel(&first).await, "", "a run ends once");
}

#[tokio::test]
async fn a_queued_prompt_can_be_cancelled_by_its_run_id_alone() {
    let stack = start().await;
    let chat = stack.chat("s").await;
    let (first, gate) = stalled_turn(&stack, &chat, "a").await;
    let second = chat.submit("b").await;

    let anywhere = chat.api.session("");
    assert_eq!(anywhere.cancel(&second).await, second);
    gate.open();
    anywhere.finish(&first).await;
    assert_eq!(anywhere.run(&second).await.state(), RunState::Cancelled);
    assert_eq!(chat.texts().await, ["a", "partial"]);
}

#[tokio::test]
async fn a_turn_finishes_after_every_client_has_gone() {
    let stack = start().await;
    let chat = stack.chat("s").await;
    let (run_id, gate) = stalled_turn(&stack, &chat, "a").await;
    drop(chat);
    gate.open();

    let chat = stack.api().await.session("s");
    let run = eventually("the end", async || {
        Some(chat.run(&run_id).await).filter(|r| !r.state().is_open())
    })
    .await;
    assert_eq!((run.state(), &*run.text), (RunState::Completed, "partial"));
}

#[tokio::test]
async fn a_tool_call_is_stored_answered_and_shown_to_the_model_as_it_wrote_it() {
    let stack = start().await;
    let chat = stack.chat("s").await;
    let arguments = r#"{ "evidence":"I keep bees", "action":"add",  "content":"Keeps bees." }"#;
    let calls = Reply::text("Noting.").and_call("memory", arguments).and_call("shell", "{\"cut");
    stack.model.script([calls, Reply::text("Noted.")]);

    let run = chat.say("I keep bees").await;
    assert_eq!((&*run.text, run.usage.unwrap().requests), ("Noted.", 2));
    assert_eq!(chat.api.memory_texts().await, ["Keeps bees."]);
    let messages = chat.messages(MessageView::Display).await;
    let roles: Vec<_> = messages.iter().map(Message::role).collect();
    assert_eq!(roles, [Role::User, Role::Assistant, Role::Tool, Role::Tool, Role::Assistant]);
    assert!(messages[3].parts[0].as_tool_result().unwrap().failed);

    chat.say("next").await;
    let requests = stack.model.requests();
    assert_eq!(requests[1].messages()[2]["tool_calls"][0]["function"]["arguments"], arguments);
    assert!(requests[1].extends(&requests[0]) && requests[2].extends(&requests[1]));
}

#[tokio::test]
async fn a_turn_that_calls_tools_for_ever_stops_at_its_budget_and_the_next_works() {
    let stack = setup().set("limits.turn_steps", 3).start().await;
    let chat = stack.chat("s").await;
    stack.model.script(vec![Reply::call("shell", &json!({})); 3]);
    assert_eq!(chat.failure(&chat.submit("go").await).await.0, "BUDGET_SPENT");
    assert_eq!(stack.model.requests().len(), 3);
    chat.say("stop").await;
}

#[tokio::test]
async fn reasoning_is_stored_apart_from_the_text_and_an_empty_reply_does_no_harm() {
    let stack = start().await;
    let chat = stack.chat("s").await;
    stack.model.script([Reply::default().delta(&json!({"reasoning_content": "hm"}))]);
    let run = chat.say("a").await;
    assert_eq!((&*run.text, warnings(&run)), ("", vec![WarningKind::EmptyReply]));
    let reply = &chat.messages(MessageView::Display).await[1];
    assert!(
        matches!(&reply.parts[..], [Part { kind: Some(part::Kind::Reasoning(text)), .. }] if text == "hm")
    );
    chat.say("b").await;
}
