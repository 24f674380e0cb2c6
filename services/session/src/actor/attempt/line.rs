//! What an attempt tells its actor.

use afterword_kit::Result;
use afterword_knowledge::rules::Lesson;
use afterword_proto::{
    internal::v1::{
        Child, Ended, Findings, KnowledgeChange, NewMessage, Permission, Recollection, Retrying,
        Stored, ToolSet,
    },
    v1::{Approval, Compaction, RunError, ToolProgress, Usage, Warning},
};
use tokio::sync::{mpsc, oneshot};

use crate::{actor::draft::Streamed, workers::lost};

pub(in crate::actor) enum Progress {
    Streamed(Streamed),
    Usage(Usage),
    Retrying(Retrying),
    Warning(Warning),
    Tool(ToolProgress),
    /// Each is answered once it is on disk.
    Message(NewMessage, oneshot::Sender<Stored>),
    Compaction(Compaction, oneshot::Sender<Stored>),
    ToolSet(ToolSet, oneshot::Sender<Stored>),
    Recollection(Recollection, oneshot::Sender<Stored>),
    /// Answered when the user has.
    ApprovalWanted(Box<Approval>, oneshot::Sender<Permission>),
    /// What a turn's proposal or a check comes to, and the edits that its call repeats. The answer may be a lost race.
    Learn(Box<KnowledgeChange>, Vec<String>, oneshot::Sender<Result<()>>),
    /// A review's pass has read all. The lesson counts if no other pass follows, and is answered likewise.
    PassDone(Box<Lesson>, oneshot::Sender<Result<()>>),
    /// A review has read up to a position, and this is all that it has found so far.
    WindowDone(u64, Findings, oneshot::Sender<Stored>),
    /// Answered with the call's child, once that is on disk.
    Delegation {
        call_id: String,
        task: String,
        made: oneshot::Sender<Result<Child>>,
    },
    /// How a child stands, with all of its approvals.
    Child(Box<Child>, Vec<Approval>),
    /// A child's parent has been given this lasting answer.
    Granted(Box<Approval>),
    Ended(Box<Ended>),
    /// A child's parent has stopped waiting for it.
    Orphaned,
    /// A turn's worker has shut down, which is no fault of the turn's.
    HandedBack,
    /// A turn's attempt has found no store.
    Stalled(RunError),
    /// No worker took the attempt, or the one that did is gone.
    Lost(RunError),
}

#[derive(Clone)]
pub(super) struct Line(pub(super) mpsc::Sender<Progress>);

impl Line {
    pub(super) async fn tell(&self, progress: Progress) {
        // The channel closes only as the attempt is aborted.
        let _ = self.0.send(progress).await;
    }

    pub(super) async fn ask<T>(
        &self,
        progress: impl FnOnce(oneshot::Sender<T>) -> Progress,
    ) -> Result<T> {
        let (reply, answer) = oneshot::channel();
        self.tell(progress(reply)).await;
        answer.await.map_err(|_| lost("its owner stopped"))
    }
}
