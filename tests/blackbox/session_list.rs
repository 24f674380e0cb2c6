//! What a sidebar needs, and deleting.

use watch_sessions_response::Item;

use crate::prelude::*;

struct Sidebar(tonic::Streaming<WatchSessionsResponse>);

impl Sidebar {
    async fn open(chat: &Chat) -> (Self, Vec<Session>) {
        let request = request!(WatchSessionsRequest { profile: &chat.api.profile });
        let mut sidebar =
            Self(chat.api.client.sessions().watch_sessions(request).await.unwrap().into_inner());
        let Ok(Item::Snapshot(snapshot)) = sidebar.next().await else { panic!("no snapshot") };
        assert!(snapshot.first && snapshot.last);
        (sidebar, snapshot.sessions)
    }

    async fn next(&mut self) -> Result<Item, tonic::Status> {
        Ok(soon("a list item", self.0.message()).await?.unwrap().item.unwrap())
    }

    /// Waits until a session's row is the one that the server has now.
    async fn shows(&mut self, chat: &Chat) -> Session {
        let current = chat.get().await;
        loop {
            match self.next().await.unwrap() {
                Item::Changed(row) if row == current => return row,
                Item::Changed(row) => assert_ne!(row.session_id, "elsewhere"),
                other => panic!("{other:?}"),
            }
        }
    }
}

#[tokio::test]
async fn a_sidebar_learns_every_status_from_its_one_stream() {
    let stack = start().await;
    let chat = conversation(&stack, 1).await;
    let (mut sidebar, rows) = Sidebar::open(&chat).await;
    assert_eq!(rows, [chat.get().await]);
    let work = chat.api.create_profile("work").await.create("elsewhere").await;

    let (run_id, gate) = stalled_turn(&stack, &chat, &"long ".repeat(1000)).await;
    let row = sidebar.shows(&chat).await;
    assert_eq!((row.status(), row.preview.chars().count()), (SessionStatus::Running, 200));
    gate.open();
    chat.finish(&run_id).await;
    assert_eq!(sidebar.shows(&chat).await.status(), SessionStatus::Idle);
    chat.undo(1).await;
    assert_eq!(sidebar.shows(&chat).await.preview, "a1");
    sidebar.shows(&stack.chat("new").await).await;
    let fork = chat.api.session(&chat.exec("/branch").await.unwrap().session_id);
    sidebar.shows(&fork).await;

    call!(fork, delete_session, DeleteSessionRequest {}).unwrap();
    while sidebar.next().await.unwrap() != Item::RemovedSessionId(fork.id.clone()) {}
    let (mut sidebar, _) = Sidebar::open(&work).await;
    work.api
        .client
        .profiles()
        .delete_profile(request!(DeleteProfileRequest { profile: "work" }))
        .await
        .unwrap();
    refused(sidebar.next().await, Reason::ProfileNotFound);
}

#[tokio::test]
async fn pinning_archiving_and_renaming_filter_the_list_and_do_not_reorder_it() {
    let stack = start().await;
    let (a, b, _) = (stack.chat("a").await, stack.chat("b").await, stack.chat("c").await);
    call!(a, update_session, UpdateSessionRequest { pinned: true }).unwrap();
    call!(b, update_session, UpdateSessionRequest { archived: true }).unwrap();
    let renamed = call!(a, update_session, UpdateSessionRequest { title: "A".to_owned() })
        .unwrap()
        .session
        .unwrap();
    assert!(renamed.pinned && renamed.title == "A");

    let list = async |include_archived: bool, pinned_only: bool| -> String {
        let request = request!(ListSessionsRequest {
            include_archived: include_archived,
            pinned_only: pinned_only
        });
        let sessions =
            a.api.client.sessions().list_sessions(request).await.unwrap().into_inner().sessions;
        sessions.into_iter().map(|session| session.session_id).collect()
    };
    assert_eq!(
        [list(false, false).await, list(true, false).await, list(true, true).await],
        ["ca", "cba", "a"]
    );
}

#[tokio::test]
async fn a_source_key_names_one_session_in_each_profile_until_that_is_deleted() {
    let stack = start().await;
    let api = stack.api().await;
    api.create_profile("work").await;
    let resolve = async |profile: &str, id: &str| {
        let request = request!(ResolveSessionRequest {
            profile: profile,
            source_key: "telegram:dm:1",
            request_id: id
        });
        api.client.sessions().resolve_session(request).await.unwrap().into_inner().session.unwrap()
    };
    let racing = futures::future::join_all(["", "", "1", "2", "2"].map(|id| resolve("", id))).await;
    let first = &racing[0];
    assert!(
        racing.iter().all(|session| session.session_id == first.session_id)
            && first.source == "telegram"
    );
    assert_ne!(resolve("work", "").await.session_id, first.session_id);

    call!(api.session(&first.session_id), delete_session, DeleteSessionRequest {}).unwrap();
    assert_ne!(resolve("", "").await.session_id, first.session_id);
}

#[tokio::test]
async fn a_deleted_session_leaves_no_byte_behind_and_its_id_starts_afresh() {
    const WORD: &str = "zyxwvutsrq";
    let stack = start().await;
    let kept = stack.api().await.import("kept", &["another conversation"]).await;
    let chat = kept.api.session("s");
    call!(chat, create_session, CreateSessionRequest { title: WORD, request_id: "c" }).unwrap();
    for _ in 0..3 {
        chat.say(&format!("I like kites and {WORD}")).await;
    }
    chat.finish(&chat.start_compaction(WORD).await).await;
    call!(chat, undo, UndoRequest { request_id: "u" }).unwrap();
    stack.model.script([
        Reply::remember("Likes kites.", &format!("kites and {WORD}")),
        Reply::text("Done."),
    ]);
    chat.refine("").await;
    assert_eq!(chat.search(WORD).await.len(), 4);
    let (review, gate) = stalled_review(&stack, &chat, WORD).await;
    let mut watcher = chat.watch(None).await;
    assert!(stack.stores(WORD).await);

    let delete =
        async || call!(chat, delete_session, DeleteSessionRequest { request_id: "d" }).unwrap();
    delete().await;
    gate.abandoned().await;
    assert_eq!(watcher.until_ended(&review).await.state(), RunState::Cancelled);
    refused(watcher.try_next().await, Reason::SessionNotFound);
    assert!(!stack.stores(&WORD[2..]).await);
    let memory = &chat.api.memories().await[0];
    assert_eq!((&*memory.content, memory.evidence.len()), ("Likes kites.", 0));

    let repeat = call!(chat, create_session, CreateSessionRequest { title: WORD, request_id: "c" });
    refused(repeat, Reason::SessionNotFound);
    stack.chat("s").await.say("anew").await;
    delete().await;
    assert_eq!(stack.model.last_request().texts(), ["anew"]);
    assert_eq!([chat.search("anew").await.len(), kept.search("another").await.len()], [2, 1]);
}
