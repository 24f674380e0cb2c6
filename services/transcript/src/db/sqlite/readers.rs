//! A SQLite file's connections for reading. They wait for the writer only while it opens its own.

use std::{
    sync::{Arc, Mutex, MutexGuard},
    time::Instant,
};

use afterword_kit::Locked;
use tokio::{runtime::Handle, sync::Semaphore, task::spawn_blocking};

use super::{
    Connection, DataFile, IDLE_TIME,
    opening::{self, Reader},
};
use crate::error::{Error, Result};

const THREADS: u32 = 4;

pub(crate) struct Readers {
    file: DataFile,
    /// Held by whoever opens a connection to the file.
    opening: Arc<tokio::sync::Mutex<()>>,
    threads: Arc<Semaphore>,
    /// Each with when it came back, the latest last.
    idle: Mutex<Vec<(Connection, Instant)>>,
}

impl Readers {
    pub(super) fn new(file: DataFile, opening: Arc<tokio::sync::Mutex<()>>) -> Arc<Self> {
        let threads = Arc::new(Semaphore::new(THREADS as usize));
        Arc::new(Self { file, opening, threads, idle: Mutex::default() })
    }

    /// No statement yields, so there are never more connections than threads.
    pub(crate) async fn lend(self: &Arc<Self>) -> Result<Connection> {
        if self.threads.is_closed() {
            return Err(Error::closed());
        }
        let idle = self.idle().pop();
        let connection = match idle {
            Some((connection, _)) => connection,
            None => {
                let opening = Arc::clone(&self.opening).lock_owned().await;
                match opening::for_reading(&self.file)? {
                    Reader::Ordinary(connection) => connection,
                    Reader::Stopgap(connection) => return Ok(connection.holding(opening)),
                }
            }
        };
        Ok(connection.lent_by(Arc::clone(self)))
    }

    pub(super) fn take_back(&self, connection: Connection) {
        let mut idle = self.idle();
        if !self.threads.is_closed() {
            idle.push((connection, Instant::now()));
        }
    }

    /// Runs `reads` on a thread that may block.
    pub(crate) async fn aside<T: Send + 'static>(
        &self,
        reads: impl Future<Output = Result<T>> + Send + 'static,
    ) -> Result<T> {
        let turn = Arc::clone(&self.threads).acquire_owned().await.map_err(|_| Error::closed())?;
        spawn_blocking(move || {
            let _turn = turn;
            Handle::current().block_on(reads)
        })
        .await?
    }

    pub(super) fn take_idle(&self) -> Vec<Connection> {
        let mut idle = self.idle();
        let count = idle.partition_point(|(_, since)| since.elapsed() >= IDLE_TIME);
        idle.drain(..count).map(|(connection, _)| connection).collect()
    }

    /// Waits for the reads in progress, and closes the connections. The next read opens one again.
    pub(crate) async fn disconnect(&self) {
        if !self.idle().is_empty() {
            let _every_turn = self.threads.acquire_many(THREADS).await;
            self.drop_idle().await;
        }
    }

    pub(crate) async fn close(&self) {
        let _every_turn = self.threads.acquire_many(THREADS).await;
        self.threads.close();
        self.drop_idle().await;
    }

    async fn drop_idle(&self) {
        let idle = std::mem::take(&mut *self.idle());
        let _ = spawn_blocking(|| drop(idle)).await;
    }

    fn idle(&self) -> MutexGuard<'_, Vec<(Connection, Instant)>> {
        self.idle.locked()
    }
}
