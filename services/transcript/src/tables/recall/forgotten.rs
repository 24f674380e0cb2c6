//! The turns in which the user said what they have since asked to forget. They stay in their conversations, and recall
//! passes over them. Taking the edit back brings them back.

use afterword_kit::ProfileName;

use crate::{
    db::{Connection, Sql},
    error::Result,
    tables::{knowledge::APPLIED, sessions::SessionKey},
};

/// A condition on the message `m`.
pub(super) fn is_forgotten() -> String {
    format!(
        "EXISTS (SELECT 1 FROM forgotten_turns f WHERE f.session_key = m.session_key AND f.turn_id = m.turn_id
           AND (f.edit_id IS NULL OR EXISTS (SELECT 1 FROM judged_edits e
             WHERE e.edit_id = f.edit_id AND e.outcome = {APPLIED} AND e.withdrawn = 0)))"
    )
}

/// Each copy of each turn that an item's edits cite or refer to: for an edit that `forgets`, or without one for good.
pub(crate) async fn insert(
    db: &mut Connection,
    profile: &ProfileName,
    edit_id: Option<&str>,
    item_key: &str,
) -> Result<()> {
    let sql = "INSERT INTO forgotten_turns (session_key, turn_id, edit_id)
         SELECT DISTINCT m.session_key, m.turn_id, $1 FROM edits e CROSS JOIN citations c CROSS JOIN messages m
         WHERE e.profile = $2 AND e.item_key = $3 AND c.edit_id = e.edit_id
           AND (m.message_key = c.lineage OR m.root_key = c.lineage OR m.message_key = c.referent OR m.root_key = c.referent)";
    Sql::new(sql)
        .bind(&edit_id.map(str::to_owned))
        .bind(profile)
        .bind(item_key)
        .execute(db)
        .await
        .map(drop)
}

/// Call it before an edit is deleted or decided again. One that was never applied forgets nothing.
pub(crate) async fn release(db: &mut Connection, edit_id: &str) -> Result<()> {
    let sql = Sql::new(format!(
        "DELETE FROM forgotten_turns WHERE edit_id = $1
           AND EXISTS (SELECT 1 FROM edits WHERE edit_id = $1 AND outcome <> {APPLIED})"
    ));
    sql.bind(edit_id).execute(db).await.map(drop)
}

pub(crate) async fn fork(db: &mut Connection, origin: SessionKey, fork: SessionKey) -> Result<()> {
    let sql = "INSERT INTO forgotten_turns (session_key, turn_id, edit_id)
               SELECT DISTINCT m.session_key, m.turn_id, f.edit_id FROM forgotten_turns f CROSS JOIN messages o CROSS JOIN messages m
               WHERE f.session_key = $1 AND o.session_key = $1 AND o.turn_id = f.turn_id
                 AND m.root_key = COALESCE(o.root_key, o.message_key) AND m.session_key + 0 = $2";
    Sql::new(sql).bind(origin.get()).bind(fork.get()).execute(db).await.map(drop)
}

pub(crate) async fn list(db: &mut Connection, session: SessionKey) -> Result<Vec<String>> {
    let sql = Sql::new(format!(
        "SELECT DISTINCT m.turn_id FROM forgotten_turns m WHERE m.session_key = $1 AND {} ORDER BY m.turn_id",
        is_forgotten()
    ));
    sql.bind(session.get()).column(db, "turn_id").await
}

/// For an imported session, which has none of the edits.
pub(crate) async fn insert_for_good(
    db: &mut Connection,
    session: SessionKey,
    turn_id: &str,
) -> Result<()> {
    let sql = Sql::new("INSERT INTO forgotten_turns (session_key, turn_id) VALUES ($1, $2)");
    sql.bind(session.get()).bind(turn_id).execute(db).await.map(drop)
}
