//! Slash commands. Each is a thin call to the operation behind its RPC.

mod knowledge;
mod table;
mod words;

use afterword_kit::{Error, Reason, Result, text::preview};
use afterword_knowledge::skill;
use afterword_proto::v1::*;

use self::table::{COMMANDS, Command, Need};
use super::{Call, history, input, knowledge::skills, messages, runs, sessions, tools, workspace};

const HISTORY_MESSAGES: u32 = 200;
const SEARCH_HITS: i32 = 20;

pub(crate) async fn list(call: Call, _: ListCommandsRequest) -> Result<ListCommandsResponse> {
    let page = ListSkillsRequest { page_size: 1000, ..Default::default() };
    let skills = skills::list(call, page).await?.skills;
    let offered =
        skills.into_iter().filter(|s| skill::is_in_menu(s) && table::named(&s.name).is_none());
    let describe = |skill: Skill| afterword_proto::v1::Command {
        name: skill.name,
        aliases: Vec::new(),
        arguments: "[text]".to_owned(),
        help: preview(&skill.description, words::LINE_CHARS),
        route_class: RouteClass::TurnPath.into(),
    };
    Ok(ListCommandsResponse { commands: described(), skills: offered.map(describe).collect() })
}

fn described() -> Vec<afterword_proto::v1::Command> {
    let describe = |entry: &table::Entry| {
        let mut names = entry.names.iter().map(|&name| name.to_owned());
        afterword_proto::v1::Command {
            name: names.next().unwrap_or_default(),
            aliases: names.collect(),
            arguments: entry.arguments.to_owned(),
            help: entry.help.to_owned(),
            route_class: entry.route.class().into(),
        }
    };
    COMMANDS.iter().map(describe).collect()
}

/// Whether a line begins with a slash and the name of one of the profile's skills.
async fn is_skill(call: &Call, line: &str) -> Result<bool> {
    let word = line.split_whitespace().next().and_then(|word| word.strip_prefix('/'));
    match word.filter(|name| skill::is_name(name)) {
        Some(name) => skills::exists(call, name).await,
        None => Ok(false),
    }
}

pub(crate) async fn exec(call: Call, request: ExecRequest) -> Result<ExecResponse> {
    let session_id = input::id("session_id", &request.session_id)?;
    let (command, argument) = match table::parse(&request.command) {
        // It goes in as it was typed, and so names the skill to the agent.
        Err(error)
            if error.reason == Reason::UnknownCommand
                && is_skill(&call, &request.command).await? =>
        {
            (Command::Queue, request.command.trim())
        }
        parsed => parsed?,
    };
    let query = GetSessionRequest { session_id: session_id.to_owned(), ..Default::default() };
    let found = sessions::get(call.clone(), query).await;
    let may_begin = !request.source.is_empty();
    // Here and now, since the session's owner may be another node, which takes whatever it is sent for an admin's.
    let needs_folder = found.is_err() || call.access.profiles().is_some();
    let opened =
        workspace::open(&call, if may_begin && needs_folder { &request.workspace } else { "" })
            .await?;
    let (session, created) = match (found, table::need(command, argument)) {
        (Ok(found), _) => (found.session, None),
        (Err(error), _) if error.reason != Reason::SessionNotFound || !may_begin => {
            return Err(error);
        }
        (Err(_), Need::Nothing) => (None, None),
        (Err(_), Need::History) => return Ok(said("This session has not begun yet.".into())),
        (Err(_), Need::Session) => {
            let new = CreateSessionRequest {
                session_id: session_id.to_owned(),
                source: request.source.clone(),
                project: request.project.clone(),
                workspace: request.workspace.clone(),
                // A model that does not exist then fails before anything is stored.
                model: if command == Command::Model { argument } else { "" }.to_owned(),
                ..Default::default()
            };
            // The request's id is for the command's own operation.
            let created = sessions::create(Call { key: None, ..call.clone() }, new).await?;
            (created.session, Some(session_id.to_owned()))
        }
    };
    let unbegun = || Session {
        project: words::or(request.project.clone(), &opened.project),
        ..Session::default()
    };
    let done = Box::pin(run(call, session.unwrap_or_else(unbegun), command, argument)).await?;
    Ok(ExecResponse { session_id: created.unwrap_or(done.session_id), ..done })
}

fn said(output: String) -> ExecResponse {
    ExecResponse { output, ..ExecResponse::default() }
}

/// `session` is empty for a command that needs none.
async fn run(
    call: Call,
    session: Session,
    command: Command,
    argument: &str,
) -> Result<ExecResponse> {
    // The request of an operation on this session.
    macro_rules! of {
        ($request:ident { $($field:ident: $value:expr),* }) => {
            $request { session_id: session.session_id.clone(), $($field: $value.into(),)* ..Default::default() }
        };
    }
    let started = |output: &str, run_id| ExecResponse { run_id, ..said(output.to_owned()) };
    let context = async || messages::context(call.clone(), of!(GetContextRequest {})).await;

    Ok(match (command, argument) {
        (Command::Refine, focus) => {
            let done = call.once(runs::refine, of!(RefineRequest { focus: focus })).await?;
            started(
                if done.joined {
                    "Joined the review in progress."
                } else {
                    "Reviewing the conversation."
                },
                done.run_id,
            )
        }
        (Command::Undo, argument) => {
            let (turns, keep_files) = table::keeps_files(argument);
            let undo = of!(UndoRequest { turns: table::count(turns, 1)?, keep_files: keep_files });
            let done = call.once(history::undo, undo).await?;
            let undone = words::undone(done.turns_undone, done.withdrawn_changeset_ids.len());
            ExecResponse { prefill: done.prefill.clone(), ..said(undone + &done.about_files()) }
        }
        (Command::Redo, flag) => {
            let done = call
                .once(
                    history::redo,
                    of!(RedoRequest { keep_files: table::only_keeps_files(flag)? }),
                )
                .await?;
            said(words::turns("Restored", done.turns_restored) + &done.about_files())
        }
        (Command::Retry, flag) => {
            let done = call
                .once(
                    history::retry,
                    of!(RetryRequest { keep_files: table::only_keeps_files(flag)? }),
                )
                .await?;
            started(&format!("Answering again.{}", done.about_files()), done.run_id)
        }
        (Command::Diff, _) if session.workspace.is_empty() => {
            said("This session has no workspace.".into())
        }
        (Command::Diff, "" | "undone") => {
            let request = of!(GetDiffRequest { undone: !argument.is_empty() });
            said(words::diffs(&workspace::diff(call, request).await?.files))
        }
        (Command::Diff, _) => {
            return Err(Error::invalid("command", "takes `undone`, or nothing, after /diff"));
        }
        (Command::Branch, title) => {
            let fork = call.once(history::fork, of!(ForkRequest { title: title })).await?;
            let session_id = fork.session.unwrap_or_default().session_id;
            ExecResponse {
                session_id: session_id.clone(),
                ..said(format!("Branched into session {session_id}."))
            }
        }
        (Command::Compact, focus) => started(
            "Compacting.",
            call.once(history::compact, of!(CompactRequest { focus: focus })).await?.run_id,
        ),
        (Command::Reset, _) => {
            call.once(history::reset, of!(ResetRequest {})).await?;
            said("Starting afresh. What was said can still be searched and refined.".into())
        }
        (Command::Model, "") => {
            said(words::models(&session, &call.models().await.unwrap_or_default()))
        }
        (Command::Model, model) => {
            call.once(sessions::set_model, of!(SetModelRequest { model: model })).await?;
            said(format!("The model is now {model}."))
        }
        (Command::Prompt, "") => {
            said(words::or(context().await?.instructions, "The instructions are the default ones."))
        }
        (Command::Prompt, text) => {
            let instructions = if text == "-" { "" } else { text };
            call.once(
                sessions::set_instructions,
                of!(SetInstructionsRequest { instructions: instructions }),
            )
            .await?;
            said("The instructions are changed.".into())
        }
        (Command::Queue, "") => said(words::queue(
            runs::list(call, of!(ListRunsRequest { open_only: true, page_size: 1000 })).await?.runs,
        )),
        (Command::Queue | Command::Steer | Command::Moa, text) => {
            let when_busy =
                if command == Command::Steer { WhenBusy::Steer } else { WhenBusy::Queue };
            let submit = of!(SubmitRequest {
                text: text,
                when_busy: when_busy,
                moa: command == Command::Moa
            });
            started("Sent.", call.once(runs::submit, submit).await?.run_id)
        }
        (Command::Bg | Command::Btw, text) => {
            let kind =
                if command == Command::Btw { SideRunKind::Aside } else { SideRunKind::Background };
            let start = of!(StartSideRunRequest { text: text, kind: kind });
            started(
                "Started beside the conversation.",
                call.once(runs::start_side_run, start).await?.run_id,
            )
        }
        (Command::Tools, "") => {
            let found = tools::list(call, of!(ListToolsRequest {})).await?;
            said(words::tools(&found.tools, &found.failures))
        }
        (Command::Tools, "reload") => {
            let found = call.once(tools::reload, of!(ReloadToolsRequest {})).await?;
            said(format!("Reloaded.\n{}", words::tools(&found.tools, &found.failures)))
        }
        (Command::Tools, _) => {
            return Err(Error::invalid("command", "takes `reload`, or nothing, after /tools"));
        }
        (Command::Title, "") => said(words::or(session.title, "There is no title yet.")),
        (Command::Title, title) => {
            let title = if title == "-" { String::new() } else { preview(title, usize::MAX) };
            call.once(sessions::update, of!(UpdateSessionRequest { title: title })).await?;
            said("The title is changed.".into())
        }
        (Command::History, count) => {
            let page_size =
                i32::try_from(table::count(count, HISTORY_MESSAGES)?).unwrap_or(i32::MAX);
            let newest = of!(ListMessagesRequest { page_size: page_size, newest_first: true });
            said(words::history(messages::read(call, newest).await?))
        }
        (Command::Context, _) => said(words::context(&context().await?)),
        (Command::Usage, _) => said(words::usage(session.usage.unwrap_or_default())),
        (Command::Status, _) => said(words::status(&session)),
        (Command::Search, query) => {
            let search = SearchRequest {
                query: query.to_owned(),
                page_size: SEARCH_HITS,
                ..Default::default()
            };
            said(words::hits(&messages::search(call, search).await?))
        }
        (Command::Recall, query) => said(knowledge::recall(call, session, query).await?),
        (Command::Memory, argument) => said(knowledge::memory(call, argument).await?),
        (Command::Changes, argument) => said(knowledge::changes(call, argument).await?),
        (Command::Skills, "") => {
            let all = ListSkillsRequest { page_size: 1000, ..Default::default() };
            said(words::skills(&skills::list(call, all).await?))
        }
        (Command::Skills, name) => {
            let one = GetSkillRequest { name: name.to_owned(), ..Default::default() };
            said(words::skill(&skills::get(call, one).await?.skill.unwrap_or_default()))
        }
        (Command::Help, _) => said(words::help(&described())),
    })
}
