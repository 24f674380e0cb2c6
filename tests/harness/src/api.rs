//! The public API in the words of a test. A method named `try_…` returns the failure; the others panic.

use afterword_client::{Client, v1::*};
use tonic::Status;

use crate::{Watcher, request, soon};

/// One profile.
#[derive(Clone)]
pub struct Api {
    pub client: Client,
    pub profile: String,
}

impl Api {
    pub fn new(client: Client) -> Self {
        Self { client, profile: String::new() }
    }

    pub fn in_profile(&self, profile: &str) -> Self {
        Self { client: self.client.clone(), profile: profile.into() }
    }

    pub async fn create_profile(&self, profile: &str) -> Self {
        self.client
            .profiles()
            .create_profile(request!(CreateProfileRequest { profile: profile }))
            .await
            .unwrap();
        self.in_profile(profile)
    }

    /// A session that may or may not exist.
    pub fn session(&self, session_id: &str) -> Chat {
        Chat { api: self.clone(), id: session_id.into() }
    }

    pub async fn create(&self, session_id: &str) -> Chat {
        let request =
            request!(CreateSessionRequest { profile: &self.profile, session_id: session_id });
        self.client.sessions().create_session(request).await.unwrap();
        self.session(session_id)
    }

    /// Imports texts that the user and the assistant say in turn.
    pub async fn import(&self, session_id: &str, texts: &[impl AsRef<str>]) -> Chat {
        let roles = [Role::User, Role::Assistant].into_iter().cycle();
        let messages = roles
            .zip(texts)
            .map(|(role, text)| request!(Message { role: role, text: text.as_ref() }));
        let chat = self.session(session_id);
        chat.try_import(messages.collect(), false).await.unwrap();
        chat
    }
}

/// One session.
#[derive(Clone)]
pub struct Chat {
    pub api: Api,
    pub id: String,
}

/// Calls a SessionService RPC about a [`Chat`], with more fields set, and gives the response or the status.
#[macro_export]
macro_rules! call {
    ($chat:expr, $rpc:ident, $type:path { $($field:ident: $value:expr),* $(,)? }) => {{
        let chat = &$chat;
        let request = $crate::request!($type {
            profile: &chat.api.profile,
            session_id: &chat.id,
            $($field: $value),*
        });
        let mut sessions = chat.api.client.sessions();
        $crate::soon(stringify!($rpc), sessions.$rpc(request)).await.map(|response| response.into_inner())
    }};
}

impl Chat {
    pub async fn get(&self) -> Session {
        call!(self, get_session, GetSessionRequest {}).unwrap().session.unwrap()
    }

    pub async fn try_import(
        &self,
        messages: Vec<Message>,
        append: bool,
    ) -> Result<ImportSessionResponse, Status> {
        let first = request!(ImportSessionRequest {
            profile: &self.api.profile,
            session_id: &self.id,
            append: append
        });
        let rest =
            messages.chunks(50).map(|chunk| request!(ImportSessionRequest { messages: chunk }));
        let stream = futures::stream::iter([first].into_iter().chain(rest).collect::<Vec<_>>());
        let response = soon("an import", self.api.client.sessions().import_session(stream)).await;
        response.map(tonic::Response::into_inner)
    }

    pub async fn try_submit(&self, text: &str) -> Result<String, Status> {
        call!(self, submit, SubmitRequest { text: text }).map(|response| response.run_id)
    }

    pub async fn submit(&self, text: &str) -> String {
        self.try_submit(text).await.unwrap()
    }

    pub async fn run(&self, run_id: &str) -> Run {
        call!(self, get_run, GetRunRequest { run_id: run_id }).unwrap().run.unwrap()
    }

    pub async fn wait(&self, run_id: &str) -> Run {
        call!(self, wait_run, WaitRunRequest { run_id: run_id }).unwrap().run.unwrap()
    }

    /// Waits for a run that must complete.
    pub async fn finish(&self, run_id: &str) -> Run {
        let run = self.wait(run_id).await;
        assert_eq!(run.state(), RunState::Completed, "{run:?}");
        run
    }

    /// Waits for a run that must fail, and returns the reason and the message.
    pub async fn failure(&self, run_id: &str) -> (String, String) {
        let run = self.wait(run_id).await;
        assert_eq!(run.state(), RunState::Failed, "{run:?}");
        run.error.map(|error| (error.reason, error.message)).unwrap()
    }

    /// A whole turn, which must complete.
    pub async fn say(&self, text: &str) -> Run {
        self.finish(&self.submit(text).await).await
    }

    pub async fn cancel(&self, run_id: &str) -> String {
        call!(self, cancel, CancelRequest { run_id: run_id }).unwrap().run_id
    }

    pub async fn try_refine(&self, focus: &str) -> Result<RefineResponse, Status> {
        call!(self, refine, RefineRequest { focus: focus })
    }

    pub async fn start_refine(&self, focus: &str) -> String {
        self.try_refine(focus).await.unwrap().run_id
    }

    /// A whole review, which must complete.
    pub async fn refine(&self, focus: &str) -> Run {
        self.finish(&self.start_refine(focus).await).await
    }

    pub async fn exec(&self, command: &str) -> Result<ExecResponse, Status> {
        call!(self, exec, ExecRequest { command: command })
    }

    pub async fn messages(&self, view: MessageView) -> Vec<Message> {
        let (mut messages, mut token) = (Vec::new(), String::new());
        loop {
            let page =
                call!(self, list_messages, ListMessagesRequest { view: view, page_token: token })
                    .unwrap();
            messages.extend(page.messages);
            token = page.next_page_token;
            if token.is_empty() {
                return messages;
            }
        }
    }

    /// The display's texts.
    pub async fn texts(&self) -> Vec<String> {
        self.messages(MessageView::Display).await.into_iter().map(|message| message.text).collect()
    }

    pub async fn watch(&self, after_seq: Option<u64>) -> Watcher {
        Watcher::new(call!(self, watch, WatchRequest { after_seq: after_seq }).unwrap())
    }

    pub async fn undo(&self, turns: u32) -> UndoResponse {
        call!(self, undo, UndoRequest { turns: turns }).unwrap()
    }

    pub async fn start_compaction(&self, focus: &str) -> String {
        call!(self, compact, CompactRequest { focus: focus }).unwrap().run_id
    }

    /// Edits at the current revision.
    pub async fn try_edit(&self, message_id: &str, text: &str) -> Result<EditTurnResponse, Status> {
        let revision = self.get().await.revision;
        call!(
            self,
            edit_turn,
            EditTurnRequest { message_id: message_id, text: text, expected_revision: revision }
        )
    }

    pub async fn fork(&self, message_id: &str) -> Self {
        let fork = call!(self, fork, ForkRequest { message_id: message_id }).unwrap();
        self.api.session(&fork.session.unwrap().session_id)
    }

    /// The snippets found in this session or, if its id is empty, in its profile.
    pub async fn search(&self, query: &str) -> Vec<String> {
        let hits = call!(self, search, SearchRequest { query: query }).unwrap().hits;
        hits.into_iter().map(|hit| hit.snippet).collect()
    }

    /// The displayed messages' ids.
    pub async fn answer(
        &self,
        approval: &Approval,
        decision: ApprovalDecision,
    ) -> RespondToApprovalResponse {
        call!(
            self,
            respond_to_approval,
            RespondToApprovalRequest { approval_id: &approval.approval_id, decision: decision }
        )
        .unwrap()
    }

    /// The results of the tool calls on display.
    pub async fn results(&self) -> Vec<ToolResult> {
        let messages = self.messages(MessageView::Display).await;
        messages
            .iter()
            .flat_map(|message| &message.parts)
            .filter_map(Part::as_tool_result)
            .cloned()
            .collect()
    }

    pub async fn set_model(&self, model: &str) {
        call!(self, set_model, SetModelRequest { model: model }).unwrap();
    }

    pub async fn blob(&self, blob_id: &str) -> Result<Vec<u8>, Status> {
        let (mut pieces, mut data) =
            (call!(self, read_blob, ReadBlobRequest { blob_id: blob_id })?, Vec::new());
        while let Some(piece) = pieces.message().await? {
            data.extend(piece.data);
        }
        Ok(data)
    }

    pub async fn ids(&self) -> Vec<String> {
        self.messages(MessageView::Display)
            .await
            .into_iter()
            .map(|message| message.message_id)
            .collect()
    }

    /// Every stored event.
    pub async fn events(&self) -> Vec<Event> {
        let mut watcher = self.watch(Some(0)).await;
        watcher.until_caught_up().await;
        watcher.events
    }
}
