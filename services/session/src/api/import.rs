//! ImportSession: a conversation from elsewhere, checked whole and then stored in one commit.

use std::collections::HashSet;

use afterword_kit::{Error, Head, Reason, Result, new_id, now_micros};
use afterword_proto::{
    internal::v1::MessageRecord,
    v1::{part::Kind, *},
};
use prost::Message as _;
use tonic::{Status, Streaming};

use super::{Call, input, sessions};
use crate::route::Route;

const MAX_PARTS: usize = 1000;
/// An append is planned again this often if the session keeps changing under it.
const APPEND_TRIES: usize = 5;
/// The years 1 to 9999, which is all that a protobuf timestamp may hold.
const VALID_SECONDS: std::ops::RangeInclusive<i64> = -62_135_596_800..=253_402_300_799;

/// Joins a stream into one request, so that how it was split does not matter.
pub(crate) async fn gather(
    mut stream: Streaming<ImportSessionRequest>,
    max_bytes: usize,
) -> Result<ImportSessionRequest, Status> {
    let empty = || Error::invalid("messages", "never came; send at least one request");
    let mut whole = stream.message().await?.ok_or_else(empty)?;
    let weigh = |messages: &[Message]| -> usize {
        messages.iter().map(|message| size_of::<MessageRecord>() + message.encoded_len()).sum()
    };
    let mut bytes = weigh(&whole.messages);
    while bytes <= max_bytes {
        let Some(next) = stream.message().await? else { return Ok(whole) };
        let differs = |later: &String, first: &String| !later.is_empty() && later != first;
        let changes = [
            ("profile", differs(&next.profile, &whole.profile)),
            ("session_id", differs(&next.session_id, &whole.session_id)),
            ("request_id", differs(&next.request_id, &whole.request_id)),
            ("title", differs(&next.title, &whole.title)),
            ("source", differs(&next.source, &whole.source)),
            ("model", differs(&next.model, &whole.model)),
            ("instructions", differs(&next.instructions, &whole.instructions)),
            ("append", next.append && !whole.append),
        ];
        if let Some((field, _)) = changes.into_iter().find(|(_, changed)| *changed) {
            return Err(Error::invalid(
                field,
                "changed in mid-stream; set it in the first request",
            )
            .into());
        }
        bytes += weigh(&next.messages);
        whole.messages.extend(next.messages);
    }
    let message =
        format!("the import is over {max_bytes} bytes; send it in several, with `append`");
    Err(Error::new(Reason::TooLarge, message).into())
}

pub(crate) async fn import(
    call: Call,
    request: ImportSessionRequest,
) -> Result<ImportSessionResponse> {
    let ImportSessionRequest {
        session_id,
        title,
        source,
        model,
        instructions,
        messages,
        append,
        ..
    } = request;
    let messages = records(messages)?;
    let description = CreateSessionRequest {
        session_id,
        title,
        source,
        model,
        instructions,
        ..Default::default()
    };
    if !append {
        return create(&call, description, messages).await;
    }

    // Two appends may race to create the session, or to add the same message. The loser looks again.
    let raced =
        |error: &Error| matches!(error.reason, Reason::SessionExists | Reason::RevisionConflict);
    let mut tries = 0;
    loop {
        tries += 1;
        let outcome = match add(&call, &description.session_id, &messages).await {
            Err(error) if error.reason == Reason::SessionNotFound => {
                create(&call, description.clone(), messages.clone()).await
            }
            outcome => outcome,
        };
        if tries == APPEND_TRIES || !outcome.as_ref().is_err_and(raced) {
            return outcome;
        }
    }
}

async fn create(
    call: &Call,
    description: CreateSessionRequest,
    messages: Vec<MessageRecord>,
) -> Result<ImportSessionResponse> {
    let mut change = sessions::plan_new(call, description).await?;
    let count = messages.len();
    change.import(messages);
    sessions::store_new(call, change, |session| response(session, count)).await
}

async fn add(
    call: &Call,
    session_id: &str,
    messages: &[MessageRecord],
) -> Result<ImportSessionResponse> {
    let read_at = Head::from(call.store.session(input::id("session_id", session_id)?).await?.head);
    let offered = messages.iter().filter_map(|message| message.external_id.clone()).collect();
    let known: HashSet<_> =
        call.store.known_external_ids(session_id, offered).await?.into_iter().collect();
    let is_new = |message: &&MessageRecord| {
        !message.external_id.as_ref().is_some_and(|id| known.contains(id))
    };
    let new: Vec<_> = messages.iter().filter(is_new).cloned().collect();
    call.mutate(session_id, Route::Append, move |change| {
        change.require_unchanged_since(&read_at)?;
        let count = new.len();
        change.import(new);
        Ok(response(change.session(), count))
    })
    .await
}

fn response(session: Session, count: usize) -> ImportSessionResponse {
    ImportSessionResponse {
        session: Some(session),
        imported_count: count.try_into().unwrap_or(u32::MAX),
    }
}

/// Checks each message. Order and pairing are not checked: requests are repaired, transcripts never.
fn records(messages: Vec<Message>) -> Result<Vec<MessageRecord>> {
    let (import_id, now) = (new_id(), now_micros());
    let mut external_ids = HashSet::new();
    let convert = |(index, message): (usize, Message)| {
        let field = |name: &str| format!("messages[{index}].{name}");
        if message.truncated {
            return Err(Error::invalid(&field("truncated"), "is set; import the whole message"));
        }
        let external_id = input::label(&field("external_id"), &message.external_id)?;
        if !external_id.is_empty() && !external_ids.insert(external_id.to_owned()) {
            return Err(Error::invalid(
                &field("external_id"),
                "repeats an earlier one; make each unique",
            ));
        }
        let visibility = match input::choice(&field("visibility"), message.visibility)? {
            Visibility::Unspecified => Visibility::Normal,
            visibility => visibility,
        };
        let created_at = match message.created_at {
            None => now,
            Some(at)
                if VALID_SECONDS.contains(&at.seconds)
                    && (0..1_000_000_000).contains(&at.nanos) =>
            {
                at.seconds * 1_000_000 + i64::from(at.nanos / 1000)
            }
            Some(_) => return Err(Error::invalid(&field("created_at"), "is not a valid time")),
        };
        let role: Role = input::choice(&field("role"), message.role)?;
        if role == Role::Unspecified {
            return Err(Error::invalid(
                &field("role"),
                "is missing; give ROLE_USER, _ASSISTANT or _TOOL",
            ));
        }
        Ok(MessageRecord {
            role: role.into(),
            parts: parts(role, message.parts, message.text)
                .map_err(|why| Error::invalid(&field("parts"), why))?,
            visibility: visibility.into(),
            interrupted: message.interrupted,
            rewound_by: message.rewound.then(|| import_id.clone()),
            created_at,
            external_id: Some(message.external_id).filter(|id| !id.is_empty()),
            ..MessageRecord::default()
        })
    };
    messages.into_iter().enumerate().map(convert).collect()
}

fn parts(role: Role, parts: Vec<Part>, text: String) -> Result<Vec<Part>, String> {
    if parts.is_empty() {
        let part = match role {
            Role::Tool => Kind::ToolResult(ToolResult { text, ..ToolResult::default() }),
            _ => Kind::Text(text),
        };
        return Ok(vec![part.into()]);
    }
    if parts.len() > MAX_PARTS {
        return Err(format!("has more than {MAX_PARTS} parts; split the message"));
    }
    for part in &parts {
        match (role, &part.kind) {
            (Role::Assistant, Some(Kind::ToolCall(call)))
                if call.call_id.is_empty() || call.name.is_empty() =>
            {
                return Err("has a tool call without a `call_id` or a `name`; give both".into());
            }
            (Role::User, Some(Kind::Text(_)))
            | (Role::Assistant, Some(Kind::Text(_) | Kind::Reasoning(_) | Kind::ToolCall(_)))
            | (Role::Tool, Some(Kind::ToolResult(_))) => {}
            _ => {
                return Err(
                    "does not suit the role; a user has text, an assistant also reasoning and \
                            tool calls, and a tool has results"
                        .into(),
                );
            }
        }
    }
    Ok(parts)
}
