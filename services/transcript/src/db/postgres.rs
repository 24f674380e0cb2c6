//! Connecting to PostgreSQL, and its clock.

use std::time::Duration;

use sqlx::{
    ConnectOptions, Connection as _, Executor, PgPool,
    postgres::{PgConnectOptions, PgPoolOptions},
};

use super::{Connection, Database, Sql, migrations};
use crate::error::Result;

/// Acknowledged means on disk, whatever the server's default. Stronger settings stay as they are.
/// A replica that freezes in mid-transaction must not keep its locks from the others.
/// Every search reads all that waits to enter the GIN index, so little may wait.
const SET_UP: &str = "
    SET client_min_messages = warning;
    SET idle_in_transaction_session_timeout = '10s';
    SET gin_pending_list_limit = '256kB';
    SELECT set_config('synchronous_commit', 'on', false)
    WHERE current_setting('synchronous_commit') = 'off'";

pub(crate) const SNAPSHOT: &str = "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY";

/// Connects and migrates. The second database is the same one by connections of its own, so that no load
/// can keep a lease from being renewed.
pub(crate) async fn connect(url: &str) -> Result<(Database, Database)> {
    let main = pool(url, 16).await?;
    migrations::apply_to_postgres(&main).await?;
    let for_leases = main.options().clone().max_connections(2);
    let for_leases = for_leases.connect_lazy_with((*main.connect_options()).clone());
    Ok((Database::Postgres(main), Database::Postgres(for_leases)))
}

pub(crate) async fn pool(url: &str, size: u32) -> Result<PgPool> {
    let options = url.parse::<PgConnectOptions>()?.disable_statement_logging();
    // A pool would retry, and then report a time-out in place of the cause.
    options.connect().await?.close().await?;
    Ok(PgPoolOptions::new()
        .max_connections(size)
        .acquire_timeout(Duration::from_secs(5))
        // Callers repeat a call that met a dead connection, which is cheaper than a ping before each.
        .test_before_acquire(false)
        .after_connect(|connection, _| {
            Box::pin(async { connection.execute(SET_UP).await.map(drop) })
        })
        .connect_lazy_with(options))
}

pub(crate) async fn begin(pool: &PgPool, how: &'static str) -> Result<Connection> {
    Ok(Connection::PostgresTransaction(Box::pin(pool.begin_with(how)).await?.into()))
}

pub(crate) async fn acquire(pool: &PgPool) -> Result<Connection> {
    Ok(Connection::Postgres(Box::pin(pool.acquire()).await?.into()))
}

pub(crate) async fn now(pool: &PgPool) -> Result<i64> {
    let sql = Sql::new("SELECT (EXTRACT(EPOCH FROM clock_timestamp()) * 1000000)::BIGINT AS now");
    sql.one(&mut acquire(pool).await?).await?.get("now")
}
