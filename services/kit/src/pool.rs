//! Where work that grows with its input runs: off the runtime's threads, and within its profile's share.
//!
//! A profile that has used its share waits for its own work, and for nobody else's.

use std::{
    collections::HashMap,
    num::NonZero,
    panic::resume_unwind,
    sync::{Arc, LazyLock, Mutex, Weak},
    thread::available_parallelism,
};

use tokio::{sync::Semaphore, task::spawn_blocking};
use tokio_util::sync::CancellationToken;

use crate::{Error, Locked, ProfileName, Reason, Result, steps};

/// More than there are cores, so that the kernel shares those out among busy profiles and a short scan does not queue
/// behind long ones. Far fewer than the runtime's blocking threads, which the store needs too.
const THREADS: usize = 64;
const MAX_SHARE: usize = THREADS / 8;

/// One for the process, as its cores are. A profile may keep half of them busy.
static POOL: LazyLock<Pool> = LazyLock::new(|| {
    let cores = available_parallelism().map_or(1, NonZero::get);
    Pool::new(THREADS, (cores / 2).clamp(1, MAX_SHARE))
});

/// Runs `work` on a thread of `profile`'s share.
///
/// Dropping the future, as a Cancel and a shutdown do, stops the work within a few of its [`steps`]. So it should own
/// what it changes. A panic in it is a panic of the caller's.
pub async fn run<T: Send + 'static>(
    profile: &ProfileName,
    work: impl FnOnce() -> T + Send + 'static,
) -> Result<T> {
    POOL.run(profile, work).await
}

struct Pool {
    threads: Arc<Semaphore>,
    share: usize,
    /// Each lives while its profile has work, running or waiting.
    shares: Mutex<HashMap<ProfileName, Weak<Semaphore>>>,
}

impl Pool {
    fn new(threads: usize, share: usize) -> Self {
        Self { threads: Arc::new(Semaphore::new(threads)), share, shares: Mutex::default() }
    }

    async fn run<T: Send + 'static>(
        &self,
        profile: &ProfileName,
        work: impl FnOnce() -> T + Send + 'static,
    ) -> Result<T> {
        // In this order, a profile has at most its share in the queue for threads.
        let share = self.share_of(profile).acquire_owned().await.map_err(|_| closed())?;
        let thread = Arc::clone(&self.threads).acquire_owned().await.map_err(|_| closed())?;
        let stop = CancellationToken::new();
        let _stop_when_dropped = stop.clone().drop_guard();
        let job = spawn_blocking(move || {
            // The thread holds these, since it may outlast the future.
            let _held = (share, thread);
            metered(|| steps::until(stop, work))
        });
        match job.await.map_err(|error| error.try_into_panic()) {
            Ok(Some(value)) => Ok(value),
            Err(Ok(panic)) => resume_unwind(panic),
            Ok(None) | Err(Err(_)) => Err(closed()),
        }
    }

    fn share_of(&self, profile: &ProfileName) -> Arc<Semaphore> {
        let mut shares = self.shares.locked();
        shares.get(profile).and_then(Weak::upgrade).unwrap_or_else(|| {
            shares.retain(|_, share| share.strong_count() > 0);
            let share = Arc::new(Semaphore::new(self.share));
            shares.insert(profile.clone(), Arc::downgrade(&share));
            share
        })
    }
}

fn metered<T>(work: impl FnOnce() -> Option<T>) -> Option<T> {
    metrics::counter!("afterword_scans_started_total").increment(1);
    let (value, steps) = steps::count(work);
    metrics::counter!("afterword_scan_steps_total").increment(steps);
    let outcome = if value.is_some() { "done" } else { "stopped" };
    metrics::counter!("afterword_scans_ended_total", "outcome" => outcome).increment(1);
    if value.is_none() {
        tracing::debug!(steps, "stopped a scan that nobody waits for");
    }
    value
}

fn closed() -> Error {
    Error::new(Reason::Overloaded, "the server is shutting down; try again shortly")
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use futures::{FutureExt, future::join_all};
    use tokio::{sync::oneshot, time::timeout};

    use super::*;

    /// No passing test waits this out.
    const PATIENCE: Duration = Duration::from_secs(60);

    fn profile(name: &str) -> ProfileName {
        ProfileName::parse(name).unwrap()
    }

    fn scan_for_ever() {
        loop {
            steps::take(1);
        }
    }

    #[tokio::test]
    async fn a_profile_with_endless_work_leaves_threads_for_another() {
        let (pool, busy, other) = (Pool::new(2, 1), profile("busy"), profile("other"));
        let mut endless = Box::pin(join_all((0..4).map(|_| pool.run(&busy, scan_for_ever))));
        assert!((&mut endless).now_or_never().is_none());
        assert_eq!(timeout(PATIENCE, pool.run(&other, || 7)).await, Ok(Ok(7)));
    }

    #[tokio::test]
    async fn dropping_the_future_frees_its_thread() {
        let (pool, profile) = (Pool::new(1, 1), profile("one"));
        let (began, has_begun) = oneshot::channel();
        tokio::select! {
            _ = pool.run(&profile, || began.send(()).map(|()| scan_for_ever())) => unreachable!(),
            _ = has_begun => {}
        }
        assert_eq!(timeout(PATIENCE, pool.run(&profile, || 7)).await, Ok(Ok(7)));
    }

    #[tokio::test]
    #[should_panic = "a fault"]
    async fn a_panic_reaches_the_caller() {
        let _ = Pool::new(1, 1).run(&profile("one"), || panic!("a fault")).await;
    }
}
