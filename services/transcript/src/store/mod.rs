//! The store's operations, each one snapshot or one transaction.
//!
//! What spans profiles is here. Everything else needs a [`Profile`], which reaches no other's data.

mod commit;
mod health;
mod knowledge;
mod ownership;
mod profile;
mod quiet;
mod tokens;
mod upkeep;

use std::sync::Arc;

use afterword_kit::{ProfileName, Reason, now_micros};
use afterword_proto::{
    internal::v1::{Receipt, UpdateProfileRequest},
    v1,
};
use tokio::sync::Mutex;

use self::{
    health::Health,
    quiet::{Quiet, Scan},
};
pub(crate) use self::{health::Intent, profile::Profile};
use crate::{
    Location,
    db::{self, Database, Page, sqlite::ProfileFiles},
    error::{Error, Result},
    tables::{profiles, receipts},
};

pub(crate) struct Store {
    /// Profiles, tokens and leases. On PostgreSQL, everything else as well.
    control: Database,
    /// The same, for writing leases.
    leases: Database,
    /// On SQLite.
    files: Option<ProfileFiles>,
    /// Keeps a slow erase from removing the files of a new profile with the same name.
    erasing: Mutex<()>,
    quiet: Arc<Quiet>,
    health: Health,
}

impl Store {
    pub(crate) async fn open(location: Location) -> Result<Self> {
        let ((control, leases), files) = match location {
            Location::Sqlite(directory) => {
                let (control, files) = db::sqlite::open(&directory).await?;
                ((control.clone(), control), Some(files))
            }
            Location::Postgres(url) => (db::postgres::connect(&url).await?, None),
        };
        let default = ProfileName::default_profile();
        control
            .write(|db| Box::pin(async move { profiles::insert(db, &default, now_micros()).await }))
            .await?;
        let quiet = Arc::new(Quiet::new(files.is_some()));
        let store = Self {
            control,
            leases,
            files,
            erasing: Mutex::new(()),
            quiet,
            health: Health::default(),
        };
        store.finish_erasing().await?;
        // A damaged or newer file should stop the start, not the first request.
        store.open_profile(ProfileName::default_profile()).await?;
        Ok(store)
    }

    pub(crate) async fn close(&self) {
        if let Some(files) = &self.files {
            files.close().await;
        }
        self.control.close().await;
        self.leases.close().await;
    }

    /// Does one operation in a profile, and notes what its failure says of the store's health.
    pub(crate) async fn within<T, F>(
        &self,
        profile: &str,
        intent: Intent,
        operation: impl FnOnce(Profile) -> F,
    ) -> Result<T>
    where
        T: Send + 'static,
        F: Future<Output = Result<T>> + Send + 'static,
    {
        let name = ProfileName::parse(profile)?;
        if intent == Intent::Write {
            self.health.require_sound(&name)?;
        }
        let outcome = async {
            let profile = self.open_profile(name.clone()).await?;
            match intent {
                Intent::Read => profile.db.clone().aside(operation(profile)).await,
                Intent::Write => operation(profile).await,
            }
        }
        .await;
        outcome.inspect_err(|error| self.health.note(Some(&name), intent, error))
    }

    async fn open_profile(&self, name: ProfileName) -> Result<Profile> {
        let exists = async { self.get_profile(&name).await.map(drop) };
        let db = match &self.files {
            Some(files) => files.get(&name, exists).await?,
            None => exists.await.map(|()| self.control.clone())?,
        };
        Ok(Profile { name, db, quiet: Arc::clone(&self.quiet) })
    }

    pub(crate) async fn create_profile(
        &self,
        name: ProfileName,
        created_at: i64,
        receipt: Option<Receipt>,
    ) -> Result<()> {
        self.finish_erasing().await?;
        let (profile, first) = (name.clone(), receipt.clone());
        self.control
            .write(move |db| {
                Box::pin(async move {
                    if !profiles::insert(db, &profile, created_at).await? {
                        let message =
                            format!("profile `{profile}` exists; use it, or choose another name");
                        return Err(Error::refused(Reason::ProfileExists, message));
                    }
                    receipts::OF_PROFILES.insert(db, &profile, first.as_ref(), None).await
                })
            })
            .await?;
        // The id is now taken inside the profile too.
        let Profile { name, db, .. } = self.open_profile(name).await?;
        db.write(|db| {
            Box::pin(async move {
                receipts::WITHIN_PROFILE.insert(db, &name, receipt.as_ref(), None).await
            })
        })
        .await
    }

    pub(crate) async fn get_profile(&self, name: &ProfileName) -> Result<v1::Profile> {
        profiles::get(&mut self.control.reader().await?, name).await
    }

    pub(crate) async fn update_profile(&self, request: UpdateProfileRequest) -> Result<()> {
        let UpdateProfileRequest { profile, require_learning_approval, receipt } = request;
        let name = ProfileName::parse(&profile)?;
        self.require_unused(&name, receipt.as_ref()).await?;
        self.control
            .write(move |db| {
                Box::pin(async move {
                    profiles::update(db, &name, require_learning_approval).await?;
                    receipts::OF_PROFILES.insert(db, &name, receipt.as_ref(), None).await
                })
            })
            .await
    }

    /// On SQLite a profile's receipts are in two files, so no one insert can find that an id is taken.
    async fn require_unused(&self, name: &ProfileName, receipt: Option<&Receipt>) -> Result<()> {
        match receipt {
            Some(receipt)
                if self.find_receipt(name.clone(), &receipt.request_id).await?.is_some() =>
            {
                Err(receipts::taken())
            }
            _ => Ok(()),
        }
    }

    pub(crate) async fn list_profiles(&self, after: &str, limit: u32) -> Result<Page<v1::Profile>> {
        profiles::list(&mut self.control.reader().await?, after, limit).await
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
            let mark = store.control.write(move |db| {
                Box::pin(async move {
                    profiles::mark_erasing(db, &name).await?;
                    receipts::OF_PROFILES.insert(db, &name, receipt.as_ref(), None).await
                })
            });
            mark.await.and(store.finish_erasing().await)
        };
        tokio::spawn(erase).await?
    }

    /// Removing a file cannot join a transaction, so a delete is marked first and finished here,
    /// if need be after a crash.
    async fn finish_erasing(&self) -> Result<()> {
        let _alone = self.erasing.lock().await;
        let names = profiles::names(&mut self.control.reader().await?, true).await?;
        for name in names {
            if let Some(files) = &self.files {
                files.erase(&name).await?;
            }
            self.health.forget(&name);
            self.control
                .write(|db| Box::pin(async move { profiles::remove_erased(db, &name).await }))
                .await?;
        }
        Ok(())
    }

    pub(crate) async fn find_receipt(
        &self,
        name: ProfileName,
        id: &str,
    ) -> Result<Option<Receipt>> {
        let within = async { self.open_profile(name.clone()).await?.find_receipt(id).await }.await;
        if let Ok(Some(_)) = within {
            return within;
        }
        let of_profile =
            receipts::OF_PROFILES.find(&mut self.control.reader().await?, &name, id).await?;
        of_profile.map_or(within, |receipt| Ok(Some(receipt)))
    }
}
