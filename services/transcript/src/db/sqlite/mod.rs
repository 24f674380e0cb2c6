//! A directory of SQLite files: `control.db`, and `profiles/NAME.db` for each profile.

mod connection;
mod readers;
mod writer;

use std::{
    collections::HashMap,
    io,
    path::{Path, PathBuf},
    time::Duration,
};

use afterword_kit::ProfileName;
use tokio::{fs, sync::RwLock, task::spawn_blocking};

pub(crate) use self::{
    connection::{Cells, Connection},
    readers::Readers,
    writer::{Transaction, Writer},
};
use super::{
    Database,
    migrations::{self, Schema},
};
use crate::error::{Error, Result};

/// A connection is closed after this, so that a profile which nobody uses holds no descriptor.
const IDLE_TIME: Duration = Duration::from_secs(60);

/// `fullfsync` is what makes a sync reach the disk on macOS; elsewhere it does nothing.
/// `secure_delete` overwrites what is deleted, which would otherwise stay readable in free pages.
const WRITER_SET_UP: &str = "
    PRAGMA journal_mode = WAL;
    PRAGMA synchronous = FULL;
    PRAGMA fullfsync = ON;
    PRAGMA foreign_keys = ON;
    PRAGMA secure_delete = ON;
    PRAGMA temp_store = MEMORY;
    PRAGMA journal_size_limit = 16777216";
/// A reader that is the last to close syncs the file too.
pub(crate) const READER_SET_UP: &str = "PRAGMA query_only = ON; PRAGMA fullfsync = ON";

pub(crate) const CONTROL_FILE: &str = "control.db";
pub(crate) const PROFILES_FOLDER: &str = "profiles";

/// The profiles' files, each opened once.
pub(crate) struct ProfileFiles {
    directory: PathBuf,
    open: RwLock<HashMap<ProfileName, Database>>,
}

/// Opens the control file in `directory`, and makes room for the profiles beside it.
pub(crate) async fn open(directory: &Path) -> Result<(Database, ProfileFiles)> {
    let profiles = directory.join(PROFILES_FOLDER);
    fs::create_dir_all(&profiles).await.map_err(at(&profiles))?;
    sync_directory(directory).await?;
    let control = open_file(&directory.join(CONTROL_FILE), migrations::SQLITE_CONTROL).await?;
    Ok((control, ProfileFiles { directory: profiles, open: RwLock::default() }))
}

impl ProfileFiles {
    /// The profile's file, which is opened or made only if `exists` succeeds.
    ///
    /// `exists` is awaited under the lock that `erase` takes, so an erased file never comes back.
    pub(crate) async fn get(
        &self,
        profile: &ProfileName,
        exists: impl Future<Output = Result<()>>,
    ) -> Result<Database> {
        if let Some(database) = self.open.read().await.get(profile) {
            return Ok(database.clone());
        }
        let mut open = self.open.write().await;
        if let Some(database) = open.get(profile) {
            return Ok(database.clone());
        }
        exists.await?;
        let database = open_file(&self.path(profile, ""), migrations::SQLITE_PROFILE).await?;
        open.insert(profile.clone(), database.clone());
        Ok(database)
    }

    pub(crate) async fn erase(&self, profile: &ProfileName) -> Result<()> {
        let database = self.open.write().await.remove(profile);
        if let Some(database) = database {
            database.close().await;
        }
        for suffix in ["-wal", "-shm", ""] {
            let path = self.path(profile, suffix);
            match fs::remove_file(&path).await {
                Err(error) if error.kind() != io::ErrorKind::NotFound => {
                    return Err(at(&path)(error));
                }
                Ok(()) | Err(_) => {}
            }
        }
        sync_directory(&self.directory).await
    }

    /// Does what [`Database::purge`] had to leave for later, and closes the connections that are not in use.
    pub(crate) async fn tidy(&self) -> Result<()> {
        let open: Vec<_> = self.open.read().await.values().cloned().collect();
        for database in open {
            if let Database::Sqlite { readers, writer } = database {
                let idle = (readers.take_idle(), writer.take_idle());
                if !idle.0.is_empty() || idle.1.is_some() {
                    // The last connection to close folds the WAL into the file.
                    spawn_blocking(|| drop(idle)).await?;
                }
                writer.truncate_log_if_owed().await?;
            }
        }
        Ok(())
    }

    pub(crate) async fn close(&self) {
        for database in self.open.read().await.values() {
            database.close().await;
        }
    }

    fn path(&self, profile: &ProfileName, suffix: &str) -> PathBuf {
        self.directory.join(format!("{profile}.db{suffix}"))
    }
}

async fn open_file(path: &Path, schema: Schema) -> Result<Database> {
    migrations::apply_to_file(path, schema).await.map_err(at(path))?;
    let writer = Writer::new(path.to_owned());
    // The writer's set-up turns the WAL on, and no reader may come before that.
    writer.write(Transaction::None, |_| Box::pin(async { Ok(()) })).await.map_err(at(path))?;
    Ok(Database::Sqlite { readers: Readers::new(path.to_owned()), writer })
}

pub(crate) async fn sync_directory(path: &Path) -> Result<()> {
    async { fs::File::open(path).await?.sync_all().await }.await.map_err(at(path))
}

/// Names the file in an error.
pub(crate) fn at<E: Into<Error>>(path: &Path) -> impl FnOnce(E) -> Error {
    move |cause| Error::File { path: path.display().to_string(), cause: Box::new(cause.into()) }
}
