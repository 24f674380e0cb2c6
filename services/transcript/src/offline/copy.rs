//! Copies a store row by row, between either engine and either, in bounded memory.
//!
//! Every id, revision and sequence stays. The keys that only the store sees are moved past those that the
//! target has, since each SQLite file counts its own. Leases and the indexes are left behind. A source of
//! an older format version is brought up to date in the target.

use afterword_kit::ProfileName;

use super::{
    Contents,
    layout::{Kind, Table},
    site::{Open, Site},
};
use crate::{
    db::{Connection, Engine, Row, Sql, Value, migrations},
    error::{Error, Result},
    tables::{knowledge::stamp, profiles, upgrade},
};

const BATCH_ROWS: usize = 64;
const BATCH_BYTES: usize = 4 << 20;

/// What is added to each kind of key.
#[derive(Clone, Copy, Default)]
struct Shift {
    sessions: i64,
    messages: i64,
}

pub(super) async fn all(mut source: Site, mut target: Site) -> Result<Contents> {
    if let Some(profile) = source.unlisted.first() {
        return Err(Error::unlisted(profile));
    }
    let (engine, mut contents) = (target.engine(), Contents::default());
    for table in Table::all(&migrations::SQLITE_CONTROL[..source.control.version])
        .await?
        .iter()
        .filter(|t| t.name != "leases")
    {
        let rows = Sql::new(format!("SELECT * FROM {}", table.name));
        let sink = Sink { db: &mut target.control.db, engine, table, shift: Shift::default() };
        sink.fill(rows, &mut source.control.db).await?;
    }

    // One that is being made or deleted has no data here. Its mark would have a server erase whatever has its name.
    for profile in profiles::names(&mut target.control.db, true).await? {
        profiles::remove_erased(&mut target.control.db, &profile).await?;
    }

    for profile in profiles::names(&mut source.control.db, false).await? {
        rows_of(&profile, &mut source, &mut target, &mut contents).await?;
    }

    if let Engine::Postgres = engine {
        let Shift { sessions, messages } = highest_keys(&mut target.control.db).await?;
        let sql = "SELECT setval(pg_get_serial_sequence('sessions', 'session_key'), $1 + 1),
                          setval(pg_get_serial_sequence('messages', 'message_key'), $2 + 1)";
        Sql::new(sql).bind(sessions).bind(messages).execute(&mut target.control.db).await?;
    }
    source.control.finish().await?;
    target.control.finish().await.map(|()| contents)
}

/// One profile's own rows, into its new file.
pub(super) async fn profile(
    source: &mut Site,
    target: &mut Site,
    name: &ProfileName,
) -> Result<Contents> {
    let mut contents = Contents::default();
    rows_of(name, source, target, &mut contents).await.map(|()| contents)
}

async fn rows_of(
    profile: &ProfileName,
    source: &mut Site,
    target: &mut Site,
    contents: &mut Contents,
) -> Result<()> {
    let engine = target.engine();
    let (mut from_file, mut to_file) = (source.file(profile).await?, target.file(profile).await?);
    let Open { db: from, version, .. } = from_file.as_mut().unwrap_or(&mut source.control);
    let db = &mut to_file.as_mut().unwrap_or(&mut target.control).db;
    let shift = highest_keys(db).await?;
    // The one row of `knowledge` says what the file owes and which copies still hold, and neither is so of another file.
    let is_copied = |table: &&Table| table.name != "knowledge" && !table.name.ends_with("_vectors");
    for table in Table::of_profile(*version).await?.iter().filter(is_copied) {
        let rows = Sql::new(format!("SELECT * {}", table.rows_of_profile())).bind(profile);
        let count = Sink { db, engine, table, shift }.fill(rows, from).await;
        let count = count.map_err(|error| {
            Error::Unfit(format!("profile `{profile}`, table `{}`: {error}", table.name))
        })?;
        match &*table.name {
            "sessions" => contents.sessions += count,
            "messages" => contents.messages += count,
            _ => {}
        }
    }
    let sql = Sql::new("SELECT revision FROM knowledge WHERE profile = $1").bind(profile);
    stamp::begin_at(db, profile, sql.column(from, "revision").await?.pop().unwrap_or(0)).await?;
    if *version == 1 || upgrade::due(from).await?.contains(profile) {
        upgrade::mark_due(db, profile).await?;
        upgrade::run(db, profile).await?;
    }
    contents.profiles += 1;
    for file in [from_file, to_file].into_iter().flatten() {
        file.finish().await?;
    }
    Ok(())
}

/// A fork's rows are newer than those that they name, so no key that is referred to is higher.
async fn highest_keys(db: &mut Connection) -> Result<Shift> {
    let sql = "SELECT (SELECT COALESCE(MAX(session_key), 0) FROM sessions) AS sessions,
                      (SELECT COALESCE(MAX(message_key), 0) FROM messages) AS messages";
    let row = Sql::new(sql).one(db).await?;
    Ok(Shift { sessions: row.get("sessions")?, messages: row.get("messages")? })
}

struct Sink<'a> {
    db: &'a mut Connection,
    engine: Engine,
    table: &'a Table,
    shift: Shift,
}

impl Sink<'_> {
    /// Returns how many rows there were.
    async fn fill(mut self, query: Sql, from: &mut Connection) -> Result<u64> {
        let width = self.table.columns.len();
        let (mut batch, mut bytes, mut count) = (Vec::new(), 0, 0);
        let copy = async |row: &Row| {
            for (name, kind) in &self.table.columns {
                let cell = self.cell(row, name, *kind)?;
                bytes += if let Value::Bytes(data) = &cell { data.len() } else { 0 };
                batch.push(cell);
            }
            count += 1;
            if batch.len() >= BATCH_ROWS * width || bytes >= BATCH_BYTES {
                self.insert(std::mem::take(&mut batch)).await?;
                bytes = 0;
            }
            Ok(())
        };
        query.for_each(from, copy).await?;
        if !batch.is_empty() {
            self.insert(batch).await?;
        }
        Ok(count)
    }

    fn cell(&self, row: &Row, name: &str, kind: Kind) -> Result<Value> {
        let shifted =
            |by: i64| row.get::<Option<i64>>(name).map(|key| key.map(|key| key.saturating_add(by)));
        Ok(match (kind, name) {
            (Kind::Integer, "indexed_through" | "embedded_through" | "changed_in") => {
                Value::Integer(Some(0))
            }
            (Kind::Integer, "session_key" | "parent_key") => {
                Value::Integer(shifted(self.shift.sessions)?)
            }
            (Kind::Integer, "message_key" | "root_key" | "lineage" | "referent") => {
                Value::Integer(shifted(self.shift.messages)?)
            }
            (Kind::Integer, _) => Value::Integer(row.get(name)?),
            (Kind::Text, _) => Value::Text(row.get(name)?),
            (Kind::Bytes, _) => Value::Bytes(row.get(name)?),
        })
    }

    async fn insert(&mut self, cells: Vec<Value>) -> Result<()> {
        let Table { name, columns } = self.table;
        let names: Vec<_> = columns.iter().map(|(name, _)| name.as_str()).collect();
        let keys = match self.engine {
            Engine::Sqlite => "",
            Engine::Postgres => "OVERRIDING SYSTEM VALUE",
        };
        let values = Sql::placeholders(0, cells.len() / names.len(), names.len());
        let sql =
            Sql::new(format!("INSERT INTO {name} ({}) {keys} VALUES {values}", names.join(", ")));
        cells.into_iter().fold(sql, Sql::bind).execute(self.db).await.map(drop)
    }
}
