//! The stable reasons that errors carry in `google.rpc.ErrorInfo` and in `Run.error`.

use std::fmt;

use tonic::Code;

/// The `domain` of every `ErrorInfo` that Afterword sends.
pub const ERROR_DOMAIN: &str = "afterword";

macro_rules! reasons {
    ($($code:ident: $($variant:ident = $name:literal),+;)+) => {
        /// Why a call or a run failed. `docs/api.md` explains each.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        #[non_exhaustive]
        pub enum Reason {
            $($($variant,)+)+
        }

        impl Reason {
            pub const ALL: &[Self] = &[$($(Self::$variant,)+)+];

            /// The name on the wire.
            pub const fn name(self) -> &'static str {
                match self {
                    $($(Self::$variant => $name,)+)+
                }
            }

            /// The gRPC status code that goes with this reason.
            pub const fn code(self) -> Code {
                match self {
                    $($(Self::$variant)|+ => Code::$code,)+
                }
            }
        }
    };
}

reasons! {
    NotFound:
        ProfileNotFound = "PROFILE_NOT_FOUND",
        SessionNotFound = "SESSION_NOT_FOUND",
        RunNotFound = "RUN_NOT_FOUND",
        MessageNotFound = "MESSAGE_NOT_FOUND",
        BlobNotFound = "BLOB_NOT_FOUND",
        ApprovalNotFound = "APPROVAL_NOT_FOUND",
        MemoryNotFound = "MEMORY_NOT_FOUND",
        SkillNotFound = "SKILL_NOT_FOUND",
        ChangesetNotFound = "CHANGESET_NOT_FOUND",
        ScheduleNotFound = "SCHEDULE_NOT_FOUND",
        TokenNotFound = "TOKEN_NOT_FOUND";
    AlreadyExists:
        SessionExists = "SESSION_EXISTS",
        ProfileExists = "PROFILE_EXISTS";
    Unauthenticated:
        TokenInvalid = "TOKEN_INVALID",
        ModelAuth = "MODEL_AUTH";
    PermissionDenied:
        TokenScope = "TOKEN_SCOPE";
    FailedPrecondition:
        SessionBusy = "SESSION_BUSY",
        NothingToRefine = "NOTHING_TO_REFINE",
        NothingToUndo = "NOTHING_TO_UNDO",
        NothingToRedo = "NOTHING_TO_REDO",
        NothingPending = "NOTHING_PENDING",
        NothingToRevert = "NOTHING_TO_REVERT",
        WorkspaceUnavailable = "WORKSPACE_UNAVAILABLE",
        ModelNotConfigured = "MODEL_NOT_CONFIGURED",
        ModelRejected = "MODEL_REJECTED";
    Aborted:
        RevisionConflict = "REVISION_CONFLICT",
        KnowledgeConflict = "KNOWLEDGE_CONFLICT";
    InvalidArgument:
        InvalidField = "INVALID_FIELD",
        TooLarge = "TOO_LARGE",
        RequestIdReused = "REQUEST_ID_REUSED",
        UnknownCommand = "UNKNOWN_COMMAND";
    ResourceExhausted:
        QueueFull = "QUEUE_FULL",
        Overloaded = "OVERLOADED",
        DiskFull = "DISK_FULL",
        DiskReadOnly = "DISK_READ_ONLY",
        ModelRateLimited = "MODEL_RATE_LIMITED",
        BudgetSpent = "BUDGET_SPENT";
    DataLoss:
        ProfileLost = "PROFILE_LOST";
    Unavailable:
        StoreUnavailable = "STORE_UNAVAILABLE",
        WorkerUnavailable = "WORKER_UNAVAILABLE",
        OwnerMoved = "OWNER_MOVED",
        ModelUnreachable = "MODEL_UNREACHABLE",
        ModelStreamCut = "MODEL_STREAM_CUT",
        WorkerLost = "WORKER_LOST";
}

impl Reason {
    /// The reason with this wire name, if this release knows it.
    pub fn from_name(name: &str) -> Option<Self> {
        Self::ALL.iter().copied().find(|reason| reason.name() == name)
    }
}

impl fmt::Display for Reason {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(self.name())
    }
}
