//! Looks proposals up in a session's active messages: in the store, not in what a worker says it showed the model.
//!
//! A live session's conversation is read once, and after that only what has been added. All of the scanning is on the pool.

mod readings;

use std::sync::Arc;

use afterword_kit::{Head, Result, SessionId, new_id, pool};
use afterword_knowledge::rules::{self, Concordance, Inquiry, Scene};
use afterword_proto::{
    internal::v1::{
        Candidate, Citation, Item, ListMessagesRequest, ListMessagesResponse, MessageRecord,
        Proposal, Rows,
    },
    v1::{Attachment, Part},
};

use self::readings::Reading;
pub(crate) use self::readings::Readings;
use crate::store::ProfileStore;

/// A conversation whose concordance outgrows this is read in stretches, and again for each proposal.
const MAX_CONCORDANCE_BYTES: usize = 32 << 20;
/// Not smaller, since a database may go through all of a value to give a piece of it.
const FILE_PIECE_BYTES: u32 = 4 << 20;

/// One session's, shared by its actor's attempts. What it has read goes with it.
pub(crate) struct Grounding {
    store: ProfileStore,
    session_id: SessionId,
    readings: Arc<Readings>,
    /// Its own among the readings.
    key: String,
}

impl Grounding {
    pub(crate) fn new(
        store: &ProfileStore,
        session_id: &SessionId,
        readings: &Arc<Readings>,
    ) -> Self {
        Self {
            store: store.clone(),
            session_id: session_id.clone(),
            readings: Arc::clone(readings),
            key: new_id(),
        }
    }

    /// `current` is the item that the proposal names, as that is now.
    pub(crate) async fn ground(
        &self,
        proposal: Proposal,
        current: Option<Item>,
    ) -> Result<Candidate> {
        let (profile, session_id) = (self.store.name(), self.session_id.clone());
        let named = current.clone();
        let open = move || rules::open(session_id.as_str(), named.as_ref(), proposal);
        let (proposal, mut inquiry) = match pool::run(profile, open).await? {
            // Boxed, or every attempt would hold the room for a reading.
            (proposal, Ok(inquiry)) => (proposal, Box::pin(self.consult(inquiry)).await?),
            (proposal, Err(reason)) => return Ok(rules::refused_unread(&proposal, reason)),
        };
        while let Some(position) = inquiry.wanted() {
            let mut page = self.messages(position.checked_sub(1), 1).await?;
            // There is none if it has been hidden since.
            let message = page.messages.pop().unwrap_or_default();
            inquiry = self.on_pool(inquiry, move |inquiry| inquiry.examine(&message)).await?;
        }
        let candidate = pool::run(profile, || rules::close(proposal, inquiry)).await?;
        let Some(scene) = self.scene(candidate.citations.last()).await? else {
            return Ok(candidate);
        };
        self.on_pool(candidate, move |candidate| scene.add_referent(candidate, current.as_ref()))
            .await
    }

    /// `None` if there is no citation, or its message has been hidden.
    pub(crate) async fn scene(&self, citation: Option<&Citation>) -> Result<Option<Scene>> {
        let Some(citation) = citation.cloned() else { return Ok(None) };
        let request = ListMessagesRequest {
            newest_first: true,
            ..self.listing(Some(citation.position + 1), Scene::ROWS)
        };
        let rows = self.store.messages(request).await?.messages;
        pool::run(self.store.name(), move || Scene::new(&citation, &rows)).await
    }

    /// Brings the concordance up to date, and has `inquiry` consult it.
    async fn consult(&self, mut inquiry: Inquiry) -> Result<Inquiry> {
        let (Reading { mut concordance, head, mut through }, mut page) = self.resume().await?;
        let mut is_whole = true;
        loop {
            through = page.messages.last().map(|message| message.position).or(through);
            for (messages, file) in between_files(page.messages) {
                if concordance.bytes() > MAX_CONCORDANCE_BYTES {
                    (inquiry, concordance) = self.show(inquiry, concordance).await?;
                    concordance.clear();
                    is_whole = false;
                }
                concordance = self.read(concordance, messages, file).await?;
            }
            if !page.more {
                break;
            }
            page = self.messages(through, u32::MAX).await?;
        }
        let (inquiry, concordance) = self.show(inquiry, concordance).await?;
        if is_whole {
            self.readings.keep(&self.key, Reading { concordance, head, through });
        }
        Ok(inquiry)
    }

    /// What has been read, unless history was rewritten since, and the page that follows it.
    async fn resume(&self) -> Result<(Reading, ListMessagesResponse)> {
        if let Some(reading) = self.readings.take(&self.key) {
            let page = self.messages(reading.through, u32::MAX).await?;
            if Head::from(page.head.clone()).extends(&reading.head) {
                return Ok((reading, page));
            }
        }
        let page = self.messages(None, u32::MAX).await?;
        let (concordance, head) = (Concordance::default(), page.head.clone().into());
        Ok((Reading { concordance, head, through: None }, page))
    }

    /// Reads some messages, and then a file that is attached to the last of them.
    async fn read(
        &self,
        concordance: Concordance,
        messages: Vec<MessageRecord>,
        file: Option<Attachment>,
    ) -> Result<Concordance> {
        let push = move |concordance: &mut Concordance| {
            messages.iter().for_each(|message| concordance.push(message));
        };
        let concordance = self.on_pool(concordance, push).await?;
        let Some(file) = file.filter(|file| concordance.lacks(file)) else {
            return Ok(concordance);
        };

        let mut reader = concordance.begin_file(&file);
        for offset in (0..file.size).step_by(FILE_PIECE_BYTES as usize) {
            let piece =
                self.store.blob_piece(&self.session_id, &file.sha256, offset, FILE_PIECE_BYTES);
            let data = piece.await?;
            reader = self.on_pool(reader, move |reader| reader.push(&data)).await?;
        }
        pool::run(self.store.name(), || reader.finish()).await
    }

    async fn show(
        &self,
        inquiry: Inquiry,
        concordance: Concordance,
    ) -> Result<(Inquiry, Concordance)> {
        self.on_pool((inquiry, concordance), |(inquiry, concordance)| inquiry.consult(concordance))
            .await
    }

    async fn messages(
        &self,
        after_position: Option<u64>,
        limit: u32,
    ) -> Result<ListMessagesResponse> {
        self.store.messages(self.listing(after_position, limit)).await
    }

    fn listing(&self, after_position: Option<u64>, limit: u32) -> ListMessagesRequest {
        ListMessagesRequest {
            session_id: self.session_id.to_string(),
            rows: Rows::Normal.into(),
            after_position,
            limit,
            ..ListMessagesRequest::default()
        }
    }

    /// Takes `value` along, so that a change which is cut short leaves nothing behind.
    async fn on_pool<T: Send + 'static>(
        &self,
        mut value: T,
        change: impl FnOnce(&mut T) + Send + 'static,
    ) -> Result<T> {
        let work = move || {
            change(&mut value);
            value
        };
        pool::run(self.store.name(), work).await
    }
}

impl Drop for Grounding {
    fn drop(&mut self) {
        self.readings.take(&self.key);
    }
}

/// Runs of messages, each with the text file that comes next.
fn between_files(messages: Vec<MessageRecord>) -> Vec<(Vec<MessageRecord>, Option<Attachment>)> {
    let (mut runs, mut run) = (Vec::new(), Vec::new());
    for message in messages {
        let attached = message.parts.iter().filter_map(Part::as_attachment);
        let files: Vec<_> = attached.filter(|file| !file.is_image()).cloned().collect();
        run.push(message);
        runs.extend(files.into_iter().map(|file| (std::mem::take(&mut run), Some(file))));
    }
    runs.extend((!run.is_empty()).then_some((run, None)));
    runs
}
