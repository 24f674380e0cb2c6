//! Chooses the items that a prompt brings along: those added since the snapshot, and, where the core cannot hold all,
//! those that bear on it. None is one that the conversation has been shown.

use std::{collections::HashSet, sync::Arc, time::Duration};

use afterword_kit::{
    Result,
    text::{abridge, cut},
};
use afterword_proto::{
    internal::v1::{EditRecord, MessageRecord},
    v1::{Part, RecallKind, RecalledItem, Role, WarningKind},
};
use futures::future::try_join_all;
use tokio::time::timeout;

use crate::{
    context::Context,
    head,
    knowledge::{Choice, Period},
    offer::Offer,
};

/// Of a longer prompt both ends count, since people ask before or after what they paste.
const QUERY_BYTES: usize = 600;
/// A prompt this short may mean nothing without the exchange before it.
const FOLLOW_UP_BYTES: usize = 100;
/// A small model overlooks the one memory that answers it among many that do not.
const HITS: Choice = Choice { limit: 40, selective: true };
/// An index is never worth a longer wait. What has been read of it by then is kept for the next prompt.
const PATIENCE: Duration = Duration::from_secs(10);

/// For the last of `messages`, which is the user's.
pub(crate) async fn choose(
    context: &Context<'_>,
    messages: &[Arc<MessageRecord>],
) -> Result<Vec<RecalledItem>> {
    let (mut newer, has_all) = newer(context).await?;
    let is_complete = has_all && context.core().lists.is_whole();
    if is_complete && newer.is_empty() {
        return Ok(newer);
    }
    let shown = shown(context, messages);
    newer.retain(|item| !shown(item));
    if is_complete {
        return Ok(newer);
    }
    let room = context.room().for_recall();
    let mut chosen = fit(newer, room / 2);
    // A retry's prompt has had its share.
    if messages.last().is_some_and(|prompt| !prompt.recalled.is_empty()) {
        return Ok(chosen);
    }
    let near = near(context, queries(messages), HITS).await;
    let known: HashSet<_> = chosen.iter().map(RecalledItem::key).collect();
    chosen.extend(near.into_iter().filter(|item| !known.contains(&item.key()) && !shown(item)));
    Ok(fit(chosen, room))
}

/// Tells whether the core or one of these messages has an item, at its version.
pub(crate) fn shown<'a>(
    context: &'a Context<'_>,
    messages: &[Arc<MessageRecord>],
) -> impl Fn(&RecalledItem) -> bool + use<'a> {
    let (core, recalled) = (context.core(), messages.iter().flat_map(|message| &message.recalled));
    let recalled: HashSet<_> = recalled.map(|item| (item.key(), item.version)).collect();
    move |item| core.shows(item) || recalled.contains(&(item.key(), item.version))
}

/// The best items for each query by turns, each once. If recall fails there are none, and the run goes on.
pub(crate) async fn near(
    context: &Context<'_>,
    queries: Vec<String>,
    choice: Choice,
) -> Vec<RecalledItem> {
    let kinds = [RecallKind::Memory, RecallKind::Skill];
    let kinds = &kinds[..if context.core().has_unlisted_skills() { 2 } else { 1 }];
    let asked = queries.iter().map(|query| context.knowledge().nearest(kinds, query, choice));
    let Ok(Ok(found)) = timeout(PATIENCE, try_join_all(asked)).await else {
        tracing::warn!("cannot recall; going on without");
        let message =
            "Recall failed, so the model may lack some memories; `afterword doctor` may say why.";
        let _ = context.owner.warn(WarningKind::RecallFailed, message.to_owned()).await;
        return Vec::new();
    };
    let is_offered = |edit: &&EditRecord| {
        edit.item().as_skill().is_none_or(|skill| context.core().offers(&skill.name))
    };
    let by_turns =
        (0..choice.limit).flat_map(|place| found.iter().filter_map(move |edits| edits.get(place)));
    let mut seen = HashSet::new();
    by_turns
        .filter(is_offered)
        .filter(|edit| seen.insert(&edit.edit_id))
        .filter_map(EditRecord::recalled)
        .collect()
}

/// The first that fit. One that is too long for what is left does not keep out those after it.
pub(crate) fn fit(mut items: Vec<RecalledItem>, mut room: usize) -> Vec<RecalledItem> {
    items.retain(|item| room.checked_sub(head::line_bytes(item)).map(|left| room = left).is_some());
    items
}

pub(crate) fn query(message: &MessageRecord) -> String {
    abridge(&Part::labelled_text(&message.parts), QUERY_BYTES).into_owned()
}

/// What others have added or changed since the snapshot, newest first, and whether that is all of it.
async fn newer(context: &Context<'_>) -> Result<(Vec<RecalledItem>, bool)> {
    let (basis, knowledge, room) = (context.basis(), context.knowledge(), context.room());
    if basis.stamp.revision <= basis.snapshot {
        return Ok((Vec::new(), true));
    }
    let left = room.bytes.saturating_sub(context.core().lists.len());
    let bytes = if context.core().lists.is_whole() { left } else { room.for_recall() };
    let period = Period::since(basis.snapshot).except(&context.session.1);
    let found = knowledge.memories(period, bytes, room.bytes_per_memory()).await?;
    let mut items: Vec<RecalledItem> = found.memories.into_iter().map(Into::into).collect();
    // A model without tools would need a skill's body too, which only the next snapshot gives it.
    if room.has_tools && basis.stamp.skills_revision > basis.snapshot {
        let skills = knowledge.skills(period, false).await?.into_iter();
        items.extend(skills.filter(|skill| Offer::of(skill) == Offer::Always).map(Into::into));
    }
    let has_all = !found.more && items.iter().map(head::line_bytes).sum::<usize>() <= bytes;
    Ok((items, has_all))
}

fn queries(messages: &[Arc<MessageRecord>]) -> Vec<String> {
    let mut latest = messages.iter().rev();
    let Some(prompt) = latest.next().map(|prompt| query(prompt)) else { return Vec::new() };
    let last =
        |role| latest.clone().find(|message| message.role() == role).map(|message| query(message));
    let in_context = last(Role::User).filter(|_| prompt.len() < FOLLOW_UP_BYTES).map(|before| {
        format!(
            "{}\n{}\n{prompt}",
            cut(&before, QUERY_BYTES / 2),
            cut(&last(Role::Assistant).unwrap_or_default(), QUERY_BYTES / 4)
        )
    });
    [prompt].into_iter().chain(in_context).collect()
}
