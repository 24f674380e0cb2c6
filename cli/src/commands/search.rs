//! `afterword search`.

use afterword_client::{
    v1::{SearchHit, SearchRequest},
    wording::local_time,
};
use afterword_kit::text::preview;
use anyhow::Result;

use super::Remote;
use crate::{args::Search, output};

pub(super) async fn run(remote: &Remote, args: Search) -> Result<()> {
    let request = SearchRequest {
        profile: remote.profile(),
        session_id: args.session.unwrap_or_default(),
        query: args.words.join(" "),
        ..Default::default()
    };
    if remote.print_list(args.limit, request, describe).await? == 0 {
        output::note("No message has all of those words.");
    }
    Ok(())
}

fn describe(hit: &SearchHit) -> String {
    let place = format!(
        "{}  {}  {}",
        hit.session_id,
        local_time(hit.created_at),
        preview(&hit.session_title, 60)
    );
    format!("{}\n    {}: {}", place.trim_end(), hit.role().label(), hit.snippet)
}
