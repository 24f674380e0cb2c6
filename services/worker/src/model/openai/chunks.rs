//! Builds a reply from a stream's events, allowing for the ways in which servers differ. Pure.

use afterword_kit::new_id;
use afterword_proto::{
    internal::v1::{NewMessage, attempt_response::Item},
    v1::{Part, Role, ToolCall, Usage, part::Kind},
};
use serde::{Deserialize, de::IgnoredAny};
use serde_json::{Value, value::RawValue};

use crate::model::{Failure, Reply};

const MAX_REPLY_BYTES: usize = 8 << 20;
const MAX_CALLS: usize = 128;

#[derive(Deserialize)]
struct Chunk {
    choices: Option<Vec<Choice>>,
    usage: Option<ChunkUsage>,
    error: Option<Value>,
}

#[derive(Deserialize)]
struct Choice {
    delta: Option<Delta>,
    finish_reason: Option<String>,
}

#[derive(Default, Deserialize)]
struct Delta {
    content: Option<String>,
    refusal: Option<String>,
    reasoning_content: Option<String>,
    reasoning: Option<String>,
    tool_calls: Option<Vec<CallDelta>>,
}

#[derive(Deserialize)]
struct CallDelta {
    index: Option<u64>,
    id: Option<String>,
    function: Option<FunctionDelta>,
}

#[derive(Default, Deserialize)]
struct FunctionDelta {
    name: Option<String>,
    /// A piece of JSON in a string or, from some gateways, the object itself.
    arguments: Option<Box<RawValue>>,
}

#[derive(Deserialize)]
struct ChunkUsage {
    prompt_tokens: Option<u64>,
    completion_tokens: Option<u64>,
    prompt_tokens_details: Option<PromptDetails>,
}

#[derive(Deserialize)]
struct PromptDetails {
    cached_tokens: Option<u64>,
}

#[derive(Default)]
pub(super) struct Assembler {
    text: String,
    reasoning: String,
    /// Each with the index that the server gave it.
    calls: Vec<(Option<u64>, ToolCall)>,
    bytes: usize,
    usage: Usage,
    finish_reason: Option<String>,
    refused: bool,
    done: bool,
}

impl Assembler {
    /// The server has said that nothing follows.
    pub(super) fn is_done(&self) -> bool {
        self.done
    }

    /// There is evidence that the reply is whole. The mere end of the body is none.
    pub(super) fn is_complete(&self) -> bool {
        self.done || self.finish_reason.is_some()
    }

    /// Takes one event's data, and returns its text as deltas.
    pub(super) fn push(&mut self, data: &str) -> Result<Vec<Item>, Failure> {
        self.done |= data.trim() == "[DONE]";
        if self.done || data.trim().is_empty() {
            return Ok(Vec::new());
        }
        let chunk: Chunk = serde_json::from_str(data).map_err(|error| {
            Failure::malformed(format!("its stream is not chat completion chunks: {error}"))
        })?;
        if let Some(error) = chunk.error {
            let status = error["code"].as_u64().and_then(|code| code.try_into().ok());
            return Err(Failure::from_response(status.unwrap_or(500), None, data));
        }
        // Some servers repeat a running total, so it is replaced and never summed.
        if let Some(usage) = chunk.usage {
            self.usage.input_tokens = usage.prompt_tokens.unwrap_or_default();
            self.usage.output_tokens = usage.completion_tokens.unwrap_or_default();
            self.usage.cached_input_tokens =
                usage.prompt_tokens_details.and_then(|d| d.cached_tokens).unwrap_or_default();
        }
        let Some(choice) = chunk.choices.into_iter().flatten().next() else {
            return Ok(Vec::new());
        };
        if let Some(reason) = present(choice.finish_reason) {
            self.finish_reason = Some(reason);
        }
        self.push_delta(choice.delta.unwrap_or_default())
    }

    fn push_delta(&mut self, delta: Delta) -> Result<Vec<Item>, Failure> {
        let mut items = Vec::new();
        if let Some(text) = present(delta.reasoning_content).or(present(delta.reasoning)) {
            self.count(text.len())?;
            self.reasoning.push_str(&text);
            items.push(Item::ReasoningDelta(text));
        }
        let refusal = present(delta.refusal);
        self.refused |= refusal.is_some();
        if let Some(text) = present(delta.content).or(refusal) {
            self.count(text.len())?;
            self.text.push_str(&text);
            items.push(Item::TextDelta(text));
        }
        for call in delta.tool_calls.into_iter().flatten() {
            self.push_call(call)?;
        }
        Ok(items)
    }

    fn push_call(&mut self, delta: CallDelta) -> Result<(), Failure> {
        let function = delta.function.unwrap_or_default();
        let (id, name) = (present(delta.id), present(function.name));
        let arguments = function.arguments.map_or_else(String::new, |raw| {
            serde_json::from_str(raw.get()).unwrap_or_else(|_| raw.get().to_owned())
        });
        self.count(
            [&id, &name].into_iter().flatten().map(String::len).sum::<usize>() + arguments.len(),
        )?;

        // Indexes cannot be trusted to differ. A new id, or a name after whole arguments, is a new call.
        let continues = |call: &ToolCall| {
            let new_id =
                id.as_ref().is_some_and(|id| !call.call_id.is_empty() && *id != call.call_id);
            let is_whole = || serde_json::from_str::<IgnoredAny>(&call.arguments).is_ok();
            // Some servers repeat the id and the name on every piece, even an empty last one.
            let is_echo = id.is_some() && arguments.is_empty();
            !(new_id || (name.is_some() && !is_echo && is_whole()))
        };
        let latest = self
            .calls
            .iter()
            .rposition(|(index, _)| delta.index.is_none() || *index == delta.index);
        let position = match latest.filter(|&latest| continues(&self.calls[latest].1)) {
            Some(position) => position,
            None if self.calls.len() == MAX_CALLS => {
                return Err(Failure::malformed(format!("it made over {MAX_CALLS} calls at once")));
            }
            None => {
                self.calls.push((delta.index, ToolCall::default()));
                self.calls.len() - 1
            }
        };
        let call = &mut self.calls[position].1;
        call.arguments.push_str(&arguments);
        if let Some(id) = id {
            call.call_id = id;
        }
        if let Some(name) = name {
            call.name = name;
        }
        Ok(())
    }

    fn count(&mut self, bytes: usize) -> Result<(), Failure> {
        self.bytes += bytes;
        if self.bytes > MAX_REPLY_BYTES {
            return Err(Failure::malformed(format!(
                "its reply went on past {MAX_REPLY_BYTES} bytes"
            )));
        }
        Ok(())
    }

    pub(super) fn finish(self) -> Result<Reply, Failure> {
        if !self.is_complete() {
            return Err(Failure::cut("the stream ended without a finish reason"));
        }
        let mut parts: Vec<Part> = Vec::new();
        parts.extend(present(Some(self.reasoning)).map(|text| Kind::Reasoning(text).into()));
        parts.extend(present(Some(self.text)).map(Part::text));
        for (_, mut call) in self.calls.into_iter().filter(|(_, call)| !call.name.is_empty()) {
            let mut earlier = parts.iter().filter_map(Part::as_tool_call);
            if call.call_id.trim().is_empty() || earlier.any(|other| other.call_id == call.call_id)
            {
                call.call_id = new_id();
            }
            parts.push(Kind::ToolCall(call).into());
        }
        let stopped_early = match self.finish_reason.as_deref() {
            Some("length") => Some("it reached its token limit"),
            Some("content_filter") => Some("the provider filtered its answer"),
            _ => None,
        };
        Ok(Reply {
            message: NewMessage::new(Role::Assistant, parts),
            usage: Usage { requests: 1, ..self.usage },
            stopped_early,
            refused: self.refused,
        })
    }
}

fn present(text: Option<String>) -> Option<String> {
    text.filter(|text| !text.is_empty())
}

#[cfg(test)]
mod tests;
