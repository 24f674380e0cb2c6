//! Connecting to PostgreSQL, and its clock.

use std::time::Duration;

use sqlx::{
    AnyPool, ConnectOptions, Connection as _, Executor,
    any::{AnyConnectOptions, AnyPoolOptions},
};

use super::{Database, Sql, migrations};
use crate::error::Result;

/// Acknowledged means on disk, whatever the server's default. Stronger settings stay as they are.
/// A replica that freezes in mid-transaction must not keep its locks from the others.
const SET_UP: &str = "
    SET client_min_messages = warning;
    SET idle_in_transaction_session_timeout = '10s';
    SELECT set_config('synchronous_commit', 'on', false)
    WHERE current_setting('synchronous_commit') = 'off'";

/// Connects and migrates. The second database is the same one by connections of its own, so that no load
/// can keep a lease from being renewed.
pub(crate) async fn connect(url: &str) -> Result<(Database, Database)> {
    let main = pool(url, 16).await?;
    migrations::apply(&main, migrations::POSTGRES).await?;
    let for_leases = main.options().clone().max_connections(2);
    let for_leases = for_leases.connect_lazy_with((*main.connect_options()).clone());
    Ok((Database::Postgres(main), Database::Postgres(for_leases)))
}

pub(crate) async fn pool(url: &str, size: u32) -> Result<AnyPool> {
    let options = url.parse::<AnyConnectOptions>()?.disable_statement_logging();
    // A pool would retry, and then report a time-out in place of the cause.
    options.connect().await?.close().await?;
    Ok(AnyPoolOptions::new()
        .max_connections(size)
        .acquire_timeout(Duration::from_secs(5))
        // Callers repeat a call that met a dead connection, which is cheaper than a ping before each.
        .test_before_acquire(false)
        .after_connect(|connection, _| {
            Box::pin(async { connection.execute(SET_UP).await.map(drop) })
        })
        .connect_lazy_with(options))
}

pub(crate) async fn now(pool: &AnyPool) -> Result<i64> {
    let sql = Sql::new("SELECT (EXTRACT(EPOCH FROM clock_timestamp()) * 1000000)::BIGINT AS now");
    sql.one(&mut *pool.acquire().await?).await?.get("now")
}
