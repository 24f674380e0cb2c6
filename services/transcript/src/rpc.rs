//! `TranscriptStoreService`: each handler calls one operation.

use std::sync::Arc;

use afterword_kit::ProfileName;
use afterword_proto::internal::v1::{transcript_store_service_server::TranscriptStoreService, *};
use tonic::{Request, Response, Status};

use crate::store::{Intent, Store};

type Reply<T> = Result<Response<T>, Status>;

pub(crate) struct Service(pub(crate) Arc<Store>);

/// Implements the service. Each row's expression is its response, and may use the names given first.
macro_rules! service {
    (
        |$store:ident, $profile:ident, $request:ident|
        across profiles { $($name:ident($input:ty) -> $output:ty = $body:expr;)* }
        within one { $($intent:ident $inner:ident($inner_input:ty) -> $inner_output:ty = $inner_body:expr;)* }
    ) => {
        #[tonic::async_trait]
        #[allow(unused_variables, reason = "not every row needs every name")]
        impl TranscriptStoreService for Service {
            $(async fn $name(&self, request: Request<$input>) -> Reply<$output> {
                let ($store, $request) = (&self.0, request.into_inner());
                Ok($body.into())
            })*

            $(async fn $inner(&self, request: Request<$inner_input>) -> Reply<$inner_output> {
                let ($store, $request) = (Arc::clone(&self.0), Box::new(request.into_inner()));
                let name = $request.profile.clone();
                let operation = |$profile: crate::store::Profile| async move {
                    let $request = *$request;
                    let response: $inner_output = $inner_body;
                    Ok(response)
                };
                Ok(self.0.within(&name, Intent::$intent, operation).await?.into())
            })*
        }
    };
}

service! {
    |store, profile, request|
    across profiles {
        check_health(CheckHealthRequest) -> CheckHealthResponse = store.health().await;
        make_room(MakeRoomRequest) -> MakeRoomResponse = {
            store.make_room().await;
            MakeRoomResponse {}
        };
        renew_lease(RenewLeaseRequest) -> RenewLeaseResponse = store.renew_lease(request).await?;
        end_lease(EndLeaseRequest) -> EndLeaseResponse =
            store.end_lease(request.node_id, i64::MAX).await.map(|()| EndLeaseResponse {})?;
        list_nodes(ListNodesRequest) -> ListNodesResponse =
            ListNodesResponse { nodes: store.nodes().await? };
        list_open_sessions(ListOpenSessionsRequest) -> ListOpenSessionsResponse =
            ListOpenSessionsResponse { sessions: store.open_sessions(&request).await? };
        list_untidy_profiles(ListUntidyProfilesRequest) -> ListUntidyProfilesResponse =
            ListUntidyProfilesResponse { profiles: store.untidy_profiles(request).await? };

        create_profile(CreateProfileRequest) -> CreateProfileResponse = {
            let name = ProfileName::parse(&request.profile)?;
            store.create_profile(name, request.created_at, request.receipt).await?;
            CreateProfileResponse {}
        };
        get_profile(GetProfileRequest) -> GetProfileResponse = {
            let name = ProfileName::parse(&request.profile)?;
            GetProfileResponse { profile: Some(store.get_profile(&name).await?) }
        };
        update_profile(UpdateProfileRequest) -> UpdateProfileResponse =
            store.update_profile(request).await.map(|()| UpdateProfileResponse {})?;
        list_profiles(ListProfilesRequest) -> ListProfilesResponse = {
            store.get_profile(&ProfileName::parse(&request.profile)?).await?;
            let page = store.list_profiles(&request.after_name, request.limit).await?;
            ListProfilesResponse { profiles: page.items, more: page.more }
        };
        delete_profile(DeleteProfileRequest) -> DeleteProfileResponse = {
            store.delete_profile(ProfileName::parse(&request.profile)?, request.receipt).await?;
            DeleteProfileResponse {}
        };
        find_receipt(FindReceiptRequest) -> FindReceiptResponse = {
            let name = ProfileName::parse(&request.profile)?;
            FindReceiptResponse { receipt: store.find_receipt(name, &request.request_id).await? }
        };

        create_token(CreateTokenRequest) -> CreateTokenResponse =
            Box::pin(store.create_token(request)).await.map(|()| CreateTokenResponse {})?;
        list_tokens(ListTokensRequest) -> ListTokensResponse = store.list_tokens(request).await?;
        find_tokens(FindTokensRequest) -> FindTokensResponse = store.find_tokens(&request.sha256s).await?;
        delete_token(DeleteTokenRequest) -> DeleteTokenResponse =
            store.delete_token(request).await.map(|()| DeleteTokenResponse {})?;

        put_schedule(PutScheduleRequest) -> PutScheduleResponse =
            Box::pin(store.put_schedule(request)).await.map(|()| PutScheduleResponse {})?;
        get_schedule(GetScheduleRequest) -> GetScheduleResponse = store.schedule(&request).await?;
        delete_schedule(DeleteScheduleRequest) -> DeleteScheduleResponse =
            store.delete_schedule(request).await.map(|()| DeleteScheduleResponse {})?;
        list_schedules(ListSchedulesRequest) -> ListSchedulesResponse = store.schedules(&request).await?;
        list_due_schedules(ListDueSchedulesRequest) -> ListDueSchedulesResponse = store.due_schedules(&request).await?;
    }
    within one {
        Write claim_session(ClaimSessionRequest) -> ClaimSessionResponse = store.claim(profile, request).await?;
        Write release_session(ReleaseSessionRequest) -> ReleaseSessionResponse = {
            profile.release(request.session_id, request.head.into()).await?;
            ReleaseSessionResponse {}
        };
        Read list_owners(ListOwnersRequest) -> ListOwnersResponse = store.owners(profile, request).await?;
        Write commit(CommitRequest) -> CommitResponse = {
            let shrinks = request.erase && store.is_short_of_room();
            let erased = request.erase.then(|| (request.profile.clone(), request.base.clone().unwrap_or_default()));
            let committed = profile.commit(Box::new(request), shrinks).await?;
            if let Some((name, head)) = erased
                && let Err(error) = Box::pin(store.erase_schedules(&name, &head.instance_id)).await
            {
                tracing::warn!(%error, "cannot erase a session's schedules");
            }
            committed
        };

        Read get_session(GetSessionRequest) -> GetSessionResponse = {
            let session = profile.session(&request, &store.living_ids().await?).await?;
            GetSessionResponse { session: Some(session) }
        };
        Read list_sessions(ListSessionsRequest) -> ListSessionsResponse =
            profile.sessions(&request, &store.living_ids().await?).await?;
        Read get_run(GetRunRequest) -> GetRunResponse = profile.run(&request).await?;
        Read list_runs(ListRunsRequest) -> ListRunsResponse = profile.runs(&request).await?;
        Lookup list_messages(ListMessagesRequest) -> ListMessagesResponse = {
            let (name, span) = (ProfileName::parse(&request.profile)?, request.span());
            let mut page = profile.messages(request).await?;
            if span == Span::Context {
                page.time_zone = store.get_profile(&name).await?.time_zone;
            }
            page
        };
        Read show_messages(ShowMessagesRequest) -> ShowMessagesResponse =
            profile.shown_messages(&request.query.unwrap_or_default()).await?;
        Read get_message(GetMessageRequest) -> GetMessageResponse =
            GetMessageResponse { message: Some(profile.message(&request).await?) };
        Read list_user_message_ids(ListUserMessageIdsRequest) -> ListUserMessageIdsResponse =
            ListUserMessageIdsResponse { message_ids: profile.user_message_ids(&request).await? };
        Read list_compactions(ListCompactionsRequest) -> ListCompactionsResponse =
            profile.compactions(&request).await?;
        Read list_forgotten_turns(ListForgottenTurnsRequest) -> ListForgottenTurnsResponse =
            ListForgottenTurnsResponse { turn_ids: profile.forgotten_turns(&request.session_id).await? };
        Read find_external_ids(FindExternalIdsRequest) -> FindExternalIdsResponse =
            FindExternalIdsResponse { external_ids: profile.external_ids(&request).await? };
        Read list_events(ListEventsRequest) -> ListEventsResponse =
            ListEventsResponse { entries: profile.events(&request).await? };
        Read get_blob(GetBlobRequest) -> GetBlobResponse = GetBlobResponse { data: profile.blob(&request).await? };

        Write search(SearchRequest) -> SearchResponse = profile.search(request).await?;
        Write rebuild_index(RebuildIndexRequest) -> RebuildIndexResponse =
            profile.rebuild_index().await.map(|()| RebuildIndexResponse {})?;

        Read list_grants(ListGrantsRequest) -> ListGrantsResponse =
            ListGrantsResponse { grants: profile.grants(&request.session_id).await? };
        Write delete_grants(DeleteGrantsRequest) -> DeleteGrantsResponse =
            profile.delete_grants(request.tool, request.receipt).await.map(|()| DeleteGrantsResponse {})?;

        Lookup get_knowledge_stamp(GetKnowledgeStampRequest) -> GetKnowledgeStampResponse =
            GetKnowledgeStampResponse {
                stamp: Some(profile.stamp().await?),
                time_zone: store.get_profile(&ProfileName::parse(&request.profile)?).await?.time_zone,
            };
        Read list_items(ListItemsRequest) -> ListItemsResponse = profile.items(&request).await?;
        Read rank_memories(RankMemoriesRequest) -> RankMemoriesResponse = profile.rank_memories(&request).await?;
        Read find_ids(FindIdsRequest) -> FindIdsResponse = FindIdsResponse { ids: profile.ids(&request).await? };
        Lookup recall(RecallRequest) -> RecallResponse = Box::pin(store.recall(profile, request)).await?;
        Lookup read_around(ReadAroundRequest) -> ReadAroundResponse =
            ReadAroundResponse { messages: Box::pin(store.read_around(profile, request)).await? };
        Read list_edits(ListEditsRequest) -> ListEditsResponse = profile.edits(&request).await?;
        Read list_changesets(ListChangesetsRequest) -> ListChangesetsResponse =
            profile.changesets(&request).await?;
        Read list_erasures(ListErasuresRequest) -> ListErasuresResponse = profile.erasures(&request).await?;
        Read tally(TallyRequest) -> TallyResponse = profile.tally(&request.day_starts).await?;
        Read preview_rewind(PreviewRewindRequest) -> PreviewRewindResponse =
            profile.preview_rewind(&request).await?;
        Write commit_knowledge(CommitKnowledgeRequest) -> CommitKnowledgeResponse = {
            let change = request.change.unwrap_or_default();
            let shrinks = !change.erase.is_empty() && store.is_short_of_room();
            profile.commit_knowledge(change, request.receipt, shrinks).await?;
            CommitKnowledgeResponse {}
        };
    }
}
