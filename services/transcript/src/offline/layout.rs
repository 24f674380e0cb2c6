//! The tables and their columns, as the migrations make them. So no copy can miss one that is added later.

use crate::{
    db::{
        Connection, Sql,
        migrations::{SQLITE_PROFILE, Schema},
        sqlite,
    },
    error::{Error, Result},
};

#[derive(Clone, Copy)]
pub(super) enum Kind {
    Integer,
    Text,
    Bytes,
}

pub(super) struct Table {
    pub(super) name: String,
    pub(super) columns: Vec<(String, Kind)>,
}

impl Table {
    /// Parents first, and without the search index.
    pub(super) async fn all(schema: Schema) -> Result<Vec<Self>> {
        let mut db = Connection::Sqlite(sqlite::Connection::in_memory(&schema.concat())?);
        let sql = r"SELECT t.name AS owner, c.name, c.type FROM sqlite_schema t, pragma_table_info(t.name) c
                    WHERE t.type = 'table' AND t.name NOT GLOB 'message_terms*'
                    ORDER BY t.rowid, c.cid";
        let mut tables: Vec<Self> = Vec::new();
        for row in Sql::new(sql).all(&mut db).await? {
            let (name, column): (String, String) = (row.get("owner")?, row.get("name")?);
            let kind = match &*row.get::<String>("type")? {
                "INTEGER" => Kind::Integer,
                "TEXT" => Kind::Text,
                "BLOB" => Kind::Bytes,
                other => return Err(Error::Unfit(format!("{name}.{column} has the type {other}"))),
            };
            match tables.last_mut().filter(|table| table.name == name) {
                Some(table) => table.columns.push((column, kind)),
                None => tables.push(Self { name, columns: vec![(column, kind)] }),
            }
        }
        Ok(tables)
    }

    /// A profile's, as they are in a format version.
    pub(super) async fn of_profile(version: usize) -> Result<Vec<Self>> {
        Self::all(&SQLITE_PROFILE[..version]).await
    }

    /// `FROM` the rows of profile `$1`.
    pub(super) fn rows_of_profile(&self) -> String {
        let has = |wanted: &str| self.columns.iter().any(|(name, _)| name == wanted);
        let condition = if has("profile") {
            "profile = $1"
        } else if has("session_key") {
            "session_key IN (SELECT session_key FROM sessions WHERE profile = $1)"
        } else {
            "edit_id IN (SELECT edit_id FROM edits WHERE profile = $1)"
        };
        format!("FROM {} WHERE {condition}", self.name)
    }
}
