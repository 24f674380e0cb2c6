//! The files and variables that settings were read from. A server reads them once, and leaves their digests in its
//! data directory, so that a later command can tell that the server is out of date.

use std::{
    collections::BTreeMap,
    fs, io,
    path::{Path, PathBuf},
    sync::{LazyLock, Mutex, MutexGuard},
};

use afterword_kit::{Locked, blob};
use serde::{Deserialize, Serialize};

/// What this process has read so far. It is the process's, as its environment is.
static READ: LazyLock<Mutex<Inputs>> = LazyLock::new(Mutex::default);

/// Each with its digest, or with `None` if it was looked for and missing.
#[derive(Clone, Default, Deserialize, Serialize)]
pub struct Inputs {
    files: BTreeMap<String, Option<String>>,
    variables: BTreeMap<String, Option<String>>,
}

/// A variable that a setting depends on. An empty one counts as unset, since that is what Compose makes of a
/// missing one.
pub(crate) fn variable(name: &str) -> Option<String> {
    let value = value_of(name);
    read().variables.insert(name.to_owned(), digest(value.as_ref()));
    value
}

/// A file that settings are in, without its byte-order mark.
pub(crate) fn file(path: &Path) -> io::Result<String> {
    let text = fs::read_to_string(path);
    read().files.insert(key_of(path), digest(text.as_ref().ok()));
    Ok(text?.trim_start_matches('\u{feff}').to_owned())
}

/// Those that have been read so far.
pub(crate) fn files() -> Vec<PathBuf> {
    read().files.keys().map(PathBuf::from).collect()
}

impl Inputs {
    pub(crate) fn so_far() -> Self {
        read().clone()
    }

    /// The files and variables in which a server that read these differs from one that would start here and now,
    /// from `own_file` and `own_variables`. A variable that is only the server's is no difference: few shells have
    /// all of a service's environment.
    pub(crate) fn differences(&self, own_file: PathBuf, own_variables: Vec<String>) -> Vec<String> {
        let mut all = self.clone();
        all.files.entry(key_of(&own_file)).or_default();
        own_variables.into_iter().for_each(|name| _ = all.variables.entry(name).or_default());

        let files = all.files.into_iter().filter(|(path, then)| match fs::read_to_string(path) {
            Ok(text) => digest(Some(&text)) != *then,
            Err(error) => error.kind() == io::ErrorKind::NotFound && then.is_some(),
        });
        let variables = all
            .variables
            .into_iter()
            .filter(|(name, then)| value_of(name).is_some_and(|now| digest(Some(&now)) != *then));
        files.chain(variables).map(|(name, _)| name).collect()
    }
}

fn read() -> MutexGuard<'static, Inputs> {
    READ.locked()
}

fn value_of(name: &str) -> Option<String> {
    let value = std::env::var_os(name).filter(|value| !value.is_empty())?;
    Some(value.to_string_lossy().into_owned())
}

fn key_of(path: &Path) -> String {
    let whole = fs::canonicalize(path).or_else(|_| std::path::absolute(path));
    whole.as_deref().unwrap_or(path).to_string_lossy().into_owned()
}

fn digest(text: Option<&String>) -> Option<String> {
    text.map(|text| blob::id(text.as_bytes()))
}
