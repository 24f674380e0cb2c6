//! The review for models that do not drive tools, and how a review finds out that its model is one.

use afterword_harness::model::Request;
use serde_json::Value;

use crate::prelude::*;

/// With a model that gives these answers, and agreeable ones where they are `None`.
async fn answering(setup: Setup, answer: fn(&str, &Request) -> Option<Value>) -> Stack {
    let stack = setup.start().await;
    stack.model.always(move |request| {
        match request.question().and_then(|name| answer(name, request)) {
            Some(answer) => Reply::text(&answer.to_string()),
            None => Reply::agreeable(request),
        }
    });
    stack
}

fn structured() -> Setup {
    setup().set("review_mode", "structured")
}

fn by_default() -> Setup {
    setup().set("learning.second_opinion", true)
}

fn tool_requests(stack: &Stack) -> usize {
    stack.model.requests().iter().filter(|request| request.is_for_review()).count()
}

#[tokio::test]
async fn a_fact_that_suits_the_focus_is_saved_with_its_sentence() {
    let stack = answering(structured(), |name, request| match name {
        "focus" if !request.input("Sentence").contains("bees") => Some(json!({"verdict": "no"})),
        "when" => Some(json!({"topics": "honey, stings, Honey"})),
        _ => None,
    })
    .await;
    let chat = stack.api().await.import("s", &["Write a poem. I keep bees. I use vim."]).await;
    chat.refine("my hobbies").await;
    let [memory] = &chat.api.memories().await[..] else { panic!() };
    assert_eq!((&*memory.evidence[0].quote, &*memory.when), ("I keep bees.", "honey, stings"));
}

#[tokio::test]
async fn a_structured_review_is_shown_no_tools_result() {
    let stack = answering(structured(), |_, _| None).await;
    let chat = stack.api().await.import("s", &["Read it."]).await;
    let later = request!(Message { role: Role::User, text: "I keep bees." });
    let rows = tool_use("cat", "I keep wasps.").into_iter().chain([later]);
    chat.try_import(rows.collect(), true).await.unwrap();
    chat.refine("").await;
    assert_eq!(chat.api.memory_texts().await, ["I keep bees."]);
    assert!(stack.model.requests().iter().all(|request| !request.raw.contains("wasps")));
}

#[tokio::test]
async fn a_rule_that_the_model_overlooks_is_saved_in_the_users_words() {
    let stack = answering(structured(), |name, _| {
        (name == "sentence").then(|| json!({"kind": "preference"}))
    })
    .await;
    let chat =
        stack.api().await.import("s", &["Sort this list. Never put emoji in a reply."]).await;
    chat.refine("").await;
    assert_eq!(chat.api.memory_texts().await, ["The user said: Never put emoji in a reply."]);
}

#[tokio::test]
async fn an_event_is_learned_only_if_it_changes_what_is_known() {
    let stack = answering(structured().set("learning.second_opinion", true), |name, request| {
        let is_sale = request.last_text().contains("sold");
        let verdict = match name {
            "kind" if !request.input("Note").contains("drive") => "event",
            "compare" if is_sale => "changed",
            "instead" => "instead",
            "overtaken" => "untrue",
            _ => return None,
        };
        Some(json!({"verdict": verdict}))
    })
    .await;
    let said = ["I drive a van.", "Nice.", "I washed the van.", "Good.", "I sold the van."];
    for (profile, sessions) in [("one", &[&said[..]][..]), ("two", &[&said[..2], &said[2..]])] {
        let api = stack.api().await.create_profile(profile).await;
        for (number, said) in sessions.iter().enumerate() {
            api.import(&format!("s{number}"), said).await.refine("").await;
        }
        assert_eq!(api.memory_texts().await, ["I sold the van."], "{profile}");
    }
}

#[tokio::test]
async fn a_phrase_of_games_hides_nothing_unless_the_model_sees_a_game() {
    let stack = answering(structured(), |_, _| None).await;
    let chat = stack.api().await.import("s", &["Do you play chess?", "No.", "I row."]).await;
    chat.refine("").await;
    assert_eq!(chat.api.memory_texts().await, ["I row."]);
}

#[tokio::test]
async fn nothing_is_learned_from_a_game() {
    let stack =
        answering(structured(), |name, _| (name == "game").then(|| json!({"verdict": "role"})))
            .await;
    let chat = stack
        .api()
        .await
        .import("s", &["Pretend that I am a king.", "Sire.", "I own the sea."])
        .await;
    assert_eq!(chat.refine("").await.changeset_id, "");
}

#[tokio::test]
async fn a_medical_fact_is_pinned() {
    let stack =
        answering(structured(), |name, _| (name == "reach").then(|| json!({"verdict": "medical"})))
            .await;
    let chat = stack.api().await.import("s", &["I am allergic to wasps."]).await;
    chat.refine("").await;
    assert!(chat.api.memories().await[0].pinned);
}

#[tokio::test]
async fn forget_that_takes_back_what_the_same_review_has_learned() {
    let stack = answering(structured(), |name, request| match name {
        "facts" if request.input("The user wrote") == "Forget that." => {
            Some(json!({"facts": [], "wish": "forget"}))
        }
        "which" if request.input("1") == "I owe money." => Some(json!({"verdict": "1"})),
        _ => None,
    })
    .await;
    let said = ["I keep bees.", "Nice.", "I owe money.", "Noted.", "Forget that."];
    let chat = stack.api().await.import("s", &said).await;
    assert!(chat.refine("").await.text.contains("afterword memory delete --erase"));
    assert_eq!(chat.api.memory_texts().await, ["I keep bees."]);
}

#[tokio::test]
async fn a_review_that_begins_at_a_mark_sees_the_reply_before_it() {
    let stack = answering(structured().set("learning.review_every_turns", 1), |_, _| None).await;
    let chat = stack.api().await.import("s", &["Which queue?", "I suggest Redis."]).await;
    chat.say("Go with that").await;
    let asked = stack.model.request(1).await;
    assert_eq!(asked.input("The assistant wrote"), "I suggest Redis.");
}

#[tokio::test]
async fn later_steps_for_the_same_job_are_added_to_its_skill() {
    let stack = answering(structured(), |name, request| match name {
        "facts" => Some(json!({"facts": [], "wish": "steps"})),
        "steps" => {
            let said = request.input("The user wrote");
            Some(json!({"steps": Vec::from_iter(said.split(", ")), "title": "Brew tea"}))
        }
        _ => None,
    })
    .await;
    let api = stack.api().await;
    let first = api.import("a", &["warm the pot, steep"]).await;
    first.refine("").await;
    assert_eq!(first.refine("").await.changeset_id, "");
    api.import("b", &["weigh the leaves, strain"]).await.refine("").await;
    let body = api.skill("brew-tea").await.body;
    assert!(
        body.starts_with("1. warm the pot\n2. steep") && body.ends_with("2. strain\n"),
        "{body}"
    );
}

#[tokio::test]
async fn a_model_that_only_says_done_learns_by_default() {
    let stack = answering(by_default(), |_, _| None).await;
    let chat = stack.api().await.import("s", &["I keep bees."]).await;
    chat.refine("").await;
    assert_eq!(chat.api.memory_texts().await, ["I keep bees."]);
}

#[tokio::test]
async fn a_model_whose_server_refuses_tools_learns_by_default() {
    let stack = answering(by_default(), |_, _| None).await;
    stack.model.script([Reply::status(400, "this model does not support tools")]);
    let chat = stack.api().await.import("s", &["I keep bees."]).await;
    chat.refine("").await;
    assert_eq!(chat.api.memory_texts().await, ["I keep bees."]);
}

#[tokio::test]
async fn a_model_that_has_twice_missed_a_fact_is_no_longer_offered_tools_in_a_review() {
    let stack = answering(by_default(), |_, _| None).await;
    let api = stack.api().await;
    for kept in ["bees", "goats", "hens"] {
        api.import(kept, &[format!("I keep {kept}.")]).await.refine("").await;
    }
    assert_eq!((tool_requests(&stack), api.memories().await.len()), (2, 3));
}

#[tokio::test]
async fn a_model_that_has_driven_tools_is_believed_when_it_finds_nothing() {
    let stack = answering(by_default(), |_, _| None).await;
    let api = stack.api().await;
    for kept in ["bees", "goats", "hens"] {
        let said = format!("I keep {kept}.");
        stack.model.script([Reply::remember(&said, &said)]);
        api.import(kept, &[said]).await.refine("").await;
    }
    stack.model.forget_requests();
    assert_eq!(api.import("s", &["I wonder."]).await.refine("").await.text, "Nothing to save.");
    assert_eq!(stack.model.requests().len(), 1);
}

#[tokio::test]
async fn a_model_that_takes_no_part_fails_the_review() {
    for setup in [structured(), by_default()] {
        let stack = setup.start().await;
        let chat = stack.api().await.import("s", &["I keep bees."]).await;
        let (reason, message) = chat.failure(&chat.start_refine("").await).await;
        assert!(reason == "MODEL_REJECTED" && message.contains("review_mode"), "{message}");
    }
}

#[tokio::test]
async fn what_the_user_has_given_up_goes_though_no_fact_takes_its_place() {
    let stack = answering(structured().set("learning.second_opinion", true), |name, request| {
        let is_over = request.last_text().contains("packed");
        match name {
            "kind" if is_over => Some(json!({"verdict": "event"})),
            "quit" if is_over => Some(json!({"verdict": "yes"})),
            "overtaken" | "standing" if is_over => Some(json!({"verdict": "untrue"})),
            _ => None,
        }
    })
    .await;
    let api = stack.api().await;
    for (said, left) in [("I sing in a choir.", 1), ("I packed the choir in.", 0)] {
        api.import(said, &[said]).await.refine("").await;
        assert_eq!(api.memories().await.len(), left);
    }
}

#[tokio::test]
async fn steps_that_the_model_made_up_are_no_skill() {
    let stack = answering(structured(), |name, _| match name {
        "facts" => Some(json!({"facts": ["Brews green tea."], "wish": "steps"})),
        "steps" => {
            Some(json!({"steps": ["Warm the pot.", "Steep the tea briefly."], "title": "brew tea"}))
        }
        _ => None,
    })
    .await;
    let chat = stack.api().await.import("s", &["I brew green tea. How should I do that?"]).await;
    assert!(!chat.refine("").await.text.contains("skill"));
    assert_eq!(chat.api.memory_texts().await, ["Brews green tea."]);
}

#[tokio::test]
async fn what_ends_later_in_the_same_conversation_is_not_kept() {
    let stack = answering(structured(), |name, request| match name {
        _ if !request.last_text().contains("sold") => None,
        "overtaken" => Some(json!({"verdict": "untrue"})),
        "quit" => Some(json!({"verdict": "yes"})),
        "facts" => Some(json!({"facts": ["Has sold something."], "wish": "nothing"})),
        "kind" => Some(json!({"verdict": "event"})),
        _ => None,
    })
    .await;
    let said = ["I drive a lorry. I keep bees.", "Nice.", "The lorry is sold."];
    let chat = stack.api().await.import("s", &said).await;
    chat.refine("").await;
    assert_eq!(chat.api.memory_texts().await, ["I keep bees."]);
}
