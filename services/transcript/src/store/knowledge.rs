//! Operations on profiles' knowledge.

use afterword_proto::internal::v1::{list_edits_request::Cursor, *};

use super::{Intent, Profile, Scan, Store};
use crate::{
    db::write,
    error::Result,
    tables::{
        knowledge::{
            self, Revision, changesets, citations, edits, items, stamp, unlearned, untidiness,
        },
        receipts, tally,
    },
};

impl Store {
    /// One that cannot be read is looked at again after its next commit.
    pub(crate) async fn untidy_profiles(
        &self,
        request: ListUntidyProfilesRequest,
    ) -> Result<Vec<String>> {
        let (ListUntidyProfilesRequest { changed_items, idle_before }, mut untidy) =
            (request, Vec::new());
        for name in self.profile_names().await? {
            if !self.quiet.begin(Scan::Untidiness, &name, idle_before) {
                continue;
            }
            let look = move |profile: Profile| async move {
                let mut db = profile.db.reader().await?;
                untidiness::idle_since(&mut db, &profile.name, changed_items).await
            };
            match self.scan(&name, Intent::Lookup, look).await {
                Ok(Some(since)) => {
                    self.quiet.repeat(Scan::Untidiness, &name, since);
                    untidy.extend((since <= idle_before).then(|| name.to_string()));
                }
                Ok(None) => {}
                Err(error) => tracing::debug!(profile = %name, %error, "cannot count changes"),
            }
        }
        Ok(untidy)
    }
}

impl Profile {
    pub(crate) async fn stamp(&self) -> Result<KnowledgeStamp> {
        stamp::get(&mut self.db.reader().await?, &self.name).await
    }

    pub(crate) async fn items(&self, request: &ListItemsRequest) -> Result<ListItemsResponse> {
        let page = items::list(&mut self.db.snapshot().await?, &self.name, request).await?;
        Ok(ListItemsResponse { items: page.items, more: page.more })
    }

    pub(crate) async fn rank_memories(
        &self,
        request: &RankMemoriesRequest,
    ) -> Result<RankMemoriesResponse> {
        items::rank_memories(&mut self.db.snapshot().await?, &self.name, request).await
    }

    pub(crate) async fn ids(&self, request: &FindIdsRequest) -> Result<Vec<String>> {
        let mut db = self.db.reader().await?;
        match request.of_changesets {
            true => changesets::with_handle(&mut db, &self.name, &request.handle).await,
            false => items::with_handle(&mut db, &self.name, &request.handle).await,
        }
    }

    pub(crate) async fn edits(&self, request: &ListEditsRequest) -> Result<ListEditsResponse> {
        let mut db = self.db.snapshot().await?;
        let page = edits::list(&mut db, &self.name, request).await?;
        let erased = unlearned::find(&mut db, &self.name, &request.likenesses).await?;
        let last = page.items.last().filter(|_| page.more);
        let cursor =
            last.map(|edit| Cursor { item_key: edit.item().key(), edit_id: edit.edit_id.clone() });
        let pinned =
            if request.count_pinned { items::pinned(&mut db, &self.name).await? } else { 0 };
        Ok(ListEditsResponse { edits: page.items, cursor, erased, pinned })
    }

    pub(crate) async fn changesets(
        &self,
        request: &ListChangesetsRequest,
    ) -> Result<ListChangesetsResponse> {
        let mut db = self.db.snapshot().await?;
        let page = changesets::list(&mut db, &self.name, request).await?;
        let pending_count = changesets::pending_count(&mut db, &self.name).await?;
        Ok(ListChangesetsResponse { entries: page.items, more: page.more, pending_count })
    }

    pub(crate) async fn erasures(
        &self,
        request: &ListErasuresRequest,
    ) -> Result<ListErasuresResponse> {
        let page = unlearned::list(&mut self.db.reader().await?, &self.name, request).await?;
        Ok(ListErasuresResponse { erasures: page.items, more: page.more })
    }

    pub(crate) async fn tally(&self, day_starts: &[i64]) -> Result<TallyResponse> {
        let found = tally::count(&mut self.db.snapshot().await?, &self.name, day_starts).await?;
        Ok(TallyResponse { found: Some(found) })
    }

    pub(crate) async fn preview_rewind(
        &self,
        request: &PreviewRewindRequest,
    ) -> Result<PreviewRewindResponse> {
        let (mut db, session) = self.read(&request.session_id).await?;
        let changeset_ids =
            citations::resting_on(&mut db, session.key, request.from_position).await?;
        Ok(PreviewRewindResponse { changeset_ids })
    }

    pub(crate) async fn commit_knowledge(
        self,
        change: KnowledgeChange,
        receipt: Option<Receipt>,
        shrinks: bool,
    ) -> Result<()> {
        let (name, erases) = (self.name.clone(), !change.erase.is_empty());
        let work = write(move |db| {
            Box::pin(async move {
                let mut revision = Revision::begin(db, &name).await?;
                receipts::WITHIN_PROFILE.insert(db, &name, receipt.as_ref(), None).await?;
                knowledge::apply(db, &mut revision, None, change).await?;
                revision.finish(db).await
            })
        });
        if erases {
            return self.erase(work, shrinks).await;
        }
        // The embedder has to hear of it even if the caller hangs up.
        let commit = async move {
            let outcome = self.db.write(work).await;
            self.quiet.disturb(&self.name);
            outcome
        };
        tokio::spawn(commit).await?
    }
}
