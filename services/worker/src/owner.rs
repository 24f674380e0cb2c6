//! The worker's end of an attempt's stream.

use std::{
    collections::HashMap,
    ops::RangeInclusive,
    sync::{Arc, Mutex, PoisonError},
    time::Duration,
};

use afterword_kit::{Error, Reason, Result, transport::HEARTBEAT};
use afterword_proto::{
    internal::v1::{
        AttemptRequest, Ended, Heartbeat, MessageRecord, NewMessage, Proposal, Stored, ToolSet,
        Verdict, WindowDone, attempt_request::Item as Answer, attempt_response::Item,
    },
    v1::{Compaction, ToolCall, ToolProgress, Warning, WarningKind},
};
use futures::Stream;
use tokio::{
    sync::{self, mpsc, oneshot},
    time::{Instant, timeout, timeout_at},
};
use tokio_util::task::{AbortOnDropHandle, TaskTracker};
use tonic::Streaming;

/// Deltas that follow one another faster than an interval are merged, but the first one never waits. The interval
/// grows with the attempts that a worker has, so that under load it sends fewer deltas rather than falling behind.
const DELTA_INTERVALS: RangeInclusive<Duration> =
    Duration::from_millis(10)..=Duration::from_millis(50);
const INTERVAL_PER_ATTEMPT: Duration = Duration::from_micros(50);
const MAX_DELTA_BYTES: usize = 32 * 1024;

/// The session's owner, as an attempt sees it.
pub(crate) struct Owner {
    items: mpsc::Sender<Item>,
    /// Held from a question to its answer.
    answers: sync::Mutex<mpsc::Receiver<Answer>>,
    permissions: Permissions,
    _listener: AbortOnDropHandle<()>,
}

/// The calls that wait for the user, by id. Those answers come in any order, and between any others.
type Permissions = Arc<Mutex<HashMap<String, oneshot::Sender<bool>>>>;

impl Owner {
    /// Also returns the items to send up. `attempts` are all that the worker has.
    pub(crate) fn new(
        incoming: Streaming<AttemptRequest>,
        attempts: TaskTracker,
    ) -> (Self, impl Stream<Item = Item>) {
        let ((items, outgoing), (heard, answers)) = (mpsc::channel(16), mpsc::channel(1));
        let permissions = Permissions::default();
        let listener =
            AbortOnDropHandle::new(tokio::spawn(listen(incoming, heard, Arc::clone(&permissions))));
        (
            Self { items, answers: answers.into(), permissions, _listener: listener },
            merge_deltas(outgoing, move || delta_interval(attempts.len())),
        )
    }

    /// Sends heartbeats until the owner drops the call, which is how it cancels.
    ///
    /// Poll it in the attempt's own task, so that the beats stop if that hangs.
    pub(crate) fn attend(&self) -> impl Future<Output = ()> + use<> {
        let items = self.items.clone();
        async move {
            while timeout(HEARTBEAT, items.closed()).await.is_err() {
                let _ = items.try_send(Item::Heartbeat(Heartbeat {}));
            }
        }
    }

    pub(crate) async fn send(&self, item: Item) -> Result<()> {
        self.items.send(item).await.map_err(|_| gone())
    }

    pub(crate) async fn warn(&self, kind: WarningKind, message: String) -> Result<()> {
        self.send(Item::Warning(Warning { kind: kind.into(), message })).await
    }

    /// It is dropped rather than waited for, if the owner is behind.
    pub(crate) fn report_progress(&self, progress: ToolProgress) {
        let _ = self.items.try_send(Item::ToolProgress(progress));
    }

    /// Waits for as long as the user takes.
    pub(crate) async fn seek_permission(&self, call: ToolCall) -> Result<bool> {
        let (reply, answer) = oneshot::channel();
        self.permissions
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
            .insert(call.call_id.clone(), reply);
        self.send(Item::ApprovalWanted(call)).await?;
        answer.await.map_err(|_| gone())
    }

    pub(crate) async fn store_tool_set(&self, tools: ToolSet) -> Result<()> {
        self.stored(Item::ToolSet(tools)).await.map(drop)
    }

    /// Returns the message as it is on disk, followed by any steering that the owner put after it.
    pub(crate) async fn store(&self, message: NewMessage) -> Result<Vec<MessageRecord>> {
        Ok(self.stored(Item::Message(message)).await?.messages)
    }

    /// Returns the knowledge snapshot that goes with it.
    pub(crate) async fn store_compaction(&self, compaction: Compaction) -> Result<u64> {
        Ok(self.stored(Item::Compaction(compaction)).await?.knowledge_snapshot)
    }

    pub(crate) async fn store_window(&self, window: WindowDone) -> Result<()> {
        self.stored(Item::WindowDone(window)).await.map(drop)
    }

    async fn stored(&self, item: Item) -> Result<Stored> {
        match self.ask(item).await? {
            Answer::Stored(stored) => Ok(stored),
            Answer::Start(_) | Answer::Verdict(_) | Answer::Permission(_) => Err(gone()),
        }
    }

    pub(crate) async fn propose(&self, proposal: Proposal) -> Result<Verdict> {
        match self.ask(Item::Proposal(proposal)).await? {
            Answer::Verdict(verdict) => Ok(verdict),
            Answer::Start(_) | Answer::Stored(_) | Answer::Permission(_) => Err(gone()),
        }
    }

    pub(crate) async fn end(self, ended: Ended) {
        let _ = self.send(Item::Ended(ended)).await;
    }

    async fn ask(&self, item: Item) -> Result<Answer> {
        let mut answers = self.answers.lock().await;
        self.send(item).await?;
        answers.recv().await.ok_or_else(gone)
    }
}

async fn listen(
    mut incoming: Streaming<AttemptRequest>,
    answers: mpsc::Sender<Answer>,
    permissions: Permissions,
) {
    let waiting = || permissions.lock().unwrap_or_else(PoisonError::into_inner);
    while let Ok(Some(AttemptRequest { item })) = incoming.message().await {
        match item {
            Some(Answer::Permission(permission)) => {
                if let Some(call) = waiting().remove(&permission.call_id) {
                    let _ = call.send(permission.granted);
                }
            }
            Some(answer) => drop(answers.send(answer).await),
            // From a newer owner.
            None => {}
        }
    }
    waiting().clear();
}

fn gone() -> Error {
    Error::new(Reason::OwnerMoved, "the session's owner stopped answering the worker; try again")
}

fn delta_interval(attempts: usize) -> Duration {
    let interval = INTERVAL_PER_ATTEMPT.saturating_mul(attempts.try_into().unwrap_or(u32::MAX));
    interval.clamp(*DELTA_INTERVALS.start(), *DELTA_INTERVALS.end())
}

fn merge_deltas(
    items: mpsc::Receiver<Item>,
    interval: impl Fn() -> Duration,
) -> impl Stream<Item = Item> {
    futures::stream::unfold(
        (items, None, None, interval),
        |(mut items, held, not_before, interval)| async move {
            let mut item = match held {
                Some(item) => item,
                None => items.recv().await?,
            };
            if !matches!(item, Item::TextDelta(_) | Item::ReasoningDelta(_)) {
                return Some((item, (items, None, not_before, interval)));
            }
            let mut held = None;
            while let Some(deadline) = not_before.filter(|deadline| Instant::now() < *deadline)
                && let Ok(Some(next)) = timeout_at(deadline, items.recv()).await
            {
                match (&mut item, next) {
                    (Item::TextDelta(text), Item::TextDelta(more))
                    | (Item::ReasoningDelta(text), Item::ReasoningDelta(more))
                        if text.len() < MAX_DELTA_BYTES =>
                    {
                        text.push_str(&more);
                    }
                    (_, next) => {
                        held = Some(next);
                        break;
                    }
                }
            }
            Some((item, (items, held, Some(Instant::now() + interval()), interval)))
        },
    )
}

#[cfg(test)]
mod tests {
    use std::pin::pin;

    use futures::StreamExt;

    use super::*;

    #[tokio::test(start_paused = true)]
    async fn the_first_delta_goes_at_once_and_a_burst_is_merged_in_order() {
        let text = |text: &str| Item::TextDelta(text.into());
        let (items, outgoing) = mpsc::channel(16);
        let mut merged = pin!(merge_deltas(outgoing, || delta_interval(1)));
        let started = Instant::now();
        for item in [text("a"), text("b"), text("c"), Item::ReasoningDelta("d".into()), text("e")] {
            items.send(item).await.unwrap();
        }

        for expected in [text("a"), text("bc"), Item::ReasoningDelta("d".into())] {
            assert_eq!(merged.next().await, Some(expected));
            assert_eq!(started.elapsed(), Duration::ZERO);
        }
        assert_eq!(merged.next().await, Some(text("e")));
        assert_eq!(started.elapsed(), Duration::from_millis(10));
    }

    #[test]
    fn a_busy_worker_merges_for_longer_but_never_beyond_what_the_api_allows() {
        assert_eq!(
            [0, 200, 600, usize::MAX].map(|attempts| delta_interval(attempts).as_millis()),
            [10, 10, 30, 50]
        );
    }
}
