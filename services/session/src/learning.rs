//! Reads the store for the rules on learning, which do no I/O of their own. A decision reads the histories of the
//! items that it needs, and no others.

use afterword_kit::{Reason, Result, SessionId, now_micros, pool, timestamp};
use afterword_knowledge::rules::{Draft, Ledger, MAX_MEMORY_BYTES, Origin};
use afterword_proto::{
    internal::v1::{
        EditRecord, Item, ListChangesetsRequest, ListEditsRequest, ListSessionsRequest,
        RankMemoriesRequest, RecallRequest,
    },
    v1::{self, RecallKind, Role},
};
use backon::{ExponentialBuilder, Retryable};

use crate::store::ProfileStore;

/// Pauses between tries at a change. An item has no owner, so whoever loses a race for it decides again.
const CONFLICT_BACKOFF: ExponentialBuilder = ExponentialBuilder::new()
    .with_min_delay(std::time::Duration::from_millis(2))
    .with_max_delay(std::time::Duration::from_millis(200))
    .with_max_times(24)
    .with_jitter();

/// More than a brief shows, since a review may have changed some.
const NEAREST: u8 = 5;
/// How many later messages a new memory is held against, how many hits those are chosen from, and how much of each is shown.
const LATER_MESSAGES: usize = 2;
const LATER_HITS: i32 = 8;
const LATER_BYTES: u32 = 600;
/// By one check.
const MAX_CHECKED: u8 = 64;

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

/// The keys of the stored items that a proposed one is compared with, the nearest first.
///
/// A few of the core's memories follow, since a correction may share no word with what it corrects, and no vector may be there.
pub(crate) async fn nearest(
    store: &ProfileStore,
    item: &Item,
    project: &str,
) -> Result<Vec<String>> {
    let kind = if item.as_skill().is_some() { RecallKind::Skill } else { RecallKind::Memory };
    let wanted = v1::RecallRequest {
        query: item.gist().to_owned(),
        kinds: vec![kind.into()],
        limit: NEAREST.into(),
        project: project.to_owned(),
        ..Default::default()
    };
    let request =
        RecallRequest { wanted: Some(wanted), only_shared_memories: true, ..Default::default() };
    let mut keys: Vec<_> =
        store.recalled_items(request).await?.iter().map(|edit| edit.item().key()).collect();
    if kind == RecallKind::Memory && keys.len() < NEAREST.into() {
        let request = RankMemoriesRequest {
            snapshot: u64::MAX,
            project: project.to_owned(),
            max_bytes: u64::from(NEAREST) * MAX_MEMORY_BYTES as u64,
            bytes_per_memory: MAX_MEMORY_BYTES as u64 / 2,
            ..Default::default()
        };
        let core = store.rank_memories(request).await?.into_iter();
        let more: Vec<_> =
            core.map(|memory| Item::from(memory).key()).filter(|key| !keys.contains(key)).collect();
        keys.extend(more);
    }
    Ok(keys)
}

/// What the user has said near to a fact since they said it, in other sessions.
///
/// "I sold the van" removes nothing if it is reviewed before "I drive a van". The message is its only record, and an undo
/// takes that back too.
pub(crate) async fn said_since(
    store: &ProfileStore,
    session_id: &SessionId,
    memory: &v1::Memory,
    said_at: i64,
) -> Result<Vec<String>> {
    // As a rule there is none, and then the index of messages need not be read.
    let latest = ListSessionsRequest { limit: 2, include_archived: true, ..Default::default() };
    let (latest, _) = store.sessions(latest).await?;
    if !latest.iter().any(|other| other.id != *session_id && other.updated_at > said_at) {
        return Ok(Vec::new());
    }
    let wanted = v1::RecallRequest {
        query: memory.content.clone(),
        kinds: vec![RecallKind::Message.into()],
        limit: LATER_HITS,
        project: memory.project.clone(),
        after: Some(timestamp(said_at.saturating_add(1))),
        ..Default::default()
    };
    let request = RecallRequest {
        wanted: Some(wanted),
        except_session_id: session_id.into(),
        text_bytes: LATER_BYTES,
        selective: true,
        ..Default::default()
    };
    let said = store.recall(request).await?.hits.into_iter().filter(|hit| hit.role() == Role::User);
    Ok(said.map(|hit| hit.text).take(LATER_MESSAGES).collect())
}

/// The newest of a session's unchecked edits, oldest first, each with the data of the files that it writes.
pub(crate) async fn unchecked(
    store: &ProfileStore,
    session_id: &SessionId,
) -> Result<Vec<EditRecord>> {
    let request = ListChangesetsRequest {
        session_id: session_id.into(),
        pending_only: true,
        limit: MAX_CHECKED.into(),
        ..Default::default()
    };
    let changesets = store.changesets(request).await?.entries.into_iter().rev();
    let edits = changesets.flat_map(|entry| entry.steps).filter_map(|step| step.edit);
    Ok(edits.filter(EditRecord::is_unchecked).take(MAX_CHECKED.into()).collect())
}
