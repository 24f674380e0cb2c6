//! The edits that a curation makes. Pure.
//!
//! None brings in a word that a memory did not have, and each rests on the edits that it was made from, so whatever takes
//! those back takes it back too. A chore's edits are applied together, or all wait.

use afterword_kit::{micros, new_id, timestamp};
use afterword_proto::{
    handle,
    internal::v1::{Bearing, EditRecord, Item, Relation, Tidying},
    v1::{Author, Chore, EditAction, EditOutcome, EditReason, Memory, Opinion, Role},
};

use super::{Draft, draft, ledger::last_said, quote::same_words};
use crate::index::fingerprint;

/// In a script without spaces, a longer difference is more than a word.
const WORD_BYTES: usize = 18;

struct Plan<'a> {
    /// The items that it changes, as they are.
    changed: Vec<&'a EditRecord>,
    edits: Vec<EditRecord>,
    why: String,
    /// Why it would wait, whoever wrote those.
    doubt: Option<EditReason>,
}

impl Draft {
    /// Gives whether it came to anything.
    pub(super) fn tidy(&mut self, tidying: &Tidying) -> bool {
        let Some(Plan { changed, edits, why, doubt }) = self.plan(tidying) else { return false };
        if edits.iter().any(|edit| self.was_asked(edit, tidying.chore())) {
            return false;
        }
        let is_own = changed.iter().any(|edit| self.is_protected(edit));
        let needs_approval = self.ledger.require_learning_approval;
        let reason = (is_own.then_some(EditReason::UsersOwn).or(doubt))
            .or(needs_approval.then_some(EditReason::ApprovalRequired))
            .unwrap_or(EditReason::Curated);
        for edit in edits {
            let (reason, chore, detail) = (reason.into(), tidying.chore, why.clone());
            self.enter(EditRecord { reason, chore, detail, ..edit });
        }
        true
    }

    /// The edit that an item is, if it still says what was seen and is not about to change.
    fn as_seen(&self, seen: Option<&Bearing>) -> Option<&EditRecord> {
        let seen = seen?;
        let current = self.ledger.current_at(&seen.item_key)?;
        let is_same = fingerprint(current.item().gist()) == seen.fingerprint;
        (is_same && !self.may_yet_change(current)).then_some(current)
    }

    /// Whether an approval or a redo may yet change its words. A curation's version would be in the way of that.
    pub(super) fn may_yet_change(&self, current: &EditRecord) -> bool {
        self.ledger.of(current.item()).any(|edit| match edit.outcome() {
            EditOutcome::Pending => {
                edit.chore() != Chore::When && edit.before_edit_id == current.edit_id
            }
            EditOutcome::Withdrawn => edit.version() > current.version(),
            _ => false,
        })
    }

    /// Whether the user has been asked this before. What they have brought back or refused to lose, a curation leaves.
    pub(super) fn was_asked(&self, edit: &EditRecord, chore: Chore) -> bool {
        let takes_away = |edit: &EditRecord| edit.removes() || edit.leaves_a_remainder();
        self.ledger.of(edit.item()).any(|earlier| match earlier.outcome() {
            EditOutcome::Applied | EditOutcome::Withdrawn => false,
            _ if chore == Chore::When => earlier.chore() == Chore::When,
            EditOutcome::Pending => false,
            // To want a memory whole, or beside its like, is not to say that it is still true.
            _ if matches!(earlier.chore(), Chore::Split | Chore::Merge)
                && earlier.chore() != chore =>
            {
                false
            }
            _ => takes_away(edit) && takes_away(earlier),
        })
    }

    fn is_protected(&self, edit: &EditRecord) -> bool {
        self.ledger.is_users_own(edit.item())
            || edit.item().as_memory().is_some_and(|memory| memory.pinned)
    }

    fn plan(&self, tidying: &Tidying) -> Option<Plan<'_>> {
        let on = self.as_seen(tidying.on.as_ref())?;
        let plan =
            |edits, why: &str| Plan { changed: vec![on], edits, why: why.into(), doubt: None };
        Some(match tidying.chore() {
            Chore::Merge => self.merge(on, self.as_seen(tidying.by.as_ref())?)?,
            Chore::Supersede => self.supersede(on, self.as_seen(tidying.by.as_ref())?, tidying)?,
            Chore::Split => {
                let whole = self.touched(on)?;
                // A part has no history to show that the user wrote some of it.
                let author = match on.author() {
                    Author::Agent if self.ledger.is_users_own(on.item()) => Author::User.into(),
                    _ => on.author,
                };
                let parts =
                    tidying.parts.iter().cloned().map(|Memory { content, when, .. }| {
                        let part = Memory { memory_id: new_id(), content, when, ..whole.clone() };
                        EditRecord {
                            author,
                            opinion: on.opinion,
                            ..heir(EditAction::Add, part.into(), on)
                        }
                    });
                plan(parts.chain([removal(on)]).collect(), "one memory had several facts")
            }
            Chore::Retire if on.item().as_memory().is_some() => {
                // Said again since, it is of another day.
                last_said(on).filter(|(said_at, _)| *said_at < tidying.ends_at)?;
                let doubt = tidying.may_be_wanted.then_some(EditReason::Shrinks);
                Plan { doubt, ..plan(vec![removal(on)], "its day has passed") }
            }
            Chore::Retire => {
                // One that the user taught may be for a job that comes once a year.
                let was_taught = on.evidence().iter().any(|said| said.role() == Role::User);
                let doubt = (was_taught || tidying.may_be_wanted).then_some(EditReason::Shrinks);
                Plan { doubt, ..plan(vec![removal(on)], "the agent has not used it for long") }
            }
            Chore::When => {
                let memory = self.touched(on).filter(|memory| memory.when.is_empty())?;
                let memory = Memory { when: tidying.parts.first()?.when.clone(), ..memory };
                plan(vec![revision(on, memory)], "it had no words on when it matters")
            }
            Chore::Unspecified => return None,
        })
    }

    fn merge<'a>(&'a self, older: &'a EditRecord, newer: &'a EditRecord) -> Option<Plan<'a>> {
        // Their evidence is for what they have lost.
        if older.leaves_a_remainder() || newer.leaves_a_remainder() {
            return None;
        }
        // One without evidence outlasts any conversation, and so must what is left of the two.
        let claim = |edit: &EditRecord| (self.is_protected(edit), edit.citations.is_empty());
        let (kept, gone) =
            if claim(newer) > claim(older) { (newer, older) } else { (older, newer) };
        let (mut memory, other) = (self.touched(kept)?, gone.item().as_memory()?);
        memory.pinned |= other.pinned;
        if let Some(when) = self.when_that_waits(kept) {
            when.clone_into(&mut memory.when);
        }
        memory.said_at =
            memory.said_at.into_iter().chain(other.said_at).max_by_key(|at| micros(*at));
        let mut merged = revision(kept, memory);
        merged.source_edit_ids.push(gone.edit_id.clone());
        merged.citations.extend(gone.citations.iter().cloned());
        let [one, another] = [kept, gone].map(|edit| handle(edit.item().name()));
        Some(Plan {
            changed: vec![kept, gone],
            edits: vec![merged, removal(gone)],
            why: format!(
                "memories {one} and {another} say the same, and the first has the evidence of both"
            ),
            doubt: differ_in_one_word(kept.item().gist(), gone.item().gist())
                .then_some(EditReason::Shrinks),
        })
    }

    fn when_that_waits(&self, current: &EditRecord) -> Option<&str> {
        let waits = |edit: &&EditRecord| {
            (edit.chore(), edit.outcome()) == (Chore::When, EditOutcome::Pending)
        };
        Some(&self.ledger.of(current.item()).find(waits)?.item().as_memory()?.when)
    }

    /// It rests on the newer memory, so that undoing that brings the older back.
    fn supersede<'a>(
        &self,
        older: &'a EditRecord,
        newer: &EditRecord,
        tidying: &Tidying,
    ) -> Option<Plan<'a>> {
        let comparison = tidying.on.as_ref()?.comparison.as_ref()?;
        if last_said(older) >= last_said(newer) {
            return None;
        }
        let content = comparison.remainder.clone();
        let action = if content.is_empty() { EditAction::Remove } else { EditAction::Replace };
        let is_sure = comparison.relation() == Relation::Outdates;
        let edit = EditRecord {
            author: older.author,
            session_id: older.session_id.clone(),
            opinion: if is_sure { Opinion::NoLongerTrue } else { Opinion::Unclear }.into(),
            ..heir(action, Memory { content, ..self.touched(older)? }.into(), newer)
        };
        let verb = if is_sure { "outdates" } else { "may outdate" };
        Some(Plan {
            changed: vec![older],
            edits: vec![edit],
            why: format!("the newer memory {} {verb} it", handle(newer.item().name())),
            doubt: (!is_sure).then_some(EditReason::Unsupported),
        })
    }

    fn touched(&self, edit: &EditRecord) -> Option<Memory> {
        let updated_at = Some(timestamp(self.changeset.created_at));
        Some(Memory { updated_at, ..edit.item().as_memory()?.clone() })
    }
}

/// Whether one word or symbol is all that tells two texts apart. A small model overlooks that, and it is often the point.
fn differ_in_one_word(one: &str, other: &str) -> bool {
    fn shared(pairs: impl Iterator<Item = (char, char)>) -> usize {
        pairs.take_while(|(a, b)| a == b).map(|(a, _)| a.len_utf8()).sum()
    }
    let start = shared(one.chars().zip(other.chars()));
    let [a, b] = [one, other].map(|text| text[start..].trim_end_matches(['.', '。']));
    let end = shared(a.chars().rev().zip(b.chars().rev()));
    let is_word = |rest: &str| {
        let middle = rest[..rest.len() - end].trim();
        middle.len() <= WORD_BYTES && !middle.contains(' ')
    };
    is_word(a) && is_word(b) && !same_words(one, other)
}

/// An edit that rests on another, and is as much the user's own.
fn heir(action: EditAction, item: Item, source: &EditRecord) -> EditRecord {
    EditRecord {
        author: source.author,
        session_id: source.session_id.clone(),
        citations: source.citations.clone(),
        source_edit_ids: vec![source.edit_id.clone()],
        ..draft::edit(action, item)
    }
}

pub(super) fn removal(current: &EditRecord) -> EditRecord {
    heir(EditAction::Remove, current.item().clone(), current)
}

/// With the same words.
fn revision(current: &EditRecord, memory: Memory) -> EditRecord {
    EditRecord { opinion: current.opinion, ..heir(EditAction::Replace, memory.into(), current) }
}
