//! The worker's end of an attempt's stream.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex},
};

use afterword_kit::{Error, Locked, Reason, Result, transport::HEARTBEAT};
use afterword_proto::{
    internal::v1::{
        Assessment, AttemptRequest, Brief, BriefWanted, Ended, Errand, Heartbeat, Inspection,
        Leaving, MessageRecord, NewMessage, Permission, Proposal, Recollection, SecondOpinion,
        Stored, ToolSet, Verdict, WindowDone, attempt_request::Item as Answer,
        attempt_response::Item,
    },
    v1::{Approval, Compaction, ToolProgress, ToolResult, Warning, WarningKind},
};
use futures::Stream;
use tokio::{
    sync::{self, mpsc, oneshot},
    time::timeout,
};
use tokio_util::task::{AbortOnDropHandle, TaskTracker};
use tonic::Streaming;

/// The session's owner, as an attempt sees it.
pub(crate) struct Owner {
    items: mpsc::Sender<Item>,
    /// Held from a question to its answer.
    answers: sync::Mutex<mpsc::Receiver<Answer>>,
    calls: Calls,
    attempts: TaskTracker,
    _listener: AbortOnDropHandle<()>,
}

/// The calls that wait for the user or for an errand, by id. Those answers come in any order, and between any others.
type Calls = Arc<Mutex<HashMap<String, oneshot::Sender<Answer>>>>;

/// To a proposal.
pub(crate) enum Response {
    Verdict(Box<Verdict>),
    /// The owner wants a second opinion first.
    Brief(Box<Brief>),
}

/// The user's, on a call that they were asked about.
pub(crate) struct Decision(oneshot::Receiver<Answer>);

impl Decision {
    /// Waits for as long as the user takes. Gives what the model is told if the call may not run.
    pub(crate) async fn refusal(self) -> Result<Option<String>> {
        let Ok(Answer::Permission(permission)) = self.0.await else { return Err(gone()) };
        Ok((!permission.granted).then(|| permission.refusal()))
    }
}

impl Owner {
    /// Also returns the items to send up. `attempts` are all that the worker has.
    pub(crate) fn new(
        incoming: Streaming<AttemptRequest>,
        attempts: TaskTracker,
    ) -> (Self, impl Stream<Item = Item>) {
        let ((items, mut outgoing), (heard, answers)) = (mpsc::channel(16), mpsc::channel(1));
        let calls = Calls::default();
        let listener =
            AbortOnDropHandle::new(tokio::spawn(listen(incoming, heard, Arc::clone(&calls))));
        (
            Self { items, answers: answers.into(), calls, attempts, _listener: listener },
            futures::stream::poll_fn(move |context| outgoing.poll_recv(context)),
        )
    }

    /// Sends heartbeats until the owner drops the call, which is how it cancels.
    ///
    /// Poll it in the attempt's own task, so that the beats stop if that hangs.
    pub(crate) fn attend(&self) -> impl Future<Output = ()> + use<> {
        let items = self.items.clone();
        async move {
            while timeout(HEARTBEAT, items.closed()).await.is_err() {
                let _ = items.try_send(Item::Heartbeat(Heartbeat {}));
            }
        }
    }

    /// What tells the owner that the worker is giving up by choice.
    pub(crate) fn farewell(&self) -> impl FnOnce() + use<> {
        let items = self.items.clone();
        move || drop(items.try_send(Item::Leaving(Leaving {})))
    }

    /// How many attempts the worker has now.
    pub(crate) fn load(&self) -> usize {
        self.attempts.len()
    }

    pub(crate) async fn send(&self, item: Item) -> Result<()> {
        self.items.send(item).await.map_err(|_| gone())
    }

    pub(crate) async fn warn(&self, kind: WarningKind, message: String) -> Result<()> {
        self.send(Item::Warning(Warning { kind: kind.into(), message })).await
    }

    /// It is dropped rather than waited for, if the owner is behind.
    pub(crate) fn report_progress(&self, progress: ToolProgress) {
        let _ = self.items.try_send(Item::ToolProgress(progress));
    }

    pub(crate) async fn seek_permission(&self, wanted: Approval) -> Result<Decision> {
        let answer = self.expect(&wanted.call_id);
        self.send(Item::ApprovalWanted(wanted)).await.map(|()| Decision(answer))
    }

    pub(crate) async fn run_errand(&self, errand: Errand) -> Result<ToolResult> {
        let answer = self.expect(&errand.call_id);
        self.send(Item::Errand(errand)).await?;
        let Ok(Answer::ErrandDone(result)) = answer.await else { return Err(gone()) };
        Ok(result)
    }

    fn expect(&self, call_id: &str) -> oneshot::Receiver<Answer> {
        let (reply, answer) = oneshot::channel();
        self.calls.locked().insert(call_id.to_owned(), reply);
        answer
    }

    pub(crate) async fn store_tool_set(&self, tools: ToolSet) -> Result<()> {
        self.stored(Item::ToolSet(tools)).await.map(drop)
    }

    pub(crate) async fn store_recollection(&self, recollection: Recollection) -> Result<()> {
        self.stored(Item::Recollection(recollection)).await.map(drop)
    }

    /// Returns the message as it is on disk, followed by any steering that the owner put after it.
    pub(crate) async fn store(&self, message: NewMessage) -> Result<Vec<MessageRecord>> {
        Ok(self.stored(Item::Message(message)).await?.messages)
    }

    /// Returns the knowledge snapshot that goes with it.
    pub(crate) async fn store_compaction(&self, compaction: Compaction) -> Result<u64> {
        Ok(self.stored(Item::Compaction(compaction)).await?.knowledge_snapshot)
    }

    pub(crate) async fn store_window(&self, window: WindowDone) -> Result<()> {
        self.stored(Item::WindowDone(window)).await.map(drop)
    }

    async fn stored(&self, item: Item) -> Result<Stored> {
        match self.ask(item).await? {
            Answer::Stored(stored) => Ok(stored),
            _ => Err(gone()),
        }
    }

    pub(crate) async fn propose(&self, proposal: Proposal) -> Result<Response> {
        match self.ask(Item::Proposal(proposal)).await? {
            Answer::Verdict(verdict) => Ok(Response::Verdict(Box::new(verdict))),
            Answer::Brief(brief) => Ok(Response::Brief(Box::new(brief))),
            _ => Err(gone()),
        }
    }

    /// `None` once a check has no edit left.
    pub(crate) async fn next_brief(&self) -> Result<Option<Brief>> {
        match self.ask(Item::BriefWanted(BriefWanted {})).await? {
            Answer::Brief(brief) => Ok(Some(brief)),
            Answer::Stored(_) => Ok(None),
            _ => Err(gone()),
        }
    }

    /// `None` once a curation has no memory left.
    pub(crate) async fn next_inspection(&self) -> Result<Option<Inspection>> {
        match self.ask(Item::BriefWanted(BriefWanted {})).await? {
            Answer::Inspection(inspection) => Ok(Some(inspection)),
            Answer::Stored(_) => Ok(None),
            _ => Err(gone()),
        }
    }

    /// Answers the latest inspection.
    pub(crate) async fn assess(&self, assessment: Assessment) -> Result<()> {
        self.stored(Item::Assessment(assessment)).await.map(drop)
    }

    /// Answers the latest brief.
    pub(crate) async fn opine(&self, opinion: SecondOpinion) -> Result<Verdict> {
        match self.ask(Item::Opinion(opinion)).await? {
            Answer::Verdict(verdict) => Ok(verdict),
            _ => Err(gone()),
        }
    }

    pub(crate) async fn end(self, ended: Ended) {
        let _ = self.send(Item::Ended(ended)).await;
    }

    async fn ask(&self, item: Item) -> Result<Answer> {
        let mut answers = self.answers.lock().await;
        self.send(item).await?;
        answers.recv().await.ok_or_else(gone)
    }
}

async fn listen(
    mut incoming: Streaming<AttemptRequest>,
    answers: mpsc::Sender<Answer>,
    calls: Calls,
) {
    let waiting = || calls.locked();
    while let Ok(Some(AttemptRequest { item })) = incoming.message().await {
        match item {
            Some(
                ref answer @ (Answer::Permission(Permission { ref call_id, .. })
                | Answer::ErrandDone(ToolResult { ref call_id, .. })),
            ) => {
                if let Some(call) = waiting().remove(call_id) {
                    let _ = call.send(answer.clone());
                }
            }
            Some(answer) => drop(answers.send(answer).await),
            // From a newer owner.
            None => {}
        }
    }
    waiting().clear();
}

fn gone() -> Error {
    Error::new(Reason::OwnerMoved, "the session's owner stopped answering the worker; try again")
}
