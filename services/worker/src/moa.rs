//! A mixture-of-agents turn: reference models draft, and an aggregator answers. Only the answer is stored.

use afterword_kit::{Error, Reason, Result, text::cut};
use afterword_proto::{internal::v1::Ended, v1::Part};
use futures::future::{OptionFuture, join_all};

use crate::{
    context::Context,
    conversation::Entry,
    history::History,
    model::{Deltas, Request},
    turn::{self, Aggregator},
};

const ADVICE: &str = include_str!("../prompts/moa.md");

/// The drafts may fill this share of the aggregator's window.
const DRAFT_SHARE: usize = 6;

pub(crate) async fn run(context: Context<'_>, history: History, steps: u32) -> Result<Ended> {
    let models = &context.scope.models;
    let draft =
        async |name: &String| draft(context.on(&*models.get(name).await?).await?, &history).await;
    let outcomes = join_all(models.moa_references().iter().map(draft)).await;
    // One model that is down does not spoil the turn.
    let drafts: Vec<_> = outcomes.iter().flatten().collect();
    if drafts.is_empty() {
        let unset =
            Error::new(Reason::ModelNotConfigured, "the worker has no `moa.references`; set them");
        return Err(outcomes.into_iter().find_map(Result::err).unwrap_or(unset));
    }

    let named = OptionFuture::from(models.moa_aggregator().map(|name| models.get(name))).await;
    let named = named.transpose()?;
    let model = named.as_deref().unwrap_or(context.model);
    let room = model.options.window_bytes() / DRAFT_SHARE / drafts.len();
    let mut advice = ADVICE.to_owned();
    for (number, draft) in (1..).zip(drafts) {
        advice.push_str(&format!("\nDraft {number}:\n{}\n", cut(draft, room)));
    }
    turn::run(context, history, steps, Some(Aggregator { model, advice })).await
}

/// A reference with a small window is shown the latest turns. The session is not compacted for its sake.
async fn draft(context: Context<'_>, history: &History) -> Result<String> {
    let mut request = Request { tools: Vec::new(), ..context.request(history.said()) };
    let model = &context.model.options;
    let mut excess = request.len(model).saturating_sub(model.nearly_full_bytes());
    let mut first = 0;
    for (index, entry) in request.entries.iter().enumerate() {
        if matches!(entry, Entry::Prompt(_)) {
            first = index;
            if excess == 0 {
                break;
            }
        }
        excess = excess.saturating_sub(entry.len(model.window_bytes()));
    }
    request.entries.drain(..first);
    let reply = context.complete(&request, Deltas::Drop).await?;
    reply.require_whole()?;
    Ok(Part::joined_text(&reply.message.parts))
}
