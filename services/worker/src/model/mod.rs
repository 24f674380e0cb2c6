//! Talking to models.
//!
//! A [`Request`] is in no dialect. `fit` makes of it what one model can take, `openai` or `anthropic` writes
//! that and reads the reply, and the [`Requester`] deals with whatever fails.

mod anthropic;
mod attachments;
mod catalog;
mod deltas;
mod failure;
mod fit;
mod openai;
mod options;
mod provider;
mod reply;
mod request;
mod requester;
mod slots;
mod stream;

use std::sync::Arc;

use afterword_kit::Result;
use bytes::Bytes;
use reqwest::header::{self, HeaderValue};
use tokio::sync::OnceCell;

pub use self::{
    catalog::Catalog,
    options::{ModelOptions, Prices, ReviewMode, SendReasoning},
    provider::{Preset, Provider},
};
pub(crate) use self::{
    catalog::{Endpoints, Models},
    reply::Reply,
    request::{BYTES_PER_ENTRY, Definition, Request},
    requester::{Deltas, Failed, Requester},
    slots::Priority,
};
use self::{
    failure::Failure,
    fit::Fitted,
    request::BYTES_PER_TOKEN,
    slots::Slots,
    stream::{Assembler, ReplyStream},
};
use crate::{http, knowledge::View, owner::Owner};

pub(crate) struct Model {
    name: String,
    pub(crate) options: ModelOptions,
    slots: Arc<Slots>,
    /// Built on first use, because loading the system's certificates would slow every start.
    http: OnceCell<reqwest::Client>,
}

/// A request in its model's dialect.
struct Encoded {
    body: Bytes,
    /// What reasoning in the reply will be bound to, if the dialect binds it.
    prefix: Vec<u8>,
}

impl Model {
    fn new(name: String, options: ModelOptions, slots: Arc<Slots>) -> Self {
        Self { name, options, slots, http: OnceCell::new() }
    }

    /// What its prompt needs of the knowledge at a snapshot.
    pub(crate) fn view_at(&self, snapshot: u64) -> View {
        View { snapshot: Some(snapshot), with_bodies: !self.options.tools }
    }

    /// Sends a request without attachments once, for a check of the configuration.
    pub(crate) async fn probe(
        name: &str,
        options: ModelOptions,
        request: &Request<'_>,
    ) -> Result<Reply> {
        let model = Self::new(name.to_owned(), options, Arc::new(Slots::new(None, false)));
        let fitted = fit::fit(request, &model.options, fit::Omissions::default(), Vec::new());
        let reply = async { model.exchange(&model.encode(&fitted)?, Priority::Live, None).await };
        reply.await.map_err(|failure| failure.to_error(name, &model.options))
    }

    fn encode(&self, request: &Fitted<'_>) -> Result<Encoded, Failure> {
        let encoded = match self.options.provider {
            Provider::Anthropic => anthropic::encode(&self.options, request),
            _ => openai::encode(&self.options, request),
        };
        encoded.map_err(|error| Failure::malformed(error.to_string()))
    }

    /// One request and its reply, whose deltas go to the `audience`.
    async fn exchange(
        &self,
        request: &Encoded,
        priority: Priority,
        audience: Option<&Owner>,
    ) -> Result<Reply, Failure> {
        let start = async {
            let mut stream = self.send(request).await?;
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

    async fn send(&self, request: &Encoded) -> Result<ReplyStream, Failure> {
        let ModelOptions { provider, url: base, key, connect_timeout, idle_timeout, .. } =
            &self.options;
        let client = self.http.get_or_try_init(|| async { http::client(base, *connect_timeout) });
        let client = client.await.map_err(Failure::unreachable)?;
        let post = |path| {
            let mut url = base.clone();
            url.set_path(&format!("{}/{path}", base.path().trim_end_matches('/')));
            client
                .post(url)
                .header(header::CONTENT_TYPE, "application/json")
                .body(request.body.clone())
        };
        let source = self.options.source();
        let (call, assembler): (_, Box<dyn Assembler>) = if *provider == Provider::Anthropic {
            let mut call = post("messages").header("anthropic-version", anthropic::VERSION);
            if let Some(Ok(mut key)) = key.as_ref().map(|key| HeaderValue::from_str(key.expose())) {
                key.set_sensitive(true);
                call = call.header("x-api-key", key);
            }
            (call, Box::new(anthropic::Events::new(source, request.prefix.clone())))
        } else {
            let call = key
                .iter()
                .fold(post("chat/completions"), |call, key| call.bearer_auth(key.expose()));
            (call, Box::new(openai::Chunks::new(source)))
        };
        ReplyStream::open(call, assembler, *idle_timeout).await
    }
}
