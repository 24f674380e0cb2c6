//! The integrity check: the engine's own, then that every record can be read and that rows agree.

use afterword_kit::{ProfileName, blob};
use afterword_proto::internal::v1::{
    ChangesetRecord, CompactionRecord, EditRecord, EventRecord, Parts, RunRecord, SessionDetail,
};

use super::{
    Contents,
    layout::Table,
    site::{Open, Site},
};
use crate::{
    db::{Connection, Engine, Row, Sql, migrations},
    error::{Error, Result},
    tables::{knowledge::items, profiles, search, upgrade},
};

/// What is wrong with the session `s` for which each condition holds.
const DISAGREEMENTS: &[(&str, &str)] = &[
    (
        "lacks some of its messages",
        "last_position <> (SELECT COUNT(*) FROM messages m WHERE m.session_key = s.session_key)",
    ),
    (
        "has a gap in its events",
        "(SELECT MIN(seq) + COUNT(*) - 1 FROM events e WHERE e.session_key = s.session_key) <> event_seq",
    ),
    (
        "disagrees with its runs on whether one is open",
        "has_open_runs <> (SELECT COALESCE(MAX(is_open), 0) FROM runs r WHERE r.session_key = s.session_key)",
    ),
    (
        "lacks an attachment",
        "EXISTS (SELECT 1 FROM blob_refs r WHERE r.session_key = s.session_key AND NOT EXISTS (
             SELECT 1 FROM blobs b WHERE b.profile = r.profile AND b.sha256 = r.sha256))",
    ),
];

#[derive(Default)]
pub struct Report {
    pub contents: Contents,
    pub damage: Vec<Damage>,
}

pub struct Damage {
    /// `None` for the list of profiles and tokens.
    pub profile: Option<ProfileName>,
    /// Rebuilding the search index mends it.
    pub is_in_index: bool,
    pub message: String,
}

impl Report {
    fn note(&mut self, profile: Option<&ProfileName>, is_in_index: bool, outcome: Result<()>) {
        let found = |error: Error| Damage {
            profile: profile.cloned(),
            is_in_index,
            message: error.to_string(),
        };
        self.damage.extend(outcome.err().map(found));
    }
}

pub(super) async fn all(mut site: Site) -> Result<Report> {
    let (engine, mut report) = (site.engine(), Report::default());
    let control = Table::all(&migrations::SQLITE_CONTROL[..site.control.version]).await?;
    report.note(None, false, structure(&mut site.control.db, engine, &control).await);
    for profile in &site.unlisted {
        report.note(None, false, Err(Error::unlisted(profile)));
    }

    for profile in profiles::names(&mut site.control.db, false).await? {
        report.contents.profiles += 1;
        let mut file = match site.file(&profile).await {
            Ok(file) => file,
            Err(error) => {
                report.note(Some(&profile), false, Err(error));
                continue;
            }
        };
        let Open { db, version, .. } = file.as_mut().unwrap_or(&mut site.control);
        let tables = Table::of_profile(*version).await?;
        // On PostgreSQL a statement that fails takes its transaction along, back to a savepoint.
        macro_rules! try_out {
            ($is_in_index:expr, $check:expr) => {{
                Sql::new("SAVEPOINT trial").execute(db).await?;
                let outcome = $check.await;
                Sql::new("ROLLBACK TO trial").execute(db).await?;
                report.note(Some(&profile), $is_in_index, outcome);
            }};
        }
        try_out!(false, structure(db, engine, &tables));
        for table in &tables {
            try_out!(false, records(db, &profile, table, &mut report.contents));
        }
        for disagreement in DISAGREEMENTS {
            try_out!(false, agreement(db, &profile, disagreement));
        }
        if *version > 1 {
            try_out!(false, item_table(db, &profile));
        }
        try_out!(true, index(db, engine, &profile));
    }
    Ok(report)
}

/// PostgreSQL keeps its constraints itself, and has no check of its pages without an extension.
async fn structure(db: &mut Connection, engine: Engine, tables: &[Table]) -> Result<()> {
    let Engine::Sqlite = engine else { return Ok(()) };
    // One by one, so that a damaged index does not pass for damaged data.
    for name in tables.iter().map(|table| &*table.name).chain(["sqlite_schema"]) {
        pages(db, name).await?;
    }
    match Sql::new("PRAGMA foreign_key_check").optional(db).await? {
        Some(row) => Err(Error::Unfit(format!(
            "a row of `{}` refers to one that is gone",
            row.get::<String>("table")?
        ))),
        None => Ok(()),
    }
}

async fn pages(db: &mut Connection, table: &str) -> Result<()> {
    let said = Sql::new(format!("PRAGMA integrity_check({table})")).one(db).await?;
    match said.get::<String>("integrity_check")? {
        said if said == "ok" => Ok(()),
        said => Err(Error::Unfit(format!(
            "SQLite finds `{table}` damaged: {}",
            said.lines().last().unwrap_or_default()
        ))),
    }
}

async fn records(
    db: &mut Connection,
    profile: &ProfileName,
    table: &Table,
    contents: &mut Contents,
) -> Result<()> {
    let read: fn(&Row) -> Result<()> = match &*table.name {
        "sessions" => |row| row.record::<SessionDetail>("detail").map(drop),
        "messages" => |row| row.record::<Parts>("parts").map(drop),
        "compactions" => |row| row.record::<CompactionRecord>("record").map(drop),
        "runs" => |row| row.record::<RunRecord>("record").map(drop),
        "events" => |row| row.record::<EventRecord>("record").map(drop),
        "changesets" => |row| row.record::<ChangesetRecord>("record").map(drop),
        "edits" => |row| row.record::<EditRecord>("record").map(drop),
        "blobs" => {
            |row| match blob::id(&row.get::<Vec<u8>>("data")?) == row.get::<String>("sha256")? {
                true => Ok(()),
                false => Err(Error::Damaged("its data does not have its hash".into())),
            }
        }
        _ => |_| Ok(()),
    };
    let rows = Sql::new(format!("SELECT * {}", table.rows_of_profile())).bind(profile);
    let count = |row: &Row| {
        read(row)?;
        contents.sessions += u64::from(table.name == "sessions");
        contents.messages += u64::from(table.name == "messages");
        Ok(true)
    };
    rows.visit(db, count)
        .await
        .map_err(|error| Error::Unfit(format!("in `{}`, {error}", table.name)))
}

async fn agreement(
    db: &mut Connection,
    profile: &ProfileName,
    (what, condition): &(&str, &str),
) -> Result<()> {
    let sql =
        format!("SELECT session_id FROM sessions s WHERE profile = $1 AND {condition} LIMIT 20");
    let rows = Sql::new(sql).bind(profile).all(db).await?;
    let ids = rows.iter().map(|row| row.get("session_id")).collect::<Result<Vec<String>>>()?;
    if ids.is_empty() {
        Ok(())
    } else {
        Err(Error::Unfit(format!("session `{}` {what}", ids.join("`, `"))))
    }
}

async fn item_table(db: &mut Connection, profile: &ProfileName) -> Result<()> {
    if upgrade::due(db).await?.contains(profile) {
        return Ok(());
    }
    match items::disagreeing(db, profile).await? {
        0 => Ok(()),
        count => Err(Error::Unfit(format!(
            "{count} of its memories and skills are not what their edits say"
        ))),
    }
}

async fn index(db: &mut Connection, engine: Engine, profile: &ProfileName) -> Result<()> {
    if let Engine::Sqlite = engine {
        pages(db, "message_terms").await?;
    }
    match search::missing(db, engine, profile).await? {
        0 => Ok(()),
        count => Err(Error::Unfit(format!("it lacks {count} of the messages"))),
    }
}
