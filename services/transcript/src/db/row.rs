//! A row from either engine, read by its columns' names.

use prost::Message;
use sqlx::{Row as _, TypeInfo, ValueRef, postgres::PgRow};

use super::sqlite;
use crate::error::{Error, Result};

pub(crate) enum Row {
    Sqlite(sqlite::Cells),
    Postgres(PgRow),
}

#[derive(Clone, Copy)]
pub(crate) enum Cell<'r> {
    Null,
    Integer(i64),
    /// Text too.
    Bytes(&'r [u8]),
}

impl Row {
    pub(crate) fn get<T: Column>(&self, name: &str) -> Result<T> {
        T::read(self.cell(name)?).ok_or_else(|| Error::in_column(name, "its value does not fit"))
    }

    pub(crate) fn record<T: Message + Default>(&self, name: &str) -> Result<T> {
        match self.cell(name)? {
            Cell::Bytes(bytes) => T::decode(bytes).map_err(|error| Error::in_column(name, error)),
            Cell::Null | Cell::Integer(_) => Err(Error::in_column(name, "it holds no record")),
        }
    }

    fn cell(&self, name: &str) -> Result<Cell<'_>> {
        match self {
            Self::Sqlite(cells) => cells.get(name),
            Self::Postgres(row) => {
                let value = row.try_get_raw(name)?;
                if value.is_null() {
                    return Ok(Cell::Null);
                }
                match value.type_info().name() {
                    "INT2" | "INT4" | "INT8" => Ok(Cell::Integer(row.try_get_unchecked(name)?)),
                    "TEXT" | "BYTEA" => Ok(Cell::Bytes(row.try_get_unchecked(name)?)),
                    other => Err(Error::in_column(name, format!("its type is {other}"))),
                }
            }
        }
    }
}

/// What can be read from a column.
pub(crate) trait Column: Sized {
    fn read(cell: Cell<'_>) -> Option<Self>;
}

macro_rules! integers {
    ($($type:ty),+) => {$(
        impl Column for $type {
            fn read(cell: Cell<'_>) -> Option<Self> {
                i64::read(cell)?.try_into().ok()
            }
        }
    )+};
}

integers!(u64, u32, i32);

impl Column for i64 {
    fn read(cell: Cell<'_>) -> Option<Self> {
        if let Cell::Integer(integer) = cell { Some(integer) } else { None }
    }
}

impl Column for bool {
    fn read(cell: Cell<'_>) -> Option<Self> {
        Some(i64::read(cell)? != 0)
    }
}

impl Column for Vec<u8> {
    fn read(cell: Cell<'_>) -> Option<Self> {
        if let Cell::Bytes(bytes) = cell { Some(bytes.to_vec()) } else { None }
    }
}

impl Column for String {
    fn read(cell: Cell<'_>) -> Option<Self> {
        Self::from_utf8(Vec::read(cell)?).ok()
    }
}

impl<T: Column> Column for Option<T> {
    fn read(cell: Cell<'_>) -> Option<Self> {
        if let Cell::Null = cell { Some(None) } else { T::read(cell).map(Some) }
    }
}
