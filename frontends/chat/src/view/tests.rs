//! Whole screens, against snapshots. A coloured run of text stands as `‹colour text›`.

use afterword_client::{
    Client,
    state::Input,
    v1::{part::Kind, watch_response::Item, *},
};
use crossterm::event::{Event, KeyCode};
use ratatui::{Terminal, backend::TestBackend, buffer::Cell};

use super::{Color, Layouts, SPINNER, draw};
use crate::{app::App, keys::on_event, server::Server};

/// With a server that never answers.
async fn app(status: SessionStatus, parts: Vec<(Role, Kind)>, approvals: Vec<Approval>) -> App {
    let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let client = Client::connect(&listener.local_addr().unwrap().to_string(), None).await.unwrap();
    let mut app = App::new(
        Server::new(client, "default".into(), String::new(), String::new()).0,
        Some("s".into()),
    );
    let session = Session {
        session_id: "s".into(),
        title: "Mend the sum".into(),
        model: "local".into(),
        workspace: "/code/bees".into(),
        status: status.into(),
        active_run_id: if status == SessionStatus::Idle { "" } else { "r" }.into(),
        ..Session::default()
    };
    let message = |(number, (role, kind)): (usize, (Role, Kind))| Message {
        message_id: number.to_string(),
        role: role.into(),
        parts: vec![kind.into()],
        ..Message::default()
    };
    let messages = parts.into_iter().enumerate().rev().map(message).collect();
    app.visit.state.apply(Input::Watch(Item::Snapshot(Snapshot {
        session: Some(session),
        approvals,
        ..Snapshot::default()
    })));
    app.visit.state.apply(Input::Watch(Item::CaughtUp(CaughtUp::default())));
    app.visit
        .state
        .apply(Input::NewestPage(ListMessagesResponse { messages, ..Default::default() }));
    (app.has_sidebar, app.visit.context_use) = (false, Some(12));
    app
}

fn screen(app: &mut App, height: u16) -> String {
    let mut terminal = Terminal::new(TestBackend::new(76, height)).unwrap();
    terminal.draw(|frame| draw(frame, app, &mut Layouts::default())).unwrap();
    let run =
        |cells: &[Cell]| match (cells[0].fg, String::from_iter(cells.iter().map(Cell::symbol))) {
            (Color::Reset, text) => text,
            (colour, text) => format!("‹{colour} {text}›"),
        };
    let line = |cells: &[Cell]| {
        String::from_iter(cells.chunk_by(|a, b| a.fg == b.fg).map(run)).trim_end().to_owned()
    };
    let text = Vec::from_iter(terminal.backend().buffer().content.chunks(76).map(line)).join("\n");
    SPINNER.iter().fold(text, |text, frame| text.replace(frame, "*"))
}

fn call(name: &str, arguments: &str) -> (Role, Kind) {
    (
        Role::Assistant,
        Kind::ToolCall(ToolCall {
            call_id: name.into(),
            name: name.into(),
            arguments: arguments.into(),
        }),
    )
}

const DIFF: &str = "@@ -1,2 +1,2 @@\n def add(a, b):\n-    return a - b\n+    return a + b";

#[tokio::test]
async fn an_edit_is_a_coloured_diff_and_a_command_shows_its_output_as_it_runs() {
    let result = ToolResult {
        call_id: "edit_file".into(),
        text: format!("Changed sum.py:\n{DIFF}"),
        failed: false,
    };
    let parts = vec![
        call("edit_file", r#"{"old_text": "-", "path": "sum.py"}"#),
        (Role::Tool, Kind::ToolResult(result)),
        call("shell", r#"{"command": "pytest -q"}"#),
    ];
    let mut app = app(SessionStatus::Running, parts, Vec::new()).await;
    let output = "collected 2 items\n10%\r50%\n\u{1b}[2J".into();
    app.visit.state.apply(Input::Watch(Item::ToolProgress(ToolProgress {
        run_id: "r".into(),
        call_id: "shell".into(),
        output,
        ..Default::default()
    })));
    insta::assert_snapshot!(screen(&mut app, 22));
}

#[tokio::test]
async fn a_question_has_the_path_first_and_then_the_diff() {
    let approval = Approval {
        tool: "edit_file".into(),
        summary: "prod.env".into(),
        diff: DIFF.into(),
        run_id: "r".into(),
        ..Approval::default()
    };
    insta::assert_snapshot!(screen(
        &mut app(SessionStatus::Waiting, Vec::new(), vec![approval]).await,
        20
    ));
}

#[tokio::test]
async fn a_question_says_which_commands_a_standing_answer_covers() {
    let grants = vec!["shell:cargo test".into(), "shell:tail".into()];
    let approval = Approval {
        tool: "shell".into(),
        summary: "cargo test -q | tail".into(),
        grants,
        run_id: "r".into(),
        ..Approval::default()
    };
    insta::assert_snapshot!(screen(
        &mut app(SessionStatus::Waiting, Vec::new(), vec![approval]).await,
        16
    ));
}

#[tokio::test]
async fn code_is_highlighted() {
    let reply =
        Kind::Text("Try:\n```python\ndef add(a):  # sum\n    return a + 1, 'x'\n```".into());
    insta::assert_snapshot!(screen(
        &mut app(SessionStatus::Idle, vec![(Role::Assistant, reply)], Vec::new()).await,
        13
    ));
}

#[tokio::test]
async fn a_long_paste_is_a_label_and_a_path_is_completed() {
    let (mut app, pasted) =
        (app(SessionStatus::Idle, Vec::new(), Vec::new()).await, "line\n".repeat(40));
    app.composer.files =
        ["README.md", "src/my sum.py", "tests/test_sum.py"].map(String::from).into();
    on_event(&mut app, Event::Paste(pasted.clone()));
    " in @sum"
        .chars()
        .for_each(|typed| on_event(&mut app, Event::Key(KeyCode::Char(typed).into())));
    insta::assert_snapshot!(screen(&mut app, 10));
    on_event(&mut app, Event::Key(KeyCode::Tab.into()));
    assert_eq!(app.composer.take().unwrap(), format!("{pasted} in @\"src/my sum.py\" "));
}
