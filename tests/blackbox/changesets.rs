//! Whatever is learned can be read as a diff, held for approval, and taken back.

use EditOutcome::*;

use crate::prelude::*;

#[tokio::test]
async fn reverting_one_review_takes_only_its_edits_and_reports_where_a_later_one_overlaps() {
    let stack = start().await;
    let chat = stack
        .api()
        .await
        .import("s", &["I keep bees. I live in Oslo.", "Oh.", "I live in Bergen now. I use vim."])
        .await;
    let api = &chat.api;
    let first = [
        Reply::remember("Keeps bees.", "I keep bees"),
        Reply::remember("Lives in Oslo.", "I live in Oslo"),
    ];
    let first = review(&stack, &chat, first).await.changeset_id;
    let home = api.memories().await.remove(1).memory_id;
    let second = [
        Reply::replace(&home, "Lives in Bergen.", "I live in Bergen"),
        Reply::remember("Uses vim.", "I use vim"),
    ];
    let second = review(&stack, &chat, second).await.changeset_id;
    assert_eq!(
        api.edits(&second).await[0].diff,
        "--- user\n+++ user\n@@ -1 +1 @@\n-Lives in Oslo.\n+Lives in Bergen.\n"
    );

    let revert = async |id: &str, request_id: &str| {
        know!(
            api,
            revert_changeset,
            RevertChangesetRequest { changeset_id: id, request_id: request_id }
        )
    };
    let reverted = revert(&first, "r").await.unwrap();
    let overlaps: Vec<_> = reverted
        .overlaps
        .iter()
        .map(|overlap| (&overlap.item, &overlap.later_changeset_id))
        .collect();
    assert_eq!((reverted.edit_ids.len(), overlaps), (2, vec![(&home, &second)]));
    assert_eq!(api.memory_texts().await, ["Lives in Bergen.", "Uses vim."]);
    chat.say("next").await;
    assert!(!stack.model.last_request().system().contains("bees"));

    assert_eq!(revert(&first, "r").await.unwrap(), reverted);
    refused(revert(&first, "").await, Reason::NothingToRevert);
    refused(revert("nope", "").await, Reason::ChangesetNotFound);
    assert!(
        revert(&second, "").await.unwrap().overlaps.is_empty() && api.memories().await.is_empty()
    );

    let edit_ids = &reverted.edit_ids[..1];
    know!(
        api,
        approve_changeset,
        ApproveChangesetRequest { changeset_id: &first, edit_ids: edit_ids }
    )
    .unwrap();
    assert_eq!(api.memory_texts().await, ["Keeps bees."]);
}

#[tokio::test]
async fn reverting_a_replacement_or_a_deletion_brings_back_what_was_before() {
    let stack = start().await;
    let api = stack.api().await;
    let id = api.put_memory("One.").await.memory_id;
    let changed = know!(api, put_memory, PutMemoryRequest { memory_id: &id, content: "Two." })
        .unwrap()
        .changeset_id;
    let deleted =
        know!(api, delete_memory, DeleteMemoryRequest { memory_id: &id }).unwrap().changeset_id;
    assert_eq!(api.edits(&deleted).await[0].content, "Two.");
    for (changeset_id, expected) in [(deleted, "Two."), (changed, "One.")] {
        know!(api, revert_changeset, RevertChangesetRequest { changeset_id: changeset_id })
            .unwrap();
        assert_eq!(api.memory_texts().await, [expected]);
    }
}

#[tokio::test]
async fn in_a_profile_that_asks_for_approval_every_proposal_waits_and_is_ruled_on_edit_by_edit() {
    let mut stack = start().await;
    let api = stack.api().await.create_profile("careful").await;
    let update =
        request!(UpdateProfileRequest { profile: "careful", require_learning_approval: true });
    api.client.profiles().update_profile(update).await.unwrap();
    stack.crash_and_restart().await;

    let api = stack.api().await.in_profile("careful");
    let chat = api.create("s").await;
    stack.model.script([Reply::remember("I use vim", "I use vim"), Reply::text("Fine.")]);
    chat.say("I keep bees. I use vim. I like tea.").await;
    let calls =
        || ["I keep bees", "I like tea", "I use vim"].map(|words| Reply::remember(words, words));
    let id = review(&stack, &chat, calls()).await.changeset_id;
    let waiting = (Pending, EditReason::ApprovalRequired);
    assert_eq!(api.outcomes(&id).await, [waiting, waiting, (Refused, EditReason::Duplicate)]);
    assert!(api.memories().await.is_empty());

    let bees = [api.edits(&id).await.remove(0).edit_id];
    know!(api, approve_changeset, ApproveChangesetRequest { changeset_id: &id, edit_ids: bees })
        .unwrap();
    know!(api, reject_changeset, RejectChangesetRequest { changeset_id: &id }).unwrap();
    refused(
        know!(api, approve_changeset, ApproveChangesetRequest { changeset_id: &id }),
        Reason::NothingPending,
    );
    assert_eq!(api.memories().await[0].evidence[0].quote, "I keep bees");
    assert_eq!(review(&stack, &chat, calls()).await.changeset_id, "", "nothing is asked twice");
    assert_eq!(
        know!(api, list_changesets, ListChangesetsRequest { pending_only: true })
            .unwrap()
            .changesets
            .len(),
        1
    );

    let (home, _) = taught(&stack, "s", "I like tea").await;
    assert_eq!(home.api.memory_texts().await, ["I like tea"]);
    refused(
        know!(home.api, get_changeset, GetChangesetRequest { changeset_id: &id }),
        Reason::ChangesetNotFound,
    );
    refused(
        know!(home.api, revert_changeset, RevertChangesetRequest { changeset_id: &id }),
        Reason::ChangesetNotFound,
    );
}

#[tokio::test]
async fn an_approval_does_not_overwrite_what_changed_after_its_diff_unless_forced() {
    let stack = start().await;
    let chat = stack.api().await.import("s", &["I use zsh now"]).await;
    let (api, id) = (&chat.api, chat.api.put_memory("Uses fish.").await.memory_id);
    let pending =
        review(&stack, &chat, [Reply::replace(&id, "Uses zsh.", "I use zsh")]).await.changeset_id;
    assert_eq!(api.outcomes(&pending).await, [(Pending, EditReason::UsersOwn)]);
    know!(api, put_memory, PutMemoryRequest { memory_id: &id, content: "Uses nushell." }).unwrap();

    let approve = async |force: bool| {
        know!(
            api,
            approve_changeset,
            ApproveChangesetRequest { changeset_id: &pending, force: force }
        )
    };
    refused(approve(false).await, Reason::KnowledgeConflict);
    approve(true).await.unwrap();
    let memory = api.memories().await.remove(0);
    assert_eq!((&*memory.content, memory.version), ("Uses zsh.", 3));
}

#[tokio::test]
async fn an_edit_to_a_memory_that_changed_during_the_review_waits_with_a_diff() {
    let stack = start().await;
    let (old, _) = taught(&stack, "old", "I live in Oslo").await;
    let (api, gate) = (&old.api, Gate::default());
    let id = api.memories().await.remove(0).memory_id;
    let chat = api.import("s", &["I live in Bergen"]).await;
    stack.model.script([
        Reply::replace(&id, "Lives in Bergen.", "I live in Bergen"),
        Reply::text("Done.").wait(&gate),
    ]);
    let run_id = chat.start_refine("").await;
    gate.reached().await;
    know!(
        api,
        put_memory,
        PutMemoryRequest { memory_id: &id, content: "Lives in Bodø.", author: Author::Agent }
    )
    .unwrap();
    gate.open();

    let edit = api.edits(&chat.finish(&run_id).await.changeset_id).await.remove(0);
    assert_eq!((edit.outcome(), edit.reason()), (Pending, EditReason::Stale));
    assert!(edit.diff.ends_with("-Lives in Bodø.\n+Lives in Bergen.\n"));
}

#[tokio::test]
async fn changesets_page_newest_first_and_a_huge_diff_still_fits_a_response() {
    let stack = start().await;
    let (chat, learned) = taught(&stack, "s", "I keep bees").await;
    let api = &chat.api;
    for letter in ["a\n", "b\n"] {
        let file = request!(SkillFile { path: "big.txt", data: letter.repeat(1 << 20) });
        let skill = request!(Skill { name: "big", description: "Big.", files: [file] });
        know!(api, put_skill, PutSkillRequest { skill: skill }).unwrap();
    }
    let (mut all, mut token) = (Vec::new(), String::new());
    for _ in 0..3 {
        let page =
            know!(api, list_changesets, ListChangesetsRequest { page_token: token }).unwrap();
        all.extend(page.changesets);
        token = page.next_page_token;
    }
    assert_eq!((all.len(), &*token, &all[2].changeset_id), (3, "", &learned));
    assert!(all[0].edits[0].truncated && all[0].edits[0].diff.starts_with("--- big/big.txt"));
    assert_eq!(
        know!(api, list_changesets, ListChangesetsRequest { session_id: "s" }).unwrap().changesets,
        all[2..]
    );
}
