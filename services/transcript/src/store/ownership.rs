//! Leases, and which node may own a session.

use std::collections::HashSet;

use afterword_proto::internal::v1::{list_open_sessions_response::Entry, *};

use super::{Intent, Profile, Scan, Store, commit::owner_moved};
use crate::{
    error::Result,
    tables::{leases, profiles, runs, sessions},
};

impl Store {
    pub(crate) async fn renew_lease(&self, lease: RenewLeaseRequest) -> Result<RenewLeaseResponse> {
        let now = self.leases.now().await?;
        let renewal = self.leases.write(move |db| {
            Box::pin(async move {
                let lost = !leases::renew(db, &lease, now).await?;
                Ok(RenewLeaseResponse { lost, nodes: living(leases::all(db).await?, now) })
            })
        });
        renewal.await.inspect_err(|error| self.health.note(None, Intent::Write, error))
    }

    /// Unless it lasts beyond `by`.
    pub(crate) async fn end_lease(&self, node_id: String, by: i64) -> Result<()> {
        self.leases
            .write(move |db| Box::pin(async move { leases::end(db, &node_id, by).await }))
            .await
    }

    pub(crate) async fn nodes(&self) -> Result<Vec<NodeRecord>> {
        let (nodes, now) = self.all_leases().await?;
        Ok(living(nodes, now))
    }

    pub(crate) async fn living_ids(&self) -> Result<HashSet<String>> {
        Ok(self.nodes().await?.into_iter().map(|node| node.node_id).collect())
    }

    async fn all_leases(&self) -> Result<(Vec<NodeRecord>, i64)> {
        let now = self.control.now().await?;
        Ok((leases::all(&mut self.control.reader().await?).await?, now))
    }

    /// Takes a session from another node only once that one's lease is gone for good.
    pub(crate) async fn claim(
        &self,
        profile: Profile,
        request: ClaimSessionRequest,
    ) -> Result<ClaimSessionResponse> {
        let (Profile { name, db, .. }, ClaimSessionRequest { session_id, node_id, .. }) =
            (profile, request);
        // The owner is read before the leases, so that one which has just started is not taken for dead.
        let seen = sessions::locate(&mut db.reader().await?, &name, &session_id).await?;
        let rival = |nodes: &[NodeRecord]| {
            let owner = seen.owner.as_ref().filter(|owner| **owner != node_id);
            nodes.iter().find(|node| Some(&node.node_id) == owner).cloned()
        };
        let (mut nodes, now) = self.all_leases().await?;
        // A node without a lease would own a session that everyone takes for an orphan.
        if !nodes.iter().any(|node| node.node_id == node_id && node.expires_at > now) {
            return Err(owner_moved());
        }
        if let Some(lapsed) = rival(&nodes).filter(|rival| rival.expires_at <= now) {
            self.end_lease(lapsed.node_id, now).await?;
            metrics::counter!("afterword_leases_lapsed_total").increment(1);
            (nodes, _) = self.all_leases().await?;
        }
        if let Some(owner) = rival(&nodes) {
            return Ok(ClaimSessionResponse { owner: Some(owner), ..Default::default() });
        }
        db.write(|db| {
            Box::pin(async move {
                if !sessions::claim(db, &seen, &node_id).await? {
                    return Err(owner_moved());
                }
                Ok(ClaimSessionResponse {
                    session: Some(sessions::get(db, &name, &session_id, &[node_id].into()).await?),
                    open_runs: runs::open(db, seen.key).await?,
                    owner: None,
                })
            })
        })
        .await
    }

    pub(crate) async fn owners(
        &self,
        profile: Profile,
        request: ListOwnersRequest,
    ) -> Result<ListOwnersResponse> {
        let nodes = self.nodes().await?;
        let page =
            sessions::owners(&mut profile.db.reader().await?, &profile.name, &request, &nodes)
                .await?;
        Ok(ListOwnersResponse { owners: page.items, more: page.more })
    }

    /// Sessions that need an actor, and that the node owns or could.
    pub(crate) async fn open_sessions(
        &self,
        request: &ListOpenSessionsRequest,
    ) -> Result<Vec<Entry>> {
        let mut others = self.living_ids().await?;
        others.remove(&request.node_id);
        let names = profiles::names(&mut self.control.reader().await?, false).await?;
        let mut entries = Vec::new();
        for name in names.into_iter().filter(|name| self.quiet.begin(Scan::OpenRuns, name)) {
            let found = async {
                self.open_profile(name.clone()).await?.open_sessions(request.quiet_before).await
            }
            .await;
            if !found.as_ref().is_ok_and(|(open, more_later)| open.is_empty() && !more_later) {
                self.quiet.disturb(&name);
            }
            // One profile's trouble must not keep the others' runs from being recovered.
            let found = found.inspect_err(
                |error| tracing::warn!(profile = %name, %error, "cannot look for open runs"),
            );
            for (session_id, owner) in found.into_iter().flat_map(|(open, _)| open) {
                if !owner.is_some_and(|owner| others.contains(&owner)) {
                    entries.push(Entry { profile: name.to_string(), session_id });
                }
            }
        }
        Ok(entries)
    }
}

fn living(mut nodes: Vec<NodeRecord>, now: i64) -> Vec<NodeRecord> {
    nodes.retain(|node| node.expires_at > now);
    nodes
}
