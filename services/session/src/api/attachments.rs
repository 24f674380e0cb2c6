//! Checks the attachments that come with a prompt or an import, and fills in what their data shows.

use std::mem::take;

use afterword_kit::{Error, Reason, Result, SessionId, blob, pool};
use afterword_proto::v1::{Attachment, Part};

use super::{Call, input};

const MAX_PER_PROMPT: usize = 16;

/// One that has no data is named by its hash, and must be the session's.
pub(super) async fn accept(
    call: &Call,
    session_id: &SessionId,
    given: Vec<Attachment>,
) -> Result<Vec<Part>> {
    require_few(given.len())?;
    let mut parts = Vec::new();
    for (index, mut attachment) in given.into_iter().enumerate() {
        let field = format!("attachments[{index}]");
        let is_stored = attachment.data.is_empty()
            && !input::label(&format!("{field}.sha256"), &attachment.sha256)?.is_empty();
        if is_stored {
            attachment.data = call.store.blob(session_id, &attachment.sha256).await?;
        }
        let max_bytes = call.node.options.limits.attachment_bytes;
        let described = move || describe(&field, &mut attachment, max_bytes).map(|()| attachment);
        let mut attachment = pool::run(call.store.name(), described).await??;
        if is_stored {
            attachment.data = Vec::new();
        }
        parts.push(attachment.into());
    }
    Ok(parts)
}

pub(super) fn describe(field: &str, attachment: &mut Attachment, max_bytes: usize) -> Result<()> {
    let Attachment { name, data, .. } = take(attachment);
    input::label(&format!("{field}.name"), &name)?;
    if data.len() > max_bytes {
        let message =
            format!("`{field}` has {} bytes; send one of {max_bytes} at most", data.len());
        return Err(Error::new(Reason::TooLarge, message));
    }
    *attachment = blob::attachment(name, data).map_err(|why| Error::invalid(field, why))?;
    Ok(())
}

/// A prompt's parts. It needs text or an attachment.
pub(super) fn prompt(text: String, attachments: Vec<Part>, max_bytes: usize) -> Result<Vec<Part>> {
    require_few(attachments.len())?;
    let check = if attachments.is_empty() { input::required_text } else { input::text };
    check("text", &text, max_bytes)?;
    Ok((!text.is_empty()).then(|| Part::text(text)).into_iter().chain(attachments).collect())
}

fn require_few(count: usize) -> Result<()> {
    if count > MAX_PER_PROMPT {
        let message = format!("the prompt has {count} attachments; send {MAX_PER_PROMPT} at most");
        return Err(Error::new(Reason::TooLarge, message));
    }
    Ok(())
}
