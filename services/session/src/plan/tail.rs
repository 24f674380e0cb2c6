//! What an undo would hide, worked out from a session's active rows, read from the newest back.

use std::collections::HashSet;

use afterword_kit::{Error, MessageId, Reason, Result};
use afterword_proto::{
    internal::v1::MessageRecord,
    v1::{Part, RoleCounts, ToolCall, ToolResult, Visibility},
};

use super::{files::summary, is_reviewable, list_preview};

/// How far back to go. Only turns that the user started count, and a turn goes whole.
pub(crate) enum Reach {
    /// This many, or all if there are fewer.
    Turns(u32),
    /// The turn that holds this message.
    Message(MessageId),
    /// As `Message`, but what that turn has before the message stays.
    Row(MessageId),
}

/// Every active row from one prompt on.
#[derive(Clone, Debug, Default)]
pub(crate) struct Tail {
    pub(crate) prompt: MessageRecord,
    pub(super) turns: u32,
    pub(super) tally: Tally,
    /// For `Reach::Row`: those of its rows that stay, newest first, and the position of the first that goes.
    pub(super) spared: Vec<MessageRecord>,
    pub(super) from_position: u64,
    /// Those that may have run, oldest first, each with a summary in place of its arguments.
    pub(crate) calls: Vec<ToolCall>,
    /// Of the last turn, newest first.
    pub(super) steering: Vec<Vec<Part>>,
    /// Of the rows that stay: the last one's turn, and the last that a list would show.
    pub(super) previous_turn: Option<(String, u32)>,
    pub(super) previous_preview: Option<String>,
}

#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Tally {
    pub(super) rows: u32,
    pub(super) reviewable: u64,
    pub(super) displayed: RoleCounts,
}

pub(crate) struct Survey {
    reach: Reach,
    seen: Tally,
    steering: Vec<Vec<Part>>,
    /// Newest first. The tail's are those before the last prompt that was seen.
    calls: Vec<ToolCall>,
    calls_in_tail: usize,
    refused: HashSet<String>,
    cut_off: HashSet<String>,
    /// The message that `reach` names has been seen.
    found: bool,
    spared: Vec<MessageRecord>,
    found_at: u64,
    tail: Option<Tail>,
    reached: bool,
}

impl Survey {
    pub(crate) fn new(reach: Reach) -> Self {
        Self {
            reach,
            seen: Tally::default(),
            steering: Vec::new(),
            calls: Vec::new(),
            calls_in_tail: 0,
            refused: HashSet::new(),
            cut_off: HashSet::new(),
            found: false,
            spared: Vec::new(),
            found_at: 0,
            tail: None,
            reached: false,
        }
    }

    /// Takes the next older row, and returns whether the one before it is wanted too.
    pub(crate) fn push(&mut self, message: MessageRecord) -> bool {
        if let Some(tail) = &mut self.tail {
            tail.previous_turn
                .get_or_insert_with(|| (message.turn_id.clone(), message.turn_ordinal));
            tail.previous_preview = tail.previous_preview.take().or_else(|| list_preview(&message));
            if self.reached {
                return tail.previous_preview.is_none();
            }
        }

        self.seen.rows += 1;
        self.seen.reviewable += u64::from(is_reviewable(&message));
        *self.seen.displayed.of(message.role()) +=
            u32::from(message.visibility() == Visibility::Normal);
        match &self.reach {
            Reach::Row(_) if self.found => self.spared.push(message.clone()),
            Reach::Message(id) | Reach::Row(id) if id.as_str() == message.message_id => {
                (self.found, self.found_at) = (true, message.position);
            }
            _ => {}
        }
        self.note_calls(&message.parts);
        if message.starts_turn() {
            self.calls_in_tail = self.calls.len();
            let turns = self.tail.as_ref().map_or(0, |tail| tail.turns) + 1;
            self.reached =
                self.found || matches!(self.reach, Reach::Turns(wanted) if turns >= wanted);
            let steering = std::mem::take(&mut self.steering);
            self.tail = Some(Tail {
                prompt: message,
                turns,
                tally: self.seen,
                steering,
                ..Tail::default()
            });
        } else if message.steering && self.tail.is_none() {
            self.steering.push(message.parts);
        }
        true
    }

    fn note_calls(&mut self, parts: &[Part]) {
        for result in parts.iter().filter_map(Part::as_tool_result) {
            self.refused.extend(result.is_refusal().then(|| result.call_id.clone()));
            self.cut_off
                .extend((result.text == ToolResult::UNKNOWN).then(|| result.call_id.clone()));
        }
        let (mut calls, mut has_begun) =
            (Vec::from_iter(parts.iter().filter_map(Part::as_tool_call)), true);
        // Whatever changes something waits for the calls before it, so it never began after one that was cut off. But
        // children run side by side.
        calls.retain(|call| {
            let counts = has_begun || call.name == ToolCall::DELEGATE;
            has_begun &= !self.cut_off.contains(&call.call_id);
            counts
        });
        let calls = calls.into_iter().rev().filter(|call| !self.refused.remove(&call.call_id));
        self.calls.extend(calls.map(|call| ToolCall {
            call_id: call.call_id.clone(),
            name: call.name.clone(),
            arguments: summary(call),
        }));
    }

    pub(crate) fn finish(mut self) -> Result<Tail> {
        self.calls.truncate(self.calls_in_tail);
        self.calls.reverse();
        let (calls, spared, from_position) = (self.calls, self.spared, self.found_at);
        match (self.reach, self.tail.map(|tail| Tail { calls, spared, from_position, ..tail })) {
            (Reach::Message(_) | Reach::Row(_), Some(tail)) if self.reached => Ok(tail),
            (Reach::Message(id) | Reach::Row(id), _) => {
                let advice = "it may have been undone or reset; list the messages again";
                Err(Error::new(
                    Reason::MessageNotFound,
                    format!("message `{id}` is in no turn on display; {advice}"),
                ))
            }
            (Reach::Turns(_), Some(tail)) => Ok(tail),
            (Reach::Turns(_), None) => Err(Error::new(
                Reason::NothingToUndo,
                "there is no turn on display; send a message first",
            )),
        }
    }
}
