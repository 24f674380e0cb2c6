//! Creating, changing and deleting profiles.
//!
//! Making or removing a file cannot join a transaction. So while either goes on, the profile's row is marked
//! as being erased, and whatever a crash leaves of it is removed. A row without the mark always had a file.

use std::sync::{Arc, atomic::Ordering};

use afterword_kit::{ProfileName, Reason};
use afterword_proto::{
    internal::v1::{Receipt, UpdateProfileRequest},
    v1,
};
use tokio::sync::MutexGuard;

use super::{Profile, Store};
use crate::{
    db::{
        Page,
        sqlite::{ProfileFiles, Purpose},
    },
    error::{Error, Result},
    tables::{profiles, receipts},
};

impl Store {
    pub(crate) async fn create_profile(
        self: &Arc<Self>,
        name: ProfileName,
        created_at: i64,
        receipt: Option<Receipt>,
    ) -> Result<()> {
        // Each step has to end before the lock is given up, even if the caller hangs up.
        let store = Arc::clone(self);
        let create = async move {
            let alone = store.changing.lock().await;
            store.finish_erasing(&alone).await?;
            let listed = store.add_profile(name.clone(), created_at, receipt.clone()).await;
            listed.and(store.finish_erasing(&alone).await)?;
            store.health.forget(&name);
            drop(alone);
            // The id is now taken inside the profile too.
            let Profile { name, db, _in_use, .. } =
                store.open_profile(name, Purpose::Request).await?;
            db.write(|db| {
                Box::pin(async move {
                    receipts::WITHIN_PROFILE.insert(db, &name, receipt.as_ref(), None).await
                })
            })
            .await
        };
        tokio::spawn(create).await?
    }

    async fn add_profile(
        &self,
        name: ProfileName,
        created_at: i64,
        receipt: Option<Receipt>,
    ) -> Result<()> {
        let has_file = self.files.is_some();
        if let Some(files) = &self.files {
            self.make_file(files, name.clone(), created_at).await?;
        }
        self.control
            .write(move |db| {
                Box::pin(async move {
                    if has_file {
                        profiles::unmark(db, &name).await?;
                    } else if !profiles::insert(db, &name, created_at).await? {
                        return Err(exists(&name));
                    }
                    receipts::OF_PROFILES.insert(db, &name, receipt.as_ref(), None).await
                })
            })
            .await
    }

    async fn make_file(&self, files: &ProfileFiles, name: ProfileName, now: i64) -> Result<()> {
        let file = files.file(&name);
        let has_data = file.require_present().is_ok();
        let mark = self.control.write(move |db| {
            Box::pin(async move {
                if !profiles::insert(db, &name, now).await? {
                    Err(exists(&name))
                } else if has_data {
                    Err(Error::unlisted(&name))
                } else {
                    profiles::mark_erasing(db, &name).await
                }
            })
        });
        mark.await?;
        file.create().await
    }

    pub(crate) async fn get_profile(&self, name: &ProfileName) -> Result<v1::Profile> {
        profiles::get(&mut self.control.reader().await?, name).await
    }

    pub(crate) async fn list_profiles(&self, after: &str, limit: u32) -> Result<Page<v1::Profile>> {
        profiles::list(&mut self.control.reader().await?, after, limit).await
    }

    pub(super) async fn profile_names(&self) -> Result<Vec<ProfileName>> {
        profiles::names(&mut self.control.reader().await?, false).await
    }

    pub(crate) async fn update_profile(&self, request: UpdateProfileRequest) -> Result<()> {
        let UpdateProfileRequest { profile, changes, receipt } = request;
        // It has the profile's instructions.
        let receipt = receipt.map(|receipt| Receipt { item_key: profile.clone(), ..receipt });
        let name = ProfileName::parse(&profile)?;
        self.require_unused(&name, receipt.as_ref()).await?;
        self.control
            .write(move |db| {
                Box::pin(async move {
                    profiles::update(db, &name, &changes.unwrap_or_default()).await?;
                    receipts::OF_PROFILES.insert(db, &name, receipt.as_ref(), None).await
                })
            })
            .await
    }

    pub(crate) async fn delete_profile(
        self: &Arc<Self>,
        name: ProfileName,
        receipt: Option<Receipt>,
    ) -> Result<()> {
        if name.is_default() {
            let advice = "cannot be `default`, which always exists; name another profile";
            return Err(afterword_kit::Error::invalid("profile", advice).into());
        }
        self.require_unused(&name, receipt.as_ref()).await?;
        // Once the mark is written the erase has to follow, even if the caller hangs up.
        let store = Arc::clone(self);
        let erase = async move {
            let alone = store.changing.lock().await;
            let mark = store.control.write(move |db| {
                Box::pin(async move {
                    profiles::mark_erasing(db, &name).await?;
                    receipts::OF_PROFILES.insert(db, &name, receipt.as_ref(), None).await
                })
            });
            mark.await.and(store.finish_erasing(&alone).await)
        };
        tokio::spawn(erase).await?
    }

    pub(super) async fn finish_erasing(&self, _changing: &MutexGuard<'_, ()>) -> Result<()> {
        let names = profiles::names(&mut self.control.reader().await?, true).await?;
        for name in names {
            if let Some(files) = &self.files {
                files.erase(&name).await?;
            }
            self.health.forget(&name);
            self.recall.forget(&name);
            self.control
                .write(|db| {
                    Box::pin(async move {
                        receipts::OF_PROFILES.erase_all_items(db, &name).await?;
                        profiles::remove_erased(db, &name).await
                    })
                })
                .await?;
            self.scrub_control().await;
        }
        Ok(())
    }

    /// Clears the bytes of what has been deleted from SQLite's control file. If a reader is in the way, the upkeep does.
    pub(super) async fn scrub_control(&self) {
        self.owes_scrub.store(false, Ordering::Relaxed);
        match self.control.scrub().await {
            Ok(is_done) => drop(self.owes_scrub.fetch_or(!is_done, Ordering::Relaxed)),
            Err(error) => {
                tracing::warn!(%error, "cannot purge what was erased from the control file")
            }
        }
    }
}

fn exists(name: &ProfileName) -> Error {
    let message = format!("profile `{name}` exists; use it, or choose another name");
    Error::refused(Reason::ProfileExists, message)
}
