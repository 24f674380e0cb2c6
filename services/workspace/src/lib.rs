//! A folder that an agent works in. It knows nothing of sessions, models or the wire.
//!
//! A [`Folder`] is the only way to its files, a [`command`] runs behind walls, and [`Checkpoints`] record what either
//! changed, so that it can be put back. All of it blocks, but for [`command::run`].

mod checkpoint;
pub mod command;
mod error;
mod folder;
pub mod prefix;
mod repository;
mod search;
mod secrets;
pub mod text;

pub use crate::{
    checkpoint::{Before, Bounds, Call, Checkpoints, Plan, Restoration, Restored},
    error::{Error, Result},
    folder::{Entry, Folder, Place},
    repository::{Repository, project_of},
    search::{Found, search},
    secrets::may_hold_secrets,
};
