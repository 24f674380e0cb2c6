//! Request ids: a mutation that is sent twice is done once, and answered the same way twice.

use afterword_kit::{Error, Reason, RequestId, Result};
use afterword_proto::internal::v1::Receipt;
use prost::{Message, Name};
use sha2::{Digest, Sha256};

use crate::store::ProfileStore;

/// A request's id, with a hash of what it asked for.
#[derive(Clone)]
pub(crate) struct RequestKey {
    id: RequestId,
    fingerprint: [u8; 32],
}

impl RequestKey {
    pub(crate) fn new<Q: Message + Name>(id: RequestId, request: &Q) -> Self {
        let hash = Sha256::new().chain_update(Q::NAME).chain_update([0]);
        Self { id, fingerprint: hash.chain_update(request.encode_to_vec()).finalize().into() }
    }

    /// To be stored in the mutation's own transaction.
    pub(crate) fn receipt(&self, response: Vec<u8>) -> Receipt {
        Receipt {
            request_id: self.id.to_string(),
            fingerprint: self.fingerprint.to_vec(),
            response,
            item_key: String::new(),
        }
    }

    /// For a mutation of several commits, of which only the last has the receipt.
    pub(crate) async fn is_spent(&self, store: &ProfileStore) -> Result<bool> {
        Ok(store.receipt(&self.id).await?.is_some())
    }

    /// Lets an earlier result overrule `outcome`.
    ///
    /// A mutation succeeds only by storing its receipt, which fails if there is one. So a success is
    /// always a first time, and only a failure needs a look at the store.
    pub(crate) async fn settle<R: Message + Default>(
        &self,
        store: &ProfileStore,
        outcome: Result<R>,
    ) -> Result<R> {
        let error = match outcome {
            Err(error) if error.reason != Reason::StoreUnavailable => error,
            outcome => return outcome,
        };
        match store.receipt(&self.id).await? {
            None => Err(error),
            Some(receipt) if receipt.fingerprint == self.fingerprint => decode(&receipt.response),
            Some(receipt) if receipt.fingerprint.is_empty() => Err(Error::new(
                Reason::SessionNotFound,
                "this `request_id` was used for something that has been erased since; use a new one",
            )),
            Some(_) => Err(Error::new(
                Reason::RequestIdReused,
                "this `request_id` was used for a different request; give each request its own",
            )),
        }
    }
}

pub(crate) fn decode<R: Message + Default>(response: &[u8]) -> Result<R> {
    R::decode(response).map_err(|error| {
        Error::new(Reason::StoreUnavailable, format!("the request's receipt is damaged: {error}"))
    })
}
