//! Learning: the model proposes, and this module decides.
//!
//! A proposal's `claim` is looked up in the conversation (`inquiry`), which raises a doubt or none
//! (`support`). It is then held against the profile's `ledger` (`decide`), and becomes an edit of a `draft`.
//! All of that is pure. What is here reads the store for it.

mod claim;
mod decide;
mod diff;
mod draft;
mod findings;
mod inquiry;
mod ledger;
mod quote;
mod reasons;
mod rulings;
mod secret;
mod summary;
mod support;

use afterword_kit::{Reason, Result, new_id, now_micros};
use afterword_proto::v1::Part;
use afterword_proto::{
    internal::v1::{
        Candidate, EditRecord, Item, ListMessagesRequest, Proposal, Rows, Verdict, item::Kind,
    },
    v1::{EditAction, EditReason, Memory},
};
use backon::{ExponentialBuilder, Retryable};

use self::{
    claim::Claim, inquiry::Inquiry, ledger::Ledger, quote::Quote, secret::holds_secret,
    support::Weight,
};
pub(crate) use self::{
    claim::{MAX_MEMORY_BYTES, as_written},
    diff::diff,
    draft::{Draft, Origin},
    findings::{Lesson, forget_from},
    reasons::explanation,
    rulings::{Selection, no_changeset},
};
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

/// Looks a proposal up in the session's active messages: in the store, not in what the worker says it
/// showed the model.
pub(crate) async fn ground(
    store: &ProfileStore,
    draft: &Draft,
    proposal: Proposal,
) -> Result<Candidate> {
    let (proposal, inquiry) = open(draft, proposal);
    let mut inquiry = match inquiry {
        Ok(inquiry) => inquiry,
        Err(reason) => return Ok(refused_unread(&proposal, reason)),
    };
    let mut request = ListMessagesRequest {
        session_id: draft.changeset.session_id.clone(),
        rows: Rows::Normal.into(),
        limit: u32::MAX,
        ..ListMessagesRequest::default()
    };
    loop {
        let page = store.messages(request.clone()).await?;
        request.after_position = page.messages.last().map(|message| message.position);
        let parts = page.messages.iter().flat_map(|message| &message.parts);
        let files: Vec<_> =
            parts.filter_map(Part::as_attachment).filter(|file| !file.is_image()).collect();
        for file in files {
            let data = store.blob(&request.session_id, &file.sha256).await?;
            inquiry =
                aside(inquiry, move |inquiry| inquiry.push_file(&String::from_utf8_lossy(&data)))
                    .await?;
        }
        inquiry = aside(inquiry, move |inquiry| {
            page.messages.iter().for_each(|message| inquiry.push(message))
        })
        .await?;
        if !page.more {
            return Ok(close(proposal, inquiry));
        }
    }
}

/// Strips a proposal of all that is the server's to set, and begins its inquiry unless it needs none.
fn open(draft: &Draft, mut proposal: Proposal) -> (Proposal, Result<Inquiry, EditReason>) {
    let [adds, removes] =
        [EditAction::Add, EditAction::Remove].map(|action| proposal.action() == action);
    proposal.item = proposal.item.and_then(|item| item.kind).map(|kind| match kind {
        Kind::Memory(Memory { memory_id, target, content, .. }) => {
            let is_known = draft.current(&Item::memory_named(&memory_id)).is_some();
            let memory_id = if adds {
                new_id()
            } else if is_known {
                memory_id
            } else {
                String::new()
            };
            let content = if removes { "" } else { content.trim() }.to_owned();
            Memory { memory_id, target, content, ..Memory::default() }.into()
        }
        Kind::Skill(skill) => as_written(skill).into(),
    });
    let current = proposal.item.as_ref().and_then(|item| draft.current(item)).filter(|_| !adds);
    let claim = Claim::new(&proposal, current.map(EditRecord::item));
    let inquiry = match Quote::new(&proposal.quote) {
        _ if holds_secret(&proposal.quote) || !claim.removes && holds_secret(&claim.text) => {
            Err(EditReason::Secret)
        }
        quote => quote.map(|quote| Inquiry::new(claim, quote, &draft.changeset.session_id)),
    };
    (proposal, inquiry)
}

fn close(proposal: Proposal, inquiry: Inquiry) -> Candidate {
    let Weight { doubt, detail, citations } = support::weigh(&inquiry);
    if doubt == EditReason::Secret {
        return refused_unread(&proposal, doubt);
    }
    Candidate {
        proposal: Some(Proposal { quote: String::new(), ..proposal }),
        citations,
        doubt: doubt.into(),
        detail,
    }
}

/// Keeps nothing that the model wrote, since any of it may be a secret.
pub(crate) fn refused_unread(proposal: &Proposal, reason: EditReason) -> Candidate {
    let is_skill = proposal.item.as_ref().and_then(Item::as_skill).is_some();
    let item = Some(if is_skill { Item::skill_named("") } else { Item::memory_named("") });
    let proposal = Some(Proposal { action: proposal.action, item, ..Proposal::default() });
    Candidate { proposal, doubt: reason.into(), ..Candidate::default() }
}

pub(crate) fn verdict(edit: EditRecord) -> Verdict {
    Verdict { explanation: reasons::for_model(edit.reason(), &edit.detail), edit: Some(edit) }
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

#[cfg(test)]
mod tests;

/// Off the runtime's threads, since one message or file can be very large.
async fn aside(
    mut inquiry: Inquiry,
    read: impl FnOnce(&mut Inquiry) + Send + 'static,
) -> Result<Inquiry> {
    let read = move || {
        read(&mut inquiry);
        inquiry
    };
    tokio::task::spawn_blocking(read).await.map_err(|_| crate::actor::shutting_down())
}
