//! What a model is sent of each attachment. Pure.
//!
//! One that a provider would refuse becomes a note, or it would fail every later request of its session.

use afterword_proto::v1::Attachment;
use base64::{Engine, prelude::BASE64_STANDARD};

use super::{
    ModelOptions, Provider, Request,
    fit::{Piece, abridged},
};
use crate::conversation::{Content, Entry};

pub(super) struct Choice<'a> {
    pub(super) attachment: &'a Attachment,
    /// Why it is not sent, if it is not.
    pub(super) withheld: Option<&'static str>,
    /// How much of a file is sent.
    room: usize,
    /// It comes after the model's last answer.
    pub(super) is_new: bool,
}

/// One for each of the request's attachments, in order. If there are too many images, the newest are sent.
pub(super) fn choose<'a>(
    request: &Request<'a>,
    model: &ModelOptions,
    takes_images: bool,
) -> Vec<Choice<'a>> {
    let limits = model.provider.image_limits();
    let objection = |image: &Attachment, is_result: bool| match () {
        () if !takes_images => Some("this model cannot see images"),
        () if is_result && model.provider != Provider::Anthropic => {
            Some("this provider takes no image from a tool")
        }
        () if image.size > limits.bytes_each
            || image.width.max(image.height) > limits.pixels_a_side =>
        {
            Some("it is too large for this provider")
        }
        () => None,
    };
    let mut choices = Vec::new();
    for (number, entry) in (1..).zip(&request.entries) {
        let mut add = |content: &Content<'a>, is_result| {
            choices.extend(content.attachments.iter().map(|&attachment| Choice {
                attachment,
                withheld: objection(attachment, is_result).filter(|_| attachment.is_image()),
                room: content.file_room(model.window_bytes()),
                is_new: number == request.entries.len(),
            }));
        };
        match entry {
            Entry::Prompt(content) => add(content, false),
            Entry::Reply(_) => entry.steps().for_each(|step| add(&step.result, true)),
        }
    }

    let mut bytes = 0;
    let images = choices
        .iter_mut()
        .rev()
        .filter(|choice| choice.attachment.is_image() && choice.withheld.is_none());
    for (newer, choice) in images.enumerate() {
        bytes += choice.attachment.size;
        if newer >= limits.count || bytes > limits.bytes_in_all {
            choice.withheld =
                Some("newer images take all the room that this provider has for them");
        }
    }
    choices
}

impl Choice<'_> {
    /// How the model gets less than all of it, if it does.
    pub(super) fn shortfall(&self) -> Option<String> {
        let label = self.attachment.label();
        match self.withheld {
            Some(why) => Some(format!("{label} is not shown: {why}.")),
            None if !self.attachment.is_image() && self.attachment.size > self.room as u64 => Some(
                format!("{label} is too long for the model, which is shown its start and its end."),
            ),
            None => None,
        }
    }

    /// `data` is not read if it is withheld.
    pub(super) fn piece(&self, data: &[u8]) -> Piece<'static> {
        if self.withheld.is_some() {
            return Piece::Text(self.shortfall().unwrap_or_default().into());
        }
        if self.attachment.is_image() {
            return Piece::Image {
                media_type: self.attachment.media_type.clone(),
                base64: BASE64_STANDARD.encode(data),
            };
        }
        let text = String::from_utf8_lossy(data);
        let text = abridged(text.trim_start_matches('\u{feff}'), self.room);
        // Longer than any in the text, so that nothing in a file can pass for the user's next words.
        let fence = "`".repeat(text.split(|c| c != '`').map(str::len).fold(2, usize::max) + 1);
        Piece::Text(format!("{}\n{fence}\n{text}\n{fence}", self.attachment.label()).into())
    }
}
