//! Edits, and through them the items.

use afterword_kit::{ProfileName, timestamp};
use afterword_proto::{
    internal::v1::{EditRecord, Item, ListEditsRequest, Ruling},
    v1::EditOutcome,
};

use super::{citations, skills};
use crate::{
    db::{Connection, Page, Row, Sql},
    error::Result,
    tables::sessions::SessionKey,
};

const APPLIED: i32 = EditOutcome::Applied as i32;
const REFUSED: i32 = EditOutcome::Refused as i32;

pub(super) async fn insert(
    db: &mut Connection,
    profile: &ProfileName,
    session: Option<SessionKey>,
    revision: u64,
    mut edit: EditRecord,
) -> Result<()> {
    if let Some(skill) = edit.item.as_mut().and_then(Item::as_skill_mut) {
        skills::take_files(db, profile, skill).await?;
    }
    let (ruling, cited) =
        (edit.ruling.take().unwrap_or_default(), std::mem::take(&mut edit.citations));
    let sql =
        "INSERT INTO edits (edit_id, changeset_id, profile, item_key, removes, anchored, outcome,
                   version, ruled_at, revision, record)
               VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11)";
    let sql = Sql::new(sql).bind(&edit.edit_id).bind(&edit.changeset_id).bind(profile);
    let sql = sql.bind(&edit.item().key()).bind(edit.removes()).bind(!cited.is_empty());
    let sql = sql.bind(ruling.outcome).bind(ruling.version).bind(ruling.ruled_at).bind(revision);
    sql.bind_record(&edit).execute(db).await?;
    for citation in cited {
        citations::insert(db, session, &edit.edit_id, citation).await?;
    }
    Ok(())
}

pub(super) async fn rule(
    db: &mut Connection,
    profile: &ProfileName,
    revision: u64,
    edit_id: &str,
    ruling: &Ruling,
) -> Result<()> {
    let sql = "UPDATE edits SET outcome = $3, version = $4, ruled_at = $5, revision = $6
               WHERE profile = $1 AND edit_id = $2";
    let sql = Sql::new(sql).bind(profile).bind(edit_id).bind(ruling.outcome).bind(ruling.version);
    sql.bind(ruling.ruled_at).bind(revision).execute(db).await.map(drop)
}

pub(crate) async fn list(
    db: &mut Connection,
    profile: &ProfileName,
    request: &ListEditsRequest,
) -> Result<Page<EditRecord>> {
    // A removal counts whenever it was made, so that the item leaves older snapshots too.
    let sql = Sql::new(format!(
        "SELECT * FROM (
             SELECT e.*, COALESCE(u.uses, 0) AS uses, COALESCE(u.used_at, 0) AS used_at,
                 CAST(CASE WHEN e.outcome = {APPLIED} AND e.withdrawn = 0 AND e.revision <= $2
                     AND NOT EXISTS (SELECT 1 FROM judged_edits later
                         WHERE later.profile = e.profile AND later.item_key = e.item_key
                             AND later.version > e.version AND later.outcome = {APPLIED}
                             AND later.withdrawn = 0 AND (later.revision <= $2 OR later.removes = 1))
                     THEN 1 ELSE 0 END AS BIGINT) AS is_current
             FROM judged_edits e LEFT JOIN skill_uses u ON u.profile = e.profile AND u.item_key = e.item_key
             WHERE e.profile = $1 AND e.outcome <> {REFUSED} AND e.item_key BETWEEN $3 AND $4
                 AND (e.item_key, e.edit_id) > ($5, $6) AND ($7 = 0 OR e.version = $7)) listed
         WHERE $8 = 1 OR is_current = 1 AND removes = 0
         ORDER BY item_key, edit_id LIMIT $9"
    ));
    let (lowest, highest) = match request.item_key.as_str() {
        "" => (&request.key_prefix, &format!("{}{}", request.key_prefix, char::MAX)),
        _ => (&request.item_key, &request.item_key),
    };
    let after = request.after.clone().unwrap_or_default();
    let sql =
        sql.bind(profile).bind(request.snapshot.unwrap_or(u64::MAX)).bind(lowest).bind(highest);
    let sql =
        sql.bind(&after.item_key).bind(&after.edit_id).bind(request.version).bind(request.history);
    let mut page = sql.page(db, request.limit, |row| listed(row, request.without_bodies)).await?;

    citations::attach(db, &mut page.items).await?;
    if request.with_files {
        for skill in page.items.iter_mut().filter_map(|edit| edit.item.as_mut()?.as_skill_mut()) {
            skills::load_files(db, profile, &mut skill.files).await?;
        }
    }
    Ok(page)
}

fn listed(row: &Row, without_bodies: bool) -> Result<EditRecord> {
    let mut edit = EditRecord { current: row.get("is_current")?, ..record(row)? };
    if let Some(skill) = edit.item.as_mut().and_then(Item::as_skill_mut) {
        skill.use_count = row.get("uses")?;
        skill.last_used_at = Some(timestamp(row.get("used_at")?)).filter(|_| skill.use_count > 0);
        if without_bodies {
            (skill.body, skill.front_matter) = Default::default();
        }
    }
    Ok(edit)
}

/// A changeset's edits in the order they were made.
pub(super) async fn of_changeset(
    db: &mut Connection,
    changeset_id: &str,
) -> Result<Vec<EditRecord>> {
    let sql = Sql::new("SELECT * FROM judged_edits WHERE changeset_id = $1 ORDER BY edit_id");
    let mut edits: Vec<_> =
        sql.bind(changeset_id).all(db).await?.iter().map(record).collect::<Result<_>>()?;
    citations::attach(db, &mut edits).await?;
    Ok(edits)
}

/// `None` if the edit has been erased.
pub(super) async fn item(db: &mut Connection, edit_id: &str) -> Result<Option<Item>> {
    let sql = Sql::new("SELECT record FROM edits WHERE edit_id = $1 AND removes = 0").bind(edit_id);
    sql.optional(db).await?.map_or(Ok(None), |row| Ok(row.record::<EditRecord>("record")?.item))
}

/// Lets the applied edits that stand by this session alone stand without it, unless another session has
/// a copy of the same message and has undone it.
pub(super) async fn release_from(
    db: &mut Connection,
    profile: &ProfileName,
    session: SessionKey,
) -> Result<()> {
    let sql = Sql::new(format!(
        "UPDATE edits SET anchored = 0 WHERE profile = $1 AND outcome = {APPLIED}
             AND EXISTS (SELECT 1 FROM witnesses w WHERE w.edit_id = edits.edit_id AND w.session_key = $2
                 AND NOT EXISTS (SELECT 1 FROM messages m
                     WHERE (m.message_key = w.lineage OR m.root_key = w.lineage) AND m.session_key <> $2))
             AND NOT EXISTS (SELECT 1 FROM witnesses w WHERE w.edit_id = edits.edit_id AND w.session_key <> $2)"
    ));
    sql.bind(profile).bind(session.get()).execute(db).await.map(drop)
}

/// Erases the edits that have lost all their citations, and a session's refused ones. Returns whether
/// there were any.
pub(super) async fn erase_uncited(
    db: &mut Connection,
    profile: &ProfileName,
    session_id: &str,
) -> Result<bool> {
    let sql = Sql::new(format!(
        "DELETE FROM edits WHERE profile = $1 AND (
             anchored = 1 AND NOT EXISTS (SELECT 1 FROM citations c WHERE c.edit_id = edits.edit_id)
             OR outcome = {REFUSED} AND changeset_id IN (
                 SELECT changeset_id FROM changesets WHERE profile = $1 AND session_id = $2))"
    ));
    Ok(sql.bind(profile).bind(session_id).execute(db).await? > 0)
}

fn record(row: &Row) -> Result<EditRecord> {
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
