//! The other session nodes, as the last renewal of the lease found them.

mod forward;
mod relay;

use std::{collections::BTreeMap, time::Duration};

use afterword_kit::{
    Error, NodeId, ProfileName, Reason, Result, StoreClient, describe,
    transport::{Dialer, Link, MAX_INTERNAL_MESSAGE_BYTES},
};
use afterword_proto::{
    internal::v1::{
        ListNodesRequest, NodeRecord, RecheckRequest,
        session_peer_service_client::SessionPeerServiceClient,
    },
    v1::session_service_client::SessionServiceClient,
};
use futures::future::join_all;
use tokio::{sync::watch, time::timeout};
use tokio_util::sync::CancellationToken;
use tonic::{Response, Status};

pub(crate) use self::{forward::Repeatable, relay::relay_changes};
use crate::{options::Options, store::call};

/// For a call that a node answers from memory.
const BRIEF_DEADLINE: Duration = Duration::from_secs(2);

pub(crate) struct Peers {
    /// This node's address, and its way to the others. Without them it neither forwards nor is forwarded to.
    peering: Option<(String, Dialer)>,
    /// By id. One that cannot be dialled has no link.
    living: watch::Sender<BTreeMap<NodeId, Option<Link>>>,
    /// For a takeover.
    patience: Duration,
    /// A node that is shutting down waits for none.
    draining: CancellationToken,
}

#[derive(Clone)]
pub(crate) struct Peer {
    link: Link,
    node_id: NodeId,
    living: watch::Receiver<BTreeMap<NodeId, Option<Link>>>,
}

impl Peers {
    pub(crate) fn new(
        peering: Option<(String, Dialer)>,
        options: &Options,
        draining: CancellationToken,
    ) -> Self {
        // An owner that is shutting down keeps its lease for its grace, and one that died for the lease.
        let patience = options.lease * 3 / 2 + options.shutdown_grace;
        Self { peering, living: watch::Sender::default(), patience, draining }
    }

    pub(crate) fn own_address(&self) -> &str {
        self.peering.as_ref().map_or("", |(address, _)| address)
    }

    /// One may have started since this node last heard from the store.
    pub(crate) fn may_exist(&self) -> bool {
        self.peering.is_some() || !self.living.borrow().is_empty()
    }

    pub(crate) fn update(&self, mut nodes: Vec<NodeRecord>, own_id: &NodeId) {
        nodes.retain(|node| node.node_id != own_id.as_str());
        self.living.send_if_modified(|living| {
            let before = living.len();
            living.retain(|id, _| nodes.iter().any(|node| node.node_id == id.as_str()));
            if living.len() < before {
                tracing::info!(count = before - living.len(), "other nodes have gone");
            }
            living.len() < before
        });
        nodes.iter().for_each(|node| drop(self.get(node)));
        metrics::gauge!("afterword_peers").set(nodes.len() as f64);
    }

    /// Has every other node read its tokens again, and forget a profile if one was erased. A node that misses
    /// this finds out at its next upkeep, or its next commit.
    pub(crate) async fn have_recheck(
        &self,
        store: &StoreClient,
        own_id: &NodeId,
        erased: Option<&ProfileName>,
    ) {
        let request =
            &RecheckRequest { erased_profile: erased.map(ToString::to_string).unwrap_or_default() };
        let nodes = call!(store, list_nodes, ListNodesRequest {}).unwrap_or_default().nodes;
        let peers = nodes
            .iter()
            .filter(|node| node.node_id != own_id.as_str())
            .filter_map(|node| self.get(node));
        let tell = |peer: Peer| async move {
            timeout(BRIEF_DEADLINE, peer.inner().recheck(request.clone())).await
        };
        join_all(peers.map(tell).collect::<Vec<_>>()).await;
    }

    /// A node that the store has just named as living.
    fn get(&self, node: &NodeRecord) -> Option<Peer> {
        let node_id = NodeId::parse(&node.node_id).ok()?;
        self.living.send_if_modified(|living| {
            let is_new = !living.contains_key(&node_id);
            if is_new {
                tracing::info!(name = node.node_name, address = node.address, "found a node");
                let dialer = self.peering.as_ref().filter(|_| !node.address.is_empty());
                living.insert(
                    node_id.clone(),
                    dialer.and_then(|(_, dialer)| dialer.dial(&node.address).ok()),
                );
            }
            is_new
        });
        self.by_id(&node_id)
    }

    fn by_id(&self, node_id: &NodeId) -> Option<Peer> {
        let link = self.living.borrow().get(node_id)?.clone()?;
        Some(Peer { link, node_id: node_id.clone(), living: self.living.subscribe() })
    }
}

impl Peer {
    pub(crate) fn sessions(&self) -> SessionServiceClient<Link> {
        SessionServiceClient::new(self.link.clone())
            .max_decoding_message_size(MAX_INTERNAL_MESSAGE_BYTES)
    }

    pub(crate) fn inner(&self) -> SessionPeerServiceClient<Link> {
        SessionPeerServiceClient::new(self.link.clone())
            .max_decoding_message_size(MAX_INTERNAL_MESSAGE_BYTES)
    }

    /// Resolves when its lease is found to be over. That is how one which has frozen is given up on.
    pub(crate) async fn gone(&self) {
        drop(self.living.clone().wait_for(|living| !living.contains_key(&self.node_id)).await);
    }

    async fn answer<R>(
        &self,
        owner: &NodeRecord,
        call: impl Future<Output = Result<Response<R>, Status>>,
    ) -> Result<R> {
        let unheard = |why: &str| {
            let advice = "try again, with the same `request_id`";
            Error::new(
                Reason::OwnerMoved,
                format!(
                    "the session's owner, `{}` at {}, cannot be reached ({why}); {advice}",
                    owner.node_name, owner.address
                ),
            )
        };
        tokio::select! {
            outcome = call => outcome.map(Response::into_inner).map_err(|status| {
                Error::from_peer(&status).unwrap_or_else(|| unheard(&describe(&status)))
            }),
            () = self.gone() => Err(unheard("its lease has run out")),
        }
    }
}
