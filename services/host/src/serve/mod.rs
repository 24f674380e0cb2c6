//! Runs some of the three roles until it is told to stop.
//!
//! Roles in one process reach each other through the same gRPC services as roles in three. Only the
//! connection differs.

mod credentials;
mod health;
mod impatience;
mod log_file;
mod options;
mod port;
mod roles;
mod telemetry;
mod tls;

use std::net::SocketAddr;

use anyhow::{Context, Result};
use rustix::{
    fs::Mode,
    process::{Resource, getrlimit, setrlimit},
};
use serde::Serialize;
use tokio::signal::unix::{SignalKind, signal};

pub(crate) use self::credentials::Credentials;
use self::telemetry::Telemetry;
pub use self::{
    credentials::worker_secret, health::Health, log_file::LogFile, port::reachable, roles::Roles,
};
use crate::{Place, settings};

/// `flags` is a struct whose fields have the settings' names. A `detached` server is one that a command started.
pub async fn run(
    place: &Place,
    flags: &impl Serialize,
    detached: bool,
    announce: impl FnOnce(SocketAddr),
) -> Result<()> {
    if detached {
        // Leave the terminal's session, so that closing it does not end the server.
        rustix::process::setsid().context("cannot detach")?;
    }
    // Conversations are private even in a data directory that others may enter.
    rustix::process::umask(Mode::RWXG | Mode::RWXO);
    let (data_dir, settings) = settings::load(place, flags)?;
    settings.check_flags(flags)?;
    settings.check()?;
    raise_descriptor_limit();
    let health = Health::default();
    let log_file = detached.then(|| LogFile::of(&data_dir));
    let telemetry = Telemetry::install(&settings, &health, log_file).await?;

    let (mut terminate, mut interrupt) =
        (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    let mut signalled = async || {
        tokio::select! {
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
        }
    };

    let roles = tokio::select! {
        roles = Box::pin(Roles::start(data_dir, settings, health, detached)) => roles?,
        () = signalled() => return Ok(()),
    };
    announce(roles.address());

    let outcome = tokio::select! {
        outcome = roles.attend() => outcome,
        () = signalled() => Ok(()),
    };
    tokio::select! {
        () = async { roles.shut_down().await; telemetry.close().await } => {}
        // Nothing acknowledged is lost by leaving at once: the next start recovers as after a crash.
        () = signalled() => {}
    }
    outcome
}

/// Each client and each open profile takes descriptors, and the usual soft limit is only 1,024.
fn raise_descriptor_limit() {
    let mut limit = getrlimit(Resource::Nofile);
    limit.current = limit.maximum;
    let _ = setrlimit(Resource::Nofile, limit);
}
