//! A change to a profile's knowledge in the making: each edit is made on what the last one left. Pure.

use std::collections::BTreeMap;

use afterword_kit::{new_id, text::preview, timestamp};
use afterword_proto::{
    internal::v1::{
        Candidate, ChangesetRecord, Citation, Corroboration, EditRecord, Item, KnowledgeChange,
        Ruling, item::Kind,
    },
    v1::{Author, EditAction, EditOutcome, EditReason, Memory, MemoryTarget, Opinion, Skill},
};

use super::{
    decide::{Decision, decide},
    ledger::{Ledger, said_at},
    opinion::consequences,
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
    /// How many of the ledger's edits, at its end, are its own.
    made: usize,
    /// The stored edit that its first takes the place of.
    pub(super) reopened: Option<EditRecord>,
    pub(super) rulings: BTreeMap<String, Ruling>,
    corroborations: Vec<Corroboration>,
    erased: Option<Item>,
    pub(super) is_imported: bool,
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
            made: 0,
            reopened: None,
            rulings: BTreeMap::new(),
            corroborations: Vec::new(),
            erased: None,
            is_imported: false,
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
        self.ledger.edits.len() - self.made
    }

    /// Those that came after one of its own.
    pub fn edits_after(&self, edit: &EditRecord) -> &[EditRecord] {
        self.edits().rsplit(|other| other.edit_id == edit.edit_id).next().unwrap_or_default()
    }

    pub(super) fn push(&mut self, edit: EditRecord) -> EditRecord {
        self.made += 1;
        self.ledger.push(edit.clone());
        self.ledger.settle(edit.item());
        edit
    }

    /// Takes back its last edit, which must not have been applied.
    pub(super) fn pop(&mut self) {
        self.made -= 1;
        self.ledger.edits.pop();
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

    /// Decides a model's proposal and what follows from it, and gives the edit that it became.
    pub fn propose(&mut self, candidate: Candidate) -> EditRecord {
        let following = consequences(&candidate, &self.ledger);
        let edit = self.decide(candidate);
        if edit.reason() == EditReason::Supported {
            self.confirm(edit.item());
        }
        // What has ended since has still outdated what came before it.
        let held_once =
            (edit.outcome(), edit.opinion()) == (EditOutcome::Pending, Opinion::EndedSince);
        if held_once
            || matches!(edit.reason(), EditReason::Supported | EditReason::ApprovalRequired)
        {
            following.into_iter().for_each(|candidate| drop(self.decide(candidate)));
        }
        edit
    }

    fn decide(&mut self, mut candidate: Candidate) -> EditRecord {
        if let Some(item) = candidate.proposal.as_mut().and_then(|proposal| proposal.item.as_mut())
        {
            self.bound_pin(item);
        }
        let Decision { reason, detail, repeats, is_erased } =
            decide(&candidate, &self.ledger, &self.changeset.session_id);
        let confirms = repeats.filter(|_| candidate.doubt() == EditReason::Unspecified);
        let opinion = candidate.opinion();
        let Candidate { proposal, mut citations, .. } = candidate;
        let proposal = proposal.unwrap_or_default();
        let (action, mut item) = (proposal.action(), proposal.item.unwrap_or_default());
        if outcome(reason) == EditOutcome::Refused {
            item = if is_erased { blank(&item) } else { gist_of(&item) };
            self.corroborate(confirms, std::mem::take(&mut citations));
        } else if action == EditAction::Add
            && self.edits().last().is_some_and(|last| {
                (last.outcome(), last.action()) == (EditOutcome::Pending, action)
                    && last.item().is_same(&item)
            })
        {
            // The model has added to a new skill that waits.
            self.pop();
        }
        // Where nothing has said why a memory goes, the more discreet reason is assumed.
        let forgets = match opinion {
            _ if outcome(reason) == EditOutcome::Refused || item.as_memory().is_none() => false,
            Opinion::Unspecified => action == EditAction::Remove,
            opinion => opinion == Opinion::AskedToForget,
        };
        let (reason, opinion) = (reason.into(), opinion.into());
        self.record(EditRecord {
            reason,
            detail,
            citations,
            opinion,
            forgets,
            ..edit(action, item)
        })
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
        let is_ruled_on = |edit: &&EditRecord| {
            self.rulings.contains_key(&edit.edit_id)
                || self.corroborations.iter().any(|more| more.edit_id == edit.edit_id)
        };
        let made = self.edits().iter().filter(|edit| edit.outcome() != EditOutcome::Refused);
        let written =
            made.chain(self.ledger.edits.iter().filter(is_ruled_on)).chain(&self.reopened);
        let guards: BTreeMap<_, _> = (written.map(EditRecord::item).chain(&self.erased))
            .map(|item| self.ledger.guard(item))
            .collect();
        let has_edits = self.reopened.is_some() || !self.changeset_id().is_empty();
        let first_new = self.first_new();
        (!guards.is_empty()).then(|| KnowledgeChange {
            erasures: Default::default(),
            guards,
            edits: if has_edits { self.ledger.edits.split_off(first_new) } else { Vec::new() },
            changeset: (has_edits && self.reopened.is_none()).then_some(self.changeset),
            checked_edit_id: self.reopened.map(|edit| edit.edit_id).unwrap_or_default(),
            rulings: self.rulings,
            corroborations: self.corroborations,
            is_imported: self.is_imported,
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
        let edit = &self.ledger.edits[place];
        // The evidence has to outlast a revert of the curation.
        if edit.keeps_the_words() {
            self.corroborate(Some(edit.before_edit_id.clone()), citations.clone());
        }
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
        let ChangesetRecord { author, session_id, created_at: now, .. } = self.changeset.clone();
        let mut item = edit.item.take().unwrap_or_default();
        let is_refused = outcome(edit.reason()) == EditOutcome::Refused;
        let old = self.current(&item).filter(|_| !is_refused).map(EditRecord::item);
        if edit.leaves_a_remainder() {
            item = remainder(item, old, now);
        } else {
            stamp(&mut item, old, &edit.citations, now);
        }
        self.enter(EditRecord { author, session_id, item: Some(item), ..edit })
    }

    /// Gives an edit its place in its item's history.
    pub(super) fn enter(&mut self, edit: EditRecord) -> EditRecord {
        let (outcome, ruled_at) = (outcome(edit.reason()), self.changeset.created_at);
        let before = self.ledger.latest(edit.item()).filter(|_| outcome != EditOutcome::Refused);
        let reopened = self.reopened.as_ref().filter(|_| self.made == 0);
        let version =
            if outcome == EditOutcome::Applied { self.ledger.next_version(edit.item()) } else { 0 };
        self.push(EditRecord {
            edit_id: reopened.map_or_else(new_id, |edit| edit.edit_id.clone()),
            changeset_id: self.changeset.changeset_id.clone(),
            before_edit_id: before.map(|before| before.edit_id.clone()).unwrap_or_default(),
            ruling: Some(Ruling { outcome: outcome.into(), version, ruled_at }),
            ..edit
        })
    }
}

/// What is left of a memory that has lost a fact. The rest was said when it was said, and keeps its place.
fn remainder(item: Item, old: Option<&Item>, now: i64) -> Item {
    let Some(old) = old.and_then(Item::as_memory) else { return item };
    let (content, updated_at) = (item.gist().to_owned(), Some(timestamp(now)));
    Memory { content, updated_at, ..old.clone() }.into()
}

pub(super) fn edit(action: EditAction, item: Item) -> EditRecord {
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
            let cited = said_at(citations).map(|(said_at, _)| timestamp(said_at));
            memory.said_at = unchanged.or(cited).or(memory.said_at).or(now);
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
