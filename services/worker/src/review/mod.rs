//! One pass of a review. It reads the transcript and proposes; it adds nothing to the conversation.
//!
//! It goes window by window, and tells the owner of each that is done, so it never has to start over.

mod structured;
mod tools;
mod windows;

use std::{collections::BTreeMap, sync::Arc};

use afterword_kit::Result;
use afterword_proto::{
    internal::v1::{Ended, MessageRecord, WindowDone, start::Review},
    v1::EditReason,
};

use crate::{
    context::Context,
    model::{Deltas, Failed, Reply, Request, ReviewMode},
};

pub(crate) async fn run(
    context: &Context<'_>,
    transcript: &[Arc<MessageRecord>],
    task: Review,
) -> Result<Ended> {
    let messages = &transcript
        [transcript.partition_point(|message| message.position <= task.after_position)..];

    let Review { focus, mut held, has_second_opinion, .. } = task;
    let options = &context.model.options;
    let mut reader = structured::Reader::new(context, transcript, &focus);
    // Shared words choose the quote, so only a second opinion can tell whether it says so.
    if has_second_opinion && focus.is_empty() {
        Box::pin(reader.bear_out(messages, &mut held)).await?;
    }
    match options.review_mode {
        ReviewMode::Tools => tools::review(context, messages, &focus, held, None).await?,
        // Without a second opinion, nothing would catch what a weak model makes up.
        ReviewMode::Auto if options.tools && !has_second_opinion => {
            tools::review(context, messages, &focus, held, None).await?
        }
        ReviewMode::Auto if options.tools => {
            tools::review(context, messages, &focus, held, Some(&mut reader)).await?
        }
        ReviewMode::Auto | ReviewMode::Structured => drop(reader.read(messages, &mut held).await?),
    }
    Ok(Ended::default())
}

/// One window's budget, and what the worker has refused in it.
struct Window<'a> {
    context: &'a Context<'a>,
    steps_left: u32,
    tokens_left: u64,
    budget_spent: bool,
    refusals: BTreeMap<i32, u32>,
}

impl<'a> Window<'a> {
    fn open(context: &'a Context<'a>) -> Self {
        let limits = context.worker.limits;
        Self {
            context,
            steps_left: limits.review_steps,
            tokens_left: limits.review_tokens,
            budget_spent: false,
            refusals: BTreeMap::new(),
        }
    }

    /// `None` once the budget is spent.
    async fn ask(&mut self, request: &Request<'_>) -> Result<Option<Reply>, Failed> {
        if self.steps_left == 0 || self.tokens_left == 0 {
            self.budget_spent = true;
            return Ok(None);
        }
        let reply = self.context.complete(request, Deltas::Drop).await?;
        self.steps_left -= 1;
        self.tokens_left =
            self.tokens_left.saturating_sub(reply.tokens(request, &self.context.model.options));
        Ok(Some(reply))
    }

    /// For a call that never reached the owner, which counts all others.
    fn refuse(&mut self, reason: EditReason) {
        *self.refusals.entry(reason.into()).or_default() += 1;
    }

    /// The review has read up to `position`.
    async fn close(self, position: u64) -> Result<()> {
        let Self { budget_spent, refusals, .. } = self;
        self.context.owner.store_window(WindowDone { position, budget_spent, refusals }).await
    }
}
