//! Runs. One that has ended is written again only by an erasure.

use std::mem::take;

use afterword_kit::{ProfileName, Reason};
use afterword_proto::internal::v1::{GetRunResponse, ListRunsRequest, RunEntry, RunRecord};

use super::{messages, sessions::SessionKey};
use crate::{
    db::{Connection, Page, Row, Sql},
    error::{Error, Result},
};

pub(crate) async fn put(db: &mut Connection, key: SessionKey, mut run: RunRecord) -> Result<()> {
    let sql = "INSERT INTO runs (session_key, number, run_id, is_open, record)
               VALUES ($1, $2, $3, $4, $5)
               ON CONFLICT (session_key, number) DO UPDATE
               SET is_open = excluded.is_open, record = excluded.record WHERE runs.is_open = 1";
    let (number, run_id) = (take(&mut run.number), take(&mut run.run_id));
    let sql = Sql::new(sql).bind(key.get()).bind(number).bind(&run_id);
    if sql.bind(run.state().is_open()).bind_record(&run).execute(db).await? == 0 {
        let message = format!("run `{run_id}` has ended, and cannot be changed");
        return Err(Error::refused(Reason::RevisionConflict, message));
    }
    Ok(())
}

/// Rewrites the summary of a run that has ended, if it is still there.
pub(super) async fn redact(
    db: &mut Connection,
    profile: &ProfileName,
    run_id: &str,
    rewrite: impl Fn(&str) -> String,
) -> Result<()> {
    let sql = "SELECT r.* FROM runs r CROSS JOIN sessions s
         WHERE r.run_id = $1 AND r.is_open = 0 AND s.session_key = r.session_key AND s.profile = $2";
    for row in Sql::new(sql).bind(run_id).bind(profile).all(db).await? {
        let run: RunRecord = row.record("record")?;
        let sql = Sql::new("UPDATE runs SET record = $3 WHERE session_key = $1 AND number = $2");
        let sql = sql.bind(SessionKey::read(&row)?.get()).bind(row.get::<u64>("number")?);
        sql.bind_record(&RunRecord { summary: rewrite(&run.summary), ..run }).execute(db).await?;
    }
    Ok(())
}

pub(crate) async fn open(db: &mut Connection, key: SessionKey) -> Result<Vec<RunRecord>> {
    let sql = "SELECT * FROM runs WHERE session_key = $1 AND is_open = 1 ORDER BY number";
    Sql::new(sql).bind(key.get()).all(db).await?.iter().map(record).collect()
}

pub(crate) async fn numbered(
    db: &mut Connection,
    key: SessionKey,
    number: u64,
) -> Result<RunEntry> {
    let sql = "SELECT * FROM runs WHERE session_key = $1 AND number = $2";
    let run = record(&Sql::new(sql).bind(key.get()).bind(number).one(db).await?)?;
    with_reply(db, key, run).await
}

pub(crate) async fn find(
    db: &mut Connection,
    profile: &ProfileName,
    run_id: &str,
) -> Result<Option<GetRunResponse>> {
    let sql = "SELECT runs.*, session_id FROM runs JOIN sessions USING (session_key)
               WHERE run_id = $1 AND profile = $2";
    let Some(row) = Sql::new(sql).bind(run_id).bind(profile).optional(db).await? else {
        return Ok(None);
    };
    let entry = with_reply(db, SessionKey::read(&row)?, record(&row)?).await?;
    Ok(Some(GetRunResponse { session_id: row.get("session_id")?, entry: Some(entry) }))
}

pub(crate) async fn list(
    db: &mut Connection,
    key: SessionKey,
    request: &ListRunsRequest,
) -> Result<Page<RunEntry>> {
    let only_open = if request.open_only { "AND is_open = 1" } else { "" };
    let sql = Sql::new(format!(
        "SELECT * FROM runs WHERE session_key = $1 AND number < $2 {only_open}
         ORDER BY number DESC LIMIT $3"
    ));
    let sql = sql.bind(key.get()).bind(request.before_number.unwrap_or(u64::MAX));
    let runs: Page<RunRecord> = sql.page(db, request.limit, record).await?;
    let mut page = Page::new(request.limit);
    for run in runs.items {
        if !page.push(with_reply(db, key, run).await?) {
            break;
        }
    }
    page.more |= runs.more;
    Ok(page)
}

async fn with_reply(db: &mut Connection, key: SessionKey, run: RunRecord) -> Result<RunEntry> {
    let reply = match run.reply_position {
        Some(position) => Some(messages::at(db, key, position).await?),
        None => None,
    };
    Ok(RunEntry { run: Some(run), reply })
}

fn record(row: &Row) -> Result<RunRecord> {
    Ok(RunRecord {
        run_id: row.get("run_id")?,
        number: row.get("number")?,
        ..row.record("record")?
    })
}
