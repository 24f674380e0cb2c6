//! `afterword serve`: runs some of the three roles until it is told to stop.
//!
//! Roles in one process reach each other through the same gRPC services as roles in three. Only the
//! connection differs.

mod credentials;
mod port;
mod roles;

use std::io::IsTerminal;

use anyhow::{Context, Result};
use rustix::{
    fs::Mode,
    process::{Resource, getrlimit, setrlimit},
};
use tokio::signal::unix::{SignalKind, signal};
use tracing_subscriber::{EnvFilter, filter::LevelFilter};

pub(crate) use self::{credentials::worker_secret, roles::Roles};
use crate::{
    args::{Place, ServeFlags},
    output, settings,
};

pub(crate) async fn run(place: &Place, flags: ServeFlags) -> Result<()> {
    if flags.detached {
        // Leave the terminal's session, so that closing it does not end the server.
        rustix::process::setsid().context("cannot detach")?;
    }
    // Conversations are private even in a data directory that others may enter.
    rustix::process::umask(Mode::RWXG | Mode::RWXO);
    let (data_dir, settings) = settings::load(place, &flags)?;
    settings.check()?;
    raise_descriptor_limit();
    let filter = log_filter(settings.log.as_deref().unwrap_or("info"))?;
    tracing_subscriber::fmt()
        .with_env_filter(filter)
        .with_writer(std::io::stderr)
        .with_ansi(std::io::stderr().is_terminal())
        .init();

    let (mut terminate, mut interrupt) =
        (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    let mut signalled = async || {
        tokio::select! {
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
        }
    };

    let roles = tokio::select! {
        roles = Roles::start(data_dir, settings, flags.detached) => roles?,
        () = signalled() => return Ok(()),
    };
    // A closed standard output is no reason to stop serving.
    let _ = output::line(&format!("listening on {}", roles.address()));

    let outcome = tokio::select! {
        outcome = roles.stop_requested() => outcome,
        () = signalled() => Ok(()),
    };
    tracing::info!("shutting down");
    tokio::select! {
        () = roles.shut_down() => {}
        // Nothing acknowledged is lost by leaving at once: the next start recovers as after a crash.
        () = signalled() => {}
    }
    outcome
}

fn log_filter(setting: &str) -> Result<EnvFilter> {
    // The library takes a bare word for a module's name, so a mistyped level would silence the log.
    let levels_parse =
        setting.split(',').all(|item| item.contains('=') || item.parse::<LevelFilter>().is_ok());
    let advice = "`log` must be error, warn, info, debug or trace, or a list such as `info,afterword_worker=debug`";
    let filter = EnvFilter::try_new(setting).ok().filter(|_| levels_parse).context(advice)?;
    // The MCP library logs what servers say, which is conversation text.
    Ok(filter.add_directive("rmcp=off".parse()?))
}

/// Each client and each open profile takes descriptors, and the usual soft limit is only 1,024.
fn raise_descriptor_limit() {
    let mut limit = getrlimit(Resource::Nofile);
    limit.current = limit.maximum;
    let _ = setrlimit(Resource::Nofile, limit);
}
