//! The format versions of each kind of database. A released migration is never edited.

use std::path::Path;

use sqlx::{
    ConnectOptions, Connection as _, PgPool, SqlSafeStr,
    migrate::{Migration, MigrationType, Migrator},
    sqlite::{SqliteAutoVacuum, SqliteConnectOptions},
};

use super::{Connection, Sql, sqlite::DataFile};
use crate::error::{Error, Result};

/// Scripts in order; the first makes format version 1.
pub(crate) type Schema = &'static [&'static str];

pub(crate) const POSTGRES: Schema = &[
    include_str!("../../migrations/postgres/0001_initial.sql"),
    include_str!("../../migrations/postgres/0002_items.sql"),
];
pub(crate) const SQLITE_CONTROL: Schema = &[
    include_str!("../../migrations/sqlite-control/0001_initial.sql"),
    include_str!("../../migrations/sqlite-control/0002_items.sql"),
];
pub(crate) const SQLITE_PROFILE: Schema = &[
    include_str!("../../migrations/sqlite-profile/0001_initial.sql"),
    include_str!("../../migrations/sqlite-profile/0002_items.sql"),
];

/// Brings the database up to date, under an advisory lock.
pub(crate) async fn apply_to_postgres(pool: &PgPool) -> Result<()> {
    Ok(migrator(POSTGRES).run(pool).await?)
}

/// Brings a file up to date.
pub(crate) async fn apply_to_file(path: &Path, schema: Schema) -> Result<()> {
    apply(SqliteConnectOptions::new(), path, schema).await
}

/// Only a new file can be told to keep track of its pages, so that it can shrink later.
pub(crate) async fn apply_to_new_file(path: &Path, schema: Schema) -> Result<()> {
    let options = SqliteConnectOptions::new().auto_vacuum(SqliteAutoVacuum::Incremental);
    apply(options.create_if_missing(true), path, schema).await
}

async fn apply(options: SqliteConnectOptions, path: &Path, schema: Schema) -> Result<()> {
    let options = options
        .filename(std::path::absolute(path)?)
        .pragma("synchronous", "EXTRA")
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

/// The database's format version. Fails for one that is newer than `schema`.
pub(crate) async fn version(db: &mut Connection, schema: Schema) -> Result<usize> {
    let sql = Sql::new("SELECT COALESCE(MAX(version), 0) AS version FROM _sqlx_migrations");
    let version: i64 = sql.one(db).await?.get("version")?;
    usize::try_from(version)
        .ok()
        .filter(|known| *known <= schema.len())
        .ok_or(Error::NewerFormat(version))
}

/// Also fails for a database that another program has put in the file's place.
pub(crate) async fn version_of_file(db: &mut Connection, file: &DataFile) -> Result<usize> {
    let sql = Sql::new("SELECT name FROM sqlite_schema WHERE name = '_sqlx_migrations'");
    if sql.optional(db).await?.is_none() {
        return Err(file.lost("has none of its tables, so move it away"));
    }
    version(db, file.schema()).await
}
