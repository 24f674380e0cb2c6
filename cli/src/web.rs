//! `afterword web`.

use std::{
    io::{self, IsTerminal, Write},
    time::Duration,
};

use afterword_client::{
    Client, Reason,
    v1::{CreateTokenRequest, CreateTokenResponse, ListTokensRequest, Token, TokenAccess},
};
use afterword_host::{Place, settings};
use anyhow::{Context, Result};
use tokio::time::{sleep, timeout};

use crate::{
    args::{Connection, Web},
    connect::{NOT_READY, connect, dial_with},
    output,
};

const BROWSER_START: Duration = Duration::from_secs(30);
const POLL: Duration = Duration::from_millis(200);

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
    // A server that asks for no token could not redeem a link.
    let request = ListTokensRequest { page_size: 1, ..Default::default() };
    if dial_with(&address, None).await?.admin().list_tokens(request).await.is_ok() {
        return show(&client, &format!("{page}?profile={profile}"), None, no_open).await;
    }
    let request = CreateTokenRequest {
        name: "web page".to_owned(),
        access: TokenAccess::Owner.into(),
        profiles: vec![profile.clone()],
        one_time: true,
        ..Default::default()
    };
    // A browser sends no server what follows the `#`.
    let (link, token_id) = match client
        .admin()
        .create_token(request)
        .await
        .map_err(afterword_client::Error::from)
    {
        Ok(created) => {
            output::note("This link signs one browser in, within five minutes:");
            let CreateTokenResponse { token, secret } = created.into_inner();
            (format!("{page}#code={secret}&profile={profile}"), token.map(|token| token.token_id))
        }
        Err(error) if error.reason == Some(Reason::TokenScope) => {
            output::note(
                "Only an admin's token can make a link that signs in. Paste yours into the page:",
            );
            (page, None)
        }
        Err(error) => return Err(error.into()),
    };
    show(&client, &link, token_id, no_open).await
}

async fn show(client: &Client, link: &str, token_id: Option<String>, no_open: bool) -> Result<()> {
    output::line(link)?;
    if !no_open
        && io::stdout().is_terminal()
        && open_privately(client, link, token_id).await.is_err()
    {
        output::note("No browser could be started, so open it yourself.");
    }
    Ok(())
}

/// Other users can read a browser's command line, so it is given a private file that leads on. A browser in a sandbox
/// reads neither `/tmp` nor hidden folders.
async fn open_privately(client: &Client, link: &str, token_id: Option<String>) -> Result<()> {
    let Some(token_id) = token_id else { return Ok(open::that_detached(link)?) };
    let home = std::env::home_dir().context("there is no home directory")?;
    let mut file =
        tempfile::Builder::new().prefix("afterword-").suffix(".html").tempfile_in(home)?;
    let link = url::Url::parse(link)?.as_str().replace('&', "&amp;");
    writeln!(file, r#"<!doctype html><meta http-equiv="refresh" content="0; url={link}">"#)?;
    open::that_detached(file.path())?;
    let redeemed = async {
        let is_its = |token: &Token| token.token_id == token_id;
        while let Ok(Some(_)) = client.entries(ListTokensRequest::default()).find(is_its).await {
            sleep(POLL).await;
        }
    };
    tokio::select! {
        _ = timeout(BROWSER_START, redeemed) => Ok(()),
        _ = tokio::signal::ctrl_c() => Ok(()),
    }
}
