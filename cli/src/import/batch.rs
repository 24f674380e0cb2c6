//! Sends one conversation in batches, each of which is stored whole.

use afterword_client::{Client, Error, Reason, new_request_id, v1::*};
use anyhow::{Result, ensure};
use prost::Message as _;

use super::Importer;

const BATCH_MESSAGES: usize = 5000;
const BATCH_BYTES: usize = 8 << 20;

pub(super) struct Batches {
    /// The session, and the messages that wait.
    pub(super) next: ImportSessionRequest,
    bytes: usize,
}

impl Batches {
    pub(super) fn new(importer: &Importer, session: ImportSessionRequest) -> Self {
        Self {
            next: ImportSessionRequest { profile: importer.profile.clone(), ..session },
            bytes: 0,
        }
    }

    /// Visits the rows that an earlier import has stored, and gives their session as it was before, if there is one.
    pub(super) async fn read_earlier(
        &mut self,
        importer: &Importer,
        mut visit: impl FnMut(&Message),
    ) -> Result<Option<Session>> {
        let Some(client) = &importer.client else { return Ok(None) };
        let (profile, session_id) = (self.next.profile.clone(), self.next.session_id.clone());
        let request =
            GetSessionRequest { profile: profile.clone(), session_id: session_id.clone() };
        let found = match client.call(request).await {
            Err(error) if error.reason == Some(Reason::SessionNotFound) => return Ok(None),
            found => found?.session.unwrap_or_default(),
        };
        ensure!(
            found.source == self.next.source,
            "the profile has another session with this id; import into another profile"
        );
        let request = ListMessagesRequest {
            profile,
            session_id,
            view: MessageView::Audit.into(),
            ..Default::default()
        };
        let mut messages = client.entries(request);
        while let Some(message) = messages.next().await? {
            visit(&message);
        }
        self.next.append = true;
        Ok(Some(found))
    }

    pub(super) async fn add(&mut self, importer: &mut Importer, message: Message) -> Result<()> {
        let is_full = self.next.messages.len() >= BATCH_MESSAGES
            || self.bytes + message.encoded_len() > BATCH_BYTES;
        if is_full && !self.next.messages.is_empty() {
            self.send(importer).await?;
        }
        self.bytes += message.encoded_len();
        self.next.messages.push(message);
        Ok(())
    }

    pub(super) async fn send(&mut self, importer: &mut Importer) -> Result<()> {
        let ImportSessionRequest { profile, session_id, source, .. } = &self.next;
        let (profile, session_id, source) = (profile.clone(), session_id.clone(), source.clone());
        let next = ImportSessionRequest {
            profile,
            session_id,
            source,
            append: true,
            unless_forgotten: self.next.unless_forgotten,
            ..Default::default()
        };
        let mut request = std::mem::replace(&mut self.next, next);
        let (is_new, rewinds) = (!request.append, !request.rewind_from_message_id.is_empty());
        let mut added = request.messages.len() as u64;
        request.extras = is_new.then(|| {
            let extras = request.extras.take().unwrap_or_default();
            let times = || request.messages.iter().filter_map(|message| message.created_at);
            SessionExtras {
                created_at: extras.created_at.or_else(|| times().next()),
                updated_at: extras.updated_at.or_else(|| times().next_back()),
                ..extras
            }
        });
        if let Some(client) = importer.client.as_ref().filter(|_| is_new || rewinds || added > 0) {
            added = store(client, vec![request]).await?.imported_count.into();
        }
        self.bytes = 0;
        let totals = &mut importer.report.totals;
        totals.sessions += u64::from(is_new);
        totals.rewinds += u64::from(rewinds);
        totals.messages += added;
        Ok(())
    }
}

/// One ImportSession, sent once more if the connection fails.
pub(super) async fn store(
    client: &Client,
    mut pieces: Vec<ImportSessionRequest>,
) -> Result<ImportSessionResponse, Error> {
    pieces.iter_mut().take(1).for_each(|first| first.request_id = new_request_id());
    let probe = ListSessionsRequest {
        profile: pieces.first().map(|first| first.profile.clone()).unwrap_or_default(),
        page_size: 1,
        ..Default::default()
    };
    let send = async |pieces| {
        client.sessions().import_session(futures::stream::iter(pieces)).await.map_err(Error::from)
    };
    let response = match send(pieces.clone()).await {
        // A call that can be repeated waits for the server to be back.
        Err(error) if error.is_transient() => {
            client.call(probe).await?;
            send(pieces).await
        }
        outcome => outcome,
    };
    response.map(tonic::Response::into_inner)
}
