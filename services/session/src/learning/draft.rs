//! A changeset in the making: edits judged one by one, each on the knowledge that the last one left. Pure.

use std::fmt;

use afterword_kit::{new_id, timestamp};
use afterword_proto::{
    internal::v1::{Action, Changeset, Edit, Proposal},
    v1::{Author, Evidence, Memory, MemoryTarget},
};

use super::quote::same_words;

pub(crate) const MAX_CONTENT_BYTES: usize = 2000;
const MAX_EDITS: usize = 256;

/// Why a proposal does not stand.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Refusal {
    NotSaid,
    QuoteTooShort,
    QuoteTooLong,
    BadContent,
    /// With the id of the memory that says it.
    Repeats(String),
    NoSuchMemory,
    UsersOwn,
    Stale,
    TooMany,
}

impl Refusal {
    /// For a review's summary.
    pub(crate) fn label(&self) -> &'static str {
        match self {
            Self::NotSaid | Self::QuoteTooShort => "not the user's words",
            Self::QuoteTooLong | Self::BadContent | Self::NoSuchMemory => "malformed",
            Self::Repeats(_) => "already known",
            Self::UsersOwn => "would change what the user wrote",
            Self::Stale => "the memory had changed",
            Self::TooMany => "too many for one review",
        }
    }
}

/// For the model, so that it can do better.
impl fmt::Display for Refusal {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(match self {
            Self::NotSaid => {
                "`evidence` is not in any of the user's messages; copy their exact words"
            }
            Self::QuoteTooShort => "`evidence` is too short to show anything",
            Self::QuoteTooLong => "`evidence` is too long; quote one sentence",
            Self::BadContent => "`content` must be one short statement",
            Self::Repeats(id) => return write!(formatter, "memory {id} already says this"),
            Self::NoSuchMemory => "no memory has that `id`",
            Self::UsersOwn => "the user wrote that memory, and only they can change it",
            Self::Stale => "that memory has changed since you saw it",
            Self::TooMany => "this review has made as many changes as one may",
        })
    }
}

pub(crate) struct Draft {
    revision: u64,
    memories: Vec<Memory>,
    edits: Vec<Edit>,
    now: i64,
}

impl Draft {
    pub(crate) fn new(revision: u64, memories: Vec<Memory>, now: i64) -> Self {
        Self { revision, memories, edits: Vec::new(), now }
    }

    pub(crate) fn memory(&self, memory_id: &str) -> Option<&Memory> {
        self.memories.iter().find(|memory| memory.memory_id == memory_id)
    }

    pub(crate) fn edits(&self) -> &[Edit] {
        &self.edits
    }

    /// Applies a proposal whose evidence has been found, or says why not.
    pub(crate) fn propose(&mut self, proposal: &Proposal) -> Result<(), Refusal> {
        let Proposal { memory_id, evidence, .. } = proposal;
        if self.edits.len() >= MAX_EDITS {
            return Err(Refusal::TooMany);
        }
        match proposal.action() {
            Action::Add => {}
            Action::Replace | Action::Remove => {
                let memory = self.memory(memory_id).ok_or(Refusal::NoSuchMemory)?;
                if memory.author() == Author::User {
                    return Err(Refusal::UsersOwn);
                }
                // A session may correct what it taught itself, even if its prompt has an older version.
                let cites = |quoted: &Evidence| {
                    evidence.iter().any(|own| own.session_id == quoted.session_id)
                };
                if proposal.base_version != memory.version && !memory.evidence.iter().any(cites) {
                    return Err(Refusal::Stale);
                }
            }
            Action::Unspecified => return Err(Refusal::BadContent),
        }
        if proposal.action() == Action::Remove {
            self.remove(memory_id, evidence.clone());
            return Ok(());
        }

        let content = proposal.content.trim();
        if content.is_empty() || content.len() > MAX_CONTENT_BYTES {
            return Err(Refusal::BadContent);
        }
        if let Some(known) =
            self.memories.iter().find(|memory| same_words(&memory.content, content))
        {
            return Err(Refusal::Repeats(known.memory_id.clone()));
        }
        self.put(memory_id, content, proposal.target(), Author::Agent, evidence.clone());
        Ok(())
    }

    /// Writes a memory's next version, or its first. An unspecified target leaves the old one.
    pub(crate) fn put(
        &mut self,
        memory_id: &str,
        content: &str,
        target: MemoryTarget,
        author: Author,
        evidence: Option<Evidence>,
    ) -> Memory {
        let before = self.take(memory_id);
        let now = Some(timestamp(self.now));
        let target = match (target, &before) {
            (MemoryTarget::Unspecified, Some(before)) => before.target(),
            (MemoryTarget::Unspecified, None) => MemoryTarget::User,
            (target, _) => target,
        };
        let after = Memory {
            memory_id: memory_id.to_owned(),
            target: target.into(),
            content: content.to_owned(),
            version: before.as_ref().map_or(1, |before| before.version + 1),
            author: author.into(),
            evidence: evidence.iter().cloned().collect(),
            created_at: before.as_ref().map_or(now, |before| before.created_at),
            updated_at: now,
        };
        self.memories.push(after.clone());
        self.edits.push(Edit { before, after: Some(after.clone()), evidence });
        after
    }

    pub(crate) fn remove(&mut self, memory_id: &str, evidence: Option<Evidence>) {
        if let Some(before) = self.take(memory_id) {
            self.edits.push(Edit { before: Some(before), after: None, evidence });
        }
    }

    /// `None` if nothing was edited.
    pub(crate) fn into_changeset(
        self,
        author: Author,
        session_id: &str,
        run_id: &str,
    ) -> Option<Changeset> {
        (!self.edits.is_empty()).then(|| Changeset {
            changeset_id: new_id(),
            revision: self.revision + 1,
            author: author.into(),
            session_id: session_id.to_owned(),
            run_id: run_id.to_owned(),
            created_at: self.now,
            edits: self.edits,
        })
    }

    fn take(&mut self, memory_id: &str) -> Option<Memory> {
        let place = self.memories.iter().position(|memory| memory.memory_id == memory_id)?;
        Some(self.memories.remove(place))
    }
}

#[cfg(test)]
mod tests {
    use proptest::{collection::vec, prelude::*, test_runner::RngSeed};

    use super::*;

    /// Holds `mine`, which the user wrote, and `learned`, at version 2.
    fn draft() -> Draft {
        let mut draft = Draft::new(0, Vec::new(), 0);
        draft.put("mine", "Uses fish.", MemoryTarget::User, Author::User, None);
        draft.put("learned", "Lives in Oslo.", MemoryTarget::User, Author::Agent, None);
        draft.put("learned", "Lives in Bergen.", MemoryTarget::User, Author::Agent, None);
        Draft::new(3, draft.memories, 0)
    }

    fn proposal(action: Action, id: &str, base_version: u32, content: &str) -> Proposal {
        let (memory_id, content) = (id.to_owned(), content.to_owned());
        Proposal { action: action.into(), memory_id, base_version, content, ..Default::default() }
    }

    #[test]
    fn each_rule_has_its_refusal() {
        let check = |action, id, version, content, expected| {
            assert_eq!(draft().propose(&proposal(action, id, version, content)), expected);
        };
        check(Action::Add, "new", 0, "Has a cat.", Ok(()));
        check(Action::Add, "new", 0, " uses  FISH", Err(Refusal::Repeats("mine".into())));
        check(Action::Add, "new", 0, " ", Err(Refusal::BadContent));
        check(Action::Replace, "learned", 2, "Lives in Bodø.", Ok(()));
        check(Action::Replace, "learned", 1, "Lives in Bodø.", Err(Refusal::Stale));
        check(Action::Replace, "other", 0, "Lives in Bodø.", Err(Refusal::NoSuchMemory));
        check(Action::Remove, "learned", 2, "", Ok(()));
        check(Action::Remove, "mine", 1, "", Err(Refusal::UsersOwn));
    }

    #[test]
    fn only_the_session_that_last_changed_a_memory_may_change_it_unseen() {
        let mut draft = draft();
        let mut replace = |session: &str, version, content| {
            let evidence = Some(Evidence { session_id: session.into(), ..Evidence::default() });
            draft.propose(&Proposal {
                evidence,
                ..proposal(Action::Replace, "learned", version, content)
            })
        };
        assert_eq!(replace("a", 0, "In Rome."), Err(Refusal::Stale));
        assert_eq!(replace("a", 2, "In Rome."), Ok(()));
        assert_eq!(replace("a", 2, "In Pisa."), Ok(()));
        assert_eq!(replace("b", 2, "In Bari."), Err(Refusal::Stale));
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn no_proposals_touch_the_users_memory_or_leave_two_that_say_the_same(
            wishes in vec((1..4i32, "mine|learned|0|1", 0..4u32, "a|A\\.|b|uses fish"), 0..12),
        ) {
            let mut draft = draft();
            let mine = draft.memory("mine").cloned();
            for (number, (action, id, version, content)) in wishes.into_iter().enumerate() {
                let action = Action::try_from(action).unwrap();
                let id = if action == Action::Add { number.to_string() } else { id };
                let _ = draft.propose(&proposal(action, &id, version, &content));
            }
            prop_assert_eq!(draft.memory("mine").cloned(), mine);
            for memory in &draft.memories {
                let alike = draft.memories.iter().filter(|m| same_words(&m.content, &memory.content));
                prop_assert_eq!(alike.count(), 1);
            }
        }
    }
}
