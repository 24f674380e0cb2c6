//! What a curation's edit rests on: other edits, whose evidence it takes over.

use std::collections::BTreeSet;

use afterword_kit::ProfileName;
use afterword_proto::{internal::v1::EditRecord, v1::Chore};

use super::{conflict, edits};
use crate::{
    db::{Connection, Sql},
    error::Result,
};

pub(super) const MERGE: i32 = Chore::Merge as i32;
pub(super) const SPLIT: i32 = Chore::Split as i32;

/// Copies their citations, also those that are undone for now. If one source needs no evidence, neither does the edit.
pub(super) async fn inherit(
    db: &mut Connection,
    profile: &ProfileName,
    edit: &EditRecord,
) -> Result<()> {
    for source_id in &edit.source_edit_ids {
        if !link(db, profile, edit, source_id).await? {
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

/// Gives whether the profile has that source.
pub(super) async fn link(
    db: &mut Connection,
    profile: &ProfileName,
    edit: &EditRecord,
    source_id: &str,
) -> Result<bool> {
    let sql = "INSERT INTO edit_sources (edit_id, source_id, chore)
               SELECT $1, edit_id, $3 FROM edits WHERE edit_id = $2 AND profile || '' = $4";
    let sql = Sql::new(sql).bind(&edit.edit_id).bind(source_id).bind(edit.chore);
    Ok(sql.bind(profile).execute(db).await? > 0)
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Kin {
    Sources,
    Heirs,
}

/// The other items that this one was merged or split from, or into. They have facts of its own.
pub(super) async fn sharing_text(
    db: &mut Connection,
    profile: &ProfileName,
    item_key: &str,
    kin: Kin,
) -> Result<Vec<String>> {
    let sql = Sql::new(format!("{} AND s.chore IN ({MERGE}, {SPLIT})", linked(kin)));
    sql.bind(profile).bind(item_key).column(db, "item_key").await
}

/// The keys of profile `$1`'s items with a link to item `$2`.
fn linked(kin: Kin) -> String {
    let (own, other) = match kin {
        Kin::Sources => ("edit_id", "source_id"),
        Kin::Heirs => ("source_id", "edit_id"),
    };
    format!(
        "SELECT other.item_key FROM edits own CROSS JOIN edit_sources s CROSS JOIN edits other
         WHERE own.profile = $1 AND own.item_key = $2 AND s.{own} = own.edit_id
           AND other.edit_id = s.{other} AND other.item_key <> $2"
    )
}

/// The edits that made the parts of this one, but for those that have had evidence of their own since.
pub(super) async fn parts(db: &mut Connection, edit_id: &str) -> Result<Vec<EditRecord>> {
    let sql = Sql::new(format!(
        "SELECT e.*, 0 AS withdrawn FROM edit_sources s CROSS JOIN edits e
         WHERE s.source_id = $1 AND s.chore = {SPLIT} AND e.edit_id = s.edit_id AND e.removes = 0
           AND NOT EXISTS (SELECT 1 FROM citations c WHERE c.edit_id = e.edit_id
             AND c.lineage NOT IN (SELECT lineage FROM citations WHERE edit_id = $1))"
    ));
    sql.bind(edit_id).all(db).await?.iter().map(edits::record).collect()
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
            let sql = Sql::new([Kin::Sources, Kin::Heirs].map(linked).join(" UNION "));
            unvisited
                .extend(sql.bind(profile).bind(&item_key).column::<String>(db, "item_key").await?);
        }
    }
    Ok(found)
}
