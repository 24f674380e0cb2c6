//! The faults, in an order that a seed decides.

use std::time::Duration;

use fastrand::Rng;
use tokio::time::sleep;

use super::clients::Workload;
use crate::prelude::*;

/// Short, so that a takeover is.
pub(super) const LEASE: Duration = Duration::from_millis(1500);
const RESTART_DATABASE: &str = "TEST_RESTART_DATABASE";

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Fault {
    /// It is back before its lease ends.
    RestartOwner,
    /// It is back after a takeover.
    KillOwner,
    PauseOwner,
    CutOwner,
    DropCommitReply,
    KillWorker,
    KillStore,
    PauseStore,
    RestartDatabase,
}

/// Every kind comes once before any comes again.
pub(super) fn faults(random: &mut Rng, count: u64) -> Vec<Fault> {
    use Fault::*;
    let mut kinds = vec![
        RestartOwner,
        KillOwner,
        PauseOwner,
        CutOwner,
        DropCommitReply,
        KillWorker,
        KillStore,
        PauseStore,
    ];
    kinds.extend(std::env::var_os(RESTART_DATABASE).map(|_| RestartDatabase));
    let round = || {
        random.shuffle(&mut kinds);
        kinds.clone()
    };
    std::iter::repeat_with(round).flatten().take(count.try_into().unwrap()).collect()
}

impl Fault {
    /// Returns once it is mended, and without waiting for the cluster to recover.
    pub(super) async fn inflict(
        self,
        cluster: &mut Cluster,
        workload: &Workload,
        random: &mut Rng,
    ) {
        let (worker, store) =
            (Member::Worker(random.usize(..2)), Member::Store(random.usize(..cluster.stores)));
        let (briefly, past_the_lease) =
            (LEASE.mul_f64(random.f64() / 2.0), LEASE.mul_f64(1.2 + random.f64() / 2.0));
        let node = workload.an_owner(random).await;
        let (owner, proxy) = (Member::Node(node), &cluster.proxies[node]);
        match self {
            Self::RestartOwner => cluster.restart(owner).await,
            Self::KillOwner => kill(cluster, owner, past_the_lease).await,
            Self::KillWorker => kill(cluster, worker, briefly).await,
            Self::KillStore => kill(cluster, store, briefly).await,
            Self::PauseOwner => pause(cluster, owner, past_the_lease).await,
            Self::PauseStore => pause(cluster, store, briefly * 3).await,
            Self::CutOwner => {
                proxy.set_cut(true);
                sleep(past_the_lease).await;
                proxy.set_cut(false);
            }
            Self::DropCommitReply => {
                // The session may move before its next commit, so either node's will do.
                cluster.proxies.iter().for_each(|proxy| proxy.drop_next_commit_reply());
                eventually("a commit", async || {
                    cluster.proxies.iter().any(|p| p.has_dropped_reply()).then_some(())
                })
                .await;
            }
            Self::RestartDatabase => {
                let mut command = tokio::process::Command::new("bash");
                let (is_back, _, said) =
                    output(command.arg("-c").arg(std::env::var(RESTART_DATABASE).unwrap())).await;
                assert!(is_back, "{said}");
            }
        }
    }
}

async fn kill(cluster: &mut Cluster, member: Member, time: Duration) {
    cluster.process(member).kill().await;
    sleep(time).await;
    cluster.restart(member).await;
}

async fn pause(cluster: &mut Cluster, member: Member, time: Duration) {
    cluster.process(member).signal(Signal::STOP);
    sleep(time).await;
    cluster.process(member).signal(Signal::CONT);
}
