//! One end of a copy: a PostgreSQL database in one transaction, or SQLite files in one each.

use std::path::{Path, PathBuf};

use afterword_kit::ProfileName;
use sqlx::PgPool;

use crate::{
    Location,
    db::{
        Connection, Engine, Sql,
        migrations::{self, Schema},
        postgres,
        sqlite::{self, CONTROL_FILE, PROFILES_FOLDER, READER_SET_UP, at},
    },
    error::{Error, Result},
    tables::leases,
};

/// With no log beside it, a file can be moved, and read from a medium that cannot be written.
const COPY_SET_UP: &str =
    "PRAGMA synchronous = FULL; PRAGMA fullfsync = ON; PRAGMA foreign_keys = ON";

/// A transaction, on the only connection to its database.
pub(super) struct Open {
    pub(super) db: Connection,
    pool: Option<PgPool>,
}

impl Open {
    async fn file(path: &Path, schema: Schema, is_new: bool) -> Result<Self> {
        let open = async {
            if !is_new && !path.is_file() {
                return Err(Error::Unfit("there is no such file".into()));
            }
            if is_new {
                migrations::apply_to_file(path, schema).await?;
            }
            let file =
                sqlite::Connection::open(path, if is_new { COPY_SET_UP } else { READER_SET_UP })?;
            let mut open = Self { db: Connection::Sqlite(file), pool: None };
            Sql::new("BEGIN").execute(&mut open.db).await?;
            migrations::require_current(&mut open.db, schema).await?;
            Ok(open)
        };
        open.await.map_err(at(path))
    }

    /// The other end may keep this one waiting for any time.
    async fn postgres(pool: PgPool, how: &'static str) -> Result<Self> {
        let mut open = Self { db: postgres::begin(&pool, how).await?, pool: Some(pool) };
        Sql::new("SET LOCAL idle_in_transaction_session_timeout = 0").execute(&mut open.db).await?;
        Ok(open)
    }

    pub(super) async fn finish(self) -> Result<()> {
        self.db.commit().await?;
        if let Some(pool) = self.pool {
            pool.close().await;
        }
        Ok(())
    }
}

pub(super) struct Site {
    pub(super) control: Open,
    /// On SQLite: the profiles' folder, and whether it is being made.
    files: Option<(PathBuf, bool)>,
}

impl Site {
    pub(super) async fn read(location: &Location) -> Result<Self> {
        match location {
            Location::Sqlite(directory) => Self::files(directory, false).await,
            Location::Postgres(url) => {
                let mut control =
                    Open::postgres(postgres::pool(url, 1).await?, postgres::SNAPSHOT).await?;
                let sql =
                    Sql::new("SELECT 1 AS found WHERE to_regclass('_sqlx_migrations') IS NOT NULL");
                if sql.optional(&mut control.db).await?.is_none() {
                    return Err(Error::Unfit(
                        "the database holds no store; check `database_url`".into(),
                    ));
                }
                migrations::require_current(&mut control.db, migrations::POSTGRES).await?;
                Ok(Self { control, files: None })
            }
        }
    }

    pub(super) async fn new_files(directory: &Path) -> Result<Self> {
        let profiles = directory.join(PROFILES_FOLDER);
        tokio::fs::create_dir_all(&profiles).await.map_err(at(&profiles))?;
        Self::files(directory, true).await
    }

    async fn files(directory: &Path, is_new: bool) -> Result<Self> {
        let control =
            Open::file(&directory.join(CONTROL_FILE), migrations::SQLITE_CONTROL, is_new).await?;
        Ok(Self { control, files: Some((directory.join(PROFILES_FOLDER), is_new)) })
    }

    /// A database that is new, or that a server has only started on.
    pub(super) async fn empty_database(url: &str) -> Result<Self> {
        let pool = postgres::pool(url, 1).await?;
        migrations::apply_to_postgres(&pool).await?;
        let now = postgres::now(&pool).await?;
        let mut control = Open::postgres(pool, "BEGIN").await?;
        let db = &mut control.db;
        Sql::new("LOCK TABLE profiles, leases, tokens IN EXCLUSIVE MODE").execute(db).await?;
        let anything = "SELECT 1 AS found FROM sessions UNION ALL SELECT 1 FROM changesets UNION ALL
                        SELECT 1 FROM tokens UNION ALL SELECT 1 FROM profiles WHERE name <> 'default' LIMIT 1";
        if Sql::new(anything).optional(db).await?.is_some() {
            return Err(Error::Unfit(
                "the database holds data already; restore into a new one".into(),
            ));
        }
        if leases::all(db).await?.iter().any(|node| node.expires_at > now) {
            return Err(Error::Unfit("a server is running on the database; stop it first".into()));
        }
        for sql in ["DELETE FROM profiles", "DELETE FROM profile_receipts"] {
            Sql::new(sql).execute(db).await?;
        }
        Ok(Self { control, files: None })
    }

    pub(super) fn engine(&self) -> Engine {
        if self.files.is_some() { Engine::Sqlite } else { Engine::Postgres }
    }

    /// A profile's own file. On PostgreSQL there is none, and `control` has its rows.
    pub(super) async fn file(&self, profile: &ProfileName) -> Result<Option<Open>> {
        let Some((folder, is_new)) = &self.files else { return Ok(None) };
        let path = folder.join(format!("{profile}.db"));
        Open::file(&path, migrations::SQLITE_PROFILE, *is_new).await.map(Some)
    }
}
