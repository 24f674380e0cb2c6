//! Puts files back. A path is touched only while it holds exactly what the calls left there, with nobody's change between.
//!
//! The conversation and the folder cannot change in one transaction. So the files go first, under a number, and stay only if
//! the conversation then commits that number. Whoever comes next takes back any restoration that it did not.

use std::{
    cmp::Reverse,
    collections::{BTreeMap, HashSet},
    path::{Path, PathBuf},
};

use super::{
    Bounds, Checkpoints,
    store::{Call, Change, Kind, Recorded, Version},
};
use crate::{
    error::{Result, refuse},
    folder::{Entry, Folder},
};

const MAX_DISPLACED_BYTES: usize = 64 << 20;
/// What any file takes on disk.
const BLOCK_BYTES: usize = 4096;
const NO_CHECKPOINT: &str = "it has no checkpoint";
const LATE: &str = "the conversation has moved on";

pub struct Restoration<'a> {
    pub session: &'a str,
    /// Higher than that of any earlier one.
    pub number: u32,
    /// That of the latest one which the conversation has committed.
    pub committed: u32,
    pub plan: Plan,
    /// Nothing is touched, and `conflicts` has all that would have been.
    pub keeps_files: bool,
}

pub enum Plan {
    /// Takes back what the calls with these ids changed.
    Undo(Vec<String>),
    /// Takes back the restoration with this number.
    Redo(u32),
}

#[derive(Debug, Default, PartialEq, Eq)]
pub struct Restored {
    pub files: Vec<PathBuf>,
    pub conflicts: Vec<PathBuf>,
    /// Calls by id, each with what stands of it.
    pub irreversible: Vec<(String, String)>,
    /// What was taken from the files that commands had changed, as far as there is room. A person may have saved it meanwhile.
    pub displaced: Vec<(PathBuf, Vec<u8>)>,
}

impl Checkpoints {
    pub fn restore(&mut self, folder: &Folder, restoration: Restoration<'_>) -> Result<Restored> {
        let Restoration { session, number, committed, plan, keeps_files } = restoration;
        if self.fences.get(session) == Some(&number) {
            return refuse(LATE);
        }
        self.settle(folder, session, number, committed)?;
        let ids = match plan {
            Plan::Undo(ids) => ids,
            Plan::Redo(number) => vec![id_of(number)],
        };
        let (mut restored, mut calls) = (Restored::default(), Vec::new());
        for id in ids {
            let recorded = self.store.recorded(Call { session, id: &id })?;
            let beyond = recorded.as_ref().map_or(NO_CHECKPOINT, |recorded| &recorded.beyond);
            restored.irreversible.extend((!beyond.is_empty()).then(|| (id, beyond.to_owned())));
            calls.extend(recorded);
        }
        let of_commands =
            calls.iter().filter(|call| call.is_command).flat_map(|call| &call.changes);
        let of_commands: HashSet<_> = of_commands.map(|change| change.path.clone()).collect();
        let mut moves = moves(folder, calls, &mut restored.conflicts);
        if keeps_files {
            restored
                .conflicts
                .extend(moves.drain(..).filter(is_of_a_file).map(|change| change.path));
        }
        self.store.atomically(|store| {
            // The model may have read them in the very turns that it is losing.
            store.drop_reads(session)?;
            store.record(
                Call { session, id: &id_of(number) },
                Kind::Restoration(number),
                "",
                &moves,
            )
        })?;
        let mut room = MAX_DISPLACED_BYTES;
        for Change { path, before, .. } in
            moves.iter().filter(|change| of_commands.contains(&change.path))
        {
            let entry = before
                .map(|version| self.store.entry(version))
                .transpose()?
                .filter(|entry| entry.is_file() && !entry.data.is_empty());
            let Some((Entry { data, .. }, left)) = entry.and_then(|entry| {
                room.checked_sub(entry.data.len() + BLOCK_BYTES).map(|left| (entry, left))
            }) else {
                continue;
            };
            restored.displaced.push((path.clone(), data));
            room = left;
        }
        self.apply(folder, &moves, &mut restored)?;
        Ok(restored)
    }

    /// Takes back the session's restorations after `committed`, and lets none up to `latest` begin. Gives the files that
    /// this has changed.
    pub fn settle(
        &mut self,
        folder: &Folder,
        session: &str,
        latest: u32,
        committed: u32,
    ) -> Result<Vec<PathBuf>> {
        if self.fences.get(session).is_some_and(|fence| latest < *fence) {
            return refuse(LATE);
        }
        self.fences.insert(session.to_owned(), latest);
        if !std::mem::replace(&mut self.is_swept, true) {
            self.store.latest_paths()?.iter().for_each(|path| folder.sweep_beside(path));
        }
        let mut restored = Restored::default();
        for number in self.store.restorations_after(session, committed)? {
            let Some(recorded) = self.store.recorded(Call { session, id: &id_of(number) })? else {
                continue;
            };
            let key = recorded.key;
            let moves = moves(folder, vec![recorded], &mut restored.conflicts);
            self.apply(folder, &moves, &mut restored)?;
            self.store.drop_call(key)?;
        }
        Ok(restored.files)
    }

    /// What goes is taken from the inside out, and what comes is put from the outside in.
    fn apply(&self, folder: &Folder, moves: &[Change], restored: &mut Restored) -> Result<()> {
        let (going, coming): (Vec<_>, Vec<_>) =
            moves.iter().partition(|change| change.after.is_none());
        for change in going.into_iter().rev().chain(coming) {
            let entry = change.after.map(|version| self.store.entry(version)).transpose()?;
            // Much may have happened since the plan was made, if there are many files.
            let is_done = current(folder, &change.path) == Some(change.before)
                && folder.put(&change.path, entry.as_ref()).is_ok();
            // A folder that has something else in it simply stays.
            if is_of_a_file(change) {
                if is_done { &mut restored.files } else { &mut restored.conflicts }
                    .push(change.path.clone());
            }
        }
        restored.files.sort();
        restored.conflicts.sort();
        Ok(())
    }
}

fn id_of(number: u32) -> String {
    format!("restoration {number}")
}

fn is_of_a_file(change: &Change) -> bool {
    [change.before, change.after].into_iter().flatten().any(|version| !version.is_folder())
}

/// `None` if that cannot be told.
fn current(folder: &Folder, path: &Path) -> Option<Option<Version>> {
    folder.get(path, Bounds::FILE_BYTES).ok().map(|entry| entry.as_ref().map(Version::of))
}

/// By path, from what is there to what was there before these calls.
fn moves(folder: &Folder, mut calls: Vec<Recorded>, conflicts: &mut Vec<PathBuf>) -> Vec<Change> {
    calls.sort_by_key(|call| Reverse(call.key));
    let mut histories = BTreeMap::<_, Vec<_>>::new();
    for change in calls.into_iter().flat_map(|call| call.changes) {
        histories.entry(change.path.clone()).or_default().push(change);
    }
    let (mut moves, mut homeless) = (Vec::new(), HashSet::new());
    for (path, latest_first) in histories {
        // A change that is not there may have been taken back already, or have been stored and never made.
        let step_back = |now, change: &Change| {
            [change.after, change.before].contains(&now).then_some(change.before)
        };
        let now = current(folder, &path);
        match now.zip(now.and_then(|now| latest_first.iter().try_fold(now, step_back))) {
            Some((before, after)) => {
                moves.extend((before != after).then_some(Change { path, before, after }))
            }
            None if now == latest_first.last().map(|first| first.before) => {}
            None => {
                homeless.extend(
                    latest_first.last().and_then(|first| first.before).map(|version| version.hash),
                );
                conflicts.extend(latest_first.iter().any(is_of_a_file).then_some(path));
            }
        }
    }
    // Nothing can be put into a folder that someone else has removed.
    let mut made = HashSet::new();
    for change in &moves {
        let has_home = change.path.parent().is_some_and(|parent| {
            parent.as_os_str().is_empty()
                || made.contains(parent)
                || current(folder, parent).flatten().is_some_and(Version::is_folder)
        });
        match change.after {
            Some(version) if !has_home => _ = homeless.insert(version.hash),
            Some(version) if version.is_folder() => _ = made.insert(&*change.path),
            _ => {}
        }
    }
    // A text that cannot go back to its old name stays under its new one.
    homeless.remove(&Version::of(&Entry { mode: Entry::FILE, data: Vec::new() }).hash);
    let held = moves
        .extract_if(.., |change| change.before.is_some_and(|now| homeless.contains(&now.hash)));
    conflicts.extend(held.map(|change| change.path));
    moves
}
