//! Undo, Redo, EditTurn and Retry, with the files.

use super::*;

#[tokio::test]
async fn one_undo_takes_back_files_and_learning_after_a_restart_and_a_redo_restores_them() {
    for (setup, repository) in [(setup(), COMMIT), (setup().three_processes(), "")] {
        let script = format!(
            "mkdir -p d/empty; echo a > a; echo b > b; echo c > d/c; echo i > ignored; echo ignored > .gitignore; {repository}"
        );
        let mut bench = Bench::on(setup.config(SHELL_ALLOWED), &script).await;
        let before = bench.tree();
        let calls = [
            edit("a", "a", "x"),
            edit("ignored", "i", "x"),
            write("new/deep/n", "n"),
            shell("mv b e; rm -r d; chmod +x a; ln -s a l"),
        ];
        bench
            .stack
            .model
            .script(calls.into_iter().chain([Reply::remember("Likes tea.", "I like tea")]));
        bench.chat.say("I like tea").await;
        let after = bench.tree();
        assert!(
            bench
                .chat
                .exec("/diff")
                .await
                .unwrap()
                .output
                .contains("100755)\n@@ -1 +1 @@\n-a\n+x\n--- b\n(removed)")
        );
        bench.restart().await;

        let undone = bench.chat.undo(1).await;
        assert_eq!(undone.restored_files, ["a", "b", "d/c", "e", "ignored", "l", "new/deep/n"]);
        assert_eq!(
            (
                undone.conflicts.len(),
                undone.irreversible_calls,
                undone.withdrawn_changeset_ids.len()
            ),
            (0, vec![], 1)
        );
        assert_eq!(bench.tree(), before);
        assert_eq!(
            call!(bench.chat, redo, RedoRequest {}).unwrap().restored_files,
            undone.restored_files
        );
        assert_eq!(bench.tree(), after);
    }
}

#[tokio::test]
async fn what_a_person_changed_since_is_left_alone_and_the_model_is_told_until_a_redo() {
    let bench = Bench::new("echo 1 | tee a > b").await;
    bench.turn([shell("echo 2 | tee a > b")]).await;
    bench.sh("echo mine >> b");
    assert!(fail(&bench.stack, &["undo"]).await.contains("name it, or run this there"));
    assert!(fail(&bench.stack, &["exec", "/undo"]).await.contains("name it"));
    let said = run(&bench.stack, &["undo", "s"]).await;
    assert!(said.contains("removed:\n  a\nLeft alone") && said.contains("  b\n"), "{said}");
    assert_eq!([bench.text("a"), bench.text("b")], ["1\n", "2\nmine\n"]);
    let told = async || {
        bench.chat.finish(&bench.chat.exec("/btw well?").await.unwrap().run_id).await;
        bench.stack.model.last_request().system().contains("still stand: b")
    };
    assert!(told().await);
    call!(bench.chat, redo, RedoRequest {}).unwrap();
    assert!(!told().await);
}

#[tokio::test]
async fn what_cannot_be_taken_back_is_named_to_the_user_and_to_the_model() {
    let server = ToolServer::start().await;
    let bench = Bench::on(
        setup().config(&server.table()).config(&format!("{SHELL_ALLOWED}\nkit = 'allow'")),
        "echo out > .gitignore",
    )
    .await;
    bench
        .turn([
            shell("mkdir out"),
            Reply::call("kit__echo", &json!({})),
            edit("missing", "a", "b"),
            read(".gitignore"),
        ])
        .await;
    let calls = bench.chat.undo(1).await.irreversible_calls;
    assert_eq!(
        Vec::from_iter(calls.iter().map(|call| (&*call.tool, &*call.summary))),
        [("shell", "mkdir out"), ("kit__echo", "{}")]
    );
    bench.chat.say("next").await;
    assert!(
        bench
            .stack
            .model
            .last_request()
            .system()
            .contains("no checkpoint keeps: out: shell mkdir out")
    );
}

#[tokio::test]
async fn a_retry_and_an_edit_begin_on_the_files_as_they_were() {
    let bench = Bench::new("echo 0 > a").await;
    bench.turn([shell("echo 1 >> a")]).await;
    bench.stack.model.script([shell("echo 2 >> a")]);
    let retried = call!(bench.chat, retry, RetryRequest {}).unwrap();
    bench.chat.finish(&retried.run_id).await;
    assert_eq!((retried.restored_files, bench.text("a")), (vec!["a".to_owned()], "0\n2\n".into()));

    bench.stack.model.script([shell("echo 3 >> a")]);
    let edited = bench.chat.try_edit(&bench.chat.ids().await[0], "again").await.unwrap();
    bench.chat.finish(&edited.run_id).await;
    assert_eq!(bench.text("a"), "0\n3\n");
    assert!(bench.chat.exec("/diff undone").await.unwrap().output.ends_with("-3\n+2"));
}

#[tokio::test]
async fn keep_files_touches_none() {
    let bench = Bench::new("").await;
    bench.turn([write("a", "1")]).await;
    assert_eq!(bench.chat.exec("/undo --keep-files").await.unwrap().output, "Undid 1 turn.");
    bench.chat.say("next").await;
    assert!(
        bench.text("a") == "1"
            && bench.stack.model.last_request().system().contains("still stand: a")
    );
}

#[tokio::test]
async fn an_undo_that_is_refused_or_repeated_touches_no_file() {
    let bench = Bench::new("").await;
    bench.turn([write("a", "1")]).await;
    bench.turn([write("b", "2")]).await;
    refused(
        call!(bench.chat, undo, UndoRequest { expected_revision: 1 }),
        Reason::RevisionConflict,
    );
    let first = call!(bench.chat, undo, UndoRequest { request_id: "r" }).unwrap();
    let written = bench.root.join("a").metadata().unwrap().modified().unwrap();
    assert_eq!(call!(bench.chat, undo, UndoRequest { request_id: "r" }).unwrap(), first);
    assert_eq!(
        (bench.sh("ls"), bench.root.join("a").metadata().unwrap().modified().unwrap()),
        ("a\n".into(), written)
    );
}

#[tokio::test]
async fn without_its_folder_an_undo_needs_keep_files() {
    let bench = Bench::new("").await;
    bench.turn([write("a", "1")]).await;
    bench.sh("mv ../code ../moved");
    assert!(
        refused(call!(bench.chat, undo, UndoRequest {}), Reason::WorkspaceUnavailable)
            .contains("keep_files")
    );
    assert_eq!(call!(bench.chat, undo, UndoRequest { keep_files: true }).unwrap().turns_undone, 1);
}

#[tokio::test]
async fn a_crash_in_the_middle_of_an_undo_is_taken_back_and_reported_by_the_next_turn() {
    let mut bench = Bench::new("").await;
    bench.turn([shell("seq 3000 | xargs touch")]).await;
    let (after, chat) = (bench.tree(), bench.chat.clone());
    let undo = tokio::spawn(async move { call!(chat, undo, UndoRequest {}) });
    // They go in reverse order, so this is the first.
    while bench.root.join("999").exists() {
        tokio::task::yield_now().await;
    }
    bench.restart().await;
    match undo.await.unwrap() {
        Ok(_) => assert_eq!(bench.sh("ls"), ""),
        Err(_) if bench.chat.texts().await.is_empty() => assert_eq!(bench.sh("ls"), ""),
        Err(_) => assert!(
            warnings(&bench.chat.say("next").await) == [WarningKind::FilesSettled]
                && bench.tree() == after
        ),
    }
}

#[tokio::test]
async fn a_fork_has_no_checkpoints_of_its_origin() {
    let bench = Bench::new("").await;
    bench.turn([write("a", "1")]).await;
    assert_eq!(
        bench.chat.fork("").await.undo(1).await.irreversible_calls[0].why,
        "it has no checkpoint"
    );
    assert_eq!(bench.text("a"), "1");
}

#[tokio::test]
async fn checkpoints_go_with_their_session() {
    let bench = Bench::new("echo only-here-before > a").await;
    let other = open(&bench.chat.api, "other", &bench.root).await.unwrap();
    bench.turn([shell("rm a; touch $TMPDIR/t")]).await;
    bench.stack.model.script([shell("touch b")]);
    other.say("go").await;
    let holders = || {
        bench.sh("grep -rl only-here-before ../data/workspaces || true; find ../data/workspaces -name t").lines().count()
    };
    assert_eq!(holders(), 2);
    call!(bench.chat, delete_session, DeleteSessionRequest {}).unwrap();
    assert_eq!((holders(), other.undo(1).await.restored_files), (0, vec!["b".to_owned()]));
    call!(other, delete_session, DeleteSessionRequest {}).unwrap();
    assert_eq!(bench.sh("find ../data/workspaces -type f"), "");
}

#[tokio::test]
async fn a_file_that_was_read_only_in_an_undone_turn_counts_as_unread() {
    let bench = Bench::new("echo mine > a").await;
    bench.turn([read("a")]).await;
    bench.chat.undo(1).await;
    assert_fails(
        &bench.turn([edit("a", "mine", "ours"), write("a", "its")]).await,
        "read it before",
    );
}

#[tokio::test]
async fn a_call_that_never_began_is_not_said_to_stand() {
    let bench = Bench::new("").await;
    let (run_id, _) = bench
        .begin(
            shell("touch begun; sleep 600")
                .and_call("write_file", r#"{"path": "a", "content": ""}"#),
        )
        .await;
    eventually("the command", async || bench.root.join("begun").exists().then_some(())).await;
    bench.chat.cancel(&run_id).await;
    assert_eq!(bench.chat.undo(1).await.irreversible_calls, []);
}

#[tokio::test]
async fn what_a_person_saved_while_a_command_ran_is_copied_before_it_goes() {
    let bench = Bench::new("").await;
    let (run_id, _) =
        bench.begin(shell("touch begun; until test -s mine; do sleep 0.01; done")).await;
    eventually("the command", async || bench.root.join("begun").exists().then_some(())).await;
    bench.sh("echo my work > mine");
    bench.chat.finish(&run_id).await;
    assert_eq!(bench.text(&format!("{}/mine", bench.chat.undo(1).await.copies)), "my work\n");
}
