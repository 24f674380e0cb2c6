//! Follows a server's embedder as it works through a profile.

use std::time::Duration;

use afterword_client::{
    Client, Error,
    v1::{Embedder, EmbedderState, GetClusterRequest, RecallRequest},
    wording,
};
use afterword_kit::text::counted;
use anyhow::Result;
use tokio::time::{Instant, sleep};

use crate::output;

const POLL_INTERVAL: Duration = Duration::from_millis(500);
/// A download that has not begun by then is not needed, because the profile is empty.
const START_PATIENCE: Duration = Duration::from_secs(4);

pub(crate) async fn embedder(client: &Client, profile: &str) -> Result<Embedder, Error> {
    let request =
        GetClusterRequest { profile: profile.to_owned(), page_size: 1, ..Default::default() };
    Ok(client.call(request).await?.store.and_then(|store| store.embedder).unwrap_or_default())
}

/// Shows the progress until every text has its vector or none can get one, and gives how the embedder stands then.
pub(crate) async fn follow(client: &Client, profile: &str) -> Result<Embedder> {
    let (bar, began, mut most) = (output::progress(0), Instant::now(), 0);
    loop {
        let embedder = embedder(client, profile).await?;
        match embedder.state() {
            EmbedderState::Ready => {
                let found = client
                    .call(RecallRequest { profile: profile.to_owned(), ..Default::default() })
                    .await?;
                if found.index_pending == 0 && found.by_meaning {
                    return Ok(embedder);
                }
                if most == 0 && found.index_pending > 0 {
                    bar.suspend(|| {
                        output::note(&format!(
                            "Embedding {}.",
                            counted(found.index_pending, "text", "texts")
                        ))
                    });
                }
                most = most.max(found.index_pending);
                bar.set_length(most);
                bar.set_position(most - found.index_pending);
                bar.set_message("embedding");
            }
            EmbedderState::Downloading => bar.set_message(wording::embedder(&embedder)),
            EmbedderState::Absent if began.elapsed() < START_PATIENCE => {}
            EmbedderState::Absent
            | EmbedderState::Failed
            | EmbedderState::Off
            | EmbedderState::Unspecified => return Ok(embedder),
        }
        sleep(POLL_INTERVAL).await;
    }
}
