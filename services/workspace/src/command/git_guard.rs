//! Puts back what a command changed of a repository's hooks and settings. Git would run those later, outside the walls.

use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
};

use crate::folder::{Entry, Folder};

/// `commondir` says where the others are.
const GUARDED: [&str; 4] = ["hooks", "config", "config.worktree", "commondir"];
/// Each entry of these is a repository, or for a submodule a folder of them.
const NESTED: [&str; 2] = ["modules", "worktrees"];
const MAX_FILE_BYTES: u64 = 64 << 20;
const MAX_DEPTH: usize = 16;

pub(super) struct Guard<'a> {
    folder: &'a Folder,
    git: &'a Path,
    /// `None` for a file that cannot be read.
    entries: BTreeMap<PathBuf, Option<Entry>>,
}

impl<'a> Guard<'a> {
    /// `git` is a `.git` in the folder, or where one would be.
    pub(super) fn new(folder: &'a Folder, git: &'a Path) -> Self {
        let mut guard = Self { folder, git, entries: BTreeMap::new() };
        if guard.note(git) {
            guard.note_repository(git);
        }
        guard
    }

    /// Gives whether it is a folder.
    fn note(&mut self, path: &Path) -> bool {
        let Some(entry) = self.folder.get(path, MAX_FILE_BYTES).transpose() else { return false };
        let is_folder = entry.as_ref().is_ok_and(|entry| entry.mode & Entry::KIND == Entry::FOLDER);
        self.entries.insert(path.to_owned(), entry.ok());
        is_folder
    }

    fn note_repository(&mut self, git: &Path) {
        GUARDED.iter().for_each(|name| self.note_all(&git.join(name)));
        NESTED.iter().for_each(|name| self.note_nested(&git.join(name)));
    }

    fn note_all(&mut self, path: &Path) {
        if self.note(path) {
            self.children(path).iter().for_each(|child| self.note_all(child));
        }
    }

    fn note_nested(&mut self, path: &Path) {
        for child in self.children(path) {
            match self.folder.dir().exists(child.join("HEAD")) {
                true => self.note_repository(&child),
                false => self.note_nested(&child),
            }
        }
    }

    fn children(&self, path: &Path) -> Vec<PathBuf> {
        let entries = self.folder.dir().read_dir(path).into_iter().flatten().flatten();
        entries
            .filter(|_| path.iter().count() < self.git.iter().count() + MAX_DEPTH)
            .map(|entry| path.join(entry.file_name()))
            .collect()
    }

    /// Gives a sentence for each change. A person may have made one meanwhile, so what it displaces is kept in `aside`.
    pub(super) fn put_back(self, aside: &Folder) -> Vec<String> {
        let (git, now) = (self.git, Self::new(self.folder, self.git).entries);
        match (self.entries.is_empty(), now.is_empty()) {
            (true, true) => return Vec::new(),
            (true, false) => {
                return vec![format!(
                    "The command made {git:?}. Git will run whatever its hooks and settings name."
                )];
            }
            (false, true) => return vec![format!("The command removed or moved {git:?}.")],
            (false, false) => {}
        }
        let set_aside = |path: &Path| {
            let name = format!("put-back-{}", path.display()).replace('/', "-");
            let displaced = now.get(path)?.as_ref().filter(|entry| entry.is_file())?;
            aside.put_copy(Path::new(&name), &displaced.data).ok()?;
            Some(format!(" The changed version is in {:?}.", aside.path().join(name)))
        };
        let was_there =
            |repository: &Path| self.entries.keys().any(|old| old.parent() == Some(repository));
        let is_guarded = |path: &&PathBuf| {
            let top = path
                .ancestors()
                .filter(|above| GUARDED.iter().any(|name| above.ends_with(name)))
                .last();
            top.and_then(Path::parent).is_none_or(was_there)
        };
        let added =
            now.keys().rev().filter(|path| !self.entries.contains_key(*path)).filter(is_guarded);
        let changed =
            self.entries.iter().filter(|(path, old)| old.is_some() && now.get(*path) != Some(old));
        let put =
            |(path, entry): (&PathBuf, &Option<Entry>)| match self.folder.put(path, entry.as_ref())
            {
                Ok(()) => {
                    format!(
                        "{path:?} changed while a command ran, and has been put back.{}",
                        set_aside(path).unwrap_or_default()
                    )
                }
                Err(error) => format!(
                    "{path:?} changed while a command ran, and could not be put back: {error}"
                ),
            };
        // The repository's own folder comes first, since a link in its place hides all the rest.
        let (top, rest): (Vec<_>, Vec<_>) = changed.partition(|(path, _)| *path == git);
        top.into_iter().chain(added.map(|path| (path, &None))).chain(rest).map(put).collect()
    }
}
