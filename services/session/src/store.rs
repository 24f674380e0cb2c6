//! The transcript store, scoped to one profile. No method here can reach another's data.

use afterword_kit::{Head, ProfileName, Result, StoreClient};
use afterword_proto::{
    internal::v1::*,
    v1::{Compaction, Profile},
};

/// Makes one of the store's calls that are safe to repeat.
macro_rules! call {
    ($client:expr, $rpc:ident, $request:expr) => {
        $client
            .call($request, |mut client, request| async move { client.$rpc(request).await })
            .await
    };
}
pub(crate) use call;

#[derive(Clone)]
pub(crate) struct ProfileStore {
    client: StoreClient,
    name: ProfileName,
}

impl ProfileStore {
    pub(crate) fn new(client: StoreClient, name: ProfileName) -> Self {
        Self { client, name }
    }

    pub(crate) fn name(&self) -> &ProfileName {
        &self.name
    }

    fn profile(&self) -> String {
        self.name.to_string()
    }

    /// Fails unless the profile exists.
    pub(crate) async fn require(&self) -> Result<()> {
        self.get().await.map(drop)
    }

    pub(crate) async fn get(&self) -> Result<Profile> {
        let request = GetProfileRequest { profile: self.profile() };
        Ok(call!(self.client, get_profile, request)?.profile.unwrap_or_default())
    }

    pub(crate) async fn update(
        &self,
        require_learning_approval: Option<bool>,
        receipt: Option<Receipt>,
    ) -> Result<()> {
        let request =
            UpdateProfileRequest { profile: self.profile(), require_learning_approval, receipt };
        call!(self.client, update_profile, request).map(drop)
    }

    pub(crate) async fn create(&self, created_at: i64, receipt: Option<Receipt>) -> Result<()> {
        let request = CreateProfileRequest { profile: self.profile(), created_at, receipt };
        let rpc =
            self.client.call_once(request, |mut c, r| async move { c.create_profile(r).await });
        rpc.await.map(drop)
    }

    pub(crate) async fn delete(&self, receipt: Option<Receipt>) -> Result<()> {
        let request = DeleteProfileRequest { profile: self.profile(), receipt };
        let rpc =
            self.client.call_once(request, |mut c, r| async move { c.delete_profile(r).await });
        rpc.await.map(drop)
    }

    pub(crate) async fn list_profiles(
        &self,
        after_name: String,
        limit: u32,
    ) -> Result<ListProfilesResponse> {
        let request = ListProfilesRequest { profile: self.profile(), after_name, limit };
        call!(self.client, list_profiles, request)
    }

    pub(crate) async fn blob(&self, session_id: &str, sha256: &str) -> Result<Vec<u8>> {
        self.client.blob(&self.name, session_id, sha256).await
    }

    /// The profile's, and with a `session_id` also that session's.
    pub(crate) async fn grants(&self, session_id: &str) -> Result<Vec<Grant>> {
        let request =
            ListGrantsRequest { profile: self.profile(), session_id: session_id.to_owned() };
        Ok(call!(self.client, list_grants, request)?.grants)
    }

    pub(crate) async fn delete_grants(&self, tool: String, receipt: Option<Receipt>) -> Result<()> {
        let request = DeleteGrantsRequest { profile: self.profile(), tool, receipt };
        let rpc =
            self.client.call_once(request, |mut c, r| async move { c.delete_grants(r).await });
        rpc.await.map(drop)
    }

    pub(crate) async fn receipt(&self, request_id: &str) -> Result<Option<Receipt>> {
        let request = FindReceiptRequest { profile: self.profile(), request_id: request_id.into() };
        Ok(call!(self.client, find_receipt, request)?.receipt)
    }

    pub(crate) async fn claim(
        &self,
        session_id: &str,
        node_id: &str,
    ) -> Result<ClaimSessionResponse> {
        let (session_id, node_id) = (session_id.into(), node_id.into());
        let request = ClaimSessionRequest { profile: self.profile(), session_id, node_id };
        call!(self.client, claim_session, request)
    }

    pub(crate) async fn release(&self, session_id: &str, head: &Head) -> Result<()> {
        let (session_id, head) = (session_id.into(), Some(head.into()));
        let request = ReleaseSessionRequest { profile: self.profile(), session_id, head };
        call!(self.client, release_session, request).map(drop)
    }

    pub(crate) async fn commit(&self, request: CommitRequest) -> Result<CommitResponse> {
        call!(self.client, commit, CommitRequest { profile: self.profile(), ..request })
    }

    pub(crate) async fn session(&self, session_id: &str) -> Result<SessionRecord> {
        let request = GetSessionRequest {
            profile: self.profile(),
            session_id: session_id.into(),
            source_key: String::new(),
        };
        Ok(call!(self.client, get_session, request)?.session.unwrap_or_default())
    }

    pub(crate) async fn session_by_key(&self, source_key: &str) -> Result<SessionRecord> {
        let request = GetSessionRequest {
            profile: self.profile(),
            session_id: String::new(),
            source_key: source_key.into(),
        };
        Ok(call!(self.client, get_session, request)?.session.unwrap_or_default())
    }

    pub(crate) async fn sessions(
        &self,
        request: ListSessionsRequest,
    ) -> Result<ListSessionsResponse> {
        call!(
            self.client,
            list_sessions,
            ListSessionsRequest { profile: self.profile(), ..request }
        )
    }

    /// `session_id` may be empty.
    pub(crate) async fn run(&self, session_id: &str, run_id: &str) -> Result<GetRunResponse> {
        let (session_id, run_id) = (session_id.into(), run_id.into());
        call!(self.client, get_run, GetRunRequest { profile: self.profile(), session_id, run_id })
    }

    pub(crate) async fn messages(
        &self,
        request: ListMessagesRequest,
    ) -> Result<ListMessagesResponse> {
        call!(
            self.client,
            list_messages,
            ListMessagesRequest { profile: self.profile(), ..request }
        )
    }

    pub(crate) async fn runs(&self, request: ListRunsRequest) -> Result<ListRunsResponse> {
        call!(self.client, list_runs, ListRunsRequest { profile: self.profile(), ..request })
    }

    pub(crate) async fn message(
        &self,
        session_id: &str,
        message_id: &str,
    ) -> Result<MessageRecord> {
        let (session_id, message_id) = (session_id.into(), message_id.into());
        let request = GetMessageRequest { profile: self.profile(), session_id, message_id };
        Ok(call!(self.client, get_message, request)?.message.unwrap_or_default())
    }

    pub(crate) async fn user_message_ids(
        &self,
        session_id: &str,
        before_position: u64,
        limit: u32,
    ) -> Result<Vec<String>> {
        let session_id = session_id.into();
        let request = ListUserMessageIdsRequest {
            profile: self.profile(),
            session_id,
            before_position,
            limit,
        };
        Ok(call!(self.client, list_user_message_ids, request)?.message_ids)
    }

    /// Those that are not void, newest first.
    pub(crate) async fn compactions(
        &self,
        session_id: &str,
        before_revision: Option<u64>,
        limit: u32,
    ) -> Result<ListCompactionsResponse> {
        let session_id = session_id.into();
        let request =
            ListCompactionsRequest { profile: self.profile(), session_id, before_revision, limit };
        call!(self.client, list_compactions, request)
    }

    /// Those that are not void, oldest first.
    pub(crate) async fn all_compactions(&self, session_id: &str) -> Result<Vec<Compaction>> {
        let mut all: Vec<CompactionRecord> = Vec::new();
        loop {
            let page = self
                .compactions(session_id, all.last().map(|last| last.revision), u32::MAX)
                .await?;
            all.extend(page.compactions);
            if !page.more {
                return Ok(all.into_iter().rev().filter_map(|record| record.compaction).collect());
            }
        }
    }

    pub(crate) async fn search(&self, request: SearchRequest) -> Result<SearchResponse> {
        call!(self.client, search, SearchRequest { profile: self.profile(), ..request })
    }

    /// It is sent once, since a repeat would start from nothing again.
    pub(crate) async fn rebuild_index(&self) -> Result<()> {
        let request = RebuildIndexRequest { profile: self.profile() };
        self.client
            .call_once(request, |mut c, r| async move { c.rebuild_index(r).await })
            .await
            .map(drop)
    }

    pub(crate) async fn known_external_ids(
        &self,
        session_id: &str,
        ids: Vec<String>,
    ) -> Result<Vec<String>> {
        let session_id = session_id.into();
        let request =
            FindExternalIdsRequest { profile: self.profile(), session_id, external_ids: ids };
        Ok(call!(self.client, find_external_ids, request)?.external_ids)
    }

    pub(crate) async fn events(
        &self,
        session_id: &str,
        after_seq: u64,
        through_seq: u64,
    ) -> Result<Vec<EventEntry>> {
        let session_id = session_id.into();
        let request =
            ListEventsRequest { profile: self.profile(), session_id, after_seq, through_seq };
        Ok(call!(self.client, list_events, request)?.entries)
    }

    /// The knowledge revision, and every edit that was not refused: to one item, or to all for an empty key.
    pub(crate) async fn history(&self, item_key: String) -> Result<(u64, Vec<EditRecord>)> {
        self.client
            .edits(ListEditsRequest {
                profile: self.profile(),
                item_key,
                history: true,
                ..Default::default()
            })
            .await
    }

    pub(crate) async fn edits(&self, request: ListEditsRequest) -> Result<ListEditsResponse> {
        call!(self.client, list_edits, ListEditsRequest { profile: self.profile(), ..request })
    }

    pub(crate) async fn changesets(
        &self,
        request: ListChangesetsRequest,
    ) -> Result<ListChangesetsResponse> {
        call!(
            self.client,
            list_changesets,
            ListChangesetsRequest { profile: self.profile(), ..request }
        )
    }

    pub(crate) async fn preview_rewind(
        &self,
        session_id: &str,
        from_position: u64,
    ) -> Result<PreviewRewindResponse> {
        let request = PreviewRewindRequest {
            profile: self.profile(),
            session_id: session_id.into(),
            from_position,
        };
        call!(self.client, preview_rewind, request)
    }

    /// It is sent once: a repeat of one that had landed would pass for a lost race.
    pub(crate) async fn commit_knowledge(
        &self,
        change: KnowledgeChange,
        receipt: Option<Receipt>,
    ) -> Result<()> {
        let request =
            CommitKnowledgeRequest { profile: self.profile(), change: Some(change), receipt };
        let rpc =
            self.client.call_once(request, |mut c, r| async move { c.commit_knowledge(r).await });
        rpc.await.map(drop)
    }
}
