//! The client commands. They use the public API and nothing else.

mod approvals;
mod ask;
mod backlog;
mod changes;
mod cluster;
mod exec;
mod export;
mod export_all;
mod memory;
mod models;
mod profiles;
mod recall;
mod refine;
mod schedules;
mod search;
mod sessions;
mod skills;
pub(crate) mod stop;
mod token;
mod tools;
mod undo;

use afterword_client::{
    Client, List,
    v1::{CancelRequest, ListProfilesRequest, ListSessionsRequest, Profile, Run},
};
use afterword_host::Place;
use anyhow::{Result, bail};

use crate::{
    args::{ClientCommand, ClientOptions, Export, With},
    connect::connect,
    failure::Failure,
    output,
    output::Output,
};

pub(crate) async fn run(place: &Place, command: ClientCommand) -> Result<()> {
    let open = |options| Remote::open(place, options);
    match command {
        ClientCommand::Ask(With { args, options }) => {
            let prompt = ask::prompt(&args)?;
            ask::run(&open(options).await?, args, prompt).await
        }
        ClientCommand::Exec(given) => remotely(place, given, exec::exec).await,
        ClientCommand::Cancel(given) => remotely(place, given, exec::cancel).await,
        ClientCommand::Sessions(given) => remotely(place, given, sessions::run).await,
        ClientCommand::History(given) => remotely(place, given, sessions::history).await,
        ClientCommand::Refine(With { args, options }) if args.all => {
            Box::pin(backlog::refine(&open(options).await?, args.backlog)).await
        }
        ClientCommand::Refine(given) => remotely(place, given, refine::run).await,
        ClientCommand::Curate(options) => refine::curate(&open(options).await?).await,
        ClientCommand::Undo(given) => remotely(place, given, undo::undo).await,
        ClientCommand::Redo(given) => remotely(place, given, undo::redo).await,
        ClientCommand::Search(given) => remotely(place, given, search::run).await,
        ClientCommand::Recall(given) => remotely(place, given, recall::run).await,
        ClientCommand::Export(With { args: Export { all: Some(folder), .. }, options }) => {
            Box::pin(export_all::run(&open(options).await?, &folder)).await
        }
        ClientCommand::Export(given) => remotely(place, given, export::run).await,
        ClientCommand::Memory(given) => remotely(place, given, memory::run).await,
        ClientCommand::Skills(given) => remotely(place, given, skills::run).await,
        ClientCommand::Changes(given) => remotely(place, given, changes::run).await,
        ClientCommand::Schedules(given) => remotely(place, given, schedules::run).await,
        ClientCommand::Profiles(given) => remotely(place, given, profiles::run).await,
        ClientCommand::Models(options) => models::list(&open(options).await?).await,
        ClientCommand::Tools(given) => remotely(place, given, tools::run).await,
        ClientCommand::Token(With { args, options }) => {
            token::run(place, options, args.action).await
        }
        ClientCommand::Cluster(given) => remotely(place, given, cluster::show).await,
        ClientCommand::Reindex(given) => remotely(place, given, cluster::reindex).await,
        ClientCommand::Approvals(options) => approvals::list(&open(options).await?).await,
        ClientCommand::Approve(given) => remotely(place, given, approvals::approve).await,
        ClientCommand::Deny(given) => remotely(place, given, approvals::deny).await,
    }
}

async fn remotely<A: clap::Args>(
    place: &Place,
    With { args, options }: With<A>,
    command: impl AsyncFnOnce(&Remote, A) -> Result<()>,
) -> Result<()> {
    command(&Remote::open(place, options).await?, args).await
}

/// One profile on one server, and how to print what it says.
struct Remote {
    client: Client,
    profile: String,
    output: Output,
}

impl Remote {
    async fn open(place: &Place, options: ClientOptions) -> Result<Self> {
        let client = connect(place, options.connection.server.as_deref()).await?;
        Ok(Self {
            client,
            profile: options.connection.profile,
            output: Output { json: options.json },
        })
    }

    fn profile(&self) -> String {
        self.profile.clone()
    }

    async fn session_or_latest(&self, named: Option<String>) -> Result<String> {
        if let Some(session_id) = named {
            return Ok(session_id);
        }
        let request = ListSessionsRequest {
            profile: self.profile(),
            page_size: 1,
            include_archived: true,
            ..Default::default()
        };
        let latest =
            self.client.sessions().list_sessions(request).await?.into_inner().sessions.pop();
        let none = || {
            Failure::NotFound(format!(
                "profile `{}` has no session yet; start one with `afterword ask`",
                self.profile
            ))
        };
        Ok(latest.ok_or_else(none)?.session_id)
    }

    /// Prints up to `limit` entries of a list, or all for 0, and returns how many.
    async fn print_list<L: List<Entry: prost::Name>>(
        &self,
        limit: usize,
        request: L,
        describe: impl Fn(&L::Entry) -> String,
    ) -> Result<usize> {
        self.walk(limit, request, |entry| self.output.item(entry, &describe)).await
    }

    /// As `print_list`, with each entry given to `visit`.
    async fn walk<L: List>(
        &self,
        limit: usize,
        request: L,
        mut visit: impl FnMut(&L::Entry) -> Result<()>,
    ) -> Result<usize> {
        // One more than is wanted shows whether there are more.
        let mut entries = self.client.entries(request).by(if limit == 0 {
            usize::MAX
        } else {
            limit.saturating_add(1)
        });
        let mut count = 0;
        while let Some(entry) = entries.next().await? {
            if count == limit && limit > 0 {
                output::note("There are more; `--limit 0` lists all.");
                break;
            }
            visit(&entry)?;
            count += 1;
        }
        Ok(count)
    }

    /// Follows a run to its end. The first Ctrl-C cancels the run, and a second leaves at once.
    async fn attend(&self, run_id: &str, follow: impl Future<Output = Result<Run>>) -> Result<Run> {
        let interrupts = async {
            tokio::signal::ctrl_c().await?;
            let request = CancelRequest {
                profile: self.profile(),
                run_id: run_id.into(),
                ..Default::default()
            };
            let mut sessions = self.client.sessions();
            let cancel = async {
                sessions.cancel(request).await?;
                std::future::pending().await
            };
            tokio::select! {
                failed = cancel => failed,
                _ = tokio::signal::ctrl_c() => bail!(Failure::Cancelled("interrupted; the run may still be going on".into())),
            }
        };
        tokio::select! {
            // The handler has to be in place before anything is printed.
            biased;
            failed = interrupts => failed,
            run = follow => run,
        }
    }
}

/// Also prints its warnings.
pub(crate) fn require_completed(run: &Run) -> Result<()> {
    run.warnings.iter().for_each(|warning| output::note(&format!("warning: {}", warning.message)));
    Failure::of(run).map_or(Ok(()), |failure| Err(failure.into()))
}

pub(crate) async fn profile(client: &Client, name: &str) -> Result<Profile> {
    let request = ListProfilesRequest { profile: name.to_owned(), ..Default::default() };
    let found = client.entries(request).find(|profile| profile.name == name).await?;
    Ok(found.ok_or_else(|| Failure::NotFound(format!("there is no profile `{name}`")))?)
}
