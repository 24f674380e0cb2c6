//! Limits refuse at once, and leave room for other profiles.

use crate::prelude::*;

async fn two_profiles(setup: Setup) -> (Stack, Api, Api) {
    let stack = setup.start().await;
    let busy = stack.api().await;
    let calm = busy.create_profile("calm").await;
    (stack, busy, calm)
}

#[tokio::test]
async fn streams_are_limited_for_each_profile_and_for_the_node_and_other_calls_go_on() {
    let (_stack, busy, calm) =
        two_profiles(setup().set("limits.streams", 3).set("limits.streams_per_profile", 2)).await;
    let (busy, calm) = (busy.create("s").await, calm.create("s").await);
    let open = (busy.watch(None).await, watch_list(&busy.api).await);
    assert!(
        refused(call!(busy, watch, WatchRequest {}), Reason::Overloaded)
            .contains("limits.streams_per_profile")
    );
    let _watch = calm.watch(None).await;
    assert!(
        refused(call!(calm, watch, WatchRequest {}), Reason::Overloaded)
            .contains("`limits.streams`")
    );
    busy.submit("still taken").await;
    drop(open);
    eventually("a place", async || call!(busy, watch, WatchRequest {}).ok()).await;
}

#[tokio::test]
async fn runs_are_limited_for_each_profile_and_for_the_node_and_a_refused_one_leaves_nothing() {
    let (stack, busy, calm) =
        two_profiles(setup().set("limits.runs", 3).set("limits.runs_per_profile", 2)).await;
    let (first, second, calm) =
        (busy.create("a").await, busy.create("b").await, calm.create("s").await);
    let _running = stalled_turn(&stack, &first, "runs").await;
    let queued = first.submit("waits").await;
    assert!(
        refused(second.try_submit("x").await, Reason::Overloaded)
            .contains("limits.runs_per_profile")
    );
    refused(first.exec("/bg x").await, Reason::Overloaded);
    let _calm = stalled_turn(&stack, &calm, "runs").await;
    assert!(refused(calm.try_submit("x").await, Reason::Overloaded).contains("`limits.runs`"));

    first.cancel(&queued).await;
    second.say("now").await;
    assert_eq!(second.texts().await, ["now", "re: now"]);
}

#[tokio::test]
async fn one_profiles_live_sessions_and_calls_leave_room_for_anothers() {
    let limits =
        setup().set("limits.live_sessions_per_profile", 1).set("limits.calls_per_profile", 1);
    let (_stack, busy, calm) = two_profiles(limits).await;
    busy.create("a").await.say("hi").await;
    refused(busy.create("b").await.try_submit("hi").await, Reason::Overloaded);

    let first = futures::stream::iter([request!(ImportSessionRequest { session_id: "upload" })]);
    let mut sessions = busy.client.sessions();
    let endless = async {
        loop {
            let _ = sessions
                .import_session(futures::StreamExt::chain(
                    first.clone(),
                    futures::stream::pending(),
                ))
                .await;
        }
    };
    let others = async {
        let refusal = eventually("the upload", async || {
            call!(busy.session("a"), get_session, GetSessionRequest {}).err()
        })
        .await;
        assert!(refused(Err::<(), _>(refusal), Reason::Overloaded).contains("calls_per_profile"));
        calm.create("s").await.say("hi").await;
        busy.client.admin().get_cluster(GetClusterRequest::default()).await.unwrap();
    };
    tokio::select! {
        () = endless => {}
        () = others => {}
    }
}

#[tokio::test]
async fn at_a_full_model_a_profile_waits_behind_one_of_anothers_requests_and_not_behind_all() {
    let (mut stack, busy, calm) =
        two_profiles(setup().set("models.scripted.max_concurrent", 1)).await;
    let (_, gate) = stalled_turn(&stack, &busy.create("first").await, "busy").await;
    for number in 0..8 {
        busy.create(&number.to_string()).await.submit("busy").await;
    }
    let calm = calm.create("s").await;
    let run_id = calm.submit("calm").await;
    let queued =
        async || (stack.worker(0).log().matches("waiting for a slot").count() == 9).then_some(());
    eventually("all to wait", queued).await;
    gate.open();
    calm.finish(&run_id).await;
    let place = stack.model.requests().iter().position(|request| request.last_text() == "calm");
    assert!(place <= Some(2), "{place:?}");
}
