//! The server's settings. `docs/configuration.md` describes each.

mod mcp;
mod models;
mod profiles;
mod recall;
mod sources;
mod tables;

use std::{
    collections::BTreeMap,
    net::SocketAddr,
    num::NonZero,
    path::{Path, PathBuf},
    time::Duration,
};

use afterword_kit::Secret;
use afterword_transcript::Location;
use afterword_worker::{Provider, ReviewMode};
use anyhow::{Result, ensure};
use serde::{Deserialize, Deserializer, de::IntoDeserializer};
use url::Url;

use self::tables::{ClusterTls, Learning, Limits, Retention, Timeouts, Tls};
pub(crate) use self::{models::provider_at, sources::file_text};
pub use self::{
    models::provider_by_name,
    sources::{data_dir, differences, file_path, load, model_variables},
};
use crate::data_dir::DataDir;

pub(crate) const MIN_SECRET_CHARS: usize = 16;
const DAY: Duration = Duration::from_secs(86_400);

#[derive(Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Role {
    Session,
    Transcript,
    Worker,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Settings {
    #[serde(deserialize_with = "list")]
    role: Vec<Role>,
    pub(crate) listen: Option<SocketAddr>,
    pub(crate) internal_listen: Option<SocketAddr>,
    /// Read before the rest, by [`data_dir`].
    #[serde(rename = "data_dir")]
    _data_dir: Option<PathBuf>,
    pub database_url: Option<String>,
    pub(crate) log: Option<String>,
    pub(crate) log_format: LogFormat,
    pub metrics_listen: Option<SocketAddr>,
    pub(crate) otlp_endpoint: Option<Url>,

    pub(crate) no_auth: bool,
    pub(crate) bootstrap_token: Option<Secret>,
    pub(crate) tls: Option<Tls>,
    #[serde(deserialize_with = "list")]
    pub(crate) web_origins: Vec<String>,
    #[serde(deserialize_with = "list")]
    pub(crate) web_hosts: Vec<String>,
    pub(crate) http: Option<bool>,

    #[serde(deserialize_with = "list")]
    pub store: Vec<String>,
    #[serde(deserialize_with = "list")]
    pub(crate) workers: Vec<String>,
    pub cluster_secret: Option<Secret>,
    pub worker_secret: Option<Secret>,
    pub(crate) node_name: Option<String>,
    pub(crate) advertise: Option<String>,
    pub(crate) cluster_tls: Option<ClusterTls>,

    model: Option<String>,
    model_url: Option<Url>,
    model_key: Option<Secret>,
    model_api: Option<models::Api>,
    provider: Option<Provider>,
    review_mode: Option<ReviewMode>,
    review_model: Option<String>,
    max_concurrent: Option<NonZero<u32>>,
    context_window: Option<NonZero<u32>>,
    models: BTreeMap<String, models::Entry>,
    moa: models::Moa,
    profiles: BTreeMap<String, profiles::Profile>,
    pub(crate) auto_title: Option<bool>,

    pub(crate) learning: Learning,
    recall: recall::Recall,
    pub(crate) limits: Limits,
    pub(crate) timeouts: Timeouts,
    pub(crate) retention: Retention,

    /// That of the settings file, which relative paths start from.
    #[serde(skip)]
    directory: PathBuf,
    #[serde(skip)]
    data_directory: PathBuf,
    /// The settings file, if it is not the data directory's.
    #[serde(skip)]
    file: Option<PathBuf>,
}

#[derive(Clone, Copy, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum LogFormat {
    #[default]
    Text,
    Json,
}

impl Settings {
    pub fn runs(&self, role: Role) -> bool {
        self.role.is_empty() || self.role.contains(&role)
    }

    pub fn store_options(&self, data_dir: &DataDir) -> (Location, afterword_transcript::Retention) {
        let Retention { events, receipts, .. } = self.retention;
        let files = || Location::Sqlite(data_dir.path().to_owned());
        (
            self.database_url.clone().map_or_else(files, Location::Postgres),
            afterword_transcript::Retention { events, receipts },
        )
    }

    /// These models and limits in a server of their own, on which nothing else that is set here has a bearing.
    pub fn for_scratch_server(self) -> Self {
        let Self {
            model,
            model_url,
            model_key,
            model_api,
            provider,
            review_mode,
            review_model,
            max_concurrent,
            context_window,
            models,
            limits,
            recall,
            directory,
            learning,
            ..
        } = self;
        let listen = Some(SocketAddr::from((std::net::Ipv4Addr::LOCALHOST, 0)));
        Self {
            learning: Learning {
                second_opinion: learning.second_opinion,
                curate_after_changes: 0,
                ..Learning::default()
            },
            listen,
            model,
            model_url,
            model_key,
            model_api,
            provider,
            review_mode,
            review_model,
            max_concurrent,
            context_window,
            models,
            limits,
            recall,
            directory,
            ..Self::default()
        }
    }

    /// Refuses what could not work, and what would be silently ignored or unsafe.
    pub fn check(&self) -> Result<()> {
        let [session, transcript, worker] =
            [Role::Session, Role::Transcript, Role::Worker].map(|r| self.runs(r));
        ensure!(
            !self.no_auth || self.listen.is_none_or(|address| address.ip().is_loopback()),
            "--no-auth would open every conversation to the network; listen on 127.0.0.1, or use the token"
        );
        ensure!(
            transcript || !self.store.is_empty(),
            "this process does not run the transcript role; say where that is, with --store HOST:PORT"
        );
        ensure!(
            !session || worker || !self.workers.is_empty(),
            "this process does not run the worker role; say where that is, with --workers HOST:PORT"
        );
        ensure!(
            session || self.internal_listen.is_none(),
            "`internal_listen` is for a process with the session role; use `listen`"
        );
        ensure!(
            !self.no_auth || self.web_origins.is_empty(),
            "`web_origins` needs the token, and cannot go with --no-auth"
        );
        ensure!(
            self.bootstrap_token
                .as_ref()
                .is_none_or(|token| token.expose().len() >= MIN_SECRET_CHARS),
            "`bootstrap_token` is too short; use at least {MIN_SECRET_CHARS} characters"
        );
        self.check_database_url()?;
        if transcript {
            self.embedder()?;
        }
        ensure!(
            (1..=3600).contains(&self.timeouts.lease.as_secs()),
            "`timeouts.lease_secs` must be from 1 to 3600"
        );
        ensure!(
            session || self.tls.is_none(),
            "`tls` is for the public port, which the session role has; use `cluster_tls`"
        );
        ensure!(
            session || self.advertise.is_none(),
            "`advertise` is for a process with the session role"
        );
        let addresses = self.workers.iter().map(|address| ("workers", address));
        let named = self.store.iter().map(|address| ("store", address));
        for (setting, address) in
            addresses.chain(named).chain(self.advertise.iter().map(|a| ("advertise", a)))
        {
            ensure!(
                is_address(address),
                "`{setting}`: `{address}` is not an address; give HOST:PORT"
            );
        }
        self.limits.check()
    }

    pub fn check_database_url(&self) -> Result<()> {
        let is_postgres =
            |url: &str| url.starts_with("postgres://") || url.starts_with("postgresql://");
        ensure!(
            self.database_url.as_deref().is_none_or(is_postgres),
            "`database_url` must begin with postgres://; leave it out to use SQLite in the data directory"
        );
        Ok(())
    }

    /// A relative path is meant from the settings file.
    pub(crate) fn path(&self, written: &Path) -> PathBuf {
        self.directory.join(written)
    }
}

fn is_address(text: &str) -> bool {
    let has_port = text.rsplit_once(':').is_some_and(|(_, port)| port.parse::<u16>().is_ok());
    has_port && !text.contains(['/', '@']) && Url::parse(&format!("http://{text}")).is_ok()
}

/// A TOML array, or one string with commas as a variable has to be.
fn list<'de, D: Deserializer<'de>, T: Deserialize<'de>>(
    deserializer: D,
) -> Result<Vec<T>, D::Error> {
    #[derive(Deserialize)]
    #[serde(untagged, expecting = "expected a list of strings, or one string with commas")]
    enum Written {
        List(Vec<String>),
        Joined(String),
    }
    let items = match Written::deserialize(deserializer)? {
        Written::List(items) => items,
        Written::Joined(text) => text.split(',').map(|item| item.trim().to_owned()).collect(),
    };
    items.into_iter().map(|item| T::deserialize(item.into_deserializer())).collect()
}

/// Seconds, which cannot be none at all.
#[derive(Clone, Copy)]
struct Timeout(Duration);

impl<'de> Deserialize<'de> for Timeout {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let timeout = Some(seconds(deserializer)?).filter(|timeout| !timeout.is_zero());
        timeout.map(Self).ok_or_else(|| serde::de::Error::custom("must be more than 0"))
    }
}

fn seconds<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Duration, D::Error> {
    duration(deserializer, Duration::from_secs(1))
}

fn days<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Duration, D::Error> {
    duration(deserializer, DAY)
}

fn duration<'de, D: Deserializer<'de>>(
    deserializer: D,
    unit: Duration,
) -> Result<Duration, D::Error> {
    let duration =
        Duration::try_from_secs_f64(f64::deserialize(deserializer)? * unit.as_secs_f64()).ok();
    let duration = duration.filter(|duration| *duration <= 36_500 * DAY);
    duration.ok_or_else(|| serde::de::Error::custom("must be from 0 to a hundred years"))
}
