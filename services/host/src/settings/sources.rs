//! Where settings come from: flags beat `AFTERWORD_*` variables, which beat the TOML file.

use std::{
    io,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, anyhow};
use etcetera::BaseStrategy;
use figment::{
    Figment, Metadata, Profile, Provider,
    error::Kind,
    providers::{Format, Serialized, Toml},
    value::{Dict, Map},
};
use serde::Serialize;
use url::Url;

use super::{Role, Settings};
use crate::{
    Place,
    data_dir::DataDir,
    inputs::{self, Inputs},
};

const PREFIX: &str = "AFTERWORD_";

/// Variables that are not settings of the server, but may well be in its environment.
const NOT_SETTINGS: &[&str] = &["ca_cert", "config", "server", "profile", "token"];

pub fn data_dir(place: &Place) -> Result<DataDir> {
    if let Some(path) = &place.data_dir {
        return DataDir::new(path);
    }
    let default = || -> Result<PathBuf> {
        let base = etcetera::choose_base_strategy()
            .context("there is no home directory; give --data-dir")?;
        Ok(base.data_dir().join("afterword"))
    };
    let Some(config) = &place.config else { return DataDir::new(&default()?) };
    match file(config, true)?.extract_inner::<PathBuf>("data_dir") {
        // A relative path in a file is meant from that file.
        Ok(path) => DataDir::new(&config.with_file_name("").join(path)),
        Err(error) if error.missing() => DataDir::new(&default()?),
        Err(error) => Err(explain(&error)),
    }
}

pub fn file_path(place: &Place, data_dir: &DataDir) -> PathBuf {
    place.config.clone().unwrap_or_else(|| data_dir.path().join("config.toml"))
}

/// The files and variables that a server which read `inputs` has otherwise than this command.
pub fn differences(place: &Place, data_dir: &DataDir, inputs: &Inputs) -> Vec<String> {
    // It led here, however it is spelled.
    let own = setting_variables().filter(|(_, key)| key != "data_dir");
    inputs.differences(file_path(place, data_dir), own.map(|(name, _)| name).collect())
}

/// The variables that describe a default model, which the file's would clash with.
pub fn model_variables() -> impl Iterator<Item = String> {
    let overrides =
        |key: &str| matches!(key, "model" | "model_url" | "model_key" | "model_api" | "provider");
    setting_variables().filter(move |(_, key)| overrides(key)).map(|(name, _)| name)
}

/// `flags` is a struct whose fields have the settings' names, or `()`.
pub fn load(place: &Place, flags: &impl Serialize) -> Result<(DataDir, Settings)> {
    let data_dir = data_dir(place)?;
    let from_file = file(&file_path(place, &data_dir), place.config.is_some())?;
    anyhow::ensure!(
        place.config.is_some() || !from_file.contains("data_dir"),
        "`data_dir` cannot be set in the data directory's own config.toml; use --data-dir, or --config"
    );
    let from_variables = variables(from_file.clone());
    let mut all = from_variables.clone();
    for (key, value) in given(flags)? {
        all =
            all.merge(Named(format!("the flag {}", flag(&key)), Serialized::default(&key, value)));
    }
    let mut settings: Settings = all.extract_lossy().map_err(|error| explain(&error))?;
    settings.data_directory = data_dir.path().to_owned();
    settings.file = place.config.as_deref().map(std::path::absolute).transpose()?;
    settings.directory = match &place.config {
        Some(path) => std::path::absolute(path)?.with_file_name(""),
        None => data_dir.path().to_owned(),
    };

    // A key belongs to the URL that was set when it was. Overriding the URL alone leaves the key behind.
    let key_in_variable =
        std::env::var(format!("{PREFIX}MODEL_KEY")).is_ok_and(|key| !key.is_empty());
    let beside_key = if key_in_variable { &from_variables } else { &from_file };
    if beside_key.extract_inner::<Url>("model_url").is_ok_and(|url| Some(url) != settings.model_url)
    {
        settings.model_key = None;
    }
    Ok((data_dir, settings))
}

impl Settings {
    /// From this text alone. `source` names it in an error.
    pub(crate) fn parse(source: &str, text: &str) -> Result<Self> {
        let figment = Figment::from(Named(source.to_owned(), Toml::string(text)));
        figment.extract_lossy().map_err(|error| explain(&error))
    }

    /// Refuses a flag that none of this process's roles reads. A file or an environment may have
    /// such settings, since processes share those.
    pub fn check_flags(&self, flags: &impl Serialize) -> Result<()> {
        for (key, _) in given(flags)? {
            let (role, name) = match key.as_str() {
                "database_url" => (Role::Transcript, "transcript"),
                "model" | "model_url" | "model_api" | "provider" | "review_mode"
                | "review_model" | "context_window" | "max_concurrent" => (Role::Worker, "worker"),
                _ => continue,
            };
            anyhow::ensure!(
                self.runs(role),
                "{} is for the {name} role, which this process does not run; give it to the process that does",
                flag(&key)
            );
        }
        Ok(())
    }
}

/// The flags that were given, by their settings' names.
fn given(flags: &impl Serialize) -> Result<Vec<(String, serde_json::Value)>> {
    let serde_json::Value::Object(flags) = serde_json::to_value(flags)? else {
        return Ok(Vec::new());
    };
    Ok(flags.into_iter().filter(|(_, value)| !value.is_null()).collect())
}

fn flag(key: &str) -> String {
    format!("--{}", key.replace('_', "-"))
}

fn file(path: &Path, required: bool) -> Result<Figment> {
    Ok(Figment::from(Named(path.display().to_string(), Toml::string(&file_text(path, required)?))))
}

/// Empty for a file that is neither there nor `required`.
pub(crate) fn file_text(path: &Path, required: bool) -> Result<String> {
    let is_missing = |kind| matches!(kind, io::ErrorKind::NotFound | io::ErrorKind::NotADirectory);
    match inputs::file(path) {
        Err(error) if !required && is_missing(error.kind()) => Ok(String::new()),
        text => text.with_context(|| format!("cannot read {}", path.display())),
    }
}

/// Values stay text until a setting asks for a number, so a secret made of digits is still a secret.
fn variables(figment: Figment) -> Figment {
    setting_variables().fold(figment, |figment, (name, key)| {
        let value = Serialized::default(&key, inputs::variable(&name));
        figment.merge(Named(format!("the variable {name}"), value))
    })
}

/// Those that are set, each with its setting's name.
fn setting_variables() -> impl Iterator<Item = (String, String)> {
    std::env::vars_os().filter_map(|(name, value)| {
        let (name, value) = (name.into_string().ok()?, value.to_string_lossy());
        let key = name.strip_prefix(PREFIX)?.to_lowercase().replace("__", ".");
        let is_setting = !NOT_SETTINGS.contains(&key.as_str()) && !is_service_link(&key, &value);
        (is_setting && !value.is_empty()).then_some((name, key))
    })
}

/// Whether Kubernetes set this for a Service named `afterword`. Its `PORT` is a URL, so a bare number is
/// someone's guess at `listen`, and is still refused.
fn is_service_link(key: &str, value: &str) -> bool {
    (key == "port" && value.contains("://"))
        || key.starts_with("port_")
        || key.starts_with("service_")
}

fn explain(error: &figment::Error) -> anyhow::Error {
    let source = error.metadata.as_ref().map_or("the settings", |metadata| &metadata.name);
    let key = error.path.join(".");
    match &error.kind {
        Kind::UnknownField(_, known) => {
            let is_dotted = error
                .path
                .last()
                .is_some_and(|last| last.starts_with(|c: char| c.is_ascii_digit()));
            let hint = if is_dotted { " (a name with a dot needs quotes)" } else { "" };
            anyhow!("{source}: `{key}` is not a setting{hint}; there are {}", known.join(", "))
        }
        // Neither the value nor the line is repeated, since it may be a key.
        Kind::InvalidType(_, wanted) | Kind::InvalidValue(_, wanted) => {
            anyhow!("{source}: `{key}` has the wrong form; expected {wanted}")
        }
        kind if key.is_empty() => {
            let said = kind.to_string();
            let is_excerpt = |line: &str| {
                line.trim_start_matches(|c: char| c == ' ' || c.is_ascii_digit()).starts_with('|')
            };
            anyhow!(
                "{source}: {}",
                said.lines().filter(|line| !is_excerpt(line)).collect::<Vec<_>>().join(": ")
            )
        }
        kind => anyhow!("{source}: `{key}`: {kind}"),
    }
}

/// A source with a name that a person can find it by.
struct Named<P>(String, P);

impl<P: Provider> Provider for Named<P> {
    fn metadata(&self) -> Metadata {
        Metadata::named(self.0.clone())
    }

    fn data(&self) -> figment::Result<Map<Profile, Dict>> {
        self.1.data()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const SAMPLE: &str = r#"model = "a"
listen = "127.0.0.1:7433"
web_origins = ["https://a.example"]
[models.a]
provider = "anthropic"
url = "https://a.example/v1"
context_window = 8192
idle_timeout_secs = 1.5
[limits]
turn_steps = 4
calls = 100
[timeouts]
lease_secs = 10
resume_secs = 300
[retention]
event_days = 7
[learning]
review_after_quiet_secs = 900
[profiles.work]
workspace_roots = ["/srv"]
tool_policy = { shell = "ask" }
mcp_servers.kit = { command = "kit", args = ["-v"] }
"#;

    #[test]
    fn fuzzed_settings_are_refused_or_can_be_used() {
        let data_dir = DataDir::new("/none".as_ref()).unwrap();
        afterword_fuzz::fuzz_text("settings", &[SAMPLE], |text| {
            let settings = Settings::parse("the file", text).map_err(|error| error.to_string())?;
            settings.check().map_err(|error| error.to_string())?;
            settings.store_options(&data_dir);
            Ok(String::new())
        });
    }
}
