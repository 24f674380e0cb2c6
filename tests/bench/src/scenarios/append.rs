//! The store alone, driven as a session node drives it: each commit is one message and its event.

use std::time::{SystemTime, UNIX_EPOCH};

use afterword_proto::{
    internal::v1::{transcript_store_service_client::TranscriptStoreServiceClient, *},
    v1::{Part, Role, Visibility},
};
use anyhow::{Context, Result, ensure};
use futures::future::try_join_all;

use crate::{
    frontend::{Link, for_each, new_id},
    lab::Lab,
    meter::{median_figure, rate},
    rows::Figure,
};

const WRITERS: usize = 8;
const PROFILE: &str = "default";
const NODE: &str = "bench";

type Store = TranscriptStoreServiceClient<Link>;

/// Each writer has a session, and waits for one acknowledgement before it sends the next message.
pub(super) async fn eight_writers(lab: &Lab) -> Result<Figure> {
    let each = lab.size(250, 5);
    let server = lab.site(&lab.model).await?.start_store().await?;
    let mut store = Store::new(server.connect_as_service().await?);
    let lease = RenewLeaseRequest {
        node_name: NODE.into(),
        node_id: NODE.into(),
        ttl_ms: 600_000,
        supersede: true,
        ..Default::default()
    };
    store.renew_lease(lease).await?;

    let mut figures = Vec::new();
    for round in 0..lab.size(7, 1) {
        let mut writers =
            for_each(WRITERS, async |_| Box::pin(Writer::claim(store.clone())).await).await?;
        let text = |number| lab.corpus.span((round * WRITERS + number) * each, each);
        let writing = writers.iter_mut().enumerate();
        let all = try_join_all(writing.map(|(number, writer)| writer.append_each(text(number))));
        figures.push(rate("append", &server.processes(), WRITERS * each, all).await?);
        for (number, writer) in writers.iter_mut().enumerate() {
            ensure!(writer.read().await?.into_iter().eq(text(number)), "an append was lost");
        }
    }
    median_figure(figures)
}

struct Writer {
    store: Store,
    session_id: String,
    head: Head,
}

impl Writer {
    async fn claim(mut store: Store) -> Result<Self> {
        let session_id = new_id();
        let session = Some(SessionRecord {
            session_id: session_id.clone(),
            head: Some(Head { instance_id: new_id(), ..Default::default() }),
            ..Default::default()
        });
        store
            .commit(CommitRequest { profile: PROFILE.into(), session, ..Default::default() })
            .await?;
        let mut claim = ClaimSessionRequest::default();
        (claim.profile, claim.node_id) = (PROFILE.into(), NODE.into());
        claim.session_id.clone_from(&session_id);
        let claimed = store.claim_session(claim).await?.into_inner().session;
        let head = claimed.and_then(|session| session.head).context("the claim was refused")?;
        Ok(Self { store, session_id, head })
    }

    async fn append_each(&mut self, texts: impl Iterator<Item = &str>) -> Result<()> {
        for (role, text) in [Role::User, Role::Assistant].into_iter().cycle().zip(texts) {
            self.append(role, text).await?;
        }
        Ok(())
    }

    async fn append(&mut self, role: Role, text: &str) -> Result<()> {
        let now = SystemTime::now().duration_since(UNIX_EPOCH)?.as_micros().try_into()?;
        let base = self.head.clone();
        self.head.commit_count += 1;
        self.head.revision += 1;
        self.head.event_seq += 1;
        let position = self.head.revision;
        let commit = CommitRequest {
            profile: PROFILE.into(),
            base: Some(base),
            session: Some(SessionRecord {
                session_id: self.session_id.clone(),
                head: Some(self.head.clone()),
                updated_at: now,
                last_position: position,
                ..Default::default()
            }),
            messages: vec![MessageRecord {
                position,
                message_id: new_id(),
                role: role.into(),
                parts: vec![Part::text(text)],
                visibility: Visibility::Normal.into(),
                created_at: now,
                ..Default::default()
            }],
            events: vec![EventRecord {
                seq: self.head.event_seq,
                created_at: now,
                kind: Some(event_record::Kind::MessageAdded(position)),
            }],
            ..Default::default()
        };
        Ok(self.store.commit(commit).await.map(drop)?)
    }

    async fn read(&mut self) -> Result<Vec<String>> {
        let request = ListMessagesRequest {
            profile: PROFILE.into(),
            session_id: self.session_id.clone(),
            limit: 1_000,
            ..Default::default()
        };
        let messages = self.store.list_messages(request).await?.into_inner().messages;
        Ok(messages.iter().map(|message| Part::joined_text(&message.parts)).collect())
    }
}
