//! `afterword chat`, in a real terminal.

use crate::{
    pairing::{READING_ORDER, assert_in_order, overtaken},
    prelude::*,
    terminal::Terminal,
};

#[tokio::test]
#[ignore = "needs tmux"]
async fn it_converses_undoes_refines_reverts_and_clears_its_spinner_after_a_crash() {
    let mut stack = start().await;
    let terminal = Terminal::open(&stack, &["s"]).await;
    terminal.say("I am vegetarian.").await;
    terminal.until_answered("re: I am vegetarian.").await;
    terminal.say("a mistake").await;
    terminal.until_answered("re: a mistake").await;
    terminal.press(&["M-z"]).await;
    terminal
        .until_so("the undo", |screen| {
            screen.contains("│ a mistake") && !screen.contains("re: a mistake")
        })
        .await;
    terminal.press(&["C-c"]).await;

    stack
        .model
        .script([Reply::remember("Is vegetarian.", "I am vegetarian"), Reply::text("Done.")]);
    terminal.press(&["-l", "/refi"]).await;
    terminal.until("/refine [focus]").await;
    terminal.press(&["Tab", "Enter"]).await;
    terminal.until("Ctrl+L shows").await;
    terminal.press(&["C-l"]).await;
    assert!(terminal.until("+Is vegetarian.").await.contains("evidence: \"I am vegetarian\""));
    terminal.press(&["r"]).await;
    terminal.until("reverted: add").await;
    assert_eq!(stack.api().await.memories().await, []);
    terminal.press(&["a"]).await;
    terminal.until("applied: add").await;
    terminal.press(&["Escape"]).await;
    terminal.until_gone("What was learned").await;

    let _gate = stack.model.stall_after("half a rep");
    terminal.say("go on").await;
    assert!(terminal.until("half a rep").await.contains("Working"));
    stack.session_node().kill().await;
    terminal.until("Connection lost").await;
    stack.crash_and_restart().await;
    let is_calm = |screen: &str| {
        !screen.contains("Working")
            && !screen.contains("Connection lost")
            && !screen.contains(|c| ('⠀'..='⣿').contains(&c))
    };
    terminal
        .until_so("the spinner to clear", |screen| is_calm(screen) && screen.contains("re: go on"))
        .await;

    stack.session_node().kill().await;
    terminal.say("typed meanwhile").await;
    stack.crash_and_restart().await;
    terminal.until_answered("re: typed meanwhile").await;
    let texts = stack.api().await.session("s").texts().await;
    assert_eq!(texts.iter().filter(|text| *text == "typed meanwhile").count(), 1);
}

#[tokio::test]
#[ignore = "needs tmux"]
async fn it_pastes_edits_approves_folds_and_switches_and_escapes_do_nothing() {
    let (stack, tools) = with_tools("").await;
    let api = stack.api().await;
    api.create_profile("work").await.import("other", &["of work", "Only in work."]).await;
    let (terminal, chat) = (Terminal::open(&stack, &["s"]).await, api.session("s"));
    terminal.tmux(&["set-buffer", "two\nlines, 緑茶🍵"]).await;
    terminal.tmux(&["paste-buffer", "-p"]).await;
    terminal.until("│ lines, 緑茶").await;
    stack.model.script([
        Reply::think("a secret thought").and_call("kit__echo", r#"{"tea": 1}"#),
        Reply::text("\x1b]2;hacked\x07\x1b[2J&#27;[2J**safe**"),
    ]);
    terminal.press(&["Enter"]).await;
    assert!(!terminal.until("Run this tool?").await.contains("a secret thought"));
    terminal.press(&["-l", "3 more things"]).await;
    terminal.until("│ 3 more things").await;
    assert_eq!(tools.calls(), [""; 0]);
    terminal.press(&["C-c", "1", "Enter"]).await;
    terminal.until_answered("[2Jsafe").await;
    assert!(!terminal.tmux(&["display", "-p", "#{pane_title}"]).await.contains("hacked"));
    assert_eq!((tools.calls().len(), &*chat.texts().await[0]), (1, "two\nlines, 緑茶🍵"));
    terminal.press(&["C-o"]).await;
    terminal.until("a secret thought").await;

    terminal.press(&["a draft", "C-r"]).await;
    terminal.until("turn 1").await;
    terminal.press(&["Enter"]).await;
    terminal.until("Editing").await;
    terminal.say(" again").await;
    terminal.until_answered("re: two").await;
    assert_eq!(chat.texts().await, ["two\nlines, 緑茶🍵 again", "re: two\nlines, 緑茶🍵 again"]);
    terminal.until("│ a draft").await;
    terminal.press(&["Up"]).await;
    terminal.until("│ two").await;

    for (width, height) in [("1", "1"), ("12", "5"), ("60", "20")] {
        terminal.tmux(&["resize-window", "-x", width, "-y", height]).await;
        terminal.press(&["F1", "F1"]).await;
    }
    terminal
        .until_so("a narrow layout", |screen| {
            screen.contains("re: two") && !screen.contains("Afterword")
        })
        .await;
    terminal.press(&["C-c", "C-p", "w"]).await;
    terminal.until("work").await;
    terminal.press(&["Enter"]).await;
    terminal.tmux(&["resize-window", "-x", "100"]).await;
    assert!(!terminal.until("Only in work.").await.contains("lines"));
    terminal.press(&["M-Down"]).await;
    terminal.until("▌ of work").await;
}

#[tokio::test]
#[ignore = "needs tmux"]
async fn a_session_of_100_000_messages_opens_at_its_end_and_scrolls_and_searches_back() {
    let stack = start().await;
    let texts: Vec<_> = (1..=100_000).map(|number| format!("m{number}.")).collect();
    stack.api().await.import("s", &texts).await;
    let terminal = Terminal::open(&stack, &["--continue"]).await;
    terminal.until("  m100000.").await;
    terminal.press(&["PageUp"; 40]).await;
    terminal
        .until_so("an older page", |screen| {
            screen.contains("more below") && !screen.contains("m9999")
        })
        .await;
    terminal.press(&["C-End"]).await;
    terminal.until("m99999.").await;
    terminal.say("/search m95001").await;
    terminal.until("m95001.").await;
    terminal.press(&["Enter"]).await;
    terminal.until("m95002.").await;
}

#[tokio::test]
#[ignore = "needs tmux"]
async fn each_stored_result_stands_under_its_own_call() {
    let stack = start().await;
    overtaken(&stack).await;
    let terminal = Terminal::open(&stack, &["s"]).await;
    terminal.press(&["F2"]).await;
    let is_shown = |screen: &str| screen.contains("FIRST") && !screen.contains("Afterword");
    let screen = terminal.until_so("the results", is_shown).await;
    let (_heading, conversation) = screen.split_once('\n').unwrap();
    assert_in_order(conversation, &READING_ORDER);
}

#[tokio::test]
#[ignore = "needs tmux"]
async fn a_result_that_arrives_later_goes_under_its_own_call() {
    let (stack, tools) = with_tools(ALLOW_ALL).await;
    tools.offer(&["wait", "fail"]);
    let terminal = Terminal::open(&stack, &["s"]).await;
    let calls = Reply::call("kit__wait", &json!({})).and_call("kit__fail", "{}");
    stack.model.script([calls, Reply::text("Done.")]);
    terminal.say("both").await;
    assert_in_order(
        &terminal.until("… running").await.replacen("… running", "at work", 1),
        &["kit__wait", "at work", "kit__fail"],
    );
    tools.release();
    terminal.until_answered("Done.").await;
    assert_in_order(
        &terminal.until("Done.").await,
        &["kit__wait", "✓ released", "kit__fail", "✗ it broke"],
    );
}

#[tokio::test]
#[ignore = "needs tmux"]
async fn a_yes_or_a_no_answers_an_approval() {
    let (stack, tools) = with_tools("").await;
    let (terminal, chat) = (Terminal::open(&stack, &["s"]).await, stack.api().await.session("s"));
    for (answer, calls) in [("n", 0), ("y", 1), ("No.", 1), ("YES", 2)] {
        let reply = format!("After {answer}");
        stack.model.script([Reply::call("kit__echo", &json!({})), Reply::text(&reply)]);
        terminal.say("go").await;
        terminal.until("Run this tool?").await;
        terminal.say(answer).await;
        terminal.until_answered(&reply).await;
        assert_eq!(tools.calls().len(), calls);
        assert!(!chat.texts().await.contains(&answer.to_owned()));
    }
    terminal.say("y").await;
    terminal.until_answered("re: y").await;
}

#[tokio::test]
#[ignore = "needs tmux"]
async fn help_stores_no_session() {
    let stack = start().await;
    let terminal = Terminal::open(&stack, &[]).await;
    terminal.say("/help").await;
    terminal.until("List the commands").await;
    terminal.press(&["M-z"]).await;
    terminal.until("has not begun").await;
    assert!(fail(&stack, &["refine"]).await.contains("has no session yet"));
}

#[tokio::test]
#[ignore = "needs tmux"]
async fn a_skill_is_completed_as_a_command_that_can_begin_a_session() {
    let stack = start().await;
    stack.api().await.put_skill("ship", "Tag it.", Author::User).await;
    let terminal = Terminal::open(&stack, &[]).await;
    terminal.press(&["-l", "/shi"]).await;
    terminal.until("About ship.").await;
    terminal.press(&["Tab", "now", "Enter"]).await;
    terminal.until_answered("re: /ship now").await;
}
