//! A conversation from a source that only grows.
//!
//! A message's `external_id` is made of what it says, so it is known again in any later copy of its source.

use afterword_client::v1::*;
use afterword_formats::history::{ATTACHMENT_BYTES, fingerprint};
use anyhow::{Result, bail};

use super::{
    Importer,
    batch::Batches,
    earlier::{Earlier, Verdict},
};

pub(super) struct Upload {
    batches: Batches,
    earlier: Earlier,
    /// Its session was deleted here to be forgotten, so the rest is passed over.
    is_forgotten: bool,
}

impl Upload {
    pub(super) async fn begin(importer: &Importer, session: ImportSessionRequest) -> Result<Self> {
        let session = ImportSessionRequest { unless_forgotten: true, ..session };
        let (mut batches, mut earlier) = (Batches::new(importer, session), Earlier::default());
        batches.read_earlier(importer, |stored| earlier.add(stored)).await?;
        Ok(Self { batches, earlier, is_forgotten: false })
    }

    pub(super) async fn add(
        &mut self,
        importer: &mut Importer,
        mut message: Message,
    ) -> Result<()> {
        if self.is_forgotten {
            return Ok(());
        }
        message.external_id = match self.earlier.judge(fingerprint(&message), &message) {
            Verdict::New(external_id) => external_id,
            Verdict::Known => {
                importer.report.totals.already_there += 1;
                return Ok(());
            }
            Verdict::Conflict => bail!(
                "it is not what was imported as session `{}`, nor that with more at its end; rename its file, import it into another profile, or delete that session",
                self.batches.next.session_id
            ),
        };
        for part in &mut message.parts {
            if part
                .as_attachment()
                .is_some_and(|attachment| attachment.data.len() > ATTACHMENT_BYTES)
            {
                importer.report.skip(
                    &format!("session {}", self.batches.next.session_id),
                    "an image is over 20 MiB",
                );
                part.kind = None;
            }
        }
        message.parts.retain(|part| part.kind.is_some());
        let outcome = self.batches.add(importer, message).await;
        self.is_forgotten = importer.is_forgotten(outcome)?;
        Ok(())
    }

    pub(super) async fn finish(mut self, importer: &mut Importer) -> Result<()> {
        if self.is_forgotten {
            return Ok(());
        }
        let outcome = self.batches.send(importer).await;
        importer.is_forgotten(outcome).map(drop)
    }
}
