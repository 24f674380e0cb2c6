//! The review for small models: it asks about the user's sentences, and saves their own words.

use afterword_harness::model::Request;

use crate::prelude::*;

/// A model for which `lasting` marks a fact, and which says yes to every other question about one with it.
async fn start_sorting(lasting: &'static [&'static str]) -> Stack {
    let stack = setup().set("review_mode", "structured").start().await;
    stack.model.always(move |request: &Request| {
        let field = request.body["response_format"]["json_schema"]["schema"]["required"][0]
            .as_str()
            .unwrap();
        let answer = match (field, lasting.iter().any(|word| request.last_text().contains(word))) {
            ("kind", true) => "bio",
            ("kind", false) => "request",
            ("answer", _) if request.last_text().contains("bees") => "yes",
            ("answer", _) => "no",
            ("earlier", _) => "outdated",
            ("topics", _) => "honey, stings",
            ("sort", _) if request.last_text().contains("allergic") => "medical",
            ("sort", _) => "other",
            _ => "Brew tea",
        };
        Reply::text(&json!({field: answer}).to_string())
    });
    stack
}

#[tokio::test]
async fn the_users_own_sentence_is_saved_if_it_lasts_and_suits_the_focus() {
    let stack = start_sorting(&["bees", "vim"]).await;
    let said =
        ["I keep bees, is honey sweet? Write me a poem. I use vim. Make it short.", "I am a poet."];
    let chat = stack.api().await.import("s", &said).await;
    chat.try_import(tool_use("cat", "I keep bees and wasps.").into(), true).await.unwrap();
    chat.refine("my hobbies").await;

    let requests = stack.model.requests();
    assert_eq!(requests.len(), 7, "three kinds, the focus twice, and a memory's `when` and pin");
    assert!(
        requests
            .iter()
            .all(|request| request.body["tools"].is_null() && !request.raw.contains("wasps"))
    );
    let memories = chat.api.memories().await;
    let learned: Vec<_> = memories.iter().map(|m| (&*m.content, &*m.evidence[0].quote)).collect();
    assert_eq!(learned, [("The user said: I keep bees", "I keep bees")]);
    assert_eq!((&*memories[0].when, memories[0].pinned), ("honey, stings", false));
}

#[tokio::test]
async fn a_fact_replaces_another_only_if_the_user_speaks_of_a_change() {
    let stack = start_sorting(&["live"]).await;
    let api = stack.api().await;
    api.import("a", &["I live in Oslo. My parents live in Bodø."]).await.refine("").await;
    assert_eq!(api.memories().await.len(), 2);
    api.import("b", &["I left Oslo and live in Bergen."]).await.refine("").await;
    let expected = [
        "The user said: I left Oslo and live in Bergen.",
        "The user said: My parents live in Bodø.",
    ];
    assert_eq!(api.memory_texts().await, expected);
}

#[tokio::test]
async fn taught_steps_become_a_skill_and_later_ones_a_patch_to_it() {
    let stack = start_sorting(&[]).await;
    let api = stack.api().await;
    let first = api.import("a", &["For tea, always: warm the pot, then steep, then pour."]).await;
    first.refine("").await;
    assert_eq!(api.skill("brew-tea").await.body, "1. warm the pot\n2. steep\n3. pour\n");
    assert_eq!(first.refine("").await.changeset_id, "");

    api.import("b", &["Next time: weigh the leaves, then steep, then strain."])
        .await
        .refine("")
        .await;
    let skill = api.skill("brew-tea").await;
    assert!(
        skill.version == 2
            && skill.body.starts_with("1. warm")
            && skill.body.ends_with("3. strain\n")
    );
}

#[tokio::test]
async fn a_model_that_ignores_the_schema_fails_the_review_rather_than_find_nothing() {
    let stack = setup().set("review_mode", "structured").start().await;
    let chat = stack.api().await.import("s", &["I keep bees."]).await;
    let (reason, message) = chat.failure(&chat.start_refine("").await).await;
    assert!(reason == "MODEL_REJECTED" && message.contains("review_mode"), "{message}");
}

#[tokio::test]
async fn a_medical_fact_is_pinned() {
    let stack = start_sorting(&["allergic"]).await;
    let chat = stack.api().await.import("s", &["I am allergic to wasps."]).await;
    chat.refine("").await;
    assert!(chat.api.memories().await[0].pinned);
}
