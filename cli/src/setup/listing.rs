//! The models that a source lists, and what its refusal means.

use std::time::Duration;

use afterword_client::{Reason, v1::RunError};
use afterword_host::default_model::{Choice, SettingsFile, Source};
use afterword_worker::list_models;
use anyhow::Result;

use crate::failure::Failure;

/// In the names of models that do not converse, which providers list among the others.
const OTHER_WORK: [&str; 12] = [
    "embed",
    "rerank",
    "moderation",
    "whisper",
    "transcribe",
    "tts",
    "audio",
    "realtime",
    "image",
    "dall-e",
    "sora",
    "ocr",
];

#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub(super) struct KeyWanted(String);

/// Those that converse, the newest first.
pub(super) async fn models_at(
    source: &Source,
    file: &SettingsFile,
    patience: Duration,
) -> Result<Vec<String>> {
    let any = Choice {
        source: source.clone(),
        id: "any".into(),
        review_mode: None,
        context_window: None,
    };
    let listed = list_models(file.options(&any)?, patience).await;
    let mut models = listed.map_err(|mut error| {
        error.message = error.message.replacen(&format!("model `{}`", any.id), "the server", 1);
        refusal(error.into())
    })?;
    models.retain(|model| !OTHER_WORK.iter().any(|word| model.to_lowercase().contains(word)));
    Ok(models)
}

pub(super) fn refusal(error: RunError) -> anyhow::Error {
    // The worker's advice on a key is for a server that is running.
    match error.message.rsplit_once("); ").filter(|_| error.reason == Reason::ModelAuth.name()) {
        Some((cause, _)) => KeyWanted(format!("{cause})")).into(),
        None => Failure::Run(format!("{} [{}]", error.message, error.reason)).into(),
    }
}
