//! Which session nodes are alive.
//!
//! A lease only says when a takeover is polite. Safety rests on epochs, so a wrong clock loses nothing.
//! One that has run out may still be renewed until a takeover deletes it, which is how a node that was
//! paused learns that some of its sessions are no longer its own.

use afterword_kit::Reason;
use afterword_proto::internal::v1::{NodeRecord, RenewLeaseRequest};

use crate::{
    db::{Connection, Row, Sql},
    error::{Error, Result},
};

/// Returns whether the node has the lease.
pub(crate) async fn renew(
    db: &mut Connection,
    lease: &RenewLeaseRequest,
    now: i64,
) -> Result<bool> {
    let sql = if lease.supersede {
        "INSERT INTO leases (node_name, node_id, address, expires_at) VALUES ($1, $2, $3, $4)
         ON CONFLICT (node_name) DO UPDATE SET node_id = $2, address = $3, expires_at = $4"
    } else {
        "UPDATE leases SET address = $3, expires_at = $4 WHERE node_name = $1 AND node_id = $2"
    };
    let sql = Sql::new(sql).bind(&lease.node_name).bind(&lease.node_id).bind(&lease.address);
    if sql.bind(now + i64::from(lease.ttl_ms) * 1000).execute(db).await? == 1 {
        return Ok(true);
    }
    if all(db).await?.iter().any(|node| node.node_name == lease.node_name) {
        let message = format!(
            "another process has started under the node name `{}`; give each its own `node_name`",
            lease.node_name
        );
        return Err(Error::refused(Reason::OwnerMoved, message));
    }
    Ok(false)
}

/// Ends a lease, unless it lasts beyond `by`.
pub(crate) async fn end(db: &mut Connection, node_id: &str, by: i64) -> Result<()> {
    let sql = Sql::new("DELETE FROM leases WHERE node_id = $1 AND expires_at <= $2");
    sql.bind(node_id).bind(by).execute(db).await.map(drop)
}

pub(crate) async fn trim(db: &mut Connection, cutoff: i64) -> Result<()> {
    Sql::new("DELETE FROM leases WHERE expires_at < $1").bind(cutoff).execute(db).await.map(drop)
}

/// Also those that have run out.
pub(crate) async fn all(db: &mut Connection) -> Result<Vec<NodeRecord>> {
    let rows = Sql::new("SELECT * FROM leases ORDER BY node_name").all(db).await?;
    rows.iter().map(record).collect()
}

fn record(row: &Row) -> Result<NodeRecord> {
    Ok(NodeRecord {
        node_name: row.get("node_name")?,
        node_id: row.get("node_id")?,
        address: row.get("address")?,
        expires_at: row.get("expires_at")?,
    })
}
