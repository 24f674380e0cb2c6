//! A child works in its parent's folder.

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
