//! One prompt: it is sent, and its run is shown until it ends.

use std::collections::HashSet;

use afterword_client::{
    Reason, Watched,
    state::Shown,
    v1::{event::Kind, watch_response::Item, *},
    wording,
};
use futures::{Stream, StreamExt, TryStreamExt, stream::FuturesUnordered};
use serde_json::{Value, json};
use tokio_util::sync::CancellationToken;

use crate::{bridge::Bridge, content, content::Block, wire::Fault};

pub(super) async fn run(
    bridge: &Bridge,
    session_id: &str,
    blocks: Vec<Block>,
    cancel: CancellationToken,
) -> Result<Value, Fault> {
    let (Bridge { client, editor, .. }, (text, attachments)) = (bridge, content::prompt(blocks)?);
    let (profile, id) = (|| bridge.profile.clone(), || session_id.to_owned());
    // This waits out a server that is away, but not for ever.
    let session =
        client.call(GetSessionRequest { profile: profile(), session_id: id() }).await?.session;
    let mut watch = client.watch(WatchRequest {
        profile: profile(),
        session_id: id(),
        after_seq: session.as_ref().map(|row| row.event_seq),
    });
    // Once the snapshot has come, no delta can be missed.
    let first = watch.next().await;

    let run_id = if wording::is_command(&text) && attachments.is_empty() {
        let done = client
            .call(ExecRequest {
                profile: profile(),
                session_id: id(),
                command: text,
                ..Default::default()
            })
            .await?;
        let output = if done.prefill.is_empty() {
            done.output
        } else {
            format!("{}\nThe prompt was: {}", done.output, done.prefill)
        };
        editor.update(session_id, content::report(&output)).await;
        done.run_id
    } else {
        client
            .call(SubmitRequest {
                profile: profile(),
                session_id: id(),
                text,
                attachments,
                ..Default::default()
            })
            .await?
            .run_id
    };
    if run_id.is_empty() {
        return Ok(json!({"stopReason": "end_turn"}));
    }

    let mut turn = Turn {
        bridge,
        session_id,
        calls: content::Calls::new(session.as_ref().map_or("", |row| &row.workspace)),
        run_id: &run_id,
        has_started: false,
        text: Shown::default(),
        reasoning: Shown::default(),
    };
    let cancelling = async {
        cancel.cancelled().await;
        client
            .call(CancelRequest {
                profile: profile(),
                run_id: run_id.clone(),
                ..Default::default()
            })
            .await?;
        std::future::pending().await
    };
    let run = tokio::select! {
        run = turn.follow(futures::stream::iter(first).chain(watch), &cancel) => run?,
        failed = cancelling => return failed,
    };

    for warning in &run.warnings {
        editor.update(session_id, content::report(&format!("Warning: {}", warning.message))).await;
    }
    match (run.kind(), run.text.as_str()) {
        (RunKind::Turn, _) | (_, "") => {}
        (RunKind::Review | RunKind::Compaction, text) => {
            editor.update(session_id, content::report(text)).await
        }
        (_, text) => editor.update(session_id, content::said(text)).await,
    }
    let reason = run.error.as_ref().map(|error| error.reason.as_str());
    let stop = match wording::run_failure(&run) {
        _ if cancel.is_cancelled() => "cancelled",
        None => "end_turn",
        Some(_) if run.state() == RunState::Cancelled => "cancelled",
        Some(_) if reason == Some(Reason::BudgetSpent.name()) => "max_turn_requests",
        Some(failure) => return Err(Fault::new(Fault::INTERNAL, failure).with_reason(reason)),
    };
    Ok(json!({"stopReason": stop}))
}

struct Turn<'a> {
    bridge: &'a Bridge,
    session_id: &'a str,
    calls: content::Calls<'a>,
    run_id: &'a str,
    /// From then on, whatever the session says is this run's.
    has_started: bool,
    text: Shown,
    reasoning: Shown,
}

impl Turn<'_> {
    async fn follow(
        &mut self,
        mut watch: impl Stream<Item = Result<Watched<Item>, afterword_client::Error>> + Unpin,
        cancel: &CancellationToken,
    ) -> Result<Run, Fault> {
        let (Bridge { client, editor, profile, .. }, mut answers, mut asked) =
            (self.bridge, FuturesUnordered::new(), HashSet::new());
        loop {
            let watched = tokio::select! {
                watched = watch.try_next() => watched?,
                // After a cancel the editor answers every question with "cancelled", which is no denial.
                Some((approval_id, answer)) = answers.next(), if !cancel.is_cancelled() => {
                    if !cancel.is_cancelled() {
                        let decision = content::decision(&answer);
                        self.bridge.respond(approval_id, decision).await?;
                    }
                    continue;
                }
            };
            // Those of a turn that this one is queued behind hold it up too.
            let approvals = match watched {
                Some(Watched::Item(Item::Event(Event {
                    kind: Some(Kind::RunEnded(run)), ..
                }))) if run.run_id == self.run_id => return Ok(run),
                Some(Watched::Item(Item::Event(Event {
                    kind: Some(Kind::ApprovalRequested(approval)),
                    ..
                }))) => vec![approval],
                Some(Watched::Item(Item::Snapshot(snapshot))) => snapshot.approvals,
                Some(Watched::Item(item)) => {
                    for update in self.updates(&item) {
                        editor.update(self.session_id, update).await;
                    }
                    continue;
                }
                Some(Watched::Reconnecting(_)) => {
                    // This gives up when the server stays away.
                    client
                        .call(GetRunRequest {
                            profile: profile.clone(),
                            run_id: self.run_id.into(),
                            ..Default::default()
                        })
                        .await?;
                    continue;
                }
                None => return Err(Fault::new(Fault::INTERNAL, "the watch ended")),
            };
            for approval in
                approvals.into_iter().filter(|approval| asked.insert(approval.approval_id.clone()))
            {
                let answer = editor
                    .ask(
                        "session/request_permission",
                        content::question(self.session_id, &approval, self.calls.workspace),
                    )
                    .await;
                answers.push(async move { (approval.approval_id, answer.await) });
            }
        }
    }

    fn updates(&mut self, item: &Item) -> Vec<Value> {
        match item {
            Item::Event(Event { kind: Some(Kind::RunStarted(run)), .. })
                if run.run_id == self.run_id && run.kind() == RunKind::Turn =>
            {
                self.has_started = true;
                Vec::new()
            }
            Item::Event(Event { kind: Some(Kind::SessionUpdated(row)), .. })
                if !row.title.is_empty() =>
            {
                vec![json!({"sessionUpdate": "session_info_update", "title": row.title})]
            }
            _ if !self.has_started => Vec::new(),
            Item::TextDelta(delta) => {
                Vec::from_iter(self.text.advance(delta.offset, &delta.text).map(content::said))
            }
            Item::ReasoningDelta(delta) => Vec::from_iter(
                self.reasoning.advance(delta.offset, &delta.text).map(content::thought),
            ),
            Item::ToolProgress(progress) => vec![content::progress(progress)],
            Item::Event(Event { kind: Some(Kind::MessageAdded(message)), .. }) => {
                let mut rest = None;
                if message.role() == Role::Assistant {
                    // Deltas can be missed, but the stored message has all of the text.
                    rest = self.text.advance(0, &message.text).map(content::said);
                    (self.text, self.reasoning) = Default::default();
                }
                rest.into_iter()
                    .chain(message.parts.iter().filter_map(|part| self.calls.update(part)))
                    .collect()
            }
            Item::Event(Event { kind: Some(Kind::RunStarted(started)), .. })
                if started.kind() == RunKind::Turn && started.attempt > 1 =>
            {
                (self.text, self.reasoning) = Default::default();
                vec![content::said("\n\n(The server was interrupted. The turn goes on.)\n\n")]
            }
            _ => Vec::new(),
        }
    }
}
