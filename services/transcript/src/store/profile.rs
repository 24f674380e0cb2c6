//! Operations on one profile's data.

use std::{collections::HashSet, sync::Arc};

use afterword_kit::{Head, ProfileName, Reason};
use afterword_proto::{EncodedPage, internal::v1::*, shown};
use futures::future::BoxFuture;

use super::{commit, purge::Purges, quiet::Quiet, recall::Recall};
use crate::{
    db::{Connection, Database, sqlite::InUse, write},
    error::{Error, Result},
    tables::{
        blobs, compactions, events, grants,
        knowledge::stamp,
        messages::{self, Range},
        recall::{forgotten, recalled},
        receipts, runs, search, sessions,
    },
};

const LOOKUP_ROWS: u64 = 4;

/// A profile that exists.
pub(crate) struct Profile {
    pub(super) name: ProfileName,
    pub(super) db: Database,
    pub(super) quiet: Arc<Quiet>,
    pub(super) purges: Arc<Purges>,
    pub(super) recall: Arc<Recall>,
    /// On SQLite.
    pub(super) _in_use: Option<InUse>,
}

impl Profile {
    pub(super) async fn find_receipt(&self, request_id: &str) -> Result<Option<Receipt>> {
        receipts::WITHIN_PROFILE.find(&mut self.db.reader().await?, &self.name, request_id).await
    }

    /// The sessions that need an actor, each with its owner; and since when the next that will has been quiet.
    pub(super) async fn open_sessions(
        self,
        quiet_before: Option<i64>,
    ) -> Result<(Vec<(String, Option<String>)>, Option<i64>)> {
        let mut db = self.db.reader().await?;
        let mut open = sessions::with_open_runs(&mut db, &self.name).await?;
        let Some(quiet_before) = quiet_before else { return Ok((open, None)) };
        let quiet = sessions::quiet(&mut db, &self.name).await?;
        let next = quiet.iter().map(|(_, _, since)| *since).find(|since| *since > quiet_before);
        let due = quiet.into_iter().filter(|(_, _, since)| *since <= quiet_before);
        open.extend(due.map(|(session_id, owner, _)| (session_id, owner)));
        Ok((open, next))
    }

    pub(crate) async fn release(self, session_id: String, head: Head) -> Result<()> {
        let Self { name, db, .. } = self;
        db.write(|db| {
            Box::pin(async move { sessions::release(db, &name, &session_id, &head).await })
        })
        .await
    }

    /// With `shrinks`, the room that it frees goes back to the disk.
    pub(crate) async fn commit(
        self,
        request: Box<CommitRequest>,
        shrinks: bool,
    ) -> Result<CommitResponse> {
        let (engine, name, erases) = (self.db.engine(), self.name.clone(), request.erase);
        let work = write(move |db| {
            Box::pin(async move { commit::apply(db, engine, &name, *request).await })
        });
        if erases {
            return Box::pin(self.erase(work, shrinks)).await;
        }
        // The scans have to hear of it even if the caller hangs up.
        let commit = async move {
            let Self { name, db, quiet, _in_use, .. } = self;
            let outcome = db.write(work).await;
            quiet.disturb(&name);
            outcome
        };
        tokio::spawn(commit).await?
    }

    pub(crate) async fn session(
        &self,
        request: &GetSessionRequest,
        living: &HashSet<String>,
    ) -> Result<SessionRecord> {
        let mut db = self.db.reader().await?;
        match request.source_key.as_str() {
            "" => sessions::get(&mut db, &self.name, &request.session_id, living).await,
            source_key => sessions::by_source_key(&mut db, &self.name, source_key, living).await,
        }
    }

    pub(crate) async fn sessions(
        &self,
        request: &ListSessionsRequest,
        living: &HashSet<String>,
    ) -> Result<ListSessionsResponse> {
        let page =
            sessions::list(&mut self.db.reader().await?, &self.name, request, living).await?;
        Ok(ListSessionsResponse { sessions: page.items, more: page.more })
    }

    pub(crate) async fn run(&self, request: &GetRunRequest) -> Result<GetRunResponse> {
        let GetRunRequest { session_id, run_id, .. } = request;
        let mut db = self.db.snapshot().await?;
        let found = runs::find(&mut db, &self.name, run_id).await?;
        if let Some(found) = found.filter(|f| session_id.is_empty() || f.session_id == *session_id)
        {
            return Ok(found);
        }
        if !session_id.is_empty() {
            sessions::locate(&mut db, &self.name, session_id).await?;
        }
        let message = format!("there is no run `{run_id}` here; check the id, session and profile");
        Err(Error::refused(Reason::RunNotFound, message))
    }

    /// A live agent lacks only the last few rows, which take less to read than another thread takes to wake.
    pub(crate) async fn messages(
        self,
        request: ListMessagesRequest,
    ) -> Result<ListMessagesResponse> {
        if let Some(after) =
            request.after_position.filter(|_| request.at.is_some() && !request.newest_first)
        {
            let (db, session) = self.read(&request.session_id).await?;
            if session.last_position.saturating_sub(after) <= LOOKUP_ROWS {
                return self.page((db, session), &request).await;
            }
        }
        let db = self.db.clone();
        db.aside(async move { self.page(self.read(&request.session_id).await?, &request).await })
            .await
    }

    pub(crate) async fn shown_messages(
        &self,
        request: &ListMessagesRequest,
    ) -> Result<ShowMessagesResponse> {
        let ListMessagesResponse { messages, more, head, knowledge, .. } =
            self.page(self.read(&request.session_id).await?, request).await?;
        let cursor = messages.last().map(|last| last.position).filter(|_| more);
        let messages = EncodedPage::encode_messages(messages.into_iter().map(shown::message));
        Ok(ShowMessagesResponse { messages, cursor, head, knowledge })
    }

    async fn page(
        &self,
        (mut db, session): (Connection, sessions::Located),
        request: &ListMessagesRequest,
    ) -> Result<ListMessagesResponse> {
        let head = &session.head;
        if let Some(at) = &request.at
            && (&at.instance_id, at.revision) != (&head.instance_id, head.revision.0)
        {
            let message = "the conversation changed while it was being read; try again";
            return Err(Error::refused(Reason::RevisionConflict, message));
        }
        let (reset_after, span) = (session.reset_after, request.span());
        let mut compaction = None;
        if span == Span::Context {
            let latest = compactions::list(&mut db, session.key, None, 1).await?.items.pop();
            compaction = latest
                .and_then(|record| record.compaction)
                .filter(|c| c.through_position > reset_after);
        }
        let range = match &compaction {
            Some(compaction) => {
                Range { floor: compaction.through_position, kept: compaction.kept_position }
            }
            None if span == Span::Unspecified => Range::default(),
            None => Range { floor: reset_after, kept: None },
        };
        let mut page =
            messages::list(&mut db, self.db.engine(), session.key, range, request).await?;
        if request.with_recalled {
            recalled::attach(&mut db, session.key, &mut page).await?;
        }
        Ok(ListMessagesResponse {
            messages: page.items,
            more: page.more,
            head: Some(head.into()),
            compaction,
            reset_after,
            time_zone: String::new(),
            knowledge: Some(stamp::get(&mut db, &self.name).await?),
        })
    }

    pub(crate) async fn runs(&self, request: &ListRunsRequest) -> Result<ListRunsResponse> {
        let (mut db, session) = self.read(&request.session_id).await?;
        let page = runs::list(&mut db, session.key, request).await?;
        Ok(ListRunsResponse { entries: page.items, more: page.more })
    }

    pub(crate) async fn message(&self, request: &GetMessageRequest) -> Result<MessageRecord> {
        let (mut db, session) = self.read(&request.session_id).await?;
        let missing = || Error::refused(Reason::MessageNotFound, "the session has no such message");
        messages::by_id(&mut db, session.key, &request.message_id).await?.ok_or_else(missing)
    }

    pub(crate) async fn user_message_ids(
        &self,
        request: &ListUserMessageIdsRequest,
    ) -> Result<Vec<String>> {
        let (mut db, session) = self.read(&request.session_id).await?;
        let between = (session.reset_after, request.before_position);
        messages::user_ids(&mut db, session.key, between, request.limit).await
    }

    pub(crate) async fn compactions(
        &self,
        request: &ListCompactionsRequest,
    ) -> Result<ListCompactionsResponse> {
        let (mut db, session) = self.read(&request.session_id).await?;
        let page =
            compactions::list(&mut db, session.key, request.before_revision, request.limit).await?;
        Ok(ListCompactionsResponse { compactions: page.items, more: page.more })
    }

    pub(crate) async fn forgotten_turns(&self, session_id: &str) -> Result<Vec<String>> {
        let (mut db, session) = self.read(session_id).await?;
        forgotten::list(&mut db, session.key).await
    }

    pub(crate) async fn external_ids(
        &self,
        request: &FindExternalIdsRequest,
    ) -> Result<Vec<String>> {
        let (mut db, session) = self.read(&request.session_id).await?;
        messages::find_external(&mut db, session.key, &request.external_ids).await
    }

    pub(crate) async fn events(&self, request: &ListEventsRequest) -> Result<Vec<EventEntry>> {
        let (mut db, session) = self.read(&request.session_id).await?;
        events::list(&mut db, session.key, request.after_seq, request.through_seq).await
    }

    pub(crate) async fn blob(&self, request: &GetBlobRequest) -> Result<Vec<u8>> {
        let (mut db, session) = self.read(&request.session_id).await?;
        let missing = || {
            Error::refused(
                Reason::BlobNotFound,
                "the session has no attachment with that `sha256`; check it",
            )
        };
        blobs::get(&mut db, session.key, request).await?.ok_or_else(missing)
    }

    pub(crate) async fn grants(&self, session_id: &str) -> Result<Vec<Grant>> {
        if session_id.is_empty() {
            return grants::list(&mut self.db.reader().await?, &self.name, None).await;
        }
        let (mut db, session) = self.read(session_id).await?;
        grants::list(&mut db, &self.name, Some(session.key)).await
    }

    pub(crate) async fn delete_grants(self, tool: String, receipt: Option<Receipt>) -> Result<()> {
        let Self { name, db, .. } = self;
        db.write(|db| {
            Box::pin(async move {
                receipts::WITHIN_PROFILE.insert(db, &name, receipt.as_ref(), None).await?;
                if grants::delete(db, &name, &tool).await? {
                    return Ok(());
                }
                let message =
                    format!("`{tool}` has no standing approval; list the tools to see which have");
                Err(Error::refused(Reason::ApprovalNotFound, message))
            })
        })
        .await
    }

    pub(crate) async fn search(self, request: SearchRequest) -> Result<SearchResponse> {
        if !request.session_id.is_empty() {
            self.read(&request.session_id).await?;
        }
        let is_behind = match self.update_index().await {
            Err(error) if error.is_unwritable() => true,
            outcome => outcome.map(|()| false)?,
        };
        let Self { name, db, _in_use, .. } = self;
        let database = db.clone();
        let found = async move {
            if is_behind {
                search::find_also_unindexed(&mut db.snapshot().await?, db.engine(), &name, &request)
                    .await
            } else {
                search::find(&mut db.reader().await?, db.engine(), &name, &request).await
            }
        };
        database.aside(found).await.map_err(Error::in_index)
    }

    pub(crate) async fn rebuild_index(&self) -> Result<()> {
        let (engine, name) = (self.db.engine(), self.name.clone());
        let cleared = self
            .db
            .write_alone(move |db| Box::pin(async move { search::clear(db, engine, &name).await }));
        cleared.await?;
        self.discard_vectors().await?;
        self.update_index().await
    }

    /// Makes some reads where they hold up nothing else. They need not see one state.
    pub(super) async fn read_aside<T, F>(&self, reads: F) -> Result<T>
    where
        T: Send + 'static,
        F: for<'c> FnOnce(&'c mut Connection, &'c ProfileName) -> BoxFuture<'c, Result<T>>
            + Send
            + 'static,
    {
        let (db, name) = (self.db.clone(), self.name.clone());
        self.db.aside(async move { reads(&mut db.reader().await?, &name).await }).await
    }

    /// A snapshot, and a session in it.
    pub(super) async fn read(&self, session_id: &str) -> Result<(Connection, sessions::Located)> {
        let mut db = self.db.snapshot().await?;
        let session = sessions::locate(&mut db, &self.name, session_id).await?;
        Ok((db, session))
    }
}
