//! The `session_search` tool. It takes no profile, so the model cannot name another.

use afterword_kit::{Result, text::cut};
use afterword_proto::{internal::v1::SearchRequest, v1::SearchHit};
use serde::Deserialize;
use serde_json::json;

use super::Outcome;
use crate::context::Context;

const HITS: u32 = 10;
const MAX_QUERY_BYTES: usize = 4000;

#[derive(Deserialize)]
pub(super) struct Arguments {
    query: String,
}

pub(super) async fn run(context: &Context<'_>, arguments: Arguments) -> Result<Outcome> {
    let request = SearchRequest {
        profile: context.session.0.to_string(),
        query: cut(&arguments.query, MAX_QUERY_BYTES).to_owned(),
        limit: HITS,
        ..SearchRequest::default()
    };
    // A damaged index costs this call, and never the turn.
    let found =
        context.worker.store.call_once(request, |mut c, r| async move { c.search(r).await });
    let Ok(found) = found.await else {
        return Ok(Outcome::Refused("search is not working at the moment".to_owned()));
    };
    if found.hits.is_empty() {
        return Ok(Outcome::Done("No message has all of those words.".to_owned()));
    }
    let line = |hit: &SearchHit| {
        let time =
            hit.created_at.map(|time| prost_types::Timestamp { nanos: 0, ..time }.to_string());
        let SearchHit { session_id, session_title, snippet, .. } = hit;
        json!({"session": session_id, "title": session_title, "time": time, "role": hit.role().label(), "text": snippet})
            .to_string()
    };
    Ok(Outcome::Done(found.hits.iter().map(line).collect::<Vec<_>>().join("\n")))
}
