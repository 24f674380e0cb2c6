//! A session at one revision, as a chat client would have it.

use afterword_kit::{Error, Reason};
use afterword_proto::v1::{event::Kind, watch_response::Item, *};
use http::StatusCode;
use tonic::Streaming;

use super::{exchange::Stored, failure::Failure};
use crate::caller::Caller;

pub(super) struct View {
    pub(super) session: Session,
    pub(super) approvals: Vec<Approval>,
    /// Its last reply ends with `draft_bytes` that have streamed and are not stored yet.
    pub(super) stored: Vec<Stored>,
    pub(super) draft_bytes: usize,
    /// Has all that happens afterwards.
    pub(super) watch: Streaming<WatchResponse>,
}

impl View {
    /// Unless it is to be `whole`, it may have as few as the last two turns.
    pub(super) async fn read(
        caller: &Caller,
        profile: &str,
        session_id: &str,
        whole: bool,
    ) -> Result<Self, Failure> {
        let (profile, session_id) = (|| profile.to_owned(), || session_id.to_owned());
        let watch = async {
            let request =
                WatchRequest { profile: profile(), session_id: session_id(), after_seq: None };
            let mut watch = caller.sessions().watch(request).await?.into_inner();
            match watch.message().await?.and_then(|first| first.item) {
                Some(Item::Snapshot(snapshot)) => Ok((watch, snapshot)),
                _ => Err(changed()),
            }
        };
        let transcript = async {
            let mut request = ListMessagesRequest {
                profile: profile(),
                session_id: session_id(),
                page_size: if whole { 1000 } else { 50 },
                newest_first: !whole,
                ..Default::default()
            };
            let (mut messages, mut prompts, mut revision) = (Vec::new(), 0, None);
            loop {
                let page = caller.sessions().list_messages(request.clone()).await?.into_inner();
                // If a later page is of another revision, the watch or the step finds the first one's gone.
                let revision = *revision.get_or_insert(page.revision);
                prompts +=
                    page.messages.iter().filter(|message| message.role() == Role::User).count();
                messages.extend(page.messages);
                request.page_token = page.next_page_token;
                if request.page_token.is_empty() || !whole && prompts >= 2 {
                    let mut stored = Vec::new();
                    if !whole {
                        messages.reverse();
                    }
                    messages.into_iter().for_each(|message| Stored::add(&mut stored, message));
                    return Ok((stored, revision));
                }
            }
        };
        let ((watch, snapshot), (mut stored, revision)) =
            tokio::try_join!(Box::pin(watch), Box::pin(transcript))?;
        let Snapshot { session, approvals, partial_reply, .. } = snapshot;
        let session = session.filter(|session| session.revision == revision).ok_or_else(changed)?;
        let draft =
            Some(partial_reply.unwrap_or_default().text).filter(|text| !text.trim().is_empty());
        let draft = draft.unwrap_or_default();
        if let Some(last) = stored.last_mut().filter(|_| !session.active_run_id.is_empty()) {
            last.go_on(&draft);
        }
        Ok(Self { session, approvals, stored, draft_bytes: draft.len(), watch })
    }

    pub(super) fn is_busy(&self) -> bool {
        self.session.status() != SessionStatus::Idle
    }

    /// Gives the failure to report, which as a rule only has the turn planned again.
    pub(super) async fn wait_until_idle(mut self) -> Failure {
        while self.approvals.is_empty() {
            match self.watch.message().await.map(|response| response?.item) {
                Ok(Some(Item::Event(Event { kind: Some(kind), .. }))) => match kind {
                    Kind::ApprovalRequested(approval) => self.approvals.push(approval),
                    Kind::RunEnded(run) if run.run_id == self.session.active_run_id => {
                        return changed();
                    }
                    _ => {}
                },
                Ok(None | Some(Item::Snapshot(_))) => return changed(),
                Ok(Some(_)) => {}
                Err(status) => return status.into(),
            }
        }
        let message = "the last turn is waiting for an approval; answer it on the page (`afterword web`) or with `afterword approvals`, and send this again";
        Failure::new(StatusCode::CONFLICT, "approval_required", message)
    }
}

pub(super) fn changed() -> Failure {
    Error::new(Reason::RevisionConflict, "the session keeps changing; try again").into()
}
