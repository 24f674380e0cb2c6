//! The public gRPC services. Each handler scopes its request to a profile and calls one operation.

use std::{mem::take, sync::Arc};

use afterword_kit::{Result, skill};
use afterword_proto::v1::{
    admin_service_server::{AdminService, AdminServiceServer},
    knowledge_service_server::{KnowledgeService, KnowledgeServiceServer},
    profile_service_server::{ProfileService, ProfileServiceServer},
    session_service_server::{SessionService, SessionServiceServer},
    *,
};
use futures::{StreamExt, TryStreamExt, stream::BoxStream};
use tonic::{Request, Response, Status, Streaming, service::RoutesBuilder};

use crate::{
    api::{
        Call, commands, export, history, import,
        knowledge::{changesets, memories, skills},
        list, messages, profiles, runs, sessions, tools, watch,
    },
    node::Node,
};

type Reply<T> = Result<Response<T>, Status>;

pub(crate) fn add_routes(node: &Arc<Node>, routes: &mut RoutesBuilder) {
    // Generous, so that a prompt or an import that is somewhat too large is told its own limit.
    let limits = node.options.limits;
    let max_request_bytes = limits
        .prompt_bytes
        .saturating_add(limits.attachment_bytes)
        .max(limits.import_bytes)
        .saturating_add(1 << 20);
    let api = || Api(Arc::clone(node));
    routes
        .add_service(SessionServiceServer::new(api()).max_decoding_message_size(max_request_bytes))
        .add_service(
            KnowledgeServiceServer::new(api()).max_decoding_message_size(4 * skill::MAX_BYTES),
        )
        .add_service(ProfileServiceServer::new(api()))
        .add_service(AdminServiceServer::new(api()));
}

struct Api(Arc<Node>);

/// The call for a request that has a `request_id`.
macro_rules! identified {
    ($api:expr, $request:expr) => {{
        let (profile, id) = (take(&mut $request.profile), take(&mut $request.request_id));
        Call::new(&$api.0, &profile)?.with_request_id(id, &$request)?
    }};
}

/// Implements a service: the three lists name each handler's operation, and the rest is copied.
macro_rules! service {
    (
        $service:ident;
        reads { $($read:ident($read_request:ty) -> $read_response:ty = $read_op:path;)* }
        mutations { $($write:ident($write_request:ty) -> $write_response:ty = $write_op:path;)* }
        streams { $($stream:ident($stream_request:ty) -> $alias:ident<$item:ty> = $stream_op:path;)* }
        $($rest:tt)*
    ) => {
        #[tonic::async_trait]
        impl $service for Api {
            $(async fn $read(&self, request: Request<$read_request>) -> Reply<$read_response> {
                let request = request.into_inner();
                Ok($read_op(Call::new(&self.0, &request.profile)?, request).await?.into())
            })*

            $(async fn $write(&self, request: Request<$write_request>) -> Reply<$write_response> {
                let mut request = request.into_inner();
                Ok(identified!(self, request).once($write_op, request).await?.into())
            })*

            $(type $alias = BoxStream<'static, Result<$item, Status>>;

            async fn $stream(&self, request: Request<$stream_request>) -> Reply<Self::$alias> {
                let request = request.into_inner();
                let items = $stream_op(Call::new(&self.0, &request.profile)?, request).await?;
                Ok(items.err_into().boxed().into())
            })*

            $($rest)*
        }
    };
}

service! {
    SessionService;
    reads {
        get_session(GetSessionRequest) -> GetSessionResponse = sessions::get;
        list_sessions(ListSessionsRequest) -> ListSessionsResponse = list::list;
        list_models(ListModelsRequest) -> ListModelsResponse = sessions::models;
        list_messages(ListMessagesRequest) -> ListMessagesResponse = messages::list;
        get_run(GetRunRequest) -> GetRunResponse = runs::get;
        wait_run(WaitRunRequest) -> WaitRunResponse = runs::wait;
        list_runs(ListRunsRequest) -> ListRunsResponse = runs::list;
        get_context(GetContextRequest) -> GetContextResponse = messages::context;
        search(SearchRequest) -> SearchResponse = messages::search;
        list_commands(ListCommandsRequest) -> ListCommandsResponse = commands::list;
        list_tools(ListToolsRequest) -> ListToolsResponse = tools::list;
    }
    mutations {
        create_session(CreateSessionRequest) -> CreateSessionResponse = sessions::create;
        close_session(CloseSessionRequest) -> CloseSessionResponse = sessions::close;
        submit(SubmitRequest) -> SubmitResponse = runs::submit;
        cancel(CancelRequest) -> CancelResponse = runs::cancel;
        refine(RefineRequest) -> RefineResponse = runs::refine;
        resolve_session(ResolveSessionRequest) -> ResolveSessionResponse = sessions::resolve;
        update_session(UpdateSessionRequest) -> UpdateSessionResponse = sessions::update;
        delete_session(DeleteSessionRequest) -> DeleteSessionResponse = sessions::delete;
        set_model(SetModelRequest) -> SetModelResponse = sessions::set_model;
        set_instructions(SetInstructionsRequest) -> SetInstructionsResponse = sessions::set_instructions;
        start_side_run(StartSideRunRequest) -> StartSideRunResponse = runs::start_side_run;
        undo(UndoRequest) -> UndoResponse = history::undo;
        redo(RedoRequest) -> RedoResponse = history::redo;
        edit_turn(EditTurnRequest) -> EditTurnResponse = history::edit;
        retry(RetryRequest) -> RetryResponse = history::retry;
        fork(ForkRequest) -> ForkResponse = history::fork;
        compact(CompactRequest) -> CompactResponse = history::compact;
        reset(ResetRequest) -> ResetResponse = history::reset;
        reload_tools(ReloadToolsRequest) -> ReloadToolsResponse = tools::reload;
        respond_to_approval(RespondToApprovalRequest) -> RespondToApprovalResponse = tools::respond;
        revoke_approval(RevokeApprovalRequest) -> RevokeApprovalResponse = tools::revoke;
    }
    streams {
        watch(WatchRequest) -> WatchStream<WatchResponse> = watch::watch;
        watch_sessions(WatchSessionsRequest) -> WatchSessionsStream<WatchSessionsResponse> = list::watch;
        read_blob(ReadBlobRequest) -> ReadBlobStream<ReadBlobResponse> = messages::read_blob;
        export_session(ExportSessionRequest) -> ExportSessionStream<ExportSessionResponse> = export::export;
    }

    async fn import_session(
        &self,
        request: Request<Streaming<ImportSessionRequest>>,
    ) -> Reply<ImportSessionResponse> {
        let max_bytes = self.0.options.limits.import_bytes;
        let mut request = import::gather(request.into_inner(), max_bytes).await?;
        Ok(identified!(self, request).once(import::import, request).await?.into())
    }

    /// The receipt is that of the command's own operation, so `once` is left to the command.
    async fn exec(&self, request: Request<ExecRequest>) -> Reply<ExecResponse> {
        let mut request = request.into_inner();
        Ok(commands::exec(identified!(self, request), request).await?.into())
    }
}

service! {
    KnowledgeService;
    reads {
        list_memories(ListMemoriesRequest) -> ListMemoriesResponse = memories::list;
        list_skills(ListSkillsRequest) -> ListSkillsResponse = skills::list;
        get_skill(GetSkillRequest) -> GetSkillResponse = skills::get;
        list_changesets(ListChangesetsRequest) -> ListChangesetsResponse = changesets::list;
        get_changeset(GetChangesetRequest) -> GetChangesetResponse = changesets::get;
    }
    mutations {
        put_memory(PutMemoryRequest) -> PutMemoryResponse = memories::put;
        delete_memory(DeleteMemoryRequest) -> DeleteMemoryResponse = memories::delete;
        put_skill(PutSkillRequest) -> PutSkillResponse = skills::put;
        delete_skill(DeleteSkillRequest) -> DeleteSkillResponse = skills::delete;
        approve_changeset(ApproveChangesetRequest) -> ApproveChangesetResponse = changesets::approve;
        reject_changeset(RejectChangesetRequest) -> RejectChangesetResponse = changesets::reject;
        revert_changeset(RevertChangesetRequest) -> RevertChangesetResponse = changesets::revert;
    }
    streams {}
}

service! {
    ProfileService;
    reads {
        list_profiles(ListProfilesRequest) -> ListProfilesResponse = profiles::list;
    }
    mutations {
        create_profile(CreateProfileRequest) -> CreateProfileResponse = profiles::create;
        update_profile(UpdateProfileRequest) -> UpdateProfileResponse = profiles::update;
        delete_profile(DeleteProfileRequest) -> DeleteProfileResponse = profiles::delete;
    }
    streams {}
}

service! {
    AdminService;
    reads {
        stop_server(StopServerRequest) -> StopServerResponse = profiles::stop_server;
    }
    mutations {}
    streams {}
}
