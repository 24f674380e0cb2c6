//! The clock by which an index in memory follows a profile's rows.
//!
//! A tick is taken under the profile's lock, so ticks commit in their order, and whoever has seen one has seen all
//! before it. As in a commit, a session's row must be locked before that lock is taken.

use afterword_kit::ProfileName;

use crate::{
    db::{Connection, Row, Sql},
    error::Result,
    tables::{knowledge::stamp, sessions::SessionKey},
};

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(crate) struct Marks {
    pub(crate) tick: u64,
    pub(crate) erased_in: u64,
    pub(crate) items_erased_in: u64,
    /// The model that the vectors are of, or 0.
    pub(crate) embedder: i64,
}

pub(crate) async fn marks(db: &mut Connection, profile: &ProfileName) -> Result<Marks> {
    let sql = Sql::new("SELECT * FROM knowledge WHERE profile = $1").bind(profile);
    sql.optional(db).await?.as_ref().map_or(Ok(Marks::default()), record)
}

pub(super) async fn next(db: &mut Connection, profile: &ProfileName) -> Result<Marks> {
    stamp::lock(db, profile).await?;
    let sql = Sql::new("UPDATE knowledge SET tick = tick + 1 WHERE profile = $1 RETURNING *");
    record(&sql.bind(profile).one(db).await?)
}

/// A session has had messages hidden or restored, or is about to leave the list of those that are behind.
pub(crate) async fn changed(
    db: &mut Connection,
    profile: &ProfileName,
    session: SessionKey,
) -> Result<()> {
    let sql = "UPDATE sessions SET changed_in = $2 WHERE session_key = $1";
    // This only locks the row.
    Sql::new(sql).bind(session.get()).bind(0).execute(db).await?;
    let tick = next(db, profile).await?.tick;
    Sql::new(sql).bind(session.get()).bind(tick).execute(db).await.map(drop)
}

/// No index of messages that was made before this may be used again; nor one of items, if it reaches those.
pub(crate) async fn erased(
    db: &mut Connection,
    profile: &ProfileName,
    reaches_items: bool,
) -> Result<()> {
    let Marks { tick, items_erased_in, .. } = next(db, profile).await?;
    let sql =
        Sql::new("UPDATE knowledge SET erased_in = $2, items_erased_in = $3 WHERE profile = $1");
    sql.bind(profile)
        .bind(tick)
        .bind(if reaches_items { tick } else { items_erased_in })
        .execute(db)
        .await
        .map(drop)
}

fn record(row: &Row) -> Result<Marks> {
    Ok(Marks {
        tick: row.get("tick")?,
        items_erased_in: row.get("items_erased_in")?,
        erased_in: row.get("erased_in")?,
        embedder: row.get("embedder")?,
    })
}
