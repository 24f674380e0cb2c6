//! The command line.

mod admin;
mod import;
mod knowledge;
mod models;
mod overview;
mod schedules;
mod sessions;
mod tools;

use std::{
    io::{self, IsTerminal},
    num::NonZero,
    path::PathBuf,
};

use clap::{
    ArgAction, CommandFactory, FromArgMatches, Parser, Subcommand, ValueEnum,
    builder::NonEmptyStringValueParser,
};
use serde::Serialize;

pub(crate) use self::{
    admin::{
        Backup, Check, Cluster, Health, NewToken, Reindex, Restore, StoreFlags, TokenAction, Tokens,
    },
    import::{Import, Source},
    knowledge::{
        Backlog, ChangeAction, ChangeFilter, Changes, Edits, Memory, MemoryAction, MemoryFilter,
        Pending, Placing, Recall, RecallOf, Refine, SkillAction, Skills, Target,
    },
    models::{Doctor, Eval, EvalRecall, ModelFlags, Setup},
    schedules::{ScheduleAction, Schedules, Time, Timing},
    sessions::{SessionAction, SessionFilter, Sessions},
    tools::{Answers, Approve, Deny, Extent, ToolAction, Tools},
};

/// A backend for AI-agent conversations that keeps them safe and learns from them.
#[derive(Parser)]
#[command(name = "afterword", version)]
pub(crate) struct Args {
    #[command(flatten)]
    pub(crate) files: Files,
    #[command(subcommand)]
    pub(crate) command: Command,
}

impl Args {
    /// Those of this process, and whether they name no command. At a terminal, that means `chat`.
    pub(crate) fn read() -> (Self, bool) {
        let mut command =
            overview::grouped(Self::command()).override_usage("afterword [OPTIONS] [COMMAND]");
        let mut words: Vec<_> = std::env::args_os().collect();
        let lenient = command.clone().subcommand_required(false).arg_required_else_help(false);
        let is_bare =
            lenient.try_get_matches_from(&words).is_ok_and(|given| given.subcommand().is_none());
        if is_bare && !(io::stdin().is_terminal() && io::stdout().is_terminal()) {
            anstream::eprint!("{}", command.render_help().ansi());
            std::process::exit(2);
        }
        words.extend(is_bare.then(|| "chat".into()));
        let args = Self::from_arg_matches(&command.get_matches_from(words));
        (args.unwrap_or_else(|error| error.exit()), is_bare)
    }
}

#[derive(clap::Args)]
#[command(next_help_heading = "Files")]
pub(crate) struct Files {
    /// Where the data and the token are kept [default: ~/.local/share/afterword]
    #[arg(long, global = true, value_name = "DIR", env = "AFTERWORD_DATA_DIR")]
    data_dir: Option<PathBuf>,
    /// The TOML settings [default: config.toml in the data directory]
    #[arg(long, global = true, value_name = "FILE", env = "AFTERWORD_CONFIG")]
    config: Option<PathBuf>,
}

impl From<Files> for afterword_host::Place {
    fn from(Files { data_dir, config }: Files) -> Self {
        Self { data_dir, config }
    }
}

#[derive(Subcommand)]
pub(crate) enum Command {
    /// Find a model, try it, and make it the default
    Setup(Setup),
    /// Run the server, or some of its roles
    Serve(ServeFlags),
    /// Converse in a full-screen app
    Chat(Chat),
    #[command(flatten)]
    Client(ClientCommand),
    /// Bring in conversations, memories and skills from elsewhere
    Import(With<Import>),
    /// Open the web page in a browser, signed in by a link that works once
    Web(Web),
    /// Be an editor's agent, by the Agent Client Protocol on standard input and output
    Acp(Connection),
    /// Let another agent recall from Afterword, by the Model Context Protocol on standard input and output
    Mcp(Mcp),
    /// Score what a model's reviews learn from a file of cases, on a scratch server
    Eval(Eval),
    /// Score what recall finds in a file of conversations, on a scratch server
    EvalRecall(EvalRecall),
    /// Check the settings, the store, each model and each MCP server, and say how to mend what fails
    Doctor(Doctor),
    /// Copy the store into a directory, also while it is being served
    Backup(Backup),
    /// Copy a backup, or a SQLite data directory, into an empty store
    Restore(Restore),
    /// Read the whole store, and report any damage
    Check(Check),
    /// Ask a process for its health; fails unless it is healthy
    Health(Health),
    /// Stop the server, and wait until it has ended
    Stop(ClientOptions),
    /// Print a shell's completion script
    Completions { shell: clap_complete::Shell },
}

#[derive(clap::Args)]
pub(crate) struct Web {
    /// Only print the link
    #[arg(long)]
    pub(crate) no_open: bool,
    #[command(flatten)]
    pub(crate) connection: Connection,
}

#[derive(clap::Args)]
pub(crate) struct Mcp {
    /// The project to recall from and propose for; "" is none [default: that of the current folder]
    #[arg(long, value_name = "NAME")]
    pub(crate) project: Option<String>,
    #[command(flatten)]
    pub(crate) connection: Connection,
}

/// Each flag is the setting of the same name.
#[derive(clap::Args, Serialize)]
pub(crate) struct ServeFlags {
    /// The roles to run, with commas between [default: all three]
    #[arg(long, value_name = "ROLES", value_delimiter = ',', value_parser = ["session", "transcript", "worker"])]
    role: Option<Vec<String>>,
    /// The address to serve on; port 0 picks a free one [default: 127.0.0.1:7433]
    #[arg(long, value_name = "ADDR")]
    listen: Option<String>,
    /// Ask for no token. Only on a loopback address
    #[arg(long)]
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    no_auth: bool,
    /// Keep the data in PostgreSQL, not in SQLite files
    #[arg(long, value_name = "URL")]
    database_url: Option<String>,
    #[command(flatten)]
    #[serde(flatten)]
    models: ModelFlags,
    /// The transcript store's replicas, with commas between, if other processes run them
    #[arg(long, value_name = "HOST:PORT", value_delimiter = ',')]
    store: Option<Vec<String>>,
    /// The workers, with commas between, if other processes run them
    #[arg(long, value_name = "HOST:PORT", value_delimiter = ',')]
    workers: Option<Vec<String>>,
    /// Set by a client command that starts a server
    #[arg(long, hide = true)]
    #[serde(skip)]
    pub(crate) detached: bool,
}

#[derive(Clone, clap::Args)]
#[command(next_help_heading = "Connection and output")]
pub(crate) struct ClientOptions {
    #[command(flatten)]
    pub(crate) connection: Connection,
    /// Print one JSON object a line
    #[arg(long, global = true)]
    pub(crate) json: bool,
}

#[derive(Clone, clap::Args)]
#[command(next_help_heading = "Connection and output")]
pub(crate) struct Connection {
    /// The server: HOST:PORT, or https://HOST:PORT [default: the data directory's, which is started if need be]
    #[arg(long, global = true, value_name = "ADDR", env = "AFTERWORD_SERVER")]
    pub(crate) server: Option<String>,
    #[arg(
        long,
        global = true,
        value_name = "NAME",
        env = "AFTERWORD_PROFILE",
        default_value = "default"
    )]
    /// The profile to work in
    pub(crate) profile: String,
}

#[derive(Subcommand)]
pub(crate) enum ClientCommand {
    /// Send a message, and stream the reply
    Ask(With<Ask>),
    /// Run a slash command, such as `/usage` or `/model NAME`, and wait for any run that it starts
    Exec(With<Exec>),
    /// End a session's running turn, or else its review
    Cancel(With<Cancel>),
    /// List conversations, the most recently active first, or delete one
    Sessions(With<Sessions>),
    /// Print a conversation
    History(With<History>),
    /// Review a conversation, and save what is worth keeping
    Refine(With<Refine>),
    /// Tidy the memories and skills: merge, split, and retire what is outdated
    Curate(ClientOptions),
    /// Hide a conversation's last turns
    Undo(With<Undo>),
    /// Take back the last undo
    Redo(With<Redo>),
    /// Find messages that have all of some words
    Search(With<Search>),
    /// Find the memories, skills and messages that best fit a question
    Recall(With<Recall>),
    /// Print a whole conversation, as JSONL or Markdown, or write out the whole profile
    Export(With<Export>),
    /// List, search, add, change, pin and delete memories
    Memory(With<Memory>),
    /// List, show, import, export and delete skills
    Skills(With<Skills>),
    /// List what was learned, with diffs; approve, reject or revert it
    Changes(With<Changes>),
    /// List, add, change, pause and delete prompts that are sent later
    Schedules(With<Schedules>),
    /// List, create, change and delete profiles
    Profiles(With<Profiles>),
    /// List the profile's models
    Models(ClientOptions),
    /// List the tools of the profile's MCP servers, reload them, or revoke an approval
    Tools(With<Tools>),
    /// List the tool calls that wait for an answer
    Approvals(ClientOptions),
    /// Let a tool call run
    Approve(With<Approve>),
    /// Keep a tool call from running
    Deny(With<Deny>),
    /// Create, list and revoke tokens, or print this server's own
    Token(With<Tokens>),
    /// Show the session nodes, the workers, and who owns the profile's live sessions
    Cluster(With<Cluster>),
    /// Build the profile's search index and its vectors anew
    Reindex(With<Reindex>),
}

/// A command's own arguments, and those that every client command takes.
#[derive(clap::Args)]
pub(crate) struct With<T: clap::Args> {
    #[command(flatten)]
    pub(crate) args: T,
    #[command(flatten)]
    pub(crate) options: ClientOptions,
}

#[derive(clap::Args)]
pub(crate) struct Chat {
    /// The session to open, which is created if need be [default: a new one]
    #[arg(value_parser = NonEmptyStringValueParser::new())]
    pub(crate) session: Option<String>,
    /// Open the most recently active session
    #[arg(long = "continue", short, conflicts_with = "session")]
    pub(crate) continue_latest: bool,
    /// The project of a new session; what is learned about it is recalled only there
    #[arg(long, value_name = "NAME")]
    pub(crate) project: Option<String>,
    /// The folder that new sessions work in [default: this one, if you trust it]
    #[arg(long, short, value_name = "DIR")]
    pub(crate) workspace: Option<PathBuf>,
    /// Work in no folder, and do not ask
    #[arg(long, conflicts_with = "workspace")]
    pub(crate) no_workspace: bool,

    #[command(flatten)]
    pub(crate) connection: Connection,
}

#[derive(clap::Args)]
pub(crate) struct Ask {
    /// The message [default: standard input]
    pub(crate) text: Vec<String>,
    /// The session to talk in, which is created if need be [default: a new one]
    #[arg(long, short, value_name = "ID", value_parser = NonEmptyStringValueParser::new())]
    pub(crate) session: Option<String>,
    /// Talk in the most recently active session
    #[arg(long = "continue", short, conflicts_with_all = ["session", "model", "project", "workspace"])]
    pub(crate) continue_latest: bool,
    /// The project of a new session; what is learned about it is recalled only there
    #[arg(long, value_name = "NAME")]
    pub(crate) project: Option<String>,
    /// The folder that a new session works in
    #[arg(long, short, value_name = "DIR")]
    pub(crate) workspace: Option<PathBuf>,

    #[command(flatten)]
    pub(crate) answers: Answers,
    /// The model of a new session, or the one that --session changes to
    #[arg(long, value_name = "NAME")]
    pub(crate) model: Option<String>,
    /// An image or a text file to send along; may be repeated
    #[arg(long, short, value_name = "FILE")]
    pub(crate) attach: Vec<PathBuf>,
    /// Show the model's reasoning, on standard error
    #[arg(long)]
    pub(crate) reasoning: bool,
}

#[derive(clap::Args)]
pub(crate) struct Exec {
    /// `/help` lists the commands
    #[arg(required = true)]
    pub(crate) command: Vec<String>,
    /// [default: the most recently active]
    #[arg(long, short, value_name = "ID")]
    pub(crate) session: Option<String>,
}

#[derive(clap::Args)]
pub(crate) struct Cancel {
    /// [default: the most recently active]
    pub(crate) session: Option<String>,
}

#[derive(clap::Args)]
pub(crate) struct History {
    /// [default: the most recently active]
    pub(crate) session: Option<String>,
    /// Include hidden messages
    #[arg(long)]
    pub(crate) audit: bool,
    /// Show what each turn recalled
    #[arg(long)]
    pub(crate) recalled: bool,
}

#[derive(clap::Args)]
pub(crate) struct Undo {
    /// [default: the most recently active]
    pub(crate) session: Option<String>,
    /// How many turns
    #[arg(long, short = 'n', value_name = "N", default_value = "1")]
    pub(crate) turns: NonZero<u32>,
    /// Leave the workspace's files as they are
    #[arg(long)]
    pub(crate) keep_files: bool,
}

#[derive(clap::Args)]
pub(crate) struct Redo {
    /// [default: the most recently active]
    pub(crate) session: Option<String>,
    /// Leave the workspace's files as they are
    #[arg(long)]
    pub(crate) keep_files: bool,
}

#[derive(clap::Args)]
pub(crate) struct Search {
    #[arg(required = true)]
    pub(crate) words: Vec<String>,
    /// Search only this session
    #[arg(long, short, value_name = "ID", value_parser = NonEmptyStringValueParser::new())]
    pub(crate) session: Option<String>,
    /// How many to list; 0 lists all
    #[arg(long, short = 'n', value_name = "N", default_value_t = 20)]
    pub(crate) limit: usize,
}

#[derive(clap::Args)]
pub(crate) struct Export {
    /// [default: the most recently active]
    pub(crate) session: Option<String>,
    #[arg(long, default_value = "jsonl")]
    pub(crate) format: Format,
    /// Write the whole profile into this new folder: sessions, memories, skills and changesets
    #[arg(long, value_name = "DIR", conflicts_with_all = ["session", "format"])]
    pub(crate) all: Option<PathBuf>,
}

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
pub(crate) enum Format {
    /// Everything; each line is a request for ImportSession
    Jsonl,
    /// The active messages, to read
    Markdown,
}

#[derive(clap::Args)]
pub(crate) struct Profiles {
    #[command(subcommand)]
    pub(crate) action: Option<ProfileAction>,
}

#[derive(Subcommand)]
pub(crate) enum ProfileAction {
    /// List the profiles [default]
    List,
    /// Create a profile
    Create { name: String },
    /// Change a profile's settings
    Set {
        name: String,
        #[command(flatten)]
        settings: ProfileSettings,
    },
    /// Erase a profile, with its conversations and memories
    Delete {
        name: String,
        /// Confirm that it cannot be brought back
        #[arg(long, required = true)]
        yes: bool,
    },
}

#[derive(clap::Args)]
#[group(required = true)]
pub(crate) struct ProfileSettings {
    /// Whether everything that the agent proposes to learn waits for approval
    #[arg(long, value_name = "true|false", action = ArgAction::Set, hide_possible_values = true)]
    pub(crate) require_learning_approval: Option<bool>,
    /// Standing instructions, for each new session; "" removes them
    #[arg(long, value_name = "TEXT")]
    pub(crate) instructions: Option<String>,
    /// In which the model is told dates and times, such as Europe/Lisbon; "" means the worker's own
    #[arg(long, value_name = "ZONE")]
    pub(crate) time_zone: Option<String>,
}
