//! Operations on one profile's knowledge.

use afterword_proto::internal::v1::{list_edits_request::Cursor, *};

use super::Profile;
use crate::{
    error::Result,
    tables::{
        knowledge::{self, changesets, citations, edits},
        receipts,
    },
};

impl Profile {
    pub(crate) async fn edits(&self, request: &ListEditsRequest) -> Result<ListEditsResponse> {
        let mut db = self.db.snapshot().await?;
        let knowledge_revision = knowledge::revision(&mut db, &self.name).await?;
        let page = edits::list(&mut db, &self.name, request).await?;
        let last = page.items.last().filter(|_| page.more);
        let cursor =
            last.map(|edit| Cursor { item_key: edit.item().key(), edit_id: edit.edit_id.clone() });
        Ok(ListEditsResponse { edits: page.items, cursor, knowledge_revision })
    }

    pub(crate) async fn changesets(
        &self,
        request: &ListChangesetsRequest,
    ) -> Result<ListChangesetsResponse> {
        let page = changesets::list(&mut self.db.snapshot().await?, &self.name, request).await?;
        Ok(ListChangesetsResponse { entries: page.items, more: page.more })
    }

    pub(crate) async fn preview_rewind(
        &self,
        request: &PreviewRewindRequest,
    ) -> Result<PreviewRewindResponse> {
        let (mut db, session) = self.read(&request.session_id).await?;
        Ok(PreviewRewindResponse {
            changeset_ids: citations::resting_on(
                &mut db,
                &self.name,
                session.key,
                request.from_position,
            )
            .await?,
            knowledge_revision: knowledge::revision(&mut db, &self.name).await?,
        })
    }

    pub(crate) async fn commit_knowledge(
        self,
        change: KnowledgeChange,
        receipt: Option<Receipt>,
    ) -> Result<()> {
        let Self { name, db, .. } = self;
        db.write(|db| {
            Box::pin(async move {
                receipts::WITHIN_PROFILE.insert(db, &name, receipt.as_ref(), None).await?;
                knowledge::apply(db, &name, None, change).await
            })
        })
        .await
    }
}
