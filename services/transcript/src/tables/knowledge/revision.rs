//! One revision of a profile's knowledge in the making. Whatever changes knowledge does so inside one, which is
//! what keeps the item table and the stamp true.

use std::collections::BTreeSet;

use afterword_kit::{ProfileName, new_id};
use afterword_proto::internal::v1::{Item, KnowledgeStamp};

use super::{
    items,
    stamp::{self, Owed},
};
use crate::{db::Connection, error::Result, tables::recall::ticks};

#[must_use = "nothing is settled until it is finished"]
pub(crate) struct Revision<'a> {
    pub(crate) profile: &'a ProfileName,
    stamp: KnowledgeStamp,
    touched: BTreeSet<String>,
    has_erased: bool,
    has_erased_edits: bool,
}

impl<'a> Revision<'a> {
    /// Takes the profile's lock.
    pub(crate) async fn begin(db: &mut Connection, profile: &'a ProfileName) -> Result<Self> {
        let mut stamp = stamp::lock(db, profile).await?;
        stamp.revision += 1;
        Ok(Self {
            profile,
            stamp,
            touched: BTreeSet::new(),
            has_erased: false,
            has_erased_edits: false,
        })
    }

    pub(crate) fn number(&self) -> u64 {
        self.stamp.revision
    }

    /// An item has gained an edit, or more evidence.
    pub(crate) fn extends(&mut self, item_key: String) {
        if item_key.starts_with(Item::SKILLS) {
            self.stamp.skills_revision = self.stamp.revision;
        }
        self.touched.insert(item_key);
    }

    /// An item may have changed in earlier snapshots too.
    pub(crate) fn revises(&mut self, item_key: String) {
        self.renews();
        self.extends(item_key);
    }

    /// No copy of the knowledge holds any more.
    pub(crate) fn renews(&mut self) {
        self.stamp.generation = new_id();
    }

    /// Something has been deleted that must leave no byte.
    pub(crate) fn erases(&mut self) {
        self.has_erased = true;
    }

    /// And it was in an edit.
    pub(crate) fn erases_edits(&mut self) {
        self.erases();
        self.has_erased_edits = true;
    }

    /// And it was part of a message that stays.
    pub(crate) fn redacts(&mut self) {
        self.erases();
        self.stamp.redacted_at = self.stamp.revision;
    }

    /// Call it once edits and messages are as they will be.
    pub(crate) async fn finish(self, db: &mut Connection) -> Result<()> {
        for item_key in &self.touched {
            items::settle(db, self.profile, item_key, self.stamp.revision).await?;
        }
        if self.has_erased {
            ticks::erased(db, self.profile, self.has_erased_edits).await?;
            stamp::owe(db, self.profile, Owed { in_pages: 1, in_index: 0 }).await?;
        }
        if self.touched.is_empty() && !self.has_erased {
            return Ok(());
        }
        stamp::put(db, self.profile, &self.stamp).await
    }
}
