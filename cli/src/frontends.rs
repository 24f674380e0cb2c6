//! Connects the chat, the editors' bridge and the MCP server to a server.

use std::io::{self, IsTerminal};

use afterword_chat::Opening;
use afterword_host::{Place, settings};
use anyhow::{Result, ensure};

use crate::{
    args::{Chat, Connection, Mcp, Setup},
    connect::{connect, outdated},
    folders, output, setup,
};

/// Bare `afterword`.
pub(crate) async fn begin(place: &Place, args: Chat) -> Result<()> {
    if setup::is_needed(place, args.connection.server.as_deref()).await? {
        output::note("No model is configured yet, so this is `afterword setup`.");
        Box::pin(setup::run(place, Setup::default())).await?;
    }
    chat(place, args).await
}

pub(crate) async fn chat(place: &Place, args: Chat) -> Result<()> {
    ensure!(
        io::stdin().is_terminal() && io::stdout().is_terminal(),
        "the chat needs a terminal; in a script, use `afterword ask`"
    );
    let Chat {
        session,
        continue_latest,
        project,
        workspace,
        no_workspace,
        connection: Connection { server, profile },
    } = args;
    let client = connect(place, server.as_deref()).await?;
    // The screen hides what `connect` said of it.
    let warning = outdated(place, &settings::data_dir(place)?).filter(|_| server.is_none());
    let workspace = match workspace {
        Some(folder) => Some(folders::as_sent(&folder)?),
        // Another server's worker has other folders.
        None if no_workspace || server.is_some() => None,
        None => folders::trusted_here(&settings::data_dir(place)?)?,
    };
    let opening = Opening {
        profile,
        session_id: session,
        continues: continue_latest,
        project: project.unwrap_or_default(),
        workspace: workspace.unwrap_or_default(),
        warning,
    };
    afterword_chat::run(client, opening).await?.iter().for_each(|line| output::note(line));
    Ok(())
}

pub(crate) async fn acp(place: &Place, Connection { server, profile }: Connection) -> Result<()> {
    afterword_acp::run(connect(place, server.as_deref()).await?, profile).await
}

pub(crate) async fn mcp(place: &Place, Mcp { project, connection }: Mcp) -> Result<()> {
    let project = match project {
        Some(project) => project,
        None => afterword_workspace::project_of(&std::env::current_dir()?, ""),
    };
    let (place, Connection { server, profile }) = (place.clone(), connection);
    // The agent may run for days, and outlive the server.
    let reach = move || {
        let (place, server) = (place.clone(), server.clone());
        Box::pin(async move { connect(&place, server.as_deref()).await }) as _
    };
    afterword_mcp::run(Box::new(reach), profile, project).await
}
