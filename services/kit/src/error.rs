//! The one error type of the services, and the only place where it meets gRPC statuses.

use std::collections::HashMap;

use afterword_proto::{ERROR_DOMAIN, Reason, internal::v1::NodeRecord, v1::RunError};
use tonic::{Code, Status};
use tonic_types::{ErrorDetails, StatusExt};

pub type Result<T, E = Error> = std::result::Result<T, E>;

/// A stable reason for programs, and a message that tells a person what to do next.
///
/// The message may quote a provider, so only the reason belongs in a log.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{message}")]
pub struct Error {
    pub reason: Reason,
    pub message: String,
    /// The node to ask instead, if that is why nothing was done. It never leaves this process.
    pub owner: Option<Box<NodeRecord>>,
}

impl Error {
    pub fn new(reason: Reason, message: impl Into<String>) -> Self {
        Self { reason, message: message.into(), owner: None }
    }

    /// An `INVALID_FIELD` that names the field.
    pub fn invalid(field: &str, advice: impl AsRef<str>) -> Self {
        Self::new(Reason::InvalidField, format!("`{field}` {}", advice.as_ref()))
    }

    /// The error that a peer service sent on purpose, as opposed to a failure to reach it.
    ///
    /// A refused credential counts as a failure to reach it: it is not the client's token that is wrong.
    pub fn from_peer(status: &Status) -> Option<Self> {
        let reason = Reason::from_name(&status.get_details_error_info()?.reason)?;
        let ours = matches!(reason, Reason::TokenInvalid | Reason::TokenScope);
        (!ours).then(|| Self::new(reason, status.message()))
    }
}

impl From<Error> for Status {
    fn from(error: Error) -> Self {
        let details =
            ErrorDetails::with_error_info(error.reason.name(), ERROR_DOMAIN, HashMap::new());
        // A status travels in a header, which peers limit, and it holds the message twice.
        let message = crate::text::cut(&error.message, 800);
        Self::with_error_details(error.reason.code(), message, details)
    }
}

impl From<Error> for RunError {
    fn from(error: Error) -> Self {
        Self { reason: error.reason.name().to_owned(), message: error.message }
    }
}

impl From<RunError> for Error {
    fn from(error: RunError) -> Self {
        // A newer worker may know more reasons.
        Self::new(
            Reason::from_name(&error.reason).unwrap_or(Reason::WorkerUnavailable),
            error.message,
        )
    }
}

/// An error's innermost cause, which for network errors is the part that a person can act on.
pub fn describe(error: &(dyn std::error::Error + 'static)) -> String {
    let innermost = std::iter::successors(Some(error), |error| error.source()).last();
    let innermost = innermost.unwrap_or(error);
    match innermost.downcast_ref::<Status>() {
        Some(status) if status.code() == Code::Unimplemented => {
            "the process there has another role".to_owned()
        }
        Some(status) if status.message().is_empty() => status.code().description().to_owned(),
        Some(status) => status.message().to_owned(),
        None => innermost.to_string(),
    }
}
