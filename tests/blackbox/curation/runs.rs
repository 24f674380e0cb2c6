//! A curation as a run: how it starts, fails and goes on.

use super::*;

#[tokio::test]
async fn a_curation_fails_if_its_model_answers_no_question() {
    let (stack, api) = open(setup()).await;
    api.put_learned("Sings; paints").await;
    stack.model.always(|_| Reply::text("Lovely weather."));
    assert!(fail(&stack, &["curate"]).await.contains("never answered"));
    stack.model.always(judge);
    assert!(run(&stack, &["curate"]).await.contains("Added: paints"));
}

#[tokio::test]
async fn the_session_of_the_curations_takes_no_prompt() {
    let (stack, api) = open(setup()).await;
    let said = fail(&stack, &["ask", "--session", &begin(&api).await.1.session_id, "Hi"]).await;
    assert!(said.contains("has the curations"), "{said}");
}

#[tokio::test]
async fn a_curation_goes_on_after_a_crash_from_the_memory_that_it_was_at() {
    let ((mut stack, api), gate) = (open(setup()).await, Gate::default());
    api.put_learned("Sings; paints").await;
    api.put_learned("Has asthma").await;
    let held = gate.clone();
    stack.model.always(move |request| match &*request.input("Note") {
        "Has asthma" => Reply::default().wait(&held),
        _ => judge(request),
    });
    let (_, started) = begin(&api).await;
    gate.reached().await;
    assert_eq!(begin(&api).await.1, CurateResponse { joined: true, ..started.clone() });
    stack.model.always(|request| match &*request.input("Note") {
        "Sings; paints" => Reply::status(400, "asked twice"),
        _ => judge(request),
    });
    stack.crash_and_restart().await;
    let api = stack.api().await;
    let run = api.session(&started.session_id).finish(&started.run_id).await;
    assert_eq!((run.kind(), api.edits(&run.changeset_id).await.len()), (RunKind::Curation, 4));
}

#[tokio::test]
async fn a_memory_that_changes_during_a_curation_is_left_as_it_has_become() {
    let ((stack, api), gate) = (open(setup()).await, Gate::default());
    let id = api.put_learned("Sings; paints").await.memory_id;
    api.put_learned("Rows").await;
    let held = gate.clone();
    stack.model.always(move |request| match &*request.input("Note") {
        "Rows" => Reply::default().wait(&held).and_text("{}"),
        _ => judge(request),
    });
    let (curations, started) = begin(&api).await;
    gate.reached().await;
    run(&stack, &["memory", "edit", &id, "Dances"]).await;
    gate.open();
    assert_eq!(curations.finish(&started.run_id).await.changeset_id, "");
    assert_eq!(texts(&api).await, ["Dances", "Rows"]);
}

#[tokio::test]
async fn a_failed_curation_changes_nothing_and_loses_no_place() {
    let (stack, api) = open(setup()).await;
    api.put_learned("Sings; paints").await;
    stack.model.always(|_| Reply::status(400, "no schemas here"));
    assert!(fail(&stack, &["curate"]).await.contains("no schemas here"));
    stack.model.always(judge);
    assert!(run(&stack, &["curate"]).await.contains("Added: paints"));
}

#[tokio::test]
async fn only_a_profile_that_has_changed_enough_is_curated_unasked() {
    let setup =
        setup().set("learning.second_opinion", true).set("learning.curate_after_changes", 2);
    let (_stack, api) = open(setup.set("learning.curate_after_idle_secs", 0.2)).await;
    let other = api.create_profile("another").await;
    other.put_learned("Sings; paints").await;
    api.put_learned("Has bees").await;
    api.put_learned("Is fond of bees").await;
    eventually("the merge", async || (api.memories().await.len() == 1).then_some(())).await;
    let made = api.changesets().await.remove(0);
    assert!(api.session(&made.session_id).run(&made.run_id).await.automatic);
    assert_eq!(texts(&other).await, ["Sings; paints"]);
}

#[tokio::test]
async fn the_session_of_the_curations_is_not_listed() {
    let (stack, api) = open(setup()).await;
    api.import("talk", &["Hello there"]).await;
    curate(&api).await;
    assert!(run(&stack, &["history"]).await.contains("Hello there"));
}

#[tokio::test]
async fn eval_curates_a_case_that_has_no_messages() {
    let (stack, _) = open(setup()).await;
    let dentist = "Sees the dentist on 2025-03-10";
    let cases = [
        json!({"id": "a", "known": ["Has bees", "Is fond of bees", "Sings; paints"], "once": ["bees"], "apart": ["sings", "paints"]}),
        json!({"id": "b", "known": [dentist], "known_on": "2025-03-01", "gone": ["dentist"]}),
        json!({"id": "c", "known": ["Rows and runs", "Rows daily"], "once": ["rows"], "apart": ["rows", "runs"]}),
    ];
    let file = stack.root().join("cases.jsonl");
    std::fs::write(&file, cases.map(|case| case.to_string()).join("\n")).unwrap();
    let printed = run(&stack, &["eval", file.to_str().unwrap()]).await;
    assert!(printed.contains("ok   a\nok   b\nFAIL c") && printed.contains("4 of 7"), "{printed}");
}
