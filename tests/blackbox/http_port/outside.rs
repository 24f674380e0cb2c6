//! Other people's clients, and a browser.

use std::process::Stdio;

use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};

use super::*;

fn script(stack: &Stack, name: &str) -> tokio::process::Command {
    let mut command = beside(stack, "python");
    command.arg(format!("{}/../tests/outside/{name}", env!("CARGO_MANIFEST_DIR")));
    command
}

#[tokio::test]
#[ignore = "needs Python with openai and llm"]
async fn the_sdk_and_llm_converse_and_a_later_chat_knows_what_an_earlier_one_taught() {
    let (stack, http) = started().await;
    stack.model.always(|request| match request.last_text() {
        _ if request.follows_calls() => Reply::text("Done."),
        _ if request.is_for_review() => Reply::remember("Keeps bees.", "I keep bees"),
        "What do I keep?" if request.raw.contains("Keeps bees.") => Reply::text("Bees."),
        _ => Reply::text(&format!("Message {}.", request.messages().len() - 1)),
    });
    let mut command = script(&stack, "chat_apps.py");
    let ran = command
        .args([env!("CARGO_BIN_EXE_afterword"), &http.origin, &http.token])
        .output()
        .await
        .unwrap();
    assert!(ran.status.success(), "{}", String::from_utf8_lossy(&ran.stderr));
    assert_eq!(session_count(&http).await, 3);
}

#[tokio::test]
#[ignore = "needs buf"]
async fn buf_makes_calls_and_reads_streams_and_errors() {
    let (stack, http) = started().await;
    let call = async |method: &str, data: &str| {
        let mut buf = beside(&stack, "buf");
        buf.args([
            "curl",
            "--protocol=connect",
            "--schema",
            concat!(env!("CARGO_MANIFEST_DIR"), "/../proto"),
            "--data",
            data,
        ]);
        buf.args(["--header", &format!("authorization: Bearer {}", http.token)]);
        output(buf.arg(format!("{}/afterword.v1.SessionService/{method}", http.origin))).await
    };
    let piece =
        r#"{"session_id": "s", "messages": [{"role": "ROLE_USER", "text": "I keep bees"}]}"#;
    for (method, data, expected) in [
        ("ImportSession", &*piece.repeat(2), r#""importedCount": 2"#),
        ("GetSession", r#"{"session_id": "s"}"#, r#""messageCount": 2"#),
        ("ExportSession", r#"{"session_id": "s"}"#, "I keep bees"),
    ] {
        let (succeeded, printed, said) = call(method, data).await;
        assert!(succeeded && printed.contains(expected), "{printed}{said}");
    }
    for method in ["GetSession", "Watch"] {
        let (succeeded, _, said) = call(method, r#"{"session_id": "none"}"#).await;
        assert!(
            !succeeded && said.contains("not_found") && said.contains("google.rpc.ErrorInfo"),
            "{said}"
        );
    }
}

/// The script says when the model may go on, and when the server is to crash.
#[tokio::test]
#[ignore = "needs Chromium, and Python with Playwright and axe"]
async fn a_browser_does_the_main_job_through_a_restart() {
    let asks = setup().config("[profiles.default.tool_policy]\nwrite_file = 'ask'");
    let (mut stack, gate) = (asks.start().await, Gate::default());
    let folder = stack.root().canonicalize().unwrap().join("notes");
    std::fs::create_dir(&folder).unwrap();
    let request =
        request!(CreateSessionRequest { session_id: "notes", workspace: folder.to_str().unwrap() });
    stack.api().await.client.call(request).await.unwrap();

    let hostile = "<img src=x onerror=alert(1)> ![chart](https://example.org/a.png) [run](javascript:alert(1))";
    let never = Gate::default();
    stack.model.script([
        Reply::text("Bees are **lovely**.")
            .wait(&gate)
            .and_text(&format!("\n\n```rust\nfn main() {{}}\n```\n\n{hostile}")),
        Reply::remember("Keeps bees.", "I keep bees"),
        Reply::text("Done."),
        Reply::call("write_file", &json!({"path": "hive.txt", "content": "two supers\n"})),
        Reply::text("Written."),
        Reply::text("Half a").wait(&never),
        Reply::text("Back again."),
        Reply::text("Stopped at").wait(&never),
        Reply::text("A second try."),
        Reply::text("Edited."),
    ]);
    let mut command = script(&stack, "browser.py");
    command
        .arg(env!("CARGO_BIN_EXE_afterword"))
        .arg(&folder)
        .stdin(Stdio::piped())
        .stdout(Stdio::piped());
    let mut browser = command.spawn().unwrap();
    let (mut answers, mut wishes) =
        (browser.stdin.take().unwrap(), BufReader::new(browser.stdout.take().unwrap()).lines());
    while let Some(wish) = wishes.next_line().await.unwrap() {
        match &*wish {
            "go on" => gate.open(),
            "restart" => stack.crash_and_restart().await,
            other => panic!("{other}"),
        }
        answers.write_all(b"\n").await.unwrap();
    }
    assert!(browser.wait().await.unwrap().success());
    assert_eq!(stack.api().await.memory_texts().await, ["Likes honey."]);
}
