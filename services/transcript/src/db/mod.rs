//! One database, whichever the engine: snapshots to read, and transactions that are synced when they return.

pub(crate) mod migrations;
pub(crate) mod postgres;
mod row;
mod sql;
pub(crate) mod sqlite;

use std::sync::Arc;

use futures::future::BoxFuture;
use sqlx::{PgPool, Postgres, pool::PoolConnection};

use self::sqlite::{Readers, Transaction, Writer};
pub(crate) use self::{
    row::Row,
    sql::{Page, Sql, Value},
};
use crate::error::Result;

/// Dropping one rolls back whatever it has begun.
pub(crate) enum Connection {
    Sqlite(sqlite::Connection),
    Postgres(Box<PoolConnection<Postgres>>),
    PostgresTransaction(Box<sqlx::Transaction<'static, Postgres>>),
}

impl Connection {
    /// To follow a table's name, where a statement's cost depends on one index. SQLite has no statistics, and takes a
    /// profile for a handful of rows, so it would as soon read them all. Told this, it fails rather than do so.
    pub(crate) fn by_index(&self, index: &'static str) -> String {
        match self {
            Self::Sqlite(_) => format!("INDEXED BY {index}"),
            Self::Postgres(_) | Self::PostgresTransaction(_) => String::new(),
        }
    }

    pub(crate) async fn commit(mut self) -> Result<()> {
        match self {
            Self::PostgresTransaction(transaction) => Ok(Box::pin(transaction.commit()).await?),
            Self::Sqlite(_) | Self::Postgres(_) => {
                Sql::new("COMMIT").execute(&mut self).await.map(drop)
            }
        }
    }
}

/// For the few statements that differ.
#[derive(Clone, Copy)]
pub(crate) enum Engine {
    Sqlite,
    Postgres,
}

#[derive(Clone)]
pub(crate) enum Database {
    /// One writer, so that writes queue here and never meet SQLite's lock.
    Sqlite {
        readers: Arc<Readers>,
        writer: Arc<Writer>,
    },
    Postgres(PgPool),
}

impl Database {
    pub(crate) fn engine(&self) -> Engine {
        match self {
            Self::Sqlite { .. } => Engine::Sqlite,
            Self::Postgres(_) => Engine::Postgres,
        }
    }

    /// Overwrites what the engine still holds of deleted rows, and returns whether it could: a reader, such as a
    /// backup, keeps it from that. On PostgreSQL it is the server's business.
    pub(crate) async fn scrub(&self) -> Result<bool> {
        match self {
            Self::Sqlite { readers, writer } => sqlite::scrub(readers, writer).await,
            Self::Postgres(_) => Ok(true),
        }
    }

    /// Gives the room of SQLite's log back to the disk.
    pub(crate) async fn empty_log(&self) -> Result<()> {
        match self {
            Self::Sqlite { writer, .. } => writer.truncate_log().await,
            Self::Postgres(_) => Ok(()),
        }
    }

    /// Gives the room of deleted rows back to the disk, if the file was made so that it can.
    pub(crate) async fn shrink(&self) -> Result<()> {
        let Self::Sqlite { writer, .. } = self else { return Ok(()) };
        // Pages are moved through the log, so a few at a time need little room themselves.
        loop {
            let step = writer.write(Transaction::None, |db| {
                Box::pin(async {
                    let vacuum = Sql::new("PRAGMA incremental_vacuum(64)");
                    Ok(!vacuum.all(db).await?.is_empty())
                })
            });
            if !step.await? {
                return Ok(());
            }
            writer.truncate_log().await?;
        }
    }

    /// Runs `reads` where they hold up nothing else. On SQLite a statement blocks its thread, so only a
    /// lookup by key, or in a table of a few rows, is made outside this.
    pub(crate) async fn aside<T: Send + 'static>(
        &self,
        reads: impl Future<Output = Result<T>> + Send + 'static,
    ) -> Result<T> {
        let reads = Box::pin(reads);
        match self {
            Self::Sqlite { readers, .. } => readers.aside(reads).await,
            Self::Postgres(_) => reads.await,
        }
    }

    /// A connection for a read of one statement.
    pub(crate) async fn reader(&self) -> Result<Connection> {
        Ok(match self {
            Self::Sqlite { readers, .. } => Connection::Sqlite(readers.lend().await?),
            Self::Postgres(pool) => postgres::acquire(pool).await?,
        })
    }

    /// A connection on which several reads see one state.
    pub(crate) async fn snapshot(&self) -> Result<Connection> {
        match self {
            Self::Sqlite { .. } => {
                let mut db = self.reader().await?;
                Sql::new("BEGIN").execute(&mut db).await?;
                Ok(db)
            }
            Self::Postgres(pool) => postgres::begin(pool, postgres::SNAPSHOT).await,
        }
    }

    /// Runs `work` atomically. If it returns a value, its writes are on disk.
    pub(crate) async fn write<T, F>(&self, work: F) -> Result<T>
    where
        T: Send + 'static,
        F: for<'c> FnOnce(&'c mut Connection) -> BoxFuture<'c, Result<T>> + Send + 'static,
    {
        match self {
            Self::Sqlite { writer, .. } => writer.write(Transaction::Shared, work).await,
            // PostgreSQL groups concurrent commits by itself.
            Self::Postgres(pool) => {
                let mut transaction = postgres::begin(pool, "BEGIN").await?;
                let value = work(&mut transaction).await?;
                transaction.commit().await?;
                Ok(value)
            }
        }
    }

    /// As `write`, in a transaction of its own. On SQLite, one that meets damage spoils all that shares it.
    pub(crate) async fn write_alone<T, F>(&self, work: F) -> Result<T>
    where
        T: Send + 'static,
        F: for<'c> FnOnce(&'c mut Connection) -> BoxFuture<'c, Result<T>> + Send + 'static,
    {
        match self {
            Self::Sqlite { writer, .. } => writer.write(Transaction::Own, work).await,
            Self::Postgres(_) => self.write(work).await,
        }
    }

    /// The time by the one clock that every replica of the store agrees on.
    pub(crate) async fn now(&self) -> Result<i64> {
        match self {
            Self::Sqlite { .. } => Ok(afterword_kit::now_micros()),
            Self::Postgres(pool) => postgres::now(pool).await,
        }
    }

    /// Closes a file's connections until it is next used.
    pub(crate) async fn disconnect(&self) {
        if let Self::Sqlite { readers, writer } = self {
            readers.disconnect().await;
            writer.disconnect().await;
        }
    }

    pub(crate) async fn close(&self) {
        match self {
            Self::Sqlite { readers, writer } => {
                // The last connection to close folds the WAL into the file, so it has to be the writer.
                readers.close().await;
                writer.close().await;
            }
            Self::Postgres(pool) => pool.close().await,
        }
    }
}

/// Gives a closure the type that [`Database::write`] takes, for where it is not passed at once.
pub(crate) fn write<T, F>(work: F) -> F
where
    F: for<'c> FnOnce(&'c mut Connection) -> BoxFuture<'c, Result<T>>,
{
    work
}
