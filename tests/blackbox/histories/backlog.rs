//! `afterword refine --all` on a large import.

use super::*;

async fn with_backlog(setup: Setup) -> Stack {
    let stack = setup.start().await;
    save(
        &stack,
        "c.json",
        json!([chatgpt::plain("one", &["Hi", "Ho"]), chatgpt::plain("two", &["Hi", "Ho"])])
            .to_string(),
    );
    import(&stack, &["chatgpt", "c.json"]).await;
    save(&stack, "s.jsonl", lines(&[claude_code::user("a", "", "Hi")]));
    import(&stack, &["claude-code", "s.jsonl"]).await;
    stack.api().await.import("today", &["Hi", "Ho"]).await;
    stack
}

#[tokio::test]
async fn the_filters_choose_the_sessions_and_the_tokens_are_told_first() {
    let stack = with_backlog(setup()).await;
    for (filter, count) in [
        (["--source", "chatgpt"], 2),
        (["--project", "/gone/hive"], 1),
        (["--since", "2025-01-01"], 1),
    ] {
        let printed =
            run(&stack, &[&["refine", "--all", "--dry-run", "--json"], &filter[..]].concat()).await;
        let told: Value = serde_json::from_str(&printed).unwrap();
        assert!(
            told["sessions"] == count && told["tokens"].as_u64().unwrap() > 1000,
            "{filter:?}: {told}"
        );
    }
    assert!(stack.model.requests().is_empty());
    let (_, _, said) =
        output(&mut stack.command(&["refine", "--all", "--source", "chatgpt"])).await;
    assert!(said.starts_with("2 sessions to review: about "), "{said}");
    let api = stack.api().await;
    assert!(
        !api.session("two").get().await.unreviewed && api.session("today").get().await.unreviewed
    );
}

#[tokio::test]
async fn as_many_are_reviewed_at_once_as_the_model_takes() {
    let stack = with_backlog(setup().set("models.scripted.max_concurrent", 2)).await;
    let gates = [(); 2].map(|()| stack.model.stall_after("Done."));
    let both_begun = async {
        for gate in &gates {
            gate.reached().await;
        }
        assert_eq!(stack.model.requests().len(), 2);
        gates.iter().for_each(Gate::open);
    };
    tokio::join!(run(&stack, &["refine", "--all"]), both_begun);
    assert_eq!(stack.model.requests().len(), 4);
}

#[tokio::test]
async fn a_name_that_no_session_has_is_refused_with_those_that_there_are() {
    let stack = with_backlog(setup()).await;
    let said = fail(&stack, &["refine", "--all", "--source", "claude_code"]).await;
    assert!(said.contains("chatgpt, claude-code"), "{said}");
}

#[tokio::test]
async fn sessions_that_always_fail_do_not_keep_a_later_run_from_the_rest() {
    let stack = with_backlog(setup()).await;
    for is_left in [true, false] {
        stack.model.script([(); 3].map(|()| Reply::status(400, "No.")));
        fail(&stack, &["refine", "--all"]).await;
        assert_eq!(stack.api().await.session("today").get().await.unreviewed, is_left);
    }
}
