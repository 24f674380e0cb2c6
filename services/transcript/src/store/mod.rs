//! The store's operations, each one snapshot or one transaction.
//!
//! What spans profiles is here. Everything else needs a [`Profile`], which reaches no other's data.

mod commit;
mod health;
mod knowledge;
mod ownership;
mod profile;
mod profiles;
mod purge;
mod quiet;
mod recall;
mod schedules;
mod tokens;
mod upkeep;

use std::sync::{Arc, atomic::AtomicBool};

use afterword_embedder::Embedder;
use afterword_kit::{ProfileName, Reason, now_micros};
use afterword_proto::internal::v1::Receipt;
use futures::{FutureExt, TryFutureExt};
use tokio::sync::Mutex;

pub use self::recall::describe as describe_embedder;
use self::{
    health::Health,
    purge::Purges,
    quiet::{Quiet, Scan},
    recall::Recall,
};
pub(crate) use self::{health::Intent, profile::Profile};
use crate::{
    Location,
    db::{
        self, Database,
        sqlite::{ProfileFiles, Purpose},
    },
    error::{Error, Result},
    tables::{receipts, upgrade},
};

pub(crate) struct Store {
    /// Profiles, tokens and leases. On PostgreSQL, everything else as well.
    control: Database,
    /// The same, for writing leases.
    leases: Database,
    /// On SQLite.
    files: Option<ProfileFiles>,
    /// Held while a profile is created or erased, so that neither removes the other's files.
    changing: Mutex<()>,
    /// The control file may have bytes of what was erased, as after a crash.
    owes_scrub: AtomicBool,
    quiet: Arc<Quiet>,
    purges: Arc<Purges>,
    recall: Arc<Recall>,
    health: Health,
}

impl Store {
    pub(crate) async fn open(location: Location, embedder: Option<Embedder>) -> Result<Arc<Self>> {
        let ((control, leases), files) = match location {
            Location::Sqlite(directory) => {
                let (control, files) = db::sqlite::open(&directory).await?;
                ((control.clone(), control), Some(files))
            }
            Location::Postgres(url) => {
                let (control, leases) = db::postgres::connect(&url).await?;
                finish_upgrade(control.clone()).await?;
                ((control, leases), None)
            }
        };
        let store = Arc::new(Self {
            control,
            leases,
            quiet: Arc::new(Quiet::new(files.is_some())),
            files,
            changing: Mutex::new(()),
            owes_scrub: AtomicBool::new(true),
            purges: Arc::default(),
            recall: Arc::new(Recall::new(embedder)),
            health: Health::default(),
        });
        match store.finish_erasing(&store.changing.lock().await).await {
            Err(error) if error.is_unwritable() => {
                tracing::warn!(%error, "cannot finish erasing a profile")
            }
            outcome => outcome?,
        }
        store.open_default().await?;
        store.look_for_lost_files().await?;
        Ok(store)
    }

    /// Data of a newer format should stop the start, not the first request. One profile's loss stops no other.
    async fn open_default(self: &Arc<Self>) -> Result<()> {
        let name = ProfileName::default_profile();
        match self.open_profile(name.clone(), Purpose::Request).await {
            Err(Error::Refused(refusal)) if refusal.reason == Reason::ProfileNotFound => {
                let created = self.create_profile(name.clone(), now_micros(), None).await;
                // Another replica may have been first.
                self.get_profile(&name).await.map(drop).or(created)
            }
            Err(error) if error.is_loss() => {
                self.health.note(Some(&name), Intent::Read, &error);
                Ok(())
            }
            outcome => outcome.map(drop),
        }
    }

    pub(crate) fn is_short_of_room(&self) -> bool {
        self.files.as_ref().is_some_and(ProfileFiles::is_short_of_room)
    }

    /// Frees what the store can, so that something can be deleted from a full disk.
    pub(crate) async fn make_room(&self) {
        if let Some(files) = &self.files {
            files.make_room().await;
            self.control.disconnect().await;
        }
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
        self.operate(ProfileName::parse(profile)?, Purpose::Request, intent, operation).await
    }

    /// As `within`, for one of the looks at every profile. It leaves a closed profile closed.
    async fn scan<T, F>(
        &self,
        profile: &ProfileName,
        intent: Intent,
        operation: impl FnOnce(Profile) -> F,
    ) -> Result<T>
    where
        T: Send + 'static,
        F: Future<Output = Result<T>> + Send + 'static,
    {
        let outcome = self.operate(profile.clone(), Purpose::Scan, intent, operation).await;
        if let Some(files) = &self.files {
            files.end_scan(profile).await;
        }
        outcome
    }

    async fn operate<T, F>(
        &self,
        name: ProfileName,
        purpose: Purpose,
        intent: Intent,
        operation: impl FnOnce(Profile) -> F,
    ) -> Result<T>
    where
        T: Send + 'static,
        F: Future<Output = Result<T>> + Send + 'static,
    {
        if intent == Intent::Write {
            self.health.require_sound(&name)?;
        }
        let outcome = match self.open_profile(name.clone(), purpose).await {
            Ok(profile) => {
                let (db, work) = (profile.db.clone(), Box::pin(operation(profile)));
                if intent == Intent::Read { db.aside(work).await } else { work.await }
            }
            Err(error) => Err(error),
        };
        outcome.inspect_err(|error| self.health.note(Some(&name), intent, error))
    }

    async fn open_profile(&self, name: ProfileName, purpose: Purpose) -> Result<Profile> {
        self.health.require_not_lost(&name)?;
        let exists = || self.get_profile(&name).map_ok(drop).boxed();
        let (db, _in_use) = match &self.files {
            Some(files) => files
                .get(&name, purpose, exists, finish_upgrade)
                .await
                .map(|(db, in_use)| (db, Some(in_use)))?,
            None => exists().await.map(|()| (self.control.clone(), None))?,
        };
        Ok(Profile {
            name,
            db,
            quiet: Arc::clone(&self.quiet),
            purges: Arc::clone(&self.purges),
            recall: Arc::clone(&self.recall),
            _in_use,
        })
    }

    /// On SQLite a profile's receipts are in two files, so no one insert can find that an id is taken.
    async fn require_unused(&self, name: &ProfileName, receipt: Option<&Receipt>) -> Result<()> {
        let Some(Receipt { request_id, .. }) = receipt else { return Ok(()) };
        match self.find_receipt(name.clone(), request_id).await {
            Ok(Some(_)) => Err(receipts::taken()),
            // A lost profile can still be deleted, and its tokens revoked.
            Err(error) if error.is_loss() => Ok(()),
            outcome => outcome.map(drop),
        }
    }

    pub(crate) async fn find_receipt(
        &self,
        name: ProfileName,
        id: &str,
    ) -> Result<Option<Receipt>> {
        let within = async {
            self.open_profile(name.clone(), Purpose::Request).await?.find_receipt(id).await
        }
        .await;
        if let Ok(Some(_)) = within {
            return within;
        }
        let of_profile =
            receipts::OF_PROFILES.find(&mut self.control.reader().await?, &name, id).await?;
        of_profile.map_or(within, |receipt| Ok(Some(receipt)))
    }
}

/// Does what a database's migrations have left to do, for each of its profiles.
async fn finish_upgrade(database: Database) -> Result<()> {
    let due = upgrade::due(&mut database.reader().await?).await?;
    for name in due {
        tracing::info!(profile = %name, "bringing the profile's data up to date");
        database.write_alone(|db| Box::pin(async move { upgrade::run(db, &name).await })).await?;
    }
    Ok(())
}
