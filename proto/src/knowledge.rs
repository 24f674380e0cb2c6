//! Memories and skills as one kind of thing, so that every service names and reads them the same way.

use crate::{
    internal::v1::{EditRecord, Item, item::Kind},
    v1::{Chore, EditAction, EditOutcome, EditReason, Memory, Opinion, RecalledItem, Skill},
};

/// The `source_key` of the session that has a profile's curations.
pub const CURATION_KEY: &str = "afterword:curation";

impl From<Memory> for Item {
    fn from(memory: Memory) -> Self {
        Self { kind: Some(Kind::Memory(memory)) }
    }
}

impl From<Skill> for Item {
    fn from(skill: Skill) -> Self {
        Self { kind: Some(Kind::Skill(skill)) }
    }
}

impl Item {
    /// What every memory's key begins with.
    pub const MEMORIES: &str = "memory/";
    /// What every skill's key begins with.
    pub const SKILLS: &str = "skill/";

    pub fn memory_named(memory_id: &str) -> Self {
        Memory { memory_id: memory_id.to_owned(), ..Memory::default() }.into()
    }

    pub fn skill_named(name: &str) -> Self {
        Skill { name: name.to_owned(), ..Skill::default() }.into()
    }

    /// Unique in a profile.
    pub fn key(&self) -> String {
        let prefix = if self.as_skill().is_some() { Self::SKILLS } else { Self::MEMORIES };
        format!("{prefix}{}", self.name())
    }

    pub fn has_key(&self, key: &str) -> bool {
        let prefix = if self.as_skill().is_some() { Self::SKILLS } else { Self::MEMORIES };
        key.strip_prefix(prefix) == Some(self.name())
    }

    /// Whether the two are versions of one item.
    pub fn is_same(&self, other: &Self) -> bool {
        self.name() == other.name() && self.as_skill().is_some() == other.as_skill().is_some()
    }

    /// A memory's id, or a skill's name.
    pub fn name(&self) -> &str {
        match &self.kind {
            Some(Kind::Memory(memory)) => &memory.memory_id,
            Some(Kind::Skill(skill)) => &skill.name,
            None => "",
        }
    }

    /// A memory's text, or a skill's description.
    pub fn gist(&self) -> &str {
        match &self.kind {
            Some(Kind::Memory(memory)) => &memory.content,
            Some(Kind::Skill(skill)) => &skill.description,
            None => "",
        }
    }

    pub fn as_memory(&self) -> Option<&Memory> {
        match &self.kind {
            Some(Kind::Memory(memory)) => Some(memory),
            _ => None,
        }
    }

    pub fn as_skill(&self) -> Option<&Skill> {
        match &self.kind {
            Some(Kind::Skill(skill)) => Some(skill),
            _ => None,
        }
    }

    pub fn as_skill_mut(&mut self) -> Option<&mut Skill> {
        match &mut self.kind {
            Some(Kind::Skill(skill)) => Some(skill),
            _ => None,
        }
    }
}

/// The end of an id, which stands for it wherever one is shown or typed. That part of a UUID is random.
pub fn handle(id: &str) -> &str {
    &id[id.floor_char_boundary(id.len().saturating_sub(8))..]
}

impl RecalledItem {
    /// What a prompt has of a skill's description, as its specification allows no more.
    const DESCRIPTION_BYTES: usize = 1024;

    /// As [`Item::key`].
    pub fn key(&self) -> String {
        match &*self.skill_name {
            "" => Item::memory_named(&self.memory_id).key(),
            name => Item::skill_named(name).key(),
        }
    }
}

impl From<Memory> for RecalledItem {
    fn from(Memory { memory_id, version, content: text, said_at, .. }: Memory) -> Self {
        Self { memory_id, skill_name: String::new(), version, text, said_at }
    }
}

impl From<Skill> for RecalledItem {
    fn from(
        Skill { name: skill_name, version, description: mut text, updated_at: said_at, .. }: Skill,
    ) -> Self {
        text.truncate(text.floor_char_boundary(Self::DESCRIPTION_BYTES));
        Self { memory_id: String::new(), skill_name, version, text, said_at }
    }
}

impl EditRecord {
    /// `None` for a removal.
    pub fn recalled(&self) -> Option<RecalledItem> {
        self.memory().map(Into::into).or_else(|| self.skill().map(Into::into))
    }

    pub fn item(&self) -> &Item {
        static NONE: Item = Item { kind: None };
        self.item.as_ref().unwrap_or(&NONE)
    }

    pub fn version(&self) -> u32 {
        self.ruling.unwrap_or_default().version
    }

    pub fn removes(&self) -> bool {
        self.action() == EditAction::Remove
    }

    pub fn outcome(&self) -> EditOutcome {
        match self.ruling.unwrap_or_default().outcome() {
            EditOutcome::Applied | EditOutcome::Pending if self.withdrawn => EditOutcome::Withdrawn,
            outcome => outcome,
        }
    }

    /// The memory as this edit leaves it, with where it came from.
    pub fn memory(&self) -> Option<Memory> {
        let memory = self.item().as_memory().filter(|_| !self.removes())?.clone();
        Some(Memory {
            version: self.version(),
            author: self.author,
            evidence: self.evidence(),
            changeset_id: self.changeset_id.clone(),
            ..memory
        })
    }

    /// The skill as this edit leaves it, with where it came from.
    pub fn skill(&self) -> Option<Skill> {
        let skill = self.item().as_skill().filter(|_| !self.removes())?.clone();
        Some(Skill {
            version: self.version(),
            author: self.author,
            evidence: self.evidence(),
            changeset_id: self.changeset_id.clone(),
            ..skill
        })
    }

    pub fn evidence(&self) -> Vec<crate::v1::Evidence> {
        let all = self.citations.iter().flat_map(|citation| {
            let referent = citation.referent.iter().filter(|referent| !referent.quote.is_empty());
            referent.chain(&citation.evidence)
        });
        all.cloned().collect()
    }

    /// Whether it only takes facts out of a memory. Its evidence is then for what goes, and not for what stays.
    pub fn leaves_a_remainder(&self) -> bool {
        !self.removes() && matches!(self.opinion(), Opinion::NoLongerTrue | Opinion::AskedToForget)
    }

    /// Whether a curation made it, and left the memory saying what it did.
    pub fn keeps_the_words(&self) -> bool {
        !self.removes() && matches!(self.chore(), Chore::Merge | Chore::When)
    }

    /// Whether another agent proposed it, and it waits.
    pub fn is_unquoted(&self) -> bool {
        (self.outcome(), self.reason()) == (EditOutcome::Pending, EditReason::Unquoted)
    }

    /// Whether it waits for a second opinion.
    pub fn is_unchecked(&self) -> bool {
        (self.outcome(), self.reason()) == (EditOutcome::Pending, EditReason::Unchecked)
    }
}

impl EditAction {
    /// As a verb.
    pub fn label(self) -> &'static str {
        match self {
            Self::Add | Self::Unspecified => "add",
            Self::Replace => "replace",
            Self::Remove => "remove",
        }
    }
}
