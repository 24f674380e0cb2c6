//! A SQLite file's only writer. Writes that arrive during one sync share the next.
//!
//! Each write has its own savepoint, so a refused one leaves the others whole, and none is answered
//! before the transaction that holds it is on disk.

use std::sync::{
    Arc,
    atomic::{AtomicBool, Ordering},
};

use futures::{FutureExt, future::BoxFuture};
use sqlx::{AnyPool, Connection as _};
use tokio::sync::{mpsc, oneshot};

use super::{Connection, Sql};
use crate::error::{Error, Result};

const MAX_GROUP: usize = 256;

/// Does one write, and keeps its outcome aside until the group's fate is known.
type Work = Box<dyn for<'c> FnOnce(&'c mut Connection) -> BoxFuture<'c, Result<()>> + Send>;

struct Job {
    work: Work,
    done: oneshot::Sender<Result<()>>,
}

#[derive(Clone)]
pub(crate) struct Writer {
    jobs: mpsc::Sender<Job>,
    pool: AnyPool,
    owes_truncation: Arc<AtomicBool>,
}

impl Writer {
    /// `pool` must have one connection at most.
    pub(super) fn spawn(pool: AnyPool) -> Self {
        let (jobs, queue) = mpsc::channel(MAX_GROUP);
        tokio::spawn(run(pool.clone(), queue));
        Self { jobs, pool, owes_truncation: Arc::default() }
    }

    pub(super) async fn write<T, F>(&self, work: F) -> Result<T>
    where
        T: Send + 'static,
        F: for<'c> FnOnce(&'c mut Connection) -> BoxFuture<'c, Result<T>> + Send + 'static,
    {
        let (work, kept) = set_aside(work);
        let (done, committed) = oneshot::channel();
        self.jobs.send(Job { work, done }).await.map_err(|_| closed())?;
        committed.await.map_err(|_| closed())??;
        kept.await.map_err(|_| closed())
    }

    /// Takes its turn between two groups.
    pub(super) async fn write_alone<T, F>(&self, work: F) -> Result<T>
    where
        T: Send + 'static,
        F: for<'c> FnOnce(&'c mut Connection) -> BoxFuture<'c, Result<T>> + Send + 'static,
    {
        let ((work, kept), pool) = (set_aside(work), self.pool.clone());
        // A caller that hangs up must not leave the one connection in mid-transaction.
        let outcomes = tokio::spawn(async move { commit(&pool, vec![work]).await });
        outcomes.await.map_err(|_| closed())??.into_iter().collect::<Result<()>>()?;
        kept.await.map_err(|_| closed())
    }

    /// Folds the WAL into the file and empties it, so that no earlier version of a page is left.
    ///
    /// A reader, such as a backup, can keep that from happening. Every write would wait behind it, so it is left for later.
    pub(super) async fn truncate_log(&self) -> Result<()> {
        self.owes_truncation.store(true, Ordering::Relaxed);
        let mut connection = self.pool.acquire().await?;
        Sql::new("PRAGMA busy_timeout = 250").all(&mut connection).await?;
        let row = Sql::new("PRAGMA wal_checkpoint(TRUNCATE)").one(&mut connection).await;
        Sql::new("PRAGMA busy_timeout = 5000").all(&mut connection).await?;
        self.owes_truncation.store(row?.get("busy")?, Ordering::Relaxed);
        Ok(())
    }

    pub(super) async fn truncate_log_if_owed(&self) -> Result<()> {
        if self.owes_truncation.load(Ordering::Relaxed) {
            self.truncate_log().await
        } else {
            Ok(())
        }
    }

    pub(super) async fn close(&self) {
        self.pool.close().await;
    }
}

fn set_aside<T, F>(work: F) -> (Work, oneshot::Receiver<T>)
where
    T: Send + 'static,
    F: for<'c> FnOnce(&'c mut Connection) -> BoxFuture<'c, Result<T>> + Send + 'static,
{
    let (keep, kept) = oneshot::channel();
    let work: Work = Box::new(|connection| {
        work(connection).map(|outcome| outcome.map(|value| drop(keep.send(value)))).boxed()
    });
    (work, kept)
}

fn closed() -> Error {
    sqlx::Error::PoolClosed.into()
}

async fn run(pool: AnyPool, mut queue: mpsc::Receiver<Job>) {
    let mut group = Vec::new();
    while queue.recv_many(&mut group, MAX_GROUP).await > 0 {
        let (works, callers): (Vec<_>, Vec<_>) =
            group.drain(..).map(|job| (job.work, job.done)).unzip();
        let outcomes = match commit(&pool, works).await {
            Ok(outcomes) => outcomes,
            Err(error) => vec![Err(error); callers.len()],
        };
        for (caller, outcome) in callers.into_iter().zip(outcomes) {
            let _ = caller.send(outcome);
        }
    }
}

async fn commit(pool: &AnyPool, works: Vec<Work>) -> Result<Vec<Result<()>>> {
    let mut connection = pool.acquire().await?;
    let outcomes = transact(&mut connection, works).await;
    if outcomes.is_err() {
        // After an I/O error SQLite may or may not have rolled back by itself. A new connection knows.
        connection.close_on_drop();
    }
    outcomes
}

async fn transact(connection: &mut Connection, works: Vec<Work>) -> Result<Vec<Result<()>>> {
    let mut transaction = connection.begin_with("BEGIN IMMEDIATE").await?;
    let mut outcomes = Vec::with_capacity(works.len());
    for work in works {
        let mut savepoint = transaction.begin().await?;
        let outcome = work(&mut savepoint).await;
        match &outcome {
            Ok(()) => savepoint.commit().await?,
            // If there is no savepoint to go back to, this write's error ended the whole transaction.
            Err(error) => savepoint.rollback().await.map_err(|_| error.clone())?,
        }
        outcomes.push(outcome);
    }
    transaction.commit().await?;
    Ok(outcomes)
}
