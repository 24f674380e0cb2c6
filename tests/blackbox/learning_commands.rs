//! The client commands on skills, changes and reviews, and the evaluation.

use std::{
    fs,
    os::unix::fs::{PermissionsExt, symlink},
    path::Path,
    process::Stdio,
};

use crate::prelude::*;

const VALID: &str = "---\n# Mine.\nname: tidy\ndescription: >\n  Tidies up.\nlicense: MIT\n---\n\nRun scripts/tidy.sh.\n";
const FOREIGN: &str = "\u{feff}---\r\nname: Plan Trips\r\ndescription: Use when: a trip --- or two --- is due\r\nversion: 1.10\r\n\
                       allowed-tools: [Read, Grep]\r\nmetadata:\r\n  other:\r\n    tags: [a, b]\r\n---\r\nPack.\r\n";

fn write(root: &Path, path: &str, data: impl AsRef<[u8]>) {
    fs::create_dir_all(root.join(path).parent().unwrap()).unwrap();
    fs::write(root.join(path), data).unwrap();
}

/// Imports two good folders and a broken one, and exports to `out`.
async fn import_and_export(stack: &Stack) {
    let root = stack.root();
    write(root, "in/tidy/SKILL.md", VALID);
    write(root, "in/tidy/scripts/tidy.sh", "#!/bin/sh\n");
    write(root, "in/tidy/assets/logo.bin", [0, 159, 255]);
    write(root, "in/tidy/assets/empty", "");
    fs::set_permissions(root.join("in/tidy/scripts/tidy.sh"), fs::Permissions::from_mode(0o755))
        .unwrap();
    symlink(stack.data_dir().join("token"), root.join("in/tidy/token")).unwrap();
    write(root, "in/travel/trips/SKILL.md", FOREIGN);
    write(root, "in/broken/SKILL.md", "No front matter.");

    let said = fail(stack, &["skills", "import", "in"]).await;
    assert!(
        said.contains("in/broken: not imported")
            && said.contains("left out token")
            && said.contains("1 of 3"),
        "{said}"
    );
    run(stack, &["skills", "export", "out"]).await;
}

#[tokio::test]
async fn skill_folders_round_trip_and_nothing_outside_them_is_read_or_overwritten() {
    let stack = start().await;
    import_and_export(&stack).await;
    let out = stack.root().join("out/tidy");
    assert_eq!(fs::read_to_string(out.join("SKILL.md")).unwrap(), VALID);
    assert_eq!(fs::read(out.join("assets/logo.bin")).unwrap(), [0, 159, 255]);
    assert!(fs::metadata(out.join("scripts/tidy.sh")).unwrap().permissions().mode() & 0o100 != 0);
    assert!(out.join("assets/empty").exists() && !out.join("token").exists());
    assert_eq!(stack.api().await.skill("plan-trips").await.metadata["version"], "1.10");
    assert_eq!(
        run(&stack, &["skills", "import", "out"]).await,
        "Unchanged: plan-trips\nUnchanged: tidy\n"
    );

    run(&stack, &["skills", "export", "out"]).await;
    fs::write(out.join("SKILL.md"), "edited").unwrap();
    assert!(fail(&stack, &["skills", "export", "out"]).await.contains("--force"));
    assert_eq!(fs::read_to_string(out.join("SKILL.md")).unwrap(), "edited");
    write(&out, ".git/HEAD", "history");
    run(&stack, &["skills", "export", "out", "tidy", "--force"]).await;
    assert_eq!(fs::read_to_string(out.join(".git/HEAD")).unwrap(), "history");
    assert_eq!(fs::read_to_string(out.join("SKILL.md")).unwrap(), VALID);
    assert!(
        run(&stack, &["skills", "show", "tidy"])
            .await
            .starts_with("tidy (version 1, imported, used 0 times)")
    );
}

#[tokio::test]
#[ignore = "needs skills-ref"]
async fn every_export_passes_the_specifications_validator() {
    let stack = start().await;
    let odd = request!(Skill {
        name: "größe",
        description: "yes: \"no\" #1\n--- [é] \u{7f}\u{85}",
        compatibility: "123",
        metadata: [("a: b".into(), String::new())]
    });
    know!(stack.api().await, put_skill, PutSkillRequest { skill: odd }).unwrap();
    import_and_export(&stack).await;
    let validate = async |folder: &str| {
        output(
            tokio::process::Command::new("agentskills")
                .arg("validate")
                .arg(stack.root().join(folder)),
        )
        .await
    };
    for folder in ["out/tidy", "out/plan-trips", "out/größe"] {
        let (is_valid, _, said) = validate(folder).await;
        assert!(is_valid, "{said}");
    }
    assert!(!validate("in/travel/trips").await.0);
}

#[tokio::test]
async fn changes_shows_a_pending_diff_in_colour_and_approves_and_reverts_it() {
    let stack = start().await;
    run(&stack, &["profiles", "set", "default", "--require-learning-approval", "true"]).await;
    let (chat, id) = taught(&stack, "s", "I keep bees").await;
    chat.api.put_memory("\x1b[2Jmine").await;

    let plain = run(&stack, &["changes", "--pending"]).await;
    assert!(
        plain.contains("pending: add a memory")
            && plain.contains("    +I keep bees\n")
            && !plain.contains("mine"),
        "{plain}"
    );
    assert_eq!(run(&stack, &["changes", "list", "--pending"]).await, plain);
    assert_eq!(run(&stack, &["changes", "--pending", "list"]).await, plain);
    let coloured = run(&stack, &["changes", "--color", "always"]).await;
    assert!(coloured.contains("\x1b[32m    +I keep bees") && !coloured.contains("\x1b[2J"));
    assert_eq!(run(&stack, &["changes", "approve", &id]).await, "Applied 1 edit.\n");
    let listed = run(&stack, &["memory"]).await;
    assert!(
        listed.contains("(session s)")
            && listed.contains(&format!("changeset {id}"))
            && listed.contains("written by you")
    );
    assert_eq!(run(&stack, &["changes", "revert", &id]).await, "Reverted 1 edit.\n");
    assert!(fail(&stack, &["changes", "reject", &id]).await.contains("[NOTHING_PENDING]"));
}

#[tokio::test]
async fn refine_all_goes_oldest_first_stops_on_ctrl_c_and_resumes_with_what_is_left() {
    let stack = start().await;
    let api = stack.api().await;
    api.create("empty").await;
    for id in ["one", "two", "three"] {
        api.import(id, &[id]).await;
    }
    stack.model.script([Reply::text("Done.")]);
    let gate = stack.model.stall_after("Hm.");
    let child = stack.command(&["refine", "--all"]).stderr(Stdio::piped()).spawn().unwrap();
    gate.reached().await;
    let process = rustix::process::Pid::from_raw(child.id().unwrap().try_into().unwrap()).unwrap();
    rustix::process::kill_process(process, Signal::INT).unwrap();
    let stopped = soon("refine to stop", child.wait_with_output()).await.unwrap();
    assert!(String::from_utf8(stopped.stderr).unwrap().contains("stopped after 1 of 3"));

    run(&stack, &["refine", "--all"]).await;
    run(&stack, &["refine", "--all"]).await;
    assert!(
        stack
            .model
            .requests()
            .iter()
            .map(|request| request.texts()[0])
            .eq(["one", "two", "two", "three"])
    );
}

#[tokio::test]
async fn eval_scores_recall_and_junk_on_a_server_of_its_own() {
    let stack = setup().prepare().await;
    let case = |id: &str, said: &str, rest: serde_json::Value| {
        let mut case = json!({"id": id, "messages": [{"role": "user", "content": said}]});
        case.as_object_mut().unwrap().extend(rest.as_object().unwrap().clone());
        format!("{case}\n")
    };
    let cases = [
        case(
            "a",
            "I keep bees. I am tired. I use vim.",
            json!({"keep": ["BEES", "vim"], "never": ["tired"]}),
        ),
        case(
            "b",
            "Stir, then pour. I like tea.",
            json!({"skill": "stir.*pour", "known": ["In Oslo."], "gone": ["oslo"]}),
        ),
    ];
    write(stack.root(), "cases.jsonl", cases.concat().replace("In Oslo.", r"In Oslo \ud83d"));
    let same = |words| Reply::remember(words, words);
    stack.model.script([
        same("I keep bees"),
        same("I am tired"),
        Reply::remember("Flies.", "I fly"),
        Reply::text("Done."),
    ]);
    stack.model.script([
        Reply::write_skill("create", "tea", "Stir, then pour.", "Stir, then pour"),
        same("I like tea"),
    ]);

    let report = run(&stack, &["eval", "cases.jsonl"]).await;
    let totals = "Recall: 2 of 4 (50%)\nJunk: 2 of 4 (50%), of which forbidden: 1\nTokens: 70 in (0 cached), 35 out, in 7 requests";
    assert!(report.contains(totals) && report.contains("missed: vim"), "{report}");
    assert!(!stack.data_dir().exists());
    write(
        stack.root(),
        "cases.jsonl",
        format!("{}{}", cases[0], case("c", "x", json!({"keep": ["("]}))),
    );
    assert!(fail(&stack, &["eval", "cases.jsonl"]).await.contains("line 2"));
}
