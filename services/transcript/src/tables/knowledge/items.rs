//! The item table: which edit each memory and skill is. No read here costs more for the items that it leaves out.

use std::cmp::Reverse;

use afterword_kit::{ProfileName, timestamp};

use afterword_proto::{
    internal::v1::{
        EditRecord, Item, ItemPlace, ListItemsRequest, RankMemoriesRequest, RankMemoriesResponse,
    },
    v1::{Author, Memory},
};

use super::{APPLIED, REFUSED, citations, edits, skills};
use crate::{
    db::{Connection, Page, Row, Sql},
    error::Result,
};

const PINNED: u32 = 2;
/// Those that stand, in the words that their indexes have.
const MEMORIES: &str = "i.edit_id IS NOT NULL AND i.item_key < 'skill/'";

/// The edit that item `i` is now, by the edits alone. It is NULL for one that is removed.
fn replayed() -> String {
    latest("")
}

/// A removal counts whenever it was made, so that the item leaves older snapshots too.
fn at_snapshot(snapshot: &str) -> String {
    let earlier = latest(&format!("AND (revision <= {snapshot} OR removes = 1)"));
    format!("CASE WHEN i.made_in <= {snapshot} THEN i.edit_id ELSE {earlier} END")
}

fn latest(among: &str) -> String {
    format!(
        "(SELECT CASE WHEN removes = 0 THEN edit_id END FROM judged_edits j
          WHERE j.profile = i.profile AND j.item_key = i.item_key AND outcome = {APPLIED}
            AND withdrawn = 0 {among} ORDER BY version DESC LIMIT 1)"
    )
}

/// 0 if there is no such item.
pub(super) async fn revision(
    db: &mut Connection,
    profile: &ProfileName,
    item_key: &str,
) -> Result<u64> {
    let sql = Sql::new("SELECT revision FROM items WHERE profile = $1 AND item_key = $2");
    sql.bind(profile).bind(item_key).optional(db).await?.map_or(Ok(0), |row| row.get("revision"))
}

pub(super) async fn stands(
    db: &mut Connection,
    profile: &ProfileName,
    item_key: &str,
) -> Result<bool> {
    let sql =
        "SELECT edit_id FROM items WHERE profile = $1 AND item_key = $2 AND edit_id IS NOT NULL";
    Ok(Sql::new(sql).bind(profile).bind(item_key).optional(db).await?.is_some())
}

/// Makes an item's row what its edits say.
pub(super) async fn settle(
    db: &mut Connection,
    profile: &ProfileName,
    item_key: &str,
    revision: u64,
) -> Result<()> {
    let sql = Sql::new(format!(
        "SELECT e.edit_id, e.revision, e.record FROM (
           SELECT profile, item_key FROM edits
           WHERE profile = $1 AND item_key = $2 AND outcome <> {REFUSED} LIMIT 1) i
         LEFT JOIN edits e ON e.edit_id = {}",
        replayed()
    ));
    let Some(row) = sql.bind(profile).bind(item_key).optional(db).await? else {
        for table in ["items", "skill_uses"] {
            let sql = Sql::new(format!("DELETE FROM {table} WHERE profile = $1 AND item_key = $2"));
            sql.bind(profile).bind(item_key).execute(db).await?;
        }
        return Ok(());
    };
    let edit_id: Option<String> = row.get("edit_id")?;
    let (edit, made_in): (EditRecord, u64) = match edit_id {
        Some(_) => (row.record("record")?, row.get("revision")?),
        None => Default::default(),
    };
    let memory = edit.memory().unwrap_or_default();
    let sql = "INSERT INTO items (profile, item_key, revision, edit_id, made_in, priority, project, began_in, unembedded)
               VALUES ($1, $2, $3, $4, $5, $6, $7,
                 (SELECT MIN(revision) FROM edits WHERE profile = $1 AND item_key = $2),
                 $8 - (SELECT COUNT(*) FROM edit_vectors WHERE edit_id = $4))
               ON CONFLICT (profile, item_key) DO UPDATE
               SET revision = $3, edit_id = $4, made_in = $5, priority = $6, project = $7,
                 began_in = excluded.began_in, unembedded = excluded.unembedded";
    let sql =
        Sql::new(sql).bind(profile).bind(item_key).bind(revision).bind(&edit_id).bind(made_in);
    sql.bind(priority(&memory))
        .bind(&memory.project)
        .bind(edit_id.is_some())
        .execute(db)
        .await
        .map(drop)
}

fn priority(memory: &Memory) -> u32 {
    if memory.pinned { PINNED } else { u32::from(memory.author() != Author::Agent) }
}

pub(crate) async fn pinned(db: &mut Connection, profile: &ProfileName) -> Result<u64> {
    let sql = format!(
        "SELECT COUNT(*) AS count FROM items i {} WHERE i.profile = $1 AND {MEMORIES} AND priority = {PINNED}",
        db.by_index("memories_by_rank")
    );
    Sql::new(sql).bind(profile).one(db).await?.get("count")
}

/// The memories' ids that end so.
pub(crate) async fn with_handle(
    db: &mut Connection,
    profile: &ProfileName,
    handle: &str,
) -> Result<Vec<String>> {
    let sql =
        Sql::new("SELECT item_key FROM items WHERE profile = $1 AND substr(item_key, 36) = $2");
    let keys: Vec<String> = sql.bind(profile).bind(handle).column(db, "item_key").await?;
    Ok(keys.iter().filter_map(|key| key.strip_prefix(Item::MEMORIES)).map(str::to_owned).collect())
}

/// How many items have no row, or not the one that `settle` would give them.
pub(crate) async fn disagreeing(db: &mut Connection, profile: &ProfileName) -> Result<u64> {
    let sql = Sql::new(format!(
        "SELECT COUNT(*) AS count FROM (
           SELECT profile, item_key FROM edits WHERE profile = $1 AND outcome <> {REFUSED}
           UNION SELECT profile, item_key FROM items WHERE profile = $1) i
         WHERE NOT EXISTS (SELECT 1 FROM items kept WHERE kept.profile = $1 AND kept.item_key = i.item_key
           AND COALESCE(kept.edit_id, '') = COALESCE({}, ''))",
        replayed()
    ));
    sql.bind(profile).one(db).await?.get("count")
}

pub(crate) async fn list(
    db: &mut Connection,
    profile: &ProfileName,
    request: &ListItemsRequest,
) -> Result<Page<EditRecord>> {
    if let Some(place) = &request.touched_after {
        return touched_after(db, profile, place, request.limit).await;
    }
    let sql = Sql::new(format!(
        "SELECT e.*, 0 AS withdrawn, COALESCE(u.uses, 0) AS uses, COALESCE(u.used_at, 0) AS used_at
         FROM items i CROSS JOIN edits e
           LEFT JOIN skill_uses u ON u.profile = e.profile AND u.item_key = e.item_key
         WHERE i.profile = $1 AND i.item_key BETWEEN $2 AND $3 AND i.item_key <> $4
           AND i.edit_id IS NOT NULL AND i.made_in > $6 AND e.edit_id = {} AND e.revision > $6
           AND ($7 = 0 OR i.project = $8) AND i.priority >= $9
         ORDER BY i.item_key {} LIMIT $10",
        at_snapshot("$5"),
        if request.newest_first { "DESC" } else { "ASC" }
    ));
    let (lowest, highest) = match &*request.item_key {
        "" => Sql::range(&request.key_prefix),
        item_key => (item_key.to_owned(), item_key.to_owned()),
    };
    let (lowest, highest) = match (&request.after_key, request.newest_first) {
        (after, true) if !after.is_empty() => (&lowest, after.min(&highest)),
        (after, _) => (after.max(&lowest), &highest),
    };
    let sql = sql.bind(profile).bind(lowest).bind(highest);
    let sql = sql.bind(&request.after_key).bind(request.snapshot.unwrap_or(u64::MAX));
    let listed = |row: &Row| {
        let mut edit = record(row, request.without_bodies)?;
        if let Some(skill) = edit.item.as_mut().and_then(Item::as_skill_mut) {
            skill.use_count = row.get("uses")?;
            skill.last_used_at =
                Some(timestamp(row.get("used_at")?)).filter(|_| skill.use_count > 0);
        }
        Ok(edit)
    };
    let sql = sql.bind(request.made_after).bind(request.project.is_some());
    let sql = sql.bind(request.project.as_deref().unwrap_or_default());
    let sql = sql.bind(if request.pinned_only { PINNED } else { 0 });
    let mut page = sql.page(db, request.limit, listed).await?;
    citations::attach(db, &mut page.items).await?;
    if request.with_files {
        skills::load_all_files(db, profile, &mut page.items).await?;
    }
    Ok(page)
}

async fn touched_after(
    db: &mut Connection,
    profile: &ProfileName,
    place: &ItemPlace,
    limit: u32,
) -> Result<Page<EditRecord>> {
    let sql = Sql::new(format!(
        "SELECT e.*, 0 AS withdrawn, i.revision AS item_revision FROM items i {} CROSS JOIN edits e
         WHERE i.profile = $1 AND (i.revision, i.item_key) > ($2, $3) AND {MEMORIES} AND e.edit_id = i.edit_id
         ORDER BY i.revision, i.item_key LIMIT $4",
        db.by_index("items_by_revision")
    ));
    let read = |row: &Row| {
        Ok(EditRecord { item_revision: row.get("item_revision")?, ..record(row, true)? })
    };
    sql.bind(profile).bind(place.revision).bind(&place.item_key).page(db, limit, read).await
}

/// The pinned first, then the user's own, and each from the newest. The same snapshot always gives the same ones.
pub(crate) async fn rank_memories(
    db: &mut Connection,
    profile: &ProfileName,
    request: &RankMemoriesRequest,
) -> Result<RankMemoriesResponse> {
    let RankMemoriesRequest { snapshot, made_after, max_bytes, bytes_per_memory, .. } = *request;
    let weight = |memory: &Memory| memory.content.len() as u64 + bytes_per_memory;

    let current = "(i.project = '' OR i.project = $3) AND e.edit_id = i.edit_id";
    // Each is an index, a condition and an order. Where there is an order, reading stops when the room is full.
    let reads = match made_after {
        None => [
            (
                "changed_memories",
                format!(
                    "i.made_in > $2 AND i.began_in < i.made_in AND $3 = $3 AND e.edit_id = {}",
                    at_snapshot("$2")
                ),
                "",
            ),
            (
                "memories_by_rank",
                format!("i.made_in + 0 <= $2 AND {current}"),
                "ORDER BY i.priority DESC, i.made_in DESC, i.item_key DESC",
            ),
        ],
        Some(_) => [
            (
                "memories_by_rank",
                format!("i.priority = {PINNED} AND i.made_in > $2 AND {current}"),
                "ORDER BY i.made_in DESC, i.item_key DESC",
            ),
            (
                "items_by_revision",
                format!(
                    "i.revision > $2 AND i.made_in + 0 > $2 AND i.priority + 0 <> {PINNED} AND {current}"
                ),
                "ORDER BY i.revision DESC, i.item_key DESC",
            ),
        ],
    };
    let (mut ranked, mut is_cut) = (Vec::new(), false);
    for (index, condition, order) in reads {
        let is_in_order = !order.is_empty();
        let sql = Sql::new(format!(
            "SELECT e.*, 0 AS withdrawn FROM items i {} CROSS JOIN edits e
             WHERE i.profile = $1 AND {MEMORIES} AND {condition} {order} LIMIT $4",
            db.by_index(index)
        ));
        let limit = if is_in_order { max_bytes / (bytes_per_memory + 1) + 1 } else { u64::MAX };
        let sql = sql
            .bind(profile)
            .bind(made_after.unwrap_or(snapshot))
            .bind(&request.project)
            .bind(limit);
        let (mut bytes, mut rows) = (0, 0);
        let add = |row: &Row| {
            let edit = record(row, true)?;
            rows += 1;
            let is_excepted =
                !edit.session_id.is_empty() && edit.session_id == request.except_session_id;
            let is_wanted = |memory: &Memory| {
                !is_excepted && [&*request.project, ""].contains(&&*memory.project)
            };
            if let Some(memory) = edit.memory().filter(is_wanted) {
                bytes += weight(&memory);
                ranked.push((row.get::<u64>("revision")?, memory));
            }
            Ok(!is_in_order || bytes <= max_bytes)
        };
        sql.visit(db, add).await?;
        is_cut |= rows == limit;
    }
    ranked.sort_by_cached_key(|(revision, memory)| {
        Reverse((priority(memory), *revision, memory.memory_id.clone()))
    });
    let (count, mut bytes) = (ranked.len(), 0);
    let fits = |memory: &Memory| {
        bytes += weight(memory);
        bytes <= max_bytes
    };
    let memories: Vec<_> = ranked.into_iter().map(|(_, memory)| memory).take_while(fits).collect();
    Ok(RankMemoriesResponse { more: is_cut || memories.len() < count, memories })
}

pub(crate) fn record(row: &Row, without_body: bool) -> Result<EditRecord> {
    let mut edit = EditRecord { current: true, ..edits::record(row)? };
    if let Some(skill) = edit.item.as_mut().and_then(Item::as_skill_mut).filter(|_| without_body) {
        (skill.body, skill.front_matter) = Default::default();
    }
    Ok(edit)
}
