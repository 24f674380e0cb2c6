//! Makes a model the default in the settings file. Everything else in it stays, comments and other models included.

mod source;

use std::{
    fs,
    io::{self, Write},
    path::{Path, PathBuf},
};

use afterword_kit::disk;
use afterword_worker::ModelOptions;
use anyhow::{Context, Result};
use toml_edit::{DocumentMut, Item, Table, TableLike, value};

pub use self::source::{Key, Source, has_key, provider_named};
use crate::settings::{self, Settings};

/// The settings that describe the default model without a table, each with its key in a table.
const OF_THE_DEFAULT: [(&str, &str); 7] = [
    ("provider", "provider"),
    ("model_url", "url"),
    ("model_key", "key"),
    ("model_api", "api"),
    ("review_mode", "review_mode"),
    ("context_window", "context_window"),
    ("max_concurrent", "max_concurrent"),
];

/// A model as it goes into the file.
pub struct Choice {
    pub source: Source,
    pub id: String,
    pub review_mode: Option<String>,
    pub context_window: Option<u32>,
}

pub struct SettingsFile {
    path: PathBuf,
    document: DocumentMut,
    has_crlf: bool,
}

impl SettingsFile {
    /// One that is missing is empty. One that a server would refuse is refused, in the same words.
    pub fn read(path: PathBuf) -> Result<Self> {
        let text = settings::file_text(&path, false)?;
        Settings::parse(&path.display().to_string(), &text)?;
        let mut document = text.parse()?;
        give_the_default_a_table(&mut document)?;
        Ok(Self { document, has_crlf: text.contains("\r\n"), path })
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Where each of its models is, the default one's first.
    pub fn sources(&self) -> Vec<Source> {
        let default = self.document.get("model").and_then(Item::as_str);
        let models = self.document.get("models").and_then(Item::as_table_like);
        let mut models: Vec<_> = models.into_iter().flat_map(TableLike::iter).collect();
        models.sort_by_key(|(name, _)| Some(*name) != default);
        models.into_iter().map(|(_, table)| source_in(table)).collect()
    }

    /// Whether the profile `default` goes by settings of its own, and not by `model`.
    pub fn overrides_model(&self) -> bool {
        let own = self.document.get("profiles").and_then(|profiles| profiles.get("default"));
        own.is_some_and(|own| {
            ["model", "models", "shared_models"].iter().any(|key| own.get(key).is_some())
        })
    }

    /// As a server would read it from the file, so that what is tried is what is written.
    pub fn options(&self, choice: &Choice) -> Result<ModelOptions> {
        Ok(self.with(choice)?.2)
    }

    /// Returns the model's name in the file.
    pub fn save_with(&self, choice: &Choice) -> Result<String> {
        let (name, text, _) = self.with(choice)?;
        let has_key = matches!(choice.source.key, Some(Key::Typed(_)));
        replace(&self.path, &text, has_key)
            .with_context(|| format!("cannot write {}", self.path.display()))?;
        Ok(name)
    }

    fn with(&self, choice: &Choice) -> Result<(String, String, ModelOptions)> {
        let mut document = self.document.clone();
        let name = add(&mut document, choice)?;
        let mut text = document.to_string().replace("\r\n", "\n");
        if self.has_crlf {
            text = text.replace('\n', "\r\n");
        }
        let mut catalog = Settings::parse("the new settings", &text)?.catalog()?;
        let options = catalog.models.remove(&name).context("the model has no name")?;
        Ok((name, text, options))
    }
}

fn source_in(table: &Item) -> Source {
    let text = |key| table.get(key).and_then(Item::as_str).map(str::to_owned);
    let typed = text("key").and_then(|key| key.try_into().ok()).map(Key::Typed);
    Source {
        provider: text("provider").and_then(|name| provider_named(&name).ok()),
        url: text("url").and_then(|url| url.parse().ok()),
        api: text("api"),
        key: typed.or(text("key_env").map(Key::Variable)),
    }
}

/// Returns its name: its id, unless a model elsewhere has that name and would lose its key or its own id.
fn add(document: &mut DocumentMut, choice: &Choice) -> Result<String> {
    let Choice { source, id, review_mode, context_window } = choice;
    let is_free = |name: &String| {
        let old = document.get("models").and_then(|models| models.get(name));
        old.is_none_or(|old| {
            let is_same = source_in(old).is_at(source)
                && (name == id || old.get("id").and_then(Item::as_str) == Some(id));
            is_same || (old.get("key").is_none() && old.get("id").is_none() && name == id)
        })
    };
    let numbered = (2..).map(|number| format!("{id}-{number}"));
    let name = [id.clone()].into_iter().chain(numbered).find(is_free).unwrap_or_default();
    let (key, key_env) = match &source.key {
        Some(Key::Typed(secret)) => (Some(secret.expose()), None),
        Some(Key::Variable(name)) => (None, Some(&**name)),
        None => (None, None),
    };
    // These are replaced together, so that an earlier key never goes to a new URL.
    let reach = [
        ("provider", source.provider.map(|provider| provider.preset().name)),
        ("url", source.url.as_ref().map(|url| url.as_str())),
        ("api", source.api.as_deref()),
        ("key", key),
        ("key_env", key_env),
    ];
    let table = table_of(document, &name)?;
    for (key, text) in reach {
        match text {
            Some(text) if table.get(key).and_then(Item::as_str) == Some(text) => {}
            Some(text) => set(table, key, text),
            None => drop(table.remove(key)),
        }
    }
    if name != *id {
        set(table, "id", id);
    }
    if let Some(mode) = review_mode {
        set(table, "review_mode", mode);
    }
    if let Some(tokens) = context_window {
        set(table, "context_window", i64::from(*tokens));
    }
    set(document.as_table_mut(), "model", &name);
    Ok(name)
}

/// Sessions keep their model by name, so the one that is the default now must stay what it is.
fn give_the_default_a_table(document: &mut DocumentMut) -> Result<()> {
    let models = document.get("models").and_then(Item::as_table_like);
    let only =
        models.filter(|models| models.len() == 1).and_then(|models| Some(models.iter().next()?.0));
    let Some(name) = document.get("model").and_then(Item::as_str).or(only).map(str::to_owned)
    else {
        return Ok(());
    };
    let is_bare = !models.is_some_and(|models| models.contains_key(&name))
        && !document.contains_key("model_url");
    let moved = OF_THE_DEFAULT.map(|(setting, key)| Some((key, document.remove(setting)?)));
    let table = table_of(document, &name)?;
    if is_bare {
        set(table, "provider", settings::provider_by_name(&name).preset().name);
    }
    moved.into_iter().flatten().for_each(|(key, item)| drop(table.insert(key, item)));
    Ok(())
}

fn table_of<'a>(document: &'a mut DocumentMut, name: &str) -> Result<&'a mut dyn TableLike> {
    let mut parent = Table::new();
    parent.set_implicit(true);
    let models = document.entry("models").or_insert(parent.into());
    let new =
        if models.is_table() { toml_edit::table() } else { value(toml_edit::InlineTable::new()) };
    let table = models.as_table_like_mut().map(|models| models.entry(name).or_insert(new));
    table.and_then(Item::as_table_like_mut).context("`models` must hold tables")
}

/// Keeps the comments around the value that it replaces.
fn set(table: &mut dyn TableLike, key: &str, new: impl Into<toml_edit::Value>) {
    let mut new = new.into();
    match table.get_mut(key).and_then(Item::as_value_mut) {
        Some(old) => {
            *new.decor_mut() = old.decor().clone();
            *old = new;
        }
        None => drop(table.insert(key, value(new))),
    }
}

/// In one step, and through a symbolic link. A file that is new, or gains a key, is for its owner alone.
fn replace(path: &Path, text: &str, has_key: bool) -> io::Result<()> {
    let path = fs::canonicalize(path).or_else(|_| std::path::absolute(path))?;
    let folder = path.with_file_name("");
    disk::create_private(&folder)?;
    let mut file = tempfile::NamedTempFile::new_in(&folder)?;
    if let Some(old) = fs::metadata(&path).ok().filter(|_| !has_key) {
        file.as_file().set_permissions(old.permissions())?;
    }
    file.write_all(text.as_bytes())?;
    file.as_file().sync_all()?;
    file.persist(path)?;
    disk::sync(&folder)
}
