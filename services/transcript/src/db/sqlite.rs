//! A directory of SQLite files: `control.db`, and `profiles/NAME.db` for each profile.

use std::{
    collections::HashMap,
    io,
    os::unix::ffi::OsStrExt,
    path::{Path, PathBuf},
    time::Duration,
};

use afterword_kit::ProfileName;
use percent_encoding::{NON_ALPHANUMERIC, percent_encode};
use sqlx::{
    AnyPool, ConnectOptions, Executor,
    any::{AnyConnectOptions, AnyPoolOptions},
};
use tokio::{fs, sync::RwLock};

use super::{
    Database, Writer,
    migrations::{self, Schema},
};
use crate::error::{Error, Result};

/// `fullfsync` is what makes a sync reach the disk on macOS; elsewhere it does nothing.
/// `secure_delete` overwrites what is deleted, which would otherwise stay readable in free pages.
const WRITER_SET_UP: &str = "
    PRAGMA journal_mode = WAL;
    PRAGMA synchronous = FULL;
    PRAGMA fullfsync = ON;
    PRAGMA foreign_keys = ON;
    PRAGMA secure_delete = ON;
    PRAGMA journal_size_limit = 16777216";
pub(crate) const READER_SET_UP: &str = "PRAGMA query_only = ON";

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

    /// Does what [`Database::purge`] had to leave for later.
    pub(crate) async fn finish_purging(&self) -> Result<()> {
        let open: Vec<_> = self.open.read().await.values().cloned().collect();
        for database in open {
            if let Database::Sqlite { writer, .. } = database {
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
    let writer = pool(path, 1, WRITER_SET_UP).map_err(at(path))?;
    migrations::apply(&writer, schema).await.map_err(at(path))?;
    let readers = pool(path, 4, READER_SET_UP).map_err(at(path))?;
    Ok(Database::Sqlite { readers, writer: Writer::spawn(writer) })
}

pub(crate) fn pool(path: &Path, size: u32, set_up: &'static str) -> Result<AnyPool> {
    let path = percent_encode(path.as_os_str().as_bytes(), NON_ALPHANUMERIC);
    let options: AnyConnectOptions = format!("sqlite:{path}?mode=rwc").parse()?;
    Ok(AnyPoolOptions::new()
        .max_connections(size)
        .idle_timeout(Duration::from_secs(60))
        .max_lifetime(None)
        .test_before_acquire(false)
        .after_connect(move |connection, _| {
            Box::pin(async move { connection.execute(set_up).await.map(drop) })
        })
        .connect_lazy_with(options.disable_statement_logging()))
}

pub(crate) async fn sync_directory(path: &Path) -> Result<()> {
    async { fs::File::open(path).await?.sync_all().await }.await.map_err(at(path))
}

/// Names the file in an error.
pub(crate) fn at<E: Into<Error>>(path: &Path) -> impl FnOnce(E) -> Error {
    move |cause| Error::File { path: path.display().to_string(), cause: Box::new(cause.into()) }
}
