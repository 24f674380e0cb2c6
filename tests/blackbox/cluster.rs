//! Several session nodes: forwarding, and what clients see when an owner goes.

use std::time::{Duration, Instant};

use crate::prelude::*;

/// A session that node 0 owns, as each node has it.
async fn owned(cluster: &Cluster) -> (Chat, Chat) {
    let at_owner = cluster.api(0).await.create("s").await;
    at_owner.say("first").await;
    (at_owner, cluster.api(1).await.session("s"))
}

fn short_lease() -> Setup {
    setup().set("timeouts.lease_secs", 3)
}

#[tokio::test]
async fn any_node_answers_any_request_and_the_owner_stays_the_same() {
    let cluster = setup().cluster().await;
    let (at_owner, chat) = owned(&cluster).await;
    let mut list = watch_list(&chat.api).await;
    until_listed(&mut list, "s", SessionStatus::Idle).await;

    let (run_id, _gate) = stalled_turn(&cluster.stack, &chat, "I am vegetarian.").await;
    until_listed(&mut list, "s", SessionStatus::Running).await;
    refused(chat.try_refine("").await, Reason::SessionBusy);
    assert_eq!(chat.cancel("").await, run_id);
    assert_eq!(chat.wait(&run_id).await.text, "partial");
    until_listed(&mut list, "s", SessionStatus::Idle).await;

    review(&cluster.stack, &chat, [Reply::remember("Is vegetarian.", "I am vegetarian")]).await;
    assert_eq!(at_owner.api.memory_texts().await, ["Is vegetarian."]);
    assert_eq!(chat.exec("/undo").await.unwrap().prefill, "I am vegetarian.");
    chat.try_import(vec![request!(Message { role: Role::User, text: "added" })], true)
        .await
        .unwrap();
    let once = async |chat: &Chat| {
        call!(chat, submit, SubmitRequest { text: "last", request_id: "r" }).unwrap()
    };
    assert_eq!(once(&chat).await, once(&at_owner).await);
    chat.finish(&once(&chat).await.run_id).await;
    assert_eq!(at_owner.texts().await[..4], ["first", "re: first", "added", "last"]);

    let found = chat
        .api
        .client
        .admin()
        .get_cluster(GetClusterRequest::default())
        .await
        .unwrap()
        .into_inner();
    assert_eq!(
        found.owners,
        [request!(SessionOwner { session_id: "s", node_name: "node-0", epoch: 1_u64 })]
    );
    assert_eq!(
        found.nodes.iter().map(|n| (&*n.name, n.answered)).collect::<Vec<_>>(),
        [("node-0", false), ("node-1", true)]
    );
    assert_eq!(found.workers.iter().filter(|worker| worker.problem.is_empty()).count(), 2);
    let server = cluster.address(Member::Node(1));
    let mut command = cluster.stack.command(&["cluster", "--server", &server]);
    let (_, shown, _) = output(command.env("AFTERWORD_TOKEN", afterword_harness::TOKEN)).await;
    assert!(shown.contains("session s  owned by node-0") && shown.contains("healthy"), "{shown}");
}

async fn the_turn_goes_on_soon_after(signal: Signal) {
    let mut cluster = setup().cluster().await;
    let (_, chat) = owned(&cluster).await;
    let (mut watcher, mut list) = (chat.watch(Some(0)).await, watch_list(&chat.api).await);
    let (run_id, _gate) = stalled_turn(&cluster.stack, &chat, "a").await;
    let queued = chat.submit("b").await;
    until_listed(&mut list, "s", SessionStatus::Running).await;

    cluster.process(Member::Node(0)).signal(signal);
    let died = Instant::now();
    let (watched, waited, (), (), submitted) = tokio::join!(
        watcher.until_ended(&run_id),
        chat.wait(&run_id),
        until_listed(&mut list, "s", SessionStatus::Idle),
        eventually("the status", async || (chat.get().await.active_run_id != run_id).then_some(())),
        chat.submit("c"),
    );
    println!("after {signal:?}, every client had heard in {:?}", died.elapsed());
    assert!(died.elapsed() < Duration::from_secs(15), "{:?}", died.elapsed());
    assert_eq!((watched.state(), &waited), (RunState::Completed, &watched));
    assert_eq!(watcher.until_ended(&queued).await.state(), RunState::Completed);
    watcher.until_ended(&submitted).await;
    assert_eq!(watcher.events, chat.events().await);
}

#[tokio::test]
async fn within_15_seconds_of_an_owners_death_every_client_knows_and_carries_on() {
    tokio::join!(
        Box::pin(the_turn_goes_on_soon_after(Signal::KILL)),
        Box::pin(the_turn_goes_on_soon_after(Signal::STOP))
    );
}

#[tokio::test]
async fn an_owner_that_wakes_after_a_takeover_writes_nothing_and_its_watchers_catch_up() {
    let mut cluster = short_lease().cluster().await;
    let (at_old, at_new) = owned(&cluster).await;
    let idle = at_old.api.create("idle").await;
    let mut idle_watcher = idle.watch(None).await;
    let mut watcher = at_old.watch(Some(0)).await;
    let (run_id, gate) = stalled_turn(&cluster.stack, &at_old, "a").await;

    cluster.process(Member::Node(0)).signal(Signal::STOP);
    gate.open();
    let later = at_new.say("b").await;
    let elsewhere = at_new.api.session("idle").say("c").await;
    cluster.process(Member::Node(0)).signal(Signal::CONT);

    watcher.until_ended(&later.run_id).await;
    idle_watcher.until_ended(&elsewhere.run_id).await;
    assert_eq!(ends_of(&at_old, &run_id).await, 1);
    at_old.say("d").await;
    assert_eq!(Cluster::owner(&at_old.api, "s").await, Some(1));
}

#[tokio::test]
async fn a_node_that_is_cut_from_the_store_sends_its_watchers_away_and_rejoins() {
    let cluster = short_lease().cluster().await;
    let (at_old, at_new) = owned(&cluster).await;
    let (run_id, _gate) = stalled_turn(&cluster.stack, &at_old, "a").await;
    let mut watcher = at_old.watch(None).await;
    watcher.until_caught_up().await;

    cluster.proxies[0].set_cut(true);
    at_new.finish(&run_id).await;
    until_health(&cluster.address(Member::Node(0)), false).await;
    refused(watcher.try_next().await, Reason::StoreUnavailable);
    refused(at_old.try_submit("refused at once").await, Reason::StoreUnavailable);

    cluster.proxies[0].set_cut(false);
    until_health(&cluster.address(Member::Node(0)), true).await;
    at_old.say("b").await;
    assert_eq!(ends_of(&at_old, &run_id).await, 1);
}

#[tokio::test]
async fn a_commit_whose_reply_is_lost_lands_once() {
    let cluster = setup().cluster().await;
    let (_, chat) = owned(&cluster).await;
    cluster.proxies[0].drop_next_commit_reply();
    chat.say("second").await;
    assert!(cluster.proxies[0].has_dropped_reply());
    assert_eq!(chat.texts().await, ["first", "re: first", "second", "re: second"]);
}

#[tokio::test]
async fn a_node_that_is_stopped_finishes_its_turn_and_hands_over_without_waiting_for_its_lease() {
    let mut cluster = setup()
        .set("timeouts.lease_secs", 600)
        .set("timeouts.shutdown_grace_secs", 60)
        .cluster()
        .await;
    let (_, chat) = owned(&cluster).await;
    let (run_id, gate) = stalled_turn(&cluster.stack, &chat, "a").await;
    cluster.process(Member::Node(0)).signal(Signal::TERM);
    until_health(&cluster.address(Member::Node(0)), false).await;
    gate.open();
    chat.say("b").await;
    chat.finish(&run_id).await;
    assert!(cluster.process(Member::Node(0)).exit().await.success());
}

#[tokio::test]
async fn deleting_a_profile_at_one_node_ends_its_turns_and_watches_at_another() {
    let cluster = setup().cluster().await;
    let chat = cluster.api(0).await.create_profile("work").await.create("s").await;
    let (_, gate) = stalled_turn(&cluster.stack, &chat, "a").await;
    let idle = chat.api.create("idle").await;
    let mut watcher = idle.watch(None).await;
    watcher.until_caught_up().await;

    let mut profiles = cluster.api(1).await.client.profiles();
    profiles.delete_profile(request!(DeleteProfileRequest { profile: "work" })).await.unwrap();
    gate.abandoned().await;
    refused(watcher.try_next().await, Reason::ProfileNotFound);
}

#[tokio::test]
async fn a_node_that_is_full_still_forwards_and_takes_over_open_runs() {
    let mut cluster = short_lease().set("limits.live_sessions", 1).cluster().await;
    let (_, chat) = owned(&cluster).await;
    chat.api.create("own").await.say("fills the node").await;
    let (run_id, _gate) = stalled_turn(&cluster.stack, &chat, "forwarded").await;
    cluster.process(Member::Node(0)).kill().await;
    chat.finish(&run_id).await;
}

#[tokio::test]
async fn a_process_leaves_a_replica_of_the_store_that_answers_but_cannot_serve() {
    let mut stack = setup().three_processes().start().await;
    conversation(&stack, 1).await;
    let (store, worker) = (stack.store().address.clone(), stack.worker(0).address.clone());
    // A worker's port stands for a replica that keeps its connections and fails every call.
    let mut command = stack.command(&["serve", "--role=session", "--no-auth", "--data-dir=second"]);
    command.args([
        "--store",
        &format!("{worker},{store}"),
        "--workers",
        &format!("{store},{worker}"),
    ]);
    command.env("AFTERWORD_CLUSTER_SECRET", afterword_harness::SECRET);
    let node = afterword_harness::Process::spawn(command, stack.root().join("second.log")).await;
    let api = Api::new(afterword_client::Client::connect(&node.address, None).await.unwrap());
    api.session("s").say("hi").await;
    let workers = api.client.call(GetClusterRequest::default()).await.unwrap().workers;
    assert!(workers[0].problem.contains("another role"), "{workers:?}");
}
