//! The items and the messages that recall finds, as an index reads them and as a hit shows them.

use afterword_kit::{ProfileName, timestamp, transport::PAGE_BYTES};
use afterword_knowledge::{recall::Vector, rules::without_secrets};
use afterword_proto::{
    internal::v1::{EditRecord, MessageRecord, SessionDetail},
    v1::{Part, RecallHit, RecallKind, Role, Visibility},
};

use super::forgotten;
use crate::{
    db::{Connection, Row, Sql},
    error::Result,
    tables::{knowledge::items, messages, search::is_searched, sessions::SessionKey},
};

const ROWS_PER_READ: u32 = 1000;

/// An item's row, and the edit that it is unless it is gone.
pub(crate) struct ItemText {
    /// Its revision and its key, by which items are read in order.
    pub(crate) cursor: (u64, String),
    pub(crate) edit: Option<EditRecord>,
    pub(crate) made_in: u64,
    /// In the order of [`of_item`].
    pub(crate) vectors: [Option<Vector>; 2],
}

#[derive(Clone)]
pub(crate) struct SessionState {
    pub(crate) key: SessionKey,
    pub(crate) session_id: String,
    pub(crate) project: String,
    /// While this stays the same, messages are only added.
    pub(crate) history: (String, u64),
    pub(crate) last_position: u64,
}

pub(crate) struct MessageText {
    pub(crate) position: u64,
    pub(crate) message_id: String,
    pub(crate) lineage: i64,
    pub(crate) said_at: i64,
    pub(crate) text: String,
    pub(crate) vector: Option<Vector>,
}

/// What an item is found by: what it says, and when it matters, which may be empty.
pub(crate) fn of_item(edit: &EditRecord) -> [String; 2] {
    match (edit.item().as_memory(), edit.item().as_skill()) {
        (Some(memory), _) => [memory.content.clone(), memory.when.clone()],
        (_, Some(skill)) => {
            [format!("{}: {}", skill.name.replace('-', " "), skill.description), String::new()]
        }
        (None, None) => Default::default(),
    }
}

/// `None` for a message that is not found, or has no text.
pub(super) fn of_message(message: &MessageRecord) -> Option<String> {
    (is_searched(message) && !message.automatic)
        .then(|| Part::joined_text(&message.parts))
        .filter(|text| !text.trim().is_empty())
}

/// The next of the items that have changed since a cursor. None means that there are no more.
pub(crate) async fn items_after(
    db: &mut Connection,
    profile: &ProfileName,
    (revision, item_key): &(u64, String),
) -> Result<Vec<ItemText>> {
    let sql =
        "SELECT e.*, 0 AS withdrawn, i.revision AS item_revision, i.item_key AS own_key, i.made_in,
                 v.vector, v.when_vector
               FROM items i LEFT JOIN edits e ON e.edit_id = i.edit_id
                 LEFT JOIN edit_vectors v ON v.edit_id = i.edit_id
               WHERE i.profile = $1 AND (i.revision, i.item_key) > ($2, $3)
               ORDER BY i.revision, i.item_key LIMIT $4";
    let mut found = Vec::new();
    let add = |row: &Row| {
        let edit =
            row.get::<Option<String>>("edit_id")?.map(|_| items::record(row, true)).transpose()?;
        let (cursor, vectors) = (
            (row.get("item_revision")?, row.get("own_key")?),
            [vector(row, "vector")?, vector(row, "when_vector")?],
        );
        found.push(ItemText { cursor, edit, made_in: row.get("made_in")?, vectors });
        Ok(true)
    };
    Sql::new(sql)
        .bind(profile)
        .bind(*revision)
        .bind(item_key)
        .bind(ROWS_PER_READ)
        .visit(db, add)
        .await?;
    Ok(found)
}

/// Every session, or those that may have changed since a tick. The most recently active is the last.
pub(crate) async fn sessions(
    db: &mut Connection,
    profile: &ProfileName,
    since: Option<u64>,
) -> Result<Vec<SessionState>> {
    let [all, changed, unindexed] = ["sessions_by_activity", "sessions_by_change", "sessions_to_index"].map(|index| {
 format!(
            "SELECT session_key, session_id, instance_id, rewritten_at, last_position, updated_at, detail
             FROM sessions {} WHERE profile = $1",
            db.by_index(index)) });
    let sql = match since {
        None => Sql::new(format!("{all} ORDER BY updated_at")).bind(profile),
        Some(tick) => Sql::new(format!(
            "{changed} AND changed_in <> 0 AND changed_in > $2 UNION {unindexed} AND indexed_through < last_position"
        ))
        .bind(profile)
        .bind(tick),
    };
    let mut found = Vec::new();
    let add = |row: &Row| {
        found.push(SessionState {
            key: SessionKey::read(row)?,
            session_id: row.get("session_id")?,
            project: row.record::<SessionDetail>("detail")?.policy.unwrap_or_default().project,
            history: (row.get("instance_id")?, row.get("rewritten_at")?),
            last_position: row.get("last_position")?,
        });
        Ok(true)
    };
    sql.visit(db, add).await?;
    Ok(found)
}

/// A session's next active messages after a position, and the position that they reach to.
pub(crate) async fn messages_after(
    db: &mut Connection,
    session: &SessionState,
    after: u64,
) -> Result<(Vec<MessageText>, u64)> {
    let sql = "SELECT m.*, v.vector FROM messages m LEFT JOIN message_vectors v USING (message_key)
               WHERE session_key = $1 AND position > $2 AND position <= $3 AND rewound_by IS NULL AND role <> $4
               ORDER BY position";
    let through = session.last_position.min(after + u64::from(ROWS_PER_READ));
    let (mut found, mut bytes, mut reached) = (Vec::new(), 0, through);
    let add = |row: &Row| {
        let message = messages::record(row)?;
        let Some(text) = of_message(&message) else { return Ok(true) };
        let MessageRecord { position, message_id, lineage, created_at: said_at, .. } = message;
        bytes += text.len();
        found.push(MessageText {
            position,
            message_id,
            lineage,
            said_at,
            text,
            vector: vector(row, "vector")?,
        });
        reached = if bytes > PAGE_BYTES { position } else { through };
        Ok(bytes <= PAGE_BYTES)
    };
    let sql =
        Sql::new(sql).bind(session.key.get()).bind(after).bind(through).bind(i32::from(Role::Tool));
    sql.visit(db, add).await?;
    Ok((found, reached))
}

/// `None` unless the edit is what its item is.
pub(crate) async fn current_edit(
    db: &mut Connection,
    profile: &ProfileName,
    edit_id: &str,
) -> Result<Option<EditRecord>> {
    let sql = "SELECT e.*, 0 AS withdrawn FROM edits e CROSS JOIN items i
               WHERE e.edit_id = $2 AND i.profile = $1 AND i.item_key = e.item_key AND i.edit_id = e.edit_id";
    let found = Sql::new(sql).bind(profile).bind(edit_id).optional(db).await?;
    found.map(|row| items::record(&row, true)).transpose()
}

/// Up to `count` of a session's active messages that are not forgotten, from a position on or back, with their whole texts and no scores.
/// They may go to another model than the one that they were said to, so their secrets are masked.
pub(crate) async fn hits(
    db: &mut Connection,
    profile: &ProfileName,
    (session, position): (SessionKey, u64),
    backwards: bool,
    count: u32,
) -> Result<Vec<RecallHit>> {
    let (from, direction) = if backwards { ("<", "DESC") } else { (">=", "ASC") };
    let sql = Sql::new(format!(
        "SELECT m.*, s.session_id, s.detail, (SELECT COUNT(*) FROM forgotten_turns WHERE session_key = $1) AS forgotten
         FROM sessions s CROSS JOIN messages m
         WHERE s.session_key = $1 AND s.profile = $2 AND m.session_key = $1 AND m.position {from} $3
           AND m.rewound_by IS NULL AND m.role <> $4 AND m.visibility = $5 AND NOT {}
         ORDER BY m.position {direction} LIMIT $6",
        forgotten::is_forgotten()
    ));
    let sql = sql.bind(session.get()).bind(profile).bind(position).bind(i32::from(Role::Tool));
    let mut hits = Vec::new();
    for row in sql.bind(i32::from(Visibility::Normal)).bind(count).all(db).await? {
        let message = messages::record(&row)?;
        let Some(text) = of_message(&message) else { continue };
        // A title may have been made of what is forgotten.
        let mut title = row.record::<SessionDetail>("detail")?.title;
        if row.get::<u64>("forgotten")? > 0 {
            title.clear();
        }
        hits.push(RecallHit {
            kind: RecallKind::Message.into(),
            session_id: row.get("session_id")?,
            session_title: without_secrets(&title),
            message_id: message.message_id,
            role: message.role,
            text: without_secrets(&text),
            said_at: Some(timestamp(message.created_at)),
            ..RecallHit::default()
        });
    }
    Ok(hits)
}

pub(super) fn vector(row: &Row, column: &str) -> Result<Option<Vector>> {
    Ok(row.get::<Option<Vec<u8>>>(column)?.and_then(|bytes| Vector::from_bytes(&bytes)))
}
