//! What makes a process of the three services: its settings, its data directory, and the wiring of roles, ports, TLS
//! and telemetry.

pub mod data_dir;
pub mod default_model;
mod inputs;
pub mod serve;
pub mod settings;
pub mod store;

use std::path::PathBuf;

/// Where a process was told to find its files. Each has a default.
#[derive(Clone)]
pub struct Place {
    pub data_dir: Option<PathBuf>,
    pub config: Option<PathBuf>,
}
