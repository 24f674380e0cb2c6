//! The transcript store, scoped to one profile. No method here can reach another's data.
//!
//! Sessions and runs come out of it as this crate's types, and never as their records.

use afterword_kit::{
    Head, MessageId, NodeId, ProfileName, RequestId, Result, RunId, SessionId, StoreClient,
};
use afterword_proto::{
    internal::v1::{self as wire, *},
    v1::{Compaction, Profile},
};

use crate::{
    record::required,
    run::{Run, RunEntry},
    session::Session,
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

pub(crate) enum Claim {
    /// With the session's open runs, oldest first.
    Granted(Box<Session>, Vec<Run>),
    OwnedBy(NodeRecord),
}

/// An event, with the run and the message that it refers to.
pub(crate) type StoredEvent = (EventRecord, Option<Run>, Option<MessageRecord>);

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
        required(call!(self.client, get_profile, request)?.profile, "its profile")
    }

    pub(crate) async fn update(
        &self,
        changes: afterword_proto::v1::UpdateProfileRequest,
        receipt: Option<Receipt>,
    ) -> Result<()> {
        let request =
            UpdateProfileRequest { profile: self.profile(), changes: Some(changes), receipt };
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

    pub(crate) async fn blob(&self, session_id: &SessionId, sha256: &str) -> Result<Vec<u8>> {
        self.client.blob(&self.name, session_id, sha256).await
    }

    /// Up to `length` bytes of a blob.
    pub(crate) async fn blob_piece(
        &self,
        session_id: &SessionId,
        sha256: &str,
        offset: u64,
        length: u32,
    ) -> Result<Vec<u8>> {
        let (session_id, sha256, length) = (session_id.into(), sha256.into(), Some(length));
        let request =
            GetBlobRequest { profile: self.profile(), session_id, sha256, offset, length };
        Ok(call!(self.client, get_blob, request)?.data)
    }

    /// The profile's, and with a `session_id` also that session's.
    pub(crate) async fn grants(&self, session_id: Option<&SessionId>) -> Result<Vec<Grant>> {
        let session_id = session_id.map_or_else(String::new, String::from);
        let request = ListGrantsRequest { profile: self.profile(), session_id };
        Ok(call!(self.client, list_grants, request)?.grants)
    }

    pub(crate) async fn delete_grants(&self, tool: String, receipt: Option<Receipt>) -> Result<()> {
        let request = DeleteGrantsRequest { profile: self.profile(), tool, receipt };
        let rpc =
            self.client.call_once(request, |mut c, r| async move { c.delete_grants(r).await });
        rpc.await.map(drop)
    }

    pub(crate) async fn schedule(&self, schedule_id: &str) -> Result<ScheduleRecord> {
        let request =
            GetScheduleRequest { profile: self.profile(), schedule_id: schedule_id.into() };
        required(call!(self.client, get_schedule, request)?.record, "its schedule")
    }

    pub(crate) async fn schedules(
        &self,
        after_schedule_id: String,
        limit: u32,
    ) -> Result<ListSchedulesResponse> {
        call!(
            self.client,
            list_schedules,
            ListSchedulesRequest { profile: self.profile(), after_schedule_id, limit }
        )
    }

    pub(crate) async fn put_schedule(
        &self,
        record: ScheduleRecord,
        receipt: Option<Receipt>,
    ) -> Result<()> {
        let record = Some(ScheduleRecord { profile: self.profile(), ..record });
        call!(self.client, put_schedule, PutScheduleRequest { record, receipt }).map(drop)
    }

    pub(crate) async fn delete_schedule(
        &self,
        schedule_id: String,
        receipt: Option<Receipt>,
    ) -> Result<()> {
        let request = DeleteScheduleRequest { profile: self.profile(), schedule_id, receipt };
        let rpc =
            self.client.call_once(request, |mut c, r| async move { c.delete_schedule(r).await });
        rpc.await.map(drop)
    }

    pub(crate) async fn receipt(&self, request_id: &RequestId) -> Result<Option<Receipt>> {
        let request = FindReceiptRequest { profile: self.profile(), request_id: request_id.into() };
        Ok(call!(self.client, find_receipt, request)?.receipt)
    }

    pub(crate) async fn claim(&self, session_id: &SessionId, node_id: &NodeId) -> Result<Claim> {
        let (session_id, node_id) = (session_id.into(), node_id.into());
        let request = ClaimSessionRequest { profile: self.profile(), session_id, node_id };
        let claimed = call!(self.client, claim_session, request)?;
        if let Some(owner) = claimed.owner {
            return Ok(Claim::OwnedBy(owner));
        }
        let session = required(claimed.session, "its session")?.try_into()?;
        let open_runs = claimed.open_runs.into_iter().map(Run::try_from).collect::<Result<_>>()?;
        Ok(Claim::Granted(Box::new(session), open_runs))
    }

    pub(crate) async fn release(&self, session_id: &SessionId, head: &Head) -> Result<()> {
        let (session_id, head) = (session_id.into(), Some(head.into()));
        let request = ReleaseSessionRequest { profile: self.profile(), session_id, head };
        call!(self.client, release_session, request).map(drop)
    }

    pub(crate) async fn commit(&self, request: CommitRequest) -> Result<CommitResponse> {
        call!(self.client, commit, CommitRequest { profile: self.profile(), ..request })
    }

    pub(crate) async fn session(&self, session_id: &SessionId) -> Result<Session> {
        let request = GetSessionRequest {
            profile: self.profile(),
            session_id: session_id.into(),
            source_key: String::new(),
        };
        required(call!(self.client, get_session, request)?.session, "its session")?.try_into()
    }

    pub(crate) async fn session_by_key(&self, source_key: &str) -> Result<Session> {
        let request = GetSessionRequest {
            profile: self.profile(),
            session_id: String::new(),
            source_key: source_key.into(),
        };
        required(call!(self.client, get_session, request)?.session, "its session")?.try_into()
    }

    /// A page, and whether there is more.
    pub(crate) async fn sessions(
        &self,
        request: ListSessionsRequest,
    ) -> Result<(Vec<Session>, bool)> {
        let request = ListSessionsRequest { profile: self.profile(), ..request };
        let page = call!(self.client, list_sessions, request)?;
        Ok((page.sessions.into_iter().map(Session::try_from).collect::<Result<_>>()?, page.more))
    }

    /// With a `session_id`, the run must be that session's.
    pub(crate) async fn run(
        &self,
        session_id: Option<&SessionId>,
        run_id: &RunId,
    ) -> Result<RunEntry> {
        let session_id = session_id.map_or_else(String::new, String::from);
        let request = GetRunRequest { profile: self.profile(), session_id, run_id: run_id.into() };
        let found = call!(self.client, get_run, request)?;
        let session_id = required(SessionId::parse(&found.session_id).ok(), "a run's session")?;
        run_entry(session_id, required(found.entry, "its run")?)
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

    pub(crate) async fn shown_messages(
        &self,
        query: ListMessagesRequest,
    ) -> Result<ShowMessagesResponse> {
        call!(
            self.client,
            show_messages,
            ShowMessagesRequest { profile: self.profile(), query: Some(query) }
        )
    }

    /// A page, newest first, and whether there is more.
    pub(crate) async fn runs(
        &self,
        session_id: &SessionId,
        request: ListRunsRequest,
    ) -> Result<(Vec<RunEntry>, bool)> {
        let request =
            ListRunsRequest { profile: self.profile(), session_id: session_id.into(), ..request };
        let page = call!(self.client, list_runs, request)?;
        let entries = page.entries.into_iter().map(|entry| run_entry(session_id.clone(), entry));
        Ok((entries.collect::<Result<_>>()?, page.more))
    }

    pub(crate) async fn message(
        &self,
        session_id: &SessionId,
        message_id: &MessageId,
    ) -> Result<MessageRecord> {
        let (session_id, message_id) = (session_id.into(), message_id.into());
        let request = GetMessageRequest { profile: self.profile(), session_id, message_id };
        required(call!(self.client, get_message, request)?.message, "its message")
    }

    pub(crate) async fn user_message_ids(
        &self,
        session_id: &SessionId,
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
        session_id: &SessionId,
        before_revision: Option<u64>,
        limit: u32,
    ) -> Result<ListCompactionsResponse> {
        let session_id = session_id.into();
        let request =
            ListCompactionsRequest { profile: self.profile(), session_id, before_revision, limit };
        call!(self.client, list_compactions, request)
    }

    pub(crate) async fn forgotten_turns(&self, session_id: &SessionId) -> Result<Vec<String>> {
        let request =
            ListForgottenTurnsRequest { profile: self.profile(), session_id: session_id.into() };
        Ok(call!(self.client, list_forgotten_turns, request)?.turn_ids)
    }

    /// Those that are not void, oldest first.
    pub(crate) async fn all_compactions(&self, session_id: &SessionId) -> Result<Vec<Compaction>> {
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

    pub(crate) async fn recall(
        &self,
        request: RecallRequest,
    ) -> Result<afterword_proto::v1::RecallResponse> {
        required(
            call!(self.client, recall, RecallRequest { profile: self.profile(), ..request })?.found,
            "its hits",
        )
    }

    /// The edits that the items are which Recall finds.
    pub(crate) async fn recalled_items(&self, request: RecallRequest) -> Result<Vec<EditRecord>> {
        Ok(call!(self.client, recall, RecallRequest { profile: self.profile(), ..request })?.items)
    }

    pub(crate) async fn rank_memories(
        &self,
        request: RankMemoriesRequest,
    ) -> Result<Vec<afterword_proto::v1::Memory>> {
        let request = RankMemoriesRequest { profile: self.profile(), ..request };
        Ok(call!(self.client, rank_memories, request)?.memories)
    }

    pub(crate) async fn ids(&self, request: FindIdsRequest) -> Result<Vec<String>> {
        Ok(call!(self.client, find_ids, FindIdsRequest { profile: self.profile(), ..request })?.ids)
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
        session_id: &SessionId,
        ids: Vec<String>,
    ) -> Result<Vec<String>> {
        let session_id = session_id.into();
        let request =
            FindExternalIdsRequest { profile: self.profile(), session_id, external_ids: ids };
        Ok(call!(self.client, find_external_ids, request)?.external_ids)
    }

    pub(crate) async fn events(
        &self,
        session_id: &SessionId,
        after_seq: u64,
        through_seq: u64,
    ) -> Result<Vec<StoredEvent>> {
        let session_id = session_id.into();
        let request =
            ListEventsRequest { profile: self.profile(), session_id, after_seq, through_seq };
        let read = |EventEntry { event, run, message }| {
            Ok((required(event, "its event")?, run.map(Run::try_from).transpose()?, message))
        };
        call!(self.client, list_events, request)?.entries.into_iter().map(read).collect()
    }

    /// Every page of the histories that a request names.
    ///
    /// An item that changes between two pages comes with its earlier revision first, so a write to it fails.
    pub(crate) async fn histories(
        &self,
        mut request: ListEditsRequest,
    ) -> Result<ListEditsResponse> {
        request.profile = self.profile();
        let mut all = call!(self.client, list_edits, request.clone())?;
        while let Some(cursor) = all.cursor.take() {
            request.after = Some(cursor);
            let page = call!(self.client, list_edits, request.clone())?;
            all.edits.extend(page.edits);
            all.cursor = page.cursor;
        }
        Ok(all)
    }

    pub(crate) async fn items(&self, request: ListItemsRequest) -> Result<ListItemsResponse> {
        call!(self.client, list_items, ListItemsRequest { profile: self.profile(), ..request })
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
        session_id: &SessionId,
        from_position: u64,
    ) -> Result<PreviewRewindResponse> {
        let request = PreviewRewindRequest {
            profile: self.profile(),
            session_id: session_id.into(),
            from_position,
        };
        call!(self.client, preview_rewind, request)
    }

    pub(crate) async fn erasures(
        &self,
        after_hash: Option<i64>,
        limit: u32,
    ) -> Result<ListErasuresResponse> {
        call!(
            self.client,
            list_erasures,
            ListErasuresRequest { profile: self.profile(), after_hash, limit }
        )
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

fn run_entry(session_id: SessionId, entry: wire::RunEntry) -> Result<RunEntry> {
    let run = required(entry.run, "its run")?.try_into()?;
    Ok(RunEntry { session_id, run, reply: entry.reply })
}
