//! The user's own edits to memory. Each is a changeset, like everything that the agent learns.

use afterword_kit::{Error, Reason, Result, new_id};
use afterword_proto::v1::*;

use super::{
    Call, input,
    paging::{self, List},
};
use crate::learning::{self, Draft, MAX_CONTENT_BYTES};

pub(crate) async fn list(call: Call, request: ListMemoriesRequest) -> Result<ListMemoriesResponse> {
    let list = List::new(&call, &["memories"]);
    let after = list.cursor(&request.page_token)?.unwrap_or_default();
    let page = call.store.memories(after, paging::limit(request.page_size)?).await?;
    let last = page.memories.last().map(|memory| memory.memory_id.clone());
    Ok(ListMemoriesResponse {
        next_page_token: list.token(page.more, last),
        memories: page.memories,
    })
}

pub(crate) async fn put(call: Call, request: PutMemoryRequest) -> Result<PutMemoryResponse> {
    input::required_text("content", &request.content, MAX_CONTENT_BYTES)?;
    let target = input::choice("target", request.target)?;
    let is_new = input::label("memory_id", &request.memory_id)?.is_empty();
    if is_new && request.expected_version.is_some() {
        return Err(Error::invalid(
            "expected_version",
            "needs a `memory_id`; leave it out to add a memory",
        ));
    }
    let edit = |draft: &mut Draft| {
        let memory_id = if is_new {
            new_id()
        } else {
            require(draft, &request.memory_id, request.expected_version)?;
            request.memory_id.clone()
        };
        Ok(draft.put(&memory_id, &request.content, target, Author::User, None))
    };
    commit(&call, edit, |memory, changeset_id| PutMemoryResponse {
        memory: Some(memory),
        changeset_id,
    })
    .await
}

pub(crate) async fn delete(
    call: Call,
    request: DeleteMemoryRequest,
) -> Result<DeleteMemoryResponse> {
    let memory_id = input::id("memory_id", &request.memory_id)?;
    let edit = |draft: &mut Draft| {
        require(draft, memory_id, request.expected_version)?;
        draft.remove(memory_id, None);
        Ok(())
    };
    commit(&call, edit, |(), changeset_id| DeleteMemoryResponse { changeset_id }).await
}

fn require(draft: &Draft, memory_id: &str, expected_version: Option<u32>) -> Result<()> {
    let Some(Memory { version, .. }) = draft.memory(memory_id) else {
        let message =
            format!("there is no memory `{memory_id}` in this profile; list them to see the ids");
        return Err(Error::new(Reason::MemoryNotFound, message));
    };
    if expected_version.is_some_and(|expected| expected != *version) {
        let message = format!("the memory is at version {version} now; read it again, then decide");
        return Err(Error::new(Reason::KnowledgeConflict, message));
    }
    Ok(())
}

async fn commit<T, R: prost::Message>(
    call: &Call,
    edit: impl Fn(&mut Draft) -> Result<T>,
    respond: impl Fn(T, String) -> R,
) -> Result<R> {
    learning::until_committed(|| async {
        let mut draft = learning::draft(&call.store).await?;
        let edited = match edit(&mut draft) {
            Ok(edited) => edited,
            Err(refusal) => return Ok(Err(refusal)),
        };
        let changeset = draft.into_changeset(Author::User, "", "").unwrap_or_default();
        let response = respond(edited, changeset.changeset_id.clone());
        call.store.commit_changeset(changeset, call.receipt(&response)).await?;
        Ok(Ok(response))
    })
    .await?
}
