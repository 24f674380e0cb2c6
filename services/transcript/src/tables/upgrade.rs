//! The half of the migration to format version 2 that has to read records: the item table, and the links by which
//! an erasure finds each copy of a text. It is one transaction for each profile, and due until that has landed.

use std::collections::HashMap;

use afterword_kit::{ProfileName, timestamp};
use afterword_knowledge::index::likeness;
use afterword_proto::{
    internal::v1::{EditRecord, Item, SessionDetail, Sources, item::Kind},
    v1::{Memory, Part, PutMemoryResponse, PutSkillResponse, Role, ToolCall},
};
use prost::Message;
use serde_json::Value;

use super::{
    knowledge::{Revision, edits, keys},
    mentions::{self, Anchor},
    messages, receipts,
    sessions::SessionKey,
};
use crate::{
    db::{Connection, Row, Sql},
    error::Result,
};

const ROWS_PER_READ: u32 = 256;

/// The profiles for which it is due.
pub(crate) async fn due(db: &mut Connection) -> Result<Vec<ProfileName>> {
    let sql = Sql::new("SELECT profile FROM knowledge WHERE generation = ''");
    sql.column::<String>(db, "profile")
        .await?
        .iter()
        .map(|name| Ok(ProfileName::parse(name)?))
        .collect()
}

/// Says that a profile's rows are those of format version 1.
pub(crate) async fn mark_due(db: &mut Connection, profile: &ProfileName) -> Result<()> {
    let sql = "UPDATE knowledge SET generation = '' WHERE profile = $1";
    Sql::new(sql).bind(profile).execute(db).await.map(drop)
}

pub(crate) async fn run(db: &mut Connection, profile: &ProfileName) -> Result<()> {
    let mut revision = Revision::begin(db, profile).await?;
    // Another replica may have been first.
    if !due(db).await?.contains(profile) {
        return Ok(());
    }
    index_edits(db, &mut revision).await?;
    link_receipts(db, profile).await?;
    let sql = Sql::new("SELECT session_key FROM sessions WHERE profile = $1").bind(profile);
    for row in sql.all(db).await? {
        let session = SessionKey::read(&row)?;
        restate_policy(db, session).await?;
        link_results(db, &mut revision, session).await?;
    }
    // Format 1 left bytes of deleted sessions in its pages.
    revision.erases();
    revision.renews();
    revision.finish(db).await
}

async fn index_edits(db: &mut Connection, revision: &mut Revision<'_>) -> Result<()> {
    let mut after = (String::new(), String::new());
    loop {
        let sql = "SELECT *, 0 AS withdrawn FROM edits WHERE profile = $1 AND (item_key, edit_id) > ($2, $3)
             ORDER BY item_key, edit_id LIMIT $4";
        let sql = Sql::new(sql).bind(revision.profile).bind(&after.0).bind(&after.1);
        let page = sql.page(db, ROWS_PER_READ, edits::record).await?;
        for edit in &page.items {
            let dated = dated(db, edit.clone()).await?;
            edits::rewrite(db, revision.profile, &dated).await?;
            after = (edit.item().key(), edit.edit_id.clone());
            revision.extends(after.0.clone());
        }
        if !page.more {
            return Ok(());
        }
    }
}

/// Gives a memory the time of its evidence, or else that of its writing.
async fn dated(db: &mut Connection, mut edit: EditRecord) -> Result<EditRecord> {
    if let Some(Kind::Memory(memory)) = edit.item.as_mut().and_then(|item| item.kind.as_mut()) {
        let sql = "SELECT MAX(created_at) AS said_at FROM citations JOIN messages USING (message_key) WHERE edit_id = $1";
        let said_at: Option<i64> =
            Sql::new(sql).bind(&edit.edit_id).one(db).await?.get("said_at")?;
        memory.said_at = said_at.map(timestamp).or(memory.updated_at);
    }
    Ok(edit)
}

/// Those of PutMemory and PutSkill hold their item, and do not say which call they answer.
async fn link_receipts(db: &mut Connection, profile: &ProfileName) -> Result<()> {
    let mut links = Vec::<(String, String)>::new();
    let read = |row: &Row| {
        let response: Vec<u8> = row.get("response")?;
        let memory = PutMemoryResponse::decode(&*response).ok().and_then(|put| put.memory);
        let skill = PutSkillResponse::decode(&*response).ok().and_then(|put| put.skill);
        if let Some(item) = memory.map(Item::from).or(skill.map(Item::from)) {
            links.push((row.get("request_id")?, item.key()));
        }
        Ok(true)
    };
    let sql =
        "SELECT request_id, response FROM receipts WHERE profile = $1 AND session_key IS NULL";
    Sql::new(sql).bind(profile).visit(db, read).await?;
    for (request_id, item_key) in links.iter().filter(|(_, item_key)| !item_key.contains('\0')) {
        receipts::WITHIN_PROFILE.link_to_item(db, profile, request_id, item_key).await?;
    }
    Ok(())
}

async fn restate_policy(db: &mut Connection, session: SessionKey) -> Result<()> {
    let sql = Sql::new("SELECT detail FROM sessions WHERE session_key = $1").bind(session.get());
    let mut detail: SessionDetail = sql.one(db).await?.record("detail")?;
    let policy = detail.policy.get_or_insert_default();
    policy.learns_no_skills =
        !std::mem::take(&mut policy.format_1_tools).iter().any(|tool| tool == "skill_manage");
    let sql =
        Sql::new("UPDATE sessions SET detail = $2 WHERE session_key = $1").bind(session.get());
    sql.bind_record(&detail).execute(db).await.map(drop)
}

async fn link_results(
    db: &mut Connection,
    revision: &mut Revision<'_>,
    session: SessionKey,
) -> Result<()> {
    let (mut after, mut calls) = (0, HashMap::new());
    loop {
        let sql = "SELECT * FROM messages WHERE session_key = $1 AND position > $2 AND role <> $3
             ORDER BY position LIMIT $4";
        let sql = Sql::new(sql).bind(session.get()).bind(after).bind(i32::from(Role::User));
        let page = sql.page(db, ROWS_PER_READ, messages::record).await?;
        for message in &page.items {
            after = message.position;
            let made = message.parts.iter().filter_map(Part::as_tool_call);
            calls.extend(made.map(|call| (call.call_id.clone(), call.clone())));
            if let Some(result) = message.parts.iter().find_map(Part::as_tool_result)
                && let Some(call) = calls.remove(&result.call_id)
                && let Some((items, session_ids)) = repeated(&call, &result.text)
            {
                let only_applied = matches!(&*call.name, "skill_view" | "session_search");
                let edit_ids = edit_ids(db, revision.profile, &items, only_applied).await?;
                let session_ids = existing(db, revision.profile, session_ids).await?;
                let sources = Sources { edit_ids, session_ids, ..Sources::default() };
                mentions::insert(db, revision, session, Anchor::Result(after), &sources).await?;
            }
        }
        if !page.more {
            return Ok(());
        }
    }
}

/// The items and the sessions that a call and its result repeat, by how format 1's tools wrote them.
fn repeated(call: &ToolCall, result: &str) -> Option<(Vec<Item>, Vec<String>)> {
    let field = |json: &str, name: &str| {
        Some(serde_json::from_str::<Value>(json).ok()?.get(name)?.as_str()?.to_owned())
    };
    let argument = |name| field(&call.arguments, name).unwrap_or_default();
    let (mut items, mut session_ids) = (Vec::new(), Vec::new());
    match &*call.name {
        "skill_view" | "skill_manage" => items.push(Item::skill_named(&argument("name"))),
        "memory" => items.push(
            Memory { memory_id: argument("id"), content: argument("content"), ..Memory::default() }
                .into(),
        ),
        "session_search" => {
            for line in result.lines() {
                let memory =
                    line.strip_prefix("memory - ").and_then(|rest| rest.rsplit_once(", id "));
                let skill = line.strip_prefix("skill - ").and_then(|rest| rest.split_once(':'));
                items.extend(memory.map(|(_, id)| Item::memory_named(id.trim_end_matches(')'))));
                items.extend(skill.map(|(name, _)| Item::skill_named(name)));
                session_ids.extend(field(line, "session").filter(|id| !id.contains('\0')));
            }
        }
        _ => return None,
    }
    Some((items, session_ids))
}

/// Which version was shown is not known, so it is every edit of these items and of those like them.
async fn edit_ids(
    db: &mut Connection,
    profile: &ProfileName,
    items: &[Item],
    only_applied: bool,
) -> Result<Vec<String>> {
    let mut edit_ids = Vec::new();
    for item in items.iter().filter(|item| !item.name().contains('\0')) {
        let alike = match item.gist() {
            "" => Vec::new(),
            _ => keys::items_like(db, profile, likeness(item)).await?,
        };
        for item_key in alike.iter().chain([&item.key()]) {
            let sql = Sql::new(
                "SELECT edit_id FROM edits WHERE profile = $1 AND item_key = $2 AND removes = 0 AND version >= $3",
            );
            edit_ids.extend(
                sql.bind(profile)
                    .bind(item_key)
                    .bind(only_applied)
                    .column::<String>(db, "edit_id")
                    .await?,
            );
        }
    }
    Ok(edit_ids)
}

/// A result that names any other session may have been imported with its own. It has to stay as it is.
async fn existing(
    db: &mut Connection,
    profile: &ProfileName,
    session_ids: Vec<String>,
) -> Result<Vec<String>> {
    let mut existing = Vec::new();
    for session_id in session_ids {
        let sql =
            Sql::new("SELECT session_id FROM sessions WHERE profile = $1 AND session_id = $2");
        existing
            .extend(sql.bind(profile).bind(&session_id).column::<String>(db, "session_id").await?);
    }
    Ok(existing)
}
