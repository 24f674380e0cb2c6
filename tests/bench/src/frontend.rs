//! The public API as a frontend uses it: mutations carry request ids, and turns are followed on an open Watch.

use std::time::Instant;

use afterword_proto::v1::{
    event::Kind, session_service_client::SessionServiceClient, watch_response::Item, *,
};
use anyhow::{Context, Result, ensure};
use futures::{StreamExt, TryStreamExt, stream};
use tonic::{
    Request, Status, Streaming,
    metadata::AsciiMetadataValue,
    service::{Interceptor, interceptor::InterceptedService},
    transport::Channel,
};
use uuid::Uuid;

use crate::corpus::MESSAGE_BYTES;

pub(crate) type Link = InterceptedService<Channel, Bearer>;

#[derive(Clone)]
pub(crate) struct Bearer(pub(crate) AsciiMetadataValue);

impl Interceptor for Bearer {
    fn call(&mut self, mut request: Request<()>) -> Result<Request<()>, Status> {
        request.metadata_mut().insert("authorization", self.0.clone());
        Ok(request)
    }
}

/// One connection. Clones share it.
#[derive(Clone)]
pub(crate) struct Frontend(Link);

impl Frontend {
    pub(crate) fn new(link: Link) -> Self {
        Self(link)
    }

    pub(crate) fn rpc(&self) -> SessionServiceClient<Link> {
        SessionServiceClient::new(self.link())
    }

    pub(crate) fn link(&self) -> Link {
        self.0.clone()
    }

    /// A new, empty session.
    pub(crate) async fn create(&self) -> Result<Chat> {
        let request = CreateSessionRequest { request_id: new_id(), ..Default::default() };
        let session = self.rpc().create_session(request).await?.into_inner().session;
        self.open(&session.context("no session")?.session_id).await
    }

    /// Stores a new session in which the user and the assistant say these in turn, and returns its id.
    pub(crate) async fn import(&self, texts: impl Iterator<Item = &str>) -> Result<String> {
        let roles = [Role::User, Role::Assistant].into_iter().cycle();
        let message = |(role, text): (Role, &str)| Message {
            role: role.into(),
            text: text.into(),
            ..Default::default()
        };
        let messages: Vec<_> = roles.zip(texts).map(message).collect();
        let pieces: Vec<_> = messages
            .chunks(1_000)
            .map(|piece| ImportSessionRequest { messages: piece.to_vec(), ..Default::default() })
            .collect();
        let response = self.rpc().import_session(stream::iter(pieces)).await?.into_inner();
        ensure!(response.imported_count as usize == messages.len(), "an import lost messages");
        Ok(response.session.context("no session")?.session_id)
    }

    /// Returns once the Watch has caught up.
    pub(crate) async fn open(&self, session_id: &str) -> Result<Chat> {
        let request = WatchRequest { session_id: session_id.into(), ..Default::default() };
        let watch = self.rpc().watch(request).await?.into_inner();
        let mut chat = Chat { frontend: self.clone(), id: session_id.into(), watch };
        while !matches!(chat.next().await?, Item::CaughtUp(_)) {}
        Ok(chat)
    }

    pub(crate) async fn session(&self, session_id: &str) -> Result<Session> {
        let request = GetSessionRequest { session_id: session_id.into(), ..Default::default() };
        self.rpc().get_session(request).await?.into_inner().session.context("no session")
    }

    /// The most recently active sessions, of which there must be this many.
    pub(crate) async fn list(&self, count: usize) -> Result<Vec<Session>> {
        let request = ListSessionsRequest { page_size: count.try_into()?, ..Default::default() };
        let sessions = self.rpc().list_sessions(request).await?.into_inner().sessions;
        ensure!(sessions.len() == count, "{} sessions were listed, not {count}", sessions.len());
        Ok(sessions)
    }

    /// The newest messages, of which there must be this many.
    pub(crate) async fn newest(&self, id: &str, count: usize) -> Result<ListMessagesResponse> {
        let request = ListMessagesRequest {
            session_id: id.into(),
            page_size: count.try_into()?,
            newest_first: true,
            ..Default::default()
        };
        let page = self.rpc().list_messages(request).await?.into_inner();
        ensure!(page.messages.len() == count, "a page has {}, not {count}", page.messages.len());
        Ok(page)
    }

    /// The first 20 hits.
    pub(crate) async fn search(&self, word: &str) -> Result<Vec<SearchHit>> {
        let request = SearchRequest { query: word.into(), page_size: 20, ..Default::default() };
        Ok(self.rpc().search(request).await?.into_inner().hits)
    }

    /// A whole review.
    pub(crate) async fn refine(&self, session_id: &str) -> Result<()> {
        let request = RefineRequest {
            session_id: session_id.into(),
            request_id: new_id(),
            ..Default::default()
        };
        self.finish("", self.rpc().refine(request).await?.into_inner().run_id).await
    }

    /// Waits for a run, which must complete.
    pub(crate) async fn finish(&self, profile: &str, run_id: String) -> Result<()> {
        let request = WaitRunRequest { profile: profile.into(), run_id, ..Default::default() };
        let run = self.rpc().wait_run(request).await?.into_inner().run.context("no run")?;
        ensure!(run.state() == RunState::Completed, "a run ended with {:?}", run.error);
        Ok(())
    }

    /// Waits until everything stored is in the index, which a search does first.
    pub(crate) async fn await_index(&self) -> Result<()> {
        self.search("anything").await.map(drop)
    }
}

/// A session with its Watch.
pub(crate) struct Chat {
    frontend: Frontend,
    pub(crate) id: String,
    watch: Streaming<WatchResponse>,
}

impl Chat {
    /// A whole turn with the instant model. Returns when its first delta came.
    pub(crate) async fn turn(&mut self, prompt: &str) -> Result<Instant> {
        let submit = self.submit(prompt);
        let (_, first_delta) = tokio::try_join!(submit, self.reply())?;
        Ok(first_delta)
    }

    /// Borrows nothing, so that the Watch can be read while it is under way.
    pub(crate) fn submit(&self, prompt: &str) -> impl Future<Output = Result<()>> + use<> {
        let mut rpc = self.frontend.rpc();
        let request = SubmitRequest {
            session_id: self.id.clone(),
            request_id: new_id(),
            text: prompt.into(),
            ..Default::default()
        };
        async move { Ok(rpc.submit(request).await.map(drop)?) }
    }

    /// Follows a reply of the instant model to its end. Returns when its first delta came.
    pub(crate) async fn reply(&mut self) -> Result<Instant> {
        let mut first_delta = None;
        let note = |_: &str| {
            first_delta.get_or_insert_with(Instant::now);
        };
        self.follow(MESSAGE_BYTES, note).await?;
        first_delta.context("the reply did not stream")
    }

    /// Shows each delta of a turn, which must complete with the text that streamed, of this length.
    pub(crate) async fn follow(&mut self, bytes: usize, mut show: impl FnMut(&str)) -> Result<()> {
        let mut draft = String::with_capacity(bytes);
        loop {
            match self.next().await? {
                Item::TextDelta(delta) => {
                    show(&delta.text);
                    draft.push_str(&delta.text);
                }
                Item::Snapshot(snapshot) => draft = snapshot.partial_reply.unwrap_or_default().text,
                Item::Event(Event { kind: Some(Kind::RunEnded(run)), .. }) => {
                    ensure!(run.state() == RunState::Completed, "a turn ended as {run:?}");
                    ensure!(run.text.len() == bytes, "a reply has {} bytes", run.text.len());
                    ensure!(run.text == draft, "{:?} streamed as {draft:?}", run.text);
                    return Ok(());
                }
                _ => {}
            }
        }
    }

    /// Hides the last turn.
    pub(crate) async fn undo(&self) -> Result<()> {
        let request =
            UndoRequest { session_id: self.id.clone(), request_id: new_id(), ..Default::default() };
        let undone = self.frontend.rpc().undo(request).await?.into_inner();
        let is_whole = undone.rewound_count == 2 && undone.prefill.len() == MESSAGE_BYTES;
        ensure!(is_whole, "an undo gave {undone:?}");
        Ok(())
    }

    /// Takes back an undo, and reads the Watch past both.
    pub(crate) async fn redo(&mut self) -> Result<()> {
        let request =
            RedoRequest { session_id: self.id.clone(), request_id: new_id(), ..Default::default() };
        let redone = self.frontend.rpc().redo(request).await?.into_inner();
        ensure!(redone.restored_count == 2, "a redo gave {redone:?}");
        loop {
            if let Item::Event(Event { kind: Some(Kind::HistoryChanged(change)), .. }) =
                self.next().await?
                && change.revision == redone.revision
            {
                return Ok(());
            }
        }
    }

    async fn next(&mut self) -> Result<Item> {
        self.watch.message().await?.and_then(|response| response.item).context("a Watch ended")
    }
}

pub(crate) fn new_id() -> String {
    Uuid::now_v7().to_string()
}

/// Does `work` for each number below `count`, 32 at a time, and gives the results in any order.
pub(crate) async fn for_each<T>(
    count: usize,
    work: impl AsyncFn(usize) -> Result<T>,
) -> Result<Vec<T>> {
    stream::iter(0..count).map(|number| work(number)).buffer_unordered(32).try_collect().await
}
