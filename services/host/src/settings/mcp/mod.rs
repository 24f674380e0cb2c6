//! A profile's MCP servers, from its own tables and from a file that another program reads.
//!
//! An entry that cannot be used costs only itself, and no restriction is dropped to make one usable. No message
//! repeats a value, since any may be a key.

mod launch;

use std::{collections::BTreeMap, path::Path};

pub(super) use afterword_formats::mcp::entry::Entry;
use afterword_formats::mcp::{file, file::Listed, variables::Origin};
use afterword_worker::{ServerOptions, Transport};
use anyhow::{Context, Result};

pub(super) use self::launch::Host;
use crate::inputs;

/// By name, with `None` for one that is turned off. A table takes the place of the file's entry of its name.
pub(crate) fn servers(
    file: Option<&Path>,
    tables: &BTreeMap<String, Entry>,
    directory: &Path,
    host: &Host<'_>,
) -> Result<BTreeMap<String, Option<ServerOptions>>> {
    let resolve = |entry: &Entry, origin: &Origin| {
        entry
            .is_enabled()
            .then(|| options(entry, host.transport(entry, origin).unwrap_or_else(launch::unusable)))
    };
    let mut servers = BTreeMap::new();
    let listed = file.map(|path| file::read(path, read_text)).transpose()?;
    if let Some((path, _)) = file.zip(listed.as_ref()).filter(|(_, listed)| listed.is_empty()) {
        tracing::warn!(file = %path.display(), "`mcp_config` has no MCP server");
    }
    for (name, Listed { entry, origin }) in listed.unwrap_or_default() {
        let options = match entry {
            Ok(entry) => resolve(&entry, &origin),
            Err(why) => Some(options(&Entry::default(), launch::unusable(why))),
        };
        servers.insert(name, options);
    }
    for (name, entry) in tables {
        entry.check_keys().with_context(|| format!("MCP server `{name}`"))?;
        servers.insert(name.clone(), resolve(entry, &Origin::at(directory)));
    }
    Ok(servers)
}

fn options(entry: &Entry, transport: Transport) -> ServerOptions {
    ServerOptions {
        transport,
        startup_timeout: entry.startup_timeout(),
        call_timeout: entry.call_timeout(),
        enabled_tools: entry.only_tools().map(Iterator::collect),
        disabled_tools: entry.forbidden_tools().collect(),
    }
}

fn read_text(path: &Path) -> Result<String> {
    inputs::file(path).with_context(|| format!("cannot read {}", path.display()))
}
