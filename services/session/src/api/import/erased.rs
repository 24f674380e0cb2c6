//! Keeps an import from undoing an erasure, under whatever id it brings a conversation.

use afterword_kit::{Error, Reason, Result, new_id};
use afterword_knowledge::{
    exchange::{Exchange, Exchanges},
    index::forgotten_session,
};
use afterword_proto::internal::v1::ListEditsRequest;

use crate::{api::Call, plan::Transcript};

pub(super) fn exchanges(transcript: &Transcript) -> Vec<Exchange> {
    let mut exchanges = Exchanges::default();
    transcript.messages.iter().for_each(|row| exchanges.push(row));
    exchanges.finish()
}

/// A turn that taught an erased item stays out of recall, and counts as said before the erasure. With `unless_forgotten`,
/// the session of that id and any copy of a forgotten one are refused, and a part of one is neither recalled nor reviewed.
pub(super) async fn heed(
    call: &Call,
    transcript: &mut Transcript,
    exchanges: &[Exchange],
    unless_forgotten: bool,
    session_id: Option<&str>,
) -> Result<()> {
    let mut likenesses = Vec::from_iter(exchanges.iter().map(|one| one.unlearned()));
    let mut signs = Vec::new();
    if unless_forgotten {
        let first = exchanges.iter().find(|one| !one.is_rewound);
        signs.extend(exchanges.iter().filter_map(|last| Some(first?.forgotten_through(*last))));
        signs.extend(session_id.map(forgotten_session));
        likenesses.extend(exchanges.iter().map(|one| one.forgotten()).chain(signs.clone()));
    }
    if likenesses.is_empty() {
        return Ok(());
    }
    let erased =
        call.store.histories(ListEditsRequest { likenesses, ..Default::default() }).await?.erased;
    if signs.iter().any(|sign| erased.contains_key(sign)) {
        let message =
            "it was deleted here to be forgotten; import it into another profile to have it again";
        return Err(Error::new(Reason::KnowledgeConflict, message));
    }
    let forgotten =
        exchanges.iter().take_while(|one| erased.contains_key(&one.forgotten())).count();
    if forgotten > 0 {
        let rows = exchanges.get(forgotten).map_or(transcript.messages.len(), |next| next.place);
        transcript.reviewed_through = transcript.reviewed_through.max(rows as u64);
    }
    for exchange in exchanges {
        let hashes = [exchange.unlearned(), exchange.forgotten()];
        let Some(erased_at) = hashes.iter().filter_map(|hash| erased.get(hash)).min() else {
            continue;
        };
        let prompt = &mut transcript.messages[exchange.place];
        prompt.created_at = prompt.created_at.min(erased_at.saturating_sub(1));
        if prompt.message_id.is_empty() {
            prompt.message_id = new_id();
        }
        transcript.forgotten_prompt_ids.insert(prompt.message_id.clone());
    }
    Ok(())
}
