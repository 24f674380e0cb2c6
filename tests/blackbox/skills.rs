//! Skills: written by the user or learned, listed in the prompt, and read when they are needed.

use crate::prelude::*;

const STEPS: &str = "1. Freeze the branch.\n2. Run the smoke tests on staging.\n3. Tag the commit and sign the tag.\n\
                     4. Upload the archive to the mirror.\n5. Announce the version on the mailing list.\n";

#[tokio::test]
async fn the_prompt_lists_a_skill_and_the_agent_reads_its_body_and_files_and_each_use_is_counted() {
    let stack = start().await;
    let chat = stack.chat("s").await;
    let file = request!(SkillFile { path: "references/hosts.md", data: "mirror-one" });
    let skill = request!(Skill {
        name: "release",
        description: "Ship a version.",
        body: STEPS,
        files: [file]
    });
    know!(chat.api, put_skill, PutSkillRequest { skill: skill }).unwrap();
    let view = |path: &str| Reply::call("skill_view", &json!({"name": "release", "path": path}));
    stack.model.script([
        Reply::view_skill("release"),
        view("references/hosts.md"),
        view("../../token"),
        Reply::view_skill("nope"),
    ]);
    chat.say("ship it").await;

    let request = stack.model.last_request();
    assert!(
        request.system().ends_with("- release: Ship a version.")
            && !request.system().contains("Freeze")
    );
    let texts = request.texts();
    assert!(
        texts[2].contains(STEPS)
            && texts[2].ends_with("references/hosts.md")
            && texts[4] == "mirror-one"
    );
    assert!(texts[6].starts_with("Refused") && texts[8].starts_with("Refused"));
    review(&stack, &chat, [Reply::view_skill("release")]).await;
    assert_eq!(chat.api.skills().await[0].use_count, 1);
    assert_eq!(chat.exec("/skills").await.unwrap().output, "release  Ship a version.");
    assert!(chat.exec("/skills release").await.unwrap().output.ends_with("mailing list."));
}

#[tokio::test]
async fn a_model_without_tools_is_given_the_body_in_its_prompt() {
    let stack = setup().set("review_mode", "structured").start().await;
    let chat = stack.chat("s").await;
    chat.api.put_skill("release", STEPS, Author::User).await;
    chat.say("ship it").await;
    assert!(stack.model.last_request().system().contains("    1. Freeze the branch."));
}

#[tokio::test]
async fn a_skill_keeps_its_versions_and_no_path_or_name_leaves_its_folder() {
    let stack = start().await;
    let api = stack.api().await;
    let with = |name: &str, paths: &[&str]| {
        let files: Vec<_> =
            paths.iter().map(|&path| request!(SkillFile { path: path, data: [0, 255] })).collect();
        request!(Skill { name: name, description: "D.", files: files })
    };
    let put = async |skill: Skill, expected: Option<u32>| {
        know!(api, put_skill, PutSkillRequest { skill: skill, expected_version: expected })
    };
    for paths in [
        &["../a"][..],
        &["/etc/a"],
        &["a/../../b"],
        &["a\\..\\b"],
        &["C:a"],
        &[""],
        &["skill.md"],
        &["a", "A"],
        &["a", "a/b"],
    ] {
        assert!(
            refused(put(with("s", paths), None).await, Reason::InvalidField).contains("`files`")
        );
    }
    for name in ["../s", "S", ""] {
        assert!(refused(put(with(name, &[]), None).await, Reason::InvalidField).contains("`name`"));
    }

    put(with("s", &["a"]), Some(0)).await.unwrap();
    assert_eq!(put(api.skill("s").await, Some(1)).await.unwrap().changeset_id, "");
    refused(put(api.skills().await.remove(0), None).await, Reason::InvalidField);
    refused(put(with("s", &["b"]), Some(0)).await, Reason::KnowledgeConflict);
    assert_eq!(put(with("s", &["b"]), Some(1)).await.unwrap().skill.unwrap().version, 2);
    know!(api, delete_skill, DeleteSkillRequest { name: "s" }).unwrap();
    refused(know!(api, get_skill, GetSkillRequest { name: "s" }), Reason::SkillNotFound);
    let first =
        know!(api, get_skill, GetSkillRequest { name: "s", version: 1u32 }).unwrap().skill.unwrap();
    assert_eq!((&*first.files[0].path, &*first.files[0].data), ("a", &[0, 255][..]));
}

#[tokio::test]
async fn a_review_patches_only_what_it_has_read_and_builds_on_its_own_patches() {
    let stack = start().await;
    let chat = stack
        .api()
        .await
        .import("s", &["Before the upload, notify support. Afterwards close the milestone."])
        .await;
    chat.api.put_skill("release", STEPS, Author::Agent).await;
    let patch = |old: &str, new: &str, evidence: &str| {
        Reply::call(
            "skill_manage",
            &json!({"action": "patch", "name": "release", "old_text": old, "content": new, "evidence": evidence}),
        )
    };
    let notify = || patch("4. Upload", "4. Notify support. Upload", "notify support");
    let calls = [
        notify(),
        Reply::view_skill("release"),
        patch("the", "a", "notify support"),
        notify(),
        patch("list.", "list.\n6. Close the milestone.", "close the milestone"),
        Reply::view_skill("release"),
    ];
    let run = review(&stack, &chat, calls).await;

    let applied = (EditOutcome::Applied, EditReason::Supported);
    assert_eq!(
        chat.api.outcomes(&run.changeset_id).await,
        [(EditOutcome::Refused, EditReason::NotRead), applied, applied]
    );
    let skill = chat.api.skill("release").await;
    assert!(
        skill.version == 3
            && skill.body.contains("Notify support")
            && skill.body.contains("6. Close")
    );
    assert!(stack.model.last_request().last_text().contains(skill.body.trim()));
}

#[tokio::test]
async fn a_rewrite_of_the_users_skill_or_a_cut_to_a_quarter_changes_nothing_and_leaves_a_pending_diff()
 {
    let stack = start().await;
    let chat = stack.api().await.import("s", &["Just freeze the branch and notify support."]).await;
    let longer = format!("{STEPS}6. Notify support.\n");
    for (name, author, body, reason, line) in [
        ("mine", Author::User, &*longer, EditReason::UsersOwn, "\n+6. Notify support."),
        ("theirs", Author::Imported, &longer, EditReason::UsersOwn, "\n+6. Notify support."),
        (
            "learned",
            Author::Agent,
            "1. Freeze the branch.\n",
            EditReason::Shrinks,
            "\n-5. Announce",
        ),
    ] {
        chat.api.put_skill(name, STEPS, author).await;
        let calls =
            [Reply::view_skill(name), Reply::write_skill("patch", name, body, "freeze the branch")];
        let id = review(&stack, &chat, calls).await.changeset_id;
        let edit = chat.api.edits(&id).await.remove(0);
        assert_eq!((edit.outcome(), edit.reason()), (EditOutcome::Pending, reason));
        assert!(edit.diff.contains(line), "{}", edit.diff);
        assert_eq!(chat.api.skill(name).await.body, STEPS);

        know!(chat.api, approve_changeset, ApproveChangesetRequest { changeset_id: id }).unwrap();
        assert_eq!(chat.api.skill(name).await.body, body);
    }
    let again = [
        Reply::view_skill("mine"),
        Reply::write_skill("patch", "mine", &format!("{longer}Freeze."), "freeze the branch"),
    ];
    let id = review(&stack, &chat, again).await.changeset_id;
    assert_eq!(chat.api.outcomes(&id).await, [(EditOutcome::Pending, EditReason::UsersOwn)]);
}

#[tokio::test]
async fn a_copy_under_a_new_name_is_refused_and_the_original_is_named() {
    let stack = start().await;
    let chat = stack
        .api()
        .await
        .import("s", &["Freeze the branch, run the smoke tests, tag the commit."])
        .await;
    chat.api.put_skill("release", STEPS, Author::User).await;
    let copy = STEPS.to_lowercase();
    let run =
        review(&stack, &chat, [Reply::write_skill("create", "ship-it", &copy, "tag the commit")])
            .await;
    assert_eq!(run.text, "Nothing to save.\nRefused 1 proposal: already known (1).");
    assert!(stack.model.last_request().last_text().contains("skill release"));
}

#[tokio::test]
async fn calls_that_all_failed_do_not_become_a_skill_whatever_is_quoted() {
    let stack = start().await;
    let chat = stack.api().await.import("s", &["Get the scanner working."]).await;
    let failures = [
        tool_use("scanimage --reset", "Error: no scanner"),
        tool_use("modprobe usbscan", r#"{"exit_code": 1}"#),
    ];
    chat.try_import(failures.concat(), true).await.unwrap();
    let body = "To get the scanner working: scanimage --reset, then modprobe usbscan.";
    let calls = ["Get the scanner working", "modprobe usbscan"]
        .map(|quote| Reply::write_skill("create", "scanner", body, quote));
    assert!(review(&stack, &chat, calls).await.text.ends_with("made of calls that failed (2)."));
    assert!(chat.api.skills().await.is_empty());
}

#[tokio::test]
async fn a_skill_made_in_a_turn_is_a_changeset_and_none_is_made_without_the_tool_in_the_policy() {
    for learns in [true, false] {
        let stack = setup().set("learning.skills", learns).start().await;
        let chat = stack.chat("s").await;
        let create =
            || Reply::write_skill("create", "tea", "Warm the pot, then steep.", "warm the pot");
        stack.model.script([create(), Reply::text("Noted.")]);
        let run_id = chat.say("For tea, warm the pot and then steep.").await.run_id;
        review(&stack, &chat, [create()]).await;

        let runs: Vec<_> =
            chat.api.changesets().await.into_iter().map(|changeset| changeset.run_id).collect();
        assert_eq!(runs, Vec::from_iter(learns.then_some(run_id)));
        assert_eq!(stack.model.request(2).await.raw.contains("skill_manage`"), learns);
    }
}

#[tokio::test]
async fn a_new_skill_that_waits_for_approval_takes_further_patches_whatever_its_line_ends() {
    let stack = start().await;
    run(&stack, &["profiles", "set", "default", "--require-learning-approval", "true"]).await;
    let chat = stack.api().await.import("s", &["Warm the pot, steep, and pour."]).await;
    let patch = json!({"action": "patch", "name": "tea", "old_text": "pot.\nSteep.", "content": "pot.\nSteep.\nPour.", "evidence": "and pour"});
    let calls = [
        Reply::write_skill("create", "tea", "Warm the pot.\r\nSteep.\r\n", "Warm the pot"),
        Reply::call("skill_manage", &patch),
    ];
    let id = review(&stack, &chat, calls).await.changeset_id;
    assert_eq!(run(&stack, &["changes", "approve", &id]).await, "Applied 1 edit.\n");
    assert_eq!(chat.api.skill("tea").await.body, "Warm the pot.\r\nSteep.\r\nPour.\r\n");
}
