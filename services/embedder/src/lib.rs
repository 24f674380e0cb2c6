//! Sentence embeddings on the CPU, from a BERT model in the layout of sentence-transformers.
//!
//! Nothing is downloaded, read or started before it is asked for, and a model that lies idle is dropped again.

mod bert;
mod error;
mod hub;
mod model;
mod weights;

use std::{
    path::PathBuf,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    time::{Duration, Instant},
};

use tokio::task::spawn_blocking;

use crate::error::Result;
pub use crate::{
    error::Error,
    hub::{Hub, Repository},
    model::{Model, Priority},
};

const IDLE_LIFETIME: Duration = Duration::from_secs(600);

#[derive(Clone)]
pub enum Source {
    Hub(Repository),
    Folder(PathBuf),
}

#[derive(Clone)]
pub enum Status {
    /// It is downloaded when there is first something to embed.
    Absent,
    Downloading {
        percent: u64,
    },
    Ready,
    Failed(Error),
}

pub struct Embedder {
    source: Source,
    /// With when it was last asked for. It is held while the model is read.
    loaded: tokio::sync::Mutex<Option<(Arc<Model>, Instant)>>,
    /// `None` until something has been tried.
    status: Mutex<Option<Status>>,
}

impl Embedder {
    pub fn new(source: Source) -> Self {
        Self { source, loaded: tokio::sync::Mutex::default(), status: Mutex::default() }
    }

    /// As its settings name it.
    pub fn name(&self) -> String {
        match &self.source {
            Source::Hub(repository) => repository.name().to_owned(),
            Source::Folder(folder) => folder.display().to_string(),
        }
    }

    pub fn status(&self) -> Status {
        let untried = || if self.folder().is_some() { Status::Ready } else { Status::Absent };
        self.noted().clone().unwrap_or_else(untried)
    }

    /// The model, if its files are here and could be read. It never waits for a download.
    pub async fn model(&self) -> Option<Arc<Model>> {
        match self.status() {
            Status::Ready => self.load().await.ok(),
            Status::Absent | Status::Downloading { .. } | Status::Failed(_) => None,
        }
    }

    /// The model, if it is in memory. That does not count as a use.
    pub async fn loaded(&self) -> Option<Arc<Model>> {
        self.loaded.lock().await.as_ref().map(|(model, _)| Arc::clone(model))
    }

    /// The model, after any download that it needs. That goes on from where an earlier one was cut.
    pub async fn fetch(&self) -> Result<Arc<Model>> {
        if let (Source::Hub(repository), None) = (&self.source, self.folder()) {
            let progress = |percent| *self.noted() = Some(Status::Downloading { percent });
            self.note(Box::pin(repository.download(progress)).await)?;
        }
        self.load().await
    }

    /// Drops the model if nobody has asked for it in a while.
    pub async fn rest(&self) {
        self.loaded.lock().await.take_if(|(_, used)| used.elapsed() >= IDLE_LIFETIME);
    }

    async fn load(&self) -> Result<Arc<Model>> {
        let mut loaded = self.loaded.lock().await;
        let model = match loaded.take() {
            Some((model, _)) => model,
            None => {
                let folder = self.folder().ok_or_else(|| Error("its files are gone".into()));
                let read = spawn_blocking(move || Model::read(&folder?)).await;
                Arc::new(
                    self.note(read.unwrap_or_else(|_| Err(Error("it could not be read".into()))))?,
                )
            }
        };
        *loaded = Some((Arc::clone(&model), Instant::now()));
        Ok(model)
    }

    fn folder(&self) -> Option<PathBuf> {
        match &self.source {
            Source::Hub(repository) => repository.cached(),
            Source::Folder(folder) => Some(folder.clone()),
        }
    }

    fn note<T>(&self, outcome: Result<T>) -> Result<T> {
        *self.noted() = Some(
            outcome.as_ref().map_or_else(|error| Status::Failed(error.clone()), |_| Status::Ready),
        );
        outcome
    }

    fn noted(&self) -> MutexGuard<'_, Option<Status>> {
        self.status.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
