//! Finds lines in a folder's files, as ripgrep would: without what git ignores, and without what is no text.

use std::{
    collections::BTreeSet,
    path::{Path, PathBuf},
    sync::{
        Mutex, PoisonError,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
};

use grep_regex::RegexMatcherBuilder;
use grep_searcher::{BinaryDetection, SearcherBuilder, sinks::Lossy};
use ignore::{WalkBuilder, WalkState, overrides::OverrideBuilder};

use crate::{
    error::{Error, Result},
    folder::Folder,
    secrets::may_hold_secrets,
};

const MAX_LINE_BYTES: usize = 300;
/// A file with a longer line is searched only up to that.
const MAX_BUFFER_BYTES: usize = 16 << 20;

#[derive(Default)]
pub struct Found {
    /// The first ones by path, each with its number. A file that was only listed has 0, and no text.
    pub lines: BTreeSet<(PathBuf, u64, String)>,
    pub has_more: bool,
}

/// Without a `pattern` it lists the files. Those that may hold secrets are listed, and never searched. It ends early once
/// `is_abandoned` is set.
pub fn search(
    folder: &Folder,
    pattern: &str,
    glob: &str,
    limit: usize,
    is_abandoned: &AtomicBool,
) -> Result<Found> {
    let invalid = |name: &str, why: &dyn std::error::Error| {
        Error::Refused(format!("`{name}` cannot be read: {why}"))
    };
    let matcher = RegexMatcherBuilder::new()
        .case_smart(true)
        .crlf(true)
        .line_terminator(Some(b'\n'))
        .multi_line(true)
        .build(pattern)
        .map_err(|why| invalid("pattern", &why))?;
    // As the walk's own, a glob would bring back what is ignored.
    let mut globs = OverrideBuilder::new(folder.path());
    let glob = glob.trim_start_matches("./");
    let is_folder = !glob.is_empty() && folder.dir().is_dir(glob);
    let glob =
        if is_folder { format!("/{}/**", glob.trim_end_matches('/')) } else { glob.to_owned() };
    let globs = globs
        .add(if glob == "/./**" { "" } else { &glob })
        .and_then(|globs| globs.build())
        .map_err(|why| invalid("glob", &why))?;

    let found = Mutex::new(Found::default());
    // Gives whether a later line of that file could still be among the first.
    let add = |path: &Path, number, text: &str| {
        let line = (
            path.to_owned(),
            number,
            text[..text.floor_char_boundary(MAX_LINE_BYTES)].trim_end().to_owned(),
        );
        let mut found = found.lock().unwrap_or_else(PoisonError::into_inner);
        found.lines.insert(line);
        let dropped = (found.lines.len() > limit).then(|| found.lines.pop_last()).flatten();
        found.has_more |= dropped.is_some();
        dropped.is_none_or(|(last, ..)| last != path)
    };
    let mut walk = WalkBuilder::new(folder.path());
    walk.hidden(false)
        .require_git(false)
        .filter_entry(|entry| entry.file_name() != ".git")
        .build_parallel()
        .run(|| {
            let mut searcher = SearcherBuilder::new()
                .binary_detection(BinaryDetection::quit(0))
                .heap_limit(Some(MAX_BUFFER_BYTES))
                .build();
            let (matcher, globs) = (matcher.clone(), &globs);
            Box::new(move |entry| {
                let file = entry
                    .as_ref()
                    .ok()
                    .filter(|entry| entry.file_type().is_some_and(|kind| kind.is_file()));
                let wanted = file.filter(|file| !globs.matched(file.path(), false).is_ignore());
                match wanted.and_then(|file| file.path().strip_prefix(folder.path()).ok()) {
                    Some(path) if pattern.is_empty() => _ = add(path, 0, ""),
                    Some(path) if !may_hold_secrets(path) => {
                        let sink = Lossy(|number, text| Ok(add(path, number, text)));
                        // A file that cannot be read has no matches.
                        let _ = folder
                            .open_file(path)
                            .and_then(|file| searcher.search_reader(&matcher, file, sink));
                    }
                    _ => {}
                }
                if is_abandoned.load(Relaxed) { WalkState::Quit } else { WalkState::Continue }
            })
        });
    Ok(found.into_inner().unwrap_or_else(PoisonError::into_inner))
}
