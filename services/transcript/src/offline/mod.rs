//! Backing up, restoring and checking. These open the data themselves, beside any server that has it open.
//!
//! A backup is a data directory: `control.db` and a file for each profile, whichever engine it came from.

mod check;
mod copy;
mod layout;
mod site;

use std::path::Path;

use tokio::fs;

pub use self::check::{Damage, Report};
use self::site::Site;
use crate::{
    Location, StoreError,
    db::sqlite::{CONTROL_FILE, PROFILES_FOLDER, at, sync_directory},
    error::{Error, Result},
};

/// How much was copied or checked.
#[derive(Clone, Copy, Default)]
pub struct Contents {
    pub profiles: u64,
    pub sessions: u64,
    pub messages: u64,
}

/// Copies each profile as it is at one moment, into a directory that has no store yet.
pub async fn back_up(from: &Location, to: &Path) -> Result<Contents, StoreError> {
    Ok(copy_to_files(Site::read(from).await?, to).await?)
}

/// Copies a backup, or any data directory, into a place that holds no data. It lands whole or not at all.
pub async fn restore(from: &Path, to: &Location) -> Result<Contents, StoreError> {
    let source = Site::read(&Location::Sqlite(from.to_owned())).await?;
    Ok(match to {
        Location::Sqlite(directory) => copy_to_files(source, directory).await?,
        Location::Postgres(url) => copy::all(source, Site::empty_database(url).await?).await?,
    })
}

/// Reads everything, and changes nothing.
pub async fn check(location: &Location) -> Result<Report, StoreError> {
    Ok(check::all(Site::read(location).await?).await?)
}

async fn copy_to_files(source: Site, directory: &Path) -> Result<Contents> {
    let parts = [PROFILES_FOLDER, CONTROL_FILE];
    if parts.iter().any(|part| directory.join(part).exists()) {
        return Err(Error::Unfit(format!(
            "{} holds a store already; choose another directory, or move its {CONTROL_FILE} and {PROFILES_FOLDER} away",
            directory.display()
        )));
    }
    // A log that outlived its file would be replayed into the new one.
    let stray_log = directory.join(format!("{CONTROL_FILE}-wal"));
    if stray_log.exists() {
        return Err(Error::Unfit(format!(
            "{} is left from another store; move it away",
            stray_log.display()
        )));
    }
    let partial = directory.join(".afterword-partial");
    // It can only be what an interrupted copy left.
    let _ = fs::remove_dir_all(&partial).await;
    let copied = async {
        let contents = copy::all(source, Site::new_files(&partial).await?).await?;
        // The control file comes last, since nothing is a store without one.
        for part in parts {
            fs::rename(partial.join(part), directory.join(part)).await.map_err(at(directory))?;
            sync_directory(directory).await?;
        }
        Ok(contents)
    };
    let outcome = Box::pin(copied).await;
    let _ = fs::remove_dir_all(&partial).await;
    outcome
}
