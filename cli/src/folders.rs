//! Which folder a command's sessions work in.

use std::{
    io::{self, Write},
    path::Path,
};

use afterword_host::data_dir::DataDir;
use anyhow::{Context, Result};

use crate::output;

/// As the server wants it. A folder that is not on this machine may be on the worker's.
pub(crate) fn as_sent(folder: &Path) -> Result<String> {
    let whole = folder.canonicalize().or_else(|_| std::path::absolute(folder))?;
    whole
        .to_str()
        .map(str::to_owned)
        .with_context(|| format!("{} is not UTF-8, and cannot be a workspace", whole.display()))
}

/// The current folder, if the user trusts it. They are asked once.
pub(crate) fn trusted_here(data_dir: &DataDir) -> Result<Option<String>> {
    let Ok(here) = as_sent(Path::new(".")) else { return Ok(None) };
    // Whoever opens a chat in their home has come to talk.
    let private = std::env::home_dir().into_iter().chain([data_dir.path().to_owned()]);
    if private.filter_map(|path| path.canonicalize().ok()).any(|path| path.starts_with(&here))
        || Path::new(&here).starts_with(data_dir.path())
    {
        return Ok(None);
    }
    let mut answers = data_dir.trusted_folders()?;
    if !answers.contains_key(&here) {
        output::note(&format!(
            "Let the agent work in {here}?\nIt would follow the folder's AGENTS.md, read and edit its files, and ask before it runs a command."
        ));
        write!(io::stderr(), "Trust this folder? [y/N]: ")?;
        let Some(typed) = io::stdin().lines().next().transpose()? else { return Ok(None) };
        answers.insert(here.clone(), matches!(&*typed.trim().to_lowercase(), "y" | "yes"));
        data_dir.put_trusted_folders(&answers)?;
    }
    Ok((answers.get(&here) == Some(&true)).then_some(here))
}
