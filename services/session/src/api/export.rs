//! ExportSession: everything that ImportSession needs to make the same conversation again.

use afterword_kit::{Error, Head, Reason, Result, timestamp, transport::PAGE_BYTES};
use afterword_proto::{
    internal::v1::{ListMessagesRequest, MessageRecord, Rows, SessionRecord},
    v1::{ExportSessionRequest, ExportSessionResponse, Fragment, SessionExtras},
};
use prost::Message;

use super::{
    Call, input,
    stream::{Items, Sink, produce},
};
use crate::present;

pub(crate) async fn export(
    call: Call,
    request: ExportSessionRequest,
) -> Result<Items<ExportSessionResponse>> {
    let session = call.store.session(input::id("session_id", &request.session_id)?).await?;
    Ok(produce(|client| send_all(call, session, client)))
}

/// A turn may go on meanwhile: the export ends at the row that was the last when it began.
async fn send_all(
    call: Call,
    session: SessionRecord,
    client: Sink<ExportSessionResponse>,
) -> Result<()> {
    let compactions = call.store.all_compactions(&session.session_id).await?;
    client.send(description(session.clone())).await;

    let began_at = Head::from(session.head);
    let mut request = ListMessagesRequest {
        session_id: session.session_id,
        rows: Rows::All.into(),
        limit: u32::MAX,
        ..Default::default()
    };
    loop {
        let mut page = call.store.messages(request.clone()).await?;
        if !Head::from(page.head).extends(&began_at) {
            return Err(Error::new(
                Reason::RevisionConflict,
                "history was changed during the export; try again",
            ));
        }
        page.messages.retain(|message| message.position <= session.last_position);
        request.after_position = page.messages.last().map(|message| message.position);
        send_page(page.messages, &client).await;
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

async fn send_page(mut records: Vec<MessageRecord>, client: &Sink<ExportSessionResponse>) {
    // A record larger than a page is alone on its own.
    if let Some(large) = records.pop_if(|record| record.encoded_len() > PAGE_BYTES) {
        let encoded = present::whole_message(large).encode_to_vec();
        let mut pieces = encoded.chunks(PAGE_BYTES).peekable();
        while let Some(data) = pieces.next() {
            let fragment = Some(Fragment { data: data.to_vec(), last: pieces.peek().is_none() });
            client.send(ExportSessionResponse { fragment, ..Default::default() }).await;
        }
    } else if !records.is_empty() {
        let messages = records.into_iter().map(present::message).collect();
        client.send(ExportSessionResponse { messages, ..Default::default() }).await;
    }
}

fn description(session: SessionRecord) -> ExportSessionResponse {
    let detail = session.detail.unwrap_or_default();
    let policy = detail.policy.unwrap_or_default();
    ExportSessionResponse {
        session_id: session.session_id,
        title: detail.title,
        source: session.source,
        model: policy.model,
        instructions: policy.instructions,
        extras: Some(SessionExtras {
            created_at: Some(timestamp(detail.created_at)),
            updated_at: Some(timestamp(session.updated_at)),
            pinned: session.pinned,
            archived: session.archived,
            reset_after_position: session.reset_after,
            reviewed_through_position: detail
                .standing
                .and_then(|standing| standing.marks)
                .unwrap_or_default()
                .reviewed_through,
            usage: detail.usage,
            origin_session_id: detail.origin_session_id,
            message_count: Some(session.last_position),
        }),
        ..Default::default()
    }
}
