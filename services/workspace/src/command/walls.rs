//! The walls around a command: Landlock for files and signals, and seccomp for the network. Neither needs a privilege.

use std::{
    collections::BTreeMap,
    fs, io,
    path::{Path, PathBuf},
};

use landlock::{
    ABI, Access, AccessFs, BitFlags, CompatLevel, Compatible, PathBeneath, PathFd, Ruleset,
    RulesetAttr, RulesetCreated, RulesetCreatedAttr, Scope,
};
use rustix::thread::{CapabilitySet, CapabilitySets};
use seccompiler::{
    BpfProgram, SeccompAction, SeccompCmpArgLen, SeccompCmpOp, SeccompCondition, SeccompFilter,
    SeccompRule,
};

use super::Order;
use crate::folder::Folder;

/// The first that keeps a file from being truncated.
const NEEDED: ABI = ABI::V3;
const DEVICES: [&str; 5] = ["/dev/null", "/dev/zero", "/dev/full", "/dev/random", "/dev/urandom"];

/// A socket of the machine's own, such as Docker's, is as much a way out as the network is. The rest reach other processes,
/// the user's keys, or the kernel behind this filter's back.
const FORBIDDEN: [i64; 11] = [
    libc::SYS_socket,
    libc::SYS_io_uring_setup,
    libc::SYS_ptrace,
    libc::SYS_process_vm_readv,
    libc::SYS_process_vm_writev,
    libc::SYS_pidfd_getfd,
    libc::SYS_keyctl,
    libc::SYS_add_key,
    libc::SYS_request_key,
    libc::SYS_bpf,
    libc::SYS_perf_event_open,
];
/// With this bit, a number means the same call on x86-64.
const X32: i64 = 0x4000_0000;

/// What this kernel enforces, or why it cannot raise the walls.
pub fn enforced() -> Result<String, String> {
    let strict = || Ruleset::default().set_compatibility(CompatLevel::HardRequirement);
    strict()
        .handle_access(AccessFs::from_all(NEEDED))
        .and_then(Ruleset::create)
        .map_err(|_| "Landlock is off, or older than that of Linux 6.2")?;
    filter().map_err(|why| format!("seccomp has no filter for this machine: {why}"))?;
    Ok(match strict().scope(Scope::Signal) {
        Ok(_) => "files, the network and signals",
        Err(_) => "files and the network; signals need Linux 6.12",
    }
    .to_owned())
}

/// Around this thread, and whatever it starts.
pub(super) fn raise(order: &Order) -> io::Result<()> {
    let (read, all) = (
        AccessFs::from_read(NEEDED),
        AccessFs::from_all(NEEDED) & !(AccessFs::MakeChar | AccessFs::MakeBlock),
    );
    let required = Ruleset::default()
        .set_compatibility(CompatLevel::HardRequirement)
        .handle_access(AccessFs::from_all(NEEDED));
    let rules = required.and_then(|rules| {
        rules.set_compatibility(CompatLevel::BestEffort).scope(Scope::Signal)?.create()
    });
    let hidden = order.hidden.iter().filter_map(|path| path.canonicalize().ok()).collect();
    let mut rules = Rules { rules: rules.map_err(io::Error::other)?, hidden };
    for path in order.readable.iter().filter_map(|path| path.canonicalize().ok()) {
        rules.allow(&path, read)?;
    }
    DEVICES.iter().try_for_each(|device| rules.allow(Path::new(device), all))?;
    order.repository.iter().try_for_each(|path| rules.allow_folder(path, read))?;
    rules.allow_folder(&order.workspace, all)?;
    rules.add(Folder::open(&order.temporary)?.dir(), all)?;
    rules.rules.restrict_self().map_err(io::Error::other)?;

    // Root keeps only what it needs to work in another user's folder.
    let kept = rustix::thread::capabilities(None)?.permitted & CapabilitySet::DAC_OVERRIDE;
    rustix::thread::set_capabilities(
        None,
        CapabilitySets { effective: kept, permitted: kept, inheritable: CapabilitySet::empty() },
    )?;
    seccompiler::apply_filter(&filter().map_err(io::Error::other)?).map_err(io::Error::other)
}

struct Rules {
    rules: RulesetCreated,
    hidden: Vec<PathBuf>,
}

impl Rules {
    fn hides_within(&self, path: &Path) -> bool {
        self.hidden.iter().any(|hidden| hidden.starts_with(path))
    }

    /// For one that a command may have replaced with a link.
    fn allow_folder(&mut self, path: &Path, access: BitFlags<AccessFs>) -> io::Result<()> {
        let folder = Folder::open(path)?;
        if self.hides_within(path) {
            self.allow(path, access)
        } else {
            self.add(folder.dir(), access)
        }
    }

    /// Landlock only allows. So a folder with something hidden in it is allowed entry by entry.
    fn allow(&mut self, path: &Path, access: BitFlags<AccessFs>) -> io::Result<()> {
        if self.hidden.iter().any(|hidden| path.starts_with(hidden)) {
            return Ok(());
        }
        if !self.hides_within(path) {
            // What is missing or closed needs no rule.
            return PathFd::new(path).map_or(Ok(()), |opened| self.add(opened, access));
        }
        let entries = fs::read_dir(path).into_iter().flatten().flatten();
        let mut real =
            entries.filter(|entry| entry.file_type().is_ok_and(|kind| !kind.is_symlink()));
        real.try_for_each(|entry| self.allow(&entry.path(), access))
    }

    fn add(
        &mut self,
        opened: impl std::os::fd::AsFd,
        access: BitFlags<AccessFs>,
    ) -> io::Result<()> {
        (&mut self.rules)
            .add_rule(PathBeneath::new(opened, access))
            .map(drop)
            .map_err(io::Error::other)
    }
}

fn filter() -> Result<BpfProgram, seccompiler::BackendError> {
    // A pair of streams is only a pipe. A datagram socket could send to any other, and `SOCK_RAW` gives one too.
    let of_kind = |kind: i32| {
        let is_kind = SeccompCondition::new(
            1,
            SeccompCmpArgLen::Dword,
            SeccompCmpOp::MaskedEq(0xf),
            kind.unsigned_abs().into(),
        )?;
        SeccompRule::new(vec![is_kind])
    };
    let mut rules = BTreeMap::from(FORBIDDEN.map(|call| (call, Vec::new())));
    rules.insert(libc::SYS_socketpair, vec![of_kind(libc::SOCK_DGRAM)?, of_kind(libc::SOCK_RAW)?]);
    if cfg!(target_arch = "x86_64") {
        rules.extend(rules.clone().into_iter().map(|(call, rules)| (call | X32, rules)));
    }
    let refused = SeccompAction::Errno(libc::EPERM.unsigned_abs());
    SeccompFilter::new(rules, SeccompAction::Allow, refused, std::env::consts::ARCH.try_into()?)?
        .try_into()
}
