//! The configured models, and one request to one of them, with its retries.

mod failure;
mod openai;

use std::{collections::BTreeMap, time::Duration};

use afterword_kit::{Error, Reason, Result, Secret};
use afterword_proto::{
    internal::v1::{NewMessage, Retrying, attempt_response::Item},
    v1,
};
use backon::{BackoffBuilder, ExponentialBuilder};
use serde::Deserialize;
use tokio::sync::OnceCell;
use url::{Host, Url};

use self::failure::{Failure, Retry};
use crate::{conversation::Entry, owner::Owner};

/// Cautious, since code and most scripts other than Latin take more tokens than English does.
const BYTES_PER_TOKEN: usize = 3;
/// What a chat template adds to each message.
pub(crate) const BYTES_PER_ENTRY: usize = 8 * BYTES_PER_TOKEN;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
/// A local model on a CPU can read a prompt for minutes before it says anything.
const SILENCE_TIMEOUT: Duration = Duration::from_secs(600);

#[derive(Clone, Debug)]
pub struct ModelOptions {
    /// An OpenAI-compatible base, such as `http://127.0.0.1:8080/v1`.
    pub url: Url,
    /// The provider's name for the model.
    pub id: String,
    /// Sent to `url`, and nowhere else.
    pub key: Option<Secret>,
    /// In tokens.
    pub context_window: u32,
    pub review_mode: ReviewMode,
    /// Whether the model can be offered tools.
    pub tools: bool,
    /// How often a request that failed in passing is sent again.
    pub retries: u32,
}

impl ModelOptions {
    /// About how much text the model's window holds.
    pub(crate) fn window_bytes(&self) -> usize {
        (self.context_window as usize).saturating_mul(BYTES_PER_TOKEN)
    }

    /// A request longer than this leaves too little room for the reply.
    pub(crate) fn nearly_full_bytes(&self) -> usize {
        self.window_bytes() / 5 * 4
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum ReviewMode {
    /// The model reads the conversation and calls the `memory` tool.
    #[default]
    Tools,
    /// The model answers small questions in JSON.
    Structured,
}

/// The configured models. Each name elsewhere in it must be a key of `models`.
#[derive(Default)]
pub struct Catalog {
    pub models: BTreeMap<String, ModelOptions>,
    pub default: Option<String>,
    pub moa_references: Vec<String>,
    /// `None` leaves the answer to the session's own model.
    pub moa_aggregator: Option<String>,
}

pub(crate) struct Models {
    models: BTreeMap<String, Model>,
    /// Without its models.
    roles: Catalog,
}

impl Models {
    pub(crate) fn new(mut catalog: Catalog) -> Self {
        let model = |(name, options): (String, _)| {
            (name.clone(), Model { name, options, http: OnceCell::new() })
        };
        Self {
            models: std::mem::take(&mut catalog.models).into_iter().map(model).collect(),
            roles: catalog,
        }
    }

    pub(crate) fn moa_references(&self) -> impl Iterator<Item = &Model> {
        self.roles.moa_references.iter().filter_map(|name| self.models.get(name))
    }

    pub(crate) fn moa_aggregator(&self) -> Option<&Model> {
        self.models.get(self.roles.moa_aggregator.as_ref()?)
    }

    pub(crate) fn get(&self, name: &str) -> Result<&Model> {
        self.models.get(name).ok_or_else(|| {
            let message = format!("the worker has no model `{name}`; add it to its configuration");
            Error::new(Reason::ModelNotConfigured, message)
        })
    }

    pub(crate) fn list(&self) -> Vec<v1::Model> {
        let describe = |model: &Model| v1::Model {
            name: model.name.clone(),
            context_window: model.options.context_window,
            is_default: self.roles.default.as_ref() == Some(&model.name),
            is_moa_reference: self.roles.moa_references.contains(&model.name),
            is_moa_aggregator: self.roles.moa_aggregator.as_ref() == Some(&model.name),
        };
        self.models.values().map(describe).collect()
    }
}

/// What to ask, in no provider's dialect.
pub(crate) struct Request<'a> {
    pub(crate) system: &'a str,
    pub(crate) entries: Vec<Entry<'a>>,
    /// Each a JSON object with `name`, `description` and `parameters`.
    pub(crate) tools: Vec<&'a str>,
    /// A JSON schema that the answer must follow. It also asks for a short answer, without sampling.
    pub(crate) schema: Option<&'a str>,
}

impl<'a> Request<'a> {
    /// One question, outside any conversation.
    pub(crate) fn plain(system: &'a str, prompt: String) -> Self {
        Self { system, entries: vec![Entry::User(prompt.into())], tools: Vec::new(), schema: None }
    }

    /// About how many bytes of the model's window this takes.
    pub(crate) fn len(&self) -> usize {
        let entries = self.entries.iter().map(|entry| entry.len() + BYTES_PER_ENTRY);
        self.system.len() + entries.chain(self.tools.iter().map(|tool| tool.len())).sum::<usize>()
    }
}

/// A model's answer to one request.
#[derive(Debug, PartialEq)]
pub(crate) struct Reply {
    pub(crate) message: NewMessage,
    usage: v1::Usage,
    /// Why the model was stopped before it was done, if it was.
    stopped_early: Option<&'static str>,
    refused: bool,
}

impl Reply {
    /// A reply that was stopped must not pass for a whole one.
    pub(crate) fn require_finished(&self) -> Result<()> {
        self.stopped_early.map_or(Ok(()), |why| Err(unfinished(why)))
    }

    /// For work whose result nobody reads as it comes, where a refusal is no result either.
    pub(crate) fn require_whole(&self) -> Result<()> {
        if self.refused { Err(unfinished("it refused")) } else { self.require_finished() }
    }
}

fn unfinished(why: &str) -> Error {
    let message = format!("the model did not finish: {why}; try again, or use another model");
    Error::new(Reason::ModelRejected, message)
}

/// A request that failed for good.
pub(crate) struct Failed {
    error: Error,
    /// It did not fit the model's window, and no text of it was shown.
    pub(crate) overflowed: bool,
}

impl From<Error> for Failed {
    fn from(error: Error) -> Self {
        Self { error, overflowed: false }
    }
}

impl From<Failed> for Error {
    fn from(failed: Failed) -> Self {
        failed.error
    }
}

/// Whether anyone is shown the text as it streams.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Deltas {
    Forward,
    Drop,
}

pub(crate) struct Model {
    name: String,
    pub(crate) options: ModelOptions,
    /// Built on first use, because loading the system's certificates would slow every start.
    http: OnceCell<reqwest::Client>,
}

impl Model {
    /// Streams one reply, and reports its usage. Once text has been shown, a failure is not retried.
    pub(crate) async fn complete(
        &self,
        request: &Request<'_>,
        owner: &Owner,
        deltas: Deltas,
    ) -> Result<Reply, Failed> {
        let mut backoff = ExponentialBuilder::new()
            .with_min_delay(Duration::from_millis(250))
            .with_max_times(self.options.retries as usize)
            .with_jitter()
            .build();
        loop {
            let failure = match self.try_once(request, owner, deltas).await {
                Ok(reply) => {
                    owner.send(Item::Usage(reply.usage)).await?;
                    return Ok(reply);
                }
                Err(failure) => failure,
            };
            let error = failure.to_error(&self.name, &self.options);
            let wait = match (failure.retry, backoff.next()) {
                (Retry::Shorter, _) => return Err(Failed { error, overflowed: true }),
                (Retry::Never, _) | (_, None) => return Err(error.into()),
                (Retry::Soon, Some(wait)) => wait,
                (Retry::After(asked), Some(wait)) => asked.max(wait),
            };
            let wait_ms = u32::try_from(wait.as_millis()).unwrap_or(u32::MAX);
            owner.send(Item::Retrying(Retrying { wait_ms, cause: Some(error.into()) })).await?;
            tokio::time::sleep(wait).await;
        }
    }

    async fn try_once(
        &self,
        request: &Request<'_>,
        owner: &Owner,
        deltas: Deltas,
    ) -> Result<Reply, Failure> {
        let http = self.http.get_or_try_init(|| async { http_client(&self.options.url) }).await?;
        let mut stream = openai::send(http, &self.options, request).await?;
        let mut shown = false;
        let never_if_shown = |shown, failure| {
            if shown { Failure { retry: Retry::Never, ..failure } } else { failure }
        };
        while let Some(items) = stream.next().await.map_err(|f| never_if_shown(shown, f))? {
            for item in items.into_iter().filter(|_| deltas == Deltas::Forward) {
                shown = true;
                // If the owner is gone, the attempt is being cancelled anyway.
                let _ = owner.send(item).await;
            }
        }
        stream.finish().map_err(|failure| never_if_shown(shown, failure))
    }
}

fn http_client(url: &Url) -> Result<reqwest::Client, Failure> {
    let mut builder = reqwest::Client::builder()
        .user_agent(concat!("afterword/", env!("CARGO_PKG_VERSION")))
        // A redirect would take the conversation to a URL that nobody configured.
        .redirect(reqwest::redirect::Policy::none())
        .connect_timeout(CONNECT_TIMEOUT)
        .read_timeout(SILENCE_TIMEOUT);
    if url.scheme() == "http" {
        builder = builder.tls_certs_only([]);
    }
    let local = match url.host() {
        Some(Host::Ipv4(address)) => address.is_loopback(),
        Some(Host::Ipv6(address)) => address.is_loopback(),
        host => host == Some(Host::Domain("localhost")),
    };
    if local {
        builder = builder.no_proxy();
    }
    builder.build().map_err(|error| Failure::unreachable(&error))
}
