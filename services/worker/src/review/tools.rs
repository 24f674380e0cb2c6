//! The review for models that can drive tools: the request that the next turn would send, with an
//! instruction in place of a prompt, so that the provider's cache pays for nearly all of it.

use std::sync::Arc;

use afterword_kit::Result;
use afterword_proto::{
    internal::v1::{Findings, MessageRecord, NewMessage},
    v1::{Memory, Part, Role},
};

use super::{windows, with_focus};
use crate::{
    context::Context,
    conversation::Said,
    model::Deltas,
    prompt,
    tools::{self, Outcome, Tool},
};

const INSTRUCTION: &str = include_str!("../../prompts/review.md");
const NEWER_MEMORIES: &str = include_str!("../../prompts/review_newer_memories.md");

const ALLOWED: &[Tool] = &[Tool::Memory];

pub(super) async fn review(
    context: &Context<'_>,
    messages: &[Arc<MessageRecord>],
    focus: &str,
) -> Result<Findings> {
    let (_, known) = context.worker.store.memories(&context.session.0, None).await?;
    let mut text = with_focus(INSTRUCTION, focus);
    let newer = known.iter().filter(|memory| !context.memories.contains(memory));
    if let Some(list) = prompt::memory_list(newer, &context.model.options) {
        text = format!("{text}\n\n{NEWER_MEMORIES}{list}");
    }
    let instruction = NewMessage::text(Role::User, text);

    // An eighth of the model's window is left for the review's own calls and their results.
    let capacity = context.model.options.window_bytes() / 8 * 7;
    let room = capacity.saturating_sub(context.request([Said::from(&instruction)]).len());
    let mut review = Review { context, known, instruction, findings: Findings::default() };
    for window in windows::split(messages, room) {
        review.window(&window).await?;
    }
    Ok(review.findings)
}

struct Review<'a> {
    context: &'a Context<'a>,
    /// The profile's memories now, which may be newer than those in the system prompt.
    known: Vec<Memory>,
    instruction: NewMessage,
    findings: Findings,
}

impl Review<'_> {
    async fn window(&mut self, window: &[Arc<MessageRecord>]) -> Result<()> {
        let context = self.context;
        let mut made = vec![self.instruction.clone()];
        for _ in 0..context.worker.review_steps {
            let stored = window.iter().map(|message| Said::from(&**message));
            let request = context.request(stored.chain(made.iter().map(Said::from)));
            let reply = context.model.complete(&request, context.owner, Deltas::Drop).await?;
            let mut results = Vec::new();
            for call in reply.message.parts.iter().filter_map(Part::as_tool_call) {
                let outcome = tools::dispatch(context, call, ALLOWED, &self.known).await?;
                self.count(&outcome);
                results.push(outcome.into_message(call));
            }
            if results.is_empty() {
                // A model that was cut off or filtered has not found that there is nothing to save.
                return reply.require_whole();
            }
            made.push(reply.message);
            made.extend(results);
        }
        self.findings.budget_spent = true;
        Ok(())
    }

    /// The owner counts the calls that reach it.
    fn count(&mut self, outcome: &Outcome) {
        let why = match outcome {
            Outcome::NotAllowed => "a tool that a review may not use",
            Outcome::Malformed(_) => "malformed",
            Outcome::Done(_) | Outcome::Refused(_) => return,
        };
        *self.findings.refusals.entry(why.into()).or_default() += 1;
    }
}
