//! The histories of the few items that a decision needs. Pure.

use std::collections::{BTreeMap, HashMap, HashSet};

use afterword_kit::micros;
use afterword_proto::{
    internal::v1::{Candidate, Citation, EditRecord, Findings, Item, ListEditsRequest},
    v1::{Author, EditAction, EditOutcome},
};

use super::claim::MAX_MEMORY_BYTES;
use crate::index::likeness;

/// When something was said. The position orders messages that were imported with one time.
pub(super) type Moment = (i64, u64);

#[derive(Clone, Default)]
pub struct Ledger {
    /// Oldest first within an item.
    pub(super) edits: Vec<EditRecord>,
    /// The ids of the edits that have each likeness.
    alike: HashMap<i64, HashSet<String>>,
    /// What each stored item was read at, by key.
    revisions: HashMap<String, u64>,
    /// When the user erased something, by its likeness.
    erased: BTreeMap<i64, i64>,
    pub require_learning_approval: bool,
    /// How many stored memories are pinned. It is read only for a proposal to pin another.
    pub pinned: u64,
}

impl Ledger {
    /// Takes in whole histories from the store. An item that is here already stays as it is.
    pub fn learn_of(&mut self, mut edits: Vec<EditRecord>, erased: BTreeMap<i64, i64>) {
        edits.retain(|edit| {
            !self.revisions.contains_key(&edit.item().key())
                && self.of(edit.item()).next().is_none()
        });
        for edit in &edits {
            self.revisions.entry(edit.item().key()).or_insert(edit.item_revision);
            self.note_likeness(edit);
        }
        // In front, since a draft's own edits are the last.
        self.edits.splice(..0, edits);
        self.erased.extend(erased);
    }

    pub(super) fn push(&mut self, edit: EditRecord) {
        self.note_likeness(&edit);
        self.edits.push(edit);
    }

    fn note_likeness(&mut self, edit: &EditRecord) {
        self.alike.entry(likeness(edit.item())).or_default().insert(edit.edit_id.clone());
    }

    /// The edit that the item is by now, which may be its removal.
    pub fn latest(&self, item: &Item) -> Option<&EditRecord> {
        self.of(item).find(|edit| edit.current)
    }

    /// `None` if there is no such item now.
    pub fn current(&self, item: &Item) -> Option<&EditRecord> {
        self.latest(item).filter(|edit| !edit.removes())
    }

    pub fn of<'a, 'i>(
        &'a self,
        item: &'i Item,
    ) -> impl Iterator<Item = &'a EditRecord> + use<'a, 'i> {
        self.edits
            .iter()
            .filter(move |edit| edit.item().is_same(item) && edit.outcome() != EditOutcome::Refused)
    }

    /// The edits that an item may repeat: its own, and those like it. Any skill may be a copy of another.
    pub(super) fn near(&self, item: &Item) -> Vec<&EditRecord> {
        let alike = self.alike.get(&likeness(item));
        let is_near = |edit: &&EditRecord| {
            edit.item().is_same(item)
                || item.as_skill().and(edit.item().as_skill()).is_some()
                || alike.is_some_and(|alike| alike.contains(&edit.edit_id))
        };
        self.edits.iter().filter(is_near).collect()
    }

    /// The edit that the item with this key is, if there is one.
    pub(super) fn current_at(&self, item_key: &str) -> Option<&EditRecord> {
        self.edits
            .iter()
            .find(|edit| edit.current && !edit.removes() && edit.item().has_key(item_key))
    }

    /// When the user erased something like this.
    pub fn erased_at(&self, item: &Item) -> Option<i64> {
        self.erased.get(&likeness(item)).copied()
    }

    /// What a write to an item is guarded by.
    pub(super) fn guard(&self, item: &Item) -> (String, u64) {
        (item.key(), self.revisions.get(&item.key()).copied().unwrap_or(0))
    }

    /// Whether the user has written any of the item. Approving a patch to it does not give it to the agent.
    pub(super) fn is_users_own(&self, item: &Item) -> bool {
        let applied = || self.of(item).filter(|edit| edit.outcome() == EditOutcome::Applied);
        let removed_at = applied().filter(|edit| edit.removes()).map(EditRecord::version).max();
        applied().any(|edit| Some(edit.version()) > removed_at && edit.author() != Author::Agent)
    }

    pub(super) fn next_version(&self, item: &Item) -> u32 {
        self.of(item).map(EditRecord::version).max().unwrap_or(0).saturating_add(1)
    }

    /// Marks the item's latest applied edit as its current one, as the store will.
    pub(super) fn settle(&mut self, item: &Item) {
        let applied = self.of(item).filter(|edit| edit.outcome() == EditOutcome::Applied);
        let latest = applied.max_by_key(|edit| edit.version()).map(|edit| edit.edit_id.clone());
        for edit in self.edits.iter_mut().filter(|edit| edit.item().is_same(item)) {
            edit.current = Some(&edit.edit_id) == latest.as_ref();
        }
    }
}

/// What a ledger must have learned of before these are decided.
pub fn needs<'a>(candidates: impl IntoIterator<Item = &'a Candidate>) -> ListEditsRequest {
    let mut needs = ListEditsRequest::default();
    for Candidate { proposal, bearings, .. } in candidates {
        needs.item_keys.extend(bearings.iter().map(|bearing| bearing.item_key.clone()));
        let Some(proposal) = proposal else { continue };
        let Some(item) = &proposal.item else { continue };
        needs.item_keys.push(item.key());
        // A longer memory is refused, whatever it is like.
        if item.as_skill().is_some() || item.gist().trim().len() <= MAX_MEMORY_BYTES {
            needs.likenesses.push(likeness(item));
        }
        needs.count_pinned |= item.as_memory().is_some_and(|memory| memory.pinned);
        needs.all_skills |= item.as_skill().is_some() && proposal.action() == EditAction::Add;
    }
    needs
}

/// The same for all that a run has found.
pub fn needs_of(findings: &Findings) -> ListEditsRequest {
    let mut needs = needs(&findings.candidates);
    let tidied = findings.tidyings.iter().flat_map(|found| found.on.iter().chain(&found.by));
    needs.item_keys.extend(tidied.map(|bearing| bearing.item_key.clone()));
    needs
}

/// When the newest of these was said.
pub(super) fn said_at(citations: &[Citation]) -> Option<Moment> {
    citations.iter().map(|citation| (citation.said_at, citation.position)).max()
}

/// How new an edit's information is: as new as its evidence, or as the user's own act.
pub(super) fn as_of(edit: &EditRecord) -> Moment {
    let ruled = (edit.ruling.unwrap_or_default().ruled_at, u64::MAX);
    said_at(&edit.citations).filter(|_| edit.outcome() == EditOutcome::Applied).unwrap_or(ruled)
}

/// When a memory that stands was last said, by its evidence or else by its own date.
pub(super) fn last_said(edit: &EditRecord) -> Option<Moment> {
    let cited = said_at(&edit.citations).filter(|_| !edit.leaves_a_remainder());
    cited.or_else(|| Some((micros(edit.item().as_memory()?.said_at?), 0)))
}
