//! An attempt's side of a curation: it shows the worker one memory after another, and stores its place after each.

use afterword_kit::{Result, now_micros};
use afterword_knowledge::rules::Sitting;
use afterword_proto::internal::v1::{
    Assessment, Item, ListItemsRequest, Stored, WindowDone, attempt_request::Item as Answer,
};

use super::{Driver, Progress};
use crate::{options::Curation, plan::Running, workers::lost};

/// How many memories one curation inspects, unasked and on demand.
const AUTOMATIC_MEMORIES: u32 = 100;
const MEMORIES: u32 = 1000;

pub(super) struct Round {
    options: Curation,
    max_memories: u32,
    /// What the worker owes an assessment of.
    open: Option<Box<Sitting>>,
}

impl Round {
    pub(super) fn new(run: Running<'_>, options: Curation) -> Self {
        let is_automatic = matches!(run, Running::Review(review) if review.automatic);
        let max_memories = if is_automatic { AUTOMATIC_MEMORIES } else { MEMORIES };
        Self { options, max_memories, open: None }
    }
}

impl Driver {
    pub(super) async fn next_inspection(&mut self) -> Result<Answer> {
        if let Some(sitting) = self.judge.next_sitting(self.round.max_memories).await? {
            let open = self.round.open.insert(Box::new(sitting));
            return Ok(Answer::Inspection(open.inspection.clone()));
        }
        let mut request = ListItemsRequest {
            key_prefix: Item::SKILLS.to_owned(),
            without_bodies: true,
            limit: u32::MAX,
            ..Default::default()
        };
        let mut skills = Vec::new();
        loop {
            let page = self.store.items(request.clone()).await?;
            skills.extend(page.items);
            match skills.last().filter(|_| page.more) {
                Some(last) => request.after_key = last.item().key(),
                None => break,
            }
        }
        self.judge.retire(&skills, self.round.options.unused_before(now_micros())).await?;
        Ok(Answer::Stored(Stored::default()))
    }

    pub(super) async fn on_assessment(&mut self, assessment: Assessment) -> Result<Answer> {
        let sitting = self.round.open.take().ok_or_else(|| lost("it assessed nothing"))?;
        self.judge.assess(*sitting, assessment).await?;
        let findings = self.judge.close_window(WindowDone::default());
        self.actor.ask(|stored| Progress::WindowDone(0, findings, stored)).await.map(Answer::Stored)
    }
}
