//! What the black-box tests stand on: a scripted model, and the real binary in real processes.
//!
//! Tests run on SQLite. With `TEST_DATABASE_URL` set, each gets its own database on that PostgreSQL server.

#![expect(clippy::unwrap_used, clippy::expect_used, reason = "a panic here is a failed test")]

mod api;
mod cluster;
mod database;
mod embedder;
mod knowledge;
mod mcp;
pub mod model;
mod process;
mod proxy;
mod stack;
mod watch;

use std::{fmt::Debug, time::Duration};

use afterword_client::{Error, Reason};

pub use crate::{
    api::{Api, Chat},
    cluster::{Cluster, Member, TOKEN},
    database::Database,
    embedder::{ModelHub, TinyModel},
    mcp::{PNG, ToolServer},
    process::Process,
    proxy::StoreProxy,
    stack::{Layout, SECRET, Setup, Stack, reserve_port},
    watch::Watcher,
};

/// Long enough for a slow, busy machine. No passing test waits this out.
const PATIENCE: Duration = Duration::from_secs(60);

/// Fails the test if `future` hangs.
pub async fn soon<T>(what: &str, future: impl Future<Output = T>) -> T {
    tokio::time::timeout(PATIENCE, future)
        .await
        .unwrap_or_else(|_| panic!("gave up waiting for {what}"))
}

/// Asks until there is an answer, for what no event announces.
pub async fn eventually<T>(what: &str, mut probe: impl AsyncFnMut() -> Option<T>) -> T {
    soon(what, async {
        loop {
            match probe().await {
                Some(found) => break found,
                None => tokio::time::sleep(Duration::from_millis(20)).await,
            }
        }
    })
    .await
}

/// A connection without a token.
pub fn channel(address: &str) -> tonic::transport::Channel {
    tonic::transport::Endpoint::from_shared(format!("http://{address}")).unwrap().connect_lazy()
}

/// Checks a call's reason and status code, and returns its message.
#[track_caller]
pub fn refused<T: Debug>(outcome: Result<T, tonic::Status>, reason: Reason) -> String {
    let error = Error::from(outcome.expect_err(reason.name()));
    assert_eq!((error.reason, error.code), (Some(reason), reason.code()), "{error}");
    error.message
}

/// A request with the named fields set, each through `Into`.
#[macro_export]
macro_rules! request {
    ($type:path { $($field:ident: $value:expr),* $(,)? }) => {{
        let mut request = <$type>::default();
        $(request.$field = $value.into();)*
        request
    }};
}
