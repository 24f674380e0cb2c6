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
    let request = ListSessionsRequest {
        profile: remote.profile(),
        include_archived: args.archived,
        ..Default::default()
    };
    let fetch = async |page_size, page_token| {
        let request = ListSessionsRequest { page_size, page_token, ..request.clone() };
        let page = remote.client.sessions().list_sessions(request).await?.into_inner();
        Ok((page.sessions, page.next_page_token))
    };
    if remote.print_list(args.limit, fetch, session_line).await? == 0 {
        output::note("No sessions yet; start one with `afterword ask`.");
    }
    Ok(())
}

fn session_line(session: &Session) -> String {
    let status = match session.status() {
        SessionStatus::Running => "running",
        SessionStatus::Waiting => "waiting",
        _ if !session.active_review_id.is_empty() => "in review",
        _ if session.archived => "archived",
        _ => "idle",
    };
    let (id, time) = (&session.session_id, local_time(session.updated_at));
    let messages = counted(session.message_count, "message", "messages");
    let about = if session.title.is_empty() { &session.preview } else { &session.title };
    let line = format!("{id:<36}  {time}  {status:<9}  {messages:<13}  {}", preview(about, 60));
    line.trim_end().to_owned()
}

pub(super) async fn history(remote: &Remote, args: args::History) -> Result<()> {
    let request = ListMessagesRequest {
        profile: remote.profile(),
        session_id: remote.session_or_latest(args.session).await?,
        view: if args.audit { MessageView::Audit } else { MessageView::Display }.into(),

        ..Default::default()
    };
    let fetch = async |page_size, page_token| {
        let request = ListMessagesRequest { page_size, page_token, ..request.clone() };
        let page = remote.client.sessions().list_messages(request).await?.into_inner();
        Ok((page.messages, page.next_page_token))
    };
    remote.print_list(0, fetch, message_text).await.map(drop)
}

fn message_text(message: &Message) -> String {
    let role = message.role().label();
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
    let attached = message.parts.iter().filter_map(Part::as_attachment).map(Attachment::label);
    format!(
        "{role}{marks}: {}",
        indented(&text.into_iter().chain(attached).chain(calls).collect::<Vec<_>>().join("\n"))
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
            format!("{}  {}  {} tokens{mark}", model.name, model.provider, model.context_window)
        })?;
    }
    Ok(())
}
