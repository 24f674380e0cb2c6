//! Runs. One that has ended is never written again.

use afterword_kit::{ProfileName, Reason};
use afterword_proto::internal::v1::{GetRunResponse, MessageRecord, RunRecord};

use super::{messages, sessions::SessionKey};
use crate::{
    db::{Connection, Sql},
    error::{Error, Result},
};

pub(crate) async fn put(db: &mut Connection, key: SessionKey, run: &RunRecord) -> Result<()> {
    let sql = "INSERT INTO runs (session_key, number, run_id, is_open, record)
               VALUES ($1, $2, $3, $4, $5)
               ON CONFLICT (session_key, number) DO UPDATE
               SET is_open = excluded.is_open, record = excluded.record WHERE runs.is_open = 1";
    let sql = Sql::new(sql).bind(key.get()).bind(run.number).bind(&run.run_id);
    if sql.bind(run.state().is_open()).bind_record(run).execute(db).await? == 0 {
        let message = format!("run `{}` has ended, and cannot be changed", run.run_id);
        return Err(Error::refused(Reason::RevisionConflict, message));
    }
    Ok(())
}

pub(crate) async fn open(db: &mut Connection, key: SessionKey) -> Result<Vec<RunRecord>> {
    let sql = "SELECT record FROM runs WHERE session_key = $1 AND is_open = 1 ORDER BY number";
    Sql::new(sql).bind(key.get()).all(db).await?.iter().map(|row| row.record("record")).collect()
}

pub(crate) async fn numbered(
    db: &mut Connection,
    key: SessionKey,
    number: u64,
) -> Result<RunRecord> {
    let sql = "SELECT record FROM runs WHERE session_key = $1 AND number = $2";
    Sql::new(sql).bind(key.get()).bind(number).one(db).await?.record("record")
}

pub(crate) async fn find(
    db: &mut Connection,
    profile: &ProfileName,
    run_id: &str,
) -> Result<Option<GetRunResponse>> {
    let sql = "SELECT session_key, session_id, record FROM runs JOIN sessions USING (session_key)
               WHERE run_id = $1 AND profile = $2";
    let Some(row) = Sql::new(sql).bind(run_id).bind(profile).optional(db).await? else {
        return Ok(None);
    };
    let run = row.record("record")?;
    let reply = reply(db, SessionKey::read(&row)?, &run).await?;
    Ok(Some(GetRunResponse { session_id: row.get("session_id")?, run: Some(run), reply }))
}

/// The message that ended a turn.
pub(crate) async fn reply(
    db: &mut Connection,
    key: SessionKey,
    run: &RunRecord,
) -> Result<Option<MessageRecord>> {
    match run.reply_position {
        Some(position) => messages::at(db, key, position).await.map(Some),
        None => Ok(None),
    }
}
