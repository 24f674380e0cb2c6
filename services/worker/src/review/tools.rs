//! The review for models that can drive tools: the request that the next turn would send, with an
//! instruction in place of a prompt, so that the provider's cache pays for nearly all of it.

use afterword_kit::Result;
use afterword_proto::{
    internal::v1::{Findings, NewMessage},
    v1::{Memory, Part, Role},
};

use super::{windows, with_focus};
use crate::{
    attempt::Context, conversation::Said, memory_tool, model::Deltas, owner::Owner, prompt,
    turn::result_message,
};

const INSTRUCTION: &str = include_str!("../../prompts/review.md");
const NEWER_MEMORIES: &str = include_str!("../../prompts/review_newer_memories.md");

pub(super) async fn review(
    context: &Context<'_>,
    owner: &mut Owner,
    focus: &str,
    known: &[Memory],
    steps: u32,
) -> Result<Findings> {
    let mut text = with_focus(INSTRUCTION, focus);
    let newer = known.iter().filter(|memory| !context.memories().contains(memory));
    if let Some(list) = prompt::memory_list(newer, &context.model.options) {
        text = format!("{text}\n\n{NEWER_MEMORIES}{list}");
    }
    let instruction = NewMessage { role: Role::User.into(), parts: vec![Part::text(text)] };

    // An eighth of the model's window is left for the review's own calls and their results.
    let capacity = context.model.options.window_bytes() / 8 * 7;
    let room = capacity.saturating_sub(context.request([Said::from(&instruction)]).len());
    let mut review = Review { context, owner, known, findings: Findings::default() };
    for window in windows::split(&context.agent.messages, room) {
        review.window(window.iter().map(|m| Said::from(&**m)), instruction.clone(), steps).await?;
    }
    Ok(review.findings)
}

struct Review<'a> {
    context: &'a Context<'a>,
    owner: &'a mut Owner,
    known: &'a [Memory],
    findings: Findings,
}

impl Review<'_> {
    async fn window(
        &mut self,
        window: impl Iterator<Item = Said<'_>>,
        instruction: NewMessage,
        steps: u32,
    ) -> Result<()> {
        let window: Vec<_> = window.collect();
        let mut made = vec![instruction];
        for _ in 0..steps {
            let request =
                self.context.request(window.iter().copied().chain(made.iter().map(Said::from)));
            let reply = self.context.model.complete(&request, self.owner, Deltas::Drop).await?;
            let mut results = Vec::new();
            for call in reply.message.parts.iter().filter_map(Part::as_tool_call) {
                results.push(result_message(
                    match memory_tool::parse(self.context, call, self.known) {
                        Ok(proposal) => memory_tool::submit(self.owner, call, proposal).await?,
                        Err(undispatched) => {
                            *self
                                .findings
                                .refusals
                                .entry(undispatched.label().into())
                                .or_default() += 1;
                            undispatched.result(call)
                        }
                    },
                ));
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
}
