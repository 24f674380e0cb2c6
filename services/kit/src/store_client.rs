//! The transcript store as other services reach it: retried briefly, with failures named as the store's.

use std::time::Duration;

use afterword_proto::internal::v1::{
    CheckHealthRequest, EditRecord, GetBlobRequest, ListEditsRequest,
    transcript_store_service_client::TranscriptStoreServiceClient,
};
use backon::{ExponentialBuilder, Retryable};
use tonic::{Response, Status};

use crate::{
    Error, ProfileName, Reason, Result, describe,
    transport::{Link, MAX_INTERNAL_MESSAGE_BYTES},
};

type Client = TranscriptStoreServiceClient<Link>;

/// Long enough for the largest import to commit.
const CALL_DEADLINE: Duration = Duration::from_secs(120);

/// Rides out a reconnection, and still reports an outage while the caller is waiting.
const BACKOFF: ExponentialBuilder = ExponentialBuilder::new()
    .with_min_delay(Duration::from_millis(50))
    .with_total_delay(Some(Duration::from_secs(2)))
    .without_max_times();

#[derive(Clone)]
pub struct StoreClient(Client);

impl StoreClient {
    pub fn new(link: Link) -> Self {
        Self(Client::new(link).max_decoding_message_size(MAX_INTERNAL_MESSAGE_BYTES))
    }

    /// Makes a call that is safe to repeat, and repeats it while the store is unavailable.
    pub async fn call<Q, R, F>(&self, request: Q, rpc: impl Fn(Client, Q) -> F) -> Result<R>
    where
        Q: Clone,
        F: Future<Output = Result<Response<R>, Status>>,
    {
        let attempt = || self.call_once(request.clone(), &rpc);
        // Boxed, or every future that may reach the store would be as large as this.
        Box::pin(attempt.retry(BACKOFF).when(|error| error.reason == Reason::StoreUnavailable))
            .await
    }

    pub async fn call_once<Q, R, F>(&self, request: Q, rpc: impl Fn(Client, Q) -> F) -> Result<R>
    where
        F: Future<Output = Result<Response<R>, Status>>,
    {
        match tokio::time::timeout(CALL_DEADLINE, rpc(self.0.clone(), request)).await {
            Ok(Ok(response)) => Ok(response.into_inner()),
            Ok(Err(status)) => {
                Err(Error::from_peer(&status).unwrap_or_else(|| unreachable(&describe(&status))))
            }
            Err(_) => Err(unreachable("it did not answer in time")),
        }
    }

    /// Fails unless the store answers, and can write.
    pub async fn check_health(&self) -> Result<()> {
        let ask = |mut c: Client, r| async move { c.check_health(r).await };
        let answer = self.call_once(CheckHealthRequest {}, ask).await?;
        match answer.store.unwrap_or_default().problem {
            problem if problem.is_empty() => Ok(()),
            problem => Err(Error::new(Reason::StoreUnavailable, problem)),
        }
    }

    pub async fn blob(
        &self,
        profile: &ProfileName,
        session_id: &str,
        sha256: &str,
    ) -> Result<Vec<u8>> {
        let request = GetBlobRequest {
            profile: profile.to_string(),
            session_id: session_id.to_owned(),
            sha256: sha256.to_owned(),
        };
        Ok(self.call(request, |mut c, r| async move { c.get_blob(r).await }).await?.data)
    }

    /// Every page of a list of edits, with the profile's current revision.
    ///
    /// The revision is the first page's, so a change between pages makes it stale rather than wrong.
    pub async fn edits(&self, mut request: ListEditsRequest) -> Result<(u64, Vec<EditRecord>)> {
        request.limit = u32::MAX;
        let (mut edits, mut first_revision) = (Vec::new(), None);
        loop {
            let page =
                self.call(request.clone(), |mut c, r| async move { c.list_edits(r).await }).await?;
            let revision = *first_revision.get_or_insert(page.knowledge_revision);
            edits.extend(page.edits);
            request.after = page.cursor;
            if request.after.is_none() {
                return Ok((revision, edits));
            }
        }
    }
}

fn unreachable(cause: &str) -> Error {
    Error::new(
        Reason::StoreUnavailable,
        format!(
            "the transcript store cannot be reached ({cause}); check that it is running and has the \
             same cluster secret, then try again"
        ),
    )
}
