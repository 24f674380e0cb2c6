//! Summaries over ranges of messages. The newest that is not void is the one in use.

use afterword_proto::internal::v1::CompactionRecord;

use super::sessions::SessionKey;
use crate::{
    db::{Connection, Page, Sql},
    error::Result,
};

pub(crate) async fn insert(
    db: &mut Connection,
    key: SessionKey,
    record: &CompactionRecord,
) -> Result<()> {
    let sql = "INSERT INTO compactions (session_key, revision, through_position, record)
               VALUES ($1, $2, $3, $4)";
    let through = record.compaction.as_ref().map_or(0, |compaction| compaction.through_position);
    let sql = Sql::new(sql).bind(key.get()).bind(record.revision).bind(through);
    sql.bind_record(record).execute(db).await.map(drop)
}

/// Those that are not void, newest first.
pub(crate) async fn list(
    db: &mut Connection,
    key: SessionKey,
    before_revision: Option<u64>,
    limit: u32,
) -> Result<Page<CompactionRecord>> {
    let sql = "SELECT record FROM compactions
               WHERE session_key = $1 AND revision < $2 AND rewound_by IS NULL
               ORDER BY revision DESC LIMIT $3";
    let sql = Sql::new(sql).bind(key.get()).bind(before_revision.unwrap_or(u64::MAX));
    sql.page(db, limit, |row| row.record("record")).await
}
