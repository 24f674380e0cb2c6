//! The `shell` tool, and its walls.

use std::{io::ErrorKind, net::TcpListener, os::unix::net::UnixListener};

use afterword_client::v1::watch_response::Item;

use super::*;

/// Prints its mark when the process that has left the group has written down its id.
const ESCAPING: &str = "setsid sh -c 'echo $$ > escaped; exec sleep 600' & until test -s escaped; do sleep 0.01; done; echo started; sleep 600";

async fn until_printed(watcher: &mut Watcher, words: &str) {
    watcher
        .until(|item| {
            matches!(item, Item::ToolProgress(progress) if progress.output.contains(words))
                .then_some(())
        })
        .await;
}

async fn until_escaped_is_gone(bench: &Bench) {
    let process = format!("/proc/{}", bench.text("escaped").trim());
    eventually("the process to end", async || (!Path::new(&process).exists()).then_some(())).await;
}

#[tokio::test]
async fn a_long_output_gives_both_ends_and_a_way_to_the_rest() {
    let bench = Bench::new("").await;
    let result = bench.turn([shell("seq 100000; echo oops >&2; exit 3")]).await;
    assert!(
        result.failed
            && result.text.starts_with("Exit status 3.\n1\n2\n")
            && result.text.ends_with("100000\noops")
    );
    let path = result.text.split("all of it is in ").nth(1).unwrap().split(']').next().unwrap();
    let middle = bench
        .turn([Reply::call("read_file", &json!({"path": path, "offset": 50_000, "limit": 1}))])
        .await;
    assert!(middle.text.starts_with("50000\n"), "{middle:?}");
    assert_eq!(
        bench.turn([shell(&format!("wc -l < {path}"))]).await.text,
        "Exit status 0.\n100001"
    );
}

#[tokio::test]
async fn a_time_out_ends_the_whole_tree() {
    let bench = Bench::new("").await;
    assert_fails(
        &bench.turn([Reply::call("shell", &json!({"command": ESCAPING, "timeout_secs": 3}))]).await,
        "after its 3 seconds",
    );
    until_escaped_is_gone(&bench).await;
}

#[tokio::test]
async fn a_cancel_ends_the_whole_tree_and_keeps_its_checkpoint() {
    let bench = Bench::new("").await;
    let (run_id, mut watcher) = bench.begin(shell(ESCAPING)).await;
    until_printed(&mut watcher, "started").await;
    bench.chat.cancel(&run_id).await;
    until_escaped_is_gone(&bench).await;
    assert_eq!(bench.chat.undo(1).await.restored_files, ["escaped"]);
}

#[tokio::test]
async fn the_servers_death_ends_the_whole_tree_and_an_undo_says_that_it_has_no_checkpoint() {
    let mut bench = Bench::new("").await;
    until_printed(&mut bench.begin(shell(ESCAPING)).await.1, "started").await;
    bench.restart().await;
    until_escaped_is_gone(&bench).await;
    let undone = bench.chat.undo(1).await;
    assert_eq!(
        (undone.restored_files.len(), &*undone.irreversible_calls[0].why),
        (0, "it has no checkpoint")
    );
}

#[tokio::test]
async fn a_command_reaches_only_the_workspace_and_its_temporary_folder() {
    let setup = setup().config(SHELL_ALLOWED).env("MODEL_KEY", "a-made-up-key");
    let mut bench = Bench::on(setup, "mkdir ../.ssh ../.cargo; echo made-up | tee ../.ssh/id ../.cargo/credentials.toml ../.cargo/env > ../note").await;
    let server = bench.stack.worker(0).id();
    for command in [
        "cat ../note",
        "cat ../.ssh/id",
        "cat ../.cargo/credentials.toml",
        "cat ../data/token",
        "cat ../settings.toml",
        "ls ../data",
        "echo x > ../note",
        "touch ../new",
        "rm ../note",
        "truncate -s 0 ../note",
        "ln ../note hard",
        "ln -s ../note soft; cat soft",
        "printenv MODEL_KEY",
        "env | grep AFTERWORD",
        &format!("cat /proc/{server}/environ"),
    ] {
        assert_fails(&bench.turn([shell(command)]).await, "Exit status");
    }
    let allowed = bench
        .turn([shell(
            "mkdir a; cat ../.cargo/env > $TMPDIR/t; mv $TMPDIR/t a/t; stat -c %a a/t 2> /dev/null",
        )])
        .await;
    assert_eq!((&*allowed.text, &*bench.text("../note")), ("Exit status 0.\n644", "made-up\n"));
}

#[tokio::test]
async fn a_command_has_the_users_name_for_git_and_none_of_its_tokens() {
    let settings = r#"[user]\n\tname = Ada\n# was made-up\n[url "https://made-up@example.org/"]\n\tinsteadOf = x\n[include]\n\tpath = ~/.gitconfig\n"#;
    let bench = Bench::new(&format!("printf '{settings}' > ../.gitconfig")).await;
    let said = bench
        .turn([shell("git config --global --list; cat ~/.gitconfig $GIT_CONFIG_GLOBAL")])
        .await
        .text;
    assert!(said.contains("user.name=Ada") && !said.contains("made-up"), "{said}");
}

#[tokio::test]
async fn settings_for_git_without_a_token_are_read_as_they_are() {
    let bench = Bench::new("echo '[alias] st = status' > ../.gitconfig").await;
    assert!(bench.turn([shell("cat ~/.gitconfig")]).await.text.contains("st = status"));
}

#[tokio::test]
async fn a_command_reaches_no_socket_unless_it_is_let_outside() {
    let bench = Bench::new("").await;
    let (tcp, local) = (
        TcpListener::bind("127.0.0.1:0").unwrap(),
        UnixListener::bind(bench.root.join("socket")).unwrap(),
    );
    let dial = format!("echo hi > /dev/tcp/127.0.0.1/{}", tcp.local_addr().unwrap().port());
    assert_fails(&bench.turn([shell(&dial)]).await, "not permitted");
    let dial_local = r#"perl -MSocket -e 'socket(S, AF_UNIX, SOCK_STREAM, 0) && connect(S, sockaddr_un("socket")) or die $!'"#;
    assert_fails(&bench.turn([shell(dial_local)]).await, "not permitted");
    tcp.set_nonblocking(true).and(local.set_nonblocking(true)).unwrap();
    assert_eq!(
        [tcp.accept().unwrap_err().kind(), local.accept().unwrap_err().kind()],
        [ErrorKind::WouldBlock; 2]
    );

    let (run_id, mut watcher) =
        bench.begin(Reply::call("shell", &json!({"command": dial, "outside": true}))).await;
    let approval = watcher.until_approval().await;
    assert!(approval.outside && approval.grants.is_empty());
    bench.chat.answer(&approval, ApprovalDecision::Once).await;
    bench.chat.finish(&run_id).await;
    tcp.accept().unwrap();
    assert_eq!(bench.chat.undo(1).await.irreversible_calls[0].why, "it ran outside the sandbox");
}

#[tokio::test]
async fn a_change_to_hooks_or_settings_is_put_back() {
    let bench = Bench::new(COMMIT).await;
    let before = bench.tree();
    for command in [
        "echo x > .git/hooks/pre-commit",
        "git config core.pager x",
        "rm -r .git/hooks; ln -s .. .git/hooks",
        "echo .. > .git/commondir",
        "chmod -x .git/hooks/*",
    ] {
        let result = bench.turn([shell(command)]).await;
        assert!(
            result.text.contains("has been put back") && bench.tree() == before,
            "{command}: {result:?}"
        );
    }
}

#[tokio::test]
async fn cargo_test_works_inside() {
    let package = r#"mkdir src; printf '[package]\nname = "a"\nedition = "2021"' > Cargo.toml; echo '#[test] fn t() {}' > src/lib.rs; echo target > .gitignore"#;
    let home = |name: &str, usual: &str| {
        std::env::var(name)
            .unwrap_or_else(|_| format!("{}/{usual}", std::env::var("HOME").unwrap()))
    };
    let setup = setup()
        .config(SHELL_ALLOWED)
        .env("CARGO_HOME", home("CARGO_HOME", ".cargo"))
        .env("RUSTUP_HOME", home("RUSTUP_HOME", ".rustup"));
    let result = Bench::on(setup, package).await.turn([shell("cargo test --lib")]).await;
    assert!(!result.failed && result.text.contains("1 passed"), "{result:?}");
}

#[tokio::test]
#[ignore = "needs pytest"]
async fn pytest_works_inside() {
    let bench =
        Bench::new("echo 'def test_a(tmp_path): (tmp_path / \"a\").touch()' > test_a.py").await;
    let result = bench.turn([shell("pytest -q")]).await;
    assert!(!result.failed && result.text.contains("1 passed"), "{result:?}");
}

#[tokio::test]
async fn a_stored_skills_script_can_be_run_until_the_skill_is_erased() {
    let bench = Bench::new("").await;
    let script = request!(SkillFile { path: "scripts/hi", data: "#!/bin/sh\necho from the skill" });
    let skill =
        request!(Skill { name: "greet", description: "Greets.", body: "Run it.", files: [script] });
    bench.chat.api.client.call(request!(PutSkillRequest { skill: skill })).await.unwrap();
    assert!(bench.turn([Reply::view_skill("greet")]).await.text.ends_with("$TMPDIR/skills/greet/"));
    assert!(
        bench
            .turn([shell("$TMPDIR/skills/greet/scripts/hi")])
            .await
            .text
            .ends_with("from the skill")
    );
    bench
        .chat
        .api
        .client
        .call(request!(DeleteSkillRequest { name: "greet", erase: true }))
        .await
        .unwrap();
    assert_eq!(bench.sh("find ../data/workspaces -name hi"), "");
}

#[tokio::test]
async fn the_hooks_of_a_repository_further_down_are_guarded_too() {
    let bench = Bench::new(&format!("mkdir bees; cd bees; {COMMIT}")).await;
    let (run_id, _) = bench.begin(shell("echo planted > bees/.git/hooks/pre-commit")).await;
    let warning = bench.chat.finish(&run_id).await.warnings.remove(0);
    assert!(!bench.root.join("bees/.git/hooks/pre-commit").exists());
    assert_eq!(
        fs::read_to_string(warning.message.rsplit('"').nth(1).unwrap()).unwrap(),
        "planted\n"
    );
}

#[tokio::test]
async fn a_repository_for_the_whole_home_opens_nothing() {
    let bench = Bench::new("cd ..; git init -q; echo private > note").await;
    assert_fails(&bench.turn([shell("cat ../note")]).await, "The sandbox may be the cause");
}
