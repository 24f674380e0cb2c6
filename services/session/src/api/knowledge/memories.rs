//! Listing, putting and deleting memories.

use afterword_kit::{Error, Result, new_id};
use afterword_knowledge::rules::MAX_MEMORY_BYTES;
use afterword_proto::{
    internal::v1::{EditRecord, Item},
    v1::*,
};

use super::{Call, author, input, page, require};

pub(crate) async fn list(call: Call, request: ListMemoriesRequest) -> Result<ListMemoriesResponse> {
    let (edits, next_page_token) =
        page(&call, Item::MEMORIES, request.page_size, &request.page_token).await?;
    Ok(ListMemoriesResponse {
        memories: edits.iter().filter_map(EditRecord::memory).collect(),
        next_page_token,
    })
}

pub(crate) async fn put(call: Call, request: PutMemoryRequest) -> Result<PutMemoryResponse> {
    let PutMemoryRequest { memory_id, content, target, expected_version, .. } = request;
    input::required_text("content", &content, MAX_MEMORY_BYTES)?;
    input::choice::<MemoryTarget>("target", target)?;
    let (action, memory_id) = match (input::label("memory_id", &memory_id)?, expected_version) {
        ("", None) => (EditAction::Add, new_id()),
        ("", Some(_)) => {
            return Err(Error::invalid(
                "expected_version",
                "needs a `memory_id`; leave it out to add a memory",
            ));
        }
        _ => (EditAction::Replace, memory_id),
    };
    let item = Item::from(Memory { memory_id, target, content, ..Memory::default() });
    super::put(&call, author(request.author)?, &item, |draft| {
        if action == EditAction::Replace {
            require(draft, &item, expected_version)?;
        }
        let edit = draft.write(action, item.clone());
        Ok(PutMemoryResponse { memory: edit.memory(), changeset_id: edit.changeset_id })
    })
    .await
}

pub(crate) async fn delete(
    call: Call,
    request: DeleteMemoryRequest,
) -> Result<DeleteMemoryResponse> {
    let item = Item::memory_named(input::id("memory_id", &request.memory_id)?);
    let respond = |changeset_id| DeleteMemoryResponse { changeset_id };
    super::delete(&call, &item, request.expected_version, request.erase, respond).await
}
