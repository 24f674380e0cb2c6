//! Taking back, and erasing, what a curation has made.

use super::*;

#[tokio::test]
async fn a_merged_memory_stands_until_all_of_its_evidence_is_undone() {
    let (stack, api) = open(setup()).await;
    let (first, _) = taught(&stack, "first", "I keep bees").await;
    let (second, _) = taught(&stack, "second", "My hobby is bees").await;
    let (third, _) = taught(&stack, "third", "Those bees are mine").await;
    curate(&api).await;
    let merged = api.memories().await;
    assert_eq!((merged.len(), merged[0].evidence.len()), (1, 3));

    first.undo(1).await;
    third.undo(1).await;
    assert_eq!(texts(&api).await, ["I keep bees"]);
    second.undo(1).await;
    assert!(api.memories().await.is_empty());
    call!(third, redo, RedoRequest {}).unwrap();
    assert_eq!(api.memories().await.len(), 1);
}

#[tokio::test]
async fn undoing_the_newer_memory_brings_back_the_one_that_it_outdated() {
    let (stack, api) = open(setup()).await;
    let (newer, _) = taught(&stack, "newer", "I live in Porto").await;
    taught_on_4_march_2025(&stack, "older", "I live in Ghent").await;
    curate(&api).await;
    assert_eq!(texts(&api).await, ["I live in Porto"]);
    newer.undo(1).await;
    assert_eq!(texts(&api).await, ["I live in Ghent"]);
}

#[tokio::test]
async fn a_reverted_curation_is_not_made_again() {
    let (stack, api) = open(setup()).await;
    for text in
        ["Has asthma", "Sings; paints", "Has bees", "Is fond of bees", "In Ghent", "In Porto"]
    {
        api.put_learned(text).await;
    }
    let before = api.memories().await;
    let curation = curate(&api).await;
    assert_eq!(texts(&api).await, ["Has asthma", "Has bees", "In Porto", "Sings", "paints"]);
    run(&stack, &["changes", "revert", &curation.changeset_id]).await;
    assert_eq!(api.memories().await, before);
    assert_eq!(curate(&api).await.changeset_id, "");
}

#[tokio::test]
async fn a_ruling_on_one_edit_of_a_split_or_a_merge_is_on_all_of_them() {
    let (_stack, api) = open(setup()).await;
    for (profile, before, after) in [
        ("split", &["Sings; paints"][..], &["Sings", "paints"][..]),
        ("merge", &["Has bees", "Is fond of bees"], &["Has bees"]),
    ] {
        let api = api.create_profile(profile).await;
        for text in before {
            api.put_memory(text).await;
        }
        let changeset_id = &curate(&api).await.changeset_id;
        let edits = api.edits(changeset_id).await;
        let [first, last] = [0, edits.len() - 1].map(|place| vec![edits[place].edit_id.clone()]);
        let approve = request!(ApproveChangesetRequest {
            profile: profile,
            changeset_id: changeset_id,
            edit_ids: last
        });
        api.client.knowledge().approve_changeset(approve).await.unwrap();
        assert_eq!(texts(&api).await, after);
        let revert = request!(RevertChangesetRequest {
            profile: profile,
            changeset_id: changeset_id,
            edit_ids: first
        });
        api.client.knowledge().revert_changeset(revert).await.unwrap();
        assert_eq!(texts(&api).await, before);
    }
}

#[tokio::test]
async fn a_merge_into_a_memory_that_has_been_erased_is_not_approved() {
    let (stack, api) = open(setup()).await;
    let elder = api.put_learned("Elder sister has bees").await;
    api.put_learned("Younger sister has bees").await;
    let curation = curate(&api).await;
    run(&stack, &["memory", "delete", "--erase", &elder.memory_id]).await;
    fail(&stack, &["changes", "approve", &curation.changeset_id]).await;
    assert_eq!(texts(&api).await, ["Younger sister has bees"]);
}

#[tokio::test]
async fn reverting_a_review_takes_back_what_curations_made_of_it() {
    let (stack, api) = open(setup()).await;
    api.put_learned("In Ghent").await;
    let (_, review) = taught(&stack, "s", "I have asthma; I live in Porto").await;
    curate(&api).await;
    curate(&api).await;
    assert_eq!(texts(&api).await, ["I have asthma", "I live in Porto"]);
    run(&stack, &["changes", "revert", &review]).await;
    assert_eq!(texts(&api).await, ["In Ghent"]);
}

#[tokio::test]
async fn erasing_a_memory_erases_those_that_it_was_made_from() {
    let (stack, api) = open(setup()).await;
    for text in ["Plays qwertzu; paints", "Has zyxwvu bees", "Keeps zyxwvu bees too"] {
        api.put_learned(text).await;
    }
    let curation = curate(&api).await;
    for memory in api.memories().await.iter().filter(|memory| memory.content != "paints") {
        run(&stack, &["memory", "delete", "--erase", &memory.memory_id]).await;
    }
    assert_eq!(stack.stores_any(&["qwertzu", "zyxwvu"]).await, None);
    let said = fail(&stack, &["changes", "revert", &curation.changeset_id]).await;
    assert!(said.contains("has been erased"), "{said}");
    assert_eq!(texts(&api).await, ["paints"]);
}

#[tokio::test]
async fn forgetting_a_session_erases_what_a_curation_made_of_it() {
    let (stack, api) = open(setup()).await;
    let (chat, _) = taught(&stack, "s", "I have qwertzu asthma; I play zyxwvu").await;
    taught(&stack, "other", "I have mild asthma").await;
    curate(&api).await;
    call!(chat, delete_session, DeleteSessionRequest { forget: true }).unwrap();
    assert_eq!(texts(&api).await, ["I have mild asthma"]);
    assert_eq!(stack.stores_any(&["qwertzu", "zyxwvu"]).await, None);
}

#[tokio::test]
async fn an_erased_part_is_not_learned_again_as_the_whole() {
    let ((stack, api), words) = (open(setup()).await, "I have asthma; I play cello");
    let (chat, _) = taught(&stack, "s", words).await;
    curate(&api).await;
    run(&stack, &["memory", "delete", "--erase", &api.memories().await[0].memory_id]).await;
    review(&stack, &chat, [Reply::remember(words, words)]).await;
    assert_eq!(texts(&api).await, ["I play cello"]);
}

#[tokio::test]
async fn erasing_a_part_leaves_the_history_of_the_others() {
    let (stack, api) = open(setup()).await;
    taught_on_4_march_2025(&stack, "old", "I have asthma; I live in Ghent").await;
    curate(&api).await;
    let (newer, _) = taught(&stack, "new", "I live in Porto").await;
    curate(&api).await;
    run(&stack, &["memory", "delete", "--erase", &api.memories().await[0].memory_id]).await;
    newer.undo(1).await;
    assert_eq!(texts(&api).await, ["I live in Ghent"]);
}

#[tokio::test]
async fn erasing_a_memory_that_was_split_names_its_parts() {
    let (stack, api) = open(setup()).await;
    let whole = api.put_learned("Sings; paints").await;
    curate(&api).await;
    let said = fail(&stack, &["memory", "delete", "--erase", &whole.memory_id]).await;
    assert!(api.memories().await.iter().all(|part| said.contains(&part.memory_id[28..])), "{said}");
}

#[tokio::test]
async fn forgetting_one_source_of_a_split_memory_takes_just_its_fact() {
    for (place, gone, left) in [(0, "qwertzu", "I grow zyxwvu"), (1, "zyxwvu", "I play qwertzu")] {
        let (stack, api) = open(setup()).await;
        let chats = taught_twice(&stack).await;
        curate(&api).await;
        call!(chats[place], delete_session, DeleteSessionRequest { forget: true }).unwrap();
        assert_eq!(texts(&api).await, [left]);
        assert!(!stack.stores(gone).await);
    }
}

#[tokio::test]
async fn a_merged_fact_outlasts_the_deletion_of_one_session_and_an_undo_in_the_other() {
    let (stack, api) = open(setup()).await;
    let (first, _) = taught(&stack, "first", "I keep bees").await;
    let (second, _) = taught(&stack, "second", "My hobby is bees").await;
    curate(&api).await;
    call!(second, delete_session, DeleteSessionRequest {}).unwrap();
    first.undo(1).await;
    assert_eq!(texts(&api).await, ["My hobby is bees"]);
}

#[tokio::test]
async fn a_redo_still_restores_after_a_curation() {
    let (stack, api) = open(setup()).await;
    let id = api.put_learned("Has asthma").await.memory_id;
    let chat = api.import("s", &["Forget my asthma"]).await;
    let remove = json!({"action": "remove", "id": id, "evidence": "Forget my asthma"});
    review(&stack, &chat, [Reply::call("memory", &remove)]).await;
    chat.undo(1).await;
    curate(&api).await;
    call!(chat, redo, RedoRequest {}).unwrap();
    assert!(api.memories().await.is_empty());
}

#[tokio::test]
async fn reverting_a_when_takes_back_nothing_that_came_after_it() {
    let ((stack, api), words) = (open(setup()).await, "I treat my asthma in Porto");
    let (first, _) = taught(&stack, "first", words).await;
    let when = curate(&api).await;
    taught_on_4_march_2025(&stack, "old", "I live in Ghent").await;
    taught(&stack, "again", words).await;
    curate(&api).await;
    run(&stack, &["changes", "revert", &when.changeset_id]).await;
    first.undo(1).await;
    assert!(texts(&api).await.contains(&words.to_owned()));
    assert_eq!(api.memories().await.len(), 1);
}
