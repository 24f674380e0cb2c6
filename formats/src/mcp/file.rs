//! Where each program keeps the servers in its file.

use std::{
    collections::BTreeMap,
    env,
    path::{Path, PathBuf},
};

use afterword_kit::json::mended;
use anyhow::{Context, Result, anyhow, bail, ensure};
use regex::Regex;
use serde::Deserialize;
use serde_json::{Map, Value};

use super::{
    entry::{Entry, Scalar},
    restrictions::Restrictions,
    variables::Origin,
};

/// Claude's, Cursor's and Gemini CLI's; VS Code's, in mcp.json, in its settings, in a workspace file and in a
/// dev container's; Codex's.
const SECTIONS: &[&str] = &[
    "/mcpServers",
    "/servers",
    "/mcp/servers",
    "/mcp.servers",
    "/settings/mcp/servers",
    "/customizations/vscode/mcp/servers",
    "/mcp_servers",
];

/// What a program keeps in one of these is meant from the folder above.
const PROGRAMS_FOLDERS: &[&str] =
    &[".claude", ".claude-plugin", ".codex", ".cursor", ".devcontainer", ".gemini", ".vscode"];

/// What an administrator has set for Claude Code, on Linux and on macOS.
const CLAUDE_MANAGED: [&str; 2] = [
    "/etc/claude-code/managed-settings.json",
    "/Library/Application Support/ClaudeCode/managed-settings.json",
];

const MAX_DEPTH: usize = 128;

/// Reads a file, without its byte-order mark. A config may lead to several.
pub type TextOf = fn(&Path) -> Result<String>;

pub struct Listed {
    pub entry: Result<Entry>,
    pub origin: Origin,
}

pub fn read(path: &Path, text_of: TextOf) -> Result<BTreeMap<String, Listed>> {
    let mut document = load(path, text_of)?;
    let folder = path.parent().unwrap_or(path);
    let is_programs = PROGRAMS_FOLDERS.iter().any(|name| folder.ends_with(name));
    let root = folder.parent().filter(|_| is_programs).unwrap_or(folder);
    // A plugin's manifest need not name the file in which they usually are.
    if folder.ends_with(".claude-plugin")
        && document["mcpServers"].is_null()
        && root.join(".mcp.json").exists()
    {
        document["mcpServers"] = ".mcp.json".into();
    }
    // A Gemini CLI extension declares the variables that its servers get.
    let declared = document["settings"].as_array().into_iter().flatten();
    let declared: Vec<_> =
        declared.filter_map(|one| Some(one["envVar"].as_str()?.to_owned())).collect();
    let origin = Origin { root: root.to_owned(), inputs: inputs(&document) };

    let mut restrictions = Restrictions::default();
    restrictions.add(&document);
    let is_claudes = path.ends_with(".mcp.json") || path.ends_with(".claude.json");
    let restrictions = if is_claudes {
        with_claude_settings(restrictions, root, text_of)
    } else {
        Ok(restrictions)
    };
    let written =
        written_servers(&document, root, text_of).with_context(|| path.display().to_string())?;
    let mut servers = project_servers(&document, &restrictions, text_of);
    servers.extend(written.iter().map(|(name, written)| {
        let entry = known(&restrictions)
            .and_then(|known| Ok(known.entry(name, written)?.inheriting(&declared)));
        (name.clone(), Listed { entry, origin: origin.clone() })
    }));
    Ok(servers)
}

fn load(path: &Path, text_of: TextOf) -> Result<Value> {
    let is_toml = path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("toml"));
    parse(&text_of(path)?, is_toml).with_context(|| path.display().to_string())
}

fn parse(text: &str, is_toml: bool) -> Result<Value> {
    if text.trim().is_empty() {
        return Ok(Map::new().into());
    }
    if is_toml {
        // The error's own text quotes the line.
        return toml::from_str(text).map_err(|error| {
            let before = error.span().and_then(|span| text.get(..span.start)).unwrap_or(text);
            anyhow!("it is not TOML, at line {}: {}", before.split('\n').count(), error.message())
        });
    }
    check_depth(text)?;
    // JSON5, for the comments and trailing commas that editors allow.
    let document: Value = json5::from_str(&mended(text)).context("it is not JSON")?;
    ensure!(document.is_object(), "it is not a JSON object");
    Ok(document)
}

/// The JSON5 parser has no bound of its own, and would overflow the stack.
fn check_depth(json: &str) -> Result<()> {
    let string_comment_or_bracket =
        Regex::new(r#"(?s)"(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*'|//[^\r\n]*|/\*.*?\*/|[\[\]{}]"#)?;
    let mut depth = 0_usize;
    for token in string_comment_or_bracket.find_iter(json) {
        match token.as_str() {
            "[" | "{" => depth += 1,
            "]" | "}" => depth = depth.saturating_sub(1),
            _ => {}
        }
        ensure!(depth <= MAX_DEPTH, "it is nested more than {MAX_DEPTH} deep");
    }
    Ok(())
}

fn written_servers(document: &Value, root: &Path, text_of: TextOf) -> Result<Map<String, Value>> {
    // A plugin's manifest may name the files that have them.
    let parts = match &document["mcpServers"] {
        Value::Array(parts) => parts.as_slice(),
        path @ Value::String(_) => std::slice::from_ref(path),
        _ => return Ok(sections(document)),
    };
    let mut servers = Map::new();
    for part in parts {
        let Value::String(path) = part else { bail!("`mcpServers` must be an object, by name") };
        let path = path.strip_prefix("${CLAUDE_PLUGIN_ROOT}/").unwrap_or(path);
        servers.extend(sections(&load(&root.join(path), text_of)?));
    }
    Ok(servers)
}

fn sections(document: &Value) -> Map<String, Value> {
    let mut sections: Vec<_> =
        SECTIONS.iter().filter_map(|at| document.pointer(at)?.as_object()).collect();
    // A plugin's .mcp.json has nothing but servers. Claude Code's settings have commands that are none.
    let is_server = |value: &Value| {
        ["command", "url"].iter().any(|key| value[key].is_string()) && value["type"] != "command"
    };
    if sections.is_empty() {
        sections.extend(document.as_object().filter(|all| all.values().any(is_server)));
    }
    // JSON has no comments, so people write them as members.
    let entries = sections.into_iter().rev().flatten().filter(|(name, value)| {
        value.is_object() || name.starts_with(char::is_alphanumeric) && !value.is_array()
    });
    entries.map(|(name, value)| (name.clone(), value.clone())).collect()
}

/// Those that Claude Code keeps for one project each, as it does unless it is told otherwise.
fn project_servers(
    document: &Value,
    shared: &Result<Restrictions>,
    text_of: TextOf,
) -> BTreeMap<String, Listed> {
    let mut found = BTreeMap::new();
    for (root, project) in document["projects"].as_object().into_iter().flatten() {
        let Some(servers) = project["mcpServers"].as_object().filter(|all| !all.is_empty()) else {
            continue;
        };
        let origin = Origin::at(Path::new(root));
        let restrictions = known(shared).cloned().and_then(|mut restrictions| {
            restrictions.add(project);
            with_claude_settings(restrictions, &origin.root, text_of)
        });
        for (name, written) in servers {
            let entry = match found.contains_key(name) {
                true => Err(anyhow!(
                    "several projects have a server of this name; put the one that you mean in `mcp_servers`"
                )),
                false => known(&restrictions).and_then(|known| known.entry(name, written)),
            };
            found.insert(name.clone(), Listed { entry, origin: origin.clone() });
        }
    }
    found
}

/// No entry is usable while what may restrict it is unknown.
fn known(restrictions: &Result<Restrictions>) -> Result<&Restrictions> {
    restrictions.as_ref().map_err(|why| anyhow!("{why:#}"))
}

/// Claude Code keeps what it denies apart from the servers: for a project, for its user and for the machine.
fn with_claude_settings(
    mut restrictions: Restrictions,
    root: &Path,
    text_of: TextOf,
) -> Result<Restrictions> {
    let paths = [".claude/settings.json", ".claude/settings.local.json"].map(|at| root.join(at));
    let own = env::var_os("CLAUDE_CONFIG_DIR")
        .map(PathBuf::from)
        .or_else(|| Some(env::home_dir()?.join(".claude")));
    let wider = own
        .map(|own| own.join("settings.json"))
        .into_iter()
        .chain(CLAUDE_MANAGED.map(PathBuf::from));
    for path in paths.into_iter().chain(wider).filter(|path| path.exists()) {
        restrictions.add(&load(&path, text_of)?);
    }
    Ok(restrictions)
}

/// The defaults of what VS Code, or Claude Code for a plugin, would ask the user for.
fn inputs(document: &Value) -> BTreeMap<String, String> {
    let lists = ["/inputs", "/mcp/inputs"].iter().filter_map(|at| document.pointer(at)?.as_array());
    let default =
        |input: &Value| Some((input["id"].as_str()?.into(), input["default"].as_str()?.into()));
    let of_plugin = document["userConfig"].as_object().into_iter().flatten();
    let of_plugin = of_plugin.filter_map(|(id, input)| {
        Some((id.clone(), Scalar::deserialize(&input["default"]).ok()?.0))
    });
    lists.flatten().filter_map(default).chain(of_plugin).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_command_in_other_settings_is_not_taken_for_a_server() {
        let text = r#"{"statusLine": {"type": "command", "command": "status.sh"}, "env": {}}"#;
        assert!(sections(&parse(text, false).unwrap()).is_empty());
    }

    #[test]
    fn only_brackets_that_nest_count_against_the_depth() {
        let brackets = "[".repeat(100_000);
        assert!(parse(&format!("{{a: '{brackets}', /* {brackets} */}}"), false).is_ok());
        assert!(parse(&brackets, false).unwrap_err().to_string().contains("nested"));
    }

    #[test]
    fn a_syntax_error_gives_its_line_without_quoting_it() {
        for (text, is_toml) in [("[a]\nkey = \"hunter2", true), ("{\n\"key\": hunter2}", false)] {
            let said = format!("{:#}", parse(text, is_toml).unwrap_err());
            assert!(said.contains("line 2") && !said.contains("hunter2"), "{said}");
        }
    }
}
