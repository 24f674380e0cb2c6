//! This process as a session node: its lease, and the reaper that adopts orphaned runs.

use std::{sync::Arc, time::Duration};

use afterword_kit::{
    Error, ProfileName, Reason, Result, StoreClient, new_id, now_micros, transport::Link,
};
use afterword_proto::internal::v1::{EndLeaseRequest, ListOpenSessionsRequest, RenewLeaseRequest};
use futures::StreamExt;
use tokio::{sync::watch, time::sleep};

use crate::{
    Options,
    actor::Actors,
    session_list::SessionLists,
    store::{ProfileStore, call},
    workers::Workers,
};

const LEASE_MS: u32 = 10_000;
const UPKEEP_INTERVAL: Duration = Duration::from_secs(3);
const CONCURRENT_RECOVERIES: usize = 32;

pub(crate) struct Node {
    /// New with each start, so that nothing owned before a crash looks owned after it.
    pub(crate) id: String,
    pub(crate) options: Options,
    pub(crate) workers: Workers,
    pub(crate) actors: Actors,
    pub(crate) lists: SessionLists,
    store: StoreClient,
    stop: watch::Sender<Option<Result<()>>>,
}

impl Node {
    pub(crate) async fn start(
        options: Options,
        store: StoreClient,
        workers: Vec<(String, Link)>,
    ) -> Result<Arc<Self>> {
        let node = Arc::new(Self {
            id: new_id(),
            workers: Workers::new(workers, options.worker_wait),
            actors: Actors::default(),
            lists: SessionLists::default(),
            options,
            store,
            stop: watch::Sender::new(None),
        });
        // Services are started in any order, so a store that is not up yet is waited for.
        while let Err(error) = node.renew_lease(true).await {
            if error.reason != Reason::StoreUnavailable {
                return Err(error);
            }
            tracing::warn!(%error, "waiting for the transcript store");
        }
        Ok(node)
    }

    /// The only way to the store's data.
    pub(crate) fn profile(&self, name: ProfileName) -> ProfileStore {
        ProfileStore::new(self.store.clone(), name)
    }

    /// Renews the lease and runs the reaper, each at its own pace, until it is dropped.
    pub(crate) async fn keep_up(self: Arc<Self>) {
        let renew = async {
            loop {
                sleep(UPKEEP_INTERVAL).await;
                match self.renew_lease(false).await {
                    Ok(()) => {}
                    Err(error) if error.reason == Reason::OwnerMoved => {
                        break self.stop(Err(error));
                    }
                    Err(error) => tracing::warn!(%error, "cannot renew the lease"),
                }
            }
        };
        let reap = async {
            loop {
                sleep(UPKEEP_INTERVAL).await;
                self.reap().await;
            }
        };
        tokio::select! {
            () = renew => {}
            () = reap => {}
        }
    }

    pub(crate) fn stop(&self, why: Result<()>) {
        self.stop.send_replace(Some(why));
    }

    pub(crate) async fn stop_requested(&self) -> Result<(), Error> {
        let mut stop = self.stop.subscribe();
        stop.wait_for(Option::is_some).await.ok().and_then(|why| why.clone()).unwrap_or(Ok(()))
    }

    pub(crate) async fn end_lease(&self) {
        let request = EndLeaseRequest { node_id: self.id.clone() };
        if let Err(error) = call!(self.store, end_lease, request) {
            tracing::warn!(%error, "cannot end the lease; it will expire");
        }
    }

    pub(crate) async fn renew_lease(&self, supersede: bool) -> Result<()> {
        let request = RenewLeaseRequest {
            node_name: self.options.node_name.clone(),
            node_id: self.id.clone(),
            ttl_ms: LEASE_MS,
            supersede,
        };
        call!(self.store, renew_lease, request).map(drop)
    }

    /// Wakes each session that has open runs or is due for a review. Loading its actor does the recovery.
    pub(crate) async fn reap(self: &Arc<Self>) {
        let quiet_before = self.options.auto_review.quiet_before(now_micros());
        let request = ListOpenSessionsRequest { node_id: self.id.clone(), quiet_before };
        let open = match call!(self.store, list_open_sessions, request) {
            Ok(response) => response.sessions,
            Err(error) => return tracing::warn!(%error, "cannot look for orphaned runs"),
        };
        futures::stream::iter(open)
            .for_each_concurrent(CONCURRENT_RECOVERIES, |entry| async move {
                let adopt = async {
                    self.session(ProfileName::parse(&entry.profile)?, &entry.session_id)
                        .wake()
                        .await
                };
                if let Err(Error { reason, .. }) = adopt.await {
                    tracing::debug!(%reason, session = entry.session_id, "cannot adopt a session");
                }
            })
            .await;
    }
}
