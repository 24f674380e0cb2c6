//! What a home holds beside its database: memories, skills, and the homes of its profiles.

use std::{
    collections::HashSet,
    path::{Path, PathBuf},
};

use afterword_proto::v1::{MemoryTarget, Skill};
use anyhow::{Result, ensure};

use crate::{skill_folder, text_file};

pub(super) const DATABASE: &str = "state.db";

pub struct Home(PathBuf);

impl Home {
    pub fn open(path: &Path) -> Result<Self> {
        let is_home = [DATABASE, "memories", "skills", "profiles"]
            .iter()
            .any(|part| path.join(part).exists());
        ensure!(
            is_home,
            "it has no {DATABASE}, memories, skills or profiles, so it is no Hermes home"
        );
        Ok(Self(path.into()))
    }

    pub fn path(&self) -> &Path {
        &self.0
    }

    pub fn database(&self) -> Option<PathBuf> {
        Some(self.0.join(DATABASE)).filter(|file| file.exists())
    }

    /// Each with its name, in order.
    pub fn profiles(&self) -> Vec<(String, Self)> {
        let mut folders: Vec<_> =
            entries(&self.0.join("profiles")).filter(|path| path.is_dir()).collect();
        folders.sort();
        let name =
            |folder: &Path| folder.file_name().unwrap_or_default().to_string_lossy().to_lowercase();
        folders.into_iter().map(|folder| (name(&folder), Self(folder))).collect()
    }

    /// Their names may be in any letter case.
    pub fn memory_files(&self) -> impl Iterator<Item = (PathBuf, MemoryTarget)> {
        let files = [("USER.md", MemoryTarget::User), ("MEMORY.md", MemoryTarget::Notes)];
        files.into_iter().filter_map(|(name, target)| {
            let is_it =
                |path: &PathBuf| path.file_name().is_some_and(|own| own.eq_ignore_ascii_case(name));
            Some((entries(&self.0.join("memories")).find(is_it)?, target))
        })
    }

    pub fn skills(&self) -> Skills {
        let folder = self.0.join("skills");
        let manifest = text_file::read(&folder.join(".bundled_manifest")).unwrap_or_default();
        let bundled =
            manifest.lines().filter_map(|line| line.split(':').next()).map(plain).collect();
        Skills { folder, bundled }
    }
}

pub struct Skills {
    pub folder: PathBuf,
    bundled: HashSet<String>,
}

impl Skills {
    /// The skill in one of the folders beneath, unless it came with Hermes.
    pub fn read_own(&self, folder: &Path) -> Option<Result<Skill>> {
        let read = skill_folder::read(folder).map(|(skill, _)| skill);
        let names = [
            folder.file_name().and_then(|name| name.to_str()),
            read.as_ref().ok().map(|skill| &*skill.name),
        ];
        let is_bundled =
            names.into_iter().flatten().any(|name| self.bundled.contains(&plain(name)));
        (!is_bundled).then_some(read)
    }
}

/// The entries of a memory file, each with the number of its first line.
pub fn memories(file: &Path) -> Result<Vec<(usize, String)>> {
    let text = text_file::read(file)?;
    let lines: Vec<_> = (1..).zip(text.lines()).collect();
    let entry = |lines: &[(usize, &str)]| {
        let text = lines.iter().map(|(_, line)| *line).collect::<Vec<_>>().join("\n");
        Some((lines.first()?.0, text.trim().to_owned())).filter(|(_, text)| !text.is_empty())
    };
    Ok(lines.split(|(_, line)| line.trim() == "§").filter_map(entry).collect())
}

fn entries(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    folder.read_dir().into_iter().flatten().flatten().map(|entry| entry.path())
}

/// Hermes allows more in a name than the specification does.
fn plain(name: &str) -> String {
    name.trim().to_lowercase().replace(['_', '.'], "-")
}
