//! Which profiles may have connections. There is room for only so many, and the least recently used makes way.

use std::sync::{Arc, Mutex, MutexGuard};

use afterword_kit::{Locked, ProfileName};
use hashlink::LinkedHashMap;
use rustix::process::{Resource, getrlimit};
use tokio::sync::Notify;

use crate::db::Database;

/// A busy profile's writer and readers each hold its file and its log.
const DESCRIPTORS_PER_PROFILE: u64 = 16;
const MAX_PROFILES: u64 = 128;

/// Why a profile is opened.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Purpose {
    /// It stays open for the next one.
    Request,
    /// A look at every profile in turn, which leaves a closed one closed.
    Scan,
}

pub(super) struct OpenProfiles {
    room: usize,
    /// The least recently used first.
    entries: Mutex<LinkedHashMap<ProfileName, Entry>>,
    vacated: Notify,
}

struct Entry {
    database: Database,
    users: usize,
    was_requested: bool,
}

/// Keeps a profile from making way.
pub(crate) struct InUse {
    open: Arc<OpenProfiles>,
    profile: ProfileName,
}

impl OpenProfiles {
    /// They get half of the process's descriptors at most.
    pub(super) fn new() -> Arc<Self> {
        let descriptors = getrlimit(Resource::Nofile).current.unwrap_or(u64::MAX);
        let room = (descriptors / 2 / DESCRIPTORS_PER_PROFILE).clamp(2, MAX_PROFILES);
        let room = room.try_into().unwrap_or(usize::MAX);
        Arc::new(Self { room, entries: Mutex::default(), vacated: Notify::new() })
    }

    /// Waits while every open profile is in the middle of an operation.
    pub(super) async fn admit(
        self: &Arc<Self>,
        profile: &ProfileName,
        database: &Database,
        purpose: Purpose,
    ) -> InUse {
        let displaced = loop {
            let mut vacated = std::pin::pin!(self.vacated.notified());
            vacated.as_mut().enable();
            match self.try_admit(profile, database, purpose) {
                Some(displaced) => break displaced,
                None => vacated.await,
            }
        };
        let in_use = InUse { open: Arc::clone(self), profile: profile.clone() };
        if let Some(Entry { database, .. }) = displaced {
            // It has to close even if this caller hangs up.
            let _ = tokio::spawn(async move { database.disconnect().await }).await;
        }
        in_use
    }

    /// `None` if there is no room; otherwise the entry that has made way, if one had to.
    fn try_admit(
        &self,
        profile: &ProfileName,
        database: &Database,
        purpose: Purpose,
    ) -> Option<Option<Entry>> {
        let (mut entries, mut displaced) = (self.entries(), None);
        if entries.len() >= self.room && !entries.contains_key(profile) {
            let idle = entries.iter().find(|(_, entry)| entry.users == 0)?.0.clone();
            displaced = entries.remove(&idle);
        }
        let before = entries.remove(profile);
        let (users, was_requested) = before.map_or((0, false), |e| (e.users, e.was_requested));
        let entry = Entry {
            database: database.clone(),
            users: users + 1,
            was_requested: was_requested || purpose == Purpose::Request,
        };
        entries.insert(profile.clone(), entry);
        Some(displaced)
    }

    /// Closes a profile that only a scan has opened.
    pub(super) async fn end_scan(&self, profile: &ProfileName) {
        let unwanted = {
            let mut entries = self.entries();
            let is_unwanted =
                entries.get(profile).is_some_and(|e| e.users == 0 && !e.was_requested);
            is_unwanted.then(|| entries.remove(profile)).flatten()
        };
        if let Some(Entry { database, .. }) = unwanted {
            database.disconnect().await;
        }
    }

    fn entries(&self) -> MutexGuard<'_, LinkedHashMap<ProfileName, Entry>> {
        self.entries.locked()
    }
}

impl Drop for InUse {
    fn drop(&mut self) {
        if let Some(entry) = self.open.entries().get_mut(&self.profile) {
            entry.users -= 1;
        }
        self.open.vacated.notify_one();
    }
}
