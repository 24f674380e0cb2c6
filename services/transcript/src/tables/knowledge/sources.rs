//! What a curation's edit rests on: other edits, whose evidence it takes over.

use std::collections::BTreeSet;

use afterword_kit::ProfileName;
use afterword_proto::{internal::v1::EditRecord, v1::Chore};

use super::conflict;
use crate::{
    db::{Connection, Sql},
    error::Result,
};

/// Copies their citations, also those that are undone for now. If one source needs no evidence, neither does the edit.
pub(super) async fn inherit(
    db: &mut Connection,
    profile: &ProfileName,
    edit: &EditRecord,
) -> Result<()> {
    let shares_text = matches!(edit.chore(), Chore::Merge | Chore::Split);
    for source_id in &edit.source_edit_ids {
        let link = "INSERT INTO edit_sources (edit_id, source_id, shares_text)
                    SELECT $1, edit_id, $3 FROM edits WHERE edit_id = $2 AND profile || '' = $4";
        let link = Sql::new(link).bind(&edit.edit_id).bind(source_id).bind(shares_text);
        if link.bind(profile).execute(db).await? == 0 {
            return Err(conflict());
        }
        let copy = "INSERT INTO citations (edit_id, message_key, lineage, quote, referent)
                    SELECT $1, message_key, lineage, quote, referent FROM citations WHERE edit_id = $2
                    ON CONFLICT (edit_id, lineage) DO NOTHING";
        Sql::new(copy).bind(&edit.edit_id).bind(source_id).execute(db).await?;
    }
    let sql = "UPDATE edits SET anchored = (
                 SELECT MIN(e.anchored) FROM edit_sources s CROSS JOIN edits e
                 WHERE s.edit_id = $1 AND e.edit_id = s.source_id) WHERE edit_id = $1";
    Sql::new(sql).bind(&edit.edit_id).execute(db).await.map(drop)
}

/// Which links to follow.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Links {
    All,
    SharedText,
}

/// The keys of the other items with an edit that is the source of one of this item's, or that has one for its source.
pub(super) async fn kin(
    db: &mut Connection,
    profile: &ProfileName,
    item_key: &str,
    links: Links,
) -> Result<Vec<String>> {
    let one_way = |own: &str, other: &str| {
        format!(
            "SELECT other.item_key FROM edits own CROSS JOIN edit_sources s CROSS JOIN edits other
             WHERE own.profile = $1 AND own.item_key = $2 AND s.{own} = own.edit_id AND s.shares_text >= $3
               AND other.edit_id = s.{other} AND other.item_key <> $2"
        )
    };
    let both_ways = [one_way("edit_id", "source_id"), one_way("source_id", "edit_id")];
    let sql = Sql::new(both_ways.join(" UNION ")).bind(profile).bind(item_key);
    sql.bind(links == Links::SharedText).column(db, "item_key").await
}

/// Some items' keys, with those of their kin however distant.
pub(super) async fn with_kin(
    db: &mut Connection,
    profile: &ProfileName,
    mut unvisited: Vec<String>,
) -> Result<BTreeSet<String>> {
    let mut found = BTreeSet::new();
    while let Some(item_key) = unvisited.pop() {
        if found.insert(item_key.clone()) {
            unvisited.extend(kin(db, profile, &item_key, Links::All).await?);
        }
    }
    Ok(found)
}
