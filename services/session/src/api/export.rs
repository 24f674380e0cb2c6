//! ExportSession: everything that ImportSession needs to make the same conversation again.

use std::iter;

use afterword_kit::{Error, Head, Reason, Result, SessionId, timestamp, transport::PAGE_BYTES};
use afterword_proto::{
    internal::v1::{ListMessagesRequest, MessageRecord, Rows},
    shown,
    v1::{ExportSessionRequest, ExportSessionResponse, Fragment, Part, SessionExtras},
};
use prost::Message;

use super::{
    Call,
    stream::{Items, Sink, apart, produce},
};
use crate::session::Session;

pub(crate) async fn export(
    call: Call,
    request: ExportSessionRequest,
) -> Result<Items<ExportSessionResponse>> {
    let session = call.store.session(&SessionId::parse(&request.session_id)?).await?;
    Ok(produce(|client| send_all(call, session, client)))
}

/// A turn may go on meanwhile: the export ends at the row that was the last when it began.
async fn send_all(call: Call, session: Session, client: Sink<ExportSessionResponse>) -> Result<()> {
    let (store, id) = (call.store.clone(), session.id.clone());
    let (compactions, forgotten_turn_ids) = apart(async move {
        Ok((store.all_compactions(&id).await?, store.forgotten_turns(&id).await?))
    })
    .await?;
    client.send(description(session.clone(), forgotten_turn_ids)).await;

    let mut request = ListMessagesRequest {
        session_id: session.id.to_string(),
        rows: Rows::All.into(),
        limit: u32::MAX,
        ..Default::default()
    };
    loop {
        let (store, query) = (call.store.clone(), request.clone());
        let mut page = apart(async move { store.messages(query).await }).await?;
        if !Head::from(page.head).extends(&session.head) {
            return Err(Error::new(
                Reason::RevisionConflict,
                "history was changed during the export; try again",
            ));
        }
        page.messages.retain(|message| message.position <= session.last_position);
        request.after_position = page.messages.last().map(|message| message.position);
        send_page(&call, &session.id, page.messages, &client).await?;
        if request.after_position.is_none_or(|position| position == session.last_position) {
            break;
        }
    }
    for compaction in compactions {
        client
            .send(ExportSessionResponse { compactions: vec![compaction], ..Default::default() })
            .await;
    }
    Ok(())
}

/// A large message, or one with attachments, goes alone and in fragments if need be.
async fn send_page(
    call: &Call,
    session_id: &SessionId,
    records: Vec<MessageRecord>,
    client: &Sink<ExportSessionResponse>,
) -> Result<()> {
    let is_plain = |record: &MessageRecord| {
        record.encoded_len() <= PAGE_BYTES
            && record.parts.iter().all(|part| part.as_attachment().is_none())
    };
    let mut records = records.into_iter().peekable();
    loop {
        let messages: Vec<_> =
            iter::from_fn(|| records.next_if(is_plain)).map(shown::message).collect();
        if !messages.is_empty() {
            client.send(ExportSessionResponse { messages, ..Default::default() }).await;
        }
        let Some(mut record) = records.next() else { return Ok(()) };
        for attachment in record.parts.iter_mut().filter_map(Part::as_attachment_mut) {
            let (store, id, sha256) =
                (call.store.clone(), session_id.clone(), attachment.sha256.clone());
            attachment.data = apart(async move { store.blob(&id, &sha256).await }).await?;
        }
        send_alone(record, client).await;
    }
}

async fn send_alone(record: MessageRecord, client: &Sink<ExportSessionResponse>) {
    if record.encoded_len() <= PAGE_BYTES {
        let messages = vec![shown::message(record)];
        return client.send(ExportSessionResponse { messages, ..Default::default() }).await;
    }
    let encoded = shown::whole_message(record).encode_to_vec();
    let mut pieces = encoded.chunks(PAGE_BYTES).peekable();
    while let Some(data) = pieces.next() {
        let fragment = Some(Fragment { data: data.to_vec(), last: pieces.peek().is_none() });
        client.send(ExportSessionResponse { fragment, ..Default::default() }).await;
    }
}

fn description(session: Session, forgotten_turn_ids: Vec<String>) -> ExportSessionResponse {
    ExportSessionResponse {
        session_id: session.id.to_string(),
        title: session.title,
        source: session.source,
        model: session.policy.model,
        instructions: session.policy.instructions,
        project: session.policy.project,
        extras: Some(SessionExtras {
            created_at: Some(timestamp(session.created_at)),
            updated_at: Some(timestamp(session.updated_at)),
            pinned: session.pinned,
            archived: session.archived,
            reset_after_position: session.reset_after,
            reviewed_through_position: session.standing.marks.reviewed_through,
            usage: session.usage,
            origin_session_id: session.origin_session_id,
            row_count: Some(session.last_position),
            forgotten_turn_ids,
        }),
        ..Default::default()
    }
}
