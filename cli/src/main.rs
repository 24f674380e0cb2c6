//! The `afterword` binary: any set of the three roles, and the commands that talk to them.

mod args;
mod commands;
mod connect;
mod data_dir;
mod doctor;
mod eval;
mod health;
mod maintenance;
mod openai_messages;
mod output;
mod serve;
mod settings;
mod skill_folder;

use std::{io, process::ExitCode};

use clap::Parser;

use crate::args::{Args, Command};

#[tokio::main]
async fn main() -> ExitCode {
    let Args { place, command } = Args::parse();
    let outcome = match command {
        Command::Serve(flags) => serve::run(&place, flags).await,
        Command::Eval(args) => eval::run(&place, args).await,
        Command::Doctor(args) => doctor::run(&place, args).await,
        Command::Backup(args) => maintenance::back_up(&place, args).await,
        Command::Restore(args) => maintenance::restore(&place, args).await,
        Command::Check(args) => maintenance::check(&place, args).await,
        Command::Health(args) => health::run(&place, args).await,
        Command::Stop(options) => commands::stop::run(&place, options).await,
        Command::Client(command) => commands::run(&place, command).await,
    };
    match outcome {
        Ok(()) => ExitCode::SUCCESS,
        // Whoever reads the output has seen enough, as `head` does.
        Err(error) if is_broken_pipe(&error) => ExitCode::SUCCESS,
        Err(error) => {
            output::note(&format!("error: {}", explain(error)));
            ExitCode::FAILURE
        }
    }
}

fn is_broken_pipe(error: &anyhow::Error) -> bool {
    error.downcast_ref::<io::Error>().is_some_and(|error| error.kind() == io::ErrorKind::BrokenPipe)
}

fn explain(error: anyhow::Error) -> String {
    match error.downcast::<tonic::Status>().map(afterword_client::Error::from) {
        Ok(afterword_client::Error { reason: Some(reason), message, .. }) => {
            format!("{message} [{reason}]")
        }
        Ok(error) => {
            format!("the connection to the server failed ({error}); check that it is running")
        }
        Err(error) if error.chain().count() > 1 => format!("{error}: {}", error.root_cause()),
        Err(error) => error.to_string(),
    }
}
