//! Other programs' conversations. Each reader streams what it finds into a [`Sink`].

mod blocks;
mod bundle;
pub mod chatgpt;
pub mod claude;
pub mod claude_code;
pub mod codex;
mod conversation;
mod export;
pub mod hermes;
mod journal;
mod kind;
mod object;
pub mod openai;
mod row;
mod time;
mod tree;
mod values;

use afterword_kit::blob;
use afterword_proto::v1::{ImportSessionRequest, Message, Part, ToolResult, part};
use anyhow::Result;

pub use self::{
    conversation::{Conversation, Entry, Header},
    journal::Journal,
    kind::Kind,
};

/// Takes the conversations that a reader finds, and word of what it could not take over.
#[expect(async_fn_in_trait, reason = "an import runs on one task")]
pub trait Sink {
    /// A conversation that has begun. Several may be open at once.
    type Upload;

    /// These three are for a source whose messages are known by what they say, and which only grows.
    async fn begin(&mut self, session: ImportSessionRequest) -> Result<Self::Upload>;
    async fn add(&mut self, upload: &mut Self::Upload, message: Message) -> Result<()>;
    async fn finish(&mut self, upload: Self::Upload) -> Result<()>;

    /// For a source that may go back on what it had. It counts as so many `bytes` of progress.
    async fn take(&mut self, conversation: Conversation<'_>, bytes: u64) -> Result<()>;

    /// So many more of the source's rows or bytes have been `found`, and so many more `read`.
    fn progress(&mut self, found: u64, read: u64);
    /// For what Afterword has no place for.
    fn skip(&mut self, subject: &str, why: &str);
    /// The same for what is too common to name each time, such as `rows of the unknown kind x`.
    fn tally(&mut self, what: &str);
    /// Takes note of a failure that is `subject`'s own, and passes on one that everything else would meet too.
    fn go_on(&mut self, subject: &str, outcome: Result<()>) -> Result<()>;
}

/// The server's default. One image over it must not cost its whole batch.
pub const ATTACHMENT_BYTES: usize = 20 << 20;

pub type Fingerprint = u64;

/// The same for a copy of a message whose result or reasoning was cut down to save room.
pub fn fingerprint(message: &Message) -> Fingerprint {
    let essence = |part: &Part| match part.kind.as_ref()? {
        part::Kind::ToolResult(result) if !result.call_id.is_empty() => {
            Some(result.call_id.clone())
        }
        part::Kind::ToolCall(call) => Some(format!("{} {}", call.call_id, call.name)),
        part::Kind::Text(text) | part::Kind::ToolResult(ToolResult { text, .. }) => {
            Some(text.trim().to_owned())
        }
        part::Kind::Reasoning(_) | part::Kind::Attachment(_) => None,
    };
    let essence: Vec<_> = message.parts.iter().filter_map(essence).collect();
    let hash = blob::id(format!("{}\0{}", message.role, essence.join("\0")).as_bytes());
    u64::from_str_radix(&hash[..16], 16).unwrap_or_default()
}
