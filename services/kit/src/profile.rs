//! Profile names. One that has been parsed is safe to use as a file name.

use std::{fmt, sync::Arc};

use crate::{Error, Result};

const DEFAULT: &str = "default";

/// A name that matches `[a-z0-9][a-z0-9_-]{0,63}`.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ProfileName(Arc<str>);

impl ProfileName {
    /// The profile that always exists.
    pub fn default_profile() -> Self {
        Self(DEFAULT.into())
    }

    /// Parses a name exactly. An empty one is an error, so that nothing falls back to `default`.
    pub fn parse(name: &str) -> Result<Self> {
        let plain = |byte: u8| byte.is_ascii_lowercase() || byte.is_ascii_digit();
        let valid = name.len() <= 64
            && name.bytes().next().is_some_and(plain)
            && name.bytes().all(|byte| plain(byte) || byte == b'_' || byte == b'-');
        if !valid {
            return Err(Error::invalid(
                "profile",
                "must be 1 to 64 lower-case letters, digits, `-` or `_`, and start with a letter \
                 or a digit, such as `work`",
            ));
        }
        Ok(Self(name.into()))
    }

    pub fn is_default(&self) -> bool {
        self.as_str() == DEFAULT
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl fmt::Display for ProfileName {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_names_that_are_plain_file_names_parse() {
        for name in ["work", "0", "a-b_c", &"a".repeat(64)] {
            assert!(ProfileName::parse(name).is_ok(), "{name:?}");
        }
        for name in ["", "..", "a/b", "a\\b", "a.db", "-a", "Work", "é", "a\0", &"a".repeat(65)] {
            assert!(ProfileName::parse(name).is_err(), "{name:?}");
        }
    }
}
