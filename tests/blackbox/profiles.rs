//! A profile is a wall.

use std::{fs, path::Path};

use crate::prelude::*;

fn files(directory: &Path) -> Vec<String> {
    let entries = fs::read_dir(directory).unwrap().map(|entry| entry.unwrap().path());
    let below =
        |path: &Path| if path.is_dir() { files(path) } else { vec![path.display().to_string()] };
    let mut all: Vec<_> = entries.flat_map(|path| below(&path)).collect();
    all.sort();
    all
}

/// Calls every RPC but CreateProfile, with requests that are otherwise valid, and expects `reason`.
async fn every_rpc_is_refused(stack: &Stack, profile: &str, reason: Reason) {
    let api = stack.api().await.in_profile(profile);
    let (chat, client) = (api.session("s"), &api.client);
    macro_rules! outcomes {
        ($($outcome:expr),* $(,)?) => { [$($outcome.map(drop)),*] };
    }
    let outcomes = outcomes![
        call!(chat, create_session, CreateSessionRequest { request_id: "r" }),
        call!(chat, get_session, GetSessionRequest {}),
        call!(chat, close_session, CloseSessionRequest {}),
        call!(chat, cancel, CancelRequest {}),
        call!(chat, get_run, GetRunRequest { run_id: "r" }),
        call!(chat, wait_run, WaitRunRequest { run_id: "r" }),
        call!(chat, watch, WatchRequest {}),
        call!(chat, list_messages, ListMessagesRequest {}),
        chat.try_import(Vec::new(), true).await,
        chat.try_submit("hi").await,
        chat.try_refine("").await,
        chat.exec("/help").await,
        client.sessions().list_sessions(request!(ListSessionsRequest { profile: profile })).await,
        client.sessions().list_models(request!(ListModelsRequest { profile: profile })).await,
        client.knowledge().list_memories(request!(ListMemoriesRequest { profile: profile })).await,
        client
            .knowledge()
            .put_memory(request!(PutMemoryRequest { profile: profile, content: "x" }))
            .await,
        client
            .knowledge()
            .delete_memory(request!(DeleteMemoryRequest { profile: profile, memory_id: "m" }))
            .await,
        client.profiles().list_profiles(request!(ListProfilesRequest { profile: profile })).await,
        client.profiles().delete_profile(request!(DeleteProfileRequest { profile: profile })).await,
        client.admin().stop_server(request!(StopServerRequest { profile: profile })).await,
    ];
    let pool = prost_reflect::DescriptorPool::decode(FILE_DESCRIPTOR_SET).unwrap();
    let rpcs: usize = pool.services().map(|service| service.methods().len()).sum();
    assert_eq!(outcomes.len() + 1, rpcs, "a new RPC belongs in this list");
    for outcome in outcomes {
        refused(outcome, reason);
    }
}

#[tokio::test]
async fn an_unknown_or_path_like_profile_is_refused_by_every_rpc_and_creates_no_file() {
    let stack = start().await;
    stack.chat("s").await.say("hi").await;
    let before = files(stack.root());

    every_rpc_is_refused(&stack, "nowhere", Reason::ProfileNotFound).await;
    for name in ["../control", "a/b", "Default", "a\0"] {
        every_rpc_is_refused(&stack, name, Reason::InvalidField).await;
        let create = request!(CreateProfileRequest { profile: name });
        refused(
            stack.api().await.client.profiles().create_profile(create).await,
            Reason::InvalidField,
        );
    }
    assert_eq!(files(stack.root()), before);
}

#[tokio::test]
async fn a_refine_in_one_profile_leaves_the_same_busy_session_id_in_another_untouched() {
    let stack = start().await;
    let home = stack.chat("s").await;
    let (run_id, gate) = stalled_turn(&stack, &home, "a private matter").await;
    let before = home.get().await;

    let work = home.api.create_profile("work").await.import("s", &["We use Go"]).await;
    stack.model.script([
        Reply::remember("Leaked.", "a private matter"),
        Reply::remember("Uses Go.", "We use Go"),
    ]);
    work.refine("").await;
    assert!(!stack.model.request(1).await.raw.contains("private"));
    assert_eq!(work.api.memory_texts().await, ["Uses Go."]);
    refused(call!(work, get_run, GetRunRequest { run_id: &run_id }), Reason::RunNotFound);

    assert_eq!(home.get().await, before);
    assert!(home.api.memories().await.is_empty());
    gate.open();
    home.finish(&run_id).await;
    home.api.create("new").await.say("hi").await;
    assert!(!stack.model.last_request().raw.contains("Go."));
}

#[tokio::test]
async fn a_request_id_belongs_to_its_profile() {
    let stack = start().await;
    let home = stack.chat("s").await;
    let work = home.api.create_profile("work").await.create("s").await;
    let submit = async |chat: &Chat| {
        call!(chat, submit, SubmitRequest { text: "a", request_id: "r" }).unwrap()
    };
    let first = submit(&home).await;
    assert_ne!(submit(&work).await, first);
    assert_eq!(submit(&home.api.in_profile("default").session("s")).await, first);
}

#[tokio::test]
async fn a_deleted_profile_takes_its_runs_and_data_with_it_and_its_name_starts_afresh() {
    let stack = start().await;
    let api = stack.api().await;
    let old = api.create_profile("work").await.create("s").await;
    old.api.put_memory("Old memory.").await;
    let (_, gate) = stalled_turn(&stack, &old, "old secret").await;
    let mut watcher = old.watch(None).await;
    watcher.until_caught_up().await;

    let delete = request!(DeleteProfileRequest { profile: "work", request_id: "d" });
    api.client.profiles().delete_profile(delete.clone()).await.unwrap();
    gate.abandoned().await;
    refused(watcher.try_next().await, Reason::ProfileNotFound);
    assert!(!files(&stack.data_dir()).iter().any(|file| file.contains("work.db")));

    let new = api.create_profile("work").await.create("s").await;
    api.client.profiles().delete_profile(delete).await.unwrap();
    new.say("hi").await;
    assert!(!stack.model.last_request().raw.to_lowercase().contains("old "));
}

#[tokio::test]
async fn default_always_exists_and_profiles_are_listed_by_name() {
    let stack = start().await;
    let api = stack.api().await;
    api.create_profile("work").await.create_profile("a-1").await;
    let mut profiles = api.client.profiles();
    refused(
        profiles.create_profile(request!(CreateProfileRequest { profile: "work" })).await,
        Reason::ProfileExists,
    );
    refused(profiles.delete_profile(DeleteProfileRequest::default()).await, Reason::InvalidField);

    let first = profiles
        .list_profiles(request!(ListProfilesRequest { page_size: 2 }))
        .await
        .unwrap()
        .into_inner();
    let rest = request!(ListProfilesRequest { page_token: first.next_page_token });
    let rest = profiles.list_profiles(rest).await.unwrap().into_inner().profiles;
    let names: Vec<_> =
        first.profiles.into_iter().chain(rest).map(|profile| profile.name).collect();
    assert_eq!(names, ["a-1", "default", "work"]);
}
