//! One attempt's requests to models, and what is done when one fails: wait and send it again, leave out
//! what the provider refused, or ask the fallback. Once any text has been shown, none of these is tried.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex},
    time::Duration,
};

use afterword_kit::{Error, Locked, Reason, Result, StoreClient, trace::Cause};
use afterword_proto::{
    internal::v1::{Retrying, attempt_response::Item},
    v1::WarningKind,
};
use backon::{BackoffBuilder, ExponentialBuilder};

use super::{
    Model, Models, Priority, Reply, Request,
    attachments::{self, Choice},
    dialect::sampling,
    failure::{Failure, Fault},
    fit::{self, Omissions, Piece},
};
use crate::{history::SessionKey, owner::Owner};

const BACKOFF: ExponentialBuilder = ExponentialBuilder::new()
    .with_min_delay(Duration::from_millis(250))
    .with_max_delay(Duration::from_secs(30))
    .with_jitter();

/// Hardly any text has more bytes to a token than this, so a lower count means that some went unread.
const MOST_BYTES_PER_TOKEN: u64 = 7;
/// No server cuts a request to less.
const SMALLEST_WINDOW: u64 = 1024;

/// A request that failed for good.
pub(crate) struct Failed {
    error: Error,
    /// It did not fit the model's window, and no text of it was shown.
    pub(crate) overflowed: bool,
    is_outage: bool,
}

impl Failed {
    /// The provider will not take such a request.
    pub(crate) fn is_rejection(&self) -> bool {
        self.error.reason == Reason::ModelRejected
    }
}

impl From<Error> for Failed {
    fn from(error: Error) -> Self {
        Self { error, overflowed: false, is_outage: false }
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

pub(crate) struct Requester<'a> {
    models: &'a Models,
    store: &'a StoreClient,
    session: &'a SessionKey,
    owner: &'a Owner,
    priority: Priority,
    /// By model.
    findings: Mutex<HashMap<String, Findings>>,
    /// What is sent of each text file, which may be far less than reading it takes. By hash, name and room.
    files: Mutex<HashMap<(String, String, usize), Piece<'static>>>,
}

/// What this attempt has found out about a model, so that its later steps do not fail in the same way.
#[derive(Clone, Copy, Default)]
struct Findings {
    is_down: bool,
    omit: Omissions,
}

impl<'a> Requester<'a> {
    pub(crate) fn new(
        models: &'a Models,
        store: &'a StoreClient,
        session: &'a SessionKey,
        owner: &'a Owner,
        priority: Priority,
    ) -> Self {
        Self {
            models,
            store,
            session,
            owner,
            priority,
            findings: Mutex::default(),
            files: Mutex::default(),
        }
    }

    /// Streams one reply, and reports its usage.
    pub(crate) async fn complete(
        &self,
        model: &Model,
        request: &Request<'_>,
        deltas: Deltas,
    ) -> Result<Reply, Failed> {
        let outage = match self.findings(model, |found| found.is_down) {
            true => None,
            false => match self.ask(model, request, deltas).await {
                Err(failed) if failed.is_outage => Some(failed),
                outcome => return outcome,
            },
        };
        let Some(stand_in) = &self.fallback(model, request).await else {
            return match outage {
                Some(failed) => Err(failed),
                None => self.ask(model, request, deltas).await,
            };
        };
        if let Some(Failed { error, .. }) = outage {
            let fallback = &stand_in.name;
            self.findings(model, |found| found.is_down = true);
            self.owner
                .warn(
                    WarningKind::Fallback,
                    format!("`{fallback}` was asked instead, because {error}"),
                )
                .await?;
            let retrying = Retrying {
                wait_ms: 0,
                cause: Some(error.into()),
                fallback_model: fallback.clone(),
            };
            self.owner.send(Item::Retrying(retrying)).await?;
        }
        // An outage is no reason to compact a session for good.
        self.ask(stand_in, request, deltas)
            .await
            .map_err(|failed| Failed { overflowed: false, ..failed })
    }

    /// None that has no room for the request; and for a review none without tools, which would seem to find nothing.
    async fn fallback(&self, model: &Model, request: &Request<'_>) -> Option<Arc<Model>> {
        let fallback = self.models.get(model.options.fallback.as_ref()?).await.ok()?;
        let (options, needs_tools) =
            (&fallback.options, self.priority == Priority::Review && !request.tools.is_empty());
        (request.len(options) <= options.window_bytes() && (options.tools || !needs_tools))
            .then_some(fallback)
    }

    async fn ask(
        &self,
        model: &Model,
        request: &Request<'_>,
        deltas: Deltas,
    ) -> Result<Reply, Failed> {
        if let Some(setting) =
            request.sampling.and_then(|asked| sampling::lacking(model.options.dialect, asked))
        {
            let message =
                format!("the API of model `{}` has no `{setting}`; leave that out", model.name);
            return Err(Error::new(Reason::ModelRejected, message).into());
        }
        let audience = Some(self.owner).filter(|_| deltas == Deltas::Forward);
        let mut backoff = BACKOFF.with_max_times(model.options.retries as usize).build();
        let mut concessions = Vec::new();
        loop {
            let omit = self.findings(model, |found| found.omit);
            let attached = self.attach(model, request, omit).await?;
            let has_images = attached.iter().any(Piece::is_image);
            let fitted = fit::fit(request, &model.options, omit, attached);
            let once = || observed(model, model.exchange(&fitted, self.priority, audience));
            let failure = match model.slots.run(&self.session.0, self.priority, once).await {
                Ok(reply)
                    if reply.thought_too_long()
                        && fitted.has_short_limit(&model.options)
                        && !omit.short_limit =>
                {
                    self.report(model, request, reply, Vec::new()).await?;
                    self.findings(model, |found| found.omit.short_limit = true);
                    continue;
                }
                Ok(reply) => return Ok(self.report(model, request, reply, concessions).await?),
                Err(failure) => failure,
            };

            let failed = failed(model, &failure);
            let less = match failure.fault {
                _ if failure.shown => None,
                // One bad image must not keep every later one from the model.
                Fault::Images if has_images && !omit.earlier_images => Some((
                    Omissions { earlier_images: true, ..omit },
                    WarningKind::AttachmentWithheld,
                    "earlier images",
                )),
                Fault::Images if has_images => Some((
                    Omissions { all_images: true, ..omit },
                    WarningKind::AttachmentWithheld,
                    "images",
                )),
                Fault::Reasoning if fitted.has_reasoning() => Some((
                    Omissions { reasoning: true, ..omit },
                    WarningKind::ReasoningWithheld,
                    "reasoning",
                )),
                Fault::Tools if fitted.tools.len() > request.built_in_tools().len() => Some((
                    Omissions { outside_tools: true, ..omit },
                    WarningKind::ToolsMissing,
                    "MCP tools",
                )),
                _ => None,
            };
            match (less, failure.least_wait().and_then(|least| Some(least.max(backoff.next()?)))) {
                (Some((omit, kind, what)), _) => {
                    self.findings(model, |found| found.omit = omit);
                    concessions.retain(|(earlier, ..)| *earlier != kind);
                    concessions.push((kind, what, failed.error));
                }
                (None, Some(wait)) => {
                    let wait_ms = u32::try_from(wait.as_millis()).unwrap_or(u32::MAX);
                    let retrying = Retrying {
                        wait_ms,
                        cause: Some(failed.error.into()),
                        ..Retrying::default()
                    };
                    self.owner.send(Item::Retrying(retrying)).await?;
                    tokio::time::sleep(wait).await;
                }
                (None, None) => return Err(failed),
            }
        }
    }

    async fn attach(
        &self,
        model: &Model,
        request: &Request<'_>,
        omit: Omissions,
    ) -> Result<Vec<Piece<'static>>> {
        let mut pieces = Vec::new();
        for mut choice in attachments::choose(request, &model.options, omit) {
            pieces.push(self.load(&mut choice).await?);
            if let Some(shortfall) = choice.shortfall().filter(|_| choice.is_new) {
                self.owner.warn(WarningKind::AttachmentWithheld, shortfall).await?;
            }
        }
        Ok(pieces)
    }

    async fn load(&self, choice: &mut Choice<'_>) -> Result<Piece<'static>> {
        let ((profile, session_id), attachment) = (self.session, choice.attachment);
        let files = || self.files.locked();
        let key = (attachment.sha256.clone(), attachment.name.clone(), choice.room);
        if let Some(known) =
            files().get(&key).cloned().or_else(|| choice.withheld.map(|_| choice.piece(&[])))
        {
            return Ok(known);
        }
        // That of a conversation which is not stored.
        if !attachment.data.is_empty() {
            return Ok(choice.piece(&attachment.data));
        }
        let data = match self.store.blob(profile, session_id, &attachment.sha256).await {
            Err(error) if error.reason == Reason::BlobNotFound => {
                choice.withheld = Some("its data is missing from the store");
                Vec::new()
            }
            found => found?,
        };
        let piece = choice.piece(&data);
        files().extend((!attachment.is_image()).then(|| (key, piece.clone())));
        Ok(piece)
    }

    /// `concessions` are what the request had to go without, each with the refusal that showed it.
    async fn report(
        &self,
        model: &Model,
        request: &Request<'_>,
        mut reply: Reply,
        concessions: Vec<(WarningKind, &str, Error)>,
    ) -> Result<Reply> {
        for (kind, what, refusal) in concessions {
            self.owner
                .warn(kind, format!("The request went without its {what}, because {refusal}"))
                .await?;
        }
        let read = reply.usage.input_tokens;
        let least = || request.len(&model.options) as u64 / MOST_BYTES_PER_TOKEN;
        if model.options.software().may_cut_requests() && read >= SMALLEST_WINDOW && read < least()
        {
            let message = format!(
                "Model `{}` read only {read} tokens of a longer request; give its server a larger window, or lower its `context_window`",
                model.name
            );
            self.owner.warn(WarningKind::RequestCut, message).await?;
        }
        // Without a count, a cost of nothing would be a guess.
        if let Some(prices) = model.options.prices.filter(|_| read > 0) {
            (reply.usage.cost_usd, reply.usage.priced_requests) = (prices.cost(&reply.usage), 1);
        }
        self.owner.send(Item::Usage(reply.usage)).await?;
        Ok(reply)
    }

    fn findings<T>(&self, model: &Model, visit: impl FnOnce(&mut Findings) -> T) -> T {
        let mut all = self.findings.locked();
        visit(all.entry(model.name.clone()).or_default())
    }
}

fn failed(model: &Model, failure: &Failure) -> Failed {
    Failed {
        error: failure.to_error(&model.name, &model.options),
        overflowed: failure.fault == Fault::Overflow && !failure.shown,
        is_outage: failure.is_outage(),
    }
}

/// Counts, times and traces one exchange with a model.
async fn observed(
    model: &Model,
    exchange: impl Future<Output = Result<Reply, Failure>>,
) -> Result<Reply, Failure> {
    let span = Cause::current().span("model request", &[("gen_ai.request.model", &model.name)]);
    let started = std::time::Instant::now();
    let outcome = Box::pin(exchange).await;
    let reason = outcome.as_ref().err().map(|failure| failed(model, failure).error.reason.name());
    reason.inspect(|reason| span.fail(reason));
    let labels = [("model", model.name.clone()), ("outcome", reason.unwrap_or("OK").to_owned())];
    metrics::histogram!("afterword_model_request_seconds", &labels).record(started.elapsed());
    outcome
}
