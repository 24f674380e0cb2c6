//! What each turn was given. A row refers to an edit and copies no text, so what is withdrawn or erased drops out.

use afterword_kit::{ProfileName, transport::PAGE_BYTES};
use afterword_proto::internal::v1::{MessageRecord, Recollection};
use prost::Message;

use crate::{
    db::{Connection, Page, Row, Sql},
    error::Result,
    tables::{
        knowledge::{APPLIED, items},
        sessions::SessionKey,
    },
};

/// After any that the message has, of which a retry may find that some have dropped out.
pub(crate) async fn insert(
    db: &mut Connection,
    profile: &ProfileName,
    session: SessionKey,
    recollection: Recollection,
) -> Result<()> {
    for item in recollection.items {
        let sql = "INSERT INTO recalled (session_key, position, place, edit_id)
                   SELECT $1, $2, (SELECT COALESCE(MAX(place), 0) + 1 FROM recalled WHERE session_key = $1 AND position = $2),
                     edit_id
                   FROM edits WHERE profile = $3 AND item_key = $4 AND version = $5 ORDER BY edit_id DESC LIMIT 1";
        let sql = Sql::new(sql).bind(session.get()).bind(recollection.position).bind(profile);
        sql.bind(&item.key()).bind(item.version).execute(db).await?;
    }
    Ok(())
}

/// Gives a fork's rows what those that they copy were given.
pub(crate) async fn fork(db: &mut Connection, origin: SessionKey, fork: SessionKey) -> Result<()> {
    let sql = "INSERT INTO recalled (session_key, position, place, edit_id)
               SELECT m.session_key, m.position, r.place, r.edit_id FROM recalled r CROSS JOIN messages o CROSS JOIN messages m
               WHERE r.session_key = $1 AND o.session_key = $1 AND o.position = r.position
                 AND m.root_key = COALESCE(o.root_key, o.message_key) AND m.session_key + 0 = $2";
    Sql::new(sql).bind(origin.get()).bind(fork.get()).execute(db).await.map(drop)
}

/// Gives each message its own, and ends the page where they make it too large.
pub(crate) async fn attach(
    db: &mut Connection,
    session: SessionKey,
    page: &mut Page<MessageRecord>,
) -> Result<()> {
    let positions = || page.items.iter().map(|message| message.position);
    let Some((first, last)) = positions().min().zip(positions().max()) else { return Ok(()) };
    let sql = Sql::new(format!(
        "SELECT e.*, r.position FROM recalled r CROSS JOIN judged_edits e CROSS JOIN items i
         WHERE r.session_key = $1 AND r.position BETWEEN $2 AND $3 AND e.edit_id = r.edit_id
           AND e.outcome = {APPLIED} AND e.withdrawn = 0
           AND i.profile = e.profile AND i.item_key = e.item_key AND i.edit_id IS NOT NULL
           AND NOT EXISTS (SELECT 1 FROM judged_edits j WHERE j.profile = e.profile AND j.item_key = e.item_key
             AND j.removes = 1 AND j.outcome = {APPLIED} AND j.withdrawn = 0 AND j.version > e.version)
         ORDER BY r.position, r.place"
    ));
    let add = |row: &Row| {
        let position: u64 = row.get("position")?;
        if let Some(message) = page.items.iter_mut().find(|message| message.position == position) {
            message.recalled.extend(items::record(row, true)?.recalled());
        }
        Ok(true)
    };
    sql.bind(session.get()).bind(first).bind(last).visit(db, add).await?;
    if page.items.iter().any(|message| !message.recalled.is_empty()) {
        let (count, mut bytes) = (page.items.len(), 0);
        page.items.retain(|message| {
            let is_first = bytes == 0;
            bytes += message.encoded_len();
            is_first || bytes <= PAGE_BYTES
        });
        page.more |= page.items.len() < count;
    }
    Ok(())
}
