//! Standing approvals: the tools that run without a question, in one session or in the whole profile.

use afterword_kit::ProfileName;
use afterword_proto::{internal::v1::Grant, v1::ApprovalDecision};

use super::sessions::SessionKey;
use crate::{
    db::{Connection, Row, Sql},
    error::Result,
};

/// The session that has the grants of session `$2`. A child's are its parent's.
const HOLDER: &str =
    "(SELECT COALESCE(s.parent_key, s.session_key) FROM sessions s WHERE s.session_key = $2)";

pub(crate) async fn insert(
    db: &mut Connection,
    profile: &ProfileName,
    key: SessionKey,
    grant: &Grant,
) -> Result<()> {
    let session = (grant.decision() != ApprovalDecision::Always).then_some(key.get());
    let sql = Sql::new(format!(
        "INSERT INTO grants (profile, tool, session_key) VALUES ($1, $3, {HOLDER})"
    ));
    sql.bind(profile).bind(session).bind(&grant.tool).execute(db).await.map(drop)
}

pub(crate) async fn list(
    db: &mut Connection,
    profile: &ProfileName,
    session: Option<SessionKey>,
) -> Result<Vec<Grant>> {
    let sql = format!(
        "SELECT tool, session_key FROM grants WHERE profile = $1 AND (session_key IS NULL OR session_key = {HOLDER})"
    );
    let grant = |row: &Row| {
        let decision = match row.get::<Option<i64>>("session_key")? {
            Some(_) => ApprovalDecision::Session,
            None => ApprovalDecision::Always,
        };
        Ok(Grant { tool: row.get("tool")?, decision: decision.into() })
    };
    Sql::new(sql)
        .bind(profile)
        .bind(session.map(SessionKey::get))
        .all(db)
        .await?
        .iter()
        .map(grant)
        .collect()
}

/// With those that narrow it, as `shell:cargo test` does `shell`. Returns whether there were any.
pub(crate) async fn delete(db: &mut Connection, profile: &ProfileName, tool: &str) -> Result<bool> {
    let sql =
        "DELETE FROM grants WHERE profile = $1 AND (tool = $2 OR substr(tool, 1, length($3)) = $3)";
    Ok(Sql::new(sql).bind(profile).bind(tool).bind(&format!("{tool}:")).execute(db).await? > 0)
}
