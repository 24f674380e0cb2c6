//! One request to a model, with its retries.

mod catalog;
mod failure;
mod openai;
mod slots;

use std::{sync::Arc, time::Duration};

use afterword_kit::{Error, Reason, Result};
use afterword_proto::{
    internal::v1::{NewMessage, Retrying, attempt_response::Item},
    v1,
};
use backon::{BackoffBuilder, ExponentialBuilder};
use tokio::sync::OnceCell;
use url::{Host, Url};

pub use self::catalog::{Catalog, ModelOptions, ReviewMode};
pub(crate) use self::{catalog::Models, slots::Priority};
use self::{
    failure::{Failure, Retry},
    slots::Slots,
};
use crate::{conversation::Entry, knowledge::View, owner::Owner};

/// Cautious, since code and most scripts other than Latin take more tokens than English does.
const BYTES_PER_TOKEN: usize = 3;
/// What a chat template adds to each message.
pub(crate) const BYTES_PER_ENTRY: usize = 8 * BYTES_PER_TOKEN;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
/// A local model on a CPU can read a prompt for minutes before it says anything.
const SILENCE_TIMEOUT: Duration = Duration::from_secs(600);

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
    /// Read and written for this reply: as the provider counted them, or else by estimate.
    pub(crate) fn tokens(&self, request: &Request<'_>) -> u64 {
        match self.usage.input_tokens.saturating_add(self.usage.output_tokens) {
            0 => {
                ((request.len() + prost::Message::encoded_len(&self.message)) / BYTES_PER_TOKEN)
                    as u64
            }
            counted => counted,
        }
    }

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
    slots: Arc<Slots>,
    /// Built on first use, because loading the system's certificates would slow every start.
    http: OnceCell<reqwest::Client>,
}

impl Model {
    /// What its prompt needs of the knowledge at a snapshot.
    pub(crate) fn view_at(&self, snapshot: u64) -> View {
        View { snapshot: Some(snapshot), with_bodies: !self.options.tools }
    }

    /// Streams one reply, and reports its usage. Once text has been shown, a failure is not retried.
    pub(crate) async fn complete(
        &self,
        request: &Request<'_>,
        owner: &Owner,
        deltas: Deltas,
        priority: Priority,
    ) -> Result<Reply, Failed> {
        let mut backoff = ExponentialBuilder::new()
            .with_min_delay(Duration::from_millis(250))
            .with_max_times(self.options.retries as usize)
            .with_jitter()
            .build();
        loop {
            let once = || self.try_once(request, owner, deltas, priority);
            let failure = match self.slots.run(priority, once).await {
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
        priority: Priority,
    ) -> Result<Reply, Failure> {
        let http = self.http.get_or_try_init(|| async { http_client(&self.options.url) }).await?;
        let start = async {
            let mut stream = openai::send(http, &self.options, request).await?;
            Ok::<_, Failure>((stream.next().await?, stream))
        };
        let (mut next, mut stream) = self.slots.until_heard(priority, start).await?;
        let mut shown = false;
        let never_if_shown = |shown, failure| {
            if shown { Failure { retry: Retry::Never, ..failure } } else { failure }
        };
        while let Some(items) = next {
            for item in items.into_iter().filter(|_| deltas == Deltas::Forward) {
                shown = true;
                // If the owner is gone, the attempt is being cancelled anyway.
                let _ = owner.send(item).await;
            }
            next = stream.next().await.map_err(|failure| never_if_shown(shown, failure))?;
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
    if is_local(url) {
        builder = builder.no_proxy();
    }
    builder.build().map_err(|error| Failure::unreachable(&error))
}

fn is_local(url: &Url) -> bool {
    match url.host() {
        Some(Host::Ipv4(address)) => address.is_loopback(),
        Some(Host::Ipv6(address)) => address.is_loopback(),
        host => host == Some(Host::Domain("localhost")),
    }
}
