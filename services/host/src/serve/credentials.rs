//! How services know one another: by the cluster's secret, by certificates, or both. The worker's secret cannot write.

use afterword_kit::{
    Error, Reason, Secret,
    layers::{AuthLayer, Gate},
    transport::Dialer,
};
use afterword_proto::internal::v1::review_worker_service_server::SERVICE_NAME as WORKER_SERVICE;
use anyhow::{Context, Result, bail, ensure};
use tonic::{codegen::http::Extensions, transport::ServerTlsConfig};

use super::{tls, tls::Mutual};
use crate::settings::{MIN_SECRET_CHARS, Role, Settings};

/// Where certificates alone decide who gets in, this only says in which role.
const NO_SECRET: &str = "known-by-its-certificate";

#[derive(Clone)]
pub(crate) struct Credentials {
    /// `None` in a process that is only a worker.
    cluster: Option<Secret>,
    worker: Secret,
    tls: Option<Mutual>,
    /// Other processes may have them too.
    pub(super) are_shared: bool,
}

impl Credentials {
    pub(crate) fn from_settings(settings: &Settings) -> Result<Self> {
        let only_worker = !settings.runs(Role::Session) && !settings.runs(Role::Transcript);
        let self_contained =
            [Role::Session, Role::Transcript, Role::Worker].iter().all(|&r| settings.runs(r))
                && settings.internal_listen.is_none()
                && settings.advertise.is_none()
                && settings.workers.is_empty();
        for (name, secret) in
            [("cluster", &settings.cluster_secret), ("worker", &settings.worker_secret)]
        {
            ensure!(
                secret.as_ref().is_none_or(|secret| secret.expose().len() >= MIN_SECRET_CHARS),
                "the {name} secret is too short; use at least {MIN_SECRET_CHARS} characters"
            );
        }
        let tls = tls::mutual(settings)?;
        let are_shared = tls.is_some() || settings.cluster_secret.is_some();
        let cluster = match (&settings.cluster_secret, &settings.worker_secret) {
            (_, Some(worker)) if only_worker => {
                return Ok(Self { cluster: None, worker: worker.clone(), tls, are_shared });
            }
            (Some(cluster), _) => cluster.clone(),
            (None, None) if tls.is_some() => {
                Secret::try_from(NO_SECRET.to_owned()).map_err(anyhow::Error::msg)?
            }
            (None, _) if self_contained && tls.is_none() => Secret::generate()?,
            (None, _) => bail!(
                "roles in separate processes need a shared secret; give each the same \
                 AFTERWORD_CLUSTER_SECRET, such as the output of `openssl rand -hex 32`"
            ),
        };
        let worker = settings.worker_secret.clone().unwrap_or_else(|| worker_secret(&cluster));
        ensure!(
            !cluster.matches(worker.expose().as_bytes()),
            "the worker secret is the cluster secret, so a worker could write; give it another"
        );
        Ok(Self { worker, cluster: Some(cluster).filter(|_| !only_worker), tls, are_shared })
    }

    /// For the store and for other nodes.
    pub(super) fn cluster_dialer(&self) -> Result<Dialer> {
        Ok(self.dialer(self.cluster.as_ref().context("a worker has no cluster secret")?))
    }

    /// For a worker, and for a worker's reads.
    pub(crate) fn worker_dialer(&self) -> Dialer {
        self.dialer(&self.worker)
    }

    fn dialer(&self, secret: &Secret) -> Dialer {
        Dialer::new(secret.clone(), self.tls.as_ref().map(|tls| tls.client.clone()))
    }

    pub(super) fn server_tls(&self) -> Option<ServerTlsConfig> {
        self.tls.as_ref().map(|tls| tls.server.clone())
    }

    pub(super) fn layer(&self) -> AuthLayer {
        AuthLayer::new(self.clone())
    }
}

#[tonic::async_trait]
impl Gate for Credentials {
    async fn admit(&self, token: Option<&str>, path: &str) -> afterword_kit::Result<Extensions> {
        let holds = |secret: &Secret| token.is_some_and(|token| secret.matches(token.as_bytes()));
        let is_for_workers = || {
            afterword_transcript::is_worker_read(path)
                || path.split('/').nth(1) == Some(WORKER_SERVICE)
        };
        match (self.cluster.as_ref().is_some_and(holds), holds(&self.worker)) {
            (true, _) => Ok(Extensions::new()),
            (false, true) if is_for_workers() => Ok(Extensions::new()),
            (false, true) => {
                Err(Error::new(Reason::TokenScope, "a worker's secret may not make this call"))
            }
            (false, false) => Err(Error::new(
                Reason::TokenInvalid,
                "the secret is missing or wrong; this port is for Afterword's own services, which send the cluster secret",
            )),
        }
    }
}

pub fn worker_secret(cluster: &Secret) -> Secret {
    cluster.derive("afterword worker")
}
