//! The model proposes, and the server decides.

use crate::prelude::*;

#[tokio::test]
async fn a_quote_that_is_not_the_users_own_words_is_refused_and_the_model_is_told_why() {
    let stack = start().await;
    let api = stack.api().await;
    api.put_memory("Owns a red canoe.").await;
    api.import("elsewhere", &["I collect stamps"]).await;
    let chat = api.session("s");
    call!(chat, create_session, CreateSessionRequest { instructions: "Speak like a pirate." })
        .unwrap();
    let said = |role: Role, text: &str, visibility: Visibility, rewound: bool| {
        request!(Message { role: role, text: text, visibility: visibility, rewound: rewound })
    };
    let messages = vec![
        said(Role::User, "hello there", Visibility::Normal, false),
        said(Role::Assistant, "You must love jazz", Visibility::Normal, false),
        said(Role::User, "some scaffolding", Visibility::ModelOnly, false),
        said(Role::User, "an undone thought", Visibility::Normal, true),
    ];
    chat.try_import(messages, true).await.unwrap();

    let quotes = [
        "Speak like a pirate.",
        "Owns a red canoe.",
        "words nobody said",
        "You must love jazz",
        "some scaffolding",
        "an undone thought",
        "I collect stamps",
        "Review the conversation so far",
    ];
    stack.model.script(quotes.map(|quote| Reply::remember("Junk.", quote)));
    let run = chat.refine("").await;

    assert_eq!(run.text, "Nothing to save.\nRefused 8 proposals: not the user's words (8).");
    assert_eq!(api.memory_texts().await, ["Owns a red canoe."]);
    assert!(stack.model.last_request().last_text().contains("not in any of the user's messages"));
}

#[tokio::test]
async fn a_tool_outside_the_allow_list_or_a_malformed_call_runs_nothing() {
    let stack = start().await;
    let chat = stack.api().await.import("s", &["I keep bees"]).await;
    let arguments = json!({"action": "add", "content": "Keeps bees.", "evidence": "I keep bees"});
    stack
        .model
        .script([Reply::call("terminal", &arguments).and_call("memory", "{\"action\": \"add\"")]);

    let run = chat.refine("").await;
    assert!(
        run.text.ends_with("a tool that a review may not use (1), malformed (1)."),
        "{}",
        run.text
    );
    let request = stack.model.last_request();
    assert!(request.texts().iter().rev().take(2).all(|result| result.starts_with("Refused")));
    assert!(chat.api.memories().await.is_empty());
}

#[tokio::test]
async fn a_review_that_calls_tools_for_ever_stops_at_its_budget_says_so_and_keeps_what_stood() {
    let stack = start().await;
    let chat = stack.api().await.import("s", &["I keep bees"]).await;
    stack.model.always(|_| Reply::remember("Keeps bees.", "I keep bees"));

    let run_id = chat.start_refine("").await;
    assert_eq!(chat.failure(&run_id).await.0, "BUDGET_SPENT");
    assert!(chat.run(&run_id).await.text.starts_with("The review stopped at its budget"));
    assert_eq!(stack.model.requests().len(), 16);
    assert_eq!(chat.api.memory_texts().await, ["Keeps bees."]);
}

#[tokio::test]
async fn a_review_changes_what_the_agent_learned_and_not_what_the_user_wrote() {
    let stack = start().await;
    let chat = stack
        .api()
        .await
        .import("s", &["I live in Oslo with a cat", "Oh.", "I moved to Bergen"])
        .await;
    stack
        .model
        .script([Reply::remember("In Oslo.", "in Oslo"), Reply::remember("Has a cat.", "a cat")]);
    chat.refine("").await;
    chat.api.put_memory("Mine.").await;

    let ids: Vec<_> =
        chat.api.memories().await.into_iter().map(|memory| memory.memory_id).collect();
    let edit = |action, id: &str| {
        Reply::call(
            "memory",
            &json!({"action": action, "id": id, "content": "In Bergen.", "evidence": "I moved"}),
        )
    };
    stack.model.script([
        edit("replace", &ids[2]),
        edit("replace", &ids[0]),
        edit("remove", &ids[1]),
    ]);
    let run = chat.refine("").await;

    assert!(run.text.contains("would change what the user wrote (1)"), "{}", run.text);
    let memories = chat.api.memories().await;
    let left: Vec<_> = memories.iter().map(|memory| (&*memory.content, memory.version)).collect();
    assert_eq!(left, [("In Bergen.", 2), ("Mine.", 1)]);
}

#[tokio::test]
async fn a_proposal_is_decided_again_if_knowledge_changed_during_the_review() {
    let stack = start().await;
    let chat = stack.api().await.import("s", &["I keep bees"]).await;
    let gate = Gate::default();
    stack
        .model
        .script([Reply::remember("Keeps bees.", "I keep bees"), Reply::text("Done.").wait(&gate)]);
    let run_id = chat.start_refine("").await;
    gate.reached().await;
    chat.api.put_memory("keeps bees").await;
    gate.open();

    assert_eq!(
        chat.finish(&run_id).await.text,
        "Nothing to save.\nRefused 1 proposal: already known (1)."
    );
    assert_eq!(chat.api.memory_texts().await, ["keeps bees"]);
}

#[tokio::test]
async fn reviews_that_end_together_all_land() {
    let stack = start().await;
    let api = stack.api().await;
    let gate = Gate::default();
    let held = gate.clone();
    stack.model.always(move |request| match request.follows_calls() {
        true => Reply::text("Done.").wait(&held),
        false => Reply::remember(request.texts()[0], request.texts()[0]),
    });
    let mut reviews = Vec::new();
    for number in 0..8 {
        let chat = api.import(&number.to_string(), &[format!("fact {number}")]).await;
        reviews.push((chat.start_refine("").await, chat));
    }
    stack.model.request(15).await;
    gate.open();
    for (run_id, chat) in reviews {
        chat.finish(&run_id).await;
    }
    assert_eq!(api.memories().await.len(), 8);
}

#[tokio::test]
async fn a_structured_review_asks_about_each_statement_and_saves_the_users_own_sentence() {
    let stack = setup().set("review_mode", "structured").start().await;
    let said = [
        "I keep bees. Is honey sweet? Write a poem.",
        "I am a poet.",
        "Thanks a lot. I keep bees.",
    ];
    let chat = stack.api().await.import("s", &said).await;
    stack.model.always(|request| {
        let kind = if request.last_text().contains("bees") { "fact" } else { "task" };
        Reply::text(&json!({"kind": kind}).to_string())
    });
    chat.refine("my hobbies").await;

    let requests = stack.model.requests();
    assert_eq!(requests.len(), 3, "one for each distinct statement of the user's");
    for request in requests {
        assert!(request.system().contains("my hobbies") && request.body["tools"].is_null());
        assert_eq!(request.body["response_format"]["type"], "json_schema");
    }
    let memories = chat.api.memories().await;
    let learned: Vec<_> = memories.iter().map(|m| (&*m.content, &*m.evidence[0].quote)).collect();
    assert_eq!(learned, [("The user said: I keep bees.", "I keep bees.")]);
}

#[tokio::test]
async fn a_structured_review_whose_model_ignores_the_schema_fails_rather_than_find_nothing() {
    let stack = setup().set("review_mode", "structured").start().await;
    let chat = stack.api().await.import("s", &["I keep bees."]).await;
    let (reason, message) = chat.failure(&chat.start_refine("").await).await;
    assert!(reason == "MODEL_REJECTED" && message.contains("review_mode"), "{message}");
}
