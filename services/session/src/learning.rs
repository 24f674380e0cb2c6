//! Reads the store for the rules on learning, which do no I/O of their own.

use afterword_kit::{Reason, Result, now_micros};
use afterword_knowledge::rules::{Draft, Ledger, Origin};
use afterword_proto::internal::v1::Item;
use backon::{ExponentialBuilder, Retryable};

use crate::store::ProfileStore;

/// An empty draft on the profile's current knowledge, or on `only` one item of it.
pub(crate) async fn draft(
    store: &ProfileStore,
    origin: Origin<'_>,
    only: Option<&Item>,
) -> Result<Draft> {
    let history = store.history(only.map(Item::key).unwrap_or_default());
    let ((revision, edits), profile) = tokio::try_join!(history, store.get())?;
    let ledger = Ledger { edits, require_learning_approval: profile.require_learning_approval };
    Ok(Draft::new(revision, ledger, origin, now_micros()))
}

/// Pauses between tries at a changeset. Knowledge has no owner, so whoever loses a race decides again.
pub(crate) const CONFLICT_BACKOFF: ExponentialBuilder = ExponentialBuilder::new()
    .with_min_delay(std::time::Duration::from_millis(2))
    .with_max_delay(std::time::Duration::from_millis(200))
    .with_max_times(24)
    .with_jitter();

/// Repeats `decide_and_commit` while its commit loses races. It reports any other outcome inside `T`.
pub(crate) async fn until_committed<T, F>(decide_and_commit: impl FnMut() -> F) -> Result<T>
where
    F: Future<Output = Result<T>>,
{
    decide_and_commit.retry(CONFLICT_BACKOFF).when(|e| e.reason == Reason::KnowledgeConflict).await
}
