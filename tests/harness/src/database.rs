//! A test's own database, and a way to tamper with it.

use std::{fs, path::Path};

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

    /// `file` is where SQLite has the tables.
    pub async fn execute(&self, file: &Path, sql: &str) {
        match self {
            Self::Sqlite => execute(&format!("sqlite:{}", file.display()), sql).await,
            Self::Postgres(url) => execute(url.as_str(), sql).await,
        }
    }

    /// Changes a setting for the connections that are made from now on. Nothing on SQLite.
    pub async fn set_on_postgres(&self, setting: &str, value: &str) {
        let Self::Postgres(url) = self else { return };
        let sql = format!("ALTER DATABASE {} SET {setting} = {value}", &url.path()[1..]);
        execute(url.as_str(), &sql).await;
    }

    /// The one number that a query gives. `None` on SQLite.
    pub async fn postgres_number(&self, sql: &'static str) -> Option<i64> {
        let Self::Postgres(url) = self else { return None };
        let mut connection = AnyConnection::connect(url.as_str()).await.unwrap();
        Some(sqlx::query_scalar(sql).fetch_one(&mut connection).await.unwrap())
    }

    pub(crate) async fn find(&self, data_dir: &Path, texts: &[impl AsRef<str>]) -> Option<String> {
        // PostgreSQL shows binary columns in hexadecimal.
        let forms = texts.iter().map(AsRef::as_ref).map(|text| {
            let hex: String = text.bytes().map(|byte| format!("{byte:02x}")).collect();
            format!("{}|{hex}", regex::escape(text))
        });
        let forms = regex::bytes::RegexSet::new(forms).unwrap();
        let contents = self.contents(data_dir).await;
        let found = contents.iter().find_map(|bytes| forms.matches(bytes).into_iter().next())?;
        Some(texts[found].as_ref().to_owned())
    }

    /// Each file, or each row.
    async fn contents(&self, data_dir: &Path) -> Vec<Vec<u8>> {
        let Self::Postgres(url) = self else {
            let files = [data_dir.to_owned(), data_dir.join("profiles")]
                .map(|dir| fs::read_dir(dir).unwrap());
            return files
                .into_iter()
                .flatten()
                .filter_map(|file| fs::read(file.unwrap().path()).ok())
                .collect();
        };
        let mut connection = AnyConnection::connect(url.as_str()).await.unwrap();
        let tables =
            sqlx::query_scalar("SELECT tablename::text FROM pg_tables WHERE schemaname = 'public'");
        let tables: Vec<String> = tables.fetch_all(&mut connection).await.unwrap();
        let mut contents = Vec::new();
        for table in tables {
            let rows = sqlx::query_scalar(AssertSqlSafe(format!("SELECT t::text FROM {table} t")));
            let rows: Vec<String> = rows.fetch_all(&mut connection).await.unwrap();
            contents.extend(rows.into_iter().map(String::into_bytes));
        }
        contents
    }
}

async fn execute(url: &str, sql: &str) {
    let mut connection = AnyConnection::connect(url).await.expect("the database can be reached");
    connection.execute(AssertSqlSafe(sql)).await.unwrap();
    connection.close().await.unwrap();
}
