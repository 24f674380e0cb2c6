//! The power fails, and whatever was not synced is lost or torn. `TEST_CUTS` says how often in each test, and `TEST_SEED` how.

mod disk;
mod jobs;
mod medium;

use std::panic::AssertUnwindSafe;

use afterword_client::Client;
use afterword_harness::TOKEN;
use fastrand::Rng;
use futures::FutureExt;

use self::{
    disk::Disk,
    jobs::{JOBS, Job, Machine},
    medium::Medium,
};
use crate::{
    faults::{Workload, assert_sound, setting, with_workload},
    prelude::*,
};

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
#[ignore = "needs FUSE, and the right to mount"]
async fn cuts_under_load_break_no_promise() {
    let (seed, cuts) = (setting("TEST_SEED", 1), setting("TEST_CUTS", 4));
    let (place, tools) = (tempfile::tempdir().unwrap(), ToolServer::start().await);
    let mut disk = Disk::mount(place.path(), Medium::new(), true);
    let on_disk = with_workload(&tools).set("data_dir", place.path().display());
    let mut stack = on_disk.set("database_url", "").start().await;
    let api = Api::new(Client::connect(stack.address(), Some(TOKEN)).await.unwrap());
    let (workload, mut random) =
        (Workload::start(&stack, vec![api], seed).await, Rng::with_seed(seed));
    for _ in 0..cuts {
        workload.until_progress().await;
        soon("the cut", disk.cut_after(random.u64(..40))).await;
        stack.session_node().signal(Signal::KILL);
        disk = Disk::mount(place.path(), disk.cut(&mut random), true);
        stack.crash_and_restart().await;
        stack.model.forget_requests();
    }
    println!("seed {seed}: {cuts} cuts");
    assert_sound(&workload.finish(&tools).await);
    run(&stack, &["check"]).await;
}

#[tokio::test]
#[ignore = "needs FUSE, and the right to mount"]
async fn a_cut_leaves_no_job_half_done() {
    let mut random = Rng::with_seed(setting("TEST_SEED", 1));
    for job in JOBS {
        let trial = Trial::prepare(job, true).await;
        let syncs = trial.cut(u64::MAX, &mut random).await;
        // After the answer nothing more is synced to hide a fault, so that comes often.
        let mut points = Vec::from_iter((0..syncs).chain((0..=syncs / 4).map(|_| u64::MAX)));
        random.shuffle(&mut points);
        let cuts = setting("TEST_CUTS", 3);
        for (_, point) in (1..cuts).zip(points.into_iter().cycle()) {
            trial.cut(point, &mut random).await;
        }
        println!("{job:?}: {cuts} cuts among its {syncs} syncs");
    }
}

#[tokio::test]
#[ignore = "needs FUSE, and the right to mount"]
async fn each_job_is_caught_out_on_a_disk_that_does_not_sync() {
    let mut random = Rng::with_seed(setting("TEST_SEED", 1));
    for job in JOBS {
        let trial = Trial::prepare(job, false).await;
        let cuts = async {
            for _ in 0..20 {
                trial.cut(u64::MAX, &mut random).await;
            }
        };
        assert!(AssertUnwindSafe(cuts).catch_unwind().await.is_err(), "{job:?} was not");
    }
}

/// A job, and the disk as it is each time that the job begins.
struct Trial {
    job: Job,
    machine: Machine,
    before: Medium,
    is_honest: bool,
}

impl Trial {
    async fn prepare(job: Job, is_honest: bool) -> Self {
        let machine = Machine::new().await;
        let disk = Disk::mount(machine.disk(), Medium::new(), true);
        job.prepare(&machine).await;
        Self { job, machine, before: disk.flush(), is_honest }
    }

    /// Cuts the power once so many syncs have succeeded, or else as the job is acknowledged. Gives how many did.
    async fn cut(&self, syncs: u64, random: &mut Rng) -> u64 {
        let Self { job, machine, .. } = self;
        let disk = Disk::mount(machine.disk(), self.before.clone(), self.is_honest);
        let server = job.begin(machine).await;
        let earlier = disk.syncs();
        let acknowledged = tokio::select! {
            biased;
            () = disk.cut_after(syncs) => None,
            told = Box::pin(job.act(machine, server.as_ref())) => Some(told),
        };
        drop(server);
        let done = disk.syncs() - earlier;
        let _disk = Disk::mount(machine.disk(), disk.cut(random), true);
        let verify = Box::pin(job.verify(machine, acknowledged.as_deref()));
        if let Err(panic) = AssertUnwindSafe(verify).catch_unwind().await {
            println!(
                "{job:?} was cut after {done} syncs, and acknowledged: {}",
                acknowledged.is_some()
            );
            std::panic::resume_unwind(panic);
        }
        done
    }
}
