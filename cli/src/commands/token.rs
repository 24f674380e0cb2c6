//! `afterword token`. It reads local files and settings, and asks no server.

use anyhow::{Context, Result};

use crate::{
    args::{Place, Token},
    output, serve, settings,
};

pub(crate) fn run(place: &Place, which: &Token) -> Result<()> {
    let secret = match which {
        Token::Show => {
            let data_dir = settings::data_dir(place)?;
            data_dir.token()?.with_context(|| {
                let path = data_dir.path().display();
                format!("{path} has no token; the server makes one when it first starts without --no-auth")
            })?
        }
        Token::Worker => {
            let cluster = settings::load(place, &())?.1.cluster_secret;
            serve::worker_secret(
                &cluster.context("there is no cluster secret; set AFTERWORD_CLUSTER_SECRET")?,
            )
        }
    };
    output::line(secret.expose())
}
