//! Turns any stored history into one that every provider accepts. Pure.
//!
//! A transcript may hold two prompts in a row, a call without a result, or whatever an import
//! brought. The request is repaired, never the transcript, and only by adding or leaving out whole
//! entries, so that a longer history still begins with the same bytes.

use std::borrow::Cow;

use afterword_proto::{
    internal::v1::{MessageRecord, NewMessage},
    v1::{Part, Role, ToolCall, ToolResult, part::Kind},
};

use crate::model::BYTES_PER_ENTRY;

const NO_PROMPT: &str = "(no message)";
const NO_REPLY: &str = "(no reply)";

/// A message, stored or not.
#[derive(Clone, Copy)]
pub(crate) struct Said<'a> {
    pub(crate) role: Role,
    pub(crate) parts: &'a [Part],
}

impl<'a> From<&'a MessageRecord> for Said<'a> {
    fn from(message: &'a MessageRecord) -> Self {
        Self { role: message.role(), parts: &message.parts }
    }
}

impl<'a> From<&'a NewMessage> for Said<'a> {
    fn from(message: &'a NewMessage) -> Self {
        Self { role: message.role(), parts: &message.parts }
    }
}

impl<'a> Said<'a> {
    pub(crate) fn text(self) -> Cow<'a, str> {
        match self.parts {
            [Part { kind: Some(Kind::Text(text)), .. }] => text.into(),
            parts => Part::joined_text(parts).into(),
        }
    }
}

/// About how much of a model's window a stored message takes.
pub(crate) fn sent_bytes(message: &MessageRecord) -> usize {
    let sent = message.parts.iter().filter(|part| !matches!(part.kind, Some(Kind::Reasoning(_))));
    BYTES_PER_ENTRY + sent.map(prost::Message::encoded_len).sum::<usize>()
}

/// One message of a request, in no provider's dialect.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Entry<'a> {
    User(Cow<'a, str>),
    Assistant { text: Cow<'a, str>, calls: Vec<&'a ToolCall> },
    Result(Cow<'a, ToolResult>),
}

impl<'a> Entry<'a> {
    pub(crate) fn reply(text: impl Into<Cow<'a, str>>) -> Self {
        Self::Assistant { text: text.into(), calls: Vec::new() }
    }

    /// The bytes that the model will read.
    pub(crate) fn len(&self) -> usize {
        match self {
            Self::User(text) => text.len(),
            Self::Assistant { text, calls } => {
                text.len() + calls.iter().map(|c| c.name.len() + c.arguments.len()).sum::<usize>()
            }
            Self::Result(result) => result.text.len(),
        }
    }
}

/// Prompts and replies alternate, none is blank, and each call is followed by exactly one result.
pub(crate) fn repair<'a>(history: impl IntoIterator<Item = Said<'a>>) -> Vec<Entry<'a>> {
    let mut entries = Vec::new();
    let mut unanswered: Vec<&ToolCall> = Vec::new();
    let mut reply_is_due = false;
    let close =
        |call: &ToolCall| Entry::Result(Cow::Owned(ToolResult::unknown(call.call_id.clone())));

    for said in history {
        match said.role {
            Role::User => {
                entries.extend(unanswered.drain(..).map(close));
                if reply_is_due {
                    entries.push(Entry::reply(NO_REPLY));
                }
                entries.push(Entry::User(unless_blank(said.text(), NO_PROMPT)));
                reply_is_due = true;
            }
            Role::Assistant => {
                entries.extend(unanswered.drain(..).map(close));
                if !reply_is_due {
                    entries.push(Entry::User(NO_PROMPT.into()));
                }
                for call in said.parts.iter().filter_map(Part::as_tool_call) {
                    if !unanswered.iter().any(|earlier| earlier.call_id == call.call_id) {
                        unanswered.push(call);
                    }
                }
                reply_is_due = !unanswered.is_empty();
                let text = unless_blank(said.text(), if reply_is_due { "" } else { NO_REPLY });
                entries.push(Entry::Assistant { text, calls: unanswered.clone() });
            }
            Role::Tool => {
                for result in said.parts.iter().filter_map(Part::as_tool_result) {
                    if let Some(call) = unanswered.iter().position(|c| c.call_id == result.call_id)
                    {
                        unanswered.remove(call);
                        entries.push(Entry::Result(Cow::Borrowed(result)));
                    }
                }
            }
            Role::Unspecified => {}
        }
    }
    entries.extend(unanswered.into_iter().map(close));
    entries
}

fn unless_blank<'a>(text: Cow<'a, str>, fallback: &'static str) -> Cow<'a, str> {
    if text.trim().is_empty() { fallback.into() } else { text }
}

#[cfg(test)]
mod tests {
    use proptest::{collection::vec, prelude::*, test_runner::RngSeed};

    use super::*;

    fn history() -> impl Strategy<Value = Vec<NewMessage>> {
        let text = || "( |a|b)?".prop_map(Part::text);
        let call = "[xy]"
            .prop_map(|call_id| Kind::ToolCall(ToolCall { call_id, ..Default::default() }).into());
        let result = "[xyz]".prop_map(|id| Part::from(Kind::ToolResult(ToolResult::unknown(id))));
        let of = |role: Role| move |parts| NewMessage::new(role, parts);
        let message = prop_oneof![
            vec(text(), 0..3).prop_map(of(Role::User)),
            vec(prop_oneof![text(), call], 0..4).prop_map(of(Role::Assistant)),
            vec(result, 0..3).prop_map(of(Role::Tool)),
        ];
        vec(message, 0..12)
    }

    fn prompt() -> NewMessage {
        NewMessage::new(Role::User, vec![Part::text("next")])
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn any_history_becomes_one_that_a_strict_provider_accepts(mut history in history()) {
            history.push(prompt());
            let mut open: Vec<&str> = Vec::new();
            let mut users_turn = true;
            for entry in &repair(history.iter().map(Said::from)) {
                match entry {
                    Entry::Result(result) => {
                        let before = open.len();
                        open.retain(|id| *id != result.call_id);
                        prop_assert_eq!(open.len() + 1, before);
                    }
                    Entry::User(text) => {
                        prop_assert!(open.is_empty() && users_turn && !text.trim().is_empty());
                        users_turn = false;
                    }
                    Entry::Assistant { text, calls } => {
                        prop_assert!(open.is_empty() && !users_turn);
                        prop_assert!(!calls.is_empty() || !text.trim().is_empty());
                        open = calls.iter().map(|call| call.call_id.as_str()).collect();
                        users_turn = calls.is_empty();
                    }
                }
            }
        }

        #[test]
        fn a_later_request_extends_an_earlier_one(mut earlier in history(), later in history()) {
            earlier.push(prompt());
            let first = repair(earlier.iter().map(Said::from));
            let second = repair(earlier.iter().chain(&later).map(Said::from));
            prop_assert!(second.starts_with(&first));
        }
    }
}
