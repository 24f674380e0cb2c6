//! A turn: ask the model, run its calls, and ask again until it answers.

use std::sync::Arc;

use afterword_kit::{Error, Reason, Result};
use afterword_proto::{
    internal::v1::{Ended, MessageRecord, Recollection, start},
    v1::{Part, Role, Visibility, WarningKind},
};

use crate::{
    compaction::{self, Occasion},
    context::Context,
    conversation::Entry,
    history::History,
    model::{Failed, Model, Reply, Request},
    recollection,
    tools::{self, Step, Toolbox, Use},
};

/// In a mixture of agents: who answers, and what is added to the prompt in each request and never stored.
pub(crate) struct Aggregator<'a> {
    pub(crate) model: &'a Model,
    pub(crate) advice: String,
}

pub(crate) async fn run<'a>(
    context: Context<'a>,
    history: History,
    steps: u32,
    aggregator: Option<Aggregator<'a>>,
) -> Result<Ended> {
    let owner = context.owner;
    let mut toolbox = context.toolbox(Use::Turn);
    let model = &context.model.options;
    let tools_fill_window = !context.outside_tools.is_empty()
        && context.request([]).len(model) > model.nearly_full_bytes();
    if tools_fill_window {
        let message = "The MCP tools alone about fill the model's window; deny some and reload the tools, or use a larger model.";
        owner.warn(WarningKind::RequestCut, message.to_owned()).await?;
    }
    let mut turn = Turn { context, history, aggregator, compacts_early: !tools_fill_window };
    for steps_left in (0..steps).rev() {
        let reply = turn.ask().await?;
        turn.context.require_answered(&reply).await?;
        let calls: Vec<_> = reply.calls().cloned().collect();
        if calls.is_empty() {
            if Part::joined_text(&reply.message.parts).trim().is_empty() {
                owner
                    .warn(
                        WarningKind::EmptyReply,
                        "The model's reply is empty; retry, or ask in other words.".to_owned(),
                    )
                    .await?;
            }
            return Ok(Ended { reply: Some(reply.message), ..Ended::default() });
        }

        // A tool runs only after its call is on disk, so a crash can never hide that it may have run.
        turn.history.extend(owner.store(reply.message).await?);
        let step = Step { calls: &calls, is_last: steps_left == 0, left_by: None };
        take_step(&turn.context, &mut toolbox, &mut turn.history, step).await?;
        // The user may have steered meanwhile.
        recollect(&turn.context, &mut turn.history).await?;
    }
    Err(out_of_steps(&turn.context))
}

/// Answers the calls that an earlier attempt has left open.
pub(crate) async fn finish_step(
    context: &Context<'_>,
    history: &mut History,
    task: &start::Turn,
    is_last: bool,
) -> Result<()> {
    if task.open_call_ids.is_empty() {
        return Ok(());
    }
    let calls_of = |message: &Arc<MessageRecord>| {
        Vec::from_iter(message.parts.iter().filter_map(Part::as_tool_call).cloned())
    };
    let calls = history.messages.iter().rev().map(calls_of).find(|calls| !calls.is_empty());
    let step = Step { calls: &calls.unwrap_or_default(), is_last, left_by: Some(task) };
    take_step(context, &mut context.toolbox(Use::Turn), history, step).await
}

async fn take_step(
    context: &Context<'_>,
    toolbox: &mut Toolbox<'_>,
    history: &mut History,
    step: Step<'_>,
) -> Result<()> {
    if step.calls.iter().any(|call| tools::named(&call.name).is_some_and(|tool| tool.heeds_names)) {
        typed(&history.messages).for_each(|words| toolbox.hear(&words));
    }
    // A compaction may have moved it.
    toolbox.snapshot = context.snapshot();
    toolbox.follow(&history.messages);
    history.extend(tools::run_stored(toolbox, context.outside_tools, step).await?);
    Ok(())
}

/// Makes the workspace's files those of the conversation again, if an undo or a redo was cut short.
pub(crate) async fn settle_files(context: &Context<'_>) -> Result<()> {
    if context
        .policy
        .workspace
        .as_ref()
        .is_none_or(|workspace| workspace.latest == workspace.committed)
    {
        return Ok(());
    }
    // If the folder cannot be used, each tool says so.
    let Ok(desk) = context.desk().await else { return Ok(()) };
    let turnstile = desk.turnstile().await;
    let files = desk.work(move |desk| desk.settle(&turnstile)).await?.unwrap_or_default();
    let Some(first) = files.first() else { return Ok(()) };
    let count = afterword_kit::text::counted(files.len(), "file", "files");
    let message = format!(
        "An undo or a redo did not finish, so what it had done to {count}, such as {first:?}, has been taken back."
    );
    context.owner.warn(WarningKind::FilesSettled, message).await
}

/// Gives a prompt at the end of the history its items. They are on disk before any model sees them.
pub(crate) async fn recollect(context: &Context<'_>, history: &mut History) -> Result<()> {
    let Some(prompt) = history.messages.last().filter(|last| last.role() == Role::User) else {
        return Ok(());
    };
    let (position, items) =
        (prompt.position, Box::pin(recollection::choose(context, &history.messages)).await?);
    if !items.is_empty() {
        context.owner.store_recollection(Recollection { position, items: items.clone() }).await?;
        history.recollect(items);
    }
    Ok(())
}

/// What the user typed in these messages.
fn typed(messages: &[Arc<MessageRecord>]) -> impl Iterator<Item = String> {
    messages
        .iter()
        .filter(|message| {
            (message.role(), message.visibility()) == (Role::User, Visibility::Normal)
                && !message.automatic
        })
        .map(|message| Part::joined_text(&message.parts))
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
        let model = &self.context.model.options;
        let mut request = self.context.request(self.history.said());
        if self.compacts_early && request.len(model) > model.nearly_full_bytes() {
            drop(request);
            // The estimate is cautious, so the request may still fit.
            if let Err(error) = self.compact(Occasion::NearlyFull).await {
                tracing::warn!(reason = %error.reason, "cannot compact; going on without");
                self.compacts_early = false;
            }
            request = self.context.request(self.history.said());
        }
        match self.send(request).await {
            Err(failed) if failed.overflowed && self.compact(Occasion::Overflowed).await? => {
                Ok(self.send(self.context.request(self.history.said())).await?)
            }
            outcome => Ok(outcome?),
        }
    }

    /// An aggregator has a request of its own, which takes this one's place.
    async fn send(&self, request: Request<'_>) -> Result<Reply, Failed> {
        let Some(Aggregator { model, advice }) = &self.aggregator else {
            return self.context.answer(request).await;
        };
        let context = self.context.on(model).await?;
        let mut request = context.request(self.history.said());
        let prompt =
            request.entries.iter_mut().rev().find(|entry| matches!(entry, Entry::Prompt(_)));
        if let Some(Entry::Prompt(prompt)) = prompt {
            prompt.text = format!("{}\n\n{advice}", prompt.text).into();
        }
        context.answer(request).await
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
