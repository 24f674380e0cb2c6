//! Connecting to PostgreSQL, and its clock.

use std::time::Duration;

use sqlx::{
    AnyPool, ConnectOptions, Connection as _, Executor,
    any::{AnyConnectOptions, AnyPoolOptions},
};

use super::{Database, Sql, migrations};
use crate::error::Result;

/// Acknowledged means on disk, whatever the server's default. Stronger settings stay as they are.
const SET_UP: &str = "
    SET client_min_messages = warning;
    SELECT set_config('synchronous_commit', 'on', false)
    WHERE current_setting('synchronous_commit') = 'off'";

pub(crate) async fn connect(url: &str) -> Result<Database> {
    let options = url.parse::<AnyConnectOptions>()?.disable_statement_logging();
    // A pool would retry, and then report a time-out in place of the cause.
    options.connect().await?.close().await?;
    let pool = AnyPoolOptions::new()
        .max_connections(16)
        .acquire_timeout(Duration::from_secs(5))
        // Callers repeat a call that met a dead connection, which is cheaper than a ping before each.
        .test_before_acquire(false)
        .after_connect(|connection, _| {
            Box::pin(async { connection.execute(SET_UP).await.map(drop) })
        })
        .connect_lazy_with(options);
    migrations::apply(&pool, migrations::POSTGRES).await?;
    Ok(Database::Postgres(pool))
}

pub(super) async fn now(pool: &AnyPool) -> Result<i64> {
    let sql = Sql::new("SELECT (EXTRACT(EPOCH FROM clock_timestamp()) * 1000000)::BIGINT AS now");
    sql.one(&mut *pool.acquire().await?).await?.get("now")
}
