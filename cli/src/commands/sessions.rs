//! `afterword sessions` and `history`.

use afterword_client::{
    v1::*,
    wording::{indented, local_time, recalled},
};
use afterword_kit::text::{counted, preview};
use anyhow::Result;

use super::Remote;
use crate::{
    args,
    args::{SessionAction, SessionFilter},
    output,
};

pub(super) async fn run(remote: &Remote, args: args::Sessions) -> Result<()> {
    match args.action {
        None => list(remote, args.filter).await,
        Some(SessionAction::List(filter)) => list(remote, filter.or(args.filter)).await,
        Some(SessionAction::Delete { id, forget, yes: _ }) => delete(remote, id, forget).await,
    }
}

async fn list(remote: &Remote, filter: SessionFilter) -> Result<()> {
    let request = listing(remote, filter.archived);
    if remote.print_list(filter.limit(), request, session_line).await? == 0 {
        output::note("No sessions yet; start one with `afterword ask`.");
    }
    Ok(())
}

async fn delete(remote: &Remote, id: String, forget: bool) -> Result<()> {
    // What cannot be read can still be deleted.
    let kin = if forget { kin(remote, &id).await.unwrap_or_default() } else { Vec::new() };
    let request = DeleteSessionRequest {
        profile: remote.profile(),
        session_id: id.clone(),
        forget,
        ..Default::default()
    };
    let deleted = remote.client.sessions().delete_session(request).await?.into_inner();
    let learned = if forget { ", and what was learned from it alone" } else { "" };
    if !kin.is_empty() {
        output::note(&format!(
            "By a fork, these have some of its messages too, and keep what those taught: {}",
            kin.join(", ")
        ));
    }
    remote.output.item(&deleted, |_| format!("Erased session {id}{learned}"))
}

/// The ids of a session's origin and of the forks of both.
async fn kin(remote: &Remote, id: &str) -> Result<Vec<String>> {
    let request = GetSessionRequest { profile: remote.profile(), session_id: id.to_owned() };
    let origin = remote.client.call(request).await?.session.unwrap_or_default().origin_session_id;
    let is_kin = |other: &Session| {
        other.origin_session_id == id
            || !origin.is_empty()
                && [&other.session_id, &other.origin_session_id].contains(&&origin)
    };
    Ok(matching(remote, is_kin)
        .await?
        .into_iter()
        .map(|other| other.session_id)
        .filter(|other| other != id)
        .collect())
}

/// Every session of the profile that is wanted, archived or not.
pub(super) async fn matching(
    remote: &Remote,
    is_wanted: impl Fn(&Session) -> bool,
) -> Result<Vec<Session>> {
    let (mut sessions, mut found) = (remote.client.entries(listing(remote, true)), Vec::new());
    while let Some(session) = sessions.find(&is_wanted).await? {
        found.push(session);
    }
    Ok(found)
}

fn listing(remote: &Remote, include_archived: bool) -> ListSessionsRequest {
    ListSessionsRequest { profile: remote.profile(), include_archived, ..Default::default() }
}

fn session_line(session: &Session) -> String {
    let status = match session.status() {
        SessionStatus::Running => "running",
        SessionStatus::Waiting => "waiting",
        _ if !session.active_review_id.is_empty() => "in review",
        _ if session.unread => "unread",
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
    if remote.output.json {
        return remote.print_list(0, request, message_text).await.map(drop);
    }
    // A message is held until all the results that follow it have come.
    let mut held = Vec::new();
    let print = |held: &mut Vec<Message>| {
        Message::paired(held.drain(..)).iter().try_for_each(|piece| {
            output::line(&message_text(piece))?;
            recalled(piece)
                .filter(|_| args.recalled)
                .try_for_each(|item| output::line(&format!("  recalled {item}")))
        })
    };
    remote
        .walk(0, request, |message| {
            if message.role() != Role::Tool {
                print(&mut held)?;
            }
            held.push(message.clone());
            Ok(())
        })
        .await?;
    print(&mut held)
}

fn message_text(message: &Message) -> String {
    let role = message.role().label();
    let marks = [
        (message.rewound, " [rewound]"),
        (message.visibility() == Visibility::ModelOnly, " [model only]"),
        (message.visibility() == Visibility::AuditOnly, " [audit only]"),
        (message.interrupted, " [interrupted]"),
        (message.automatic && message.role() == Role::User, " [automatic]"),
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
