//! A Watch stream, read as a frontend would, with its promises checked on the way.

use afterword_client::v1::{watch_response::Item, *};
use tonic::{Status, Streaming};

use crate::soon;

pub struct Watcher {
    stream: Streaming<WatchResponse>,
    pub snapshots: Vec<Snapshot>,
    pub events: Vec<Event>,
    /// The reply in progress.
    pub draft: String,
    caught_up: bool,
}

impl Watcher {
    pub(crate) fn new(stream: Streaming<WatchResponse>) -> Self {
        Self {
            stream,
            snapshots: Vec::new(),
            events: Vec::new(),
            draft: String::new(),
            caught_up: false,
        }
    }

    pub async fn try_next(&mut self) -> Result<Item, Status> {
        let response = soon("a watch item", self.stream.message()).await?;
        let item = response.and_then(|response| response.item).expect("a watch never just ends");
        match &item {
            Item::Snapshot(snapshot) => {
                self.draft = snapshot.partial_reply.clone().unwrap_or_default().text;
                self.caught_up = false;
                self.snapshots.push(snapshot.clone());
            }
            Item::Event(event) => {
                let expected = self.events.last().map_or(event.seq, |last| last.seq + 1);
                assert_eq!(event.seq, expected, "a gap or a repeat");
                if self.caught_up && matches!(event.kind, Some(event::Kind::MessageAdded(_))) {
                    self.draft.clear();
                }
                self.events.push(event.clone());
            }
            Item::TextDelta(delta) => {
                assert_eq!(
                    delta.offset,
                    self.draft.len() as u64,
                    "a delta does not continue the draft"
                );
                self.draft.push_str(&delta.text);
            }
            Item::CaughtUp(_) => self.caught_up = true,
            _ => {}
        }
        assert!(!self.snapshots.is_empty(), "a watch begins with a snapshot");
        Ok(item)
    }

    pub async fn until<T>(&mut self, mut pick: impl FnMut(Item) -> Option<T>) -> T {
        loop {
            if let Some(found) = pick(self.try_next().await.unwrap()) {
                return found;
            }
        }
    }

    pub async fn until_caught_up(&mut self) {
        self.until(|item| matches!(item, Item::CaughtUp(_)).then_some(())).await;
    }

    pub async fn until_draft(&mut self, text: &str) {
        while self.draft != text {
            self.try_next().await.unwrap();
        }
    }

    pub async fn until_approval(&mut self) -> Approval {
        self.until(|item| match item {
            Item::Event(Event { kind: Some(event::Kind::ApprovalRequested(approval)), .. }) => {
                Some(approval)
            }
            _ => None,
        })
        .await
    }

    pub async fn until_retry(&mut self) -> RetryWait {
        self.until(|item| if let Item::RetryWait(wait) = item { Some(wait) } else { None }).await
    }

    pub async fn until_ended(&mut self, run_id: &str) -> Run {
        self.until(|item| match item {
            Item::Event(Event { kind: Some(event::Kind::RunEnded(run)), .. })
                if run.run_id == run_id =>
            {
                Some(run)
            }
            _ => None,
        })
        .await
    }
}
