//! What was acknowledged survives, and what was running ends, whatever dies.

use crate::prelude::*;

#[tokio::test]
async fn a_submit_that_was_answered_before_a_crash_is_there_once_with_the_same_run() {
    let mut stack = start().await;
    let chat = stack.chat("s").await;
    let first = call!(chat, submit, SubmitRequest { text: "hello", request_id: "r1" }).unwrap();
    stack.crash_and_restart().await;

    let chat = stack.api().await.session("s");
    let again = call!(chat, submit, SubmitRequest { text: "hello", request_id: "r1" }).unwrap();
    assert_eq!(again, first);
    assert!(!chat.wait(&first.run_id).await.state().is_open());
    assert_eq!(chat.texts().await.iter().filter(|text| *text == "hello").count(), 1);
    assert_eq!(ends_of(&chat, &first.run_id).await, 1);
}

#[tokio::test]
async fn without_resuming_a_crash_interrupts_the_run_and_keeps_its_text() {
    for setup in [setup(), setup().three_processes()] {
        let mut stack = setup.set("timeouts.resume_secs", 0).start().await;
        let chat = stack.chat("s").await;
        let (run_id, _gate) = stalled_turn(&stack, &chat, "hello").await;
        eventually("a checkpoint", async || {
            (chat.run(&run_id).await.text == "partial").then_some(())
        })
        .await;
        assert_eq!(chat.get().await.revision, 1, "a checkpoint raises no revision");
        stack.crash_and_restart().await;

        let chat = stack.api().await.session("s");
        assert_eq!(chat.get().await.status(), SessionStatus::Idle);
        let run = chat.run(&run_id).await;
        assert_eq!((run.state(), &*run.text), (RunState::Interrupted, "partial"));
        assert!(chat.messages(MessageView::Display).await[1].interrupted);
        assert_eq!(ends_of(&chat, &run_id).await, 1);
        chat.say("again").await;
        assert_eq!(chat.texts().await, ["hello", "partial", "again", "re: again"]);
    }
}

#[tokio::test]
async fn queued_prompts_run_after_a_crash_without_any_client_asking() {
    let mut stack = start().await;
    let chat = stack.chat("s").await;
    let _first = stalled_turn(&stack, &chat, "a").await;
    let queued = [chat.submit("b").await, chat.submit("c").await];
    stack.crash_and_restart().await;

    assert_eq!(stack.model.request(3).await.last_text(), "c");
    let chat = stack.api().await.session("s");
    assert_eq!(chat.finish(&queued[0]).await.text, "re: b");
    assert_eq!(chat.finish(&queued[1]).await.text, "re: c");
}

#[tokio::test]
async fn a_request_id_makes_a_repeat_harmless_and_only_a_repeat() {
    let stack = start().await;
    let chat = stack.chat("s").await;
    let submit = async |text: &str, id: &str| {
        call!(chat, submit, SubmitRequest { text: text, request_id: id })
    };

    let racing = futures::future::join_all((0..8).map(|_| submit("ok", "r1"))).await;
    let run_id = &racing[0].as_ref().unwrap().run_id;
    assert!(racing.iter().all(|response| response.as_ref().unwrap().run_id == *run_id));
    chat.finish(run_id).await;
    chat.finish(&submit("ok", "r2").await.unwrap().run_id).await;

    refused(submit("other", "r1").await, Reason::RequestIdReused);
    refused(submit("", "r1").await, Reason::RequestIdReused);
    refused(call!(chat, refine, RefineRequest { request_id: "r1" }), Reason::RequestIdReused);
    assert_eq!(chat.texts().await, ["ok", "re: ok", "ok", "re: ok"]);
}

#[tokio::test]
async fn a_repeat_gets_its_first_answer_even_when_it_would_now_be_refused_or_do_harm() {
    let stack = start().await;
    let chat = stack.api().await.session("s");
    let create =
        async || call!(chat, create_session, CreateSessionRequest { request_id: "c" }).unwrap();
    let cancel = async || call!(chat, cancel, CancelRequest { request_id: "x" }).unwrap();
    let reject = async || {
        call!(
            chat,
            submit,
            SubmitRequest { text: "a", request_id: "s", when_busy: WhenBusy::Reject }
        )
        .unwrap()
    };
    let gate = stack.model.stall_after("partial");
    let first = (create().await, cancel().await, reject().await);

    assert_eq!((create().await, cancel().await, reject().await), first);
    gate.open();
    chat.finish(&first.2.run_id).await;
}

#[tokio::test]
async fn without_resuming_a_turn_fails_with_its_worker_and_the_next_finds_a_new_one() {
    let mut stack = setup().three_processes().set("timeouts.resume_secs", 0).start().await;
    let chat = stack.chat("s").await;
    let (run_id, _gate) = stalled_turn(&stack, &chat, "hello").await;
    stack.worker(0).kill().await;
    assert_eq!(chat.failure(&run_id).await.0, "WORKER_LOST");

    let waiting = chat.submit("again").await;
    stack.replace_worker(0).await;
    chat.finish(&waiting).await;
    assert_eq!(chat.texts().await, ["hello", "partial", "again", "re: again"]);
}

#[tokio::test]
async fn a_turn_that_finds_no_worker_fails_and_keeps_its_prompt() {
    let mut stack = setup().three_processes().set("timeouts.worker_wait_secs", 0).start().await;
    let chat = stack.chat("s").await;
    stack.worker(0).kill().await;
    assert_eq!(chat.failure(&chat.submit("hello").await).await.0, "WORKER_UNAVAILABLE");
    assert_eq!(chat.texts().await, ["hello"]);
}

#[tokio::test]
async fn a_turn_that_outlives_its_store_is_ended_once_the_store_is_back() {
    let mut stack = setup().three_processes().start().await;
    let chat = stack.chat("s").await;
    let (run_id, gate) = stalled_turn(&stack, &chat, "hello").await;
    stack.store().kill().await;
    gate.open();
    refused(chat.try_submit("lost").await, Reason::StoreUnavailable);

    stack.replace_store().await;
    // Only the reaper can end it: reading a run wakes nothing.
    eventually("the run to end", async || {
        (!chat.run(&run_id).await.state().is_open()).then_some(())
    })
    .await;
    assert_eq!(ends_of(&chat, &run_id).await, 1);
    chat.say("again").await;
    assert!(!chat.texts().await.contains(&"lost".to_owned()));
}

#[tokio::test]
async fn a_shutdown_lets_a_turn_finish_and_keeps_the_queue_for_the_next_start() {
    let mut stack = setup().set("timeouts.shutdown_grace_secs", 60).start().await;
    let chat = stack.chat("s").await;
    let (running, gate) = stalled_turn(&stack, &chat, "a").await;
    let queued = chat.submit("b").await;
    let mut watcher = chat.watch(None).await;

    stack.session_node().signal(Signal::TERM);
    let draining =
        eventually("the shutdown to begin", async || call!(chat, watch, WatchRequest {}).err())
            .await;
    refused(Err::<(), _>(draining), Reason::OwnerMoved);
    gate.open();
    assert_eq!(watcher.until_ended(&running).await.state(), RunState::Completed);
    refused(watcher.try_next().await, Reason::OwnerMoved);
    assert!(stack.session_node().exit().await.success());
    assert_eq!(stack.model.requests().len(), 1);

    stack.crash_and_restart().await;
    assert_eq!(stack.api().await.session("s").finish(&queued).await.text, "re: b");
}

#[tokio::test]
async fn a_turn_that_outlasts_the_grace_keeps_all_its_text_and_goes_on_at_the_next_start() {
    let mut stack = setup().set("timeouts.shutdown_grace_secs", 0).start().await;
    let (run_id, _gate) = stalled_turn(&stack, &stack.chat("s").await, "a").await;
    stack.session_node().signal(Signal::TERM);
    assert!(stack.session_node().exit().await.success());

    stack.crash_and_restart().await;
    let chat = stack.api().await.session("s");
    chat.finish(&run_id).await;
    assert_eq!(chat.texts().await, ["a", "partial", "re: a"]);
}

#[tokio::test]
async fn a_session_that_keeps_releasing_its_owner_loses_no_request() {
    let stack = setup().set("timeouts.idle_release_secs", 0).start().await;
    let chat = stack.chat("s").await;
    let mut watcher = None;
    for turn in 0..20 {
        let run = chat.say(&turn.to_string()).await;
        if turn == 10 {
            watcher = Some(chat.watch(None).await);
        } else if let Some(watcher) = &mut watcher {
            watcher.until_ended(&run.run_id).await;
        }
    }
    assert_eq!(chat.texts().await.len(), 40);
    assert_eq!(watcher.unwrap().snapshots.len(), 1, "a watched session keeps its owner");
}

#[tokio::test]
async fn stored_prompts_wait_for_a_worker_that_starts_after_the_session_node() {
    let mut stack = setup().three_processes().set("timeouts.worker_wait_secs", 0).start().await;
    let chat = stack.chat("s").await;
    let _first = stalled_turn(&stack, &chat, "a").await;
    let queued = chat.submit("b").await;
    stack.session_node().kill().await;
    stack.worker(0).kill().await;
    stack.replace_session_node().await;
    stack.replace_worker(0).await;
    stack.api().await.session("s").finish(&queued).await;
}

#[tokio::test]
async fn a_node_whose_lease_has_lapsed_renews_it_rather_than_refuse_its_sessions() {
    let stack = start().await;
    let chat = stack.chat("s").await;
    stack.tamper_with_control("UPDATE leases SET expires_at = 0").await;
    chat.say("hi").await;
}

#[tokio::test]
async fn old_events_and_receipts_are_trimmed_and_messages_and_runs_never() {
    let second = 1.0 / 86_400.0;
    let stack = setup()
        .set("retention.event_days", second)
        .set("retention.receipt_days", second)
        .start()
        .await;
    let chat = stack.chat("s").await;
    let run = chat.say("hi").await;
    call!(chat, close_session, CloseSessionRequest { request_id: "r" }).unwrap();

    eventually("the events to go", async || chat.events().await.is_empty().then_some(())).await;
    let mut watcher = chat.watch(Some(1)).await;
    watcher.try_next().await.unwrap();
    assert!(matches!(watcher.try_next().await.unwrap(), watch_response::Item::CursorReset(_)));
    eventually("the id to be free", async || {
        call!(chat, cancel, CancelRequest { request_id: "r" }).ok()
    })
    .await;
    assert_eq!((chat.texts().await.len(), chat.run(&run.run_id).await), (2, run));
}
