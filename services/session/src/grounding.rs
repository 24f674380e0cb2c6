//! Looks proposals up in a session's active messages: in the store, not in what a worker says it showed the model.

use afterword_kit::{Result, pool};
use afterword_knowledge::rules;
use afterword_proto::{
    internal::v1::{Candidate, Item, ListMessagesRequest, Proposal, Rows},
    v1::Part,
};

use crate::store::ProfileStore;

/// One session's, shared by its actor's attempts.
pub(crate) struct Grounding {
    store: ProfileStore,
    session_id: String,
}

impl Grounding {
    pub(crate) fn new(store: &ProfileStore, session_id: &str) -> Self {
        Self { store: store.clone(), session_id: session_id.to_owned() }
    }

    /// `current` is the item that the proposal names, as that is now.
    pub(crate) async fn ground(
        &self,
        proposal: Proposal,
        current: Option<Item>,
    ) -> Result<Candidate> {
        let (profile, session_id) = (self.store.name(), self.session_id.clone());
        let open = move || rules::open(&session_id, current.as_ref(), proposal);
        let (proposal, inquiry) = pool::run(profile, open).await?;
        let mut inquiry = match inquiry {
            Ok(inquiry) => inquiry,
            Err(reason) => return Ok(rules::refused_unread(&proposal, reason)),
        };
        let mut request = ListMessagesRequest {
            session_id: self.session_id.clone(),
            rows: Rows::Normal.into(),
            limit: u32::MAX,
            ..ListMessagesRequest::default()
        };
        loop {
            let page = self.store.messages(request.clone()).await?;
            request.after_position = page.messages.last().map(|message| message.position);
            let parts = page.messages.iter().flat_map(|message| &message.parts);
            let files: Vec<_> =
                parts.filter_map(Part::as_attachment).filter(|file| !file.is_image()).collect();
            for file in files {
                let data = self.store.blob(&self.session_id, &file.sha256).await?;
                let read = move || {
                    inquiry.push_file(&String::from_utf8_lossy(&data));
                    inquiry
                };
                inquiry = pool::run(profile, read).await?;
            }
            let read = move || {
                page.messages.iter().for_each(|message| inquiry.push(message));
                inquiry
            };
            inquiry = pool::run(profile, read).await?;
            if !page.more {
                return pool::run(profile, || rules::close(proposal, inquiry)).await;
            }
        }
    }
}
