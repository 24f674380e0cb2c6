//! Which built-in tools' calls and results repeat an edit or another session, so that they are erased with it.

use afterword_proto::{
    internal::v1::{Parts, Sources},
    v1::{Role, part::Kind},
};

use super::{knowledge::Revision, sessions::SessionKey};
use crate::{
    db::{Connection, Row, Sql},
    error::Result,
};

const ERASED_RESULT: &str = "(This has been erased.)";

/// A call in a session.
#[derive(Clone, Copy)]
pub(crate) enum Anchor<'a> {
    /// The one whose result is at this position.
    Result(u64),
    /// The one of the latest reply that has this id, and no result yet.
    Open(&'a str),
}

/// Links a call and its result to their sources. One that was erased while the tool ran is erased here at once.
pub(crate) async fn insert(
    db: &mut Connection,
    revision: &mut Revision<'_>,
    session: SessionKey,
    call: Anchor<'_>,
    sources: &Sources,
) -> Result<()> {
    let mut places = Vec::new();
    for call in sources.refused_positions.iter().copied().map(Anchor::Result).chain([call]) {
        places.extend(places_of(db, session, call).await?);
    }
    let edits =
        sources.edit_ids.iter().map(|id| ("edit_id AS source FROM edits WHERE edit_id", id));
    let sessions = sources
        .session_ids
        .iter()
        .map(|id| ("instance_id AS source FROM sessions WHERE session_id", id));
    for (lookup, id) in edits.chain(sessions) {
        let sql = Sql::new(format!("SELECT {lookup} = $1 AND profile = $2"))
            .bind(id)
            .bind(revision.profile);
        let source: Option<String> = sql.column(db, "source").await?.pop();
        for &(message_key, part) in &places {
            let sql = "INSERT INTO mentions (profile, source, message_key, part, erased) VALUES ($1, $2, $3, $4, 0)
                 ON CONFLICT DO NOTHING";
            let sql = Sql::new(sql).bind(revision.profile).bind(source.as_deref().unwrap_or(GONE));
            sql.bind(message_key).bind(part).execute(db).await?;
        }
        if source.is_none() {
            erase(db, revision, GONE).await?;
        }
    }
    Ok(())
}

/// Stands for any source that was no longer there.
const GONE: &str = "";

/// The message and the part of a call's result, and those of the call.
async fn places_of(
    db: &mut Connection,
    session: SessionKey,
    call: Anchor<'_>,
) -> Result<Vec<(i64, u64)>> {
    let (roles, position, mut call_id) = match call {
        Anchor::Result(position) => (&[Role::Tool, Role::Assistant][..], position, None),
        Anchor::Open(call_id) => (&[Role::Assistant][..], u64::MAX, Some(call_id.to_owned())),
    };
    let mut places = Vec::new();
    for &role in roles {
        let sql = "SELECT message_key, parts FROM messages WHERE session_key = $1 AND position <= $2 AND role = $3
             ORDER BY position DESC LIMIT 1";
        let sql = Sql::new(sql).bind(session.get()).bind(position).bind(i32::from(role));
        let Some(row) = sql.optional(db).await? else { break };
        for (index, part) in (0..).zip(row.record::<Parts>("parts")?.parts) {
            match part.kind {
                Some(Kind::ToolResult(result)) if call_id.is_none() => {
                    call_id = Some(result.call_id)
                }
                Some(Kind::ToolCall(call)) if Some(&call.call_id) == call_id.as_ref() => {}
                _ => continue,
            }
            places.push((row.get("message_key")?, index));
        }
    }
    Ok(places)
}

/// Gives a fork's rows the links of those that they copy. It may have read them just before an erasure.
pub(crate) async fn fork(
    db: &mut Connection,
    revision: &mut Revision<'_>,
    origin: SessionKey,
    fork: SessionKey,
) -> Result<()> {
    let sql = "INSERT INTO mentions (profile, source, message_key, part, erased)
         SELECT x.profile, x.source, m.message_key, x.part, x.erased
         FROM messages o CROSS JOIN mentions x CROSS JOIN messages m
         WHERE o.session_key = $1 AND x.message_key = o.message_key
           AND m.root_key = COALESCE(o.root_key, o.message_key) AND m.session_key + 0 = $2
         RETURNING message_key, part, erased";
    for row in Sql::new(sql).bind(origin.get()).bind(fork.get()).all(db).await? {
        if row.get("erased")? {
            redact(db, revision, &row).await?;
        }
    }
    Ok(())
}

/// Takes the text out of each call and result that repeats a source.
pub(crate) async fn erase(
    db: &mut Connection,
    revision: &mut Revision<'_>,
    source: &str,
) -> Result<()> {
    let sql = "UPDATE mentions SET erased = 1 WHERE profile = $1 AND source = $2 AND erased = 0
         RETURNING message_key, part";
    for row in Sql::new(sql).bind(revision.profile).bind(source).all(db).await? {
        redact(db, revision, &row).await?;
    }
    Ok(())
}

async fn redact(db: &mut Connection, revision: &mut Revision<'_>, mention: &Row) -> Result<()> {
    let (message_key, index): (i64, u32) = (mention.get("message_key")?, mention.get("part")?);
    let sql = Sql::new("SELECT parts FROM messages WHERE message_key = $1").bind(message_key);
    let mut parts: Parts = sql.one(db).await?.record("parts")?;
    let (text, erased) =
        match parts.parts.get_mut(index as usize).and_then(|part| part.kind.as_mut()) {
            Some(Kind::ToolCall(call)) => (&mut call.arguments, "{}"),
            Some(Kind::ToolResult(result)) => (&mut result.text, ERASED_RESULT),
            _ => return Ok(()),
        };
    if text != erased {
        erased.clone_into(text);
        let sql =
            Sql::new("UPDATE messages SET parts = $2 WHERE message_key = $1").bind(message_key);
        sql.bind_record(&parts).execute(db).await?;
        revision.redacts();
    }
    Ok(())
}
