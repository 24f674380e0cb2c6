//! Reads a profile's memories and skills from the store, each time only those that are needed.

use afterword_kit::{ProfileName, Result, StoreClient};
use afterword_proto::{
    internal::v1::{
        EditRecord, FindItemsRequest, GetKnowledgeStampRequest, Item, KnowledgeStamp,
        ListItemsRequest, RankMemoriesRequest, RankMemoriesResponse,
    },
    v1::{Memory, Skill},
};

#[derive(Clone, Copy)]
pub(crate) struct Knowledge<'a> {
    pub(crate) store: &'a StoreClient,
    pub(crate) profile: &'a ProfileName,
}

/// The items as they were at one revision, and of them only those made after another.
#[derive(Clone, Copy)]
pub(crate) struct Period {
    after: u64,
    snapshot: u64,
}

impl Period {
    pub(crate) fn until(snapshot: u64) -> Self {
        Self { after: 0, snapshot }
    }

    pub(crate) fn since(after: u64) -> Self {
        Self { after, snapshot: u64::MAX }
    }
}

/// How many of a search's words an item must have.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Having {
    All,
    Any,
}

impl Knowledge<'_> {
    pub(crate) async fn stamp(self) -> Result<KnowledgeStamp> {
        let request = GetKnowledgeStampRequest { profile: self.profile.to_string() };
        let found = self
            .store
            .call(request, |mut c, r| async move { c.get_knowledge_stamp(r).await })
            .await?;
        Ok(found.stamp.unwrap_or_default())
    }

    /// Those that fit `max_bytes`, if each takes `bytes_per_memory` beside its text: the user's own, then the newest.
    pub(crate) async fn memories(
        self,
        period: Period,
        max_bytes: usize,
        bytes_per_memory: usize,
    ) -> Result<RankMemoriesResponse> {
        let request = RankMemoriesRequest {
            profile: self.profile.to_string(),
            snapshot: period.snapshot,
            made_after: period.after,
            max_bytes: max_bytes as u64,
            bytes_per_memory: bytes_per_memory as u64,
        };
        self.store.call(request, |mut c, r| async move { c.rank_memories(r).await }).await
    }

    /// By name, without their files.
    pub(crate) async fn skills(self, period: Period, with_bodies: bool) -> Result<Vec<Skill>> {
        let request = ListItemsRequest {
            profile: self.profile.to_string(),
            key_prefix: Item::SKILLS.to_owned(),
            snapshot: Some(period.snapshot),
            made_after: period.after,
            without_bodies: !with_bodies,
            ..Default::default()
        };
        let skills = self.store.items(request).await?.into_iter().filter_map(|edit| edit.skill());
        // No prompt shows these, so no agent need keep them.
        Ok(skills.map(|skill| Skill { files: Vec::new(), evidence: Vec::new(), ..skill }).collect())
    }

    /// The edit that a skill is now, with its files' data.
    pub(crate) async fn skill(self, name: &str) -> Result<Option<EditRecord>> {
        match afterword_knowledge::skill::is_name(name) {
            true => self.item(&Item::skill_named(name), None).await,
            false => Ok(None),
        }
    }

    pub(crate) async fn memory_at(self, memory_id: &str, snapshot: u64) -> Result<Option<Memory>> {
        match afterword_kit::id::check("id", memory_id) {
            Ok(id) => Ok(self
                .item(&Item::memory_named(id), Some(snapshot))
                .await?
                .and_then(|edit| edit.memory())),
            Err(_) => Ok(None),
        }
    }

    /// The memories or the skills with the most of some terms or roots, and among equals the last by key.
    pub(crate) async fn find(
        self,
        key_prefix: &str,
        having: Having,
        words: impl IntoIterator<Item = String>,
        limit: u32,
    ) -> Result<Vec<EditRecord>> {
        let request = FindItemsRequest {
            profile: self.profile.to_string(),
            key_prefix: key_prefix.to_owned(),
            words: words.into_iter().collect(),
            all_words: having == Having::All,
            limit,
        };
        Ok(self.store.call(request, |mut c, r| async move { c.find_items(r).await }).await?.items)
    }

    async fn item(self, item: &Item, snapshot: Option<u64>) -> Result<Option<EditRecord>> {
        let (profile, item_key) = (self.profile.to_string(), item.key());
        let request = ListItemsRequest {
            profile,
            item_key,
            snapshot,
            with_files: true,
            ..Default::default()
        };
        Ok(self.store.items(request).await?.pop())
    }
}

/// Some of a profile's items.
#[derive(Clone, Default)]
pub(crate) struct Items {
    pub(crate) memories: Vec<Memory>,
    pub(crate) skills: Vec<Skill>,
}

impl Items {
    /// Takes in an edit that is newer than any of these.
    pub(crate) fn apply(&mut self, edit: &EditRecord) {
        let item = edit.item();
        match item.as_skill() {
            Some(_) => self.skills.retain(|skill| skill.name != item.name()),
            None => self.memories.retain(|memory| memory.memory_id != item.name()),
        }
        self.memories.extend(edit.memory());
        self.skills.extend(edit.skill());
    }
}

impl<'a> FromIterator<&'a EditRecord> for Items {
    /// From the oldest edit to the newest.
    fn from_iter<T: IntoIterator<Item = &'a EditRecord>>(edits: T) -> Self {
        let mut items = Self::default();
        edits.into_iter().for_each(|edit| items.apply(edit));
        items
    }
}
