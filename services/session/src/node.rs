//! This process as a session node: what its actors and its operations share.

use std::sync::Arc;

use afterword_kit::{Error, ProfileName, Reason, Result, StoreClient};
use tokio::sync::{Notify, watch};
use tokio_util::sync::CancellationToken;

use crate::{
    access::Tokens,
    grounding::Readings,
    lease::Lease,
    options::{Network, Options},
    pages::Pages,
    peers::Peers,
    quota::Quotas,
    session_list::SessionLists,
    store::ProfileStore,
    workers::{Roster, Workers},
};

pub(crate) struct Node {
    pub(crate) options: Options,
    pub(crate) lease: Lease,
    pub(crate) peers: Peers,
    pub(crate) workers: Workers,
    pub(crate) lists: SessionLists,
    pub(crate) pages: Pages,
    pub(crate) tokens: Arc<Tokens>,
    pub(crate) quotas: Quotas,
    pub(crate) readings: Arc<Readings>,
    /// For what is not any one profile's.
    pub(crate) store: StoreClient,
    /// Cancelled once it takes no more requests.
    pub(crate) draining: CancellationToken,
    /// A schedule has been written here, and may be due before the scheduler next looks.
    pub(crate) rescheduled: Notify,
    stop: watch::Sender<Option<Result<()>>>,
}

impl Node {
    pub(crate) async fn start(options: Options, network: Network) -> Result<Arc<Self>> {
        let Network { store, own_worker, workers, worker_dialer, peering } = network;
        let roster = Roster::new(own_worker, workers, worker_dialer);
        let draining = CancellationToken::new();
        let node = Arc::new(Self {
            lease: Lease::new(&options, store.clone()),
            peers: Peers::new(peering, &options, draining.clone()),
            workers: Workers::new(roster),
            lists: SessionLists::default(),
            pages: Pages::default(),
            tokens: Arc::default(),
            quotas: Quotas::new(&options.limits),
            readings: Arc::default(),
            options,
            store,
            draining,
            rescheduled: Notify::new(),
            stop: watch::Sender::new(None),
        });
        // Services are started in any order, so a store that is not up yet is waited for.
        while let Err(error) = node.renew_lease().await {
            match error.reason {
                Reason::StoreUnavailable => {
                    tracing::warn!(%error, "waiting for the transcript store")
                }
                // Reading needs no lease, and upkeep goes on asking for one.
                Reason::DiskFull | Reason::DiskReadOnly => break,
                _ => return Err(error),
            }
        }
        node.workers.roster.refresh().await;
        Ok(node)
    }

    /// The only way to a profile's data.
    pub(crate) fn profile(&self, name: ProfileName) -> ProfileStore {
        ProfileStore::new(self.store.clone(), name)
    }

    pub(crate) async fn renew_lease(&self) -> Result<()> {
        self.lease.renew(&self.peers, &self.lists).await
    }

    /// Has every node read its tokens again, and the others forget a profile if one was erased.
    pub(crate) async fn recheck_everywhere(&self, erased: Option<&ProfileName>) {
        let own_id = self.lease.tenure().node_id;
        let others = self.peers.have_recheck(&self.store, &own_id, erased);
        tokio::join!(self.tokens.recheck(&self.store), Box::pin(others));
    }

    pub(crate) fn stop(&self, why: Result<()>) {
        self.stop.send_replace(Some(why));
    }

    /// Whether a turn that this node cannot finish is left for another. It is not once a client has asked it to stop.
    pub(crate) fn hands_turns_on(&self) -> bool {
        !self.options.patience.resume.is_zero() && !matches!(*self.stop.borrow(), Some(Ok(())))
    }

    pub(crate) async fn stop_requested(&self) -> Result<(), Error> {
        let mut stop = self.stop.subscribe();
        stop.wait_for(Option::is_some).await.ok().and_then(|why| why.clone()).unwrap_or(Ok(()))
    }
}
