//! What a review has proposed so far. Pure. It is kept on the run, so it has to stay small.

use afterword_proto::{
    internal::v1::{Candidate, Curated, EditRecord, Findings, KnowledgeChange},
    v1::{EditOutcome, EditReason},
};
use prost::Message;

use super::{Draft, summary};

pub(super) const MAX_KEPT: usize = 256;
const MAX_KEPT_BYTES: usize = 2 << 20;
/// Beyond this, refusals are only counted.
const MAX_REFUSALS_KEPT: usize = 64;

/// What a review comes to.
#[derive(Default)]
pub struct Lesson {
    pub change: Option<KnowledgeChange>,
    pub summary: String,
    pub budget_spent: bool,
    /// If it is a curation.
    pub curated: Option<Curated>,
}

impl Draft {
    /// Decides a review's earlier proposals again, on this draft's knowledge.
    pub fn replay(&mut self, findings: &Findings) {
        findings.candidates.iter().for_each(|candidate| drop(self.propose(candidate.clone())));
        findings.tidyings.iter().for_each(|tidying| _ = self.tidy(tidying));
    }

    /// Decides a review's next proposal, and keeps it in the findings.
    pub fn hold(&mut self, findings: &mut Findings, mut candidate: Candidate) -> EditRecord {
        let refused =
            self.edits().iter().filter(|edit| edit.outcome() == EditOutcome::Refused).count();
        if self.edits().len() - refused >= MAX_KEPT
            || findings.encoded_len() + candidate.encoded_len() > MAX_KEPT_BYTES
        {
            // The mark then stays, so the next review takes up what this one had no room for.
            findings.budget_spent = true;
            candidate = Candidate { doubt: EditReason::TooMany.into(), ..Candidate::default() };
        }
        let edit = self.propose(candidate.clone());
        if edit.outcome() == EditOutcome::Refused && refused >= MAX_REFUSALS_KEPT {
            self.pop();
            *findings.refusals.entry(edit.reason).or_default() += 1;
            return edit;
        }
        // A duplicate may stand after all when it is decided again. No other refusal is reopened.
        if edit.outcome() == EditOutcome::Refused && edit.reason() != EditReason::Duplicate {
            let proposal = candidate.proposal.get_or_insert_default();
            proposal.item = Some(edit.item().clone());
            (candidate.doubt, candidate.detail) = (edit.reason, edit.detail.clone());
        }
        findings.candidates.push(candidate);
        edit
    }

    /// What findings that have been replayed come to.
    pub fn conclude(self, findings: &Findings) -> Lesson {
        Lesson {
            summary: summary::write(&self, findings),
            change: self.into_change(),
            budget_spent: findings.budget_spent,
            curated: findings.curated.clone(),
        }
    }
}

/// Drops what rests only on rows that are being hidden.
pub fn forget_from(findings: &mut Findings, position: u64) {
    findings.candidates.retain_mut(|candidate| {
        let was_cited = !candidate.citations.is_empty();
        candidate.citations.retain(|citation| citation.position < position);
        !was_cited || !candidate.citations.is_empty()
    });
}
