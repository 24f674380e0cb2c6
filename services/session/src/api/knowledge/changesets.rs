//! Reading changesets, and ruling on them.

use afterword_kit::{Result, pool};
use afterword_knowledge::rules::{Selection, no_changeset};
use afterword_proto::{internal::v1 as internal, v1::*};

use super::{Call, List, commit, input, paging};
use crate::present;

pub(crate) async fn list(
    call: Call,
    request: ListChangesetsRequest,
) -> Result<ListChangesetsResponse> {
    let ListChangesetsRequest { session_id, pending_only, .. } = request;
    let list = List::new(
        &call,
        &["changesets", input::label("session_id", &session_id)?, &pending_only.to_string()],
    );
    let query = internal::ListChangesetsRequest {
        session_id,
        pending_only,
        before_revision: list.cursor(&request.page_token)?,
        limit: paging::limit(request.page_size)?,
        ..Default::default()
    };
    let page = call.store.changesets(query).await?;
    let next_page_token = list.token(page.more, page.entries.last().map(|entry| entry.revision));
    let with_diffs = || page.entries.into_iter().map(present::changeset).collect();
    let changesets = pool::run(call.store.name(), with_diffs).await?;
    Ok(ListChangesetsResponse { changesets, next_page_token })
}

pub(crate) async fn get(call: Call, request: GetChangesetRequest) -> Result<GetChangesetResponse> {
    let changeset_id = input::id("changeset_id", &request.changeset_id)?;
    let query = internal::ListChangesetsRequest {
        changeset_id: changeset_id.to_owned(),
        limit: 1,
        ..Default::default()
    };
    let entry = call
        .store
        .changesets(query)
        .await?
        .entries
        .pop()
        .ok_or_else(|| no_changeset(changeset_id))?;
    let changeset = pool::run(call.store.name(), || present::changeset(entry)).await?;
    Ok(GetChangesetResponse { changeset: Some(changeset) })
}

pub(crate) async fn approve(
    call: Call,
    request: ApproveChangesetRequest,
) -> Result<ApproveChangesetResponse> {
    let selection = select(&request.changeset_id, &request.edit_ids)?;
    commit(&call, Author::User, needs(&selection), |draft| {
        Ok(ApproveChangesetResponse { edit_ids: draft.approve(&selection, request.force)? })
    })
    .await
}

pub(crate) async fn reject(
    call: Call,
    request: RejectChangesetRequest,
) -> Result<RejectChangesetResponse> {
    let selection = select(&request.changeset_id, &request.edit_ids)?;
    commit(&call, Author::User, needs(&selection), |draft| {
        Ok(RejectChangesetResponse { edit_ids: draft.reject(&selection)? })
    })
    .await
}

pub(crate) async fn revert(
    call: Call,
    request: RevertChangesetRequest,
) -> Result<RevertChangesetResponse> {
    let selection = select(&request.changeset_id, &request.edit_ids)?;
    commit(&call, Author::User, needs(&selection), |draft| {
        let (edit_ids, overlaps) = draft.revert(&selection)?;
        Ok(RevertChangesetResponse { edit_ids, overlaps })
    })
    .await
}

fn select<'a>(changeset_id: &'a str, edit_ids: &'a [String]) -> Result<Selection<'a>> {
    edit_ids.iter().try_for_each(|id| input::id("edit_ids", id).map(drop))?;
    Ok(Selection { changeset_id: input::id("changeset_id", changeset_id)?, edit_ids })
}

fn needs(selection: &Selection<'_>) -> internal::ListEditsRequest {
    internal::ListEditsRequest {
        changeset_id: selection.changeset_id.to_owned(),
        ..Default::default()
    }
}
