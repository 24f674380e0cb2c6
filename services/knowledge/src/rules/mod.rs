//! The rules on learning: the model proposes, and these decide.
//!
//! A proposal's `claim` is looked up in the conversation's `concordance` (`inquiry`), which raises a doubt about its
//! `provenance` or none. What it means is left to a second `opinion`, which is given a `brief`. It is then held against
//! the profile's `ledger` (`decide`), and becomes an edit of a `draft`.
//!
//! A curation proposes nothing new. It has a model look at stored memories (`inspection`), and does the `chores` found.

mod brief;
mod check;
mod chores;
mod claim;
mod concordance;
mod decide;
mod diff;
mod draft;
mod erasure;
mod findings;
mod imported;
mod inquiry;
mod inspection;
mod ledger;
mod opinion;
mod passage;
mod provenance;
mod quote;
mod reasons;
mod rulings;
mod secret;
mod summary;
mod unquoted;

use afterword_kit::{
    new_id,
    text::{cut, preview},
};
use afterword_proto::{
    internal::v1::{Candidate, EditRecord, Item, Proposal, Verdict, item::Kind},
    v1::{EditAction, EditReason, Memory},
};

pub use self::{
    brief::{FOLLOW_UP_BYTES, MAX_CHANGE_BYTES, Scene},
    claim::{MAX_MEMORY_BYTES, MAX_WHEN_BYTES, as_written},
    concordance::{Concordance, FileReader},
    diff::diff,
    draft::{Draft, Origin},
    erasure::{Erasure, Reach, erase, has_any_term, quote_without},
    findings::{Lesson, forget_from},
    inquiry::Inquiry,
    inspection::{MAX_PARTS, Sitting, is_split},
    ledger::{Ledger, needs, needs_of},
    opinion::heed,
    reasons::explanation,
    rulings::{Selection, no_changeset},
    secret::without_secrets,
    summary::summary_without,
    unquoted::unquoted,
};
use self::{claim::Claim, provenance::Weight, quote::Quote, secret::holds_secret};

/// Strips a proposal of all that is the server's to set, and begins its inquiry unless it needs none.
///
/// `current` is the item that it names, as that is now.
pub fn open(
    session_id: &str,
    current: Option<&Item>,
    mut proposal: Proposal,
) -> (Proposal, Result<Inquiry, EditReason>) {
    let [adds, removes] =
        [EditAction::Add, EditAction::Remove].map(|action| proposal.action() == action);
    proposal.item = proposal.item.and_then(|item| item.kind).map(|kind| match kind {
        Kind::Memory(Memory { memory_id, target, content, project, pinned, when, .. }) => {
            let memory_id = if adds {
                new_id()
            } else if current.is_some() {
                memory_id
            } else {
                String::new()
            };
            let content = if removes { "" } else { content.trim() }.to_owned();
            let when = fit_when(&when);
            Memory { memory_id, target, content, project, pinned, when, ..Memory::default() }.into()
        }
        Kind::Skill(skill) => as_written(skill).into(),
    });
    let claim = Claim::new(&proposal, current.filter(|_| !adds));
    let inquiry = match Quote::new(&proposal.quote) {
        _ if holds_secret(&proposal.quote) || !claim.removes && holds_secret(&claim.text) => {
            Err(EditReason::Secret)
        }
        quote => quote.map(|quote| {
            let mut inquiry = Inquiry::new(claim, quote, session_id);
            inquiry.through_position = proposal.through_position.unwrap_or(u64::MAX);
            inquiry
        }),
    };
    (proposal, inquiry)
}

/// A model's `when`, on one line and within its limit. Empty if it has a secret.
fn fit_when(when: &str) -> String {
    let line = preview(cut(when, 2 * MAX_WHEN_BYTES), usize::MAX);
    Some(cut(&line, MAX_WHEN_BYTES)).filter(|when| !holds_secret(when)).unwrap_or("").to_owned()
}

/// What a finished inquiry makes of its proposal.
pub fn close(proposal: Proposal, inquiry: Inquiry) -> Candidate {
    let Weight { doubt, detail, citations } = provenance::weigh(&inquiry);
    if doubt == EditReason::Secret {
        return refused_unread(&proposal, doubt);
    }
    Candidate {
        proposal: Some(Proposal { quote: String::new(), ..proposal }),
        citations,
        doubt: doubt.into(),
        detail,
        ..Candidate::default()
    }
}

/// Keeps nothing that the model wrote, since any of it may be a secret.
pub fn refused_unread(proposal: &Proposal, reason: EditReason) -> Candidate {
    let item = proposal.item.as_ref().map(draft::blank);
    let proposal = Some(Proposal { action: proposal.action, item, ..Proposal::default() });
    Candidate { proposal, doubt: reason.into(), ..Candidate::default() }
}

pub fn verdict(edit: EditRecord) -> Verdict {
    Verdict { explanation: reasons::for_model(&edit), edit: Some(edit), ..Verdict::default() }
}

/// For a proposal whose item others changed at every try.
pub fn contested() -> Verdict {
    let explanation = "others are changing that item. Nothing was changed; try again.".to_owned();
    Verdict { explanation, ..Verdict::default() }
}

#[cfg(test)]
mod tests;
