//! Edits, which are the record of a profile's knowledge.

use std::collections::BTreeSet;

use afterword_kit::ProfileName;
use afterword_proto::internal::v1::{
    EditRecord, Item, ListEditsRequest, Ruling, list_edits_request::Place,
};

use super::{REFUSED, citations, conflict, keys, skills, sources};
use crate::{
    db::{Connection, Page, Row, Sql},
    error::Result,
    tables::{
        recall::forgotten,
        sessions::{self, SessionKey},
    },
};

const ITEMS_PER_READ: usize = 32;
/// No item's key is longer.
const MAX_KEY_BYTES: usize = 512;

pub(super) async fn insert(
    db: &mut Connection,
    profile: &ProfileName,
    session: Option<SessionKey>,
    revision: u64,
    mut edit: EditRecord,
) -> Result<()> {
    insert_row(db, profile, revision, &mut edit).await?;
    if !edit.source_edit_ids.is_empty() {
        return sources::inherit(db, profile, &edit).await;
    }
    for citation in edit.citations {
        citations::insert(db, session, &edit.edit_id, citation).await?;
    }
    Ok(())
}

/// One that stood where it was exported stands here, also if none of its evidence has come along.
pub(super) async fn import(
    db: &mut Connection,
    profile: &ProfileName,
    revision: u64,
    mut edit: EditRecord,
) -> Result<()> {
    insert_row(db, profile, revision, &mut edit).await?;
    for source_id in &edit.source_edit_ids {
        sources::link(db, profile, &edit, source_id).await?;
    }
    for citation in edit.citations {
        citations::import(db, profile, &edit.edit_id, citation).await?;
    }
    let sql = "UPDATE edits SET anchored = CASE WHEN EXISTS (SELECT 1 FROM witnesses WHERE edit_id = $1) THEN 1 ELSE $2 END
               WHERE edit_id = $1";
    Sql::new(sql).bind(&edit.edit_id).bind(edit.withdrawn).execute(db).await.map(drop)
}

async fn insert_row(
    db: &mut Connection,
    profile: &ProfileName,
    revision: u64,
    edit: &mut EditRecord,
) -> Result<()> {
    if let Some(skill) = edit.item.as_mut().and_then(Item::as_skill_mut) {
        skills::take_files(db, profile, skill).await?;
    }
    let ruling = edit.ruling.unwrap_or_default();
    let sql = "INSERT INTO edits (edit_id, changeset_id, profile, item_key, removes, anchored, outcome, version,
           ruled_at, revision, record)
         VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11)";
    let sql = Sql::new(sql).bind(&edit.edit_id).bind(&edit.changeset_id).bind(profile);
    let sql = sql.bind(&edit.item().key()).bind(edit.removes()).bind(!edit.citations.is_empty());
    let sql = sql.bind(ruling.outcome).bind(ruling.version).bind(ruling.ruled_at).bind(revision);
    sql.bind_record(&stored(edit)).execute(db).await?;
    index(db, profile, edit).await
}

/// Puts an edit in the place of its unchecked self, whose files and citations it has.
pub(super) async fn decide_again(
    db: &mut Connection,
    profile: &ProfileName,
    revision: u64,
    edit: &EditRecord,
) -> Result<()> {
    let unchecked = item(db, &edit.edit_id).await?;
    forgotten::release(db, &edit.edit_id).await?;
    let sql = "UPDATE edits SET item_key = $2, removes = $3, anchored = $4 WHERE edit_id = $1";
    let sql = Sql::new(sql).bind(&edit.edit_id).bind(&edit.item().key()).bind(edit.removes());
    sql.bind(!edit.citations.is_empty()).execute(db).await?;
    rule(db, profile, revision, &edit.edit_id, &edit.ruling.unwrap_or_default()).await?;

    let mut edit = edit.clone();
    if let Some(skill) = edit.item.as_mut().and_then(Item::as_skill_mut) {
        skills::take_files(db, profile, skill).await?;
    }
    rewrite(db, profile, &edit).await?;
    if edit.citations.is_empty() {
        citations::delete(db, &edit.edit_id).await?;
        let unchecked = EditRecord { item: unchecked, ..edit };
        skills::erase_unused_files(db, profile, skills::files_of(&unchecked)).await?;
    }
    Ok(())
}

/// Writes what an edit is found by, and which files it has.
async fn index(db: &mut Connection, profile: &ProfileName, edit: &EditRecord) -> Result<()> {
    keys::insert(db, profile, edit).await?;
    skills::refer_to_files(db, profile, edit).await
}

/// Only an erasure, an upgrade or a second opinion may.
pub(crate) async fn rewrite(
    db: &mut Connection,
    profile: &ProfileName,
    edit: &EditRecord,
) -> Result<()> {
    let sql = Sql::new("UPDATE edits SET version = $2, record = $3 WHERE edit_id = $1");
    sql.bind(&edit.edit_id).bind(edit.version()).bind_record(&stored(edit)).execute(db).await?;
    for table in ["edit_keys", "skill_file_refs", "edit_vectors"] {
        let sql = Sql::new(format!("DELETE FROM {table} WHERE edit_id = $1"));
        sql.bind(&edit.edit_id).execute(db).await?;
    }
    index(db, profile, edit).await
}

/// Returns the key of the edit's item.
pub(super) async fn rule(
    db: &mut Connection,
    profile: &ProfileName,
    revision: u64,
    edit_id: &str,
    ruling: &Ruling,
) -> Result<String> {
    let sql = "UPDATE edits SET outcome = $3, version = $4, ruled_at = $5, revision = $6
         WHERE profile = $1 AND edit_id = $2 RETURNING item_key";
    let sql = Sql::new(sql).bind(profile).bind(edit_id).bind(ruling.outcome).bind(ruling.version);
    sql.bind(ruling.ruled_at)
        .bind(revision)
        .optional(db)
        .await?
        .ok_or_else(conflict)?
        .get("item_key")
}

pub(crate) async fn list(
    db: &mut Connection,
    profile: &ProfileName,
    request: &ListEditsRequest,
) -> Result<Page<EditRecord>> {
    let after = request.after.clone().unwrap_or_default();
    let item_keys = named(db, profile, request).await?.split_off(&after.item_key);
    let mut page = Page::new(u32::MAX);
    for item_keys in Vec::from_iter(item_keys).chunks(ITEMS_PER_READ) {
        let sql = Sql::new(format!(
            "SELECT e.*, i.revision AS item_revision, CAST(CASE WHEN e.edit_id = (
               SELECT edit_id FROM judged_edits j
               WHERE j.profile = i.profile AND j.item_key = i.item_key AND outcome = {} AND withdrawn = 0
               ORDER BY version DESC LIMIT 1) THEN 1 ELSE 0 END AS BIGINT) AS is_current
             FROM items i CROSS JOIN judged_edits e
             WHERE i.profile = $1 AND i.item_key IN {} AND e.profile = $1 AND e.item_key = i.item_key
               AND e.outcome <> {REFUSED} AND (i.item_key <> $2 OR e.edit_id > $3) AND ($4 = 0 OR e.version = $4)
             ORDER BY i.item_key, e.edit_id",
            super::APPLIED,
            Sql::placeholders(4, 1, item_keys.len())
        ));
        let sql =
            sql.bind(profile).bind(&after.item_key).bind(&after.edit_id).bind(request.version);
        let add = |row: &Row| {
            let (current, item_revision) = (row.get("is_current")?, row.get("item_revision")?);
            Ok(page.push(EditRecord { current, item_revision, ..record(row)? }))
        };
        item_keys.iter().fold(sql, Sql::bind).visit(db, add).await?;
        if page.more {
            break;
        }
    }
    citations::attach(db, &mut page.items).await?;
    if request.with_files {
        skills::load_all_files(db, profile, &mut page.items).await?;
    }
    Ok(page)
}

/// The keys of the items that a request's filters name.
async fn named(
    db: &mut Connection,
    profile: &ProfileName,
    request: &ListEditsRequest,
) -> Result<BTreeSet<String>> {
    // A model may have made one up.
    let may_exist = |key: &&String| key.len() <= MAX_KEY_BYTES && !key.contains('\0');
    let mut item_keys: BTreeSet<_> = request.item_keys.iter().filter(may_exist).cloned().collect();
    for &likeness in &request.likenesses {
        item_keys.extend(keys::items_like(db, profile, likeness).await?);
    }
    if !request.changeset_id.is_empty() {
        let sql =
            Sql::new("SELECT item_key FROM edits WHERE changeset_id = $1 AND profile || '' = $2");
        let own = sql.bind(&request.changeset_id).bind(profile).column(db, "item_key").await?;
        item_keys.extend(sources::with_kin(db, profile, own).await?);
    }
    if let Some(Place { session_id, position }) = &request.cited {
        let session = sessions::locate(db, profile, session_id).await?.key;
        item_keys.extend(citations::items_at(db, session, *position).await?);
    }
    if request.all_skills {
        let sql = Sql::new(
            "SELECT item_key FROM items WHERE profile = $1 AND item_key BETWEEN $2 AND $3",
        );
        let (lowest, highest) = Sql::range(Item::SKILLS);
        item_keys.extend(
            sql.bind(profile).bind(&lowest).bind(&highest).column::<String>(db, "item_key").await?,
        );
    }
    Ok(item_keys)
}

/// A changeset's edits in the order they were made.
pub(super) async fn of_changeset(
    db: &mut Connection,
    changeset_id: &str,
) -> Result<Vec<EditRecord>> {
    let sql = Sql::new("SELECT * FROM judged_edits WHERE changeset_id = $1 ORDER BY edit_id");
    with_citations(db, sql.bind(changeset_id)).await
}

/// An item's edits that were not refused, in the order they were made.
pub(super) async fn of_item(
    db: &mut Connection,
    profile: &ProfileName,
    item_key: &str,
) -> Result<Vec<EditRecord>> {
    let sql = Sql::new(format!(
        "SELECT e.* FROM judged_edits e CROSS JOIN changesets c
         WHERE e.profile = $1 AND e.item_key = $2 AND e.outcome <> {REFUSED} AND c.changeset_id = e.changeset_id
         ORDER BY c.revision, e.edit_id"
    ));
    with_citations(db, sql.bind(profile).bind(item_key)).await
}

async fn with_citations(db: &mut Connection, sql: Sql) -> Result<Vec<EditRecord>> {
    let mut edits: Vec<_> = sql.all(db).await?.iter().map(record).collect::<Result<_>>()?;
    citations::attach(db, &mut edits).await?;
    Ok(edits)
}

/// `None` if the edit has been erased.
pub(super) async fn item(db: &mut Connection, edit_id: &str) -> Result<Option<Item>> {
    let sql = Sql::new("SELECT record FROM edits WHERE edit_id = $1 AND removes = 0").bind(edit_id);
    sql.optional(db).await?.map_or(Ok(None), |row| Ok(row.record::<EditRecord>("record")?.item))
}

/// Without what has a column or a table of its own, or is worked out on each read.
fn stored(edit: &EditRecord) -> EditRecord {
    EditRecord {
        ruling: None,
        citations: Vec::new(),
        withdrawn: false,
        current: false,
        item_revision: 0,
        ..edit.clone()
    }
}

pub(crate) fn record(row: &Row) -> Result<EditRecord> {
    let ruling = Ruling {
        outcome: row.get("outcome")?,
        version: row.get("version")?,
        ruled_at: row.get("ruled_at")?,
    };
    let stored = row.record("record")?;
    Ok(EditRecord {
        ruling: Some(ruling),
        withdrawn: row.get("withdrawn")?,
        current: false,
        ..stored
    })
}
