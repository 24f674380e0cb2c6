//! Operations on one profile's data.

use std::collections::HashSet;

use afterword_kit::{Head, ProfileName, Reason};
use afterword_proto::internal::v1::{list_open_sessions_response::Entry, *};

use super::commit;
use crate::{
    db::Database,
    error::{Error, Result},
    tables::{events, knowledge, messages, receipts, runs, sessions},
};

/// A profile that exists.
pub(crate) struct Profile {
    name: ProfileName,
    db: Database,
}

impl Profile {
    pub(super) fn new(name: ProfileName, db: Database) -> Self {
        Self { name, db }
    }

    pub(super) async fn find_receipt(&self, request_id: &str) -> Result<Option<Receipt>> {
        receipts::WITHIN_PROFILE.find(&mut *self.db.reader().await?, &self.name, request_id).await
    }

    /// Sessions with open runs whose owner is not among `others`.
    pub(super) async fn open_sessions(&self, others: &HashSet<String>) -> Result<Vec<Entry>> {
        let open = sessions::with_open_runs(&mut *self.db.reader().await?, &self.name).await?;
        Ok(open
            .into_iter()
            .filter(|(_, owner)| !owner.as_ref().is_some_and(|owner| others.contains(owner)))
            .map(|(session_id, _)| Entry { profile: self.name.to_string(), session_id })
            .collect())
    }

    pub(crate) async fn claim(
        self,
        request: ClaimSessionRequest,
        living: HashSet<String>,
    ) -> Result<ClaimSessionResponse> {
        let Self { name, db } = self;
        let ClaimSessionRequest { session_id, node_id, .. } = request;
        db.write(|db| {
            Box::pin(async move {
                let seen = sessions::locate(db, &name, &session_id).await?;
                let taken =
                    seen.owner.as_ref().is_some_and(|o| *o != node_id && living.contains(o));
                // A node without a lease would own a session that everyone takes for an orphan.
                if taken
                    || !living.contains(&node_id)
                    || !sessions::claim(db, &seen, &node_id).await?
                {
                    return Err(commit::owner_moved());
                }
                Ok(ClaimSessionResponse {
                    session: Some(sessions::get(db, &name, &session_id, &living).await?),
                    open_runs: runs::open(db, seen.key).await?,
                })
            })
        })
        .await
    }

    pub(crate) async fn release(self, session_id: String, head: Head) -> Result<()> {
        let Self { name, db } = self;
        db.write(|db| {
            Box::pin(async move { sessions::release(db, &name, &session_id, &head).await })
        })
        .await
    }

    pub(crate) async fn commit(self, request: CommitRequest) -> Result<CommitResponse> {
        let Self { name, db } = self;
        db.write(|db| Box::pin(async move { commit::apply(db, &name, request).await })).await
    }

    pub(crate) async fn commit_changeset(
        self,
        changeset: Changeset,
        receipt: Option<Receipt>,
    ) -> Result<()> {
        let Self { name, db } = self;
        db.write(|db| {
            Box::pin(async move {
                if knowledge::has_landed(db, &name, &changeset).await? {
                    return Ok(());
                }
                receipts::WITHIN_PROFILE.insert(db, &name, receipt.as_ref()).await?;
                knowledge::apply(db, &name, &changeset).await
            })
        })
        .await
    }

    pub(crate) async fn session(
        &self,
        id: &str,
        living: &HashSet<String>,
    ) -> Result<SessionRecord> {
        sessions::get(&mut *self.db.reader().await?, &self.name, id, living).await
    }

    pub(crate) async fn sessions(
        &self,
        request: &ListSessionsRequest,
        living: &HashSet<String>,
    ) -> Result<ListSessionsResponse> {
        let page =
            sessions::list(&mut *self.db.reader().await?, &self.name, request, living).await?;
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

    pub(crate) async fn messages(
        &self,
        request: &ListMessagesRequest,
    ) -> Result<ListMessagesResponse> {
        let mut db = self.db.snapshot().await?;
        let session = sessions::locate(&mut db, &self.name, &request.session_id).await?;
        let head = &session.head;
        if let Some(at) = &request.at
            && (&at.instance_id, at.revision) != (&head.instance_id, head.revision.0)
        {
            let message = "the conversation changed while it was being read; try again";
            return Err(Error::refused(Reason::RevisionConflict, message));
        }
        let page = messages::list(&mut db, session.key, request).await?;
        Ok(ListMessagesResponse {
            messages: page.items,
            more: page.more,
            head: Some(head.into()),
            knowledge_revision: knowledge::revision(&mut db, &self.name).await?,
        })
    }

    pub(crate) async fn external_ids(
        &self,
        request: &FindExternalIdsRequest,
    ) -> Result<Vec<String>> {
        let mut db = self.db.snapshot().await?;
        let session = sessions::locate(&mut db, &self.name, &request.session_id).await?;
        messages::find_external(&mut db, session.key, &request.external_ids).await
    }

    pub(crate) async fn events(&self, request: &ListEventsRequest) -> Result<Vec<EventEntry>> {
        let mut db = self.db.snapshot().await?;
        let session = sessions::locate(&mut db, &self.name, &request.session_id).await?;
        events::list(&mut db, session.key, request.after_seq, request.through_seq).await
    }

    pub(crate) async fn memories(
        &self,
        request: &ListMemoriesRequest,
    ) -> Result<ListMemoriesResponse> {
        let mut db = self.db.snapshot().await?;
        let knowledge_revision = knowledge::revision(&mut db, &self.name).await?;
        let page = knowledge::memories(&mut db, &self.name, request).await?;
        Ok(ListMemoriesResponse { memories: page.items, more: page.more, knowledge_revision })
    }
}
