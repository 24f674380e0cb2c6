//! Reading changesets, and ruling on them.

use afterword_kit::{Error, Reason, Result, pool};
use afterword_knowledge::rules::{Draft, Selection, no_changeset};
use afterword_proto::{internal::v1 as internal, v1::*};

use super::{Call, List, commit, input, paging, whole_id};
use crate::present;

pub(crate) async fn list(
    call: Call,
    request: ListChangesetsRequest,
) -> Result<ListChangesetsResponse> {
    let ListChangesetsRequest { session_id, pending_only, .. } = request;
    let item_key = match &*request.memory_id {
        "" => String::new(),
        id => internal::Item::memory_named(&whole_id(&call, "memory_id", id).await?).key(),
    };
    let list = List::new(
        &call,
        &[
            "changesets",
            input::label("session_id", &session_id)?,
            &format!("{pending_only}{item_key}"),
        ],
    );
    let query = internal::ListChangesetsRequest {
        session_id,
        pending_only,
        item_key,
        before_revision: list.cursor(&request.page_token)?,
        limit: paging::limit(request.page_size)?,
        ..Default::default()
    };
    let page = call.store.changesets(query).await?;
    let next_page_token = list.token(page.more, page.entries.last().map(|entry| entry.revision));
    let with_diffs = || page.entries.into_iter().map(present::changeset).collect();
    let changesets = pool::run(call.store.name(), with_diffs).await?;
    Ok(ListChangesetsResponse { changesets, next_page_token, pending_count: page.pending_count })
}

pub(crate) async fn get(call: Call, request: GetChangesetRequest) -> Result<GetChangesetResponse> {
    let changeset_id = &whole_id(&call, "changeset_id", &request.changeset_id).await?;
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
    let approve =
        |draft: &mut Draft, selection: &Selection<'_>| draft.approve(selection, request.force);
    if request.all_pending {
        let (edit_ids, conflicting_changeset_ids) =
            rule_on_all(&call, &request.changeset_id, &request.edit_ids, approve).await?;
        return acknowledge(
            &call,
            ApproveChangesetResponse { edit_ids, conflicting_changeset_ids },
        )
        .await;
    }
    rule(&call, &request.changeset_id, &request.edit_ids, |draft, selection| {
        Ok(ApproveChangesetResponse { edit_ids: approve(draft, selection)?, ..Default::default() })
    })
    .await
}

pub(crate) async fn reject(
    call: Call,
    request: RejectChangesetRequest,
) -> Result<RejectChangesetResponse> {
    if request.all_pending {
        let (edit_ids, _) =
            rule_on_all(&call, &request.changeset_id, &request.edit_ids, Draft::reject).await?;
        return acknowledge(&call, RejectChangesetResponse { edit_ids }).await;
    }
    rule(&call, &request.changeset_id, &request.edit_ids, |draft, selection| {
        Ok(RejectChangesetResponse { edit_ids: draft.reject(selection)? })
    })
    .await
}

pub(crate) async fn revert(
    call: Call,
    request: RevertChangesetRequest,
) -> Result<RevertChangesetResponse> {
    rule(&call, &request.changeset_id, &request.edit_ids, |draft, selection| {
        let (edit_ids, overlaps) = draft.revert(selection)?;
        Ok(RevertChangesetResponse { edit_ids, overlaps })
    })
    .await
}

async fn rule<R: prost::Message>(
    call: &Call,
    changeset_id: &str,
    edit_ids: &[String],
    ruling: impl Fn(&mut Draft, &Selection<'_>) -> Result<R>,
) -> Result<R> {
    edit_ids.iter().try_for_each(|id| input::id("edit_ids", id).map(drop))?;
    let changeset_id = &whole_id(call, "changeset_id", changeset_id).await?;
    let needs =
        internal::ListEditsRequest { changeset_id: changeset_id.clone(), ..Default::default() };
    commit(call, Author::User, needs, |draft| ruling(draft, &Selection { changeset_id, edit_ids }))
        .await
}

/// Rules on each changeset that waits, in a commit of its own. Gives the edits, and the changesets that conflicted.
async fn rule_on_all(
    call: &Call,
    changeset_id: &str,
    edit_ids: &[String],
    ruling: impl Fn(&mut Draft, &Selection<'_>) -> Result<Vec<String>>,
) -> Result<(Vec<String>, Vec<String>)> {
    if !(changeset_id.is_empty() && edit_ids.is_empty()) {
        return Err(Error::invalid(
            "all_pending",
            "goes with no `changeset_id` and no `edit_ids`; leave it or them out",
        ));
    }
    // A repeat must not rule on what has come since. It fails to store its receipt, and is given the first one's.
    if let Some(key) = &call.key
        && key.is_spent(&call.store).await?
    {
        return Ok(Default::default());
    }
    let mut query = internal::ListChangesetsRequest {
        pending_only: true,
        limit: u32::MAX,
        ..Default::default()
    };
    let mut waiting = Vec::new();
    loop {
        let page = call.store.changesets(query.clone()).await?;
        query.before_revision = page.entries.last().map(|entry| entry.revision);
        waiting.extend(
            page.entries.into_iter().filter_map(|entry| Some(entry.changeset?.changeset_id)),
        );
        if !page.more {
            break;
        }
    }
    let (unkeyed, mut ruled, mut conflicting) =
        (Call { key: None, ..call.clone() }, Vec::new(), Vec::new());
    for changeset_id in waiting.into_iter().rev() {
        match rule(&unkeyed, &changeset_id, &[], |draft, selection| {
            Ok(RejectChangesetResponse { edit_ids: ruling(draft, selection)? })
        })
        .await
        {
            Ok(done) => ruled.extend(done.edit_ids),
            Err(error) if error.reason == Reason::KnowledgeConflict => {
                conflicting.push(changeset_id)
            }
            // Someone else has ruled on it or erased it meanwhile.
            Err(error)
                if matches!(error.reason, Reason::NothingPending | Reason::ChangesetNotFound) => {}
            Err(error) => return Err(error),
        }
    }
    Ok((ruled, conflicting))
}

/// Stores the receipt of a request whose work took several commits.
async fn acknowledge<R: prost::Message>(call: &Call, response: R) -> Result<R> {
    call.store
        .commit_knowledge(internal::KnowledgeChange::default(), call.receipt(&response))
        .await?;
    Ok(response)
}
