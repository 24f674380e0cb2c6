//! The review for models too weak to drive tools. `cues` finds the sentences that could matter, and the
//! model answers a few small, schema-constrained questions about each. It only sorts: what is saved is the
//! user's own wording, because such a model distorts what it rewrites. It never sees a tool's result.

mod cues;
mod question;
mod sentences;
mod wording;

use std::{cmp::Reverse, collections::HashSet, sync::Arc};

use afterword_kit::{
    Error, Reason, Result, pool,
    text::{cut, preview},
};
use afterword_knowledge::words::{roots, say_the_same};
use afterword_proto::{
    internal::v1::{EditRecord, Item, MessageRecord, Proposal, start::Review},
    v1::{EditAction, EditOutcome, EditReason, Memory, Part, RecallKind, Role, Skill, Visibility},
};

use self::{
    cues::{Lead, Procedure, Reader, Statement},
    question::Question,
};
use super::Window;
use crate::{
    context::Context,
    knowledge::{Choice, Items},
};

/// Tells the model that reads the memory whose "I" it is.
const FRAME: &str = "The user said: ";
/// Memories that a new statement is compared with.
const MAX_RIVALS: usize = 3;
/// Stored items among which those, or a skill of the same name, are looked for.
const MAX_NEIGHBOURS: Choice = Choice::best(32);
/// Messages whose leads are found in one go on the pool.
const BATCH: usize = 256;

pub(super) async fn review(
    context: &Context<'_>,
    messages: &[Arc<MessageRecord>],

    task: Review,
) -> Result<()> {
    let mut sorter = Sorter {
        context,
        focus: task.focus,
        applied: task.held,
        is_full: false,
        any_readable: false,
        unreadable: 0,
    };
    let is_said =
        |m: &&Arc<MessageRecord>| (m.role(), m.visibility()) == (Role::User, Visibility::Normal);
    let said: Vec<_> = messages.iter().filter(is_said).cloned().collect();
    let (mut reader, mut passed_over, mut request) = (None, HashSet::new(), String::new());
    for batch in said.chunks(BATCH).map(<[_]>::to_vec) {
        let work = move || (scan(&mut reader, &batch), reader);
        let scanned;
        (scanned, reader) = pool::run(&context.session.0, work).await?;
        for Scanned { position, mut leads, gist } in scanned {
            leads.retain(|lead| !matches!(lead, Lead::Statement(statement) if passed_over.contains(&statement.text)));
            let last = leads.len();
            // Each lead is a window, with a budget of its own.
            for (number, lead) in (1..).zip(leads) {
                let mut window = Window::open(context);
                match lead {
                    Lead::Statement(statement)
                        if sorter.is_lasting(&mut window, &statement).await? =>
                    {
                        sorter.remember(&mut window, statement).await?;
                    }
                    Lead::Statement(statement) => drop(passed_over.insert(statement.text)),
                    Lead::Procedure(procedure) => {
                        sorter.learn_skill(&mut window, procedure, &request).await?
                    }
                }
                window.close(position - u64::from(number < last || sorter.is_full)).await?;
                if sorter.is_full {
                    return Ok(());
                }
            }
            request = gist;
        }
    }
    sorter.require_readable(1)
}

/// What the wording of one of the user's messages shows.
struct Scanned {
    position: u64,
    leads: Vec<Lead>,
    /// Its beginning, which may be the request that the next message's steps answer.
    gist: String,
}

/// The first batch begins the `reader`.
fn scan(reader: &mut Option<Reader>, batch: &[Arc<MessageRecord>]) -> Vec<Scanned> {
    let texts = batch.iter().map(|message| (message.position, Part::joined_text(&message.parts)));
    let reader = reader.get_or_insert_with(|| {
        let opening: Vec<_> = texts.clone().take(8).map(|(_, text)| preview(&text, 300)).collect();
        Reader::new(&opening.join(" "))
    });
    texts
        .map(|(position, text)| Scanned {
            position,
            leads: reader.leads(&text),
            gist: preview(&text, 200),
        })
        .collect()
}

struct Sorter<'a> {
    context: &'a Context<'a>,

    focus: String,
    /// The review's edits that stand so far, oldest first.
    applied: Vec<EditRecord>,
    /// The owner takes no more proposals.
    is_full: bool,
    any_readable: bool,
    unreadable: u32,
}

impl Sorter<'_> {
    async fn is_lasting(&mut self, window: &mut Window<'_>, statement: &Statement) -> Result<bool> {
        for clause in &statement.clauses {
            let kind = self.ask(window, &question::KIND, format!("Sentence: \"{clause}\"")).await?;
            if matches!(&*kind, "bio" | "preference") {
                return self.is_in_focus(window, &statement.text).await;
            }
        }
        Ok(false)
    }

    async fn is_in_focus(&mut self, window: &mut Window<'_>, text: &str) -> Result<bool> {
        let input = format!(
            "Sentence: \"{}\"\nIs it about \"{}\"?",
            cut(text, 600),
            preview(&self.focus, 300)
        );
        Ok(self.focus.is_empty() || self.ask(window, &question::FOCUS, input).await? == "yes")
    }

    /// Adds a statement, or puts it in the place of the memory that it outdates.
    async fn remember(&mut self, window: &mut Window<'_>, statement: Statement) -> Result<()> {
        let (sentence, own) =
            (format!("Sentence: \"{}\"", cut(&statement.text, 600)), &self.context.policy.project);
        let is_local = !own.is_empty()
            && question::SCOPE
                .read(&consult(window, &question::SCOPE, sentence.clone()).await?)
                .as_deref()
                == Some("project");
        let (mut action, mut base) = (
            EditAction::Add,
            Memory {
                project: if is_local { own.clone() } else { String::new() },
                ..Memory::default()
            },
        );
        // What holds in one project outdates nothing that holds everywhere.
        for rival in self
            .rivals(&statement)
            .await?
            .into_iter()
            .filter(|rival| !(is_local && rival.project.is_empty()))
        {
            let earlier = rival.content.trim_start_matches(FRAME);
            let input =
                format!("Earlier: \"{}\"\nLater: \"{}\"", preview(earlier, 600), statement.text);
            if self.ask(window, &question::OUTDATED, input).await? == "outdated" {
                (action, base) = (EditAction::Replace, rival);
                break;
            }
        }
        let (base_version, content) = (base.version, format!("{FRAME}{}", statement.text));
        let when =
            question::WHEN.read_list(&consult(window, &question::WHEN, sentence.clone()).await?);
        // Asked outright whether a fact must always hold, a small model says so of most.
        let reach = question::REACH.read(&consult(window, &question::REACH, sentence).await?);
        let pinned = base.pinned || matches!(reach.as_deref(), Some("medical" | "instruction"));

        self.propose(
            action,
            Memory { content, pinned, when, ..base }.into(),
            base_version,
            statement.text,
        )
        .await
    }

    /// The model often takes two facts for a contradiction, so it is asked only if the user speaks of a
    /// change: about the memories that share the most words, and about the last one if that is taken back.
    async fn rivals(&self, statement: &Statement) -> Result<Vec<Memory>> {
        if !(statement.changes || statement.retracts) {
            return Ok(Vec::new());
        }
        let said = roots(&statement.text);
        let memories = self.known(RecallKind::Memory, &statement.text).await?.memories;
        if memories.iter().any(|memory| say_the_same(&memory.content, &statement.text)) {
            return Ok(Vec::new());
        }
        let last =
            self.applied.last().filter(|_| statement.retracts).map(|edit| edit.item().name());
        let closeness = |memory: &Memory| {
            roots(&memory.content).intersection(&said).count()
                + usize::from(Some(&*memory.memory_id) == last)
        };
        let mut rivals: Vec<_> = memories
            .iter()
            .rev()
            .map(|memory| (closeness(memory), memory))
            .filter(|(shared, _)| *shared > 0)
            .collect();
        rivals.sort_by_key(|(shared, _)| Reverse(*shared));
        Ok(rivals.into_iter().take(MAX_RIVALS).map(|(_, memory)| memory.clone()).collect())
    }

    /// The stored items nearest to a text, and what the review would make of those and add to them.
    async fn known(&self, kind: RecallKind, text: &str) -> Result<Items> {
        let stored = self.context.knowledge().nearest(&[kind], text, MAX_NEIGHBOURS).await?;
        Ok(stored.iter().rev().chain(&self.applied).collect())
    }

    /// The model only names it. A skill that has the name gets the steps added, and loses none.
    async fn learn_skill(
        &mut self,
        window: &mut Window<'_>,
        procedure: Procedure,
        request: &str,
    ) -> Result<()> {
        if self.context.policy.learns_no_skills
            || !self.is_in_focus(window, &procedure.text).await?
        {
            return Ok(());
        }
        let input = format!("Request: {request}\nSteps: {}", cut(&procedure.text, 1200));
        let title = preview(&self.ask(window, &question::TITLE, input).await?, 60).to_lowercase();
        let name = title
            .split(|c: char| !c.is_alphanumeric())
            .filter(|word| !word.is_empty())
            .collect::<Vec<_>>()
            .join("-");
        if name.is_empty() {
            return Ok(());
        }
        let steps: String = (1..)
            .zip(&procedure.steps)
            .map(|(number, step)| format!("{number}. {step}\n"))
            .collect();
        let quote = cut(&procedure.text, 1000)
            .rsplit_once(' ')
            .filter(|_| procedure.text.len() > 1000)
            .map_or(&*procedure.text, |(start, _)| start);

        let alike = self.known(RecallKind::Skill, &title).await?.skills;
        let namesake =
            alike.iter().find(|skill| skill.name == name || say_the_same(&skill.name, &name));
        let namesake = namesake.map_or(&name, |skill| &skill.name);
        let current = match self
            .applied
            .iter()
            .filter_map(EditRecord::skill)
            .rfind(|held| held.name == *namesake)
        {
            None => self.context.knowledge().skill(namesake).await?.and_then(|edit| edit.skill()),
            held => held,
        };
        let (action, mut skill) = match current.filter(|skill| !skill.body.contains(&steps)) {
            Some(skill) => {
                let body = format!(
                    "{}\n\nThe user now wants these steps:\n\n{steps}",
                    skill.body.trim_end()
                );
                (EditAction::Replace, Skill { body, ..skill })
            }
            None => {
                let description = format!("How the user wants this done: {title}.");
                (EditAction::Add, Skill { name, description, body: steps, ..Skill::default() })
            }
        };
        skill.files.iter_mut().for_each(|file| file.data = Vec::new());
        let base_version = skill.version;
        self.propose(action, skill.into(), base_version, quote.to_owned()).await
    }

    async fn propose(
        &mut self,
        action: EditAction,
        item: Item,
        base_version: u32,
        quote: String,
    ) -> Result<()> {
        let proposal = Proposal { action: action.into(), item: Some(item), base_version, quote };
        let edit = self.context.owner.propose(proposal).await?.edit;
        self.is_full |= edit.as_ref().is_some_and(|edit| edit.reason() == EditReason::TooMany);
        if let Some(edit) = edit.filter(|edit| edit.outcome() == EditOutcome::Applied) {
            self.applied.push(edit);
        }
        Ok(())
    }

    /// Empty if the budget is spent, or the reply is no answer.
    async fn ask(
        &mut self,
        window: &mut Window<'_>,
        question: &Question,
        input: String,
    ) -> Result<String> {
        let Some(reply) = window.ask(&question.request(input)).await? else {
            return Ok(String::new());
        };
        reply.require_whole()?;
        let answer = question.read(&Part::joined_text(&reply.message.parts));
        self.any_readable |= answer.is_some();
        if answer.is_none() {
            self.unreadable += 1;
            window.refuse(EditReason::Malformed);
        }
        self.require_readable(5)?;
        Ok(answer.unwrap_or_default())
    }

    /// A model that has not once answered as asked, in this many tries, has not found that there is nothing.
    fn require_readable(&self, tries: u32) -> Result<()> {
        if self.any_readable || self.unreadable < tries {
            return Ok(());
        }
        let message = "the model never answered in the JSON that was asked for; use a server that supports \
                       `response_format` with a schema, or set the model's `review_mode` to `tools`";
        Err(Error::new(Reason::ModelRejected, message))
    }
}

/// Asks what a memory can do without, and gives the reply as it is. So one that is cut or unreadable is no failure.
async fn consult(window: &mut Window<'_>, question: &Question, input: String) -> Result<String> {
    let reply = window.ask(&question.request(input)).await?;
    Ok(reply.map(|reply| Part::joined_text(&reply.message.parts)).unwrap_or_default())
}
