//! The profiles' files. Each has connections only while it is in use.

use std::{
    collections::{BTreeSet, HashMap},
    path::{Path, PathBuf},
    sync::Arc,
};

use afterword_kit::ProfileName;
use futures::future::BoxFuture;
use tokio::{
    sync::{OnceCell, RwLock},
    task::spawn_blocking,
};

use super::{DataFile, InUse, Purpose, Reserve, in_use::OpenProfiles};
use crate::{
    db::Database,
    error::{Error, Result},
};

pub(crate) struct ProfileFiles {
    directory: PathBuf,
    /// One for each profile that has been asked for, so that no file ever has two writers.
    known: RwLock<HashMap<ProfileName, Arc<Known>>>,
    open: Arc<OpenProfiles>,
    reserve: Reserve,
}

struct Known {
    file: DataFile,
    database: Database,
    prepared: OnceCell<()>,
}

impl ProfileFiles {
    pub(super) fn new(directory: &Path) -> Self {
        let reserve = Reserve::new(directory);
        reserve.replenish();
        let (known, open) = (RwLock::default(), OpenProfiles::new());
        Self { directory: directory.to_owned(), known, open, reserve }
    }

    pub(crate) fn file(&self, profile: &ProfileName) -> DataFile {
        DataFile::of_profile(&self.directory, profile)
    }

    /// The profile's database, if `exists` succeeds. `upgrade` follows its migrations, before anyone is given it.
    pub(crate) async fn get<'e, F: Future<Output = Result<()>>>(
        &self,
        profile: &ProfileName,
        purpose: Purpose,
        exists: impl FnOnce() -> BoxFuture<'e, Result<()>>,
        upgrade: impl FnOnce(Database) -> F,
    ) -> Result<(Database, InUse)> {
        let known = self.find(profile, exists).await?;
        let Known { file, database, prepared } = &*known;
        if let Err(error) = file.require_present() {
            let is_erased =
                !self.known.read().await.get(profile).is_some_and(|k| Arc::ptr_eq(k, &known));
            return Err(if is_erased { Error::no_profile(profile) } else { error });
        }
        let in_use = self.open.admit(profile, database, purpose).await;
        let prepare = || {
            Box::pin(async {
                super::prepare(file, database).await?;
                upgrade(database.clone()).await.map_err(super::at(file.path()))
            })
        };
        prepared.get_or_try_init(prepare).await?;
        Ok((database.clone(), in_use))
    }

    /// `exists` is awaited under the lock that `erase` takes, so an erased profile is never known again.
    async fn find<'e>(
        &self,
        profile: &ProfileName,
        exists: impl FnOnce() -> BoxFuture<'e, Result<()>>,
    ) -> Result<Arc<Known>> {
        if let Some(known) = self.known.read().await.get(profile) {
            return Ok(Arc::clone(known));
        }
        let mut all = self.known.write().await;
        exists().await?;
        let known = all.entry(profile.clone()).or_insert_with(|| {
            let file = self.file(profile);
            Arc::new(Known { database: super::database(&file), file, prepared: OnceCell::new() })
        });
        Ok(Arc::clone(known))
    }

    /// Call it once what `get` gave for a scan has been dropped.
    pub(crate) async fn end_scan(&self, profile: &ProfileName) {
        self.open.end_scan(profile).await;
    }

    /// Those of `profiles` whose file is missing or empty, each with its error.
    pub(crate) async fn lost(
        &self,
        profiles: BTreeSet<ProfileName>,
    ) -> Result<Vec<(ProfileName, Error)>> {
        let directory = self.directory.clone();
        let look = move |profile| {
            let error = DataFile::of_profile(&directory, &profile).require_present().err()?;
            // Any other fault may pass.
            matches!(error, Error::ProfileLost { .. }).then_some((profile, error))
        };
        Ok(spawn_blocking(move || profiles.into_iter().filter_map(look).collect()).await?)
    }

    pub(crate) async fn erase(&self, profile: &ProfileName) -> Result<()> {
        let known = self.known.write().await.remove(profile);
        if let Some(known) = known {
            known.database.close().await;
        }
        self.file(profile).erase().await
    }

    /// Does what [`Database::empty_log`] had to leave for later, and closes the connections that are not in use.
    pub(crate) async fn tidy(&self) -> Result<()> {
        let mut outcome = Ok(());
        for database in self.databases().await {
            if let Database::Sqlite { readers, writer } = database {
                let idle = (readers.take_idle(), writer.take_idle());
                if !idle.0.is_empty() || idle.1.is_some() {
                    // The last connection to close folds the WAL into the file.
                    spawn_blocking(|| drop(idle)).await?;
                }
                outcome = outcome.and(writer.truncate_log_if_owed().await);
            }
        }
        self.reserve.replenish();
        outcome
    }

    /// Gives up the reserve, and the room that the logs take: the last connection to close removes its log.
    pub(crate) async fn make_room(&self) {
        self.reserve.spend();
        for database in self.databases().await {
            database.disconnect().await;
        }
    }

    pub(crate) fn is_short_of_room(&self) -> bool {
        self.reserve.is_spent()
    }

    pub(crate) async fn close(&self) {
        for database in self.databases().await {
            database.close().await;
        }
    }

    async fn databases(&self) -> Vec<Database> {
        self.known.read().await.values().map(|known| known.database.clone()).collect()
    }
}
