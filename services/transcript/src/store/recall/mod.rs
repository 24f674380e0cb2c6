//! Recall: one ranking over a profile's memories, skills and messages.
//!
//! Its index is in memory, made from the rows when it is first needed and brought up to date by each query. So both
//! engines rank alike, and nothing has to be written to find a text. Every hit is read from its row again, so an index
//! that is a moment behind cannot show what is hidden or erased.

mod embedding;
mod index;
mod query;

use std::{
    sync::{Arc, Mutex, MutexGuard},
    time::{Duration, Instant},
};

use afterword_embedder::{Embedder, Model, Status};
use afterword_kit::{Locked, ProfileName};
use afterword_proto::v1::{self, EmbedderState};
use hashlink::LinkedHashMap;

use self::index::Index;
use super::Profile;
use crate::tables::recall::ticks;

/// Of all profiles' indexes together.
const MAX_BYTES: usize = 2 << 30;
const IDLE_LIFETIME: Duration = Duration::from_secs(3600);

pub(super) struct Recall {
    embedder: Option<Embedder>,
    /// The least recently used first.
    indexes: Mutex<LinkedHashMap<ProfileName, Kept>>,
}

struct Kept {
    index: Index,
    /// Of its items and of its messages, as of the last query for each.
    bytes: [usize; 2],
    used: Instant,
}

impl Recall {
    pub(super) fn new(embedder: Option<Embedder>) -> Self {
        Self { embedder, indexes: Mutex::default() }
    }

    pub(super) fn embedder(&self) -> v1::Embedder {
        describe(self.embedder.as_ref())
    }

    /// Drops a profile's index.
    pub(super) fn forget(&self, profile: &ProfileName) {
        self.indexes().remove(profile).into_iter().for_each(index::discard);
    }

    /// Drops what has not been used for a while.
    pub(super) async fn rest(&self) {
        let is_idle = |(_, kept): &(_, &Kept)| kept.used.elapsed() >= IDLE_LIFETIME;
        let idle: Vec<_> =
            self.indexes().iter().take_while(is_idle).map(|(profile, _)| profile.clone()).collect();
        idle.iter().for_each(|profile| self.forget(profile));
        if let Some(embedder) = &self.embedder {
            embedder.rest().await;
        }
    }

    /// `None` while there is none to be had at once.
    async fn model(&self) -> Option<Arc<Model>> {
        self.embedder.as_ref()?.model().await
    }

    fn index(&self, profile: &ProfileName) -> Index {
        let mut indexes = self.indexes();
        let (index, bytes) =
            indexes.remove(profile).map(|kept| (kept.index, kept.bytes)).unwrap_or_default();
        indexes.insert(profile.clone(), Kept { index: index.clone(), bytes, used: Instant::now() });
        index
    }

    /// Notes how large an index has become, and has the least recently used make way.
    fn weigh(&self, profile: &ProfileName, part: usize, bytes: usize) {
        let (mut indexes, mut total) = (self.indexes(), 0);
        if let Some(kept) = indexes.get_mut(profile) {
            kept.bytes[part] = bytes;
        }
        let is_over = |(other, kept): &(&ProfileName, &Kept)| {
            total += kept.bytes.iter().sum::<usize>();
            total > MAX_BYTES && *other != profile
        };
        let over: Vec<_> =
            indexes.iter().rev().filter(is_over).map(|(other, _)| other.clone()).collect();
        drop(indexes);
        over.iter().for_each(|other| self.forget(other));
    }

    fn indexes(&self) -> MutexGuard<'_, LinkedHashMap<ProfileName, Kept>> {
        self.indexes.locked()
    }
}

impl Profile {
    /// Drops what an erasure has outdated of the index, so that no key or vector of its text stays in memory.
    pub(super) async fn forget_erased(&self) {
        let marks = async { ticks::marks(&mut self.db.reader().await?, &self.name).await }.await;
        let mut indexes = self.recall.indexes();
        let Some(kept) = indexes.get_mut(&self.name) else { return };
        index::discard(std::mem::take(&mut kept.index.messages));
        kept.bytes[1] = 0;
        let holds = kept
            .index
            .items
            .try_lock()
            .ok()
            .zip(marks.ok())
            .is_some_and(|(items, marks)| items.basis.erased_in == marks.items_erased_in);
        if !holds {
            index::discard(std::mem::take(&mut kept.index.items));
            kept.bytes[0] = 0;
        }
    }
}

/// How an embedder stands, as clients are told.
pub fn describe(embedder: Option<&Embedder>) -> v1::Embedder {
    let (state, percent, problem) = match embedder.map(Embedder::status) {
        None => (EmbedderState::Off, 0, String::new()),
        Some(Status::Absent) => (EmbedderState::Absent, 0, String::new()),
        Some(Status::Downloading { percent }) => {
            (EmbedderState::Downloading, percent, String::new())
        }
        Some(Status::Ready) => (EmbedderState::Ready, 0, String::new()),
        Some(Status::Failed(error)) => (EmbedderState::Failed, 0, error.to_string()),
    };
    let model = embedder.map_or_else(String::new, Embedder::name);
    v1::Embedder { model, state: state.into(), percent: percent.try_into().unwrap_or(100), problem }
}
