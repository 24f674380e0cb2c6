//! The review for models that do not drive tools. The model is shown the user's messages one at a time, and answers
//! small questions in JSON: what each shows that lasts, and whether it asks to forget something or teaches steps.
//! It never sees a tool's result, and what it writes is a proposal like any other.

mod cues;
mod endings;
mod passages;
mod sentences;
mod skills;
mod wording;

use std::{
    collections::{HashMap, HashSet},
    mem::take,
    sync::Arc,
};

use afterword_kit::{Result, pool, text::preview};
use afterword_knowledge::{rules::Scene, words::roots};
use afterword_proto::{
    internal::v1::{EditRecord, Item, MessageRecord, Proposal},
    v1::{EditAction, EditOutcome, EditReason, Memory, RecallKind},
};

use self::{
    cues::Statement,
    passages::{Passage, likeliest, passages},
    skills::Taught,
};
use super::Window;
use crate::{
    context::Context,
    knowledge::Choice,
    opinion,
    question::{
        self, Attendance, Gleaned, Habit, Kind, Likeness, Reach, Scope, Speech, Voice, Wish,
        YesOrNo,
    },
};

/// Tells the model that reads a memory whose "I" it is.
const FRAME: &str = "The user said: ";
/// Messages whose passages are found in one go on the pool. A review stores its place at least so often.
const BATCH: usize = 128;
/// Of one passage.
const MAX_FACTS: usize = 6;
/// Of other agents' proposals, how many one pass looks into.
const MAX_BORNE_OUT: usize = 16;

pub(super) struct Reader<'a> {
    context: &'a Context<'a>,
    focus: &'a str,
    /// All that it may be given to read, and some before those.
    transcript: &'a [Arc<MessageRecord>],
    /// The review's edits that stand so far, oldest first.
    applied: Vec<EditRecord>,
    /// The owner takes no more proposals.
    is_full: bool,
    attendance: Attendance,
    /// Of each message that has been asked about, whether it begins a game.
    games: HashMap<String, bool>,
}

impl<'a> Reader<'a> {
    pub(super) fn new(
        context: &'a Context<'a>,
        transcript: &'a [Arc<MessageRecord>],
        focus: &'a str,
    ) -> Self {
        let applied = Vec::new();
        Self {
            context,
            focus,
            transcript,
            applied,
            is_full: false,
            attendance: Attendance::default(),
            games: HashMap::new(),
        }
    }

    /// Reviews some messages, and adds to `held`. Gives whether the review has room for more.
    pub(super) async fn read(
        &mut self,
        messages: &[Arc<MessageRecord>],
        held: &mut Vec<EditRecord>,
    ) -> Result<bool> {
        self.applied = take(held);
        for batch in messages.chunks(BATCH) {
            if !self.is_full {
                Box::pin(self.read_batch(batch)).await?;
            }
        }
        *held = take(&mut self.applied);
        self.attendance.require()?;
        Ok(!self.is_full)
    }

    /// Proposes again what other agents have proposed, with the user's sentence that has most of its words.
    pub(super) async fn bear_out(
        &mut self,
        messages: &[Arc<MessageRecord>],
        held: &mut Vec<EditRecord>,
    ) -> Result<()> {
        let mut waiting = self.context.knowledge().unquoted().await?;
        let least_left = waiting.len().saturating_sub(MAX_BORNE_OUT);
        self.applied = take(held);
        for batch in messages.chunks(BATCH) {
            if waiting.len() <= least_left {
                break;
            }
            let passages = self.passages(batch).await?;
            let claims = Vec::from_iter(waiting.iter().map(|memory| memory.content.clone()));
            let search = move || (likeliest(&passages, &claims), passages);
            let (found, passages) = pool::run(&self.context.session.0, search).await?;
            for (claim, place) in found.into_iter().rev().take(waiting.len() - least_left) {
                let (memory, passage) = (waiting.remove(claim), &passages[place]);
                if !self.is_in_a_game(passage).await? {
                    let quote = passage.quote_for(&memory.content);
                    self.propose(passage, EditAction::Add, memory.into(), 0, quote).await?;
                }
            }
        }
        *held = take(&mut self.applied);
        Ok(())
    }

    async fn passages(&self, batch: &[Arc<MessageRecord>]) -> Result<Vec<Passage>> {
        let start = batch.first().map_or(0, |row| row.position);
        let earlier =
            &self.transcript[..self.transcript.partition_point(|row| row.position < start)];
        let rows = [&earlier[earlier.len().saturating_sub(Scene::ROWS as usize)..], batch].concat();
        pool::run(&self.context.session.0, move || passages(&rows, start)).await
    }

    async fn read_batch(&mut self, batch: &[Arc<MessageRecord>]) -> Result<()> {
        let (passages, end) =
            (self.passages(batch).await?, batch.last().map_or(0, |row| row.position));
        let mut window = Window::open(self.context);
        for (number, passage) in (1..).zip(&passages) {
            if self.is_in_a_game(passage).await? {
                continue;
            }
            let inputs = [passage.reply_before(), &passage.text];
            let gleaned = self.context.asker().ask(&question::FACTS, inputs).await?;
            self.attendance.note(gleaned.is_some())?;
            let Some(Gleaned { facts, wish }) = gleaned else {
                window.refuse(EditReason::Malformed);
                continue;
            };
            // Among its other work, a small model often overlooks a routine.
            let may_teach = wish == Wish::Nothing
                && passage.has_parts()
                && !self.context.policy.learns_no_skills;
            let teaches = may_teach
                && self.context.asker().sort(&question::ROUTINE, [&passage.text]).await?
                    == Some(Habit::Routine);
            match wish {
                // What the model lists beside this is as a rule the very thing to forget.
                Wish::Forget => self.forget(passage).await?,
                Wish::Nothing if !teaches && facts.is_empty() && passage.statements.is_empty() => {
                    continue;
                }
                Wish::Nothing | Wish::Steps => {
                    if !((teaches || wish == Wish::Steps) && self.learn_skill(passage).await?) {
                        self.remember_all(passage, facts).await?;
                        self.drop_what_has_ended(passage).await?;
                    }
                }
            }
            let has_more =
                passages.get(number).is_some_and(|next| next.position == passage.position);
            let read_through = passage.position - u64::from(has_more || self.is_full);
            std::mem::replace(&mut window, Window::open(self.context)).close(read_through).await?;
            if self.is_full {
                return Ok(());
            }
        }
        window.close(end).await
    }

    /// Shown one message of a game, a model cannot tell it from the user's life.
    async fn is_in_a_game(&mut self, passage: &Passage) -> Result<bool> {
        for opening in &passage.openings {
            if !self.games.contains_key(opening) {
                let voice = self.context.asker().sort(&question::GAME, [opening]).await?;
                self.games.insert(opening.clone(), voice == Some(Voice::Role));
            }
        }
        Ok(passage.openings.iter().any(|opening| self.games.get(opening) == Some(&true)))
    }

    async fn remember_all(&mut self, passage: &Passage, mut facts: Vec<String>) -> Result<()> {
        let mut seen = HashSet::new();
        facts.retain(|fact| !fact.trim().is_empty() && seen.insert(fact.clone()));
        let mut quotes = Vec::new();
        for fact in facts.into_iter().take(MAX_FACTS) {
            // A small model lists the task at hand too, and knows it for that when it sees it alone.
            let kind = self.context.asker().sort(&question::KIND, [&fact]).await?;
            if kind == Some(Kind::Forget) {
                return self.forget(passage).await;
            }
            if matches!(kind, Some(Kind::Bio | Kind::Preference) | None)
                || self.is_a_change(&fact).await?
            {
                let quote = passage.quote_for(&fact);
                quotes.push(quote.clone());
                self.remember(passage, fact, quote).await?;
            }
        }
        // It also overlooks much, above all rules for its replies. So what no fact came from is sorted sentence by sentence.
        for Statement { text, clauses } in &passage.statements {
            let is_used = quotes.iter().any(|quote| quote.contains(text) || text.contains(quote));
            if !is_used && self.any_lasts(clauses).await? {
                self.remember(passage, format!("{FRAME}{text}"), text.clone()).await?;
            }
        }
        Ok(())
    }

    /// "Has sold the van" is one thing that happened, and matters all the same where the van is known.
    async fn is_a_change(&self, fact: &str) -> Result<bool> {
        let stored =
            self.context.knowledge().nearest(&[RecallKind::Memory], fact, Choice::best(1)).await?;
        let claimed = roots(fact);
        let own = self.applied.iter().filter(|edit| edit.memory().is_some());
        let own = own.max_by_key(|edit| roots(edit.item().gist()).intersection(&claimed).count());
        for known in stored.iter().chain(own) {
            let inputs = [known.item().gist(), fact];
            if self.context.asker().sort(&question::COMPARE, inputs).await?
                == Some(Likeness::Changed)
            {
                return Ok(true);
            }
        }
        Ok(false)
    }

    async fn drop_what_has_ended(&mut self, passage: &Passage) -> Result<()> {
        match endings::ended(self.context, &self.applied, passage).await? {
            Some(memory) if self.is_in_focus(&memory.content).await? => {
                self.remove(passage, &memory).await
            }
            _ => Ok(()),
        }
    }

    async fn remove(&mut self, passage: &Passage, memory: &Memory) -> Result<()> {
        let (item, quote) =
            (Item::memory_named(&memory.memory_id), passage.quote_for(&memory.content));
        self.propose(passage, EditAction::Remove, item, memory.version, quote).await
    }

    async fn any_lasts(&self, clauses: &[String]) -> Result<bool> {
        for clause in clauses {
            let sorted = self.context.asker().ask(&question::SENTENCE, [clause]).await?;
            if sorted.is_some_and(|sorted| matches!(sorted.kind, Speech::Bio | Speech::Preference))
            {
                return Ok(true);
            }
        }
        Ok(false)
    }

    async fn remember(&mut self, passage: &Passage, fact: String, quote: String) -> Result<()> {
        if !self.is_in_focus(&fact).await? {
            return Ok(());
        }
        let memory = self.describe(fact).await?;
        self.propose(passage, EditAction::Add, memory.into(), 0, quote).await
    }

    /// Gives a fact its project, its `when` and its pin. It can do without an answer to any of these.
    async fn describe(&self, content: String) -> Result<Memory> {
        let (asker, own) = (self.context.asker(), &self.context.policy.project);
        let is_local = !own.is_empty()
            && asker.sort(&question::SCOPE, [&content]).await? == Some(Scope::Project);
        let when = asker.occasions(&content).await?;
        // Asked outright whether a fact must always hold, a small model says so of most.
        let reach = asker.sort(&question::REACH, [&content]).await?;
        Ok(Memory {
            content,
            project: if is_local { own.clone() } else { String::new() },
            when,
            pinned: matches!(reach, Some(Reach::Medical | Reach::Instruction)),
            ..Memory::default()
        })
    }

    async fn forget(&mut self, passage: &Passage) -> Result<()> {
        match endings::to_forget(self.context, &self.applied, passage).await? {
            Some(memory) => self.remove(passage, &memory).await,
            None => Ok(()),
        }
    }

    /// Gives whether the passage had any steps.
    async fn learn_skill(&mut self, passage: &Passage) -> Result<bool> {
        if self.context.policy.learns_no_skills || !self.is_in_focus(&passage.text).await? {
            return Ok(false);
        }
        match skills::taught(self.context, &self.applied, passage).await? {
            Taught::Nothing => Ok(false),
            Taught::Known => Ok(true),
            Taught::Steps { action, skill, quote } => {
                let base_version = skill.version;
                self.propose(passage, action, (*skill).into(), base_version, quote)
                    .await
                    .map(|()| true)
            }
        }
    }

    async fn is_in_focus(&self, text: &str) -> Result<bool> {
        let inputs = [text, &preview(self.focus, 300)];
        Ok(self.focus.is_empty()
            || self.context.asker().sort(&question::FOCUS, inputs).await? == Some(YesOrNo::Yes))
    }

    async fn propose(
        &mut self,
        passage: &Passage,
        action: EditAction,
        item: Item,
        base_version: u32,
        quote: String,
    ) -> Result<()> {
        let (action, item, through_position) = (action.into(), Some(item), Some(passage.position));
        let proposal = Proposal { action, item, base_version, quote, through_position };
        let verdict = opinion::propose(self.context.owner, self.context.asker(), proposal).await?;
        self.is_full |= verdict.edit.iter().any(|edit| edit.reason() == EditReason::TooMany);
        let edits = verdict.edit.into_iter().chain(verdict.consequences);
        self.applied.extend(edits.filter(|edit| edit.outcome() == EditOutcome::Applied));
        Ok(())
    }
}
