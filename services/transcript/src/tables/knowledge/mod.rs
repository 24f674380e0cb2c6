//! A profile's knowledge: changesets, their edits, the messages that those cite, and the items that they make.
//!
//! The edits are the record. An item is its latest edit that stands, so an undo unlearns by hiding the cited
//! rows; `items` names that edit for each, and is settled by the [`Revision`] that changed it.

pub(crate) mod changesets;
pub(crate) mod citations;
pub(crate) mod edits;
pub(crate) mod erasure;
pub(crate) mod items;
pub(crate) mod keys;
mod revision;
pub(crate) mod skills;
mod sources;
pub(crate) mod stamp;
pub(crate) mod unlearned;
pub(crate) mod untidiness;

use afterword_kit::Reason;
use afterword_proto::{internal::v1::KnowledgeChange, v1::EditOutcome};

pub(crate) use self::revision::Revision;
use super::{recall::forgotten, sessions::SessionKey};
use crate::{
    db::Connection,
    error::{Error, Result},
};

pub(super) const APPLIED: i32 = EditOutcome::Applied as i32;
const PENDING: i32 = EditOutcome::Pending as i32;
const REFUSED: i32 = EditOutcome::Refused as i32;

/// Applies a change, if its items are as it found them. Its citations are of `session`'s rows.
pub(crate) async fn apply(
    db: &mut Connection,
    revision: &mut Revision<'_>,
    session: Option<SessionKey>,
    change: KnowledgeChange,
) -> Result<()> {
    let KnowledgeChange {
        guards,
        changeset,
        edits,
        rulings,
        corroborations,
        erase,
        checked_edit_id,
        is_imported,
        erasures,
    } = change;
    let (profile, number) = (revision.profile, revision.number());
    for (item_key, seen) in &guards {
        if items::revision(db, profile, item_key).await? != *seen {
            return Err(conflict());
        }
        revision.extends(item_key.clone());
    }
    let guarded = |item_key: String| match guards.contains_key(&item_key) {
        true => Ok(item_key),
        false => {
            Err(afterword_kit::Error::invalid("guards", "must have each item that is written"))
        }
    };

    if let Some(changeset) = &changeset {
        changesets::insert(db, profile, number, changeset).await?;
    }
    for edit in edits {
        if edit.outcome() != EditOutcome::Refused {
            let item_key = guarded(edit.item().key())?;
            if edit.removes() {
                revision.revises(item_key);
            }
        }
        let forgetting = edit.forgets.then(|| (edit.edit_id.clone(), edit.item().key()));
        match edit.edit_id == checked_edit_id {
            true => edits::decide_again(db, profile, number, &edit).await?,
            false if is_imported => edits::import(db, profile, number, edit).await?,
            false => edits::insert(db, profile, session, number, edit).await?,
        }
        if let Some((edit_id, item_key)) = forgetting {
            forgotten::insert(db, profile, Some(&edit_id), &item_key).await?;
        }
    }
    for (edit_id, ruling) in &rulings {
        revision.revises(guarded(edits::rule(db, profile, number, edit_id, ruling).await?)?);
    }
    for more in corroborations {
        citations::insert(db, session, &more.edit_id, more.citation.unwrap_or_default()).await?;
    }
    if !erase.is_empty() {
        erasure::of_item(db, revision, &guarded(erase)?).await?;
    }
    unlearned::insert(db, profile, erasures).await
}

pub(crate) fn conflict() -> Error {
    Error::refused(Reason::KnowledgeConflict, "a memory or a skill changed meanwhile; try again")
}
