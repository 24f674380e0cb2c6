//! Schedules. They are kept with the leases, so that those which are due are found without opening a profile.

use afterword_kit::{ProfileName, Reason};
use afterword_proto::internal::v1::{
    ListDueSchedulesRequest, ListDueSchedulesResponse, ScheduleRecord,
};

use crate::{
    db::{Connection, Page, Row, Sql},
    error::{Error, Result},
};

const MAX_PER_PROFILE: u64 = 20_000;
const INSERT: &str =
    "INSERT INTO schedules (profile, schedule_id, version, wake_at, record, made_in)
    VALUES ($1, $2, $3, $4, $5, $6) ON CONFLICT DO NOTHING";
const DUE_PAGE: u32 = 256;

pub(crate) async fn get(
    db: &mut Connection,
    profile: &ProfileName,
    id: &str,
) -> Result<ScheduleRecord> {
    let sql = Sql::new("SELECT record FROM schedules WHERE profile = $1 AND schedule_id = $2");
    record(&sql.bind(profile).bind(id).optional(db).await?.ok_or_else(not_found)?)
}

/// Writes the version after the stored one. Returns whether it has, since this very write may have landed before.
pub(crate) async fn put(
    db: &mut Connection,
    profile: &ProfileName,
    id: &str,
    next: &ScheduleRecord,
) -> Result<bool> {
    let sql = match next.version {
        1 => {
            require_room(db, profile).await?;
            INSERT
        }
        _ => {
            "UPDATE schedules SET version = $3, wake_at = $4, record = $5, made_in = $6
             WHERE profile = $1 AND schedule_id = $2 AND version = $3 - 1"
        }
    };
    let sql = Sql::new(sql).bind(profile).bind(id).bind(next.version).bind(next.wake_at);
    let is_written = sql.bind_record(next).bind(&next.made_in).execute(db).await? == 1;
    if !is_written && get(db, profile, id).await? != *next {
        return Err(Error::refused(
            Reason::RevisionConflict,
            "the schedule keeps changing; try again",
        ));
    }
    Ok(is_written)
}

/// All of a profile's, into a database that has none of them.
pub(crate) async fn copy(
    from: &mut Connection,
    to: &mut Connection,
    profile: &ProfileName,
) -> Result<()> {
    let mut after = String::new();
    loop {
        let page = list(from, profile, &after, u32::MAX).await?;
        for one in &page.items {
            let sql =
                Sql::new(INSERT).bind(profile).bind(one.id()).bind(one.version).bind(one.wake_at);
            sql.bind_record(one).bind(&one.made_in).execute(to).await?;
        }
        let Some(last) = page.items.last().filter(|_| page.more) else { return Ok(()) };
        last.id().clone_into(&mut after);
    }
}

async fn require_room(db: &mut Connection, profile: &ProfileName) -> Result<()> {
    let sql = Sql::new("SELECT COUNT(*) AS count FROM schedules WHERE profile = $1").bind(profile);
    if sql.one(db).await?.get::<u64>("count")? >= MAX_PER_PROFILE {
        let message = format!("the profile has {MAX_PER_PROFILE} schedules; delete some");
        return Err(Error::refused(Reason::QueueFull, message));
    }
    Ok(())
}

pub(crate) async fn delete(db: &mut Connection, profile: &ProfileName, id: &str) -> Result<()> {
    let sql = Sql::new("DELETE FROM schedules WHERE profile = $1 AND schedule_id = $2");
    match sql.bind(profile).bind(id).execute(db).await? {
        0 => Err(not_found()),
        _ => Ok(()),
    }
}

/// The ids of those that the agent of a session's instance wrote.
pub(crate) async fn made_in(
    db: &mut Connection,
    profile: &ProfileName,
    instance_id: &str,
) -> Result<Vec<String>> {
    let sql = Sql::new("SELECT schedule_id FROM schedules WHERE made_in = $2 AND profile = $1");
    sql.bind(profile).bind(instance_id).column(db, "schedule_id").await
}

pub(crate) async fn list(
    db: &mut Connection,
    profile: &ProfileName,
    after: &str,
    limit: u32,
) -> Result<Page<ScheduleRecord>> {
    let sql = "SELECT record FROM schedules WHERE profile = $1 AND schedule_id > $2 ORDER BY schedule_id LIMIT $3";
    Sql::new(sql).bind(profile).bind(after).page(db, limit, record).await
}

pub(crate) async fn due(
    db: &mut Connection,
    request: &ListDueSchedulesRequest,
) -> Result<ListDueSchedulesResponse> {
    let sql =
        "SELECT record FROM schedules WHERE wake_at <= $1 AND (wake_at, schedule_id) > ($2, $3)
               ORDER BY wake_at, schedule_id LIMIT $4";
    let sql = Sql::new(sql)
        .bind(request.now)
        .bind(request.after_wake_at)
        .bind(&request.after_schedule_id);
    let Page { items: records, more, .. } = sql.page(db, DUE_PAGE, record).await?;
    let next =
        Sql::new("SELECT wake_at FROM schedules WHERE wake_at > $1 ORDER BY wake_at LIMIT 1");
    let next_wake_at = next.bind(request.now).column(db, "wake_at").await?.pop();
    Ok(ListDueSchedulesResponse { records, more, next_wake_at })
}

fn record(row: &Row) -> Result<ScheduleRecord> {
    row.record("record")
}

fn not_found() -> Error {
    Error::refused(
        Reason::ScheduleNotFound,
        "there is no such schedule here; `afterword schedules` shows the ids",
    )
}
