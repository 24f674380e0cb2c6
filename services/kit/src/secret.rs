//! Tokens and keys, in a type that cannot be printed by accident or compared in variable time.

use std::{fmt, io, sync::Arc};

use base64::{Engine, prelude::BASE64_URL_SAFE_NO_PAD};
use serde::Deserialize;
use sha2::{Digest, Sha256};
use subtle::ConstantTimeEq;

/// A credential that is fit for an HTTP header.
#[derive(Clone, Deserialize)]
#[serde(try_from = "String")]
pub struct Secret(Arc<str>);

impl Secret {
    /// 256 bits from the operating system.
    pub fn generate() -> io::Result<Self> {
        let mut bytes = [0; 32];
        getrandom::fill(&mut bytes).map_err(|error| io::Error::other(error.to_string()))?;
        Ok(Self::encode(&bytes))
    }

    /// A second secret from which this one cannot be worked out.
    #[must_use]
    pub fn derive(&self, purpose: &str) -> Self {
        let hash = Sha256::new().chain_update(purpose).chain_update([0]).chain_update(&*self.0);
        Self::encode(&hash.finalize())
    }

    pub fn matches(&self, offered: &[u8]) -> bool {
        self.0.as_bytes().ct_eq(offered).into()
    }

    pub fn expose(&self) -> &str {
        &self.0
    }

    fn encode(bytes: &[u8]) -> Self {
        Self(BASE64_URL_SAFE_NO_PAD.encode(bytes).into())
    }
}

impl TryFrom<String> for Secret {
    type Error = &'static str;

    /// Drops the white space that comes along when a secret is pasted or read from a file.
    fn try_from(text: String) -> Result<Self, Self::Error> {
        let text = text.trim();
        if text.is_empty() || !text.bytes().all(|byte| byte.is_ascii_graphic()) {
            return Err("a secret must be printable ASCII without spaces, and not empty");
        }
        Ok(Self(text.into()))
    }
}

impl fmt::Debug for Secret {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("Secret(..)")
    }
}
