//! What every scenario works with: the binary, the corpus, the instant model and a scratch directory.

use std::{
    path::{Path, PathBuf},
    time::Duration,
};

use anyhow::{Context, Result};
use tempfile::TempDir;

use crate::{
    corpus::Corpus,
    frontend::Frontend,
    model::{Model, Pace},
    options::Options,
    server::{Server, Site},
};

pub(crate) struct Lab {
    pub(crate) binary: PathBuf,
    pub(crate) corpus: Corpus,
    pub(crate) model: Model,
    /// If set, a server is three processes with a database here.
    pub(crate) postgres: Option<String>,
    /// If set, a server has its embedder on, and speaks the Responses API.
    pub(crate) embeds: bool,
    pub(crate) quick: bool,
    pub(crate) soak: Duration,
    scratch: TempDir,
}

impl Lab {
    pub(crate) fn new(options: &Options) -> Result<Self> {
        let corpus = Corpus::generate(if options.quick { 10_000 } else { 100_000 });
        Ok(Self {
            binary: std::fs::canonicalize(&options.binary)
                .with_context(|| format!("finding {}", options.binary.display()))?,
            model: Model::start(&corpus, Pace::Instant)?,
            corpus,
            postgres: None,
            embeds: false,
            quick: options.quick,
            soak: options.soak()?,
            scratch: tempfile::tempdir()?,
        })
    }

    pub(crate) fn scratch(&self) -> &Path {
        self.scratch.path()
    }

    /// The first, or in a quick run the second.
    pub(crate) fn size(&self, full: usize, quick: usize) -> usize {
        if self.quick { quick } else { full }
    }

    pub(crate) async fn site(&self, model: &Model) -> Result<Site> {
        let mut site =
            Site::create(&self.binary, self.scratch(), self.postgres.as_deref(), model).await?;
        if self.embeds {
            site.settings.push(("AFTERWORD_MODELS__INSTANT__API".into(), "responses".into()));
            site = site.with_embedder()?;
        }
        Ok(site)
    }

    /// A server without any data, and a connection to it.
    pub(crate) async fn start(&self) -> Result<(Server, Frontend)> {
        let server = self.site(&self.model).await?.start().await?;
        let frontend = server.connect().await?;
        Ok((server, frontend))
    }
}
