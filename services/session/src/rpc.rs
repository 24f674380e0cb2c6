//! The public gRPC services. Each handler scopes its request to a profile and calls one operation.

use std::{mem::take, sync::Arc};

use afterword_kit::Result;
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
    api::{Call, commands, import, memories, messages, profiles, runs, sessions, watch},
    node::Node,
};

type Reply<T> = Result<Response<T>, Status>;

pub(crate) fn add_routes(node: &Arc<Node>, routes: &mut RoutesBuilder) {
    // Generous, so that a prompt or an import that is somewhat too large is told its own limit.
    let limits = node.options.limits;
    let max_request_bytes = limits.prompt_bytes.max(limits.import_bytes).saturating_add(1 << 20);
    let api = || Api(Arc::clone(node));
    routes
        .add_service(SessionServiceServer::new(api()).max_decoding_message_size(max_request_bytes))
        .add_service(KnowledgeServiceServer::new(api()))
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

/// Implements a service: `reads` and `mutations` name each handler's operation, and the rest is copied.
macro_rules! service {
    (
        $service:ident;
        reads { $($read:ident($read_request:ty) -> $read_response:ty = $read_op:path;)* }
        mutations { $($write:ident($write_request:ty) -> $write_response:ty = $write_op:path;)* }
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

            $($rest)*
        }
    };
}

service! {
    SessionService;
    reads {
        get_session(GetSessionRequest) -> GetSessionResponse = sessions::get;
        list_sessions(ListSessionsRequest) -> ListSessionsResponse = sessions::list;
        list_models(ListModelsRequest) -> ListModelsResponse = sessions::models;
        list_messages(ListMessagesRequest) -> ListMessagesResponse = messages::list;
        get_run(GetRunRequest) -> GetRunResponse = runs::get;
        wait_run(WaitRunRequest) -> WaitRunResponse = runs::wait;
    }
    mutations {
        create_session(CreateSessionRequest) -> CreateSessionResponse = sessions::create;
        close_session(CloseSessionRequest) -> CloseSessionResponse = sessions::close;
        submit(SubmitRequest) -> SubmitResponse = runs::submit;
        cancel(CancelRequest) -> CancelResponse = runs::cancel;
        refine(RefineRequest) -> RefineResponse = runs::refine;
    }

    type WatchStream = BoxStream<'static, Result<WatchResponse, Status>>;

    async fn watch(&self, request: Request<WatchRequest>) -> Reply<Self::WatchStream> {
        let request = request.into_inner();
        let items = watch::watch(Call::new(&self.0, &request.profile)?, request).await?;
        Ok(items.map_ok(|item| WatchResponse { item: Some(item) }).err_into().boxed().into())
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
    }
    mutations {
        put_memory(PutMemoryRequest) -> PutMemoryResponse = memories::put;
        delete_memory(DeleteMemoryRequest) -> DeleteMemoryResponse = memories::delete;
    }
}

service! {
    ProfileService;
    reads {
        list_profiles(ListProfilesRequest) -> ListProfilesResponse = profiles::list;
    }
    mutations {
        create_profile(CreateProfileRequest) -> CreateProfileResponse = profiles::create;
        delete_profile(DeleteProfileRequest) -> DeleteProfileResponse = profiles::delete;
    }
}

service! {
    AdminService;
    reads {
        stop_server(StopServerRequest) -> StopServerResponse = profiles::stop_server;
    }
    mutations {}
}
