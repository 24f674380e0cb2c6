//! Turns the model settings into what a worker needs. A key goes only to the URL that it was paired with.

use std::{collections::BTreeMap, num::NonZero, time::Duration};

use afterword_kit::Secret;
use afterword_worker::{
    Catalog, Dialect, Key, ModelOptions, Prices, Provider, ReviewMode, SendReasoning, Served,
};
use anyhow::{Context, Result, anyhow, bail, ensure};
use serde::Deserialize;
use url::Url;

use super::{Role, Settings, Timeout};
use crate::inputs;

const DEFAULT_RETRIES: u32 = 3;
const DEFAULT_CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
/// A local model on a CPU can read a prompt for minutes before it says anything.
const DEFAULT_IDLE_TIMEOUT: Duration = Duration::from_secs(600);
const MIN_THINKING_BUDGET: u32 = 1024;

/// A `[models.NAME]` table.
#[derive(Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct Entry {
    provider: Option<Provider>,
    api: Option<Api>,
    url: Option<Url>,
    id: Option<String>,
    key: Option<Secret>,
    key_env: Option<String>,
    context_window: Option<NonZero<u32>>,
    max_output_tokens: Option<NonZero<u32>>,
    review_mode: Option<ReviewMode>,
    tools: Option<bool>,
    vision: Option<bool>,
    reasoning_effort: Option<String>,
    thinking_budget: Option<NonZero<u32>>,
    send_reasoning: Option<SendReasoning>,
    prices: Option<Prices>,
    retries: Option<u32>,
    fallback: Option<String>,
    connect_timeout_secs: Option<Timeout>,
    idle_timeout_secs: Option<Timeout>,
    max_concurrent: Option<NonZero<u32>>,
}

/// Which of OpenAI's two APIs a model is spoken to in.
#[derive(Clone, Copy, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(super) enum Api {
    Chat,
    Responses,
}

/// The `[moa]` table.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct Moa {
    #[serde(deserialize_with = "super::list")]
    pub(super) references: Vec<String>,
    pub(super) aggregator: Option<String>,
}

/// Whose model it is. The provider's usual variable is the server's, so a profile has to name its key.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Holder {
    Server,
    Profile,
}

impl Settings {
    pub fn names_a_model(&self) -> bool {
        let has_own = self.profiles.values().any(|profile| !profile.models.is_empty());
        self.model.is_some() || !self.models.is_empty() || has_own || !self.runs(Role::Worker)
    }

    /// Adds a model that only takes requests, and leaves the default as it is. Nothing is then reviewed unasked.
    pub fn with_listener(mut self, name: &str, url: Url) -> Self {
        self.model = self.model.or_else(|| only(&self.models));
        self.review_model = self.review_model.or_else(|| self.model.clone());
        let entry = Entry {
            url: Some(url),
            context_window: NonZero::new(128_000),
            retries: Some(0),
            ..Entry::default()
        };
        self.models.insert(name.to_owned(), entry);
        self.learning.review_after_quiet = Duration::ZERO;
        self
    }

    /// The models that are not one profile's own.
    pub fn catalog(&self) -> Result<Catalog> {
        ensure!(
            self.model_key.is_none() || self.model_url.is_some(),
            "`model_key` goes only to `model_url`, which is not set; set that, or put the key in the provider's variable or as `key` in the model's table"
        );
        let mut entries = self.models.clone();
        let given = Entry { provider: self.provider, ..Entry::default() };
        match (&self.model, &self.model_url) {
            (Some(name), Some(_)) if entries.contains_key(name) => bail!(
                "model `{name}` has both a [models.{name}] table and --model-url (`model_url`); give the URL as `url` in the table, or choose another name with --model"
            ),
            (Some(name), Some(url)) => {
                entries.insert(
                    name.clone(),
                    Entry { url: Some(url.clone()), key: self.model_key.clone(), ..given },
                );
            }
            (None, Some(_)) => bail!("--model-url needs the model's name too; add --model NAME"),
            (Some(name), None) if !entries.contains_key(name) => {
                let provider = self.provider.or(Some(provider_by_name(name)));
                entries.insert(name.clone(), Entry { provider, ..given });
            }
            (_, None) => ensure!(
                self.provider.is_none(),
                "--provider goes with a --model that has no table; set `provider` in the model's table"
            ),
        }
        let default = self.model.clone().or_else(|| only(&entries));
        if let Some(entry) = default.as_ref().and_then(|name| entries.get_mut(name)) {
            entry.api = self.model_api.or(entry.api);
            entry.review_mode = self.review_mode.or(entry.review_mode);
            entry.context_window = self.context_window.or(entry.context_window);
            entry.max_concurrent = self.max_concurrent.or(entry.max_concurrent);
        }
        checked(Catalog {
            models: resolve(&entries, Holder::Server)?,
            default,
            review: self.review_model.clone(),
            moa_references: self.moa.references.clone(),
            moa_aggregator: self.moa.aggregator.clone(),
        })
    }
}

pub(super) fn only(entries: &BTreeMap<String, Entry>) -> Option<String> {
    entries.keys().next().filter(|_| entries.len() == 1).cloned()
}

pub(super) fn resolve(
    entries: &BTreeMap<String, Entry>,
    holder: Holder,
) -> Result<BTreeMap<String, ModelOptions>> {
    let resolve = |(name, entry): (&String, &Entry)| {
        let options =
            entry.clone().resolve(name, holder).map_err(|why| anyhow!("model `{name}`: {why}"))?;
        Ok((name.clone(), options))
    };
    entries.iter().map(resolve).collect()
}

/// Refuses a catalog that names a model which it does not have.
pub(super) fn checked(catalog: Catalog) -> Result<Catalog> {
    let Catalog { models, default, review, moa_references, moa_aggregator } = &catalog;
    let named = [
        ("model", Vec::from_iter(default)),
        ("review_model", Vec::from_iter(review)),
        ("moa", moa_references.iter().chain(moa_aggregator).collect()),
        ("fallback", models.values().filter_map(|model| model.fallback.as_ref()).collect()),
    ];
    for (setting, names) in named {
        if let Some(name) = names.into_iter().find(|name| !models.contains_key(*name)) {
            bail!("`{setting}` names `{name}`, which is no model; add [models.{name}]");
        }
    }
    Ok(catalog)
}

impl Entry {
    fn resolve(self, name: &str, holder: Holder) -> Result<ModelOptions> {
        let provider =
            self.provider.or_else(|| provider_at(self.url.as_ref()?)).unwrap_or_default();
        let preset = provider.preset();
        let url = match &self.url {
            Some(url) => url.clone(),
            None => preset.url.context("it has no `url`; give that, or a `provider`")?.parse()?,
        };
        ensure!(
            matches!(url.scheme(), "http" | "https"),
            "its URL must begin with http:// or https://, as in http://127.0.0.1:8080/v1"
        );
        let (dialect, key) = (self.dialect(provider, &url)?, self.key(&url, holder)?);
        let review_mode = self.review_mode.unwrap_or_default();
        let tools = self.tools.unwrap_or(review_mode != ReviewMode::Structured);
        ensure!(
            tools || review_mode != ReviewMode::Tools,
            "without tools it cannot review in `tools` mode; leave `review_mode` out"
        );
        ensure!(
            self.fallback.as_deref() != Some(name),
            "it is its own `fallback`; name another model"
        );
        self.check_reasoning(provider)?;
        if let Some(Prices { input, output, cached_input, cache_write }) = self.prices {
            let mut all = [input, output].into_iter().chain(cached_input).chain(cache_write);
            ensure!(
                all.all(|price| (0.0..=1e6).contains(&price)),
                "its `prices` must be from 0 to a million dollars"
            );
        }
        let usual_sending = match provider {
            _ if dialect == Dialect::Responses => SendReasoning::AsReceived,
            Provider::DeepSeek => SendReasoning::Always,
            Provider::OpenAi | Provider::Mistral | Provider::Gemini => SendReasoning::Never,
            _ => SendReasoning::AsReceived,
        };
        Ok(ModelOptions {
            provider,
            dialect,
            url,
            id: self.id.unwrap_or_else(|| name.to_owned()),
            key,
            context_window: self.context_window,
            served: Served::default(),
            max_output_tokens: self.max_output_tokens,
            review_mode,
            tools,
            vision: self.vision.unwrap_or(preset.vision),
            reasoning_effort: self.reasoning_effort,
            thinking_budget: self.thinking_budget,
            send_reasoning: self.send_reasoning.unwrap_or(usual_sending),
            prices: self.prices,
            retries: self.retries.unwrap_or(DEFAULT_RETRIES),
            fallback: self.fallback,
            connect_timeout: self
                .connect_timeout_secs
                .map_or(DEFAULT_CONNECT_TIMEOUT, |timeout| timeout.0),
            idle_timeout: self.idle_timeout_secs.map_or(DEFAULT_IDLE_TIMEOUT, |timeout| timeout.0),
            max_concurrent: self.max_concurrent,
        })
    }

    fn dialect(&self, provider: Provider, url: &Url) -> Result<Dialect> {
        Ok(match (provider, self.api) {
            (Provider::Anthropic, None) => Dialect::Anthropic,
            (Provider::Anthropic, Some(_)) => {
                bail!(
                    "the provider `anthropic` has an API of its own; leave out `api` and --model-api"
                )
            }
            (_, Some(Api::Responses)) => Dialect::Responses,
            // OpenAI's current models take tools in no other.
            (_, None) if provider_at(url) == Some(Provider::OpenAi) => Dialect::Responses,
            (_, Some(Api::Chat) | None) => Dialect::Chat,
        })
    }

    /// A provider's usual variable is read only for that provider's own host, whatever `provider` says.
    fn key(&self, url: &Url, holder: Holder) -> Result<Key> {
        let usual = provider_at(url).and_then(|provider| provider.preset().key_variable);
        Ok(match (&self.key, &self.key_env, usual) {
            (Some(_), Some(_), _) => bail!("it has both `key` and `key_env`; keep one"),
            (Some(key), None, _) if key.expose().starts_with("${") => {
                bail!("its `key` is not filled in from variables; use `key_env = \"NAME\"`")
            }
            (None, Some(variable), _)
                if !variable
                    .chars()
                    .all(|c| c.is_ascii_uppercase() || c.is_ascii_digit() || c == '_') =>
            {
                bail!(
                    "its `key_env` must be a variable's name, in capitals; a key itself goes in `key`"
                )
            }
            (Some(key), None, _) => Key::Given(key.clone()),
            (None, Some(variable), _) => key_in(variable, ""),
            (None, None, Some(_)) if holder == Holder::Profile => {
                Key::Missing("a profile's own model needs `key_env` or `key`".into())
            }
            (None, None, Some(variable)) => {
                key_in(variable, "; if it is served elsewhere, give --model-url or `url`")
            }
            (None, None, None) => Key::NotNeeded,
        })
    }

    fn check_reasoning(&self, provider: Provider) -> Result<()> {
        let Some(budget) = self.thinking_budget else { return Ok(()) };
        ensure!(
            provider == Provider::Anthropic,
            "`thinking_budget` is for the provider `anthropic`; use `reasoning_effort`"
        );
        ensure!(
            self.reasoning_effort.is_none(),
            "it has both `reasoning_effort` and `thinking_budget`; keep one"
        );
        ensure!(
            budget.get() >= MIN_THINKING_BUDGET
                && self.max_output_tokens.is_none_or(|most| budget < most),
            "its `thinking_budget` must be at least {MIN_THINKING_BUDGET}, and less than `max_output_tokens`"
        );
        Ok(())
    }
}

/// The hosted provider whose own URL this is.
pub(crate) fn provider_at(url: &Url) -> Option<Provider> {
    let origin = |provider: &Provider| Some(Url::parse(provider.preset().url?).ok()?.origin());
    Provider::HOSTED.into_iter().find(|provider| origin(provider) == Some(url.origin()))
}

/// The provider that has model names of this form.
pub fn provider_by_name(model: &str) -> Provider {
    match model.split('-').next().unwrap_or_default() {
        _ if model.contains('/') => Provider::OpenRouter,
        "claude" => Provider::Anthropic,
        "gemini" => Provider::Gemini,
        "deepseek" => Provider::DeepSeek,
        "mistral" | "magistral" | "ministral" | "codestral" | "devstral" | "pixtral" => {
            Provider::Mistral
        }
        _ => Provider::OpenAi,
    }
}

/// `advice` is for a variable that is not set.
fn key_in(variable: &str, advice: &str) -> Key {
    match inputs::variable(variable).map(Secret::try_from) {
        Some(Ok(key)) => Key::Given(key),
        Some(Err(why)) => Key::Missing(format!("{variable}: {why}")),
        None => Key::Missing(format!("{variable} is not set{advice}")),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_bare_name_picks_the_provider_that_uses_such_names() {
        assert_eq!(provider_by_name("anthropic/claude-sonnet-4.5"), Provider::OpenRouter);
        assert_eq!(provider_by_name("claude-sonnet-4-5"), Provider::Anthropic);
        assert_eq!(provider_by_name("gpt-5"), Provider::OpenAi);
    }

    #[test]
    fn only_a_providers_own_origin_counts_as_that_provider() {
        let at = |url: &str| provider_at(&url.parse().unwrap());
        assert_eq!(at("https://api.deepseek.com"), Some(Provider::DeepSeek));
        for other in [
            "http://api.openai.com/v1",
            "https://api.openai.com.example/v1",
            "https://api.openai.com@example.com/v1",
        ] {
            assert_eq!(at(other), None, "{other}");
        }
    }
}
