//! One of the store's files: where it is, whether it is there, and the only way to make it.
//!
//! SQLite takes an empty file for a new database, and deletes the log beside it. So none is opened unseen.

use std::{
    io,
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
};

use afterword_kit::ProfileName;
use tokio::fs;

use super::{CONTROL_FILE, PROFILES_FOLDER, at, handle::Handle, sync_directory};
use crate::{
    db::migrations::{self, Schema},
    error::{Error, Result},
};

const LOGS: [&str; 3] = ["-wal", "-shm", "-journal"];
const DRAFT: [&str; 2] = ["-new-journal", "-new"];

#[derive(Clone)]
pub(crate) struct DataFile {
    path: PathBuf,
    /// `None` for the control file.
    profile: Option<ProfileName>,
    pub(super) handle: Handle,
}

impl DataFile {
    pub(crate) fn control(directory: &Path) -> Self {
        Self { path: directory.join(CONTROL_FILE), profile: None, handle: Handle::default() }
    }

    pub(crate) fn of_profile(directory: &Path, profile: &ProfileName) -> Self {
        let path = directory.join(PROFILES_FOLDER).join(format!("{profile}.db"));
        Self { path, profile: Some(profile.clone()), handle: Handle::default() }
    }

    pub(crate) fn path(&self) -> &Path {
        &self.path
    }

    pub(crate) fn schema(&self) -> Schema {
        match self.profile {
            Some(_) => migrations::SQLITE_PROFILE,
            None => migrations::SQLITE_CONTROL,
        }
    }

    pub(crate) fn beside(&self, suffix: &str) -> PathBuf {
        let mut path = self.path.clone().into_os_string();
        path.push(suffix);
        path.into()
    }

    pub(crate) fn require_present(&self) -> Result<()> {
        self.identity().map(drop)
    }

    /// Tells the file that is there now from another that takes its place.
    pub(super) fn identity(&self) -> Result<(u64, u64)> {
        match self.path.metadata() {
            Ok(found) if found.len() > 0 => Ok((found.dev(), found.ino())),
            Ok(_) => Err(self.lost("is empty")),
            Err(error) if error.kind() == io::ErrorKind::NotFound => Err(self.lost("is missing")),
            Err(error) => Err(at(&self.path)(error)),
        }
    }

    pub(crate) fn lost(&self, how: &'static str) -> Error {
        match &self.profile {
            Some(profile) => Error::ProfileLost { profile: profile.clone(), how },
            None => Error::ListLost { path: self.path.display().to_string(), how },
        }
    }

    /// Makes it with its tables and no rows, in place of one that is lost. It appears whole or not at all.
    pub(crate) async fn create(&self) -> Result<()> {
        let draft = self.beside("-new");
        fs::create_dir_all(self.folder()).await.map_err(at(self.folder()))?;
        self.remove(&DRAFT).await?;
        migrations::apply_to_new_file(&draft, self.schema()).await.map_err(at(&self.path))?;
        self.take_over(&draft).await
    }

    /// Moves a finished file here. A log that outlived the former one would be replayed into it.
    pub(crate) async fn take_over(&self, finished: &Path) -> Result<()> {
        fs::create_dir_all(self.folder()).await.map_err(at(self.folder()))?;
        self.remove(&LOGS).await?;
        sync_directory(self.folder()).await?;
        fs::rename(finished, &self.path).await.map_err(at(&self.path))?;
        sync_directory(self.folder()).await?;
        // The profiles' folder may be new as well.
        match self.folder().parent().filter(|_| self.profile.is_some()) {
            Some(directory) => sync_directory(directory).await,
            None => Ok(()),
        }
    }

    pub(super) async fn erase(&self) -> Result<()> {
        self.remove(&[&LOGS[..], &DRAFT, &[""]].concat()).await?;
        if self.folder().is_dir() { sync_directory(self.folder()).await } else { Ok(()) }
    }

    async fn remove(&self, suffixes: &[&str]) -> Result<()> {
        for path in suffixes.iter().map(|suffix| self.beside(suffix)) {
            match fs::remove_file(&path).await {
                Err(error) if error.kind() != io::ErrorKind::NotFound => {
                    return Err(at(&path)(error));
                }
                Ok(()) | Err(_) => {}
            }
        }
        Ok(())
    }

    fn folder(&self) -> &Path {
        self.path.parent().unwrap_or(&self.path)
    }
}

/// The profiles that have a file in a data directory, by name.
pub(crate) fn profiles_in(directory: &Path) -> Result<Vec<ProfileName>> {
    let folder = directory.join(PROFILES_FOLDER);
    let entries = match folder.read_dir() {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(Vec::new()),
        entries => entries.map_err(at(&folder))?,
    };
    let mut profiles = Vec::new();
    for entry in entries {
        let name = entry.map_err(at(&folder))?.file_name();
        let stem = name.to_str().and_then(|name| name.strip_suffix(".db"));
        profiles.extend(stem.and_then(|stem| ProfileName::parse(stem).ok()));
    }
    profiles.sort();
    Ok(profiles)
}

/// Whether there is no trace of a store, as opposed to one that has lost its control file.
pub(crate) fn is_unused(directory: &Path) -> Result<bool> {
    let control = DataFile::control(directory);
    let has_control = control.path.try_exists()? || control.beside("-wal").try_exists()?;
    Ok(!has_control && profiles_in(directory)?.is_empty())
}
