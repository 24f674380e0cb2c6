//! The data directory: its locks, and the small files by which client commands find their server.

use std::{
    fs::{self, File, TryLockError},
    io::{self, Write},
    os::unix::fs::OpenOptionsExt,
    path::{Path, PathBuf},
    time::Duration,
};

use afterword_kit::{Secret, disk};
use anyhow::{Context, Result, anyhow, bail};
use serde::{Deserialize, Serialize};

use crate::inputs::Inputs;

const FOLDERS: &str = "folders.json";
const ADDRESS: &str = "address";
const ORIGIN: &str = "origin.json";
const TOKEN: &str = "token";

/// What a process holds for as long as it runs. The system releases it however the process ends.
#[derive(Clone, Copy)]
pub enum Lock {
    /// The session role's: the node's name, and the address file.
    Server,
    /// The SQLite files.
    Store,
}

impl Lock {
    fn file(self) -> &'static str {
        match self {
            Self::Server => "server.lock",
            Self::Store => "store.lock",
        }
    }
}

/// A server that has announced itself.
pub struct Announcement {
    pub address: String,
    pub process_id: u32,
}

/// How a server was started.
#[derive(Deserialize, Serialize)]
pub struct Origin {
    process_id: u32,
    /// By a command that needed one.
    pub is_detached: bool,
    pub inputs: Inputs,
}

pub struct DataDir(PathBuf);

impl DataDir {
    pub fn new(path: &Path) -> Result<Self> {
        Ok(Self(std::path::absolute(path).context("the data directory is not a usable path")?))
    }

    pub fn path(&self) -> &Path {
        &self.0
    }

    /// Makes the directory for its owner alone, if it is missing.
    pub fn create(&self) -> Result<()> {
        disk::create_private(&self.0)
            .with_context(|| format!("cannot create the data directory {}", self.0.display()))
    }

    pub async fn lock(&self, lock: Lock) -> Result<File> {
        self.create()?;
        let path = self.0.join(lock.file());
        let cannot = || format!("cannot lock {}", path.display());
        let file = File::options().create(true).append(true).open(&path);
        // On a read-only disk, one that is there can still be locked.
        let file =
            file.or_else(|error| File::open(&path).map_err(|_| error)).with_context(cannot)?;
        // A client that looks whether the lock is held holds it for a moment itself.
        for _ in 0..20 {
            match file.try_lock() {
                Ok(()) => return Ok(file),
                Err(TryLockError::WouldBlock) => {
                    tokio::time::sleep(Duration::from_millis(10)).await
                }
                Err(TryLockError::Error(error)) => return Err(error).with_context(cannot),
            }
        }
        let how = match lock {
            Lock::Server => "stop it with `afterword stop`",
            Lock::Store => "it has the store open; `afterword stop` or SIGTERM stops it",
        };
        bail!(
            "another server is using {}; {how}, or give this one its own --data-dir",
            self.0.display()
        )
    }

    pub fn has_server(&self) -> bool {
        self.is_held(Lock::Server)
    }

    pub fn is_held(&self, lock: Lock) -> bool {
        let file = File::open(self.0.join(lock.file()));
        file.is_ok_and(|file| matches!(file.try_lock_shared(), Err(TryLockError::WouldBlock)))
    }

    pub(crate) fn announce(&self, address: &str) -> Result<()> {
        self.write(ADDRESS, &format!("{address}\n{}", std::process::id()))
    }

    /// The file becomes the next one's draft, which so needs no new room on a disk that has filled meanwhile.
    pub(crate) fn withdraw_announcement(&self) {
        let _ = fs::rename(self.0.join(ADDRESS), self.draft(ADDRESS));
    }

    /// The running server. The file that a killed one left behind does not count.
    pub fn announcement(&self) -> Option<Announcement> {
        let text = self.read(ADDRESS).ok().flatten().filter(|_| self.has_server())?;
        let (address, process_id) = text.split_once('\n')?;
        Some(Announcement { address: address.to_owned(), process_id: process_id.parse().ok()? })
    }

    /// It only serves a notice, so a disk that does not take it stops nothing.
    pub(crate) fn note_origin(&self, is_detached: bool) {
        let origin =
            Origin { process_id: std::process::id(), is_detached, inputs: Inputs::so_far() };
        let _ = serde_json::to_string(&origin).map(|text| self.write(ORIGIN, &text));
    }

    pub fn origin(&self, running: &Announcement) -> Option<Origin> {
        let origin: Origin = serde_json::from_str(&self.read(ORIGIN).ok()??).ok()?;
        (origin.process_id == running.process_id).then_some(origin)
    }

    /// By path, what the user answered when the chat asked whether to trust a folder.
    pub fn trusted_folders(&self) -> Result<std::collections::BTreeMap<String, bool>> {
        let answers = self
            .read(FOLDERS)?
            .map(|text| serde_json::from_str(text.trim_start_matches('\u{feff}')))
            .transpose();
        Ok(answers
            .with_context(|| {
                format!("{} is damaged; mend or delete it", self.0.join(FOLDERS).display())
            })?
            .unwrap_or_default())
    }

    pub fn put_trusted_folders(
        &self,
        answers: &std::collections::BTreeMap<String, bool>,
    ) -> Result<()> {
        self.keep(FOLDERS, &serde_json::to_string_pretty(answers)?)
    }

    pub fn token(&self) -> Result<Option<Secret>> {
        let parse = |text| {
            let path = self.0.join(TOKEN);
            Secret::try_from(text)
                .map_err(|why| anyhow!("{}: {why}; delete it to get a new one", path.display()))
        };
        self.read(TOKEN)?.map(parse).transpose()
    }

    /// Keeps the `given` token, or else the one from before, or else a new one. Needs the server's lock.
    pub(crate) fn settle_token(&self, given: Option<Secret>) -> Result<Secret> {
        let token = match given {
            Some(token) => token,
            None => match self.token()? {
                Some(token) => return Ok(token),
                None => Secret::generate()?,
            },
        };
        if !self.read(TOKEN).is_ok_and(|kept| kept.as_deref() == Some(token.expose())) {
            self.keep(TOKEN, token.expose())?;
        }
        Ok(token)
    }

    /// Made on the first start. Needs the server's lock.
    pub(crate) fn node_name(&self) -> Result<String> {
        const FILE: &str = "node-name";
        if let Some(name) = self.read(FILE)?.filter(|name| !name.is_empty()) {
            return Ok(name);
        }
        let name = afterword_kit::new_id();
        self.keep(FILE, &name).map(|()| name)
    }

    fn read(&self, name: &str) -> Result<Option<String>> {
        let path = self.0.join(name);
        match fs::read_to_string(&path) {
            Ok(text) => Ok(Some(text.trim().to_owned())),
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
            Err(error) => Err(error).with_context(|| format!("cannot read {}", path.display())),
        }
    }

    fn draft(&self, name: &str) -> PathBuf {
        self.0.join(format!(".{name}.draft"))
    }

    /// As `write`, for a file that has to outlast a power cut.
    fn keep(&self, name: &str, text: &str) -> Result<()> {
        self.write(name, text)?;
        disk::sync(&self.0).with_context(|| format!("cannot sync {}", self.0.display()))
    }

    /// Replaces a file in one step. It has mode 0600 from the start. Needs the server's lock.
    fn write(&self, name: &str, text: &str) -> Result<()> {
        let path = self.0.join(name);
        let write = || -> io::Result<()> {
            let (draft, line) = (self.draft(name), format!("{text}\n"));
            let mut file = File::options()
                .write(true)
                .create(true)
                .truncate(false)
                .mode(0o600)
                .open(&draft)?;
            file.write_all(line.as_bytes())?;
            file.set_len(line.len() as u64)?;
            file.sync_all()?;
            fs::rename(draft, &path)
        };
        write().with_context(|| format!("cannot write {}", path.display()))
    }
}
