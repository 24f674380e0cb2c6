//! Erasing, down to the bytes.
//!
//! The transaction that deletes something also notes that a purge is owed. The purge is many short writes, with the
//! profile's others between them, and whatever a crash or a reader keeps it from is done by the upkeep.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex, Weak},
};

use afterword_kit::{Locked, ProfileName};
use futures::future::BoxFuture;

use super::Profile;
use crate::{
    db::{Connection, Engine},
    error::Result,
    tables::{
        knowledge::stamp::{self, Owed},
        search,
    },
};

/// Has a profile's purges take turns. One that has waited often finds its work done.
#[derive(Default)]
pub(super) struct Purges(Mutex<HashMap<ProfileName, Weak<tokio::sync::Mutex<()>>>>);

impl Purges {
    fn turn(&self, profile: &ProfileName) -> Arc<tokio::sync::Mutex<()>> {
        let mut turns = self.0.locked();
        turns.retain(|_, turn| turn.strong_count() > 0);
        let turn = turns.get(profile).and_then(Weak::upgrade).unwrap_or_default();
        turns.insert(profile.clone(), Arc::downgrade(&turn));
        turn
    }
}

impl Profile {
    /// Does a write that erases, and then purges. With `shrinks`, the room that it frees goes back to the disk.
    pub(super) async fn erase<T, F>(self, work: F, shrinks: bool) -> Result<T>
    where
        T: Send + 'static,
        F: for<'c> FnOnce(&'c mut Connection) -> BoxFuture<'c, Result<T>> + Send + 'static,
    {
        // What follows the write has to happen even if the caller hangs up.
        let erase = async move {
            // In a group, every page that it frees would be copied into memory for its savepoint.
            let outcome = self.db.write_alone(work).await;
            self.forget_erased().await;
            // It is gone whether or not the rest works, and the caller must be told so.
            if shrinks && let Err(error) = self.db.empty_log().await.and(self.db.shrink().await) {
                tracing::warn!(%error, "cannot give the room of what was erased back to the disk");
            }
            self.quiet.disturb(&self.name);
            if let Err(error) = self.purge().await {
                tracing::warn!(%error, "cannot purge what was erased; it will be tried again");
            }
            outcome
        };
        tokio::spawn(erase).await?
    }

    /// Removes what a SQLite file still holds of the erasures so far.
    pub(super) async fn purge(&self) -> Result<()> {
        let Engine::Sqlite = self.db.engine() else { return Ok(()) };
        let turn = self.purges.turn(&self.name);
        let _turn = turn.lock().await;
        let is_done = self.try_purge().await;
        if !matches!(is_done, Ok(true)) {
            self.quiet.disturb(&self.name);
        }
        is_done.map(drop)
    }

    async fn try_purge(&self) -> Result<bool> {
        let Owed { in_pages, in_index } =
            stamp::owed(&mut self.db.reader().await?, &self.name).await?;
        if in_index > 0 {
            // A merge that was under way has copied some of the terms already. The second round drops those.
            for _round in 0..2 {
                let mut has_work = self.merge_index(true).await?;
                while has_work {
                    has_work = self.merge_index(false).await?;
                }
            }
            self.pay(Owed { in_pages: 0, in_index: -in_index }).await?;
        }
        if in_pages > 0 {
            if !self.db.scrub().await? {
                return Ok(false);
            }
            self.pay(Owed { in_pages: -in_pages, in_index: 0 }).await?;
        }
        Ok(true)
    }

    async fn merge_index(&self, begins_round: bool) -> Result<bool> {
        let name = self.name.clone();
        self.db.write_alone(move |db| Box::pin(search::merge(db, name, begins_round))).await
    }

    async fn pay(&self, paid: Owed) -> Result<()> {
        let name = self.name.clone();
        self.db.write(move |db| Box::pin(async move { stamp::owe(db, &name, paid).await })).await
    }
}
