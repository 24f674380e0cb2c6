//! Memories that another agent proposes. The server has not seen its conversation, so none is ever applied: it waits
//! for the user, or for a review that finds it in their words. Pure.

use afterword_proto::{
    internal::v1::{Candidate, EditRecord, Item, Proposal},
    v1::{EditAction, EditOutcome, EditReason, Memory},
};

use super::{Draft, open, quote::same_words, refused_unread};

pub fn unquoted(memory: Memory, proposer: &str) -> Candidate {
    let detail = match &*memory.project {
        "" => proposer.to_owned(),
        project => format!("{proposer}, for project {project}"),
    };
    let item = Some(memory.into());
    match open("", None, Proposal { action: EditAction::Add.into(), item, ..Proposal::default() }) {
        (proposal, Err(EditReason::Secret)) => refused_unread(&proposal, EditReason::Secret),
        (proposal, _) => Candidate {
            proposal: Some(proposal),
            doubt: EditReason::Unquoted.into(),
            detail,
            ..Candidate::default()
        },
    }
}

impl Draft {
    /// With no quote to say when it was said, it brings back nothing that the user has ever taken back.
    pub fn propose_unquoted(&mut self, mut candidate: Candidate) -> EditRecord {
        let item =
            candidate.proposal.clone().and_then(|proposal| proposal.item).unwrap_or_default();
        let alike = self.with_the_words_of(&item);
        let has_ended = |edit: &EditRecord| {
            matches!(
                edit.outcome(),
                EditOutcome::Applied | EditOutcome::Rejected | EditOutcome::Reverted
            )
        };
        let is_taken_back = self.ledger.erased_at(&item).is_some() || alike.iter().any(has_ended);
        if is_taken_back && !alike.iter().any(|edit| edit.current) {
            candidate.set_doubt(EditReason::Outdated);
            candidate.detail.clear();
        }
        self.propose(candidate)
    }

    /// Ends the wait of the proposals that say what has just been learned.
    pub(super) fn confirm(&mut self, learned: &Item) {
        let mut waiting = self.with_the_words_of(learned);
        waiting.retain(EditRecord::is_unquoted);
        self.rule(&waiting, EditOutcome::Confirmed);
    }

    fn with_the_words_of(&self, item: &Item) -> Vec<EditRecord> {
        let says_it = |edit: &&EditRecord| {
            edit.item().as_memory().zip(item.as_memory()).is_some_and(|(theirs, ours)| {
                !edit.removes() && same_words(&theirs.content, &ours.content)
            })
        };
        self.ledger.near(item).into_iter().filter(says_it).cloned().collect()
    }
}
