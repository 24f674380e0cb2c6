//! One end of a copy: a PostgreSQL database in one transaction, or SQLite files in one each.

use std::{
    collections::HashSet,
    path::{Path, PathBuf},
    time::SystemTime,
};

use afterword_kit::ProfileName;
use sqlx::PgPool;

use crate::{
    Location,
    db::{
        Connection, Engine, Sql, migrations, postgres,
        sqlite::{
            self, DataFile, PROFILES_FOLDER, at,
            opening::{self, Reader},
        },
    },
    error::{Error, Result},
    tables::{leases, profiles},
};

/// With no log beside it, a file can be moved, and read from a medium that cannot be written. The removal of its
/// journal is then the commit, which only `EXTRA` syncs.
const COPY_SET_UP: &str = "PRAGMA synchronous = EXTRA; PRAGMA fullfsync = ON; PRAGMA foreign_keys = ON; PRAGMA secure_delete = ON";

/// A transaction, on the only connection to its database.
pub(super) struct Open {
    pub(super) db: Connection,
    /// Its format version. One that is only read stays as old as it is.
    pub(super) version: usize,
    pool: Option<PgPool>,
    /// A file that is read without a lock, with when it was last written.
    unlocked: Option<(PathBuf, SystemTime)>,
}

impl Open {
    pub(super) async fn to_read(file: &DataFile) -> Result<Self> {
        let open = async {
            file.require_present()?;
            let written = file.path().metadata()?.modified()?;
            let had_index = file.beside("-shm").try_exists()?;
            let (db, is_locked) = match opening::for_reading(file)? {
                Reader::Ordinary(db) => (db, true),
                Reader::Stopgap(db) => (db, had_index),
            };
            let unlocked = (!is_locked).then(|| (file.path().to_owned(), written));
            Ok::<_, Error>(Self { unlocked, ..Self::begin(file, Ok(db)).await? })
        };
        open.await.map_err(at(file.path()))
    }

    /// It is brought up to date first.
    pub(super) async fn to_write(file: &DataFile) -> Result<Self> {
        if Self::to_read(file).await?.version < file.schema().len() {
            migrations::apply_to_file(file.path(), file.schema()).await.map_err(at(file.path()))?;
        }
        Self::begin(file, opening::for_writing(file, COPY_SET_UP)).await.map_err(at(file.path()))
    }

    async fn create(file: &DataFile) -> Result<Self> {
        file.create().await?;
        Self::to_write(file).await
    }

    async fn begin(file: &DataFile, connection: Result<sqlite::Connection>) -> Result<Self> {
        let mut db = Connection::Sqlite(connection?);
        Sql::new("BEGIN").execute(&mut db).await?;
        let version = migrations::version_of_file(&mut db, file).await?;
        Ok(Self { db, version, pool: None, unlocked: None })
    }

    /// The other end may keep this one waiting for any time.
    async fn postgres(pool: PgPool, how: &'static str) -> Result<Self> {
        let mut db = postgres::begin(&pool, how).await?;
        Sql::new("SET LOCAL idle_in_transaction_session_timeout = 0").execute(&mut db).await?;
        let sql = Sql::new("SELECT 1 AS found WHERE to_regclass('_sqlx_migrations') IS NOT NULL");
        if sql.optional(&mut db).await?.is_none() {
            return Err(Error::Unfit("the database holds no store; check `database_url`".into()));
        }
        let version = migrations::version(&mut db, migrations::POSTGRES).await?;
        Ok(Self { db, version, pool: Some(pool), unlocked: None })
    }

    pub(super) async fn finish(self) -> Result<()> {
        self.db.commit().await?;
        // A disk that is read-only here may be writable to a server.
        if let Some((path, written)) = self.unlocked
            && path.metadata()?.modified()? != written
        {
            let advice =
                "it changed while it was read; stop its server, or run this where the server runs";
            return Err(at(&path)(Error::Unfit(advice.into())));
        }
        if let Some(pool) = self.pool {
            pool.close().await;
        }
        Ok(())
    }
}

pub(super) struct Site {
    pub(super) control: Open,
    /// On SQLite: the data directory, and whether it is being made.
    files: Option<(PathBuf, bool)>,
    /// The profiles that have a file, and that the control file does not know.
    pub(super) unlisted: Vec<ProfileName>,
}

impl Site {
    pub(super) async fn read(location: &Location) -> Result<Self> {
        match location {
            Location::Sqlite(directory) => Self::files(directory).await,
            Location::Postgres(url) => {
                let control =
                    Open::postgres(postgres::pool(url, 1).await?, postgres::SNAPSHOT).await?;
                Ok(Self { control, files: None, unlisted: Vec::new() })
            }
        }
    }

    pub(super) async fn new_files(directory: &Path) -> Result<Self> {
        let profiles = directory.join(PROFILES_FOLDER);
        tokio::fs::create_dir_all(&profiles).await.map_err(at(&profiles))?;
        let control = Open::create(&DataFile::control(directory)).await?;
        Ok(Self { control, files: Some((directory.to_owned(), true)), unlisted: Vec::new() })
    }

    pub(super) async fn files(directory: &Path) -> Result<Self> {
        let file = DataFile::control(directory);
        if sqlite::is_unused(directory).map_err(at(directory))? {
            return Err(at(file.path())(Error::Unfit("there is no such file".into())));
        }
        // A server lists a profile for longer than it has a file. So one that has a file both before and
        // after the list is read must be in it.
        let mut unlisted = sqlite::profiles_in(directory)?;
        let mut control = Open::to_read(&file).await?;
        for erasing in [false, true] {
            let listed = HashSet::<_>::from_iter(profiles::names(&mut control.db, erasing).await?);
            unlisted.retain(|name| !listed.contains(name));
        }
        unlisted.retain(|name| DataFile::of_profile(directory, name).require_present().is_ok());
        Ok(Self { control, files: Some((directory.to_owned(), false)), unlisted })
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
        Ok(Self { control, files: None, unlisted: Vec::new() })
    }

    pub(super) fn engine(&self) -> Engine {
        if self.files.is_some() { Engine::Sqlite } else { Engine::Postgres }
    }

    /// A profile's own file. On PostgreSQL there is none, and `control` has its rows.
    pub(super) async fn file(&self, profile: &ProfileName) -> Result<Option<Open>> {
        let Some((directory, is_new)) = &self.files else { return Ok(None) };
        let file = DataFile::of_profile(directory, profile);
        Ok(Some(if *is_new { Open::create(&file).await? } else { Open::to_read(&file).await? }))
    }
}
