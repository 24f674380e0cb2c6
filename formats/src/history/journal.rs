//! The files of rows that a coding agent appends to while it runs. They are only ever opened for reading.

use std::{
    collections::HashMap,
    fs::File,
    hash::{Hash, Hasher},
    io::{BufReader, Seek, SeekFrom},
    path::{Path, PathBuf},
    sync::Arc,
    time::SystemTime,
};

use anyhow::{Context, Result, ensure};
use walkdir::WalkDir;

use super::{
    Sink, bundle,
    object::Object,
    row::Row,
    values::{Span, Values},
};

const BUFFER_BYTES: usize = 256 << 10;

/// The files of one conversation, as they were when they were found. Two are equal if nothing has changed.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Journal {
    /// Oldest first, and never none.
    pub(super) files: Vec<Stamp>,
    /// What the program calls it, if that is kept elsewhere.
    pub(super) title: String,
    pub(super) others: Others,
}

/// The files that a journal may go on from, by their ids. They are no part of what it is.
#[derive(Clone, Default)]
pub(super) struct Others(pub(super) Arc<HashMap<String, PathBuf>>);

impl PartialEq for Others {
    fn eq(&self, _: &Self) -> bool {
        true
    }
}

impl Eq for Others {}

impl Hash for Others {
    fn hash<H: Hasher>(&self, _: &mut H) {}
}

#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) struct Stamp {
    pub(super) path: PathBuf,
    size: u64,
    modified: Option<SystemTime>,
}

impl Journal {
    /// That of its newest file.
    pub fn path(&self) -> &Path {
        self.files.last().map_or(Path::new(""), |file| &file.path)
    }

    pub fn bytes(&self) -> u64 {
        self.files.iter().map(|file| file.size).sum()
    }
}

/// The file that is named, or those in a folder whose names are wanted.
pub(super) fn find(
    path: &Path,
    depth: usize,
    is_wanted: impl Fn(&str) -> bool,
) -> Result<Vec<Stamp>> {
    ensure!(!bundle::is_zip(path)?, "it is a ZIP; unpack it, and name the folder");
    let mut found = Vec::new();
    for entry in WalkDir::new(path).max_depth(depth).sort_by_file_name() {
        let entry = match entry {
            // The program tidies up while it runs.
            Err(error)
                if error.depth() > 0
                    && error
                        .io_error()
                        .is_some_and(|error| error.kind() == std::io::ErrorKind::NotFound) =>
            {
                continue;
            }
            entry => entry?,
        };
        if (entry.depth() == 0 || is_wanted(&entry.file_name().to_string_lossy().to_lowercase()))
            && let Some(metadata) = entry.path().metadata().ok().filter(|found| found.is_file())
        {
            let (size, modified) = (metadata.len(), metadata.modified().ok());
            found.push(Stamp { path: entry.into_path(), size, modified });
        }
    }
    Ok(found)
}

pub(super) fn values(path: &Path) -> Result<Values<BufReader<File>>> {
    Values::new(BufReader::with_capacity(BUFFER_BYTES, File::open(path)?))
}

/// Visits each row, and reports those that are broken. A last one that is still being written is left for the next time.
pub(super) fn each_row<S: Sink>(
    sink: &mut S,
    path: &Path,
    mut visit: impl FnMut(&mut S, &Object<'_>, Span),
) -> Result<()> {
    let mut values = values(path)?;
    while let Some(found) = values.next()? {
        let outcome = found
            .text
            .and_then(|text| Object::parse(&text).map(|row| visit(sink, &row, found.span)));
        match outcome {
            Ok(()) => {}
            Err(_) if found.is_unfinished => sink.tally("last lines that are only half written"),
            failure => {
                sink.go_on(&format!("{}, line {}", path.display(), found.span.line), failure)?
            }
        }
    }
    Ok(())
}

/// Reads a row again.
pub(super) fn revisit(
    mut file: &File,
    span: Span,
    row: &mut Row,
    read: impl FnOnce(&Object<'_>, &mut Row),
) -> Result<()> {
    file.seek(SeekFrom::Start(span.offset))?;
    let text = span.read(file)?;
    read(&Object::parse(&text).context("it changed while it was read; import it again")?, row);
    Ok(())
}
