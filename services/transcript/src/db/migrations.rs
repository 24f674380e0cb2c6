//! The format versions of each kind of database. A released migration is never edited.

use std::{cmp::Ordering, path::Path};

use sqlx::{
    ConnectOptions, Connection as _, PgPool, SqlSafeStr,
    migrate::{Migration, MigrationType, Migrator},
    sqlite::SqliteConnectOptions,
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

/// Brings the database up to date, under an advisory lock.
pub(crate) async fn apply_to_postgres(pool: &PgPool) -> Result<()> {
    Ok(migrator(POSTGRES).run(pool).await?)
}

/// Brings a file up to date, or makes it.
pub(crate) async fn apply_to_file(path: &Path, schema: Schema) -> Result<()> {
    let options = SqliteConnectOptions::new()
        .filename(std::path::absolute(path)?)
        .create_if_missing(true)
        .pragma("fullfsync", "ON")
        .pragma("secure_delete", "ON");
    let mut connection = options.disable_statement_logging().connect().await?;
    let outcome = migrator(schema).run_direct(None, &mut connection, false).await;
    connection.close().await?;
    Ok(outcome?)
}

fn migrator(schema: Schema) -> Migrator {
    let migrations = (1..).zip(schema).map(|(version, script)| {
        let description = format!("format {version}").into();
        Migration::new(version, description, MigrationType::Simple, script.into_sql_str(), false)
    });
    Migrator::with_migrations(migrations.collect())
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
