//! The public gRPC services. Each handler checks its caller's permission and quota, and calls one operation.

use std::{mem::take, sync::Arc};

use afterword_kit::{Error, Result, new_id, transport::MAX_INTERNAL_MESSAGE_BYTES};
use afterword_knowledge::skill;
use afterword_proto::{
    EncodedPage,
    internal::v1::session_peer_service_server::SessionPeerServiceServer,
    v1::{
        admin_service_server::{AdminService, AdminServiceServer},
        knowledge_service_server::{KnowledgeService, KnowledgeServiceServer},
        profile_service_server::{ProfileService, ProfileServiceServer},
        schedule_service_server::{ScheduleService, ScheduleServiceServer},
        session_service_server::{SessionService, SessionServiceServer},
        *,
    },
};
use futures::{
    Stream, StreamExt,
    stream::{self, BoxStream},
};
use tonic::{Request, Response, Status, Streaming, service::RoutesBuilder};

use crate::{
    access::{self, Access, Need},
    actor::Actors,
    api::{
        Call, admin, commands, completion, curation, export, history, import,
        knowledge::{archive, changesets, memories, recall, skills},
        list, messages, profiles, runs, schedules, sessions, statistics, tools, watch, workspace,
    },
    node::Node,
    options::Limits,
    peer_rpc,
    peers::{Peer, Repeatable},
    quota::Held,
};

type Reply<T> = Result<Response<T>, Status>;

/// Generous, so that a prompt or an import that is somewhat too large is told its own limit.
pub(crate) fn max_request_bytes(limits: &Limits) -> usize {
    let prompt = limits.prompt_bytes.saturating_add(limits.attachment_bytes);
    prompt.max(limits.import_bytes).saturating_add(1 << 20)
}

pub(crate) fn add_routes(actors: &Arc<Actors>, routes: &mut RoutesBuilder) {
    let max_request_bytes = max_request_bytes(&actors.node().options.limits);
    let api = || Api::new(actors, Caller::Client);
    routes
        .add_service(SessionServiceServer::new(api()).max_decoding_message_size(max_request_bytes))
        .add_service(
            KnowledgeServiceServer::new(api())
                .max_decoding_message_size(skill::MAX_BYTES + (2 << 20)),
        )
        .add_service(ProfileServiceServer::new(api()))
        .add_service(ScheduleServiceServer::new(api()))
        .add_service(AdminServiceServer::new(api()));
}

pub(crate) fn add_peer_routes(actors: &Arc<Actors>, routes: &mut RoutesBuilder) {
    let forwarded = SessionServiceServer::new(Api::new(actors, Caller::Peer));
    routes
        .add_service(forwarded.max_decoding_message_size(MAX_INTERNAL_MESSAGE_BYTES))
        .add_service(SessionPeerServiceServer::new(peer_rpc::Service(Arc::clone(actors))));
}

struct Api {
    node: Arc<Node>,
    actors: Arc<Actors>,
    caller: Caller,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Caller {
    Client,
    /// Another node, which has checked and counted its client. Its requests go no further.
    Peer,
}

impl Api {
    fn new(actors: &Arc<Actors>, caller: Caller) -> Self {
        Self { node: Arc::clone(actors.node()), actors: Arc::clone(actors), caller }
    }

    fn access<Q>(&self, request: &Request<Q>) -> Result<Access> {
        match self.caller {
            Caller::Peer => Ok(Access::UNLIMITED),
            Caller::Client => request
                .extensions()
                .get()
                .cloned()
                .ok_or_else(|| access::invalid("no token was checked")),
        }
    }

    /// A call, with its place in its profile's quota. An admin's needs none.
    fn admit(&self, access: &Access, need: Need, profile: &str) -> Result<(Call, Option<Held>)> {
        let call = Call::new(&self.actors, access, need, profile)?;
        let counts = self.caller == Caller::Client && need != Need::Admin;
        if need != Need::Admin || !access.is_unlimited() {
            self.node.lease.require_contact()?;
        }
        let place = counts.then(|| self.node.quotas.calls.take_one(call.profile())).transpose()?;
        Ok((call, place))
    }

    /// As `admit`, for a call that lasts.
    fn admit_stream(&self, access: &Access, need: Need, profile: &str) -> Result<(Call, Held)> {
        let call = Call::new(&self.actors, access, need, profile)?;
        self.node.lease.require_contact()?;
        let place = self.node.quotas.streams.take_one(call.profile())?;
        Ok((call, place))
    }

    /// Resolves when a call that lasts has to end: its token is revoked, or what it shows may be stale.
    fn interruption(&self, access: Access, call: &Call) -> impl Future<Output = Error> + use<> {
        let (ended, isolated) = (access.ended(call.profile().clone()), self.node.lease.isolated());
        async {
            tokio::select! {
                why = ended => why,
                why = isolated => why,
            }
        }
    }

    async fn at_owner<Q: Repeatable, R, Here, There>(
        &self,
        request: Q,
        here: impl Fn(Q) -> Here,
        there: impl Fn(Peer, Q) -> There,
    ) -> Reply<R>
    where
        Here: Future<Output = Result<R>>,
        There: Future<Output = Reply<R>>,
    {
        Ok(Response::new(match self.caller {
            Caller::Client => self.node.peers.at_owner(request, here, there).await?,
            Caller::Peer => here(request).await?,
        }))
    }
}

/// Holds a stream's place, and ends it with the reason for its interruption.
fn until<T: Send + 'static>(
    items: impl Stream<Item = Result<T>> + Unpin + Send + 'static,
    interruption: impl Future<Output = Error> + Send + 'static,
    place: Held,
) -> BoxStream<'static, Result<T, Status>> {
    let open = Some((items, Box::pin(interruption), place));
    let next = stream::unfold(open, |open| async {
        let (mut items, mut ended, place) = open?;
        tokio::select! {
            biased;
            why = &mut ended => Some((Err(why.into()), None)),
            item = items.next() => Some((item?.map_err(Status::from), Some((items, ended, place)))),
        }
    });
    next.boxed()
}

/// Gives a call its request's `request_id`.
macro_rules! identified {
    ($call:expr, $request:expr) => {{
        $request.profile.clear();
        $call.with_request_id(take(&mut $request.request_id), &$request)?
    }};
}

macro_rules! repeatable {
    ($($request:ty),*) => {$(
        impl Repeatable for $request {
            fn is_repeatable(&self) -> bool {
                !self.request_id.is_empty()
            }

            fn make_repeatable(&mut self) {
                if self.request_id.is_empty() {
                    self.request_id = new_id();
                }
            }
        }
    )*};
}

repeatable!(ExecRequest, ImportSessionRequest);

/// Implements a service: the lists name each handler's operation, and the rest is copied. A mutation that is
/// `owned` has to be done by its session's owner.
macro_rules! service {
    (
        $service:ident;
        $(reads $read_need:ident { $($read:ident($read_request:ty) -> $read_response:ty = $read_op:path;)* })?
        $(mutations $write_need:ident { $($write:ident($write_request:ty) -> $write_response:ty = $write_op:path;)* })*
        $(owned { $($owned:ident($owned_request:ty) -> $owned_response:ty = $owned_op:path;)* })?
        $(streams { $($stream_need:ident $stream:ident($stream_request:ty) -> $alias:ident<$item:ty> = $stream_op:path;)* })?
        $(others { $($rest:tt)* })?
    ) => {
        $(repeatable!($($owned_request),*);)?

        #[tonic::async_trait]
        impl $service for Api {
            $($(async fn $read(&self, request: Request<$read_request>) -> Reply<$read_response> {
                let (call, _place) = self.admit(&self.access(&request)?, Need::$read_need, &request.get_ref().profile)?;
                Ok($read_op(call, request.into_inner()).await?.into())
            })*)?

            $($(async fn $write(&self, request: Request<$write_request>) -> Reply<$write_response> {
                let (call, _place) = self.admit(&self.access(&request)?, Need::$write_need, &request.get_ref().profile)?;
                let mut request = request.into_inner();
                Ok(identified!(call, request).once($write_op, request).await?.into())
            })*)*

            $($(async fn $owned(&self, request: Request<$owned_request>) -> Reply<$owned_response> {
                let (call, _place) = &self.admit(&self.access(&request)?, Need::Write, &request.get_ref().profile)?;
                let here = |mut request: $owned_request| async move {
                    identified!(call.clone(), request).once($owned_op, request).await
                };
                let there = |peer: Peer, request| async move { peer.sessions().$owned(request).await };
                self.at_owner(request.into_inner(), here, there).await
            })*)?

            $($(type $alias = BoxStream<'static, Result<$item, Status>>;

            async fn $stream(&self, request: Request<$stream_request>) -> Reply<Self::$alias> {
                let access = self.access(&request)?;
                let (call, place) = self.admit_stream(&access, Need::$stream_need, &request.get_ref().profile)?;
                let interruption = self.interruption(access, &call);
                Ok(until($stream_op(call, request.into_inner()).await?, interruption, place).into())
            })*)?

            $($($rest)*)?
        }
    };
}

service! {
    SessionService;
    reads Read {
        get_session(GetSessionRequest) -> GetSessionResponse = sessions::get;
        list_sessions(ListSessionsRequest) -> ListSessionsResponse = list::list;
        list_models(ListModelsRequest) -> ListModelsResponse = sessions::models;
        list_messages(ListMessagesRequest) -> EncodedPage = messages::list;
        get_run(GetRunRequest) -> GetRunResponse = runs::get;
        list_runs(ListRunsRequest) -> ListRunsResponse = runs::list;
        get_context(GetContextRequest) -> GetContextResponse = messages::context;
        get_diff(GetDiffRequest) -> GetDiffResponse = workspace::diff;
        search(SearchRequest) -> SearchResponse = messages::search;
        list_commands(ListCommandsRequest) -> ListCommandsResponse = commands::list;
        list_tools(ListToolsRequest) -> ListToolsResponse = tools::list;
    }
    mutations Write {
        create_session(CreateSessionRequest) -> CreateSessionResponse = sessions::create;
        revoke_approval(RevokeApprovalRequest) -> RevokeApprovalResponse = tools::revoke;
    }
    owned {
        close_session(CloseSessionRequest) -> CloseSessionResponse = sessions::close;
        submit(SubmitRequest) -> SubmitResponse = runs::submit;
        cancel(CancelRequest) -> CancelResponse = runs::cancel;
        refine(RefineRequest) -> RefineResponse = runs::refine;
        curate(CurateRequest) -> CurateResponse = curation::curate;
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
    }
    streams {
        Read watch(WatchRequest) -> WatchStream<WatchResponse> = watch::watch;
        Read watch_sessions(WatchSessionsRequest) -> WatchSessionsStream<WatchSessionsResponse> = list::watch;
        Read read_blob(ReadBlobRequest) -> ReadBlobStream<ReadBlobResponse> = messages::read_blob;
        Read export_session(ExportSessionRequest) -> ExportSessionStream<ExportSessionResponse> = export::export;
        Write complete(CompleteRequest) -> CompleteStream<CompleteResponse> = completion::complete;
    }
    others {
        async fn wait_run(&self, request: Request<WaitRunRequest>) -> Reply<WaitRunResponse> {
            let access = self.access(&request)?;
            let (call, _place) = self.admit_stream(&access, Need::Read, &request.get_ref().profile)?;
            tokio::select! {
                biased;
                why = self.interruption(access, &call) => Err(why.into()),
                response = runs::wait(call, request.into_inner()) => Ok(response?.into()),
            }
        }

        async fn import_session(
            &self,
            request: Request<Streaming<ImportSessionRequest>>,
        ) -> Reply<ImportSessionResponse> {
            let (access, mut pieces) = (self.access(&request)?, request.into_inner());
            let first = import::first(&mut pieces).await?;
            let (call, _place) = &self.admit(&access, Need::Write, &first.profile)?;
            let request = tokio::select! {
                biased;
                why = self.interruption(access, call) => return Err(why.into()),
                request = import::gather(first, pieces, self.node.options.limits.import_bytes) => request?,
            };
            let here = |mut request: ImportSessionRequest| async move {
                identified!(call.clone(), request).once(import::import, request).await
            };
            let there = |peer: Peer, request| async move {
                peer.sessions().import_session(stream::iter([request])).await
            };
            self.at_owner(request, here, there).await
        }

        /// The receipt is that of the command's own operation, so `once` is left to the command.
        async fn exec(&self, request: Request<ExecRequest>) -> Reply<ExecResponse> {
            let (call, _place) =
                &self.admit(&self.access(&request)?, Need::Write, &request.get_ref().profile)?;
            let here = |mut request: ExecRequest| async move {
                Box::pin(commands::exec(identified!(call.clone(), request), request)).await
            };
            let there = |peer: Peer, request| async move { peer.sessions().exec(request).await };
            self.at_owner(request.into_inner(), here, there).await
        }
    }
}

service! {
    KnowledgeService;
    reads Read {
        recall(RecallRequest) -> RecallResponse = recall::recall;
        list_memories(ListMemoriesRequest) -> ListMemoriesResponse = memories::list;
        get_memory(GetMemoryRequest) -> GetMemoryResponse = memories::get;
        list_skills(ListSkillsRequest) -> ListSkillsResponse = skills::list;
        get_skill(GetSkillRequest) -> GetSkillResponse = skills::get;
        list_changesets(ListChangesetsRequest) -> ListChangesetsResponse = changesets::list;
        get_changeset(GetChangesetRequest) -> GetChangesetResponse = changesets::get;
        export_changesets(ExportChangesetsRequest) -> ExportChangesetsResponse = archive::export;
        export_erasures(ExportErasuresRequest) -> ExportErasuresResponse = archive::export_erasures;
    }
    mutations Write {
        put_memory(PutMemoryRequest) -> PutMemoryResponse = memories::put;
        propose_memory(ProposeMemoryRequest) -> ProposeMemoryResponse = memories::propose;
        delete_memory(DeleteMemoryRequest) -> DeleteMemoryResponse = memories::delete;
        put_skill(PutSkillRequest) -> PutSkillResponse = skills::put;
        delete_skill(DeleteSkillRequest) -> DeleteSkillResponse = skills::delete;
        approve_changeset(ApproveChangesetRequest) -> ApproveChangesetResponse = changesets::approve;
        reject_changeset(RejectChangesetRequest) -> RejectChangesetResponse = changesets::reject;
        revert_changeset(RevertChangesetRequest) -> RevertChangesetResponse = changesets::revert;
        import_changeset(ImportChangesetRequest) -> ImportChangesetResponse = archive::import;
        import_erasures(ImportErasuresRequest) -> ImportErasuresResponse = archive::import_erasures;
    }
}

service! {
    ScheduleService;
    reads Read {
        list_schedules(ListSchedulesRequest) -> ListSchedulesResponse = schedules::list;
    }
    mutations Write {
        create_schedule(CreateScheduleRequest) -> CreateScheduleResponse = schedules::create;
        update_schedule(UpdateScheduleRequest) -> UpdateScheduleResponse = schedules::update;
        delete_schedule(DeleteScheduleRequest) -> DeleteScheduleResponse = schedules::delete;
    }
}

service! {
    ProfileService;
    reads Read {
        get_statistics(GetStatisticsRequest) -> GetStatisticsResponse = statistics::get;
    }
    mutations Write {
        update_profile(UpdateProfileRequest) -> UpdateProfileResponse = profiles::update;
    }
    mutations Admin {
        create_profile(CreateProfileRequest) -> CreateProfileResponse = profiles::create;
        delete_profile(DeleteProfileRequest) -> DeleteProfileResponse = profiles::delete;
    }
    others {
        /// This is how a client finds out which profiles it has, so it need not name one.
        async fn list_profiles(
            &self,
            request: Request<ListProfilesRequest>,
        ) -> Reply<ListProfilesResponse> {
            let (access, request) = (self.access(&request)?, request.into_inner());
            let own = access.profiles().filter(|_| request.profile.is_empty());
            let profile = own.iter().flatten().next().unwrap_or(&request.profile);
            let (call, _place) = self.admit(&access, Need::Read, profile)?;
            Ok(profiles::list(call, request).await?.into())
        }
    }
}

service! {
    AdminService;
    reads Admin {
        list_tokens(ListTokensRequest) -> ListTokensResponse = admin::list_tokens;
        get_cluster(GetClusterRequest) -> GetClusterResponse = admin::cluster;
        rebuild_index(RebuildIndexRequest) -> RebuildIndexResponse = admin::rebuild_index;
        check_model(CheckModelRequest) -> CheckModelResponse = admin::check_model;
        stop_server(StopServerRequest) -> StopServerResponse = admin::stop_server;
    }
    mutations Admin {
        create_token(CreateTokenRequest) -> CreateTokenResponse = admin::create_token;
        revoke_token(RevokeTokenRequest) -> RevokeTokenResponse = admin::revoke_token;
    }
    others {
        /// A one-time token has no other right, so the operation checks it.
        async fn redeem_token(&self, request: Request<RedeemTokenRequest>) -> Reply<RedeemTokenResponse> {
            let (access, request) = (self.access(&request)?, request.into_inner());
            let token = access.one_time();
            let (call, _place) = match token.as_ref().map(|token| token.profiles.first()) {
                Some(own) => self.admit(&Access::UNLIMITED, Need::Admin, own.map_or("", |own| own))?,
                None => self.admit(&access, Need::Admin, &request.profile)?,
            };
            Ok(admin::redeem_token(call, token, request).await?.into())
        }
    }
}
