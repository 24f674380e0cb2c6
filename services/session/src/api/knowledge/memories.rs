//! Listing, putting and deleting memories.

use afterword_kit::{Error, Reason, Result, micros, new_id, now_micros};
use afterword_knowledge::rules::{self, MAX_MEMORY_BYTES, MAX_WHEN_BYTES};
use afterword_proto::{
    internal::v1::{EditRecord, Item, ListItemsRequest},
    v1::*,
};

use super::{Call, author, commit, input, page, require, whole_id};

pub(crate) async fn list(call: Call, request: ListMemoriesRequest) -> Result<ListMemoriesResponse> {
    let filter = ListItemsRequest {
        key_prefix: Item::MEMORIES.to_owned(),
        newest_first: request.newest_first,
        project: request.project.as_deref().map(input::project).transpose()?.map(str::to_owned),
        pinned_only: request.pinned_only,
        ..Default::default()
    };
    let (edits, next_page_token) =
        page(&call, filter, request.page_size, &request.page_token).await?;
    Ok(ListMemoriesResponse {
        memories: edits.iter().filter_map(EditRecord::memory).collect(),
        next_page_token,
    })
}

pub(crate) async fn get(call: Call, request: GetMemoryRequest) -> Result<GetMemoryResponse> {
    let item = Item::memory_named(&whole_id(&call, "memory_id", &request.memory_id).await?);
    let query = ListItemsRequest { item_key: item.key(), limit: 1, ..Default::default() };
    let memory = call.store.items(query).await?.items.first().and_then(EditRecord::memory);
    let missing = || {
        Error::new(
            Reason::MemoryNotFound,
            "there is no such memory now; `afterword memory` lists them",
        )
    };
    Ok(GetMemoryResponse { memory: Some(memory.ok_or_else(missing)?) })
}

pub(crate) async fn put(call: Call, request: PutMemoryRequest) -> Result<PutMemoryResponse> {
    let PutMemoryRequest {
        memory_id,
        content,
        target,
        expected_version,
        project,
        pinned,
        when,
        said_at,
        ..
    } = request;
    let keeps_content = content.is_empty()
        && !memory_id.is_empty()
        && (project.is_some() || pinned.is_some() || when.is_some());
    if !keeps_content {
        input::required_text("content", &content, MAX_MEMORY_BYTES)?;
    }
    input::text("when", when.as_deref().unwrap_or_default(), MAX_WHEN_BYTES)?;
    if said_at.is_some_and(|said_at| !(0..=now_micros()).contains(&micros(said_at))) {
        return Err(Error::invalid("said_at", "must be in the past, and after 1970"));
    }
    let project = project.as_deref().map(input::project).transpose()?;
    input::choice::<MemoryTarget>("target", target)?;
    let (action, memory_id) = match (input::label("memory_id", &memory_id)?, expected_version) {
        ("", None) => (EditAction::Add, new_id()),
        ("", Some(_)) => {
            return Err(Error::invalid(
                "expected_version",
                "needs a `memory_id`; leave it out to add a memory",
            ));
        }
        _ => (EditAction::Replace, whole_id(&call, "memory_id", &memory_id).await?),
    };
    let item = Item::from(Memory {
        memory_id: memory_id.clone(),
        content: content.clone(),
        ..Memory::default()
    });
    super::put(&call, author(request.author)?, &item, request.unless_erased, |draft| {
        if action == EditAction::Replace {
            require(draft, &item, expected_version)?;
        }
        let old = draft.current(&item).and_then(EditRecord::memory).unwrap_or_default();
        let memory = Memory {
            memory_id: memory_id.clone(),
            target,
            content: if keeps_content { old.content } else { content.clone() },
            project: project.map_or(old.project, str::to_owned),
            pinned: pinned.unwrap_or(old.pinned),
            when: when.clone().unwrap_or(old.when),
            said_at,
            ..Memory::default()
        };
        let edit = draft.write(action, memory.into());
        Ok(PutMemoryResponse { memory: edit.memory(), changeset_id: edit.changeset_id })
    })
    .await
}

pub(crate) async fn propose(
    call: Call,
    request: ProposeMemoryRequest,
) -> Result<ProposeMemoryResponse> {
    let ProposeMemoryRequest { content, project, when, proposer, .. } = request;
    input::required_text("content", &content, MAX_MEMORY_BYTES)?;
    let project = input::project(&project)?.to_owned();
    let memory = Memory { content, project, when, ..Memory::default() };
    let candidate = rules::unquoted(memory, input::label("proposer", &proposer)?);
    commit(&call, Author::Agent, rules::needs([&candidate]), |draft| {
        let edit = draft.propose_unquoted(candidate.clone());
        Ok(ProposeMemoryResponse {
            outcome: edit.outcome().into(),
            reason: edit.reason,
            explanation: rules::explanation(&edit),
            changeset_id: draft.changeset_id().to_owned(),
        })
    })
    .await
}

pub(crate) async fn delete(
    call: Call,
    request: DeleteMemoryRequest,
) -> Result<DeleteMemoryResponse> {
    let item = Item::memory_named(&whole_id(&call, "memory_id", &request.memory_id).await?);
    let respond = |changeset_id| DeleteMemoryResponse { changeset_id };
    super::delete(&call, &item, request.expected_version, request.erase, respond).await
}
