//! An attempt's side of learning: it takes proposals and second opinions from the worker, and has them decided and committed.
//!
//! A review gives its second opinion at once. A turn's edit is committed unchecked, so that the reply waits for none.

use std::collections::VecDeque;

use afterword_kit::{Reason, Result};
use afterword_knowledge::rules;
use afterword_proto::{
    internal::v1::{
        Brief, Candidate, EditRecord, Proposal, SecondOpinion, Stored, Verdict,
        attempt_request::Item as Answer,
    },
    v1::RunKind,
};

use super::{Driver, Progress};
use crate::{learning, workers::lost};

#[derive(Default)]
pub(super) struct Docket {
    /// What the worker owes an opinion on.
    open: Option<Box<Hearing>>,
    /// A check's edits that are still to come. Read when the first is asked for.
    unchecked: Option<VecDeque<EditRecord>>,
}

struct Hearing {
    candidate: Candidate,
    brief: Brief,
    /// In a check.
    stored: Option<EditRecord>,
}

impl Driver {
    pub(super) async fn on_proposal(&mut self, proposal: Proposal) -> Result<Answer> {
        if self.kind != RunKind::Review {
            return self.learn(proposal).await.map(Answer::Verdict);
        }
        match self.judge.hear(proposal).await? {
            (candidate, Some(brief)) => Ok(self.open(Hearing { candidate, brief, stored: None })),
            (candidate, None) => self.judge.hold(candidate).await.map(Answer::Verdict),
        }
    }

    /// Goes on to the next edit that needs an opinion, and settles those on the way that need none.
    pub(super) async fn next_brief(&mut self) -> Result<Answer> {
        if self.docket.unchecked.is_none() {
            self.docket.unchecked =
                Some(learning::unchecked(&self.store, &self.session_id).await?.into());
        }
        while let Some(edit) = self.docket.unchecked.as_mut().and_then(VecDeque::pop_front) {
            match self.judge.rehear(&edit).await? {
                Some((candidate, Some(brief))) => {
                    return Ok(self.open(Hearing { candidate, brief, stored: Some(edit) }));
                }
                Some((candidate, None)) => self.settle(edit, candidate).await?,
                None => {}
            }
        }
        Ok(Answer::Stored(Stored::default()))
    }

    pub(super) async fn on_opinion(&mut self, opinion: SecondOpinion) -> Result<Answer> {
        let Hearing { candidate, brief, stored } =
            *self.docket.open.take().ok_or_else(|| lost("it gave an opinion on nothing"))?;
        let candidate = rules::heed(candidate, &brief, opinion);
        Ok(Answer::Verdict(match stored {
            Some(edit) => self.settle(edit, candidate).await.map(|()| Verdict::default())?,
            None => self.judge.hold(candidate).await?,
        }))
    }

    pub(super) async fn conclude(&self) -> Result<()> {
        learning::until_committed(|| async {
            let lesson = Box::new(self.judge.conclude().await?);
            self.actor.ask(|landed| Progress::PassDone(lesson, landed)).await?
        })
        .await
    }

    fn open(&mut self, hearing: Hearing) -> Answer {
        Answer::Brief(self.docket.open.insert(Box::new(hearing)).brief.clone())
    }

    /// A proposal in an ordinary turn, which is a changeset of its own. A lost race never ends the turn.
    async fn learn(&self, proposal: Proposal) -> Result<Verdict> {
        let candidate = self.judge.ground(proposal).await?;
        let outcome = learning::until_committed(|| async {
            let (verdict, change) = self.judge.decide(candidate.clone()).await?;
            if let Some(change) = change {
                let sources = verdict.source_edit_ids.clone();
                self.actor
                    .ask(|landed| Progress::Learn(Box::new(change), sources, landed))
                    .await??;
            }
            Ok(verdict)
        });
        match outcome.await {
            Err(error) if error.reason == Reason::KnowledgeConflict => Ok(rules::contested()),
            outcome => outcome,
        }
    }

    async fn settle(&self, edit: EditRecord, candidate: Candidate) -> Result<()> {
        learning::until_committed(|| async {
            match self.judge.settle(edit.clone(), candidate.clone()).await? {
                Some(change) => {
                    self.actor
                        .ask(|landed| Progress::Learn(Box::new(change), Vec::new(), landed))
                        .await?
                }
                None => Ok(()),
            }
        })
        .await
    }
}
