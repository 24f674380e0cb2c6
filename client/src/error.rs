use afterword_proto::Reason;
use tonic::{Code, Status};
use tonic_types::StatusExt;

/// A call that failed. Convert the generated clients' [`Status`] into it to read the reason.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{message}")]
#[non_exhaustive]
pub struct Error {
    pub code: Code,
    /// `None` if the call never reached a server, or the reason is newer than this crate.
    pub reason: Option<Reason>,
    /// For people: what happened, and what to do next.
    pub message: String,
}

impl Error {
    /// Whether the server or the way to it failed, so that the call may or may not have been done.
    pub fn is_transient(&self) -> bool {
        match self.code {
            Code::Unavailable => true,
            // These are what a connection that breaks in mid-call looks like.
            Code::Unknown | Code::Cancelled | Code::Internal => self.reason.is_none(),
            _ => false,
        }
    }
}

impl From<Status> for Error {
    fn from(status: Status) -> Self {
        let reason =
            status.get_details_error_info().and_then(|info| Reason::from_name(&info.reason));
        let cause =
            std::iter::successors(std::error::Error::source(&status), |cause| cause.source())
                .last();
        let message = cause.map_or_else(|| status.message().to_owned(), ToString::to_string);
        Self { code: status.code(), reason, message }
    }
}

/// Why there is no connection.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum ConnectError {
    #[error("`{0}` is not an address; give HOST:PORT, such as 127.0.0.1:7433")]
    Address(String),
    #[error("the token has characters that no token has")]
    Token,
    #[error("cannot reach a server at {address}")]
    Unreachable { address: String, source: Box<dyn std::error::Error + Send + Sync> },
}
