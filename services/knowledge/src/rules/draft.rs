//! A change to a profile's knowledge in the making: each edit is made on what the last one left. Pure.

use std::collections::BTreeMap;

use afterword_kit::{new_id, text::preview, timestamp};
use afterword_proto::{
    internal::v1::{
        Candidate, ChangesetRecord, Citation, Corroboration, EditRecord, Item, KnowledgeChange,
        Ruling, item::Kind,
    },
    v1::{Author, EditAction, EditOutcome, EditReason, Memory, MemoryTarget, Skill},
};

use super::{
    decide::{Decision, decide},
    ledger::{Ledger, said_at},
    reasons::outcome,
};

/// More would add nothing but length to a list of memories.
const MAX_CITATIONS: usize = 8;
/// The agent pins no memory once so many are pinned, and none that is longer. Every request pays for each.
const MAX_PINNED: u64 = 24;
const MAX_PINNED_BYTES: usize = 300;

pub struct Draft {
    pub ledger: Ledger,
    pub changeset: ChangesetRecord,

    pub(super) rulings: BTreeMap<String, Ruling>,
    corroborations: Vec<Corroboration>,
    erased: Option<Item>,
}

/// Who is changing the knowledge.
#[derive(Clone, Copy)]
pub enum Origin<'a> {
    Client(Author),
    Run { session_id: &'a str, run_id: &'a str },
}

impl Draft {
    pub fn new(ledger: Ledger, origin: Origin<'_>, now: i64) -> Self {
        let (author, session_id, run_id) = match origin {
            Origin::Client(author) => (author, "", ""),
            Origin::Run { session_id, run_id } => (Author::Agent, session_id, run_id),
        };
        let changeset = ChangesetRecord {
            changeset_id: new_id(),
            author: author.into(),
            session_id: session_id.to_owned(),
            run_id: run_id.to_owned(),
            created_at: now,
        };
        Self {
            ledger,
            changeset,
            rulings: BTreeMap::new(),
            corroborations: Vec::new(),
            erased: None,
        }
    }

    /// `None` if there is no such item now.
    pub fn current(&self, item: &Item) -> Option<&EditRecord> {
        self.ledger.current(item)
    }

    /// This changeset's.
    pub fn edits(&self) -> &[EditRecord] {
        &self.ledger.edits[self.first_new()..]
    }

    fn first_new(&self) -> usize {
        self.ledger.edits.partition_point(|edit| edit.changeset_id != self.changeset.changeset_id)
    }

    /// The edits whose text a proposal for this item may repeat, of those that are stored once this draft is.
    pub fn sources(&self, item: &Item) -> Vec<String> {
        let is_source = |edit: &&EditRecord| {
            edit.outcome() != EditOutcome::Refused
                && (item.as_skill().is_none() || edit.item().is_same(item))
                && (edit.current || edit.outcome() == EditOutcome::Pending)
        };
        let near = self.ledger.near(item).into_iter();
        near.filter(is_source).map(|edit| edit.edit_id.clone()).collect()
    }

    /// Empty unless something was applied or is pending. Refusals alone make no changeset.
    pub fn changeset_id(&self) -> &str {
        let counts = self.edits().iter().any(|edit| edit.outcome() != EditOutcome::Refused);
        if counts { &self.changeset.changeset_id } else { "" }
    }

    /// Decides a model's proposal, and gives the edit that it became.
    pub fn propose(&mut self, mut candidate: Candidate) -> EditRecord {
        if let Some(item) = candidate.proposal.as_mut().and_then(|proposal| proposal.item.as_mut())
        {
            self.bound_pin(item);
        }
        let Decision { reason, detail, confirms, is_erased } =
            decide(&candidate, &self.ledger, &self.changeset.session_id);
        let Candidate { proposal, mut citations, .. } = candidate;
        let proposal = proposal.unwrap_or_default();
        let (action, mut item) = (proposal.action(), proposal.item.unwrap_or_default());
        if outcome(reason) == EditOutcome::Refused {
            item = if is_erased { blank(&item) } else { gist_of(&item) };
            self.corroborate(confirms, std::mem::take(&mut citations));
        } else if let Some(last) = self
            .edits()
            .last()
            .filter(|last| last.outcome() == EditOutcome::Pending && last.action() == action)
        {
            // The model was told to say it again in the user's words, or has added to a new skill that waits.
            let is_same_kind = last.item().as_skill().is_some() == item.as_skill().is_some();
            let is_reworded = is_same_kind
                && last.reason() == EditReason::Unsupported
                && reason == EditReason::Supported
                && last.citations == citations;
            if is_reworded || action == EditAction::Add && last.item().is_same(&item) {
                self.ledger.edits.pop();
            }
        }
        self.record(EditRecord { reason: reason.into(), detail, citations, ..edit(action, item) })
    }

    /// A client's own edit, which no rule holds back.
    pub fn write(&mut self, action: EditAction, item: Item) -> EditRecord {
        self.record(EditRecord { reason: EditReason::ByUser.into(), ..edit(action, item) })
    }

    /// Erases an item with all of its edits, in place of any other change.
    pub fn erase(&mut self, item: &Item) {
        self.erased = Some(item.clone());
    }

    /// `None` if there is nothing to write. It is guarded by the items that it writes, and by no other.
    pub fn into_change(mut self) -> Option<KnowledgeChange> {
        let is_written = |edit: &&EditRecord| {
            edit.changeset_id == self.changeset.changeset_id
                && edit.outcome() != EditOutcome::Refused
                || self.rulings.contains_key(&edit.edit_id)
                || self.corroborations.iter().any(|more| more.edit_id == edit.edit_id)
        };
        let written = self.ledger.edits.iter().filter(is_written).map(EditRecord::item);
        let guards: BTreeMap<_, _> =
            written.chain(&self.erased).map(|item| self.ledger.guard(item)).collect();
        let (has_changeset, first_new) = (!self.changeset_id().is_empty(), self.first_new());
        (!guards.is_empty()).then(|| KnowledgeChange {
            guards,
            edits: if has_changeset { self.ledger.edits.split_off(first_new) } else { Vec::new() },
            changeset: has_changeset.then_some(self.changeset),
            rulings: self.rulings,
            corroborations: self.corroborations,
            erase: self.erased.as_ref().map(Item::key).unwrap_or_default(),
        })
    }

    fn bound_pin(&self, item: &mut Item) {
        let is_pinned =
            |edit: &EditRecord| edit.item().as_memory().is_some_and(|memory| memory.pinned);
        let was_pinned = self.current(item).is_some_and(is_pinned);
        let pinned =
            self.ledger.pinned + self.edits().iter().filter(|edit| is_pinned(edit)).count() as u64;
        if let Some(Kind::Memory(memory)) = &mut item.kind {
            memory.pinned &=
                was_pinned || pinned < MAX_PINNED && memory.content.len() <= MAX_PINNED_BYTES;
        }
    }

    /// Said again elsewhere, an item no longer rests on one message.
    fn corroborate(&mut self, edit_id: Option<String>, citations: Vec<Citation>) {
        let place =
            self.ledger.edits.iter().position(|edit| Some(&edit.edit_id) == edit_id.as_ref());
        let Some(place) = place else { return };
        let is_stored = place < self.first_new();
        let edit = &mut self.ledger.edits[place];
        for citation in citations {
            let message = |cited: &Citation| {
                cited
                    .evidence
                    .as_ref()
                    .map(|evidence| (evidence.session_id.clone(), cited.position))
            };
            let is_known = edit.citations.iter().any(|known| message(known) == message(&citation));
            if is_known || !(1..MAX_CITATIONS).contains(&edit.citations.len()) {
                continue;
            }
            if is_stored {
                self.corroborations.push(Corroboration {
                    edit_id: edit.edit_id.clone(),
                    citation: Some(citation.clone()),
                });
            }
            edit.citations.push(citation);
        }
    }

    fn record(&mut self, mut edit: EditRecord) -> EditRecord {
        let ChangesetRecord { changeset_id, author, session_id, created_at: now, .. } =
            self.changeset.clone();
        let mut item = edit.item.take().unwrap_or_default();
        let outcome = outcome(edit.reason());
        let before = self.ledger.latest(&item).filter(|_| outcome != EditOutcome::Refused);
        stamp(
            &mut item,
            before.filter(|before| !before.removes()).map(EditRecord::item),
            &edit.citations,
            now,
        );
        let version =
            if outcome == EditOutcome::Applied { self.ledger.next_version(&item) } else { 0 };
        let edit = EditRecord {
            edit_id: new_id(),
            changeset_id,
            author,
            session_id,
            before_edit_id: before.map(|before| before.edit_id.clone()).unwrap_or_default(),
            ruling: Some(Ruling { outcome: outcome.into(), version, ruled_at: now }),
            item: Some(item),
            ..edit
        };
        self.ledger.push(edit.clone());
        self.ledger.settle(edit.item());
        edit
    }
}

fn edit(action: EditAction, item: Item) -> EditRecord {
    let item = match (action, item.as_skill()) {
        (EditAction::Remove, Some(skill)) => Item::skill_named(&skill.name),
        (EditAction::Remove, None) => Item::memory_named(item.name()),
        _ => item,
    };
    EditRecord { action: action.into(), item: Some(item), ..EditRecord::default() }
}

/// Sets an item's times, and a memory's target if it names none.
fn stamp(item: &mut Item, before: Option<&Item>, citations: &[Citation], now: i64) {
    let now = Some(timestamp(now));
    match &mut item.kind {
        Some(Kind::Memory(memory)) => {
            let before = before.and_then(Item::as_memory);
            (memory.created_at, memory.updated_at) =
                (before.map_or(now, |before| before.created_at), now);
            let unchanged = before
                .filter(|before| before.content == memory.content)
                .and_then(|before| before.said_at);
            memory.said_at =
                unchanged.or(said_at(citations).map(|(said_at, _)| timestamp(said_at))).or(now);
            if memory.target() == MemoryTarget::Unspecified {
                memory.set_target(before.map_or(MemoryTarget::User, |before| before.target()));
            }
        }
        Some(Kind::Skill(skill)) => {
            let before = before.and_then(Item::as_skill);
            (skill.created_at, skill.updated_at) =
                (before.map_or(now, |before| before.created_at), now);
        }
        None => {}
    }
}

/// What is kept of a refused item: enough to see what it was.
fn gist_of(item: &Item) -> Item {
    let (name, gist) = (preview(item.name(), 80), preview(item.gist(), 300));
    match item.as_skill() {
        Some(_) => Skill { name, description: gist, ..Skill::default() }.into(),
        None => Memory { memory_id: name, content: gist, ..Memory::default() }.into(),
    }
}

/// An item of the same kind, with nothing in it.
pub(super) fn blank(item: &Item) -> Item {
    if item.as_skill().is_some() { Item::skill_named("") } else { Item::memory_named("") }
}
