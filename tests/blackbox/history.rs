//! Undo, redo, edit, retry, fork and reset.

use crate::prelude::*;

fn outcome(undone: &UndoResponse) -> (u32, u32, &str) {
    (undone.turns_undone, undone.rewound_count, &undone.prefill)
}

#[tokio::test]
async fn undo_hides_whole_turns_gives_the_prompt_back_and_keeps_every_row() {
    for (turns, expected, left) in
        [(0, (1, 2, "q3"), 4), (2, (2, 4, "q2"), 2), (99, (3, 6, "q1"), 0)]
    {
        let stack = start().await;
        let chat = conversation(&stack, 3).await;
        assert_eq!(outcome(&chat.undo(turns).await), expected);
        assert_eq!(
            (chat.texts().await.len(), chat.get().await.message_count as usize),
            (left, left)
        );
        let rewound: Vec<_> =
            chat.messages(MessageView::Audit).await.iter().map(|m| m.rewound).collect();
        assert_eq!(rewound, (0..6).map(|row| row >= left).collect::<Vec<_>>());
    }
}

#[tokio::test]
async fn rows_that_are_not_displayed_go_with_their_turn_and_start_none() {
    for visibility in [Visibility::AuditOnly, Visibility::ModelOnly] {
        let stack = start().await;
        let chat = conversation(&stack, 2).await;
        let pair = [Role::User, Role::Assistant]
            .map(|role| request!(Message { role: role, text: "x", visibility: visibility }));
        chat.try_import(pair.to_vec(), true).await.unwrap();
        assert_eq!(outcome(&chat.undo(1).await), (1, 4, "q2"));
    }
}

#[tokio::test]
async fn undo_by_id_takes_that_messages_turn_and_what_precedes_the_first_prompt_stays() {
    let stack = start().await;
    let chat = stack.api().await.session("s");
    let said = |role: Role, text: &str| request!(Message { role: role, text: text });
    let turns = (0..40)
        .flat_map(|turn| [said(Role::User, &format!("q{turn}")), said(Role::Assistant, "a")]);
    chat.try_import([said(Role::Assistant, "welcome")].into_iter().chain(turns).collect(), false)
        .await
        .unwrap();
    let ids = chat.ids().await;
    let undo = async |id: &str| call!(chat, undo, UndoRequest { message_id: id });

    assert_eq!(outcome(&undo(&ids[4]).await.unwrap()), (39, 78, "q1"));
    refused(undo(&ids[4]).await, Reason::MessageNotFound);
    refused(undo(&ids[0]).await, Reason::MessageNotFound);
    chat.undo(5).await;
    assert_eq!(
        (chat.texts().await, &*chat.get().await.preview),
        (vec!["welcome".into()], "welcome")
    );
    refused(call!(chat, undo, UndoRequest {}), Reason::NothingToUndo);
}

#[tokio::test]
async fn a_mutation_planned_before_a_message_or_a_turn_landed_fails_and_hides_nothing() {
    let stack = start().await;
    let chat = conversation(&stack, 2).await;
    let prompt = &chat.ids().await[2];
    let before_turn = chat.get().await.revision;
    chat.say("q3").await;
    let before_message = chat.get().await.revision;
    chat.try_import(vec![request!(Message { role: Role::Assistant, text: "late" })], true)
        .await
        .unwrap();

    for stale in [before_turn, before_message] {
        let outcomes = [
            call!(chat, undo, UndoRequest { expected_revision: stale }).map(drop),
            call!(chat, redo, RedoRequest { expected_revision: stale }).map(drop),
            call!(
                chat,
                edit_turn,
                EditTurnRequest { message_id: prompt, text: "x", expected_revision: stale }
            )
            .map(drop),
            call!(chat, retry, RetryRequest { expected_revision: stale }).map(drop),
            call!(chat, fork, ForkRequest { expected_revision: stale }).map(drop),
            call!(chat, compact, CompactRequest { expected_revision: stale }).map(drop),
            call!(chat, reset, ResetRequest { expected_revision: stale }).map(drop),
            call!(chat, delete_session, DeleteSessionRequest { expected_revision: stale })
                .map(drop),
        ];
        outcomes.into_iter().for_each(|outcome| drop(refused(outcome, Reason::RevisionConflict)));
    }
    assert_eq!(chat.texts().await.len(), 7);
}

#[tokio::test]
async fn of_two_undos_at_one_revision_one_succeeds_and_a_repeated_one_undoes_once() {
    let stack = start().await;
    let chat = conversation(&stack, 4).await;
    let revision = chat.get().await.revision;
    let undo = async || call!(chat, undo, UndoRequest { expected_revision: revision });
    let (first, second) = tokio::join!(undo(), undo());
    assert!(first.is_ok() != second.is_ok());
    refused(first.and(second), Reason::RevisionConflict);

    let again =
        async || call!(chat, exec, ExecRequest { command: "/undo", request_id: "r" }).unwrap();
    let (first, second) = tokio::join!(again(), again());
    assert_eq!((&*first.prefill, &first), ("q3", &second));
    assert_eq!(chat.texts().await, ["q1", "a1", "q2", "a2"]);
}

#[tokio::test]
async fn an_undo_command_whose_argument_is_no_positive_number_undoes_nothing() {
    let stack = start().await;
    let chat = conversation(&stack, 1).await;
    for command in ["/undo 0", "/undo -1", "/undo all", "/undo 1.5", "/undo 1 2"] {
        refused(chat.exec(command).await, Reason::InvalidField);
    }
    assert_eq!(chat.texts().await.len(), 2);
}

#[tokio::test]
async fn an_undone_turn_reaches_the_model_neither_from_a_warm_agent_nor_after_a_crash() {
    let mut stack = start().await;
    let chat = conversation(&stack, 3).await;
    chat.undo(1).await;
    chat.say("warm").await;
    assert_eq!(stack.model.last_request().texts(), ["q1", "a1", "q2", "a2", "warm"]);

    chat.undo(2).await;
    stack.crash_and_restart().await;
    stack.api().await.session("s").say("cold").await;
    assert_eq!(stack.model.last_request().texts(), ["q1", "a1", "cold"]);
}

#[tokio::test]
async fn a_worker_that_was_never_told_of_an_undo_still_sends_nothing_of_the_undone_turn() {
    let mut stack = setup().three_processes().start().await;
    conversation(&stack, 2).await;
    // One node at a time, or the undo might be forwarded to the one that can reach the worker.
    stack.session_node().signal(Signal::TERM);
    stack.session_node().exit().await;
    let nowhere = afterword_harness::reserve_port();
    let (mut node, api) =
        stack.second_node("second", &nowhere.local_addr().unwrap().to_string()).await;
    api.session("s").undo(1).await;
    node.signal(Signal::TERM);
    node.exit().await;
    stack.replace_session_node().await;

    stack.api().await.session("s").say("next").await;
    assert_eq!(stack.model.last_request().texts(), ["q1", "a1", "next"]);
    let logs = stack.logs();
    assert!(!logs.contains("revising an agent") && !logs.contains("dropped an agent"));
}

#[tokio::test]
async fn an_undo_does_not_wait_for_a_frozen_worker() {
    let mut stack = setup().three_processes().start().await;
    let chat = conversation(&stack, 2).await;
    stack.worker(0).signal(Signal::STOP);
    let sooner_than_a_call_gives_up = std::time::Duration::from_secs(4);
    tokio::time::timeout(sooner_than_a_call_gives_up, chat.undo(1)).await.unwrap();
    stack.worker(0).signal(Signal::CONT);
    chat.say("next").await;
    assert_eq!(stack.model.last_request().texts(), ["q1", "a1", "next"]);
}

#[tokio::test]
async fn redo_takes_undos_back_one_by_one_across_a_restart_until_a_turn_starts() {
    let mut stack = start().await;
    let chat = conversation(&stack, 4).await;
    let (ids, session) = (chat.ids().await, chat.get().await);
    chat.undo(1).await;
    chat.undo(2).await;
    stack.crash_and_restart().await;

    let chat = stack.api().await.session("s");
    assert_eq!(call!(chat, redo, RedoRequest {}).unwrap().turns_restored, 2);
    assert_eq!(chat.ids().await, ids[..6]);
    chat.exec("/redo").await.unwrap();
    assert_eq!((chat.ids().await, chat.get().await.preview), (ids, session.preview));
    refused(chat.exec("/redo").await, Reason::NothingToRedo);
    chat.undo(1).await;
    chat.say("new").await;
    refused(chat.exec("/redo").await, Reason::NothingToRedo);
}

#[tokio::test]
async fn editing_the_last_of_40_turns_after_a_restart_hides_only_that_one() {
    let mut stack = start().await;
    let ids = conversation(&stack, 40).await.ids().await;
    stack.crash_and_restart().await;

    let chat = stack.api().await.session("s");
    let edited = chat.try_edit(&ids[78], "better").await.unwrap();
    assert!(edited.surviving_user_message_ids.iter().eq(ids[..78].iter().step_by(2)));
    chat.finish(&edited.run_id).await;
    chat.say("more").await;
    let messages = chat.messages(MessageView::Display).await;
    assert!(messages[..78].iter().map(|message| &message.message_id).eq(&ids[..78]));
    assert_eq!(
        (&*messages[78].text, messages[78].turn_ordinal, messages.len()),
        ("better", 40, 82)
    );
    assert!(stack.model.requests()[40..].iter().all(|request| !request.raw.contains("q40")));
}

#[tokio::test]
async fn an_edit_that_is_unsure_of_its_place_or_comes_during_a_turn_changes_nothing() {
    let stack = start().await;
    let chat = conversation(&stack, 2).await;
    let (ids, revision) = (chat.ids().await, chat.get().await.revision);
    refused(
        call!(chat, edit_turn, EditTurnRequest { message_id: &ids[2], text: "x" }),
        Reason::InvalidField,
    );
    refused(chat.try_edit(&ids[1], "a reply is no prompt").await, Reason::InvalidField);
    refused(chat.try_edit(&ids[2], " ").await, Reason::InvalidField);
    let misplaced = call!(
        chat,
        edit_turn,
        EditTurnRequest {
            message_id: &ids[2],
            text: "x",
            expected_revision: revision,
            expected_ordinal: 1u32
        }
    );
    refused(misplaced, Reason::RevisionConflict);

    let (run_id, gate) = stalled_turn(&stack, &chat, "q3").await;
    refused(chat.try_edit(&ids[2], "x").await, Reason::SessionBusy);
    gate.open();
    chat.finish(&run_id).await;
    assert_eq!(chat.texts().await, ["q1", "a1", "q2", "a2", "q3", "partial"]);
}

#[tokio::test]
async fn twenty_turns_stored_in_one_instant_after_an_undo_keep_their_order() {
    let mut stack = start().await;
    let chat = conversation(&stack, 1).await;
    chat.undo(1).await;
    let texts: Vec<_> = (0..40).map(|number| number.to_string()).collect();
    let roles = [Role::User, Role::Assistant].into_iter().cycle();
    let instant = prost_types::Timestamp::default();
    let said = roles
        .zip(&texts)
        .map(|(role, text)| request!(Message { role: role, text: text, created_at: instant }));
    chat.try_import(said.collect(), true).await.unwrap();
    stack.crash_and_restart().await;
    assert_eq!(stack.api().await.session("s").texts().await, texts);
}

#[tokio::test]
async fn retry_keeps_the_prompt_and_its_turn_and_hides_what_followed() {
    let stack = start().await;
    let chat = conversation(&stack, 1).await;
    stack.model.script([Reply::call("shell", &json!({})), Reply::status(400, "no")]);
    chat.failure(&chat.submit("q2").await).await;
    let prompt = chat.messages(MessageView::Display).await.remove(2);

    chat.finish(&chat.exec("/retry").await.unwrap().run_id).await;
    assert_eq!(stack.model.last_request().texts(), ["q1", "a1", "q2"]);
    let messages = chat.messages(MessageView::Display).await;
    assert_eq!((&messages[2], &messages[3].turn_id, messages.len()), (&prompt, &prompt.turn_id, 4));
    assert_eq!(
        (chat.messages(MessageView::Audit).await.len(), chat.get().await.message_count),
        (6, 4)
    );
}

#[tokio::test]
async fn a_fork_keeps_calls_with_their_results_and_then_goes_its_own_way() {
    let stack = start().await;
    let chat = stack.api().await.session("s");
    call!(chat, create_session, CreateSessionRequest { title: "T", instructions: "Be brief." })
        .unwrap();
    stack.model.script([Reply::call("a", &json!({})).and_call("b", "{}")]);
    chat.say("q1").await;
    chat.say("undone").await;
    chat.undo(1).await;
    let ids = chat.ids().await;

    let (whole, at_call) = (chat.fork("").await, chat.fork(&ids[1]).await);
    let copies = whole.messages(MessageView::Audit).await;
    assert!(copies.iter().map(|copy| &copy.origin_message_id).eq(&ids));
    assert!(copies.iter().all(|copy| !ids.contains(&copy.message_id)));
    assert_eq!(at_call.ids().await.len(), 4, "both results come along");
    let session = whole.get().await;
    assert_eq!((&*session.title, &*session.origin_session_id), ("T", "s"));

    for (side, own) in [(&chat, "left"), (&whole, "right"), (&at_call, "middle"), (&chat, "left")] {
        side.say(own).await;
        let request = stack.model.last_request();
        assert!(
            ["left", "right", "middle"]
                .iter()
                .all(|text| request.texts().contains(text) == (*text == own))
        );
        assert!(request.system() == "Be brief." && !request.raw.contains("Outcome unknown"));
    }
    refused(call!(chat, fork, ForkRequest { fork_session_id: &chat.id }), Reason::SessionExists);
    refused(call!(chat, fork, ForkRequest { message_id: "nope" }), Reason::MessageNotFound);
}

#[tokio::test]
async fn a_reset_starts_the_display_and_the_model_afresh_and_leaves_the_past_to_search_and_review()
{
    let stack = start().await;
    let chat = conversation(&stack, 1).await;
    chat.api.put_memory("Learned meanwhile.").await;
    chat.exec("/reset").await.unwrap();
    assert_eq!((chat.texts().await.len(), chat.get().await.message_count), (0, 0));
    refused(chat.exec("/undo").await, Reason::NothingToUndo);

    chat.say("anew").await;
    let request = stack.model.last_request();
    assert!(request.texts() == ["anew"] && request.system().contains("Learned meanwhile."));
    assert_eq!(chat.search("q1").await, ["q1"]);
    chat.refine("").await;
    assert_eq!(stack.model.last_request().texts()[..3], ["q1", "a1", "anew"]);
    assert!(chat.messages(MessageView::Audit).await.iter().all(|message| !message.rewound));
}

#[tokio::test]
async fn an_undo_makes_a_review_start_again_without_the_undone_words() {
    let stack = start().await;
    let chat = stack.api().await.import("s", &["q1", "a1", "I keep bees", "Nice."]).await;
    let gate = Gate::default();
    let proposal = || Reply::remember("Keeps bees.", "I keep bees");
    stack.model.script([proposal(), Reply::text("Done.").wait(&gate), proposal()]);
    let review = chat.start_refine("").await;
    gate.reached().await;
    chat.undo(1).await;

    assert!(chat.finish(&review).await.text.starts_with("Nothing to save."));
    assert!(!stack.model.request(2).await.raw.contains("bees"));
    chat.undo(1).await;
    refused(chat.try_refine("").await, Reason::NothingToRefine);
}

#[tokio::test]
async fn redo_brings_back_the_answer_that_a_failed_retry_hid() {
    let stack = start().await;
    let chat = conversation(&stack, 1).await;
    stack.model.script([Reply::status(400, "down")]);
    chat.failure(&chat.exec("/retry").await.unwrap().run_id).await;
    chat.exec("/redo").await.unwrap();
    assert_eq!(chat.texts().await, ["q1", "a1"]);
    assert_eq!(chat.get().await.message_count, 2);
}

#[tokio::test]
async fn an_undo_an_edit_and_a_retry_leave_the_agent_what_they_did_not_hide() {
    let stack = start().await;
    let chat = conversation(&stack, 4).await;
    chat.undo(1).await;
    chat.undo(1).await;
    chat.say("again").await;
    assert_eq!(stack.model.last_request().texts(), ["q1", "a1", "q2", "a2", "again"]);
    chat.finish(&chat.try_edit(&chat.ids().await[2], "edited").await.unwrap().run_id).await;
    chat.finish(&call!(chat, retry, RetryRequest {}).unwrap().run_id).await;
    assert_eq!(stack.model.last_request().texts(), ["q1", "a1", "edited"]);
    assert_eq!(stack.logs().matches("warm=false").count(), 1);
}
