//! The ports: tokens, limits, health, and servers that must not start.

use std::os::unix::fs::PermissionsExt;

use afterword_client::Client;
use afterword_harness::{Database, SECRET};

use crate::prelude::*;

async fn list(address: &str, token: Option<&str>) -> Result<(), tonic::Status> {
    let client = Client::connect(address, token).await.unwrap();
    client.sessions().list_sessions(ListSessionsRequest::default()).await.map(drop)
}

#[tokio::test]
async fn the_api_needs_the_token_which_is_private_and_outlives_a_restart_and_health_needs_none() {
    let mut stack = setup().three_processes().start().await;
    let token = stack.token();
    for wrong in [None, Some("wrong"), Some(SECRET)] {
        let advice = refused(list(stack.address(), wrong).await, Reason::TokenInvalid);
        assert!(advice.contains("afterword token show"));
    }
    for address in
        [stack.store().address.clone(), stack.worker(0).address.clone(), stack.address().into()]
    {
        until_health(&address, true).await;
    }
    let mode = stack.data_dir().join("token").metadata().unwrap().permissions().mode();
    assert_eq!(mode & 0o777, 0o600);

    stack.crash_and_restart().await;
    list(stack.address(), Some(&token)).await.unwrap();
}

#[tokio::test]
async fn no_auth_and_a_bootstrap_token_do_as_they_say() {
    let stack = setup().set("no_auth", true).start().await;
    list(stack.address(), None).await.unwrap();
    let stack = setup().set("bootstrap_token", "0123456789012345").start().await;
    list(stack.address(), Some("0123456789012345")).await.unwrap();
}

#[tokio::test]
async fn too_many_calls_are_refused_at_once_until_one_ends() {
    let stack = setup().set("limits.calls", 2).start().await;
    let chat = stack.chat("s").await;
    let admitted = async || call!(chat, watch, WatchRequest {}).ok();
    let watches = (eventually("a slot", admitted).await, eventually("a slot", admitted).await);
    refused(chat.try_submit("hi").await, Reason::Overloaded);
    until_health(stack.address(), true).await;
    drop(watches);
    eventually("a slot", admitted).await;
}

#[tokio::test]
async fn a_second_server_on_a_data_directory_refuses_to_start_and_says_why() {
    let stack = start().await;
    let (started, _, said) = output(&mut stack.command(&["serve"])).await;
    assert!(!started && said.contains("another server is using"), "{said}");
    stack.chat("s").await.say("still here").await;
    if let Database::Sqlite = stack.database {
        let mut store = stack.command(&["serve", "--role", "transcript"]);
        let (started, _, said) = output(store.env("AFTERWORD_CLUSTER_SECRET", SECRET)).await;
        assert!(!started && said.contains("another server is using"), "{said}");
    } else {
        // A database can be shared, and without a secret that is all that the two have in common.
        let command = stack.command(&["serve", "--no-auth", "--data-dir=second"]);
        let second =
            afterword_harness::Process::spawn(command, stack.root().join("second.log")).await;
        let api = Api::new(Client::connect(&second.address, None).await.unwrap());
        assert!(
            refused(api.session("s").try_submit("hi").await, Reason::OwnerMoved)
                .contains("cluster_secret")
        );
        api.create("own").await.say("hi").await;
    }
}

#[tokio::test]
async fn data_from_a_newer_release_is_refused() {
    let mut stack = start().await;
    stack.session_node().kill().await;
    stack.tamper("UPDATE _sqlx_migrations SET version = 99 WHERE version = 1").await;
    let (started, _, said) = output(&mut stack.command(&["serve"])).await;
    assert!(!started && said.contains("format version 99") && said.contains("upgrade"), "{said}");
}

#[tokio::test]
async fn a_node_whose_name_is_taken_is_fenced_and_stops() {
    let mut stack = setup().three_processes().set("node_name", "twin").start().await;
    let (run_id, gate) = stalled_turn(&stack, &stack.chat("s").await, "a").await;
    let worker = stack.worker(0).address.clone();
    let (_process, api) = stack.second_node("twin", &worker).await;
    gate.open();

    assert!(!stack.session_node().exit().await.success());
    assert!(stack.logs().contains("give each its own `node_name`"));
    assert_eq!(api.session("s").finish(&run_id).await.text, "re: a");
}
