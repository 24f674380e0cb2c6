//! One folder's checkpoints, in a SQLite file. Each text is stored once, under its hash.

use std::{
    collections::HashSet,
    ffi::OsString,
    os::unix::ffi::{OsStrExt, OsStringExt},
    path::{Path, PathBuf},
    time::Duration,
};

use rusqlite::{Connection, OptionalExtension, Row, params};
use sha2::{Digest, Sha256};

use crate::{
    error::{Result, refuse},
    folder::Entry,
};

const FORMAT: i64 = 1;
/// A rollback journal leaves no copy of what was deleted, as a write-ahead log would. Its removal is the commit, which only
/// `EXTRA` syncs.
const SETTINGS: &str = "PRAGMA auto_vacuum = FULL; PRAGMA secure_delete = ON; PRAGMA foreign_keys = ON; PRAGMA synchronous = EXTRA;";
const SCHEMA: &str = "
    CREATE TABLE blobs (hash BLOB NOT NULL UNIQUE, data BLOB NOT NULL);
    -- A restoration is a call too, with a `number`, so that it can be taken back like any other.
    CREATE TABLE calls (
        key INTEGER PRIMARY KEY AUTOINCREMENT, session TEXT NOT NULL, id TEXT NOT NULL, is_command INTEGER NOT NULL, number INTEGER,
        at INTEGER NOT NULL DEFAULT (unixepoch()), beyond TEXT NOT NULL, UNIQUE (session, id)
    );
    CREATE TABLE changes (
        call INTEGER NOT NULL REFERENCES calls ON DELETE CASCADE, path BLOB NOT NULL,
        old_mode INTEGER, old_hash BLOB, new_mode INTEGER, new_hash BLOB, PRIMARY KEY (call, path)
    ) WITHOUT ROWID;
    CREATE TABLE reads (
        session TEXT NOT NULL, path BLOB NOT NULL, hash BLOB NOT NULL, at INTEGER NOT NULL DEFAULT (unixepoch()),
        PRIMARY KEY (session, path)
    ) WITHOUT ROWID;";
const OF_SESSIONS: [&str; 2] = ["calls", "reads"];
/// A session's rows, and those of the readers `SESSION/CHILD`. A `0` comes right after a slash.
const OF_FAMILY: &str = "session = ?1 OR session BETWEEN ?1 || '/' AND ?1 || '0'";

pub(super) type Hash = [u8; 32];

#[derive(Clone, Copy)]
pub struct Call<'a> {
    pub session: &'a str,
    pub id: &'a str,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Version {
    pub(super) mode: u32,
    pub(super) hash: Hash,
}

impl Version {
    pub(super) fn of(entry: &Entry) -> Self {
        Self { mode: entry.mode, hash: Sha256::digest(&entry.data).into() }
    }

    pub(super) fn is_folder(self) -> bool {
        self.mode & Entry::KIND == Entry::FOLDER
    }
}

pub(super) struct Change {
    pub(super) path: PathBuf,
    pub(super) before: Option<Version>,
    pub(super) after: Option<Version>,
}

#[derive(Clone, Copy)]
pub(super) enum Kind {
    Write,
    Command,
    Restoration(u32),
}

pub(super) struct Recorded {
    /// Later calls have higher ones.
    pub(super) key: i64,
    pub(super) is_command: bool,
    /// What it did that cannot be taken back. Empty if there is nothing.
    pub(super) beyond: String,
    pub(super) changes: Vec<Change>,
}

pub(super) struct Store(Connection);

impl Store {
    pub(super) fn open(path: &Path) -> Result<Self> {
        let store = Self(Connection::open(path)?);
        store.0.execute_batch(SETTINGS)?;
        match store.0.pragma_query_value(None, "user_version", |row| row.get(0))? {
            0 => store.0.execute_batch(&format!(
                "BEGIN; {SCHEMA} PRAGMA user_version = {FORMAT}; COMMIT;"
            ))?,
            FORMAT => {}
            _ => return refuse("its checkpoints were written by a newer release; use that one"),
        }
        Ok(store)
    }

    pub(super) fn atomically<T>(&self, work: impl FnOnce(&Self) -> Result<T>) -> Result<T> {
        let transaction = self.0.unchecked_transaction()?;
        let done = work(self)?;
        transaction.commit()?;
        Ok(done)
    }

    pub(super) fn keep(&self, entry: &Entry) -> Result<Version> {
        let version = Version::of(entry);
        self.0
            .prepare_cached("INSERT OR IGNORE INTO blobs VALUES (?, ?)")?
            .execute(params![version.hash, entry.data])?;
        Ok(version)
    }

    pub(super) fn entry(&self, Version { mode, hash }: Version) -> Result<Entry> {
        let data = self
            .0
            .prepare_cached("SELECT data FROM blobs WHERE hash = ?")?
            .query_row([hash], |row| row.get(0))?;
        Ok(Entry { mode, data })
    }

    pub(super) fn record(
        &self,
        call: Call<'_>,
        kind: Kind,
        beyond: &str,
        changes: &[Change],
    ) -> Result<()> {
        let number = if let Kind::Restoration(number) = kind { Some(number) } else { None };
        let sql =
            "INSERT INTO calls (session, id, is_command, number, beyond) VALUES (?, ?, ?, ?, ?)";
        self.0.execute(
            sql,
            params![call.session, call.id, matches!(kind, Kind::Command), number, beyond],
        )?;
        let (key, mut insert) = (
            self.0.last_insert_rowid(),
            self.0.prepare_cached("INSERT INTO changes VALUES (?, ?, ?, ?, ?, ?)")?,
        );
        for Change { path, before, after } in changes {
            let [(old_mode, old_hash), (new_mode, new_hash)] =
                [before, after].map(|version| version.map(|v| (v.mode, v.hash)).unzip());
            insert.execute(params![key, bytes(path), old_mode, old_hash, new_mode, new_hash])?;
        }
        Ok(())
    }

    pub(super) fn recorded(&self, call: Call<'_>) -> Result<Option<Recorded>> {
        let mut find = self.0.prepare_cached(
            "SELECT key, is_command, beyond FROM calls WHERE session = ? AND id = ?",
        )?;
        let Some((key, is_command, beyond)) = find
            .query_row([call.session, call.id], |row| Ok((row.get(0)?, row.get(1)?, row.get(2)?)))
            .optional()?
        else {
            return Ok(None);
        };
        let change = |row: &Row<'_>| {
            Ok(Change { path: path(row)?, before: version(row, 1)?, after: version(row, 3)? })
        };
        let mut list = self.0.prepare_cached(
            "SELECT path, old_mode, old_hash, new_mode, new_hash FROM changes WHERE call = ?",
        )?;
        let changes = list.query_map([key], change)?.collect::<Result<_, _>>()?;
        Ok(Some(Recorded { key, is_command, beyond, changes }))
    }

    pub(super) fn drop_call(&self, key: i64) -> Result<()> {
        Ok(self.0.execute("DELETE FROM calls WHERE key = ?", [key]).map(drop)?)
    }

    /// By path, what the session's first change of it found; or only what its latest restoration did.
    pub(super) fn first_versions(
        &self,
        session: &str,
        of_last_restoration: bool,
    ) -> Result<Vec<(PathBuf, Option<Version>)>> {
        let sql = "SELECT path, old_mode, old_hash, min(call) FROM changes JOIN calls ON key = call
                   WHERE session = ?1 AND (NOT ?2 OR number = (SELECT max(number) FROM calls WHERE session = ?1))
                   GROUP BY path ORDER BY path";
        let found = |row: &Row<'_>| Ok((path(row)?, version(row, 1)?));
        Ok(self
            .0
            .prepare(sql)?
            .query_map(params![session, of_last_restoration], found)?
            .collect::<Result<_, _>>()?)
    }

    /// Those that the newest call was to change.
    pub(super) fn latest_paths(&self) -> Result<Vec<PathBuf>> {
        let sql = "SELECT path FROM changes WHERE call = (SELECT max(key) FROM calls)";
        Ok(self.0.prepare(sql)?.query_map([], path)?.collect::<Result<_, _>>()?)
    }

    /// The numbers of the session's restorations after this one, the latest first.
    pub(super) fn restorations_after(&self, session: &str, number: u32) -> Result<Vec<u32>> {
        let mut list = self.0.prepare_cached(
            "SELECT number FROM calls WHERE session = ? AND number > ? ORDER BY number DESC",
        )?;
        Ok(list.query_map(params![session, number], |row| row.get(0))?.collect::<Result<_, _>>()?)
    }

    pub(super) fn read(&self, session: &str, path: &Path) -> Result<Option<Hash>> {
        let sql = "SELECT hash FROM reads WHERE session = ? AND path = ?";
        Ok(self.0.query_row(sql, params![session, bytes(path)], |row| row.get(0)).optional()?)
    }

    pub(super) fn put_read(&self, session: &str, path: &Path, hash: Hash) -> Result<()> {
        let sql = "INSERT OR REPLACE INTO reads (session, path, hash) VALUES (?, ?, ?)";
        Ok(self.0.execute(sql, params![session, bytes(path), hash]).map(drop)?)
    }

    pub(super) fn drop_reads(&self, session: &str) -> Result<()> {
        Ok(self.0.execute(&format!("DELETE FROM reads WHERE {OF_FAMILY}"), [session]).map(drop)?)
    }

    /// Gives whether there was anything.
    pub(super) fn forget(&self, session: &str) -> Result<bool> {
        let delete =
            |table| self.0.execute(&format!("DELETE FROM {table} WHERE {OF_FAMILY}"), [session]);
        self.atomically(|_| Ok(OF_SESSIONS.into_iter().map(delete).sum::<Result<usize, _>>()? > 0))
    }

    pub(super) fn drop_older_than(&self, age: Duration) -> Result<()> {
        let delete = |table| {
            self.0
                .execute(
                    &format!("DELETE FROM {table} WHERE at <= unixepoch() - ?"),
                    [age.as_secs_f64()],
                )
                .map(drop)
        };
        self.atomically(|_| Ok(OF_SESSIONS.into_iter().try_for_each(delete)?))
    }

    /// An eighth of the calls. Gives whether there were any.
    pub(super) fn drop_oldest(&self) -> Result<bool> {
        let sql = "DELETE FROM calls WHERE key IN (SELECT key FROM calls ORDER BY key LIMIT (SELECT count(*) / 8 + 1 FROM calls))";
        Ok(self.0.execute(sql, [])? > 0)
    }

    /// The texts that no change names, and that are not among these.
    pub(super) fn drop_unused(&self, present: &HashSet<Hash>) -> Result<()> {
        let sql = "SELECT hash FROM blobs EXCEPT SELECT old_hash FROM changes EXCEPT SELECT new_hash FROM changes";
        let unnamed: Vec<Hash> =
            self.0.prepare(sql)?.query_map([], |row| row.get(0))?.collect::<Result<_, _>>()?;
        let mut delete = self.0.prepare("DELETE FROM blobs WHERE hash = ?")?;
        let mut unused = unnamed.iter().filter(|hash| !present.contains(*hash));
        self.atomically(|_| Ok(unused.try_for_each(|hash| delete.execute([hash]).map(drop))?))
    }

    pub(super) fn is_empty(&self) -> Result<bool> {
        Ok(self.0.query_row(
            "SELECT NOT EXISTS (SELECT 1 FROM calls) AND NOT EXISTS (SELECT 1 FROM reads)",
            [],
            |row| row.get(0),
        )?)
    }

    pub(super) fn bytes(&self) -> Result<u64> {
        let bytes: i64 = self.0.query_row(
            "SELECT page_count * page_size FROM pragma_page_count, pragma_page_size",
            [],
            |row| row.get(0),
        )?;
        Ok(bytes.unsigned_abs())
    }
}

fn bytes(path: &Path) -> &[u8] {
    path.as_os_str().as_bytes()
}

fn path(row: &Row<'_>) -> rusqlite::Result<PathBuf> {
    Ok(OsString::from_vec(row.get(0)?).into())
}

fn version(row: &Row<'_>, column: usize) -> rusqlite::Result<Option<Version>> {
    let stored = Option::zip(row.get(column)?, row.get(column + 1)?);
    Ok(stored.map(|(mode, hash)| Version { mode, hash }))
}
