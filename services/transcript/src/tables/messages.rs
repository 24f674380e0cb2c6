//! The transcript's rows.

use afterword_kit::transport::PAGE_BYTES;
use afterword_proto::{
    internal::v1::{ListMessagesRequest, MessageRecord, Parts, Rewind, Rows},
    v1::{Role, Visibility},
};

use super::{ROWS_PER_INSERT, sessions::SessionKey};
use crate::{
    db::{Connection, Engine, Page, Row, Sql},
    error::Result,
};

pub(crate) async fn insert(
    db: &mut Connection,
    key: SessionKey,
    mut messages: Vec<MessageRecord>,
) -> Result<()> {
    for chunk in messages.chunks_mut(ROWS_PER_INSERT) {
        let mut sql = Sql::new(format!(
            "INSERT INTO messages (session_key, position, message_id, role, turn_id, turn_ordinal,
                 visibility, interrupted, rewound_by, created_at, external_id, steering, origin_id,
                 root_key, parts)
             VALUES {}",
            Sql::placeholders(0, chunk.len(), 15)
        ));
        for message in chunk {
            sql = sql
                .bind(key.get())
                .bind(message.position)
                .bind(&message.message_id)
                .bind(message.role)
                .bind(&message.turn_id)
                .bind(message.turn_ordinal)
                .bind(message.visibility)
                .bind(message.interrupted)
                .bind(&message.rewound_by)
                .bind(message.created_at)
                .bind(&message.external_id)
                .bind(message.steering)
                .bind(&message.origin_message_id)
                .bind(Some(message.lineage).filter(|lineage| *lineage != 0))
                .bind_record(&Parts {
                    parts: std::mem::take(&mut message.parts),
                    automatic: message.automatic,
                });
        }
        sql.execute(db).await?;
    }
    Ok(())
}

pub(crate) async fn at(
    db: &mut Connection,
    key: SessionKey,
    position: u64,
) -> Result<MessageRecord> {
    let sql = "SELECT * FROM messages WHERE session_key = $1 AND position = $2";
    record(&Sql::new(sql).bind(key.get()).bind(position).one(db).await?)
}

pub(crate) async fn find_at(
    db: &mut Connection,
    key: SessionKey,
    position: u64,
) -> Result<Option<MessageRecord>> {
    let sql = Sql::new("SELECT * FROM messages WHERE session_key = $1 AND position = $2");
    sql.bind(key.get()).bind(position).optional(db).await?.as_ref().map(record).transpose()
}

/// Reads through the session, since no index is worth its space for so rare a question.
pub(crate) async fn by_id(
    db: &mut Connection,
    key: SessionKey,
    id: &str,
) -> Result<Option<MessageRecord>> {
    let sql = "SELECT * FROM messages WHERE session_key = $1 AND message_id = $2";
    Sql::new(sql).bind(key.get()).bind(id).optional(db).await?.as_ref().map(record).transpose()
}

/// The part of a session to list: the rows after `floor`, and the user's from `kept` on.
#[derive(Clone, Copy, Default)]
pub(crate) struct Range {
    pub(crate) floor: u64,
    pub(crate) kept: Option<u64>,
}

pub(crate) async fn list(
    db: &mut Connection,
    engine: Engine,
    key: SessionKey,
    range: Range,
    request: &ListMessagesRequest,
) -> Result<Page<MessageRecord>> {
    let lowest = range.kept.map_or(range.floor, |kept| kept.saturating_sub(1));
    let (direction, above, below) = match (request.newest_first, request.after_position) {
        (true, cursor) => ("DESC", lowest, cursor.unwrap_or(u64::MAX)),
        (false, cursor) => ("ASC", lowest.max(cursor.unwrap_or(0)), u64::MAX),
    };
    let (with_rewound, most_hidden) = match request.rows() {
        Rows::All => (true, Visibility::AuditOnly),
        Rows::Active => (false, Visibility::AuditOnly),
        Rows::Model => (false, Visibility::ModelOnly),
        Rows::Normal | Rows::Unspecified => (false, Visibility::Normal),
    };
    let rows = format!(
        "SELECT * FROM messages
         WHERE session_key = $1 AND position > $2 AND position < $3 AND (position > $4 OR role = $5)
             AND ($6 = 1 OR rewound_by IS NULL) AND visibility <= $7
         ORDER BY position {direction} LIMIT $8"
    );
    let sql = Sql::new(match engine {
        Engine::Sqlite => rows,
        // PostgreSQL would send every row up to the limit, however early the page is full. This stops it
        // one row later, which is what shows that there is more.
        Engine::Postgres => format!(
            "SELECT * FROM (
                 SELECT *, SUM(LENGTH(parts)) OVER (ORDER BY position {direction}
                     ROWS BETWEEN UNBOUNDED PRECEDING AND 2 PRECEDING) AS earlier_bytes
                 FROM ({rows}) candidates) weighed
             WHERE COALESCE(earlier_bytes, 0) <= {PAGE_BYTES} ORDER BY position {direction}"
        ),
    });
    let sql =
        sql.bind(key.get()).bind(above).bind(below).bind(range.floor).bind(i32::from(Role::User));
    sql.bind(with_rewound).bind(i32::from(most_hidden)).page(db, request.limit, record).await
}

/// The last `limit` of the user's displayed messages between two positions, oldest first.
pub(crate) async fn user_ids(
    db: &mut Connection,
    key: SessionKey,
    (above, below): (u64, u64),
    limit: u32,
) -> Result<Vec<String>> {
    let sql = "SELECT message_id FROM messages
               WHERE session_key = $1 AND position > $2 AND position < $3
                   AND role = $4 AND visibility = $5 AND rewound_by IS NULL
               ORDER BY position DESC LIMIT $6";
    let sql = Sql::new(sql).bind(key.get()).bind(above).bind(below);
    let sql = sql.bind(i32::from(Role::User)).bind(i32::from(Visibility::Normal)).bind(limit);
    sql.all(db).await?.iter().rev().map(|row| row.get("message_id")).collect()
}

/// Hides rows, and the compactions over them. But for `restore` and an erasure, nothing else can happen to a row.
pub(crate) async fn rewind(db: &mut Connection, key: SessionKey, rewind: &Rewind) -> Result<()> {
    mark(db, key, rewind, "rewound_by = $3", "rewound_by IS NULL").await
}

/// Brings back exactly what that rewind hid.
pub(crate) async fn restore(db: &mut Connection, key: SessionKey, rewind: &Rewind) -> Result<()> {
    mark(db, key, rewind, "rewound_by = NULL", "rewound_by = $3").await
}

async fn mark(
    db: &mut Connection,
    key: SessionKey,
    rewind: &Rewind,
    assignment: &'static str,
    condition: &'static str,
) -> Result<()> {
    for (table, position, from) in [
        ("messages", "position", rewind.from_position),
        ("compactions", "through_position", rewind.prompt_position),
    ] {
        let sql = Sql::new(format!(
            "UPDATE {table} SET {assignment} WHERE session_key = $1 AND {position} >= $2 AND {condition}"
        ));
        sql.bind(key.get()).bind(from).bind(&rewind.operation_id).execute(db).await?;
    }
    Ok(())
}

/// Those of `external_ids` that the session has.
pub(crate) async fn find_external(
    db: &mut Connection,
    key: SessionKey,
    external_ids: &[String],
) -> Result<Vec<String>> {
    let mut found = Vec::new();
    for chunk in external_ids.chunks(100) {
        let sql = Sql::new(format!(
            "SELECT external_id FROM messages WHERE session_key = $1 AND external_id IN {}",
            Sql::placeholders(1, 1, chunk.len())
        ));
        for row in chunk.iter().fold(sql.bind(key.get()), Sql::bind).all(db).await? {
            found.push(row.get("external_id")?);
        }
    }
    Ok(found)
}

pub(super) fn record(row: &Row) -> Result<MessageRecord> {
    let key = row.get("message_key")?;
    let record = MessageRecord {
        position: row.get("position")?,
        message_id: row.get("message_id")?,
        role: row.get("role")?,
        turn_id: row.get("turn_id")?,
        turn_ordinal: row.get("turn_ordinal")?,
        visibility: row.get("visibility")?,
        interrupted: row.get("interrupted")?,
        steering: row.get("steering")?,
        rewound_by: row.get("rewound_by")?,
        created_at: row.get("created_at")?,
        external_id: row.get("external_id")?,
        origin_message_id: row.get("origin_id")?,
        lineage: row.get::<Option<i64>>("root_key")?.unwrap_or(key),
        ..MessageRecord::default()
    };
    let Parts { parts, automatic } = row.record("parts")?;
    Ok(MessageRecord { parts, automatic, ..record })
}
