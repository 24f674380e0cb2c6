//! Sends one conversation in batches, each of which is stored whole.
//!
//! A message's `external_id` is made of what it says, so the server knows it again in any later copy of its source.

use std::collections::HashMap;

use afterword_client::{Client, Error, Reason, new_request_id, v1::*};
use afterword_kit::blob;
use anyhow::{Result, ensure};
use prost::Message as _;

use super::Importer;

const BATCH_MESSAGES: usize = 5000;
const BATCH_BYTES: usize = 8 << 20;
/// The server's default. One image over it must not cost its whole batch.
const ATTACHMENT_BYTES: usize = 20 << 20;

pub(super) type Fingerprint = u64;

/// The same for a copy of a message whose result or reasoning was cut down to save room.
pub(super) fn fingerprint(message: &Message) -> Fingerprint {
    let essence = |part: &Part| match part.kind.as_ref()? {
        part::Kind::ToolResult(result) if !result.call_id.is_empty() => {
            Some(result.call_id.clone())
        }
        part::Kind::ToolCall(call) => Some(format!("{} {}", call.call_id, call.name)),
        part::Kind::Text(text) | part::Kind::ToolResult(ToolResult { text, .. }) => {
            Some(text.trim().to_owned())
        }
        part::Kind::Reasoning(_) | part::Kind::Attachment(_) => None,
    };
    let essence: Vec<_> = message.parts.iter().filter_map(essence).collect();
    let hash = blob::id(format!("{}\0{}", message.role, essence.join("\0")).as_bytes());
    u64::from_str_radix(&hash[..16], 16).unwrap_or_default()
}

pub(super) struct Upload {
    /// The session, and the messages that wait.
    batch: ImportSessionRequest,
    bytes: usize,
    has_sent: bool,
    occurrences: HashMap<Fingerprint, u32>,
}

impl Upload {
    pub(super) fn new(session: ImportSessionRequest) -> Self {
        Self { batch: session, bytes: 0, has_sent: false, occurrences: HashMap::new() }
    }

    pub(super) async fn add(
        &mut self,
        importer: &mut Importer,
        mut message: Message,
    ) -> Result<()> {
        let fingerprint = fingerprint(&message);
        let occurrence =
            self.occurrences.entry(fingerprint).and_modify(|count| *count += 1).or_insert(1);
        message.external_id = format!("{fingerprint:016x}.{occurrence}");
        for part in &mut message.parts {
            if part
                .as_attachment()
                .is_some_and(|attachment| attachment.data.len() > ATTACHMENT_BYTES)
            {
                importer
                    .report
                    .skip(&format!("session {}", self.batch.session_id), "an image is over 20 MiB");
                part.kind = None;
            }
        }
        message.parts.retain(|part| part.kind.is_some());
        if self.batch.messages.len() >= BATCH_MESSAGES
            || self.bytes + message.encoded_len() > BATCH_BYTES
        {
            self.send(importer).await?;
        }
        self.bytes += message.encoded_len();
        self.batch.messages.push(message);
        Ok(())
    }

    pub(super) async fn finish(mut self, importer: &mut Importer) -> Result<()> {
        self.send(importer).await
    }

    async fn send(&mut self, importer: &mut Importer) -> Result<()> {
        let (messages, totals) =
            (std::mem::take(&mut self.batch.messages), &mut importer.report.totals);
        let (count, is_first) =
            (messages.len() as u64, !std::mem::replace(&mut self.has_sent, true));
        self.bytes = 0;
        let mut request = ImportSessionRequest {
            profile: importer.profile.clone(),
            messages,
            ..self.batch.clone()
        };
        let Some(client) = &importer.client else {
            totals.sessions += u64::from(is_first);
            totals.messages += count;
            return Ok(());
        };
        request.append = !is_first || self.is_there(client, &request.profile).await?;
        if request.append {
            request.extras = None;
        }
        let is_new = !request.append;
        let added = u64::from(store(client, vec![request]).await?.imported_count);
        totals.sessions += u64::from(is_new);
        totals.messages += added;
        totals.already_there += count.saturating_sub(added);
        Ok(())
    }

    async fn is_there(&self, client: &Client, profile: &str) -> Result<bool> {
        let request = GetSessionRequest {
            profile: profile.into(),
            session_id: self.batch.session_id.clone(),
        };
        let found = match client.call(request).await {
            Err(error) if error.reason == Some(Reason::SessionNotFound) => return Ok(false),
            found => found?.session.unwrap_or_default(),
        };
        ensure!(
            found.source == self.batch.source,
            "the profile has another session with this id; import into another profile"
        );
        Ok(true)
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
