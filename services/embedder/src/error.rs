//! Why there is no model to embed with. Each message is for whoever runs the server.

use std::{fmt::Display, path::Path};

pub(crate) type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Clone, Debug, thiserror::Error)]
#[error("{0}")]
pub struct Error(pub(crate) String);

/// Names the file that a failure is about.
pub(crate) fn at<E: Display>(path: &Path) -> impl FnOnce(E) -> Error {
    move |cause| Error(format!("{}: {cause}", path.display()))
}
