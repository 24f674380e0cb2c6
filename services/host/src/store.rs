//! The store that the settings name, as a process without a running server finds it.

use std::io::Write;

use afterword_kit::StoreClient;
use afterword_transcript::TranscriptStore;
use anyhow::{Context, Result};

use crate::{
    data_dir::{DataDir, Lock},
    serve::Credentials,
    settings::{Role, Settings},
};

/// Reaches or opens it as a start would, and says what it found.
pub async fn try_out(data_dir: &DataDir, settings: &Settings) -> Result<String> {
    if !settings.runs(Role::Transcript) {
        let (address, dialer) =
            (settings.store.join(", "), Credentials::from_settings(settings)?.worker_dialer());
        let answer = StoreClient::dial(settings.store.clone(), dialer)?.check_health().await;
        answer.map_err(|error| anyhow::anyhow!("at {address}: {error}"))?;
        return Ok(format!("it answers at {address}"));
    }
    let is_sqlite = settings.database_url.is_none();
    let _lock = if is_sqlite { Some(data_dir.lock(Lock::Store).await?) } else { None };
    let (location, retention) = settings.store_options(data_dir);
    if is_sqlite {
        let place = data_dir.path().display();
        let trial =
            tempfile::tempfile_in(data_dir.path()).and_then(|mut file| file.write_all(&[0]));
        trial.with_context(|| format!("{place} takes no write"))?;
        // Opening would make one, and a backup is only restored where there is none.
        if afterword_transcript::is_unused(data_dir.path())? {
            return Ok(format!("the first start will make it in {place}"));
        }
    }
    let store =
        TranscriptStore::open(location, retention, None).await.context("it cannot be opened")?;
    let health = store.check_health().await;
    store.close().await;
    health?;
    Ok(if is_sqlite {
        format!("SQLite opens in {}", data_dir.path().display())
    } else {
        "PostgreSQL opens".into()
    })
}
