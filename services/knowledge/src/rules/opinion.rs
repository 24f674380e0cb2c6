//! What a second opinion does to a proposal, and to the memories that the proposal outdates. Pure.
//!
//! It can hold a proposal back, and lift no doubt but its own absence. Nothing that it says removes a memory which is newer
//! than the quote, and what it leaves of one must be made of that memory's words.

use std::collections::BTreeSet;

use afterword_kit::new_id;
use afterword_proto::{
    internal::v1::{
        Bearing, Brief, Candidate, Comparison, EditRecord, Item, Proposal, Relation, SecondOpinion,
        item::Kind,
    },
    v1::{EditAction, EditReason, Memory, Opinion},
};

use super::{
    ledger::{Ledger, last_said, said_at},
    reasons::bears_out,
};
use crate::{index::fingerprint, words::words};

/// Takes in the answer to a candidate's brief. Without an answer it stays unchecked.
pub fn heed(mut candidate: Candidate, brief: &Brief, answer: SecondOpinion) -> Candidate {
    let opinion = answer.opinion();
    if opinion == Opinion::Unspecified {
        return candidate;
    }
    candidate.set_opinion(opinion);
    let doubt = if bears_out(opinion) { EditReason::Unspecified } else { EditReason::Unsupported };
    candidate.set_doubt(doubt);
    for (neighbour, comparison) in brief.neighbours.iter().zip(answer.neighbours) {
        let relation = comparison.relation();
        if relation == Relation::Repeats
            || relation != Relation::Unspecified && neighbour.may_be_outdated
        {
            candidate.bearings.push(bearing(&neighbour.item_key, &neighbour.text, comparison));
        }
    }
    if bears_out(opinion) && !brief.is_skill && brief.action() != EditAction::Add {
        spare_what_holds(&mut candidate, brief, answer.old.unwrap_or_default());
    }
    candidate
}

pub(super) fn bearing(item_key: &str, text: &str, mut comparison: Comparison) -> Bearing {
    if !stances(&comparison.remainder).is_subset(&stances(text)) {
        comparison = Comparison { relation: Relation::MayOutdate.into(), ..Comparison::default() };
    }
    let (item_key, fingerprint) = (item_key.to_owned(), fingerprint(text));
    Bearing { item_key, fingerprint, comparison: Some(comparison) }
}

/// A text's roots, each with whether it is denied.
pub(super) fn stances(text: &str) -> BTreeSet<(String, bool)> {
    words(text).iter().map(|word| (word.root().to_owned(), word.denied)).collect()
}

/// A replacement or a removal takes a memory's every fact. Where some may still hold, it becomes a smaller change.
fn spare_what_holds(candidate: &mut Candidate, brief: &Brief, old: Comparison) {
    let Some(proposal) = &mut candidate.proposal else { return };
    let Some(item) = &mut proposal.item else { return };
    let mut old = bearing(&item.key(), &brief.old, old);
    let comparison = old.comparison.get_or_insert_default();
    let is_sure = comparison.relation() == Relation::Outdates;
    if is_sure && comparison.remainder.is_empty() {
        return;
    }
    let Some(Kind::Memory(memory)) = &mut item.kind else { return };
    match brief.action() {
        EditAction::Remove if is_sure => {
            memory.content = std::mem::take(&mut comparison.remainder);
            proposal.set_action(EditAction::Replace);
        }
        EditAction::Remove => candidate.set_doubt(EditReason::Shrinks),
        _ => {
            memory.memory_id = new_id();
            (proposal.action, proposal.base_version) = (EditAction::Add.into(), 0);
            if !is_sure {
                comparison.set_relation(Relation::MayOutdate);
            }
            candidate.bearings.push(old);
        }
    }
}

/// How a candidate was found to bear on an item, in the words that this edit gave it.
pub(super) fn bearing_on<'a>(
    candidate: &'a Candidate,
    edit: &EditRecord,
) -> Option<&'a Comparison> {
    let item = edit.item();
    let is_on = |bearing: &&Bearing| {
        item.has_key(&bearing.item_key) && bearing.fingerprint == fingerprint(item.gist())
    };
    candidate.bearings.iter().find(is_on)?.comparison.as_ref()
}

/// The memories that stand, and that cannot or may not stand beside the candidate.
pub(super) fn rivals<'a>(
    candidate: &'a Candidate,
    ledger: &'a Ledger,
) -> impl Iterator<Item = (&'a EditRecord, &'a Comparison)> {
    candidate.bearings.iter().filter_map(|bearing| {
        let rival = ledger.current_at(&bearing.item_key)?;
        let comparison = bearing_on(candidate, rival)?;
        (comparison.relation() != Relation::Repeats).then_some((rival, comparison))
    })
}

/// What becomes of the older ones among those. Each rests on the candidate's evidence, so an undo brings it back.
pub(super) fn consequences(candidate: &Candidate, ledger: &Ledger) -> Vec<Candidate> {
    let said = said_at(&candidate.citations);
    let older = rivals(candidate, ledger).filter(|(rival, _)| last_said(rival) < said);
    let outdate = |(rival, comparison): (&EditRecord, &Comparison)| {
        let content = comparison.remainder.clone();
        let action = if content.is_empty() { EditAction::Remove } else { EditAction::Replace };
        let item = Item::from(Memory { content, ..rival.item().as_memory()?.clone() });
        let (doubt, opinion, detail) = match comparison.relation() {
            Relation::Outdates => (EditReason::Unspecified, Opinion::NoLongerTrue, ""),
            _ => (EditReason::Unsupported, Opinion::Unclear, "a newer memory may outdate it"),
        };
        let proposal = Proposal {
            action: action.into(),
            item: Some(item),
            base_version: rival.version(),
            ..Proposal::default()
        };
        Some(Candidate {
            proposal: Some(proposal),
            citations: candidate.citations.clone(),
            doubt: doubt.into(),
            detail: detail.to_owned(),
            opinion: opinion.into(),
            bearings: Vec::new(),
        })
    };
    older.filter_map(outdate).collect()
}
