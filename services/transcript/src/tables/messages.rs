//! The transcript's rows.

use afterword_proto::{
    internal::v1::{ListMessagesRequest, MessageRecord, Parts, Rows},
    v1::Visibility,
};

use super::{ROWS_PER_INSERT, sessions::SessionKey};
use crate::{
    db::{Connection, Page, Row, Sql},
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
                 visibility, interrupted, rewound_by, created_at, external_id, parts)
             VALUES {}",
            Sql::placeholders(0, chunk.len(), 12)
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
                .bind_record(&Parts { parts: std::mem::take(&mut message.parts) });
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

pub(crate) async fn list(
    db: &mut Connection,
    key: SessionKey,
    request: &ListMessagesRequest,
) -> Result<Page<MessageRecord>> {
    let (beyond, direction, start) =
        if request.newest_first { ("<", "DESC", u64::MAX) } else { (">", "ASC", 0) };
    let (with_rewound, most_hidden) = match request.rows() {
        Rows::All => (true, Visibility::AuditOnly),
        Rows::Model => (false, Visibility::ModelOnly),
        Rows::Display | Rows::Unspecified => (false, Visibility::Normal),
    };
    let sql = Sql::new(format!(
        "SELECT * FROM messages
         WHERE session_key = $1 AND position {beyond} $2
             AND ($3 = 1 OR rewound_by IS NULL) AND visibility <= $4
         ORDER BY position {direction} LIMIT $5"
    ));
    let sql = sql.bind(key.get()).bind(request.after_position.unwrap_or(start));
    sql.bind(with_rewound).bind(i32::from(most_hidden)).page(db, request.limit, record).await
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

fn record(row: &Row) -> Result<MessageRecord> {
    Ok(MessageRecord {
        position: row.get("position")?,
        message_id: row.get("message_id")?,
        role: row.get("role")?,
        parts: row.record::<Parts>("parts")?.parts,
        turn_id: row.get("turn_id")?,
        turn_ordinal: row.get("turn_ordinal")?,
        visibility: row.get("visibility")?,
        interrupted: row.get("interrupted")?,
        rewound_by: row.get("rewound_by")?,
        created_at: row.get("created_at")?,
        external_id: row.get("external_id")?,
    })
}
