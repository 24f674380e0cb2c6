//! A SQLite file's only writer. Writes that arrive during one sync share the next.
//!
//! Each write in a group has its own savepoint, so a refused one leaves the others whole, and none is
//! answered before the transaction that holds it is on disk. It has a thread only while it has work.

use std::{
    collections::VecDeque,
    panic::{AssertUnwindSafe, catch_unwind},
    sync::{
        Arc, Mutex, MutexGuard,
        atomic::{AtomicBool, Ordering},
    },
    time::Instant,
};

use afterword_kit::Locked;
use futures::{FutureExt, future::BoxFuture};
use tokio::{
    runtime::Handle,
    sync::{OwnedSemaphorePermit, Semaphore, oneshot},
    task::spawn_blocking,
};

use super::{DataFile, IDLE_TIME, WRITER_SET_UP, opening};
use crate::{
    db::{Connection, Sql},
    error::{Error, Result},
};

const MAX_GROUP: usize = 256;

/// Does one write, and keeps its outcome aside until the group's fate is known.
type Work = Box<dyn for<'c> FnOnce(&'c mut Connection) -> BoxFuture<'c, Result<()>> + Send>;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Transaction {
    Shared,
    Own,
    None,
}

struct Job {
    work: Work,
    transaction: Transaction,
    done: oneshot::Sender<Result<()>>,
    place: OwnedSemaphorePermit,
}

pub(crate) struct Writer {
    pub(super) file: DataFile,
    /// Held by whoever opens a connection to the file.
    opening: Arc<tokio::sync::Mutex<()>>,
    /// One for each job that is queued or running.
    places: Arc<Semaphore>,
    queue: Mutex<Queue>,
    owes_truncation: AtomicBool,
}

#[derive(Default)]
struct Queue {
    jobs: VecDeque<Job>,
    has_thread: bool,
    /// While no thread has it: the connection, and since when.
    idle: Option<(Connection, Instant)>,
    /// That of the file which the connection has open.
    identity: (u64, u64),
}

impl Writer {
    const PLACES: u32 = 512;

    pub(super) fn new(file: DataFile, opening: Arc<tokio::sync::Mutex<()>>) -> Arc<Self> {
        let places = Arc::new(Semaphore::new(Self::PLACES as usize));
        Arc::new(Self {
            file,
            opening,
            places,
            queue: Mutex::default(),
            owes_truncation: false.into(),
        })
    }

    /// Once it is queued, `work` is done even if the caller hangs up.
    pub(crate) async fn write<T, F>(
        self: &Arc<Self>,
        transaction: Transaction,
        work: F,
    ) -> Result<T>
    where
        T: Send + 'static,
        F: for<'c> FnOnce(&'c mut Connection) -> BoxFuture<'c, Result<T>> + Send + 'static,
    {
        let (keep, kept) = oneshot::channel();
        let work: Work = Box::new(|connection| {
            work(connection).map(|outcome| outcome.map(|value| drop(keep.send(value)))).boxed()
        });
        self.submit(transaction, work).await?;
        kept.await.map_err(|_| Error::closed())
    }

    async fn submit(self: &Arc<Self>, transaction: Transaction, work: Work) -> Result<()> {
        let place = Arc::clone(&self.places).acquire_owned().await.map_err(|_| Error::closed())?;
        let (done, committed) = oneshot::channel();
        let has_thread = {
            let mut queue = self.queue();
            queue.jobs.push_back(Job { work, transaction, done, place });
            std::mem::replace(&mut queue.has_thread, true)
        };
        if !has_thread {
            let writer = Arc::clone(self);
            spawn_blocking(move || writer.drain());
        }
        committed.await.map_err(|_| Error::closed())?
    }

    fn drain(&self) {
        let mut connection = self.queue().idle.take().map(|(connection, _)| connection);
        // They are held until the connection is back, which is what `close` waits for.
        let mut places = Vec::new();
        loop {
            let mut queue = self.queue();
            let group = queue.next_group();
            let Some(transaction) = group.first().map(|job| job.transaction) else {
                queue.idle = connection.map(|connection| (connection, Instant::now()));
                queue.has_thread = false;
                return;
            };
            drop(queue);
            places.clear();

            let mut works = Vec::with_capacity(group.len());
            let mut callers = Vec::with_capacity(group.len());
            for job in group {
                works.push(job.work);
                callers.push(job.done);
                places.push(job.place);
            }
            let run = || Handle::current().block_on(self.run(&mut connection, transaction, works));
            let outcomes = catch_unwind(AssertUnwindSafe(run)).unwrap_or(Err(Error::Crashed));
            let outcomes = outcomes.unwrap_or_else(|error| vec![Err(error); callers.len()]);
            if outcomes.iter().any(|outcome| outcome.as_ref().is_err_and(Error::is_disk_full)) {
                // The log keeps the room that a failed write took.
                self.owes_truncation.store(true, Ordering::Relaxed);
            }
            for (caller, outcome) in callers.into_iter().zip(outcomes) {
                let _ = caller.send(outcome);
            }
        }
    }

    /// After an I/O error SQLite may or may not have rolled back by itself. A new connection knows, so
    /// this one is put back only if all went well.
    async fn run(
        &self,
        slot: &mut Option<Connection>,
        transaction: Transaction,
        works: Vec<Work>,
    ) -> Result<Vec<Result<()>>> {
        let mut db = match slot.take() {
            Some(db) => db,
            None => {
                let _opening = self.opening.lock().await;
                let identity = self.file.identity()?;
                self.queue().identity = identity;
                Connection::Sqlite(opening::for_writing(&self.file, WRITER_SET_UP)?)
            }
        };
        // SQLite would go on writing to a file that has been removed or replaced.
        if self.file.identity()? != self.queue().identity {
            return Err(self.file.lost("was replaced while it was in use"));
        }
        let mut outcomes = Vec::with_capacity(works.len());
        match transaction {
            Transaction::Shared | Transaction::Own => {
                transact(&mut db, works, &mut outcomes).await?
            }
            Transaction::None => {
                for work in works {
                    outcomes.push(Ok(work(&mut db).await?));
                }
            }
        }
        *slot = Some(db);
        Ok(outcomes)
    }

    /// Empties the WAL, now or at a later `truncate_log_if_owed`.
    pub(crate) async fn truncate_log(self: &Arc<Self>) -> Result<()> {
        self.owes_truncation.store(true, Ordering::Relaxed);
        let writer = Arc::clone(self);
        self.write(Transaction::None, |db| {
            Box::pin(async move {
                writer.owes_truncation.store(!fold_log(db).await?, Ordering::Relaxed);
                Ok(())
            })
        })
        .await
    }

    pub(super) async fn truncate_log_if_owed(self: &Arc<Self>) -> Result<()> {
        if self.owes_truncation.load(Ordering::Relaxed) {
            self.truncate_log().await
        } else {
            Ok(())
        }
    }

    pub(super) fn take_idle(&self) -> Option<Connection> {
        let idle = self.queue().idle.take_if(|(_, since)| since.elapsed() >= IDLE_TIME);
        idle.map(|(connection, _)| connection)
    }

    /// Waits for the writes in progress, and closes the connection. The next write opens one again.
    pub(crate) async fn disconnect(&self) {
        let _every_place = self.places.acquire_many(Self::PLACES).await;
        self.drop_idle().await;
    }

    pub(crate) async fn close(&self) {
        let _every_place = self.places.acquire_many(Self::PLACES).await;
        self.places.close();
        self.drop_idle().await;
    }

    async fn drop_idle(&self) {
        let idle = self.queue().idle.take();
        if idle.is_some() {
            let _ = spawn_blocking(|| drop(idle)).await;
        }
    }

    fn queue(&self) -> MutexGuard<'_, Queue> {
        self.queue.locked()
    }
}

impl Queue {
    fn next_group(&mut self) -> Vec<Job> {
        let shared = self.jobs.iter().take_while(|job| job.transaction == Transaction::Shared);
        let count = shared.take(MAX_GROUP).count().max(1).min(self.jobs.len());
        self.jobs.drain(..count).collect()
    }
}

/// Folds the WAL into the file and empties it, and returns whether it could.
///
/// A reader, such as a backup, can keep that from happening. Every write would wait behind it, so this soon gives up.
pub(super) async fn fold_log(db: &mut Connection) -> Result<bool> {
    Sql::new("PRAGMA busy_timeout = 250").execute(db).await?;
    let row = Sql::new("PRAGMA wal_checkpoint(TRUNCATE)").one(db).await?;
    Sql::new("PRAGMA busy_timeout = 5000").execute(db).await?;
    Ok(!row.get("busy")?)
}

async fn transact(
    db: &mut Connection,
    works: Vec<Work>,
    outcomes: &mut Vec<Result<()>>,
) -> Result<()> {
    // A savepoint copies every page that is written after it, which a write that is alone can do without.
    let is_alone = works.len() == 1;
    Sql::new("BEGIN IMMEDIATE").execute(db).await?;
    for work in works {
        if !is_alone {
            Sql::new("SAVEPOINT write").execute(db).await?;
        }
        let outcome = work(db).await;
        if let Err(error) = &outcome {
            let undo = if is_alone { "ROLLBACK" } else { "ROLLBACK TO write" };
            // If there is nothing to go back to, this write's error ended the whole transaction.
            Sql::new(undo).execute(db).await.map_err(|_| error.clone())?;
        }
        let has_ended = is_alone && outcome.is_err();
        outcomes.push(outcome);
        if has_ended {
            return Ok(());
        } else if !is_alone {
            Sql::new("RELEASE write").execute(db).await?;
        }
    }
    Sql::new("COMMIT").execute(db).await.map(drop)
}
