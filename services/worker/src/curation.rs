//! A curation: small questions about each memory that the owner shows. The owner decides what follows from the answers.

use afterword_kit::Result;
use afterword_knowledge::rules::is_split;
use afterword_proto::{
    internal::v1::{Assessment, Comparison, Ended, Inspection, Relation, inspection::Pair},
    v1::Memory,
};

use crate::{
    opinion::{self, related},
    owner::Owner,
    question::{self, Asker, Attendance, Ending, Likeness, Span},
};

pub(crate) async fn run(owner: &Owner, asker: Asker<'_>) -> Result<Ended> {
    let mut attendance = Attendance::default();
    while let Some(inspection) = owner.next_inspection().await? {
        owner.assess(Box::pin(assess(asker, inspection, &mut attendance)).await?).await?;
    }
    attendance.require().map(|()| Ended::default())
}

async fn assess(
    asker: Asker<'_>,
    inspection: Inspection,
    attendance: &mut Attendance,
) -> Result<Assessment> {
    let Inspection { text, said_on, may_split, wants_when, pairs } = inspection;
    let facts = asker.ask(&question::SPLIT, [&text]).await?.map(|parts| parts.facts);
    attendance.note(facts.is_some())?;
    let facts = facts.unwrap_or_default();
    let mut assessment = Assessment { is_one_fact: facts.len() == 1, ..Assessment::default() };
    if may_split && stand_alone(asker, &text, &facts).await? {
        for content in facts {
            let when = asker.occasions(&content).await?;
            assessment.parts.push(Memory { content, when, ..Memory::default() });
        }
        return Ok(assessment);
    }
    if let Some(Ending { kind: Span::Appointment, last_day: Some(last_day) }) =
        asker.ask(&question::ENDING, [&said_on, &text]).await?
    {
        assessment.last_day = last_day;
    }
    for pair in &pairs {
        assessment.pairs.push(compare(asker, pair).await?);
    }
    if wants_when {
        assessment.when = asker.occasions(&text).await?;
    }
    Ok(assessment)
}

/// Whether they are a split of the text, and each is still true without the others.
async fn stand_alone(asker: Asker<'_>, text: &str, facts: &[String]) -> Result<bool> {
    if !is_split(text, facts) {
        return Ok(false);
    }
    for fact in facts {
        if asker.sort(&question::ALONE, [text, fact]).await? != Some(question::YesOrNo::Yes) {
            return Ok(false);
        }
    }
    Ok(true)
}

async fn compare(
    asker: Asker<'_>,
    Pair { older, newer, may_outdate }: &Pair,
) -> Result<Comparison> {
    if older == newer {
        return Ok(related(Relation::Repeats));
    }
    Ok(match asker.sort(&question::COMPARE, [older, newer]).await? {
        // Either may be the one that goes, so each must have all of the other.
        Some(Likeness::Same)
            if asker.sort(&question::COMPARE, [newer, older]).await? == Some(Likeness::Same) =>
        {
            related(Relation::Repeats)
        }
        Some(Likeness::Changed) if *may_outdate => {
            Box::pin(opinion::contradicted(asker, older, newer)).await?
        }
        _ => Comparison::default(),
    })
}
