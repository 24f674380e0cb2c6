//! `afterword web`.

use std::io::{self, IsTerminal};

use afterword_client::{
    Reason,
    v1::{CreateTokenRequest, TokenAccess},
};
use afterword_host::{Place, settings};
use anyhow::{Context, Result};

use crate::{
    args::{Connection, Web},
    connect::{NOT_READY, connect},
    output,
};

pub(crate) async fn run(place: &Place, Web { no_open, connection }: Web) -> Result<()> {
    let Connection { server, profile } = connection;
    let client = connect(place, server.as_deref()).await?;
    let address = match server {
        Some(address) => address,
        None => settings::data_dir(place)?.announcement().context(NOT_READY)?.address,
    };
    let page = format!(
        "{}{}/",
        if address.contains("://") { "" } else { "http://" },
        address.trim_end_matches('/')
    );
    let profile = if profile.is_empty() { "default".to_owned() } else { profile };
    let request = CreateTokenRequest {
        name: "web page".to_owned(),
        access: TokenAccess::Owner.into(),
        profiles: vec![profile.clone()],
        one_time: true,
        ..Default::default()
    };
    // A browser sends no server what follows the `#`.
    let link = match client
        .admin()
        .create_token(request)
        .await
        .map_err(afterword_client::Error::from)
    {
        Ok(created) => {
            output::note("This link signs one browser in, within five minutes:");
            format!("{page}#code={}&profile={profile}", created.into_inner().secret)
        }
        Err(error) if error.reason == Some(Reason::TokenScope) => {
            output::note(
                "Only an admin's token can make a link that signs in. Paste yours into the page:",
            );
            page
        }
        Err(error) => return Err(error.into()),
    };
    output::line(&link)?;
    if !no_open && io::stdout().is_terminal() && open::that_detached(&link).is_err() {
        output::note("No browser could be started, so open it yourself.");
    }
    Ok(())
}
