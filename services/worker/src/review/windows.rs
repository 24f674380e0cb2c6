//! Splits a transcript into windows that fit a model. Pure.

use std::sync::Arc;

use afterword_kit::text::abridge;
use afterword_proto::{
    internal::v1::MessageRecord,
    v1::{Part, Role, ToolResult, part::Kind},
};

use crate::{conversation, head};

/// Below this a window shows too little to be worth a request; the provider may still take it.
pub(super) const MIN_ROOM: usize = 1024;

/// The first messages that fit `room` bytes, and at least one. It ends between turns if it can. A message
/// too large for any window is shown cut.
pub(super) fn first(messages: &[Arc<MessageRecord>], room: usize) -> Vec<Arc<MessageRecord>> {
    let mut left = room.max(MIN_ROOM);
    let mut window: Vec<Arc<MessageRecord>> = Vec::new();
    for message in messages.iter().map(|message| fit(message, room.max(MIN_ROOM))) {
        if sent_bytes(&message) > left && !window.is_empty() {
            let turn_start = window.iter().rposition(|earlier| earlier.role() == Role::User);
            let turn_start = turn_start.filter(|&start| start > 0 && message.role() != Role::User);
            window.truncate(turn_start.unwrap_or(window.len()));
            break;
        }
        left = left.saturating_sub(sent_bytes(&message));
        window.push(message);
    }
    window
}

/// With the head that it may get.
pub(super) fn sent_bytes(message: &MessageRecord) -> usize {
    conversation::sent_bytes(message)
        + if message.role() == Role::User { head::bytes(&message.recalled) } else { 0 }
}

fn fit(message: &Arc<MessageRecord>, room: usize) -> Arc<MessageRecord> {
    if sent_bytes(message) <= room {
        return Arc::clone(message);
    }
    let mut message = MessageRecord::clone(message);
    message.recalled.clear();
    let share = room / 2 / message.parts.len().max(1);
    for part in &mut message.parts {
        match &mut part.kind {
            Some(Kind::Text(text) | Kind::ToolResult(ToolResult { text, .. }))
                if text.len() > share =>
            {
                // People say what they want before or after what they paste, so both ends are kept.
                *text = abridge(text, share).into_owned();
            }
            Some(Kind::ToolCall(call)) if call.arguments.len() > share => call.arguments.clear(),
            Some(Kind::Attachment(attachment)) if message.role == i32::from(Role::User) => {
                *part = Part::text(attachment.label())
            }
            Some(Kind::Attachment(_)) => part.kind = None,
            _ => {}
        }
    }
    Arc::new(message)
}

#[cfg(test)]
mod tests {
    use proptest::{collection::vec, prelude::*, test_runner::RngSeed};

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn windows_fit_and_hold_every_message_once_in_order(
            shapes in vec((any::<bool>(), 0..1500usize), 0..30),
            room in MIN_ROOM..6000,
        ) {
            let messages: Vec<_> = (1..).zip(shapes).map(|(position, (by_user, length))| {
                let role = if by_user { Role::User } else { Role::Assistant }.into();
                let parts = vec![Part::text("é".repeat(length))];
                Arc::new(MessageRecord { position, role, parts, ..Default::default() })
            }).collect();

            let mut windows = Vec::<Vec<_>>::new();
            while let rest @ [_, ..] = &messages[windows.iter().map(Vec::len).sum()..] {
                windows.push(first(rest, room));
            }
            prop_assert!(windows.iter().flatten().map(|m| m.position).eq(1..=messages.len() as u64));
            for window in &windows {
                prop_assert!(window.iter().map(|m| sent_bytes(m)).sum::<usize>() <= room);
            }
            if messages.iter().map(|m| sent_bytes(m)).sum::<usize>() <= room {
                prop_assert_eq!(windows.concat(), messages);
                prop_assert!(windows.len() <= 1);
            }
        }
    }
}
