//! The secrets between services. The worker's follows from the cluster's, and cannot write.

use afterword_kit::{
    Secret,
    layers::{AuthLayer, Grant},
};
use afterword_proto::internal::v1::review_worker_service_server::SERVICE_NAME as WORKER_SERVICE;
use anyhow::{Result, bail, ensure};

use crate::settings::{Role, Settings};

const MIN_SECRET_CHARS: usize = 16;

pub(super) struct Credentials {
    /// `None` in a process that is only a worker.
    pub(super) cluster: Option<Secret>,
    pub(super) worker: Secret,
}

impl Credentials {
    pub(super) fn from_settings(settings: &Settings) -> Result<Self> {
        let only_worker = !settings.runs(Role::Session) && !settings.runs(Role::Transcript);
        let self_contained =
            [Role::Session, Role::Transcript, Role::Worker].iter().all(|&r| settings.runs(r))
                && settings.internal_listen.is_none()
                && settings.workers.is_empty();
        let cluster = match (&settings.cluster_secret, &settings.worker_secret) {
            (_, Some(worker)) if only_worker => {
                return Ok(Self { cluster: None, worker: worker.clone() });
            }
            (Some(cluster), _) => cluster.clone(),
            (None, _) if self_contained => Secret::generate()?,
            (None, _) => bail!(
                "roles in separate processes need a shared secret; give each the same \
                 AFTERWORD_CLUSTER_SECRET, such as the output of `openssl rand -hex 32`"
            ),
        };
        ensure!(
            cluster.expose().len() >= MIN_SECRET_CHARS,
            "the cluster secret is too short; use at least {MIN_SECRET_CHARS} characters"
        );
        Ok(Self {
            worker: worker_secret(&cluster),
            cluster: Some(cluster).filter(|_| !only_worker),
        })
    }

    /// Guards the store's and the worker's services.
    pub(super) fn layer(&self) -> AuthLayer {
        let for_workers = |path: &str| {
            afterword_transcript::is_worker_read(path)
                || path.split('/').nth(1) == Some(WORKER_SERVICE)
        };
        let mut grants = vec![Grant { secret: self.worker.clone(), allows: for_workers }];
        grants.extend(self.cluster.clone().map(|secret| Grant { secret, allows: |_| true }));
        AuthLayer::new(
            grants,
            "this port is for Afterword's own services, which send the cluster secret",
        )
    }
}

pub(crate) fn worker_secret(cluster: &Secret) -> Secret {
    cluster.derive("afterword worker")
}
