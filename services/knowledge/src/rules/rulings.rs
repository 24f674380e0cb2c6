//! The user's word on a changeset: approve, reject or revert. Pure.

use std::collections::HashSet;

use afterword_kit::{Error, Reason, Result};
use afterword_proto::{
    internal::v1::{EditRecord, Ruling},
    v1::{Chore, EditOutcome, Overlap},
};

use super::Draft;

/// Some of a changeset's edits: those named with the rest of their chores, or else all that the ruling suits.
pub struct Selection<'a> {
    pub changeset_id: &'a str,
    pub edit_ids: &'a [String],
}

impl Draft {
    pub fn approve(&mut self, selection: &Selection<'_>, force: bool) -> Result<Vec<String>> {
        let again = !selection.edit_ids.is_empty();
        let edits = self.select(selection, Reason::NothingPending, "pending", |edit| match edit
            .outcome()
        {
            EditOutcome::Rejected | EditOutcome::Reverted => again && !edit.withdrawn,
            outcome => outcome == EditOutcome::Pending,
        })?;
        let has_moved = |edit: &&EditRecord| {
            let latest = self.ledger.latest(edit.item());
            let is_on_base = latest.map_or(edit.before_edit_id.is_empty(), |latest| {
                // The same curation's `when` has left it saying what it did.
                let is_when =
                    latest.chore() == Chore::When && latest.changeset_id == edit.changeset_id;
                latest.edit_id == edit.before_edit_id
                    || is_when && latest.before_edit_id == edit.before_edit_id
            });
            !is_on_base && !edits.iter().any(|other| other.edit_id == edit.before_edit_id)
        };
        let has_no_heir = |edit: &&EditRecord| {
            edit.removes()
                && matches!(edit.chore(), Chore::Split | Chore::Merge)
                && !edits.iter().any(|other| !other.removes() && go_together(edit, other))
        };
        if let Some(edit) = edits.iter().find(has_no_heir).filter(|_| !force) {
            let message = format!(
                "the memory that was to take the place of `{}` has been erased; reject the edit, or set `force` to remove this one too",
                edit.item().name()
            );
            return Err(Error::new(Reason::KnowledgeConflict, message));
        }
        if let Some(edit) = edits.iter().find(has_moved).filter(|_| !force) {
            let message = format!(
                "`{}` has changed since this edit's diff was made; reject the edit, or set `force` to overwrite it",
                edit.item().name()
            );
            return Err(Error::new(Reason::KnowledgeConflict, message));
        }
        Ok(self.rule(&edits, EditOutcome::Applied))
    }

    pub fn reject(&mut self, selection: &Selection<'_>) -> Result<Vec<String>> {
        let is_pending = |edit: &EditRecord| edit.outcome() == EditOutcome::Pending;
        let edits = self.select(selection, Reason::NothingPending, "pending", is_pending)?;
        Ok(self.rule(&edits, EditOutcome::Rejected))
    }

    /// An edit that is withdrawn for now is reverted too, so that no Redo brings it back. So is what a curation
    /// made of reverted edits alone.
    pub fn revert(&mut self, selection: &Selection<'_>) -> Result<(Vec<String>, Vec<Overlap>)> {
        let is_applied =
            |edit: &EditRecord| edit.ruling.unwrap_or_default().outcome() == EditOutcome::Applied;
        // With the memory that it was split from erased, a part is all that is left of its fact.
        let stored: HashSet<_> = self.ledger.edits.iter().map(|edit| &edit.edit_id).collect();
        let is_orphan = |edit: &EditRecord| {
            edit.chore() == Chore::Split
                && !edit.source_edit_ids.iter().all(|id| stored.contains(id))
        };
        let mut edits = self.select(selection, Reason::NothingToRevert, "applied", is_applied)?;
        edits.retain(|edit| !is_orphan(edit));
        if edits.is_empty() {
            let message = "the memory that was split has been erased, so it cannot come back; delete the parts that you do not want";
            return Err(Error::new(Reason::NothingToRevert, message));
        }
        let reverted = self.rule(&edits, EditOutcome::Reverted);
        let heirs = Vec::from_iter(self.baseless().filter(|edit| is_applied(edit)).cloned());
        self.rule(&heirs, EditOutcome::Reverted);
        let overlap = |edit: &EditRecord| {
            let later = self
                .ledger
                .latest(edit.item())
                .filter(|latest| latest.version() > edit.version())?;
            let (edit_id, item) = (edit.edit_id.clone(), edit.item().name().to_owned());
            Some(Overlap { edit_id, item, later_changeset_id: later.changeset_id.clone() })
        };
        Ok((reverted, edits.iter().filter_map(overlap).collect()))
    }

    /// The curations' edits that rest on reverted facts alone. Reverting a merge or a `when` takes no fact back.
    fn baseless(&self) -> impl Iterator<Item = &EditRecord> {
        let mut edits = Vec::from_iter(&self.ledger.edits);
        edits.sort_by_key(|edit| &edit.edit_id);
        let mut void = HashSet::new();
        edits.into_iter().filter(move |edit| {
            let sources = &edit.source_edit_ids;
            let is_baseless = !sources.is_empty() && sources.iter().all(|id| void.contains(id));
            if is_baseless || edit.outcome() == EditOutcome::Reverted && !edit.keeps_the_words() {
                void.insert(&edit.edit_id);
            }
            is_baseless
        })
    }

    /// In the order they were made.
    fn select(
        &self,
        Selection { changeset_id, edit_ids }: &Selection<'_>,
        nothing: Reason,
        wanted: &str,
        suits: impl Fn(&EditRecord) -> bool,
    ) -> Result<Vec<EditRecord>> {
        let all: Vec<_> =
            self.ledger.edits.iter().filter(|edit| edit.changeset_id == *changeset_id).collect();
        if all.is_empty() {
            return Err(no_changeset(changeset_id));
        }
        let named: Vec<_> =
            all.iter().filter(|edit| edit_ids.iter().any(|id| names(id, edit))).collect();
        let is_meant = |edit: &EditRecord| {
            edit_ids.is_empty() || named.iter().any(|named| go_together(named, edit))
        };
        let mut edits: Vec<_> =
            all.iter().copied().filter(|edit| is_meant(edit) && suits(edit)).cloned().collect();
        edits.sort_by(|one, other| one.edit_id.cmp(&other.edit_id));
        let advice = "look at the changeset again";
        match edit_ids.iter().find(|id| !edits.iter().any(|edit| names(id, edit))) {
            Some(id) => Err(Error::new(
                nothing,
                format!("the changeset has no {wanted} edit `{id}`; {advice}"),
            )),
            None if edits.is_empty() => {
                Err(Error::new(nothing, format!("the changeset has no {wanted} edit; {advice}")))
            }
            None => Ok(edits),
        }
    }

    pub(super) fn rule(&mut self, edits: &[EditRecord], outcome: EditOutcome) -> Vec<String> {
        for edit in edits {
            let version = match outcome {
                EditOutcome::Applied => self.ledger.next_version(edit.item()),
                _ => edit.version(),
            };
            let ruling =
                Ruling { outcome: outcome.into(), version, ruled_at: self.changeset.created_at };
            for stored in
                self.ledger.edits.iter_mut().filter(|stored| stored.edit_id == edit.edit_id)
            {
                stored.ruling = Some(ruling);
            }
            self.ledger.settle(edit.item());
            self.rulings.insert(edit.edit_id.clone(), ruling);
        }
        edits.iter().map(|edit| edit.edit_id.clone()).collect()
    }
}

/// Half of a split or of a merge would lose a fact, or hold it twice.
fn go_together(one: &EditRecord, other: &EditRecord) -> bool {
    one.edit_id == other.edit_id
        || matches!(one.chore(), Chore::Split | Chore::Merge)
            && one.chore == other.chore
            && one.source_edit_ids.iter().any(|id| other.source_edit_ids.contains(id))
}

fn names(id: &str, edit: &EditRecord) -> bool {
    id == edit.edit_id || id == afterword_proto::handle(&edit.edit_id)
}

pub fn no_changeset(changeset_id: &str) -> Error {
    let message =
        format!("there is no changeset `{changeset_id}` in this profile; list them to see the ids");
    Error::new(Reason::ChangesetNotFound, message)
}
