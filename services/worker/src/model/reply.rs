//! A model's answer to one request, in no provider's dialect.

use afterword_kit::{Error, Reason, Result, new_id, text::preview};
use afterword_proto::{
    internal::v1::{NewMessage, Provenance},
    v1::{Part, Role, ToolCall, Usage, part::Kind},
};
use prost::Message;

use super::{BYTES_PER_TOKEN, ModelOptions, Request, failure::Ending};
use crate::thinking;

#[derive(Debug, PartialEq)]
pub(crate) struct Reply {
    pub(crate) message: NewMessage,
    pub(super) usage: Usage,
    ending: Ending,
}

impl Reply {
    pub(super) fn new(mut parts: Vec<Part>, usage: Usage, ending: Ending) -> Self {
        let was_cut =
            ending != Ending::Finished || parts.iter().any(|part| part.as_tool_call().is_some());
        separate_thinking(&mut parts, was_cut);
        Self {
            message: NewMessage::new(Role::Assistant, parts),
            usage: Usage { requests: 1, ..usage },
            ending,
        }
    }

    pub(crate) fn calls(&self) -> impl Iterator<Item = &ToolCall> {
        self.message.parts.iter().filter_map(Part::as_tool_call)
    }

    /// Whether it reached its token limit, having spent tokens on reasoning.
    pub(super) fn thought_too_long(&self) -> bool {
        let is_reasoning = |part: &Part| matches!(part.kind, Some(Kind::Reasoning(_)));
        let parts = &self.message.parts;
        // Some providers neither show nor count it.
        let thought =
            self.usage.reasoning_tokens > 0 || parts.is_empty() || parts.iter().any(is_reasoning);
        self.ending == Ending::TokenLimit && thought
    }

    /// Whether it is an answer that ends at its token limit.
    pub(crate) fn is_at_limit(&self) -> bool {
        self.ending == Ending::TokenLimit && self.calls().next().is_none()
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
        const ADVICE: &str = "try again, or use another model";
        let why = match &self.ending {
            Ending::Finished => return Ok(()),
            Ending::Refused => format!("it refused; {ADVICE}"),
            Ending::TokenLimit => "it reached its token limit; ask for less, or raise its `max_output_tokens` or its server's window".into(),
            Ending::Filtered(cause) => format!("the provider filtered its answer ({}); {ADVICE}", preview(cause, 100)),
            Ending::Stopped(cause) => format!("the provider stopped it ({}); {ADVICE}", preview(cause, 100)),
        };
        Err(Error::new(Reason::ModelRejected, format!("the model did not finish: {why}")))
    }
}

/// Makes a part of its own of the thinking that the first text begins with. It has no provenance, so it never goes back.
fn separate_thinking(parts: &mut Vec<Part>, was_cut: bool) {
    let first = parts.iter_mut().enumerate().find_map(|(place, part)| match &mut part.kind {
        Some(Kind::Text(text)) => Some((place, text)),
        _ => None,
    });
    let Some((place, text)) = first else { return };
    let Some((thought, answer)) = thinking::split(text, was_cut) else { return };
    *text = answer.to_owned();
    if text.is_empty() {
        parts.remove(place);
    }
    if !thought.trim().is_empty() {
        parts.insert(place, Kind::Reasoning(thought).into());
    }
}

pub(super) fn part(kind: Kind, provenance: &Provenance) -> Part {
    Part { kind: Some(kind), provider_data: provenance.encode_to_vec() }
}

/// A call under an id of our own, since providers repeat theirs or give none.
pub(super) fn call(name: String, arguments: String, provenance: &Provenance) -> Part {
    part(Kind::ToolCall(ToolCall { call_id: new_id(), name, arguments }), provenance)
}
