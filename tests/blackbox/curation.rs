//! Curation: what it makes of each thing that the model may find, and that every way back still works afterwards.

use afterword_harness::model::Request;

use crate::prelude::*;

/// Notes on bees say the same, Porto outdates Ghent, `; ` parts facts, and the dentist is seen once.
fn judge(request: &Request) -> Reply {
    let note = ["Note", "Before", "Old"].map(|input| request.input(input)).concat();
    let (new, is_outdated) = (request.input("New"), note.contains("Ghent"));
    let answer = match request.question().unwrap_or_default() {
        "split" => json!({"facts": Vec::from_iter(note.split("; "))}),
        "compare" if note.contains("bees") && new.contains("bees") => json!({"verdict": "same"}),
        "compare" if is_outdated && new.contains("Porto") => json!({"verdict": "changed"}),
        "standing" | "overtaken" if is_outdated => json!({"verdict": "untrue"}),
        "instead" if is_outdated => json!({"verdict": "instead"}),
        "ending" if note.contains("dentist") => {
            json!({"kind": "appointment", "last_day": note.rsplit(' ').next()})
        }
        "when" if request.input("Sentence").contains("asthma") => {
            json!({"topics": "running, pets"})
        }
        _ => return Reply::agreeable(request),
    };
    Reply::text(&answer.to_string())
}

async fn open(setup: Setup) -> (Stack, Api) {
    let stack = setup.start().await;
    stack.model.always(judge);
    let api = stack.api().await;
    (stack, api)
}

async fn begin(api: &Api) -> (Chat, CurateResponse) {
    let request = request!(CurateRequest { profile: &api.profile });
    let started = api.client.sessions().curate(request).await.unwrap().into_inner();
    (api.session(&started.session_id), started)
}

async fn curate(api: &Api) -> Run {
    let (curations, started) = begin(api).await;
    curations.finish(&started.run_id).await
}

async fn texts(api: &Api) -> Vec<String> {
    let mut texts = api.memory_texts().await;
    texts.sort();
    texts
}

async fn taught_on_4_march_2025(stack: &Stack, session_id: &str, words: &str) {
    let (chat, day) =
        (stack.api().await.session(session_id), prost_types::Timestamp::date(2025, 3, 4).unwrap());
    let said = request!(Message { role: Role::User, text: words, created_at: day });
    chat.try_import(vec![said], false).await.unwrap();
    review(stack, &chat, [Reply::remember(words, words)]).await;
}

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
async fn a_curation_fails_if_its_model_answers_no_question() {
    let (stack, api) = open(setup()).await;
    api.put_learned("Sings; paints").await;
    stack.model.always(|_| Reply::text("Lovely weather."));
    assert!(fail(&stack, &["curate"]).await.contains("never answered"));
    stack.model.always(judge);
    assert!(run(&stack, &["curate"]).await.contains("Added: paints"));
}

#[tokio::test]
async fn the_session_of_the_curations_takes_no_prompt() {
    let (stack, api) = open(setup()).await;
    let said = fail(&stack, &["ask", "--session", &begin(&api).await.1.session_id, "Hi"]).await;
    assert!(said.contains("has the curations"), "{said}");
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

/// One session has taught a memory, and another has added to it.
async fn taught_twice(stack: &Stack) -> [Chat; 2] {
    let (first, _) = taught(stack, "first", "I play qwertzu").await;
    let second = first.api.import("second", &["I grow zyxwvu"]).await;
    let (id, content) = (&first.api.memories().await[0].memory_id, "I play qwertzu; I grow zyxwvu");
    let replace =
        json!({"action": "replace", "id": id, "content": content, "evidence": "I grow zyxwvu"});
    review(stack, &second, [Reply::call("memory", &replace)]).await;
    assert_eq!(texts(&first.api).await, [content]);
    [first, second]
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
async fn a_curation_goes_on_after_a_crash_from_the_memory_that_it_was_at() {
    let ((mut stack, api), gate) = (open(setup()).await, Gate::default());
    api.put_learned("Sings; paints").await;
    api.put_learned("Has asthma").await;
    let held = gate.clone();
    stack.model.always(move |request| match &*request.input("Note") {
        "Has asthma" => Reply::default().wait(&held),
        _ => judge(request),
    });
    let (_, started) = begin(&api).await;
    gate.reached().await;
    assert_eq!(begin(&api).await.1, CurateResponse { joined: true, ..started.clone() });
    stack.model.always(|request| match &*request.input("Note") {
        "Sings; paints" => Reply::status(400, "asked twice"),
        _ => judge(request),
    });
    stack.crash_and_restart().await;
    let api = stack.api().await;
    let run = api.session(&started.session_id).finish(&started.run_id).await;
    assert_eq!((run.kind(), api.edits(&run.changeset_id).await.len()), (RunKind::Curation, 4));
}

#[tokio::test]
async fn a_memory_that_changes_during_a_curation_is_left_as_it_has_become() {
    let ((stack, api), gate) = (open(setup()).await, Gate::default());
    let id = api.put_learned("Sings; paints").await.memory_id;
    api.put_learned("Rows").await;
    let held = gate.clone();
    stack.model.always(move |request| match &*request.input("Note") {
        "Rows" => Reply::default().wait(&held).and_text("{}"),
        _ => judge(request),
    });
    let (curations, started) = begin(&api).await;
    gate.reached().await;
    run(&stack, &["memory", "edit", &id, "Dances"]).await;
    gate.open();
    assert_eq!(curations.finish(&started.run_id).await.changeset_id, "");
    assert_eq!(texts(&api).await, ["Dances", "Rows"]);
}

#[tokio::test]
async fn a_failed_curation_changes_nothing_and_loses_no_place() {
    let (stack, api) = open(setup()).await;
    api.put_learned("Sings; paints").await;
    stack.model.always(|_| Reply::status(400, "no schemas here"));
    assert!(fail(&stack, &["curate"]).await.contains("no schemas here"));
    stack.model.always(judge);
    assert!(run(&stack, &["curate"]).await.contains("Added: paints"));
}

#[tokio::test]
async fn only_a_profile_that_has_changed_enough_is_curated_unasked() {
    let setup =
        setup().set("learning.second_opinion", true).set("learning.curate_after_changes", 2);
    let (_stack, api) = open(setup.set("learning.curate_after_idle_secs", 0.2)).await;
    let other = api.create_profile("another").await;
    other.put_learned("Sings; paints").await;
    api.put_learned("Has bees").await;
    api.put_learned("Is fond of bees").await;
    eventually("the merge", async || (api.memories().await.len() == 1).then_some(())).await;
    let made = api.changesets().await.remove(0);
    assert!(api.session(&made.session_id).run(&made.run_id).await.automatic);
    assert_eq!(texts(&other).await, ["Sings; paints"]);
}

#[tokio::test]
async fn the_session_of_the_curations_is_not_listed() {
    let (stack, api) = open(setup()).await;
    api.import("talk", &["Hello there"]).await;
    curate(&api).await;
    assert!(run(&stack, &["history"]).await.contains("Hello there"));
}

#[tokio::test]
async fn eval_curates_a_case_that_has_no_messages() {
    let (stack, _) = open(setup()).await;
    let dentist = "Sees the dentist on 2025-03-10";
    let cases = [
        json!({"id": "a", "known": ["Has bees", "Is fond of bees", "Sings; paints"], "once": ["bees"], "apart": ["sings", "paints"]}),
        json!({"id": "b", "known": [dentist], "known_on": "2025-03-01", "gone": ["dentist"]}),
        json!({"id": "c", "known": ["Rows and runs", "Rows daily"], "once": ["rows"], "apart": ["rows", "runs"]}),
    ];
    let file = stack.root().join("cases.jsonl");
    std::fs::write(&file, cases.map(|case| case.to_string()).join("\n")).unwrap();
    let printed = run(&stack, &["eval", file.to_str().unwrap()]).await;
    assert!(printed.contains("ok   a\nok   b\nFAIL c") && printed.contains("4 of 7"), "{printed}");
}

#[tokio::test]
async fn a_memory_cannot_have_been_said_in_the_future() {
    let (_stack, api) = open(setup()).await;
    let said_at = prost_types::Timestamp::date(2999, 1, 1).unwrap();
    let put = request!(PutMemoryRequest { content: "Rows", said_at: said_at });
    refused(api.client.knowledge().put_memory(put).await, Reason::InvalidField);
}
