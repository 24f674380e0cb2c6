//! Page sizes and page tokens. A token is a cursor, tied to the list that it came from.

use afterword_kit::{Error, Result};
use base64::{Engine, prelude::BASE64_URL_SAFE_NO_PAD};
use prost::Message;
use sha2::{Digest, Sha256};

use super::Call;

const CHECK_BYTES: usize = 8;

pub(super) fn limit(page_size: i32) -> Result<u32> {
    match u32::try_from(page_size) {
        Ok(0) => Ok(100),
        Ok(size) => Ok(size),
        Err(_) => {
            Err(Error::invalid("page_size", "is negative; give 1 to 1000, or 0 for the default"))
        }
    }
}

/// One list: its profile, its kind and its filters.
pub(super) struct List(Sha256);

impl List {
    pub(super) fn new(call: &Call, description: &[&str]) -> Self {
        Self::described([call.store.name().as_str()].iter().chain(description))
    }

    fn described<'a>(parts: impl Iterator<Item = &'a &'a str>) -> Self {
        Self(parts.fold(Sha256::new(), |hash, part| hash.chain_update(part).chain_update([0])))
    }

    /// The token for the page after `last`, or an empty one if there is no more.
    pub(super) fn token(&self, more: bool, last: Option<impl Message>) -> String {
        let Some(cursor) = last.filter(|_| more) else { return String::new() };
        let cursor = cursor.encode_to_vec();
        BASE64_URL_SAFE_NO_PAD.encode([&self.check(&cursor)[..CHECK_BYTES], &cursor].concat())
    }

    pub(super) fn cursor<C: Message + Default>(&self, token: &str) -> Result<Option<C>> {
        if token.is_empty() {
            return Ok(None);
        }
        let bytes = BASE64_URL_SAFE_NO_PAD.decode(token).unwrap_or_default();
        let parts = bytes.split_at_checked(CHECK_BYTES);
        let cursor = parts.filter(|(check, cursor)| self.check(cursor).starts_with(check));
        let advice = "is not from this list; pass the last `next_page_token` with the other fields \
                      unchanged, or none to start again";
        let cursor = cursor.and_then(|(_, cursor)| C::decode(cursor).ok());
        cursor.map(Some).ok_or_else(|| Error::invalid("page_token", advice))
    }

    fn check(&self, cursor: &[u8]) -> [u8; 32] {
        self.0.clone().chain_update(cursor).finalize().into()
    }
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, test_runner::RngSeed};

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn a_token_opens_only_whole_and_in_its_own_list(cursor in any::<String>(), junk in ".+") {
            let list = List::described(["work", "sessions"].iter());
            let token = list.token(true, Some(cursor.clone()));
            prop_assert_eq!(list.cursor(&token), Ok(Some(cursor)));
            prop_assert!(list.cursor::<String>(&junk).is_err());
            prop_assert!(list.cursor::<String>(&token[1..]).is_err());
            prop_assert!(List::described(["home", "sessions"].iter()).cursor::<String>(&token).is_err());
        }
    }
}
