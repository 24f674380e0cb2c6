//! The user's own settings for git, as a walled command gets them. People keep tokens there, in addresses and headers.

use std::{fs, path::Path};

/// In git's order.
const IN_HOME: [&str; 2] = [".config/git/config", ".gitconfig"];
/// The sections that bear on work without a network, and have no place for a credential.
const KEPT: [&str; 21] = [
    "apply",
    "author",
    "branch",
    "commit",
    "committer",
    "core",
    "diff",
    "filter",
    "gpg",
    "grep",
    "i18n",
    "include",
    "includeif",
    "init",
    "log",
    "merge",
    "rebase",
    "safe",
    "status",
    "tag",
    "user",
];

pub(super) fn harmless(home: &Path) -> String {
    let files = IN_HOME.iter().filter_map(|name| fs::read(home.join(name)).ok());
    files.map(|bytes| kept(&String::from_utf8_lossy(&bytes))).collect()
}

fn kept(settings: &str) -> String {
    let mut is_kept = false;
    let lines = settings
        .lines()
        .map(|line| line.trim_start_matches([' ', '\t', '\u{feff}']))
        .filter(|line| {
            if let Some(header) = line.strip_prefix('[') {
                let name = header.split([']', ' ', '.', '"']).next().unwrap_or_default();
                is_kept = KEPT.iter().any(|kept| kept.eq_ignore_ascii_case(name));
            }
            is_kept && !line.starts_with(['#', ';'])
        });
    lines.flat_map(|line| [line, "\n"]).collect()
}
