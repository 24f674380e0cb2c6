//! The `shell` tool. A command runs in a task of its own, so that a turn which is cancelled still gets its checkpoint.

use std::{num::NonZero, path::PathBuf, time::Duration};

use afterword_kit::Result;
use afterword_proto::v1::{Approval, ToolProgress, WarningKind};
use afterword_workspace::{
    Error, Repository,
    command::{self, End, Order, Output},
    prefix::prefixes,
};
use serde::Deserialize;
use tokio::{
    sync::watch,
    time::{MissedTickBehavior, interval},
};
use tokio_util::sync::CancellationToken;

use super::{Handled, refusal, told};
use crate::{
    mcp,
    tools::{
        outcome::Outcome,
        toolbox::{Tool, Toolbox, typed},
    },
    workspace::{Desk, TEMPORARY},
};

const DESCRIPTION: &str = "\
    Run a bash command in the workspace. It has no network, and can write only there and in $TMPDIR. Whatever it starts ends with it.";

const SCHEMA: &str = r#"{
  "type": "object",
  "properties": {
    "command": { "type": "string" },
    "timeout_secs": { "type": "integer", "description": "120 by default." },
    "outside": { "type": "boolean", "description": "Ask the user to let it run without those limits. Only if it failed for them." }
  },
  "required": ["command"]
}"#;

/// How programs say that they have met one of the walls.
const DENIALS: [&str; 4] =
    ["ermission denied", "peration not permitted", "not resolve", "name resolution"];
const WALL: &str = "\n[The sandbox may be the cause. `outside` asks the user to do without it.]";

const DEFAULT_SECONDS: u64 = 120;
const MAX_SECONDS: u64 = 3600;
/// The user has to be shown all of it.
const MAX_COMMAND_BYTES: usize = 16 << 10;
/// How much of the output's end watchers are sent, and how often.
const LIVE_BYTES: usize = 2000;
const LIVE_INTERVAL: Duration = Duration::from_millis(100);

#[derive(Deserialize)]
struct Arguments {
    command: String,
    #[serde(default)]
    timeout_secs: u64,
    #[serde(default)]
    outside: bool,
}

pub(super) fn tool() -> Tool {
    Tool {
        // It fits its own result, and says where the rest is.
        answers_whole: true,
        ..Tool::new("shell", DESCRIPTION, SCHEMA, |toolbox, given| {
            typed(given, |arguments| told(run(toolbox, arguments)))
        })
    }
}

async fn run(
    toolbox: &Toolbox<'_>,
    Arguments { command: line, timeout_secs, outside }: Arguments,
) -> Handled {
    let seconds = NonZero::new(timeout_secs).map_or(DEFAULT_SECONDS, NonZero::get).min(MAX_SECONDS);
    if line.trim().is_empty() || line.len() > MAX_COMMAND_BYTES || line.contains('\0') {
        return Err(refusal(format!(
            "a command has from 1 to {MAX_COMMAND_BYTES} bytes, and no NUL; put a longer one in a file"
        )));
    }
    let (desk, is_walled) =
        (toolbox.setting.desk().await?, !outside && command::enforced().is_ok());
    let grants =
        prefixes(&line).into_iter().flatten().map(|prefix| format!("shell:{prefix}")).collect();
    toolbox
        .permit(
            Approval { summary: line.clone(), outside: !is_walled, grants, ..Approval::default() },
            !is_walled,
        )
        .await?;

    let (workspaces, rules) =
        (&toolbox.setting.worker.workspaces, &toolbox.setting.scope.workspace);
    let (mut readable, mut hidden) = command::readable_by_default();
    readable.extend_from_slice(&rules.readable);
    hidden.extend_from_slice(&workspaces.options.private);
    hidden.extend(
        workspaces.options.secret.iter().filter(|file| !file.starts_with(desk.path())).cloned(),
    );
    let (live, mut latest) = watch::channel(String::new());
    let job = Job {
        order: Order {
            line,
            is_walled,
            readable,
            hidden,
            workspace: desk.path().to_owned(),
            temporary: PathBuf::new(),
            repository: Vec::new(),
            environment: command::inherited(&rules.variables),
            guarded: Vec::from_iter((!outside).then(|| ".git".into())),
        },
        desk,
        live,
        seconds,
        supervisor: workspaces.options.supervisor.clone(),
        call_id: toolbox.call.call_id.clone(),
        room: toolbox.result_room(),
        cancelled: CancellationToken::new(),
    };
    let _ends_with_the_turn = job.cancelled.clone().drop_guard();
    let (mut job, mut ticks) =
        (workspaces.commands.spawn(Box::pin(job.run())), interval(LIVE_INTERVAL));
    ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
    latest.mark_changed();
    let outcome = loop {
        tokio::select! {
            done = &mut job => break done.map_err(|_| refusal("the command's task ended unexpectedly"))???,
            _ = ticks.tick() => if latest.has_changed().unwrap_or(false) {
                let (call_id, output) = (toolbox.call.call_id.clone(), latest.borrow_and_update().clone());
                toolbox.setting.owner.report_progress(ToolProgress { call_id, output, ..ToolProgress::default() });
            },
        }
    };
    let last_words = latest.borrow().clone();
    let notices =
        Vec::from_iter(last_words.lines().filter_map(|line| line.strip_prefix(command::NOTICE)));
    if !notices.is_empty() {
        toolbox.setting.owner.warn(WarningKind::GitGuarded, notices.join(" ")).await?;
    }
    Ok(outcome)
}

struct Job {
    desk: Desk,
    /// Without its `temporary` and its repositories, which take blocking work to find.
    order: Order,
    supervisor: PathBuf,
    call_id: String,
    seconds: u64,
    room: usize,
    live: watch::Sender<String>,
    cancelled: CancellationToken,
}

impl Job {
    async fn run(self) -> Result<Result<Outcome, Error>> {
        let Self { desk, mut order, supervisor, call_id, seconds, room, live, cancelled } = self;
        let Some(turnstile) = cancelled.run_until_cancelled(desk.turnstile()).await else {
            return Ok(Ok(Outcome::NotAllowed));
        };
        let stop = cancelled.clone();
        let prepared = desk.work(move |desk| {
            desk.settle(&turnstile)?;
            let repository = Repository::of(desk.path(), &desk.ceiling);
            let top = repository.as_ref().map_or(desk.path(), |repository| &repository.root);
            // Without one the command still runs, and an undo says that it has none.
            let before = desk.checkpoints(|checkpoints| {
                checkpoints.before_command(&desk.folder, top, &|| stop.is_cancelled())
            });
            Ok::<_, Error>((turnstile, desk.temporary()?, repository, before))
        });
        let (turnstile, temporary, repository, before) = match prepared.await? {
            Ok(prepared) => prepared,
            Err(why) => return Ok(Err(why)),
        };
        if !order.guarded.is_empty() {
            let nested = before.iter().flat_map(|before| &before.repositories);
            order.guarded.extend(
                nested.filter(|git| git.as_os_str() != ".git" && git.to_str().is_some()).cloned(),
            );
        }
        order.temporary = temporary.path().to_owned();
        order.repository =
            repository.into_iter().flat_map(|found| [found.root, found.shared]).collect();
        let mut output = Output::new(
            room,
            temporary,
            format!("output-{}.txt", &afterword_kit::blob::id(call_id.as_bytes())[..8]),
        );
        let show = |output: &Output| drop(live.send_replace(output.latest(LIVE_BYTES)));
        let end = match cancelled.is_cancelled() {
            true => Ok(End::Cancelled),
            false => {
                command::run(
                    &supervisor,
                    &order,
                    Duration::from_secs(seconds),
                    cancelled.cancelled(),
                    &mut output,
                    show,
                )
                .await
            }
        };

        let beyond = (!order.is_walled).then_some("it ran outside the sandbox");
        let recorded = desk.work(move |desk| {
            let (_held, before) = (turnstile, before?);
            desk.checkpoints(|checkpoints| {
                checkpoints.after_command(&desk.folder, desk.call(&call_id), &before, beyond)
            })
        });
        let unrecorded =
            recorded.await?.err().map(|why| format!("\n[No undo can take this back: {why}]"));
        let ending = match &end {
            Ok(End::Exited(status)) => format!("Exit status {status}."),
            Ok(End::TimedOut) => format!("Ended after its {seconds} seconds."),
            Ok(End::Cancelled) => "Cancelled.".to_owned(),
            Err(why) => format!("Its supervisor failed: {why}."),
        };
        let (printed, failed) = (output.ends(TEMPORARY), !matches!(end, Ok(End::Exited(0))));
        let met_a_wall =
            failed && order.is_walled && DENIALS.iter().any(|words| printed.contains(words));
        let text = format!(
            "{ending}\n{printed}{}{}",
            if met_a_wall { WALL } else { "" },
            unrecorded.unwrap_or_default()
        );
        Ok(Ok(Outcome::Outside(mcp::Output {
            text: text.trim_end().to_owned(),
            images: Vec::new(),
            failed,
        })))
    }
}
