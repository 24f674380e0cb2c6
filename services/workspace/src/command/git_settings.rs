//! The user's own settings for git, as a walled command gets them. People keep tokens there, in addresses and headers.

use std::{
    fs,
    path::{Path, PathBuf},
};

/// In git's order.
const IN_HOME: [&str; 2] = [".config/git/config", ".gitconfig"];
/// Of a credential; or of another file, at which git would fail since a command cannot read it.
const SIGNS: [&str; 7] = ["token", "pass", "secret", "extraheader", "oauth", "apikey", "[include"];
/// The sections that bear on work without a network, and have no place for a credential.
const KEPT: [&str; 19] = [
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
    "init",
    "log",
    "merge",
    "rebase",
    "safe",
    "status",
    "tag",
    "user",
];

pub(super) enum GitSettings {
    /// They may be read as they are, which is all that some libraries can do.
    Harmless(Vec<PathBuf>),
    /// Git is given this in their place.
    Copied(String),
}

impl GitSettings {
    pub(super) fn of(home: &Path) -> Self {
        let files = IN_HOME.map(|name| home.join(name));
        let texts = files.iter().filter_map(|file| fs::read(file).ok());
        let texts = Vec::from_iter(texts.map(|bytes| String::from_utf8_lossy(&bytes).into_owned()));
        match texts.iter().flat_map(|text| text.lines()).any(is_unfit) {
            true => Self::Copied(texts.iter().map(|text| kept(text)).collect()),
            false => Self::Harmless(files.into()),
        }
    }
}

fn is_unfit(line: &str) -> bool {
    let line = line.to_ascii_lowercase();
    let has_login =
        |scheme| line.split_once(scheme).is_some_and(|(_, rest): (_, &str)| rest.contains('@'));
    has_login("http://") || has_login("https://") || SIGNS.iter().any(|sign| line.contains(sign))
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
