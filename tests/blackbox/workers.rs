//! Several workers: which one a session meets, and one that stops or hangs.

use std::time::{Duration, Instant};

use afterword_harness::{Layout, Process, SECRET, reserve_port};
use afterword_proto::internal::v1::review_worker_service_server::SERVICE_NAME;
use futures::future::join_all;
use tonic::{
    body::Body,
    transport::{Server, server::TcpIncoming},
};

use crate::prelude::*;

async fn workers(api: &Api) -> Vec<ClusterWorker> {
    api.client.admin().get_cluster(GetClusterRequest::default()).await.unwrap().into_inner().workers
}

/// The worker, of two, that has the only running turn.
async fn busy_worker(stack: &mut Stack, api: &Api) -> usize {
    let is_busy = |worker: &ClusterWorker| worker.running_count > 0;
    let busy =
        eventually("a busy worker", async || workers(api).await.into_iter().find(is_busy)).await;
    usize::from(stack.worker(1).address == busy.address)
}

#[tokio::test]
async fn a_worker_that_is_told_to_stop_finishes_its_turns_while_new_ones_go_to_another() {
    let mut stack = setup()
        .layout(Layout::Apart { workers: 2 })
        .set("timeouts.shutdown_grace_secs", 60)
        .start()
        .await;
    let chat = stack.chat("s").await;
    let (run_id, gate) = stalled_turn(&stack, &chat, "a").await;
    let busy = busy_worker(&mut stack, &chat.api).await;
    stack.worker(busy).signal(Signal::TERM);
    until_health(&stack.worker(busy).address, false).await;

    for number in 0..8 {
        chat.api.create(&number.to_string()).await.say("hi").await;
    }
    gate.open();
    chat.finish(&run_id).await;
    assert!(stack.worker(busy).exit().await.success());
    assert_eq!(stack.worker(busy).log().matches("loading an agent").count(), 1);
    chat.say("b").await;
}

#[tokio::test]
async fn live_sessions_stay_with_their_worker_when_another_comes_up() {
    let mut stack = setup().layout(Layout::Apart { workers: 2 }).start().await;
    stack.worker(1).kill().await;
    let api = stack.api().await;
    let converse =
        async |chats: &[Chat]| drop(join_all(chats.iter().map(|chat| chat.say("hi"))).await);
    let create = async |kind: &str| {
        join_all((0..24).map(async |n| api.create(&format!("{kind}{n}")).await)).await
    };
    let earlier = create("earlier").await;
    converse(&earlier).await;

    stack.replace_worker(1).await;
    eventually("both", async || {
        workers(&api).await.iter().all(|w| w.problem.is_empty()).then_some(())
    })
    .await;
    converse(&earlier).await;
    assert!(!stack.worker(1).log().contains("loading an agent"));
    converse(&create("later").await).await;
    assert!(stack.worker(1).log().contains("loading an agent"));
}

async fn frozen() -> Duration {
    let mut stack = setup().layout(Layout::Apart { workers: 2 }).start().await;
    let chat = stack.chat("s").await;
    let (run_id, _gate) = stalled_turn(&stack, &chat, "a").await;
    let busy = busy_worker(&mut stack, &chat.api).await;
    stack.worker(busy).signal(Signal::STOP);
    let froze = Instant::now();
    chat.finish(&run_id).await;
    let noticed = froze.elapsed();
    chat.say("b").await;
    noticed
}

/// A worker whose connection answers every ping, and whose attempt never sends anything.
async fn silent() -> Duration {
    let stack =
        setup().set("timeouts.resume_secs", 0).set("cluster_secret", SECRET).prepare().await;
    let ports = [reserve_port(), reserve_port()];
    let [store, worker] = ports.each_ref().map(|port| port.local_addr().unwrap());
    let real = afterword_harness::channel(&store.to_string());
    let service = tower::service_fn(move |request: http::Request<Body>| {
        let (hangs, real) =
            (request.uri().path() == format!("/{SERVICE_NAME}/Attempt"), real.clone());
        async move {
            if !hangs {
                return tower::ServiceExt::oneshot(real, request).await;
            }
            let never = futures::StreamExt::map(futures::stream::pending::<()>(), move |()| {
                Err::<http_body::Frame<prost::bytes::Bytes>, _>(tonic::Status::unknown(
                    request.uri().path(),
                ))
            });
            Ok(http::Response::new(Body::new(http_body_util::StreamBody::new(never))))
        }
    });
    let server = Server::builder().serve_with_incoming(service, TcpIncoming::bind(worker).unwrap());
    let _server = tokio_util::task::AbortOnDropHandle::new(tokio::spawn(server));
    let (store, worker) = (store.to_string(), worker.to_string());
    let spawn = |args: &[&str]| Process::spawn(stack.command(args), stack.root().join("log"));
    let _rest = spawn(&["serve", "--role=transcript,worker", "--listen", &store]).await;
    let node =
        spawn(&["serve", "--role=session", "--no-auth", "--store", &store, "--workers", &worker])
            .await;

    let chat = Api::new(afterword_client::Client::connect(&node.address, None).await.unwrap())
        .create("s")
        .await;
    let began = Instant::now();
    let (reason, message) = chat.failure(&chat.submit("a").await).await;
    assert!(reason == "WORKER_LOST" && message.contains("silent"), "{message}");
    began.elapsed()
}

#[tokio::test]
async fn a_hung_worker_is_noticed_within_30_seconds_and_a_slow_model_is_not_taken_for_one() {
    let stack = setup().three_processes().start().await;
    stack.model.script([Reply::text("slow").pause(Duration::from_secs(22)).and_text("ly")]);
    let chat = stack.chat("s").await;
    let (frozen, silent, slow) =
        tokio::join!(Box::pin(frozen()), Box::pin(silent()), chat.say("a"));
    println!("a frozen worker was noticed in {frozen:?}, and a silent one in {silent:?}");
    assert!(frozen.max(silent) < Duration::from_secs(30), "{frozen:?}, {silent:?}");
    assert_eq!(slow.text, "slowly");
}
