//! Tells those who watch a profile's list which sessions have changed.
//!
//! Only ids are passed on, and the watcher reads each row from the store. So any number of changes to one
//! session cost a slow watcher one entry, and no row is ever older than the one before it.

use std::{
    collections::{BTreeSet, HashMap},
    sync::{Arc, Mutex, MutexGuard, PoisonError, Weak},
};

use afterword_kit::ProfileName;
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
    Sessions(BTreeSet<String>),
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
        let mut profiles = lock(&self.0);
        profiles.retain(|_, watchers| {
            watchers.retain(|watcher| watcher.strong_count() > 0);
            !watchers.is_empty()
        });
        profiles.entry(profile.clone()).or_default().push(Arc::downgrade(&subscription));
        subscription
    }

    /// Call it after the commit.
    pub(crate) fn changed(&self, profile: &ProfileName, session_ids: &[String]) {
        self.tell(profile, |pending| match pending {
            Pending::Sessions(ids) if ids.len() < MAX_PENDING => {
                ids.extend(session_ids.iter().cloned())
            }
            _ => *pending = Pending::Everything,
        });
    }

    pub(crate) fn erased(&self, profile: &ProfileName) {
        self.tell(profile, |pending| *pending = Pending::Everything);
    }

    fn tell(&self, profile: &ProfileName, note: impl Fn(&mut Pending)) {
        for watcher in lock(&self.0).get(profile).into_iter().flatten().filter_map(Weak::upgrade) {
            note(&mut lock(&watcher.pending));
            watcher.wake.notify_one();
        }
    }
}

impl ListSubscription {
    pub(crate) async fn next(&self) -> Pending {
        self.wake.notified().await;
        std::mem::take(&mut lock(&self.pending))
    }
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
