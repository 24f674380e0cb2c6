//! The format versions of each kind of database. A released migration is never edited.

use sqlx::{
    AnyPool, SqlSafeStr,
    migrate::{Migration, MigrationType, Migrator},
};

use crate::error::Result;

/// Scripts in order; the first makes format version 1.
pub(crate) type Schema = &'static [&'static str];

pub(super) const POSTGRES: Schema = &[include_str!("../../migrations/postgres/0001_initial.sql")];
pub(super) const SQLITE_CONTROL: Schema =
    &[include_str!("../../migrations/sqlite-control/0001_initial.sql")];
pub(super) const SQLITE_PROFILE: Schema =
    &[include_str!("../../migrations/sqlite-profile/0001_initial.sql")];

/// Brings a database up to date, under PostgreSQL's advisory lock where there is one.
pub(super) async fn apply(pool: &AnyPool, schema: Schema) -> Result<()> {
    let migrations = (1..).zip(schema).map(|(version, script)| {
        let description = format!("format {version}").into();
        Migration::new(version, description, MigrationType::Simple, script.into_sql_str(), false)
    });
    Ok(Migrator::with_migrations(migrations.collect()).run(pool).await?)
}
