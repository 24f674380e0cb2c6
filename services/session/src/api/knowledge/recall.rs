//! Recall, which the store ranks.

use afterword_kit::{Error, Result, micros, text::cut};
use afterword_proto::{
    MAX_QUERY_BYTES,
    internal::v1::{self as internal, Item, ListItemsRequest},
    v1::*,
};

use super::{Call, input};

const USUAL_HITS: i32 = 10;
const TEXT_BYTES: u32 = 2000;

pub(crate) async fn recall(call: Call, request: RecallRequest) -> Result<RecallResponse> {
    input::label("session_id", &request.session_id)?;
    for kind in &request.kinds {
        if input::choice::<RecallKind>("kinds", *kind)? == RecallKind::Unspecified {
            return Err(Error::invalid(
                "kinds",
                "has one that is unspecified; leave it empty for all",
            ));
        }
    }
    if request
        .after
        .zip(request.before)
        .is_some_and(|(after, before)| micros(after) > micros(before))
    {
        return Err(Error::invalid("after", "is later than `before`; swap the two"));
    }
    let limit = match request.limit {
        ..0 => return Err(Error::invalid("limit", "is negative; give 0 for the usual number")),
        0 => USUAL_HITS,
        limit => limit,
    };
    let (query, project) = (
        cut(&request.query, MAX_QUERY_BYTES).to_owned(),
        input::project(&request.project)?.to_owned(),
    );
    let (with_sources, wanted) =
        (request.with_sources, Some(RecallRequest { query, limit, project, ..request }));
    let request = internal::RecallRequest { wanted, text_bytes: TEXT_BYTES, ..Default::default() };
    let mut found = call.store.recall(request).await?;
    for hit in found.hits.iter_mut().filter(|_| with_sources) {
        add_sources(&call, hit).await?;
    }
    Ok(found)
}

async fn add_sources(call: &Call, hit: &mut RecallHit) -> Result<()> {
    let item = match hit.kind() {
        RecallKind::Memory => Item::memory_named(&hit.memory_id),
        RecallKind::Skill => Item::skill_named(&hit.skill_name),
        RecallKind::Message | RecallKind::Unspecified => return Ok(()),
    };
    let query = ListItemsRequest {
        item_key: item.key(),
        without_bodies: true,
        limit: 1,
        ..Default::default()
    };
    if let Some(edit) = call.store.items(query).await?.items.pop() {
        // Its evidence is then the wish to forget a part, which may repeat that part.
        let evidence = if edit.leaves_a_remainder() { Vec::new() } else { edit.evidence() };
        (hit.author, hit.evidence) = (edit.author, evidence);
    }
    Ok(())
}
