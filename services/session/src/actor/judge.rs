//! An attempt's proposals, from the worker to their verdicts.

use std::sync::Arc;

use afterword_kit::Result;
use afterword_knowledge::{
    rules,
    rules::{Draft, Origin},
};
use afterword_proto::{
    internal::v1::{Candidate, EditRecord, Findings, Item, Proposal, WindowDone},
    v1::{EditOutcome, EditReason},
};

use crate::{
    grounding::Grounding,
    learning,
    plan::{SKILL_TOOL, State},
    store::ProfileStore,
};

pub(super) struct Judge {
    store: ProfileStore,
    grounding: Arc<Grounding>,
    session_id: String,
    run_id: String,
    learns_skills: bool,
    /// A review's, with those of its earlier attempts.
    findings: Findings,
    /// The knowledge as the findings would leave it. Read when it is first needed.
    draft: Option<Draft>,
}

impl Judge {
    pub(super) fn new(
        store: &ProfileStore,
        grounding: &Arc<Grounding>,
        state: &State,
        run_id: &str,
        findings: Findings,
    ) -> Self {
        Self {
            store: store.clone(),
            grounding: Arc::clone(grounding),
            session_id: state.session_id().to_string(),
            run_id: run_id.to_owned(),
            learns_skills: state.policy().tools.iter().any(|tool| tool == SKILL_TOOL),
            findings,
            draft: None,
        }
    }

    /// Looks a turn's proposal up. The actor decides it, in the commit.
    pub(super) async fn ground(&self, proposal: Proposal) -> Result<Candidate> {
        self.ground_on(&self.read().await?, proposal).await
    }

    /// Decides a review's proposal beside its earlier ones, and keeps it for the review's changeset.
    pub(super) async fn hold(&mut self, proposal: Proposal) -> Result<EditRecord> {
        let mut draft = self.take_draft().await?;
        let candidate = self.ground_on(&draft, proposal).await?;
        let edit = draft.hold(&mut self.findings, candidate);
        self.draft = Some(draft);
        Ok(edit)
    }

    /// The edits that the review would apply so far.
    pub(super) async fn held(&mut self) -> Result<Vec<EditRecord>> {
        if self.findings.candidates.is_empty() {
            return Ok(Vec::new());
        }
        let draft = self.take_draft().await?;
        let edits = self.draft.insert(draft).edits().iter();
        Ok(edits.filter(|edit| edit.outcome() == EditOutcome::Applied).cloned().collect())
    }

    /// The findings to store. The worker may add its own refusals, but no proposal that was not judged.
    pub(super) fn close_window(&mut self, window: WindowDone) -> Findings {
        self.findings.budget_spent |= window.budget_spent;
        for (reason, count) in window.refusals {
            *self.findings.refusals.entry(reason).or_default() += count;
        }
        self.findings.clone()
    }

    async fn ground_on(&self, draft: &Draft, proposal: Proposal) -> Result<Candidate> {
        if !self.learns_skills && proposal.item.as_ref().and_then(Item::as_skill).is_some() {
            return Ok(rules::refused_unread(&proposal, EditReason::NotAllowed));
        }
        let current = proposal.item.as_ref().and_then(|item| draft.current(item));
        self.grounding.ground(proposal, current.map(EditRecord::item).cloned()).await
    }

    async fn take_draft(&mut self) -> Result<Draft> {
        match self.draft.take() {
            Some(draft) => Ok(draft),
            None => self.read().await,
        }
    }

    async fn read(&self) -> Result<Draft> {
        let origin = Origin::Run { session_id: &self.session_id, run_id: &self.run_id };
        let mut draft = learning::draft(&self.store, origin, None).await?;
        draft.replay(&self.findings);
        Ok(draft)
    }
}
