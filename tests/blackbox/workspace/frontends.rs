//! A failing test is mended in a real repository, from the chat and from an editor, and one undo takes that back.

use super::*;
use crate::terminal::Terminal;

async fn failing_test() -> Bench {
    let files = "printf 'def add(a, b):\\n    return a - b\\n' > sums.py; printf 'from sums import add\\n\\nassert add(1, 2) == 3\\nprint(\"all pass\")\\n' > test.py";
    let bench = Bench::on(
        setup().config("[models.other]\nurl = 'MODEL/v1'").set("model", "scripted"),
        &format!("{files}; {COMMIT}"),
    )
    .await;
    let test = || shell("python3 -B test.py | tee last-run; test -s last-run");
    bench.stack.model.script([
        test(),
        read("sums.py"),
        edit("sums.py", "a - b", "a + b"),
        test(),
        Reply::text("It is mended."),
    ]);
    bench
}

#[tokio::test]
#[ignore = "needs tmux"]
async fn in_the_chat() {
    let bench = failing_test().await;
    let before = bench.tree();
    let terminal = Terminal::run_in(&bench.stack, &bench.root, &["chat"]).await;
    terminal.until("Trust this folder?").await;
    terminal.say("y").await;
    terminal.until("Ask anything").await;
    terminal.press(&["-l", "Mend @su"]).await;
    terminal.until("@sums.py").await;
    terminal.press(&["Tab", "Enter"]).await;
    assert!(terminal.until("s and a cover").await.contains("[file sums.py]"));
    terminal.say("s").await;
    terminal.until_answered("It is mended.").await;
    let screen = terminal.until("all pass").await;
    assert!(
        screen.contains("+    return a + b") && screen.contains("code/ · scripted"),
        "{screen}"
    );
    terminal.say("/diff").await;
    terminal.until("--- last-run").await;

    terminal.press(&["M-z"]).await;
    terminal.until("Put back or removed:").await;
    assert_eq!(bench.tree(), before);
}

#[tokio::test]
#[ignore = "needs tmux"]
async fn the_chat_remembers_an_answer_and_its_prompts_and_lends_the_screen_out() {
    let bench = Bench::on(setup().env("EDITOR", "sed -i s/draft/edited/"), "touch here").await;
    let terminal = Terminal::run_in(&bench.stack, &bench.root, &["chat"]).await;
    terminal.until("Trust this folder?").await;
    terminal.say("y").await;
    terminal.until("Ask anything").await;
    terminal.say("!ls").await;
    terminal.until("goes along with your next message").await;
    terminal.press(&["-l", "a draft"]).await;
    terminal.press(&["C-g"]).await;
    terminal.until("a edited").await;
    terminal.press(&["Enter"]).await;
    terminal.until_answered("[file command output]").await;
    assert!(bench.stack.model.request(0).await.raw.contains(r"$ ls\nhere"));
    drop(terminal);

    let terminal = Terminal::shell(&bench.stack, &bench.root).await;
    terminal.say(concat!(env!("CARGO_BIN_EXE_afterword"), " chat")).await;
    terminal.until("code/").await;
    eventually("the earlier prompt", async || {
        terminal.press(&["Up"]).await;
        terminal.tmux(&["capture-pane", "-p"]).await.contains("│ a edited").then_some(())
    })
    .await;
    terminal.press(&["C-z"]).await;
    terminal.until("Stopped").await;
    terminal.say("fg").await;
    terminal.until("│ a edited").await;
}

#[tokio::test]
#[ignore = "needs Python with agent-client-protocol"]
async fn through_the_official_sdk() {
    let (bench, server) = (failing_test().await, ToolServer::start().await);
    bench.stack.model.script([Reply::call("own__echo", &json!({}))]);
    let before = bench.tree();
    let mut editor = beside(&bench.stack, "python");
    editor.args([
        "-B",
        concat!(env!("CARGO_MANIFEST_DIR"), "/../tests/outside/editor.py"),
        env!("CARGO_BIN_EXE_afterword"),
    ]);
    let (succeeded, printed, said) =
        output(editor.arg(server.args().to_string()).current_dir(&bench.root)).await;
    assert!(succeeded && said.is_empty(), "{printed}{said}");
    assert_eq!((bench.tree(), server.calls()), (before, vec!["echo".into()]));
}
