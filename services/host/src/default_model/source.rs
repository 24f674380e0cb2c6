//! Where a model is, and with which key it is reached.

use std::fmt;

use afterword_kit::Secret;
use afterword_worker::Provider;
use anyhow::{Context, Result};
use serde::{Deserialize, de::value::StrDeserializer};
use url::Url;

use crate::settings::provider_at;

/// The keys of a model's table that say how it is reached. What is `None` is left to the preset.
#[derive(Clone, Default)]
pub struct Source {
    pub provider: Option<Provider>,
    pub url: Option<Url>,
    pub api: Option<String>,
    pub key: Option<Key>,
}

#[derive(Clone)]
pub enum Key {
    Variable(String),
    Typed(Secret),
}

pub fn provider_named(name: &str) -> Result<Provider, serde::de::value::Error> {
    Provider::deserialize(StrDeserializer::new(name))
}

/// Whether this process's environment has its key.
pub fn has_key(provider: &Provider) -> bool {
    provider.preset().key_variable.and_then(env).is_some()
}

impl Source {
    /// Where the variables of the provider's own programs say that it is, or else where it usually is.
    pub fn of(provider: Provider) -> Result<Self> {
        let (variables, base) = match provider {
            Provider::OpenAi => ("OPENAI_BASE_URL", env("OPENAI_BASE_URL")),
            Provider::Anthropic => {
                let origin = env("ANTHROPIC_BASE_URL");
                (
                    "ANTHROPIC_BASE_URL",
                    origin.map(|origin| format!("{}/v1", origin.trim_end_matches('/'))),
                )
            }
            Provider::Ollama => ("OLLAMA_HOST", env("OLLAMA_HOST").map(|host| ollama_at(&host))),
            Provider::LlamaCpp => {
                let base = match (env("LLAMA_ARG_HOST"), env("LLAMA_ARG_PORT")) {
                    (None, None) => None,
                    (host, port) => Some(format!(
                        "http://{}:{}/v1",
                        host.as_deref().unwrap_or("127.0.0.1"),
                        port.as_deref().unwrap_or("8080")
                    )),
                };
                ("LLAMA_ARG_HOST and LLAMA_ARG_PORT", base)
            }
            _ => ("", None),
        };
        let url = base.map(|base| Url::parse(&base)).transpose();
        let mut url = url.with_context(|| format!("no URL can be made of {variables}"))?;
        // The server listens everywhere, and so here too.
        if let Some(url) =
            url.as_mut().filter(|url| matches!(url.host_str(), Some("0.0.0.0" | "[::]")))
        {
            url.set_host(Some("127.0.0.1"))?;
        }
        // Whoever sets both variables has that key for that URL.
        let key = provider
            .preset()
            .key_variable
            .filter(|variable| url.is_some() && env(variable).is_some());
        Ok(Self {
            provider: Some(provider),
            url,
            api: None,
            key: key.map(|variable| Key::Variable(variable.into())),
        })
    }

    pub fn is_at(&self, other: &Self) -> bool {
        let base = |source: &Self| {
            let url = source
                .url
                .as_ref()
                .map(Url::as_str)
                .or(source.provider.and_then(|provider| provider.preset().url));
            url.map(|url| url.trim_end_matches('/').to_owned())
        };
        base(self) == base(other)
    }

    /// Its usual variable, if it has no other key and that one is not set.
    pub fn missing_variable(&self) -> Option<&'static str> {
        self.usual_variable().filter(|variable| self.key.is_none() && env(variable).is_none())
    }

    /// The variable that its key is read from unless another is named.
    fn usual_variable(&self) -> Option<&'static str> {
        self.url.as_ref().map_or(self.provider, provider_at)?.preset().key_variable
    }
}

impl fmt::Display for Source {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let preset = self.provider.unwrap_or_default().preset();
        let url = self.url.as_ref().map(|url| url.origin().ascii_serialization());
        let name = if self.provider.is_some() { preset.name } else { "the server" };
        write!(formatter, "{name} at {}", url.as_deref().or(preset.url).unwrap_or("no URL"))?;
        match (&self.key, self.usual_variable()) {
            (Some(Key::Variable(variable)), _) => write!(formatter, ", with the key in {variable}"),
            (None, Some(variable)) => write!(formatter, ", with the key in {variable}"),
            (Some(Key::Typed(_)), _) | (None, None) => Ok(()),
        }
    }
}

/// Ollama takes a host, a port after a colon, both, or a URL.
fn ollama_at(host: &str) -> String {
    let host = host.trim_end_matches('/');
    let has_port = host.rsplit_once(':').is_some_and(|(_, port)| port.parse::<u16>().is_ok());
    match (host.contains("://"), host.starts_with(':'), has_port) {
        (true, ..) => format!("{host}/v1"),
        (_, true, _) => format!("http://127.0.0.1{host}/v1"),
        (.., true) => format!("http://{host}/v1"),
        _ => format!("http://{host}:11434/v1"),
    }
}

fn env(name: &str) -> Option<String> {
    std::env::var(name).ok().map(|value| value.trim().to_owned()).filter(|value| !value.is_empty())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ollamas_host_is_read_in_each_form_that_ollama_takes() {
        for (host, base) in [
            ("box", "http://box:11434/v1"),
            ("[::1]", "http://[::1]:11434/v1"),
            ("box:9", "http://box:9/v1"),
            (":9", "http://127.0.0.1:9/v1"),
            ("https://box/ollama/", "https://box/ollama/v1"),
        ] {
            assert_eq!(ollama_at(host), base);
        }
    }
}
