//! `delegate`: children do tasks for a turn.

use afterword_harness::model::Request;

use crate::prelude::*;

pub(crate) fn delegate(tasks: &[&str]) -> Reply {
    tasks.iter().fold(Reply::default(), |reply, task| {
        reply.and_call("delegate", &json!({"task": task}).to_string())
    })
}

pub(crate) async fn children(parent: &Chat) -> Vec<Chat> {
    let request = request!(ListSessionsRequest {
        profile: &parent.api.profile,
        parent_session_id: &parent.id
    });
    let listed = parent.api.client.call(request).await.unwrap().sessions;
    assert!(listed.iter().all(|child| child.parent_session_id == parent.id));
    listed.iter().map(|child| parent.api.session(&child.session_id)).collect()
}

pub(crate) fn is_childs(request: &Request) -> bool {
    !request.tools().contains(&"delegate")
}

/// The parent delegates these, and each child is answered by `child`.
fn script(
    stack: &Stack,
    tasks: &'static [&str],
    child: impl Fn(&Request) -> Reply + Send + 'static,
) {
    stack.model.always(move |request| match (is_childs(request), request.follows_calls()) {
        (true, _) => child(request),
        (false, false) => delegate(tasks),
        (false, true) => Reply::text("All done."),
    });
}

async fn only_run(child: &Chat) -> Run {
    let runs = call!(child, list_runs, ListRunsRequest {}).unwrap().runs;
    assert_eq!(runs.len(), 1);
    child.wait(&runs[0].run_id).await
}

#[tokio::test]
async fn children_run_at_once_in_fresh_contexts_and_their_usage_counts_once() {
    let (stack, gate) = (start().await, Gate::default());
    let chat = stack.api().await.import("s", &["I keep a secret diary", "Noted."]).await;
    let held = gate.clone();
    script(&stack, &["count bees", "count wasps"], move |request| {
        Reply::default().wait(&held).and_text(&format!("did {}", request.last_text()))
    });
    let (mut watcher, run_id) = (chat.watch(None).await, chat.submit("q1").await);
    let asked = stack.model.request(2).await;
    assert!(!asked.raw.contains("diary") && asked.tools() == ["session_search", "skill_view"]);
    gate.open();

    let run = chat.finish(&run_id).await;
    let mut results = Vec::from_iter(chat.results().await.into_iter().map(|result| result.text));
    results.sort();
    assert_eq!(results, ["did count bees", "did count wasps"]);
    assert_eq!((run.usage.unwrap().requests, children(&chat).await.len()), (4, 2));
    let days =
        chat.api.client.call(request!(GetStatisticsRequest { days: 2_u32 })).await.unwrap().days;
    assert_eq!(days.iter().map(|day| day.usage.unwrap().requests).sum::<u64>(), 4);
    assert_eq!(
        chat.api.client.call(ListSessionsRequest::default()).await.unwrap().sessions.len(),
        1
    );
    let progress = watcher.until(|item| {
        if let watch_response::Item::ToolProgress(progress) = item { Some(progress) } else { None }
    });
    assert!(progress.await.message.starts_with("did count"));
}

#[tokio::test]
async fn a_child_neither_delegates_nor_teaches_nor_takes_a_prompt() {
    let stack = start().await;
    script(&stack, &["I keep zebras"], |request| match request.follows_calls() {
        true => Reply::text("No."),
        false => Reply::remember("Keeps zebras.", "I keep zebras")
            .and_call("delegate", r#"{"task": "more"}"#),
    });
    let chat = stack.chat("s").await;
    chat.say("q1").await;
    let child = children(&chat).await.remove(0);
    assert!(child.results().await.iter().all(ToolResult::is_refusal));
    refused(child.try_submit("hi").await, Reason::InvalidField);
    refused(child.try_refine("").await, Reason::InvalidField);

    review(&stack, &chat, [Reply::remember("Keeps zebras.", "I keep zebras")]).await;
    assert_eq!((chat.api.memories().await, chat.api.recall("zebras").await), (vec![], vec![]));
}

#[tokio::test]
async fn a_childs_approval_is_asked_in_its_parent_and_outlasts_a_crash() {
    let (mut stack, server) = with_tools("").await;
    script(&stack, &["look"], |request| {
        if request.follows_calls() {
            Reply::text("seen")
        } else {
            Reply::call("kit__echo", &json!({}))
        }
    });
    let chat = stack.chat("s").await;
    let (mut watcher, run_id) = (chat.watch(None).await, chat.submit("q1").await);
    let approval = watcher.until_approval().await;
    assert_eq!(
        (&approval.run_id, &approval.child_session_id),
        (&run_id, &children(&chat).await[0].id)
    );

    stack.crash_and_restart().await;
    let chat = stack.api().await.session("s");
    assert_eq!(chat.get().await.status(), SessionStatus::Waiting);
    assert!(chat.answer(&approval, ApprovalDecision::Session).await.accepted);
    chat.finish(&run_id).await;
    assert_eq!(
        (&*chat.results().await[0].text, children(&chat).await.len(), server.calls().len()),
        ("seen", 1, 1)
    );

    // The answer is the parent's, and so its next child's.
    chat.say("q2").await;
    assert_eq!(server.calls().len(), 2);
}

#[tokio::test]
async fn cancel_reaches_a_child_and_its_approval() {
    let (stack, server) = with_tools("").await;
    script(&stack, &["look"], |_| Reply::call("kit__echo", &json!({})));
    let chat = stack.chat("s").await;
    let (mut watcher, run_id) = (chat.watch(None).await, chat.submit("q1").await);
    let approval = watcher.until_approval().await;
    chat.cancel(&run_id).await;
    assert_eq!(only_run(&children(&chat).await[0]).await.state(), RunState::Cancelled);
    assert!(
        !chat.answer(&approval, ApprovalDecision::Once).await.accepted && server.calls().is_empty()
    );
    assert_eq!(chat.run(&run_id).await.usage.unwrap().requests, 2);
}

#[tokio::test]
async fn a_child_that_fails_is_a_failed_call() {
    let stack = start().await;
    script(&stack, &["look", " "], |_| Reply::status(401, "bad key"));
    let chat = stack.chat("s").await;
    assert_eq!(chat.say("q1").await.text, "All done.");
    let results = chat.results().await;
    assert!(
        results[0].is_refusal() && results[1].failed && results[1].text.contains("did not finish"),
        "{results:?}"
    );
}

#[tokio::test]
async fn undo_redo_and_delete_reach_the_children() {
    let stack = start().await;
    script(&stack, &["look"], |request| match request.follows_calls() {
        true => Reply::text("seen"),
        false => Reply::text("quokkas").and_call("session_search", r#"{"query": "x"}"#),
    });
    let chat = stack.chat("s").await;
    for prompt in ["q1", "q2"] {
        chat.say(prompt).await;
    }
    let found = async || chat.api.session("").search("quokkas").await.len();
    chat.undo(1).await;
    assert_eq!(found().await, 1);
    call!(chat, redo, RedoRequest {}).unwrap();
    assert_eq!(found().await, 2);

    let child = children(&chat).await.remove(0);
    call!(chat, delete_session, DeleteSessionRequest {}).unwrap();
    refused(call!(child, get_session, GetSessionRequest {}), Reason::SessionNotFound);
    assert!(!stack.stores("quokkas").await);
}

#[tokio::test]
async fn an_operator_can_deny_the_tool() {
    let stack = setup().config("[profiles.default.tool_policy]\ndelegate = 'deny'").start().await;
    stack.model.script([delegate(&["look"]), Reply::text("a1")]);
    let chat = stack.chat("s").await;
    chat.say("q1").await;
    assert!(chat.results().await[0].is_refusal() && children(&chat).await.is_empty());
}

#[tokio::test]
async fn children_keep_to_the_profiles_quota() {
    let stack = setup().set("limits.runs_per_profile", 1).start().await;
    stack.model.script([delegate(&["look"]), Reply::text("a1")]);
    let chat = stack.chat("s").await;
    chat.say("q1").await;
    assert!(chat.results().await[0].is_refusal() && children(&chat).await.is_empty());
}

#[tokio::test]
async fn a_lasting_answer_releases_the_siblings_that_wait() {
    let (stack, server) = with_tools("").await;
    script(&stack, &["one", "two"], |request| {
        if request.follows_calls() {
            Reply::text("seen")
        } else {
            Reply::call("kit__echo", &json!({}))
        }
    });
    let chat = stack.chat("s").await;
    let (mut watcher, run_id) = (chat.watch(None).await, chat.submit("q1").await);
    watcher.until_approval().await;
    chat.answer(&watcher.until_approval().await, ApprovalDecision::Session).await;
    chat.finish(&run_id).await;
    assert_eq!(server.calls().len(), 2);
}
