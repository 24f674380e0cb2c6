//! Refine reads the stored conversation, whatever became of the live agent, and always comes to an end.

use afterword_harness::Layout;

use crate::prelude::*;

#[tokio::test]
async fn what_a_review_learns_after_a_restart_is_in_a_new_sessions_request() {
    for layout in [Layout::OneProcess, Layout::Apart { workers: 1 }] {
        let mut stack = setup().layout(layout).start().await;
        stack.chat("old").await.say("Well, I’m Vegetarian.").await;
        stack.crash_and_restart().await;

        let chat = stack.api().await.session("old");
        stack
            .model
            .script([Reply::remember("Is vegetarian.", "i'm vegetarian"), Reply::text("Done.")]);
        let run = chat.finish(&chat.exec("/refine").await.unwrap().run_id).await;
        assert_eq!(
            run.text,
            "Made 1 change:\n- Added: Is vegetarian.\n  You said: \"I’m Vegetarian\""
        );

        let memory = &chat.api.memories().await[0];
        let message_id = chat.messages(MessageView::Display).await.remove(0).message_id;
        let evidence = Evidence {
            session_id: "old".into(),
            message_id,
            quote: "I’m Vegetarian".into(),
            role: Role::User.into(),
        };
        assert_eq!((memory.author(), &memory.evidence[..]), (Author::Agent, &[evidence][..]));
        let summary = ReviewSummary {
            run_id: run.run_id,
            text: run.text,
            changeset_id: run.changeset_id,
            automatic: false,
        };
        assert!(!summary.changeset_id.is_empty());
        assert!(
            chat.events()
                .await
                .iter()
                .any(|e| e.kind == Some(event::Kind::ReviewSummary(summary.clone())))
        );

        for session in [stack.chat("new").await, chat] {
            session.say("Dinner?").await;
            assert!(
                stack.model.last_request().system().contains("Is vegetarian."),
                "{}",
                session.id
            );
        }
    }
}

#[tokio::test]
async fn a_review_sees_169_stored_messages_and_its_focus_after_everything_restarted() {
    let mut stack = setup().three_processes().start().await;
    let texts: Vec<_> = (0..169).map(|number| format!("message {number}")).collect();
    stack.api().await.import("s", &texts).await;
    stack.crash_and_restart().await;

    let run = stack.api().await.session("s").refine("my editor settings").await;
    assert_eq!((&*run.text, &*run.changeset_id), ("Nothing to save.", ""));
    let request = stack.model.last_request();
    assert_eq!(request.texts()[..169], texts);
    assert!(request.last_text().ends_with("my editor settings"));
}

#[tokio::test]
async fn a_review_sees_what_was_stored_behind_a_warm_agents_back() {
    let stack = start().await;
    let chat = stack.chat("s").await;
    chat.say("first").await;
    chat.try_import(vec![request!(Message { role: Role::User, text: "newer" })], true)
        .await
        .unwrap();
    chat.refine("").await;
    assert_eq!(stack.model.last_request().texts()[..3], ["first", "re: first", "newer"]);
    assert!(stack.logs().contains("warm=true"));
}

#[tokio::test]
async fn a_review_sees_the_conversation_after_its_agent_was_evicted_or_its_worker_replaced() {
    let mut stack = setup().three_processes().set("limits.live_agents", 1).start().await;
    let chat = stack.chat("s").await;
    chat.say("mine").await;
    stack.chat("other").await.say("theirs").await;
    chat.refine("").await;
    assert_eq!(stack.model.last_request().texts()[..2], ["mine", "re: mine"]);

    stack.replace_worker(0).await;
    chat.refine("").await;
    assert_eq!(stack.model.last_request().texts()[..2], ["mine", "re: mine"]);
    assert!(!stack.logs().contains("warm=true"));
}

#[tokio::test]
async fn a_review_goes_to_the_worker_that_holds_the_agent_or_to_the_next_if_that_one_is_dead() {
    let mut stack = setup().layout(Layout::Apart { workers: 2 }).start().await;
    let chat = stack.chat("s").await;
    chat.say("hello").await;
    chat.refine("").await;

    let loads = [0, 1].map(|worker| stack.worker(worker).log().matches("loading an agent").count());
    assert!(loads == [2, 0] || loads == [0, 2], "{loads:?}");
    stack.worker(usize::from(loads[0] == 0)).kill().await;
    chat.refine("").await;
    assert_eq!(stack.model.last_request().texts()[0], "hello");
}

#[tokio::test]
async fn a_review_extends_the_last_turns_request_changes_no_message_and_is_counted_apart() {
    let stack = start().await;
    let chat = stack.chat("s").await;
    chat.say("I keep bees").await;
    let before = (chat.messages(MessageView::Audit).await, chat.get().await);
    chat.api.put_memory("Saved meanwhile.").await;
    stack.model.script([Reply::remember("Keeps bees.", "I keep bees"), Reply::text("Done.")]);
    let run = chat.refine("").await;

    let requests = stack.model.requests();
    assert!(requests[1].extends(&requests[0]) && requests[2].extends(&requests[1]));
    assert!(requests[1].last_text().contains("Saved meanwhile."));
    let session = chat.get().await;
    assert_eq!(
        (chat.messages(MessageView::Audit).await, session.revision),
        (before.0, before.1.revision)
    );
    let spent = Usage {
        input_tokens: 20,
        output_tokens: 10,
        cached_input_tokens: 0,
        requests: 2,
        ..Usage::default()
    };
    assert_eq!(run.usage, Some(spent));
    assert_eq!(
        session.usage,
        Some(SessionUsage { reviews: Some(spent), ..before.1.usage.unwrap() })
    );
}

#[tokio::test]
async fn refine_is_refused_on_an_empty_session_and_during_a_turn_by_rpc_and_by_command() {
    let stack = start().await;
    let chat = stack.chat("s").await;
    refused(chat.try_refine("").await, Reason::NothingToRefine);
    refused(chat.exec("/refine").await, Reason::NothingToRefine);

    let (run_id, gate) = stalled_turn(&stack, &chat, "a").await;
    refused(chat.try_refine("").await, Reason::SessionBusy);
    refused(chat.exec("/refine now").await, Reason::SessionBusy);
    gate.open();
    chat.finish(&run_id).await;
    chat.refine("").await;
}

#[tokio::test]
async fn a_store_failure_is_never_reported_as_nothing_to_refine() {
    let mut stack = setup().three_processes().start().await;
    let chat = stack.api().await.import("s", &["hello"]).await;
    stack.store().kill().await;
    refused(chat.try_refine("").await, Reason::StoreUnavailable);

    stack.replace_store().await;
    stack.tamper("ALTER TABLE messages RENAME TO lost").await;
    assert_eq!(chat.failure(&chat.start_refine("").await).await.0, "STORE_UNAVAILABLE");
    stack.tamper("ALTER TABLE lost RENAME TO messages").await;
    chat.refine("").await;
}

#[tokio::test]
async fn a_second_refine_joins_the_first_and_its_focus_becomes_another_pass() {
    let stack = start().await;
    let chat = stack.api().await.import("s", &["I keep bees and I use vim"]).await;
    let gate = Gate::default();
    stack.model.script([
        Reply::remember("Keeps bees.", "I keep bees").wait(&gate),
        Reply::text("Done."),
        Reply::remember("Uses vim.", "I use vim"),
    ]);
    let (first, second) = tokio::join!(chat.try_refine("hobbies"), chat.try_refine("hobbies"));
    let (first, second, third) =
        (first.unwrap(), second.unwrap(), chat.try_refine("tooling").await.unwrap());
    assert!(first.joined != second.joined && third.joined);
    assert!(first.run_id == second.run_id && first.run_id == third.run_id);
    let session = chat.get().await;
    assert_eq!((session.status(), &session.active_review_id), (SessionStatus::Idle, &first.run_id));

    gate.open();
    assert!(chat.finish(&first.run_id).await.text.starts_with("Made 2 changes"));
    let requests = stack.model.requests();
    assert_eq!(requests.len(), 4);
    assert!(
        requests[0].last_text().ends_with("hobbies")
            && requests[2].last_text().ends_with("tooling")
    );
    assert_eq!(chat.get().await.active_review_id, "");
}

#[tokio::test]
async fn a_turn_does_not_wait_for_a_review_which_has_written_nothing_and_runs_afterwards() {
    let stack = start().await;
    let chat = stack.api().await.import("s", &["I keep bees", "Nice."]).await;
    let gate = Gate::default();
    stack
        .model
        .script([Reply::remember("Keeps bees.", "I keep bees"), Reply::text("Done.").wait(&gate)]);
    let review = chat.start_refine("hobbies").await;
    gate.reached().await;

    let (turn, turn_gate) = stalled_turn(&stack, &chat, "and goats").await;
    gate.abandoned().await;
    assert_eq!(chat.run(&review).await.state(), RunState::Queued);
    assert!(chat.api.memories().await.is_empty());

    stack.model.script([Reply::remember("Has goats.", "and goats")]);
    turn_gate.open();
    chat.finish(&turn).await;
    assert_eq!(chat.finish(&review).await.usage.unwrap().requests, 3);
    assert!(stack.model.request(3).await.last_text().ends_with("hobbies"));
    assert_eq!(chat.api.memory_texts().await, ["Has goats."]);
    assert_eq!(ends_of(&chat, &review).await, 1);
}

#[tokio::test]
async fn a_review_that_the_model_refuses_fails_with_the_cause_and_the_next_works() {
    let stack = start().await;
    let chat = stack.api().await.import("s", &["I keep bees"]).await;
    let refusals = [
        (Reply::status(400, "policy violation"), "policy violation"),
        (Reply::default().delta(&json!({"refusal": "No."})), "it refused"),
        (Reply::text("Let me thi").finish_reason("length"), "token limit"),
    ];
    for (refusal, cause) in refusals {
        stack.model.script([Reply::remember("Keeps bees.", "I keep bees"), refusal]);
        let (reason, message) = chat.failure(&chat.start_refine("").await).await;
        assert!(reason == "MODEL_REJECTED" && message.contains(cause), "{reason}: {message}");
        assert!(chat.api.memories().await.is_empty());
    }
    assert!(!chat.try_refine("").await.unwrap().joined);
}

#[tokio::test]
async fn a_review_whose_worker_keeps_dying_fails_the_third_time_and_the_next_works() {
    let mut stack = setup().three_processes().set("timeouts.worker_wait_secs", 60).start().await;
    let chat = stack.api().await.import("s", &["hello"]).await;
    let gates = [(); 3].map(|()| stack.model.stall_after("Hm."));
    let run_id = chat.start_refine("").await;
    for gate in gates {
        gate.reached().await;
        assert_eq!(chat.run(&run_id).await.state(), RunState::Running);
        stack.replace_worker(0).await;
    }
    assert_eq!(chat.failure(&run_id).await.0, "WORKER_LOST");
    assert_ne!(chat.refine("").await.run_id, run_id);
}

#[tokio::test]
async fn a_review_goes_on_with_its_focus_after_a_crash_and_any_number_of_shutdowns() {
    let mut stack = start().await;
    let chat = stack.api().await.import("s", &["hello"]).await;
    let (run_id, _gate) = stalled_review(&stack, &chat, "greetings").await;
    for _ in 0..3 {
        let gate = stack.model.stall_after("Hm.");
        stack.crash_and_restart().await;
        gate.reached().await;
        stack.session_node().signal(Signal::TERM);
        stack.session_node().exit().await;
    }
    stack.crash_and_restart().await;
    stack.api().await.session("s").finish(&run_id).await;
    assert!(stack.model.last_request().last_text().ends_with("greetings"));
}

#[tokio::test]
async fn cancel_ends_a_review_and_no_connection() {
    let stack = start().await;
    let chat = stack.api().await.import("s", &["hello"]).await;
    let mut watcher = chat.watch(None).await;
    let (run_id, gate) = stalled_review(&stack, &chat, "").await;
    assert_eq!(chat.cancel("").await, run_id);
    gate.abandoned().await;
    assert_eq!(watcher.until_ended(&run_id).await.state(), RunState::Cancelled);
    assert_eq!(watcher.until_ended(&chat.start_refine("").await).await.text, "Nothing to save.");
}

#[tokio::test]
async fn a_conversation_longer_than_the_models_window_is_reviewed_whole_in_windows() {
    let stack = setup().set("models.scripted.context_window", 2000).start().await;
    let texts: Vec<_> = (0..80).map(|number| format!("{number:0>200}")).collect();
    stack.api().await.import("s", &texts).await.refine("").await;

    let requests = stack.model.requests();
    let seen = requests.iter().flat_map(|request| request.texts().split_last().unwrap().1.to_vec());
    assert!(requests.len() > 1 && seen.eq(&texts));
    assert!(requests.iter().all(|request| request.texts().concat().len() < 2000 * 3));
}
