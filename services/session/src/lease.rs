//! The node's lease, and what becomes of its actors when that is in doubt.
//!
//! The store fences an old owner's writes whatever happens here. This is for its watchers, who would
//! otherwise wait at an actor to which nothing happens any more.

use std::{
    sync::{Mutex, MutexGuard},
    time::Duration,
};

use afterword_kit::{Error, Locked, NodeId, Reason, Result, StoreClient};
use afterword_proto::internal::v1::{EndLeaseRequest, RenewLeaseRequest, RenewLeaseResponse};
use tokio::{
    sync::watch,
    time::{Instant, timeout},
};
use tokio_util::sync::CancellationToken;

use crate::{
    options::Options, peers::Peers, route::shutting_down, session_list::SessionLists, store::call,
};

/// A stretch of time in which the node can trust that what it claimed is still its own.
#[derive(Clone)]
pub(crate) struct Tenure {
    /// New with each start and each lost lease, so that nothing owned before looks owned after.
    pub(crate) node_id: NodeId,
    pub(crate) ended: CancellationToken,
}

pub(crate) struct Lease {
    store: StoreClient,
    node_name: String,
    length: Duration,
    tenure: Mutex<Tenure>,
    /// Held through each renewal.
    standing: tokio::sync::Mutex<Standing>,
    /// Set while the node is cut off from the store, and so cannot know what the others are doing.
    isolation: watch::Sender<Option<Error>>,
}

#[derive(Default)]
struct Standing {
    is_taken: bool,
    failing_since: Option<Instant>,
}

impl Lease {
    pub(crate) fn new(options: &Options, store: StoreClient) -> Self {
        let tenure = Tenure { node_id: NodeId::fresh(), ended: CancellationToken::new() };
        Self {
            store,
            node_name: options.node_name.clone(),
            length: options.lease,
            tenure: Mutex::new(tenure),
            standing: tokio::sync::Mutex::default(),
            isolation: watch::Sender::new(None),
        }
    }

    /// Three renewals fit into a lease, with time to spare for the last.
    pub(crate) fn renewal_interval(&self) -> Duration {
        self.length * 3 / 10
    }

    pub(crate) fn tenure(&self) -> Tenure {
        self.current().clone()
    }

    pub(crate) fn require_contact(&self) -> Result<()> {
        self.isolation.borrow().clone().map_or(Ok(()), Err)
    }

    /// Resolves when `require_contact` would fail.
    pub(crate) fn isolated(&self) -> impl Future<Output = Error> + use<> {
        let mut isolation = self.isolation.subscribe();
        async move {
            let why = isolation.wait_for(Option::is_some).await.ok().and_then(|why| why.clone());
            why.unwrap_or_else(shutting_down)
        }
    }

    /// Of one renewal.
    fn timeout(&self) -> Duration {
        self.length / 3
    }

    fn begin_tenure(&self, node_id: NodeId) {
        let next = Tenure { node_id, ended: CancellationToken::new() };
        std::mem::replace(&mut *self.current(), next).ended.cancel();
    }

    fn current(&self) -> MutexGuard<'_, Tenure> {
        self.tenure.locked()
    }

    /// The store's answer also tells `peers` who is living. If the lease was lost, `lists` may be stale.
    pub(crate) async fn renew(&self, peers: &Peers, lists: &SessionLists) -> Result<()> {
        let mut standing = self.standing.lock().await;
        loop {
            let (node_id, began) = (self.tenure().node_id, Instant::now());
            match self.ask(peers, &node_id, !standing.is_taken).await {
                Ok(RenewLeaseResponse { lost: false, nodes }) => {
                    *standing = Standing { is_taken: true, failing_since: None };
                    peers.update(nodes, &node_id);
                    self.isolation.send_if_modified(|why| why.take().is_some());
                    return Ok(());
                }
                Ok(RenewLeaseResponse { lost: true, .. }) => {
                    tracing::warn!("the lease ran out, and other nodes have taken sessions over");
                    standing.is_taken = false;
                    self.begin_tenure(NodeId::fresh());
                    lists.doubt_all();
                }
                Err(error) => {
                    // Any longer than its time-out, it was this process that stood still, and not the store.
                    let began = began + began.elapsed().saturating_sub(self.timeout());
                    let failing_for = standing.failing_since.get_or_insert(began).elapsed();
                    // By now the lease is over. A node that is alone has nobody to lose anything to.
                    if failing_for >= self.renewal_interval() * 2 && peers.may_exist() {
                        self.begin_tenure(node_id);
                        let is_cut_off = error.reason == Reason::StoreUnavailable;
                        self.isolation.send_replace(is_cut_off.then(|| error.clone()));
                    }
                    return Err(error);
                }
            }
        }
    }

    async fn ask(
        &self,
        peers: &Peers,
        node_id: &NodeId,
        supersede: bool,
    ) -> Result<RenewLeaseResponse> {
        let request = RenewLeaseRequest {
            node_name: self.node_name.clone(),
            node_id: node_id.into(),
            ttl_ms: self.length.as_millis().try_into().unwrap_or(u32::MAX),
            supersede,
            address: peers.own_address().to_owned(),
        };
        let late = || {
            Error::new(
                Reason::StoreUnavailable,
                "this node cannot reach the transcript store; try again, at another node if there is one",
            )
        };
        let renewal = async { call!(self.store, renew_lease, request) };
        timeout(self.timeout(), renewal).await.unwrap_or_else(|_| Err(late()))
    }

    pub(crate) async fn end(&self) {
        let request = EndLeaseRequest { node_id: self.tenure().node_id.into() };
        let ending = async { call!(self.store, end_lease, request) };
        if !matches!(timeout(self.renewal_interval(), ending).await, Ok(Ok(_))) {
            tracing::warn!("cannot end the lease; it will run out");
        }
    }
}
