//! What slash commands say. Pure. Each item is one line, or indented, so no text can pass for another item.

use afterword_kit::text::{counted, cut, preview};
use afterword_proto::v1::*;

const HISTORY_BYTES_EACH: usize = 1000;
pub(super) const LINE_CHARS: usize = 200;

pub(super) fn or(text: String, if_empty: &str) -> String {
    if text.is_empty() { if_empty.to_owned() } else { text }
}

pub(super) fn lines(lines: impl IntoIterator<Item = String>) -> String {
    lines.into_iter().collect::<Vec<_>>().join("\n")
}

pub(super) fn more(next_page_token: &str, what: &str) -> Option<String> {
    (!next_page_token.is_empty()).then(|| format!("({what} are left out)"))
}

pub(super) fn turns(verb: &str, count: u32) -> String {
    format!("{verb} {}.", counted(count, "turn", "turns"))
}

pub(super) fn undone(count: u32, withdrawn: usize) -> String {
    let unlearned = if withdrawn > 0 { " What was learned there is withdrawn." } else { "" };
    turns("Undid", count) + unlearned
}

pub(super) fn diffs(files: &[FileDiff]) -> String {
    let file = |FileDiff { path, diff }: &FileDiff| {
        format!("--- {}\n{}", preview(path, usize::MAX), diff.trim_end())
    };
    or(lines(files.iter().map(file)), "No file differs.")
}

/// `page` is newest first.
pub(super) fn history(page: ListMessagesResponse) -> String {
    let messages = Message::paired(page.messages.into_iter().rev());
    let entries = messages.iter().map(history_entry);
    or(
        lines(more(&page.next_page_token, "earlier messages").into_iter().chain(entries)),
        "No messages yet.",
    )
}

fn history_entry(message: &Message) -> String {
    let calls = message.parts.iter().filter_map(Part::as_tool_call);
    let pieces = [message.text.clone()]
        .into_iter()
        .chain(message.parts.iter().filter_map(Part::as_attachment).map(Attachment::label))
        .chain(calls.map(|call| format!("[calls {}]", call.name)));
    let whole = pieces.filter(|piece| !piece.is_empty()).collect::<Vec<_>>().join(" ");
    let shown = cut(&whole, HISTORY_BYTES_EACH);
    let ellipsis = if shown.len() < whole.len() { "…" } else { "" };
    let mark = if message.interrupted { " [interrupted]" } else { "" };
    format!("{}: {}{ellipsis}{mark}", message.role().label(), shown.replace('\n', "\n  "))
}

pub(super) fn context(context: &GetContextResponse) -> String {
    let GetContextResponse { model, context_window, tokens_used, compactions, .. } = context;
    let counts = context.counts.unwrap_or_default();
    let tools = if counts.tool > 0 { format!(", tool: {}", counts.tool) } else { String::new() };
    let all = [
        Some(format!("Conversation: {}", counted(counts.total(), "message", "messages"))),
        Some(format!("user: {}, assistant: {}{tools}", counts.user, counts.assistant)),
        (*context_window > 0)
            .then(|| format!("Model: {model}, with a window of {context_window} tokens")),
        (*tokens_used > 0).then(|| format!("Used by the last turn: {tokens_used} tokens")),
        (!compactions.is_empty()).then(|| "The earlier turns are sent as a summary.".to_owned()),
    ];
    lines(all.into_iter().flatten())
}

pub(super) fn models(session: &Session, models: &[Model]) -> String {
    let default = models.iter().find(|model| model.is_default).map(|model| &*model.name);
    let current = or(session.model.clone(), default.unwrap_or("(none yet)"));
    let others =
        models.iter().filter(|model| model.name != current).map(|m| format!("  {}", m.name));
    lines([format!("* {current}")].into_iter().chain(others))
}

/// `open` is newest first.
pub(super) fn queue(open: Vec<Run>) -> String {
    let waiting = open
        .into_iter()
        .rev()
        .filter(|run| (run.kind(), run.state()) == (RunKind::Turn, RunState::Queued));
    or(
        lines(waiting.map(|run| format!("{}  {}", run.run_id, preview(&run.prompt, LINE_CHARS)))),
        "No prompt is waiting.",
    )
}

pub(super) fn usage(usage: SessionUsage) -> String {
    let kinds = [
        ("Turns", usage.turns),
        ("Reviews", usage.reviews),
        ("Compactions", usage.compactions),
        ("Side runs", usage.side_runs),
    ];
    lines(kinds.map(|(kind, usage)| {
        let usage = usage.unwrap_or_default();
        let Usage { input_tokens, output_tokens, cached_input_tokens, cost_usd, .. } = usage;
        let requests = counted(usage.requests, "request", "requests");
        let cost = match usage.priced_requests {
            0 => String::new(),
            priced if priced < usage.requests => format!(", at least ${cost_usd:.4}"),
            _ => format!(", ${cost_usd:.4}"),
        };
        let thought = if usage.reasoning_tokens > 0 { format!(" ({} reasoning)", usage.reasoning_tokens) } else { String::new() };
        format!("{kind}: {requests}, {input_tokens} tokens in ({cached_input_tokens} cached), {output_tokens} out{thought}{cost}")
    }))
}

pub(super) fn tools(tools: &[Tool], failures: &[ToolServerFailure]) -> String {
    let listed = tools.iter().map(|tool| {
        format!("{} ({}): {}", tool.name, tool.standing(), preview(&tool.description, LINE_CHARS))
    });
    let failed = failures.iter().map(|failure| preview(&failure.message, usize::MAX));
    or(lines(listed.chain(failed)), "This profile has no MCP tools.")
}

pub(super) fn status(session: &Session) -> String {
    let doing = match session.status() {
        SessionStatus::Running => format!("running (run {})", session.active_run_id),
        SessionStatus::Waiting => {
            format!("waiting for an approval (run {})", session.active_run_id)
        }
        SessionStatus::Idle | SessionStatus::Unspecified => "idle".to_owned(),
    };
    let field = |name: &str, value: &str| {
        (!value.is_empty()).then(|| format!("{name}: {}", preview(value, LINE_CHARS)))
    };
    let all = [
        field("Session", &session.session_id),
        field("Title", &session.title),
        field("Status", &doing),
        field("Review", &session.active_review_id),
        field("Model", &session.model),
        field("Project", &session.project),
        field("Workspace", &session.workspace),
        Some(format!(
            "Messages: {}, waiting prompts: {}",
            session.message_count, session.queued_count
        )),
    ];
    lines(all.into_iter().flatten())
}

pub(super) fn hits(page: &SearchResponse) -> String {
    let hits = page
        .hits
        .iter()
        .map(|hit| format!("{}  {}: {}", hit.session_id, hit.role().label(), hit.snippet));
    or(
        lines(hits.chain(more(&page.next_page_token, "earlier matches"))),
        "No message has all of those words.",
    )
}

pub(super) fn skills(page: &ListSkillsResponse) -> String {
    let entries = page
        .skills
        .iter()
        .map(|skill| format!("{}  {}", skill.name, preview(&skill.description, LINE_CHARS)));
    or(lines(entries.chain(more(&page.next_page_token, "later skills"))), "No skills yet.")
}

pub(super) fn skill(skill: &Skill) -> String {
    let Skill { name, version, description, body, .. } = skill;
    let uses = counted(skill.use_count, "time", "times");
    let files = skill.files.iter().map(|file| format!("File: {}", file.path));
    let head =
        format!("{name} (version {version}, used {uses}): {}", preview(description, usize::MAX));
    lines([head].into_iter().chain(files).chain([format!("\n{}", body.trim())]))
}

pub(super) fn help(commands: &[Command]) -> String {
    lines(commands.iter().map(|command| {
        let gate =
            if command.route_class() == RouteClass::IdleGated { " (between turns)" } else { "" };
        format!("{:<18}{}{gate}", format!("/{} {}", command.name, command.arguments), command.help)
    }))
}
