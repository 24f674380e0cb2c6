//! Embedding, which goes on in the background and holds up nothing. Profiles take turns, a batch at a time.

use std::{sync::Arc, time::Duration};

use afterword_embedder::{Embedder, Model, Priority};
use afterword_kit::ProfileName;
use afterword_knowledge::recall::Vector;
use tokio::time::{Instant, sleep, timeout};

use crate::{
    error::{Error, Result},
    store::{Intent, Profile, Scan, Store},
    tables::recall::{ticks, vectors},
};

/// So that a busy conversation is embedded some messages at a time.
const PAUSE: Duration = Duration::from_secs(1);
/// Another replica's commits are found only by looking.
const LOOK_INTERVAL: Duration = Duration::from_secs(10);
const FIRST_RETRY: Duration = Duration::from_secs(2);
const LAST_RETRY: Duration = Duration::from_secs(3600);

impl Store {
    pub(in crate::store) async fn keep_embedding(&self) {
        let Some(embedder) = &self.recall.embedder else { return };
        loop {
            // The rest of the upkeep tells of a store that cannot be read.
            let (began, mut due) = (Instant::now(), self.profile_names().await.unwrap_or_default());
            while !due.is_empty() && began.elapsed() < LOOK_INTERVAL {
                due = Box::pin(self.embed_a_round(embedder, due)).await;
            }
            if due.is_empty() {
                let _ = timeout(LOOK_INTERVAL, self.quiet.disturbed.notified()).await;
                sleep(PAUSE).await;
            }
        }
    }

    /// Returns those of the profiles that had something to embed.
    async fn embed_a_round(
        &self,
        embedder: &Embedder,
        profiles: Vec<ProfileName>,
    ) -> Vec<ProfileName> {
        let mut busy = Vec::new();
        for name in profiles {
            if !self.quiet.begin(Scan::Vectors, &name, i64::MIN) {
                continue;
            }
            match Box::pin(self.embed_a_batch(embedder, &name)).await {
                Ok(false) => continue,
                Ok(true) => busy.push(name.clone()),
                Err(error) if error.is_loss() || error.is_unwritable() => continue,
                Err(error) => {
                    tracing::warn!(profile = %name, %error, "cannot embed; it will be tried again")
                }
            }
            self.quiet.repeat(Scan::Vectors, &name, i64::MIN);
        }
        busy
    }

    async fn embed_a_batch(&self, embedder: &Embedder, name: &ProfileName) -> Result<bool> {
        let look = |profile: Profile| async move {
            let mut db = profile.db.snapshot().await?;
            Ok((
                ticks::marks(&mut db, &profile.name).await?.embedder,
                vectors::wanted(&mut db, &profile.name).await?,
            ))
        };
        let (made_by, batch) = self.scan(name, Intent::Read, look).await?;
        // A change of models shows only once the model has been read, which is not worth doing for this alone.
        let known =
            if batch.is_some() { Some(fetch(embedder).await) } else { embedder.loaded().await };
        let Some(model) = known else { return Ok(false) };
        let id = model.id();
        if made_by != id {
            return self
                .scan(name, Intent::Write, move |profile| profile.begin_vectors(id))
                .await
                .map(|()| true);
        }
        let Some(batch) = batch else { return Ok(false) };
        let mut made = Vec::new();
        for text in &batch.texts {
            let exact = if text.is_empty() {
                None
            } else {
                Some(model.embed(text, Priority::Background).await)
            };
            let exact = exact
                .transpose()
                .map_err(|error| Error::Unfit(format!("the embedder failed: {error}")))?;
            made.push(exact.map_or_else(Vec::new, |exact| Vector::new(&exact).to_bytes()));
        }
        let put = move |Profile { name, db, _in_use, .. }| async move {
            let outcome =
                db.write_alone(move |db| Box::pin(vectors::put(db, name, id, batch, made))).await;
            drop(_in_use);
            outcome.map_err(Error::in_index)
        };
        self.scan(name, Intent::Write, put).await.map(|()| true)
    }
}

/// Tries for as long as it takes.
async fn fetch(embedder: &Embedder) -> Arc<Model> {
    let mut pause = FIRST_RETRY;
    loop {
        match embedder.fetch().await {
            Ok(model) => return model,
            Err(error) if pause == FIRST_RETRY => {
                tracing::warn!(model = embedder.name(), %error, "there is no embedding model, so recall is by words; it will be tried again")
            }
            Err(_) => {}
        }
        sleep(pause).await;
        pause = LAST_RETRY.min(pause * 2);
    }
}

impl Profile {
    /// The embedder then begins afresh.
    pub(in crate::store) async fn discard_vectors(&self) -> Result<()> {
        let step = |name| self.db.write_alone(move |db| Box::pin(vectors::discard(db, name)));
        while step(self.name.clone()).await? {}
        let name = self.name.clone();
        self.db.write_alone(move |db| Box::pin(vectors::rewind(db, name))).await?;
        self.quiet.disturb(&self.name);
        Ok(())
    }

    async fn begin_vectors(self, embedder: i64) -> Result<()> {
        self.discard_vectors().await?;
        let name = self.name.clone();
        self.db.write_alone(move |db| Box::pin(vectors::begin(db, name, embedder))).await
    }
}
