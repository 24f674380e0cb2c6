//! A profile's statistics. They are counted when they are asked for, so that no commit pays for them.

use afterword_kit::{ProfileName, lowest_id_at};
use afterword_proto::{
    internal::v1::{Item, RunRecord},
    v1::{Day, EditOutcome, GetStatisticsResponse},
};

use crate::{
    db::{Connection, Row, Sql},
    error::Result,
};

pub(crate) async fn count(
    db: &mut Connection,
    profile: &ProfileName,
    day_starts: &[i64],
) -> Result<GetStatisticsResponse> {
    let mut found =
        GetStatisticsResponse { days: days(db, profile, day_starts).await?, ..Default::default() };
    let sql = "SELECT project, COUNT(*) AS count FROM items
               WHERE profile = $1 AND edit_id IS NOT NULL AND item_key < 'skill/' GROUP BY project";
    for row in Sql::new(sql).bind(profile).all(db).await? {
        found.memory_counts.insert(row.get("project")?, row.get("count")?);
    }
    let sql = "SELECT COUNT(*) AS count FROM items WHERE profile = $1 AND edit_id IS NOT NULL AND item_key >= 'skill/'";
    found.skill_count = Sql::new(sql).bind(profile).one(db).await?.get("count")?;
    Ok(found)
}

async fn days(db: &mut Connection, profile: &ProfileName, starts: &[i64]) -> Result<Vec<Day>> {
    let Some(&first) = starts.first() else { return Ok(Vec::new()) };
    let mut days = vec![Day { usage: Some(Default::default()), ..Day::default() }; starts.len()];
    let place = |time: i64| starts.partition_point(|start| *start <= time).checked_sub(1);

    // A run's id begins with its time, so the index on ids leaves out the older ones. A child's usage is in its parent's run.
    let sql = "SELECT r.record FROM runs r CROSS JOIN sessions s
               WHERE r.run_id >= $2 AND s.session_key = r.session_key AND s.profile = $1 AND s.parent_key IS NULL";
    let spend = |row: &Row| {
        let run: RunRecord = row.record("record")?;
        if let Some(place) = place(run.created_at) {
            *days[place].usage.get_or_insert_default() += run.usage.unwrap_or_default();
        }
        Ok(true)
    };
    Sql::new(sql).bind(profile).bind(&lowest_id_at(first)).visit(db, spend).await?;

    let sql = "SELECT item_key, ruled_at FROM judged_edits
               WHERE profile = $1 AND ruled_at >= $2 AND outcome = $3 AND version = 1 AND withdrawn = 0";
    let add = |row: &Row| {
        if let Some(place) = place(row.get("ruled_at")?) {
            let (day, key) = (&mut days[place], row.get::<String>("item_key")?);
            *if key.starts_with(Item::MEMORIES) {
                &mut day.memories_added
            } else {
                &mut day.skills_added
            } += 1;
        }
        Ok(true)
    };
    Sql::new(sql)
        .bind(profile)
        .bind(first)
        .bind(i32::from(EditOutcome::Applied))
        .visit(db, add)
        .await?;
    Ok(days)
}
