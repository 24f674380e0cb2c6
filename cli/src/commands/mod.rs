//! The client commands. They use the public API and nothing else.

mod ask;
mod memory;
mod profiles;
mod refine;
mod sessions;
pub(crate) mod stop;
pub(crate) mod token;

use afterword_client::{
    Client,
    v1::{CancelRequest, ListSessionsRequest, Run, RunState},
};
use anyhow::{Context, Result, bail};

use crate::{
    args::{ClientCommand, ClientOptions, Place, With},
    connect::connect,
    output::Output,
};

pub(crate) async fn run(place: &Place, command: ClientCommand) -> Result<()> {
    let open = |options| Remote::open(place, options);
    match command {
        ClientCommand::Ask(With { args, options }) => {
            let text = ask::text(&args)?;
            ask::run(&open(options).await?, args, text).await
        }
        ClientCommand::Sessions(With { args, options }) => {
            sessions::list(&open(options).await?, args).await
        }
        ClientCommand::History(With { args, options }) => {
            sessions::history(&open(options).await?, args).await
        }
        ClientCommand::Refine(With { args, options }) => {
            refine::run(&open(options).await?, args).await
        }
        ClientCommand::Memory(With { args, options }) => {
            memory::run(&open(options).await?, args).await
        }
        ClientCommand::Profiles(With { args, options }) => {
            profiles::run(&open(options).await?, args).await
        }
        ClientCommand::Models(options) => sessions::models(&open(options).await?).await,
    }
}

/// One profile on one server, and how to print what it says.
struct Remote {
    client: Client,
    profile: String,
    output: Output,
}

impl Remote {
    async fn open(place: &Place, options: ClientOptions) -> Result<Self> {
        let client = connect(place, options.server.as_deref()).await?;
        Ok(Self { client, profile: options.profile, output: Output { json: options.json } })
    }

    fn profile(&self) -> String {
        self.profile.clone()
    }

    async fn session_or_latest(&self, named: Option<String>) -> Result<String> {
        if let Some(session_id) = named {
            return Ok(session_id);
        }
        let request =
            ListSessionsRequest { profile: self.profile(), page_size: 1, ..Default::default() };
        let latest =
            self.client.sessions().list_sessions(request).await?.into_inner().sessions.pop();
        let none = || {
            format!("profile `{}` has no session yet; start one with `afterword ask`", self.profile)
        };
        Ok(latest.with_context(none)?.session_id)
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
                _ = tokio::signal::ctrl_c() => bail!("interrupted"),
            }
        };
        tokio::select! {
            run = follow => run,
            failed = interrupts => failed,
        }
    }
}

fn require_completed(run: &Run) -> Result<()> {
    match (run.state(), &run.error) {
        (RunState::Completed, _) => Ok(()),
        (_, Some(error)) => bail!("{} [{}]", error.message, error.reason),
        (RunState::Cancelled, None) => bail!("the run was cancelled"),
        (_, None) => bail!("the server stopped before the run was done; try again"),
    }
}
