//! How one model is reached and spoken to.

use std::{num::NonZero, time::Duration};

use afterword_kit::Secret;
use afterword_proto::v1::Usage;
use serde::Deserialize;
use url::Url;

use super::{BYTES_PER_TOKEN, Dialect, Provider};

#[derive(Clone, Debug)]
pub struct ModelOptions {
    pub provider: Provider,
    pub dialect: Dialect,
    /// The API's base, such as `http://127.0.0.1:8080/v1`.
    pub url: Url,
    /// The provider's name for the model.
    pub id: String,
    /// Sent to `url`, and nowhere else.
    pub key: Key,
    /// In tokens. Without it, the endpoint's word holds, or else the preset's.
    pub context_window: Option<NonZero<u32>>,
    pub served: Served,
    pub max_output_tokens: Option<NonZero<u32>>,
    pub review_mode: ReviewMode,
    /// Whether the model can be offered tools.
    pub tools: bool,
    /// Whether it is sent images.
    pub vision: bool,
    /// Passed on as it is, since each model has its own levels.
    pub reasoning_effort: Option<String>,
    /// For those of Anthropic's models that take tokens and no effort.
    pub thinking_budget: Option<NonZero<u32>>,
    pub send_reasoning: SendReasoning,
    pub prices: Option<Prices>,
    /// How often a request that failed in passing is sent again.
    pub retries: u32,
    /// The model that is asked when that has not helped.
    pub fallback: Option<String>,
    pub connect_timeout: Duration,
    /// How long a reply may go without growing.
    pub idle_timeout: Duration,
    /// Requests at once to `url`, for all the models there. The lowest that any of them sets holds.
    pub max_concurrent: Option<NonZero<u32>>,
}

#[derive(Clone, Debug)]
pub enum Key {
    NotNeeded,
    Given(Secret),
    /// With the reason. The model fails when it is used, and the others go on.
    Missing(String),
}

impl Key {
    pub fn secret(&self) -> Option<&Secret> {
        if let Self::Given(secret) = self { Some(secret) } else { None }
    }
}

/// What a model's endpoint has said of itself.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Served {
    pub(super) software: Option<Provider>,
    pub(super) window: Option<u32>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum ReviewMode {
    /// By tools if the model shows that it drives them, and otherwise structured.
    #[default]
    Auto,
    /// The model reads the conversation and calls the `memory` tool.
    Tools,
    /// The model answers small questions in JSON.
    Structured,
}

/// What becomes of a model's earlier reasoning. It is never sent another model's.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum SendReasoning {
    Never,
    /// In the form that it came in.
    AsReceived,
    /// As `reasoning_content` on every reply, even if empty.
    Always,
}

/// In US dollars for a million tokens.
#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Prices {
    pub input: f64,
    pub output: f64,
    /// Each is `input` unless it is given.
    pub cached_input: Option<f64>,
    pub cache_write: Option<f64>,
}

impl ModelOptions {
    /// In tokens.
    pub(crate) fn window(&self) -> u32 {
        let known = self.context_window.map(u32::from).or(self.served.window);
        known.unwrap_or_else(|| self.provider.preset().context_window)
    }

    /// About how much text the model's window holds.
    pub(crate) fn window_bytes(&self) -> usize {
        (self.window() as usize).saturating_mul(BYTES_PER_TOKEN)
    }

    /// A request longer than this leaves too little room for the reply.
    pub(crate) fn nearly_full_bytes(&self) -> usize {
        self.window_bytes() / 5 * 4
    }

    /// The program that answers, which a bare URL does not tell.
    pub(super) fn software(&self) -> Provider {
        self.served.software.unwrap_or(self.provider)
    }

    pub(super) fn takes_images_from_tools(&self) -> bool {
        matches!(
            (self.dialect, self.provider),
            (Dialect::Anthropic, _) | (Dialect::Responses, Provider::OpenAi)
        )
    }

    /// `path` starts at the base URL, whose query it keeps.
    pub(super) fn url_of(&self, path: &str) -> Url {
        let mut url = self.url.clone();
        url.set_path(&format!("{}/{path}", self.url.path().trim_end_matches('/')));
        url
    }

    /// What marks the parts that this model made. What it says in one of OpenAI's dialects means nothing in the other.
    pub(super) fn source(&self) -> String {
        let dialect = if self.dialect == Dialect::Responses { "+responses" } else { "" };
        format!("{}{dialect}/{}", self.provider.preset().name, self.id)
    }
}

impl Prices {
    pub(super) fn cost(&self, usage: &Usage) -> f64 {
        let fresh = usage
            .input_tokens
            .saturating_sub(usage.cached_input_tokens)
            .saturating_sub(usage.cache_write_tokens);
        let items = [
            (fresh, self.input),
            (usage.cached_input_tokens, self.cached_input.unwrap_or(self.input)),
            (usage.cache_write_tokens, self.cache_write.unwrap_or(self.input)),
            (usage.output_tokens, self.output),
        ];
        items.into_iter().map(|(tokens, price)| tokens as f64 * price).sum::<f64>() / 1e6
    }
}
