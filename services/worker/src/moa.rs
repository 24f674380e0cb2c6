//! A mixture-of-agents turn: reference models draft, and an aggregator answers. Only the answer is stored.

use afterword_kit::{Error, Reason, Result, text::cut};
use afterword_proto::{internal::v1::Ended, v1::Part};
use futures::future::join_all;

use crate::{
    context::Context,
    history::History,
    model::{Deltas, Request},
    turn,
};

const ADVICE: &str = include_str!("../prompts/moa.md");

/// The drafts may fill this share of the aggregator's window.
const DRAFT_SHARE: usize = 6;

pub(crate) async fn run(context: &Context<'_>, history: History) -> Result<Ended> {
    let models = &context.worker.models;
    let outcomes =
        join_all(models.moa_references().map(|model| draft(context.on(model), &history))).await;
    // One model that is down does not spoil the turn.
    let drafts: Vec<_> = outcomes.iter().flatten().collect();
    if drafts.is_empty() {
        let unset =
            Error::new(Reason::ModelNotConfigured, "the worker has no `moa.references`; set them");
        return Err(outcomes.into_iter().find_map(Result::err).unwrap_or(unset));
    }

    let aggregator = context.on(models.moa_aggregator().unwrap_or(context.model));
    let room = aggregator.model.options.window_bytes() / DRAFT_SHARE / drafts.len();
    let mut advice = ADVICE.to_owned();
    for (number, draft) in (1..).zip(drafts) {
        advice.push_str(&format!("\nDraft {number}:\n{}\n", cut(draft, room)));
    }
    turn::run(&aggregator, history, Some(&advice)).await
}

async fn draft(context: Context<'_>, history: &History) -> Result<String> {
    let request = Request { tools: Vec::new(), ..context.request(history.said()) };
    let reply = context.model.complete(&request, context.owner, Deltas::Drop).await?;
    Ok(Part::joined_text(&reply.message.parts))
}
