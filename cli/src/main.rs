//! The `afterword` binary: any set of the three roles, and the commands that talk to them.

mod archive;
mod args;
mod commands;
mod connect;
mod doctor;
mod eval;
mod failure;
mod folders;
mod frontends;
mod health;
mod import;
mod maintenance;
mod output;
mod setup;
mod vectors;
mod web;

use std::{io, process::ExitCode};

use afterword_host::serve;
use afterword_workspace::command;
use clap::CommandFactory;

use crate::args::{Args, Command};

/// Messages are many small allocations, often freed on another thread, which glibc's allocator is slow at.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> ExitCode {
    // Each of an agent's commands waits for this, so it comes before the runtime and the parser.
    if std::env::args_os().nth(1).is_some_and(|first| first == command::SUPERVISE) {
        return command::supervise();
    }
    dispatch()
}

#[tokio::main]
async fn dispatch() -> ExitCode {
    let (Args { files, command }, is_bare) = Args::read();
    let place = files.into();
    let outcome = match command {
        Command::Setup(args) => Box::pin(setup::run(&place, args)).await,
        Command::Serve(flags) => {
            // A closed standard output is no reason to stop serving.
            let announce = |address| drop(output::line(&format!("listening on {address}")));
            serve::run(&place, &flags, flags.detached, announce).await
        }
        Command::Eval(args) => eval::run(&place, args).await,
        Command::EvalRecall(args) => Box::pin(eval::recall::run(&place, args)).await,
        Command::Doctor(args) => doctor::run(&place, args).await,
        Command::Backup(args) => maintenance::back_up(&place, args).await,
        Command::Restore(args) => maintenance::restore(&place, args).await,
        Command::Check(args) => maintenance::check(&place, args).await,
        Command::Health(args) => health::run(&place, args).await,
        Command::Chat(args) if is_bare => Box::pin(frontends::begin(&place, args)).await,
        Command::Chat(args) => Box::pin(frontends::chat(&place, args)).await,
        Command::Web(args) => Box::pin(web::run(&place, args)).await,
        Command::Acp(connection) => frontends::acp(&place, connection).await,
        Command::Mcp(args) => Box::pin(frontends::mcp(&place, args)).await,
        Command::Import(args) => Box::pin(import::run(&place, args)).await,
        Command::Completions { shell } => completions(shell),
        Command::Stop(options) => commands::stop::run(&place, options).await,
        Command::Client(command) => commands::run(&place, command).await,
    };
    match outcome {
        Ok(()) => ExitCode::SUCCESS,
        // Whoever reads the output has seen enough, as `head` does.
        Err(error) if is_broken_pipe(&error) => ExitCode::SUCCESS,
        Err(error) => {
            output::note(&format!("error: {}", failure::explain(&error)));
            failure::exit_code(&error).into()
        }
    }
}

fn is_broken_pipe(error: &anyhow::Error) -> bool {
    error.downcast_ref::<io::Error>().is_some_and(|error| error.kind() == io::ErrorKind::BrokenPipe)
}

fn completions(shell: clap_complete::Shell) -> anyhow::Result<()> {
    // The library would panic at a closed pipe.
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Args::command(), "afterword", &mut script);
    Ok(io::Write::write_all(&mut io::stdout(), &script)?)
}
