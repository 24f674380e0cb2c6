//! A turn: ask the model, run its calls, and ask again until it answers.

use afterword_kit::{Error, Reason, Result};
use afterword_proto::{
    internal::v1::{Ended, NewMessage},
    v1::Part,
};

use crate::{
    compaction::{self, Occasion},
    context::Context,
    conversation::Entry,
    history::History,
    model::{Deltas, Failed, Model, Reply},
    tools::{Tool, Toolbox},
};

/// In a mixture of agents: who answers, and what is added to the prompt in each request and never stored.
pub(crate) struct Aggregator<'a> {
    pub(crate) model: &'a Model,
    pub(crate) advice: String,
}

pub(crate) async fn run<'a>(
    context: Context<'a>,
    history: History,
    aggregator: Option<Aggregator<'a>>,
) -> Result<Ended> {
    let (owner, steps) = (context.owner, context.worker.limits.turn_steps);
    let mut toolbox = Toolbox::new(Tool::ALL, &context.knowledge);
    let mut turn = Turn { context, history, aggregator, compacts_early: true };
    for steps_left in (0..steps).rev() {
        let reply = turn.ask().await?;
        reply.require_finished()?;
        let calls: Vec<_> =
            reply.message.parts.iter().filter_map(Part::as_tool_call).cloned().collect();
        if calls.is_empty() {
            return Ok(Ended { reply: Some(reply.message), ..Ended::default() });
        }

        // A tool runs only after its call is on disk, so a crash can never hide that it may have run.
        turn.history.extend(owner.store(reply.message).await?);
        for call in &calls {
            let outcome = toolbox.dispatch(&turn.context, call).await?;
            let result = NewMessage { is_last_step: steps_left == 0, ..outcome.into_message(call) };
            turn.history.extend(owner.store(result).await?);
        }
    }
    Err(out_of_steps(&turn.context))
}

pub(crate) fn out_of_steps(context: &Context<'_>) -> Error {
    let message = format!(
        "the model was still calling tools after {} steps; ask it to go on, or raise `limits.turn_steps`",
        context.worker.limits.turn_steps
    );
    Error::new(Reason::BudgetSpent, message)
}

struct Turn<'a> {
    context: Context<'a>,
    history: History,
    aggregator: Option<Aggregator<'a>>,
    /// Cleared once that has failed, so that it is not paid for at every step.
    compacts_early: bool,
}

impl Turn<'_> {
    /// One step's reply, with room made first if the window is nearly full, or once if it overflows.
    async fn ask(&mut self) -> Result<Reply> {
        let nearly_full = self.context.model.options.nearly_full_bytes();
        if self.compacts_early && self.context.request(self.history.said()).len() > nearly_full {
            // The estimate is cautious, so the request may still fit.
            if let Err(error) = self.compact(Occasion::NearlyFull).await {
                tracing::warn!(reason = %error.reason, "cannot compact; going on without");
                self.compacts_early = false;
            }
        }
        match self.request().await {
            Err(failed) if failed.overflowed && self.compact(Occasion::Overflowed).await? => {
                Ok(self.request().await?)
            }
            outcome => Ok(outcome?),
        }
    }

    async fn request(&self) -> Result<Reply, Failed> {
        let aggregating =
            self.aggregator.as_ref().map(|aggregator| self.context.on(aggregator.model));
        let context = aggregating.as_ref().unwrap_or(&self.context);
        let mut request = context.request(self.history.said());
        let prompt = request.entries.iter_mut().rev().find(|entry| matches!(entry, Entry::User(_)));
        if let (Some(Entry::User(prompt)), Some(Aggregator { advice, .. })) =
            (prompt, &self.aggregator)
        {
            *prompt = format!("{prompt}\n\n{advice}").into();
        }
        context.complete(&request, Deltas::Forward).await
    }

    /// Returns whether there was anything to compact.
    async fn compact(&mut self, occasion: Occasion<'_>) -> Result<bool> {
        let Some(compaction) = compaction::make(&self.context, &self.history, occasion).await?
        else {
            return Ok(false);
        };
        let snapshot = self.context.owner.store_compaction(compaction.clone()).await?;
        self.history.compact(compaction);
        self.context = self.context.at(snapshot).await?;
        Ok(true)
    }
}
