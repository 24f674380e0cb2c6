//! Skills as folders on disk. Nothing outside a skill's folder is read into it, or written from it.

mod front_matter;

use std::{
    collections::{BTreeMap, HashSet},
    fs::{self, Permissions},
    io,
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
};

use afterword_client::v1::{Skill, SkillFile};
use afterword_kit::skill::{self, MAIN_FILE};
use anyhow::{Context, Result, anyhow, ensure};

/// Agents sort their skills into categories, but not deeply.
const MAX_DEPTH: usize = 8;
/// What tools leave in a folder, and no skill means to have.
const LITTER: &[&str] = &[".git", ".DS_Store", "__pycache__", "node_modules", ".venv", "Thumbs.db"];

/// As `search`, for a place that the user named, and that must have some.
pub(crate) fn find(dir: &Path) -> Result<Vec<PathBuf>> {
    let dir = if dir.is_file() && is_main_file(dir) { &dir.with_file_name(".") } else { dir };
    entries(dir)?;
    let found = search(dir)?;
    ensure!(!found.is_empty(), "there is no {MAIN_FILE} in or below {}", dir.display());
    Ok(found)
}

/// The skill folders at or below `dir`, in order.
pub(crate) fn search(dir: &Path) -> Result<Vec<PathBuf>> {
    if !dir.exists() {
        return Ok(Vec::new());
    }
    let (mut found, mut seen, mut open) = (Vec::new(), HashSet::new(), vec![(dir.to_owned(), 0)]);
    while let Some((folder, depth)) = open.pop() {
        // People link to the skills that they share between agents, so links to folders are followed here.
        let inside = entries(&folder)?;
        if !seen.insert(folder.canonicalize()?) {
            continue;
        } else if inside.iter().any(|path| is_main_file(path)) {
            found.push(folder);
        } else if depth < MAX_DEPTH {
            // Hidden folders hold what an agent has archived or cached.
            let is_hidden = |path: &Path| {
                path.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"."))
            };
            let below = inside.into_iter().rev().filter(|path| path.is_dir() && !is_hidden(path));
            open.extend(below.map(|path| (path, depth + 1)));
        }
    }
    Ok(found)
}

/// Also gives notes on what was left out or changed.
pub(crate) fn read(folder: &Path) -> Result<(Skill, Vec<String>)> {
    let mut notes = Vec::new();
    let mut files = contents(folder, &mut notes)?;
    let main = files.extract_if(.., |path, _| path.eq_ignore_ascii_case(MAIN_FILE)).next();
    let (_, main) = main.with_context(|| format!("its {MAIN_FILE} is not a file inside it"))?;
    let text = String::from_utf8(main.data)
        .ok()
        .with_context(|| format!("its {MAIN_FILE} is not UTF-8; save it as that"))?;
    let folder_name =
        folder.canonicalize()?.file_name().unwrap_or_default().to_string_lossy().into_owned();
    let skill = Skill {
        files: files.into_values().collect(),
        ..front_matter::parse(&text, &folder_name, &mut notes)?
    };
    skill::check(&skill).map_err(|fault| anyhow!(fault))?;
    Ok((skill, notes))
}

/// Writes a skill's folder in `dir`, whole or not at all, and returns it.
pub(crate) fn write(dir: &Path, skill: &Skill, force: bool) -> Result<PathBuf> {
    // The server has checked this, but it is this machine's disk.
    skill::check(skill).map_err(|fault| anyhow!(fault))?;
    let main = SkillFile {
        path: MAIN_FILE.into(),
        data: front_matter::render(skill).into(),
        ..Default::default()
    };
    let files: Vec<_> = [&main].into_iter().chain(&skill.files).collect();
    let folder = dir.join(&skill.name);
    let is_taken = folder.symlink_metadata().is_ok();
    if is_taken {
        let there = contents(&folder, &mut Vec::new()).unwrap_or_default();
        let is_there = |file: &&SkillFile| {
            there
                .get(&file.path)
                .is_some_and(|old| (&old.data, old.executable) == (&file.data, file.executable))
        };
        if there.len() == files.len() && files.iter().all(is_there) {
            return Ok(folder);
        }
        ensure!(force, "{} is there and differs; `--force` replaces it", folder.display());
    }

    let put = || -> io::Result<()> {
        fs::create_dir_all(dir)?;
        let scratch = tempfile::tempdir_in(dir)?;
        let [old, new] = ["old", "new"].map(|name| scratch.path().join(name));
        for file in files {
            let path = new.join(&file.path);
            path.parent().map(fs::create_dir_all).transpose()?;
            fs::write(&path, &file.data)?;
            if file.executable {
                let mode = fs::metadata(&path)?.permissions().mode();
                fs::set_permissions(&path, Permissions::from_mode(mode | (mode & 0o444) >> 2))?;
            }
        }
        if is_taken {
            fs::rename(&folder, &old)?;
        }
        fs::rename(new, &folder)?;
        // A repository's history, for one, is no part of the skill, and could not be had again.
        let is_folder = old.symlink_metadata().is_ok_and(|old| old.is_dir());
        for name in LITTER.iter().filter(|name| is_folder && old.join(name).exists()) {
            fs::rename(old.join(name), folder.join(name))?;
        }
        Ok(())
    };
    put().with_context(|| format!("cannot write {}", folder.display()))?;
    Ok(folder)
}

/// Every file below a folder, by its path there.
fn contents(folder: &Path, notes: &mut Vec<String>) -> Result<BTreeMap<String, SkillFile>> {
    let (root, mut files, mut bytes) = (folder.canonicalize()?, BTreeMap::new(), 0);
    let mut open = entries(&root)?;
    while let Some(entry) = open.pop() {
        let path = entry
            .strip_prefix(&root)?
            .to_str()
            .context("a file's name is not UTF-8; rename it")?
            .to_owned();
        if entry.symlink_metadata()?.is_dir() {
            open.extend(entries(&entry)?);
        } else if entry.is_file() && entry.canonicalize()?.starts_with(&root) {
            let metadata = entry.metadata()?;
            bytes += metadata.len();
            ensure!(
                bytes <= skill::MAX_BYTES as u64,
                "it has over {} bytes; take some files out",
                skill::MAX_BYTES
            );
            let data = fs::read(&entry).with_context(|| format!("cannot read {path}"))?;
            let executable = metadata.permissions().mode() & 0o100 != 0 && !is_main_file(&entry);
            files.insert(path.clone(), SkillFile { path, data, executable, ..Default::default() });
        } else {
            notes.push(format!("left out {path}, which is not a file inside the folder"));
        }
    }
    Ok(files)
}

fn entries(folder: &Path) -> Result<Vec<PathBuf>> {
    let list =
        || fs::read_dir(folder)?.map(|entry| Ok(entry?.path())).collect::<io::Result<Vec<_>>>();
    let mut paths =
        list().with_context(|| format!("cannot read the folder {}", folder.display()))?;
    paths.retain(|path| !LITTER.iter().any(|name| path.ends_with(name)));
    paths.sort();
    Ok(paths)
}

fn is_main_file(path: &Path) -> bool {
    path.file_name().is_some_and(|name| name.eq_ignore_ascii_case(MAIN_FILE))
}
