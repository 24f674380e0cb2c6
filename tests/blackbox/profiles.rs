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
        call!(chat, update_session, UpdateSessionRequest {}),
        call!(chat, delete_session, DeleteSessionRequest {}),
        call!(chat, export_session, ExportSessionRequest {}),
        call!(chat, list_runs, ListRunsRequest {}),
        call!(chat, start_side_run, StartSideRunRequest { text: "hi" }),
        call!(chat, read_blob, ReadBlobRequest { blob_id: "b" }),
        call!(chat, get_context, GetContextRequest {}),
        call!(chat, get_diff, GetDiffRequest {}),
        call!(chat, search, SearchRequest {}),
        call!(chat, undo, UndoRequest {}),
        call!(chat, redo, RedoRequest {}),
        call!(
            chat,
            edit_turn,
            EditTurnRequest { message_id: "m", text: "hi", expected_revision: 0u64 }
        ),
        call!(chat, retry, RetryRequest {}),
        call!(chat, fork, ForkRequest {}),
        call!(chat, compact, CompactRequest {}),
        call!(chat, reset, ResetRequest {}),
        call!(chat, set_model, SetModelRequest { model: "scripted" }),
        call!(chat, set_instructions, SetInstructionsRequest {}),
        client
            .sessions()
            .resolve_session(request!(ResolveSessionRequest { profile: profile, source_key: "k" }))
            .await,
        client.sessions().watch_sessions(request!(WatchSessionsRequest { profile: profile })).await,
        client.sessions().list_commands(request!(ListCommandsRequest { profile: profile })).await,
        call!(chat, list_tools, ListToolsRequest {}),
        call!(chat, reload_tools, ReloadToolsRequest {}),
        call!(
            chat,
            respond_to_approval,
            RespondToApprovalRequest { approval_id: "a", decision: ApprovalDecision::Once }
        ),
        client
            .sessions()
            .revoke_approval(request!(RevokeApprovalRequest { profile: profile, tool: "t" }))
            .await,
        chat.try_import(Vec::new(), true).await,
        client
            .sessions()
            .complete(request!(CompleteRequest {
                profile: profile,
                messages: [request!(Message { role: Role::User, text: "hi" })]
            }))
            .await,
        know!(api, get_memory, GetMemoryRequest { memory_id: "m" }),
        client.profiles().get_statistics(request!(GetStatisticsRequest { profile: profile })).await,
        client.admin().redeem_token(request!(RedeemTokenRequest { profile: profile })).await,
        chat.try_submit("hi").await,
        chat.try_refine("").await,
        client
            .schedules()
            .create_schedule(request!(CreateScheduleRequest {
                profile: profile,
                prompt: "x",
                cron: "0 0 1 1 *"
            }))
            .await,
        client
            .schedules()
            .list_schedules(request!(ListSchedulesRequest { profile: profile }))
            .await,
        client
            .schedules()
            .update_schedule(request!(UpdateScheduleRequest { profile: profile, schedule_id: "s" }))
            .await,
        client
            .schedules()
            .delete_schedule(request!(DeleteScheduleRequest { profile: profile, schedule_id: "s" }))
            .await,
        client.sessions().curate(request!(CurateRequest { profile: profile })).await,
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
        know!(api, recall, RecallRequest {}),
        know!(api, list_skills, ListSkillsRequest {}),
        know!(api, get_skill, GetSkillRequest { name: "s" }),
        know!(
            api,
            put_skill,
            PutSkillRequest { skill: request!(Skill { name: "s", description: "d" }) }
        ),
        know!(api, delete_skill, DeleteSkillRequest { name: "s" }),
        know!(api, list_changesets, ListChangesetsRequest {}),
        know!(api, get_changeset, GetChangesetRequest { changeset_id: "c" }),
        know!(api, approve_changeset, ApproveChangesetRequest { changeset_id: "c" }),
        know!(api, reject_changeset, RejectChangesetRequest { changeset_id: "c" }),
        know!(api, revert_changeset, RevertChangesetRequest { changeset_id: "c" }),
        know!(api, propose_memory, ProposeMemoryRequest { content: "x" }),
        know!(api, export_changesets, ExportChangesetsRequest {}),
        know!(api, export_erasures, ExportErasuresRequest {}),
        know!(api, import_erasures, ImportErasuresRequest {}),
        know!(
            api,
            import_changeset,
            ImportChangesetRequest {
                changeset: request!(WholeChangeset {
                    changeset_id: "c",
                    created_at: prost_types::Timestamp::default()
                })
            }
        ),
        client.profiles().update_profile(request!(UpdateProfileRequest { profile: profile })).await,
        client.profiles().list_profiles(request!(ListProfilesRequest { profile: profile })).await,
        client.profiles().delete_profile(request!(DeleteProfileRequest { profile: profile })).await,
        client
            .admin()
            .create_token(request!(CreateTokenRequest {
                profile: profile,
                access: TokenAccess::Admin
            }))
            .await,
        client.admin().list_tokens(request!(ListTokensRequest { profile: profile })).await,
        client
            .admin()
            .revoke_token(request!(RevokeTokenRequest { profile: profile, token_id: "t" }))
            .await,
        client.admin().get_cluster(request!(GetClusterRequest { profile: profile })).await,
        client.admin().rebuild_index(request!(RebuildIndexRequest { profile: profile })).await,
        client
            .admin()
            .check_model(request!(CheckModelRequest { profile: profile, model: "m" }))
            .await,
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

    let mut profiles = home.api.client.profiles();
    let delete = request!(DeleteProfileRequest { profile: "work", request_id: "r" });
    refused(profiles.delete_profile(delete).await, Reason::RequestIdReused);
    profiles
        .create_profile(request!(CreateProfileRequest { profile: "new", request_id: "c" }))
        .await
        .unwrap();
    let new = home.api.in_profile("new").session("s");
    refused(
        call!(new, create_session, CreateSessionRequest { request_id: "c" }),
        Reason::RequestIdReused,
    );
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

    assert!(stack.stores("old secret").await);
    let delete = request!(DeleteProfileRequest { profile: "work", request_id: "d" });
    api.client.profiles().delete_profile(delete.clone()).await.unwrap();
    gate.abandoned().await;
    refused(watcher.try_next().await, Reason::ProfileNotFound);
    assert!(!files(&stack.data_dir()).iter().any(|file| file.contains("work.db")));

    assert!(!stack.stores("old secret").await && !stack.stores("Old memory").await);

    let new = api.create_profile("work").await.create("s").await;
    api.client.profiles().delete_profile(delete).await.unwrap();
    new.say("hi").await;
    assert!(
        ["Old memory", "old secret"].iter().all(|text| !stack
            .model
            .last_request()
            .raw
            .contains(text))
    );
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

#[tokio::test]
async fn one_session_id_in_two_profiles_is_read_and_changed_only_where_asked() {
    let stack = start().await;
    let home = stack.chat("s").await;
    let work = home.api.create_profile("work").await.create("s").await;
    for (chat, texts) in
        [(&home, &["home note"][..]), (&work, &["work note", "second", "third"][..])]
    {
        for text in texts {
            chat.say(text).await;
        }
    }
    let before = (home.get().await, home.messages(MessageView::Audit).await);

    assert_eq!(work.undo(1).await.prefill, "third");
    let is_revised = async || stack.logs().contains("outdated=true").then_some(());
    eventually("the worker hears of the undo", is_revised).await;
    work.finish(&work.try_edit(&work.ids().await[2], "edited").await.unwrap().run_id).await;
    assert_eq!(stack.model.last_request().texts(), ["work note", "re: work note", "edited"]);
    assert!(!work.exec("/history").await.unwrap().output.contains("home"));
    assert!(work.exec("/context").await.unwrap().output.starts_with("Conversation: 4 messages"));
    assert_eq!(work.api.session("").search("note").await, ["re: work note", "work note"]);
    refused(work.try_edit(&before.1[0].message_id, "x").await, Reason::MessageNotFound);

    assert_eq!((home.get().await, home.messages(MessageView::Audit).await), before);
    home.say("again").await;
    let log = stack.logs();
    let dropped: Vec<_> = log.lines().filter(|line| line.contains("outdated=true")).collect();
    assert!(dropped.iter().all(|line| line.contains("profile=work")));
    assert!(
        log.lines().rfind(|line| line.contains("loading an agent")).unwrap().contains("warm=true")
    );
}
