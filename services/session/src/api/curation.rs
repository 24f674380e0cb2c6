//! Starting a curation. A profile's curations are the runs of one session, whose owner keeps them to one at a time.

use afterword_kit::{Reason, Result};
use afterword_proto::{CURATION_KEY, v1::*};

use super::{Call, sessions};
use crate::{plan, route::Route};

pub(crate) async fn curate(call: Call, _: CurateRequest) -> Result<CurateResponse> {
    start(&call, false).await
}

pub(crate) async fn start(call: &Call, automatic: bool) -> Result<CurateResponse> {
    let models = call.models().await;
    let session = match call.store.session_by_key(CURATION_KEY).await {
        Err(error) if error.reason == Reason::SessionNotFound => {
            // A new session would count as a curation that has been.
            plan::choose_model("", &models)?;
            let request =
                ResolveSessionRequest { source_key: CURATION_KEY.to_owned(), ..Default::default() };
            sessions::resolve(Call { key: None, ..call.clone() }, request).await?;
            call.store.session_by_key(CURATION_KEY).await?
        }
        found => found?,
    };
    call.mutate(&session.id, Route::Curate, move |change| change.curate(automatic, &models)).await
}
