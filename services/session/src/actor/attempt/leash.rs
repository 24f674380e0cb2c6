//! Ties a child's attempt to its parent's turn. The child watches, so that however and wherever that turn ends, no commit
//! has to reach into two sessions.

use std::time::Duration;

use afterword_kit::{Reason, Result, RunId, SessionId};
use afterword_proto::{
    internal::v1::Parent,
    v1::{ApprovalDecision, Event, RunState, event::Kind, watch_response::Item},
};
use tokio::time::sleep;

use super::{Driver, Progress, line::Line};
use crate::{
    actor::{SessionHandle, Subscription},
    store::ProfileStore,
};

/// Before another try at reaching a session's owner.
pub(super) const PAUSE: Duration = Duration::from_millis(200);

pub(super) struct Leash {
    parent: SessionHandle,
    actor: Line,
    store: ProfileStore,
    run_id: RunId,
}

impl Leash {
    pub(super) fn new(
        Driver { actors, actor, store, .. }: &Driver,
        parent: &Parent,
    ) -> Result<Self> {
        Ok(Self {
            parent: actors.session(store.name().clone(), SessionId::parse(&parent.session_id)?),
            actor: actor.clone(),
            store: store.clone(),
            run_id: RunId::parse(&parent.run_id)?,
        })
    }

    /// Does `work` only for as long as the parent's turn is known to be open.
    pub(super) async fn hold<T>(self, work: impl Future<Output = T>) -> Option<T> {
        let subscription = self.attend().await?;
        tokio::select! {
            done = work => Some(done),
            () = self.until_ended(subscription) => None,
        }
    }

    async fn until_ended(&self, mut subscription: Subscription) {
        loop {
            while let Some(item) = subscription.next().await {
                match &*item {
                    Item::Event(Event { kind: Some(Kind::RunEnded(run)), .. })
                        if run.run_id == self.run_id.as_str() =>
                    {
                        return;
                    }
                    Item::Event(Event { kind: Some(Kind::ApprovalResolved(answered)), .. })
                        if matches!(
                            answered.decision(),
                            ApprovalDecision::Session | ApprovalDecision::Always
                        ) =>
                    {
                        self.actor.tell(Progress::Granted(Box::new(answered.clone()))).await
                    }
                    _ => {}
                }
            }
            let Some(next) = self.attend().await else { return };
            subscription = next;
        }
    }

    /// `None` once the turn has ended.
    async fn attend(&self) -> Option<Subscription> {
        loop {
            if let Ok(subscription) = self.parent.subscribe().await {
                return subscription.open_run_ids.contains(&self.run_id).then_some(subscription);
            }
            match self.store.run(None, &self.run_id).await {
                Ok(found) if found.run.life().state != RunState::Running => return None,
                Err(error)
                    if matches!(error.reason, Reason::RunNotFound | Reason::ProfileNotFound) =>
                {
                    return None;
                }
                Ok(_) | Err(_) => sleep(PAUSE).await,
            }
        }
    }
}
