//! The decision table. Pure: the same candidate on the same knowledge always gets the same reason.
//!
//! The first row that applies wins, and every row that refuses comes before every row that holds.

use afterword_kit::text::preview;
use afterword_proto::{
    internal::v1::{Candidate, Citation, EditRecord, Item, Proposal, Relation},
    v1::{EditAction, EditOutcome, EditReason, Opinion, Skill},
};

use super::{
    claim::{Claim, check_form},
    ledger::{Ledger, as_of, last_said, said_at},
    opinion::{bearing_on, rivals},
    quote::same_words,
    reasons::outcome,
};

/// Below this, rewording alone can halve an item.
const SHRINKS_FROM_BYTES: u64 = 120;

#[derive(Debug, Default, PartialEq, Eq)]
pub(super) struct Decision {
    pub(super) reason: EditReason,
    pub(super) detail: String,
    /// The current edit that says the same, and that this is more evidence for unless it is in doubt.
    pub(super) repeats: Option<String>,
    /// It repeats what the user has erased, so none of its text may be kept.
    pub(super) is_erased: bool,
}

fn because(reason: EditReason, detail: impl Into<String>) -> Option<Decision> {
    Some(Decision { reason, detail: detail.into(), ..Decision::default() })
}

struct Case<'a> {
    candidate: &'a Candidate,
    proposal: &'a Proposal,
    item: &'a Item,
    /// `None` for an addition.
    current: Option<&'a EditRecord>,
    ledger: &'a Ledger,
    /// The edits that it may repeat.
    near: Vec<&'a EditRecord>,
    session_id: &'a str,
}

pub(super) fn decide(candidate: &Candidate, ledger: &Ledger, session_id: &str) -> Decision {
    let (no_proposal, no_item) = (Proposal::default(), Item::default());
    let proposal = candidate.proposal.as_ref().unwrap_or(&no_proposal);
    let item = proposal.item.as_ref().unwrap_or(&no_item);
    let current = ledger.current(item).filter(|_| proposal.action() != EditAction::Add);
    let mut near = ledger.near(item);
    near.extend(ledger.edits.iter().filter(|edit| bearing_on(candidate, edit).is_some()));
    let case = Case { candidate, proposal, item, current, ledger, near, session_id };

    let doubt = |wanted| {
        let is_wanted =
            candidate.doubt() != EditReason::Unspecified && outcome(candidate.doubt()) == wanted;
        because(candidate.doubt(), &candidate.detail).filter(|_| is_wanted)
    };
    let held = doubt(EditOutcome::Pending)
        .filter(|doubt| doubt.reason == EditReason::FromTool)
        .or_else(|| case.users_own())
        .or_else(|| case.shrinks())
        .or_else(|| doubt(EditOutcome::Pending).filter(|_| !case.is_unchecked()))
        .or_else(|| case.stale())
        .or_else(|| doubt(EditOutcome::Pending))
        .or_else(|| {
            because(EditReason::ApprovalRequired, "").filter(|_| ledger.require_learning_approval)
        });
    let is_held = held.as_ref().is_some_and(|held| held.reason != EditReason::Unchecked);
    case.erased()
        .or_else(|| doubt(EditOutcome::Refused))
        .or_else(|| case.not_read())
        .or_else(|| case.malformed())
        .or_else(|| case.duplicate(is_held))
        .or_else(|| case.outdated())
        .or(held)
        .unwrap_or(Decision { reason: EditReason::Supported, ..Decision::default() })
}

impl Case<'_> {
    fn removes(&self) -> bool {
        self.proposal.action() == EditAction::Remove
    }

    fn is_unchecked(&self) -> bool {
        self.candidate.doubt() == EditReason::Unchecked
    }

    fn has_opinion_or_will(&self) -> bool {
        self.is_unchecked() || self.candidate.opinion() != Opinion::Unspecified
    }

    /// It would learn again what was erased after it was said, or it builds on a version that has been erased.
    fn erased(&self) -> Option<Decision> {
        let said = said_at(&self.candidate.citations)?.0;
        let is_base = |edit: &EditRecord| {
            edit.version() == self.proposal.base_version
                || edit.outcome() == EditOutcome::Pending && edit.session_id == self.session_id
        };
        let is_erased = self.ledger.erased_at(self.item).is_some_and(|erased| erased >= said)
            && self.ledger.current(self.item).is_none()
            || self.proposal.base_version > 0 && !self.ledger.of(self.item).any(is_base);
        is_erased.then(|| Decision {
            reason: EditReason::Outdated,
            is_erased,
            ..Decision::default()
        })
    }

    fn malformed(&self) -> Option<Decision> {
        let has_content = |file: &afterword_proto::v1::SkillFile| {
            let mut stored = self
                .ledger
                .of(self.item)
                .filter_map(|edit| edit.item().as_skill())
                .flat_map(|skill| &skill.files);
            file.data.len() as u64 == file.size || stored.any(|known| known.sha256 == file.sha256)
        };
        let fault = match (self.proposal.action(), self.current) {
            (EditAction::Unspecified, _) => "it has no `action`".to_owned(),
            (EditAction::Replace | EditAction::Remove, None) => {
                "there is no such item now".to_owned()
            }
            (EditAction::Remove, _) => return None,
            _ if !self.item.as_skill().iter().flat_map(|skill| &skill.files).all(has_content) => {
                "a file has no content".to_owned()
            }
            (_, current) => {
                let claim = Claim::new(self.proposal, current.map(EditRecord::item));
                check_form(self.item, &claim.text).err()?
            }
        };
        because(EditReason::Malformed, fault)
    }

    fn not_read(&self) -> Option<Decision> {
        let is_unread = self.current.is_some()
            && self.item.as_skill().is_some()
            && self.proposal.base_version == 0;
        because(EditReason::NotRead, "").filter(|_| is_unread)
    }

    /// What could be applied at once is no duplicate of what waits.
    fn duplicate(&self, is_held: bool) -> Option<Decision> {
        let repeats = |edit: &&EditRecord| {
            let counts = edit.current || is_held && edit.outcome() == EditOutcome::Pending;
            let has_the_name = edit.current
                && !edit.removes()
                && self.current.is_none()
                && edit.item().is_same(self.item);
            has_the_name || counts && self.says_what(edit)
        };
        let original = self.near.iter().copied().filter(repeats).max_by_key(|edit| edit.current)?;
        let stands = original.current && self.item.as_memory().is_some();
        let waiting = if original.current { "" } else { "a pending edit to " };
        let kind = if self.item.as_skill().is_some() { "skill" } else { "memory" };
        Some(Decision {
            reason: EditReason::Duplicate,
            detail: format!("{waiting}{kind} {}", preview(original.item().name(), 80)),
            repeats: stands.then(|| original.edit_id.clone()),
            is_erased: false,
        })
    }

    /// Reading an old conversation again must not bring back what has been replaced or taken back since.
    fn outdated(&self) -> Option<Decision> {
        let said = said_at(&self.candidate.citations)?;
        let ended_after = |edit: &EditRecord| match edit.outcome() {
            EditOutcome::Rejected | EditOutcome::Reverted => as_of(edit) >= said,
            EditOutcome::Applied if !edit.current => {
                self.ledger.latest(edit.item()).is_some_and(|later| as_of(later) >= said)
            }
            _ => false,
        };
        // With nobody to say what a quote means, it is taken to mean what it did before.
        let has_its_quote = |edit: &EditRecord| {
            let is_cited = |theirs: &Citation| {
                self.candidate.citations.iter().any(|ours| ours.evidence == theirs.evidence)
            };
            !self.has_opinion_or_will()
                && !edit.item().is_same(self.item)
                && edit.citations.iter().any(is_cited)
        };
        let was_ended = self
            .near
            .iter()
            .any(|edit| ended_after(edit) && (self.says_what(edit) || has_its_quote(edit)));
        let is_older = |current: &EditRecord| {
            self.item.as_memory().is_some()
                && current.session_id != self.session_id
                && !current.citations.is_empty()
                && last_said(current) > Some(said)
        };
        let is_superseded = rivals(self.candidate, self.ledger).any(|(rival, comparison)| {
            comparison.relation() == Relation::Outdates && last_said(rival) > Some(said)
        });
        because(EditReason::Outdated, "")
            .filter(|_| was_ended || is_superseded || self.current.is_some_and(is_older))
    }

    fn users_own(&self) -> Option<Decision> {
        because(EditReason::UsersOwn, "")
            .filter(|_| self.current.is_some() && self.ledger.is_users_own(self.item))
    }

    fn shrinks(&self) -> Option<Decision> {
        // Its instructions, and its files, each count alone.
        let sizes = |item: &Item| match item.as_skill() {
            Some(skill) => {
                [skill.body.len() as u64, skill.files.iter().map(|file| file.size).sum()]
            }
            None => [item.gist().len() as u64, 0],
        };
        // Cuts add up, so it is also held against what the item was before this session came to it.
        let standing =
            self.ledger.of(self.item).filter(|edit| edit.outcome() == EditOutcome::Applied);
        let at_first = standing
            .filter(|edit| edit.session_id != self.session_id)
            .max_by_key(|edit| edit.version());
        let (now, after) = (sizes(self.current?.item()), sizes(self.item));
        let at_first = at_first.map_or(now, |edit| sizes(edit.item()));
        let is_cut = |part: usize| {
            let before = now[part].max(at_first[part]);
            after[part] < now[part] && before >= SHRINKS_FROM_BYTES && after[part] * 2 < before
        };
        let shrinks = match self.removes() {
            true => self.item.as_skill().is_some(),
            // What a memory may lose is for the second opinion to say, where there is one.
            false if self.item.as_memory().is_some() => is_cut(0) && !self.has_opinion_or_will(),
            false => is_cut(0) || is_cut(1),
        };
        because(EditReason::Shrinks, "").filter(|_| shrinks)
    }

    fn stale(&self) -> Option<Decision> {
        let current = self.current?;
        // A session may correct a memory that it made itself, although its prompt has none or an older one.
        let is_its_own = self.item.as_memory().is_some() && current.session_id == self.session_id;
        let mut newer = self.ledger.of(self.item).filter(|edit| {
            edit.version() > self.proposal.base_version && edit.version() <= current.version()
        });
        let has_changed = newer.any(|edit| !edit.keeps_the_words())
            || self.proposal.base_version > current.version();
        because(EditReason::Stale, "").filter(|_| has_changed && !is_its_own)
    }

    /// Whether a memory's words say something new even if an edit has them: because that is another project's, or
    /// because it is the memory itself, which is being moved or pinned.
    fn is_placed_otherwise(&self, edit: &EditRecord) -> bool {
        let Some((ours, theirs)) = self.item.as_memory().zip(edit.item().as_memory()) else {
            return false;
        };
        match edit.item().is_same(self.item) {
            true => (&ours.project, ours.pinned) != (&theirs.project, theirs.pinned),
            false => !theirs.project.is_empty() && theirs.project != ours.project,
        }
    }

    /// Whether the proposal says what an edit did. To its own item any change is one, however small.
    fn says_what(&self, edit: &EditRecord) -> bool {
        let is_own_item = edit.item().is_same(self.item);
        if self.removes() || edit.removes() {
            return self.removes() && edit.removes() && is_own_item;
        }
        let is_repeat = bearing_on(self.candidate, edit)
            .is_some_and(|comparison| comparison.relation() == Relation::Repeats);
        match (self.item.as_skill(), edit.item().as_skill()) {
            (None, None) if self.is_placed_otherwise(edit) => false,
            (None, None) => same_words(self.item.gist(), edit.item().gist()) || is_repeat,
            (Some(ours), Some(theirs))
                if self.current.is_some()
                    || is_own_item && edit.outcome() == EditOutcome::Pending =>
            {
                is_own_item && same_skill(ours, theirs)
            }
            (Some(ours), Some(theirs)) => same_words(&ours.body, &theirs.body) || is_repeat,
            _ => false,
        }
    }
}

fn same_skill(one: &Skill, other: &Skill) -> bool {
    let files = |skill: &Skill| {
        skill.files.iter().map(|file| (file.path.clone(), file.sha256.clone())).collect::<Vec<_>>()
    };
    (&one.description, &one.body, files(one)) == (&other.description, &other.body, files(other))
}
