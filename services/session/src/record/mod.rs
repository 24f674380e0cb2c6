//! Between the stored records and this crate's types. A record that lacks what must be there is an error.

mod run;
mod session;
#[cfg(test)]
mod tests;

use afterword_kit::{Error, Reason, Result};

pub(crate) fn required<T>(value: Option<T>, what: &str) -> Result<T> {
    value.ok_or_else(|| lacks(what))
}

pub(crate) fn lacks(what: &str) -> Error {
    let advice = "it is damaged, or from a newer release";
    Error::new(Reason::StoreUnavailable, format!("a stored record lacks {what}; {advice}"))
}
