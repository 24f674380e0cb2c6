//! What comes back from the server.

use afterword_client::{
    Error, Reason, Watched,
    v1::{watch_response::Item, *},
};

use crate::choices::{Entry, Purpose};

#[allow(clippy::large_enum_variant, reason = "few are in flight at once")]
pub(super) enum News {
    /// With its profile.
    List(String, Result<Watched<watch_sessions_response::Item>, Error>),
    /// With the number of the visit that asked.
    Session(u64, SessionNews),
    /// The request's id; and what became of the files, with the run's id.
    Sent(String, Result<(String, String), Error>),
    /// A profile's earlier ones, oldest first.
    Prompts(String, Vec<String>),
    /// Those of the workspace.
    Files(Vec<String>),
    /// With the visit's number and the request's id.
    Executed(u64, String, Result<ExecResponse, Error>),
    Commands(Result<ListCommandsResponse, Error>),
    /// With the query that they answer.
    Entries(Purpose, String, Result<Vec<Entry>, Error>),
    /// Whether they follow those that the pane has.
    Changesets(bool, Result<ListChangesetsResponse, Error>),
    /// What came of a ruling on a changeset.
    Ruled(Result<String, Error>),
    Done(Result<(), Error>),
}

#[allow(clippy::large_enum_variant, reason = "few are in flight at once")]
pub(super) enum SessionNews {
    Watched(Result<Watched<Item>, Error>),
    /// With the token that it was asked by.
    Page(String, Result<ListMessagesResponse, Error>),
    Created(Result<(), Error>),
    Context(GetContextResponse),
    /// What came of the user's own command.
    Ran(String),
}

impl SessionNews {
    pub(super) fn is_review_summary(&self) -> bool {
        let Self::Watched(Ok(Watched::Item(Item::Event(event)))) = self else { return false };
        matches!(event.kind, Some(event::Kind::ReviewSummary(_)))
    }
}

/// How a watch is doing.
#[derive(Default)]
pub(super) enum Contact {
    #[default]
    Up,
    /// With what to tell the user.
    Down(String),
}

impl<T> From<&Result<Watched<T>, Error>> for Contact {
    fn from(watched: &Result<Watched<T>, Error>) -> Self {
        match watched {
            Ok(Watched::Item(_)) => Self::Up,
            Ok(Watched::Reconnecting(error)) if error.is_transient() => {
                Self::Down("Connection lost; reconnecting".into())
            }
            Ok(Watched::Reconnecting(error)) => Self::Down(format!("Waiting: {error}")),
            // It is created with its first prompt.
            Err(error) if error.reason == Some(Reason::SessionNotFound) => Self::Up,
            Err(error) => Self::Down(format!("Disconnected: {error}")),
        }
    }
}
