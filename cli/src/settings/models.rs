//! Turns the model settings into what a worker needs. A key goes only to the URL that it was paired with.

use std::num::NonZero;

use afterword_kit::Secret;
use afterword_worker::{Catalog, ModelOptions, ReviewMode};
use anyhow::{Context, Result, anyhow, bail, ensure};
use serde::Deserialize;
use url::Url;

use super::Settings;

const DEFAULT_CONTEXT_WINDOW: u32 = 128_000;
const DEFAULT_RETRIES: u32 = 3;

/// A `[models.NAME]` table.
#[derive(Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct Entry {
    url: Option<Url>,
    id: Option<String>,
    key: Option<Secret>,
    key_env: Option<String>,
    context_window: Option<NonZero<u32>>,
    review_mode: Option<ReviewMode>,
    tools: Option<bool>,
    retries: Option<u32>,
    max_concurrent: Option<NonZero<u32>>,
}

/// The `[moa]` table.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct Moa {
    #[serde(deserialize_with = "super::list")]
    references: Vec<String>,
    aggregator: Option<String>,
}

impl Settings {
    pub(crate) fn catalog(&self) -> Result<Catalog> {
        let mut entries = self.models.clone();
        match (&self.model, &self.model_url) {
            (Some(name), Some(url)) => {
                let entry = Entry {
                    url: Some(url.clone()),
                    key: self.model_key.clone(),
                    ..Entry::default()
                };
                entries.insert(name.clone(), entry);
            }
            (None, Some(_)) => bail!("--model-url needs the model's name too; add --model NAME"),
            (Some(name), None) if !entries.contains_key(name) => {
                entries.insert(name.clone(), at_provider(name)?);
            }
            (_, None) => {}
        }
        let only = entries.keys().next().filter(|_| entries.len() == 1);
        let default = self.model.as_ref().or(only).cloned();
        if let Some(entry) = default.as_ref().and_then(|name| entries.get_mut(name)) {
            entry.review_mode = self.review_mode.or(entry.review_mode);
            entry.context_window = self.context_window.or(entry.context_window);
            entry.max_concurrent = self.max_concurrent.or(entry.max_concurrent);
        }

        let Moa { references, aggregator } = &self.moa;
        let in_moa = references.iter().chain(aggregator).map(|name| ("moa", name));
        for (setting, name) in
            in_moa.chain(self.review_model.iter().map(|name| ("review_model", name)))
        {
            ensure!(
                entries.contains_key(name),
                "`{setting}` names `{name}`, which is no model; add [models.{name}]"
            );
        }
        let resolve = |(name, entry): (String, Entry)| {
            let options = entry.resolve(&name).map_err(|why| anyhow!("model `{name}`: {why}"))?;
            Ok((name, options))
        };
        Ok(Catalog {
            models: entries.into_iter().map(resolve).collect::<Result<_>>()?,
            default,
            review: self.review_model.clone(),
            moa_references: references.clone(),
            moa_aggregator: aggregator.clone(),
        })
    }
}

impl Entry {
    fn resolve(self, name: &str) -> Result<ModelOptions> {
        let url = self.url.context("it has no `url`")?;
        ensure!(
            matches!(url.scheme(), "http" | "https"),
            "its URL must begin with http:// or https://, as in http://127.0.0.1:8080/v1"
        );
        let key = match (self.key, self.key_env) {
            (Some(_), Some(_)) => bail!("it has both `key` and `key_env`; keep one"),
            (None, Some(variable)) => {
                let key = secret_in(&variable)?;
                Some(key.with_context(|| {
                    format!("its key should be in {variable}, which is not set")
                })?)
            }
            (key, None) => key,
        };
        let review_mode = self.review_mode.unwrap_or_default();
        let tools = self.tools.unwrap_or(review_mode == ReviewMode::Tools);
        ensure!(
            tools || review_mode == ReviewMode::Structured,
            "without tools it cannot review in `tools` mode; set `review_mode = \"structured\"`"
        );
        Ok(ModelOptions {
            url,
            id: self.id.unwrap_or_else(|| name.to_owned()),
            key,
            context_window: self.context_window.map_or(DEFAULT_CONTEXT_WINDOW, NonZero::get),
            review_mode,
            tools,
            retries: self.retries.unwrap_or(DEFAULT_RETRIES),
            max_concurrent: self.max_concurrent,
        })
    }
}

/// A bare model name goes to the provider that its form points to, with that provider's own key.
fn at_provider(name: &str) -> Result<Entry> {
    let (variable, url) = provider(name);
    let key = secret_in(variable)?.with_context(|| {
        format!(
            "model `{name}` is not in the configuration, and {variable} is not set; \
             set that, or give the model's URL with --model-url"
        )
    })?;
    Ok(Entry { url: Some(url.parse()?), key: Some(key), ..Entry::default() })
}

fn provider(model: &str) -> (&'static str, &'static str) {
    if model.contains('/') {
        ("OPENROUTER_API_KEY", "https://openrouter.ai/api/v1")
    } else if model.starts_with("claude") {
        ("ANTHROPIC_API_KEY", "https://api.anthropic.com/v1")
    } else {
        ("OPENAI_API_KEY", "https://api.openai.com/v1")
    }
}

fn secret_in(variable: &str) -> Result<Option<Secret>> {
    let value = std::env::var(variable).ok().filter(|value| !value.is_empty());
    value.map(Secret::try_from).transpose().map_err(|why| anyhow!("{variable}: {why}"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_bare_name_picks_the_provider_that_uses_such_names() {
        assert_eq!(provider("anthropic/claude-sonnet-4.5").0, "OPENROUTER_API_KEY");
        assert_eq!(provider("claude-sonnet-4-5").0, "ANTHROPIC_API_KEY");
        assert_eq!(provider("gpt-5").0, "OPENAI_API_KEY");
    }
}
