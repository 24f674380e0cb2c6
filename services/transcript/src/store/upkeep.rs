//! What the store does unasked: it keeps the indexes close behind, finishes erasures, trims old events and
//! receipts, and looks for lost files.
//!
//! All of it is in small writes that are safe to repeat, so any number of replicas may do it at once.

use std::{
    sync::{Arc, atomic::Ordering},
    time::Duration,
};

use tokio::time::sleep;

use super::{Intent, Profile, Scan, Store};
use crate::{
    Retention,
    db::{Database, Engine},
    error::{Error, Result},
    tables::{
        events, leases,
        receipts::{self, Receipts},
        search,
    },
};

/// A search catches the index up by itself. This only keeps that short.
const INDEX_INTERVAL: Duration = Duration::from_secs(10);
const TRIM_INTERVAL: Duration = Duration::from_secs(3600);
const LAPSED_LEASE_LIFETIME: Duration = Duration::from_secs(7 * 86_400);

impl Store {
    pub(crate) async fn keep_up(self: Arc<Self>, retention: Retention) {
        let index = async {
            loop {
                sleep(INDEX_INTERVAL).await;
                self.recall.rest().await;
                if self.owes_scrub.load(Ordering::Relaxed) {
                    self.scrub_control().await;
                }
                if let Some(files) = &self.files
                    && let Err(error) = files.tidy().await
                {
                    tracing::warn!(%error, "cannot empty a profile's log");
                }
                if let Err(error) = self.look_for_lost_files().await {
                    tracing::warn!(%error, "upkeep failed");
                }
                self.in_each_profile(Some(Scan::Index), |profile| async move {
                    profile.purge().await.and(profile.update_index().await)
                })
                .await;
            }
        };
        let trim = async {
            loop {
                if let Err(error) = self.trim_control(retention).await {
                    tracing::warn!(%error, "upkeep failed");
                }
                self.in_each_profile(None, |profile| async move {
                    profile.purge().await.and(profile.trim(retention).await)
                })
                .await;
                let shortest = retention.events.min(retention.receipts);
                sleep(shortest.clamp(Duration::from_millis(100), TRIM_INTERVAL)).await;
            }
        };
        tokio::join!(index, trim, self.keep_embedding());
    }

    async fn trim_control(&self, retention: Retention) -> Result<()> {
        let cutoff = cutoff(LAPSED_LEASE_LIFETIME);
        self.control.write(move |db| Box::pin(leases::trim(db, cutoff))).await?;
        trim_receipts(&self.control, receipts::OF_PROFILES, retention).await
    }

    /// With a `scan`, only in those that have been written to since the last.
    async fn in_each_profile<F>(&self, scan: Option<Scan>, work: impl Fn(Profile) -> F)
    where
        F: Future<Output = Result<()>> + Send + 'static,
    {
        let names = self.profile_names().await;
        let names = names.inspect_err(|error| tracing::warn!(%error, "upkeep failed"));
        let is_due = |name: &_| scan.is_none_or(|scan| self.quiet.begin(scan, name, i64::MIN));
        for name in names.into_iter().flatten().filter(is_due) {
            match self.scan(&name, Intent::Write, &work).await {
                // Health tells of a loss.
                Ok(()) | Err(Error::ProfileLost { .. }) => {}
                Err(error) => tracing::warn!(profile = %name, %error, "upkeep failed"),
            }
        }
    }
}

impl Profile {
    /// Indexes every message that is stored by now.
    pub(super) async fn update_index(&self) -> Result<()> {
        let engine = self.db.engine();
        let (db, name) = (self.db.clone(), self.name.clone());
        let behind = async move { search::behind(&mut db.reader().await?, &name).await };
        let mut behind = self.db.aside(behind).await?;
        let grows_unnoticed = matches!(engine, Engine::Postgres) && !behind.is_empty();
        while !behind.is_empty() {
            let name = self.name.clone();
            let step =
                self.db.write_alone(move |db| Box::pin(search::catch_up(db, engine, name, behind)));
            behind = step.await.map_err(Error::in_index)?;
        }
        if grows_unnoticed {
            search::analyze_if_grown(&mut self.db.reader().await?).await?;
        }
        Ok(())
    }

    async fn trim(&self, retention: Retention) -> Result<()> {
        let cutoff = cutoff(retention.events);
        let step = |name| {
            self.db.write(move |db| Box::pin(async move { events::trim(db, &name, cutoff).await }))
        };
        while step(self.name.clone()).await? {}
        trim_receipts(&self.db, receipts::WITHIN_PROFILE, retention).await
    }
}

async fn trim_receipts(db: &Database, table: Receipts, retention: Retention) -> Result<()> {
    let cutoff = cutoff(retention.receipts);
    while db.write(move |db| Box::pin(table.trim(db, cutoff))).await? {}
    Ok(())
}

fn cutoff(age: Duration) -> i64 {
    afterword_kit::now_micros().saturating_sub(age.as_micros().try_into().unwrap_or(i64::MAX))
}
