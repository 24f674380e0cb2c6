//! The README's walk-through, run as it is written: grpcurl alone, by reflection.

use afterword_harness::Layout;

use crate::prelude::*;

/// The shell blocks of the README's section on grpcurl.
fn walk_through() -> Vec<&'static str> {
    let section = include_str!("../../README.md")
        .split("\n## ")
        .find(|s| s.starts_with("With grpcurl"))
        .unwrap();
    section.split("```sh\n").skip(1).map(|block| block.split_once("```").unwrap().0).collect()
}

async fn shell(stack: &Stack, script: &str) -> (bool, String, String) {
    let binaries = std::path::Path::new(env!("CARGO_BIN_EXE_afterword")).parent().unwrap();
    let mut shell = tokio::process::Command::new("bash");
    shell.args(["-euo", "pipefail", "-c", script]).env_clear();
    shell.env("PATH", format!("{}:{}", binaries.display(), std::env::var("PATH").unwrap()));
    output(
        shell.env("AFTERWORD_DATA_DIR", stack.data_dir()).env("AFTERWORD_SERVER", stack.address()),
    )
    .await
}

#[tokio::test]
#[ignore = "needs grpcurl"]
async fn the_readmes_walk_through_learns_across_a_restart_in_one_process_and_in_three() {
    let [prepare, converse, refine, benefit] = walk_through()[..] else { panic!("four blocks") };
    for layout in [Layout::OneProcess, Layout::Apart { workers: 1 }] {
        let mut stack = setup().layout(layout).start().await;
        let run = async |stack: &Stack, block: &str| {
            let (succeeded, printed, said) = shell(stack, &format!("{prepare}{block}")).await;
            assert!(
                succeeded && printed.contains("RUN_STATE_COMPLETED"),
                "{layout:?}: {printed}{said}"
            );
            printed
        };

        run(&stack, converse).await;
        match layout {
            Layout::OneProcess => stack.crash_and_restart().await,
            Layout::Apart { .. } => stack.replace_worker(0).await,
        }
        stack
            .model
            .script([Reply::remember("Is vegetarian.", "i am vegetarian"), Reply::text("Done.")]);
        let learned = run(&stack, refine).await;
        assert!(learned.contains(r#""content": "Is vegetarian.""#), "{learned}");
        assert!(learned.contains(r#""quote": "I am vegetarian""#), "{learned}");

        run(&stack, benefit).await;
        let request = stack.model.last_request();
        assert!(request.system().contains("Is vegetarian.") && request.texts().len() == 1);
    }
}

#[tokio::test]
#[ignore = "needs grpcurl"]
async fn reflection_needs_no_token_and_lets_grpcurl_print_an_errors_reason() {
    let stack = start().await;
    let (_, services, _) = shell(&stack, "grpcurl -plaintext $AFTERWORD_SERVER list").await;
    assert!(
        services.contains("afterword.v1.SessionService") && !services.contains("internal"),
        "{services}"
    );
    let describe =
        "grpcurl -plaintext $AFTERWORD_SERVER describe afterword.v1.SessionService.Refine";
    assert!(shell(&stack, describe).await.1.contains("NOTHING_TO_REFINE"));

    let script =
        format!("{}call SessionService/GetSession '{{\"session_id\": \"x\"}}'", walk_through()[0]);
    let (succeeded, _, said) = shell(&stack, &script).await;
    assert!(!succeeded && said.contains(r#""reason": "SESSION_NOT_FOUND""#), "{said}");
}

#[tokio::test]
#[ignore = "needs grpcurl"]
async fn a_jsonl_export_is_imported_again_as_the_manual_says() {
    let stack = start().await;
    let chat = conversation(&stack, 2).await;
    chat.undo(1).await;
    let copy = chat.api.create_profile("work").await.session("s");
    let manual = include_str!("../../docs/history.md");
    let script =
        manual.split("```sh\n").nth(1).unwrap().split_once("```").unwrap().0.replace("monday", "s");
    let (succeeded, _, said) =
        shell(&stack, &format!("cd {}\n{script}", stack.root().display())).await;
    assert!(succeeded, "{said}");
    assert_eq!(copy.messages(MessageView::Audit).await, chat.messages(MessageView::Audit).await);
}
