//! A folder, and the only way to its files. No path leads out of it, whatever links are in it or are made meanwhile.

use std::{
    ffi::OsStr,
    io::{self, ErrorKind, Read, Write},
    os::unix::ffi::{OsStrExt, OsStringExt},
    path::{Component, Path, PathBuf},
    sync::Arc,
};

use cap_std::fs::{
    Dir, File, Metadata, MetadataExt, OpenOptions, OpenOptionsExt, Permissions, PermissionsExt,
};
use rustix::fs::{Mode, OFlags};

use crate::error::{Result, refuse};

/// As many as Linux follows.
const MAX_LINKS: u32 = 40;
/// One name will do, since a folder's changes are made one at a time.
const UNFINISHED: &str = ".afterword-unfinished";

#[derive(Clone)]
pub struct Folder {
    path: PathBuf,
    dir: Arc<Dir>,
}

/// A path from the folder, with no link, `.` or `..` in it. It need not exist.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Place(PathBuf);

/// What is at a path. `data` is a file's bytes, or where a link leads.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Entry {
    /// With the bits that say what kind it is.
    pub mode: u32,
    pub data: Vec<u8>,
}

impl Place {
    pub fn path(&self) -> &Path {
        &self.0
    }

    pub fn is_in_git(&self) -> bool {
        self.0.iter().any(|part| part.eq_ignore_ascii_case(".git"))
    }
}

impl Entry {
    pub(crate) const KIND: u32 = 0o170_000;
    pub(crate) const FOLDER: u32 = 0o040_000;
    pub(crate) const FILE: u32 = 0o100_000;
    pub(crate) const LINK: u32 = 0o120_000;

    pub fn is_file(&self) -> bool {
        self.mode & Self::KIND == Self::FILE
    }
}

impl Folder {
    /// `path` is absolute and has no link in it. One that has been put there since it was chosen is not followed.
    pub fn open(path: &Path) -> io::Result<Self> {
        let root = Dir::open_ambient_dir("/", cap_std::ambient_authority())?;
        let dir = descend(&root, path.strip_prefix("/").map_err(io::Error::other)?)?;
        Ok(Self { path: path.to_owned(), dir: Arc::new(dir) })
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    pub(crate) fn dir(&self) -> &Dir {
        &self.dir
    }

    /// Where a path leads, as a model wrote it.
    pub fn locate(&self, given: &str) -> Result<Place> {
        let outside = || refuse("that path leads out of the workspace");
        let inside = |path: &Path| {
            let path = path.strip_prefix(&self.path).unwrap_or(path);
            path.is_relative().then(|| path.to_owned())
        };
        let Some(mut rest) = inside(Path::new(given)) else { return outside() };
        let (mut place, mut links) = (PathBuf::new(), 0);
        loop {
            let mut parts = rest.components();
            match parts.next() {
                None => return Ok(Place(place)),
                Some(Component::Normal(name)) => place.push(name),
                Some(Component::CurDir) => {}
                Some(Component::ParentDir) if place.pop() => {}
                Some(_) => return outside(),
            }
            rest = parts.as_path().to_owned();
            let Ok(target) = self.dir.read_link_contents(&place) else { continue };
            links += 1;
            if links > MAX_LINKS {
                return refuse("that path's links go round in a circle");
            }
            place.pop();
            if target.is_absolute() {
                place.clear();
            }
            let Some(target) = inside(&target) else { return outside() };
            rest = target.join(rest);
        }
    }

    /// A regular file. Opening a named pipe would otherwise wait for ever.
    pub(crate) fn open_file(&self, path: &Path) -> io::Result<File> {
        let flags = (OFlags::NONBLOCK | OFlags::NOFOLLOW).bits().cast_signed();
        let file = self.dir.open_with(path, OpenOptions::new().read(true).custom_flags(flags))?;
        match file.metadata()?.is_file() {
            true => Ok(file),
            false => Err(io::Error::other("that is not a regular file")),
        }
    }

    /// An empty file in the place of whatever was there.
    pub(crate) fn create_file(&self, path: &Path) -> io::Result<File> {
        absent_is_none(self.dir.remove_file(path))?;
        self.dir.open_with(path, OpenOptions::new().write(true).create_new(true))
    }

    /// For a copy that need not outlast a power cut.
    pub fn put_copy(&self, path: &Path, data: &[u8]) -> io::Result<()> {
        path.parent().map(|parent| self.dir.create_dir_all(parent)).transpose()?;
        self.create_file(path)?.write_all(data)
    }

    /// The names in a folder, in order, with a slash after those of folders.
    pub fn list(&self, place: &Place) -> io::Result<Vec<String>> {
        let name = |entry: io::Result<cap_std::fs::DirEntry>| {
            let entry = entry?;
            let slash = if entry.file_type()?.is_dir() { "/" } else { "" };
            Ok(format!("{}{slash}", entry.file_name().display()))
        };
        let mut names: Vec<_> =
            descend(&self.dir, &place.0)?.entries()?.map(name).collect::<io::Result<_>>()?;
        names.sort();
        Ok(names)
    }

    /// What is at this very path: no link is followed, on the way or at its end. A larger file is an error.
    pub fn get(&self, path: &Path, max_bytes: u64) -> io::Result<Option<Entry>> {
        let Some((parent, name)) = absent_is_none(self.parent_of(path))? else { return Ok(None) };
        let Some(metadata) = absent_is_none(parent.symlink_metadata(name))? else {
            return Ok(None);
        };
        let data = if metadata.is_dir() {
            Vec::new()
        } else if metadata.is_symlink() {
            parent.read_link_contents(name)?.into_os_string().into_vec()
        } else {
            self.read(path, &metadata, max_bytes)?
        };
        Ok(Some(Entry { mode: metadata.mode(), data }))
    }

    fn read(&self, path: &Path, metadata: &Metadata, max_bytes: u64) -> io::Result<Vec<u8>> {
        let mut data = Vec::new();
        if metadata.len() <= max_bytes {
            self.open_file(path)?.take(max_bytes + 1).read_to_end(&mut data)?;
        }
        if metadata.len().max(data.len() as u64) > max_bytes {
            let why =
                format!("it has over {max_bytes} bytes; use a command to work on a part of it");
            return Err(io::Error::new(ErrorKind::FileTooLarge, why));
        }
        Ok(data)
    }

    /// Makes a path hold this, or nothing, in one step and on disk. A folder gives way only if it is empty.
    pub fn put(&self, path: &Path, entry: Option<&Entry>) -> io::Result<()> {
        let (parent, name) = self.parent_of(path)?;
        let old = absent_is_none(parent.symlink_metadata(name))?;
        let kind = entry.map(|entry| entry.mode & Entry::KIND);
        let was_folder = old.as_ref().is_some_and(Metadata::is_dir);
        match (&old, kind) {
            (Some(_), kind) if was_folder && kind != Some(Entry::FOLDER) => {
                parent.remove_dir(name)?
            }
            (Some(_), None | Some(Entry::FOLDER)) if !was_folder => parent.remove_file(name)?,
            _ => {}
        }
        match entry {
            Some(entry) if kind == Some(Entry::FOLDER) => {
                if !was_folder {
                    parent.create_dir(name)?;
                }
                parent.set_permissions(name, permissions(entry))?;
            }
            Some(entry) => {
                let replaced = stage(&parent, entry, old.as_ref())
                    .and_then(|()| parent.rename(UNFINISHED, &parent, name));
                replaced.inspect_err(|_| drop(parent.remove_file(UNFINISHED)))?;
            }
            None => {}
        }
        Ok(rustix::fs::fsync(&parent)?)
    }

    /// Removes what a `put` that was cut short has left beside this path.
    pub(crate) fn sweep_beside(&self, path: &Path) {
        let _ = self.parent_of(path).and_then(|(parent, _)| parent.remove_file(UNFINISHED));
    }

    /// What writing a file comes to: any folders that it needs, outermost first, and then the file.
    pub fn writes_for(
        &self,
        place: &Place,
        old: Option<&Entry>,
        data: Vec<u8>,
    ) -> Vec<(PathBuf, Entry)> {
        let is_missing =
            |path: &&Path| !path.as_os_str().is_empty() && self.dir.symlink_metadata(path).is_err();
        let folder = |path: &Path| {
            (path.to_owned(), Entry { mode: Entry::FOLDER | 0o755, data: Vec::new() })
        };
        let mut writes: Vec<_> =
            place.0.ancestors().skip(1).take_while(is_missing).map(folder).collect();
        writes.reverse();
        writes.push((
            place.0.clone(),
            Entry { mode: old.map_or(Entry::FILE | 0o644, |old| old.mode), data },
        ));
        writes
    }

    fn parent_of<'a>(&self, path: &'a Path) -> io::Result<(Dir, &'a OsStr)> {
        let (parent, name) = path.parent().zip(path.file_name()).ok_or(ErrorKind::IsADirectory)?;
        Ok((descend(&self.dir, parent)?, name))
    }
}

/// Follows no link.
fn descend(from: &Dir, path: &Path) -> io::Result<Dir> {
    let flags = OFlags::DIRECTORY | OFlags::NOFOLLOW | OFlags::CLOEXEC;
    path.components().try_fold(from.try_clone()?, |dir, part| match part {
        Component::Normal(name) => {
            Ok(Dir::from(rustix::fs::openat(&dir, name, flags, Mode::empty())?))
        }
        _ => Err(ErrorKind::InvalidInput.into()),
    })
}

fn stage(parent: &Dir, entry: &Entry, old: Option<&Metadata>) -> io::Result<()> {
    absent_is_none(parent.remove_file(UNFINISHED))?;
    if entry.mode & Entry::KIND == Entry::LINK {
        return parent.symlink_contents(OsStr::from_bytes(&entry.data), UNFINISHED);
    }
    let mut file = parent
        .open_with(UNFINISHED, OpenOptions::new().write(true).create_new(true).mode(0o600))?;
    file.write_all(&entry.data)?;
    if let Some(old) = old {
        // Only root can give a file away, and only root would otherwise take it from its owner.
        let _ = std::os::unix::fs::fchown(&file, Some(old.uid()), Some(old.gid()));
    }
    file.set_permissions(permissions(entry))?;
    file.sync_all()
}

fn permissions(entry: &Entry) -> Permissions {
    Permissions::from_mode(entry.mode & !Entry::KIND)
}

/// Nothing is beneath a file or a link, either.
fn absent_is_none<T>(outcome: io::Result<T>) -> io::Result<Option<T>> {
    match outcome {
        Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => {
            Ok(None)
        }
        outcome => outcome.map(Some),
    }
}

#[cfg(test)]
mod tests {
    use std::{fs, os::unix::fs::symlink};

    use super::*;

    #[test]
    fn a_path_is_followed_through_its_links_only_while_it_stays_inside() {
        let scratch = tempfile::tempdir().unwrap();
        let root = scratch.path().canonicalize().unwrap().join("root");
        fs::create_dir_all(root.join("a/b")).unwrap();
        for (link, target) in [
            ("deep", "a/b".into()),
            ("up", "..".into()),
            ("own", root.join("a")),
            ("far", scratch.path().to_owned()),
            ("loop", "loop".into()),
            ("hooks", ".git/hooks".into()),
        ] {
            symlink::<PathBuf, _>(target, root.join(link)).unwrap();
        }
        let folder = Folder::open(&root).unwrap();
        let whole = root.join("a/new").display().to_string();
        for given in ["a/new", "./deep/../new", "own/new", &whole] {
            assert_eq!(folder.locate(given).unwrap().path(), Path::new("a/new"), "{given}");
        }
        for given in ["..", "a/../../root/a", "up/x", "far/x", "loop", "/"] {
            assert!(folder.locate(given).is_err(), "{given}");
        }
        assert!(folder.locate("hooks/pre-commit").unwrap().is_in_git());
        assert!(Folder::open(&root.join("deep")).is_err());
    }
}
