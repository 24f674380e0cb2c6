//! Clients' tokens. Only a hash of each secret gets this far.

use std::collections::BTreeMap;

use afterword_kit::{ProfileName, Reason, timestamp};
use afterword_proto::v1::Token;

use super::profiles;
use crate::{
    db::{Connection, Page, Row, Sql},
    error::{Error, Result},
};

/// Returns whether it is new. One-time tokens whose time is over go with it.
pub(crate) async fn insert(db: &mut Connection, token: &Token, sha256: &str) -> Result<bool> {
    let created_at = afterword_kit::micros(token.created_at.unwrap_or_default());
    Sql::new("DELETE FROM tokens WHERE redeem_by < $1").bind(created_at).execute(db).await?;
    let sql = "INSERT INTO tokens (token_id, sha256, name, access, created_at, redeem_by)
               VALUES ($1, $2, $3, $4, $5, $6) ON CONFLICT DO NOTHING";
    let sql = Sql::new(sql).bind(&token.token_id).bind(sha256).bind(&token.name);
    let redeem_by = token.redeem_by.map(afterword_kit::micros);
    if sql.bind(token.access).bind(created_at).bind(redeem_by).execute(db).await? == 0 {
        return Ok(false);
    }
    for profile in &token.profiles {
        profiles::get(db, &ProfileName::parse(profile)?).await?;
        let sql = Sql::new("INSERT INTO token_profiles (token_id, profile) VALUES ($1, $2)");
        sql.bind(&token.token_id).bind(profile).execute(db).await?;
    }
    Ok(true)
}

pub(crate) async fn delete(db: &mut Connection, token_id: &str) -> Result<()> {
    if Sql::new("DELETE FROM tokens WHERE token_id = $1").bind(token_id).execute(db).await? == 0 {
        let message = "there is no token with that id; `afterword token list` shows the ids";
        return Err(Error::refused(Reason::TokenNotFound, message));
    }
    Ok(())
}

const WITH_PROFILES: &str = "SELECT t.*, (
    SELECT string_agg(profile, ' ') FROM token_profiles p WHERE p.token_id = t.token_id
) AS profiles FROM tokens t";

pub(crate) async fn list(db: &mut Connection, after: &str, limit: u32) -> Result<Page<Token>> {
    let sql = format!("{WITH_PROFILES} WHERE token_id > $1 ORDER BY token_id LIMIT $2");
    Sql::new(sql).bind(after).page(db, limit, record).await
}

pub(crate) async fn find(
    db: &mut Connection,
    hashes: &[String],
) -> Result<BTreeMap<String, Token>> {
    let mut found = BTreeMap::new();
    for chunk in hashes.chunks(100) {
        let sql =
            format!("{WITH_PROFILES} WHERE sha256 IN {}", Sql::placeholders(0, 1, chunk.len()));
        for row in chunk.iter().fold(Sql::new(sql), Sql::bind).all(db).await? {
            found.insert(row.get("sha256")?, record(&row)?);
        }
    }
    Ok(found)
}

fn record(row: &Row) -> Result<Token> {
    let profiles = row.get::<Option<String>>("profiles")?.unwrap_or_default();
    let mut profiles: Vec<_> = profiles.split_whitespace().map(str::to_owned).collect();
    profiles.sort();
    Ok(Token {
        token_id: row.get("token_id")?,
        name: row.get("name")?,
        access: row.get("access")?,
        profiles,
        created_at: Some(timestamp(row.get("created_at")?)),
        redeem_by: row.get::<Option<i64>>("redeem_by")?.map(timestamp),
    })
}
