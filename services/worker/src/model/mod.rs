//! Talking to models.
//!
//! A [`Request`] is in no dialect. `fit` makes of it what one model can take, a `dialect` writes that and reads
//! the reply, and the [`Requester`] deals with whatever fails.

mod aptitude;
mod attachments;
mod catalog;
mod deltas;
mod dialect;
mod failure;
mod fit;
mod latest;
mod options;
mod provider;
mod reply;
mod request;
mod requester;
mod slots;
mod stream;
mod survey;
mod usage;

use std::{sync::Arc, time::Duration};

use afterword_kit::Result;
use afterword_proto::v1;
use reqwest::{Method, RequestBuilder, Url, header};
use tokio::sync::OnceCell;

use self::{
    aptitude::Aptitude,
    dialect::Encoded,
    failure::{Failure, Fault},
    fit::Fitted,
    slots::Slots,
    stream::ReplyStream,
    survey::Loading,
};
pub use self::{
    catalog::Catalog,
    dialect::Dialect,
    options::{Key, ModelOptions, Prices, ReviewMode, SendReasoning, Served},
    provider::{Preset, Provider},
};
pub(crate) use self::{
    catalog::{Endpoints, Models},
    reply::Reply,
    request::{Definition, Request},
    requester::{Deltas, Failed, Requester},
    slots::Priority,
};
use crate::{conversation::BYTES_PER_TOKEN, http, owner::Owner};

#[derive(Clone)]
pub(crate) struct Model {
    name: String,
    pub(crate) options: ModelOptions,
    pub(crate) aptitude: Arc<Aptitude>,
    slots: Arc<Slots>,
    /// Built on first use, because loading the system's certificates would slow every start.
    http: Arc<OnceCell<reqwest::Client>>,
}

impl Model {
    fn new(name: String, options: ModelOptions, slots: Arc<Slots>) -> Self {
        Self { name, options, aptitude: Arc::default(), slots, http: Arc::default() }
    }

    /// One that shares its endpoint with nobody, for a check of the configuration.
    pub(crate) fn alone(name: &str, options: ModelOptions) -> Self {
        Self::new(name.to_owned(), options, Arc::new(Slots::new(None, false)))
    }

    /// Without the roles that a catalog gives it.
    pub(crate) fn description(&self) -> v1::Model {
        v1::Model {
            name: self.name.clone(),
            context_window: self.options.window(),
            provider: self.options.provider.preset().name.to_owned(),
            api: self.options.dialect.name().to_owned(),
            vision: self.options.vision,
            ..Default::default()
        }
    }

    /// Asks its endpoint about itself, and sends a request without attachments once.
    pub(crate) async fn probe(&mut self, request: &Request<'_>) -> Result<Reply> {
        self.options.served = self.survey(Loading::Wait).await.unwrap_or_default();
        let fitted = fit::fit(request, &self.options, fit::Omissions::default(), Vec::new());
        let reply = self.exchange(&fitted, Priority::Live, None).await;
        reply.map_err(|failure| failure.to_error(&self.name, &self.options))
    }

    /// The names of all models at its endpoint, the newest first if it tells their age.
    pub(crate) async fn neighbours(&self, patience: Duration) -> Result<Vec<String>> {
        let listing = self.listing(patience).await;
        let mut entries = listing.map_err(|failure| failure.to_error(&self.name, &self.options))?;
        entries.sort_by_key(|entry| std::cmp::Reverse(entry["created"].as_u64()));
        Ok(entries.iter().filter_map(|entry| Some(entry["id"].as_str()?.to_owned())).collect())
    }

    /// One request and its reply, whose deltas go to the `audience`.
    async fn exchange(
        &self,
        request: &Fitted<'_>,
        priority: Priority,
        audience: Option<&Owner>,
    ) -> Result<Reply, Failure> {
        let ModelOptions { dialect, idle_timeout, .. } = self.options;
        let encoded = dialect.encode(&self.options, request);
        let Encoded { body, assembler } =
            encoded.map_err(|error| Failure::malformed(error.to_string()))?;
        let start = async {
            let call = self.call(Method::POST, self.options.url_of(dialect.path())).await?;
            let mut stream = ReplyStream::open(call.body(body), assembler, idle_timeout).await?;
            Ok::<_, Failure>((stream.next().await?, stream))
        };
        let (first, mut stream) = self.slots.until_heard(priority, start).await?;
        let mut shown = false;
        let outcome = match audience {
            Some(owner) => deltas::forward(first, &mut stream, owner, &mut shown).await,
            None => stream.skip_to_end().await,
        };
        outcome.and_then(|()| stream.finish()).map_err(|failure| failure.after(shown))
    }

    /// `url` has to be at the model's own origin, since the key goes along.
    async fn call(&self, method: Method, url: Url) -> Result<RequestBuilder, Failure> {
        let ModelOptions { dialect, key, connect_timeout, .. } = &self.options;
        if let Key::Missing(why) = key {
            return Err(Failure::new(Fault::Auth, why));
        }
        let client = self.http.get_or_try_init(|| async { http::client(&url, *connect_timeout) });
        let call = client.await.map_err(Failure::unreachable)?.request(method, url);
        Ok(dialect.introduce(call.header(header::CONTENT_TYPE, "application/json"), key.secret()))
    }
}
