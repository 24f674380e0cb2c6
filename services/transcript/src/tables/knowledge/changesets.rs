//! Changesets, each read with all that its diffs need.

use afterword_kit::ProfileName;
use afterword_proto::internal::v1::{
    ChangesetEntry, ChangesetRecord, Item, ListChangesetsRequest, changeset_entry::Step,
};

use super::{PENDING, edits, skills};
use crate::{
    db::{Connection, Page, Row, Sql},
    error::Result,
};

pub(super) async fn insert(
    db: &mut Connection,
    profile: &ProfileName,
    revision: u64,
    changeset: &ChangesetRecord,
) -> Result<()> {
    let sql = "INSERT INTO changesets (changeset_id, profile, revision, session_id, record)
               VALUES ($1, $2, $3, $4, $5)";
    let sql = Sql::new(sql).bind(&changeset.changeset_id).bind(profile).bind(revision);
    sql.bind(&changeset.session_id).bind_record(changeset).execute(db).await.map(drop)
}

pub(crate) async fn list(
    db: &mut Connection,
    profile: &ProfileName,
    request: &ListChangesetsRequest,
) -> Result<Page<ChangesetEntry>> {
    // An engine would plan one statement for all of them, and read through the profile for each.
    let filter = |is_set: bool, condition: &str, otherwise: &str| {
        if is_set { condition } else { otherwise }.to_owned()
    };
    let pending = format!(
        "changeset_id IN (SELECT changeset_id FROM judged_edits
           WHERE profile = $1 AND outcome = {PENDING} AND withdrawn = 0)"
    );
    let of_item =
        "changeset_id IN (SELECT changeset_id FROM edits WHERE profile = $1 AND item_key = $5)";
    let filters = [
        filter(!request.changeset_id.is_empty(), "changeset_id = $3", "$3 = ''"),
        filter(!request.session_id.is_empty(), "session_id = $4", "$4 = ''"),
        filter(request.pending_only, &pending, "1 = 1"),
        filter(!request.item_key.is_empty(), of_item, "$5 = ''"),
    ];
    let (beyond, order, from) = match request.after_revision {
        Some(after) => (">", "ASC", after),
        None => ("<", "DESC", request.before_revision.unwrap_or(u64::MAX)),
    };
    let sql = Sql::new(format!(
        "SELECT revision, record FROM changesets WHERE profile = $1 AND revision {beyond} $2 AND {}
         ORDER BY revision {order} LIMIT $6",
        filters.join(" AND ")
    ));
    let sql = sql.bind(profile).bind(from);
    let sql = sql.bind(&request.changeset_id).bind(&request.session_id).bind(&request.item_key);
    let read = |row: &Row| {
        let changeset = Some(row.record("record")?);
        Ok(ChangesetEntry { revision: row.get("revision")?, changeset, steps: Vec::new() })
    };
    let found = sql.page(db, request.limit, read).await?;

    let mut page = Page::new(request.limit);
    for entry in found.items {
        let changeset_id = entry.changeset.as_ref().map_or("", |changeset| &changeset.changeset_id);
        if !page.push(ChangesetEntry { steps: steps(db, profile, changeset_id).await?, ..entry }) {
            break;
        }
    }
    page.more |= found.more;
    Ok(page)
}

async fn steps(
    db: &mut Connection,
    profile: &ProfileName,
    changeset_id: &str,
) -> Result<Vec<Step>> {
    let mut steps = Vec::new();
    for mut edit in edits::of_changeset(db, changeset_id).await? {
        let mut before = edits::item(db, &edit.before_edit_id).await?;
        let files = |item: &Option<Item>| {
            item.as_ref().and_then(Item::as_skill).map(|skill| skill.files.clone())
        };
        let (old, new) =
            (files(&before).unwrap_or_default(), files(&edit.item).unwrap_or_default());
        for (item, others) in [(&mut before, new), (&mut edit.item, old)] {
            if let Some(skill) = item.as_mut().and_then(Item::as_skill_mut) {
                let differing = skill.files.iter_mut().filter(|file| !others.contains(file));
                skills::load_files(db, profile, differing.collect::<Vec<_>>()).await?;
            }
        }
        steps.push(Step { edit: Some(edit), before });
    }
    Ok(steps)
}

/// Empty if a client made it.
pub(super) async fn run_id(db: &mut Connection, changeset_id: &str) -> Result<String> {
    let sql = Sql::new("SELECT record FROM changesets WHERE changeset_id = $1").bind(changeset_id);
    Ok(sql.one(db).await?.record::<ChangesetRecord>("record")?.run_id)
}

pub(super) async fn delete_if_empty(db: &mut Connection, changeset_id: &str) -> Result<()> {
    let sql = "DELETE FROM changesets WHERE changeset_id = $1
           AND NOT EXISTS (SELECT 1 FROM edits WHERE changeset_id = $1)";
    Sql::new(sql).bind(changeset_id).execute(db).await.map(drop)
}

/// The ids that end so. It reads through the profile's, since only a person types one.
pub(crate) async fn with_handle(
    db: &mut Connection,
    profile: &ProfileName,
    handle: &str,
) -> Result<Vec<String>> {
    let sql = Sql::new(
        "SELECT changeset_id FROM changesets WHERE profile = $1 AND substr(changeset_id, 29) = $2",
    );
    sql.bind(profile).bind(handle).column(db, "changeset_id").await
}

pub(crate) async fn pending_count(db: &mut Connection, profile: &ProfileName) -> Result<u64> {
    let sql = format!(
        "SELECT COUNT(*) AS count FROM judged_edits WHERE profile = $1 AND outcome = {PENDING} AND withdrawn = 0"
    );
    Sql::new(sql).bind(profile).one(db).await?.get("count")
}
