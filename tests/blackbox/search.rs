//! Search, for clients and for the agent.

use crate::prelude::*;

#[tokio::test]
async fn any_string_is_a_query_and_none_of_it_is_syntax() {
    let stack = start().await;
    let texts =
        ["Un Café noir, NOT tea", "我住在台北市的公寓", "c++ a\0b \"quoted\" 🐝", "OR AND NEAR"];
    let chat = stack.api().await.import("s", &texts).await;
    let cases: &[(&str, &[usize])] = &[
        ("cafe NOIR", &[0]),
        ("noir NOT tea", &[0]),
        ("noir OR near", &[]),
        ("台北", &[1]),
        ("寓", &[1]),
        ("北台", &[]),
        ("\"quoted", &[2]),
        ("c++ a\0b", &[2]),
        ("🐝", &[2]),
        ("near(", &[3]),
        ("terms:or", &[]),
        ("caf*", &[]),
        ("'); DROP TABLE messages; --", &[]),
        ("", &[]),
        ("% _ \\ & | ! :* ^", &[]),
    ];
    for (query, expected) in cases {
        let expected: Vec<_> =
            expected.iter().map(|&index| texts[index].replace('\0', " ")).collect();
        assert_eq!(chat.search(query).await, expected, "{query:?}");
    }
    assert!(chat.search(&"long ".repeat(100_000)).await.is_empty());
}

#[tokio::test]
async fn hits_come_newest_first_in_pages_with_their_place_and_follow_undo_and_redo() {
    let stack = start().await;
    let api = stack.api().await;
    let texts: Vec<_> = (0..600).map(|number| format!("note {number}")).collect();
    let (old, new) = (api.import("old", &texts).await, api.import("new", &["a note"]).await);
    new.exec("/title Latest").await.unwrap();

    let everywhere = api.session("");
    let first = call!(everywhere, search, SearchRequest { query: "note", page_size: 2 }).unwrap();
    let hit = &first.hits[0];
    assert_eq!((&*hit.session_title, &hit.message_id), ("Latest", &new.ids().await[0]));
    assert_eq!(hit.highlights, [search_hit::Highlight { start: 2, end: 6 }]);
    let rest = call!(
        everywhere,
        search,
        SearchRequest { query: "note", page_size: 1000, page_token: first.next_page_token }
    );
    assert!(rest.unwrap().hits.iter().map(|hit| &hit.snippet).eq(texts[..599].iter().rev()));

    old.undo(1).await;
    assert!(old.search("599").await.is_empty());
    old.exec("/redo").await.unwrap();
    assert_eq!(new.exec("/search 599").await.unwrap().output, "old  assistant: note 599");
    refused(
        call!(api.session("nope"), search, SearchRequest { query: "note" }),
        Reason::SessionNotFound,
    );
}

#[tokio::test]
async fn a_rare_word_is_found_far_back_without_reading_through_the_messages() {
    const MESSAGES: i64 = 20_000;
    let mut stack = start().await;
    let text = |number| match number {
        0 | MESSAGES.. => format!("rare {number}"),
        _ => format!("an ordinary note with number {}", number % 300),
    };
    let texts: Vec<_> = (0..=MESSAGES).map(text).collect();
    let everywhere = stack.api().await.import("s", &texts).await.api.session("");
    assert_eq!(everywhere.search("rare").await, ["rare 20000", "rare 0"]);
    stack.tamper("ANALYZE").await;

    // PostgreSQL plans for the values at first, and may later keep one plan for all.
    for plans in ["force_custom_plan", "force_generic_plan"] {
        stack.database.set_on_postgres("plan_cache_mode", plans).await;
        let before = rows_searched(&mut stack).await;
        let everywhere = stack.api().await.session("");
        let found = call!(everywhere, search, SearchRequest { query: "rare", page_size: 2 });
        assert_eq!(found.unwrap().hits.len(), 2);
        if let Some((before, after)) = before.zip(rows_searched(&mut stack).await) {
            let read = after - before;
            assert!((1..MESSAGES / 10).contains(&read), "{plans}: {read} rows were read");
        }
    }
}

/// How many of the index's rows PostgreSQL has read. A connection reports that for certain only as it ends.
async fn rows_searched(stack: &mut Stack) -> Option<i64> {
    const OTHERS: &str = "SELECT COUNT(*) FROM pg_stat_activity
        WHERE datname = current_database() AND pid <> pg_backend_pid()";
    const READ: &str = "SELECT seq_tup_read + idx_tup_fetch FROM pg_stat_user_tables
        WHERE relname = 'message_terms'";
    stack.session_node().kill().await;
    let ended = async || stack.database.postgres_number(OTHERS).await.is_none_or(|n| n == 0);
    eventually("the connections end", async || ended().await.then_some(())).await;
    let rows = stack.database.postgres_number(READ).await;
    stack.replace_session_node().await;
    rows
}

#[tokio::test]
async fn the_agent_searches_its_own_profile_and_its_results_are_never_found_again() {
    let stack = start().await;
    let home = stack.api().await.import("old", &["the wifi is called attic"]).await;
    let work = home.api.create_profile("work").await;
    let old = work.import("old", &["the wifi is called lobby"]).await;
    stack.model.script([
        Reply::call("session_search", &json!({"query": "wifi", "profile": "default"})),
        Reply::text("Found."),
    ]);
    work.create("s").await.say("what was it?").await;

    let request = stack.model.last_request();
    assert!(request.last_text().contains("called lobby") && !request.raw.contains("attic"));
    old.undo(1).await;
    assert!(work.session("").search("lobby").await.is_empty());
}

#[tokio::test]
async fn a_lost_index_stops_searches_and_no_conversation() {
    let stack = start().await;
    let chat = conversation(&stack, 1).await;
    stack.tamper("DROP TABLE message_terms").await;
    stack.model.script([Reply::call("session_search", &json!({"query": "q1"}))]);
    assert!(chat.say("q2").await.text.contains("q1"), "recall has an index of its own");
    refused(call!(chat, search, SearchRequest { query: "q1" }), Reason::StoreUnavailable);
    chat.undo(1).await;
    call!(chat, delete_session, DeleteSessionRequest {}).unwrap();
}

#[tokio::test]
async fn postgresql_is_told_of_tables_that_have_grown() {
    let stack = start().await;
    let texts =
        Vec::from_iter((0..2000).map(|number| format!("w{number} a b c d e f g h i j k l m")));
    assert_eq!(stack.api().await.import("s", &texts).await.search("w7").await.len(), 1);
    let known = "SELECT reltuples::BIGINT FROM pg_class WHERE relname = 'message_terms'";
    assert_eq!(stack.database.postgres_number(known).await.unwrap_or(2000), 2000);
}
