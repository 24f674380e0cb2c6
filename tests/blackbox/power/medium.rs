//! Files as a program sees them, beside what a power cut would leave of them.
//!
//! Only what POSIX promises is safe: a file's bytes once the file has been synced, and a name once its folder has. Of the
//! rest a cut keeps any part, down to single sectors.

use std::{
    collections::{BTreeMap, BTreeSet},
    ffi::OsString,
    time::SystemTime,
};

use fastrand::Rng;

pub(super) const ROOT: u64 = 1;
const SECTOR: usize = 512;

#[derive(Clone, Default)]
struct Content {
    bytes: Vec<u8>,
    names: BTreeMap<OsString, u64>,
}

#[derive(Clone)]
pub(super) struct Node {
    pub(super) is_folder: bool,
    pub(super) mode: u32,
    pub(super) changed_at: SystemTime,
    seen: Content,
    safe: Content,
    unsynced: Vec<Write>,
}

#[derive(Clone)]
pub(super) enum Write {
    Bytes(usize, Vec<u8>),
    Length(usize),
}

/// In a folder, a name comes to stand for a node, or for none.
pub(super) type Naming = (u64, OsString, Option<u64>);

#[derive(Clone)]
pub(super) struct Medium {
    nodes: BTreeMap<u64, Node>,
    /// In order. Each is whole or not at all, as a rename is.
    unsynced: Vec<Vec<Naming>>,
}

impl Node {
    pub(super) fn bytes(&self) -> &[u8] {
        &self.seen.bytes
    }

    pub(super) fn names(&self) -> &BTreeMap<OsString, u64> {
        &self.seen.names
    }

    pub(super) fn write(&mut self, write: Write) {
        self.seen.apply(&write);
        self.unsynced.push(write);
        self.changed_at = SystemTime::now();
    }
}

impl Content {
    fn apply(&mut self, write: &Write) {
        match write {
            Write::Bytes(offset, bytes) => {
                let end = offset + bytes.len();
                if let Some(gap) = end.checked_sub(self.bytes.len()) {
                    self.bytes.extend_from_slice(&vec![0; gap]);
                }
                self.bytes[*offset..end].copy_from_slice(bytes);
            }
            Write::Length(length) => self.bytes.resize(*length, 0),
        }
    }

    fn name(&mut self, name: &OsString, target: Option<u64>) {
        match target {
            Some(target) => self.names.insert(name.clone(), target),
            None => self.names.remove(name),
        };
    }
}

impl Write {
    /// Some of its sectors.
    fn torn(&self, random: &mut Rng) -> Vec<Self> {
        let Self::Bytes(offset, bytes) = self else { return Vec::new() };
        let end = offset + bytes.len();
        let sector = |number: usize| {
            let (from, to) = ((number * SECTOR).max(*offset), ((number + 1) * SECTOR).min(end));
            Self::Bytes(from, bytes[from - offset..to - offset].to_vec())
        };
        (offset / SECTOR..end.div_ceil(SECTOR)).filter(|_| random.bool()).map(sector).collect()
    }
}

impl Medium {
    pub(super) fn new() -> Self {
        let mut medium = Self { nodes: BTreeMap::new(), unsynced: Vec::new() };
        medium.add(true, 0o755);
        medium
    }

    pub(super) fn node(&mut self, number: u64) -> &mut Node {
        self.nodes.get_mut(&number).unwrap()
    }

    /// It has no name yet.
    pub(super) fn add(&mut self, is_folder: bool, mode: u32) -> u64 {
        let number = self.nodes.last_key_value().map_or(ROOT, |(last, _)| last + 1);
        let (seen, safe, unsynced) = Default::default();
        let changed_at = SystemTime::now();
        self.nodes.insert(number, Node { is_folder, mode, changed_at, seen, safe, unsynced });
        number
    }

    pub(super) fn name(&mut self, namings: Vec<Naming>) {
        for (folder, name, target) in &namings {
            let folder = self.node(*folder);
            folder.seen.name(name, *target);
            folder.changed_at = SystemTime::now();
        }
        self.unsynced.push(namings);
    }

    pub(super) fn sync(&mut self, number: u64) {
        let Node { safe, unsynced, .. } = self.node(number);
        unsynced.drain(..).for_each(|write| safe.apply(&write));
        self.sync_names(number, self.unsynced.len());
    }

    /// Of the first `count` namings, those in a folder, and the earlier ones in any folder that they reach into.
    fn sync_names(&mut self, folder: u64, count: usize) {
        let (mut folders, mut due) = (BTreeSet::from([folder]), Vec::new());
        for place in (0..count).rev() {
            if self.unsynced[place].iter().any(|naming| folders.contains(&naming.0)) {
                let namings = self.unsynced.remove(place);
                folders.extend(namings.iter().map(|naming| naming.0));
                due.push(namings);
            }
        }
        for (folder, name, target) in due.into_iter().rev().flatten() {
            self.node(folder).safe.name(&name, target);
        }
    }

    /// As if everything had reached the disk.
    pub(super) fn flushed(mut self) -> Self {
        self.nodes.clone().into_keys().for_each(|number| self.sync(number));
        self.restarted()
    }

    /// A file loses all that was not synced, or all but its torn last write, or just some writes and parts of some.
    pub(super) fn after_cut(mut self, random: &mut Rng) -> Self {
        for number in Vec::from_iter(self.nodes.keys().copied()) {
            if random.bool() {
                self.sync_names(number, random.usize(..=self.unsynced.len()));
            }
            let Node { safe, unsynced, .. } = self.node(number);
            let kept = match (random.u8(..4), unsynced.split_last()) {
                (0, _) | (_, None) => Vec::new(),
                (1, Some((last, earlier))) => [earlier, &last.torn(random)].concat(),
                (2, Some((last, _))) => last.torn(random),
                _ => Vec::from_iter(unsynced.iter().flat_map(|write| match random.u8(..3) {
                    0 => Vec::new(),
                    1 => write.torn(random),
                    _ => vec![write.clone()],
                })),
            };
            kept.iter().for_each(|write| safe.apply(write));
        }
        self.restarted()
    }

    fn restarted(mut self) -> Self {
        let (mut nodes, mut reached) = (BTreeMap::new(), vec![ROOT]);
        while let Some(number) = reached.pop() {
            let node = self.nodes.remove(&number).unwrap();
            reached.extend(node.safe.names.values());
            nodes.insert(number, Node { seen: node.safe.clone(), unsynced: Vec::new(), ..node });
        }
        Self { nodes, unsynced: Vec::new() }
    }
}
