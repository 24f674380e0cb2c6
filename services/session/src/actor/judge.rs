//! An attempt's proposals, from the worker to their verdicts. It decides on the pool; the actor only commits.

use std::{mem::take, sync::Arc};

use afterword_kit::{Result, RunId, SessionId, pool};
use afterword_knowledge::rules::{self, Draft, Lesson, Origin};
use afterword_proto::{
    internal::v1::{
        Candidate, EditRecord, Findings, Item, KnowledgeChange, ListEditsRequest, Proposal,
        Verdict, WindowDone,
    },
    v1::{EditAction, EditOutcome, EditReason},
};

use crate::{grounding::Grounding, learning, plan::State, store::ProfileStore};

pub(super) struct Judge {
    store: ProfileStore,
    grounding: Arc<Grounding>,
    session_id: SessionId,
    run_id: RunId,
    learns_no_skills: bool,
    /// A review's, with those of its earlier attempts.
    findings: Findings,
    /// The knowledge as the findings would leave it. Read when it is first needed.
    held: Option<Draft>,
}

impl Judge {
    pub(super) fn new(
        store: &ProfileStore,
        grounding: &Arc<Grounding>,
        state: &State,
        run_id: &RunId,
        findings: Findings,
    ) -> Self {
        Self {
            store: store.clone(),
            grounding: Arc::clone(grounding),
            session_id: state.session_id().clone(),
            run_id: run_id.clone(),
            learns_no_skills: state.policy().learns_no_skills,
            findings,
            held: None,
        }
    }

    /// Looks a turn's proposal up in the conversation.
    pub(super) async fn ground(&self, proposal: Proposal) -> Result<Candidate> {
        let draft = match changed_by(&proposal) {
            Some(item) => Some(self.read(learning::only(item)).await?),
            None => None,
        };
        self.ground_on(draft.as_ref(), proposal).await
    }

    /// Decides a turn's proposal on the knowledge of this moment. The verdict holds once the change is committed.
    pub(super) async fn decide(
        &self,
        candidate: Candidate,
    ) -> Result<(Verdict, Option<KnowledgeChange>)> {
        let mut draft = self.read(rules::needs(&candidate.proposal)).await?;
        let decide = move || {
            let item = candidate.proposal.as_ref().and_then(|proposal| proposal.item.clone());
            let edit = draft.propose(candidate);
            let sources = item.map_or_else(Vec::new, |item| draft.sources(&item));
            (rules::verdict(edit, sources), draft.into_change())
        };
        pool::run(self.store.name(), decide).await
    }

    /// Decides a review's proposal beside its earlier ones, and keeps it for the review's changeset.
    pub(super) async fn hold(&mut self, proposal: Proposal) -> Result<Verdict> {
        let mut draft = self.take_held().await?;
        if let Some(item) = changed_by(&proposal) {
            draft = learning::widen(&self.store, draft, learning::only(item)).await?;
        }
        let candidate = self.ground_on(Some(&draft), proposal).await?;
        let mut draft =
            learning::widen(&self.store, draft, rules::needs(&candidate.proposal)).await?;
        let mut findings = take(&mut self.findings);
        let edit;
        let hold = move || (draft.hold(&mut findings, candidate), findings, Some(draft));
        (edit, self.findings, self.held) = pool::run(self.store.name(), hold).await?;
        // Nothing of a review's calls is stored, so there is nothing to link to a source.
        Ok(rules::verdict(edit, Vec::new()))
    }

    /// The edits that the review would apply so far.
    pub(super) async fn applied(&mut self) -> Result<Vec<EditRecord>> {
        if self.findings.candidates.is_empty() {
            return Ok(Vec::new());
        }
        let draft = self.take_held().await?;
        let edits = self.held.insert(draft).edits().iter();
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

    /// What the review comes to on the knowledge of this moment.
    pub(super) async fn conclude(&self) -> Result<Lesson> {
        self.replay(Draft::conclude).await
    }

    async fn ground_on(&self, draft: Option<&Draft>, proposal: Proposal) -> Result<Candidate> {
        if self.learns_no_skills && proposal.item.as_ref().and_then(Item::as_skill).is_some() {
            return Ok(rules::refused_unread(&proposal, EditReason::NotAllowed));
        }
        let current =
            draft.zip(changed_by(&proposal)).and_then(|(draft, item)| draft.current(item));
        self.grounding.ground(proposal, current.map(EditRecord::item).cloned()).await
    }

    async fn take_held(&mut self) -> Result<Draft> {
        match self.held.take() {
            Some(draft) => Ok(draft),
            None => self.replay(|draft, _| draft).await,
        }
    }

    /// Decides the findings again, and has `then` make something of that.
    async fn replay<T: Send + 'static>(&self, then: fn(Draft, &Findings) -> T) -> Result<T> {
        let (profile, findings) = (self.store.name(), self.findings.clone());
        let needs = move || {
            (rules::needs(findings.candidates.iter().flat_map(|held| &held.proposal)), findings)
        };
        let (needs, findings) = pool::run(profile, needs).await?;
        let mut draft = self.read(needs).await?;
        let replay = move || {
            draft.replay(&findings);
            then(draft, &findings)
        };
        pool::run(profile, replay).await
    }

    async fn read(&self, needs: ListEditsRequest) -> Result<Draft> {
        let origin =
            Origin::Run { session_id: self.session_id.as_str(), run_id: self.run_id.as_str() };
        Box::pin(learning::draft(&self.store, origin, needs)).await
    }
}

/// The item that a proposal would replace or remove.
fn changed_by(proposal: &Proposal) -> Option<&Item> {
    proposal.item.as_ref().filter(|_| proposal.action() != EditAction::Add)
}
