//! `afterword recall` and `afterword memory search`.

use afterword_client::{
    handle,
    v1::*,
    wording::{self, indented, local_time},
};
use afterword_kit::{
    text::{counted, preview},
    timestamp,
};
use anyhow::{Result, ensure};

use super::Remote;
use crate::{
    args::{Recall, RecallOf},
    output, vectors,
};

pub(super) async fn run(remote: &Remote, args: Recall) -> Result<()> {
    let kind = |kind: &RecallOf| match kind {
        RecallOf::Memory => RecallKind::Memory,
        RecallOf::Skill => RecallKind::Skill,
        RecallOf::Message => RecallKind::Message,
    };
    let [after, before] =
        [args.after, args.before].map(|time| time.map(|time| timestamp(time.as_microsecond())));
    let request = RecallRequest {
        profile: remote.profile(),
        query: args.query.join(" "),
        limit: args.limit,
        kinds: args.kinds.iter().map(kind).map(i32::from).collect(),
        project: args.project.unwrap_or_default(),
        session_id: args.session.unwrap_or_default(),
        after,
        before,
        with_sources: false,
    };
    print(remote, request).await
}

pub(super) async fn print(remote: &Remote, request: RecallRequest) -> Result<()> {
    ensure!(!request.query.trim().is_empty(), "the query is empty; say what to look for");
    let found = remote.client.call(request).await?;
    found.hits.iter().try_for_each(|hit| remote.output.item(hit, describe))?;
    if found.hits.is_empty() {
        output::note("Nothing bears on that.");
    }
    if !found.by_meaning {
        // Only an admin may ask why.
        let why = vectors::embedder(&remote.client, &remote.profile)
            .await
            .map(|embedder| wording::embedder(&embedder));
        output::note(&format!("Recall is {}.", why.as_deref().unwrap_or("by words alone")));
    } else if found.index_pending > 0 {
        output::note(&format!(
            "{} found by words alone so far.",
            counted(found.index_pending, "text is", "texts are")
        ));
    }
    Ok(())
}

fn describe(hit: &RecallHit) -> String {
    let (time, text) = (local_time(hit.said_at), indented(hit.text.trim()));
    match hit.kind() {
        RecallKind::Memory => format!("memory {}  {time}\n    {text}", handle(&hit.memory_id)),
        RecallKind::Skill => format!("skill {}  {time}\n    {text}", hit.skill_name),
        RecallKind::Message | RecallKind::Unspecified => {
            let place =
                format!("session {}  {time}  {}", hit.session_id, preview(&hit.session_title, 60));
            format!("{}\n    {}: {}", place.trim_end(), hit.role().label(), preview(&hit.text, 400))
        }
    }
}
