//! What each call changed in one folder, kept outside it, so that exactly that can be put back.
//!
//! A file tool's change is stored before it is made. A command's is the difference between two looks at the folder, of which
//! the first has stored whatever it might destroy. The caller makes one change at a time.

mod restore;
mod scan;
mod store;
#[cfg(test)]
mod tests;

use std::{
    collections::{HashMap, HashSet},
    path::{Path, PathBuf},
    time::{Duration, Instant, SystemTime},
};

pub use self::{
    restore::{Plan, Restoration, Restored},
    store::Call,
};
use self::{
    scan::{Difference, Index, Occasion},
    store::{Change, Kind, Store, Version},
};
use crate::{
    error::Result,
    folder::{Entry, Folder},
    text,
};

/// Of the paths that are named for one call.
const MAX_NAMED: usize = 8;
/// After this, changed files are listed without their diffs.
const DIFF_PATIENCE: Duration = Duration::from_secs(3);

#[derive(Clone, Copy)]
pub struct Bounds {
    /// Of the folder's checkpoints. Half of it may go to its files as they are.
    pub bytes: u64,
    pub age: Duration,
}

impl Bounds {
    /// A larger file is not kept.
    pub const FILE_BYTES: u64 = 16 << 20;
}

pub struct Checkpoints {
    store: Store,
    bounds: Bounds,
    index: Index,
    /// By session, the highest number of a restoration that has been heard of. Whoever knows only a lower one is late.
    fences: HashMap<String, u32>,
    /// What the store held when it was last tidied.
    tidy_bytes: u64,
    /// It has looked for what a crash may have left in the folder.
    is_swept: bool,
}

/// The look before a command.
pub struct Before {
    began: SystemTime,
    top: PathBuf,
    /// Each `.git` that it came across.
    pub repositories: Vec<PathBuf>,
}

impl Checkpoints {
    pub fn open(path: &Path, bounds: Bounds) -> Result<Self> {
        let store = Store::open(path)?;
        Ok(Self {
            tidy_bytes: store.bytes()?,
            store,
            bounds,
            index: Index::default(),
            fences: HashMap::new(),
            is_swept: false,
        })
    }

    /// A model has seen this version of a file. The reader is its session, or `SESSION/CHILD`.
    pub fn note_read(&self, reader: &str, path: &Path, entry: &Entry) -> Result<()> {
        self.store.put_read(reader, path, Version::of(entry).hash)
    }

    /// `None` if the model has not read it.
    pub fn is_as_read(&self, reader: &str, path: &Path, entry: &Entry) -> Result<Option<bool>> {
        Ok(self.store.read(reader, path)?.map(|hash| hash == Version::of(entry).hash))
    }

    /// Makes a file tool's writes. The last is the file's, which held `old`.
    pub fn write(
        &mut self,
        folder: &Folder,
        call: Call<'_>,
        reader: &str,
        old: Option<&Entry>,
        writes: &[(PathBuf, Entry)],
    ) -> Result<()> {
        self.store.atomically(|store| {
            let change = |(path, new): &(PathBuf, Entry)| {
                let before =
                    old.filter(|_| new.is_file()).map(|old| store.keep(old)).transpose()?;
                Ok(Change { path: path.clone(), before, after: Some(store.keep(new)?) })
            };
            store.record(
                call,
                Kind::Write,
                "",
                &writes.iter().map(change).collect::<Result<Vec<_>>>()?,
            )
        })?;
        for (path, new) in writes {
            folder.put(path, Some(new))?;
        }
        // The write is done, whatever fails now. At worst the model has to read the file again.
        let _ = writes.last().map(|(path, new)| match old {
            Some(_) if self.store.read(reader, path)?.is_none() => Ok(()),
            _ => self.note_read(reader, path, new),
        });
        let _ = self.tidy_if_due();
        Ok(())
    }

    /// `top` is the highest folder whose `.gitignore` counts.
    pub fn before_command(
        &mut self,
        folder: &Folder,
        top: &Path,
        is_abandoned: &dyn Fn() -> bool,
    ) -> Result<Before> {
        let asked = SystemTime::now();
        self.look(folder, top, Occasion::Before(is_abandoned))?;
        Ok(Before {
            began: scan::tick_after(asked),
            top: top.to_owned(),
            repositories: self.index.repositories().collect(),
        })
    }

    /// `beyond` says what else the command may have done, if anything.
    pub fn after_command(
        &mut self,
        folder: &Folder,
        call: Call<'_>,
        before: &Before,
        beyond: Option<&str>,
    ) -> Result<()> {
        let Difference { changes, mut unkept, is_unsure, has_lost } =
            self.look(folder, &before.top, Occasion::After(before.began))?;
        unkept.sort();
        let mut named = Vec::from_iter(unkept.iter().take(MAX_NAMED).map(|path| name(path)));
        named.extend(
            (unkept.len() > MAX_NAMED).then(|| format!("{} more", unkept.len() - MAX_NAMED)),
        );
        let what = match (has_lost, is_unsure) {
            (true, _) => "it removed what no checkpoint keeps, so these stay as it left them",
            (_, true) => "it may have changed what no checkpoint keeps",
            _ => "it changed what no checkpoint keeps",
        };
        let unkept = (!named.is_empty()).then(|| format!("{what}: {}", named.join(", ")));
        let beyond = Vec::from_iter(beyond.into_iter().chain(unkept.as_deref())).join(", and ");
        self.store.atomically(|store| store.record(call, Kind::Command, &beyond, &changes))?;
        let _ = self.tidy_if_due();
        Ok(())
    }

    fn look(&mut self, folder: &Folder, top: &Path, occasion: Occasion<'_>) -> Result<Difference> {
        let Self { store, index, bounds, .. } = self;
        // After a failure it would name versions that were not stored.
        store
            .atomically(|store| index.update(folder, top, store, bounds.bytes / 2, occasion))
            .inspect_err(|_| *index = Index::default())
    }

    /// Each file that the session has changed: from what it first found there, to what is there now. With `undone`, from
    /// what is there now to what its latest restoration found.
    pub fn diffs(
        &self,
        folder: &Folder,
        session: &str,
        undone: bool,
        max_bytes: usize,
    ) -> Result<Vec<(PathBuf, String)>> {
        let (mut diffs, mut room, began) = (Vec::new(), max_bytes, Instant::now());
        for (path, stored) in self.store.first_versions(session, undone)? {
            let Ok(now) = folder.get(&path, Bounds::FILE_BYTES) else { continue };
            let now = now.filter(|entry| !Version::of(entry).is_folder());
            let stored = stored.filter(|version| !version.is_folder());
            if stored == now.as_ref().map(Version::of) {
                continue;
            }
            let mut diff = None;
            if began.elapsed() < DIFF_PATIENCE && !crate::may_hold_secrets(&path) {
                let stored = stored.map(|version| self.store.entry(version)).transpose()?;
                diff = Some(if undone { describe(now, stored) } else { describe(stored, now) })
                    .filter(|diff| diff.len() <= room);
            }
            room -= diff.as_ref().map_or(0, String::len);
            diffs.push((path, diff.unwrap_or_else(|| "(not shown)\n".to_owned())));
        }
        Ok(diffs)
    }

    /// Removes all that is kept for a session. Gives whether nothing is left for any other.
    pub fn forget(&mut self, session: &str) -> Result<bool> {
        self.fences.remove(session);
        if self.store.forget(session)? {
            self.tidy()?;
        }
        self.store.is_empty()
    }

    /// Drops what is too old, and then the oldest while there is too much. Gives whether nothing is left.
    pub fn tidy(&mut self) -> Result<bool> {
        let present: HashSet<_> = self.index.hashes().collect();
        self.store.drop_older_than(self.bounds.age)?;
        self.store.drop_unused(&present)?;
        while self.store.bytes()? > self.bounds.bytes && self.store.drop_oldest()? {
            self.store.drop_unused(&present)?;
        }
        self.tidy_bytes = self.store.bytes()?;
        self.store.is_empty()
    }

    fn tidy_if_due(&mut self) -> Result<()> {
        if self.store.bytes()? > self.bounds.bytes.min(2 * self.tidy_bytes + Bounds::FILE_BYTES) {
            self.tidy()?;
        }
        Ok(())
    }
}

fn name(path: &Path) -> String {
    let what = if path.ends_with(".git") {
        " (commits, the branch that is checked out, or the index)"
    } else {
        ""
    };
    format!("{}{what}", path.display())
}

/// With a line for what a diff cannot show.
fn describe(old: Option<Entry>, new: Option<Entry>) -> String {
    let label = match (&old, &new) {
        (None, _) => "(a new file)\n".to_owned(),
        (_, None) => "(removed)\n".to_owned(),
        (Some(old), Some(new)) if old.mode != new.mode => {
            format!("(its mode was {:o}, and is {:o})\n", old.mode, new.mode)
        }
        _ => String::new(),
    };
    let [old, new] = [old, new].map(|entry| entry.map(|entry| entry.data).unwrap_or_default());
    label + &text::diff(&old, &new)
}
