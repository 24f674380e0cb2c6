//! An endpoint's slots. Whoever waits for an answer comes before any review, even one that has begun.
//!
//! Profiles take turns at a full endpoint, so a long queue in one does not hold up another.

use std::{
    collections::HashMap,
    num::NonZero,
    pin::pin,
    sync::{Arc, Mutex},
    time::Duration,
};

use afterword_kit::{Locked, ProfileName};
use tokio::sync::{Semaphore, SemaphorePermit, watch};

/// A request that a server on this machine has not begun to answer by then is taken to be in its queue.
const PATIENCE: Duration = Duration::from_secs(2);
/// More reviews than any worker has.
const EVERY_REVIEW: usize = 1 << 20;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) enum Priority {
    Live,
    Review,
}

pub(super) struct Slots {
    free: Semaphore,
    /// Only the request at the head of each waits for `free`.
    queues: Mutex<HashMap<(ProfileName, Priority), Arc<Semaphore>>>,
    /// Live requests that are held up. While there are any, no review's request starts.
    waiting: watch::Sender<usize>,
    /// A review that takes one of these drops its request.
    claims: Semaphore,
    /// The server may have fewer slots than it is sent requests.
    may_queue: bool,
}

impl Slots {
    pub(super) fn new(limit: Option<NonZero<u32>>, is_local: bool) -> Self {
        Self {
            free: Semaphore::new(
                limit.map_or(Semaphore::MAX_PERMITS, |limit| limit.get() as usize),
            ),
            queues: Mutex::default(),
            waiting: watch::Sender::new(0),
            claims: Semaphore::new(0),
            may_queue: is_local && limit.is_none(),
        }
    }

    /// Makes a request in a slot. A review's is made again, from its start, each time it gives way.
    pub(super) async fn run<F: Future>(
        &self,
        profile: &ProfileName,
        priority: Priority,
        request: impl Fn() -> F,
    ) -> F::Output {
        if priority == Priority::Live {
            let _slot = match self.free.try_acquire() {
                Ok(slot) => Some(slot),
                Err(_) => {
                    tracing::debug!("waiting for a slot");
                    self.hold_back_reviews(1, self.queue(profile, priority)).await
                }
            };
            return request().await;
        }
        let mut waiting = self.waiting.subscribe();
        loop {
            drop(waiting.wait_for(|count| *count == 0).await);
            let _slot = tokio::select! {
                biased;
                () = async { drop(waiting.wait_for(|count| *count > 0).await) } => continue,
                slot = self.queue(profile, priority) => slot,
            };
            tokio::select! {
                outcome = request() => return outcome,
                Ok(claim) = self.claims.acquire() => claim.forget(),
            }
        }
    }

    async fn queue(
        &self,
        profile: &ProfileName,
        priority: Priority,
    ) -> Option<SemaphorePermit<'_>> {
        let queue = {
            let mut queues = self.queues.locked();
            queues.retain(|_, queue| Arc::strong_count(queue) > 1);
            let entry = queues.entry((profile.clone(), priority));
            Arc::clone(entry.or_insert_with(|| Arc::new(Semaphore::new(1))))
        };
        let _head = queue.acquire().await;
        self.free.acquire().await.ok()
    }

    /// Waits for the start of an answer. If that is slow to come, the reviews make way for it.
    pub(super) async fn until_heard<F: Future>(&self, priority: Priority, start: F) -> F::Output {
        if !self.may_queue || priority == Priority::Review {
            return start.await;
        }
        let mut start = pin!(start);
        match tokio::time::timeout(PATIENCE, &mut start).await {
            Ok(outcome) => outcome,
            Err(_) => self.hold_back_reviews(EVERY_REVIEW, start).await,
        }
    }

    /// Stops up to `count` reviews, and keeps all others from starting, until `wait` is over or dropped.
    async fn hold_back_reviews<F: Future>(&self, count: usize, wait: F) -> F::Output {
        struct Release<'a>(&'a Slots, usize);
        impl Drop for Release<'_> {
            fn drop(&mut self) {
                self.0.claims.forget_permits(self.1);
                self.0.waiting.send_modify(|waiting| *waiting -= 1);
            }
        }
        self.waiting.send_modify(|waiting| *waiting += 1);
        self.claims.add_permits(count);
        let _release = Release(self, count);
        wait.await
    }
}

#[cfg(test)]
mod tests {
    use tokio::time::{Instant, sleep};

    use super::*;

    #[tokio::test(start_paused = true)]
    async fn a_turn_takes_the_slot_of_one_review_which_then_starts_again() {
        let (slots, began, starts) =
            (Slots::new(NonZero::new(2), true), Instant::now(), Mutex::new(Vec::new()));
        let request = async |priority, after| {
            sleep(Duration::from_secs(after)).await;
            slots
                .run(&ProfileName::default_profile(), priority, || async {
                    starts
                        .lock()
                        .unwrap()
                        .push((priority == Priority::Live, began.elapsed().as_secs()));
                    sleep(Duration::from_secs(10)).await;
                })
                .await;
        };
        tokio::join!(
            request(Priority::Review, 0),
            request(Priority::Review, 0),
            request(Priority::Live, 1)
        );
        assert_eq!(*starts.lock().unwrap(), [(false, 0), (false, 0), (true, 1), (false, 10)]);
    }
}
