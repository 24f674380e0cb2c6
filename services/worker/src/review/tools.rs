//! The review for models that can drive tools: the request that the next turn would send, with an
//! instruction in place of a prompt, so that the provider's cache pays for nearly all of it.

use std::sync::Arc;

use afterword_kit::Result;
use afterword_proto::{
    internal::v1::{MessageRecord, NewMessage, start::Review},
    v1::{EditReason, Role},
};

use super::{Window, windows};
use crate::{
    context::Context,
    conversation::{Said, sent_bytes},
    knowledge::Knowledge,
    model::Failed,
    prompt,
    tools::{Outcome, Tool, Toolbox},
};

const INSTRUCTION: &str = include_str!("../../prompts/review.md");
const SKILLS: &str = include_str!("../../prompts/review_skills.md");
const NEWER: &str = include_str!("../../prompts/review_newer.md");
const FOCUS: &str = include_str!("../../prompts/review_focus.md");

const ALLOWED: &[Tool] = &[Tool::Memory, Tool::SkillView, Tool::SkillManage];

/// `known` is the profile's knowledge now, which may be newer than that in the system prompt.
pub(super) async fn review(
    context: &Context<'_>,
    mut messages: &[Arc<MessageRecord>],
    mut known: Knowledge,
    Review { focus, mut held, .. }: Review,
) -> Result<()> {
    // An eighth of the model's window is left for the review's own calls and their results.
    let capacity = context.model.options.window_bytes() / 8 * 7;
    let mut fits = usize::MAX;
    while let Some(first) = messages.first() {
        let instruction = instruction(context, &known, &focus);
        let room = capacity.saturating_sub(
            context.request([Said::from(&instruction)]).len(&context.model.options),
        );
        let shown = windows::first(messages, room.min(fits));

        let mut toolbox = Toolbox::new(ALLOWED, &known);
        toolbox.applied = held;
        let mut window = Window::open(context);
        let shown_bytes = shown.iter().map(|message| sent_bytes(message)).sum::<usize>();
        match converse(&mut window, &mut toolbox, &shown, instruction).await {
            // The estimate was too hopeful, or a skill that the model read took the room.
            Err(failed)
                if failed.overflowed
                    && shown_bytes > windows::MIN_ROOM
                    && fits > windows::MIN_ROOM =>
            {
                fits = shown_bytes / 2
            }
            Err(failed) => return Err(failed.into()),
            Ok(()) if toolbox.is_full => return window.close(first.position - 1).await,
            Ok(()) => {
                window.close(shown.last().unwrap_or(first).position).await?;
                messages = &messages[shown.len()..];
            }
        }
        held = toolbox.applied;
        held.iter().for_each(|edit| known.apply(edit));
    }
    Ok(())
}

fn instruction(context: &Context<'_>, known: &Knowledge, focus: &str) -> NewMessage {
    let mut paragraphs = vec![INSTRUCTION.trim_end().to_owned()];
    if context.permits(Tool::SkillManage) {
        paragraphs.push(SKILLS.trim_end().to_owned());
    }
    let newer = known.newer_than(&context.knowledge);
    let lists =
        prompt::lists(&newer, &context.model.options, context.worker.limits.knowledge_bytes)
            .join("\n");
    if !lists.trim().is_empty() {
        paragraphs.push(format!("{NEWER}{}", lists.trim()));
    }
    if !focus.is_empty() {
        paragraphs.push(format!("{FOCUS}{focus}"));
    }
    NewMessage::text(Role::User, paragraphs.join("\n\n"))
}

/// Answers the model's calls until it makes no more, or the window's budget is spent.
async fn converse(
    window: &mut Window<'_>,
    toolbox: &mut Toolbox,
    shown: &[Arc<MessageRecord>],
    instruction: NewMessage,
) -> Result<(), Failed> {
    let (context, mut made) = (window.context, vec![instruction]);
    loop {
        let stored = shown.iter().map(|message| Said::from(&**message));
        let request = context.request(stored.chain(made.iter().map(Said::from)));
        let Some(reply) = window.ask(&request).await? else { return Ok(()) };
        let mut results = Vec::new();
        for call in reply.calls() {
            let outcome = toolbox.dispatch(context, call).await?;
            match outcome {
                Outcome::NotAllowed => window.refuse(EditReason::NotAllowed),
                Outcome::Malformed(_) => window.refuse(EditReason::Malformed),
                Outcome::Done(_)
                | Outcome::Skill { .. }
                | Outcome::Outside(_)
                | Outcome::Refused(_) => {}
            }
            results.push(outcome.into_message(call));
        }
        if results.is_empty() || toolbox.is_full {
            // A model that was cut off or filtered has not found that there is nothing to save.
            return Ok(reply.require_whole()?);
        }
        made.push(reply.message);
        made.extend(results);
    }
}
