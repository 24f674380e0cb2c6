//! The client crate against a real server, its examples, and what scripts rely on in the commands.

#[path = "../../client/examples/converse.rs"]
#[expect(dead_code, reason = "its `main` only reads the arguments")]
mod example;

use std::time::Duration;

use afterword_client::{
    Watched,
    state::{Input, SessionState},
};
use futures::{StreamExt, TryStreamExt};

use crate::prelude::*;

#[tokio::test]
async fn a_call_and_a_watch_ride_out_a_crash_and_the_reducer_ends_as_the_server_is() {
    let mut stack = start().await;
    let chat = conversation(&stack, 1).await;
    let (client, mut state, mut seqs) = (&chat.api.client, SessionState::default(), Vec::new());
    let mut watch = client.watch(request!(WatchRequest { session_id: "s" }));
    let mut follow = async |until: fn(&SessionState) -> bool| {
        while !until(&state) {
            if let Watched::Item(item) = soon("an item", watch.try_next()).await.unwrap().unwrap() {
                seqs.extend(if let watch_response::Item::Event(event) = &item {
                    Some(event.seq)
                } else {
                    None
                });
                state.apply(Input::Watch(item));
            }
            if state.needs().newest_page {
                let request = request!(ListMessagesRequest { session_id: "s", newest_first: true });
                state.apply(Input::NewestPage(client.call(request).await.unwrap()));
            }
        }
    };
    follow(|state| state.messages().len() == 2).await;
    let _gate = stack.model.stall_after("partial");
    chat.submit("cut off").await;
    follow(|state| state.is_busy() && state.draft().is_some()).await;

    stack.session_node().kill().await;
    let submit = client.call(request!(SubmitRequest { session_id: "s", text: "again" }));
    let (submitted, ()) = tokio::join!(submit, stack.crash_and_restart());
    chat.finish(&submitted.unwrap().run_id).await;
    follow(|state| {
        !state.is_busy() && state.messages().last().is_some_and(|last| last.text == "re: again")
    })
    .await;
    assert_eq!(state.messages(), chat.messages(MessageView::Display).await);
    assert!(seqs.windows(2).all(|pair| pair[1] == pair[0] + 1), "{seqs:?}");

    call!(chat, delete_session, DeleteSessionRequest {}).unwrap();
    let last = soon("the watch to end", watch.collect::<Vec<_>>()).await.pop();
    assert_eq!(last.unwrap().unwrap_err().reason, Some(Reason::SessionNotFound));
}

#[tokio::test]
async fn a_call_is_not_repeated_after_a_refusal_or_beyond_its_patience() {
    let mut stack = start().await;
    let client = stack.api().await.client.with_patience(Duration::from_millis(200));
    let refusal =
        client.call(request!(GetSessionRequest { session_id: "missing" })).await.unwrap_err();
    assert!(refusal.reason == Some(Reason::SessionNotFound) && !refusal.is_transient());
    stack.session_node().kill().await;
    assert!(
        soon("the call to fail", client.call(ListSessionsRequest::default()))
            .await
            .unwrap_err()
            .is_transient()
    );
}

#[test]
fn every_unary_rpc_can_be_called_and_every_mutation_gets_a_request_id() {
    let listed: String = include_str!("../../client/src/call.rs").split_whitespace().collect();
    let pool = prost_reflect::DescriptorPool::decode(FILE_DESCRIPTOR_SET).unwrap();
    for method in pool.services().flat_map(|service| service.methods().collect::<Vec<_>>()) {
        let id = if method.input().get_field_by_name("request_id").is_some() {
            ",request_id"
        } else {
            ""
        };
        let row = format!("({}{id})->{};", method.input().name(), method.output().name());
        assert!(
            method.is_client_streaming() || method.is_server_streaming() || listed.contains(&row),
            "{row}"
        );
    }
}

const PROMPTS: [&str; 2] = ["Hello.", "I am vegetarian."];
const PRINTED: &str = "Hi.\nNoted.\nremembered: Is vegetarian.\n";

/// Runs an example against a model whose title for the session is done in the middle of the second turn.
async fn with_a_late_title(example: impl AsyncFnOnce(&Stack) -> String) -> String {
    let stack = setup().set("auto_title", true).start().await;
    let (title, turn) = (Gate::default(), Gate::default());
    let gates = (title.clone(), turn.clone());
    stack.model.always(move |request| match request.last_text() {
        _ if request.follows_calls() => Reply::text("Done."),
        _ if request.is_for_review() => Reply::remember("Is vegetarian.", "I am vegetarian"),
        "Hello." => Reply::text("Hi."),
        "I am vegetarian." => Reply::text("No").wait(&gates.1).and_text("ted."),
        _ => Reply::text("Food").wait(&gates.0),
    });
    let overtake = async {
        turn.reached().await;
        title.open();
        let is_titled = async || run(&stack, &["sessions"]).await.contains("Food").then_some(());
        eventually("the title", is_titled).await;
        turn.open();
    };
    tokio::join!(example(&stack), overtake).0
}

#[tokio::test]
async fn the_rust_example_follows_its_own_runs() {
    let printed = with_a_late_title(async |stack| {
        let (client, mut printed) = (stack.api().await.client, Vec::new());
        example::converse(&client, &PROMPTS.map(String::from), &mut printed).await.unwrap();
        String::from_utf8(printed).unwrap()
    });
    assert_eq!(Box::pin(printed).await, PRINTED);
}

#[tokio::test]
#[ignore = "needs Python with grpcio"]
async fn the_python_example_follows_its_own_runs() {
    let printed = with_a_late_title(async |stack| {
        let script = concat!(env!("CARGO_MANIFEST_DIR"), "/../client/examples/converse.py");
        let mut python = beside(stack, "python");
        python.args([script, stack.address()]).args(PROMPTS).env("AFTERWORD_TOKEN", stack.token());
        let (succeeded, printed, said) = output(&mut python).await;
        assert!(succeeded, "{said}");
        printed
    });
    assert_eq!(Box::pin(printed).await, PRINTED);
}

#[tokio::test]
async fn exit_codes_say_what_went_wrong() {
    let (stack, nowhere) = (start().await, afterword_harness::reserve_port());
    stack.chat("empty").await;
    std::fs::write(stack.root().join("half.jsonl"), "{\"role\": \"user\", \"content\": \"hi\"}\n{")
        .unwrap();
    stack.model.script([Reply::status(400, "no")]);
    let nowhere = nowhere.local_addr().unwrap().to_string();
    for (args, code) in [
        (&["sessions"][..], 0),
        (&["ask", "--attach", "missing.png", "hi"], 1),
        (&["sessions", "--profile", "Not A Name"], 2),
        (&["history", "missing"], 3),
        (&["undo", "empty"], 5),
        (&["sessions", "--server", &nowhere], 6),
        (&["ask", "hi"], 7),
        (&["import", "openai", "half.jsonl"], 8),
    ] {
        assert_eq!(
            stack.command(args).output().await.unwrap().status.code(),
            Some(code),
            "{args:?}"
        );
    }
    let refused = stack.command(&["sessions"]).env("AFTERWORD_TOKEN", "wrong").output().await;
    assert_eq!(refused.unwrap().status.code(), Some(4));
}

#[tokio::test]
async fn every_client_command_has_json_and_no_output_can_steer_a_terminal() {
    let stack = start().await;
    let help = run(&stack, &["--help"]).await;
    let commands: Vec<_> = help
        .lines()
        .take_while(|line| *line != "Options:")
        .filter_map(|line| line.strip_prefix("  ")?.split_whitespace().next())
        .filter(|name| {
            !["setup", "serve", "chat", "web", "acp", "mcp", "completions"].contains(name)
        })
        .collect();
    assert!(commands.len() > 25, "{help}");
    for name in commands {
        assert!(run(&stack, &[name, "--help"]).await.contains("--json"), "{name}");
    }

    let hostile = "a\x1b]0;title\x07\u{9b}2J\x7fb";
    stack.api().await.import("s", &[hostile]).await;
    for args in [
        &["history"][..],
        &["history", "--json"],
        &["sessions", "--json"],
        &["export"],
        &["export", "--format=markdown"],
        &["search", "title"],
    ] {
        let printed = run(&stack, args).await;
        assert!(
            printed.contains("title") && !printed.replace('\n', "").contains(char::is_control),
            "{args:?}: {printed:?}"
        );
    }
    let message: serde_json::Value =
        serde_json::from_str(&run(&stack, &["history", "--json"]).await).unwrap();
    assert_eq!(message["text"], hostile);
}

#[tokio::test]
async fn bash_completes_commands_and_flags() {
    let stack = setup().prepare().await;
    let script = run(&stack, &["completions", "bash"]).await;
    std::fs::write(stack.root().join("completion"), script).unwrap();
    let ask = r#"source completion; COMP_WORDS=(afterword import --dry); COMP_CWORD=2; _afterword afterword --dry import; echo "${COMPREPLY[@]}""#;
    assert_eq!(output(beside(&stack, "bash").args(["-c", ask])).await.1, "--dry-run\n");
    for shell in ["zsh", "fish"] {
        assert!(run(&stack, &["completions", shell]).await.contains("dry-run"));
    }
}
