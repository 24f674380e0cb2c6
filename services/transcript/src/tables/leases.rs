//! Which session nodes are alive.
//!
//! A lease only says when a takeover is polite. Safety rests on epochs, so a wrong clock loses nothing.

use std::collections::HashSet;

use afterword_kit::Reason;
use afterword_proto::internal::v1::RenewLeaseRequest;

use crate::{
    db::{Connection, Sql},
    error::{Error, Result},
};

pub(crate) async fn renew(db: &mut Connection, lease: &RenewLeaseRequest, now: i64) -> Result<()> {
    let sql = "INSERT INTO leases (node_name, node_id, expires_at) VALUES ($1, $2, $3)
               ON CONFLICT (node_name) DO UPDATE
               SET node_id = excluded.node_id, expires_at = excluded.expires_at
               WHERE leases.node_id = excluded.node_id OR $4 = 1";
    let expires_at = now + i64::from(lease.ttl_ms) * 1000;
    let sql = Sql::new(sql).bind(&lease.node_name).bind(&lease.node_id).bind(expires_at);
    if sql.bind(lease.supersede).execute(db).await? == 0 {
        let message = format!(
            "another process has started under the node name `{}`; give each its own `node_name`",
            lease.node_name
        );
        return Err(Error::refused(Reason::OwnerMoved, message));
    }
    Ok(())
}

pub(crate) async fn end(db: &mut Connection, node_id: &str) -> Result<()> {
    Sql::new("DELETE FROM leases WHERE node_id = $1").bind(node_id).execute(db).await.map(drop)
}

pub(crate) async fn living(db: &mut Connection, now: i64) -> Result<HashSet<String>> {
    let sql = Sql::new("SELECT node_id FROM leases WHERE expires_at > $1").bind(now);
    sql.all(db).await?.iter().map(|row| row.get("node_id")).collect()
}
