//! Changesets, each read with all that its diffs need.

use afterword_kit::ProfileName;
use afterword_proto::{
    internal::v1::{
        ChangesetEntry, ChangesetRecord, Item, ListChangesetsRequest, changeset_entry::Step,
    },
    v1::EditOutcome,
};

use super::{edits, skills};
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
    let sql = "SELECT revision, record FROM changesets c
               WHERE profile = $1 AND revision < $2 AND ($3 = '' OR changeset_id = $3)
                   AND ($4 = '' OR session_id = $4) AND ($5 = 0 OR EXISTS (
                       SELECT 1 FROM judged_edits e
                       WHERE e.changeset_id = c.changeset_id AND e.outcome = $6 AND e.withdrawn = 0))
               ORDER BY revision DESC LIMIT $7";
    let sql = Sql::new(sql).bind(profile).bind(request.before_revision.unwrap_or(u64::MAX));
    let sql = sql.bind(&request.changeset_id).bind(&request.session_id).bind(request.pending_only);
    let read = |row: &Row| {
        let changeset = Some(row.record("record")?);
        Ok(ChangesetEntry { revision: row.get("revision")?, changeset, steps: Vec::new() })
    };
    let found = sql.bind(i32::from(EditOutcome::Pending)).page(db, request.limit, read).await?;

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

pub(super) async fn erase_empty(db: &mut Connection, profile: &ProfileName) -> Result<()> {
    let sql = "DELETE FROM changesets WHERE profile = $1
                   AND NOT EXISTS (SELECT 1 FROM edits e WHERE e.changeset_id = changesets.changeset_id)";
    Sql::new(sql).bind(profile).execute(db).await.map(drop)
}
