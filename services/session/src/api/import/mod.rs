//! ImportSession: a conversation from elsewhere, checked whole and then stored in one commit.

pub(super) mod check;
mod erased;
mod gather;

use std::collections::HashSet;

use afterword_kit::{Error, MessageId, Reason, Result, SessionId, pool};
use afterword_proto::v1::*;

pub(crate) use self::gather::{first, gather};
use super::{Call, history, sessions};
use crate::{
    plan::{Reach, Transcript},
    route::Route,
};

/// An append is planned again this often if the session keeps changing under it.
const APPEND_TRIES: usize = 5;

pub(crate) async fn import(
    call: Call,
    mut request: ImportSessionRequest,
) -> Result<ImportSessionResponse> {
    let attachment_bytes = call.node.options.limits.attachment_bytes;
    let checked = move || {
        check::transcript(&mut request, attachment_bytes)
            .map(|found| (erased::exchanges(&found), found, request))
    };
    let (exchanges, mut transcript, request) = pool::run(call.store.name(), checked).await??;
    let ImportSessionRequest {
        session_id,
        title,
        source,
        model,
        instructions,
        project,
        append,
        rewind_from_message_id,
        expected_revision,
        unless_forgotten,
        ..
    } = request;
    // Whoever names a revision has seen that the id is a living session's.
    let unseen_id = Some(&*session_id).filter(|_| expected_revision.is_none());
    erased::heed(&call, &mut transcript, &exchanges, unless_forgotten, unseen_id).await?;
    let description = CreateSessionRequest {
        session_id,
        title,
        source,
        model,
        instructions,
        project,
        ..Default::default()
    };
    if !append {
        return create(&call, description, transcript).await;
    }

    let session_id = SessionId::parse(&description.session_id)?;
    if let Some(from) = MessageId::parse_optional(&rewind_from_message_id)? {
        return add(&call, &session_id, &transcript, Some(from), expected_revision).await;
    }
    // Two appends may race to create the session, or to add the same message. The loser looks again.
    let raced =
        |error: &Error| matches!(error.reason, Reason::SessionExists | Reason::RevisionConflict);
    let mut tries = 0;
    loop {
        tries += 1;
        let outcome = match add(&call, &session_id, &transcript, None, expected_revision).await {
            Err(error) if error.reason == Reason::SessionNotFound => {
                create(&call, description.clone(), transcript.clone()).await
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
    transcript: Transcript,
) -> Result<ImportSessionResponse> {
    let mut change = sessions::plan_new(call, description, None).await?;
    let count = transcript.messages.len();
    change.fill(transcript);
    sessions::store_new(call, change, |session| response(session, count)).await
}

async fn add(
    call: &Call,
    session_id: &SessionId,
    transcript: &Transcript,
    rewind_from: Option<MessageId>,
    expected_revision: Option<u64>,
) -> Result<ImportSessionResponse> {
    let read_at = call.store.session(session_id).await?.head;
    let offered = transcript.messages.iter().filter_map(|row| row.external_id.clone()).collect();
    let known: HashSet<_> =
        call.store.known_external_ids(session_id, offered).await?.into_iter().collect();
    let new = transcript.without(&known);
    let (route, tail) = match rewind_from {
        Some(from) => {
            (Route::Undo, Some(history::survey(call, session_id, Reach::Row(from)).await?))
        }
        None => (Route::Append, None),
    };
    call.mutate(session_id, route, move |change| {
        change.require_unchanged_since(&read_at)?;
        change.require_revision(expected_revision)?;
        let tail = tail.map(|tail| tail.verify(change, None)).transpose()?;
        let count = new.messages.len();
        change.extend(tail.as_ref(), new);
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
