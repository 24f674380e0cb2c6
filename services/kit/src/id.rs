//! Ids, as types that cannot be mistaken for one another. Each is cheap to clone, and none is empty.

use std::{fmt, sync::Arc};

use crate::{Error, Result, new_id};

const MAX_BYTES: usize = 200;

/// Fails unless a field's text is fit for indexes, logs and terminals, as free text need not be.
pub fn check<'a>(field: &str, text: &'a str) -> Result<&'a str> {
    if text.is_empty() {
        return Err(Error::invalid(field, "is empty; it is required here"));
    }
    if text.len() > MAX_BYTES || text.chars().any(char::is_control) {
        let advice = format!("must be at most {MAX_BYTES} bytes, without control characters");
        return Err(Error::invalid(field, advice));
    }
    Ok(text)
}

macro_rules! ids {
    ($($(#[$doc:meta])* $name:ident = $field:literal;)+) => {$(
        $(#[$doc])*
        #[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub struct $name(Arc<str>);

        impl $name {
            pub fn fresh() -> Self {
                Self(new_id().into())
            }

            pub fn parse(text: &str) -> Result<Self> {
                check($field, text).map(|text| Self(text.into()))
            }

            /// For a field that is left empty to name none.
            pub fn parse_optional(text: &str) -> Result<Option<Self>> {
                (!text.is_empty()).then(|| Self::parse(text)).transpose()
            }

            pub fn as_str(&self) -> &str {
                &self.0
            }
        }

        impl fmt::Display for $name {
            fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
                formatter.write_str(&self.0)
            }
        }

        impl From<&$name> for String {
            fn from(id: &$name) -> Self {
                id.as_str().to_owned()
            }
        }

        impl From<$name> for String {
            fn from(id: $name) -> Self {
                Self::from(&id)
            }
        }
    )+};
}

ids! {
    /// Unique in its profile. A client may choose it.
    SessionId = "session_id";
    RunId = "run_id";
    /// Unique in its session.
    MessageId = "message_id";
    /// A client's name for a mutation, under which it may be sent again.
    RequestId = "request_id";
    /// A session node's, for as long as one lease lasts.
    NodeId = "node_id";
}
