//! Slash commands. Each parses its arguments, calls the operation behind its RPC, and words the result.

use afterword_kit::{
    Error, Reason, Result,
    text::{counted, cut, preview},
};
use afterword_proto::v1::*;

use super::{Call, input, messages, runs};
use crate::route::{Class, Route};

const HISTORY_MESSAGES: u16 = 200;
const HISTORY_BYTES_EACH: usize = 1000;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Command {
    Refine,
    History,
    Context,
    Help,
}

struct Entry {
    command: Command,
    name: &'static str,
    arguments: &'static str,
    help: &'static str,
    route: Route,
}

#[rustfmt::skip]
const COMMANDS: &[Entry] = &[
    Entry { command: Command::Refine, name: "refine", arguments: "[focus]", route: Route::Refine,
        help: "Review the conversation, and save what is worth keeping" },
    Entry { command: Command::History, name: "history", arguments: "[N]", route: Route::Read,
        help: "Show the last N messages" },
    Entry { command: Command::Context, name: "context", arguments: "", route: Route::Read,
        help: "Count the messages, and the tokens that they take" },
    Entry { command: Command::Help, name: "help", arguments: "", route: Route::Read,
        help: "List the commands" },
];

pub(crate) async fn exec(call: Call, request: ExecRequest) -> Result<ExecResponse> {
    let session_id = input::id("session_id", &request.session_id)?.to_owned();
    let (command, argument) = parse(&request.command)?;
    let output = |output| ExecResponse { output, ..ExecResponse::default() };
    match command {
        Command::Refine => {
            let request =
                RefineRequest { session_id, focus: argument.to_owned(), ..Default::default() };
            let RefineResponse { run_id, joined } = call.once(runs::refine, request).await?;
            let text = if joined {
                "Joined the review in progress."
            } else {
                "Reviewing the conversation."
            };
            Ok(ExecResponse { run_id, ..output(text.to_owned()) })
        }
        Command::History => history(call, session_id, argument).await.map(output),
        Command::Context => context(&call, &session_id).await.map(output),
        Command::Help => call.store.session(&session_id).await.map(|_| output(help())),
    }
}

fn parse(line: &str) -> Result<(Command, &str)> {
    let line = line.trim();
    if line.is_empty() {
        return Err(Error::invalid("command", "is empty; `/help` lists the commands"));
    }
    let (word, argument) = line.split_once(char::is_whitespace).unwrap_or((line, ""));
    let name = word.strip_prefix('/').unwrap_or(word);
    let Some(entry) = COMMANDS.iter().find(|entry| entry.name.eq_ignore_ascii_case(name)) else {
        let message = format!("there is no command `{}`; `/help` lists them", preview(word, 40));
        return Err(Error::new(Reason::UnknownCommand, message));
    };
    if entry.arguments.is_empty() && !argument.is_empty() {
        return Err(Error::invalid(
            "command",
            format!("has an argument, and /{} takes none", entry.name),
        ));
    }
    Ok((entry.command, argument.trim_start()))
}

async fn history(call: Call, session_id: String, argument: &str) -> Result<String> {
    let count = match argument {
        "" => HISTORY_MESSAGES,
        _ => argument.parse().ok().filter(|count| (1..=1000).contains(count)).ok_or_else(|| {
            Error::invalid("command", "needs a number from 1 to 1000 after /history, or nothing")
        })?,
    };
    let request = ListMessagesRequest {
        session_id,
        page_size: count.into(),
        newest_first: true,
        ..Default::default()
    };
    let page = messages::list(call, request).await?;
    if page.messages.is_empty() {
        return Ok("No messages yet.".to_owned());
    }
    let more =
        (!page.next_page_token.is_empty()).then(|| "(earlier messages are left out)".to_owned());
    Ok(more
        .into_iter()
        .chain(page.messages.iter().rev().map(history_entry))
        .collect::<Vec<_>>()
        .join("\n"))
}

fn history_entry(message: &Message) -> String {
    let role = match message.role() {
        Role::User => "user",
        Role::Assistant => "assistant",
        Role::Tool | Role::Unspecified => "tool",
    };
    let calls = message.parts.iter().filter_map(Part::as_tool_call);
    let pieces = [message.text.clone()]
        .into_iter()
        .chain(calls.map(|call| format!("[calls {}]", call.name)));
    let whole = pieces.filter(|piece| !piece.is_empty()).collect::<Vec<_>>().join(" ");
    let shown = cut(&whole, HISTORY_BYTES_EACH);
    let ellipsis = if shown.len() < whole.len() { "…" } else { "" };
    let mark = if message.interrupted { " [interrupted]" } else { "" };
    // Indented, so that no line of a message can pass for the start of another.
    format!("{role}: {}{ellipsis}{mark}", shown.replace('\n', "\n  "))
}

async fn context(call: &Call, session_id: &str) -> Result<String> {
    let detail = call.store.session(session_id).await?.detail.unwrap_or_default();
    let counts = detail.displayed.unwrap_or_default();
    let total = counted(counts.user + counts.assistant + counts.tool, "message", "messages");
    let tools = if counts.tool > 0 { format!(", tool: {}", counts.tool) } else { String::new() };
    let mut lines = vec![
        format!("Conversation: {total}"),
        format!("user: {}, assistant: {}{tools}", counts.user, counts.assistant),
    ];

    let name = detail.policy.unwrap_or_default().model;
    let models = call.node.workers.models().await.unwrap_or_default();
    if let Some(model) = models.iter().find(|model| model.name == name) {
        lines.push(format!("Model: {name}, with a window of {} tokens", model.context_window));
    }
    if detail.context_tokens > 0 {
        lines.push(format!("Used by the last turn: {} tokens", detail.context_tokens));
    }
    Ok(lines.join("\n"))
}

fn help() -> String {
    let line = |entry: &Entry| {
        let gate = if entry.route.class() == Class::IdleGated { " (between turns)" } else { "" };
        format!("{:<20}{}{gate}", format!("/{} {}", entry.name, entry.arguments), entry.help)
    };
    COMMANDS.iter().map(line).collect::<Vec<_>>().join("\n")
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, test_runner::RngSeed};

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn a_focus_is_kept_whole_however_the_command_is_typed(
            command in " ?/?(refine|Refine|REFINE)[ \t\n]{1,2}",
            focus in any::<String>(),
        ) {
            let line = format!("{command}{focus}");
            prop_assert_eq!(parse(&line), Ok((Command::Refine, focus.trim())));
        }

        #[test]
        fn a_near_miss_is_an_unknown_command(line in "/(refine|help)[^\\s]{1,5}") {
            prop_assert_eq!(parse(&line).map_err(|error| error.reason), Err(Reason::UnknownCommand));
        }
    }
}
