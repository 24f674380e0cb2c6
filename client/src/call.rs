//! Unary calls that ride out a restart or a takeover.

use std::time::Duration;

use backon::{ExponentialBuilder, Retryable};
use tokio::time::Instant;
use tonic::Status;

use crate::{Client, Error, v1::*};

pub(crate) const BACKOFF: ExponentialBuilder = ExponentialBuilder::new()
    .with_min_delay(Duration::from_millis(50))
    .with_max_delay(Duration::from_secs(1))
    .with_jitter()
    .without_max_times();

/// The request of a unary RPC. Only this crate implements it.
pub trait Call: Clone + Send + sealed::Sealed {
    type Response;

    #[doc(hidden)]
    fn send(self, client: &Client) -> impl Future<Output = Result<Self::Response, Status>> + Send;
}

mod sealed {
    pub trait Sealed {
        /// A mutation's.
        fn request_id(&mut self) -> Option<&mut String> {
            None
        }
    }
}

/// For a caller that repeats a mutation itself, or needs to know its id.
pub fn new_request_id() -> String {
    uuid::Uuid::now_v7().to_string()
}

impl Client {
    /// Makes a call, and repeats it after each [transient](Error::is_transient) failure until its
    /// [patience](Self::with_patience) is spent. A mutation gets a `request_id` if it has none, so it is done once.
    pub async fn call<C: Call>(&self, mut request: C) -> Result<C::Response, Error> {
        if let Some(id) = request.request_id().filter(|id| id.is_empty()) {
            *id = new_request_id();
        }
        // From the first failure, since a call such as WaitRun may rightly take any time.
        let mut failing_since = None;
        let attempt = move || {
            let sent = request.clone().send(self);
            async { sent.await.map_err(Error::from) }
        };
        let again = |error: &Error| {
            error.is_transient()
                && failing_since.get_or_insert_with(Instant::now).elapsed() < self.patience
        };
        attempt.retry(BACKOFF).when(again).await
    }
}

macro_rules! calls {
    ($($service:ident { $($rpc:ident($request:ty $(, $id:ident)?) -> $response:ty;)* })*) => {$($(
        impl sealed::Sealed for $request {
            $(fn request_id(&mut self) -> Option<&mut String> {
                Some(&mut self.$id)
            })?
        }

        impl Call for $request {
            type Response = $response;

            async fn send(self, client: &Client) -> Result<$response, Status> {
                client.$service().$rpc(self).await.map(tonic::Response::into_inner)
            }
        }
    )*)*};
}

calls! {
    sessions {
        create_session(CreateSessionRequest, request_id) -> CreateSessionResponse;
        get_session(GetSessionRequest) -> GetSessionResponse;
        resolve_session(ResolveSessionRequest, request_id) -> ResolveSessionResponse;
        update_session(UpdateSessionRequest, request_id) -> UpdateSessionResponse;
        list_sessions(ListSessionsRequest) -> ListSessionsResponse;
        close_session(CloseSessionRequest, request_id) -> CloseSessionResponse;
        delete_session(DeleteSessionRequest, request_id) -> DeleteSessionResponse;
        submit(SubmitRequest, request_id) -> SubmitResponse;
        cancel(CancelRequest, request_id) -> CancelResponse;
        respond_to_approval(RespondToApprovalRequest, request_id) -> RespondToApprovalResponse;
        get_run(GetRunRequest) -> GetRunResponse;
        wait_run(WaitRunRequest) -> WaitRunResponse;
        list_runs(ListRunsRequest) -> ListRunsResponse;
        start_side_run(StartSideRunRequest, request_id) -> StartSideRunResponse;
        list_messages(ListMessagesRequest) -> ListMessagesResponse;
        get_context(GetContextRequest) -> GetContextResponse;
        get_diff(GetDiffRequest) -> GetDiffResponse;
        search(SearchRequest) -> SearchResponse;
        undo(UndoRequest, request_id) -> UndoResponse;
        redo(RedoRequest, request_id) -> RedoResponse;
        edit_turn(EditTurnRequest, request_id) -> EditTurnResponse;
        retry(RetryRequest, request_id) -> RetryResponse;
        fork(ForkRequest, request_id) -> ForkResponse;
        compact(CompactRequest, request_id) -> CompactResponse;
        reset(ResetRequest, request_id) -> ResetResponse;
        set_model(SetModelRequest, request_id) -> SetModelResponse;
        set_instructions(SetInstructionsRequest, request_id) -> SetInstructionsResponse;
        refine(RefineRequest, request_id) -> RefineResponse;
        curate(CurateRequest, request_id) -> CurateResponse;
        exec(ExecRequest, request_id) -> ExecResponse;
        list_commands(ListCommandsRequest) -> ListCommandsResponse;
        list_models(ListModelsRequest) -> ListModelsResponse;
        list_tools(ListToolsRequest) -> ListToolsResponse;
        reload_tools(ReloadToolsRequest, request_id) -> ReloadToolsResponse;
        revoke_approval(RevokeApprovalRequest, request_id) -> RevokeApprovalResponse;
    }
    knowledge {
        recall(RecallRequest) -> RecallResponse;
        list_memories(ListMemoriesRequest) -> ListMemoriesResponse;
        get_memory(GetMemoryRequest) -> GetMemoryResponse;
        put_memory(PutMemoryRequest, request_id) -> PutMemoryResponse;
        propose_memory(ProposeMemoryRequest, request_id) -> ProposeMemoryResponse;
        delete_memory(DeleteMemoryRequest, request_id) -> DeleteMemoryResponse;
        list_skills(ListSkillsRequest) -> ListSkillsResponse;
        get_skill(GetSkillRequest) -> GetSkillResponse;
        put_skill(PutSkillRequest, request_id) -> PutSkillResponse;
        delete_skill(DeleteSkillRequest, request_id) -> DeleteSkillResponse;
        list_changesets(ListChangesetsRequest) -> ListChangesetsResponse;
        get_changeset(GetChangesetRequest) -> GetChangesetResponse;
        approve_changeset(ApproveChangesetRequest, request_id) -> ApproveChangesetResponse;
        reject_changeset(RejectChangesetRequest, request_id) -> RejectChangesetResponse;
        revert_changeset(RevertChangesetRequest, request_id) -> RevertChangesetResponse;
        export_changesets(ExportChangesetsRequest) -> ExportChangesetsResponse;
        import_changeset(ImportChangesetRequest, request_id) -> ImportChangesetResponse;
        export_erasures(ExportErasuresRequest) -> ExportErasuresResponse;
        import_erasures(ImportErasuresRequest, request_id) -> ImportErasuresResponse;
    }
    profiles {
        create_profile(CreateProfileRequest, request_id) -> CreateProfileResponse;
        list_profiles(ListProfilesRequest) -> ListProfilesResponse;
        update_profile(UpdateProfileRequest, request_id) -> UpdateProfileResponse;
        get_statistics(GetStatisticsRequest) -> GetStatisticsResponse;
        delete_profile(DeleteProfileRequest, request_id) -> DeleteProfileResponse;
    }
    schedules {
        create_schedule(CreateScheduleRequest, request_id) -> CreateScheduleResponse;
        list_schedules(ListSchedulesRequest) -> ListSchedulesResponse;
        update_schedule(UpdateScheduleRequest, request_id) -> UpdateScheduleResponse;
        delete_schedule(DeleteScheduleRequest, request_id) -> DeleteScheduleResponse;
    }
    admin {
        create_token(CreateTokenRequest, request_id) -> CreateTokenResponse;
        list_tokens(ListTokensRequest) -> ListTokensResponse;
        revoke_token(RevokeTokenRequest, request_id) -> RevokeTokenResponse;
        redeem_token(RedeemTokenRequest) -> RedeemTokenResponse;
        get_cluster(GetClusterRequest) -> GetClusterResponse;
        rebuild_index(RebuildIndexRequest) -> RebuildIndexResponse;
        check_model(CheckModelRequest) -> CheckModelResponse;
        stop_server(StopServerRequest) -> StopServerResponse;
    }
}
