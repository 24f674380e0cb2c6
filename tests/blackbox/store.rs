//! The store's conformance suite: its own API, on whichever engine the run is on.

use afterword_harness::{Process, SECRET, Setup, Stack, refused, request};
use afterword_kit::{
    Reason, Secret,
    transport::{Dialer, Link},
};
use afterword_proto::{
    internal::v1::{
        review_worker_service_client::ReviewWorkerServiceClient,
        transcript_store_service_client::TranscriptStoreServiceClient, *,
    },
    v1::{Part, RunState, Visibility},
};
use tonic::Status;

use crate::prelude::{eventually, output, setup};

type Client = TranscriptStoreServiceClient<Link>;

fn connect(address: &str, secret: &str) -> Link {
    Dialer::new(Secret::try_from(secret.to_owned()).unwrap(), None).dial(address).unwrap()
}

struct Store {
    process: Process,
    stack: Stack,
}

impl Store {
    async fn start(setup: Setup) -> Self {
        let stack = setup.set("cluster_secret", SECRET).prepare().await;
        let store = Self { process: Self::spawn(&stack).await, stack };
        store.lease("a", "a1", 60_000, true).await.unwrap();
        store
    }

    async fn spawn(stack: &Stack) -> Process {
        Process::spawn(
            stack.command(&["serve", "--role", "transcript,worker"]),
            stack.root().join("log"),
        )
        .await
    }

    fn client(&self) -> Client {
        Client::new(connect(&self.process.address, SECRET))
    }

    async fn lease(
        &self,
        name: &str,
        id: &str,
        ttl_ms: u32,
        supersede: bool,
    ) -> Result<(), Status> {
        let lease = request!(RenewLeaseRequest {
            node_name: name,
            node_id: id,
            ttl_ms: ttl_ms,
            supersede: supersede
        });
        self.client().renew_lease(lease).await.map(drop)
    }

    async fn claim(&self, id: &str, node_id: &str) -> Result<Head, Status> {
        let claim =
            request!(ClaimSessionRequest { profile: "default", session_id: id, node_id: node_id });
        Ok(self.client().claim_session(claim).await?.into_inner().session.unwrap().head.unwrap())
    }

    /// A new session that node `a1` owns.
    async fn session(&self, id: &str) -> Head {
        let session =
            request!(SessionRecord { session_id: id, head: request!(Head { instance_id: id }) });
        self.commit(request!(CommitRequest { profile: "default", session: session }))
            .await
            .unwrap();
        self.claim(id, "a1").await.unwrap()
    }

    async fn commit(&self, commit: CommitRequest) -> Result<Head, Status> {
        let head = commit.session.clone().unwrap().head.unwrap();
        Box::pin(self.client().commit(commit)).await.map(|_| head)
    }

    async fn texts(&self, id: &str) -> Vec<String> {
        let list =
            request!(ListMessagesRequest { profile: "default", session_id: id, limit: 1000u32 });
        let messages = self.client().list_messages(list).await.unwrap().into_inner().messages;
        messages.iter().map(|message| Part::joined_text(&message.parts)).collect()
    }

    async fn record(&self, id: &str) -> SessionRecord {
        let get = request!(GetSessionRequest { profile: "default", session_id: id });
        self.client().get_session(get).await.unwrap().into_inner().session.unwrap()
    }
}

/// Adds one message and its event. A session's instance id is its id here.
fn append(base: &Head, text: &str) -> CommitRequest {
    let (commit_count, revision, event_seq) =
        (base.commit_count + 1, base.revision + 1, base.event_seq + 1);
    let head = Head { commit_count, revision, event_seq, ..base.clone() };
    request!(CommitRequest {
        profile: "default",
        base: base.clone(),
        session: request!(SessionRecord {
            session_id: &base.instance_id,
            head: head,
            has_open_runs: true
        }),
        messages: [request!(MessageRecord {
            position: revision,
            parts: [Part::text(text)],
            visibility: Visibility::Normal
        })],
        events: [request!(EventRecord {
            seq: event_seq,
            kind: event_record::Kind::MessageAdded(revision)
        })],
    })
}

fn receipt(id: &str) -> Option<Receipt> {
    Some(request!(Receipt { request_id: id, fingerprint: [0, 1], response: [2, 0] }))
}

/// A change to one item, which was read at a revision.
fn knowledge(revision: u64, id: &str) -> Option<KnowledgeChange> {
    let edit =
        request!(EditRecord { edit_id: id, changeset_id: id, item: Item::memory_named("m") });
    let changeset = request!(ChangesetRecord { changeset_id: id });
    Some(request!(KnowledgeChange {
        guards: [("memory/m".to_owned(), revision)],
        changeset: changeset,
        edits: [edit]
    }))
}

#[tokio::test]
async fn a_commit_sent_twice_lands_once_and_a_stale_one_not_at_all() {
    let store = Store::start(setup()).await;
    let first = CommitRequest { receipt: receipt("r"), ..append(&store.session("s").await, "one") };
    let (head, again) = tokio::join!(store.commit(first.clone()), store.commit(first.clone()));
    again.unwrap();
    let head = head.unwrap();
    refused(
        store.commit(append(&Head { revision: 0, ..head.clone() }, "stale")).await,
        Reason::RevisionConflict,
    );
    store.commit(append(&head, "two")).await.unwrap();
    refused(store.commit(first).await, Reason::RevisionConflict);
    assert_eq!(store.texts("s").await, ["one", "two"]);
}

#[tokio::test]
async fn a_write_from_an_earlier_epoch_or_after_a_release_is_refused() {
    let store = Store::start(setup()).await;
    let old = store.session("s").await;
    let new = store.claim("s", "a1").await.unwrap();
    refused(store.commit(append(&old, "fenced")).await, Reason::OwnerMoved);

    let release = async |head: &Head| {
        let release = request!(ReleaseSessionRequest {
            profile: "default",
            session_id: "s",
            head: head.clone()
        });
        store.client().release_session(release).await.unwrap();
    };
    release(&old).await;
    let head = store.commit(append(&new, "kept")).await.unwrap();
    release(&head).await;
    refused(store.commit(append(&head, "late")).await, Reason::OwnerMoved);
    assert_eq!(store.texts("s").await, ["kept"]);
}

#[tokio::test]
async fn a_session_is_taken_over_only_when_its_owners_lease_has_expired_or_been_superseded() {
    let store = Store::start(setup()).await;
    store.commit(append(&store.session("s").await, "open")).await.unwrap();
    let orphans = async || {
        let list = request!(ListOpenSessionsRequest { node_id: "b1" });
        store.client().list_open_sessions(list).await.unwrap().into_inner().sessions.len()
    };
    store.lease("b", "b1", 60_000, true).await.unwrap();
    let claim =
        request!(ClaimSessionRequest { profile: "default", session_id: "s", node_id: "b1" });
    let held = store.client().claim_session(claim).await.unwrap().into_inner();
    assert_eq!((held.owner.unwrap().node_name, held.session), ("a".into(), None));
    assert_eq!((orphans().await, store.record("s").await.owner_alive), (0, true));

    store.lease("a", "a1", 1, false).await.unwrap();
    eventually("the lease to expire", async || {
        (!store.record("s").await.owner_alive).then_some(())
    })
    .await;
    assert_eq!(orphans().await, 1);
    refused(store.claim("s", "a1").await, Reason::OwnerMoved);
    store.claim("s", "b1").await.unwrap();
    let late = request!(RenewLeaseRequest { node_name: "a", node_id: "a1", ttl_ms: 60_000_u32 });
    assert!(store.client().renew_lease(late).await.unwrap().into_inner().lost);

    store.lease("b", "b2", 60_000, true).await.unwrap();
    refused(store.lease("b", "b1", 60_000, false).await, Reason::OwnerMoved);
    store.claim("s", "b2").await.unwrap();
}

#[tokio::test]
async fn a_commit_with_one_refused_part_leaves_nothing_of_the_others() {
    let store = Store::start(setup()).await;
    let ended = request!(RunRecord { run_id: "r", number: 1u64, state: RunState::Completed });
    let (receipt_1, runs) = (receipt("1"), vec![ended]);
    let first = append(&store.session("s").await, "one");
    let first = CommitRequest {
        receipt: receipt_1.clone(),
        runs: runs.clone(),
        knowledge: knowledge(0, "a"),
        ..first
    };
    let head = store.commit(first).await.unwrap();

    let next = CommitRequest {
        receipt: receipt("2"),
        knowledge: knowledge(1, "b"),
        ..append(&head, "two")
    };
    let faults = [
        (CommitRequest { receipt: receipt_1, ..next.clone() }, Reason::RequestIdReused),
        (CommitRequest { runs, ..next.clone() }, Reason::RevisionConflict),
        (CommitRequest { knowledge: knowledge(0, "b"), ..next.clone() }, Reason::KnowledgeConflict),
        (CommitRequest { knowledge: knowledge(2, "b"), ..next.clone() }, Reason::KnowledgeConflict),
    ];
    for (commit, reason) in faults {
        refused(store.commit(commit).await, reason);
        assert_eq!(
            (store.record("s").await.head, store.texts("s").await.len()),
            (Some(head.clone()), 1)
        );
    }
    store.commit(next).await.unwrap();
    let find = request!(FindReceiptRequest { profile: "default", request_id: "2" });
    assert_eq!(store.client().find_receipt(find).await.unwrap().into_inner().receipt, receipt("2"));
}

#[tokio::test]
async fn writes_that_share_a_group_with_refused_ones_all_survive_a_kill() {
    let mut store = Store::start(setup()).await;
    let writers = (0..16).map(async |writer| {
        let mut head = store.session(&writer.to_string()).await;
        for number in 0..10 {
            let doomed = CommitRequest { knowledge: knowledge(9, "x"), ..append(&head, "refused") };
            refused(store.commit(doomed).await, Reason::KnowledgeConflict);
            head = store.commit(append(&head, &number.to_string())).await.unwrap();
        }
    });
    futures::future::join_all(writers).await;
    store.process.kill().await;

    store.process = Store::spawn(&store.stack).await;
    for writer in 0..16 {
        assert_eq!(store.texts(&writer.to_string()).await.concat(), "0123456789");
    }
}

#[tokio::test]
async fn a_read_that_names_a_revision_fails_on_any_other() {
    let store = Store::start(setup()).await;
    let old = store.session("s").await;
    let new = store.commit(append(&old, "one")).await.unwrap();
    let read = async |at: Head| {
        store
            .client()
            .list_messages(request!(ListMessagesRequest {
                profile: "default",
                session_id: "s",
                at: at
            }))
            .await
    };
    refused(read(old).await, Reason::RevisionConflict);
    refused(
        read(Head { instance_id: "erased".into(), ..new.clone() }).await,
        Reason::RevisionConflict,
    );
    read(new).await.unwrap();
}

#[tokio::test]
async fn the_store_never_takes_an_empty_profile_for_default() {
    let store = Store::start(setup()).await;
    refused(
        store.client().list_sessions(ListSessionsRequest::default()).await,
        Reason::InvalidField,
    );
}

#[tokio::test]
async fn the_inner_ports_need_the_secret_and_a_workers_credential_only_reads() {
    let store = Store::start(setup()).await;
    let head = store.session("s").await;
    let address = &store.process.address;
    let read = request!(ListMessagesRequest { profile: "default", session_id: "s" });
    refused(
        Client::new(connect(address, "wrong")).list_messages(read.clone()).await,
        Reason::TokenInvalid,
    );
    let mut stranger = ReviewWorkerServiceClient::new(connect(address, "wrong"));
    refused(
        stranger.list_models(ListModelsRequest { profile: "default".into() }).await,
        Reason::TokenInvalid,
    );

    let (_, credential, _) = output(&mut store.stack.command(&["token", "worker"])).await;
    let mut worker = Client::new(connect(address, &credential));
    worker.list_messages(read).await.unwrap();
    refused(worker.commit(append(&head, "forged")).await, Reason::TokenScope);
    refused(worker.claim_session(ClaimSessionRequest::default()).await, Reason::TokenScope);
}
