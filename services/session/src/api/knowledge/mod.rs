//! KnowledgeService. A client's own edits are changesets, like everything that the agent learns.

pub(crate) mod archive;
pub(crate) mod changesets;
pub(crate) mod memories;
pub(crate) mod recall;
pub(crate) mod skills;

use afterword_kit::{Error, Reason, Result};
use afterword_knowledge::{
    index::likeness,
    rules::{Draft, Origin},
};
use afterword_proto::{
    internal::v1::{EditRecord, FindIdsRequest, Item, ListEditsRequest, ListItemsRequest, Receipt},
    v1::{Author, EditAction},
};

use super::{
    Call, input,
    paging::{self, List},
};
use crate::learning;

/// Has `edit` work on the items that `needs` names and commits that, again if one of them changes meanwhile.
async fn commit<R: prost::Message>(
    call: &Call,
    author: Author,
    needs: ListEditsRequest,
    edit: impl Fn(&mut Draft) -> Result<R>,
) -> Result<R> {
    commit_showing(call, author, needs, None, edit).await
}

/// As `commit`, for one item, whose text the response has. So its receipt is erased with it.
async fn put<R: prost::Message>(
    call: &Call,
    author: Author,
    item: &Item,
    unless_erased: bool,
    edit: impl Fn(&mut Draft) -> Result<R>,
) -> Result<R> {
    let needs = ListEditsRequest {
        likenesses: Vec::from_iter(unless_erased.then(|| likeness(item))),
        ..learning::only(item)
    };
    let guarded = |draft: &mut Draft| match draft.ledger.erased_at(item) {
        Some(_) => Err(Error::new(
            Reason::KnowledgeConflict,
            "it has been erased here; add it yourself to have it again",
        )),
        None => edit(draft),
    };
    commit_showing(call, author, needs, Some(item), guarded).await
}

async fn commit_showing<R: prost::Message>(
    call: &Call,
    author: Author,
    needs: ListEditsRequest,
    shown: Option<&Item>,
    edit: impl Fn(&mut Draft) -> Result<R>,
) -> Result<R> {
    Box::pin(learning::until_committed(|| async {
        let mut draft = learning::draft(&call.store, Origin::Client(author), needs.clone()).await?;
        let response = match edit(&mut draft) {
            Ok(response) => response,
            Err(refusal) => return Ok(Err(refusal)),
        };
        let item_key = shown.map_or_else(String::new, Item::key);
        let receipt = call.receipt(&response).map(|receipt| Receipt { item_key, ..receipt });
        call.store.commit_knowledge(draft.into_change().unwrap_or_default(), receipt).await?;
        Ok(Ok(response))
    }))
    .await?
}

/// Removes an item, or erases it with its history. `respond` is given the removal's changeset, if there is one.
async fn delete<R: prost::Message>(
    call: &Call,
    item: &Item,
    expected_version: Option<u32>,
    erase: bool,
    respond: impl Fn(String) -> R,
) -> Result<R> {
    if !erase {
        return commit(call, Author::User, learning::only(item), |draft| {
            require(draft, item, expected_version)?;
            Ok(respond(draft.write(EditAction::Remove, item.clone()).changeset_id))
        })
        .await;
    }
    let edit = |draft: &mut Draft| {
        draft.ledger.of(item).next().ok_or_else(|| not_found(item))?;
        require_version(
            draft.ledger.latest(item).map_or(0, EditRecord::version),
            expected_version,
        )?;
        draft.erase(item);
        Ok(respond(String::new()))
    };
    let response =
        call.with_room(|| commit(call, Author::User, learning::only(item), edit)).await?;
    call.node.workers.drop_agents(call.profile()).await;
    Ok(response)
}

/// A page of the items whose keys have this prefix, and the next page's token.
async fn page(
    call: &Call,
    filter: ListItemsRequest,
    page_size: i32,
    page_token: &str,
) -> Result<(Vec<EditRecord>, String)> {
    let ListItemsRequest { key_prefix, newest_first, pinned_only, project, .. } = &filter;
    let list = List::new(
        call,
        &["items", key_prefix, &format!("{newest_first} {pinned_only} {project:?}")],
    );
    let request = ListItemsRequest {
        without_bodies: true,
        after_key: list.cursor(page_token)?.unwrap_or_default(),
        limit: paging::limit(page_size)?,
        ..filter
    };
    let page = call.store.items(request).await?;
    let next_page_token = list.token(page.more, page.items.last().map(|last| last.item().key()));
    Ok((page.items, next_page_token))
}

/// The id that a handle is the end of. Anything else is given back, for whoever looks it up to refuse.
async fn whole_id(call: &Call, field: &str, id: &str) -> Result<String> {
    let handle = input::id(field, id)?.to_owned();
    if afterword_proto::handle(id) != id {
        return Ok(handle);
    }
    let request =
        FindIdsRequest { handle, of_changesets: field == "changeset_id", ..Default::default() };
    match &call.store.ids(request).await?[..] {
        [] => Ok(id.to_owned()),
        [whole] => Ok(whole.clone()),
        several => Err(Error::invalid(
            field,
            format!("is the end of {}; give one whole", several.join(" and ")),
        )),
    }
}

fn author(value: i32) -> Result<Author> {
    Ok(match input::choice("author", value)? {
        Author::Unspecified => Author::User,
        author => author,
    })
}

/// Fails unless the item exists, and is at the version that the client saw.
fn require(draft: &Draft, item: &Item, expected_version: Option<u32>) -> Result<()> {
    let version = draft.current(item).ok_or_else(|| not_found(item))?.version();
    require_version(version, expected_version)
}

fn require_version(version: u32, expected: Option<u32>) -> Result<()> {
    if expected.is_some_and(|expected| expected != version) {
        let message = format!("it is at version {version} now; read it again, then decide");
        return Err(Error::new(Reason::KnowledgeConflict, message));
    }
    Ok(())
}

fn not_found(item: &Item) -> Error {
    let (reason, kind) = match item.as_skill() {
        Some(_) => (Reason::SkillNotFound, "skill"),
        None => (Reason::MemoryNotFound, "memory"),
    };
    Error::new(
        reason,
        format!(
            "there is no {kind} `{}` in this profile; list them to see which there are",
            item.name()
        ),
    )
}
