//! One database, whichever the engine: snapshots to read, and transactions that are synced when they return.

mod group_commit;
pub(crate) mod migrations;
pub(crate) mod postgres;
mod sql;
pub(crate) mod sqlite;

use futures::future::BoxFuture;
use sqlx::{Any, AnyPool, Transaction, pool::PoolConnection};

use self::group_commit::Writer;
pub(crate) use self::sql::{Page, Row, Sql};
use crate::error::Result;

pub(crate) type Connection = sqlx::AnyConnection;
pub(crate) type Snapshot = Transaction<'static, Any>;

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
        readers: AnyPool,
        writer: Writer,
    },
    Postgres(AnyPool),
}

impl Database {
    pub(crate) fn engine(&self) -> Engine {
        match self {
            Self::Sqlite { .. } => Engine::Sqlite,
            Self::Postgres(_) => Engine::Postgres,
        }
    }

    /// Removes what the engine still holds of deleted rows. On PostgreSQL that is the server's business.
    pub(crate) async fn purge(&self) -> Result<()> {
        match self {
            Self::Sqlite { writer, .. } => writer.truncate_log().await,
            Self::Postgres(_) => Ok(()),
        }
    }

    /// A connection for a read of one statement.
    pub(crate) async fn reader(&self) -> Result<PoolConnection<Any>> {
        let (Self::Sqlite { readers: pool, .. } | Self::Postgres(pool)) = self;
        Ok(pool.acquire().await?)
    }

    /// A connection on which several reads see one state.
    pub(crate) async fn snapshot(&self) -> Result<Snapshot> {
        Ok(match self {
            Self::Sqlite { readers, .. } => readers.begin().await?,
            Self::Postgres(pool) => {
                pool.begin_with("BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY").await?
            }
        })
    }

    /// Runs `work` atomically. If it returns a value, its writes are on disk.
    pub(crate) async fn write<T, F>(&self, work: F) -> Result<T>
    where
        T: Send + 'static,
        F: for<'c> FnOnce(&'c mut Connection) -> BoxFuture<'c, Result<T>> + Send + 'static,
    {
        match self {
            Self::Sqlite { writer, .. } => writer.write(work).await,
            // PostgreSQL groups concurrent commits by itself.
            Self::Postgres(pool) => {
                let mut transaction = pool.begin().await?;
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
            Self::Sqlite { writer, .. } => writer.write_alone(work).await,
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
