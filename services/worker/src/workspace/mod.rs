//! The folders that sessions work in, and what this worker keeps for each: its checkpoints, and its sessions' temporary folders.

mod briefing;
mod desk;
mod opening;
mod options;
mod turnstile;
mod upkeep;

use std::{
    os::unix::ffi::OsStrExt,
    path::{Path, PathBuf},
    sync::{Arc, Mutex},
};

use afterword_kit::{Error, Locked, ProfileName, Reason, blob, disk::create_private};
use afterword_workspace::{Bounds, Checkpoints};
use hashlink::LinkedHashMap;
use tokio_util::task::TaskTracker;

pub use self::options::{WORKSPACE_TOOLS, WorkspaceOptions, WorkspaceRules};
pub(crate) use self::{
    briefing::briefing,
    desk::{Desk, SKILLS, TEMPORARY},
    opening::open,
};

/// Of those that nobody is using. Each has its folder's index in memory.
const MAX_IDLE_SITES: usize = 8;
const CHECKPOINTS: &str = "checkpoints";
const TEMPORARIES: &str = "temporary";

pub(crate) struct Workspaces {
    pub(crate) options: WorkspaceOptions,
    /// By their files, the least recently used first.
    sites: Mutex<LinkedHashMap<PathBuf, Arc<Site>>>,
    turnstiles: turnstile::Turnstiles,
    /// The commands, each until its checkpoint is stored.
    pub(crate) commands: TaskTracker,
    swept_at: Mutex<Option<std::time::Instant>>,
}

/// One folder of one profile.
struct Site {
    file: PathBuf,
    bounds: Bounds,
    checkpoints: Mutex<Option<Checkpoints>>,
}

impl Workspaces {
    pub(crate) fn new(options: WorkspaceOptions) -> Self {
        Self {
            options,
            sites: Mutex::default(),
            turnstiles: turnstile::Turnstiles::default(),
            commands: TaskTracker::new(),
            swept_at: Mutex::default(),
        }
    }

    fn directory_of(&self, profile: &ProfileName) -> PathBuf {
        self.options.directory.join(profile.as_str())
    }

    fn site_of(&self, profile: &ProfileName, folder: &Path) -> Arc<Site> {
        self.site(
            self.directory_of(profile)
                .join(CHECKPOINTS)
                .join(format!("{}.db", blob::id(folder.as_os_str().as_bytes()))),
        )
    }

    fn site(&self, file: PathBuf) -> Arc<Site> {
        let mut sites = self.sites.locked();
        let site = sites.remove(&file).unwrap_or_else(|| {
            Arc::new(Site {
                file: file.clone(),
                bounds: self.options.bounds,
                checkpoints: Mutex::default(),
            })
        });
        let mut excess = sites
            .values()
            .filter(|site| Arc::strong_count(site) == 1)
            .count()
            .saturating_sub(MAX_IDLE_SITES);
        sites.retain_with_order(|_, site| {
            let goes = excess > 0 && Arc::strong_count(site) == 1;
            excess -= usize::from(goes);
            !goes
        });
        sites.insert(file, Arc::clone(&site));
        site
    }
}

impl Site {
    /// It blocks.
    fn with<T>(
        &self,
        work: impl FnOnce(&mut Checkpoints) -> afterword_workspace::Result<T>,
    ) -> afterword_workspace::Result<T> {
        let mut held = self.checkpoints.locked();
        let checkpoints = match held.take() {
            Some(open) => open,
            None => {
                self.file.parent().map(create_private).transpose()?;
                Checkpoints::open(&self.file, self.bounds)?
            }
        };
        work(held.insert(checkpoints))
    }
}

pub(crate) fn unavailable(path: &str, why: impl std::fmt::Display) -> Error {
    Error::new(Reason::WorkspaceUnavailable, format!("the workspace {path} cannot be used: {why}"))
}
