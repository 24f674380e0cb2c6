//! Which profiles exist.

use afterword_kit::{ProfileName, timestamp};
use afterword_proto::v1::{Profile, UpdateProfileRequest};

use crate::{
    db::{Connection, Page, Row, Sql},
    error::{Error, Result},
};

/// Returns whether the name was free.
pub(crate) async fn insert(db: &mut Connection, name: &ProfileName, now: i64) -> Result<bool> {
    let sql = "INSERT INTO profiles (name, created_at) VALUES ($1, $2) ON CONFLICT DO NOTHING";
    Ok(Sql::new(sql).bind(name).bind(now).execute(db).await? == 1)
}

pub(crate) async fn get(db: &mut Connection, name: &ProfileName) -> Result<Profile> {
    let sql = "SELECT * FROM profiles WHERE name = $1 AND erasing = 0";
    let found = Sql::new(sql).bind(name).optional(db).await?;
    record(&found.ok_or_else(|| Error::no_profile(name))?)
}

/// As `get`, from a list of format version 1.
pub(crate) async fn get_in_format_1(db: &mut Connection, name: &ProfileName) -> Result<Profile> {
    let sql = "SELECT *, '' AS instructions, '' AS time_zone FROM profiles WHERE name = $1 AND erasing = 0";
    record(&Sql::new(sql).bind(name).optional(db).await?.ok_or_else(|| Error::no_profile(name))?)
}

pub(crate) async fn list(db: &mut Connection, after: &str, limit: u32) -> Result<Page<Profile>> {
    let sql = "SELECT * FROM profiles WHERE name > $1 AND erasing = 0 ORDER BY name LIMIT $2";
    Sql::new(sql).bind(after).page(db, limit, record).await
}

pub(crate) async fn update(
    db: &mut Connection,
    name: &ProfileName,
    changes: &UpdateProfileRequest,
) -> Result<()> {
    let sql = "UPDATE profiles SET require_learning_approval = COALESCE($2, require_learning_approval),
                 time_zone = COALESCE($3, time_zone), instructions = CASE WHEN $4 = 1 THEN $5 ELSE instructions END
               WHERE name = $1 AND erasing = 0";
    let sql = Sql::new(sql)
        .bind(name)
        .bind(changes.require_learning_approval.map(i64::from))
        .bind(&changes.time_zone);
    let sql = sql
        .bind(changes.instructions.is_some())
        .bind_record(&changes.instructions.clone().unwrap_or_default());
    match sql.execute(db).await? {
        0 => Err(Error::no_profile(name)),
        _ => Ok(()),
    }
}

/// Every profile in use, or every one that is being erased.
pub(crate) async fn names(db: &mut Connection, erasing: bool) -> Result<Vec<ProfileName>> {
    let sql = Sql::new("SELECT name FROM profiles WHERE erasing = $1").bind(erasing);
    let rows = sql.all(db).await?;
    rows.iter().map(|row| Ok(ProfileName::parse(&row.get::<String>("name")?)?)).collect()
}

pub(crate) async fn mark_erasing(db: &mut Connection, name: &ProfileName) -> Result<()> {
    let sql = "UPDATE profiles SET erasing = 1 WHERE name = $1 AND erasing = 0";
    match Sql::new(sql).bind(name).execute(db).await? {
        0 => Err(Error::no_profile(name)),
        _ => Ok(()),
    }
}

pub(crate) async fn unmark(db: &mut Connection, name: &ProfileName) -> Result<()> {
    let sql = Sql::new("UPDATE profiles SET erasing = 0 WHERE name = $1");
    sql.bind(name).execute(db).await.map(drop)
}

/// On PostgreSQL this cascades to all of the profile's rows.
pub(crate) async fn remove_erased(db: &mut Connection, name: &ProfileName) -> Result<()> {
    let sql = "DELETE FROM profiles WHERE name = $1 AND erasing = 1";
    Sql::new(sql).bind(name).execute(db).await.map(drop)
}

fn record(row: &Row) -> Result<Profile> {
    Ok(Profile {
        name: row.get("name")?,
        created_at: Some(timestamp(row.get("created_at")?)),
        require_learning_approval: row.get("require_learning_approval")?,
        instructions: row.record("instructions")?,
        time_zone: row.get("time_zone")?,
    })
}
