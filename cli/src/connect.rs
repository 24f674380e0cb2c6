//! Finds the server for a client command, and starts one if there is none.

use std::{
    fs,
    io::{Read, Seek},
    net::SocketAddr,
    process::{Command, Stdio},
    time::Duration,
};

use afterword_client::{Client, v1::EmbedderState};
use afterword_host::{Place, data_dir::DataDir, settings};
use anyhow::{Context, Result, bail};
use tokio::time::{sleep, timeout};

use crate::{args::ModelFlags, output};

const POLL_INTERVAL: Duration = Duration::from_millis(20);
const START_DEADLINE: Duration = Duration::from_secs(30);
pub(crate) const NOT_READY: &str = "a server holds the data directory and is not ready: it may be stopping, or \
    waiting for its store; see its log (server.log there, if a command started it), or send it SIGTERM. \
    One that started on a read-only disk is reached with --server";

pub(crate) async fn connect(place: &Place, server: Option<&str>) -> Result<Client> {
    let data_dir = settings::data_dir(place)?;
    let address = match (server, data_dir.announcement()) {
        (Some(address), _) => address.to_owned(),
        (None, Some(running)) => {
            outdated(place, &data_dir)
                .inspect(|notice| output::note(&format!("warning: {notice}")));
            running.address
        }
        (None, None) => {
            timeout(START_DEADLINE, start(place, &data_dir)).await.ok().context(NOT_READY)??
        }
    };
    dial(&data_dir, &address).await
}

/// What to tell the user, if the running server has other settings than one that started here and now would.
pub(crate) fn outdated(place: &Place, data_dir: &DataDir) -> Option<String> {
    let origin = data_dir.origin(&data_dir.announcement()?)?;
    let differences = settings::differences(place, data_dir, &origin.inputs).join(", ");
    let how = match origin.is_detached {
        true => "run `afterword stop`, and the next command will restart it with yours",
        false => "restart it with yours",
    };
    (!differences.is_empty()).then(|| {
        format!("the running server has other settings ({differences}); to change that, {how}")
    })
}

pub(crate) async fn until_stopped(data_dir: &DataDir) {
    while data_dir.has_server() {
        sleep(POLL_INTERVAL).await;
    }
}

pub(crate) async fn dial(data_dir: &DataDir, address: &str) -> Result<Client> {
    // The data directory's token is for this machine's server, and is sent to no other host.
    let host = address.trim_start_matches("https://").trim_start_matches("http://");
    let is_local = host.strip_prefix("localhost:").is_some_and(|port| port.parse::<u16>().is_ok())
        || host.parse().is_ok_and(|address: SocketAddr| address.ip().is_loopback())
        || data_dir.announcement().is_some_and(|running| running.address == address);
    let token = match std::env::var("AFTERWORD_TOKEN").ok().filter(|token| !token.is_empty()) {
        Some(token) => Some(token),
        None if is_local => data_dir.token()?.map(|token| token.expose().to_owned()),
        None => None,
    };
    dial_with(address, token).await
}

pub(crate) async fn dial_with(address: &str, token: Option<String>) -> Result<Client> {
    Ok(match std::env::var("AFTERWORD_CA_CERT").ok().filter(|path| !path.is_empty()) {
        Some(path) => {
            let pem = fs::read(&path)
                .with_context(|| format!("AFTERWORD_CA_CERT: cannot read {path}"))?;
            Client::connect_trusting(address, token.as_deref(), &pem).await?
        }
        None => Client::connect(address, token.as_deref()).await?,
    })
}

/// A detached server's own announcement goes only to its log.
fn announce_download(place: &Place) {
    let embedder =
        settings::load(place, &ModelFlags::default()).and_then(|(_, settings)| settings.embedder());
    let embedder = afterword_transcript::describe_embedder(embedder.ok().flatten().as_ref());
    if embedder.state() == EmbedderState::Absent {
        output::note(&format!(
            "It will download {} once, in the background, to recall by meaning.",
            embedder.model
        ));
    }
}

/// Starts a detached server, and returns its address, or that of one which got the lock first.
async fn start(place: &Place, data_dir: &DataDir) -> Result<String> {
    data_dir.create()?;
    let mut log = afterword_host::serve::LogFile::of(data_dir).open_for_start()?;
    let log_start = log.metadata()?.len();

    let mut command = Command::new(std::env::current_exe()?);
    command.args(["serve", "--detached", "--data-dir"]).arg(data_dir.path());
    if let Some(config) = &place.config {
        command.arg("--config").arg(fs::canonicalize(config)?);
    }
    command.current_dir("/").stdin(Stdio::null()).stdout(Stdio::null()).stderr(log.try_clone()?);
    let mut child = command.spawn().context("cannot start a server")?;

    loop {
        let exited = child.try_wait()?.is_some();
        match data_dir.announcement() {
            Some(running) if running.process_id == child.id() => {
                let address = running.address;
                output::note(&format!("Started a server on {address}; `afterword stop` ends it."));
                announce_download(place);
                return Ok(address);
            }
            Some(running) if exited => return Ok(running.address),
            None if exited && !data_dir.has_server() => break,
            Some(_) | None => sleep(POLL_INTERVAL).await,
        }
    }
    let mut said = Vec::new();
    log.seek(std::io::SeekFrom::Start(log_start))?;
    log.read_to_end(&mut said)?;
    let said = String::from_utf8_lossy(&said);
    let cause = said.rsplit_once("error: ").map_or(&*said, |(_, cause)| cause);
    bail!("the server did not start: {}", cause.trim())
}
