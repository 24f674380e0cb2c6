//! The arguments of the operator's commands.

use std::{net::SocketAddr, path::PathBuf};

use clap::Subcommand;
use serde::Serialize;

#[derive(clap::Args)]
pub(crate) struct Tokens {
    #[command(subcommand)]
    pub(crate) action: TokenAction,
}

#[derive(Subcommand)]
pub(crate) enum TokenAction {
    /// Print this server's bootstrap token, which is an admin's
    Show,
    /// Make a token, and print its secret this once
    Create(NewToken),
    /// List the tokens that were made
    List,
    /// End a token, and its open streams
    Revoke { id: String },
    /// Print the read-only credential that follows from the cluster secret, for a worker's `worker_secret`
    Worker,
}

#[derive(clap::Args)]
pub(crate) struct NewToken {
    /// Who or what it is for
    pub(crate) name: String,
    /// Its profiles, with commas between [default: that of --profile]
    #[arg(long, value_name = "NAMES", value_delimiter = ',')]
    pub(crate) profiles: Vec<String>,
    /// It may read and watch, and change nothing
    #[arg(long)]
    pub(crate) read_only: bool,
    /// It may do everything, in every profile
    #[arg(long, conflicts_with_all = ["profiles", "read_only"])]
    pub(crate) admin: bool,
}

#[derive(clap::Args)]
pub(crate) struct Cluster {
    /// Show only this session's owner
    #[arg(long, short, value_name = "ID")]
    pub(crate) session: Option<String>,
}

#[derive(clap::Args, Serialize)]
pub(crate) struct StoreFlags {
    /// The store is this PostgreSQL database, and not the data directory's files
    #[arg(long, value_name = "URL")]
    database_url: Option<String>,
    /// Print one JSON object
    #[arg(long)]
    #[serde(skip)]
    pub(crate) json: bool,
}

#[derive(clap::Args)]
pub(crate) struct Backup {
    /// It is made if need be, and must hold no store
    pub(crate) directory: PathBuf,
    #[command(flatten)]
    pub(crate) store: StoreFlags,
}

#[derive(clap::Args)]
pub(crate) struct Restore {
    /// A backup, or the data directory of a server that has stopped
    #[arg(required_unless_present = "empty")]
    pub(crate) directory: Option<PathBuf>,
    /// Restore only this profile, whose file is lost, and leave the others as they are
    #[arg(long, value_name = "NAME", conflicts_with = "database_url")]
    pub(crate) profile: Option<String>,
    /// There is no backup: give the lost profile a new file with nothing in it
    #[arg(long, requires = "profile", conflicts_with = "directory")]
    pub(crate) empty: bool,
    #[command(flatten)]
    pub(crate) store: StoreFlags,
}

#[derive(clap::Args)]
pub(crate) struct Check {
    /// A backup to check [default: the store]
    #[arg(conflicts_with = "database_url")]
    pub(crate) directory: Option<PathBuf>,
    /// First list each profile that has a file, in a new control.db if that is lost
    #[arg(long, conflicts_with_all = ["directory", "database_url"])]
    pub(crate) rebuild_list: bool,
    #[command(flatten)]
    pub(crate) store: StoreFlags,
}

#[derive(clap::Args)]
pub(crate) struct Health {
    /// The process's `metrics_listen` [default: that of these settings]
    pub(crate) address: Option<SocketAddr>,
    /// Print one JSON object
    #[arg(long)]
    pub(crate) json: bool,
}

#[derive(clap::Args)]
pub(crate) struct Reindex {
    /// Rebuild nothing, and only follow the vectors that are being made, as after a change of `recall.model`
    #[arg(long)]
    pub(crate) follow: bool,
}
