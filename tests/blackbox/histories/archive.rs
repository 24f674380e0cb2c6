//! `afterword export --all`, and `afterword import afterword` of its folder.

use std::os::unix::fs::PermissionsExt;

use super::*;

/// A profile with a memory that is learned, one replaced, one reverted, one withdrawn and one pending, and a skill with a file.
async fn furnished() -> (Stack, Api) {
    let stack = start().await;
    let api = stack.api().await;
    taught(&stack, "../odd id", "I keep bees.").await;
    taught(&stack, "undone", "I keep wasps.").await.0.undo(1).await;
    let (_, changeset_id) = taught(&stack, "reverted", "I keep ants.").await;
    know!(api, revert_changeset, RevertChangesetRequest { changeset_id: changeset_id }).unwrap();
    let memory_id = api.put_memory("Lives in Graz.").await.memory_id;
    know!(
        api,
        put_memory,
        PutMemoryRequest { memory_id: memory_id, content: "Lives in Linz.", pinned: true }
    )
    .unwrap();
    know!(api, propose_memory, ProposeMemoryRequest { content: "Flies kites." }).unwrap();
    for body in ["Light it.", "Light it first."] {
        let files = [request!(SkillFile { path: "run.sh", data: b"smoke".to_vec() })];
        let skill =
            request!(Skill { name: "smoke", description: "Smoking.", body: body, files: files });
        know!(api, put_skill, PutSkillRequest { skill: skill }).unwrap();
    }
    run(&stack, &["profiles", "set", "default", "--instructions", "Be brief."]).await;
    run(&stack, &["export", "--all", "out"]).await;
    (stack, api)
}

async fn knowledge(api: &Api) -> (Vec<Memory>, Skill, Vec<Changeset>) {
    (api.memories().await, api.skill("smoke").await, api.changesets().await)
}

#[tokio::test]
async fn another_server_gets_all_of_it_and_only_once() {
    let ((stack, api), other) = (furnished().await, start().await);
    let folder = stack.root().join("out").display().to_string();
    for totals in
        ["Imported 3 sessions", "Imported 0 sessions, 0 messages, 0 memories and 0 skills"]
    {
        let said = import(&other, &["afterword", &folder]).await;
        assert!(said.contains(totals), "{said}");
        assert_eq!(knowledge(&other.api().await).await, knowledge(&api).await);
    }
    assert!(run(&other, &["profiles", "--json"]).await.contains("Be brief."));
    run(&other, &["check"]).await;
}

#[tokio::test]
async fn in_another_profile_of_the_same_store_an_undo_unlearns_only_there() {
    let (stack, api) = furnished().await;
    let work = api.create_profile("work").await;
    import(&stack, &["afterword", "out", "--profile", "work"]).await;
    work.session("../odd id").undo(1).await;
    assert_eq!(work.memory_texts().await, ["Lives in Linz."]);
    assert_eq!(api.memory_texts().await, ["I keep bees.", "Lives in Linz."]);
}

#[tokio::test]
async fn the_folder_is_private_and_can_be_read_without_afterword() {
    let (stack, _) = furnished().await;
    let read = |name: &str| fs::read_to_string(stack.root().join("out").join(name)).unwrap();
    assert!(read("memories.md").contains("“I keep bees.” in session ../odd id"));
    assert!(read("sessions/000001-___odd_id.md").contains("I keep bees."));
    assert_eq!(read("skills/smoke/run.sh"), "smoke");
    assert_eq!(stack.root().join("out").metadata().unwrap().permissions().mode() & 0o077, 0);
    assert!(fail(&stack, &["export", "--all", "out"]).await.contains("it is not empty"));
}

#[tokio::test]
async fn it_overwrites_no_skill_and_brings_back_nothing_erased() {
    let (stack, api) = furnished().await;
    let work = api.create_profile("work").await;
    work.put_skill("smoke", "Mine.", Author::User).await;
    let memory_id = work.put_memory("I keep bees.").await.memory_id;
    know!(work, delete_memory, DeleteMemoryRequest { memory_id: memory_id, erase: true }).unwrap();
    for _ in 0..2 {
        assert!(
            import(&stack, &["afterword", "out", "--profile", "work"])
                .await
                .contains("skipped: skill smoke")
        );
        assert_eq!(
            (&*work.skill("smoke").await.body, work.memory_texts().await),
            ("Mine.", vec!["Lives in Linz.".to_owned()])
        );
    }
}

#[tokio::test]
async fn a_folder_that_is_not_whole_or_is_newer_is_refused() {
    let (stack, api) = furnished().await;
    let work = api.create_profile("work").await;
    let manifest = fs::read_to_string(stack.root().join("out/profile.json")).unwrap();
    for (old, new, cause) in [
        ("\"format\": 1", "\"format\": 2", "a newer Afterword"),
        ("\"sessions\": 3", "\"sessions\": 4", "3 of its 4"),
    ] {
        save(&stack, "out/profile.json", manifest.replace(old, new));
        assert!(
            fail(&stack, &["import", "afterword", "out", "--profile", "work"])
                .await
                .contains(cause)
        );
    }
    assert_eq!(work.changesets().await, []);
}

#[tokio::test]
async fn a_changeset_can_neither_make_evidence_up_nor_reach_into_another_profile() {
    let (_stack, api) = furnished().await;
    let work = api.create_profile("work").await;
    let exported = know!(api, export_changesets, ExportChangesetsRequest {}).unwrap().changesets;
    let message = work.import("s", &["Hello"]).await.ids().await.remove(0);
    let mut forged = WholeChangeset { changeset_id: "forged".into(), ..exported[0].clone() };
    let edit = &mut forged.edits[0];
    (edit.edit_id, edit.before_edit_id) = ("forged".into(), exported[1].edits[0].edit_id.clone());
    let made_up =
        request!(Evidence { session_id: "s", message_id: message, quote: "I keep bees." });
    edit.evidence.push(request!(WholeEvidence { evidence: made_up, position: 1u64 }));
    know!(work, import_changeset, ImportChangesetRequest { changeset: forged }).unwrap();
    let [edit] = &work.edits("forged").await[..] else { panic!() };
    assert!(edit.evidence.is_empty() && !edit.diff.contains("wasps"), "{edit:?}");
}

#[tokio::test]
async fn what_was_forgotten_and_erased_is_not_recalled_after_an_import() {
    let stack = start().await;
    let (chat, _) = taught(&stack, "s", "I keep bees.").await;
    let (api, memory_id) = (&chat.api, chat.api.memories().await.remove(0).memory_id);
    let asking = api.import("t", &["Forget that one.", "Done."]).await;
    let removal = json!({"action": "remove", "id": memory_id, "evidence": "Forget that one."});
    review(&stack, &asking, [Reply::call("memory", &removal)]).await;
    know!(api, delete_memory, DeleteMemoryRequest { memory_id: memory_id, erase: true }).unwrap();
    run(&stack, &["export", "--all", "out"]).await;
    let work = api.create_profile("work").await;
    import(&stack, &["afterword", "out", "--profile", "work"]).await;
    assert_eq!(work.session("s").texts().await[0], "I keep bees.");
    assert_eq!(work.recall("bees").await, [""; 0]);
}

#[tokio::test]
async fn what_was_erased_stays_erased_in_the_profile_that_an_export_goes_to() {
    let (stack, api) = furnished().await;
    let memory_id = api.memories().await.remove(0).memory_id;
    know!(api, delete_memory, DeleteMemoryRequest { memory_id: memory_id, erase: true }).unwrap();
    run(&stack, &["export", "--all", "later"]).await;
    let work = api.create_profile("work").await;
    for folder in ["later", "out"] {
        import(&stack, &["afterword", folder, "--profile", "work"]).await;
    }
    assert_eq!(work.memory_texts().await, ["Lives in Linz."]);
}

#[tokio::test]
async fn a_later_copy_of_what_taught_an_erased_memory_is_neither_recalled_nor_learned() {
    let stack = start().await;
    let (chat, _) = taught(&stack, "s", "I keep bees.").await;
    let (api, memory_id) = (&chat.api, chat.api.memories().await.remove(0).memory_id);
    know!(api, delete_memory, DeleteMemoryRequest { memory_id: memory_id, erase: true }).unwrap();
    let said = chat.texts().await;
    let copy = api.import("copy", &Vec::from_iter(said.iter().map(String::as_str))).await;
    assert_eq!(api.recall("bees").await, [""; 0]);
    review(&stack, &copy, [Reply::remember("I keep bees.", "I keep bees.")]).await;
    assert_eq!(api.memory_texts().await, [""; 0]);
}
