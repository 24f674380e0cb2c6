//! The steps that a message teaches, as a skill.

use afterword_kit::{Result, text::preview};
use afterword_knowledge::words::roots;
use afterword_proto::{
    internal::v1::EditRecord,
    v1::{EditAction, RecallKind, Skill},
};

use super::passages::Passage;
use crate::{
    context::Context,
    knowledge::Choice,
    question::{self, Procedure, YesOrNo},
};

pub(super) enum Taught {
    Nothing,
    /// A skill has these steps already.
    Known,
    Steps {
        action: EditAction,
        skill: Box<Skill>,
        quote: String,
    },
}

/// A skill for the same job gets the steps added, and loses none. `applied` are the review's edits so far.
pub(super) async fn taught(
    context: &Context<'_>,
    applied: &[EditRecord],
    passage: &Passage,
) -> Result<Taught> {
    let inputs = [&*passage.before.message, &passage.text];
    let taught = context.asker().ask(&question::STEPS, inputs).await?;
    let Some(Procedure { steps, title }) = taught.filter(|taught| taught.steps.len() > 1) else {
        return Ok(Taught::Nothing);
    };
    // Asked how to do a job, a small model answers with steps of its own, and then takes those for the user's.
    let (written, said) = (roots(&steps.join(" ")), roots(&inputs.join(" ")));
    if 2 * written.intersection(&said).count() < written.len() {
        return Ok(Taught::Nothing);
    }
    let title = preview(&title, 60).to_lowercase();
    let words = title.split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty());
    let name = Vec::from_iter(words).join("-");
    let steps: String =
        (1..).zip(steps).map(|(number, step)| format!("{number}. {step}\n")).collect();
    let quote = passage.quote_for(&steps);

    let (action, mut skill) = match for_the_job(context, applied, &name, &title).await? {
        Some(skill) if skill.body.contains(&steps) => return Ok(Taught::Known),
        Some(skill) => {
            let body =
                format!("{}\n\nThe user now wants these steps:\n\n{steps}", skill.body.trim_end());
            (EditAction::Replace, Skill { body, ..skill })
        }
        None => {
            let description = format!("How the user wants this done: {title}.");
            (EditAction::Add, Skill { name, description, body: steps, ..Skill::default() })
        }
    };
    skill.files.iter_mut().for_each(|file| file.data = Vec::new());
    Ok(Taught::Steps { action, skill: Box::new(skill), quote })
}

/// The skill with this name, or else the nearest if it is for the same job.
async fn for_the_job(
    context: &Context<'_>,
    applied: &[EditRecord],
    name: &str,
    title: &str,
) -> Result<Option<Skill>> {
    if let Some(namesake) = named(context, applied, name).await? {
        return Ok(Some(namesake));
    }
    let nearest = context.knowledge().nearest(&[RecallKind::Skill], title, Choice::best(1));
    let Some(nearest) = nearest.await?.pop() else { return Ok(None) };
    match context.asker().sort(&question::SAME_JOB, [nearest.item().gist(), title]).await? {
        Some(YesOrNo::Yes) => named(context, applied, nearest.item().name()).await,
        Some(YesOrNo::No) | None => Ok(None),
    }
}

async fn named(context: &Context<'_>, applied: &[EditRecord], name: &str) -> Result<Option<Skill>> {
    match applied.iter().filter_map(EditRecord::skill).rfind(|held| held.name == name) {
        None => Ok(context.knowledge().skill(name).await?.and_then(|edit| edit.skill())),
        held => Ok(held),
    }
}
