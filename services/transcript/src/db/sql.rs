//! Statements in the SQL that both engines speak, over the three types that both store alike:
//! 64-bit integers, text and bytes. Values are always bound, never spliced.

use std::{borrow::Cow, fmt::Write};

use afterword_kit::{ProfileName, transport::PAGE_BYTES};
use futures::TryStreamExt;
use prost::Message;
use sqlx::{AssertSqlSafe, PgConnection, Postgres, postgres::PgArguments, query::Query};

use super::{Connection, Row, row::Column, sqlite};
use crate::error::Result;

const PAGE_ROWS: u32 = 1000;

/// A statement with `$1` placeholders, and its values.
pub(crate) struct Sql {
    text: Cow<'static, str>,
    values: Vec<Value>,
}

/// A statement, ready for the connection that it is with.
///
/// PostgreSQL's futures are boxed. They are kilobytes each, which every operation on either engine would carry and copy.
enum Bound<'c> {
    Sqlite(&'c mut sqlite::Connection, Sql),
    Postgres(&'c mut PgConnection, Box<Query<'static, Postgres, PgArguments>>),
}

impl Sql {
    /// `text` must be made of this crate's literals alone, with no `$` but in its placeholders.
    pub(crate) fn new(text: impl Into<Cow<'static, str>>) -> Self {
        Self { text: text.into(), values: Vec::new() }
    }

    /// `($1, $2), ($3, $4)`, for two rows of two columns, numbered after `bound` earlier values.
    pub(crate) fn placeholders(bound: usize, rows: usize, columns: usize) -> String {
        let mut text = String::with_capacity(rows * columns * 6);
        for place in 0..rows * columns {
            let opening = match (place, place % columns) {
                (0, _) => "(",
                (_, 0) => "), (",
                _ => ", ",
            };
            let _ = write!(text, "{opening}${}", bound + place + 1);
        }
        text + ")"
    }

    /// The lowest and the highest key with a prefix.
    pub(crate) fn range(prefix: &str) -> (String, String) {
        (prefix.to_owned(), format!("{prefix}{}", char::MAX))
    }

    #[must_use]
    pub(crate) fn bind(mut self, value: impl Into<Value>) -> Self {
        self.values.push(value.into());
        self
    }

    #[must_use]
    pub(crate) fn bind_record(self, record: &impl Message) -> Self {
        self.bind(record.encode_to_vec())
    }

    fn on(self, connection: &mut Connection) -> Bound<'_> {
        let connection: &mut PgConnection = match connection {
            Connection::Sqlite(connection) => return Bound::Sqlite(connection, self),
            Connection::Postgres(connection) => connection,
            Connection::PostgresTransaction(transaction) => transaction,
        };
        let query = match self.text {
            Cow::Borrowed(text) => sqlx::query(text),
            Cow::Owned(text) => sqlx::query(AssertSqlSafe(text)),
        };
        let query = self.values.into_iter().fold(query, |query, value| match value {
            Value::Integer(integer) => query.bind(integer),
            Value::Text(text) => query.bind(text),
            Value::Bytes(bytes) => query.bind(bytes),
        });
        Bound::Postgres(connection, Box::new(query))
    }

    /// Returns how many rows an `INSERT`, `UPDATE` or `DELETE` wrote.
    pub(crate) async fn execute(self, connection: &mut Connection) -> Result<u64> {
        match self.on(connection) {
            Bound::Sqlite(db, sql) => db.execute(&sql.text, &sql.values),
            Bound::Postgres(db, query) => Ok(Box::pin(query.execute(db)).await?.rows_affected()),
        }
    }

    pub(crate) async fn all(self, connection: &mut Connection) -> Result<Vec<Row>> {
        match self.on(connection) {
            Bound::Sqlite(db, sql) => {
                let mut query = db.query(&sql.text, &sql.values)?;
                let mut rows = query.start();
                std::iter::from_fn(|| rows.take().transpose()).collect()
            }
            Bound::Postgres(db, query) => {
                Ok(Box::pin(query.fetch_all(db)).await?.into_iter().map(Row::Postgres).collect())
            }
        }
    }

    /// Visits rows for as long as `visit` wants more.
    pub(crate) async fn visit(
        self,
        connection: &mut Connection,
        mut visit: impl FnMut(&Row) -> Result<bool>,
    ) -> Result<()> {
        match self.on(connection) {
            Bound::Sqlite(db, sql) => {
                let mut query = db.query(&sql.text, &sql.values)?;
                let mut rows = query.start();
                while rows.next()?.map_or(Ok(false), &mut visit)? {}
            }
            Bound::Postgres(db, query) => {
                let mut rows = query.fetch(db);
                while rows.try_next().await?.map_or(Ok(false), |row| visit(&Row::Postgres(row)))? {}
            }
        }
        Ok(())
    }

    /// Visits every row, and may wait at each. On SQLite that ties the future to its thread.
    pub(crate) async fn for_each(
        self,
        connection: &mut Connection,
        mut visit: impl AsyncFnMut(&Row) -> Result<()>,
    ) -> Result<()> {
        match self.on(connection) {
            Bound::Sqlite(db, sql) => {
                let mut query = db.query(&sql.text, &sql.values)?;
                let mut rows = query.start();
                while let Some(row) = rows.next()? {
                    visit(row).await?;
                }
            }
            Bound::Postgres(db, query) => {
                let mut rows = query.fetch(db);
                while let Some(row) = rows.try_next().await? {
                    visit(&Row::Postgres(row)).await?;
                }
            }
        }
        Ok(())
    }

    /// Steps the statement to its end, which SQLite needs to finish one that has `RETURNING`.
    pub(crate) async fn optional(self, connection: &mut Connection) -> Result<Option<Row>> {
        Ok(self.all(connection).await?.pop())
    }

    pub(crate) async fn one(self, connection: &mut Connection) -> Result<Row> {
        self.optional(connection).await?.ok_or_else(|| sqlx::Error::RowNotFound.into())
    }

    pub(crate) async fn column<T: Column>(
        self,
        connection: &mut Connection,
        name: &str,
    ) -> Result<Vec<T>> {
        self.all(connection).await?.iter().map(|row| row.get(name)).collect()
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
        let add = |row: &Row| {
            let item = read(row)?;
            Ok(page.push_weighed(record(&item).encoded_len(), item))
        };
        self.bind(limit + 1).visit(connection, add).await?;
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

/// What is bound to a placeholder. PostgreSQL wants to know the type of a null too.
pub(crate) enum Value {
    Integer(Option<i64>),
    Text(Option<String>),
    Bytes(Vec<u8>),
}

macro_rules! values {
    ($($type:ty => $variant:ident($convert:expr);)+) => {$(
        impl From<$type> for Value {
            fn from(value: $type) -> Self {
                Self::$variant($convert(value).into())
            }
        }
    )+};
}

values! {
    i64 => Integer(i64::from);
    i32 => Integer(i64::from);
    u32 => Integer(i64::from);
    bool => Integer(i64::from);
    // No counter gets this far. A cursor might, and then means "past everything", as it should.
    u64 => Integer(|value| i64::try_from(value).unwrap_or(i64::MAX));
    Option<i64> => Integer(Option::<i64>::from);
    &str => Text(str::to_owned);
    &String => Text(String::clone);
    &Option<String> => Text(Option::<String>::clone);
    &ProfileName => Text(ProfileName::to_string);
    &[u8] => Bytes(<[u8]>::to_vec);
    Vec<u8> => Bytes(Vec::<u8>::from);
}
