//! One connection to a SQLite file. Its statements run on the thread that calls them.
//!
//! sqlx's driver crosses to a thread of its own for each statement and each row. So
//! sqlx only migrates these files, and a whole operation crosses once.

use std::{
    ops::Range,
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering::Relaxed},
    },
};

use rusqlite::{
    CachedStatement,
    config::DbConfig,
    types::{ToSqlOutput, ValueRef},
};
use tokio::sync::OwnedMutexGuard;

use super::{handle::Hold, readers::Readers};
use crate::{
    db::{Row, Value, row::Cell},
    error::{Error, Result},
};

const CACHED_STATEMENTS: usize = 64;

pub(crate) struct Connection {
    /// Taken only to be given back.
    raw: Option<rusqlite::Connection>,
    lender: Option<Arc<Readers>>,
    /// Released after the connection has closed.
    hold: Option<Hold>,
    /// A stopgap's. It comes last, so that it is released after the connection has closed.
    opening: Option<OwnedMutexGuard<()>>,
}

impl Connection {
    pub(crate) fn in_memory(set_up: &str) -> Result<Self> {
        Self::new(rusqlite::Connection::open_in_memory()?, None, set_up)
    }

    pub(super) fn new(raw: rusqlite::Connection, hold: Option<Hold>, set_up: &str) -> Result<Self> {
        raw.set_prepared_statement_cache_capacity(CACHED_STATEMENTS);
        // Otherwise a statement is planned again whenever its `LIMIT` is bound.
        raw.set_db_config(DbConfig::SQLITE_DBCONFIG_ENABLE_QPSG, true)?;
        raw.execute_batch(set_up)?;
        Ok(Self { raw: Some(raw), lender: None, hold, opening: None })
    }

    /// When it is dropped it goes back, out of any transaction.
    pub(super) fn lent_by(mut self, lender: Arc<Readers>) -> Self {
        self.lender = Some(lender);
        self
    }

    /// Keeps any other connection from being opened, for as long as this one is.
    pub(super) fn holding(mut self, opening: OwnedMutexGuard<()>) -> Self {
        self.opening = Some(opening);
        self
    }

    /// Returns how many rows were written.
    pub(in crate::db) fn execute(&self, text: &str, values: &[Value]) -> Result<u64> {
        let mut rows = self.query(text, values)?;
        let mut rows = rows.start();
        while rows.raw.next()?.is_some() {}
        Ok(self.raw()?.changes())
    }

    pub(in crate::db) fn query(&self, text: &str, values: &[Value]) -> Result<Query<'_>> {
        // To SQLite `$2` is a name, and `?2` the second value.
        let mut statement = self.raw()?.prepare_cached(&text.replace('$', "?"))?;
        if statement.parameter_count() != values.len() {
            let expected = statement.parameter_count();
            return Err(rusqlite::Error::InvalidParameterCount(values.len(), expected).into());
        }
        for (number, value) in (1_usize..).zip(values) {
            let value = match value {
                Value::Integer(Some(integer)) => ValueRef::Integer(*integer),
                Value::Text(Some(text)) => ValueRef::Text(text.as_bytes()),
                Value::Bytes(bytes) => ValueRef::Blob(bytes),
                Value::Integer(None) | Value::Text(None) => ValueRef::Null,
            };
            statement.raw_bind_parameter(number, ToSqlOutput::Borrowed(value))?;
        }
        Ok(Query(statement))
    }

    pub(crate) fn is_in_transaction(&self) -> bool {
        self.raw().is_ok_and(|raw| !raw.is_autocommit())
    }

    fn raw(&self) -> Result<&rusqlite::Connection> {
        self.raw.as_ref().ok_or_else(Error::closed)
    }
}

impl Drop for Connection {
    fn drop(&mut self) {
        let Some(lender) = self.lender.take() else { return };
        if !self.is_in_transaction() || self.execute("ROLLBACK", &[]).is_ok() {
            lender.take_back(Self {
                raw: self.raw.take(),
                lender: None,
                hold: self.hold.take(),
                opening: None,
            });
        }
    }
}

/// A statement with its values bound.
pub(in crate::db) struct Query<'c>(CachedStatement<'c>);

impl Query<'_> {
    pub(in crate::db) fn start(&mut self) -> Rows<'_> {
        Rows { raw: self.0.raw_query(), current: Row::Sqlite(Cells::default()) }
    }
}

pub(in crate::db) struct Rows<'q> {
    raw: rusqlite::Rows<'q>,
    /// Refilled at each step.
    current: Row,
}

impl Rows<'_> {
    pub(in crate::db) fn next(&mut self) -> Result<Option<&Row>> {
        let Some(row) = self.raw.next()? else { return Ok(None) };
        if let Row::Sqlite(cells) = &mut self.current {
            cells.refill(row)?;
        }
        Ok(Some(&self.current))
    }

    /// As `next`, for a row that is kept.
    pub(in crate::db) fn take(&mut self) -> Result<Option<Row>> {
        Ok(match self.next()? {
            Some(Row::Sqlite(cells)) => Some(Row::Sqlite(cells.clone())),
            _ => None,
        })
    }
}

/// A copy of a row, with all its text and bytes in one buffer.
#[derive(Default)]
pub(crate) struct Cells {
    names: Arc<[String]>,
    slots: Vec<Slot>,
    bytes: Vec<u8>,
    /// After the column that was read last, since columns are mostly read in their order.
    next: AtomicUsize,
}

impl Clone for Cells {
    fn clone(&self) -> Self {
        let Self { names, slots, bytes, .. } = self;
        Self {
            names: Arc::clone(names),
            slots: slots.clone(),
            bytes: bytes.clone(),
            next: 0.into(),
        }
    }
}

#[derive(Clone)]
enum Slot {
    Null,
    Integer(i64),
    Bytes(Range<usize>),
}

impl Cells {
    fn refill(&mut self, row: &rusqlite::Row<'_>) -> Result<()> {
        if self.names.is_empty() {
            self.names = row.as_ref().column_names().map(str::to_owned).collect();
        }
        self.slots.clear();
        self.bytes.clear();
        for (index, name) in self.names.iter().enumerate() {
            self.slots.push(match row.get_ref(index)? {
                ValueRef::Null => Slot::Null,
                ValueRef::Integer(integer) => Slot::Integer(integer),
                ValueRef::Text(bytes) | ValueRef::Blob(bytes) => {
                    self.bytes.extend_from_slice(bytes);
                    Slot::Bytes(self.bytes.len() - bytes.len()..self.bytes.len())
                }
                ValueRef::Real(_) => return Err(Error::in_column(name, "it is a fraction")),
            });
        }
        Ok(())
    }

    pub(in crate::db) fn get(&self, name: &str) -> Result<Cell<'_>> {
        let next = self.next.load(Relaxed);
        let found =
            (next..self.names.len()).chain(0..next).find(|place| self.names[*place] == name);
        let place = found.ok_or_else(|| Error::in_column(name, "there is none"))?;
        self.next.store(place + 1, Relaxed);
        Ok(match &self.slots[place] {
            Slot::Null => Cell::Null,
            Slot::Integer(integer) => Cell::Integer(*integer),
            Slot::Bytes(range) => Cell::Bytes(&self.bytes[range.clone()]),
        })
    }
}
