//! The `[recall]` table, and Hugging Face's variables.

use std::path::{Path, PathBuf};

use afterword_embedder::{Embedder, Hub, Repository, Source};
use anyhow::{Context, Result};
use serde::Deserialize;

use super::Settings;

const DEFAULT_MODEL: &str = "sentence-transformers/all-MiniLM-L6-v2";

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct Recall {
    model: Option<String>,
}

impl Settings {
    /// `None` if recall is to be by words alone.
    pub fn embedder(&self) -> Result<Option<Embedder>> {
        let model = self.recall.model.as_deref().unwrap_or(DEFAULT_MODEL);
        let folder = self.path(Path::new(model));
        let source = match model {
            "none" => return Ok(None),
            _ if folder.is_dir() => Source::Folder(folder),
            name => {
                // As for sentence-transformers, a bare name is one of its own models.
                let name = if name.contains('/') {
                    name.to_owned()
                } else {
                    format!("sentence-transformers/{name}")
                };
                Source::Hub(Repository::new(self.hub(), &name).with_context(|| {
                    format!("`recall.model`: {} is no folder; give one, a hub's OWNER/MODEL, or \"none\"", folder.display())
                })?)
            }
        };
        Ok(Some(Embedder::new(source)))
    }

    fn hub(&self) -> Hub {
        let variable = |name| std::env::var(name).ok().filter(|value| !value.is_empty());
        let beneath = |name, rest| variable(name).map(|folder| Path::new(&folder).join(rest));
        let cache =
            variable("HF_HUB_CACHE").map(PathBuf::from).or_else(|| beneath("HF_HOME", "hub"));
        let cache = cache
            .or_else(|| beneath("XDG_CACHE_HOME", "huggingface/hub"))
            .or_else(|| beneath("HOME", ".cache/huggingface/hub"));
        Hub {
            endpoint: variable("HF_ENDPOINT")
                .unwrap_or_else(|| "https://huggingface.co".to_owned()),
            cache: cache.unwrap_or_else(|| self.data_directory.join("huggingface/hub")),
            is_offline: variable("HF_HUB_OFFLINE")
                .is_some_and(|value| ["1", "on", "yes", "true"].contains(&&*value.to_lowercase())),
        }
    }
}
