//! One session's way to its workspace.

use std::{
    path::{Path, PathBuf},
    sync::Arc,
};

use afterword_kit::{ProfileName, Result, blob, disk::create_private, pool};
use afterword_proto::internal::v1::Workspace;
use afterword_workspace::{Call, Checkpoints, Folder};

use super::{
    Site, TEMPORARIES, Workspaces,
    turnstile::{Turnstile, Turnstiles},
    unavailable,
};

/// How a model names the session's temporary folder, in a command or in a path.
pub(crate) const TEMPORARY: &str = "$TMPDIR";
/// In that folder, where a skill's files are laid out.
pub(crate) const SKILLS: &str = "skills";

#[derive(Clone)]
pub(crate) struct Desk {
    pub(crate) folder: Folder,
    /// The session's instance, which no later session of its name has.
    pub(crate) session: String,
    /// A child works at its parent's desk, and has read only what it has read itself.
    pub(crate) reader: String,
    pub(crate) profile: ProfileName,
    pub(crate) ceiling: PathBuf,
    temporary: PathBuf,
    site: Arc<Site>,
    turnstiles: Turnstiles,
    latest: u32,
    committed: u32,
}

impl Workspaces {
    pub(crate) async fn desk(
        &self,
        profile: &ProfileName,
        session: &str,
        workspace: &Workspace,
    ) -> Result<Desk> {
        let path = PathBuf::from(&workspace.path);
        let site = self.site_of(profile, &path);
        let folder = pool::run(profile, move || Folder::open(&path)).await?;
        Ok(Desk {
            folder: folder.map_err(|why| unavailable(&workspace.path, why))?,
            session: session.to_owned(),
            reader: session.to_owned(),
            profile: profile.clone(),
            ceiling: workspace.ceiling.clone().into(),
            temporary: self.temporary_of(profile, session),
            site,
            turnstiles: self.turnstiles.clone(),
            latest: workspace.latest,
            committed: workspace.committed,
        })
    }

    pub(super) fn temporary_of(&self, profile: &ProfileName, session: &str) -> PathBuf {
        self.directory_of(profile).join(TEMPORARIES).join(&blob::id(session.as_bytes())[..16])
    }
}

impl Desk {
    /// Does blocking work on the profile's share of the pool.
    pub(crate) async fn work<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Self) -> T + Send + 'static,
    ) -> Result<T> {
        let desk = self.clone();
        pool::run(&self.profile, move || work(&desk)).await
    }

    pub(crate) fn checkpoints<T>(
        &self,
        work: impl FnOnce(&mut Checkpoints) -> afterword_workspace::Result<T>,
    ) -> afterword_workspace::Result<T> {
        self.site.with(work)
    }

    pub(crate) fn call<'a>(&'a self, id: &'a str) -> Call<'a> {
        Call { session: &self.session, id }
    }

    pub(crate) async fn turnstile(&self) -> Turnstile {
        self.turnstiles.pass((self.profile.clone(), self.path().to_owned())).await
    }

    /// Comes before any change. It fails for a turn that has been undone meanwhile, and otherwise takes back what an undo
    /// that was cut short has left. Gives the files that this changed.
    pub(crate) fn settle(&self, _: &Turnstile) -> afterword_workspace::Result<Vec<PathBuf>> {
        self.checkpoints(|checkpoints| {
            checkpoints.settle(&self.folder, &self.session, self.latest, self.committed)
        })
    }

    /// It is made if need be, and counts as used now.
    pub(crate) fn temporary(&self) -> std::io::Result<Folder> {
        create_private(&self.temporary)?;
        std::fs::File::open(&self.temporary)?.set_modified(std::time::SystemTime::now())?;
        Folder::open(&self.temporary.canonicalize()?)
    }

    pub(crate) fn path(&self) -> &Path {
        self.folder.path()
    }
}
