//! Reading the transcript. Always from the store, so no answer depends on a live agent.

use afterword_kit::{Error, MessageId, Reason, Result, RunId, SessionId, transport::PAGE_BYTES};
use afterword_proto::{
    EncodedPage, MAX_QUERY_BYTES,
    internal::v1::{self as internal, Rows, Span},
    v1::{part::Kind, *},
};

use super::{
    Call, input,
    paging::{self, List},
    stream::{Items, produce},
};
use crate::{
    present,
    record::{lacks, required},
    session::Session,
};

const COMPACTIONS_SHOWN: u32 = 20;

/// As `list`, for this service's own use.
pub(super) async fn read(call: Call, request: ListMessagesRequest) -> Result<ListMessagesResponse> {
    list(call, request).await?.try_into().map_err(|_| lacks("a readable message"))
}

pub(crate) async fn list(call: Call, request: ListMessagesRequest) -> Result<EncodedPage> {
    let (rows, span) = match input::choice("view", request.view)? {
        MessageView::Unspecified | MessageView::Display => (Rows::Normal, Span::SinceReset),
        MessageView::Audit => (Rows::All, Span::Unspecified),
    };
    let order = if request.newest_first { "newest" } else { "oldest" };
    let session_id = &SessionId::parse(&request.session_id)?;
    let list = List::new(&call, &["messages", session_id.as_str(), rows.as_str_name(), order]);
    let start = MessageId::parse_optional(&request.start_message_id)?;
    let after_position = match (list.cursor(&request.page_token)?, start) {
        (None, Some(start)) => {
            let position = call.store.message(session_id, &start).await?.position;
            if request.newest_first { position.checked_add(1) } else { position.checked_sub(1) }
        }
        (cursor, _) => cursor,
    };
    let query = internal::ListMessagesRequest {
        session_id: session_id.into(),
        rows: rows.into(),
        span: span.into(),
        after_position,
        newest_first: request.newest_first,
        with_recalled: true,
        limit: paging::limit(request.page_size)?,
        ..Default::default()
    };
    let page = call.node.pages.get(&call.store, query).await?;
    let head = required(page.head, "a session's head")?;
    let rest = ListMessagesResponse {
        next_page_token: list.token(true, page.cursor),
        revision: head.revision,
        event_seq: head.event_seq,
        messages: Vec::new(),
    };
    Ok(EncodedPage { messages: page.messages, rest })
}

pub(crate) async fn search(call: Call, request: SearchRequest) -> Result<SearchResponse> {
    let session_id = input::label("session_id", &request.session_id)?;
    // Any string is a query. Only its first words count, so the rest need not travel.
    let query = afterword_kit::text::cut(&request.query, MAX_QUERY_BYTES);
    let list = List::new(&call, &["search", session_id, query]);
    let search = internal::SearchRequest {
        session_id: session_id.to_owned(),
        query: query.to_owned(),
        cursor: list.cursor(&request.page_token)?,
        limit: paging::limit(request.page_size)?,
        ..Default::default()
    };
    let page = call.store.search(search).await?;
    Ok(SearchResponse { next_page_token: list.token(true, page.cursor), hits: page.hits })
}

pub(crate) async fn context(call: Call, request: GetContextRequest) -> Result<GetContextResponse> {
    let Session { id, policy, standing, reset_after, .. } =
        call.store.session(&SessionId::parse(&request.session_id)?).await?;
    let records = call.store.compactions(&id, None, COMPACTIONS_SHOWN).await?.compactions;
    let compactions = records.into_iter().filter_map(|record| record.compaction);
    let models = call.models().await.unwrap_or_default();
    Ok(GetContextResponse {
        counts: Some(standing.displayed),
        tokens_used: standing.context_tokens,
        context_window: models
            .iter()
            .find(|m| m.name == policy.model)
            .map_or(0, |m| m.context_window),
        compactions: compactions.filter(|c| c.through_position > reset_after).collect(),
        model: policy.model,
        instructions: policy.instructions,
    })
}

pub(crate) async fn read_blob(
    call: Call,
    request: ReadBlobRequest,
) -> Result<Items<ReadBlobResponse>> {
    let blob = blob(&call, &request).await?.ok_or_else(|| {
        let message =
            "the session has no such attachment, message, part or run; check `blob_id` and `part`";
        Error::new(Reason::BlobNotFound, message)
    })?;
    Ok(produce(|client| async move {
        for data in blob.chunks(PAGE_BYTES) {
            client.send(ReadBlobResponse { data: data.to_vec() }).await;
        }
        Ok(())
    }))
}

async fn blob(call: &Call, request: &ReadBlobRequest) -> Result<Option<Vec<u8>>> {
    let session_id = &SessionId::parse(&request.session_id)?;
    let blob_id = input::id("blob_id", &request.blob_id)?;
    match call.store.blob(session_id, blob_id).await {
        Err(error) if error.reason == Reason::BlobNotFound => {}
        found => return found.map(Some),
    }
    match (call.store.message(session_id, &MessageId::parse(blob_id)?).await, request.part) {
        (Ok(message), None) => Ok(Some(Part::joined_text(&message.parts).into())),
        (Ok(message), Some(index)) => {
            Ok(match message.parts.into_iter().nth(index as usize).and_then(|part| part.kind) {
                Some(
                    Kind::Text(text)
                    | Kind::Reasoning(text)
                    | Kind::ToolResult(ToolResult { text, .. }),
                ) => Some(text.into()),
                Some(Kind::ToolCall(call)) => Some(call.arguments.into()),
                Some(Kind::Attachment(file)) => {
                    Some(call.store.blob(session_id, &file.sha256).await?)
                }
                None => None,
            })
        }
        (Err(error), _) if error.reason != Reason::MessageNotFound => Err(error),
        (Err(_), Some(_)) => Ok(None),
        (Err(_), None) => match call.store.run(Some(session_id), &RunId::parse(blob_id)?).await {
            Err(error) if error.reason == Reason::RunNotFound => Ok(None),
            found => {
                let run = present::whole_run(found?);
                Ok(Some(if run.text.is_empty() { run.prompt } else { run.text }.into()))
            }
        },
    }
}
