//! Reads a profile's memories and skills from the store, each time only those that are needed.

use afterword_kit::{ProfileName, Result, SessionId, StoreClient};
use afterword_proto::{
    internal::v1::{
        EditRecord, FindIdsRequest, GetKnowledgeStampRequest, Item, KnowledgeStamp,
        ListChangesetsRequest, ListItemsRequest, RankMemoriesRequest, RankMemoriesResponse,
        ReadAroundRequest, RecallRequest, RecallResponse,
    },
    v1::{self, Memory, RecallHit, RecallKind, Skill},
};

const WAITING_CHANGESETS: u32 = 200;

#[derive(Clone, Copy)]
pub(crate) struct Knowledge<'a> {
    pub(crate) store: &'a StoreClient,
    pub(crate) profile: &'a ProfileName,
    /// No other's memories are read.
    pub(crate) project: &'a str,
}

/// The items as they were at one revision, and of them only those made after another.
#[derive(Clone, Copy)]
pub(crate) struct Period<'a> {
    after: Option<u64>,
    snapshot: u64,
    except_session_id: &'a str,
}

impl<'a> Period<'a> {
    pub(crate) fn until(snapshot: u64) -> Self {
        Self { after: None, snapshot, except_session_id: "" }
    }

    pub(crate) fn since(after: u64) -> Self {
        Self { after: Some(after), ..Self::until(u64::MAX) }
    }

    /// Without those that a session made itself.
    pub(crate) fn except(self, session_id: &'a SessionId) -> Self {
        Self { except_session_id: session_id.as_str(), ..self }
    }
}

/// Which of the items near to a text are wanted.
#[derive(Clone, Copy)]
pub(crate) struct Choice {
    pub(crate) limit: usize,
    /// None that is far behind the nearest, unless it shares a word with the text.
    pub(crate) selective: bool,
}

impl Choice {
    pub(crate) const fn best(limit: usize) -> Self {
        Self { limit, selective: false }
    }
}

impl Knowledge<'_> {
    /// With the profile's time zone.
    pub(crate) async fn stamp(self) -> Result<(KnowledgeStamp, String)> {
        let request = GetKnowledgeStampRequest { profile: self.profile.to_string() };
        let found = self
            .store
            .call(request, |mut c, r| async move { c.get_knowledge_stamp(r).await })
            .await?;
        Ok((found.stamp.unwrap_or_default(), found.time_zone))
    }

    /// Those that fit `max_bytes`, if each takes `bytes_per_memory` beside its text: the pinned, the user's own, then the newest.
    pub(crate) async fn memories(
        self,
        period: Period<'_>,
        max_bytes: usize,
        bytes_per_memory: usize,
    ) -> Result<RankMemoriesResponse> {
        let request = RankMemoriesRequest {
            profile: self.profile.to_string(),
            snapshot: period.snapshot,
            made_after: period.after,
            project: self.project.to_owned(),
            except_session_id: period.except_session_id.to_owned(),
            max_bytes: max_bytes as u64,
            bytes_per_memory: bytes_per_memory as u64,
        };
        self.store.call(request, |mut c, r| async move { c.rank_memories(r).await }).await
    }

    /// By name, without their files.
    pub(crate) async fn skills(self, period: Period<'_>, with_bodies: bool) -> Result<Vec<Skill>> {
        let request = ListItemsRequest {
            profile: self.profile.to_string(),
            key_prefix: Item::SKILLS.to_owned(),
            snapshot: Some(period.snapshot),
            made_after: period.after.unwrap_or(0),
            without_bodies: !with_bodies,
            ..Default::default()
        };
        let skills = self
            .store
            .items(request)
            .await?
            .into_iter()
            .filter(|edit| {
                edit.session_id.is_empty() || edit.session_id != period.except_session_id
            })
            .filter_map(|edit| edit.skill());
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

    /// As it is now, for `None`.
    pub(crate) async fn memory(
        self,
        memory_id: &str,
        snapshot: Option<u64>,
    ) -> Result<Option<Memory>> {
        match afterword_kit::id::check("id", memory_id) {
            Ok(id) => Ok(self
                .item(&Item::memory_named(id), snapshot)
                .await?
                .and_then(|edit| edit.memory())),
            Err(_) => Ok(None),
        }
    }

    /// The ids of the memories that have this handle.
    pub(crate) async fn ids(self, handle: &str) -> Result<Vec<String>> {
        let request = FindIdsRequest {
            profile: self.profile.to_string(),
            handle: handle.to_owned(),
            of_changesets: false,
        };
        Ok(self.store.call(request, |mut c, r| async move { c.find_ids(r).await }).await?.ids)
    }

    /// What other agents have proposed, among the newest changesets that wait.
    pub(crate) async fn unquoted(self) -> Result<Vec<Memory>> {
        let request = ListChangesetsRequest {
            profile: self.profile.to_string(),
            pending_only: true,
            limit: WAITING_CHANGESETS,
            ..Default::default()
        };
        let page =
            self.store.call(request, |mut c, r| async move { c.list_changesets(r).await }).await?;
        let steps = page.entries.into_iter().flat_map(|entry| entry.steps);
        let proposed = steps.filter_map(|step| step.edit.filter(EditRecord::is_unquoted)?.memory());
        Ok(proposed.filter(|memory| ["", self.project].contains(&&*memory.project)).collect())
    }

    /// The items that bear most on a text, best first, without skills' bodies.
    pub(crate) async fn nearest(
        self,
        kinds: &[RecallKind],
        text: &str,
        Choice { limit, selective }: Choice,
    ) -> Result<Vec<EditRecord>> {
        let (kinds, limit) =
            (kinds.iter().map(|&kind| kind.into()).collect(), limit.try_into().unwrap_or(i32::MAX));
        let wanted =
            v1::RecallRequest { query: text.to_owned(), kinds, limit, ..Default::default() };
        Ok(self
            .recall(wanted, RecallRequest { text_bytes: u32::MAX, selective, ..Default::default() })
            .await?
            .items)
    }

    pub(crate) async fn recall(
        self,
        wanted: v1::RecallRequest,
        request: RecallRequest,
    ) -> Result<RecallResponse> {
        let wanted = Some(v1::RecallRequest { project: self.project.to_owned(), ..wanted });
        let request = RecallRequest {
            profile: self.profile.to_string(),
            wanted,
            only_shared_memories: true,
            ..request
        };
        self.store.call(request, |mut c, r| async move { c.recall(r).await }).await
    }

    pub(crate) async fn read_around(self, request: ReadAroundRequest) -> Result<Vec<RecallHit>> {
        let request = ReadAroundRequest { profile: self.profile.to_string(), ..request };
        Ok(self
            .store
            .call_once(request, |mut c, r| async move { c.read_around(r).await })
            .await?
            .messages)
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
