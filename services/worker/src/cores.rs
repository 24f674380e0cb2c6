//! The core: the knowledge that a system prompt holds. Agents with the same core share one copy of it.
//!
//! A copy is kept under all that it depends on, so none is ever stale. It lives for as long as an agent has it.

use std::{
    collections::HashMap,
    hash::Hash,
    sync::{Arc, Mutex, Weak},
};

use afterword_kit::{Locked, ProfileName, Result, StoreClient, pool};
use afterword_proto::{
    internal::v1::KnowledgeStamp,
    v1::{RecalledItem, Skill},
};
use prost::Message;

use crate::{
    calendar::Calendar,
    knowledge::{Knowledge, Period},
    offer::Offer,
    prompt::{Lists, Room},
};

#[derive(Default)]
pub(crate) struct Core {
    pub(crate) lists: Lists,
    /// All that the snapshot has, by name. Most changes leave these alone, so many cores share them.
    skills: Arc<Vec<Skill>>,
    pub(crate) bytes: usize,
}

impl Core {
    /// Whether some skill waits for the user to name it, is for another system, or had no room.
    pub(crate) fn has_unlisted_skills(&self) -> bool {
        self.lists.listed_skills.len() < self.skills.len()
    }

    /// Whether the lists have this version of an item.
    pub(crate) fn shows(&self, item: &RecalledItem) -> bool {
        let is_it = |place: &usize| {
            (&self.skills[*place].name, self.skills[*place].version)
                == (&item.skill_name, item.version)
        };
        self.lists.listed_memories.contains(&Lists::mark(&item.memory_id, item.version))
            || self.lists.listed_skills.iter().any(is_it)
    }

    /// Whether a skill is one that the lists would have had, given room.
    pub(crate) fn offers(&self, name: &str) -> bool {
        self.unlisted_skill(name).is_some_and(|skill| Offer::of(skill) == Offer::Always)
    }

    pub(crate) fn unlisted_skill(&self, name: &str) -> Option<&Skill> {
        let place = self.skills.binary_search_by(|skill| skill.name.as_str().cmp(name)).ok()?;
        self.lists.listed_skills.binary_search(&place).is_err().then(|| &self.skills[place])
    }
}

/// A profile's knowledge at a snapshot, less what had been withdrawn by the time of a stamp.
#[derive(Clone)]
pub(crate) struct Basis {
    pub(crate) snapshot: u64,
    pub(crate) stamp: KnowledgeStamp,
    /// In which its days are told.
    pub(crate) zone: String,
    /// Whose memories it has, beside those that hold everywhere.
    pub(crate) project: String,
}

/// A profile, its generation, and a revision.
type Version = (ProfileName, String, u64);

pub(crate) struct Cores {
    store: StoreClient,
    /// By zone and project too.
    cores: Shared<(Version, Room, String, String), Core>,
    /// With or without their bodies.
    skills: Shared<(Version, bool), Vec<Skill>>,
}

impl Cores {
    pub(crate) fn new(store: StoreClient) -> Self {
        Self { store, cores: Shared(Mutex::default()), skills: Shared(Mutex::default()) }
    }

    pub(crate) async fn get(
        &self,
        profile: &ProfileName,
        basis: &Basis,
        room: Room,
    ) -> Result<Arc<Core>> {
        let Basis { snapshot, ref stamp, ref zone, ref project } = *basis;
        let version = |revision| (profile.clone(), stamp.generation.clone(), revision);
        let (knowledge, period) =
            (Knowledge { store: &self.store, profile, project }, Period::until(snapshot));
        let read = || async move {
            // A model that cannot call `skill_view` is given the bodies.
            let with_bodies = !room.has_tools;
            let key = (version(snapshot.min(stamp.skills_revision)), with_bodies);
            let skills = self.skills.get(key, || knowledge.skills(period, with_bodies)).await?;
            let found = knowledge.memories(period, room.bytes, room.bytes_per_memory()).await?;
            let is_empty = found.memories.is_empty() && !found.more && skills.is_empty();
            let calendar = Calendar::of(zone);
            let write = move || {
                let lists = Lists::new(found.memories, found.more, &skills, room, &calendar);
                let bytes = skills.iter().map(Message::encoded_len).sum::<usize>();
                Core { bytes: bytes + lists.len(), lists, skills }
            };
            if is_empty { Ok(Core::default()) } else { pool::run(profile, write).await }
        };
        self.cores.get((version(snapshot), room, zone.clone(), project.clone()), read).await
    }
}

struct Shared<K, V>(Mutex<HashMap<K, Weak<V>>>);

impl<K: Hash + Eq, V> Shared<K, V> {
    async fn get<F: Future<Output = Result<V>>>(
        &self,
        key: K,
        read: impl FnOnce() -> F,
    ) -> Result<Arc<V>> {
        let copies = || self.0.locked();
        if let Some(copy) = copies().get(&key).and_then(Weak::upgrade) {
            return Ok(copy);
        }
        let value = Box::pin(read()).await?;
        let mut copies = copies();
        copies.retain(|_, copy| copy.strong_count() > 0);
        // Another attempt may have read it meanwhile.
        let copy = copies.get(&key).and_then(Weak::upgrade).unwrap_or_else(|| Arc::new(value));
        copies.insert(key, Arc::downgrade(&copy));
        Ok(copy)
    }
}
