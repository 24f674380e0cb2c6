//! A model's answer to one request, in no provider's dialect.

use afterword_kit::{Error, Reason, Result, new_id};
use afterword_proto::{
    internal::v1::{NewMessage, Provenance},
    v1::{Part, Role, ToolCall, Usage, part::Kind},
};
use prost::Message;

use super::{BYTES_PER_TOKEN, ModelOptions, Request};

#[derive(Debug, PartialEq)]
pub(crate) struct Reply {
    pub(crate) message: NewMessage,
    pub(super) usage: Usage,
    ending: Ending,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) enum Ending {
    #[default]
    Finished,
    /// It said that it would not answer.
    Refused,
    TokenLimit,
    Filtered,
}

impl Reply {
    pub(super) fn new(parts: Vec<Part>, usage: Usage, ending: Ending) -> Self {
        Self {
            message: NewMessage::new(Role::Assistant, parts),
            usage: Usage { requests: 1, ..usage },
            ending,
        }
    }

    pub(crate) fn calls(&self) -> impl Iterator<Item = &ToolCall> {
        self.message.parts.iter().filter_map(Part::as_tool_call)
    }

    /// As the provider counted them, or 0.
    pub(crate) fn input_tokens(&self) -> u64 {
        self.usage.input_tokens
    }

    /// Read and written for this reply: as the provider counted them, or else by estimate.
    pub(crate) fn tokens(&self, request: &Request<'_>, model: &ModelOptions) -> u64 {
        match self.usage.input_tokens.saturating_add(self.usage.output_tokens) {
            0 => ((request.len(model) + self.message.encoded_len()) / BYTES_PER_TOKEN) as u64,
            counted => counted,
        }
    }

    /// A reply that was stopped must not pass for a whole one, and its last call may be cut.
    pub(crate) fn require_finished(&self) -> Result<()> {
        if self.ending == Ending::Refused { Ok(()) } else { self.require_whole() }
    }

    /// For work whose result nobody reads as it comes, where a refusal is no result either.
    pub(crate) fn require_whole(&self) -> Result<()> {
        let why = match self.ending {
            Ending::Finished => return Ok(()),
            Ending::Refused => "it refused; try again, or use another model",
            Ending::TokenLimit => {
                "it reached its token limit; ask for less, or raise its `max_output_tokens` or its server's window"
            }
            Ending::Filtered => "the provider filtered its answer; try again, or use another model",
        };
        Err(Error::new(Reason::ModelRejected, format!("the model did not finish: {why}")))
    }
}

pub(super) fn part(kind: Kind, provenance: &Provenance) -> Part {
    Part { kind: Some(kind), provider_data: provenance.encode_to_vec() }
}

/// A call under an id of our own, since providers repeat theirs or give none.
pub(super) fn call(name: String, arguments: String, provenance: &Provenance) -> Part {
    part(Kind::ToolCall(ToolCall { call_id: new_id(), name, arguments }), provenance)
}
