//! How one model is reached and spoken to.

use std::{num::NonZero, time::Duration};

use afterword_kit::Secret;
use afterword_proto::v1::Usage;
use serde::Deserialize;
use url::Url;

use super::{BYTES_PER_TOKEN, Provider};

#[derive(Clone, Debug)]
pub struct ModelOptions {
    pub provider: Provider,
    /// The API's base, such as `http://127.0.0.1:8080/v1`.
    pub url: Url,
    /// The provider's name for the model.
    pub id: String,
    /// Sent to `url`, and nowhere else.
    pub key: Option<Secret>,
    /// In tokens.
    pub context_window: u32,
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

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum ReviewMode {
    /// The model reads the conversation and calls the `memory` tool.
    #[default]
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
    /// About how much text the model's window holds.
    pub(crate) fn window_bytes(&self) -> usize {
        (self.context_window as usize).saturating_mul(BYTES_PER_TOKEN)
    }

    /// A request longer than this leaves too little room for the reply.
    pub(crate) fn nearly_full_bytes(&self) -> usize {
        self.window_bytes() / 5 * 4
    }

    /// What marks the parts that this model made.
    pub(super) fn source(&self) -> String {
        format!("{}/{}", self.provider.preset().name, self.id)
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
