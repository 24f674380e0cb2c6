//! Children, resumed turns and schedules in a folder.

use super::*;
use crate::delegation::{delegate, is_childs};

#[tokio::test]
async fn an_undo_takes_back_what_children_wrote_also_after_a_cancel() {
    let bench = Bench::new("echo old > kept").await;
    let (before, gate) = (bench.tree(), Gate::default());
    bench.stack.model.always(move |request| match (is_childs(request), request.follows_calls()) {
        (false, _) => delegate(&["one", "two"]),
        (true, false) => write(request.last_text(), "new"),
        (true, true) => Reply::default().wait(&gate),
    });
    let run_id = bench.chat.submit("go").await;
    bench.stack.model.request(4).await;
    bench.chat.cancel(&run_id).await;

    assert_eq!(bench.chat.undo(1).await.restored_files, ["one", "two"]);
    assert_eq!(bench.tree(), before);
    call!(bench.chat, redo, RedoRequest {}).unwrap();
    assert_eq!([bench.text("one"), bench.text("two")], ["new", "new"]);
}

#[tokio::test]
async fn a_parent_does_not_write_over_what_its_child_has_changed_unseen() {
    let bench = Bench::new("echo old > file").await;
    let childs = [read("file"), write("file", "child's"), Reply::text("Done.")];
    let calls = [read("file"), delegate(&["change it"])].into_iter().chain(childs);
    assert_fails(&bench.turn(calls.chain([write("file", "parent's")])).await, "changed since");
    assert_eq!(bench.text("file"), "child's");
}

#[tokio::test]
async fn a_command_that_waits_for_its_approval_runs_once_after_a_crash() {
    let mut bench = Bench::on(setup(), "").await;
    let (run_id, mut watcher) = bench.begin(shell("echo ran >> log")).await;
    let approval = watcher.until_approval().await;
    bench.restart().await;
    bench.chat.answer(&approval, ApprovalDecision::Once).await;
    bench.chat.finish(&run_id).await;
    assert_eq!(bench.text("log"), "ran\n");
}

#[tokio::test]
async fn an_answer_from_before_a_crash_covers_no_other_change() {
    let asks = setup().config("[profiles.default.tool_policy]\nedit_file = 'ask'");
    let mut bench = Bench::on(asks, "echo one > file").await;
    let (_, mut watcher) = bench.begin(edit("file", "one", "two")).await;
    let first = watcher.until_approval().await;
    bench.sh("echo 'not one' > file");
    bench.restart().await;
    let mut watcher = bench.chat.watch(None).await;
    bench.chat.answer(&first, ApprovalDecision::Once).await;
    assert!(watcher.until_approval().await.diff.contains("+not two"));
    assert_eq!(bench.text("file"), "not one\n");
}

#[tokio::test]
async fn a_token_cannot_schedule_into_an_admins_workspace() {
    let bench = Bench::new("").await;
    let admin = &bench.chat.api.client;
    let yearly =
        request!(CreateScheduleRequest { prompt: "x", cron: "0 0 1 1 *", session_id: "s" });
    let schedule_id = admin.call(yearly.clone()).await.unwrap().schedule.unwrap().schedule_id;
    let token = request!(CreateTokenRequest {
        access: TokenAccess::ReadWrite,
        profiles: ["default".to_owned()]
    });
    let secret = admin.call(token).await.unwrap().secret;
    let mut own = afterword_client::Client::connect(bench.stack.address(), Some(&secret))
        .await
        .unwrap()
        .schedules();
    refused(own.create_schedule(yearly).await, Reason::TokenScope);
    let moved =
        request!(UpdateScheduleRequest { schedule_id: schedule_id, session_id: String::new() });
    refused(own.update_schedule(moved).await, Reason::TokenScope);
}
