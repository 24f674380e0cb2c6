//! The files of a service's data export: in its ZIP, in the folder that this was unpacked to, or beside one of them.

use std::{
    collections::BTreeMap,
    fs::File,
    io::{BufReader, Read},
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, ensure};
use walkdir::WalkDir;
use zip::ZipArchive;

use super::{ATTACHMENT_BYTES, values::Values};

const MAX_UNPACKED_BYTES: u64 = 64 << 30;
/// Histories shrink to about a tenth. Beyond this a ZIP is made to waste time.
const MAX_RATIO: u64 = 200;
const ANY_RATIO_BYTES: u64 = 256 << 20;
/// An export's images are a few folders down at most.
const DEPTH: usize = 4;
const BUFFER_BYTES: usize = 256 << 10;

pub(super) struct Bundle {
    path: PathBuf,
    zip: Option<ZipArchive<BufReader<File>>>,
    /// By the last part of their names.
    files: BTreeMap<String, Vec<Member>>,
}

#[derive(Clone)]
pub(super) struct Member {
    /// For the user.
    pub(super) name: String,
    pub(super) size: u64,
    place: Place,
}

#[derive(Clone)]
enum Place {
    Zip(usize),
    Disk(PathBuf),
}

impl Bundle {
    pub(super) fn open(path: &Path) -> Result<Self> {
        let mut bundle = Self { path: path.to_owned(), zip: None, files: BTreeMap::new() };
        if is_zip(path)? {
            bundle.list_zip()?;
        } else if path.is_dir() {
            bundle.list_folder(path, DEPTH);
        } else {
            let folder = path.parent().filter(|folder| *folder != Path::new(""));
            bundle.list_folder(folder.unwrap_or(Path::new(".")), 1);
        }
        Ok(bundle)
    }

    /// The file that was named, or else `conversations.json` or its shards.
    pub(super) fn conversations(&self) -> Result<Vec<Member>> {
        if self.zip.is_none() && !self.path.is_dir() {
            return Ok(vec![on_disk(&self.path, self.path.metadata()?.len())]);
        }
        let is_wanted = |name: &str| name.starts_with("conversations") && name.ends_with(".json");
        let found = self.files.iter().filter(|(name, _)| is_wanted(name));
        let found = Vec::from_iter(found.flat_map(|(_, members)| members).cloned());
        let advice = match self.files.keys().any(|name| name.ends_with(".zip")) {
            true => "it has a ZIP in it, so unpack that and name it",
            false => "name the export's ZIP, its folder, or the file",
        };
        ensure!(!found.is_empty(), "it has no conversations.json; {advice}");
        Ok(found)
    }

    pub(super) fn values(&mut self, member: &Member) -> Result<Values<BufReader<impl Read + '_>>> {
        Values::new(BufReader::with_capacity(BUFFER_BYTES, self.reader(member)?))
    }

    /// The file that is named after an id, cut off just past the size that can be kept.
    pub(super) fn upload(&mut self, id: &str) -> Option<Vec<u8>> {
        let id = id.to_lowercase();
        let mut named =
            self.files.range(id.clone()..).take_while(|(name, _)| name.starts_with(&id));
        let (_, members) = named.find(|(name, _)| {
            name[id.len()..].starts_with(['-', '.', '_']) || name.len() == id.len()
        })?;
        let member = members.first().filter(|_| id.starts_with("file"))?.clone();
        let mut data = Vec::new();
        self.reader(&member).ok()?.take(ATTACHMENT_BYTES as u64 + 1).read_to_end(&mut data).ok()?;
        Some(data)
    }

    fn reader(&mut self, member: &Member) -> Result<Box<dyn Read + '_>> {
        Ok(match &member.place {
            Place::Disk(path) => Box::new(File::open(path)?),
            Place::Zip(index) => {
                let entry = self.zip.as_mut().context("it is no ZIP")?.by_index(*index)?;
                // One that has more than it declares is read no further. The byte beyond has its checksum checked.
                Box::new(entry.take(member.size.saturating_add(1)))
            }
        })
    }

    fn list_zip(&mut self) -> Result<()> {
        let file = File::open(&self.path)?;
        let limit = file.metadata()?.len().saturating_mul(MAX_RATIO);
        let mut zip = ZipArchive::new(BufReader::new(file))
            .context("it is a ZIP that cannot be read; download it again")?;
        let mut unpacked = 0_u64;
        for index in 0..zip.len() {
            let entry = zip.by_index_raw(index)?;
            let (name, size) =
                (String::from_utf8_lossy(entry.name_raw()).into_owned(), entry.size());
            unpacked = unpacked.saturating_add(size);
            let shown = format!("{}, {name}", self.path.display());
            self.add(&name, Member { name: shown, size, place: Place::Zip(index) });
        }
        ensure!(
            unpacked <= limit.clamp(ANY_RATIO_BYTES, MAX_UNPACKED_BYTES),
            "it unpacks to {} MiB, which is over {} GiB or {MAX_RATIO} times its size; if that is right, unpack it and name the folder",
            unpacked >> 20,
            MAX_UNPACKED_BYTES >> 30
        );
        self.zip = Some(zip);
        Ok(())
    }

    /// No link is followed, so an export cannot name a file outside itself.
    fn list_folder(&mut self, folder: &Path, depth: usize) {
        let entries =
            WalkDir::new(folder).max_depth(depth).sort_by_file_name().into_iter().flatten();
        for entry in entries.filter(|entry| entry.file_type().is_file()) {
            let size = entry.metadata().map_or(0, |metadata| metadata.len());
            self.add(&entry.file_name().to_string_lossy(), on_disk(entry.path(), size));
        }
    }

    fn add(&mut self, name: &str, member: Member) {
        let last = name.rsplit(['/', '\\']).next().unwrap_or_default();
        self.files.entry(last.to_lowercase()).or_default().push(member);
    }
}

fn on_disk(path: &Path, size: u64) -> Member {
    Member { name: path.display().to_string(), size, place: Place::Disk(path.to_owned()) }
}

pub(super) fn is_zip(path: &Path) -> Result<bool> {
    starts_with(path, b"PK")
}

pub(super) fn starts_with(path: &Path, signature: &[u8]) -> Result<bool> {
    let mut start = Vec::new();
    if path.is_file() {
        File::open(path)?.take(signature.len() as u64).read_to_end(&mut start)?;
    }
    Ok(start == signature)
}
