//! Sessions' rows: who owns each, and how far it has come.

use std::collections::HashSet;

use afterword_kit::{Epoch, EventSeq, Head, ProfileName, Revision};
use afterword_proto::{
    internal::v1::{ListOwnersRequest, ListSessionsRequest, NodeRecord, SessionRecord},
    v1::SessionOwner,
};

use crate::{
    db::{Connection, Page, Row, Sql},
    error::{Error, Result},
};

/// A session's number in its database. Other tables name a session by it, and the only way to get one
/// is through a profile.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct SessionKey(i64);

impl SessionKey {
    pub(super) fn read(row: &Row) -> Result<Self> {
        row.get("session_key").map(Self)
    }

    pub(crate) fn get(self) -> i64 {
        self.0
    }
}

/// A session's row, without its detail.
pub(crate) struct Located {
    pub(crate) key: SessionKey,
    pub(crate) head: Head,
    pub(crate) owner: Option<String>,
    pub(crate) knowledge_snapshot: u64,
    pub(crate) reset_after: u64,
    pub(crate) last_position: u64,
}

pub(crate) async fn locate(
    db: &mut Connection,
    profile: &ProfileName,
    id: &str,
) -> Result<Located> {
    let sql =
        "SELECT session_key, instance_id, epoch, commit_count, revision, event_seq, rewritten_at,
                      owner, knowledge_snapshot, reset_after, last_position
               FROM sessions WHERE profile = $1 AND session_id = $2";
    let row = Sql::new(sql).bind(profile).bind(id).optional(db).await?;
    let row = row.ok_or_else(|| Error::no_session(profile, id))?;
    Ok(Located {
        key: SessionKey::read(&row)?,
        head: head(&row)?,
        owner: row.get("owner")?,
        last_position: row.get("last_position")?,
        reset_after: row.get("reset_after")?,
        knowledge_snapshot: row.get("knowledge_snapshot")?,
    })
}

pub(crate) async fn get(
    db: &mut Connection,
    profile: &ProfileName,
    id: &str,
    living: &HashSet<String>,
) -> Result<SessionRecord> {
    let sql = "SELECT * FROM sessions WHERE profile = $1 AND session_id = $2";
    let row = Sql::new(sql).bind(profile).bind(id).optional(db).await?;
    record(&row.ok_or_else(|| Error::no_session(profile, id))?, living)
}

pub(crate) async fn by_source_key(
    db: &mut Connection,
    profile: &ProfileName,
    source_key: &str,
    living: &HashSet<String>,
) -> Result<SessionRecord> {
    let sql = "SELECT * FROM sessions WHERE profile = $1 AND source_key = $2";
    let row = Sql::new(sql).bind(profile).bind(source_key).optional(db).await?;
    record(&row.ok_or_else(|| Error::no_session(profile, source_key))?, living)
}

pub(crate) async fn list(
    db: &mut Connection,
    profile: &ProfileName,
    request: &ListSessionsRequest,
    living: &HashSet<String>,
) -> Result<Page<SessionRecord>> {
    // With a prefix, the sum keeps an engine from going through all sessions by their activity.
    let (activity, ids) = match &*request.id_prefix {
        "" => ("updated_at", "$8 = '' AND $9 <> ''"),
        _ => ("updated_at + 0", "session_id BETWEEN $8 AND $9"),
    };
    let (activity, parent) = match &*request.parent_session_id {
        "" => (activity, "parent_key IS NULL AND $10 = ''"),
        _ => (
            "updated_at + 0",
            "parent_key = (SELECT session_key FROM sessions WHERE profile = $1 AND session_id = $10)",
        ),
    };
    let sql = format!(
        "SELECT * FROM sessions
         WHERE profile = $1 AND {parent} AND ({activity}, session_id) < ($2, $3) AND ($4 = '' OR source = $4)
           AND archived <= $5 AND pinned >= $6 AND COALESCE(source_key, '') <> $7 AND {ids}
         ORDER BY {activity} DESC, session_id DESC LIMIT $11"
    );
    let (updated_at, id) = match &request.after {
        Some(cursor) => (cursor.updated_at, cursor.session_id.as_str()),
        None => (i64::MAX, ""),
    };
    let sql = Sql::new(sql).bind(profile).bind(updated_at).bind(id).bind(&request.source);
    let sql = sql
        .bind(request.include_archived)
        .bind(request.pinned_only)
        .bind(afterword_proto::CURATION_KEY);
    let (lowest, highest) = Sql::range(&request.id_prefix);
    sql.bind(&lowest)
        .bind(&highest)
        .bind(&request.parent_session_id)
        .page(db, request.limit, |row| record(row, living))
        .await
}

/// The sessions that one of `nodes` owns.
pub(crate) async fn owners(
    db: &mut Connection,
    profile: &ProfileName,
    request: &ListOwnersRequest,
    nodes: &[NodeRecord],
) -> Result<Page<SessionOwner>> {
    if nodes.is_empty() {
        return Ok(Page::new(request.limit));
    }
    let sql = Sql::new(format!(
        "SELECT session_id, owner, epoch FROM sessions
         WHERE profile = $1 AND session_id > $2 AND ($3 = '' OR session_id = $3) AND owner IN {}
         ORDER BY session_id LIMIT ${}",
        Sql::placeholders(3, 1, nodes.len()),
        nodes.len() + 4
    ));
    let sql = sql.bind(profile).bind(&request.after_session_id).bind(&request.session_id);
    let read = |row: &Row| {
        let owner: String = row.get("owner")?;
        let node = nodes.iter().find(|node| node.node_id == owner);
        let node_name = node.map(|node| node.node_name.clone()).unwrap_or_default();
        Ok(SessionOwner { session_id: row.get("session_id")?, node_name, epoch: row.get("epoch")? })
    };
    nodes.iter().fold(sql, |sql, node| sql.bind(&node.node_id)).page(db, request.limit, read).await
}

/// The id and the owner of each session that has a queued or running run.
pub(crate) async fn with_open_runs(
    db: &mut Connection,
    profile: &ProfileName,
) -> Result<Vec<(String, Option<String>)>> {
    let sql = format!(
        "SELECT session_id, owner FROM sessions {} WHERE profile = $1 AND has_open_runs = 1",
        db.by_index("sessions_with_open_runs")
    );
    let rows = Sql::new(sql).bind(profile).all(db).await?;
    rows.iter().map(|row| Ok((row.get("session_id")?, row.get("owner")?))).collect()
}

/// The sessions that have been quiet the longest, each with its owner and since when.
pub(crate) async fn quiet(
    db: &mut Connection,
    profile: &ProfileName,
) -> Result<Vec<(String, Option<String>, i64)>> {
    let sql = "SELECT session_id, owner, quiet_since FROM sessions
               WHERE profile = $1 AND quiet_since IS NOT NULL ORDER BY quiet_since LIMIT 32";
    let rows = Sql::new(sql).bind(profile).all(db).await?;
    rows.iter()
        .map(|row| Ok((row.get("session_id")?, row.get("owner")?, row.get("quiet_since")?)))
        .collect()
}

/// Adds an unowned session, unless its id or its source key is taken.
pub(crate) async fn insert(
    db: &mut Connection,
    profile: &ProfileName,
    session: &SessionRecord,
) -> Result<Option<(SessionKey, u64)>> {
    let sql =
        "INSERT INTO sessions (profile, session_id, instance_id, epoch, commit_count, revision,
                   event_seq, has_open_runs, source, updated_at, detail, rewritten_at, last_position,
                   reset_after, pinned, archived, quiet_since, source_key, knowledge_snapshot)
               VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12, $13, $14, $15, $16, $17,
                   $18, 0)
               ON CONFLICT DO NOTHING RETURNING session_key, knowledge_snapshot";
    written(
        bind_session(Sql::new(sql), profile, session)
            .bind(&session.source_key)
            .optional(db)
            .await?,
    )
}

/// Replaces a session's row, if it is still at `base`. This is the guard of every commit.
pub(crate) async fn advance(
    db: &mut Connection,
    profile: &ProfileName,
    base: &Head,
    session: &SessionRecord,
) -> Result<Option<(SessionKey, u64)>> {
    let sql = "UPDATE sessions SET commit_count = $5, revision = $6, event_seq = $7,
                   has_open_runs = $8, source = $9, updated_at = $10, detail = $11, rewritten_at = $12,
                   last_position = $13, reset_after = $14, pinned = $15, archived = $16, quiet_since = $17
               WHERE profile = $1 AND session_id = $2 AND instance_id = $3 AND epoch = $4
                   AND commit_count = $18 AND revision = $19 AND event_seq = $20
               RETURNING session_key, knowledge_snapshot";
    let sql = bind_session(Sql::new(sql), profile, session);
    let sql = sql.bind(base.commit_count).bind(base.revision.0).bind(base.event_seq.0);
    written(sql.optional(db).await?)
}

pub(crate) async fn set_knowledge_snapshot(
    db: &mut Connection,
    key: SessionKey,
    revision: u64,
) -> Result<()> {
    let sql = "UPDATE sessions SET knowledge_snapshot = $2 WHERE session_key = $1";
    Sql::new(sql).bind(key.0).bind(revision).execute(db).await.map(drop)
}

/// Raises the epoch for a new owner, unless someone else has done so since `seen`.
pub(crate) async fn claim(db: &mut Connection, seen: &Located, node_id: &str) -> Result<bool> {
    let sql = "UPDATE sessions SET owner = $3, epoch = epoch + 1
               WHERE session_key = $1 AND epoch = $2 AND instance_id = $4";
    let sql = Sql::new(sql).bind(seen.key.0).bind(seen.head.epoch.0).bind(node_id);
    Ok(sql.bind(&seen.head.instance_id).execute(db).await? == 1)
}

/// Raises the epoch too, so that no late write of the old owner lands on an unowned session.
pub(crate) async fn release(
    db: &mut Connection,
    profile: &ProfileName,
    id: &str,
    head: &Head,
) -> Result<()> {
    let sql = "UPDATE sessions SET owner = NULL, epoch = epoch + 1
               WHERE profile = $1 AND session_id = $2 AND instance_id = $3 AND epoch = $4";
    let sql = Sql::new(sql).bind(profile).bind(id).bind(&head.instance_id).bind(head.epoch.0);
    sql.execute(db).await.map(drop)
}

pub(crate) async fn set_parent(
    db: &mut Connection,
    child: SessionKey,
    parent: SessionKey,
    position: u64,
) -> Result<()> {
    let sql = Sql::new(
        "UPDATE sessions SET parent_key = $2, parent_position = $3 WHERE session_key = $1",
    );
    sql.bind(child.0).bind(parent.0).bind(position).execute(db).await.map(drop)
}

/// Those that were made at a position or later, each with its id and its instance's.
pub(crate) async fn children(
    db: &mut Connection,
    parent: SessionKey,
    from_position: u64,
) -> Result<Vec<(SessionKey, String, String)>> {
    let sql = "SELECT session_key, session_id, instance_id FROM sessions WHERE parent_key = $1 AND parent_position >= $2";
    let rows = Sql::new(sql).bind(parent.0).bind(from_position).all(db).await?;
    rows.iter()
        .map(|row| Ok((SessionKey::read(row)?, row.get("session_id")?, row.get("instance_id")?)))
        .collect()
}

/// This cascades to the session's messages, compactions, runs and events.
pub(crate) async fn delete(db: &mut Connection, key: SessionKey) -> Result<()> {
    Sql::new("DELETE FROM sessions WHERE session_key = $1").bind(key.0).execute(db).await.map(drop)
}

/// Binds `$1` to `$17`.
fn bind_session(sql: Sql, profile: &ProfileName, session: &SessionRecord) -> Sql {
    let head = Head::from(session.head.clone());
    sql.bind(profile)
        .bind(&session.session_id)
        .bind(&head.instance_id)
        .bind(head.epoch.0)
        .bind(head.commit_count)
        .bind(head.revision.0)
        .bind(head.event_seq.0)
        .bind(session.has_open_runs)
        .bind(&session.source)
        .bind(session.updated_at)
        .bind_record(&session.detail.clone().unwrap_or_default())
        .bind(head.rewritten_at.0)
        .bind(session.last_position)
        .bind(session.reset_after)
        .bind(session.pinned)
        .bind(session.archived)
        .bind(session.quiet_since)
}

fn written(row: Option<Row>) -> Result<Option<(SessionKey, u64)>> {
    row.map(|row| Ok((SessionKey::read(&row)?, row.get("knowledge_snapshot")?))).transpose()
}

fn head(row: &Row) -> Result<Head> {
    Ok(Head {
        instance_id: row.get("instance_id")?,
        epoch: Epoch(row.get("epoch")?),
        commit_count: row.get("commit_count")?,
        revision: Revision(row.get("revision")?),
        event_seq: EventSeq(row.get("event_seq")?),
        rewritten_at: Revision(row.get("rewritten_at")?),
    })
}

fn record(row: &Row, living: &HashSet<String>) -> Result<SessionRecord> {
    let owner: Option<String> = row.get("owner")?;
    Ok(SessionRecord {
        session_id: row.get("session_id")?,
        head: Some((&head(row)?).into()),
        source: row.get("source")?,
        updated_at: row.get("updated_at")?,
        knowledge_snapshot: row.get("knowledge_snapshot")?,
        owner_alive: owner.is_some_and(|owner| living.contains(&owner)),
        has_open_runs: row.get("has_open_runs")?,
        detail: Some(row.record("detail")?),
        last_position: row.get("last_position")?,
        reset_after: row.get("reset_after")?,
        pinned: row.get("pinned")?,
        archived: row.get("archived")?,
        source_key: row.get("source_key")?,
        quiet_since: row.get("quiet_since")?,
    })
}
