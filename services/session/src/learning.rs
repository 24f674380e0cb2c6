//! Reads the store for the rules on learning, which do no I/O of their own. A decision reads the histories of the
//! items that it needs, and no others.

use afterword_kit::{Reason, Result, now_micros, pool};
use afterword_knowledge::rules::{Draft, Ledger, Origin};
use afterword_proto::internal::v1::{Item, ListEditsRequest};
use backon::{ExponentialBuilder, Retryable};

use crate::store::ProfileStore;

/// Pauses between tries at a change. An item has no owner, so whoever loses a race for it decides again.
const CONFLICT_BACKOFF: ExponentialBuilder = ExponentialBuilder::new()
    .with_min_delay(std::time::Duration::from_millis(2))
    .with_max_delay(std::time::Duration::from_millis(200))
    .with_max_times(24)
    .with_jitter();

/// What a decision about one item needs.
pub(crate) fn only(item: &Item) -> ListEditsRequest {
    ListEditsRequest { item_keys: vec![item.key()], ..ListEditsRequest::default() }
}

/// An empty draft that knows what `needs` names.
pub(crate) async fn draft(
    store: &ProfileStore,
    origin: Origin<'_>,
    needs: ListEditsRequest,
) -> Result<Draft> {
    let empty = Draft::new(Ledger::default(), origin, now_micros());
    let (mut draft, profile) = tokio::try_join!(widen(store, empty, needs), store.get())?;
    draft.ledger.require_learning_approval = profile.require_learning_approval;
    Ok(draft)
}

/// Has a draft know what `needs` names too.
pub(crate) async fn widen(
    store: &ProfileStore,
    mut draft: Draft,
    needs: ListEditsRequest,
) -> Result<Draft> {
    let found = store.histories(needs).await?;
    draft.ledger.pinned = draft.ledger.pinned.max(found.pinned);
    if found.edits.is_empty() && found.erased.is_empty() {
        return Ok(draft);
    }
    let learn = move || {
        draft.ledger.learn_of(found.edits, found.erased);
        draft
    };
    pool::run(store.name(), learn).await
}

/// Repeats `decide_and_commit` while its commit loses races. It reports any other outcome inside `T`.
pub(crate) async fn until_committed<T, F>(decide_and_commit: impl FnMut() -> F) -> Result<T>
where
    F: Future<Output = Result<T>>,
{
    decide_and_commit.retry(CONFLICT_BACKOFF).when(|e| e.reason == Reason::KnowledgeConflict).await
}
