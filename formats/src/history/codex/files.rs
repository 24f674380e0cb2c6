//! Which files a thread of Codex's is in. They are named `rollout-TIME-THREAD.jsonl`, and after a revert `…-THREAD_ID.jsonl`.

use std::{
    collections::{BTreeMap, HashMap},
    path::{Path, PathBuf},
    sync::Arc,
};

use anyhow::{Context, Result, ensure};

use crate::history::{
    Header, Journal,
    journal::{self, Others, Stamp},
    object::Object,
};

const UUID_BYTES: usize = 36;
const FOLDERS: [&str; 2] = ["sessions", "archived_sessions"];
const MAX_FILES: usize = 500;

/// What a rollout's first row says.
#[derive(Default)]
pub(super) struct Meta {
    pub(super) header: Header,
    pub(super) is_by_an_agent: bool,
    /// The id of the file that it goes on from, and the first ordinal there that it leaves out.
    base: Option<(String, u64)>,
}

pub(super) struct Part {
    pub(super) path: PathBuf,
    /// The first ordinal that is not in the thread, unless all are.
    pub(super) stands_below: Option<u64>,
    /// It is not that of a thread which this one was forked from.
    pub(super) is_own: bool,
}

/// In Codex's own folder, any folder of rollouts, or one file.
pub fn find(path: &Path) -> Result<Vec<Journal>> {
    let mut threads = BTreeMap::<_, Vec<Stamp>>::new();
    let (found, home) = (rollouts(path)?, home(path));
    // A fork may go on from a file that was not asked for.
    let is_all = std::path::absolute(path).is_ok_and(|path| path == home);
    let all = match is_all {
        true => found.clone(),
        false if FOLDERS.iter().any(|name| home.join(name).is_dir()) => rollouts(&home)?,
        false => journal::find(&home, 1, is_rollout)?,
    };
    let others =
        Others(Arc::new(all.into_iter().map(|file| (ids(&file.path).1, file.path)).collect()));
    for file in found {
        threads.entry(ids(&file.path).0).or_default().push(file);
    }
    let mut titles = titles(&home).unwrap_or_default();
    let journal = |(thread, mut files): (String, Vec<Stamp>)| {
        files.sort_by_cached_key(|file| ids(&file.path).1);
        Journal { files, title: titles.remove(&thread).unwrap_or_default(), others: others.clone() }
    };
    Ok(threads.into_iter().map(journal).collect())
}

/// The newest file's first row, and the files that have the thread's rows, oldest first.
pub(super) fn parts(journal: &Journal) -> Result<(Meta, Vec<Part>)> {
    let (newest, thread) = (meta(journal.path())?, ids(journal.path()).0);
    let mut parts = Vec::from_iter(journal.files.iter().map(|file| Part {
        path: file.path.clone(),
        stands_below: (file.path != journal.path()).then_some(0),
        is_own: true,
    }));
    let (mut base, mut reach) = (newest.base.clone(), u64::MAX);
    for _ in 0..MAX_FILES {
        let Some((id, end)) = base.take() else { break };
        reach = reach.min(end);
        let place = match parts.iter().position(|part| ids(&part.path).1 == id) {
            Some(place) => place,
            None => {
                let path = journal.others.0.get(&id).cloned().with_context(|| {
                    format!("it goes on from rollout {id}, which is not there; import Codex's whole folder")
                })?;
                let is_own = ids(&path).0 == thread;
                parts.insert(0, Part { path, stands_below: None, is_own });
                0
            }
        };
        parts[place].stands_below = Some(reach);
        base = meta(&parts[place].path)?.base;
    }
    ensure!(
        base.is_none() && parts.len() <= MAX_FILES,
        "it is spread over more than {MAX_FILES} files"
    );
    Ok((newest, parts))
}

fn meta(path: &Path) -> Result<Meta> {
    ensure!(
        path.extension().is_none_or(|extension| extension != "zst"),
        "it is compressed; copy it, unpack the copy with `zstd -d`, and import that"
    );
    let first =
        journal::values(path)?.next()?.and_then(|found| found.text.ok()).unwrap_or_default();
    let row = Object::parse(&first).unwrap_or_default();
    // The first versions wrote these fields bare.
    let meta = match &*row.text("type") {
        "session_meta" => row.object("payload"),
        "" => row,
        _ => Object::default(),
    };
    let (base, source) = (meta.object("history_base"), meta.object("source"));
    let header = Header {
        id: Some(meta.text("id")).filter(|id| !id.is_empty()).unwrap_or_else(|| ids(path).0),
        source: "codex",
        created_at: meta.time("timestamp"),
        is_archived: path.parent().is_some_and(|folder| folder.ends_with(FOLDERS[1])),
        origin: meta.text("forked_from_id"),
        folder: meta.text("cwd"),
        repository: meta.object("git").text("repository_url"),
        ..Header::default()
    };
    Ok(Meta {
        header,
        is_by_an_agent: source.has("subagent")
            || source.has("internal")
            || meta.text("source") == "mcp"
            || ["subagent", "automation"].contains(&&*meta.text("thread_source")),
        base: base
            .has("thread_id")
            .then(|| (base.text("thread_id"), base.get("end_ordinal_exclusive"))),
    })
}

fn rollouts(path: &Path) -> Result<Vec<Stamp>> {
    let mut folders = Vec::from_iter(
        FOLDERS.map(|name| path.join(name)).into_iter().filter(|folder| folder.is_dir()),
    );
    if folders.is_empty() {
        folders.push(path.to_owned());
    }
    let found = folders.iter().map(|folder| journal::find(folder, usize::MAX, is_rollout));
    Ok(found.collect::<Result<Vec<_>>>()?.concat())
}

fn is_rollout(name: &str) -> bool {
    name.trim_end_matches(".zst").ends_with(".jsonl")
        && !["history.jsonl", "session_index.jsonl"].contains(&name)
}

/// Codex's own folder, if the path is in that.
fn home(path: &Path) -> PathBuf {
    let path = std::path::absolute(path).unwrap_or_else(|_| path.to_owned());
    let sessions =
        path.ancestors().take(5).find(|folder| FOLDERS.iter().any(|name| folder.ends_with(name)));
    let folder = if path.is_dir() { Some(&*path) } else { path.parent() };
    sessions.and_then(Path::parent).or(folder).unwrap_or(&path).to_owned()
}

/// The latest name of each thread.
fn titles(home: &Path) -> Result<HashMap<String, String>> {
    let (mut rows, mut titles) =
        (journal::values(&home.join("session_index.jsonl"))?, HashMap::new());
    while let Some(found) = rows.next()? {
        let text = found.text.unwrap_or_default();
        titles.extend(Object::parse(&text).map(|row| (row.text("id"), row.text("thread_name"))));
    }
    Ok(titles)
}

/// Its thread's and its own. Those of one thread sort by their age.
fn ids(path: &Path) -> (String, String) {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    let stem = name.split('.').next().unwrap_or_default();
    let (start, own) = stem.split_once('_').unwrap_or((stem, ""));
    let thread = start.get(start.len().saturating_sub(UUID_BYTES)..).filter(|_| {
        stem.starts_with("rollout-")
            && start.len() > UUID_BYTES
            && [0, UUID_BYTES].contains(&own.len())
    });
    match (thread, own) {
        (Some(thread), "") => (thread.to_owned(), thread.to_owned()),
        (Some(thread), own) => (thread.to_owned(), own.to_owned()),
        (None, _) => (stem.to_owned(), stem.to_owned()),
    }
}
