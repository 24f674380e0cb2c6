//! `afterword sessions`, `history` and `models`.

use afterword_client::v1::*;
use afterword_kit::text::{counted, preview};
use anyhow::Result;

use super::Remote;
use crate::{
    args,
    output::{self, indented, local_time},
};

pub(super) async fn list(remote: &Remote, args: args::Sessions) -> Result<()> {
    let mut left = if args.limit == 0 { usize::MAX } else { args.limit };
    let mut request = ListSessionsRequest { profile: remote.profile(), ..Default::default() };
    loop {
        request.page_size = left.try_into().unwrap_or(i32::MAX);
        let page = remote.client.sessions().list_sessions(request.clone()).await?.into_inner();
        if page.sessions.is_empty() && request.page_token.is_empty() {
            output::note("No sessions yet; start one with `afterword ask`.");
        }
        for session in &page.sessions {
            remote.output.item(session, session_line)?;
        }
        left = left.saturating_sub(page.sessions.len());
        if page.next_page_token.is_empty() {
            return Ok(());
        }
        if left == 0 {
            output::note("There are more; `--limit 0` lists all.");
            return Ok(());
        }
        request.page_token = page.next_page_token;
    }
}

fn session_line(session: &Session) -> String {
    let status = match session.status() {
        SessionStatus::Running => "running",
        _ if !session.active_review_id.is_empty() => "in review",
        _ => "idle",
    };
    let (id, time) = (&session.session_id, local_time(session.updated_at));
    let messages = counted(session.message_count, "message", "messages");
    let line =
        format!("{id:<36}  {time}  {status:<9}  {messages:<13}  {}", preview(&session.title, 60));
    line.trim_end().to_owned()
}

pub(super) async fn history(remote: &Remote, args: args::History) -> Result<()> {
    let mut request = ListMessagesRequest {
        profile: remote.profile(),
        session_id: remote.session_or_latest(args.session).await?,
        view: if args.audit { MessageView::Audit } else { MessageView::Display }.into(),
        page_size: 1000,
        ..Default::default()
    };
    loop {
        let page = remote.client.sessions().list_messages(request.clone()).await?.into_inner();
        for message in &page.messages {
            remote.output.item(message, message_text)?;
        }
        if page.next_page_token.is_empty() {
            return Ok(());
        }
        request.page_token = page.next_page_token;
    }
}

fn message_text(message: &Message) -> String {
    let role = match message.role() {
        Role::User => "user",
        Role::Assistant => "assistant",
        Role::Tool | Role::Unspecified => "tool",
    };
    let marks = [
        (message.rewound, " [rewound]"),
        (message.visibility() == Visibility::ModelOnly, " [model only]"),
        (message.visibility() == Visibility::AuditOnly, " [audit only]"),
        (message.interrupted, " [interrupted]"),
        (message.truncated, " [shown cut]"),
    ];
    let marks: String =
        marks.into_iter().filter_map(|(applies, mark)| applies.then_some(mark)).collect();
    let calls = message.parts.iter().filter_map(Part::as_tool_call);
    let calls =
        calls.map(|call| format!("[calls {} {}]", call.name, preview(&call.arguments, 200)));
    let text = Some(message.text.trim_end().to_owned()).filter(|text| !text.is_empty());
    format!(
        "{role}{marks}: {}",
        indented(&text.into_iter().chain(calls).collect::<Vec<_>>().join("\n"))
    )
}

pub(super) async fn models(remote: &Remote) -> Result<()> {
    let request = ListModelsRequest { profile: remote.profile() };
    let models = remote.client.sessions().list_models(request).await?.into_inner().models;
    if models.is_empty() {
        output::note(
            "No model is configured; start the server with `--model-url URL --model NAME`.",
        );
    }
    for model in &models {
        remote.output.item(model, |model| {
            let mark = if model.is_default { "  (default)" } else { "" };
            format!("{}  {} tokens{mark}", model.name, model.context_window)
        })?;
    }
    Ok(())
}
