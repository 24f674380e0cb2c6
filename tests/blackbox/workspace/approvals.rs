//! What a workspace's tools ask, and how far an answer reaches.

use std::process::Stdio;

use super::*;

impl Bench {
    async fn answered(&self, call: Reply, decision: ApprovalDecision) -> Approval {
        let (run_id, mut watcher) = self.begin(call).await;
        let approval = watcher.until_approval().await;
        self.chat.answer(&approval, decision).await;
        self.chat.finish(&run_id).await;
        approval
    }
}

#[tokio::test]
async fn a_grant_covers_its_prefix_and_nothing_that_is_joined_to_it() {
    let bench = Bench::on(setup(), COMMIT).await;
    let approval = bench.answered(shell("git status -s"), ApprovalDecision::Always).await;
    assert_eq!(
        (&*approval.summary, &approval.grants[..]),
        ("git status -s", &["shell:git status".to_owned()][..])
    );
    assert!(!bench.turn([shell("git status --short 2>&1")]).await.failed);
    for (command, grants) in [
        ("git status && touch x", 1),
        ("git status | touch x", 1),
        ("git status $(touch x)", 0),
        ("git status > x", 0),
        ("git stash", 1),
    ] {
        assert_eq!(
            bench.answered(shell(command), ApprovalDecision::Deny).await.grants.len(),
            grants,
            "{command}"
        );
    }
    assert!(!bench.root.join("x").exists());

    assert!(run(&bench.stack, &["tools"]).await.contains("shell:git status  (always approved)"));
    run(&bench.stack, &["tools", "revoke", "shell"]).await;
    bench.answered(shell("git status"), ApprovalDecision::Deny).await;
}

#[tokio::test]
async fn a_file_that_may_hold_secrets_asks_every_time_under_any_name() {
    let bench = Bench::new("echo A=1 > .env; ln -s .env plain").await;
    for path in [".env", "plain"] {
        assert_eq!(bench.answered(read(path), ApprovalDecision::Always).await.summary, ".env");
    }
    assert_eq!(
        bench.answered(edit(".env", "1", "2"), ApprovalDecision::Deny).await.diff,
        "@@ -1 +1 @@\n-A=1\n+A=2\n"
    );
    assert_eq!(bench.text(".env"), "A=1\n");
}

#[tokio::test]
async fn an_approved_edit_does_not_overwrite_what_was_typed_while_it_waited() {
    let bench = Bench::on(
        setup().config("[profiles.default.tool_policy]\nedit_file = 'ask'\nshell = 'deny'"),
        "echo one > a",
    )
    .await;
    let (run_id, mut watcher) = bench.begin(edit("a", "one", "1")).await;
    let approval = watcher.until_approval().await;
    bench.sh("echo two >> a");
    bench.chat.answer(&approval, ApprovalDecision::Once).await;
    bench.chat.finish(&run_id).await;
    assert_fails(&bench.chat.results().await[0], "changed since");
    assert!(!bench.stack.model.last_request().tools().contains(&"shell"));
}

#[tokio::test]
async fn the_model_is_told_why_a_call_was_denied() {
    let bench = Bench::on(setup(), "").await;
    let (run_id, mut watcher) = bench.begin(shell("make")).await;
    run(
        &bench.stack,
        &["deny", &watcher.until_approval().await.approval_id, "--reason", "Use just."],
    )
    .await;
    bench.chat.finish(&run_id).await;
    assert!(bench.stack.model.last_request().last_text().ends_with("The reason given: Use just."));
}

#[tokio::test]
async fn a_piped_ask_allows_what_its_flags_name_and_waits_for_nothing_else() {
    let bench = Bench::on(setup(), "").await;
    bench.stack.model.script([shell("touch a"), shell("touch b; mkdir c"), Reply::text("Done.")]);
    let mut ask = bench.stack.command(&[
        "ask",
        "--workspace",
        "code",
        "--allow",
        "touch",
        "--approval-timeout",
        "0",
        "go",
    ]);
    let (succeeded, printed, said) = output(ask.stdin(Stdio::null())).await;
    assert!(succeeded && printed == "Done.\n" && said.contains("nobody was there"), "{said}");
    assert_eq!(bench.sh("ls"), "a\n");
}

#[test]
#[cfg(target_os = "linux")]
fn without_landlock_no_policy_stands_in_for_an_approval() {
    use seccompiler::{BpfProgram, SeccompAction, SeccompFilter};

    let test = async {
        let bench = Bench::new("").await;
        for _ in 0..2 {
            let approval =
                bench.answered(shell("echo once >> ran"), ApprovalDecision::Always).await;
            assert_eq!(approval.grants, [""; 0]);
        }
        assert_eq!(bench.text("ran"), "once\nonce\n");
    };
    // To this thread and to the server that it starts, the kernel then seems to lack the call.
    let without_landlock = || {
        let rules = [(libc::SYS_landlock_create_ruleset, Vec::new())].into();
        let missing = SeccompAction::Errno(libc::ENOSYS.unsigned_abs());
        let arch = std::env::consts::ARCH.try_into().unwrap();
        let filter = SeccompFilter::new(rules, SeccompAction::Allow, missing, arch).unwrap();
        seccompiler::apply_filter(&BpfProgram::try_from(filter).unwrap()).unwrap();
        tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap().block_on(test);
    };
    std::thread::spawn(without_landlock).join().unwrap();
}
