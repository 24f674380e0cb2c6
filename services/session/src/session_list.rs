//! Tells those who watch a profile's list which sessions have changed.
//!
//! Only ids are passed on, and the watcher reads each row from the store. So any number of changes to one
//! session cost a slow watcher one entry, and no row is ever older than the one before it.

use std::{
    collections::{BTreeSet, HashMap},
    sync::{Arc, Mutex, Weak},
};

use afterword_kit::{Locked, ProfileName, SessionId};
use tokio::sync::Notify;

/// With more than this waiting, a new snapshot is cheaper.
const MAX_PENDING: usize = 4096;

#[derive(Default)]
pub(crate) struct SessionLists(Mutex<HashMap<ProfileName, Vec<Weak<ListSubscription>>>>);

#[derive(Default)]
pub(crate) struct ListSubscription {
    pending: Mutex<Pending>,
    wake: Notify,
}

pub(crate) enum Pending {
    Sessions(BTreeSet<SessionId>),
    Everything,
}

impl Default for Pending {
    fn default() -> Self {
        Self::Sessions(BTreeSet::new())
    }
}

impl SessionLists {
    pub(crate) fn subscribe(&self, profile: &ProfileName) -> Arc<ListSubscription> {
        let subscription = Arc::default();
        let mut profiles = self.0.locked();
        profiles.retain(|_, watchers| {
            watchers.retain(|watcher| watcher.strong_count() > 0);
            !watchers.is_empty()
        });
        profiles.entry(profile.clone()).or_default().push(Arc::downgrade(&subscription));
        subscription
    }

    /// Call it after the commit.
    pub(crate) fn changed(&self, profile: &ProfileName, session_ids: &[SessionId]) {
        self.tell(Some(profile), |watcher| watcher.changed(session_ids));
    }

    pub(crate) fn erased(&self, profile: &ProfileName) {
        self.tell(Some(profile), ListSubscription::everything_changed);
    }

    /// Has every watcher read its list again.
    pub(crate) fn doubt_all(&self) {
        self.tell(None, ListSubscription::everything_changed);
    }

    fn tell(&self, profile: Option<&ProfileName>, note: impl Fn(&ListSubscription)) {
        let profiles = self.0.locked();
        let tell = |watchers: &Vec<Weak<_>>| {
            watchers.iter().filter_map(Weak::upgrade).for_each(|w| note(&w))
        };
        match profile {
            Some(profile) => profiles.get(profile).into_iter().for_each(tell),
            None => profiles.values().for_each(tell),
        }
    }
}

impl ListSubscription {
    pub(crate) fn changed(&self, session_ids: &[SessionId]) {
        match &mut *self.pending.locked() {
            Pending::Sessions(ids) if ids.len() < MAX_PENDING => {
                ids.extend(session_ids.iter().cloned())
            }
            pending => *pending = Pending::Everything,
        }
        self.wake.notify_one();
    }

    pub(crate) fn everything_changed(&self) {
        *self.pending.locked() = Pending::Everything;
        self.wake.notify_one();
    }

    pub(crate) async fn next(&self) -> Pending {
        self.wake.notified().await;
        std::mem::take(&mut self.pending.locked())
    }
}
