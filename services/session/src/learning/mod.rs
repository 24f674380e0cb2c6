//! Learning: the model proposes, and this module decides.
//!
//! `quote` finds evidence, `draft` judges edits and `summary` reports them, all pure. What is here
//! reads the store for them.

mod draft;
mod quote;
mod summary;

use afterword_kit::{Reason, Result, new_id, now_micros};
use afterword_proto::{
    internal::v1::{Action, Changeset, Findings, ListMessagesRequest, Proposal, Rows},
    v1::{Author, Evidence, Part, Role},
};
use backon::{ExponentialBuilder, Retryable};

pub(crate) use self::draft::{Draft, MAX_CONTENT_BYTES, Refusal};
use self::quote::Quote;
use crate::store::ProfileStore;

/// What a review comes to.
#[derive(Default)]
pub(crate) struct Lesson {
    pub(crate) changeset: Option<Changeset>,
    pub(crate) summary: String,
    pub(crate) budget_spent: bool,
}

/// An empty draft on the profile's current knowledge.
pub(crate) async fn draft(store: &ProfileStore) -> Result<Draft> {
    let (revision, memories) = store.knowledge().await?;
    Ok(Draft::new(revision, memories, now_micros()))
}

/// Finds a proposal's quote among the user's active messages, the newest first, and cites it.
///
/// The search is in the store, not in what the worker says it showed the model.
pub(crate) async fn ground(
    store: &ProfileStore,
    session_id: &str,
    mut proposal: Proposal,
) -> Result<Result<Proposal, Refusal>> {
    let quote = match Quote::new(&proposal.evidence.take().unwrap_or_default().quote) {
        Ok(quote) => quote,
        Err(refusal) => return Ok(Err(refusal)),
    };
    let mut request = ListMessagesRequest {
        session_id: session_id.to_owned(),
        rows: Rows::Normal.into(),
        newest_first: true,
        limit: 500,
        ..ListMessagesRequest::default()
    };
    loop {
        let page = store.messages(request.clone()).await?;
        request.after_position = page.messages.last().map(|message| message.position);
        let quote = quote.clone();
        let search = move || {
            let mut said = page.messages.into_iter().filter(|message| message.role() == Role::User);
            said.find_map(|m| {
                Some((m.message_id, quote.find_in(&Part::joined_text(&m.parts))?.to_owned()))
            })
        };
        // A page can hold one very large message.
        if let Ok(Some((message_id, quote))) = tokio::task::spawn_blocking(search).await {
            proposal.evidence =
                Some(Evidence { session_id: request.session_id, message_id, quote });
            if proposal.action() == Action::Add {
                proposal.memory_id = new_id();
            }
            return Ok(Ok(proposal));
        }
        if !page.more {
            return Ok(Err(Refusal::NotSaid));
        }
    }
}

/// Decides a review's proposals again, on the knowledge of this moment.
pub(crate) fn conclude(
    mut draft: Draft,
    findings: &Findings,
    session_id: &str,
    run_id: &str,
) -> Lesson {
    let mut refusals = findings.refusals.clone();
    for proposal in &findings.proposals {
        if let Err(refusal) = draft.propose(proposal) {
            *refusals.entry(refusal.label().to_owned()).or_default() += 1;
        }
    }
    Lesson {
        summary: summary::write(draft.edits(), &refusals, findings.budget_spent),
        changeset: draft.into_changeset(Author::Agent, session_id, run_id),
        budget_spent: findings.budget_spent,
    }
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
