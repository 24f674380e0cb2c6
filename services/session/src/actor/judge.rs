//! An attempt's proposals, from the worker to their verdicts. It decides on the pool; the actor only commits.

use std::{mem::take, sync::Arc};

use afterword_kit::{Result, RunId, SessionId, pool};
use afterword_knowledge::rules::{self, Draft, Lesson, Origin, Sitting};
use afterword_proto::{
    internal::v1::{
        Assessment, Brief, Candidate, EditRecord, Findings, Item, ItemPlace, KnowledgeChange,
        ListEditsRequest, ListItemsRequest, Proposal, Verdict, WindowDone,
        list_edits_request::Place,
    },
    v1::{EditAction, EditOutcome, EditReason},
};

use crate::{grounding::Grounding, learning, plan::State, store::ProfileStore};

pub(super) struct Judge {
    store: ProfileStore,
    grounding: Arc<Grounding>,
    session_id: SessionId,
    run_id: RunId,
    project: String,
    learns_no_skills: bool,
    pub(super) second_opinion: bool,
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
        second_opinion: bool,
    ) -> Self {
        Self {
            store: store.clone(),
            grounding: Arc::clone(grounding),
            session_id: state.session_id().clone(),
            run_id: run_id.clone(),
            learns_no_skills: state.policy().learns_no_skills,
            project: state.policy().project.clone(),
            second_opinion,
            findings,
            held: None,
        }
    }

    /// Looks a turn's proposal up in the conversation.
    pub(super) async fn ground(&self, proposal: Proposal) -> Result<Candidate> {
        let draft = match changed_by(&proposal) {
            Some(item) => Some(self.read_for_turn(learning::only(item)).await?),
            None => None,
        };
        self.ground_on(draft.as_ref(), proposal).await
    }

    /// Decides a turn's proposal on the knowledge of this moment. The verdict holds once the change is committed.
    pub(super) async fn decide(
        &self,
        candidate: Candidate,
    ) -> Result<(Verdict, Option<KnowledgeChange>)> {
        let mut draft = self.read_for_turn(rules::needs([&candidate])).await?;
        let decide = move || {
            let item = candidate.proposal.as_ref().and_then(|proposal| proposal.item.clone());
            let edit = draft.propose(candidate);
            let source_edit_ids = item.map_or_else(Vec::new, |item| draft.sources(&item));
            (
                Verdict { source_edit_ids, ..rules::verdict(draft.foreseen(edit)) },
                draft.into_change(),
            )
        };
        pool::run(self.store.name(), decide).await
    }

    /// Looks a review's proposal up in the conversation. With a brief, a second opinion is wanted before it is held.
    pub(super) async fn hear(&mut self, proposal: Proposal) -> Result<(Candidate, Option<Brief>)> {
        let mut draft = self.take_held().await?;
        if let Some(item) = changed_by(&proposal) {
            draft = learning::widen(&self.store, draft, learning::only(item)).await?;
        }
        let candidate = self.ground_on(Some(&draft), proposal).await?;
        let draft = learning::widen(&self.store, draft, rules::needs([&candidate])).await?;
        let (draft, brief) = self.brief(draft, &candidate).await?;
        self.held = Some(draft);
        Ok((candidate, brief))
    }

    /// Decides what was heard beside the review's earlier proposals, and keeps it for the review's changeset.
    pub(super) async fn hold(&mut self, candidate: Candidate) -> Result<Verdict> {
        let (mut draft, mut findings) = (self.take_held().await?, take(&mut self.findings));
        let hold = move || {
            let edit = draft.hold(&mut findings, candidate);
            // Nothing of a review's calls is stored, so there is nothing to link to a source.
            let verdict = match edit.outcome() {
                EditOutcome::Refused => rules::verdict(edit),
                _ => Verdict {
                    consequences: draft.edits_after(&edit).to_vec(),
                    ..rules::verdict(edit)
                },
            };
            (verdict, findings, Some(draft))
        };
        let verdict;
        (verdict, self.findings, self.held) = pool::run(self.store.name(), hold).await?;
        Ok(verdict)
    }

    /// As `hear`, for an edit that a turn has left unchecked. `None` if it no longer is.
    pub(super) async fn rehear(
        &self,
        edit: &EditRecord,
    ) -> Result<Option<(Candidate, Option<Brief>)>> {
        let mut draft = self.read(learning::only(edit.item())).await?;
        let Some(candidate) = draft.reopen(edit) else { return Ok(None) };
        if draft.has_moved() {
            return Ok(Some((candidate, None)));
        }
        let draft = learning::widen(&self.store, draft, rules::needs([&candidate])).await?;
        let (_, brief) = self.brief(draft, &candidate).await?;
        Ok(Some((candidate, brief)))
    }

    /// Decides an unchecked edit again on the knowledge of this moment, unless the user has ruled on it.
    pub(super) async fn settle(
        &self,
        edit: EditRecord,
        candidate: Candidate,
    ) -> Result<Option<KnowledgeChange>> {
        let mut needs = rules::needs([&candidate]);
        needs.item_keys.push(edit.item().key());
        let mut draft = self.read(needs).await?;
        let settle = move || {
            let citations = draft.reopen(&edit)?.citations;
            draft.settle(Candidate { citations, ..candidate });
            draft.into_change()
        };
        pool::run(self.store.name(), settle).await
    }

    /// Gives the draft back, with what it has read for the brief.
    async fn brief(&self, draft: Draft, candidate: &Candidate) -> Result<(Draft, Option<Brief>)> {
        let (Some(proposal), Some(citation)) = (&candidate.proposal, candidate.citations.last())
        else {
            return Ok((draft, None));
        };
        if candidate.doubt() != EditReason::Unchecked {
            return Ok((draft, None));
        }
        let (profile, candidate) = (self.store.name(), Arc::new(candidate.clone()));
        let asked = Arc::clone(&candidate);
        let (is_wanted, draft) =
            pool::run(profile, move || (draft.wants_opinion(&asked), draft)).await?;
        let Some(scene) = self.grounding.scene(is_wanted.then_some(citation)).await? else {
            return Ok((draft, None));
        };
        let stated = proposal.item.as_ref().filter(|_| proposal.action() != EditAction::Remove);
        let nearest = match stated {
            Some(item) => learning::nearest(&self.store, item, &self.project).await?,
            None => Vec::new(),
        };
        let later_messages = match stated.and_then(Item::as_memory) {
            Some(memory) => {
                Box::pin(learning::said_since(
                    &self.store,
                    &self.session_id,
                    memory,
                    citation.said_at,
                ))
                .await?
            }
            None => Vec::new(),
        };
        let cited =
            Some(Place { session_id: self.session_id.to_string(), position: citation.position });
        let needs = ListEditsRequest { item_keys: nearest.clone(), cited, ..Default::default() };
        let draft = learning::widen(&self.store, draft, needs).await?;
        let write = move || {
            let brief = draft.brief(&candidate, &scene, &nearest);
            (draft, brief.map(|brief| Brief { later_messages, ..brief }))
        };
        pool::run(profile, write).await
    }

    /// Moves a curation on to the next memory that is to be inspected. `None` if it has no more, or no room for more.
    pub(super) async fn next_sitting(&mut self, max_memories: u32) -> Result<Option<Sitting>> {
        let mut draft = self.take_held().await?;
        let sitting = loop {
            let through = &mut self.findings.curated.get_or_insert_default().through;
            let touched_after = Some(through.clone().unwrap_or_default());
            let request = ListItemsRequest { touched_after, limit: 1, ..Default::default() };
            let Some(next) = self.store.items(request).await?.items.pop() else { break None };
            if draft.is_full() || self.findings.inspected >= max_memories {
                self.findings.budget_spent = true;
                break None;
            }
            let item_key = next.item().key();
            *through = Some(ItemPlace { revision: next.item_revision, item_key: item_key.clone() });
            let project = next.item().as_memory().map_or("", |memory| &memory.project);
            let nearest = learning::nearest(&self.store, next.item(), project).await?;
            let mut needs = learning::only(next.item());
            needs.item_keys.extend(nearest.iter().cloned());
            let widened = learning::widen(&self.store, draft, needs).await?;
            let inspect = move || (widened.inspect(&item_key, &nearest), widened);
            let sitting;
            (sitting, draft) = pool::run(self.store.name(), inspect).await?;
            if sitting.is_some() {
                break sitting;
            }
        };
        self.held = Some(draft);
        Ok(sitting)
    }

    pub(super) async fn assess(&mut self, sitting: Sitting, assessment: Assessment) -> Result<()> {
        let (mut draft, mut findings) = (self.take_held().await?, take(&mut self.findings));
        let assess = move || {
            draft.assess(&mut findings, sitting, assessment);
            (findings, Some(draft))
        };
        (self.findings, self.held) = pool::run(self.store.name(), assess).await?;
        Ok(())
    }

    /// A curation's last step.
    pub(super) async fn retire(&mut self, skills: &[EditRecord], unused_before: i64) -> Result<()> {
        self.take_held().await?.retire(&mut self.findings, skills, unused_before);
        Ok(())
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
        let mut candidate =
            self.grounding.ground(proposal, current.map(EditRecord::item).cloned()).await?;
        if self.second_opinion && candidate.doubt() == EditReason::Unspecified {
            candidate.set_doubt(EditReason::Unchecked);
        }
        Ok(candidate)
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
        let needs = move || (rules::needs_of(&findings), findings);
        let (needs, findings) = pool::run(profile, needs).await?;
        let mut draft = self.read(needs).await?;
        let replay = move || {
            draft.replay(&findings);
            then(draft, &findings)
        };
        pool::run(profile, replay).await
    }

    async fn read_for_turn(&self, needs: ListEditsRequest) -> Result<Draft> {
        let mut draft = self.read(needs).await?;
        if self.second_opinion {
            draft.presume_unchecked();
        }
        Ok(draft)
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
