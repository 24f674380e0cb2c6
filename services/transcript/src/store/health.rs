//! Whether the store can be written, judged by how its operations have ended.
//!
//! Nothing is written to find that out while all is well. After a write has failed, a trial write says
//! when the trouble is over. Damage is never over: that profile takes no write until the store restarts.

use std::{
    collections::BTreeSet,
    sync::{
        Mutex, MutexGuard, PoisonError,
        atomic::{AtomicBool, Ordering},
    },
};

use afterword_kit::{ProfileName, Reason, new_id};
use afterword_proto::{internal::v1::CheckHealthResponse, v1::ClusterStore};

use super::Store;
use crate::{
    db::{Connection, Engine, Sql},
    error::{Error, Result},
};

/// More than a commit that fits by luck into a page which the file already has.
const TRIAL_BYTES: usize = 1 << 20;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Intent {
    Read,
    Write,
}

#[derive(Default)]
pub(super) struct Health {
    damaged: Mutex<BTreeSet<ProfileName>>,
    write_failed: AtomicBool,
}

impl Health {
    /// `profile` is `None` for what is not any one profile's.
    pub(super) fn note(&self, profile: Option<&ProfileName>, intent: Intent, error: &Error) {
        if error.is_corruption() {
            self.damaged().extend(profile.cloned());
        }
        let is_fault = match error {
            Error::Refused(_) => false,
            Error::Index(cause) => cause.is_disk_full(),
            _ => true,
        };
        self.write_failed.fetch_or(is_fault && intent == Intent::Write, Ordering::Relaxed);
    }

    pub(super) fn require_sound(&self, profile: &ProfileName) -> Result<()> {
        if self.damaged().contains(profile) { Err(damage(profile)) } else { Ok(()) }
    }

    pub(super) fn forget(&self, erased: &ProfileName) {
        self.damaged().remove(erased);
    }

    fn damaged(&self) -> MutexGuard<'_, BTreeSet<ProfileName>> {
        self.damaged.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Store {
    pub(crate) async fn health(&self) -> CheckHealthResponse {
        let readable = self.get_profile(&ProfileName::default_profile()).await.map(drop);
        let engine = match (&readable, self.control.engine()) {
            (Err(_), _) => "",
            (Ok(()), Engine::Sqlite) => "sqlite",
            (Ok(()), Engine::Postgres) => "postgresql",
        };
        let usable = async {
            readable?;
            self.require_writable().await
        }
        .await;
        let problem = usable.clone().err().or_else(|| self.health.damaged().first().map(damage));
        let problem =
            problem.map(|error| afterword_kit::Error::from(error).message).unwrap_or_default();
        CheckHealthResponse {
            store: Some(ClusterStore { engine: engine.to_owned(), problem }),
            usable: usable.is_ok(),
        }
    }

    async fn require_writable(&self) -> Result<()> {
        if self.health.write_failed.load(Ordering::Relaxed) {
            self.control.write_alone(|db| Box::pin(trial_write(db))).await?;
            self.health.write_failed.store(false, Ordering::Relaxed);
        }
        Ok(())
    }
}

async fn trial_write(db: &mut Connection) -> Result<()> {
    let id = new_id();
    let sql =
        "INSERT INTO profile_receipts (profile, request_id, fingerprint, response, created_at)
               VALUES ('', $1, $2, $2, 0)";
    Sql::new(sql).bind(&id).bind(vec![1; TRIAL_BYTES / 2]).execute(db).await?;
    let sql = "DELETE FROM profile_receipts WHERE profile = '' AND request_id = $1";
    Sql::new(sql).bind(&id).execute(db).await.map(drop)
}

fn damage(profile: &ProfileName) -> Error {
    let advice = "run `afterword check`, and restore a backup";
    let message =
        format!("the data of profile `{profile}` is damaged, so it takes no writes; {advice}");
    Error::refused(Reason::StoreUnavailable, message)
}
