//! Bytes that a profile stores once, and that only a session which refers to them can read.
//!
//! Both writes hold the profile's lock, so that no blob is erased just as another session takes it up.

use afterword_kit::ProfileName;
use afterword_proto::internal::v1::{Blob, GetBlobRequest};

use super::{knowledge::stamp::lock, sessions::SessionKey};
use crate::{
    db::{Connection, Sql},
    error::Result,
};

pub(crate) async fn keep(
    db: &mut Connection,
    profile: &ProfileName,
    key: SessionKey,
    blobs: Vec<Blob>,
) -> Result<()> {
    if !blobs.is_empty() {
        lock(db, profile).await?;
    }
    for Blob { sha256, data } in blobs {
        if !data.is_empty() {
            let sql = "INSERT INTO blobs (profile, sha256, data) VALUES ($1, $2, $3) ON CONFLICT DO NOTHING";
            Sql::new(sql).bind(profile).bind(&sha256).bind(data).execute(db).await?;
        }
        let sql = "INSERT INTO blob_refs (session_key, profile, sha256) VALUES ($1, $2, $3) ON CONFLICT DO NOTHING";
        Sql::new(sql).bind(key.get()).bind(profile).bind(&sha256).execute(db).await?;
    }
    Ok(())
}

pub(crate) async fn get(
    db: &mut Connection,
    key: SessionKey,
    request: &GetBlobRequest,
) -> Result<Option<Vec<u8>>> {
    let select = |data: &'static str| {
        let sql = format!(
            "SELECT {data} AS data FROM blob_refs JOIN blobs USING (profile, sha256)
             WHERE session_key = $1 AND sha256 = $2"
        );
        Sql::new(sql).bind(key.get()).bind(&request.sha256)
    };
    let sql = match request.length {
        Some(length) => select("substr(data, CAST($3 AS INTEGER) + 1, CAST($4 AS INTEGER))")
            .bind(request.offset)
            .bind(length),
        None => select("data"),
    };
    sql.optional(db).await?.map(|row| row.get("data")).transpose()
}

/// Erases those that no other session refers to.
pub(crate) async fn erase_session(
    db: &mut Connection,
    profile: &ProfileName,
    key: SessionKey,
) -> Result<()> {
    lock(db, profile).await?;
    let sql = "DELETE FROM blobs WHERE profile = $1 AND sha256 IN (
                   SELECT sha256 FROM blob_refs own WHERE session_key = $2 AND NOT EXISTS (
                       SELECT 1 FROM blob_refs other
                       WHERE other.profile = $1 AND other.sha256 = own.sha256 AND other.session_key <> $2))";
    Sql::new(sql).bind(profile).bind(key.get()).execute(db).await.map(drop)
}
