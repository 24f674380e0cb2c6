//! Backing up, restoring and checking. These open the data themselves, beside any server that has it open.
//!
//! A backup is a data directory: `control.db` and a file for each profile, whichever engine it came from.

mod check;
mod copy;
mod layout;
mod repair;
mod site;

use std::path::Path;

use afterword_kit::ProfileName;
use tokio::fs;

pub use self::check::{Damage, Report};
use self::site::Site;
use crate::{
    Location, StoreError,
    db::sqlite::{self, CONTROL_FILE, PROFILES_FOLDER, at, sync_directory},
    error::{Error, Result},
};

const SCRATCH: &str = ".afterword-partial";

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

/// Gives a profile whose file is lost its data from a backup, or with `None` a new start. The caller must hold
/// the directory's lock.
pub async fn restore_profile(
    from: Option<&Path>,
    directory: &Path,
    profile: &ProfileName,
) -> Result<Contents, StoreError> {
    Ok(repair::profile(from, directory, profile).await?)
}

/// Lists each profile that has a file, and returns those that were not listed. The caller must hold the
/// directory's lock.
pub async fn rebuild_list(directory: &Path) -> Result<Vec<ProfileName>, StoreError> {
    Ok(repair::list(directory).await?)
}

/// Whether a directory has no trace of a store.
pub fn is_unused(directory: &Path) -> Result<bool, StoreError> {
    Ok(sqlite::is_unused(directory)?)
}

/// Reads everything, and changes nothing.
pub async fn check(location: &Location) -> Result<Report, StoreError> {
    Ok(check::all(Site::read(location).await?).await?)
}

async fn copy_to_files(source: Site, directory: &Path) -> Result<Contents> {
    let parts = [PROFILES_FOLDER, CONTROL_FILE];
    // A copy that was cut short between its two moves has left the profiles here, and their list in its scratch folder.
    let (scratch, has) =
        (directory.join(SCRATCH), |folder: &Path| parts.map(|part| folder.join(part).exists()));
    if (has(directory), has(&scratch)) == ([true, false], [false, true]) {
        let back = fs::rename(directory.join(PROFILES_FOLDER), scratch.join(PROFILES_FOLDER));
        back.await.map_err(at(directory))?;
    }
    if has(directory).contains(&true) {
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
    let copy = async |scratch: &Path| {
        let contents = copy::all(source, Site::new_files(scratch).await?).await?;
        // The control file comes last, since nothing is a store without one.
        for part in parts {
            fs::rename(scratch.join(part), directory.join(part)).await.map_err(at(directory))?;
            sync_directory(directory).await?;
        }
        Ok(contents)
    };
    in_scratch_folder(directory, copy).await
}

/// Gives `work` a place from which it can move what it has finished into `directory`.
async fn in_scratch_folder<T>(
    directory: &Path,
    work: impl AsyncFnOnce(&Path) -> Result<T>,
) -> Result<T> {
    let scratch = directory.join(SCRATCH);
    // It can only be what an interrupted copy left.
    let _ = fs::remove_dir_all(&scratch).await;
    let outcome = Box::pin(work(&scratch)).await;
    let _ = fs::remove_dir_all(&scratch).await;
    outcome
}
