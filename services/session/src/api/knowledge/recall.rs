//! Recall, which the store ranks.

use afterword_kit::{Error, Result, micros, text::cut};
use afterword_proto::{internal::v1 as internal, v1::*};

use super::{Call, input};

const USUAL_HITS: i32 = 10;
const MAX_QUERY_BYTES: usize = 4000;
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
    let wanted = Some(RecallRequest { query, limit, project, ..request });
    call.store
        .recall(internal::RecallRequest { wanted, text_bytes: TEXT_BYTES, ..Default::default() })
        .await
}
