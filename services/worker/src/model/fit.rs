//! Makes of a request what one model can take, whichever models and imports its history came from. Pure.
//!
//! Each message is fitted by what comes before it, so a longer history still begins with the same bytes.

use std::{borrow::Cow, collections::HashSet};

use afterword_kit::{blob, json::mended, text::abridge};
use afterword_proto::{internal::v1::Provenance, v1::Sampling};
use prost::Message as _;
use serde_json::{Map, Value};

use super::{Definition, Dialect, ModelOptions, Provider, Request, SendReasoning};
use crate::{
    conversation,
    conversation::{Content, Entry, Step},
    tool_name::safe_name,
};

/// Room for a short answer in JSON, and a stop for a small model that has begun to repeat itself.
const ANSWER_TOKENS: u32 = 256;
/// The same for a model that thinks first, if half of its window is no less.
const THOUGHTFUL_ANSWER_TOKENS: u32 = 16_384;

pub(super) struct Fitted<'a> {
    pub(super) system: &'a str,
    pub(super) messages: Vec<Message<'a>>,
    pub(super) tools: &'a [&'a Definition],
    pub(super) schema: Option<&'a str>,
    pub(super) sampling: Option<&'a Sampling>,
    pub(super) output_limit: Option<u32>,
    pub(super) effort: Option<&'a str>,
    /// OpenAI shows reasoning only when asked, and only to some accounts.
    pub(super) asks_for_summary: bool,
    pub(super) is_one_off: bool,
}

pub(super) enum Message<'a> {
    User(Vec<Piece<'a>>),
    Assistant(Vec<Block<'a>>),
}

#[derive(Clone)]
pub(super) enum Piece<'a> {
    /// Never blank.
    Text(Cow<'a, str>),
    Image {
        media_type: String,
        base64: String,
    },
}

impl Piece<'_> {
    pub(super) fn as_text(&self) -> Option<&str> {
        if let Self::Text(text) = self { Some(text) } else { None }
    }

    pub(super) fn is_image(&self) -> bool {
        matches!(self, Self::Image { .. })
    }
}

pub(super) enum Block<'a> {
    /// With what this model attached to it, or nothing.
    Text {
        text: Cow<'a, str>,
        opaque: String,
    },
    /// This model's own.
    Reasoning(&'a str, Provenance),
    Call(Call<'a>),
}

pub(super) struct Call<'a> {
    pub(super) id: String,
    pub(super) name: Cow<'a, str>,
    /// A JSON object.
    pub(super) arguments: Cow<'a, str>,
    /// What this model attached to it, or nothing.
    pub(super) opaque: String,
    pub(super) result: Vec<Piece<'a>>,
    pub(super) failed: bool,
}

/// What a provider has refused, and a request goes without.
#[derive(Clone, Copy, Default)]
pub(super) struct Omissions {
    pub(super) earlier_images: bool,
    pub(super) all_images: bool,
    pub(super) reasoning: bool,
    pub(super) outside_tools: bool,
    /// The model has spent that on thinking.
    pub(super) short_limit: bool,
}

/// `attached` has a piece for each of the request's attachments, in order.
pub(super) fn fit<'a>(
    request: &'a Request<'a>,
    model: &'a ModelOptions,
    omit: Omissions,
    attached: Vec<Piece<'a>>,
) -> Fitted<'a> {
    let mut fitter = Fitter {
        model,
        source: model.source(),
        with_reasoning: !omit.reasoning && model.send_reasoning != SendReasoning::Never,
        attached: attached.into_iter(),
        call_ids: HashSet::new(),
    };
    let tools = match (model.tools, omit.outside_tools) {
        (false, _) => &[],
        (true, true) => request.built_in_tools(),
        (true, false) => &request.tools[..],
    };
    let mut messages = Vec::new();
    for entry in &request.entries {
        match entry {
            Entry::Prompt(content) => {
                messages.push(Message::User(fitter.pieces(content, usize::MAX)))
            }
            Entry::Reply(blocks) if tools.is_empty() => {
                messages.extend(as_prose(fitter.blocks(blocks)))
            }
            Entry::Reply(blocks) => messages.push(Message::Assistant(fitter.blocks(blocks))),
        }
    }
    // A small question needs no thought, and Ollama's models think unless they are told not to.
    let is_told_not_to = request.schema.is_some() && model.software() == Provider::Ollama;
    let asked =
        request.sampling.map(|asked| &*asked.reasoning_effort).filter(|effort| !effort.is_empty());
    let effort = asked.or(model.reasoning_effort.as_deref()).or(is_told_not_to.then_some("none"));
    let answer_limit = match omit.short_limit {
        true => THOUGHTFUL_ANSWER_TOKENS.min(model.window() / 2).max(ANSWER_TOKENS),
        false => ANSWER_TOKENS,
    };
    let is_short = request.schema.is_some() && model.reasoning_effort.is_none();
    let limits = [
        model.max_output_tokens.map(u32::from),
        request.sampling.and_then(|asked| asked.max_output_tokens),
    ];
    Fitted {
        sampling: request.sampling,
        output_limit: limits.into_iter().flatten().min().or(is_short.then_some(answer_limit)),
        effort,
        asks_for_summary: model.dialect == Dialect::Responses
            && effort.is_some_and(|effort| effort != "none")
            && !omit.reasoning,
        system: request.system,
        messages,
        tools,
        schema: request.schema,
        is_one_off: request.is_one_off,
    }
}

impl Fitted<'_> {
    /// Whether the limit on its reply is one that nobody configured.
    pub(super) fn has_short_limit(&self, model: &ModelOptions) -> bool {
        self.output_limit.is_some() && model.max_output_tokens.is_none()
    }

    pub(super) fn has_reasoning(&self) -> bool {
        let is_reasoning = |block: &Block<'_>| matches!(block, Block::Reasoning(..));
        self.asks_for_summary || self.messages.iter().any(|message| matches!(message, Message::Assistant(blocks) if blocks.iter().any(is_reasoning)))
    }
}

pub(super) fn calls<'b, 'a>(blocks: &'b [Block<'a>]) -> impl Iterator<Item = &'b Call<'a>> {
    blocks.iter().filter_map(|block| if let Block::Call(call) = block { Some(call) } else { None })
}

/// Both ends of a long text, and word that it was cut.
pub(super) fn abridged(text: &str, room: usize) -> Cow<'_, str> {
    match abridge(text, room) {
        Cow::Owned(ends) => {
            format!("{ends}\n[The middle is left out. The whole has {} bytes.]", text.len()).into()
        }
        whole => whole,
    }
}

struct Fitter<'m, 'a> {
    model: &'m ModelOptions,
    source: String,
    with_reasoning: bool,
    attached: std::vec::IntoIter<Piece<'a>>,
    call_ids: HashSet<String>,
}

impl<'a> Fitter<'_, 'a> {
    fn pieces(&mut self, content: &'a Content<'a>, room: usize) -> Vec<Piece<'a>> {
        let text = (!content.text.is_empty()).then(|| Piece::Text(abridged(&content.text, room)));
        text.into_iter().chain(self.attached.by_ref().take(content.attachments.len())).collect()
    }

    fn blocks(&mut self, blocks: &'a [conversation::Block<'a>]) -> Vec<Block<'a>> {
        let mut fitted = Vec::new();
        for block in blocks {
            let block = match block {
                conversation::Block::Text { text, provider_data } => Some(Block::Text {
                    text: Cow::Borrowed(text),
                    opaque: self.own(provider_data).unwrap_or_default().opaque,
                }),
                conversation::Block::Reasoning { text, provider_data } => self
                    .own(provider_data)
                    .filter(|_| self.with_reasoning)
                    .map(|own| Block::Reasoning(text, own)),
                conversation::Block::Step(step) => Some(Block::Call(self.call(step, &fitted))),
            };
            fitted.extend(block);
        }
        fitted
    }

    fn call(&mut self, step: &'a Step<'a>, earlier: &[Block<'a>]) -> Call<'a> {
        let own = self.own(step.provider_data).unwrap_or_default();
        // Servers parse old calls' arguments for their templates, so one cut call would fail every later request.
        let arguments = mended(&step.call.arguments);
        let is_object = serde_json::from_str::<Map<String, Value>>(&arguments).is_ok();
        Call {
            id: self.call_id(&step.call.call_id, own.call_id, earlier),
            name: safe_name(&step.call.name),
            arguments: if is_object { arguments } else { "{}".into() },
            opaque: own.opaque,
            result: self.pieces(&step.result, step.result_room(self.model.window_bytes())),
            failed: step.failed,
        }
    }

    /// A model gets its own ids back, as some need even if they repeat. Any other must be unique and well formed.
    fn call_id(&mut self, ours: &str, theirs: String, earlier: &[Block<'a>]) -> String {
        let provider = self.model.provider;
        let is_usable = |id: &str| provider.accepts_call_id(id) && !self.call_ids.contains(id);
        let goes_back = match provider {
            Provider::Anthropic | Provider::Mistral => is_usable(&theirs),
            // There a result finds its call by the id alone, wherever in the request that is.
            _ if self.model.dialect == Dialect::Responses => is_usable(&theirs),
            _ => !theirs.trim().is_empty() && calls(earlier).all(|call| call.id != theirs),
        };
        let derived = (self.call_ids.len()..)
            .map(|salt| blob::id(format!("{salt} {ours}").as_bytes())[..9].to_owned());
        let id = if goes_back {
            theirs
        } else {
            [ours.to_owned()]
                .into_iter()
                .chain(derived)
                .find(|id| is_usable(id))
                .unwrap_or_default()
        };
        self.call_ids.insert(id.clone());
        id
    }

    fn own(&self, provider_data: &[u8]) -> Option<Provenance> {
        Provenance::decode(provider_data).ok().filter(|provenance| provenance.source == self.source)
    }
}

/// A request without tools may not be able to hold calls either, so they are told as text.
fn as_prose(blocks: Vec<Block<'_>>) -> impl Iterator<Item = Message<'_>> {
    let mut results = Vec::new();
    let told = blocks.into_iter().map(|block| match block {
        Block::Call(Call { name, arguments, result, .. }) => {
            results.push(Piece::Text(
                format!("[The tool {name} answered as follows. These are not the user's words.]")
                    .into(),
            ));
            results.extend(result);
            let text = format!("[Called the tool {name} with {arguments}]").into();
            Block::Text { text, opaque: String::new() }
        }
        other => other,
    });
    let told = Message::Assistant(told.collect());
    [told].into_iter().chain((!results.is_empty()).then_some(Message::User(results)))
}
