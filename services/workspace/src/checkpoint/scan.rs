//! A look at a whole folder. It reads only the files whose stamps have changed since the last one.
//!
//! What git ignores, what is huge and what is past the bound is not kept. It is only watched, so that a change can be named.

use std::{
    collections::{HashMap, HashSet},
    ffi::OsString,
    path::{Path, PathBuf},
    sync::Arc,
    time::{Duration, SystemTime, UNIX_EPOCH},
};

use cap_std::fs::{Dir, Metadata, MetadataExt};
use ignore::gitignore::{Gitignore, GitignoreBuilder};

use super::{
    Bounds,
    store::{Change, Hash, Store, Version},
};
use crate::{
    error::{Result, refuse},
    folder::Folder,
};

const MAX_ENTRIES: usize = 500_000;
const MAX_DEPTH: usize = 128;
/// Of the entries in a folder that is not kept. One with more may have changed, for all that is known.
const MAX_WATCHED: usize = 200_000;
/// A file that changed this lately could change again and keep its stamp, where the clock is coarse.
const SETTLING: Duration = Duration::from_secs(2);
/// Staging, a commit, a checkout or a reset changes one of these.
const HISTORY: [&str; 5] = ["HEAD", "index", "modules", "packed-refs", "refs"];

#[derive(Clone, Copy, PartialEq, Eq)]
struct Stamp {
    inode: u64,
    mode: u32,
    size: u64,
    changed: SystemTime,
}

impl Stamp {
    fn of(metadata: &Metadata) -> Self {
        let changed = time(metadata.ctime(), metadata.ctime_nsec());
        Self { inode: metadata.ino(), mode: metadata.mode(), size: metadata.len(), changed }
    }
}

#[derive(Clone, Copy)]
struct Seen {
    stamp: Stamp,
    is_settled: bool,
    /// `None` if it is not kept.
    version: Option<Version>,
    /// The latest look that found it.
    look: u64,
}

/// The folder as it was last seen.
#[derive(Default)]
pub(super) struct Index {
    entries: HashMap<OsString, Seen>,
    /// By the path of their file, with its stamp.
    rules: HashMap<PathBuf, (Stamp, Arc<Gitignore>)>,
    looks: u64,
}

#[derive(Default)]
pub(super) struct Difference {
    pub(super) changes: Vec<Change>,
    /// Changed too, in a way that cannot be taken back.
    pub(super) unkept: Vec<PathBuf>,
    /// One of those was too large to tell.
    pub(super) is_unsure: bool,
    /// One of those is gone. Anything new may be all that is left of it, as after `gzip app.log`, and so is among them.
    pub(super) has_lost: bool,
}

#[derive(Clone, Copy)]
pub(super) enum Occasion<'a> {
    /// With whether the command is no longer wanted.
    Before(&'a dyn Fn() -> bool),
    /// With when the command began.
    After(SystemTime),
}

impl Index {
    pub(super) fn hashes(&self) -> impl Iterator<Item = Hash> {
        self.entries.values().filter_map(|seen| Some(seen.version?.hash))
    }

    pub(super) fn repositories(&self) -> impl Iterator<Item = PathBuf> {
        let watched = self.entries.iter().filter(|(_, seen)| seen.version.is_none());
        watched.map(|(path, _)| PathBuf::from(path)).filter(|path| path.ends_with(".git"))
    }

    /// Keeps up to `room` bytes of files. After a command, it gives what has changed.
    pub(super) fn update(
        &mut self,
        folder: &Folder,
        top: &Path,
        store: &Store,
        room: u64,
        occasion: Occasion<'_>,
    ) -> Result<Difference> {
        let (since, is_abandoned): (_, &dyn Fn() -> bool) = match occasion {
            Occasion::Before(is_abandoned) => (None, is_abandoned),
            Occasion::After(since) => (Some(since), &|| false),
        };
        self.looks += 1;
        let kept_bytes = self
            .entries
            .values()
            .filter(|seen| seen.version.is_some())
            .map(|seen| seen.stamp.size)
            .sum();
        let mut look = Look {
            index: self,
            folder,
            store,
            since,
            is_abandoned,
            is_unsure: false,
            room: room.saturating_sub(kept_bytes),
            settled: now() - SETTLING,
            rules: Vec::new(),
            watched: 0,
            found: Vec::new(),
        };
        let above: Vec<_> =
            folder.path().ancestors().skip(1).take_while(|above| above.starts_with(top)).collect();
        look.heed(top, &top.join(".git/info/exclude"));
        above.into_iter().rev().for_each(|above| look.heed(above, &above.join(".gitignore")));
        look.visit(folder.dir(), Path::new(""), 0)?;

        let (mut found, is_unsure, looks) = (look.found, look.is_unsure, self.looks);
        let gone = self.entries.extract_if(|_, seen| seen.look != looks);
        found.extend(gone.map(|(path, old)| Found {
            path: path.into(),
            old: Some(old),
            new: None,
            is_older: false,
        }));
        Ok(if since.is_some() {
            Difference { is_unsure, ..difference(found) }
        } else {
            Difference::default()
        })
    }
}

/// A path that may have changed.
struct Found {
    path: PathBuf,
    old: Option<Seen>,
    new: Option<Seen>,
    /// What is there now was made before the command.
    is_older: bool,
}

fn difference(found: Vec<Found>) -> Difference {
    let known: HashSet<_> = found
        .iter()
        .filter_map(|found| found.old.filter(|old| old.version.is_some()))
        .map(|old| old.stamp.inode)
        .collect();
    let has_lost = found
        .iter()
        .any(|found| found.new.is_none() && found.old.is_some_and(|old| old.version.is_none()));
    let mut difference = Difference { has_lost, ..Difference::default() };
    for Found { path, old, new, is_older } in found {
        // It was moved or made from something that is not kept, so this may be its only copy.
        let is_moved_in = (is_older || has_lost && old.is_none())
            && new.is_some_and(|new| !known.contains(&new.stamp.inode));
        let [before, after] = [old, new].map(|seen| seen.and_then(|seen| seen.version));
        if is_moved_in || [old, new].iter().flatten().any(|seen| seen.version.is_none()) {
            difference.unkept.push(path);
        } else if before != after {
            difference.changes.push(Change { path, before, after });
        }
    }
    difference
}

struct Look<'a> {
    index: &'a mut Index,
    folder: &'a Folder,
    store: &'a Store,
    since: Option<SystemTime>,
    is_abandoned: &'a dyn Fn() -> bool,
    is_unsure: bool,
    room: u64,
    settled: SystemTime,
    /// Those that hold where the look is, the nearest last.
    rules: Vec<Arc<Gitignore>>,
    watched: usize,
    found: Vec<Found>,
}

impl Look<'_> {
    fn heed(&mut self, folder: &Path, file: &Path) {
        let Some(metadata) = file
            .symlink_metadata()
            .ok()
            .filter(|found| found.is_file() && found.len() <= Bounds::FILE_BYTES)
        else {
            return;
        };
        let stamp = Stamp::of(&Metadata::from_just_metadata(metadata));
        let known = self
            .index
            .rules
            .get(file)
            .filter(|(known, _)| *known == stamp && stamp.changed < self.settled);
        let rules = known.map(|(_, rules)| Arc::clone(rules)).unwrap_or_else(|| {
            let mut rules = GitignoreBuilder::new(folder);
            // Git passes over a line that it cannot read, too.
            rules.add(file);
            Arc::new(rules.build().unwrap_or_else(|_| Gitignore::empty()))
        });
        self.index.rules.insert(file.to_owned(), (stamp, Arc::clone(&rules)));
        self.rules.push(rules);
    }

    fn is_ignored(&self, path: &Path, is_folder: bool) -> bool {
        let whole = self.folder.path().join(path);
        let verdict = self
            .rules
            .iter()
            .rev()
            .map(|rules| rules.matched(&whole, is_folder))
            .find(|verdict| !verdict.is_none());
        path.ends_with(".git") || verdict.is_some_and(|verdict| verdict.is_ignore())
    }

    fn visit(&mut self, dir: &Dir, above: &Path, depth: usize) -> Result<()> {
        let (rules, whole) = (self.rules.len(), self.folder.path().join(above));
        self.heed(&whole, &whole.join(".gitignore"));
        for entry in dir.entries()? {
            if (self.is_abandoned)() {
                return refuse("the command was cancelled");
            }
            let entry = entry?;
            let Ok(metadata) = entry.metadata() else { continue };
            let path = above.join(entry.file_name());
            let old = self.index.entries.get(path.as_os_str()).copied();
            // A command may change the rules. What it found must not seem to have come or gone for that.
            let is_wanted = match old.filter(|_| self.since.is_some()) {
                Some(old) => old.version.is_some(),
                None => !self.is_ignored(&path, metadata.is_dir()),
            };
            let inside =
                (metadata.is_dir() && depth < MAX_DEPTH).then(|| entry.open_dir().ok()).flatten();
            let is_kept = self.see(
                &path,
                old,
                &metadata,
                is_wanted && metadata.is_dir() == inside.is_some(),
                inside.as_ref(),
            )?;
            if let Some(inside) = inside.filter(|_| is_kept) {
                self.visit(&inside, &path, depth + 1)?;
            }
        }
        self.rules.truncate(rules);
        Ok(())
    }

    /// Gives whether it is kept.
    fn see(
        &mut self,
        path: &Path,
        old: Option<Seen>,
        metadata: &Metadata,
        is_wanted: bool,
        inside: Option<&Dir>,
    ) -> Result<bool> {
        let stamp = Stamp::of(metadata);
        let as_it_was = old.filter(|old| old.stamp == stamp);
        let version = match as_it_was.filter(|old| old.is_settled).and_then(|old| old.version) {
            _ if !is_wanted => None,
            None => self.keep(path, stamp, old)?,
            known => known,
        };
        let new = Seen {
            stamp,
            is_settled: stamp.changed < self.settled,
            version,
            look: self.index.looks,
        };
        if let Some(since) = self.since {
            self.watched = 0;
            let has_changed = match inside.filter(|_| {
                version.is_none() && old.is_some_and(|old| old.stamp.inode == stamp.inode)
            }) {
                Some(git) if path.ends_with(".git") => {
                    self.has_news(git, since, 0, |name| HISTORY.iter().any(|known| name == *known))
                }
                Some(inside) => as_it_was.is_none() || self.has_news(inside, since, 0, |_| true),
                None => as_it_was.is_none_or(|old| old.version != version),
            };
            self.is_unsure |= self.watched > MAX_WATCHED;
            let is_older = || {
                metadata
                    .created()
                    .or_else(|_| metadata.modified())
                    .is_ok_and(|made| made.into_std() < since)
            };
            self.found.extend(has_changed.then(|| Found {
                path: path.to_owned(),
                old,
                new: Some(new),
                is_older: is_older(),
            }));
        }
        match self.index.entries.get_mut(path.as_os_str()) {
            Some(seen) => *seen = new,
            None => _ = self.index.entries.insert(path.into(), new),
        }
        if self.index.entries.len() > MAX_ENTRIES {
            return refuse(format!(
                "the workspace has over {MAX_ENTRIES} files that git does not ignore"
            ));
        }
        Ok(version.is_some())
    }

    fn keep(&mut self, path: &Path, stamp: Stamp, old: Option<Seen>) -> Result<Option<Version>> {
        self.room += old.filter(|old| old.version.is_some()).map_or(0, |old| old.stamp.size);
        let Ok(Some(entry)) = self.folder.get(path, Bounds::FILE_BYTES.min(self.room)) else {
            return Ok(None);
        };
        self.room = self.room.saturating_sub(stamp.size);
        self.store.keep(&entry).map(Some)
    }

    /// Whether anything has changed in or beneath those of a folder's entries that count.
    fn has_news(
        &mut self,
        dir: &Dir,
        since: SystemTime,
        depth: usize,
        counts: fn(&std::ffi::OsStr) -> bool,
    ) -> bool {
        dir.entries()
            .into_iter()
            .flatten()
            .flatten()
            .filter(|entry| counts(&entry.file_name()))
            .any(|entry| {
                self.watched += 1;
                let Ok(metadata) = entry.metadata() else { return true };
                self.watched > MAX_WATCHED
                    || Stamp::of(&metadata).changed >= since
                    || metadata.is_dir()
                        && depth < MAX_DEPTH
                        && entry
                            .open_dir()
                            .is_ok_and(|inside| self.has_news(&inside, since, depth + 1, |_| true))
            })
    }
}

fn time(seconds: i64, nanoseconds: i64) -> SystemTime {
    UNIX_EPOCH + Duration::new(seconds.try_into().unwrap_or(0), nanoseconds.try_into().unwrap_or(0))
}

/// By the clock that files are stamped with, which on Linux lags behind the fine one.
fn now() -> SystemTime {
    #[cfg(target_os = "linux")]
    let clock = rustix::time::ClockId::RealtimeCoarse;
    #[cfg(not(target_os = "linux"))]
    let clock = rustix::time::ClockId::Realtime;
    let now = rustix::time::clock_gettime(clock);
    time(now.tv_sec, now.tv_nsec)
}

/// A time that is after every stamp made up to `fine`, and not after any to come. It may have to wait a tick for one.
pub(super) fn tick_after(fine: SystemTime) -> SystemTime {
    while now() <= fine && fine.elapsed().is_ok_and(|waited| waited < Duration::from_millis(20)) {
        std::thread::sleep(Duration::from_micros(200));
    }
    now()
}
