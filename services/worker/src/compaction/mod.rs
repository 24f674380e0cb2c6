//! Makes a summary of a history's earlier part. The owner stores it; if this fails, nothing has changed.

mod boundary;

use afterword_kit::{
    Error, Reason, Result,
    text::{abridge, cut},
};
use afterword_proto::{
    MAX_SUMMARY_BYTES,
    internal::v1::MessageRecord,
    v1::{Compaction, Part, Role},
};

use crate::{
    context::Context,
    conversation::MAX_RESULT_BYTES,
    history::History,
    model::{Deltas, Request},
    thinking,
};

const INSTRUCTION: &str = include_str!("../../prompts/summarise.md");

/// Of a longer record, such as a large import, the middle is left out.
const MAX_PIECES: usize = 32;
/// A model that cannot take this much of the record at once cannot summarise it.
const MIN_PIECE_BYTES: usize = 1024;

#[derive(Clone, Copy)]
pub(crate) enum Occasion<'a> {
    /// Between turns.
    Asked { focus: &'a str },
    /// In a turn, by the estimate.
    NearlyFull,
    /// In a turn, by the provider's word, which shows that the configured window may be too large.
    Overflowed,
}

/// `None` if there is nothing to gain.
pub(crate) async fn make(
    context: &Context<'_>,
    history: &History,
    occasion: Occasion<'_>,
) -> Result<Option<Compaction>> {
    let window = context.model.options.window_bytes();
    let Some(boundary) = boundary::choose(&history.messages, window, occasion) else {
        return Ok(None);
    };
    let covered = &history.messages[..boundary.covered];
    let mut piece_bytes = (window / 2).max(MIN_PIECE_BYTES);
    let mut summary = history.summary.as_ref().map(|summary| summary.text.clone());
    // Notes that a model with a larger window wrote have to be summarised themselves.
    let mut record = summary
        .take_if(|notes| notes.len() > piece_bytes / 2)
        .map(|notes| format!("notes: {notes}\n"))
        .unwrap_or_default();
    record.extend(covered.iter().map(|message| render(message)));
    let record = abridge(&record, piece_bytes * MAX_PIECES);
    let instruction = match occasion {
        Occasion::Asked { focus } if !focus.is_empty() => {
            format!("{INSTRUCTION}\nThe user wants the notes to focus on:\n{focus}")
        }
        _ => INSTRUCTION.trim_end().to_owned(),
    };

    let mut rest = &*record;
    while !rest.is_empty() {
        let piece = cut(rest, piece_bytes);
        let earlier = summary.as_ref().map(|notes| format!("Notes so far:\n{notes}\n\n"));
        let request = Request::plain(
            &instruction,
            format!("{}Record:\n{piece}", earlier.unwrap_or_default()),
        );
        match context.complete(&request, Deltas::Drop).await {
            Err(failed) if failed.overflowed && piece.len() / 2 >= MIN_PIECE_BYTES => {
                piece_bytes = piece.len() / 2
            }
            outcome => {
                let reply = outcome?;
                reply.require_whole()?;
                summary = Some(usable(Part::joined_text(&reply.message.parts).trim())?);
                rest = &rest[piece.len()..];
            }
        }
    }
    Ok(summary.zip(covered.last()).map(|(summary, last)| Compaction {
        summary,
        // The last one may be a prompt that the earlier summary had kept.
        through_position: history
            .summary
            .iter()
            .map(|earlier| earlier.through_position)
            .fold(last.position, u64::max),
        kept_position: boundary.kept.map(|kept| history.messages[kept].position),
        created_at: None,
    }))
}

fn render(message: &MessageRecord) -> String {
    let mut text = Part::labelled_text(&message.parts);
    match message.role() {
        Role::Tool => text = abridge(&text, MAX_RESULT_BYTES).into_owned(),
        Role::Assistant => text = thinking::answer(&text).to_owned(),
        Role::User | Role::Unspecified => {}
    }
    for call in message.parts.iter().filter_map(Part::as_tool_call) {
        text.push_str(&format!("\n[calls {} {}]", call.name, call.arguments));
    }
    // Indented, so that no line of a tool's result can pass for the user's.
    let is_sent = message.automatic && message.role() == Role::User;
    let speaker = if is_sent { "automatic prompt" } else { message.role().label() };
    format!("{speaker}: {}\n", text.replace('\n', "\n  "))
}

fn usable(summary: &str) -> Result<String> {
    let fault = match summary.len() {
        0 => "empty",
        1..=MAX_SUMMARY_BYTES => return Ok(summary.to_owned()),
        _ => "far too long",
    };
    let message = format!("the model's summary was {fault}; try again, or use another model");
    Err(Error::new(Reason::ModelRejected, message))
}
