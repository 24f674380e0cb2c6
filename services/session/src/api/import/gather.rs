//! Joins an import's stream into one request, so that how it was split does not matter.

use std::mem::take;

use afterword_kit::{Error, Reason};
use afterword_proto::{
    internal::v1::MessageRecord,
    v1::{ImportSessionRequest, Message, Part},
};
use futures::{StreamExt, TryStreamExt};
use prost::Message as _;
use tonic::{Status, Streaming};

/// The request that names the profile.
pub(crate) async fn first(
    stream: &mut Streaming<ImportSessionRequest>,
) -> Result<ImportSessionRequest, Status> {
    Ok(stream
        .message()
        .await?
        .ok_or_else(|| Error::invalid("messages", "never came; send at least one request"))?)
}

pub(crate) async fn gather(
    first: ImportSessionRequest,
    rest: Streaming<ImportSessionRequest>,
    max_bytes: usize,
) -> Result<ImportSessionRequest, Status> {
    let mut stream = futures::stream::iter([Ok(first)]).chain(rest);
    let mut whole: Option<ImportSessionRequest> = None;
    let (mut room, mut fragments) = (Room { max_bytes, taken: 0 }, Vec::new());
    while let Some(mut next) = stream.try_next().await? {
        // An export has each text twice, and only `parts` is kept.
        next.messages
            .iter_mut()
            .filter(|m| !m.parts.is_empty())
            .for_each(|m| m.text = String::new());
        room.take(next.encoded_len() + next.messages.len() * size_of::<MessageRecord>())?;
        if let Some(fragment) = next.fragment.take() {
            fragments.extend(fragment.data);
            if fragment.last {
                next.messages.push(joined(&take(&mut fragments), &mut room)?);
            }
        }
        match &mut whole {
            None => whole = Some(next),
            Some(first) => {
                require_same_description(first, &next)?;
                first.messages.extend(next.messages);
                first.compactions.extend(next.compactions);
            }
        }
    }
    if !fragments.is_empty() {
        return Err(broken_fragments().into());
    }
    Ok(whole.unwrap_or_default())
}

struct Room {
    max_bytes: usize,
    taken: usize,
}

impl Room {
    fn take(&mut self, bytes: usize) -> Result<(), Error> {
        self.taken += bytes;
        if self.taken <= self.max_bytes {
            return Ok(());
        }
        let advice = "raise `limits.import_bytes`, or send plain messages in several with `append`";
        let message = format!("the import is over {} bytes; {advice}", self.max_bytes);
        Err(Error::new(Reason::TooLarge, message))
    }
}

/// A `Message` read only for the number of its parts, which takes no memory.
#[derive(prost::Message)]
struct Outline {
    #[prost(message, repeated, tag = "3")]
    parts: Vec<()>,
}

/// The port counts a request's lists as they arrive, but to it a fragment is only bytes.
fn joined(fragments: &[u8], room: &mut Room) -> Result<Message, Error> {
    let Outline { parts } = Outline::decode(fragments).map_err(|_| broken_fragments())?;
    room.take(size_of::<MessageRecord>() + parts.len() * size_of::<Part>())?;
    Message::decode(fragments).map_err(|_| broken_fragments())
}

fn require_same_description(
    first: &ImportSessionRequest,
    next: &ImportSessionRequest,
) -> Result<(), Error> {
    let differs = |later: &String, first: &String| !later.is_empty() && later != first;
    let changes = [
        ("profile", differs(&next.profile, &first.profile)),
        ("session_id", differs(&next.session_id, &first.session_id)),
        ("request_id", differs(&next.request_id, &first.request_id)),
        ("title", differs(&next.title, &first.title)),
        ("source", differs(&next.source, &first.source)),
        ("model", differs(&next.model, &first.model)),
        ("instructions", differs(&next.instructions, &first.instructions)),
        ("project", differs(&next.project, &first.project)),
        ("append", next.append && !first.append),
        (
            "rewind_from_message_id",
            differs(&next.rewind_from_message_id, &first.rewind_from_message_id),
        ),
        ("extras", next.extras.is_some() && next.extras != first.extras),
    ];
    match changes.into_iter().find(|(_, changed)| *changed) {
        Some((field, _)) => {
            Err(Error::invalid(field, "changed in mid-stream; set it in the first request"))
        }
        None => Ok(()),
    }
}

fn broken_fragments() -> Error {
    Error::invalid(
        "fragment",
        "does not add up to a message; send an export's responses whole and in order",
    )
}
