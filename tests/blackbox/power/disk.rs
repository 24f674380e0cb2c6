//! A medium as a mounted file system, whose power can be cut at a chosen sync.

use std::{
    ffi::OsStr,
    path::Path,
    sync::{Arc, Condvar, Mutex, MutexGuard},
    time::{Duration, SystemTime},
};

use fastrand::Rng;
use fuser::*;
use tokio_util::sync::CancellationToken;

use super::medium::{Medium, Write};

/// Nothing changes the files behind the kernel's back.
const CACHED: Duration = Duration::from_secs(3600);

pub(super) struct Disk {
    files: Files,
    _mount: BackgroundSession,
}

#[derive(Clone)]
struct Files {
    state: Arc<Mutex<State>>,
    /// Cancelled at the cut. From then on no request is answered until the disk is switched off.
    cut: CancellationToken,
    switched_off: Arc<Condvar>,
}

struct State {
    medium: Medium,
    /// If not, it answers each sync and does nothing.
    is_honest: bool,
    syncs: u64,
    last_sync: u64,
    is_on: bool,
}

impl Disk {
    pub(super) fn mount(path: &Path, medium: Medium, is_honest: bool) -> Self {
        let state = State { medium, is_honest, syncs: 0, last_sync: u64::MAX, is_on: true };
        let (cut, switched_off) = Default::default();
        let files = Files { state: Arc::new(state.into()), cut, switched_off };
        Self { _mount: spawn_mount(files.clone(), path, &Config::default()).unwrap(), files }
    }

    pub(super) fn syncs(&self) -> u64 {
        self.files.state().syncs
    }

    /// Lets so many more syncs succeed, and resolves once the power has failed during the next.
    pub(super) fn cut_after(&self, syncs: u64) -> impl Future<Output = ()> + use<> {
        let mut state = self.files.state();
        state.last_sync = state.syncs.saturating_add(syncs);
        self.files.cut.clone().cancelled_owned()
    }

    /// Whoever uses it must have been sent SIGKILL.
    pub(super) fn cut(self, random: &mut Rng) -> Medium {
        self.switch_off().after_cut(random)
    }

    pub(super) fn flush(self) -> Medium {
        self.switch_off().flushed()
    }

    fn switch_off(&self) -> Medium {
        let mut state = self.files.state();
        state.is_on = false;
        self.files.switched_off.notify_all();
        state.medium.clone()
    }
}

impl Drop for Disk {
    fn drop(&mut self) {
        self.switch_off();
    }
}

impl Files {
    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap()
    }

    fn powered(&self) -> Result<MutexGuard<'_, State>, Errno> {
        let is_frozen = |state: &mut State| state.is_on && self.cut.is_cancelled();
        let state = self.switched_off.wait_while(self.state(), is_frozen).unwrap();
        if state.is_on { Ok(state) } else { Err(Errno::EIO) }
    }

    fn with<T>(&self, work: impl FnOnce(&mut Medium) -> Result<T, Errno>) -> Result<T, Errno> {
        work(&mut self.powered()?.medium)
    }

    fn sync(&self, node: INodeNo) -> Result<(), Errno> {
        if let Ok(state) = self.powered()
            && state.syncs == state.last_sync
        {
            self.cut.cancel();
        }
        let mut state = self.powered()?;
        state.syncs += 1;
        if state.is_honest {
            state.medium.sync(node.0);
        }
        Ok(())
    }

    fn add(
        &self,
        folder: INodeNo,
        name: &OsStr,
        is_folder: bool,
        mode: u32,
    ) -> Result<FileAttr, Errno> {
        self.with(|medium| {
            let number = medium.add(is_folder, mode);
            medium.name(vec![(folder.0, name.into(), Some(number))]);
            Ok(attributes(medium, number))
        })
    }

    fn remove(&self, folder: INodeNo, name: &OsStr) -> Result<(), Errno> {
        self.with(|medium| {
            let number = find(medium, folder, name)?;
            if !medium.node(number).names().is_empty() {
                return Err(Errno::ENOTEMPTY);
            }
            medium.name(vec![(folder.0, name.into(), None)]);
            Ok(())
        })
    }
}

fn find(medium: &mut Medium, folder: INodeNo, name: &OsStr) -> Result<u64, Errno> {
    medium.node(folder.0).names().get(name).copied().ok_or(Errno::ENOENT)
}

fn attributes(medium: &mut Medium, number: u64) -> FileAttr {
    let node = medium.node(number);
    let (size, at) = (node.bytes().len() as u64, node.changed_at);
    FileAttr {
        ino: INodeNo(number),
        size,
        blocks: size.div_ceil(512),
        atime: at,
        mtime: at,
        ctime: at,
        crtime: at,
        kind: if node.is_folder { FileType::Directory } else { FileType::RegularFile },
        perm: (node.mode & 0o7777).try_into().unwrap(),
        nlink: 1,
        uid: rustix::process::getuid().as_raw(),
        gid: rustix::process::getgid().as_raw(),
        rdev: 0,
        blksize: 4096,
        flags: 0,
    }
}

fn place(offset: u64) -> usize {
    offset.try_into().unwrap()
}

/// Each kind of reply has its own `error`.
macro_rules! answer {
    ($reply:ident, $outcome:expr, |$value:pat_param| $success:expr) => {
        match $outcome {
            Ok($value) => $success,
            Err(errno) => $reply.error(errno),
        }
    };
}

#[rustfmt::skip]
impl Filesystem for Files {
    fn lookup(&self, _: &Request, folder: INodeNo, name: &OsStr, reply: ReplyEntry) {
        let found = self.with(|medium| find(medium, folder, name).map(|node| attributes(medium, node)));
        answer!(reply, found, |found| reply.entry(&CACHED, &found, Generation(0)));
    }

    fn getattr(&self, _: &Request, node: INodeNo, _: Option<FileHandle>, reply: ReplyAttr) {
        answer!(reply, self.with(|medium| Ok(attributes(medium, node.0))), |found| reply.attr(&CACHED, &found));
    }

    fn setattr(
        &self, _: &Request, number: INodeNo, mode: Option<u32>, _: Option<u32>, _: Option<u32>, size: Option<u64>,
        _: Option<TimeOrNow>, _: Option<TimeOrNow>, _: Option<SystemTime>, _: Option<FileHandle>, _: Option<SystemTime>,
        _: Option<SystemTime>, _: Option<SystemTime>, _: Option<BsdFileFlags>, _: bool, reply: ReplyAttr,
    ) {
        let changed = self.with(|medium| {
            let node = medium.node(number.0);
            node.mode = mode.unwrap_or(node.mode);
            size.into_iter().for_each(|size| node.write(Write::Length(place(size))));
            Ok(attributes(medium, number.0))
        });
        answer!(reply, changed, |changed| reply.attr(&CACHED, &changed));
    }

    fn mkdir(&self, _: &Request, folder: INodeNo, name: &OsStr, mode: u32, _: u32, _: Owner, reply: ReplyEntry) {
        answer!(reply, self.add(folder, name, true, mode), |made| reply.entry(&CACHED, &made, Generation(0)));
    }

    fn create(
        &self, _: &Request, folder: INodeNo, name: &OsStr, mode: u32, _: u32, _: i32, _: bool, _: Owner, reply: ReplyCreate,
    ) {
        answer!(reply, self.add(folder, name, false, mode), |made| {
            reply.created(&CACHED, &made, Generation(0), FileHandle(0), FopenFlags::empty())
        });
    }

    fn unlink(&self, _: &Request, folder: INodeNo, name: &OsStr, reply: ReplyEmpty) {
        answer!(reply, self.remove(folder, name), |()| reply.ok());
    }

    fn rmdir(&self, _: &Request, folder: INodeNo, name: &OsStr, reply: ReplyEmpty) {
        answer!(reply, self.remove(folder, name), |()| reply.ok());
    }

    fn rename(
        &self, _: &Request, from: INodeNo, old: &OsStr, to: INodeNo, new: &OsStr, _: RenameFlags, _: Option<Owner>,
        reply: ReplyEmpty,
    ) {
        let renamed = self.with(|medium| {
            let node = find(medium, from, old)?;
            medium.name(vec![(from.0, old.into(), None), (to.0, new.into(), Some(node))]);
            Ok(())
        });
        answer!(reply, renamed, |()| reply.ok());
    }

    fn read(
        &self, _: &Request, node: INodeNo, _: FileHandle, offset: u64, size: u32, _: OpenFlags, _: Option<LockOwner>,
        reply: ReplyData,
    ) {
        let read = self.with(|medium| {
            let rest = medium.node(node.0).bytes().get(place(offset)..).unwrap_or_default();
            Ok(rest[..rest.len().min(size as usize)].to_vec())
        });
        answer!(reply, read, |bytes| reply.data(&bytes));
    }

    fn write(
        &self, _: &Request, node: INodeNo, _: FileHandle, offset: u64, bytes: &[u8], _: WriteFlags, _: OpenFlags,
        _: Option<LockOwner>, reply: ReplyWrite,
    ) {
        let written = self.with(|medium| {
            medium.node(node.0).write(Write::Bytes(place(offset), bytes.into()));
            Ok(bytes.len().try_into().unwrap())
        });
        answer!(reply, written, |count| reply.written(count));
    }

    fn readdir(&self, _: &Request, folder: INodeNo, _: FileHandle, offset: u64, mut reply: ReplyDirectory) {
        // A node's number is its place in the list, which so stays valid while others are removed.
        let listed = self.with(|medium| {
            let mut names = Vec::from_iter(medium.node(folder.0).names().clone());
            names.sort_by_key(|(_, node)| *node);
            let mut rest = names.into_iter().filter(|(_, node)| *node > offset);
            Ok(rest.any(|(name, node)| reply.add(INodeNo(node), node, attributes(medium, node).kind, name)))
        });
        answer!(reply, listed, |_is_full| reply.ok());
    }

    fn fsync(&self, _: &Request, node: INodeNo, _: FileHandle, _: bool, reply: ReplyEmpty) {
        answer!(reply, self.sync(node), |()| reply.ok());
    }

    fn fsyncdir(&self, _: &Request, node: INodeNo, _: FileHandle, _: bool, reply: ReplyEmpty) {
        answer!(reply, self.sync(node), |()| reply.ok());
    }
}
