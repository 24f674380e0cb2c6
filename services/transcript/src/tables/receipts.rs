//! Receipts, which make a repeated mutation land once.

use afterword_kit::{ProfileName, Reason, now_micros};
use afterword_proto::internal::v1::Receipt;

use super::{ROWS_PER_TRIM, sessions::SessionKey};
use crate::{
    db::{Connection, Sql},
    error::{Error, Result},
};

/// One of the two tables of receipts.
#[derive(Clone, Copy)]
pub(crate) struct Receipts(&'static str);

/// For what is done inside a profile. They are erased with it.
pub(crate) const WITHIN_PROFILE: Receipts = Receipts("receipts");
/// For what is done to profiles and tokens. They are kept with the leases.
pub(crate) const OF_PROFILES: Receipts = Receipts("profile_receipts");

impl Receipts {
    /// Fails if the request id is taken, and so takes the rest of the transaction with it.
    pub(crate) async fn insert(
        self,
        db: &mut Connection,
        profile: &ProfileName,
        receipt: Option<&Receipt>,
        session: Option<SessionKey>,
    ) -> Result<()> {
        let Some(receipt) = receipt else { return Ok(()) };
        let sql =
            Sql::new(format!(
            "INSERT INTO {} (profile, request_id, fingerprint, response, created_at, session_key)
             VALUES ($1, $2, $3, $4, $5, $6) ON CONFLICT DO NOTHING", self.0 ));
        let sql = sql.bind(profile).bind(&receipt.request_id).bind(&receipt.fingerprint[..]);
        let sql = sql.bind(&receipt.response[..]).bind(now_micros());
        match sql.bind(session.map(SessionKey::get)).execute(db).await? {
            0 => Err(taken()),
            _ if receipt.item_key.is_empty() => Ok(()),
            _ => self.link_to_item(db, profile, &receipt.request_id, &receipt.item_key).await,
        }
    }

    pub(super) async fn link_to_item(
        self,
        db: &mut Connection,
        profile: &ProfileName,
        request_id: &str,
        item_key: &str,
    ) -> Result<()> {
        let sql = Sql::new(format!(
            "UPDATE {} SET item_key = $3 WHERE profile = $1 AND request_id = $2",
            self.0
        ));
        sql.bind(profile).bind(request_id).bind(item_key).execute(db).await.map(drop)
    }

    /// The ids stay taken, as those of an erased session do.
    pub(crate) async fn erase_item(
        self,
        db: &mut Connection,
        profile: &ProfileName,
        item_key: &str,
    ) -> Result<()> {
        self.erase("item_key = $3").bind(profile).bind(item_key).execute(db).await.map(drop)
    }

    pub(crate) async fn erase_all_items(
        self,
        db: &mut Connection,
        profile: &ProfileName,
    ) -> Result<()> {
        self.erase("item_key IS NOT NULL").bind(profile).execute(db).await.map(drop)
    }

    fn erase(self, condition: &'static str) -> Sql {
        let blanks = "fingerprint = $1, response = $1, item_key = NULL";
        Sql::new(format!("UPDATE {} SET {blanks} WHERE profile = $2 AND {condition}", self.0))
            .bind(&[][..])
    }

    /// Deletes some of the receipts from before `cutoff`, and returns whether there were any.
    pub(crate) async fn trim(self, db: &mut Connection, cutoff: i64) -> Result<bool> {
        let sql = Sql::new(format!(
            "DELETE FROM {0} WHERE (profile, request_id) IN (
                 SELECT profile, request_id FROM {0} WHERE created_at < $1 LIMIT $2)",
            self.0
        ));
        Ok(sql.bind(cutoff).bind(ROWS_PER_TRIM).execute(db).await? > 0)
    }

    pub(crate) async fn find(
        self,
        db: &mut Connection,
        profile: &ProfileName,
        request_id: &str,
    ) -> Result<Option<Receipt>> {
        let sql = Sql::new(format!(
            "SELECT fingerprint, response FROM {} WHERE profile = $1 AND request_id = $2",
            self.0
        ));
        let Some(row) = sql.bind(profile).bind(request_id).optional(db).await? else {
            return Ok(None);
        };
        Ok(Some(Receipt {
            request_id: request_id.to_owned(),
            fingerprint: row.get("fingerprint")?,
            response: row.get("response")?,
            ..Receipt::default()
        }))
    }
}

pub(crate) fn taken() -> Error {
    Error::refused(Reason::RequestIdReused, "this `request_id` has a receipt")
}

/// The ids stay taken, so that a late repeat of an import cannot bring the session back.
pub(crate) async fn erase_session(db: &mut Connection, key: SessionKey) -> Result<()> {
    let sql = "UPDATE receipts SET fingerprint = $2, response = $2, session_key = NULL WHERE session_key = $1";
    Sql::new(sql).bind(key.get()).bind(&[][..]).execute(db).await.map(drop)
}
