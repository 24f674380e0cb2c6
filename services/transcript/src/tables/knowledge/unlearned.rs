//! Hashes of what has been erased: of items, of sessions, and of the exchanges that those came from. They keep it from
//! being learned again from anything that was said before, and from coming back by an import.

use std::collections::BTreeMap;

use afterword_kit::{ProfileName, now_micros, timestamp};
use afterword_knowledge::{
    exchange::{Exchange, Exchanges},
    index::forgotten_session,
};
use afterword_proto::{
    internal::v1::ListErasuresRequest,
    v1::{Erasure, Role},
};

use crate::{
    db::{Connection, Page, Row, Sql},
    error::Result,
    tables::{ROWS_PER_INSERT, messages, sessions::SessionKey},
};

/// A turn's reply is looked for within so many rows of its prompt.
const TURN_ROWS: u32 = 1000;

/// Each hash with when it was erased. The later time holds.
pub(super) async fn insert(
    db: &mut Connection,
    profile: &ProfileName,
    erased: BTreeMap<i64, i64>,
) -> Result<()> {
    for chunk in Vec::from_iter(erased).chunks(ROWS_PER_INSERT) {
        let sql = Sql::new(format!(
            "INSERT INTO unlearned (profile, likeness, erased_at) VALUES {}
             ON CONFLICT (profile, likeness) DO UPDATE SET erased_at = excluded.erased_at
               WHERE excluded.erased_at > unlearned.erased_at",
            Sql::placeholders(0, chunk.len(), 3)
        ));
        let bind = |sql: Sql, &(hash, erased_at): &(i64, i64)| {
            sql.bind(profile).bind(hash).bind(erased_at)
        };
        chunk.iter().fold(sql, bind).execute(db).await?;
    }
    Ok(())
}

pub(super) fn now(hashes: impl IntoIterator<Item = i64>) -> BTreeMap<i64, i64> {
    let now = now_micros();
    hashes.into_iter().map(|hash| (hash, now)).collect()
}

/// Its id, each of its exchanges, and its first and last together.
pub(super) async fn insert_session(
    db: &mut Connection,
    profile: &ProfileName,
    (session, session_id): (SessionKey, &str),
) -> Result<()> {
    let rows =
        Sql::new("SELECT * FROM messages WHERE session_key = $1 AND role <> $2 ORDER BY position");
    let all = exchanges(db, rows.bind(session.get()).bind(i32::from(Role::Tool))).await?;
    let active = || all.iter().copied().filter(|exchange| !exchange.is_rewound);
    let whole = active()
        .next()
        .zip(active().next_back())
        .map(|(first, last)| first.forgotten_through(last));
    let hashes = all.iter().copied().map(Exchange::forgotten).chain(whole);
    insert(db, profile, now(hashes.chain([forgotten_session(session_id)]))).await
}

/// The exchanges that an item's edits cite.
pub(super) async fn insert_evidence(
    db: &mut Connection,
    profile: &ProfileName,
    item_key: &str,
) -> Result<()> {
    let rows = Sql::new(format!(
        "SELECT t.* FROM edits e CROSS JOIN citations c CROSS JOIN messages m CROSS JOIN messages t
         WHERE e.profile = $1 AND e.item_key = $2 AND c.edit_id = e.edit_id AND m.message_key = c.message_key
           AND t.session_key = m.session_key AND t.position BETWEEN m.position AND m.position + {TURN_ROWS}
           AND t.turn_id = m.turn_id AND t.role <> $3
         ORDER BY c.edit_id, c.lineage, t.position"
    ));
    let found =
        exchanges(db, rows.bind(profile).bind(item_key).bind(i32::from(Role::Tool))).await?;
    insert(db, profile, now(found.into_iter().map(Exchange::unlearned))).await
}

async fn exchanges(db: &mut Connection, rows: Sql) -> Result<Vec<Exchange>> {
    let mut exchanges = Exchanges::default();
    let read = |row: &Row| {
        exchanges.push(&messages::record(row)?);
        Ok(true)
    };
    rows.visit(db, read).await?;
    Ok(exchanges.finish())
}

/// Those of some hashes that have been erased, each with when.
pub(crate) async fn find(
    db: &mut Connection,
    profile: &ProfileName,
    hashes: &[i64],
) -> Result<BTreeMap<i64, i64>> {
    let mut erased = BTreeMap::new();
    for chunk in hashes.chunks(100) {
        let sql = Sql::new(format!(
            "SELECT likeness, erased_at FROM unlearned WHERE profile = $1 AND likeness IN {}",
            Sql::placeholders(1, 1, chunk.len())
        ));
        for row in chunk.iter().copied().fold(sql.bind(profile), Sql::bind).all(db).await? {
            erased.insert(row.get("likeness")?, row.get("erased_at")?);
        }
    }
    Ok(erased)
}

pub(crate) async fn list(
    db: &mut Connection,
    profile: &ProfileName,
    request: &ListErasuresRequest,
) -> Result<Page<Erasure>> {
    let sql = "SELECT likeness, erased_at FROM unlearned WHERE profile = $1 AND likeness >= $2 ORDER BY likeness LIMIT $3";
    let from = request.after_hash.map_or(i64::MIN, |hash| hash.saturating_add(1));
    let read = |row: &Row| {
        Ok(Erasure {
            hash: row.get("likeness")?,
            erased_at: Some(timestamp(row.get("erased_at")?)),
        })
    };
    Sql::new(sql).bind(profile).bind(from).page(db, request.limit, read).await
}
