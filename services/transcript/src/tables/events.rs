//! Stored events. They refer to messages and runs, which are joined in when they are read.

use std::mem::take;

use afterword_kit::ProfileName;
use afterword_proto::internal::v1::{EventEntry, EventRecord, event_record::Kind};

use super::{ROWS_PER_INSERT, ROWS_PER_TRIM, messages, runs, sessions::SessionKey};
use crate::{
    db::{Connection, Page, Sql},
    error::Result,
};

const EVENTS_PER_PAGE: u32 = 256;

pub(crate) async fn insert(
    db: &mut Connection,
    key: SessionKey,
    mut events: Vec<EventRecord>,
) -> Result<()> {
    for chunk in events.chunks_mut(ROWS_PER_INSERT) {
        let mut sql = Sql::new(format!(
            "INSERT INTO events (session_key, seq, created_at, record) VALUES {}",
            Sql::placeholders(0, chunk.len(), 4)
        ));
        for event in chunk {
            let (seq, created_at) = (take(&mut event.seq), take(&mut event.created_at));
            sql = sql.bind(key.get()).bind(seq).bind(created_at).bind_record(event);
        }
        sql.execute(db).await?;
    }
    Ok(())
}

pub(crate) async fn list(
    db: &mut Connection,
    key: SessionKey,
    after: u64,
    through: u64,
) -> Result<Vec<EventEntry>> {
    let sql = "SELECT * FROM events WHERE session_key = $1 AND seq > $2 AND seq <= $3
               ORDER BY seq LIMIT $4";
    let sql = Sql::new(sql).bind(key.get()).bind(after).bind(through).bind(EVENTS_PER_PAGE);
    let mut page = Page::new(EVENTS_PER_PAGE);
    for row in sql.all(db).await? {
        let event = EventRecord {
            seq: row.get("seq")?,
            created_at: row.get("created_at")?,
            ..row.record("record")?
        };
        if !page.push(entry(db, key, event).await?) {
            break;
        }
    }
    Ok(page.items)
}

/// Deletes some of the events from before `cutoff`, and returns whether there were any.
pub(crate) async fn trim(db: &mut Connection, profile: &ProfileName, cutoff: i64) -> Result<bool> {
    // An old event can only be among a session's first, so the recent ones are never read.
    let sql = "DELETE FROM events WHERE (session_key, seq) IN (
                   SELECT e.session_key, e.seq FROM sessions s JOIN events e USING (session_key)
                   WHERE s.profile = $1 AND e.created_at < $2 AND $2 > (
                       SELECT created_at FROM events oldest WHERE oldest.session_key = s.session_key
                       ORDER BY seq LIMIT 1)
                   LIMIT $3)";
    Ok(Sql::new(sql).bind(profile).bind(cutoff).bind(ROWS_PER_TRIM).execute(db).await? > 0)
}

async fn entry(db: &mut Connection, key: SessionKey, event: EventRecord) -> Result<EventEntry> {
    let (run, message) = match event.kind {
        Some(Kind::MessageAdded(position)) => (None, Some(messages::at(db, key, position).await?)),
        Some(Kind::RunEnded(number) | Kind::ReviewSummary(number)) => {
            let entry = runs::numbered(db, key, number).await?;
            (entry.run, entry.reply)
        }
        Some(
            Kind::RunQueued(_)
            | Kind::RunStarted(_)
            | Kind::HistoryChanged(_)
            | Kind::SessionUpdated(_)
            | Kind::ApprovalRequested(_)
            | Kind::ApprovalResolved(_),
        )
        | None => (None, None),
    };
    Ok(EventEntry { event: Some(event), run, message })
}
