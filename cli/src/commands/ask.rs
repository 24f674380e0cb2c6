//! `afterword ask`: one turn, with the reply printed as it streams.

use std::{
    fs::File,
    io::{self, IsTerminal, Read},
    path::Path,
    time::Duration,
};

use afterword_client::{
    Error, Reason, Watched,
    state::Shown,
    v1::{event::Kind, watch_response::Item, *},
};
use afterword_kit::{blob, text::preview};
use anyhow::{Context, Result, anyhow, bail, ensure};
use futures::{Stream, StreamExt, TryStreamExt, stream};
use tokio::time::Instant;

use super::{Remote, approvals::Questions, require_completed};
use crate::{args::Ask, failure::Failure, folders, output, output::Output};

/// For a server that is restarting.
const PATIENCE: Duration = Duration::from_secs(15);
/// Above any server's limit, so that a device or a huge file is not read to its end.
const MAX_FILE_BYTES: u64 = 512 << 20;

/// The text and the attachments.
pub(super) fn prompt(args: &Ask) -> Result<SubmitRequest> {
    let text = if args.text.is_empty() && !io::stdin().is_terminal() {
        io::read_to_string(io::stdin()).context("cannot read the message from standard input")?
    } else {
        args.text.join(" ")
    };
    ensure!(
        !text.trim().is_empty() || !args.attach.is_empty(),
        Failure::Usage("the message is empty; give it as an argument, or on standard input")
    );
    let attach =
        |path: &Path| attachment(path).with_context(|| format!("cannot attach {}", path.display()));
    let attachments = args.attach.iter().map(|path| attach(path)).collect::<Result<_>>()?;
    Ok(SubmitRequest { text, attachments, ..Default::default() })
}

fn attachment(path: &Path) -> Result<Attachment> {
    let mut data = Vec::new();
    File::open(path)?.take(MAX_FILE_BYTES).read_to_end(&mut data)?;
    ensure!((data.len() as u64) < MAX_FILE_BYTES, "it is too large");
    let name = preview(&path.file_name().unwrap_or_default().to_string_lossy(), 50);
    blob::attachment(name, data).map_err(|why| anyhow!("it {why}"))
}

pub(super) async fn run(remote: &Remote, args: Ask, prompt: SubmitRequest) -> Result<()> {
    let (shows_reasoning, answers) = (args.reasoning, args.answers.clone());
    let (session_id, is_new) = session(remote, args).await?;
    let mut sessions = remote.client.sessions();
    // Watching first means that no delta can come before there is someone to see it.
    let watch =
        WatchRequest { profile: remote.profile(), session_id: session_id.clone(), after_seq: None };
    let mut items = remote.client.watch(watch);
    let first = match items.try_next().await? {
        Some(Watched::Reconnecting(error)) => return Err(error.into()),
        first => first,
    };
    let items = stream::iter(first.map(Ok)).chain(items);
    let submit =
        SubmitRequest { profile: remote.profile(), session_id: session_id.clone(), ..prompt };
    let submitted = sessions.submit(submit).await;
    if is_new && submitted.is_err() {
        // An empty session would pass for the latest one. At revision 0 it can hold no message.
        let (profile, session_id) = (remote.profile(), session_id.clone());
        let delete = DeleteSessionRequest {
            profile,
            session_id,
            expected_revision: Some(0),
            ..Default::default()
        };
        let _ = sessions.delete_session(delete).await;
    }
    let run_id = submitted?.into_inner().run_id;
    if is_new {
        output::note(&format!("New session {session_id}"));
    }

    let mut screen = Screen {
        output: remote.output,
        shown: Shown::default(),
        in_line: false,
        shows_reasoning,
        in_thought: false,
    };
    let questions = Questions::new(remote, &run_id, answers);
    let run =
        remote.attend(&run_id, Box::pin(follow(questions, items, &run_id, &mut screen))).await;
    screen.end_message()?;
    let run = run?;
    if remote.output.json {
        remote.output.item(&run, |run| run.text.clone())?;
    }
    require_completed(&run)
}

/// The session's id, and whether it is new.
async fn session(remote: &Remote, args: Ask) -> Result<(String, bool)> {
    if args.continue_latest {
        return Ok((remote.session_or_latest(None).await?, false));
    }
    let request = CreateSessionRequest {
        profile: remote.profile(),
        session_id: args.session.unwrap_or_default(),

        source: "cli".into(),
        model: args.model.unwrap_or_default(),
        project: args.project.clone().unwrap_or_default(),
        workspace: args.workspace.as_deref().map(folders::as_sent).transpose()?.unwrap_or_default(),
        ..Default::default()
    };
    let mut sessions = remote.client.sessions();
    match sessions.create_session(request.clone()).await {
        Ok(created) => Ok((created.into_inner().session.unwrap_or_default().session_id, true)),
        Err(status) if Error::from(status.clone()).reason == Some(Reason::SessionExists) => {
            let CreateSessionRequest { profile, session_id, model, workspace, .. } = request;
            let found =
                GetSessionRequest { profile: profile.clone(), session_id: session_id.clone() };
            let found = remote.client.call(found).await?.session.unwrap_or_default();
            ensure!(
                args.project.is_none_or(|project| found.project == project.trim()),
                Failure::Usage(
                    "that session began outside this project, and cannot move; leave out --project, or begin another"
                )
            );
            ensure!(
                workspace.is_empty() || workspace == found.workspace,
                Failure::Usage(
                    "that session began outside this workspace, and cannot move; leave out --workspace, or begin another"
                )
            );
            if !model.is_empty() {
                sessions
                    .set_model(SetModelRequest {
                        profile,
                        session_id: session_id.clone(),
                        model,
                        ..Default::default()
                    })
                    .await?;
            }
            Ok((session_id, false))
        }
        Err(status) => Err(status.into()),
    }
}

async fn follow(
    mut questions: Questions<'_>,
    mut items: impl Stream<Item = Result<Watched<Item>, Error>> + Unpin,
    run_id: &str,
    screen: &mut Screen,
) -> Result<Run> {
    let mut lost_at = None;
    loop {
        let next = tokio::select! {
            next = items.try_next() => next?,
            line = questions.next_answer() => {
                questions.answer(line).await?;
                continue;
            }
        };
        let item = match next {
            Some(Watched::Item(item)) => item,
            Some(Watched::Reconnecting(_))
                if lost_at.get_or_insert_with(Instant::now).elapsed() < PATIENCE =>
            {
                continue;
            }
            Some(Watched::Reconnecting(_)) | None => break,
        };
        lost_at = None;
        match item {
            // Those of a turn that this one is queued behind hold it up too.
            Item::Snapshot(snapshot) => {
                for open in snapshot.approvals {
                    questions.requested(open).await?;
                }
            }
            Item::ReasoningDelta(delta) if delta.run_id == run_id => screen.think(&delta.text),
            Item::TextDelta(delta) if delta.run_id == run_id => {
                screen.show(delta.offset, &delta.text)?
            }
            Item::RetryWait(wait) if wait.run_id == run_id => {
                let cause = wait.cause.unwrap_or_default().reason;
                output::note(&match wait.fallback_model.as_str() {
                    "" => format!("[{cause}; trying again in {} ms]", wait.wait_ms),
                    model => format!("[{cause}; asking {model} instead]"),
                });
            }
            Item::Event(Event { kind: Some(kind), .. }) => match kind {
                Kind::RunQueued(queued) if queued.run_id == run_id => {
                    output::note("[waiting for the turn in progress]");
                }
                Kind::RunStarted(started) if started.run_id == run_id && started.attempt > 1 => {
                    screen.end_message()?;
                    output::note(
                        "[the server was interrupted; the turn goes on, and writes that reply afresh]",
                    );
                }
                // Deltas can be missed, but the stored message has all of the text.
                Kind::MessageAdded(message)
                    if message.turn_id == run_id && message.role() == Role::Assistant =>
                {
                    screen.show(0, &message.text)?;
                    screen.end_message()?;
                    for call in message.parts.iter().filter_map(Part::as_tool_call) {
                        let subject =
                            call.subject().map(|subject| format!(" {}", preview(&subject, 200)));
                        output::note(&format!(
                            "[calls {}{}]",
                            call.name,
                            subject.unwrap_or_default()
                        ));
                    }
                }
                Kind::MessageAdded(message) if message.turn_id == run_id => {
                    for result in
                        message.parts.iter().filter_map(Part::as_tool_result).filter(|r| r.failed)
                    {
                        output::note(&format!("[{}]", preview(&result.text, 600)));
                    }
                }
                Kind::ApprovalRequested(approval) => questions.requested(approval).await?,
                Kind::ApprovalResolved(approval) => questions.resolved(&approval),
                Kind::RunEnded(run) if run.run_id == run_id => return Ok(run),
                _ => {}
            },
            _ => {}
        }
    }
    bail!(Failure::Unavailable(
        "lost the server. Your message is stored, and is answered if the server is back soon; see \
         `afterword history` before you send it again"
    ))
}

/// Prints each byte of a message once, however often it arrives.
struct Screen {
    output: Output,
    shown: Shown,
    in_line: bool,
    shows_reasoning: bool,
    in_thought: bool,
}

impl Screen {
    fn think(&mut self, text: &str) {
        if self.shows_reasoning {
            self.in_thought = true;
            output::aside(text);
        }
    }

    fn end_thought(&mut self) {
        if std::mem::take(&mut self.in_thought) {
            output::aside("\n");
        }
    }

    fn show(&mut self, offset: u64, text: &str) -> Result<()> {
        let Some(new) = self.shown.advance(offset, text) else { return Ok(()) };
        self.end_thought();
        self.in_line = !new.ends_with('\n');
        self.output.stream(new)
    }

    fn end_message(&mut self) -> Result<()> {
        self.end_thought();
        self.shown = Shown::default();
        if std::mem::take(&mut self.in_line) { self.output.stream("\n") } else { Ok(()) }
    }
}
