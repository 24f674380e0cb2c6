//! A turn outlives its node and its worker.

use std::time::Duration;

use crate::prelude::*;

fn attempts(events: &[Event]) -> Vec<u32> {
    let attempt = |event: &Event| match &event.kind {
        Some(event::Kind::RunStarted(started)) => Some(started.attempt),
        _ => None,
    };
    events.iter().filter_map(attempt).collect()
}

async fn restart(stack: &mut Stack) -> Chat {
    stack.crash_and_restart().await;
    stack.api().await.session("s")
}

#[tokio::test]
async fn a_reply_that_is_cut_stays_marked_and_is_written_afresh() {
    let mut stack = setup().three_processes().start().await;
    let chat = stack.chat("s").await;
    let (run_id, _gate) = stalled_turn(&stack, &chat, "q1").await;
    stack.model.script([Reply::text("whole")]);
    stack.worker(0).kill().await;
    stack.replace_worker(0).await;

    assert_eq!(chat.finish(&run_id).await.text, "whole");
    let messages = chat.messages(MessageView::Display).await;
    let said = Vec::from_iter(messages.iter().map(|message| (&*message.text, message.interrupted)));
    assert_eq!(said, [("q1", false), ("partial", true), ("whole", false)]);
    assert_eq!(attempts(&chat.events().await), [1, 2]);
    chat.say("q2").await;
    assert!(stack.model.requests().iter().all(|request| !request.raw.contains("partial")));
}

#[tokio::test]
async fn a_call_that_may_have_run_is_not_run_again_and_the_next_one_is_run() {
    let (mut stack, server) = with_tools(ALLOW_ALL).await;
    let calls = Reply::default()
        .and_call("kit__echo", "{}")
        .and_call("kit__wait", "{}")
        .and_call("kit__echo", "{}");
    stack.model.script([calls, Reply::text("a1")]);
    let run_id = stack.chat("s").await.submit("q1").await;
    server.until_called(2).await;

    let chat = restart(&mut stack).await;
    assert_eq!(chat.finish(&run_id).await.text, "a1");
    assert_eq!(server.calls(), ["echo", "wait", "echo"]);
    let unknown = Vec::from_iter(
        chat.results().await.iter().map(|result| result.text.starts_with("Outcome unknown")),
    );
    assert_eq!(unknown, [false, true, false]);
    assert!(stack.model.last_request().raw.contains("Outcome unknown"));
}

#[tokio::test]
async fn an_open_approval_stays_open_also_if_the_policy_no_longer_asks() {
    for decision in [ApprovalDecision::Once, ApprovalDecision::Deny] {
        let (mut stack, server) = with_tools("").await;
        let chat = stack.chat("s").await;
        stack.model.script([Reply::call("kit__echo", &json!({})), Reply::text("a1")]);
        let (mut watcher, run_id) = (chat.watch(None).await, chat.submit("q1").await);
        let approval = watcher.until_approval().await;

        let config = std::fs::read_to_string(stack.config_file()).unwrap();
        std::fs::write(stack.config_file(), format!("{config}\n{ALLOW_ALL}")).unwrap();
        let chat = restart(&mut stack).await;
        assert_eq!(chat.get().await.status(), SessionStatus::Waiting);
        assert!(chat.answer(&approval, decision).await.accepted);
        chat.finish(&run_id).await;
        assert_eq!(server.calls().len(), usize::from(decision == ApprovalDecision::Once));
        let is_question =
            |event: &&Event| matches!(event.kind, Some(event::Kind::ApprovalRequested(_)));
        assert_eq!(chat.events().await.iter().filter(is_question).count(), 1);
    }
}

#[tokio::test]
async fn a_turn_that_dies_three_times_without_progress_ends() {
    let mut stack = start().await;
    let gate = Gate::default();
    stack.model.always(move |_| Reply::default().wait(&gate));
    let mut chat = stack.chat("s").await;
    let run_id = chat.submit("q1").await;
    for attempt in 0..3 {
        stack.model.request(attempt).await;
        chat = restart(&mut stack).await;
    }
    assert_eq!(chat.wait(&run_id).await.state(), RunState::Interrupted);
    assert_eq!(attempts(&chat.events().await), [1, 2, 3]);
}

#[tokio::test]
async fn no_number_of_orderly_restarts_ends_a_turn() {
    let mut stack = setup().three_processes().set("timeouts.shutdown_grace_secs", 0).start().await;
    let gate = Gate::default();
    let held = gate.clone();
    stack.model.always(move |_| Reply::default().wait(&held).and_text("a1"));
    let run_id = stack.chat("s").await.submit("q1").await;
    for attempt in 0..6 {
        stack.model.request(attempt).await;
        let process = if attempt < 3 { stack.worker(0) } else { stack.session_node() };
        process.signal(Signal::TERM);
        process.exit().await;
        if attempt < 3 { stack.replace_worker(0).await } else { stack.replace_session_node().await }
    }
    gate.open();
    assert_eq!(stack.api().await.session("s").finish(&run_id).await.text, "a1");
}

#[tokio::test]
async fn a_turn_that_is_stopped_or_found_late_ends() {
    for is_stopped in [true, false] {
        let resume = if is_stopped { 300.0 } else { 0.2 };
        let mut stack = setup()
            .set("timeouts.resume_secs", resume)
            .set("timeouts.shutdown_grace_secs", 0)
            .start()
            .await;
        let (run_id, _gate) = stalled_turn(&stack, &stack.chat("s").await, "q1").await;
        if is_stopped {
            run(&stack, &["stop"]).await;
        } else {
            stack.session_node().kill().await;
            tokio::time::sleep(Duration::from_millis(400)).await;
        }
        assert_eq!(restart(&mut stack).await.wait(&run_id).await.state(), RunState::Interrupted);
        assert_eq!(stack.model.requests().len(), 1);
    }
}

#[tokio::test]
async fn a_turn_that_finds_no_worker_in_time_fails() {
    let mut stack = setup().three_processes().set("timeouts.resume_secs", 0.3).start().await;
    let chat = stack.chat("s").await;
    let (run_id, _gate) = stalled_turn(&stack, &chat, "q1").await;
    stack.worker(0).kill().await;
    assert_eq!(chat.failure(&run_id).await.0, "WORKER_LOST");
    assert_eq!(chat.texts().await, ["q1", "partial"]);
}

#[tokio::test]
async fn a_crash_gives_a_turn_no_more_steps() {
    let (mut stack, server) = with_tools(&format!("[limits]\nturn_steps = 2\n{ALLOW_ALL}")).await;
    stack.model.script([Reply::call("kit__wait", &json!({}))]);
    stack.model.always(|_| Reply::call("kit__echo", &json!({})));
    let run_id = stack.chat("s").await.submit("q1").await;
    server.until_called(1).await;
    assert_eq!(restart(&mut stack).await.failure(&run_id).await.0, "BUDGET_SPENT");
    assert_eq!(server.calls(), ["wait", "echo"]);
}

#[tokio::test]
async fn ask_follows_its_turn_through_a_restart() {
    let port = afterword_harness::reserve_port();
    let mut stack = setup().set("listen", port.local_addr().unwrap()).start().await;
    let gate = stack.model.stall_after("partial");
    let mut ask = stack.command(&["ask", "q1"]);
    let ((succeeded, said, _), ()) = tokio::join!(output(&mut ask), async {
        gate.reached().await;
        stack.crash_and_restart().await;
    });
    assert!(succeeded && said.ends_with("re: q1\n"), "{said}");
}
