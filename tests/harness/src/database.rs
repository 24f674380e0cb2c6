//! A test's own database, and a way to tamper with it.

use std::path::Path;

use sqlx::{AnyConnection, AssertSqlSafe, Connection, Executor};
use url::Url;

pub enum Database {
    Sqlite,
    Postgres(Url),
}

impl Database {
    pub(crate) async fn create() -> Self {
        sqlx::any::install_default_drivers();
        let Ok(server) = std::env::var("TEST_DATABASE_URL") else { return Self::Sqlite };
        let name = format!("test_{}", afterword_kit::new_id().replace('-', ""));
        execute(&server, &format!("CREATE DATABASE {name}")).await;
        let mut url: Url = server.parse().expect("TEST_DATABASE_URL is a URL");
        url.set_path(&name);
        Self::Postgres(url)
    }

    /// Runs a statement where the default profile's data is.
    pub(crate) async fn execute(&self, store_dir: &Path, sql: &str) {
        match self {
            Self::Sqlite => {
                execute(&format!("sqlite:{}/profiles/default.db", store_dir.display()), sql).await
            }
            Self::Postgres(url) => execute(url.as_str(), sql).await,
        }
    }
}

async fn execute(url: &str, sql: &str) {
    let mut connection = AnyConnection::connect(url).await.expect("the database can be reached");
    connection.execute(AssertSqlSafe(sql)).await.unwrap();
    connection.close().await.unwrap();
}
