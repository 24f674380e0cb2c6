//! Statements in the SQL that both engines speak, over the three types that both store alike:
//! 64-bit integers, text and bytes. Values are always bound, never spliced.

use std::borrow::Cow;

use afterword_kit::{ProfileName, transport::PAGE_BYTES};
use futures::{Stream, TryStreamExt};
use prost::Message;
use sqlx::{
    Any, AssertSqlSafe, Row as _,
    any::{AnyArguments, AnyRow},
};

use super::Connection;
use crate::error::{Error, Result};

const PAGE_ROWS: u32 = 1000;

type Query = sqlx::query::Query<'static, Any, AnyArguments>;

/// A statement with `$1` placeholders, and its values.
pub(crate) struct Sql(Query);

impl Sql {
    /// `text` must be made of this crate's literals alone.
    pub(crate) fn new(text: impl Into<Cow<'static, str>>) -> Self {
        Self(match text.into() {
            Cow::Borrowed(text) => sqlx::query(text),
            Cow::Owned(text) => sqlx::query(AssertSqlSafe(text)),
        })
    }

    /// `($1, $2), ($3, $4)`, for two rows of two columns, numbered after `bound` earlier values.
    pub(crate) fn placeholders(bound: usize, rows: usize, columns: usize) -> String {
        let row = |row: usize| {
            let numbers =
                (1..=columns).map(|column| format!("${}", bound + row * columns + column));
            format!("({})", numbers.collect::<Vec<_>>().join(", "))
        };
        (0..rows).map(row).collect::<Vec<_>>().join(", ")
    }

    #[must_use]
    pub(crate) fn bind(self, value: impl Value) -> Self {
        Self(value.bind_to(self.0))
    }

    #[must_use]
    pub(crate) fn bind_record(self, record: &impl Message) -> Self {
        Self(self.0.bind(record.encode_to_vec()))
    }

    /// Returns how many rows were written.
    pub(crate) async fn execute(self, connection: &mut Connection) -> Result<u64> {
        Ok(self.0.execute(connection).await?.rows_affected())
    }

    pub(crate) async fn all(self, connection: &mut Connection) -> Result<Vec<Row>> {
        Ok(self.0.fetch_all(connection).await?.into_iter().map(Row).collect())
    }

    pub(crate) fn stream(
        self,
        connection: &mut Connection,
    ) -> impl Stream<Item = Result<Row>> + Unpin {
        self.0.fetch(connection).map_ok(Row).err_into()
    }

    /// Steps the statement to its end, which SQLite needs to finish one that has `RETURNING`.
    pub(crate) async fn optional(self, connection: &mut Connection) -> Result<Option<Row>> {
        Ok(self.all(connection).await?.pop())
    }

    pub(crate) async fn one(self, connection: &mut Connection) -> Result<Row> {
        self.optional(connection).await?.ok_or_else(|| sqlx::Error::RowNotFound.into())
    }

    /// Reads up to `limit` rows, and at least one. The statement's last placeholder is its `LIMIT`.
    pub(crate) async fn page<T: Message>(
        self,
        connection: &mut Connection,
        limit: u32,
        read: impl Fn(&Row) -> Result<T>,
    ) -> Result<Page<T>> {
        self.page_by(connection, limit, read, |item| item).await
    }

    /// As `page`, for items that are more than the `record` whose bytes count.
    pub(crate) async fn page_by<T, M: Message>(
        self,
        connection: &mut Connection,
        limit: u32,
        read: impl Fn(&Row) -> Result<T>,
        record: impl Fn(&T) -> &M,
    ) -> Result<Page<T>> {
        let limit = limit.clamp(1, PAGE_ROWS);
        let mut page = Page::new(limit);
        let mut rows = self.bind(limit + 1).0.fetch(connection);
        while let Some(row) = rows.try_next().await? {
            let item = read(&Row(row))?;
            if !page.push_weighed(record(&item).encoded_len(), item) {
                break;
            }
        }
        Ok(page)
    }
}

/// Records, bounded in number and in bytes.
pub(crate) struct Page<T> {
    pub(crate) items: Vec<T>,
    /// Something did not fit.
    pub(crate) more: bool,
    limit: usize,
    bytes: usize,
}

impl<T> Page<T> {
    pub(crate) fn new(limit: u32) -> Self {
        Self { items: Vec::new(), more: false, limit: limit as usize, bytes: 0 }
    }

    /// Adds `item` if it fits. The first always does.
    pub(crate) fn push(&mut self, item: T) -> bool
    where
        T: Message,
    {
        self.push_weighed(item.encoded_len(), item)
    }

    fn push_weighed(&mut self, bytes: usize, item: T) -> bool {
        self.bytes += bytes;
        self.more =
            !self.items.is_empty() && (self.items.len() >= self.limit || self.bytes > PAGE_BYTES);
        if !self.more {
            self.items.push(item);
        }
        !self.more
    }
}

/// What can be bound to a placeholder.
pub(crate) trait Value {
    fn bind_to(self, query: Query) -> Query;
}

macro_rules! values {
    ($($type:ty => $convert:expr;)+) => {$(
        impl Value for $type {
            fn bind_to(self, query: Query) -> Query {
                query.bind($convert(self))
            }
        }
    )+};
}

values! {
    i64 => i64::from;
    i32 => i64::from;
    u32 => i64::from;
    bool => i64::from;
    // No counter gets this far. A cursor might, and then means "past everything", as it should.
    u64 => |value| i64::try_from(value).unwrap_or(i64::MAX);
    &str => str::to_owned;
    &String => String::clone;
    &Option<String> => Option::<String>::clone;
    Option<i64> => Option::<i64>::from;
    &ProfileName => ProfileName::to_string;
    &[u8] => <[u8]>::to_vec;
    Vec<u8> => Vec::<u8>::from;
}

pub(crate) struct Row(AnyRow);

impl Row {
    pub(crate) fn get<T: Column>(&self, name: &str) -> Result<T> {
        T::read(&self.0, name)
    }

    pub(crate) fn record<T: Message + Default>(&self, name: &str) -> Result<T> {
        T::decode(self.0.try_get::<&[u8], _>(name)?)
            .map_err(|error| Error::Damaged(format!("column `{name}`: {error}")))
    }
}

/// What can be read from a column.
pub(crate) trait Column: Sized {
    fn read(row: &AnyRow, name: &str) -> Result<Self>;
}

macro_rules! columns {
    (as they are: $($plain:ty),+; narrowed: $($narrow:ty),+) => {
        $(impl Column for $plain {
            fn read(row: &AnyRow, name: &str) -> Result<Self> {
                Ok(row.try_get(name)?)
            }
        })+
        $(impl Column for $narrow {
            fn read(row: &AnyRow, name: &str) -> Result<Self> {
                let value = i64::read(row, name)?;
                value.try_into().map_err(|_| Error::Damaged(format!("column `{name}` is {value}")))
            }
        })+
    };
}

columns!(as they are: i64, Option<i64>, String, Option<String>, Vec<u8>; narrowed: u64, u32, i32);

impl Column for bool {
    fn read(row: &AnyRow, name: &str) -> Result<Self> {
        Ok(i64::read(row, name)? != 0)
    }
}
