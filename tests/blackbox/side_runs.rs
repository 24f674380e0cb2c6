//! Side runs, titles, mixtures of agents, and changes to the launch policy.

use afterword_harness::model::ScriptedModel;

use crate::prelude::*;

#[tokio::test]
async fn side_runs_answer_by_event_beside_a_turn_and_write_nothing() {
    let stack = start().await;
    let chat = conversation(&stack, 1).await;
    chat.exec("/prompt Be brief.").await.unwrap();
    let (turn, gate) = stalled_turn(&stack, &chat, "I keep bees").await;
    let mut watcher = chat.watch(None).await;

    stack.model.script([Reply::remember("Keeps bees.", "I keep bees"), Reply::text("Bees.")]);
    let aside = watcher.until_ended(&chat.exec("/btw what do I keep?").await.unwrap().run_id).await;
    assert_eq!((aside.kind(), &*aside.text), (RunKind::Aside, "Bees."));
    assert!(stack.model.request(2).await.extends(&stack.model.request(1).await));

    let background = watcher.until_ended(&chat.exec("/bg count").await.unwrap().run_id).await;
    let request = stack.model.last_request();
    assert_eq!(
        (request.system(), &request.texts()[..], &*background.text),
        ("Be brief.", &["count"][..], "re: count")
    );

    gate.open();
    chat.finish(&turn).await;
    assert_eq!(chat.messages(MessageView::Audit).await.len(), 4);
    assert!(chat.api.memories().await.is_empty());
    assert_eq!(chat.get().await.usage.unwrap().side_runs.unwrap().requests, 3);
}

#[tokio::test]
async fn a_side_run_leaves_the_session_idle_outlasts_an_undo_and_ends_once_on_cancel_or_crash() {
    let mut stack = start().await;
    let chat = conversation(&stack, 1).await;
    let mut runs = Vec::new();
    for _ in 0..8 {
        let gate = stack.model.stall_after("Hm.");
        runs.push((chat.exec("/bg task").await.unwrap().run_id, gate.clone()));
        gate.reached().await;
    }
    refused(chat.exec("/bg one too many").await, Reason::QueueFull);
    assert_eq!(chat.get().await.status(), SessionStatus::Idle);
    chat.undo(1).await;
    runs[0].1.open();
    chat.finish(&runs[0].0).await;
    assert_eq!(chat.cancel("").await, runs[7].0);

    stack.crash_and_restart().await;
    let chat = stack.api().await.session("s");
    assert_eq!(
        (chat.run(&runs[1].0).await.state(), ends_of(&chat, &runs[1].0).await),
        (RunState::Interrupted, 1)
    );
}

#[tokio::test]
async fn a_session_gets_one_title_after_its_first_turn_unless_the_user_gave_one() {
    let stack = setup().set("auto_title", true).start().await;
    let chat = stack.chat("s").await;
    stack.model.script([Reply::text("a1"), Reply::text("\n\"Keeping Bees.\"\nHope that helps")]);
    chat.say("q1").await;
    eventually("a title", async || (chat.get().await.title == "Keeping Bees").then_some(())).await;
    assert_eq!(stack.model.last_request().last_text(), "user: q1\nassistant: a1");
    chat.say("q2").await;
    assert_eq!(call!(chat, list_runs, ListRunsRequest {}).unwrap().runs.len(), 3);

    let other = stack.chat("other").await;
    stack.model.script([Reply::text("a1")]);
    let gate = stack.model.stall_after("The Model's");
    other.say("q1").await;
    other.exec("/title Mine").await.unwrap();
    gate.open();
    other.finish(&call!(other, list_runs, ListRunsRequest {}).unwrap().runs[0].run_id).await;
    assert_eq!(other.exec("/title").await.unwrap().output, "Mine");
}

#[tokio::test]
async fn a_moa_turn_is_drafted_and_aggregated_and_the_session_is_then_back_on_its_own_model() {
    let (first, second, judge) =
        (ScriptedModel::start().await, ScriptedModel::start().await, ScriptedModel::start().await);
    let models = setup()
        .set("models.a.url", first.url())
        .set("models.b.url", second.url())
        .set("models.j.url", judge.url());
    let stack = models
        .set("model", "scripted")
        .set("moa.references", "a,b")
        .set("moa.aggregator", "j")
        .start()
        .await;
    let chat = conversation(&stack, 1).await;
    first.script([Reply::text("Draft A"), Reply::status(400, "down"), Reply::status(400, "down")]);
    second.script([Reply::text("Draft B"), Reply::text("Only B"), Reply::status(400, "down")]);
    judge.always(|_| Reply::text("Verdict"));
    let moa = async || chat.exec("/moa which?").await.unwrap().run_id;

    assert_eq!(chat.finish(&moa().await).await.usage.unwrap().requests, 3);
    assert_eq!(first.last_request().texts(), ["q1", "a1", "which?"]);
    assert!(
        ["which?", "Draft A", "Draft B"]
            .iter()
            .all(|text| judge.last_request().last_text().contains(text))
    );
    chat.finish(&moa().await).await;
    assert_eq!(chat.failure(&moa().await).await.0, "MODEL_REJECTED");

    chat.refine("").await;
    let request = stack.model.last_request();
    assert!(
        request.texts()[..4] == ["q1", "a1", "which?", "Verdict"] && !request.raw.contains("Draft")
    );
    assert_eq!(chat.say("next").await.text, "re: next");
}

#[tokio::test]
async fn a_reference_with_a_small_window_drafts_from_the_latest_turns_and_nothing_is_compacted() {
    let small = ScriptedModel::start().await;
    let models = setup().set("models.a.url", small.url()).set("models.a.context_window", 500);
    let stack = models.set("model", "scripted").set("moa.references", "a").start().await;
    let long = "x".repeat(2000);
    let chat = stack.api().await.import("s", &[&*long, "a1", "q2", "a2"]).await;
    chat.finish(&chat.exec("/moa which?").await.unwrap().run_id).await;
    assert_eq!(small.last_request().texts(), ["q2", "a2", "which?"]);
    assert_eq!(stack.model.last_request().texts()[0], long);
}

#[tokio::test]
async fn moa_without_reference_models_is_refused_before_anything_is_stored() {
    let stack = start().await;
    let chat = stack.chat("s").await;
    assert!(
        refused(chat.exec("/moa hi").await, Reason::ModelNotConfigured).contains("moa.references")
    );
    assert!(chat.texts().await.is_empty());
}

#[tokio::test]
async fn a_changed_model_and_instructions_outlast_a_crash_and_the_review_still_sees_it_all() {
    let other = ScriptedModel::start().await;
    let mut stack =
        setup().set("models.other.url", other.url()).set("model", "scripted").start().await;
    let chat = conversation(&stack, 1).await;
    refused(chat.exec("/model nope").await, Reason::ModelNotConfigured);
    chat.exec("/model other").await.unwrap();
    call!(chat, set_instructions, SetInstructionsRequest { instructions: "Be brief." }).unwrap();
    chat.refine("").await;
    call!(chat, close_session, CloseSessionRequest {}).unwrap();
    chat.refine("").await;
    stack.crash_and_restart().await;

    let chat = stack.api().await.session("s");
    chat.say("q2").await;
    let requests = other.requests();
    assert!(
        requests.len() == 3
            && requests.iter().all(|r| r.system() == "Be brief." && r.texts()[..2] == ["q1", "a1"])
    );
    assert_eq!(chat.exec("/model").await.unwrap().output, "* other\n  scripted");
    chat.exec("/prompt -").await.unwrap();
    assert!(chat.exec("/prompt").await.unwrap().output.contains("default"));
}
