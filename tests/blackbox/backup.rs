//! Backups, restoring them, and moving from SQLite to PostgreSQL.

use std::sync::atomic::{AtomicBool, Ordering};

use afterword_client::Client;
use afterword_harness::Process;
use futures::future::join_all;

use crate::{
    furnished::{everything, furnish},
    prelude::*,
};

/// A restored store is the same, and goes on from where the original was.
async fn assert_restored(stack: &Stack, from: &str, original: &str) {
    let restored = run(stack, &["restore", from]).await;
    assert_eq!(restored, "Restored 2 profiles, 4 sessions and 20 messages\n");
    assert!(fail(stack, &["restore", from]).await.contains("already"));
    let server =
        Process::spawn(stack.command(&["serve", "--no-auth"]), stack.root().join("restored.log"))
            .await;
    let api = Api::new(Client::connect(&server.address, None).await.unwrap());
    assert_eq!(everything(&api).await, original);

    let chat = api.in_profile("work").session("s");
    refused(
        call!(chat, submit, SubmitRequest { text: "other", request_id: "r" }),
        Reason::RequestIdReused,
    );
    chat.say("more").await;
    chat.api.import("new", &["q", "a"]).await;
    // The fork's copy of the evidence keeps the memory, and only until that is undone too.
    chat.undo(9).await;
    assert_eq!(chat.api.memory_texts().await, ["Is vegetarian."]);
    let request = request!(ListSessionsRequest { profile: "work" });
    let sessions =
        api.client.sessions().list_sessions(request).await.unwrap().into_inner().sessions;
    let fork = sessions.iter().find(|session| session.origin_session_id == "s").unwrap();
    chat.api.session(&fork.session_id).undo(9).await;
    assert_eq!((chat.api.memories().await.len(), api.memories().await.len()), (0, 1));
    run(stack, &["check"]).await;
}

#[tokio::test]
async fn a_backup_of_a_running_server_restores_with_every_id() {
    let stack = start().await;
    furnish(&stack, &stack.api().await).await;
    let backup = stack.root().join("backup").display().to_string();
    run(&stack, &["backup", &backup]).await;
    assert!(fail(&stack, &["backup", &backup]).await.contains("holds a store already"));
    assert_eq!(
        run(&stack, &["check", &backup]).await,
        "Checked 2 profiles, 4 sessions and 20 messages\n"
    );
    assert_restored(&setup().prepare().await, &backup, &everything(&stack.api().await).await).await;
}

/// On PostgreSQL, this is the move from SQLite.
#[tokio::test]
async fn a_sqlite_data_directory_moves_into_another_store_once_its_server_has_stopped() {
    let (source, target) = (setup().set("database_url", "").start().await, setup().prepare().await);
    furnish(&source, &source.api().await).await;
    let (directory, original) =
        (source.data_dir().display().to_string(), everything(&source.api().await).await);
    assert!(fail(&target, &["restore", &directory]).await.contains("stop it first"));
    run(&source, &["stop"]).await;
    assert_restored(&target, &directory, &original).await;
}

#[tokio::test]
async fn a_backup_that_is_incomplete_or_newer_restores_nothing() {
    let (source, target) = (start().await, setup().prepare().await);
    furnish(&source, &source.api().await).await;
    let backup = source.root().join("backup");
    let (name, file) = (backup.to_str().unwrap(), backup.join("profiles/work.db"));
    run(&source, &["backup", name]).await;
    let whole = std::fs::read(&file).unwrap();

    std::fs::write(&file, &whole[..whole.len() / 2]).unwrap();
    assert!(fail(&target, &["restore", name]).await.contains("nothing was restored"));
    std::fs::remove_file(&file).unwrap();
    assert!(fail(&target, &["restore", name]).await.contains("work.db"));
    assert!(fail(&target, &["restore", "nowhere"]).await.contains("control.db"));
    std::fs::write(&file, &whole).unwrap();
    afterword_harness::Database::Sqlite
        .execute(&file, "UPDATE _sqlx_migrations SET version = 99 WHERE version = 1")
        .await;
    assert!(fail(&target, &["restore", name]).await.contains("upgrade"));

    std::fs::write(&file, &whole).unwrap();
    assert!(run(&target, &["restore", name]).await.contains("20 messages"));
}

#[tokio::test]
async fn fifty_sessions_write_during_a_review_a_search_and_a_backup_without_an_error() {
    let stack = setup().set("log", "info").start().await;
    let api = stack.api().await;
    let chats = join_all((0..50).map(async |number| api.create(&format!("s{number}")).await)).await;
    join_all(chats.iter().map(|chat| chat.say("before"))).await;
    let (reviewed, is_done) =
        (api.import("reviewed", &["I am vegetarian.", "Noted."]).await, AtomicBool::new(false));
    let (run_id, gate) = stalled_review(&stack, &reviewed, "").await;

    let writers = join_all(chats.iter().map(async |chat| {
        while !is_done.load(Ordering::Relaxed) {
            chat.say("during").await;
        }
    }));
    let meanwhile = async {
        let (found, _) =
            tokio::join!(reviewed.search("vegetarian"), run(&stack, &["backup", "backup"]));
        assert_eq!(found.len(), 1);
        run(&stack, &["check"]).await;
        gate.open();
        reviewed.finish(&run_id).await;
        is_done.store(true, Ordering::Relaxed);
    };
    tokio::join!(writers, meanwhile);
    let report: serde_json::Value =
        serde_json::from_str(&run(&stack, &["check", "backup", "--json"]).await).unwrap();
    assert!(report["sessions"] == 51 && report["messages"].as_u64() >= Some(102), "{report}");
    assert!(!stack.logs().contains("ERROR"), "{}", stack.logs());
}

#[tokio::test]
async fn a_delete_does_not_wait_for_a_backup_and_its_text_is_purged_after_it() {
    use sqlx::{Connection, Executor};
    let stack = setup().set("database_url", "").start().await;
    let chat = stack.api().await.import("s", &["a needle to erase", "a"]).await;
    let file = format!("sqlite:{}", stack.data_dir().join("profiles/default.db").display());
    let mut reader = sqlx::SqliteConnection::connect(&file).await.unwrap();
    reader.execute("BEGIN; SELECT COUNT(*) FROM messages").await.unwrap();

    let began = std::time::Instant::now();
    call!(chat, delete_session, DeleteSessionRequest {}).unwrap();
    assert!(began.elapsed().as_secs() < 4);
    reader.close().await.unwrap();
    let is_in = |name| {
        std::fs::read(stack.data_dir().join(name))
            .unwrap()
            .windows(6)
            .any(|bytes| bytes == b"needle")
    };
    eventually("the purge", async || {
        (!is_in("profiles/default.db-wal") && !is_in("profiles/default.db")).then_some(())
    })
    .await;
}

#[tokio::test]
async fn files_that_the_running_server_does_not_use_are_not_taken_for_its_store() {
    let mut stack = setup().three_processes().start().await;
    stack.store().kill().await;
    let (succeeded, _, said) =
        output(stack.command(&["backup", "backup"]).env_remove("AFTERWORD_DATABASE_URL")).await;
    assert!(!succeeded && said.contains("keeps its data elsewhere"), "{said}");
}
