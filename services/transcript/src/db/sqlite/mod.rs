//! A directory of SQLite files: `control.db`, and `profiles/NAME.db` for each profile.

mod connection;
mod file;
mod handle;
mod in_use;
pub(crate) mod opening;
mod profiles;
mod readers;
mod reserve;
mod scrub;
mod writer;

use std::{path::Path, sync::Arc, time::Duration};

use tokio::fs;

use self::reserve::Reserve;
pub(crate) use self::{
    connection::{Cells, Connection},
    file::{DataFile, is_unused, profiles_in},
    in_use::{InUse, Purpose},
    profiles::ProfileFiles,
    readers::Readers,
    scrub::scrub,
    writer::{Transaction, Writer},
};
use super::{Database, Sql, migrations};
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

pub(crate) const CONTROL_FILE: &str = "control.db";
pub(crate) const PROFILES_FOLDER: &str = "profiles";

/// Opens the control file in `directory`. It is made only where there has been no store.
pub(crate) async fn open(directory: &Path) -> Result<(Database, ProfileFiles)> {
    let file = DataFile::control(directory);
    if is_unused(directory).map_err(at(directory))? {
        file.create().await?;
    }
    let control = database(&file);
    prepare(&file, &control).await?;
    Ok((control, ProfileFiles::new(directory)))
}

/// It connects when it is first used.
fn database(file: &DataFile) -> Database {
    let opening = Arc::default();
    Database::Sqlite {
        readers: Readers::new(file.clone(), Arc::clone(&opening)),
        writer: Writer::new(file.clone(), opening),
    }
}

/// Brings a file up to date. One that is so already is only read.
async fn prepare(file: &DataFile, database: &Database) -> Result<()> {
    let prepare = async {
        let mut db = database.reader().await?;
        let is_current = migrations::version_of_file(&mut db, file).await? == file.schema().len();
        let mode: String =
            Sql::new("PRAGMA journal_mode").one(&mut db).await?.get("journal_mode")?;
        drop(db);
        if !is_current {
            migrations::apply_to_file(file.path(), file.schema()).await?;
        }
        if mode == "wal" {
            return Ok(());
        }
        // The writer's set-up turns the WAL on, which would have to wait for any reader that came before.
        match database.write(|_| Box::pin(async { Ok(()) })).await {
            Err(error) if error.is_unwritable() => Ok(()),
            outcome => outcome,
        }
    };
    prepare.await.map_err(at(file.path()))
}

pub(crate) async fn sync_directory(path: &Path) -> Result<()> {
    async { fs::File::open(path).await?.sync_all().await }.await.map_err(at(path))
}

/// Names the file in an error, unless it does so itself.
pub(crate) fn at<E: Into<Error>>(path: &Path) -> impl FnOnce(E) -> Error {
    move |cause| match cause.into() {
        named @ (Error::ProfileLost { .. } | Error::ListLost { .. } | Error::File { .. }) => named,
        cause => Error::File { path: path.display().to_string(), cause: Box::new(cause) },
    }
}
