//! A call that has to ask runs only after an answer, which any client may give, once.

use std::process::Stdio;

use afterword_harness::Watcher;

use crate::{command_line::exit_code, prelude::*};

fn echo() -> Reply {
    Reply::call("kit__echo", &json!({"n": 1}))
}

async fn ask(stack: &Stack, chat: &Chat, reply: Reply) -> (Approval, Watcher) {
    let mut watcher = chat.watch(None).await;
    stack.model.script([reply]);
    chat.submit("go").await;
    (watcher.until_approval().await, watcher)
}

async fn open_approvals(chat: &Chat) -> Vec<Approval> {
    let mut watcher = chat.watch(None).await;
    watcher.until_caught_up().await;
    watcher.snapshots.remove(0).approvals
}

#[tokio::test]
async fn an_open_approval_outlives_its_client_shows_to_a_new_one_and_the_first_answer_wins() {
    let (stack, server) = with_tools("").await;
    let approval = ask(&stack, &stack.chat("s").await, echo()).await.0;
    assert_eq!((&*approval.tool, &*approval.arguments), ("kit__echo", r#"{"n":1}"#));

    let chat = stack.api().await.session("s");
    assert_eq!(open_approvals(&chat).await, std::slice::from_ref(&approval));
    assert_eq!((chat.get().await.status(), server.calls().len()), (SessionStatus::Waiting, 0));
    let (one, other) = tokio::join!(
        chat.answer(&approval, ApprovalDecision::Once),
        chat.answer(&approval, ApprovalDecision::Deny)
    );
    assert!(one.accepted != other.accepted && one.approval == other.approval);
    chat.finish(&approval.run_id).await;
    assert_eq!(server.calls().len(), usize::from(one.accepted));

    let late = chat.answer(&approval, ApprovalDecision::Always).await;
    assert_eq!((late.accepted, late.approval), (false, one.approval));
    let resolved = chat
        .events()
        .await
        .into_iter()
        .filter(|event| matches!(event.kind, Some(event::Kind::ApprovalResolved(_))));
    assert_eq!(resolved.count(), 1);
}

#[tokio::test]
async fn a_call_that_is_approved_first_still_runs_in_its_place() {
    let (stack, server) = with_tools("").await;
    let chat = stack.chat("s").await;
    let (first, mut watcher) = ask(&stack, &chat, echo().and_call("kit__fail", "")).await;
    chat.answer(&watcher.until_approval().await, ApprovalDecision::Once).await;
    chat.answer(&first, ApprovalDecision::Once).await;
    chat.finish(&first.run_id).await;
    assert_eq!(server.calls(), ["echo", "fail"]);
}

#[tokio::test]
async fn each_read_only_call_of_a_reply_waits_only_for_its_own_answer() {
    let (stack, server) = with_tools("").await;
    server.mark_read_only(&["echo", "fail"]);
    let chat = stack.chat("s").await;
    let (first, mut watcher) =
        ask(&stack, &chat, echo().and_call("kit__fail", "").and_call("kit__echo", "not json"))
            .await;
    chat.answer(&watcher.until_approval().await, ApprovalDecision::Once).await;
    server.until_called(1).await;
    assert_eq!(open_approvals(&chat).await, std::slice::from_ref(&first));

    chat.answer(&first, ApprovalDecision::Deny).await;
    chat.finish(&first.run_id).await;
    let request = stack.model.last_request();
    let told = &request.texts()[2..];
    assert!(
        told[0].contains("the user denied")
            && told[1] == "it broke"
            && told[2].contains("not valid"),
        "{told:?}"
    );
    assert_eq!(server.calls(), ["fail"]);
}

#[tokio::test]
async fn a_standing_approval_reaches_as_far_as_it_says_until_it_is_revoked() {
    let server = ToolServer::start().await;
    let mut stack = setup()
        .config(&server.table())
        .config(&server.table().replace("default", "work"))
        .start()
        .await;
    let chat = stack.chat("s").await;
    let (approval, mut watcher) = ask(&stack, &chat, echo().and_call("kit__echo", "{}")).await;
    watcher.until_approval().await;
    chat.answer(&approval, ApprovalDecision::Session).await;
    chat.finish(&approval.run_id).await;
    stack.model.script([echo()]);
    chat.say("again").await;

    let other = stack.chat("other").await;
    let (approval, _) = ask(&stack, &other, echo()).await;
    other.answer(&approval, ApprovalDecision::Always).await;
    other.finish(&approval.run_id).await;
    stack.crash_and_restart().await;
    stack.model.script([echo()]);
    stack.chat("third").await.say("go").await;
    assert!(run(&stack, &["tools"]).await.contains("kit__echo  (always approved)"));
    assert_eq!(run(&stack, &["tools", "list"]).await, run(&stack, &["tools"]).await);

    let (foreign, _) =
        ask(&stack, &stack.api().await.create_profile("work").await.create("s").await, echo())
            .await;
    let chat = stack.api().await.session("s");
    refused(
        call!(
            chat,
            respond_to_approval,
            RespondToApprovalRequest {
                approval_id: foreign.approval_id,
                decision: ApprovalDecision::Once
            }
        ),
        Reason::ApprovalNotFound,
    );
    run(&stack, &["tools", "revoke", "kit__echo"]).await;
    assert!(fail(&stack, &["tools", "revoke", "kit__echo"]).await.contains("APPROVAL_NOT_FOUND"));
    let (approval, _) = ask(&stack, &chat, echo()).await;
    refused(
        call!(
            chat,
            respond_to_approval,
            RespondToApprovalRequest { approval_id: approval.approval_id }
        ),
        Reason::InvalidField,
    );
    assert_eq!(server.calls().len(), 5);
}

#[tokio::test]
async fn an_approval_lapses_with_its_turn_and_the_model_is_told_that_nothing_ran() {
    let (mut stack, server) = with_tools("[timeouts]\nresume_secs = 0").await;
    let chat = stack.chat("s").await;
    let (cancelled, _) = ask(&stack, &chat, echo()).await;
    chat.cancel("").await;
    let (crashed, _) = ask(&stack, &chat, echo()).await;
    stack.crash_and_restart().await;

    let chat = stack.api().await.session("s");
    assert_eq!(
        (open_approvals(&chat).await, chat.get().await.status()),
        (vec![], SessionStatus::Idle)
    );
    for approval in [cancelled, crashed] {
        let late = chat.answer(&approval, ApprovalDecision::Once).await;
        assert_eq!((late.accepted, late.approval.unwrap().state()), (false, ApprovalState::Lapsed));
    }
    chat.say("next").await;
    assert_eq!(
        stack
            .model
            .last_request()
            .texts()
            .iter()
            .filter(|text| text.starts_with("Not run"))
            .count(),
        2
    );
    assert_eq!(server.calls(), [""; 0]);
}

#[tokio::test]
async fn ask_waits_while_another_command_lists_and_answers_its_approval() {
    let (stack, _server) = with_tools("").await;
    let mut watcher = stack.chat("s").await.watch(None).await;
    stack
        .model
        .script([Reply::call("kit__echo", &json!({"path": "a\u{202e}b"})), Reply::text("done")]);
    let mut asking = stack.command(&["ask", "--session", "s", "go"]);
    let answering = async {
        let id = watcher.until_approval().await.approval_id;
        let listed = run(&stack, &["approvals"]).await;
        assert!(listed.contains(&id) && listed.contains(r"a\u{202e}b"), "{listed}");
        assert!(listed.contains("in session s\n"), "{listed}");
        let listed: serde_json::Value =
            serde_json::from_str(&run(&stack, &["approvals", "--json"]).await).unwrap();
        assert_eq!(listed["session_id"], "s");
        assert_eq!(run(&stack, &["approve", &id]).await, "kit__echo is approved.\n");
        assert!(fail(&stack, &["deny", &id]).await.contains("too late"));
        assert_eq!(exit_code(&stack, &["deny", &id]).await, Some(5));
        id
    };
    let ((succeeded, printed, said), id) =
        tokio::join!(output(asking.stdin(Stdio::null())), answering);
    assert!(
        succeeded && printed == "done\n" && said.contains(&format!("afterword approve {id}")),
        "{said}"
    );
}
