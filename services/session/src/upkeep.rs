//! What a node does unasked: it renews its lease, adopts orphaned sessions, starts curations and schedules, and looks after its workers and tokens.

use std::{sync::Arc, time::Duration};

use afterword_kit::{Error, ProfileName, Reason, SessionId, now_micros};
use afterword_proto::internal::v1::{ListOpenSessionsRequest, ListUntidyProfilesRequest};
use futures::StreamExt;
use tokio::time::{Instant, MissedTickBehavior, interval_at};

use crate::{
    access::{Access, Need},
    actor::Actors,
    api::{Call, curation},
    scheduler,
    store::call,
};

const CONCURRENT_RECOVERIES: usize = 32;
/// On PostgreSQL each look asks about every profile.
const MAX_CURATION_PERIOD: Duration = Duration::from_secs(60);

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
    let period = node.lease.renewal_interval();
    let seldom = node.options.curation.idle.min(MAX_CURATION_PERIOD).max(period);
    tokio::join!(
        regularly(seldom, || curate(&actors)),
        scheduler::keep_time(&actors),
        regularly(period, renew),
        regularly(period, || reap(&actors)),
        regularly(period, || node.workers.roster.refresh()),
        regularly(period, || node.tokens.recheck(&node.store)),
    );
}

async fn regularly<F: Future<Output = ()>>(period: Duration, chore: impl Fn() -> F) {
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

/// Starts a curation in each profile that is due for one. If another node owns its session, that one does.
async fn curate(actors: &Arc<Actors>) {
    let (node, options) = (actors.node(), actors.node().options.curation);
    if options.changed_items == 0 {
        return;
    }
    let (changed_items, idle_before) = (options.changed_items, options.idle_before(now_micros()));
    let request = ListUntidyProfilesRequest { changed_items, idle_before };
    let untidy = match call!(node.store, list_untidy_profiles, request) {
        Ok(response) => response.profiles,
        Err(error) => return tracing::warn!(%error, "cannot look for profiles to curate"),
    };
    for profile in untidy {
        let start = async {
            let call = Call::new(actors, &Access::UNLIMITED, Need::Write, &profile)?;
            curation::start(&call, true).await
        };
        if let Err(Error { reason, .. }) = start.await {
            tracing::debug!(%reason, profile, "cannot start a curation");
        }
    }
}
