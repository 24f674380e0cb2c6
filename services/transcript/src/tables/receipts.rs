//! Receipts, which make a repeated mutation land once.

use afterword_kit::{ProfileName, Reason, now_micros};
use afterword_proto::internal::v1::Receipt;

use crate::{
    db::{Connection, Sql},
    error::{Error, Result},
};

/// One of the two tables of receipts.
#[derive(Clone, Copy)]
pub(crate) struct Receipts(&'static str);

/// For what is done inside a profile. They are erased with it.
pub(crate) const WITHIN_PROFILE: Receipts = Receipts("receipts");
/// For creating and deleting profiles. They are kept with the leases.
pub(crate) const OF_PROFILES: Receipts = Receipts("profile_receipts");

impl Receipts {
    /// Fails if the request id is taken, and so takes the rest of the transaction with it.
    pub(crate) async fn insert(
        self,
        db: &mut Connection,
        profile: &ProfileName,
        receipt: Option<&Receipt>,
    ) -> Result<()> {
        let Some(receipt) = receipt else { return Ok(()) };
        let sql = Sql::new(format!(
            "INSERT INTO {} (profile, request_id, fingerprint, response, created_at)
             VALUES ($1, $2, $3, $4, $5) ON CONFLICT DO NOTHING",
            self.0
        ));
        let sql = sql.bind(profile).bind(&receipt.request_id).bind(&receipt.fingerprint[..]);
        match sql.bind(&receipt.response[..]).bind(now_micros()).execute(db).await? {
            0 => Err(Error::refused(Reason::RequestIdReused, "this `request_id` has a receipt")),
            _ => Ok(()),
        }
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
        }))
    }
}
