//! What a curation merges, splits, retires and fills in.

use super::*;

#[tokio::test]
async fn a_memory_merged_with_one_that_needs_no_evidence_needs_none() {
    let (stack, api) = open(setup()).await;
    let (chat, _) = taught(&stack, "s", "I keep bees").await;
    api.put_learned("Has bees").await;
    curate(&api).await;
    assert_eq!(texts(&api).await, ["Has bees"]);
    call!(chat, delete_session, DeleteSessionRequest { forget: true }).unwrap();
    assert_eq!(texts(&api).await, ["Has bees"]);
    assert!(!stack.stores("I keep").await);
}

#[tokio::test]
async fn a_merge_of_memories_that_differ_in_one_word_waits() {
    let (_stack, api) = open(setup()).await;
    for (profile, pair) in [
        ("word", ["Elder sister has bees.", "Younger sister has bees"]),
        ("symbol", ["Counts bees in C", "Counts bees in C++"]),
        ("unspaced", ["姐姐养bees。", "妹妹养bees。"]),
    ] {
        let api = api.create_profile(profile).await;
        for text in pair {
            api.put_learned(text).await;
        }
        let outcomes = api.outcomes(&curate(&api).await.changeset_id).await;
        assert_eq!(outcomes, [(EditOutcome::Pending, EditReason::Shrinks); 2], "{profile}");
    }
}

#[tokio::test]
async fn the_parts_of_a_memory_have_its_evidence_and_its_date() {
    let (stack, api) = open(setup()).await;
    let (chat, _) = taught(&stack, "s", "I have asthma; I play cello").await;
    let whole = api.memories().await.remove(0);
    curate(&api).await;
    let parts = api.memories().await;
    let shown = Vec::from_iter(parts.iter().map(|part| (&*part.content, &*part.when)));
    assert_eq!(shown, [("I have asthma", "running, pets"), ("I play cello", "")]);
    assert!(
        parts.iter().all(|part| (&part.evidence, part.said_at) == (&whole.evidence, whole.said_at))
    );
    chat.undo(1).await;
    assert!(api.memories().await.is_empty());
}

#[tokio::test]
async fn a_split_that_makes_up_a_word_is_not_made() {
    let (stack, api) = open(setup()).await;
    api.put_learned("Sings; paints").await;
    stack.model.always(|request| match request.question() {
        Some("split") => Reply::text(r#"{"facts": ["Sings", "Paints forgeries"]}"#),
        _ => judge(request),
    });
    assert_eq!(curate(&api).await.changeset_id, "");
}

#[tokio::test]
async fn only_what_was_still_to_come_and_has_passed_is_retired() {
    let (stack, api) = open(setup()).await;
    for day in ["2025-02-01", "2025-03-10", "2999-01-01"] {
        taught_on_4_march_2025(&stack, day, &format!("I see the dentist on {day}")).await;
    }
    let run = curate(&api).await;
    assert!(
        run.text.contains("Removed: I see the dentist on 2025-03-10\n  Why: its day has passed")
    );
    assert_eq!(api.memories().await.len(), 2);
}

#[tokio::test]
async fn an_unused_skill_is_retired_unless_it_is_the_users() {
    let (_stack, api) = open(setup().set("learning.retire_skills_after_secs", 0.001)).await;
    api.put_skill("learned", "Steps.", Author::Agent).await;
    api.put_skill("written", "Other steps.", Author::User).await;
    let run = curate(&api).await;
    assert_eq!(
        api.outcomes(&run.changeset_id).await,
        [(EditOutcome::Applied, EditReason::Curated), (EditOutcome::Pending, EditReason::UsersOwn)]
    );
    assert_eq!(api.skills().await[0].name, "written");
    assert_eq!(curate(&api).await.changeset_id, "");
}

#[tokio::test]
async fn what_the_user_wrote_or_pinned_only_gets_a_pending_diff() {
    let (stack, api) = open(setup()).await;
    api.put_memory("Has asthma").await;
    api.put_memory("Sings; paints").await;
    let pinned =
        request!(PutMemoryRequest { content: "Has bees", pinned: true, author: Author::Agent });
    api.client.knowledge().put_memory(pinned).await.unwrap();
    api.put_learned("Is fond of bees").await;
    let before = api.memories().await;
    let curation = curate(&api).await;
    assert_eq!(api.memories().await, before);
    let edits = api.edits(&curation.changeset_id).await;
    assert!(edits.iter().all(|edit| edit.reason() == EditReason::UsersOwn));
    assert!(edits[0].diff.contains(" Has asthma\n+when: running, pets"), "{}", edits[0].diff);
    assert_eq!(curate(&api).await.changeset_id, "");

    run(&stack, &["changes", "approve", &curation.changeset_id]).await;
    assert_eq!(texts(&api).await, ["Has asthma", "Has bees", "Sings", "paints"]);
    let own = api.memories().await.into_iter().filter(|memory| memory.author() == Author::User);
    assert_eq!(own.count(), 3);
}

#[tokio::test]
async fn a_merge_keeps_the_when_that_was_approved_before_it() {
    let (stack, api) = open(setup()).await;
    api.put_memory("Has asthma from bees").await;
    api.put_memory("Those bees make them wheeze").await;
    let curation = curate(&api).await;
    assert!(curation.text.contains("  When: running, pets"), "{}", curation.text);
    let edit_ids = vec![api.edits(&curation.changeset_id).await.remove(0).edit_id];
    let approve = request!(ApproveChangesetRequest {
        changeset_id: &curation.changeset_id,
        edit_ids: edit_ids
    });
    api.client.knowledge().approve_changeset(approve).await.unwrap();
    run(&stack, &["changes", "approve", &curation.changeset_id]).await;
    let [merged] = &api.memories().await[..] else { panic!() };
    assert_eq!(merged.when, "running, pets");
}

#[tokio::test]
async fn a_memory_that_is_wanted_whole_can_still_be_outdated() {
    let (stack, api) = open(setup()).await;
    api.put_learned("Sings; lives in Ghent").await;
    let split = curate(&api).await;
    api.put_learned("Lives in Porto").await;
    curate(&api).await;
    run(&stack, &["changes", "revert", &split.changeset_id]).await;
    curate(&api).await;
    assert_eq!(texts(&api).await, ["Lives in Porto", "Sings"]);
}

#[tokio::test]
async fn an_appointment_takes_no_other_fact_with_it() {
    let (stack, api) = open(setup()).await;
    taught_on_4_march_2025(&stack, "s", "I row; I see the dentist on 2025-03-10").await;
    run(&stack, &["changes", "revert", &curate(&api).await.changeset_id]).await;
    let outcomes = api.outcomes(&curate(&api).await.changeset_id).await;
    assert_eq!(outcomes, [(EditOutcome::Pending, EditReason::Shrinks)]);
}

#[tokio::test]
async fn a_merge_can_be_approved_after_its_own_curation_has_written_a_when() {
    let (stack, api) = open(setup()).await;
    api.put_learned("Elder sister has asthma from bees").await;
    api.put_learned("Younger sister has asthma from bees").await;
    run(&stack, &["changes", "approve", &curate(&api).await.changeset_id]).await;
    assert_eq!(api.memories().await.len(), 1);
}

#[tokio::test]
async fn an_appointment_that_has_been_spoken_of_since_its_day_stays() {
    let ((stack, api), words) = (open(setup()).await, "I see the dentist on 2025-03-10");
    taught_on_4_march_2025(&stack, "old", words).await;
    taught(&stack, "again", words).await;
    assert_eq!(curate(&api).await.changeset_id, "");
}

#[tokio::test]
async fn a_when_does_not_make_the_agents_next_change_stale() {
    let (stack, api) = open(setup()).await;
    let id = api.put_learned("Has asthma").await.memory_id;
    let chat = api.create("s").await;
    curate(&api).await;
    let remove = json!({"action": "remove", "id": id, "evidence": "Forget my asthma"});
    stack.model.script([Reply::call("memory", &remove), Reply::text("Done.")]);
    chat.say("Forget my asthma").await;
    assert!(api.memories().await.is_empty());
}

#[tokio::test]
async fn a_memory_cannot_have_been_said_in_the_future() {
    let (_stack, api) = open(setup()).await;
    let said_at = prost_types::Timestamp::date(2999, 1, 1).unwrap();
    let put = request!(PutMemoryRequest { content: "Rows", said_at: said_at });
    refused(api.client.knowledge().put_memory(put).await, Reason::InvalidField);
}
