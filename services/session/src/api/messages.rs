//! Reading the transcript. Always from the store, so no answer depends on a live agent.

use afterword_kit::Result;
use afterword_proto::{
    internal::v1::{self as internal, Rows},
    v1::{ListMessagesRequest, ListMessagesResponse, MessageView},
};

use super::{
    Call, input,
    paging::{self, List},
};
use crate::present;

pub(crate) async fn list(call: Call, request: ListMessagesRequest) -> Result<ListMessagesResponse> {
    let rows = match input::choice("view", request.view)? {
        MessageView::Unspecified | MessageView::Display => Rows::Display,
        MessageView::Audit => Rows::All,
    };
    let order = if request.newest_first { "newest" } else { "oldest" };
    let session_id = input::id("session_id", &request.session_id)?;
    let list = List::new(&call, &["messages", session_id, rows.as_str_name(), order]);
    let query = internal::ListMessagesRequest {
        session_id: session_id.to_owned(),
        rows: rows.into(),
        after_position: list.cursor(&request.page_token)?,
        newest_first: request.newest_first,
        limit: paging::limit(request.page_size)?,
        ..Default::default()
    };
    let page = call.store.messages(query).await?;
    let head = page.head.unwrap_or_default();
    Ok(ListMessagesResponse {
        next_page_token: list
            .token(page.more, page.messages.last().map(|message| message.position)),
        messages: page.messages.into_iter().map(present::message).collect(),
        revision: head.revision,
        event_seq: head.event_seq,
    })
}
