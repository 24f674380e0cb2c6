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
    /// `None` for a file that cannot be read.
    entries: BTreeMap<PathBuf, Option<Entry>>,
}

impl<'a> Guard<'a> {
    pub(super) fn new(folder: &'a Folder) -> Self {
        let (mut guard, git) = (Self { folder, entries: BTreeMap::new() }, Path::new(".git"));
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
            .filter(|_| path.iter().count() < MAX_DEPTH)
            .map(|entry| path.join(entry.file_name()))
            .collect()
    }

    /// Gives a sentence for each change. A repository that the command made is its own, and one that it removed runs nothing.
    pub(super) fn put_back(self) -> Vec<String> {
        let now = Self::new(self.folder).entries;
        if self.entries.is_empty() || now.is_empty() {
            return Vec::new();
        }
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
        let put = |(path, entry): (&PathBuf, &Option<Entry>)| match self
            .folder
            .put(path, entry.as_ref())
        {
            Ok(()) => {
                format!("The command changed {path:?}, which it may not. That has been put back.")
            }
            Err(error) => format!(
                "The command changed {path:?}, which it may not, and that could not be put back: {error}"
            ),
        };
        // The repository's own folder comes first, since a link in its place hides all the rest.
        let (top, rest): (Vec<_>, Vec<_>) =
            changed.partition(|(path, _)| path.as_os_str() == ".git");
        top.into_iter().chain(added.map(|path| (path, &None))).chain(rest).map(put).collect()
    }
}
