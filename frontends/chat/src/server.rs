//! The server as the app sees it: calls that never block it, whose answers come back as news.

use afterword_client::{Call, Client, Error, Watched, v1::*};
use futures::{FutureExt, Stream, StreamExt, future::BoxFuture};
use tokio::sync::mpsc;
use tokio_util::task::AbortOnDropHandle;

use crate::{
    news::{News, SessionNews},
    outbox::Letter,
};

/// Of the sessions that begin here.
const SOURCE: &str = "chat";
const PAGE: i32 = 200;
const RECALLED_SESSIONS: i32 = 5;
const MAILBOX: usize = 256;

/// Dropping it ends the call or the watch.
pub(super) type Task = AbortOnDropHandle<()>;

pub(super) struct Server {
    client: Client,
    pub(super) profile: String,
    project: String,
    /// Of the sessions that begin here.
    pub(super) workspace: String,
    news: mpsc::Sender<News>,
    errands: mpsc::UnboundedSender<BoxFuture<'static, News>>,
}

impl Server {
    pub(super) fn new(
        client: Client,
        profile: String,
        project: String,
        workspace: String,
    ) -> (Self, mpsc::Receiver<News>) {
        let ((news, heard), (errands, mut waiting)) =
            (mpsc::channel(MAILBOX), mpsc::unbounded_channel::<BoxFuture<'static, News>>());
        let teller = news.clone();
        tokio::spawn(async move {
            while let Some(errand) = waiting.recv().await {
                let _ = teller.send(errand.await).await;
            }
        });
        (Self { client, profile, project, workspace, news, errands }, heard)
    }

    pub(super) fn profile(&self) -> String {
        self.profile.clone()
    }

    /// A read.
    pub(super) fn ask<C: Call + 'static>(
        &self,
        request: C,
        tell: impl FnOnce(Result<C::Response, Error>) -> News + Send + 'static,
    ) -> Task {
        let client = self.client.clone();
        self.await_news(async move { tell(client.call(request).await) })
    }

    pub(super) fn await_news(&self, work: impl Future<Output = News> + Send + 'static) -> Task {
        let news = self.news.clone();
        AbortOnDropHandle::new(tokio::spawn(async move {
            let piece = work.await;
            let _ = news.send(piece).await;
        }))
    }

    /// The prompts of the latest sessions that began in a chat. They are kept nowhere else, so they go with their sessions.
    pub(super) fn earlier_prompts(&self) -> Task {
        let (client, profile) = (self.client.clone(), self.profile());
        self.await_news(async move {
            let latest = ListSessionsRequest {
                profile: profile.clone(),
                source: SOURCE.into(),
                page_size: RECALLED_SESSIONS,
                ..Default::default()
            };
            let mut prompts = Vec::new();
            for Session { session_id, .. } in client.call(latest).await.unwrap_or_default().sessions
            {
                let newest = ListMessagesRequest {
                    profile: profile.clone(),
                    session_id,
                    page_size: PAGE,
                    newest_first: true,
                    ..Default::default()
                };
                let messages = client.call(newest).await.unwrap_or_default().messages.into_iter();
                prompts.extend(
                    messages
                        .filter(|said| said.role() == Role::User && !said.truncated)
                        .map(|said| said.text),
                );
            }
            prompts.reverse();
            News::Prompts(profile, prompts)
        })
    }

    pub(super) fn context(&self, visit: u64, session_id: &str) -> Task {
        let request = GetContextRequest { profile: self.profile(), session_id: session_id.into() };
        self.ask(request, move |context| {
            News::Session(visit, SessionNews::Context(context.unwrap_or_default()))
        })
    }

    /// If it fails, as for a read-only token, the session only stays unread.
    pub(super) fn mark_read(&self, session_id: &str) -> Task {
        let (client, profile, session_id) =
            (self.client.clone(), self.profile(), session_id.to_owned());
        let request =
            UpdateSessionRequest { profile, session_id, unread: Some(false), ..Default::default() };
        Task::new(tokio::spawn(async move { drop(client.call(request).await) }))
    }

    /// A mutation. They are made one by one, so that they arrive as they were typed even if they are repeated.
    pub(super) fn order<C: Call + 'static>(
        &self,
        request: C,
        tell: impl FnOnce(Result<C::Response, Error>) -> News + Send + 'static,
    ) {
        let client = self.client.clone();
        let _ = self.errands.send(async move { tell(client.call(request).await) }.boxed());
    }

    pub(super) fn create_session(&self, visit: u64, session_id: &str) {
        let request = CreateSessionRequest {
            profile: self.profile(),
            session_id: session_id.into(),
            source: SOURCE.into(),
            project: self.project.clone(),
            workspace: self.workspace.clone(),
            ..Default::default()
        };
        self.order(request, move |done| News::Session(visit, SessionNews::Created(done.map(drop))));
    }

    pub(super) fn prompt(&self, request_id: String, letter: Letter) {
        let (Letter { profile, session_id, text, editing, attachments }, sent) =
            (letter, request_id.clone());
        if let Some((message_id, revision)) = editing {
            let request = EditTurnRequest {
                profile,
                session_id,
                request_id,
                text,
                message_id,
                attachments,
                expected_revision: Some(revision),
                ..Default::default()
            };
            self.order(request, |done| {
                News::Sent(sent, done.map(|done| (done.about_files(), done.run_id)))
            });
        } else {
            let request = SubmitRequest {
                profile,
                session_id,
                request_id,
                text,
                attachments,
                ..Default::default()
            };
            self.order(request, |done| {
                News::Sent(sent, done.map(|done| (String::new(), done.run_id)))
            });
        }
    }

    pub(super) fn exec(&self, visit: u64, request_id: String, letter: Letter) {
        let (Letter { profile, session_id, text, .. }, sent) = (letter, request_id.clone());
        let request = ExecRequest {
            profile,
            session_id,
            request_id,
            command: text,
            source: SOURCE.into(),
            project: self.project.clone(),
            workspace: self.workspace.clone(),
        };
        self.order(request, move |done| News::Executed(visit, sent, done));
    }

    pub(super) fn cancel(&self, run_id: String) {
        let request = CancelRequest { profile: self.profile(), run_id, ..Default::default() };
        self.order(request, |done| News::Done(done.map(drop)));
    }

    pub(super) fn answer(&self, approval_id: String, decision: ApprovalDecision, reason: &str) {
        let (profile, decision, reason) = (self.profile(), decision.into(), reason.to_owned());
        let request = RespondToApprovalRequest {
            profile,
            approval_id,
            decision,
            reason,
            ..Default::default()
        };
        self.order(request, |done| News::Done(done.map(drop)));
    }

    pub(super) fn list_commands(&self) -> Task {
        self.ask(ListCommandsRequest { profile: self.profile() }, News::Commands)
    }

    pub(super) fn watch_list(&self) -> Task {
        let profile = self.profile();
        self.relay(
            self.client.watch_sessions(WatchSessionsRequest { profile: self.profile() }),
            move |item| News::List(profile.clone(), item),
        )
    }

    pub(super) fn watch(&self, visit: u64, session_id: &str, after_seq: Option<u64>) -> Task {
        let request =
            WatchRequest { profile: self.profile(), session_id: session_id.into(), after_seq };
        self.relay(self.client.watch(request), move |item| {
            News::Session(visit, SessionNews::Watched(item))
        })
    }

    /// The newest page, for an empty token.
    pub(super) fn page(&self, visit: u64, session_id: &str, token: String) -> Task {
        let request = ListMessagesRequest {
            profile: self.profile(),
            session_id: session_id.into(),
            // Whoever scrolls or searches back may have far to go.
            page_size: if token.is_empty() { PAGE } else { PAGE * 5 },
            page_token: token.clone(),
            newest_first: true,
            ..Default::default()
        };
        self.ask(request, move |page| News::Session(visit, SessionNews::Page(token, page)))
    }

    fn relay<T: Send + 'static>(
        &self,
        mut items: impl Stream<Item = Result<Watched<T>, Error>> + Send + Unpin + 'static,
        tell: impl Fn(Result<Watched<T>, Error>) -> News + Send + 'static,
    ) -> Task {
        let news = self.news.clone();
        AbortOnDropHandle::new(tokio::spawn(async move {
            while let Some(piece) = items.next().await {
                let piece = tell(piece);
                let _ = news.send(piece).await;
            }
        }))
    }
}
