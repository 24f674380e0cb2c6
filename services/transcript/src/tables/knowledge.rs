//! Changesets, and every version of every memory, so that any revision can be read again.

use afterword_kit::{ProfileName, Reason};
use afterword_proto::{
    internal::v1::{Changeset, Edit, ListMemoriesRequest},
    v1::Memory,
};

use crate::{
    db::{Connection, Page, Sql},
    error::{Error, Result},
};

pub(crate) async fn revision(db: &mut Connection, profile: &ProfileName) -> Result<u64> {
    let sql = "SELECT COALESCE(MAX(revision), 0) AS revision FROM changesets WHERE profile = $1";
    Sql::new(sql).bind(profile).one(db).await?.get("revision")
}

pub(crate) async fn has_landed(
    db: &mut Connection,
    profile: &ProfileName,
    changeset: &Changeset,
) -> Result<bool> {
    let sql = "SELECT revision FROM changesets WHERE profile = $1 AND revision = $2 AND changeset_id = $3";
    let sql = Sql::new(sql).bind(profile).bind(changeset.revision).bind(&changeset.changeset_id);
    Ok(sql.optional(db).await?.is_some())
}

/// Applies a changeset, if it was decided on the current revision.
pub(crate) async fn apply(
    db: &mut Connection,
    profile: &ProfileName,
    changeset: &Changeset,
) -> Result<()> {
    // The comparison refuses a stale changeset, and the primary key settles a race between two fresh ones.
    let sql = "INSERT INTO changesets (profile, revision, changeset_id, record)
               SELECT $1, $2, $3, $4
               WHERE $2 = 1 + (SELECT COALESCE(MAX(revision), 0) FROM changesets WHERE profile = $1)
               ON CONFLICT DO NOTHING";
    let sql = Sql::new(sql).bind(profile).bind(changeset.revision).bind(&changeset.changeset_id);
    if sql.bind_record(changeset).execute(db).await? == 0 {
        let message = "the profile's knowledge changed meanwhile; try again";
        return Err(Error::refused(Reason::KnowledgeConflict, message));
    }
    for edit in &changeset.edits {
        apply_edit(db, profile, changeset.revision, edit).await?;
    }
    Ok(())
}

async fn apply_edit(
    db: &mut Connection,
    profile: &ProfileName,
    revision: u64,
    edit: &Edit,
) -> Result<()> {
    if let Some(before) = &edit.before {
        // A removal withdraws every version, so the memory leaves older snapshots too.
        let sql = "UPDATE memory_versions
                   SET until_revision = COALESCE(until_revision, $3), withdrawn = $4
                   WHERE profile = $1 AND memory_id = $2";
        let sql = Sql::new(sql).bind(profile).bind(&before.memory_id).bind(revision);
        sql.bind(edit.after.is_none()).execute(db).await?;
    }
    if let Some(after) = &edit.after {
        let sql = "INSERT INTO memory_versions (profile, memory_id, version, from_revision, record)
                   VALUES ($1, $2, $3, $4, $5)";
        let sql = Sql::new(sql).bind(profile).bind(&after.memory_id).bind(after.version);
        sql.bind(revision).bind_record(after).execute(db).await?;
    }
    Ok(())
}

pub(crate) async fn memories(
    db: &mut Connection,
    profile: &ProfileName,
    request: &ListMemoriesRequest,
) -> Result<Page<Memory>> {
    let sql = "SELECT record FROM memory_versions
               WHERE profile = $1 AND memory_id > $2 AND withdrawn = 0
                   AND from_revision <= $3 AND (until_revision IS NULL OR until_revision > $3)
               ORDER BY memory_id LIMIT $4";
    let sql = Sql::new(sql).bind(profile).bind(&request.after_memory_id);
    let sql = sql.bind(request.snapshot.unwrap_or(u64::MAX));
    sql.page(db, request.limit, |row| row.record("record")).await
}

/// Takes a session's words out of all evidence. What was learned from them stays.
pub(crate) async fn erase_quotes(
    db: &mut Connection,
    profile: &ProfileName,
    session_id: &str,
) -> Result<()> {
    let scrub =
        |memory: &mut Memory| memory.evidence.retain(|quoted| quoted.session_id != session_id);

    let sql = Sql::new("SELECT record FROM memory_versions WHERE profile = $1").bind(profile);
    for row in sql.all(db).await? {
        let stored: Memory = row.record("record")?;
        let mut memory = stored.clone();
        scrub(&mut memory);
        if memory != stored {
            let sql = "UPDATE memory_versions SET record = $4
                       WHERE profile = $1 AND memory_id = $2 AND version = $3";
            let sql = Sql::new(sql).bind(profile).bind(&memory.memory_id).bind(memory.version);
            sql.bind_record(&memory).execute(db).await?;
        }
    }

    let sql = Sql::new("SELECT record FROM changesets WHERE profile = $1").bind(profile);
    for row in sql.all(db).await? {
        let stored: Changeset = row.record("record")?;
        let mut changeset = stored.clone();
        for edit in &mut changeset.edits {
            edit.before.iter_mut().chain(&mut edit.after).for_each(scrub);
            edit.evidence.take_if(|quoted| quoted.session_id == session_id);
        }
        if changeset != stored {
            let sql = "UPDATE changesets SET record = $3 WHERE profile = $1 AND revision = $2";
            let sql = Sql::new(sql).bind(profile).bind(changeset.revision);
            sql.bind_record(&changeset).execute(db).await?;
        }
    }
    Ok(())
}
