//! The transcript store as other services reach it: retried briefly, with failures named as the store's.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use afterword_proto::{
    internal::v1::{
        CheckHealthRequest, CheckHealthResponse, EditRecord, GetBlobRequest, ListItemsRequest,
        transcript_store_service_client::TranscriptStoreServiceClient,
    },
    v1::ClusterStore,
};
use backon::{ExponentialBuilder, Retryable};
use tonic::{Response, Status};

use crate::{
    Error, ProfileName, Reason, Result, SessionId, describe,
    replicas::Replicas,
    transport::{Dialer, Link, MAX_INTERNAL_MESSAGE_BYTES},
};

type Client = TranscriptStoreServiceClient<Link>;

/// Long enough for the largest import to commit.
const CALL_DEADLINE: Duration = Duration::from_secs(120);

const HEALTH_DEADLINE: Duration = Duration::from_secs(3);
/// Rides out a reconnection, and still reports an outage while the caller is waiting.
const RETRY_TIME: Duration = Duration::from_secs(2);
const BACKOFF: ExponentialBuilder = ExponentialBuilder::new()
    .with_min_delay(Duration::from_millis(50))
    .with_total_delay(Some(RETRY_TIME))
    .without_max_times();

#[derive(Clone)]
pub struct StoreClient(Arc<Replicas>);

impl StoreClient {
    pub fn new(link: Link) -> Self {
        Self(Arc::new(Replicas::one(link)))
    }

    /// For the replicas at every address of each `HOST:PORT`.
    pub fn dial(names: Vec<String>, dialer: Dialer) -> Result<Self, tonic::transport::Error> {
        Replicas::named(names, dialer).map(|replicas| Self(Arc::new(replicas)))
    }

    /// Makes a call that is safe to repeat, and repeats it while the store is unavailable.
    pub async fn call<Q, R, F>(&self, request: Q, rpc: impl Fn(Client, Q) -> F) -> Result<R>
    where
        Q: Clone,
        F: Future<Output = Result<Response<R>, Status>>,
    {
        // Boxed, since a request may be kilobytes, and each layer of future around it would hold and copy it again.
        let request = Box::new(request);
        let attempt =
            || self.send(CALL_DEADLINE, |client| Box::pin(rpc(client, (*request).clone())));
        let mut failing_since = None;
        let again = |error: &Error| {
            error.reason == Reason::StoreUnavailable
                && failing_since.get_or_insert_with(Instant::now).elapsed() < RETRY_TIME
        };
        Box::pin(attempt.retry(BACKOFF).when(again)).await
    }

    pub async fn call_once<Q, R, F>(&self, request: Q, rpc: impl Fn(Client, Q) -> F) -> Result<R>
    where
        F: Future<Output = Result<Response<R>, Status>>,
    {
        self.send(CALL_DEADLINE, |client| Box::pin(rpc(client, request))).await
    }

    async fn send<R, F>(&self, deadline: Duration, rpc: impl FnOnce(Client) -> F) -> Result<R>
    where
        F: Future<Output = Result<Response<R>, Status>>,
    {
        let (address, link) = self.0.current();
        let client = Client::new(link).max_decoding_message_size(MAX_INTERNAL_MESSAGE_BYTES);
        let error = match tokio::time::timeout(deadline, rpc(client)).await {
            Ok(Ok(response)) => return Ok(response.into_inner()),
            Ok(Err(status)) => {
                Error::from_peer(&status).unwrap_or_else(|| unreachable(&describe(&status)))
            }
            Err(_) => unreachable("it did not answer in time"),
        };
        if error.reason == Reason::StoreUnavailable {
            Box::pin(self.0.leave(&address)).await;
        }
        Err(error)
    }

    /// A store that cannot be reached has that as its problem.
    pub async fn health(&self) -> CheckHealthResponse {
        let ask = |mut c: Client| async move { c.check_health(CheckHealthRequest {}).await };
        let (address, _) = self.0.current();
        match self.send(HEALTH_DEADLINE, ask).await {
            Ok(answer) if answer.usable => answer,
            Ok(answer) => {
                self.0.leave(&address).await;
                answer
            }
            Err(Error { message: problem, .. }) => CheckHealthResponse {
                store: Some(ClusterStore { problem, ..ClusterStore::default() }),
                usable: false,
            },
        }
    }

    /// Fails unless the store answers, and can write.
    pub async fn check_health(&self) -> Result<()> {
        match self.health().await {
            CheckHealthResponse { usable: true, .. } => Ok(()),
            CheckHealthResponse { store, .. } => {
                Err(Error::new(Reason::StoreUnavailable, store.unwrap_or_default().problem))
            }
        }
    }

    pub async fn blob(
        &self,
        profile: &ProfileName,
        session_id: &SessionId,
        sha256: &str,
    ) -> Result<Vec<u8>> {
        let request = GetBlobRequest {
            profile: profile.to_string(),
            session_id: session_id.into(),
            sha256: sha256.to_owned(),
            ..GetBlobRequest::default()
        };
        Ok(self.call(request, |mut c, r| async move { c.get_blob(r).await }).await?.data)
    }

    /// Every page of a list of items.
    pub async fn items(&self, mut request: ListItemsRequest) -> Result<Vec<EditRecord>> {
        request.limit = u32::MAX;
        let mut items = Vec::new();
        loop {
            let page =
                self.call(request.clone(), |mut c, r| async move { c.list_items(r).await }).await?;
            items.extend(page.items);
            match items.last().filter(|_| page.more) {
                Some(last) => request.after_key = last.item().key(),
                None => return Ok(items),
            }
        }
    }
}

fn unreachable(cause: &str) -> Error {
    Error::new(
        Reason::StoreUnavailable,
        format!(
            "the transcript store cannot be reached ({cause}); check that it is running, with the \
             same secrets and TLS settings, then try again"
        ),
    )
}
