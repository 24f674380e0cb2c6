//! The index of edits by their likeness or, if they were refused, their words.

use afterword_kit::ProfileName;
use afterword_knowledge::index;
use afterword_proto::internal::v1::EditRecord;

use super::REFUSED;
use crate::{
    db::{Connection, Sql},
    error::Result,
    tables::ROWS_PER_INSERT,
};

/// Of the edits with one likeness, a decision is shown the items of this many, the newest.
const MAX_ALIKE: u32 = 64;

pub(super) async fn insert(
    db: &mut Connection,
    profile: &ProfileName,
    edit: &EditRecord,
) -> Result<()> {
    for keys in Vec::from_iter(index::keys(edit)).chunks(ROWS_PER_INSERT) {
        let rows: Vec<_> = (3..).take(keys.len()).map(|key| format!("($1, $2, ${key})")).collect();
        let sql = Sql::new(format!(
            "INSERT INTO edit_keys (profile, edit_id, key) VALUES {}",
            rows.join(", ")
        ));
        keys.iter()
            .copied()
            .fold(sql.bind(profile).bind(&edit.edit_id), Sql::bind)
            .execute(db)
            .await?;
    }
    Ok(())
}

pub(crate) async fn items_like(
    db: &mut Connection,
    profile: &ProfileName,
    likeness: i64,
) -> Result<Vec<String>> {
    let sql = Sql::new(format!(
        "SELECT item_key FROM edit_keys k CROSS JOIN edits e
         WHERE k.profile = $1 AND k.key = $2 AND e.edit_id = k.edit_id AND e.outcome <> {REFUSED}
         ORDER BY k.edit_id DESC LIMIT {MAX_ALIKE}"
    ));
    sql.bind(profile).bind(likeness).column(db, "item_key").await
}

/// The refused edits that have any of these terms.
pub(super) async fn refusals_with(
    db: &mut Connection,
    profile: &ProfileName,
    terms: impl IntoIterator<Item = &String>,
) -> Result<Vec<String>> {
    let mut edit_ids = Vec::new();
    for keys in Vec::from_iter(terms.into_iter().map(|term| index::refusal_key(term))).chunks(100) {
        let sql = format!(
            "SELECT edit_id FROM edit_keys WHERE profile = $1 AND key IN {}",
            Sql::placeholders(1, 1, keys.len())
        );
        let sql = keys.iter().copied().fold(Sql::new(sql).bind(profile), Sql::bind);
        edit_ids.extend(sql.column::<String>(db, "edit_id").await?);
    }
    Ok(edit_ids)
}
