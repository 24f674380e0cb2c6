//! `afterword token`.

use afterword_client::{
    v1::{CreateTokenRequest, ListTokensRequest, RevokeTokenRequest, Token, TokenAccess},
    wording::local_time,
};
use afterword_host::{Place, serve, settings};
use afterword_kit::Secret;
use anyhow::{Context, Result};

use super::Remote;
use crate::{
    args::{ClientOptions, NewToken, TokenAction},
    output,
};

pub(super) async fn run(place: &Place, options: ClientOptions, action: TokenAction) -> Result<()> {
    let print = |secret: Secret| match options.json {
        true => output::line(&serde_json::json!({"secret": secret.expose()}).to_string()),
        false => output::line(secret.expose()),
    };
    let open = || Remote::open(place, options.clone());
    match action {
        TokenAction::Show => print(bootstrap(place)?),
        TokenAction::Worker => print(worker(place)?),
        TokenAction::Create(args) => create(&open().await?, args).await,
        TokenAction::List => list(&open().await?).await,
        TokenAction::Revoke { id } => revoke(&open().await?, id).await,
    }
}

fn bootstrap(place: &Place) -> Result<Secret> {
    let data_dir = settings::data_dir(place)?;
    data_dir.token()?.with_context(|| {
        let path = data_dir.path().display();
        format!("{path} has no token; the server makes one when it first starts without --no-auth")
    })
}

fn worker(place: &Place) -> Result<Secret> {
    let (_, settings) = settings::load(place, &())?;
    let derived = settings.cluster_secret.as_ref().map(serve::worker_secret);
    settings
        .worker_secret
        .or(derived)
        .context("there is no cluster secret; set AFTERWORD_CLUSTER_SECRET")
}

async fn create(remote: &Remote, args: NewToken) -> Result<()> {
    let NewToken { name, mut profiles, read_only, admin } = args;
    let access = match (admin, read_only) {
        (true, _) => TokenAccess::Admin,
        (false, true) => TokenAccess::ReadOnly,
        (false, false) => TokenAccess::ReadWrite,
    };
    if profiles.is_empty() && !admin {
        profiles.push(remote.profile());
    }
    let request =
        CreateTokenRequest { name, access: access.into(), profiles, ..Default::default() };
    let created = remote.client.admin().create_token(request).await?.into_inner();
    remote.output.item(&created, |created| {
        let token = created.token.as_ref().map(describe).unwrap_or_default();
        output::note(&format!("{token}\nIts secret is not stored, and will not be shown again:"));
        created.secret.clone()
    })
}

async fn list(remote: &Remote) -> Result<()> {
    let request = ListTokensRequest::default();
    if remote.print_list(0, request, describe).await? == 0 {
        output::note("There is only the bootstrap token; `afterword token create` makes others.");
    }
    Ok(())
}

async fn revoke(remote: &Remote, token_id: String) -> Result<()> {
    let request = RevokeTokenRequest { token_id: token_id.clone(), ..Default::default() };
    let revoked = remote.client.admin().revoke_token(request).await?.into_inner();
    remote.output.item(&revoked, |_| format!("Revoked token {token_id}"))
}

fn describe(token: &Token) -> String {
    let profiles =
        if token.profiles.is_empty() { "no profile".to_owned() } else { token.profiles.join(", ") };
    let access = match token.access() {
        TokenAccess::Admin => "admin".to_owned(),
        TokenAccess::Owner => format!("owner of {profiles}"),
        TokenAccess::ReadWrite => format!("read-write in {profiles}"),
        TokenAccess::ReadOnly | TokenAccess::Unspecified => format!("read-only in {profiles}"),
    };
    let once = if token.redeem_by.is_some() { ", one-time" } else { "" };
    format!(
        "{}  {}  {}  ({access}{once})",
        token.token_id,
        local_time(token.created_at),
        token.name
    )
}
