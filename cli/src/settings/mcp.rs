//! MCP servers, from a TOML table or from the `mcpServers` JSON that other programs read.

use std::{collections::BTreeMap, fs, path::Path, time::Duration};

use afterword_worker::{ServerOptions, Transport};
use anyhow::{Context, Result, anyhow, bail, ensure};
use serde::Deserialize;
use serde_json::Value;
use url::Url;

use super::Timeout;

const DEFAULT_CALL_TIMEOUT: Duration = Duration::from_secs(120);
const DEFAULT_STARTUP_TIMEOUT: Duration = Duration::from_secs(30);
/// A session node waits only so long for a list of tools.
const MAX_STARTUP_TIMEOUT: Duration = Duration::from_secs(180);

/// The keys that are read in JSON. The others are other programs' settings.
const JSON_KEYS: &[&str] = &[
    "type",
    "transport",
    "command",
    "args",
    "env",
    "cwd",
    "url",
    "serverUrl",
    "httpUrl",
    "headers",
    "disabled",
    "disabledTools",
    "timeout_secs",
    "startup_timeout_secs",
];

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct Entry {
    #[serde(rename = "type", alias = "transport")]
    kind: Option<String>,
    command: Option<String>,
    args: Vec<Scalar>,
    env: BTreeMap<String, Scalar>,
    cwd: Option<String>,
    #[serde(alias = "serverUrl", alias = "httpUrl")]
    url: Option<String>,
    headers: BTreeMap<String, Scalar>,
    pub(super) disabled: bool,
    #[serde(alias = "disabledTools")]
    disabled_tools: Vec<String>,
    timeout_secs: Option<Timeout>,
    startup_timeout_secs: Option<Timeout>,
}

/// People write `"PORT": 8080`.
#[derive(Deserialize)]
#[serde(untagged, expecting = "expected a string, a number or a boolean")]
enum Scalar {
    Text(String),
    Number(serde_json::Number),
    Flag(bool),
}

pub(super) fn read(path: &Path) -> Result<BTreeMap<String, Entry>> {
    let text =
        fs::read_to_string(path).with_context(|| format!("cannot read {}", path.display()))?;
    parse(&text).with_context(|| path.display().to_string())
}

fn parse(text: &str) -> Result<BTreeMap<String, Entry>> {
    // JSON5, for the comments and trailing commas that editors allow.
    let file = json5::from_str(text.trim_start_matches('\u{feff}')).context("it is not JSON")?;
    let Value::Object(mut file) = file else { bail!("it is not a JSON object") };
    let Some(Value::Object(servers)) = file.remove("mcpServers").or_else(|| file.remove("servers"))
    else {
        bail!("it has no `mcpServers` object");
    };
    let entry = |(name, value): (String, Value)| {
        let Value::Object(mut fields) = value else { bail!("server `{name}` is not an object") };
        if fields.get("enabled") == Some(&Value::Bool(false)) {
            fields.insert("disabled".to_owned(), Value::Bool(true));
        }
        fields.retain(|key, value| JSON_KEYS.contains(&key.as_str()) && !value.is_null());
        // Serde's message may quote a value, which may be a key, so only the field is named.
        let fails = |(key, value): &(&String, &Value)| {
            Entry::deserialize(&serde_json::json!({*key: value})).is_err()
        };
        let entry = Entry::deserialize(&fields).map_err(|_| match fields.iter().find(fails) {
            Some((key, _)) => anyhow!("server `{name}`: `{key}` has the wrong form"),
            None => anyhow!("server `{name}` has one setting under two names; keep one"),
        })?;
        Ok((name, entry))
    };
    servers.into_iter().map(entry).collect()
}

impl Entry {
    /// `directory` is that of the file which it is in.
    pub(super) fn resolve(&self, inherited: &[String], directory: &Path) -> Result<ServerOptions> {
        ensure!(
            self.command.is_some() != self.url.is_some(),
            "it needs either a `command` or a `url`"
        );
        let startup_timeout =
            self.startup_timeout_secs.map_or(DEFAULT_STARTUP_TIMEOUT, |timeout| timeout.0);
        ensure!(
            startup_timeout <= MAX_STARTUP_TIMEOUT,
            "its `startup_timeout_secs` can be {} at most",
            MAX_STARTUP_TIMEOUT.as_secs()
        );
        Ok(ServerOptions {
            transport: self
                .transport(inherited, directory)
                .unwrap_or_else(|why| Transport::Unusable(why.to_string())),
            startup_timeout,
            disabled_tools: self.disabled_tools.clone(),
            call_timeout: self.timeout_secs.map_or(DEFAULT_CALL_TIMEOUT, |timeout| timeout.0),
        })
    }

    fn transport(&self, inherited: &[String], directory: &Path) -> Result<Transport> {
        let variable = |name: &str| match name {
            "userHome" => std::env::var("HOME").ok(),
            "workspaceFolder" => {
                let is_editors = directory.ends_with(".vscode") || directory.ends_with(".cursor");
                directory.ancestors().nth(usize::from(is_editors))?.to_str().map(str::to_owned)
            }
            name => std::env::var(name).ok(),
        };
        let text = |text: &str| expand(text, &variable);
        let scalar = |value: &Scalar| match value {
            Scalar::Text(given) => text(given),
            Scalar::Number(number) => Ok(number.to_string()),
            Scalar::Flag(flag) => Ok(flag.to_string()),
        };
        let table = |table: &BTreeMap<String, Scalar>| -> Result<BTreeMap<_, _>> {
            table.iter().map(|(name, value)| Ok((name.clone(), scalar(value)?))).collect()
        };
        if let Some(url) = &self.url {
            ensure!(
                self.kind.as_deref() != Some("sse"),
                "the old SSE transport is not supported; use the server's streamable HTTP URL, which often ends in /mcp"
            );
            let url =
                Url::parse(&text(url)?).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
            return Ok(Transport::Http {
                url: url.context("its `url` must begin with http:// or https://")?,
                headers: table(&self.headers)?,
            });
        }
        let inherited = inherited.iter().filter_map(|name| Some((name.clone(), variable(name)?)));
        Ok(Transport::Stdio {
            command: text(self.command.as_deref().unwrap_or_default())?,
            args: self.args.iter().map(scalar).collect::<Result<_>>()?,
            env: inherited.chain(table(&self.env)?).collect(),
            cwd: Some(directory.join(text(self.cwd.as_deref().unwrap_or_default())?))
                .filter(|cwd| self.cwd.is_some() || cwd.is_dir()),
        })
    }
}

/// Fills in `${NAME}`, `${env:NAME}` and `${NAME:-default}`. What a variable holds is not read again.
fn expand(mut text: &str, variable: &impl Fn(&str) -> Option<String>) -> Result<String> {
    let mut expanded = String::new();
    while let Some((before, (reference, after))) =
        text.split_once("${").and_then(|(before, rest)| Some((before, rest.split_once('}')?)))
    {
        let reference = reference.strip_prefix("env:").unwrap_or(reference);
        ensure!(
            !reference.starts_with("input:"),
            "nobody can be asked for `${{{reference}}}`; use a variable, as in `${{TOKEN}}`"
        );
        let (name, default) = reference
            .split_once(":-")
            .map_or((reference, None), |(name, default)| (name, Some(default)));
        let value = variable(name).filter(|value| !value.is_empty()).or(default.map(str::to_owned));
        expanded.extend([
            before,
            &value.with_context(|| {
                format!("it needs the variable {name}; set that where the worker runs")
            })?,
        ]);
        text = after;
    }
    Ok(expanded + text)
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, test_runner::RngSeed};

    use super::*;

    #[test]
    fn other_programs_files_are_read_and_their_own_keys_ignored() {
        let text = r#"{"theme": [1,], /* mine */ "servers": {"a": {"command": "x", "env": {"PORT": 80}, "autoApprove": []}, "b": {"serverUrl": "u", "enabled": false}}}"#;
        let servers = parse(&format!("\u{feff}{text}")).unwrap();
        assert!(
            servers["a"].command.is_some() && servers["b"].url.is_some() && servers["b"].disabled
        );

        let error =
            parse(r#"{"mcpServers": {"a": {"env": "KEY=hunter2"}}}"#).err().unwrap().to_string();
        assert_eq!(error, "server `a`: `env` has the wrong form");
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn a_value_goes_in_as_it_is_and_only_a_missing_one_takes_the_default(value in "[${}A:é-]{1,8}", around in "[$}a ]{0,3}") {
            let variable = |name: &str| (name == "A").then(|| value.clone());
            let expanded = expand(&format!("{around}${{A}}${{env:A:-x}}${{B:-y}}{around}"), &variable).unwrap();
            prop_assert_eq!(expanded, format!("{around}{value}{value}y{around}"));
            let missing = expand("${B}", &variable);
            prop_assert!(missing.is_err());
        }
    }
}
