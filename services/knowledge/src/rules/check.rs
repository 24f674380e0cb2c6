//! A turn's edits, which are stored unchecked and decided again when their second opinion comes. Pure.

use afterword_proto::{
    internal::v1::{Candidate, EditRecord, Proposal, Ruling},
    v1::{EditAction, EditOutcome, EditReason},
};

use super::Draft;

impl Draft {
    /// Has a turn build on its session's unchecked edits, as if they were applied. They are checked in this order.
    pub fn presume_unchecked(&mut self) {
        for place in 0..self.ledger.edits.len() {
            let edit = &self.ledger.edits[place];
            if edit.is_unchecked() && edit.session_id == self.changeset.session_id {
                let presumed = self.presumed(edit.clone(), EditOutcome::Applied);
                self.ledger.edits[place] = presumed.clone();
                self.ledger.settle(presumed.item());
            }
        }
    }

    /// An unchecked edit, with the version that it will have.
    pub fn foreseen(&self, edit: EditRecord) -> EditRecord {
        if edit.is_unchecked() { self.presumed(edit, EditOutcome::Pending) } else { edit }
    }

    fn presumed(&self, edit: EditRecord, outcome: EditOutcome) -> EditRecord {
        let version = self.ledger.next_version(edit.item());
        let ruling = Ruling { outcome: outcome.into(), version, ..edit.ruling.unwrap_or_default() };
        EditRecord { ruling: Some(ruling), ..edit }
    }

    /// Takes an unchecked edit back out, so that the next proposal is decided in its place and under its id.
    /// `None` if it has been ruled on, withdrawn or erased.
    ///
    /// `edit` has the data of the files that it writes.
    pub fn reopen(&mut self, edit: &EditRecord) -> Option<Candidate> {
        let is_it = |stored: &EditRecord| stored.edit_id == edit.edit_id && stored.is_unchecked();
        let stored = self.ledger.edits.remove(self.ledger.edits.iter().position(is_it)?);
        let base = self.ledger.edits.iter().find(|base| base.edit_id == stored.before_edit_id);
        let proposal = Proposal {
            action: edit.action,
            item: edit.item.clone(),
            base_version: base
                .filter(|_| edit.action() != EditAction::Add)
                .map_or(0, EditRecord::version),
            ..Proposal::default()
        };
        let candidate = Candidate {
            proposal: Some(proposal),
            citations: stored.citations.clone(),
            doubt: EditReason::Unchecked.into(),
            ..Candidate::default()
        };
        self.changeset.changeset_id.clone_from(&stored.changeset_id);
        self.reopened = Some(stored);
        Some(candidate)
    }

    /// Whether the reopened edit changes an item which is no longer, or has not become, what it was made on.
    pub fn has_moved(&self) -> bool {
        self.reopened.as_ref().is_some_and(|edit| {
            let latest = self.ledger.latest(edit.item()).map_or("", |latest| &latest.edit_id);
            edit.action() != EditAction::Add && latest != edit.before_edit_id
        })
    }

    /// Decides the reopened edit. If its item has moved, it waits for the user.
    pub fn settle(&mut self, candidate: Candidate) -> EditRecord {
        let Some(edit) = self.reopened.clone().filter(|_| self.has_moved()) else {
            return self.propose(candidate);
        };
        self.push(EditRecord { reason: EditReason::Stale.into(), ..edit })
    }
}
