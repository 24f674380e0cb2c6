//! The route table, seen from outside: every operation's class, and where it is forwarded.

use std::collections::BTreeSet;

use afterword_client::Error;
use afterword_harness::Layout;

use crate::prelude::*;

/// Checks an outcome that came during a running turn.
#[track_caller]
fn check(name: &str, is_idle_gated: bool, outcome: Result<(), tonic::Status>) {
    let expected = if is_idle_gated { Err(Some(Reason::SessionBusy)) } else { Ok(()) };
    assert_eq!(outcome.map_err(|status| Error::from(status).reason), expected, "{name}");
}

#[tokio::test]
async fn every_rpc_keeps_to_its_class_during_a_turn() {
    let (stack, _server) = with_tools("").await;
    let chat = conversation(&stack, 1).await;
    let ended = call!(chat, list_runs, ListRunsRequest {}).unwrap().runs.remove(0).run_id;
    stack.model.script([Reply::call("kit__wait", &json!({}))]);
    let (mut watcher, run_id) = (chat.watch(None).await, chat.submit("busy").await);
    let approval = watcher.until_approval().await;
    let (prompt, mut sessions) = (&chat.ids().await[0], chat.api.client.sessions());

    macro_rules! by_name {
        ($($name:literal: $outcome:expr,)+) => { [$(($name, $outcome.map(drop))),+] };
    }
    let idle_gated = by_name! {
        "Refine": chat.try_refine("").await,
        "Undo": call!(chat, undo, UndoRequest {}),
        "Redo": call!(chat, redo, RedoRequest {}),
        "EditTurn": chat.try_edit(prompt, "x").await,
        "Retry": call!(chat, retry, RetryRequest {}),
        "Fork": call!(chat, fork, ForkRequest {}),
        "Compact": call!(chat, compact, CompactRequest {}),
        "Reset": call!(chat, reset, ResetRequest {}),
        "SetModel": call!(chat, set_model, SetModelRequest { model: "scripted" }),
        "SetInstructions": call!(chat, set_instructions, SetInstructionsRequest {}),
        "DeleteSession": call!(chat, delete_session, DeleteSessionRequest {}),
        "ImportSession": chat.try_import(Vec::new(), true).await,
    };
    let admitted = by_name! {
        "Submit": chat.try_submit("queued").await,
        "Cancel": call!(chat, cancel, CancelRequest { run_id: &ended }),
        "StartSideRun": call!(chat, start_side_run, StartSideRunRequest { text: "x" }),
        "UpdateSession": call!(chat, update_session, UpdateSessionRequest { pinned: true }),
        "CloseSession": call!(chat, close_session, CloseSessionRequest {}),
        "GetSession": call!(chat, get_session, GetSessionRequest {}),
        "GetRun": call!(chat, get_run, GetRunRequest { run_id: &run_id }),
        "WaitRun": call!(chat, wait_run, WaitRunRequest { run_id: &ended }),
        "ListRuns": call!(chat, list_runs, ListRunsRequest {}),
        "Watch": call!(chat, watch, WatchRequest {}),
        "ListMessages": call!(chat, list_messages, ListMessagesRequest {}),
        "ReadBlob": call!(chat, read_blob, ReadBlobRequest { blob_id: prompt }),
        "GetContext": call!(chat, get_context, GetContextRequest {}),
        "GetDiff": call!(chat, get_diff, GetDiffRequest {}),
        "Search": call!(chat, search, SearchRequest { query: "q1" }),
        "ExportSession": call!(chat, export_session, ExportSessionRequest {}),
        "ListTools": call!(chat, list_tools, ListToolsRequest {}),
        "ReloadTools": call!(chat, reload_tools, ReloadToolsRequest {}),
        "RespondToApproval": call!(chat, respond_to_approval, RespondToApprovalRequest { approval_id: &approval.approval_id, decision: ApprovalDecision::Session }),
        "RevokeApproval": sessions.revoke_approval(request!(RevokeApprovalRequest { tool: "kit__wait" })).await,
        "Complete": sessions.complete(request!(CompleteRequest { messages: [request!(Message { role: Role::User, text: "x" })] })).await,
        "Exec": chat.exec("/help").await,
        "Curate": sessions.curate(CurateRequest::default()).await,
        "CreateSession": sessions.create_session(CreateSessionRequest::default()).await,
        "ResolveSession": sessions.resolve_session(request!(ResolveSessionRequest { source_key: "k" })).await,
        "ListSessions": sessions.list_sessions(ListSessionsRequest::default()).await,
        "WatchSessions": sessions.watch_sessions(WatchSessionsRequest::default()).await,
        "ListCommands": sessions.list_commands(ListCommandsRequest::default()).await,
        "ListModels": sessions.list_models(ListModelsRequest::default()).await,
    };

    let pool = prost_reflect::DescriptorPool::decode(FILE_DESCRIPTOR_SET).unwrap();
    let service = pool.get_service_by_name("afterword.v1.SessionService").unwrap();
    let tried: BTreeSet<_> =
        idle_gated.iter().chain(&admitted).map(|(name, _)| name.to_string()).collect();
    assert_eq!(tried, service.methods().map(|method| method.name().to_owned()).collect());
    idle_gated.into_iter().for_each(|(name, outcome)| check(name, true, outcome));
    admitted.into_iter().for_each(|(name, outcome)| check(name, false, outcome));
    assert_eq!((chat.get().await.active_run_id, chat.texts().await.len()), (run_id, 4));
}

#[tokio::test]
async fn every_command_keeps_to_its_listed_class_during_a_turn_and_is_in_the_manual() {
    let stack = setup().set("moa.references", "scripted").start().await;
    let chat = conversation(&stack, 1).await;
    chat.api.put_skill("scripted", "Steps.", Author::User).await;
    let _turn = stalled_turn(&stack, &chat, "busy").await;
    let listed = chat.api.client.sessions().list_commands(ListCommandsRequest::default()).await;
    let commands = listed.unwrap().into_inner().commands;
    let of_class = |class| {
        commands.iter().filter(|c| c.route_class() == class).map(|c| &*c.name).collect::<Vec<_>>()
    };
    assert_eq!(
        of_class(RouteClass::IdleGated),
        ["refine", "undo", "redo", "retry", "branch", "compact", "reset", "model", "prompt"]
    );
    assert_eq!(of_class(RouteClass::TurnPath), ["moa", "queue", "steer"]);

    for command in &commands {
        let argument = match &*command.arguments {
            "" | "[ruling]" | "[flag]" | "[undone]" => "",
            "[N]" => "1",
            "[reload]" => "reload",
            _ => "scripted",
        };
        for name in command.aliases.iter().chain([&command.name]) {
            let outcome = chat.exec(&format!("/{name} {argument}")).await;
            assert!(
                outcome.as_ref().map_or(true, |response| !response.output.is_empty()),
                "/{name}"
            );
            check(name, command.route_class() == RouteClass::IdleGated, outcome.map(drop));
            assert!(
                include_str!("../../docs/commands.md").contains(&format!("`/{name}")),
                "/{name}"
            );
        }
    }
    for only_shows in ["/model", "/prompt"] {
        chat.exec(only_shows).await.unwrap();
    }
}

#[tokio::test]
async fn refine_and_each_mutator_reach_the_worker_that_holds_the_agent_and_no_other() {
    let mut stack = setup().layout(Layout::Apart { workers: 2 }).start().await;
    let chat = conversation(&stack, 4).await;
    let mut mentions =
        || [0, 1].map(|worker| stack.worker(worker).log().matches("session=\"s\"").count());
    let holder = usize::from(mentions()[0] == 0);

    let commands = [
        "/refine",
        "/undo",
        "/redo",
        "/retry",
        "edit",
        "/branch",
        "/compact",
        "/model scripted",
        "/prompt x",
        "/reset",
        "/queue again",
        "delete",
    ];
    for command in commands {
        let before = mentions()[holder];
        let run_id = match command {
            "edit" => chat.try_edit(&chat.ids().await[6], "x").await.unwrap().run_id,
            "delete" => {
                call!(chat, delete_session, DeleteSessionRequest {}).map(|_| String::new()).unwrap()
            }
            _ => chat.exec(command).await.unwrap().run_id,
        };
        if !run_id.is_empty() {
            chat.finish(&run_id).await;
        }
        eventually(command, async || (mentions()[holder] > before).then_some(())).await;
        assert_eq!(mentions()[1 - holder], 0, "{command}");
    }
}
