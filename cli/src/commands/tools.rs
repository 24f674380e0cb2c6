//! `afterword tools`.

use afterword_client::v1::*;
use afterword_kit::text::preview;
use anyhow::Result;

use super::Remote;
use crate::{
    args::{ToolAction, Tools},
    output,
};

pub(super) async fn run(remote: &Remote, args: Tools) -> Result<()> {
    let (mut sessions, profile) = (remote.client.sessions(), remote.profile());
    let (tools, failures) = match args.action {
        None | Some(ToolAction::List) => {
            let found = sessions
                .list_tools(ListToolsRequest { profile, ..Default::default() })
                .await?
                .into_inner();
            (found.tools, found.failures)
        }
        Some(ToolAction::Reload { session }) => {
            let session_id = remote.session_or_latest(session).await?;
            let found = sessions
                .reload_tools(ReloadToolsRequest { profile, session_id, ..Default::default() })
                .await?
                .into_inner();
            (found.tools, found.failures)
        }
        Some(ToolAction::Revoke { tool }) => {
            let request =
                RevokeApprovalRequest { profile, tool: tool.clone(), ..Default::default() };
            let done = sessions.revoke_approval(request).await?.into_inner();
            return remote.output.item(&done, |_| format!("{tool} asks again."));
        }
    };
    for tool in &tools {
        remote.output.item(tool, |tool| {
            format!("{}  ({})  {}", tool.name, tool.standing(), preview(&tool.description, 80))
        })?;
    }
    failures.iter().for_each(|failure| output::note(&format!("warning: {}", failure.message)));
    if tools.is_empty() && failures.is_empty() {
        output::note(&format!(
            "No MCP tools. Servers are configured under [profiles.{}].",
            remote.profile
        ));
    }
    Ok(())
}
