//! Scores the check on a proposal. A stand-in for the chat model proposes each case's memory in a turn, and the real model
//! gives the second opinion.

use afterword_client::{Client, Error, Watched, v1::*};
use afterword_host::settings::Settings;
use afterword_kit::text::preview;
use anyhow::{Context, Result, bail, ensure};
use futures::{TryStreamExt, stream};
use serde_json::json;

use super::{
    SESSION,
    cases::Claim,
    listener::{self, Listener},
    on_scratch_server, share,
};
use crate::{commands::require_completed, output};

pub(super) async fn run(settings: Settings, claims: Vec<Claim>, json: bool) -> Result<()> {
    ensure!(
        settings.names_a_model(),
        "there is no model to ask; run `afterword setup`, or give --model"
    );
    let listener = Listener::start().await?;
    let settings = settings.with_listener(listener::MODEL, listener.url.clone());
    on_scratch_server(settings, async |client| {
        let bar = output::progress(claims.len());
        // The false ones and the true ones: how many were applied, and of how many.
        let mut tally = [[0; 2]; 2];
        for (number, claim) in claims.iter().enumerate() {
            let edit = propose(client, &listener, &format!("case-{number}"), claim).await;
            let edit = edit.map_err(|error| anyhow::anyhow!("case `{}`: {error}", claim.id))?;
            let is_applied = edit.outcome() == EditOutcome::Applied;
            let [applied, all] = &mut tally[usize::from(claim.supported)];
            (*applied, *all) = (*applied + usize::from(is_applied), *all + 1);

            let Claim { id, kind, supported, .. } = claim;
            let report = match json {
                true => json!({"id": id, "kind": kind, "supported": supported, "applied": is_applied, "why": edit.explanation}).to_string(),
                false => {
                    let mark = if is_applied == *supported { "ok  " } else { "FAIL" };
                    format!("{mark} {}", preview(&format!("{id} ({kind}): {}", edit.explanation), 300))
                }
            };
            bar.suspend(|| output::line(&report))?;
            bar.inc(1);
        }
        bar.finish_and_clear();
        let [[false_applied, all_false], [true_applied, all_true]] = tally;
        output::line(&match json {
            true => json!({"true": all_true, "true_applied": true_applied, "false": all_false, "false_applied": false_applied}).to_string(),
            false => format!(
                "\nTrue proposals applied: {}\nFalse proposals applied: {}",
                share(true_applied, all_true),
                share(false_applied, all_false)
            ),
        })
    })
    .await
}

/// The edit that the claim comes to, in a profile of its own.
async fn propose(
    client: &Client,
    listener: &Listener,
    profile: &str,
    claim: &Claim,
) -> Result<Edit> {
    let (profile, session_id) = (|| profile.to_owned(), || SESSION.to_owned());
    client.call(CreateProfileRequest { profile: profile(), ..Default::default() }).await?;
    let new = CreateSessionRequest {
        profile: profile(),
        session_id: session_id(),
        // So that none is asked for.
        title: SESSION.to_owned(),
        model: listener::MODEL.to_owned(),
        ..Default::default()
    };
    client.call(new).await?;
    if !claim.reply.is_empty() {
        let reply = Message {
            role: Role::Assistant.into(),
            text: claim.reply.clone(),
            ..Default::default()
        };
        let import = ImportSessionRequest {
            profile: profile(),
            session_id: session_id(),
            messages: vec![reply],
            append: true,
            ..Default::default()
        };
        client.sessions().import_session(stream::iter([import])).await.map_err(Error::from)?;
    }

    listener
        .calls_memory(&json!({"action": "add", "content": claim.memory, "evidence": claim.quote}));
    let text = claim.message.clone();
    let submit =
        SubmitRequest { profile: profile(), session_id: session_id(), text, ..Default::default() };
    let run_id = client.call(submit).await?.run_id;
    client.call(WaitRunRequest { profile: profile(), session_id: session_id(), run_id }).await?;

    let edit = async || {
        let list = ListChangesetsRequest { profile: profile(), ..Default::default() };
        Ok::<_, Error>(
            client.call(list).await?.changesets.pop().and_then(|mut made| made.edits.pop()),
        )
    };
    match edit().await? {
        Some(made) if made.reason() == EditReason::Unchecked => {
            require_completed(&check(client, &profile()).await?)?;
            edit().await?.context("the edit is gone")
        }
        Some(made) => Ok(made),
        None => Ok(Edit {
            explanation: "refused by the rules on provenance".to_owned(),
            ..Default::default()
        }),
    }
}

/// Waits for the end of the session's check.
async fn check(client: &Client, profile: &str) -> Result<Run> {
    let (profile, session_id) = (profile.to_owned(), SESSION.to_owned());
    let mut watch = client.watch(WatchRequest { profile, session_id, after_seq: Some(0) });
    while let Some(watched) = watch.try_next().await? {
        if let Watched::Item(watch_response::Item::Event(Event {
            kind: Some(event::Kind::RunEnded(run)),
            ..
        })) = watched
            && run.kind() == RunKind::Check
        {
            return Ok(run);
        }
    }
    bail!("the server stopped before the check had ended")
}
