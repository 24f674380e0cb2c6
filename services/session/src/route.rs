//! The route table: what each operation on a session may do while a turn runs.
//!
//! RPCs and slash commands reach the same operations, so they cannot disagree about this.

use afterword_kit::{Error, Reason, Result};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Route {
    Submit,
    Cancel,
    Read,
    Close,
    Refine,
    Append,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Class {
    /// Admitted by the request's own busy policy.
    TurnPath,
    /// Runs beside a turn.
    Concurrent,
    /// Needs a transcript that stands still.
    IdleGated,
}

impl Route {
    pub(crate) const fn class(self) -> Class {
        match self {
            Self::Submit | Self::Cancel => Class::TurnPath,
            Self::Read | Self::Close => Class::Concurrent,
            Self::Refine | Self::Append => Class::IdleGated,
        }
    }

    pub(crate) fn admit(self, busy: bool) -> Result<()> {
        match self.class() {
            Class::IdleGated if busy => Err(session_busy()),
            Class::IdleGated | Class::TurnPath | Class::Concurrent => Ok(()),
        }
    }
}

pub(crate) fn session_busy() -> Error {
    let message =
        "a turn is running in this session; wait for it to end or cancel it, then try again";
    Error::new(Reason::SessionBusy, message)
}
