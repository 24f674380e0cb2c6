//! What a node asks of the workers. Each call goes to the one that holds its session's live agent, or else to
//! the next that answers.

mod roster;

use std::{
    collections::HashMap,
    sync::{
        Arc, Mutex,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

use afterword_kit::{
    Error, Head, Locked, ProfileName, Reason, Result, SessionId, describe,
    transport::{HEARTBEAT, Link},
};
use afterword_proto::{
    internal::v1::{
        AttemptRequest, AttemptResponse, CheckModelRequest, Cut, DiffFilesRequest,
        DiffFilesResponse, DropAgentsRequest, ListModelsRequest, ListToolsRequest,
        ListToolsResponse, OpenWorkspaceRequest, OpenWorkspaceResponse, RestoreFilesRequest,
        RestoreFilesResponse, ReviseAgentRequest, Start, attempt_request::Item, attempt_response,
        review_worker_service_client::ReviewWorkerServiceClient,
    },
    v1::{CheckModelResponse, Model},
};
use backon::{ConstantBuilder, Retryable};
use tokio::{
    sync::mpsc,
    time::{Instant, timeout},
};
use tokio_stream::{StreamExt, wrappers::ReceiverStream};
use tonic::{Response, Status, Streaming};

pub(crate) use self::roster::Roster;

type Client = ReviewWorkerServiceClient<Link>;

/// How long a worker has to take a call, before the next one is asked.
const CALL_DEADLINE: Duration = Duration::from_secs(5);
/// Above any time that a worker allows its MCP servers for starting, a model for its check, or its files to be put back.
const OUTSIDE_DEADLINE: Duration = Duration::from_secs(600);
/// A worker that has missed this many heartbeats has hung, even if its connection answers.
const MISSED_HEARTBEATS: u32 = 4;
const CATALOG_LIFETIME: Duration = Duration::from_secs(1);
/// How long after this node's start its stored runs wait for the first worker to come up.
const START_GRACE: Duration = Duration::from_secs(60);

pub(crate) struct Workers {
    pub(crate) roster: Roster,
    started: Instant,
    any_answered: AtomicBool,
    catalogs: Mutex<HashMap<ProfileName, CachedModels>>,
}

struct CachedModels {
    read_at: Instant,
    models: Arc<[Model]>,
}

/// The owner's end of an attempt. Dropping it cancels the attempt.
pub(crate) struct AttemptStream {
    down: mpsc::Sender<Item>,
    up: Streaming<AttemptResponse>,
}

impl AttemptStream {
    /// `None` for an item from a newer worker.
    pub(crate) async fn next(&mut self) -> Result<Option<attempt_response::Item>> {
        let response = timeout(HEARTBEAT * MISSED_HEARTBEATS, self.up.message()).await;
        let response = response
            .map_err(|_| lost("it fell silent"))?
            .map_err(|status| lost(&describe(&status)))?;
        Ok(response.ok_or_else(|| lost("it stopped"))?.item)
    }

    pub(crate) async fn answer(&mut self, answer: Item) -> Result<()> {
        self.down.send(answer).await.map_err(|_| lost("it stopped listening"))
    }
}

impl Workers {
    pub(crate) fn new(roster: Roster) -> Self {
        Self {
            roster,
            started: Instant::now(),
            any_answered: AtomicBool::new(false),
            catalogs: Mutex::default(),
        }
    }

    /// Starts an attempt, waiting a while for a worker that is being replaced.
    pub(crate) async fn start(
        &self,
        profile: &ProfileName,
        session_id: &SessionId,
        start: Start,
        wait: Duration,
    ) -> Result<AttemptStream> {
        let open = |mut client: Client| {
            let (down, answers) = mpsc::channel(1);
            let items =
                tokio_stream::once(Item::Start(start.clone())).chain(ReceiverStream::new(answers));
            async move {
                let response =
                    client.attempt(items.map(|item| AttemptRequest { item: Some(item) })).await?;
                Ok(response.map(|up| AttemptStream { down, up }))
            }
        };
        let began = Instant::now();
        let pause =
            ConstantBuilder::new().with_delay(Duration::from_millis(100)).without_max_times();
        let attempt = || self.holder(profile, Some(session_id), &open);
        let is_starting =
            || !self.any_answered.load(Ordering::Relaxed) && self.started.elapsed() < START_GRACE;
        attempt.retry(pause).when(|_| began.elapsed() < wait || is_starting()).await
    }

    /// Forwards a mutator to the worker that holds the session's agent. Nothing depends on its being heard.
    pub(crate) async fn revise_agent(
        &self,
        profile: &ProfileName,
        session_id: &SessionId,
        head: &Head,
        cut: Option<Cut>,
    ) {
        let request = &ReviseAgentRequest {
            profile: profile.to_string(),
            session_id: session_id.into(),
            head: Some(head.into()),
            cut,
        };
        let tell = |mut client: Client| async move { client.revise_agent(request.clone()).await };
        let _ = self.holder(profile, Some(session_id), &tell).await;
    }

    /// Tells the worker that holds a session's agent to drop it. Nothing depends on its being heard.
    pub(crate) async fn drop_agent(&self, profile: &ProfileName, session_id: &SessionId) {
        let request = &DropAgentsRequest {
            profile: profile.to_string(),
            session_id: session_id.into(),
            ..DropAgentsRequest::default()
        };
        let tell = |mut client: Client| async move { client.drop_agents(request.clone()).await };
        let _ = self.holder(profile, Some(session_id), &tell).await;
    }

    /// Tells every worker to drop a profile's agents.
    pub(crate) async fn drop_agents(&self, profile: &ProfileName) {
        self.drop_everywhere(profile, DropAgentsRequest::default()).await;
    }

    /// And what they keep for a session that is gone.
    pub(crate) async fn drop_session(&self, profile: &ProfileName, erased_instance_id: String) {
        self.drop_everywhere(
            profile,
            DropAgentsRequest { erased_instance_id, ..Default::default() },
        )
        .await;
    }

    /// And all that they keep for the profile, which is gone.
    pub(crate) async fn drop_profile(&self, profile: &ProfileName) {
        self.drop_everywhere(profile, DropAgentsRequest { is_erased: true, ..Default::default() })
            .await;
    }

    async fn drop_everywhere(&self, profile: &ProfileName, request: DropAgentsRequest) {
        let request = &DropAgentsRequest { profile: profile.to_string(), ..request };
        let tell = |mut client: Client| async move {
            let _ = timeout(CALL_DEADLINE, client.drop_agents(request.clone())).await;
        };
        futures::future::join_all(
            self.roster.members().iter().map(|member| tell(member.client.clone())),
        )
        .await;
    }

    /// A profile's models. Every worker is taken to have the same ones.
    pub(crate) async fn models(&self, profile: &ProfileName) -> Result<Arc<[Model]>> {
        let catalogs = || self.catalogs.locked();
        let is_fresh = |cached: &CachedModels| cached.read_at.elapsed() < CATALOG_LIFETIME;
        if let Some(cached) = catalogs().get(profile).filter(|cached| is_fresh(cached)) {
            return Ok(Arc::clone(&cached.models));
        }
        let ask = |mut client: Client| async move {
            client.list_models(ListModelsRequest { profile: profile.to_string() }).await
        };
        let models: Arc<[Model]> = self.holder(profile, None, &ask).await?.models.into();
        let mut catalogs = catalogs();
        catalogs.retain(|_, cached| is_fresh(cached));
        catalogs.insert(
            profile.clone(),
            CachedModels { read_at: Instant::now(), models: Arc::clone(&models) },
        );
        Ok(models)
    }

    pub(crate) async fn check_model(
        &self,
        profile: &ProfileName,
        model: &str,
    ) -> Result<CheckModelResponse> {
        let request = &CheckModelRequest { profile: profile.to_string(), model: model.into() };
        let ask = |mut client: Client| async move { client.check_model(request.clone()).await };
        let answer = self.holder_within(OUTSIDE_DEADLINE, profile, None, &ask).await?;
        Ok(answer.findings.unwrap_or_default())
    }

    /// A profile's MCP tools, as the worker that holds a session finds them now.
    pub(crate) async fn tools(
        &self,
        profile: &ProfileName,
        session_id: Option<&SessionId>,
        request: ListToolsRequest,
    ) -> Result<ListToolsResponse> {
        let request = &request;
        let ask = |mut client: Client| async move { client.list_tools(request.clone()).await };
        self.holder_within(OUTSIDE_DEADLINE, profile, session_id, &ask).await
    }

    pub(crate) async fn open_workspace(
        &self,
        profile: &ProfileName,
        request: OpenWorkspaceRequest,
    ) -> Result<OpenWorkspaceResponse> {
        let request = &request;
        let ask = |mut client: Client| async move { client.open_workspace(request.clone()).await };
        let mut answer = self.holder_within(OUTSIDE_DEADLINE, profile, None, &ask).await?;
        answer.error.take().map_or(Ok(answer), |error| Err(error.into()))
    }

    pub(crate) async fn restore_files(
        &self,
        profile: &ProfileName,
        session_id: &SessionId,
        request: RestoreFilesRequest,
    ) -> Result<RestoreFilesResponse> {
        let request = &request;
        let ask = |mut client: Client| async move { client.restore_files(request.clone()).await };
        let mut answer =
            self.holder_within(OUTSIDE_DEADLINE, profile, Some(session_id), &ask).await?;
        answer.error.take().map_or(Ok(answer), |error| Err(error.into()))
    }

    pub(crate) async fn diff_files(
        &self,
        profile: &ProfileName,
        session_id: &SessionId,
        request: DiffFilesRequest,
    ) -> Result<DiffFilesResponse> {
        let request = &request;
        let ask = |mut client: Client| async move { client.diff_files(request.clone()).await };
        let mut answer =
            self.holder_within(OUTSIDE_DEADLINE, profile, Some(session_id), &ask).await?;
        answer.error.take().map_or(Ok(answer), |error| Err(error.into()))
    }

    async fn holder<R, F>(
        &self,
        profile: &ProfileName,
        session_id: Option<&SessionId>,
        rpc: &impl Fn(Client) -> F,
    ) -> Result<R>
    where
        F: Future<Output = Result<Response<R>, Status>>,
    {
        self.holder_within(CALL_DEADLINE, profile, session_id, rpc).await
    }

    /// Calls the workers in a session's order until one answers.
    async fn holder_within<R, F>(
        &self,
        deadline: Duration,
        profile: &ProfileName,
        session_id: Option<&SessionId>,
        rpc: &impl Fn(Client) -> F,
    ) -> Result<R>
    where
        F: Future<Output = Result<Response<R>, Status>>,
    {
        let mut cause = None;
        for member in self.roster.ranked(profile, session_id) {
            let problem = match timeout(deadline, rpc(member.client.clone())).await {
                Ok(Ok(response)) => {
                    self.any_answered.store(true, Ordering::Relaxed);
                    self.roster.served(&member, profile, session_id);
                    return Ok(response.into_inner());
                }
                Ok(Err(status)) => describe(&status),
                Err(_) => "it did not answer in time".to_owned(),
            };
            cause = Some(member.failed(problem));
        }
        Err(roster::unavailable(cause))
    }
}

pub(crate) fn lost(how: &str) -> Error {
    let message = format!("the worker was lost ({how}); see its log, and try again");
    Error::new(Reason::WorkerLost, message)
}
