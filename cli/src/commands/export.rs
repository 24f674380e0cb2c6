//! `afterword export`: JSONL that ImportSession takes back, or Markdown to read.

use std::io::{self, Write};

use afterword_client::{
    v1::{part::Kind, *},
    wording::{fenced, harmless},
};
use afterword_kit::text::preview;
use anyhow::{Context, Result, ensure};
use prost::Message as _;

use super::Remote;
use crate::{
    args::{Export, Format},
    failure::Failure,
    output::Output,
};

pub(super) async fn run(remote: &Remote, args: Export) -> Result<()> {
    ensure!(
        !remote.output.json || args.format == Format::Jsonl,
        Failure::Usage("--json cannot go with --format markdown; leave one out")
    );
    let session_id = remote.session_or_latest(args.session).await?;
    let request = ExportSessionRequest { profile: remote.profile(), session_id };
    let mut responses = remote.client.sessions().export_session(request).await?.into_inner();
    let mut document = Markdown::new(io::stdout());
    while let Some(response) = responses.message().await? {
        match args.format {
            Format::Jsonl => Output::compact_json(&response)?,
            Format::Markdown => document.add(response)?,
        }
    }
    document.flush()
}

/// Prints the active messages. Every text is fenced or escaped, so none can become markup.
pub(super) struct Markdown<W> {
    out: W,
    position: u64,
    reset_after: u64,
    fragments: Vec<u8>,
    /// The last message, and the results that have followed it so far.
    held: Vec<Message>,
}

impl<W: Write> Markdown<W> {
    pub(super) fn new(out: W) -> Self {
        Self { out, position: 0, reset_after: 0, fragments: Vec::new(), held: Vec::new() }
    }

    pub(super) fn add(&mut self, mut response: ExportSessionResponse) -> Result<()> {
        if let Some(extras) = response.extras {
            self.reset_after = extras.reset_after_position;
            let title =
                if response.title.is_empty() { &response.session_id } else { &response.title };
            self.line(&format!("# {}", escaped(title)))?;
        }
        if let Some(Fragment { data, last }) = response.fragment {
            self.fragments.extend(data);
            if last {
                let whole = Message::decode(&*std::mem::take(&mut self.fragments));
                response.messages.push(whole.context("the server sent a broken message")?);
            }
        }
        for message in response.messages {
            if message.role() != Role::Tool {
                self.flush()?;
            }
            if !message.rewound && message.visibility() == Visibility::Normal {
                self.held.push(message);
            }
            self.position += 1;
            if self.position == self.reset_after {
                self.flush()?;
                self.line("\n---\n\n*The conversation was reset here.*")?;
            }
        }
        Ok(())
    }

    pub(super) fn flush(&mut self) -> Result<()> {
        Message::paired(self.held.drain(..)).iter().try_for_each(|piece| self.line(&section(piece)))
    }

    fn line(&mut self, text: &str) -> Result<()> {
        Ok(writeln!(self.out, "{}", harmless(text))?)
    }
}

fn section(message: &Message) -> String {
    let mark = if message.interrupted { " (interrupted)" } else { "" };
    let mut blocks = vec![format!("\n## {}{mark}", message.role().label())];
    for kind in message.parts.iter().filter_map(|part| part.kind.as_ref()) {
        match kind {
            Kind::Text(text) | Kind::ToolResult(ToolResult { text, .. }) => {
                blocks.push(fenced(text))
            }
            Kind::ToolCall(call) => blocks.push(format!(
                "Calls {}:\n\n{}",
                escaped(&call.name),
                fenced(&call.arguments)
            )),
            Kind::Attachment(attachment) => blocks.push(escaped(&attachment.label())),
            Kind::Reasoning(_) => {}
        }
    }
    blocks.join("\n\n")
}

pub(super) fn escaped(text: &str) -> String {
    let escape = |c: char| "\\`*_[]<>#&!|~$".contains(c).then_some('\\').into_iter().chain([c]);
    preview(text, usize::MAX).chars().flat_map(escape).collect()
}
