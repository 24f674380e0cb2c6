//! Removes what is kept for workspaces: with its session or its profile, and when it is too old or too much. All of it blocks.

use std::{
    fs, io,
    path::{Path, PathBuf},
    sync::Arc,
    time::{Duration, Instant},
};

use afterword_kit::{Locked, ProfileName};

use super::{CHECKPOINTS, SKILLS, Site, TEMPORARIES, Workspaces};

const SWEEP_INTERVAL: Duration = Duration::from_secs(600);
/// Of a temporary folder that no command has used.
const TEMPORARY_LIFETIME: Duration = Duration::from_secs(86_400);

impl Workspaces {
    pub(crate) fn forget_session(&self, profile: &ProfileName, session: &str) {
        note(fs::remove_dir_all(self.temporary_of(profile, session)));
        for file in checkpoint_files(&self.directory_of(profile)) {
            let site = self.site(file);
            site.remove_if(site.with(|checkpoints| checkpoints.forget(session)));
        }
    }

    /// The copies that were made for commands to run. One of them may have been erased.
    pub(crate) fn forget_skills(&self, profile: &ProfileName) {
        entries(&self.directory_of(profile).join(TEMPORARIES))
            .for_each(|folder| note(fs::remove_dir_all(folder.join(SKILLS))));
    }

    pub(crate) fn forget_profile(&self, profile: &ProfileName) {
        let directory = self.directory_of(profile);
        checkpoint_files(&directory).for_each(|file| self.site(file).remove());
        note(fs::remove_dir_all(directory));
    }

    pub(crate) fn is_sweep_due(&self) -> bool {
        let mut swept_at = self.swept_at.locked();
        let is_due = swept_at.is_none_or(|time| time.elapsed() >= SWEEP_INTERVAL);
        *swept_at = if is_due { Some(Instant::now()) } else { *swept_at };
        is_due
    }

    pub(crate) fn sweep(&self) {
        for directory in entries(&self.options.directory) {
            let is_old = |folder: &PathBuf| age(folder).is_some_and(|age| age > TEMPORARY_LIFETIME);
            entries(&directory.join(TEMPORARIES))
                .filter(is_old)
                .for_each(|folder| note(fs::remove_dir_all(folder)));

            let (mut files, mut bytes) = (Vec::from_iter(checkpoint_files(&directory)), 0);
            files.sort_by_cached_key(|file| age(file));
            for file in files {
                let site = self.site(file);
                let is_empty = site.with(|checkpoints| checkpoints.tidy());
                let is_latest = bytes == 0;
                bytes += site.file.metadata().map_or(0, |file| file.len());
                site.remove_if(
                    is_empty.map(|is_empty| {
                        is_empty || !is_latest && bytes > self.options.bounds.bytes
                    }),
                );
            }
        }
    }
}

impl Site {
    /// Not while anyone but the cache and the caller has it, since a checkpoint may be to come.
    fn remove_if(self: &Arc<Self>, verdict: afterword_workspace::Result<bool>) {
        match verdict {
            Ok(true) if Arc::strong_count(self) <= 2 => self.remove(),
            Ok(_) => {}
            Err(error) => tracing::warn!(%error, "cannot tidy a workspace's checkpoints"),
        }
    }

    fn remove(&self) {
        let mut held = self.checkpoints.locked();
        *held = None;
        note(fs::remove_file(&self.file));
    }
}

fn entries(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path())
}

fn checkpoint_files(directory: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    entries(&directory.join(CHECKPOINTS))
        .filter(|file| file.extension().is_some_and(|extension| extension == "db"))
}

fn age(path: &Path) -> Option<Duration> {
    path.symlink_metadata().ok()?.modified().ok()?.elapsed().ok()
}

fn note(removal: io::Result<()>) {
    if let Some(error) = removal.err().filter(|error| error.kind() != io::ErrorKind::NotFound) {
        tracing::warn!(%error, "cannot remove what was kept for a workspace");
    }
}
