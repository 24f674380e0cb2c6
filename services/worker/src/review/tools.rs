//! The review for models that can drive tools: the request that the next turn would send, with an
//! instruction in place of a prompt, so that the provider's cache pays for nearly all of it.

use std::{mem::replace, sync::Arc};

use afterword_kit::Result;
use afterword_proto::{
    internal::v1::{EditRecord, MessageRecord, NewMessage},
    v1::{EditAction, EditReason, RecalledItem, Role},
};

use super::{
    Window,
    structured::Reader,
    windows::{self, sent_bytes},
};
use crate::{
    context::Context,
    conversation::Said,
    knowledge::{Choice, Items, Period},
    model::Failed,
    prompt::{self, Lists},
    recollection,
    tools::{Outcome, Toolbox, Use},
};

const INSTRUCTION: &str = include_str!("../../prompts/review.md");
const SKILLS: &str = include_str!("../../prompts/review_skills.md");
const NEWER: &str = include_str!("../../prompts/review_newer.md");
const NEIGHBOURS: &str = include_str!("../../prompts/review_neighbours.md");
const FOCUS: &str = include_str!("../../prompts/review_focus.md");

/// Where the core cannot hold all: how many of a window's last prompts bring their neighbours, and how many each
/// prompt and each new memory brings.
const PROMPTS_WITH_NEIGHBOURS: usize = 16;
const NEIGHBOURS_EACH: Choice = Choice::best(8);

/// `fallback` reads each window in which a model that is not known to drive tools has proposed nothing.
pub(super) async fn review(
    context: &Context<'_>,
    mut messages: &[Arc<MessageRecord>],
    focus: &str,
    mut held: Vec<EditRecord>,
    mut fallback: Option<&mut Reader<'_>>,
) -> Result<()> {
    // An eighth of the model's window is left for the review's own calls and their results.
    let capacity = context.model.options.window_bytes() / 8 * 7;
    let mut fits = usize::MAX;
    let (mut newer, mut taken_in) = (read_newer(context).await?, 0);
    let aptitude = &context.model.aptitude;
    while let Some(first) = messages.first() {
        if let Some(reader) = fallback.as_mut().filter(|_| aptitude.is_ruled_out()) {
            return reader.read(messages, &mut held).await.map(drop);
        }
        held[replace(&mut taken_in, held.len())..].iter().for_each(|edit| newer.apply(edit));
        let mut instruction = instruction(context, &newer, focus);
        let for_neighbours =
            if context.core().lists.is_whole() { 0 } else { context.room().for_recall() };
        let taken = context
            .request([Said::from(&NewMessage::text(Role::User, &*instruction))])
            .len(&context.model.options);
        let shown =
            windows::first(messages, capacity.saturating_sub(taken + for_neighbours).min(fits));

        let mut toolbox = context.toolbox(Use::Review);
        toolbox.memory_versions = newer
            .memories
            .iter()
            .map(|memory| (memory.memory_id.clone(), memory.version))
            .collect();
        toolbox.applied = held;
        toolbox.follow(&shown);
        let prompts = shown.iter().rev().filter(|message| message.role() == Role::User);
        let queries = prompts
            .take(PROMPTS_WITH_NEIGHBOURS)
            .map(|prompt| recollection::query(prompt))
            .collect();
        if let Some(list) =
            neighbours(context, &mut toolbox, queries, recollection::shown(context, &shown)).await
        {
            instruction.push_str(&format!("\n\n{NEIGHBOURS}{list}"));
        }
        let instruction = NewMessage::text(Role::User, instruction);
        let mut window = Window::open(context);
        let shown_bytes = shown.iter().map(|message| sent_bytes(message)).sum::<usize>();
        let outcome = converse(&mut window, &mut toolbox, &shown, instruction).await;
        let reader = fallback.as_mut().filter(|_| !toolbox.has_quoted && !aptitude.is_trusted());
        match (outcome, reader) {
            // The estimate was too hopeful, or a skill that the model read took the room.
            (Err(failed), _)
                if failed.overflowed
                    && shown_bytes > windows::MIN_ROOM
                    && fits > windows::MIN_ROOM =>
            {
                fits = shown_bytes / 2
            }
            (Err(failed), reader) if reader.is_none() || !failed.is_rejection() => {
                return Err(failed.into());
            }
            (_, Some(reader)) => {
                let (read, known) = (&messages[..shown.len()], toolbox.applied.len());
                let has_room = reader.read(read, &mut toolbox.applied).await?;
                if toolbox.applied.len() > known {
                    aptitude.missed();
                }
                if !has_room {
                    return Ok(());
                }
                messages = &messages[shown.len()..];
            }
            (_, None) if toolbox.is_full => return window.close(first.position - 1).await,
            (_, None) => {
                if toolbox.has_quoted {
                    aptitude.took_part();
                }
                window.close(shown.last().unwrap_or(first).position).await?;
                messages = &messages[shown.len()..];
            }
        }
        held = toolbox.applied;
    }
    Ok(())
}

/// Lists the items near to some texts, where the core cannot hold all.
async fn neighbours(
    context: &Context<'_>,
    toolbox: &mut Toolbox<'_>,
    queries: Vec<String>,
    is_shown: impl Fn(&RecalledItem) -> bool,
) -> Option<String> {
    if context.core().lists.is_whole() {
        return None;
    }
    let mut near = Box::pin(recollection::near(context, queries, NEIGHBOURS_EACH)).await;
    near.retain(|item| {
        !is_shown(item) && toolbox.applied.iter().all(|edit| edit.item().key() != item.key())
    });
    let near = recollection::fit(near, context.room().for_recall());
    near.iter().for_each(|item| toolbox.note_shown(item));
    near.iter()
        .map(|item| prompt::item_line(item, &context.calendar, true))
        .reduce(|list, line| format!("{list}\n{line}"))
}

/// What has been learned since the system prompt's snapshot.
async fn read_newer(context: &Context<'_>) -> Result<Items> {
    let (knowledge, period, room) =
        (context.knowledge(), Period::since(context.snapshot()), context.room());
    let memories = knowledge.memories(period, room.bytes, room.bytes_per_memory()).await?.memories;
    Ok(Items { memories, skills: knowledge.skills(period, false).await? })
}

fn instruction(context: &Context<'_>, newer: &Items, focus: &str) -> String {
    let mut paragraphs = vec![INSTRUCTION.trim_end().to_owned()];
    if !context.policy.learns_no_skills {
        paragraphs.push(SKILLS.trim_end().to_owned());
    }
    let Lists { memories, skills, .. } =
        Lists::new(newer.memories.clone(), false, &newer.skills, context.room(), &context.calendar);
    let lists = [memories, skills].join("\n");
    if !lists.trim().is_empty() {
        paragraphs.push(format!("{NEWER}{}", lists.trim()));
    }
    if !focus.is_empty() {
        paragraphs.push(format!("{FOCUS}{focus}"));
    }
    paragraphs.join("\n\n")
}

/// Answers the model's calls until it makes no more, or the window's budget is spent.
async fn converse(
    window: &mut Window<'_>,
    toolbox: &mut Toolbox<'_>,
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
            let applied_before = toolbox.applied.len();
            let mut outcome = toolbox.dispatch(call).await?;
            let added =
                toolbox.applied.get(applied_before).filter(|edit| edit.action() == EditAction::Add);
            if let (Some(added), Outcome::Done(said)) =
                (added.and_then(|edit| edit.memory()), &mut outcome)
                && let Some(list) =
                    neighbours(context, toolbox, vec![added.content], |_| false).await
            {
                said.push_str(&format!(
                    " These are near to it. Remove any that it has made untrue:\n{list}"
                ));
            }
            match outcome {
                Outcome::NotAllowed => window.refuse(EditReason::NotAllowed),
                Outcome::Malformed(_) => window.refuse(EditReason::Malformed),
                Outcome::Done(_)
                | Outcome::Skill { .. }
                | Outcome::Outside(_)
                | Outcome::Unknown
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
