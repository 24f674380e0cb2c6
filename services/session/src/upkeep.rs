//! What a node does unasked: it renews its lease, adopts orphaned sessions, and looks after its workers and tokens.

use std::sync::Arc;

use afterword_kit::{Error, ProfileName, Reason, SessionId, now_micros};
use afterword_proto::internal::v1::ListOpenSessionsRequest;
use futures::StreamExt;
use tokio::time::{Instant, MissedTickBehavior, interval_at};

use crate::{actor::Actors, node::Node, store::call};

const CONCURRENT_RECOVERIES: usize = 32;

/// Does each chore at its own pace, so that a slow one never delays the lease, until it is dropped.
pub(crate) async fn keep_up(actors: Arc<Actors>) {
    let node = actors.node();
    let renew = || async {
        match node.renew_lease().await {
            Ok(()) => {}
            Err(error) if error.reason == Reason::OwnerMoved => node.stop(Err(error)),
            Err(error) => tracing::warn!(%error, "cannot renew the lease"),
        }
    };
    tokio::join!(
        regularly(node, renew),
        regularly(node, || reap(&actors)),
        regularly(node, || node.workers.roster.refresh()),
        regularly(node, || node.tokens.recheck(&node.store)),
    );
}

async fn regularly<F: Future<Output = ()>>(node: &Node, chore: impl Fn() -> F) {
    let period = node.lease.renewal_interval();
    let mut ticks = interval_at(Instant::now() + period, period);
    ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
    loop {
        ticks.tick().await;
        Box::pin(chore()).await;
    }
}

/// Wakes each session that has open runs or is due for a review. Loading its actor does the recovery.
pub(crate) async fn reap(actors: &Arc<Actors>) {
    let node = actors.node();
    let quiet_before = node.options.auto_review.quiet_before(now_micros());
    let request =
        ListOpenSessionsRequest { node_id: node.lease.tenure().node_id.into(), quiet_before };
    let open = match call!(node.store, list_open_sessions, request) {
        Ok(response) => response.sessions,
        Err(error) => return tracing::warn!(%error, "cannot look for orphaned runs"),
    };
    futures::stream::iter(open)
        .for_each_concurrent(CONCURRENT_RECOVERIES, |entry| async move {
            let adopt = async {
                let profile = ProfileName::parse(&entry.profile)?;
                actors.session(profile, SessionId::parse(&entry.session_id)?).wake().await
            };
            if let Err(Error { reason, .. }) = adopt.await {
                tracing::debug!(%reason, session = entry.session_id, "cannot adopt a session");
            }
        })
        .await;
}
