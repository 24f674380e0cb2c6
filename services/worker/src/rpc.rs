//! `ReviewWorkerService`.

use std::{sync::Arc, time::Duration};

use afterword_kit::{Error, Locked, ProfileName, Reason, SessionId, pool, trace::Cause};
use afterword_proto::{
    internal::v1::{review_worker_service_server::ReviewWorkerService, *},
    v1,
};
use futures::{StreamExt, stream::BoxStream};
use tonic::{Request, Response, Status, Streaming};
use tracing::Instrument;

use crate::{
    attempt, check::check_model, owner::Owner, restoration, tools, worker::Worker, workspace,
};

type Reply<T> = Result<Response<T>, Status>;

pub(crate) struct Service(pub(crate) Arc<Worker>);

impl Service {
    fn require_open(&self) -> Result<(), Error> {
        match self.0.attempts.is_closed() {
            true => Err(Error::new(Reason::WorkerUnavailable, "the worker is shutting down")),
            false => Ok(()),
        }
    }
}

#[tonic::async_trait]
impl ReviewWorkerService for Service {
    type AttemptStream = BoxStream<'static, Result<AttemptResponse, Status>>;

    async fn attempt(
        &self,
        request: Request<Streaming<AttemptRequest>>,
    ) -> Reply<Self::AttemptStream> {
        self.require_open()?;
        let mut answers = request.into_inner();
        let Some(AttemptRequest { item: Some(attempt_request::Item::Start(start)) }) =
            answers.message().await?
        else {
            return Err(Error::invalid("start", "must be an attempt's first item").into());
        };

        let span = tracing::info_span!("attempt", run = start.run_id);
        let (owner, items) = Owner::new(answers, self.0.attempts.clone());
        let (attended, farewell) = (owner.attend(), owner.farewell());
        let worker = Arc::clone(&self.0);
        let work = Box::pin({
            let worker = Arc::clone(&worker);
            async move { attempt::run(&worker, start, owner).await }
        });
        let task = async move {
            tokio::select! {
                () = work => {}
                () = attended => {}
                () = worker.abandon.cancelled() => farewell(),
            }
        };
        self.0.attempts.spawn(Cause::current().scope(task.instrument(span)));
        Ok(Response::new(items.map(|item| Ok(AttemptResponse { item: Some(item) })).boxed()))
    }

    async fn revise_agent(
        &self,
        request: Request<ReviseAgentRequest>,
    ) -> Reply<ReviseAgentResponse> {
        let ReviseAgentRequest { profile, session_id, head, cut } = request.into_inner();
        let key = (ProfileName::parse(&profile)?, SessionId::parse(&session_id)?);
        self.0.agents.revise(key, &head.into(), cut);
        Ok(ReviseAgentResponse {}.into())
    }

    async fn drop_agents(&self, request: Request<DropAgentsRequest>) -> Reply<DropAgentsResponse> {
        let DropAgentsRequest { profile, session_id, is_erased, erased_instance_id } =
            request.into_inner();
        let session_id = SessionId::parse_optional(&session_id)?;
        let (profile, worker) = (ProfileName::parse(&profile)?, Arc::clone(&self.0));

        worker.agents.forget(profile.clone(), session_id.clone());
        worker.scopes.dismiss(|(of, id), instance_id| {
            *of == profile
                && (is_erased
                    || Some(id) == session_id.as_ref()
                    || instance_id == erased_instance_id)
        });
        if session_id.is_none() {
            let (profile, worker) = (profile.clone(), Arc::clone(&worker));
            let forget = move || match &*erased_instance_id {
                _ if is_erased => worker.workspaces.forget_profile(&profile),
                "" => worker.workspaces.forget_skills(&profile),
                session => {
                    worker.workspaces.forget_skills(&profile);
                    worker.workspaces.forget_session(&profile, session);
                }
            };
            let _ = tokio::task::spawn_blocking(forget).await;
        }
        if is_erased {
            // A new profile of that name must not meet what a server remembers of this one.
            let _ =
                tokio::spawn(async move { worker.scopes.of(&profile).servers.stop().await }).await;
        }
        Ok(DropAgentsResponse {}.into())
    }

    async fn get_status(&self, _: Request<GetStatusRequest>) -> Reply<GetStatusResponse> {
        self.require_open()?;
        self.0.health.locked().clone()?;
        Ok(self.0.status().into())
    }

    async fn list_models(&self, request: Request<ListModelsRequest>) -> Reply<ListModelsResponse> {
        let scope = self.0.scopes.of(&ProfileName::parse(&request.get_ref().profile)?);
        Ok(ListModelsResponse { models: scope.models.list().await }.into())
    }

    async fn check_model(&self, request: Request<CheckModelRequest>) -> Reply<CheckModelResponse> {
        let CheckModelRequest { profile, model } = request.into_inner();
        let findings = match self.0.scopes.of(&ProfileName::parse(&profile)?).models.options(&model)
        {
            Ok(options) => Box::pin(check_model(&model, options)).await,
            Err(error) => {
                v1::CheckModelResponse { error: Some(error.into()), ..Default::default() }
            }
        };
        Ok(CheckModelResponse { findings: Some(findings) }.into())
    }

    async fn list_tools(&self, request: Request<ListToolsRequest>) -> Reply<ListToolsResponse> {
        let ListToolsRequest { profile, session_id, instance_id, workspace, mcp_servers } =
            request.into_inner();
        let (profile, scopes) = (ProfileName::parse(&profile)?, &self.0.scopes);
        let scope = scopes.of(&profile);
        let Some(session_id) = SessionId::parse_optional(&session_id)? else {
            return Ok(scope.servers.list(Duration::ZERO).await.into());
        };
        let session = (profile, session_id);
        if !mcp_servers.is_empty() {
            let folder = workspace.as_ref().map_or("/", |workspace| &workspace.path);
            scopes.host(session.clone(), instance_id.clone(), mcp_servers, folder.as_ref());
        }
        let mut found = scopes.servers_of(&session, &instance_id).list(Duration::ZERO).await;
        let own = workspace::WORKSPACE_TOOLS
            .into_iter()
            .filter(|_| workspace.is_some())
            .filter_map(tools::named);
        found.tools.extend(own.map(|tool| v1::Tool {
            name: tool.definition.name.clone(),
            description: tool.definition.description.clone(),
            policy: v1::ToolPolicy::from(scope.workspace.policy(&tool.definition.name)).into(),
            ..v1::Tool::default()
        }));
        Ok(found.into())
    }

    async fn open_workspace(
        &self,
        request: Request<OpenWorkspaceRequest>,
    ) -> Reply<OpenWorkspaceResponse> {
        let OpenWorkspaceRequest { profile, path, by_admin } = request.into_inner();
        let profile = ProfileName::parse(&profile)?;
        let (rules, private) = (
            self.0.scopes.of(&profile).workspace.clone(),
            self.0.workspaces.options.private.clone(),
        );
        let opened =
            pool::run(&profile, move || workspace::open(&path, by_admin, &rules, &private)).await?;
        Ok(opened
            .unwrap_or_else(|error| OpenWorkspaceResponse {
                error: Some(error.into()),
                ..Default::default()
            })
            .into())
    }

    async fn restore_files(
        &self,
        request: Request<RestoreFilesRequest>,
    ) -> Reply<RestoreFilesResponse> {
        let restored = Box::pin(restoration::restore(&self.0, request.into_inner())).await;
        Ok(restored
            .unwrap_or_else(|error| RestoreFilesResponse {
                error: Some(error.into()),
                ..Default::default()
            })
            .into())
    }

    async fn diff_files(&self, request: Request<DiffFilesRequest>) -> Reply<DiffFilesResponse> {
        Ok(Response::new(match restoration::diff(&self.0, request.into_inner()).await {
            Ok(files) => DiffFilesResponse { error: None, files },
            Err(error) => DiffFilesResponse { error: Some(error.into()), files: Vec::new() },
        }))
    }
}
