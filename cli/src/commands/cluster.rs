//! `afterword cluster` and `afterword reindex`.

use afterword_client::v1::{
    ClusterNode, ClusterWorker, GetClusterRequest, GetClusterResponse, RebuildIndexRequest,
};
use afterword_kit::text::counted;
use anyhow::Result;

use super::Remote;
use crate::{
    args::{Cluster, Reindex},
    output, vectors,
};

pub(super) async fn show(remote: &Remote, args: Cluster) -> Result<()> {
    let session_id = args.session.unwrap_or_default();
    let request = GetClusterRequest {
        profile: remote.profile(),
        session_id,
        page_size: 1000,
        ..Default::default()
    };
    let mut cluster = remote.client.admin().get_cluster(request.clone()).await?.into_inner();
    while !cluster.next_page_token.is_empty() {
        let request = GetClusterRequest { page_token: cluster.next_page_token, ..request.clone() };
        let page = remote.client.admin().get_cluster(request).await?.into_inner();
        cluster.owners.extend(page.owners);
        cluster.next_page_token = page.next_page_token;
    }
    remote.output.item(&cluster, describe)
}

fn describe(cluster: &GetClusterResponse) -> String {
    let or = |text: &str, otherwise: &str| {
        if text.is_empty() { otherwise.to_owned() } else { text.to_owned() }
    };
    let node = |node: &ClusterNode| {
        let mark = if node.answered { "  (answered)" } else { "" };
        format!("node    {}  {}{mark}", node.name, or(&node.address, "takes no forwarded requests"))
    };
    let worker = |worker: &ClusterWorker| {
        let load = format!(
            "{} running, {}",
            worker.running_count,
            counted(worker.live_agent_count, "live agent", "live agents")
        );
        let state =
            if worker.problem.is_empty() { load } else { format!("DOWN: {}", worker.problem) };
        format!("worker  {}  {state}", or(&worker.address, "in the node's process"))
    };
    let store = cluster.store.iter().map(|store| {
        format!("store   {}  {}", or(&store.engine, "DOWN"), or(&store.problem, "healthy"))
    });
    let owners = cluster
        .owners
        .iter()
        .map(|o| format!("session {}  owned by {}, epoch {}", o.session_id, o.node_name, o.epoch));
    let lines =
        store.chain(cluster.nodes.iter().map(node)).chain(cluster.workers.iter().map(worker));
    lines.chain(owners).collect::<Vec<_>>().join("\n")
}

pub(super) async fn reindex(remote: &Remote, args: Reindex) -> Result<()> {
    if !args.follow {
        let request = RebuildIndexRequest { profile: remote.profile() };
        let rebuilt = remote.client.admin().rebuild_index(request).await?.into_inner();
        remote.output.item(&rebuilt, |_| {
            format!("Rebuilt the search index of profile {}", remote.profile)
        })?;
    }
    tokio::select! {
        embedder = vectors::follow(&remote.client, &remote.profile) => output::note(&format!("Recall is {}.", afterword_client::wording::embedder(&embedder?))),
        _ = tokio::signal::ctrl_c() => output::note("The server goes on embedding; `afterword reindex --follow` shows how far it is."),
    }
    Ok(())
}
