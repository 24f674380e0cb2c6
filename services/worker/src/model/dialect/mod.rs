//! The three APIs that models speak. Each has a pure `encode`, for which the same request always gives the
//! same bytes, and an [`Assembler`] for its events. What they have in common is here.

mod anthropic;
mod chat;
mod responses;
pub(super) mod sampling;

use std::borrow::Cow;

use afterword_kit::Secret;
use bytes::Bytes;
use reqwest::{RequestBuilder, header::HeaderValue};
use serde::{Serialize, Serializer, ser::SerializeMap};
use serde_json::{Map, Value};

use super::{
    ModelOptions,
    fit::{Fitted, Piece},
    stream::Assembler,
};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Dialect {
    /// OpenAI's chat completions.
    Chat,
    /// OpenAI's Responses API.
    Responses,
    /// Anthropic's Messages API.
    Anthropic,
}

/// A request in its model's dialect, and what will read the reply to it.
pub(super) struct Encoded {
    pub(super) body: Bytes,
    pub(super) assembler: Box<dyn Assembler>,
}

impl Dialect {
    pub(super) fn name(self) -> &'static str {
        match self {
            Self::Chat => "chat",
            Self::Responses => "responses",
            Self::Anthropic => "messages",
        }
    }

    /// Under the model's base URL.
    pub(super) fn path(self) -> &'static str {
        match self {
            Self::Chat => "chat/completions",
            Self::Responses => "responses",
            Self::Anthropic => "messages",
        }
    }

    pub(super) fn encode(
        self,
        model: &ModelOptions,
        request: &Fitted<'_>,
    ) -> serde_json::Result<Encoded> {
        match self {
            Self::Chat => chat::encode(model, request),
            Self::Responses => responses::encode(model, request),
            Self::Anthropic => anthropic::encode(model, request),
        }
    }

    /// Adds the headers that every call needs.
    pub(super) fn introduce(self, call: RequestBuilder, key: Option<&Secret>) -> RequestBuilder {
        if self != Self::Anthropic {
            return key.into_iter().fold(call, |call, key| call.bearer_auth(key.expose()));
        }
        let call = call.header("anthropic-version", anthropic::VERSION);
        let Some(Ok(mut key)) = key.map(|key| HeaderValue::from_str(key.expose())) else {
            return call;
        };
        key.set_sensitive(true);
        call.header("x-api-key", key)
    }
}

/// A request's fields other than its tools and its conversation.
struct Body(Map<String, Value>);

impl Body {
    fn new(model: &ModelOptions) -> Self {
        let mut body = Self(Map::new());
        body.set("model", &*model.id);
        body.set("stream", true);
        body
    }

    fn set(&mut self, name: &str, value: impl Into<Value>) {
        self.0.insert(name.to_owned(), value.into());
    }

    /// The conversation comes last, so that its next request begins with the bytes of this one.
    fn finish(
        self,
        tools: &[impl Serialize],
        name: &str,
        conversation: &[impl Serialize],
    ) -> serde_json::Result<Bytes> {
        let mut serializer = serde_json::Serializer::new(Vec::new());
        let mut object = serializer.serialize_map(None)?;
        self.0.iter().try_for_each(|(name, value)| object.serialize_entry(name, value))?;
        if !tools.is_empty() {
            object.serialize_entry("tools", tools)?;
        }
        object.serialize_entry(name, conversation)?;
        object.end()?;
        Ok(serializer.into_inner().into())
    }
}

/// A prompt or a result, in both of OpenAI's dialects.
#[derive(Serialize)]
#[serde(untagged)]
enum Content<'a> {
    /// Which is all that some servers take.
    Plain(Cow<'a, str>),
    Parts(Vec<Value>),
}

impl<'a> Content<'a> {
    /// `image` is given a `data:` URL.
    fn new(pieces: &'a [Piece<'_>], text: fn(&str) -> Value, image: fn(String) -> Value) -> Self {
        let part = |piece: &Piece<'_>| match piece {
            Piece::Text(words) => text(words),
            Piece::Image { media_type, base64 } => {
                image(format!("data:{media_type};base64,{base64}"))
            }
        };
        match pieces.iter().map(Piece::as_text).collect::<Option<Vec<_>>>() {
            Some(texts) => Self::Plain(joined(&texts, "\n\n").unwrap_or_default()),
            None => Self::Parts(pieces.iter().map(part).collect()),
        }
    }
}

fn joined<'a>(texts: &[&'a str], separator: &str) -> Option<Cow<'a, str>> {
    match texts {
        [] => None,
        [text] => Some(Cow::Borrowed(text)),
        texts => Some(texts.join(separator).into()),
    }
}

#[cfg(test)]
mod tests;
