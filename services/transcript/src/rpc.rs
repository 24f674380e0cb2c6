//! `TranscriptStoreService`: each handler finds its profile and calls one operation.

use std::sync::Arc;

use afterword_kit::ProfileName;
use afterword_proto::internal::v1::{transcript_store_service_server::TranscriptStoreService, *};
use tonic::{Request, Response, Status};

use crate::store::Store;

type Reply<T> = Result<Response<T>, Status>;

pub(crate) struct Service(pub(crate) Arc<Store>);

#[tonic::async_trait]
impl TranscriptStoreService for Service {
    async fn renew_lease(&self, request: Request<RenewLeaseRequest>) -> Reply<RenewLeaseResponse> {
        self.0.renew_lease(request.into_inner()).await?;
        Ok(RenewLeaseResponse {}.into())
    }

    async fn end_lease(&self, request: Request<EndLeaseRequest>) -> Reply<EndLeaseResponse> {
        self.0.end_lease(request.into_inner().node_id).await?;
        Ok(EndLeaseResponse {}.into())
    }

    async fn list_open_sessions(
        &self,
        request: Request<ListOpenSessionsRequest>,
    ) -> Reply<ListOpenSessionsResponse> {
        let sessions = self.0.open_sessions(request.get_ref()).await?;
        Ok(ListOpenSessionsResponse { sessions }.into())
    }

    async fn create_profile(
        &self,
        request: Request<CreateProfileRequest>,
    ) -> Reply<CreateProfileResponse> {
        let CreateProfileRequest { profile, created_at, receipt } = request.into_inner();
        self.0.create_profile(ProfileName::parse(&profile)?, created_at, receipt).await?;
        Ok(CreateProfileResponse {}.into())
    }

    async fn get_profile(&self, request: Request<GetProfileRequest>) -> Reply<GetProfileResponse> {
        let profile = self.0.get_profile(&ProfileName::parse(&request.get_ref().profile)?).await?;
        Ok(GetProfileResponse { profile: Some(profile) }.into())
    }

    async fn update_profile(
        &self,
        request: Request<UpdateProfileRequest>,
    ) -> Reply<UpdateProfileResponse> {
        self.0.update_profile(request.into_inner()).await?;
        Ok(UpdateProfileResponse {}.into())
    }

    async fn list_profiles(
        &self,
        request: Request<ListProfilesRequest>,
    ) -> Reply<ListProfilesResponse> {
        let request = request.into_inner();
        self.0.profile(&request.profile).await?;
        let page = self.0.list_profiles(&request.after_name, request.limit).await?;
        Ok(ListProfilesResponse { profiles: page.items, more: page.more }.into())
    }

    async fn delete_profile(
        &self,
        request: Request<DeleteProfileRequest>,
    ) -> Reply<DeleteProfileResponse> {
        let DeleteProfileRequest { profile, receipt } = request.into_inner();
        self.0.delete_profile(ProfileName::parse(&profile)?, receipt).await?;
        Ok(DeleteProfileResponse {}.into())
    }

    async fn find_receipt(
        &self,
        request: Request<FindReceiptRequest>,
    ) -> Reply<FindReceiptResponse> {
        let FindReceiptRequest { profile, request_id } = request.into_inner();
        let receipt = self.0.find_receipt(ProfileName::parse(&profile)?, &request_id).await?;
        Ok(FindReceiptResponse { receipt }.into())
    }

    async fn claim_session(
        &self,
        request: Request<ClaimSessionRequest>,
    ) -> Reply<ClaimSessionResponse> {
        let request = request.into_inner();
        let profile = self.0.profile(&request.profile).await?;
        Ok(profile.claim(request, self.0.living_nodes().await?).await?.into())
    }

    async fn release_session(
        &self,
        request: Request<ReleaseSessionRequest>,
    ) -> Reply<ReleaseSessionResponse> {
        let ReleaseSessionRequest { profile, session_id, head } = request.into_inner();
        self.0.profile(&profile).await?.release(session_id, head.into()).await?;
        Ok(ReleaseSessionResponse {}.into())
    }

    async fn commit(&self, request: Request<CommitRequest>) -> Reply<CommitResponse> {
        let request = request.into_inner();
        Ok(self.0.profile(&request.profile).await?.commit(request).await?.into())
    }

    async fn get_blob(&self, request: Request<GetBlobRequest>) -> Reply<GetBlobResponse> {
        let request = request.into_inner();
        Ok(GetBlobResponse { data: self.0.profile(&request.profile).await?.blob(&request).await? }
            .into())
    }

    async fn list_grants(&self, request: Request<ListGrantsRequest>) -> Reply<ListGrantsResponse> {
        let ListGrantsRequest { profile, session_id } = request.into_inner();
        Ok(ListGrantsResponse {
            grants: self.0.profile(&profile).await?.grants(&session_id).await?,
        }
        .into())
    }

    async fn delete_grants(
        &self,
        request: Request<DeleteGrantsRequest>,
    ) -> Reply<DeleteGrantsResponse> {
        let DeleteGrantsRequest { profile, tool, receipt } = request.into_inner();
        self.0.profile(&profile).await?.delete_grants(tool, receipt).await?;
        Ok(DeleteGrantsResponse {}.into())
    }

    async fn get_session(&self, request: Request<GetSessionRequest>) -> Reply<GetSessionResponse> {
        let request = request.into_inner();
        let profile = self.0.profile(&request.profile).await?;
        let session = profile.session(&request, &self.0.living_nodes().await?).await?;
        Ok(GetSessionResponse { session: Some(session) }.into())
    }

    async fn list_sessions(
        &self,
        request: Request<ListSessionsRequest>,
    ) -> Reply<ListSessionsResponse> {
        let request = request.into_inner();
        let profile = self.0.profile(&request.profile).await?;
        Ok(profile.sessions(&request, &self.0.living_nodes().await?).await?.into())
    }

    async fn get_run(&self, request: Request<GetRunRequest>) -> Reply<GetRunResponse> {
        let request = request.into_inner();
        Ok(self.0.profile(&request.profile).await?.run(&request).await?.into())
    }

    async fn list_messages(
        &self,
        request: Request<ListMessagesRequest>,
    ) -> Reply<ListMessagesResponse> {
        let request = request.into_inner();
        Ok(self.0.profile(&request.profile).await?.messages(&request).await?.into())
    }

    async fn list_runs(&self, request: Request<ListRunsRequest>) -> Reply<ListRunsResponse> {
        let request = request.into_inner();
        Ok(self.0.profile(&request.profile).await?.runs(&request).await?.into())
    }

    async fn get_message(&self, request: Request<GetMessageRequest>) -> Reply<GetMessageResponse> {
        let request = request.into_inner();
        let message = self.0.profile(&request.profile).await?.message(&request).await?;
        Ok(GetMessageResponse { message: Some(message) }.into())
    }

    async fn list_user_message_ids(
        &self,
        request: Request<ListUserMessageIdsRequest>,
    ) -> Reply<ListUserMessageIdsResponse> {
        let request = request.into_inner();
        let message_ids =
            self.0.profile(&request.profile).await?.user_message_ids(&request).await?;
        Ok(ListUserMessageIdsResponse { message_ids }.into())
    }

    async fn list_compactions(
        &self,
        request: Request<ListCompactionsRequest>,
    ) -> Reply<ListCompactionsResponse> {
        let request = request.into_inner();
        Ok(self.0.profile(&request.profile).await?.compactions(&request).await?.into())
    }

    async fn search(&self, request: Request<SearchRequest>) -> Reply<SearchResponse> {
        let request = request.into_inner();
        Ok(self.0.profile(&request.profile).await?.search(&request).await?.into())
    }

    async fn find_external_ids(
        &self,
        request: Request<FindExternalIdsRequest>,
    ) -> Reply<FindExternalIdsResponse> {
        let request = request.into_inner();
        let external_ids = self.0.profile(&request.profile).await?.external_ids(&request).await?;
        Ok(FindExternalIdsResponse { external_ids }.into())
    }

    async fn list_events(&self, request: Request<ListEventsRequest>) -> Reply<ListEventsResponse> {
        let request = request.into_inner();
        let entries = self.0.profile(&request.profile).await?.events(&request).await?;
        Ok(ListEventsResponse { entries }.into())
    }

    async fn list_edits(&self, request: Request<ListEditsRequest>) -> Reply<ListEditsResponse> {
        let request = request.into_inner();
        Ok(self.0.profile(&request.profile).await?.edits(&request).await?.into())
    }

    async fn list_changesets(
        &self,
        request: Request<ListChangesetsRequest>,
    ) -> Reply<ListChangesetsResponse> {
        let request = request.into_inner();
        Ok(self.0.profile(&request.profile).await?.changesets(&request).await?.into())
    }

    async fn preview_rewind(
        &self,
        request: Request<PreviewRewindRequest>,
    ) -> Reply<PreviewRewindResponse> {
        let request = request.into_inner();
        Ok(self.0.profile(&request.profile).await?.preview_rewind(&request).await?.into())
    }

    async fn commit_knowledge(
        &self,
        request: Request<CommitKnowledgeRequest>,
    ) -> Reply<CommitKnowledgeResponse> {
        let CommitKnowledgeRequest { profile, change, receipt } = request.into_inner();
        let profile = self.0.profile(&profile).await?;
        profile.commit_knowledge(change.unwrap_or_default(), receipt).await?;
        Ok(CommitKnowledgeResponse {}.into())
    }
}
