//! The route table: what each operation on a session may do while a turn or a compaction runs.
//!
//! RPCs and slash commands reach the same operations, so they cannot disagree about this. An actor takes
//! no mutation without a route, and no route compiles without its row here.

use afterword_kit::{Error, Reason, Result};
use afterword_proto::v1::RouteClass;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Route {
    Submit,
    Cancel,
    Respond,
    Read,
    Update,
    Close,
    SideRun,
    ReloadTools,
    Refine,
    Curate,
    Compact,
    Append,
    Undo,
    Redo,
    Edit,
    Retry,
    Fork,
    Reset,
    SetModel,
    SetInstructions,
    Delete,
}

/// What the worker that holds the session's agent is told, after the commit.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Notice {
    /// Nothing; or the run that the operation starts goes to that worker anyway.
    None,
    /// The caller does not wait for this: the next attempt says the same.
    Revise,
    /// The caller waits, so that what it closed or erased has left the worker's memory.
    Drop,
    /// Likewise, for every worker and the whole profile: other agents may repeat what was erased.
    DropAll,
}

impl Route {
    const fn row(self) -> (RouteClass, Notice) {
        use RouteClass::{Concurrent, IdleGated, TurnPath};
        match self {
            Self::Submit | Self::Cancel | Self::Respond => (TurnPath, Notice::None),
            Self::Read | Self::Update | Self::SideRun | Self::ReloadTools | Self::Curate => {
                (Concurrent, Notice::None)
            }
            Self::Close => (Concurrent, Notice::Drop),
            Self::Refine | Self::Compact | Self::Append => (IdleGated, Notice::None),
            Self::Undo
            | Self::Redo
            | Self::Edit
            | Self::Retry
            | Self::Fork
            | Self::Reset
            | Self::SetModel
            | Self::SetInstructions => (IdleGated, Notice::Revise),
            Self::Delete => (IdleGated, Notice::DropAll),
        }
    }

    pub(crate) const fn class(self) -> RouteClass {
        self.row().0
    }

    pub(crate) const fn notice(self) -> Notice {
        self.row().1
    }

    /// Whether it can have an agent work in its workspace, or says what that agent is told.
    pub(crate) const fn reaches_files(self) -> bool {
        match self {
            Self::Submit
            | Self::Respond
            | Self::ReloadTools
            | Self::Append
            | Self::Compact
            | Self::Undo
            | Self::Redo
            | Self::Edit
            | Self::Retry
            | Self::Fork
            | Self::SetModel
            | Self::SetInstructions => true,
            Self::Cancel
            | Self::Read
            | Self::Update
            | Self::Close
            | Self::SideRun
            | Self::Refine
            | Self::Curate
            | Self::Reset
            | Self::Delete => false,
        }
    }

    pub(crate) fn admit(self, busy: bool, is_child: bool) -> Result<()> {
        // An undo of its parent finds what it did in its rows.
        if is_child
            && !matches!(
                self,
                Self::Cancel | Self::Respond | Self::Read | Self::Update | Self::Close
            )
        {
            return Err(Error::invalid(
                "session_id",
                "is a child, which changes only with its parent; use its `parent_session_id`",
            ));
        }
        if busy && self.class() == RouteClass::IdleGated { Err(session_busy()) } else { Ok(()) }
    }
}

pub(crate) fn session_busy() -> Error {
    let message = "a turn or a compaction is running in this session; wait for it to end or cancel it, then try again";
    Error::new(Reason::SessionBusy, message)
}

pub(crate) fn shutting_down() -> Error {
    moved("the server is shutting down")
}

pub(crate) fn moved(why: &str) -> Error {
    Error::new(Reason::OwnerMoved, format!("{why}; try again, with the same `request_id`"))
}
