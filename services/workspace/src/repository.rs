//! What a folder's git repository says of it. Only small files are read, and git is never run: its settings name programs.

use std::{
    fs,
    path::{Path, PathBuf},
};

use crate::{folder::Folder, text};

const MAX_POINTER_BYTES: u64 = 4096;
const MAX_PROJECT_BYTES: usize = 200;

pub struct Repository {
    /// The top of its working tree.
    pub root: PathBuf,
    /// This tree's own part of it, and the part that all its worktrees share.
    own: PathBuf,
    pub shared: PathBuf,
}

impl Repository {
    /// The nearest one at or above `folder`, and no higher than `ceiling`. One for a whole home's settings is no folder's own.
    pub fn of(folder: &Path, ceiling: &Path) -> Option<Self> {
        let is_root =
            |root: &&Path| root.join(".git/HEAD").is_file() || root.join(".git").is_file();
        let root =
            folder.ancestors().take_while(|above| above.starts_with(ceiling)).find(is_root)?;
        if std::env::home_dir()
            .and_then(|home| home.canonicalize().ok())
            .is_some_and(|home| home.starts_with(root))
        {
            return None;
        }
        let dot_git = root.join(".git");
        let Some(pointer) = line(root, ".git") else {
            let is_real = dot_git.symlink_metadata().ok()?.is_dir();
            return is_real.then(|| Self {
                root: root.to_owned(),
                own: dot_git.clone(),
                shared: dot_git,
            });
        };
        // Whoever can write in a folder can point it anywhere, so what it points to has to bear that out.
        let own = fs::canonicalize(root.join(pointer.strip_prefix("gitdir: ")?)).ok()?;
        let points_back = line(&own, "gitdir")
            .is_some_and(|back| fs::canonicalize(own.join(back)).is_ok_and(|back| back == dot_git));
        let shared = if points_back && own.parent()?.ends_with("worktrees") {
            own.parent()?.parent()?.to_owned()
        } else {
            root.ancestors()
                .find(|above| own.starts_with(above.join(".git/modules")))
                .map(|_| own.clone())?
        };
        shared.starts_with(ceiling).then(|| Self { root: root.to_owned(), own, shared })
    }

    /// `None` if no branch is checked out.
    pub fn branch(&self) -> Option<String> {
        Some(line(&self.own, "HEAD")?.strip_prefix("ref: refs/heads/")?.to_owned())
    }

    /// The same for all of its worktrees and clones: the end of `origin`'s address, such as `ada/bees`, or else its path.
    pub fn project(&self) -> String {
        let settings = Folder::open(&self.shared)
            .ok()
            .and_then(|shared| shared.get(Path::new("config"), 1 << 20).ok()?);
        let origin = settings.and_then(|settings| origin(&text::decode(&settings.data)?));
        let home =
            self.shared.parent().filter(|_| self.shared.ends_with(".git")).unwrap_or(&self.shared);
        as_project(&origin.unwrap_or_else(|| home.display().to_string()))
    }
}

/// The project of another program's session in a folder that may be gone, or on another machine: that of its repository,
/// or of the address that it had then, or else its path. A home is no project.
pub fn project_of(folder: &Path, address: &str) -> String {
    let real = |folder: &Path| folder.canonicalize().ok().filter(|_| folder.is_absolute());
    // A worktree that has been removed was as a rule inside its repository.
    let nearest =
        folder.ancestors().take(if address.is_empty() { usize::MAX } else { 1 }).find_map(real);
    if let Some(repository) = nearest.and_then(|nearest| Repository::of(&nearest, Path::new("/"))) {
        return repository.project();
    }
    let folder = real(folder).unwrap_or_else(|| folder.to_owned());
    let is_home = std::env::home_dir().is_some_and(|home| home.starts_with(&folder));
    let path = || if is_home { String::new() } else { folder.display().to_string() };
    as_project(&path_in(address).unwrap_or_else(path))
}

/// The end of a long path says most.
fn as_project(name: &str) -> String {
    let end = &name[name.ceil_char_boundary(name.len().saturating_sub(MAX_PROJECT_BYTES))..];
    Vec::from_iter(end.replace(char::is_control, " ").split_whitespace()).join(" ")
}

fn line(folder: &Path, name: &str) -> Option<String> {
    let entry = Folder::open(folder).ok()?.get(Path::new(name), MAX_POINTER_BYTES).ok()??;
    Some(text::decode(&entry.data).filter(|_| entry.is_file())?.trim().to_owned())
}

fn origin(settings: &str) -> Option<String> {
    let section =
        settings.lines().map(str::trim).skip_while(|line| *line != r#"[remote "origin"]"#).skip(1);
    let address = section
        .take_while(|line| !line.starts_with('['))
        .find_map(|line| line.strip_prefix("url")?.trim_start().strip_prefix('='))?;
    path_in(address)
}

/// Without the host, and so without any token.
fn path_in(address: &str) -> Option<String> {
    let (_, path) = match address.split_once("://") {
        Some((_, rest)) => rest.split_once('/')?,
        None => address.split_once(':')?,
    };
    let path = path.split(['?', '#']).next()?.trim_matches(['/', '"', ' ']);
    Some(path.strip_suffix(".git").unwrap_or(path).to_owned()).filter(|name| !name.is_empty())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_address_of_a_repository_gives_one_name() {
        for address in [
            "git@forge.example:ada/bees.git",
            "https://ada:token@forge.example/ada/bees/",
            "ssh://git@forge.example:22/ada/bees.git",
        ] {
            let settings = format!(
                "[remote \"fork\"]\n\turl = a:b\n[remote \"origin\"]\r\n\turl = {address}\r\n"
            );
            assert_eq!(origin(&settings).as_deref(), Some("ada/bees"));
        }
    }
}
