//! Brings a session to where its conversation is in a source that may go back on what it had.

use std::path::Path;

use afterword_client::v1::*;
use afterword_formats::history::{Conversation, Entry, Header};
use afterword_kit::text::abridge;
use afterword_workspace::project_of;
use anyhow::{Result, anyhow, ensure};

use super::{
    Importer,
    batch::Batches,
    reconcile::{self, Offered, Stored, Verdict},
};

/// The server's limit, less room for the mark of a cut. The row before the compaction has all of it.
const SUMMARY_BYTES: usize = 60 << 10;

pub(super) async fn import(
    importer: &mut Importer,
    mut conversation: Conversation<'_>,
    bytes: u64,
) -> Result<()> {
    ensure!(!conversation.header.id.is_empty(), "it has no id");
    let (mut batches, mut stored) =
        (Batches::new(importer, session(&conversation.header)), Vec::new());
    let earlier = batches.read_earlier(importer, |row| stored.push(Stored::from(row))).await?;
    let mut verdicts = None;
    if let Some(earlier) = &earlier {
        // The mark stays, also for a copy from before it was set.
        conversation.header.is_private |= earlier.archived && earlier.message_count == 0;
        let plan = reconcile::plan(&stored, &offered(&mut conversation)?).map_err(|_| {
            let id = &earlier.session_id;
            match conversation.header.is_private {
                true => anyhow!("it is now marked as not to be remembered, and session `{id}` has been talked in here; `afterword sessions delete --forget` erases that"),
                false => anyhow!("it has gone back to before what was said in session `{id}` here; fork that session to keep it, undo those turns, and import again"),
            }
        })?;
        batches.next.expected_revision = plan.rewind_from.is_some().then_some(earlier.revision);
        batches.next.rewind_from_message_id = plan.rewind_from.unwrap_or_default();
        verdicts = Some(plan.verdicts.into_iter());
        update(importer, earlier, &conversation.header).await?;
    }

    let (began_at, is_private) =
        (importer.report.progress.position(), conversation.header.is_private);
    let (mut entries, mut is_empty) = (conversation.entries(), true);
    while let Some(entry) = entries.next() {
        importer.report.progress.set_position(began_at + entries.share_of(bytes));
        let (mut message, summary) = match entry? {
            Entry::Message(message) => (message, None),
            Entry::Summary(message) => {
                let text = Part::joined_text(&message.parts);
                (message, Some(abridge(&text, SUMMARY_BYTES).into_owned()))
            }
            Entry::Loss(what) => {
                importer.report.tally(&what);
                continue;
            }
        };
        is_empty &= !is_private && message.visibility() != Visibility::Normal;
        match verdicts.as_mut().and_then(Iterator::next) {
            None => {}
            Some(Verdict::New(external_id)) => message.external_id = external_id,
            Some(Verdict::Undone) => message.rewound = true,
            Some(Verdict::Known) => {
                importer.report.totals.already_there += 1;
                continue;
            }
            Some(Verdict::TooLate) => {
                importer
                    .report
                    .tally("messages that belong before some which were imported earlier");
                continue;
            }
        }
        let (created_at, summary) = (message.created_at, summary.filter(|_| !message.rewound));
        batches.add(importer, message).await?;
        let through_position = batches.next.messages.len() as u64;
        let compaction =
            |summary| Compaction { summary, through_position, kept_position: None, created_at };
        batches.next.compactions.extend(summary.map(compaction));
    }
    if is_empty {
        importer.report.tally("conversations without a message");
        return Ok(());
    }
    if is_private {
        importer.report.tally(
            "conversations marked as not to be remembered, which only `history --audit` shows",
        );
    }
    batches.send(importer).await
}

fn offered(conversation: &mut Conversation<'_>) -> Result<Vec<Offered>> {
    let offer = |entry| match entry {
        Ok(Entry::Message(message) | Entry::Summary(message)) => Some(Ok(message.into())),
        Ok(Entry::Loss(_)) => None,
        Err(error) => Some(Err(error)),
    };
    conversation.entries().filter_map(offer).collect()
}

fn session(header: &Header) -> ImportSessionRequest {
    let extras = SessionExtras {
        created_at: header.created_at,
        pinned: header.is_pinned,
        archived: header.is_archived || header.is_private,
        origin_session_id: header.origin.clone(),
        ..Default::default()
    };
    ImportSessionRequest {
        session_id: header.id.clone(),
        title: header.title.clone(),
        source: header.source.into(),
        project: match &*header.folder {
            "" => String::new(),
            folder => project_of(Path::new(folder), &header.repository),
        },
        extras: Some(extras),
        unless_forgotten: true,
        ..Default::default()
    }
}

/// A source may name a conversation, or mark it, only after some turns. A title that it has here is left as it is.
async fn update(importer: &Importer, session: &Session, header: &Header) -> Result<()> {
    let title =
        (session.title.is_empty() && !header.title.is_empty()).then(|| header.title.clone());
    let archived = (header.is_private && !session.archived).then_some(true);
    if let Some(client) = importer.client.as_ref().filter(|_| title.is_some() || archived.is_some())
    {
        let (profile, session_id) = (importer.profile.clone(), session.session_id.clone());
        client
            .call(UpdateSessionRequest {
                profile,
                session_id,
                title,
                archived,
                ..Default::default()
            })
            .await?;
    }
    Ok(())
}
