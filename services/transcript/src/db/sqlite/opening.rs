//! How a file is opened, also on a disk that takes no write.
//!
//! To read a file in WAL mode, SQLite makes a log and an index of that log beside it. Where it cannot, a
//! stopgap connection reads what is there and makes nothing.

use std::os::unix::ffi::OsStrExt;

use percent_encoding::{NON_ALPHANUMERIC, percent_encode};
use rusqlite::{MAIN_DB, OpenFlags, config::DbConfig};

use super::{Connection, DataFile};
use crate::error::{Error, Result};

/// A reader that is the last to close syncs the file too. The last statement opens the log.
const READER_SET_UP: &str = "PRAGMA query_only = ON; PRAGMA fullfsync = ON; PRAGMA schema_version";

pub(crate) enum Reader {
    Ordinary(Connection),
    /// While it is open, this process must open no other connection to the file: that one would either
    /// write unseen by it, or share its index and never be able to write.
    Stopgap(Connection),
}

pub(crate) fn for_writing(file: &DataFile, set_up: &str) -> Result<Connection> {
    let (hold, raw) = (Some(file.handle.hold()), open(file)?);
    if raw.is_readonly(MAIN_DB)? {
        return Err(Error::ReadOnly);
    }
    Connection::new(raw, hold, set_up)
}

pub(crate) fn for_reading(file: &DataFile) -> Result<Reader> {
    let (hold, raw) = (Some(file.handle.hold()), open(file)?);
    let kind = if raw.is_readonly(MAIN_DB)? { Reader::Stopgap } else { Reader::Ordinary };
    match Connection::new(raw, hold, READER_SET_UP) {
        Err(error) if error.is_from_opening_a_log() => {
            stopgap(file).map(Reader::Stopgap).map_err(|_| error)
        }
        outcome => outcome.map(kind),
    }
}

/// Never makes the file, so that no late caller brings an erased one back.
fn open(file: &DataFile) -> Result<rusqlite::Connection> {
    file.require_present()?;
    let flags = OpenFlags::SQLITE_OPEN_READ_WRITE | OpenFlags::SQLITE_OPEN_NO_MUTEX;
    // The bundled SQLite reads a name that begins with `file:` as a URI.
    Ok(rusqlite::Connection::open_with_flags(std::path::absolute(file.path())?, flags)?)
}

fn stopgap(file: &DataFile) -> Result<Connection> {
    let has = |suffix| file.beside(suffix).try_exists();
    let (how, set_up) = match (has("-wal")?, has("-shm")?) {
        // It takes the usual locks, so another process may be writing.
        (true, true) => ("readonly_shm=1", READER_SET_UP),
        // In the other cases nobody has the file open. This mode keeps the log's index in memory.
        (true, false) => {
            ("vfs=unix-none", "PRAGMA locking_mode = EXCLUSIVE; PRAGMA schema_version")
        }
        // What a journal would roll back must not be read.
        (false, _) if has("-journal")? => return Err(Error::ReadOnly),
        (false, _) => ("immutable=1", READER_SET_UP),
    };
    let path = std::path::absolute(file.path())?;
    let uri =
        format!("file:{}?{how}", percent_encode(path.as_os_str().as_bytes(), NON_ALPHANUMERIC));
    let flags = OpenFlags::SQLITE_OPEN_READ_ONLY
        | OpenFlags::SQLITE_OPEN_URI
        | OpenFlags::SQLITE_OPEN_NO_MUTEX;
    let (hold, raw) =
        (Some(file.handle.hold()), rusqlite::Connection::open_with_flags(uri, flags)?);
    raw.set_db_config(DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, true)?;
    Connection::new(raw, hold, set_up)
}
