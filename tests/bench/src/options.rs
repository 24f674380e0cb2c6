//! The command line, and which rows it selects.

use std::{path::PathBuf, time::Duration};

use anyhow::{Result, ensure};
use clap::Parser;

use crate::rows::{Group, ROWS, Row, Subject};

const POSTGRES_GROUP: &str = "postgres";

/// Measures Afterword beside its peers, and prints a Markdown table and JSON.
#[derive(Parser)]
#[command(args_override_self = true)]
pub(crate) struct Options {
    #[command(subcommand)]
    pub(crate) subcommand: Option<Subcommand>,
    /// Rows, by the names in the report or their first word, or the groups main, codex, scale, postgres and soak.
    #[arg(long, value_name = "NAME", value_delimiter = ',')]
    only: Vec<String>,
    /// Leave out Hermes, SQLiteSession and Codex.
    #[arg(long)]
    no_peers: bool,
    /// Leave out the three processes on PostgreSQL.
    #[arg(long)]
    pub(crate) no_postgres: bool,
    /// Tiny sizes and no peers, to check that everything still runs.
    #[arg(long)]
    pub(crate) quick: bool,
    /// Write the JSON here instead of after the table.
    #[arg(long, value_name = "FILE")]
    pub(crate) json: Option<PathBuf>,
    /// Select the soak, and run it for this long instead of 20 minutes.
    #[arg(long, value_name = "MINUTES", num_args = 0..=1, default_missing_value = "20")]
    soak: Option<f64>,
    /// The server to measure.
    #[arg(long, env = "AFTERWORD_BINARY", default_value = "target/release/afterword")]
    pub(crate) binary: PathBuf,
    /// A PostgreSQL server in which `psql` may create databases.
    #[arg(long, value_name = "URL", env = "BENCH_POSTGRES", hide_env_values = true)]
    pub(crate) postgres: Option<String>,
    /// An interpreter that has the peers installed.
    #[arg(long, env = "BENCH_PYTHON")]
    python: Option<PathBuf>,
    /// The script that drives the peers.
    #[arg(long, env = "BENCH_PEER_SCRIPT", default_value = "tests/bench/peers/measure.py")]
    pub(crate) peer_script: PathBuf,
    /// Run the peers at tiny sizes too, in spite of --quick.
    #[arg(long, requires = "quick")]
    with_peers: bool,
}

#[derive(clap::Subcommand)]
pub(crate) enum Subcommand {
    /// Serves the instant model alone: prints its URL, and ends with standard input.
    Model {
        /// Have each turn run a command.
        #[arg(long)]
        commanding: bool,
    },
}

impl Options {
    pub(crate) fn selection(&self) -> Result<Selection> {
        let mut names = self.only.clone();
        for name in &names {
            let known = name == POSTGRES_GROUP || ROWS.iter().any(|row| row.answers_to(name));
            let rows: Vec<_> = ROWS.iter().map(|row| row.name).collect();
            ensure!(known, "`{name}` is no group, and none of the rows {}", rows.join(", "));
        }
        if self.soak.is_some() {
            names.push("soak".into());
        }
        if names.is_empty() {
            names.extend(["main", "codex", "scale"].map(String::from));
            names.extend(self.quick.then(|| "soak".into()));
        }
        Ok(Selection(names))
    }

    pub(crate) fn soak(&self) -> Result<Duration> {
        let minutes = self.soak.unwrap_or(if self.quick { 0.03 } else { 20.0 });
        Ok(Duration::try_from_secs_f64(minutes * 60.0)?)
    }

    /// The interpreter that runs the peers, if they are wanted.
    pub(crate) fn python(&self) -> Option<PathBuf> {
        self.python.clone().filter(|_| !self.no_peers && (!self.quick || self.with_peers))
    }
}

pub(crate) struct Selection(Vec<String>);

impl Selection {
    pub(crate) fn rows(&self, subject: Subject) -> Vec<&'static Row> {
        let on_postgres = subject == Subject::Postgres;
        let is_named = |row: &Row| {
            self.0.iter().any(|name| row.answers_to(name) || on_postgres && name == POSTGRES_GROUP)
        };
        let has = |row: &Row| match subject {
            Subject::Sqlite => row.group != Group::Codex,
            Subject::Embedding | Subject::Codex => row.group == Group::Codex,
            Subject::Postgres | Subject::Hermes | Subject::SqliteSession => {
                row.group == Group::Main
            }
        };
        ROWS.iter().filter(|row| is_named(row) && has(row)).collect()
    }
}
