//! The memory that a message ends, or asks to forget. `applied` are the review's edits so far, which no store has yet.

use afterword_kit::Result;
use afterword_knowledge::words::roots;
use afterword_proto::{
    internal::v1::EditRecord,
    v1::{Memory, RecallKind},
};

use super::passages::{Exchange, Passage};
use crate::{
    context::Context,
    knowledge::{Choice, Items},
    opinion, question,
};

/// Of the stored memories and of the review's own, how many a wish to forget is held against.
const FORGETTABLE: usize = 3;

/// "I have left the choir" leaves no fact to keep, so nothing new would be held against the memory of the choir.
pub(super) async fn ended(
    context: &Context<'_>,
    applied: &[EditRecord],
    passage: &Passage,
) -> Result<Option<Memory>> {
    let nearest =
        context.knowledge().nearest(&[RecallKind::Memory], &passage.text, Choice::best(1)).await?;
    let is_changed_in = |edits: &[EditRecord], edit: &EditRecord| {
        edits.iter().any(|other| other.item().is_same(edit.item()))
    };
    let stored = nearest.iter().filter(|edit| !is_changed_in(applied, edit));

    let spoken = roots(&passage.text);
    let shared = |edit: &&EditRecord| roots(edit.item().gist()).intersection(&spoken).count();
    let is_earlier =
        |edit: &&EditRecord| edit.citations.iter().all(|cited| cited.position < passage.position);
    let standing = (1..)
        .zip(applied)
        .filter(|(next, edit)| !is_changed_in(&applied[*next..], edit))
        .map(|(_, edit)| edit);
    let own = standing.filter(is_earlier).max_by_key(shared).filter(|edit| shared(edit) > 0);

    for memory in stored.chain(own).filter_map(EditRecord::memory) {
        if opinion::has_ended(
            context.asker(),
            &memory.content,
            passage.reply_before(),
            &passage.text,
        )
        .await?
        {
            return Ok(Some(memory));
        }
    }
    Ok(None)
}

/// "That" is among what has just been learned, or what is near to the last exchange. Asked about each in turn, a small
/// model would forget them all.
pub(super) async fn to_forget(
    context: &Context<'_>,
    applied: &[EditRecord],
    passage: &Passage,
) -> Result<Option<Memory>> {
    let Passage { text, before: Exchange { message, reply }, .. } = passage;
    let (query, choice) = (format!("{text}\n{reply}\n{message}"), Choice::best(FORGETTABLE));
    let stored = context.knowledge().nearest(&[RecallKind::Memory], &query, choice).await?;
    let is_stored =
        |memory: &Memory| stored.iter().any(|edit| edit.item().name() == memory.memory_id);
    let known: Items = stored.iter().chain(applied).collect();
    let newest_first = known.memories.iter().rev().enumerate();
    let offered = newest_first.filter(|(age, memory)| *age < FORGETTABLE || is_stored(memory));
    let offered: Vec<_> = offered.map(|(_, memory)| memory).collect();
    if offered.is_empty() {
        return Ok(None);
    }
    let [a, b, c, d, e, f] =
        std::array::from_fn(|place| offered.get(place).map_or("", |memory| &memory.content));
    let meant =
        context.asker().sort(&question::WHICH, [a, b, c, d, e, f, message, reply, text]).await?;
    let place = meant.and_then(|number| number.parse::<usize>().ok()?.checked_sub(1));
    // If the model names none, the one that the last exchange spoke of is put to the second opinion.
    let spoken = roots(&query);
    let shared = |memory: &&&Memory| roots(&memory.content).intersection(&spoken).count();
    let spoken_of = || offered.iter().max_by_key(shared).filter(|memory| shared(memory) > 1);
    Ok(place
        .and_then(|place| offered.get(place))
        .or_else(spoken_of)
        .map(|memory| (*memory).clone()))
}
