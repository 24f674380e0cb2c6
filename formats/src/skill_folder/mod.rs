//! Skills as folders on disk. Nothing outside a skill's folder is read into it, or written from it.

mod front_matter;
mod listing;
mod read;
mod search;
mod write;
mod yaml;

use std::{
    fs, io,
    path::{Path, PathBuf},
};

use afterword_knowledge::skill::MAIN_FILE;
use anyhow::{Context, Result};

#[cfg(test)]
pub(crate) use self::front_matter::render;
pub use self::{
    front_matter::parse,
    read::read,
    search::{find, search},
    write::write,
};

/// What tools leave in a folder, and no skill means to have.
const LITTER: &[&str] = &[".git", ".DS_Store", "__pycache__", "node_modules", ".venv", "Thumbs.db"];
/// In these folders of a skill, a SKILL.md is a sample or a template. In any other it is a skill of a pack.
const SUPPORT: &[&str] = &["assets", "references", "scripts", "templates", "examples", "fixtures"];

fn entries(folder: &Path) -> Result<Vec<PathBuf>> {
    let list =
        || fs::read_dir(folder)?.map(|entry| Ok(entry?.path())).collect::<io::Result<Vec<_>>>();
    let mut paths =
        list().with_context(|| format!("cannot read the folder {}", folder.display()))?;
    paths.sort();
    Ok(paths)
}

fn main_file(entries: &[PathBuf]) -> Option<&PathBuf> {
    entries.iter().find(|path| is_main_file(path))
}

fn is_main_file(path: &Path) -> bool {
    path.file_name().is_some_and(|name| name.eq_ignore_ascii_case(MAIN_FILE))
}

fn is_litter(path: &Path) -> bool {
    LITTER.iter().any(|name| path.ends_with(name))
}

fn is_support(path: &Path) -> bool {
    SUPPORT.iter().any(|name| path.ends_with(name))
}
