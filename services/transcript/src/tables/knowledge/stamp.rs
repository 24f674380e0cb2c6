//! A profile's one row of `knowledge`: its lock, how far it has come, and what its erasures still owe.

use afterword_kit::{ProfileName, new_id};
use afterword_proto::internal::v1::KnowledgeStamp;

use crate::{
    db::{Connection, Row, Sql},
    error::Result,
};

/// Counts of erasures that have been committed, and whose bytes may still be in a SQLite file.
#[derive(Clone, Copy, Default)]
pub(crate) struct Owed {
    pub(crate) in_pages: i64,
    pub(crate) in_index: i64,
}

pub(crate) async fn get(db: &mut Connection, profile: &ProfileName) -> Result<KnowledgeStamp> {
    let sql = Sql::new("SELECT * FROM knowledge WHERE profile = $1").bind(profile);
    sql.optional(db).await?.as_ref().map_or_else(|| Ok(KnowledgeStamp::default()), record)
}

/// Keeps other writers of this profile's knowledge out until the transaction ends.
pub(crate) async fn lock(db: &mut Connection, profile: &ProfileName) -> Result<KnowledgeStamp> {
    let sql = "INSERT INTO knowledge (profile, revision, generation) VALUES ($1, 0, $2)
         ON CONFLICT (profile) DO UPDATE SET revision = knowledge.revision RETURNING *";
    record(&Sql::new(sql).bind(profile).bind(&new_id()).one(db).await?)
}

pub(super) async fn put(
    db: &mut Connection,
    profile: &ProfileName,
    stamp: &KnowledgeStamp,
) -> Result<()> {
    let sql = "UPDATE knowledge SET revision = $2, generation = $3, skills_revision = $4, redacted_at = $5
         WHERE profile = $1";
    let sql = Sql::new(sql).bind(profile).bind(stamp.revision).bind(&stamp.generation);
    sql.bind(stamp.skills_revision).bind(stamp.redacted_at).execute(db).await.map(drop)
}

/// For a copy of a profile that has come as far as `revision`.
pub(crate) async fn begin_at(
    db: &mut Connection,
    profile: &ProfileName,
    revision: u64,
) -> Result<()> {
    let stamp = KnowledgeStamp { revision, skills_revision: revision, ..lock(db, profile).await? };
    put(db, profile, &stamp).await
}

pub(crate) async fn owed(db: &mut Connection, profile: &ProfileName) -> Result<Owed> {
    let sql = Sql::new("SELECT unpurged, unmerged FROM knowledge WHERE profile = $1").bind(profile);
    let owed =
        |row: Row| Ok(Owed { in_pages: row.get("unpurged")?, in_index: row.get("unmerged")? });
    sql.optional(db).await?.map_or(Ok(Owed::default()), owed)
}

/// What has been paid is negative.
pub(crate) async fn owe(db: &mut Connection, profile: &ProfileName, more: Owed) -> Result<()> {
    let sql = "UPDATE knowledge SET unpurged = unpurged + $2, unmerged = unmerged + $3 WHERE profile = $1";
    Sql::new(sql).bind(profile).bind(more.in_pages).bind(more.in_index).execute(db).await.map(drop)
}

fn record(row: &Row) -> Result<KnowledgeStamp> {
    Ok(KnowledgeStamp {
        revision: row.get("revision")?,
        generation: row.get("generation")?,
        skills_revision: row.get("skills_revision")?,
        redacted_at: row.get("redacted_at")?,
    })
}
