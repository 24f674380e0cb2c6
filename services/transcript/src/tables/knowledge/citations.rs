//! Which messages an edit rests on. A citation holds for a message and for every fork's copy of it.

use afterword_kit::{ProfileName, Reason};
use afterword_proto::{
    internal::v1::{Citation, EditRecord, Quoted},
    v1::{Evidence, Part, Role, Visibility},
};

use super::{
    APPLIED,
    sources::{MERGE, SPLIT},
};
use crate::{
    db::{Connection, Sql},
    error::{Error, Result},
    tables::{
        messages,
        sessions::{self, SessionKey},
    },
};

/// Of an imported quote, so many are looked for.
const QUOTE_PIECES: usize = 16;
/// The citations of any copy of session `$1`'s rows from position `$2` on.
const OF_ROWS: &str =
    "FROM messages m JOIN citations c ON c.lineage = COALESCE(m.root_key, m.message_key)
                       WHERE m.session_key = $1 AND m.position >= $2";

/// Fails unless the cited row is active.
pub(super) async fn insert(
    db: &mut Connection,
    session: Option<SessionKey>,
    edit_id: &str,
    citation: Citation,
) -> Result<()> {
    if !write(db, session, edit_id, citation, "AND rewound_by IS NULL").await? {
        let message = "a message that the learning rests on is no longer active; refine again";
        return Err(Error::refused(Reason::RevisionConflict, message));
    }
    Ok(())
}

/// Leaves it out unless the profile has its message, as one that can be evidence for it.
pub(super) async fn import(
    db: &mut Connection,
    profile: &ProfileName,
    edit_id: &str,
    citation: Citation,
) -> Result<()> {
    let Some(evidence) = &citation.evidence else { return Ok(()) };
    let session = match sessions::locate(db, profile, &evidence.session_id).await {
        Err(Error::Refused(_)) => return Ok(()),
        located => located?.key,
    };
    // A session that was imported from its source here too has other ids. An erasure may have cut words out of a quote.
    let holds = messages::find_at(db, session, citation.position).await?.is_some_and(|row| {
        let text = Part::joined_text(&row.parts);
        let pieces = || evidence.quote.split('…').map(str::trim).filter(|piece| !piece.is_empty());
        let is_quoted = pieces().next().is_some()
            && pieces().take(QUOTE_PIECES).all(|piece| text.contains(piece));
        match row.role() {
            Role::User => row.visibility() == Visibility::Normal && !row.automatic && is_quoted,
            _ => row.message_id == evidence.message_id,
        }
    });
    if holds {
        write(db, Some(session), edit_id, citation, "").await?;
    }
    Ok(())
}

/// Gives whether there is such a row.
async fn write(
    db: &mut Connection,
    session: Option<SessionKey>,
    edit_id: &str,
    citation: Citation,
    condition: &str,
) -> Result<bool> {
    let sql = format!("INSERT INTO citations (edit_id, message_key, lineage, quote, referent)
               SELECT $1, message_key, COALESCE(root_key, message_key), $2, CASE WHEN $5 <> '' THEN (
                 SELECT COALESCE(r.root_key, r.message_key) FROM messages r
                 WHERE r.session_key = $3 AND r.position < $4 AND r.message_id = $5 ORDER BY r.position DESC LIMIT 1) END
               FROM messages
               WHERE session_key = $3 AND position = $4 {condition}
               ON CONFLICT (edit_id, lineage) DO UPDATE SET quote = citations.quote");
    let referent_id =
        citation.referent.as_ref().map(|said| said.message_id.clone()).unwrap_or_default();
    let quoted =
        Quoted { quote: citation.evidence.unwrap_or_default().quote, referent: citation.referent };
    let sql = Sql::new(sql).bind(edit_id).bind_record(&quoted);
    let sql = sql.bind(session.map(SessionKey::get)).bind(citation.position);
    Ok(sql.bind(&referent_id).execute(db).await? > 0)
}

/// Gives each edit its citations, oldest first. One that stands gets only those that hold.
pub(super) async fn attach(db: &mut Connection, edits: &mut [EditRecord]) -> Result<()> {
    for chunk in edits.chunks_mut(50) {
        let sql = Sql::new(format!(
            "SELECT c.edit_id, c.quote, s.session_id, m.message_id, m.role, m.position, m.created_at
             FROM citations c JOIN judged_edits e USING (edit_id)
                 JOIN messages m USING (message_key) JOIN sessions s USING (session_key)
             WHERE c.edit_id IN {} AND (e.withdrawn = 1 OR EXISTS (
                 SELECT 1 FROM witnesses w WHERE w.edit_id = c.edit_id AND w.lineage = c.lineage))
             ORDER BY c.message_key",
            Sql::placeholders(0, 1, chunk.len())
        ));
        for row in chunk.iter().fold(sql, |sql, edit| sql.bind(&edit.edit_id)).all(db).await? {
            let Quoted { quote, referent } = row.record("quote")?;
            let evidence = Evidence {
                session_id: row.get("session_id")?,
                message_id: row.get("message_id")?,
                quote,
                role: row.get("role")?,
            };
            let (position, said_at) = (row.get("position")?, row.get("created_at")?);
            let edit_id: String = row.get("edit_id")?;
            if let Some(edit) = chunk.iter_mut().find(|edit| edit.edit_id == edit_id) {
                let session_id = evidence.session_id.clone();
                let referent = referent.map(|referent| Evidence { session_id, ..referent });
                edit.citations.push(Citation {
                    evidence: Some(evidence),
                    position,
                    said_at,
                    referent,
                });
            }
        }
    }
    Ok(())
}

/// The keys of the items with an edit that cites any copy of a session's rows from a position on.
pub(crate) async fn items_from(
    db: &mut Connection,
    session: SessionKey,
    position: u64,
) -> Result<Vec<String>> {
    let sql = Sql::new(format!(
        "SELECT DISTINCT item_key FROM edits WHERE edit_id IN (SELECT c.edit_id {OF_ROWS})"
    ));
    sql.bind(session.get()).bind(position).column(db, "item_key").await
}

/// The same for one row.
pub(super) async fn items_at(
    db: &mut Connection,
    session: SessionKey,
    position: u64,
) -> Result<Vec<String>> {
    let sql = Sql::new(format!(
        "SELECT DISTINCT item_key FROM edits WHERE edit_id IN (SELECT c.edit_id {OF_ROWS} AND m.position <= $2)"
    ));
    sql.bind(session.get()).bind(position).column(db, "item_key").await
}

pub(super) async fn delete(db: &mut Connection, edit_id: &str) -> Result<()> {
    Sql::new("DELETE FROM citations WHERE edit_id = $1").bind(edit_id).execute(db).await.map(drop)
}

/// The changesets with an applied edit that stands only by a session's rows from a position on.
pub(crate) async fn resting_on(
    db: &mut Connection,
    session: SessionKey,
    position: u64,
) -> Result<Vec<String>> {
    let sql = Sql::new(format!(
        "SELECT DISTINCT changeset_id FROM edits e
         WHERE edit_id IN (SELECT c.edit_id {OF_ROWS} AND m.rewound_by IS NULL)
             AND anchored = 1 AND outcome = {APPLIED}
             AND NOT EXISTS (SELECT 1 FROM witnesses w
                 WHERE w.edit_id = e.edit_id AND (w.session_key <> $1 OR w.position < $2))
         ORDER BY changeset_id LIMIT 10000"
    ));
    sql.bind(session.get()).bind(position).column(db, "changeset_id").await
}

/// Lets the applied edits that stand by this session alone stand without it: any that removes or forgets, so that what it removed
/// never comes back; and unless it is to `forget`, any other but those that a fork has a copy of and has undone.
/// A curation's removal does not stay if what took the memory's place may go.
pub(super) async fn release(db: &mut Connection, session: SessionKey, forget: bool) -> Result<()> {
    let sql = Sql::new(format!(
        "UPDATE edits SET anchored = 0
         WHERE edit_id IN (SELECT c.edit_id {OF_ROWS} AND m.rewound_by IS NULL) AND outcome = {APPLIED}
           AND NOT EXISTS (SELECT 1 FROM witnesses w WHERE w.edit_id = edits.edit_id AND w.session_key <> $1)
           AND NOT (removes = 1 AND EXISTS (SELECT 1 FROM edit_sources s
             WHERE s.edit_id = edits.edit_id AND (s.chore = {MERGE} OR s.chore = {SPLIT} AND $3 = 1)))
           AND (removes = 1 OR EXISTS (SELECT 1 FROM forgotten_turns f WHERE f.edit_id = edits.edit_id) OR $3 = 0 AND EXISTS (
             SELECT 1 FROM witnesses w WHERE w.edit_id = edits.edit_id AND NOT EXISTS (
               SELECT 1 FROM messages m
               WHERE (m.message_key = w.lineage OR m.root_key = w.lineage) AND m.session_key <> $1)))"
    ));
    sql.bind(session.get()).bind(0).bind(forget).execute(db).await.map(drop)
}

/// A citation moves to another session's copy of its message, if there is one.
pub(super) async fn erase_session(db: &mut Connection, session: SessionKey) -> Result<()> {
    const IN_SESSION: &str =
        "message_key IN (SELECT message_key FROM messages WHERE session_key = $1)";
    let to_copy = format!(
        "UPDATE citations SET message_key = COALESCE((
             SELECT MIN(m.message_key) FROM messages m
             WHERE (m.message_key = citations.lineage OR m.root_key = citations.lineage)
                 AND m.session_key <> $1), message_key)
         WHERE {IN_SESSION}"
    );
    for sql in [to_copy, format!("DELETE FROM citations WHERE {IN_SESSION}")] {
        Sql::new(sql).bind(session.get()).execute(db).await?;
    }
    Ok(())
}
