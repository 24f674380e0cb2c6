//! A stored message as clients see it. The store makes pages of these, and the session service events and exports.

use crate::{
    internal::v1::MessageRecord,
    timestamp,
    v1::{self, Part, part::Kind},
};

/// All that one message or run may hold, to fit a gRPC client's default limit.
pub const CONTENT_BYTES: usize = (4 << 20) - (256 << 10);
/// How much of that its parts may take.
pub const PARTS_BYTES: usize = 3 << 20;

pub fn message(record: MessageRecord) -> v1::Message {
    let mut message =
        v1::Message { text: Part::joined_text(&record.parts), ..whole_message(record) };
    let mut room = Room::new(PARTS_BYTES);
    message.parts.iter_mut().for_each(|part| room.fit_part(part));
    room.left += CONTENT_BYTES - PARTS_BYTES;
    room.fit(&mut message.text);
    v1::Message { truncated: room.exceeded, ..message }
}

/// Uncut, and without its derived `text`. It may be too large for one response.
pub fn whole_message(record: MessageRecord) -> v1::Message {
    v1::Message {
        message_id: record.message_id,
        role: record.role,
        parts: record.parts,
        text: String::new(),
        turn_id: record.turn_id,
        turn_ordinal: record.turn_ordinal,
        visibility: record.visibility,
        interrupted: record.interrupted,
        rewound: record.rewound_by.is_some(),
        created_at: Some(timestamp(record.created_at)),
        external_id: record.external_id.unwrap_or_default(),
        truncated: false,
        steering: record.steering,
        automatic: record.automatic,
        origin_message_id: record.origin_message_id.unwrap_or_default(),
        recalled: record.recalled,
    }
}

/// Bytes that several fields share, first come first served.
pub struct Room {
    left: usize,
    /// Something was cut.
    pub exceeded: bool,
}

impl Room {
    pub fn new(bytes: usize) -> Self {
        Self { left: bytes, exceeded: false }
    }

    pub fn fit(&mut self, text: &mut String) {
        let kept = text.floor_char_boundary(self.left);
        self.exceeded |= kept < text.len();
        self.left -= kept;
        text.truncate(kept);
    }

    fn fit_part(&mut self, part: &mut Part) {
        let mut fit = |texts: &mut [&mut String]| texts.iter_mut().for_each(|text| self.fit(text));
        match &mut part.kind {
            Some(Kind::Text(text) | Kind::Reasoning(text)) => fit(&mut [text]),
            Some(Kind::ToolCall(call)) => {
                fit(&mut [&mut call.call_id, &mut call.name, &mut call.arguments])
            }
            Some(Kind::ToolResult(result)) => fit(&mut [&mut result.call_id, &mut result.text]),
            Some(Kind::Attachment(attachment)) => fit(&mut [&mut attachment.name]),
            None => {}
        }
        match self.left.checked_sub(part.provider_data.len()) {
            Some(left) => self.left = left,
            // Half of an opaque value is of no use to anyone.
            None => (part.provider_data, self.exceeded) = (Vec::new(), true),
        }
    }
}
