//! What is kept beside a skill's edits: its files, by content, and how often it is used.

use std::collections::HashSet;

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

/// Erases the files and the counts that no edit has any more.
pub(super) async fn erase_unused(db: &mut Connection, profile: &ProfileName) -> Result<()> {
    let sql = "DELETE FROM skill_uses WHERE profile = $1 AND item_key NOT IN (SELECT item_key FROM edits WHERE profile = $1)";
    Sql::new(sql).bind(profile).execute(db).await?;

    let mut used = HashSet::new();
    let sql =
        Sql::new("SELECT record FROM edits WHERE profile = $1 AND item_key > $2").bind(profile);
    for row in sql.bind(Item::SKILLS).all(db).await? {
        let edit: EditRecord = row.record("record")?;
        let files = edit.item().as_skill().into_iter().flat_map(|skill| &skill.files);
        used.extend(files.map(|file| file.sha256.clone()));
    }
    for row in
        Sql::new("SELECT sha256 FROM skill_files WHERE profile = $1").bind(profile).all(db).await?
    {
        let sha256: String = row.get("sha256")?;
        if !used.contains(&sha256) {
            let sql = Sql::new("DELETE FROM skill_files WHERE profile = $1 AND sha256 = $2");
            sql.bind(profile).bind(&sha256).execute(db).await?;
        }
    }
    Ok(())
}

/// It raises no revision: a count is in no prompt.
pub(crate) async fn count_use(
    db: &mut Connection,
    profile: &ProfileName,
    name: &str,
) -> Result<()> {
    let sql = "INSERT INTO skill_uses (profile, item_key, uses, used_at) VALUES ($1, $2, 1, $3)
               ON CONFLICT (profile, item_key) DO UPDATE SET uses = skill_uses.uses + 1, used_at = $3";
    let sql = Sql::new(sql).bind(profile).bind(&Item::skill_named(name).key()).bind(now_micros());
    sql.execute(db).await.map(drop)
}
