//! What is kept beside a skill's edits: its files, by content, and how often it is used.

use std::collections::BTreeSet;

use afterword_kit::{ProfileName, now_micros};
use afterword_proto::{
    internal::v1::{EditRecord, Item},
    v1::{Skill, SkillFile},
};

use crate::{
    db::{Connection, Sql},
    error::Result,
};

/// Stores the files that have their data, and leaves only their names and hashes in the skill.
pub(super) async fn take_files(
    db: &mut Connection,
    profile: &ProfileName,
    skill: &mut Skill,
) -> Result<()> {
    for file in skill.files.iter_mut().filter(|file| !file.data.is_empty()) {
        let sql = "INSERT INTO skill_files (profile, sha256, data) VALUES ($1, $2, $3) ON CONFLICT DO NOTHING";
        let data = std::mem::take(&mut file.data);
        Sql::new(sql).bind(profile).bind(&file.sha256).bind(&data[..]).execute(db).await?;
    }
    Ok(())
}

pub(super) async fn load_files(
    db: &mut Connection,
    profile: &ProfileName,
    files: impl IntoIterator<Item = &mut SkillFile>,
) -> Result<()> {
    for file in files {
        if file.size > 0 {
            let sql = Sql::new("SELECT data FROM skill_files WHERE profile = $1 AND sha256 = $2");
            file.data = sql.bind(profile).bind(&file.sha256).one(db).await?.get("data")?;
        }
    }
    Ok(())
}

pub(super) async fn load_all_files(
    db: &mut Connection,
    profile: &ProfileName,
    edits: &mut [EditRecord],
) -> Result<()> {
    for skill in edits.iter_mut().filter_map(|edit| edit.item.as_mut()?.as_skill_mut()) {
        load_files(db, profile, &mut skill.files).await?;
    }
    Ok(())
}

/// Their hashes.
pub(super) fn files_of(edit: &EditRecord) -> BTreeSet<&str> {
    edit.item()
        .as_skill()
        .into_iter()
        .flat_map(|skill| &skill.files)
        .map(|file| &*file.sha256)
        .collect()
}

pub(super) async fn refer_to_files(
    db: &mut Connection,
    profile: &ProfileName,
    edit: &EditRecord,
) -> Result<()> {
    for sha256 in files_of(edit) {
        let sql =
            Sql::new("INSERT INTO skill_file_refs (profile, sha256, edit_id) VALUES ($1, $2, $3)");
        sql.bind(profile).bind(sha256).bind(&edit.edit_id).execute(db).await?;
    }
    Ok(())
}

/// Erases those of some files that no edit has any more.
pub(super) async fn erase_unused_files(
    db: &mut Connection,
    profile: &ProfileName,
    files: BTreeSet<&str>,
) -> Result<()> {
    for sha256 in files {
        let sql = "DELETE FROM skill_files WHERE profile = $1 AND sha256 = $2
               AND NOT EXISTS (SELECT 1 FROM skill_file_refs WHERE profile = $1 AND sha256 = $2)";
        Sql::new(sql).bind(profile).bind(sha256).execute(db).await?;
    }
    Ok(())
}

/// It raises no revision: a count is in no prompt.
pub(crate) async fn count_use(
    db: &mut Connection,
    profile: &ProfileName,
    name: &str,
) -> Result<()> {
    let sql = "INSERT INTO skill_uses (profile, item_key, uses, used_at) SELECT $1, $2, 1, $3 FROM items WHERE profile = $1 AND item_key = $2
               ON CONFLICT (profile, item_key) DO UPDATE SET uses = skill_uses.uses + 1, used_at = $3";
    let sql = Sql::new(sql).bind(profile).bind(&Item::skill_named(name).key()).bind(now_micros());
    sql.execute(db).await.map(drop)
}
