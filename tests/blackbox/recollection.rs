//! What a turn and a review are given of the profile's knowledge, and of the time.

use crate::prelude::*;

/// A stack whose profile has more memories than a prompt has room for.
async fn crowded() -> (Stack, Api) {
    let stack = setup().set("limits.knowledge_prompt_bytes", 1000).start().await;
    let api = stack.api().await;
    for number in 0..40 {
        api.put_learned(&format!("Parcel {number} went to shelf {number}.")).await;
    }
    (stack, api)
}

async fn in_project(api: &Api, project: &str) -> Chat {
    let created =
        call!(api.session(""), create_session, CreateSessionRequest { project: project }).unwrap();
    api.session(&created.session.unwrap().session_id)
}

#[tokio::test]
async fn a_prompt_brings_what_bears_on_it_once() {
    let (stack, api) = crowded().await;
    let boat = api.put_learned("The boat is in Oslo.").await;
    let chat = stack.chat("s").await;
    chat.say("Where is my boat?").await;
    chat.say("Is the boat safe there?").await;

    let [first, second] = &stack.model.requests()[..] else { panic!() };
    assert!(first.head().contains("- The boat is in Oslo. (") && !first.raw.contains("Parcel"));
    assert!(second.extends(first) && second.raw.matches("in Oslo").count() == 1);
    assert_eq!(chat.messages(MessageView::Display).await[0].recalled, [boat.into()]);
}

#[tokio::test]
async fn a_cold_agent_and_a_fork_send_what_the_warm_one_did() {
    let (mut stack, api) = crowded().await;
    api.put_learned("The boat is in Oslo.").await;
    stack.chat("s").await.say("Where is my boat?").await;
    let first = stack.model.last_request();
    stack.crash_and_restart().await;

    let chat = stack.api().await.session("s");
    for chat in [chat.fork("").await, chat] {
        chat.say("Thanks.").await;
        assert!(stack.model.last_request().extends(&first));
    }
}

#[tokio::test]
async fn a_short_follow_up_recalls_by_the_exchange_before_it() {
    let (stack, api) = crowded().await;
    api.put_learned("Lisbon has the user's dentist.").await;
    let chat = stack.chat("s").await;
    stack.model.script([Reply::text("Try Lisbon.")]);
    chat.say("Suggest a city.").await;
    chat.say("Go on").await;
    assert!(stack.model.last_request().head().contains("dentist"));
}

#[tokio::test]
async fn a_deleted_memory_drops_out_of_the_turn_that_recalled_it() {
    let (stack, api) = crowded().await;
    let chat = stack.chat("s").await;
    for (erase, place) in [(false, "Oslo"), (true, "Bergen")] {
        let boat = api.put_learned(&format!("The boat is in {place}.")).await;
        chat.say("Where is my boat?").await;
        chat.say("Thanks.").await;
        assert!(stack.model.last_request().raw.contains(place));
        know!(api, delete_memory, DeleteMemoryRequest { memory_id: boat.memory_id, erase: erase })
            .unwrap();
        chat.say("And now?").await;
        assert!(!stack.model.last_request().raw.contains(place));
    }
    assert!(!stack.stores("Bergen").await);
}

#[tokio::test]
async fn a_pin_keeps_a_memory_in_the_core_and_a_when_finds_it_by_other_words() {
    let (stack, api) = crowded().await;
    let chat = api.import("old", &["I have a severe peanut allergy. I use Fedora."]).await;
    let add = |content, pinned, when| {
        Reply::call(
            "memory",
            &json!({"action": "add", "content": content, "evidence": content, "pinned": pinned, "when": when}),
        )
    };
    review(
        &stack,
        &chat,
        [
            add("I have a severe peanut allergy", true, ""),
            add("I use Fedora", false, "installing, packages"),
        ],
    )
    .await;
    stack.chat("s").await.say("How do I install ffmpeg?").await;

    let request = stack.model.last_request();
    assert!(request.system().contains("peanut") && request.head().contains("Fedora"));
    assert!(!request.raw.contains("installing, packages"));
}

#[tokio::test]
async fn the_agent_pins_within_a_bound() {
    let stack = start().await;
    let facts: Vec<_> = (0..30).map(|number| format!("I own {number} hats")).collect();
    let chat = stack.api().await.import("s", &[facts.join(". ")]).await;
    let pin = |reply: Reply, fact| {
        reply.and_call(
            "memory",
            &json!({"action": "add", "content": fact, "evidence": fact, "pinned": true})
                .to_string(),
        )
    };
    review(&stack, &chat, [facts.iter().fold(Reply::default(), pin)]).await;
    let memories = chat.api.memories().await;
    assert_eq!((memories.len(), memories.iter().filter(|memory| memory.pinned).count()), (30, 24));
}

#[tokio::test]
async fn a_memory_added_meanwhile_is_in_the_next_turn_of_an_open_session() {
    let stack = start().await;
    let chat = conversation(&stack, 1).await;
    let before = stack.model.last_request();
    chat.api.put_memory("I cook for two.").await;
    chat.say("Unrelated.").await;
    let after = stack.model.last_request();
    assert!(
        after.extends(&before)
            && after.head().contains("I cook for two.")
            && after.last_text() == "Unrelated."
    );
}

#[tokio::test]
async fn a_recalled_memory_is_replaced_by_its_handle_and_keeps_its_when() {
    let (stack, api) = crowded().await;
    let put = know!(
        api,
        put_memory,
        PutMemoryRequest {
            content: "The boat is in Oslo.",
            when: "sailing".to_owned(),
            author: Author::Agent
        }
    );
    let id = put.unwrap().memory.unwrap().memory_id;
    stack.model.script([Reply::replace(
        afterword_client::handle(&id),
        "The boat is in Bergen.",
        "my boat is in Bergen",
    )]);
    stack.chat("s").await.say("Now my boat is in Bergen").await;
    let boat = api.memories().await.pop().unwrap();
    assert_eq!(
        (boat.memory_id, &*boat.content, &*boat.when),
        (id, "The boat is in Bergen.", "sailing")
    );
}

#[tokio::test]
async fn a_review_is_shown_the_neighbours_that_its_core_lacks() {
    let (stack, api) = crowded().await;
    api.put_learned("The user works at Acme.").await;
    api.put_learned("Globex is a rival.").await;
    let chat = api.import("s", &["I started work at a new place.", "Where?", "Over there."]).await;
    review(
        &stack,
        &chat,
        [Reply::remember("I started work at a new place", "I started work at a new place")],
    )
    .await;
    let [first, second] = &stack.model.requests()[..] else { panic!() };
    assert!(
        first.last_text().contains("Acme")
            && second.last_text().contains("Acme")
            && !second.raw.contains("Globex")
    );
}

#[tokio::test]
async fn dates_are_those_of_the_saying_in_the_profiles_zone() {
    let stack = start().await;
    let api = stack.api().await;
    run(&stack, &["profiles", "set", "default", "--time-zone", "Asia/Tokyo"]).await;
    let (words, evening) = (
        "I start at the library tomorrow",
        prost_types::Timestamp::date_time(2025, 3, 4, 20, 0, 0).unwrap(),
    );
    let old = api.session("old");
    old.try_import(
        vec![request!(Message { role: Role::User, text: words, created_at: evening })],
        false,
    )
    .await
    .unwrap();
    review(&stack, &old, [Reply::remember(words, words)]).await;
    assert!(stack.model.last_request().raw.contains("Now: Wednesday 2025-03-05 05:00 +09:00"));
    assert_eq!(api.memories().await[0].said_at, Some(evening));

    let chat = stack.chat("s").await;
    chat.say("How many days are left in this month?").await;
    let asked = jiff::Timestamp::from_second(
        chat.messages(MessageView::Display).await[0].created_at.unwrap().seconds,
    )
    .unwrap();
    let request = stack.model.last_request();
    assert!(request.head().contains(&asked.in_tz("Asia/Tokyo").unwrap().date().to_string()));
    assert!(request.system().contains("library tomorrow (2025-03-05, id "));
    assert!(
        fail(&stack, &["profiles", "set", "default", "--time-zone", "Mars/Base"])
            .await
            .contains("IANA")
    );
}

#[tokio::test]
async fn a_project_gets_its_own_memories_and_the_personal_ones() {
    let stack = start().await;
    let api = stack.api().await;
    let open = conversation(&stack, 1).await;
    for (project, scope, words) in [
        ("a", "project", "We indent with tabs"),
        ("b", "project", "We indent with spaces"),
        ("b", "everywhere", "I am colour-blind"),
    ] {
        stack.model.script([Reply::call(
            "memory",
            &json!({"action": "add", "content": words, "evidence": words, "scope": scope}),
        )]);
        in_project(&api, project).await.say(words).await;
    }
    for (chat, expected) in
        [(in_project(&api, "a").await, [true, false, true]), (open, [false, false, true])]
    {
        let asked = stack.model.requests().len();
        stack.model.script([Reply::call("session_search", &json!({"query": "indent"}))]);
        chat.say("How?").await;
        let first = stack.model.request(asked).await;
        assert_eq!(
            ["with tabs", "with spaces", "colour-blind"].map(|text| first.raw.contains(text)),
            expected
        );
        assert!(!chat.results().await[0].text.contains("- We indent with spaces"));
    }
}

#[tokio::test]
async fn a_project_survives_a_fork_and_an_export() {
    let stack = start().await;
    let chat = in_project(&stack.api().await, "shop").await;
    chat.say("Hello").await;
    assert_eq!(chat.fork("").await.get().await.project, "shop");
    std::fs::write(stack.root().join("s.jsonl"), run(&stack, &["export", &chat.id]).await).unwrap();
    let other = chat.api.create_profile("other").await;
    run(&stack, &["import", "afterword", "s.jsonl", "--profile", "other"]).await;
    assert_eq!(other.session(&chat.id).get().await.project, "shop");
}

#[tokio::test]
async fn standing_instructions_are_for_each_new_session() {
    let stack = start().await;
    let old = conversation(&stack, 1).await;
    run(&stack, &["profiles", "set", "default", "--instructions", "Answer in Dutch."]).await;
    for (chat, has_them) in [(old, false), (stack.chat("new").await, true)] {
        chat.say("Hello").await;
        assert_eq!(stack.model.last_request().system().contains("Answer in Dutch."), has_them);
    }
}

#[tokio::test]
async fn a_deleted_skill_stays_out_of_its_head_when_another_takes_its_name() {
    let stack = start().await;
    let chat = conversation(&stack, 1).await;
    chat.api.put_skill("tea", "Steep.", Author::User).await;
    chat.say("q2").await;
    let recalled = async || chat.messages(MessageView::Display).await[2].recalled.len();
    assert_eq!(recalled().await, 1);
    know!(chat.api, delete_skill, DeleteSkillRequest { name: "tea" }).unwrap();
    chat.api.put_skill("tea", "Boil.", Author::User).await;
    assert_eq!(recalled().await, 0);
}

#[tokio::test]
async fn the_agent_unpins_a_memory_without_changing_its_day() {
    let stack = start().await;
    let chat = stack.chat("s").await;
    let put = know!(
        chat.api,
        put_memory,
        PutMemoryRequest { content: "Allergic to peanuts.", pinned: true, author: Author::Agent }
    );
    let (before, said) = (put.unwrap().memory.unwrap(), "You need not always mention peanuts");
    let unpin =
        json!({"action": "replace", "id": before.memory_id, "pinned": false, "evidence": said});
    stack.model.script([Reply::call("memory", &unpin)]);
    chat.say(said).await;
    let after = chat.api.memories().await.remove(0);
    assert_eq!((after.pinned, after.said_at), (false, before.said_at));
}

#[tokio::test]
async fn a_new_pin_reaches_an_open_session_past_many_newer_memories() {
    let (stack, api) = crowded().await;
    let chat = conversation(&stack, 1).await;
    know!(api, put_memory, PutMemoryRequest { content: "Allergic to peanuts.", pinned: true })
        .unwrap();
    for number in 0..40 {
        api.put_memory(&format!("Crate {number}.")).await;
    }
    chat.say("Hello").await;
    assert!(stack.model.last_request().head().contains("peanuts"));
}

#[tokio::test]
async fn a_retry_sends_the_same_request() {
    let (stack, _) = crowded().await;
    let chat = stack.chat("s").await;
    chat.say("Where is a parcel?").await;
    chat.finish(&chat.exec("/retry").await.unwrap().run_id).await;
    let [first, second] = &stack.model.requests()[..] else { panic!() };
    assert!(first.head().contains("Parcel") && first.raw == second.raw);
}

#[tokio::test]
async fn a_turn_whose_recall_fails_goes_on_with_a_warning() {
    let (stack, _) = crowded().await;
    stack.tamper("ALTER TABLE edit_vectors RENAME TO lost").await;
    let run = stack.chat("s").await.say("Where is parcel 7?").await;
    assert_eq!(warnings(&run), [WarningKind::RecallFailed]);
}
