//! The search index: FTS5 on SQLite, a GIN index on PostgreSQL.
//!
//! Both hold the terms that `terms` makes, so both find the same. The index trails the messages by a
//! mark on each session, and no conversation's commit touches it, so damage to it stops only searches.

use std::collections::BTreeMap;

use afterword_kit::{ProfileName, timestamp, transport::PAGE_BYTES};
use afterword_proto::{
    internal::v1::{MessageRecord, SearchRequest, SearchResponse, SessionDetail},
    v1::{Part, Role, SearchHit, Visibility},
};
use prost::Message;

use super::{
    knowledge::stamp::{self, Owed},
    messages,
    recall::ticks,
    sessions::SessionKey,
};
use crate::{
    db::{Connection, Engine, Page, Row, Sql},
    error::{Error, Result},
    terms::{self, Query},
};

const MESSAGES_PER_WRITE: u32 = 256;
const PAGES_PER_MERGE: i64 = 64;
/// How many of the newest messages PostgreSQL reads through, before it turns to the index.
const NEWEST_MESSAGES: u32 = 500;

/// The sessions that have messages which the index lacks, each with its last position.
pub(crate) async fn behind(
    db: &mut Connection,
    profile: &ProfileName,
) -> Result<Vec<(SessionKey, u64)>> {
    let sql = format!(
        "SELECT session_key, last_position FROM sessions {} WHERE profile = $1 AND indexed_through < last_position",
        db.by_index("sessions_to_index")
    );
    let rows = Sql::new(sql).bind(profile).all(db).await?;
    rows.iter().map(|row| Ok((SessionKey::read(row)?, row.get("last_position")?))).collect()
}

/// Indexes a write's worth of messages, from the last of the sessions on, and returns those still behind.
pub(crate) async fn catch_up(
    db: &mut Connection,
    engine: Engine,
    profile: ProfileName,
    mut behind: Vec<(SessionKey, u64)>,
) -> Result<Vec<(SessionKey, u64)>> {
    if let Engine::Postgres = engine {
        // Before the mark is read, so that `clear` cannot come between that and the write.
        Sql::new("LOCK TABLE message_terms IN ROW EXCLUSIVE MODE").execute(db).await?;
    }
    let (mut messages, mut bytes) = (0, 0);
    while let Some(&(key, last_position)) = behind.last() {
        let indexed = advance(db, engine, key).await?;
        ticks::changed(db, &profile, key).await?;
        if indexed.last().is_some_and(|last| last.position < last_position) {
            break;
        }
        behind.pop();
        messages += indexed.len().max(1);
        bytes += indexed.iter().map(Message::encoded_len).sum::<usize>();
        let is_full = match engine {
            Engine::Sqlite => messages >= MESSAGES_PER_WRITE as usize || bytes >= PAGE_BYTES,
            // The session's row stays locked, and its turns must not wait for another session's.
            Engine::Postgres => true,
        };
        if is_full {
            break;
        }
    }
    Ok(behind)
}

/// Indexes a session's next messages, and returns them.
async fn advance(
    db: &mut Connection,
    engine: Engine,
    key: SessionKey,
) -> Result<Vec<MessageRecord>> {
    let sql = "SELECT * FROM messages WHERE session_key = $1
                   AND position > (SELECT indexed_through FROM sessions WHERE session_key = $1)
               ORDER BY position LIMIT $2";
    let read = |row: &Row| Ok((row.get::<i64>("message_key")?, messages::record(row)?));
    let page =
        Sql::new(sql).bind(key.get()).page_by(db, MESSAGES_PER_WRITE, read, |(_, m)| m).await?;

    let insert = match engine {
        Engine::Sqlite => "INSERT INTO message_terms (rowid, terms) VALUES ($1, $2)",
        Engine::Postgres => {
            "INSERT INTO message_terms (message_key, terms) VALUES ($1, string_to_array($2, ' '))
             ON CONFLICT DO NOTHING"
        }
    };
    for (message_key, message) in &page.items {
        if is_searched(message) {
            let terms = terms::of_message(&Part::joined_text(&message.parts));
            Sql::new(insert).bind(*message_key).bind(&terms).execute(db).await?;
        }
    }
    let Some((_, last)) = page.items.last() else { return Ok(Vec::new()) };
    let sql =
        "UPDATE sessions SET indexed_through = $2 WHERE session_key = $1 AND indexed_through < $2";
    Sql::new(sql).bind(key.get()).bind(last.position).execute(db).await?;
    Ok(page.items.into_iter().map(|(_, message)| message).collect())
}

/// Has PostgreSQL look at the tables each time that they have doubled. Until autovacuum does, it takes a new profile for a
/// handful of rows, and reads them all for a rare word.
pub(crate) async fn analyze_if_grown(db: &mut Connection) -> Result<()> {
    let sql = "SELECT 1 AS grown FROM pg_class WHERE oid = 'message_terms'::regclass
                 AND pg_relation_size(oid) / current_setting('block_size')::BIGINT > 2 * relpages::BIGINT + 32";
    if Sql::new(sql).optional(db).await?.is_some() {
        Sql::new("ANALYZE (SKIP_LOCKED) sessions, messages, message_terms").execute(db).await?;
    }
    Ok(())
}

/// A tool's result may repeat a search, and would keep finding words that were undone or deleted.
pub(super) fn is_searched(message: &MessageRecord) -> bool {
    message.visibility() == Visibility::Normal && message.role() != Role::Tool
}

/// Hits, each with its message's key, newest first.
type Hits = Page<(i64, SearchHit)>;

pub(crate) async fn find(
    db: &mut Connection,
    engine: Engine,
    profile: &ProfileName,
    request: &SearchRequest,
) -> Result<SearchResponse> {
    let Page { items, more, .. } = indexed(db, engine, profile, request).await?;
    Ok(response(items, more))
}

/// As `find`, while the index cannot be written: the messages that it lacks are read through.
pub(crate) async fn find_also_unindexed(
    db: &mut Connection,
    engine: Engine,
    profile: &ProfileName,
    request: &SearchRequest,
) -> Result<SearchResponse> {
    let Page { items, mut more, .. } = indexed(db, engine, profile, request).await?;
    // Whatever is older than a full page of the index belongs on a later page.
    let floor = items.last().filter(|_| more).map_or(i64::MIN, |(key, _)| *key);
    let (query, mut hits) = (Query::new(&request.query), BTreeMap::from_iter(items));
    let sql = format!(
        "SELECT m.*, s.session_id, s.detail FROM sessions s {} CROSS JOIN messages m
         WHERE s.profile = $1 AND s.indexed_through < s.last_position AND ($2 = '' OR s.session_id = $2)
           AND m.session_key = s.session_key AND m.position > s.indexed_through
           AND m.rewound_by IS NULL AND m.message_key + 0 > $3 AND m.message_key + 0 < $4",
        db.by_index("sessions_to_index")
    );
    let sql = Sql::new(sql).bind(profile).bind(&request.session_id).bind(floor);
    let add = |row: &Row| {
        let message = messages::record(row)?;
        if is_searched(&message) && query.finds(&Part::joined_text(&message.parts)) {
            hits.insert(row.get("message_key")?, hit(row, &query)?);
            if hits.len() > request.limit.max(1) as usize {
                more = hits.pop_first().is_some();
            }
        }
        Ok(true)
    };
    if !query.is_empty() {
        sql.bind(request.cursor.unwrap_or(i64::MAX)).visit(db, add).await?;
    }
    Ok(response(hits.into_iter().rev().collect(), more))
}

fn response(hits: Vec<(i64, SearchHit)>, more: bool) -> SearchResponse {
    let cursor = hits.last().map(|(key, _)| *key).filter(|_| more);
    SearchResponse { hits: hits.into_iter().map(|(_, hit)| hit).collect(), cursor }
}

async fn indexed(
    db: &mut Connection,
    engine: Engine,
    profile: &ProfileName,
    request: &SearchRequest,
) -> Result<Hits> {
    let (query, mut hits) = (Query::new(&request.query), Hits::new(request.limit));
    if query.is_empty() {
        return Ok(hits);
    }
    let scope = if request.session_id.is_empty() { "$4 = ''" } else { "s.session_id = $4" };
    let (key, matches, terms) = match engine {
        Engine::Sqlite => ("rowid", "message_terms MATCH $1", query.joined("\"")),
        Engine::Postgres => ("message_key", "terms @> string_to_array($1, ' ')", query.joined("")),
    };
    // CROSS JOIN makes SQLite start from the index, and so stop as soon as the page is full.
    let statement = |rest: &str| {
        let sql = Sql::new(format!(
            "SELECT m.*, s.session_id, s.detail FROM message_terms CROSS JOIN messages m CROSS JOIN sessions s
             WHERE {matches} AND m.message_key = message_terms.{key} AND s.session_key = m.session_key
                 AND m.rewound_by IS NULL AND s.profile = $3 AND {scope} AND {rest} DESC LIMIT $5"
        ));
        let cursor = request.cursor.unwrap_or(i64::MAX);
        sql.bind(&terms).bind(cursor).bind(profile).bind(&request.session_id)
    };
    let read = |row: &Row| Ok((row.get::<i64>("message_key")?, hit(row, &query)?));

    for rest in strategies(engine) {
        hits = statement(&rest).page_by(db, request.limit, read, |(_, hit)| hit).await?;
        if hits.more {
            break;
        }
    }
    Ok(hits)
}

/// The ways to end a search's statement, to be tried until one fills the page. The last finds every hit.
///
/// A GIN index gives its matches in no order, which is slow for a common word. PostgreSQL would rather read
/// from the newest message back, and for a rare word that is all of them. So it may read only a few that
/// way, and then `+ 0` leaves it no use for the primary key, neither for the order nor for the cursor.
fn strategies(engine: Engine) -> Vec<String> {
    match engine {
        Engine::Sqlite => vec!["message_terms.rowid < $2 ORDER BY message_terms.rowid".to_owned()],
        Engine::Postgres => vec![
            format!(
                "message_terms.message_key < $2 AND message_terms.message_key >
                     LEAST($2, (SELECT MAX(message_key) FROM message_terms)) - {NEWEST_MESSAGES}
                 ORDER BY message_terms.message_key"
            ),
            "message_terms.message_key + 0 < $2 ORDER BY message_terms.message_key + 0".to_owned(),
        ],
    }
}

fn hit(row: &Row, query: &Query) -> Result<SearchHit> {
    let message = messages::record(row)?;
    let (snippet, highlights) = query.snippet(&Part::joined_text(&message.parts));
    Ok(SearchHit {
        session_id: row.get("session_id")?,
        session_title: row.record::<SessionDetail>("detail")?.title,
        message_id: message.message_id,
        role: message.role,
        created_at: Some(timestamp(message.created_at)),
        snippet,
        highlights,
    })
}

/// Call it while the session's messages still exist. On SQLite that only marks their terms, which stay until
/// the index has been merged.
pub(crate) async fn erase_session(
    db: &mut Connection,
    engine: Engine,
    profile: &ProfileName,
    key: SessionKey,
) -> Result<()> {
    // On PostgreSQL they go with the messages, by a foreign key.
    let Engine::Sqlite = engine else { return Ok(()) };
    let sql = "DELETE FROM message_terms WHERE rowid IN (SELECT message_key FROM messages WHERE session_key = $1)";
    match Sql::new(sql).bind(key.get()).execute(db).await {
        Ok(0) => Ok(()),
        Ok(_) => stamp::owe(db, profile, Owed { in_pages: 0, in_index: 1 }).await,
        Err(error) => start_afresh(db, profile, error).await,
    }
}

/// A write's worth of merging SQLite's index into one segment, which drops the terms that are marked. The first
/// step of a round chooses the segments. Returns whether there was anything to do.
pub(crate) async fn merge(
    db: &mut Connection,
    profile: ProfileName,
    begins_round: bool,
) -> Result<bool> {
    let written = || Sql::new("SELECT total_changes() AS count");
    let before: u64 = written().one(db).await?.get("count")?;
    let sql = Sql::new("INSERT INTO message_terms (message_terms, rank) VALUES ('merge', $1)");
    match sql.bind(if begins_round { -PAGES_PER_MERGE } else { PAGES_PER_MERGE }).execute(db).await
    {
        Ok(_) => Ok(written().one(db).await?.get::<u64>("count")? - before > 1),
        Err(error) => start_afresh(db, &profile, error).await.map(|()| false),
    }
}

/// An index that cannot be erased from is emptied.
async fn start_afresh(db: &mut Connection, profile: &ProfileName, error: Error) -> Result<()> {
    // Some errors, such as a full disk, end the transaction. What followed would then commit piece by piece.
    if !matches!(db, Connection::Sqlite(db) if db.is_in_transaction()) {
        return Err(error);
    }
    tracing::warn!(%error, "cannot erase from the search index; it will be built anew");
    clear(db, Engine::Sqlite, profile).await
}

/// Leaves a profile with an empty, sound index, whatever state it was in.
pub(crate) async fn clear(
    db: &mut Connection,
    engine: Engine,
    profile: &ProfileName,
) -> Result<()> {
    let statements: &[&'static str] = match engine {
        // FTS5 will not even drop a table that it cannot open, so it is taken apart by hand.
        Engine::Sqlite => &[
            "PRAGMA writable_schema = ON",
            "DELETE FROM sqlite_schema WHERE name = 'message_terms'",
            "PRAGMA writable_schema = RESET",
            "DROP TABLE IF EXISTS message_terms_data",
            "DROP TABLE IF EXISTS message_terms_idx",
            "DROP TABLE IF EXISTS message_terms_docsize",
            "DROP TABLE IF EXISTS message_terms_config",
            "CREATE VIRTUAL TABLE message_terms USING fts5 (
                 terms, content = '', contentless_delete = 1, detail = none, tokenize = 'ascii')",
        ],
        Engine::Postgres => &[
            r#"CREATE TABLE IF NOT EXISTS message_terms (
                   message_key BIGINT PRIMARY KEY REFERENCES messages ON DELETE CASCADE,
                   terms TEXT[] COLLATE "C" NOT NULL)"#,
            "DROP INDEX IF EXISTS messages_by_term",
            "CREATE INDEX messages_by_term ON message_terms USING gin (terms)",
        ],
    };
    for sql in statements {
        Sql::new(*sql).execute(db).await?;
    }
    if let Engine::Postgres = engine {
        let sql = "DELETE FROM message_terms WHERE message_key IN (
                       SELECT message_key FROM messages JOIN sessions USING (session_key) WHERE profile = $1)";
        Sql::new(sql).bind(profile).execute(db).await?;
    }
    let sql = "UPDATE sessions SET indexed_through = 0 WHERE profile = $1";
    Sql::new(sql).bind(profile).execute(db).await.map(drop)
}

/// How many messages the index lacks, of those that it claims to have.
pub(crate) async fn missing(
    db: &mut Connection,
    engine: Engine,
    profile: &ProfileName,
) -> Result<u64> {
    let key = match engine {
        Engine::Sqlite => "rowid",
        Engine::Postgres => "message_key",
    };
    let sql = Sql::new(format!(
        "SELECT COUNT(*) AS count FROM messages m JOIN sessions USING (session_key)
         WHERE profile = $1 AND position <= indexed_through AND visibility = $2 AND role <> $3
             AND NOT EXISTS (SELECT 1 FROM message_terms t WHERE t.{key} = m.message_key)"
    ));
    let sql = sql.bind(profile).bind(i32::from(Visibility::Normal)).bind(i32::from(Role::Tool));
    sql.one(db).await?.get("count")
}
