//! The format versions of each kind of database. A released migration is never edited.

use std::cmp::Ordering;

use sqlx::{
    AnyPool, SqlSafeStr,
    migrate::{Migration, MigrationType, Migrator},
};

use super::{Connection, Sql};
use crate::error::{Error, Result};

/// Scripts in order; the first makes format version 1.
pub(crate) type Schema = &'static [&'static str];

pub(crate) const POSTGRES: Schema = &[include_str!("../../migrations/postgres/0001_initial.sql")];
pub(crate) const SQLITE_CONTROL: Schema =
    &[include_str!("../../migrations/sqlite-control/0001_initial.sql")];
pub(crate) const SQLITE_PROFILE: Schema =
    &[include_str!("../../migrations/sqlite-profile/0001_initial.sql")];

/// Brings a database up to date, under PostgreSQL's advisory lock where there is one.
pub(crate) async fn apply(pool: &AnyPool, schema: Schema) -> Result<()> {
    let migrations = (1..).zip(schema).map(|(version, script)| {
        let description = format!("format {version}").into();
        Migration::new(version, description, MigrationType::Simple, script.into_sql_str(), false)
    });
    Ok(Migrator::with_migrations(migrations.collect()).run(pool).await?)
}

/// For a database that is only to be read, and so cannot be brought up to date.
pub(crate) async fn require_current(db: &mut Connection, schema: Schema) -> Result<()> {
    let sql = Sql::new("SELECT COALESCE(MAX(version), 0) AS version FROM _sqlx_migrations");
    let version: i64 = sql.one(db).await?.get("version")?;
    match usize::try_from(version).unwrap_or_default().cmp(&schema.len()) {
        Ordering::Equal => Ok(()),
        Ordering::Greater => Err(Error::NewerFormat(version)),
        Ordering::Less => Err(Error::Unfit(format!(
            "the data has the older format version {version}; serve it once with this release, which migrates it"
        ))),
    }
}
