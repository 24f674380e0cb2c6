//! Clients converse while processes are killed, paused and cut off. Then a checker reads what they were told.
//!
//! `TEST_FAULTS` and `TEST_KILLS` say how many faults, and `TEST_SEED` which. With `TEST_RESTART_DATABASE`
//! set to a shell command, that is one of the faults.

mod checker;
mod clients;
mod doctored;
mod lasting;
mod model;
mod schedule;
mod stored;

use std::time::Duration;

use afterword_harness::TOKEN;

pub(crate) use self::clients::Workload;
use self::{checker::History, schedule::LEASE};
use crate::prelude::*;

pub(crate) fn setting(name: &str, default: u64) -> u64 {
    std::env::var(name).map_or(default, |value| value.parse().unwrap())
}

pub(crate) fn with_workload(tools: &ToolServer) -> Setup {
    tools.offer(&["echo", "asked"]);
    let profile = |name| {
        format!(
            "[profiles.{name}]\nmcp_servers.kit.url = '{}'\ntool_policy = {{ kit = 'allow', kit__asked = 'ask' }}\n",
            tools.url()
        )
    };
    let setup = setup().config(&clients::PROFILES.map(profile).concat()).set("log", "info");
    // A compaction would be one more kind of model request.
    setup.set("models.scripted.context_window", 10_000_000).set("bootstrap_token", TOKEN)
}

#[track_caller]
pub(crate) fn assert_sound(history: &History) {
    println!("{}", history.summary());
    assert_eq!(checker::violations(history), []);
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn a_cluster_under_faults_breaks_no_promise() {
    let (seed, tools) = (setting("TEST_SEED", 1), ToolServer::start().await);
    let mut cluster =
        with_workload(&tools).set("timeouts.lease_secs", LEASE.as_secs_f64()).cluster().await;
    let nodes = vec![cluster.api(0).await, cluster.api(1).await];
    let workload = Workload::start(&cluster.stack, nodes, seed).await;
    let mut random = fastrand::Rng::with_seed(seed);
    let mut counts = std::collections::BTreeMap::<_, u32>::new();
    for fault in schedule::faults(&mut random, setting("TEST_FAULTS", 10)) {
        workload.until_progress().await;
        fault.inflict(&mut cluster, &workload, &mut random).await;
        cluster.stack.model.forget_requests();
        *counts.entry(fault).or_default() += 1;
    }
    println!("seed {seed}: {counts:?}");
    assert_sound(&workload.finish(&tools).await);
    run(&cluster.stack, &["check"]).await;
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn one_process_killed_under_load_breaks_no_promise() {
    let (seed, tools) = (setting("TEST_SEED", 1), ToolServer::start().await);
    let mut stack = with_workload(&tools).start().await;
    let workload = Workload::start(&stack, vec![stack.api().await], seed).await;
    let (mut random, kills) = (fastrand::Rng::with_seed(seed), setting("TEST_KILLS", 5));
    for _ in 0..kills {
        workload.until_progress().await;
        tokio::time::sleep(Duration::from_millis(random.u64(..500))).await;
        stack.crash_and_restart().await;
        stack.model.forget_requests();
    }
    println!("seed {seed}: {kills} kills");
    assert_sound(&workload.finish(&tools).await);
    run(&stack, &["check"]).await;
}
