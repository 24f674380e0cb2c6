//! The reads that keep the page quick.

use super::*;

fn each<'a>(list: &'a Value, field: &str) -> Vec<&'a str> {
    list.as_array().into_iter().flatten().map(|item| item[field].as_str().unwrap()).collect()
}

#[tokio::test]
async fn memories_are_listed_newest_first_by_project_or_by_pin() {
    let (_stack, http) = started().await;
    for (content, project, pinned) in [("a", "", false), ("b", "hive", true), ("c", "hive", false)]
    {
        http.rpc(
            "KnowledgeService/PutMemory",
            json!({"content": content, "project": project, "pinned": pinned}),
        )
        .await;
    }
    for (mut request, expected) in [
        (json!({"newestFirst": true}), "cba"),
        (json!({"newestFirst": true, "project": "hive"}), "cb"),
        (json!({"project": ""}), "a"),
        (json!({"pinnedOnly": true}), "b"),
    ] {
        let mut listed = String::new();
        request["pageSize"] = json!(1);
        while listed.is_empty() || request["pageToken"].is_string() {
            let page = http.rpc("KnowledgeService/ListMemories", request.clone()).await.body;
            listed.push_str(each(&page["memories"], "content")[0]);
            request["pageToken"] = page["nextPageToken"].clone();
        }
        assert_eq!(listed, expected);
    }
}

#[tokio::test]
async fn a_deleted_memory_still_has_its_changesets() {
    let (stack, http) = started().await;
    let api = stack.api().await;
    api.put_memory("Keeps ants.").await;
    let named = json!({"memoryId": api.put_memory("Keeps bees.").await.memory_id});
    assert_eq!(
        http.rpc("KnowledgeService/GetMemory", named.clone()).await.body["memory"]["content"],
        "Keeps bees."
    );
    http.rpc("KnowledgeService/DeleteMemory", named.clone()).await;
    assert_eq!(
        http.rpc("KnowledgeService/GetMemory", named.clone()).await.failure(),
        (404, "MEMORY_NOT_FOUND")
    );
    assert_eq!(
        each(
            &http.rpc("KnowledgeService/ListChangesets", named).await.body["changesets"],
            "author"
        )
        .len(),
        2
    );
}

#[tokio::test]
async fn messages_are_listed_from_one_of_them_either_way() {
    let (stack, http) = started().await;
    let ids = stack.api().await.import("s", &["a", "b", "c", "d"]).await.ids().await;
    for (newest_first, expected) in [(false, &["b", "c", "d"][..]), (true, &["b", "a"])] {
        let request =
            json!({"sessionId": "s", "startMessageId": ids[1], "newestFirst": newest_first});
        assert_eq!(
            each(&http.rpc("SessionService/ListMessages", request).await.body["messages"], "text"),
            expected
        );
    }
}

#[tokio::test]
async fn statistics_count_one_profiles_day_without_what_was_undone() {
    let (stack, http) = started().await;
    stack.api().await.create_profile("work").await.put_memory("Elsewhere.").await;
    let (undone, _) = taught(&stack, "one", "I keep ants").await;
    let (chat, _) = taught(&stack, "other", "I keep bees").await;
    undone.undo(1).await;
    chat.api.put_skill("hive", "Steps.", Author::User).await;
    chat.say("Hi").await;

    let found = http
        .rpc("ProfileService/GetStatistics", json!({"days": 3, "timeZone": "Asia/Tokyo"}))
        .await
        .body;
    let total = |path| {
        found["days"]
            .as_array()
            .unwrap()
            .iter()
            .filter_map(|day| day.pointer(path)?.as_str()?.parse::<usize>().ok())
            .sum::<usize>()
    };
    assert_eq!(
        ["/memoriesAdded", "/skillsAdded", "/usage/requests"].map(total),
        [1, 1, stack.model.requests().len()]
    );
    assert_eq!(
        (&found["memoryCounts"], each(&found["days"], "date").len()),
        (&json!({"": "1"}), 3)
    );
}
