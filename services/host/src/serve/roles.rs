//! Starts the roles of one process, joins them up, and stops them in the opposite order.

use std::{
    fs::File,
    net::{Ipv4Addr, SocketAddr},
    time::Duration,
};

use afterword_kit::{
    StoreClient,
    transport::{self, Dialer},
};
use afterword_proto::{internal, v1};
use afterword_session::{Network, SessionNode};
use afterword_transcript::TranscriptStore;
use afterword_worker::ReviewWorker;
use anyhow::{Context, Result};
use tokio::{
    net::{TcpListener, lookup_host},
    time::{sleep, timeout},
};
use tonic::service::RoutesBuilder;

use super::{
    Credentials, Health,
    health::STOPPING,
    options,
    port::{Audience, Port, bind, reachable},
    tls,
};
use crate::{
    data_dir::{DataDir, Lock},
    settings::{Role, Settings},
};

const SESSION_PORT: u16 = 7433;
const TRANSCRIPT_PORT: u16 = 7434;
const WORKER_PORT: u16 = 7435;
const HEALTH_INTERVAL: Duration = Duration::from_secs(2);

pub struct Roles {
    address: SocketAddr,
    services: Services,
    public_port: Option<Port>,
    inner_ports: Vec<Port>,
    health: Health,
    grace: Duration,
    data_dir: DataDir,
    /// The server's comes last, so that whoever waits for it finds the store's free too.
    _locks: [Option<File>; 2],
}

#[derive(Default)]
struct Services {
    node: Option<SessionNode>,
    worker: Option<ReviewWorker>,
    store: Option<TranscriptStore>,
}

impl Roles {
    pub async fn start(
        data_dir: DataDir,
        settings: Settings,
        health: Health,
        detached: bool,
    ) -> Result<Self> {
        let (credentials, public_tls) =
            (Credentials::from_settings(&settings)?, tls::public(&settings)?);
        let (wire, socket) = transport::in_process();
        let store_client = |dialer: &Dialer| -> Result<StoreClient> {
            match settings.runs(Role::Transcript) {
                true => Ok(StoreClient::new(dialer.link(wire.clone()))),
                false => StoreClient::dial(settings.store.clone(), dialer.clone())
                    .context("`store` cannot be dialled"),
            }
        };
        let (mut services, worker_dialer) = (Services::default(), credentials.worker_dialer());
        if settings.runs(Role::Worker) {
            services.worker = Some(ReviewWorker::new(
                options::worker(&settings, &data_dir)?,
                store_client(&worker_dialer)?,
            ));
        }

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
        if settings.runs(Role::Transcript) {
            let (location, retention) = settings.store_options(&data_dir);
            let store = TranscriptStore::open(location, retention, settings.embedder()?).await;
            services.store = Some(store.context("cannot open the transcript store")?);
        }
        let mut inner_port = services.inner_port(&credentials, &health).await?;
        inner_port.serve_in_process(socket);

        let (mut public_port, mut inner_ports) = (None, Vec::new());
        if settings.runs(Role::Session) {
            let dialer = credentials.cluster_dialer()?;
            let for_peers = listen_for_peers(&settings, &credentials, address).await?;
            let network = Network {
                store: store_client(&dialer)?,
                own_worker: services.worker.as_ref().map(|_| worker_dialer.link(wire.clone())),
                workers: settings.workers.clone(),
                worker_dialer,
                peering: for_peers.as_ref().map(|(_, address)| (address.clone(), dialer)),
            };
            let node = SessionNode::start(options::session(&settings, &data_dir)?, network).await?;
            let mut port =
                self::public_port(&node, &settings, public_tls.is_some(), &health).await?;
            services.node = Some(node);
            if let Some((listener, _)) = for_peers {
                let mut port = services.inner_port(&credentials, &health).await?;
                port.serve_services(listener, credentials.server_tls())?;
                inner_ports.push(port);
            }
            let scheme = if public_tls.is_some() { "https://" } else { "" };
            port.serve_clients(listener, public_tls);
            data_dir.note_origin(detached);
            match data_dir.announce(&format!("{scheme}{}", reachable(address))) {
                // What is on a disk that takes no write can still be read, by whoever knows the address.
                Err(error) if !detached => tracing::warn!(
                    error = format!("{error:#}"),
                    "commands will not find this server unless they are given --server"
                ),
                outcome => outcome?,
            }
            public_port = Some(port);
        } else {
            inner_port.serve_services(listener, credentials.server_tls())?;
        }
        inner_ports.push(inner_port);
        health.report(services.problem().await).await;
        let (grace, _locks) = (settings.timeouts.shutdown_grace, [store_lock, server_lock]);
        Ok(Self { address, services, public_port, inner_ports, health, grace, data_dir, _locks })
    }

    pub fn address(&self) -> SocketAddr {
        self.address
    }

    /// Keeps the health up to date, until the process should end.
    pub(super) async fn attend(&self) -> Result<()> {
        let watch_health = async {
            loop {
                sleep(HEALTH_INTERVAL).await;
                self.health.report(self.services.problem().await).await;
            }
        };
        let Some(node) = &self.services.node else { return watch_health.await };
        tokio::select! {
            never = watch_health => never,
            why = node.stop_requested() => Ok(why?),
        }
    }

    pub async fn shut_down(self) {
        let Services { node, worker, store } = self.services;
        self.health.report(Some(STOPPING.to_owned())).await;
        if let Some((node, port)) = node.zip(self.public_port) {
            self.data_dir.withdraw_announcement();
            node.shut_down().await;
            port.close().await;
        }
        if let Some(worker) = worker {
            worker.drain(self.grace).await;
        }
        futures::future::join_all(self.inner_ports.into_iter().map(Port::close)).await;
        if let Some(store) = store {
            store.close().await;
        }
    }
}

impl Services {
    /// For those that have started so far.
    async fn inner_port(&self, credentials: &Credentials, health: &Health) -> Result<Port> {
        let (mut routes, mut names) = (RoutesBuilder::default(), Vec::new());
        if let Some(store) = &self.store {
            store.add_routes(&mut routes);
            names.push(internal::v1::transcript_store_service_server::SERVICE_NAME);
        }
        if let Some(worker) = &self.worker {
            worker.add_routes(&mut routes);
            names.push(internal::v1::review_worker_service_server::SERVICE_NAME);
        }
        if let Some(node) = &self.node {
            node.add_peer_routes(&mut routes);
            names.push(internal::v1::session_peer_service_server::SERVICE_NAME);
        }
        Port::new(routes, &names, Audience::Services, credentials.layer(), health).await
    }

    async fn problem(&self) -> Option<String> {
        let check = async {
            if let Some(store) = &self.store {
                store.check_health().await?;
            }
            if let Some(worker) = &self.worker {
                worker.check_health().await?;
            }
            match &self.node {
                Some(node) => node.check_health().await,
                None => Ok(()),
            }
        };
        match timeout(HEALTH_INTERVAL * 2, Box::pin(check)).await {
            Ok(outcome) => outcome.err().map(|error| error.message),
            Err(_) => Some("the transcript store did not answer in time".to_owned()),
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

/// A session node's port for other processes, and the address that they are told.
async fn listen_for_peers(
    settings: &Settings,
    credentials: &Credentials,
    public: SocketAddr,
) -> Result<Option<(TcpListener, String)>> {
    if !credentials.are_shared {
        return Ok(None);
    }
    let wanted = settings.internal_listen.unwrap_or((public.ip(), 0).into());
    let listener = TcpListener::bind(wanted)
        .await
        .with_context(|| format!("`internal_listen`: cannot listen on {wanted}"))?;
    let bound = listener.local_addr()?;
    let address = match &settings.advertise {
        Some(address) => address.clone(),
        None if bound.ip().is_unspecified() => own_address(bound).await,
        None => bound.to_string(),
    };
    tracing::info!(%bound, advertised = address, "serving the other services");
    Ok(Some((listener, address)))
}

/// In a container the host's name stands for its own address, though others may not be able to resolve it.
async fn own_address(bound: SocketAddr) -> String {
    let name = format!("{}:{}", rustix::system::uname().nodename().to_string_lossy(), bound.port());
    let is_usable =
        |found: &SocketAddr| !found.ip().is_loopback() && (found.is_ipv4() || bound.is_ipv6());
    let found = lookup_host(name.clone()).await.ok().and_then(|mut found| found.find(is_usable));
    found.map_or(name, |found| found.to_string())
}

async fn public_port(
    node: &SessionNode,
    settings: &Settings,
    has_tls: bool,
    health: &Health,
) -> Result<Port> {
    let mut routes = RoutesBuilder::default();
    node.add_routes(&mut routes);
    let names = [
        v1::session_service_server::SERVICE_NAME,
        v1::knowledge_service_server::SERVICE_NAME,
        v1::profile_service_server::SERVICE_NAME,
        v1::schedule_service_server::SERVICE_NAME,
        v1::admin_service_server::SERVICE_NAME,
    ];
    let http = afterword_http::Options {
        site: afterword_http::Site::new(
            &settings.web_origins,
            &settings.web_hosts,
            has_tls,
            !settings.no_auth,
        )?,
        is_on: settings.http.unwrap_or(true),
        max_request_bytes: node.max_request_bytes(),
    };
    let audience = Audience::Clients { max_calls: settings.limits.calls, http };
    Port::new(routes, &names, audience, node.auth_layer(), health).await
}
