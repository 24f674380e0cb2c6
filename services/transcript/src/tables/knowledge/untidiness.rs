//! Whether a profile is due for a curation.

use afterword_kit::ProfileName;
use afterword_proto::CURATION_KEY;

use crate::{
    db::{Connection, Sql},
    error::Result,
};

/// Since when the profile has been idle. `None` if it is not, or if fewer items have been touched since its last curation,
/// which left its session's snapshot at that moment.
pub(crate) async fn idle_since(
    db: &mut Connection,
    profile: &ProfileName,
    changed_items: u32,
) -> Result<Option<i64>> {
    let sql = Sql::new(format!(
        "SELECT
           (SELECT COALESCE(MAX(updated_at), 0) FROM sessions WHERE profile = $1) AS conversed_at,
           (SELECT COALESCE(MAX(ruled_at), 0) FROM edits WHERE changeset_id = (
              SELECT changeset_id FROM changesets WHERE profile = $1 ORDER BY revision DESC LIMIT 1)) AS changed_at
         WHERE NOT EXISTS (SELECT 1 FROM sessions {} WHERE profile = $1 AND has_open_runs = 1)
           AND $3 = (SELECT COUNT(*) FROM (
             SELECT 1 FROM items {} WHERE profile = $1 AND revision > COALESCE((
               SELECT knowledge_snapshot FROM sessions WHERE profile = $1 AND source_key = $2), 0) LIMIT $3) touched)",
        db.by_index("sessions_with_open_runs"),
        db.by_index("items_by_revision")
    ));
    let row = sql.bind(profile).bind(CURATION_KEY).bind(changed_items).optional(db).await?;
    row.map(|row| Ok(row.get::<i64>("conversed_at")?.max(row.get("changed_at")?))).transpose()
}
