//! Starts the roles of one process, joins them up, and stops them in the opposite order.

use std::{
    fs::File,
    net::{Ipv4Addr, Ipv6Addr, SocketAddr},
    time::Duration,
};

use afterword_kit::{
    StoreClient,
    layers::{AuthLayer, Grant},
    transport::{self, link},
};
use afterword_proto::{internal, v1};
use afterword_session::SessionNode;
use afterword_transcript::TranscriptStore;
use afterword_worker::ReviewWorker;
use anyhow::{Context, Result};
use tokio::net::TcpListener;
use tonic::{service::RoutesBuilder, transport::Channel};
use tonic_health::ServingStatus;

use super::{
    credentials::Credentials,
    port::{Port, bind},
};
use crate::{
    data_dir::{DataDir, Lock},
    settings::{Role, Settings},
};

const SESSION_PORT: u16 = 7433;
const TRANSCRIPT_PORT: u16 = 7434;
const WORKER_PORT: u16 = 7435;

pub(crate) struct Roles {
    address: SocketAddr,
    session: Option<(SessionNode, Port)>,
    worker: Option<ReviewWorker>,
    store: Option<TranscriptStore>,
    inner_port: Port,
    grace: Duration,
    data_dir: DataDir,
    /// The server's comes last, so that whoever waits for it finds the store's free too.
    _locks: [Option<File>; 2],
}

impl Roles {
    pub(crate) async fn start(
        data_dir: DataDir,
        settings: Settings,
        detached: bool,
    ) -> Result<Self> {
        let credentials = Credentials::from_settings(&settings)?;
        // A connection each, so that deltas which an owner is slow to read cannot hold up its commits.
        let (own_store, store_connections) = transport::in_memory();
        let (own_worker, worker_connections) = transport::in_memory();
        let store_channel = match &settings.store {
            Some(address) if !settings.runs(Role::Transcript) => dial("store", address)?,
            _ => own_store,
        };
        let worker =
            settings.runs(Role::Worker).then(|| worker(&settings, &store_channel, &credentials));
        let worker = worker.transpose()?;

        let (mut server_lock, mut store_lock) = (None, None);
        if settings.runs(Role::Session) {
            server_lock = Some(data_dir.lock(Lock::Server).await?);
            data_dir.withdraw_announcement();
        }
        if settings.runs(Role::Transcript) && settings.database_url.is_none() {
            store_lock = Some(data_dir.lock(Lock::Store).await?);
        }
        let listener = listen(&settings, detached).await?;
        let address = listener.local_addr()?;

        let mut store = None;
        if settings.runs(Role::Transcript) {
            let (location, retention) = settings.store_options(&data_dir);
            store = Some(
                TranscriptStore::open(location, retention)
                    .await
                    .context("cannot open the transcript store")?,
            );
        }
        let mut inner_port = inner_port(store.as_ref(), worker.as_ref(), &credentials).await?;
        inner_port.serve(store_connections);
        inner_port.serve(worker_connections);
        if let Some(address) = settings.internal_listen {
            let listener = bind(address).await?;
            tracing::info!(address = %listener.local_addr()?, "serving the other services");
            inner_port.serve_tcp(listener);
        }

        let mut session = None;
        match credentials.cluster.clone().filter(|_| settings.runs(Role::Session)) {
            Some(secret) => {
                let mut workers = Vec::new();
                workers.extend(worker.as_ref().map(|_| ("this process".to_owned(), own_worker)));
                for address in &settings.workers {
                    workers.push((address.clone(), dial("workers", address)?));
                }
                let workers = workers
                    .into_iter()
                    .map(|(name, to)| (name, link(to, credentials.worker.clone())));
                let store = StoreClient::new(link(store_channel, secret));
                let node = SessionNode::start(
                    session_options(&settings, &data_dir)?,
                    store,
                    workers.collect(),
                )
                .await?;
                let mut port = public_port(&node, &settings, &data_dir).await?;
                port.serve_tcp(listener);
                data_dir.announce(reachable(address))?;
                session = Some((node, port));
            }
            None => inner_port.serve_tcp(listener),
        }
        let grace = settings.timeouts.shutdown_grace;
        Ok(Self {
            address,
            session,
            worker,
            store,
            inner_port,
            grace,
            data_dir,
            _locks: [store_lock, server_lock],
        })
    }

    pub(crate) fn address(&self) -> SocketAddr {
        self.address
    }

    pub(super) async fn stop_requested(&self) -> Result<()> {
        match &self.session {
            Some((node, _)) => Ok(node.stop_requested().await?),
            None => std::future::pending().await,
        }
    }

    pub(crate) async fn shut_down(self) {
        self.inner_port.report(ServingStatus::NotServing).await;
        if let Some((node, port)) = self.session {
            self.data_dir.withdraw_announcement();
            port.report(ServingStatus::NotServing).await;
            node.shut_down().await;
            port.close().await;
        }
        if let Some(worker) = self.worker {
            worker.drain(self.grace).await;
        }
        self.inner_port.close().await;
        if let Some(store) = self.store {
            store.close().await;
        }
    }
}

async fn listen(settings: &Settings, detached: bool) -> Result<TcpListener> {
    let local = |port| SocketAddr::from((Ipv4Addr::LOCALHOST, port));
    let default_port = match (settings.runs(Role::Session), settings.runs(Role::Transcript)) {
        (true, _) => SESSION_PORT,
        (false, true) => TRANSCRIPT_PORT,
        (false, false) => WORKER_PORT,
    };
    match bind(settings.listen.unwrap_or(local(default_port))).await {
        // Nobody chose this port, and clients read the address from the data directory.
        Err(_) if detached && settings.listen.is_none() => bind(local(0)).await,
        outcome => outcome,
    }
}

/// Where a client on this machine can reach a listener.
fn reachable(address: SocketAddr) -> SocketAddr {
    match address {
        SocketAddr::V4(any) if any.ip().is_unspecified() => {
            (Ipv4Addr::LOCALHOST, any.port()).into()
        }
        SocketAddr::V6(any) if any.ip().is_unspecified() => {
            (Ipv6Addr::LOCALHOST, any.port()).into()
        }
        address => address,
    }
}

fn dial(setting: &str, address: &str) -> Result<Channel> {
    let has_port = address.rsplit_once(':').is_some_and(|(_, port)| port.parse::<u16>().is_ok());
    let channel = transport::dial(address).ok().filter(|_| has_port && !address.contains('/'));
    channel.with_context(|| format!("`{setting}`: `{address}` is not an address; give HOST:PORT"))
}

fn worker(settings: &Settings, store: &Channel, credentials: &Credentials) -> Result<ReviewWorker> {
    let catalog = settings.catalog()?;
    let profiles = settings.profiles(&catalog)?;
    if catalog.models.is_empty()
        && profiles.values().all(|profile| profile.catalog.models.is_empty())
    {
        tracing::warn!(
            "no model is configured: history can be read and imported, but no turn can run"
        );
    }
    let options = afterword_worker::Options {
        catalog,
        profiles,
        max_agents: settings.limits.live_agents,
        max_agent_bytes: settings.limits.live_agent_bytes,
        limits: afterword_worker::Limits {
            turn_steps: settings.limits.turn_steps,
            review_steps: settings.limits.review_steps,
            review_tokens: settings.limits.review_tokens.into(),
            knowledge_bytes: settings.limits.knowledge_prompt_bytes,
        },
    };
    Ok(ReviewWorker::new(
        options,
        StoreClient::new(link(store.clone(), credentials.worker.clone())),
    ))
}

fn session_options(settings: &Settings, data_dir: &DataDir) -> Result<afterword_session::Options> {
    let Settings { learning, limits, timeouts, node_name, .. } = settings;
    Ok(afterword_session::Options {
        node_name: node_name.clone().map_or_else(|| data_dir.node_name(), Ok)?,
        limits: afterword_session::Limits {
            prompt_bytes: limits.prompt_bytes,
            attachment_bytes: limits.attachment_bytes,
            queued_prompts: limits.queued_prompts,
            import_bytes: limits.import_bytes,
            live_sessions: limits.live_sessions,
        },
        auto_title: settings.auto_title.unwrap_or(true),
        auto_review: afterword_session::AutoReview {
            turns: learning.review_every_turns,
            tool_steps: learning.review_every_tool_steps,
            quiet: learning.review_after_quiet,
        },
        learns_skills: learning.skills,
        worker_wait: timeouts.worker_wait,
        idle_release: timeouts.idle_release,
        shutdown_grace: timeouts.shutdown_grace,
    })
}

async fn inner_port(
    store: Option<&TranscriptStore>,
    worker: Option<&ReviewWorker>,
    credentials: &Credentials,
) -> Result<Port> {
    let (mut routes, mut services) = (RoutesBuilder::default(), Vec::new());
    if let Some(store) = store {
        store.add_routes(&mut routes);
        services.push(internal::v1::transcript_store_service_server::SERVICE_NAME);
    }
    if let Some(worker) = worker {
        worker.add_routes(&mut routes);
        services.push(internal::v1::review_worker_service_server::SERVICE_NAME);
    }
    // Load is refused at the public port. Refusing an owner's commit here would only cost a run.
    Port::new(routes, services, internal::v1::FILE_DESCRIPTOR_SET, credentials.layer(), usize::MAX)
        .await
}

async fn public_port(node: &SessionNode, settings: &Settings, data_dir: &DataDir) -> Result<Port> {
    let auth = if settings.no_auth {
        AuthLayer::disabled()
    } else {
        let secret = data_dir.settle_token(settings.bootstrap_token.clone())?;
        let advice = "send `authorization: Bearer TOKEN`, or set AFTERWORD_TOKEN, with the token that \
                      `afterword token show` prints on the server";
        AuthLayer::new(vec![Grant { secret, allows: |_| true }], advice)
    };
    let mut routes = RoutesBuilder::default();
    node.add_routes(&mut routes);
    let services = vec![
        v1::session_service_server::SERVICE_NAME,
        v1::knowledge_service_server::SERVICE_NAME,
        v1::profile_service_server::SERVICE_NAME,
        v1::admin_service_server::SERVICE_NAME,
    ];
    Port::new(routes, services, v1::FILE_DESCRIPTOR_SET, auth, settings.limits.calls).await
}
