//! What a curation shows a model of each memory, and which chores follow from the answer. Pure.

use std::collections::BTreeSet;

use afterword_kit::micros;
use afterword_proto::{
    internal::v1::{
        Assessment, Bearing, Comparison, EditRecord, Findings, Inspection, Item, Relation, Tidying,
        inspection::Pair,
    },
    v1::{Chore, Memory},
};
use jiff::{Timestamp, civil::Date, tz::TimeZone};

use super::{
    Draft,
    chores::removal,
    claim::check_form,
    findings::MAX_KEPT,
    fit_when,
    ledger::last_said,
    opinion::{bearing, stances},
};
use crate::index::fingerprint;

const NEIGHBOURS: usize = 3;
/// A memory with more facts than this is not taken apart.
pub const MAX_PARTS: usize = 6;
/// Of the retirements that are not due yet, the soonest.
const MAX_LATER: usize = 256;
const DAY: i64 = 86_400_000_000;
/// People still speak of an appointment for a while. It also makes the time zone no matter.
const DAYS_OF_GRACE: i64 = 7;

/// An inspection, with the items that its texts are of.
pub struct Sitting {
    pub inspection: Inspection,
    subject: Bearing,
    said_at: i64,
    /// The older first.
    pairs: Vec<[Bearing; 2]>,
}

impl Draft {
    /// Whether one changeset should have no more.
    pub fn is_full(&self) -> bool {
        self.edits().len() >= MAX_KEPT
    }

    /// `None` if the memory is to be left alone. `nearest` are keys, and the ledger has to know them.
    pub fn inspect(&self, item_key: &str, nearest: &[String]) -> Option<Sitting> {
        let subject = self.ledger.current_at(item_key).filter(|edit| self.is_uninspected(edit))?;
        let memory = subject.item().as_memory()?;
        let place = |edit: &EditRecord| {
            let (item_key, revision) = self.ledger.guard(edit.item());
            (revision, item_key)
        };
        // Each pair is looked at once, when the later of the two has its turn.
        let is_neighbour = |edit: &&EditRecord| {
            let is_beside =
                |other: &Memory| (&other.project, other.target) == (&memory.project, memory.target);
            (place(edit) < place(subject) || edit.chore() == Chore::When)
                && !self.may_yet_change(edit)
                && edit.item().as_memory().is_some_and(is_beside)
        };
        let neighbours = nearest.iter().filter_map(|key| self.ledger.current_at(key));
        let by_age = |other| match last_said(other) <= last_said(subject) {
            true => [other, subject],
            false => [subject, other],
        };
        let pairs = Vec::from_iter(neighbours.filter(is_neighbour).take(NEIGHBOURS).map(by_age));
        let show = |[older, newer]: &[&EditRecord; 2]| Pair {
            older: older.item().gist().to_owned(),
            newer: newer.item().gist().to_owned(),
            may_outdate: last_said(older) < last_said(newer),
        };
        let said_at = last_said(subject).map(|(at, _)| at).or(memory.updated_at.map(micros))?;
        let inspection = Inspection {
            text: memory.content.clone(),
            said_on: Timestamp::from_microsecond(said_at).ok()?.strftime("%A %F").to_string(),
            may_split: !self.was_asked(&removal(subject), Chore::Split),
            wants_when: memory.when.is_empty()
                && !memory.pinned
                && !self.was_asked(subject, Chore::When),
            pairs: pairs.iter().map(show).collect(),
        };
        let pairs = pairs.into_iter().map(|pair| pair.map(seen)).collect();
        Some(Sitting { inspection, subject: seen(subject), said_at, pairs })
    }

    /// A `when` is the last thing that an inspection gives.
    fn is_uninspected(&self, edit: &EditRecord) -> bool {
        edit.chore() != Chore::When && !self.may_yet_change(edit)
    }

    /// Does the chores that follow from the model's answer, and keeps them in the findings.
    pub fn assess(&mut self, findings: &mut Findings, sitting: Sitting, answer: Assessment) {
        let Sitting { inspection, subject, said_at, pairs } = sitting;
        findings.inspected += 1;
        let later = &mut findings.curated.get_or_insert_default().later;
        later.retain(|due| due.on.as_ref().is_some_and(|on| on.item_key != subject.item_key));
        let chore = |chore: Chore| Tidying {
            chore: chore.into(),
            on: Some(subject.clone()),
            ..Tidying::default()
        };
        if let Some(parts) = parts_of(&inspection.text, answer.parts) {
            return self.keep(findings, Tidying { parts, ..chore(Chore::Split) });
        }
        if let Some(ends_at) = ends_at(&answer.last_day, said_at) {
            let retirement =
                Tidying { ends_at, may_be_wanted: !answer.is_one_fact, ..chore(Chore::Retire) };
            if self.is_due(&retirement) {
                return self.keep(findings, retirement);
            }
            later.insert(later.partition_point(|other| other.ends_at <= ends_at), retirement);
            later.truncate(MAX_LATER);
        }
        let mut has_outdated = false;
        for (([older, newer], shown), mut found) in
            pairs.into_iter().zip(inspection.pairs).zip(answer.pairs)
        {
            let chore = match found.relation() {
                Relation::Repeats => Chore::Merge,
                Relation::Outdates | Relation::MayOutdate if shown.may_outdate => Chore::Supersede,
                _ => continue,
            };
            // A fact seldom outdates more than one other.
            if chore == Chore::Supersede && std::mem::replace(&mut has_outdated, true) {
                found = Comparison { relation: Relation::MayOutdate.into(), ..found };
            }
            let (on, by) = (Some(bearing(&older.item_key, &shown.older, found)), Some(newer));
            self.keep(findings, Tidying { chore: chore.into(), on, by, ..Tidying::default() });
        }
        let when = Memory { when: fit_when(&answer.when), ..Memory::default() };
        if inspection.wants_when && !when.when.is_empty() {
            self.keep(findings, Tidying { parts: vec![when], ..chore(Chore::When) });
        }
    }

    fn is_due(&self, retirement: &Tidying) -> bool {
        retirement.ends_at + DAYS_OF_GRACE * DAY <= self.changeset.created_at
    }

    fn keep(&mut self, findings: &mut Findings, tidying: Tidying) {
        if self.tidy(&tidying) {
            findings.tidyings.push(tidying);
        }
    }

    /// Adds to the findings what time alone has made due. `skills` come with their use. The findings have then to be replayed.
    pub fn retire(&self, findings: &mut Findings, skills: &[EditRecord], unused_before: i64) {
        let later = &mut findings.curated.get_or_insert_default().later;
        let due = later.partition_point(|retirement| self.is_due(retirement));
        findings.tidyings.extend(later.drain(..due));
        let unused = skills.iter().filter_map(|edit| {
            let skill = edit.item().as_skill()?;
            let last = skill.updated_at.into_iter().chain(skill.last_used_at).map(micros).max()?;
            (last < unused_before).then(|| Tidying {
                chore: Chore::Retire.into(),
                on: Some(seen(edit)),
                may_be_wanted: skill.use_count > 0,
                ..Tidying::default()
            })
        });
        findings.tidyings.extend(unused);
    }
}

fn seen(edit: &EditRecord) -> Bearing {
    let item = edit.item();
    Bearing { item_key: item.key(), fingerprint: fingerprint(item.gist()), comparison: None }
}

/// Whether the parts are shorter, differ, and together have the memory's words and no others, each as it was denied or not.
pub fn is_split(text: &str, parts: &[impl AsRef<str>]) -> bool {
    let whole = stances(text);
    let each: BTreeSet<_> = parts.iter().map(|part| stances(part.as_ref())).collect();
    (2..=MAX_PARTS).contains(&parts.len())
        && each.len() == parts.len()
        && each.iter().all(|part| !part.is_empty() && *part != whole)
        && BTreeSet::from_iter(each.into_iter().flatten()) == whole
}

fn parts_of(text: &str, parts: Vec<Memory>) -> Option<Vec<Memory>> {
    let is_split = is_split(text, &Vec::from_iter(parts.iter().map(|part| &part.content)));
    let fit = |part: Memory| {
        let (content, when) = (part.content.trim().to_owned(), fit_when(&part.when));
        let part = Memory { content, when, ..Memory::default() };
        check_form(&Item::from(part.clone()), &part.content).ok().map(|()| part)
    };
    is_split.then(|| parts.into_iter().map(fit).collect())?
}

/// What was already past when it was said is a record of it, and is never due.
fn ends_at(last_day: &str, said_at: i64) -> Option<i64> {
    let day = last_day.parse::<Date>().ok()?;
    let ends_at = TimeZone::UTC.to_timestamp(day.into()).ok()?.as_microsecond() + DAY;
    (ends_at > said_at).then_some(ends_at)
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, test_runner::RngSeed};

    use super::*;

    #[test]
    fn a_split_that_drops_a_denial_is_none() {
        let text = "Does not eat meat or fish.";
        assert!(is_split(text, &["Does not eat meat.", "Does not eat fish."]));
        assert!(!is_split(text, &["Does not eat meat.", "Eats fish."]));
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn a_split_loses_no_word_and_adds_none(
            parts in prop::collection::vec("(bees|cello|Graz)( (bees|cello|Graz|Czech))?", 0..5),
        ) {
            let used: BTreeSet<_> = parts.iter().flat_map(|part| part.split(' ')).collect();
            prop_assert!(!is_split("bees cello Graz", &parts) || used == ["bees", "cello", "Graz"].into());
        }

        #[test]
        fn nothing_ends_before_it_was_said(
            day in "(19|20|99)[0-9]{2}-[01][0-9]-[0-3][0-9]|.{0,12}",
            said_at in 0..40_000 * DAY,
        ) {
            prop_assert!(ends_at(&day, said_at).is_none_or(|end| end > said_at));
        }
    }
}
