//! Looking after many memories, at the command line and with slash commands.

use afterword_client::handle;

use crate::prelude::*;

#[tokio::test]
async fn a_memory_is_searched_pinned_edited_and_deleted_by_its_handle() {
    let stack = start().await;
    let api = stack.api().await;
    api.put_memory("I bake on Sundays.").await;
    let whole = api.put_memory("I keep bees.").await.memory_id;
    let id = handle(&whole);
    assert!(run(&stack, &["memory", "search", "bee"]).await.starts_with(&format!("memory {id}")));

    run(&stack, &["memory", "pin", id]).await;
    run(&stack, &["memory", "edit", id, "--when", "honey", "--project", "farm"]).await;
    run(&stack, &["memory", "edit", id, "I keep wasps."]).await;
    let listed = run(&stack, &["memory", "list", "--pinned"]).await;
    assert!(
        ["wasps", "when: honey", "project: farm", "pinned"]
            .iter()
            .all(|text| listed.contains(text))
            && !listed.contains("bake")
    );
    assert!(run(&stack, &["recall", "honey", "--kind", "memory"]).await.contains("wasps"));
    assert!(fail(&stack, &["recall", " "]).await.contains("the query is empty"));

    run(&stack, &["memory", "delete", id]).await;
    run(&stack, &["memory", "delete", "--erase", id]).await;
    assert!(!stack.stores("wasps").await);
}

#[tokio::test]
async fn slash_commands_do_the_same() {
    let stack = start().await;
    let chat = conversation(&stack, 1).await;
    let exec = async |command: &str| chat.exec(command).await.unwrap().output;
    exec("/memory add I keep bees.").await;
    let whole = chat.api.memories().await.remove(0).memory_id;
    let id = handle(&whole);
    chat.say("q2").await;
    assert_eq!(exec("/recall").await, format!("{id}  I keep bees."));
    assert!(
        run(&stack, &["history", "--recalled"])
            .await
            .contains(&format!("user: q2\n  recalled {id}  I keep bees."))
    );

    assert!(exec(&format!("/memory pin {id}")).await.ends_with("(pinned)"));
    exec(&format!("/memory edit {id} I keep wasps.")).await;
    assert_eq!(exec("/memory wasp").await, format!("memory {id}: I keep wasps."));
    exec(&format!("/memory delete {id}")).await;
    assert_eq!(exec("/recall wasps").await, "Nothing bears on that.");
}

#[tokio::test]
async fn all_that_waits_is_counted_and_ruled_on_at_once_but_for_a_conflict() {
    let stack = start().await;
    let api = stack.api().await;
    run(&stack, &["profiles", "set", "default", "--require-learning-approval", "true"]).await;
    let own = api.put_memory("I live in Oslo").await.memory_id;
    let chat = api.import("moved", &["I no longer live in Oslo"]).await;
    let removal = review(
        &stack,
        &chat,
        [Reply::call(
            "memory",
            &json!({"action": "remove", "id": own, "evidence": "I no longer live in Oslo"}),
        )],
    )
    .await;
    taught(&stack, "a", "I keep bees").await;
    taught(&stack, "b", "I play chess").await;
    let waiting = chat.exec("/changes").await.unwrap().output;
    assert!(
        waiting.starts_with("3 edits wait") && waiting.contains("remove: I live in Oslo"),
        "{waiting}"
    );

    run(&stack, &["memory", "edit", &own, "I live in Bergen"]).await;
    let approve = async || {
        know!(
            api,
            approve_changeset,
            ApproveChangesetRequest { all_pending: true, request_id: "r" }
        )
        .unwrap()
    };
    let done = approve().await;
    assert_eq!(
        (done.edit_ids.len(), &done.conflicting_changeset_ids[..]),
        (2, &[removal.changeset_id.clone()][..])
    );
    taught(&stack, "c", "I own a boat").await;
    assert_eq!(approve().await, done);
    assert!(
        run(&stack, &["changes", "show", handle(&removal.changeset_id)])
            .await
            .contains("pending: remove")
    );
    assert_eq!(run(&stack, &["changes", "reject", "--all"]).await, "Rejected 2 edits.\n");
    assert_eq!(know!(api, list_changesets, ListChangesetsRequest {}).unwrap().pending_count, 0);
}
