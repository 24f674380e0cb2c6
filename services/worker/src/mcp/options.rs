//! A profile's MCP servers, as the operator configured them.

use std::{collections::BTreeMap, path::PathBuf, time::Duration};

use serde::Deserialize;
use url::Url;

use crate::tool_name::safe_name;

#[derive(Clone, Default)]
pub struct McpOptions {
    pub servers: BTreeMap<String, ServerOptions>,
    /// By a tool's name, or else its server's.
    pub policies: BTreeMap<String, ToolPolicy>,
}

#[derive(Clone)]
pub struct ServerOptions {
    pub transport: Transport,
    /// For starting it, and for listing its tools.
    pub startup_timeout: Duration,
    pub call_timeout: Duration,
    /// If given, no other tool is listed or run. By the server's own names, in which `*` stands for any text.
    pub enabled_tools: Option<Vec<String>>,
    /// Named in the same way. They are neither listed nor run, even if they are enabled.
    pub disabled_tools: Vec<String>,
}

impl ServerOptions {
    pub(super) fn enables(&self, tool: &str) -> bool {
        let is_in = |patterns: &[String], name| patterns.iter().any(|one| matches(one, name));
        // Other programs' rules spell a name as their models are shown it.
        let shown = safe_name(tool);
        self.enabled_tools.as_ref().is_none_or(|only| is_in(only, tool))
            && !is_in(&self.disabled_tools, tool)
            && !is_in(&self.disabled_tools, &shown)
    }
}

fn matches(pattern: &str, name: &str) -> bool {
    let Some((start, rest)) = pattern.split_once('*') else { return pattern == name };
    let (middle, end) = rest.rsplit_once('*').unwrap_or(("", rest));
    let between = name.strip_prefix(start).and_then(|name| name.strip_suffix(end));
    middle.split('*').fold(between, |name, part| Some(name?.split_once(part)?.1)).is_some()
}

#[derive(Clone)]
pub enum Transport {
    Stdio {
        command: String,
        args: Vec<String>,
        /// The child's whole environment.
        env: BTreeMap<String, String>,
        cwd: PathBuf,
    },
    Http {
        url: Url,
        headers: BTreeMap<String, String>,
    },
    /// Why it cannot be used. One such server must not keep the others from working.
    Unusable(String),
}

#[derive(Clone, Copy, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum ToolPolicy {
    Allow,
    #[default]
    Ask,
    Deny,
}

impl From<ToolPolicy> for afterword_proto::v1::ToolPolicy {
    fn from(policy: ToolPolicy) -> Self {
        match policy {
            ToolPolicy::Allow => Self::Allow,
            ToolPolicy::Ask => Self::Ask,
            ToolPolicy::Deny => Self::Deny,
        }
    }
}

impl Transport {
    /// `text` without the values that this server was given, any of which may be a key.
    pub(super) fn redact(&self, text: &str) -> String {
        let values: Vec<&str> = match self {
            Self::Stdio { env, args, .. } => {
                let may_be_key = |word: &&str| word.len() >= 16 && !word.contains('/');
                let in_args = args.iter().flat_map(|arg| arg.split([' ', '='])).filter(may_be_key);
                env.iter()
                    .filter(|(name, _)| *name != "HOME")
                    .map(|(_, value)| &**value)
                    .chain(in_args)
                    .collect()
            }
            Self::Http { url, headers } => headers
                .values()
                .flat_map(|value| value.split(' '))
                .chain([url.as_str()])
                .chain(url.query())
                .collect(),
            Self::Unusable(_) => Vec::new(),
        };
        values
            .into_iter()
            .filter(|value| value.len() >= 8)
            .fold(text.to_owned(), |text, value| text.replace(value, "[hidden]"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_star_stands_for_any_text() {
        let pass = |pattern: &&str| matches(pattern, "drop_table");
        assert!(
            ["drop_table", "*", "drop_*", "*_table", "d*p*t*e", "drop_table*"].iter().all(pass)
        );
        assert!(!["drop", "table*", "drop_t*_table", "*t*p*", ""].iter().any(pass));
    }
}
