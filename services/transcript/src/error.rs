//! What can go wrong in the store, and how much of it a caller is told.

use std::sync::Arc;

use afterword_kit::{ProfileName, Reason};
use sqlx::migrate::MigrateError;

pub(crate) type Result<T, E = Error> = std::result::Result<T, E>;

/// Cloneable, because one failed group commit fails every write in it.
#[derive(Clone, Debug, thiserror::Error)]
pub(crate) enum Error {
    /// The store works, and its answer is no.
    #[error(transparent)]
    Refused(#[from] afterword_kit::Error),
    #[error("{0}")]
    Database(Arc<sqlx::Error>),
    #[error("a stored record is damaged: {0}")]
    Damaged(String),
    #[error(
        "the data has format version {0}, which is newer than this release can read; upgrade Afterword"
    )]
    NewerFormat(i64),
    #[error("{path}: {cause}")]
    File { path: String, cause: Box<Error> },
}

impl Error {
    pub(crate) fn refused(reason: Reason, message: impl Into<String>) -> Self {
        Self::Refused(afterword_kit::Error::new(reason, message))
    }

    pub(crate) fn no_profile(profile: &ProfileName) -> Self {
        let advice = "check the name, or create it with `afterword profiles create`";
        Self::refused(Reason::ProfileNotFound, format!("there is no profile `{profile}`; {advice}"))
    }

    pub(crate) fn no_session(profile: &ProfileName, session_id: &str) -> Self {
        let advice = "check the id and the profile, or create the session";
        let message = format!("profile `{profile}` has no session `{session_id}`; {advice}");
        Self::refused(Reason::SessionNotFound, message)
    }

    fn is_disk_full(&self) -> bool {
        const SQLITE_FULL: &str = "13";
        const POSTGRES_DISK_FULL: &str = "53100";
        match self {
            Self::Database(error) => match &**error {
                sqlx::Error::Database(error) => {
                    matches!(error.code().as_deref(), Some(SQLITE_FULL | POSTGRES_DISK_FULL))
                }
                sqlx::Error::Io(error) => error.kind() == std::io::ErrorKind::StorageFull,
                _ => false,
            },
            Self::File { cause, .. } => cause.is_disk_full(),
            Self::Refused(_) | Self::Damaged(_) | Self::NewerFormat(_) => false,
        }
    }
}

impl From<sqlx::Error> for Error {
    fn from(error: sqlx::Error) -> Self {
        Self::Database(Arc::new(error))
    }
}

impl From<std::io::Error> for Error {
    fn from(error: std::io::Error) -> Self {
        sqlx::Error::Io(error).into()
    }
}

impl From<MigrateError> for Error {
    fn from(error: MigrateError) -> Self {
        match error {
            MigrateError::VersionMissing(version) => Self::NewerFormat(version),
            MigrateError::Execute(error) => error.into(),
            other => sqlx::Error::from(other).into(),
        }
    }
}

impl From<Error> for tonic::Status {
    fn from(error: Error) -> Self {
        if let Error::Refused(refusal) = error {
            return refusal.into();
        }
        tracing::error!(%error, "the database failed");
        let (reason, message) = if error.is_disk_full() {
            (Reason::DiskFull, "the store's disk is full; free some space, then try again".into())
        } else {
            let advice = "try again, and see the store's log if it goes on";
            (Reason::StoreUnavailable, format!("the transcript store failed ({error}); {advice}"))
        };
        afterword_kit::Error::new(reason, message).into()
    }
}
