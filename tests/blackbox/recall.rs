//! The Recall RPC and the `session_search` tool, by words.

use prost_types::Timestamp;

use crate::prelude::*;

fn day(month: u8, day: u8) -> Timestamp {
    Timestamp::date(2026, month, day).unwrap()
}

async fn said_on(api: &Api, session_id: &str, time: Timestamp, texts: &[&str]) -> Chat {
    let roles = [Role::User, Role::Assistant].into_iter().cycle();
    let messages = roles
        .zip(texts)
        .map(|(role, text)| request!(Message { role: role, text: *text, created_at: time }));
    let chat = api.session(session_id);
    chat.try_import(messages.collect(), false).await.unwrap();
    chat
}

#[tokio::test]
async fn a_question_finds_other_forms_of_its_words_and_whole_identifiers() {
    let stack = start().await;
    let api = stack.api().await;
    let cases = [
        (
            "what error did the linter report for billing/invoice.py?",
            "E501 in src/billing/invoice.py:42",
        ),
        ("migration", "We ran the migrations."),
        ("heating decision", "Decided on the heat pump"),
        ("Katze", "Ich habe zwei Katzen, und beide schlafen den ganzen Tag."),
        ("東京はいつ", "来月東京に引っ越します"),
    ];
    api.import("other", &["The invoice for billing is late, says the py team."]).await;
    for (number, (_, text)) in cases.iter().enumerate() {
        api.import(&number.to_string(), &[text]).await;
    }
    for (query, text) in cases {
        assert_eq!(api.recall(query).await.first().map(String::as_str), Some(text), "{query}");
    }
    for query in ["", "'); DROP TABLE messages; --", "\0*^\"", &"long ".repeat(100_000)] {
        assert_eq!(api.recall(query).await, [""; 0]);
    }
}

#[tokio::test]
async fn a_message_is_found_by_its_day_in_words_and_in_digits() {
    let stack = start().await;
    let api = stack.api().await;
    for (text, month, date) in [("tea", 1, 15), ("rice", 4, 15), ("soup", 4, 16), ("milk", 11, 15)]
    {
        said_on(&api, text, day(month, date), &[text]).await;
    }
    for query in ["15 April 2026", "2026-04-15"] {
        assert_eq!(api.recall(query).await[0], "rice", "{query}");
    }
}

#[tokio::test]
async fn filters_narrow_the_hits() {
    let stack = start().await;
    let api = stack.api().await;
    said_on(&api, "april", day(4, 2), &["tea in April"]).await;
    said_on(&api, "may", day(5, 2), &["tea in May"]).await;
    know!(api, put_memory, PutMemoryRequest { content: "tea at work", project: "work".to_owned() })
        .unwrap();
    api.put_skill("tea", "Steep.", Author::User).await;

    let cases = [
        (request!(RecallRequest { kinds: [i32::from(RecallKind::Skill)] }), &["About tea."][..]),
        (request!(RecallRequest { session_id: "may" }), &["tea in May"]),
        (request!(RecallRequest { before: day(5, 2) }), &["tea in April"]),
        (
            request!(RecallRequest { after: day(5, 2), project: "home" }),
            &["About tea.", "tea in May"],
        ),
        (
            request!(RecallRequest { after: day(5, 3), project: "work" }),
            &["About tea.", "tea at work"],
        ),
    ];
    for (request, expected) in cases {
        let found =
            api.client.call(RecallRequest { query: "tea".into(), ..request }).await.unwrap();
        let mut texts: Vec<_> = found.hits.iter().map(|hit| &hit.text).collect();
        texts.sort();
        assert_eq!(
            (texts, found.by_meaning, found.index_pending),
            (
                expected.iter().map(|text| text.to_string()).collect::<Vec<_>>().iter().collect(),
                false,
                0
            )
        );
    }
}

#[tokio::test]
async fn a_wrong_request_names_its_fault() {
    let stack = start().await;
    let api = stack.api().await;
    refused(know!(api, recall, RecallRequest { session_id: "nope" }), Reason::SessionNotFound);
    assert!(
        refused(know!(api, recall, RecallRequest { limit: -1 }), Reason::InvalidField)
            .contains("limit")
    );
    assert!(
        refused(know!(api, recall, RecallRequest { kinds: [9] }), Reason::InvalidField)
            .contains("kinds")
    );
    let reversed = know!(api, recall, RecallRequest { after: day(5, 2), before: day(5, 1) });
    assert!(refused(reversed, Reason::InvalidField).contains("later than `before`"));
}

#[tokio::test]
async fn what_is_undone_deleted_or_another_profiles_is_never_a_hit() {
    let stack = start().await;
    let (chat, _) = taught(&stack, "s", "I keep bees").await;
    let api = &chat.api;
    api.create_profile("work").await.put_memory("bees at work").await;
    let count = async || api.recall("bees").await.len();
    assert_eq!(count().await, 3, "the memory, the message and the reply to it");

    chat.undo(1).await;
    assert_eq!(count().await, 0);
    chat.exec("/redo").await.unwrap();
    assert_eq!(count().await, 3);
    know!(
        api,
        delete_memory,
        DeleteMemoryRequest { memory_id: &api.memories().await[0].memory_id }
    )
    .unwrap();
    assert_eq!(count().await, 2);
    call!(chat, delete_session, DeleteSessionRequest {}).unwrap();
    assert_eq!(count().await, 0);
}

#[tokio::test]
async fn a_forks_copy_is_no_second_hit() {
    let stack = start().await;
    let chat = stack.api().await.import("s", &["The boiler is old."]).await;
    chat.fork("").await;
    assert_eq!(chat.api.recall("boiler").await.len(), 1);
}

#[tokio::test]
async fn the_agent_finds_an_old_decision_by_its_date_and_reads_around_it() {
    let stack = start().await;
    let api = stack.api().await;
    let april = said_on(
        &api,
        "april",
        day(4, 9),
        &["Gas?", "Costly.", "Decided on the heat pump", "Good."],
    )
    .await;
    for number in 1..20 {
        said_on(&api, &number.to_string(), day(6, number), &["The heat pump hums."]).await;
    }
    let decision = &april.ids().await[2];
    stack.model.script([
        Reply::call("session_search", &json!({"query": "heat pump question"})),
        Reply::call(
            "session_search",
            &json!({"query": "heat pump", "after": "2026-04-01", "before": "2026-05-01"}),
        ),
        Reply::call("session_search", &json!({"message_id": decision})),
        Reply::call("session_search", &json!({"query": "heat", "after": "spring"})),
    ]);
    let chat = stack.chat("s").await;
    chat.say("A heat pump question").await;

    let [any, dated, around, wrong] = &chat.results().await[..] else { panic!() };
    assert!(any.text.contains("There are more") && !any.text.contains("question"), "{any:?}");
    assert!(
        dated.text.lines().next().unwrap().contains(decision)
            && dated.text.contains("2026-04-0")
            && !dated.text.contains("hums")
    );
    assert!(around.text.lines().count() == 4 && around.text.contains("Gas?"));
    assert!(wrong.failed && wrong.text.contains("YYYY-MM-DD"));
}

#[tokio::test]
async fn a_secret_in_a_message_is_masked() {
    let stack = start().await;
    let said = "The router's password is hunter2abc, and its card 4111 1111 1111 1111 has expired.";
    let chat = stack.api().await.import("s", &[said]).await;
    let masked = "The router's password is [a secret], and its card [a secret] has expired.";
    assert_eq!(chat.api.recall("router").await, [masked]);
    assert!(chat.search("router").await[0].contains("hunter2abc"));

    let key = "-----BEGIN PRIVATE KEY-----\nab/cd+e\nfgh==\n-----END PRIVATE KEY-----";
    chat.api.import("key", &[format!("For the modem: {key} Thanks.")]).await;
    assert_eq!(chat.api.recall("modem").await, ["For the modem: [a secret] Thanks."]);
    chat.api.import("change", &["I changed my password from hunter2abc to Xk29fjq1 today"]).await;
    assert_eq!(chat.api.recall("today").await, ["I changed my password from [a secret] today"]);
}

#[tokio::test]
async fn an_erased_memory_is_not_found_where_it_was_said() {
    let stack = start().await;
    let (chat, _) = taught(&stack, "s", "I keep bees").await;
    call!(chat, update_session, UpdateSessionRequest { title: "I keep bees".to_owned() }).unwrap();
    let id = chat.api.memories().await.remove(0).memory_id;
    know!(chat.api, delete_memory, DeleteMemoryRequest { memory_id: id, erase: true }).unwrap();
    assert_eq!(chat.api.recall("bees").await, [""; 0]);
    assert_eq!(chat.search("bees").await, ["I keep bees"]);
    chat.say("And wasps?").await;
    let hits = know!(chat.api, recall, RecallRequest { query: "wasps" }).unwrap().hits;
    assert_eq!(hits[0].session_title, "");
}
