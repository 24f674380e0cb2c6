//! Whether the store can be written, judged by how its operations have ended.
//!
//! Nothing is written to find that out while all is well. After a write has failed, a trial write says
//! when the trouble is over. Damage is never over: that profile takes no write until the store restarts.
//! Nor is a loss, since a connection may still hold the file that was taken away. Lost files are looked
//! for, so that one is told of before anyone asks for its profile.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::{
        Mutex, MutexGuard,
        atomic::{AtomicBool, Ordering},
    },
};

use afterword_kit::{Locked, ProfileName, Reason, new_id};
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
    /// A read of a few rows, or one that finds threads for its own parts.
    Lookup,
    Write,
}

#[derive(Default)]
pub(super) struct Health {
    damaged: Mutex<BTreeSet<ProfileName>>,
    lost: Mutex<BTreeMap<ProfileName, Error>>,
    write_failed: AtomicBool,
}

impl Health {
    /// `profile` is `None` for what is not any one profile's.
    pub(super) fn note(&self, profile: Option<&ProfileName>, intent: Intent, error: &Error) {
        if error.is_corruption() {
            self.damaged().extend(profile.cloned());
        }
        if let Error::ProfileLost { profile, .. } = error {
            self.lost().insert(profile.clone(), error.clone());
        }
        let is_fault = match error {
            Error::Refused(_) | Error::ProfileLost { .. } => false,
            Error::Index(cause) => cause.is_unwritable(),
            _ => true,
        };
        self.write_failed.fetch_or(is_fault && intent == Intent::Write, Ordering::Relaxed);
    }

    pub(super) fn require_sound(&self, profile: &ProfileName) -> Result<()> {
        if self.damaged().contains(profile) { Err(damage(profile)) } else { Ok(()) }
    }

    pub(super) fn require_not_lost(&self, profile: &ProfileName) -> Result<()> {
        self.lost().get(profile).cloned().map_or(Ok(()), Err)
    }

    pub(super) fn forget(&self, erased: &ProfileName) {
        self.damaged().remove(erased);
        self.lost().remove(erased);
    }

    /// What is wrong with some profile.
    fn trouble(&self) -> Option<afterword_kit::Error> {
        let lost = self.lost();
        let first = lost.values().next().cloned().or_else(|| self.damaged().first().map(damage))?;
        let mut trouble = afterword_kit::Error::from(first);
        if lost.len() > 1 {
            let all = format!(". {} profiles are lost, which `afterword check` lists", lost.len());
            trouble.message.push_str(&all);
        }
        Some(trouble)
    }

    fn lost(&self) -> MutexGuard<'_, BTreeMap<ProfileName, Error>> {
        self.lost.locked()
    }

    fn damaged(&self) -> MutexGuard<'_, BTreeSet<ProfileName>> {
        self.damaged.locked()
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
        let problem = usable.clone().err().map(Into::into).or_else(|| self.health.trouble());
        let problem = problem.map(|error| error.message).unwrap_or_default();
        CheckHealthResponse {
            store: Some(ClusterStore {
                engine: engine.to_owned(),
                problem,
                embedder: Some(self.recall.embedder()),
            }),
            usable: usable.is_ok(),
        }
    }

    pub(super) async fn look_for_lost_files(&self) -> Result<()> {
        let Some(files) = &self.files else { return Ok(()) };
        // Or a profile that is deleted meanwhile would pass for a lost one.
        let _alone = self.changing.lock().await;
        let listed = BTreeSet::from_iter(self.profile_names().await?);
        let found = files.lost(listed.clone()).await?;
        let mut lost = self.health.lost();
        lost.retain(|profile, _| listed.contains(profile));
        lost.extend(found);
        Ok(())
    }

    async fn require_writable(&self) -> Result<()> {
        if self.health.write_failed.load(Ordering::Relaxed) {
            let trial = self.control.write_alone(|db| Box::pin(trial_write(db))).await;
            // The log would keep the room that the trial took.
            trial.and(self.control.empty_log().await)?;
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
