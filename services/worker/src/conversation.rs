//! Turns any stored history into one that every provider accepts. Pure.
//!
//! A transcript may hold two prompts in a row, a call without a result, or whatever an import
//! brought. The request is repaired, never the transcript, and only by adding or leaving out whole
//! entries, so that a longer history still begins with the same bytes.

use std::borrow::Cow;

use afterword_proto::{
    internal::v1::{MessageRecord, NewMessage},
    v1::{Attachment, Part, RecalledItem, Role, ToolCall, ToolResult, part::Kind},
};

use crate::thinking;

/// Cautious, since code and most scripts other than Latin take more tokens than English does.
pub(crate) const BYTES_PER_TOKEN: usize = 3;
/// What a chat template adds to each message.
const BYTES_PER_ENTRY: usize = 8 * BYTES_PER_TOKEN;

const NO_PROMPT: &str = "(no message)";
const NO_REPLY: &str = "(no reply)";
const NO_OUTPUT: &str = "(no output)";

/// What a model is sent of one result, and of one message's files, however large its window.
pub(crate) const MAX_RESULT_BYTES: usize = 48 << 10;
const MAX_FILE_BYTES: usize = 512 << 10;
/// Providers scale an image to about 1,600 tokens.
const BYTES_PER_IMAGE: usize = 4800;

/// A message, stored or not.
#[derive(Clone, Copy)]
pub(crate) struct Said<'a> {
    pub(crate) role: Role,
    pub(crate) parts: &'a [Part],
    /// `None` for what the worker has written itself.
    pub(crate) said_at: Option<i64>,
    pub(crate) recalled: &'a [RecalledItem],
    pub(crate) is_automatic: bool,
    /// It is the start of a reply, with no call.
    is_cut: bool,
}

impl<'a> From<&'a MessageRecord> for Said<'a> {
    fn from(message: &'a MessageRecord) -> Self {
        Self {
            role: message.role(),
            parts: &message.parts,
            said_at: Some(message.created_at),
            recalled: &message.recalled,
            is_automatic: message.automatic,
            is_cut: message.interrupted
                && message.role() == Role::Assistant
                && message.parts.iter().all(|part| part.as_tool_call().is_none()),
        }
    }
}

impl<'a> From<&'a NewMessage> for Said<'a> {
    fn from(message: &'a NewMessage) -> Self {
        Self {
            role: message.role(),
            parts: &message.parts,
            said_at: None,
            recalled: &[],
            is_automatic: false,
            is_cut: false,
        }
    }
}

/// About how much of a large window a stored message takes.
pub(crate) fn sent_bytes(message: &MessageRecord) -> usize {
    let bytes = |part: &Part| match &part.kind {
        Some(Kind::Text(text)) => text.len(),
        Some(Kind::ToolCall(call)) => call.name.len() + call.arguments.len(),
        Some(Kind::ToolResult(result)) => result.text.len().min(MAX_RESULT_BYTES),
        Some(Kind::Attachment(attachment)) => attachment_bytes(attachment, MAX_FILE_BYTES),
        Some(Kind::Reasoning(_)) | None => 0,
    };
    BYTES_PER_ENTRY + message.parts.iter().map(bytes).sum::<usize>()
}

fn attachment_bytes(attachment: &Attachment, file_room: usize) -> usize {
    match attachment.is_image() {
        true => BYTES_PER_IMAGE,
        false => usize::try_from(attachment.size).unwrap_or(usize::MAX).min(file_room),
    }
}

/// One side's say in a request, in no provider's dialect.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Entry<'a> {
    Prompt(Content<'a>),
    /// It has text or a call.
    Reply(Vec<Block<'a>>),
}

#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Content<'a> {
    pub(crate) text: Cow<'a, str>,
    pub(crate) attachments: Vec<&'a Attachment>,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Block<'a> {
    /// Never blank.
    Text {
        text: Cow<'a, str>,
        provider_data: &'a [u8],
    },
    Reasoning {
        text: &'a str,
        provider_data: &'a [u8],
    },
    Step(Step<'a>),
}

/// A call with its result, so that no request can have one without the other.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Step<'a> {
    pub(crate) call: &'a ToolCall,
    pub(crate) provider_data: &'a [u8],
    pub(crate) result: Content<'a>,
    pub(crate) failed: bool,
    /// Its result is never cut.
    pub(crate) is_whole: bool,
}

impl<'a> Entry<'a> {
    pub(crate) fn prompt(text: impl Into<Cow<'a, str>>) -> Self {
        Self::Prompt(Content { text: text.into(), attachments: Vec::new() })
    }

    pub(crate) fn reply(text: impl Into<Cow<'a, str>>) -> Self {
        Self::Reply(vec![Block::Text { text: text.into(), provider_data: &[] }])
    }

    pub(crate) fn steps(&self) -> impl Iterator<Item = &Step<'a>> {
        let blocks = match self {
            Self::Prompt(_) => &[][..],
            Self::Reply(blocks) => blocks,
        };
        blocks
            .iter()
            .filter_map(|block| if let Block::Step(step) = block { Some(step) } else { None })
    }

    pub(crate) fn steps_mut(&mut self) -> impl Iterator<Item = &mut Step<'a>> {
        let blocks = if let Self::Reply(blocks) = self { &mut blocks[..] } else { &mut [] };
        blocks
            .iter_mut()
            .filter_map(|block| if let Block::Step(step) = block { Some(step) } else { None })
    }

    /// About how much of a window of `window` bytes this takes.
    pub(crate) fn len(&self, window: usize) -> usize {
        let block_len = |block: &Block<'_>| match block {
            Block::Text { text, .. } => text.len(),
            Block::Reasoning { .. } => 0,
            Block::Step(step @ Step { call, result, .. }) => {
                let shown =
                    result.text.len().min(step.result_room(window)) + result.attached_len(window);
                BYTES_PER_ENTRY + call.name.len() + call.arguments.len() + shown
            }
        };
        BYTES_PER_ENTRY
            + match self {
                Self::Prompt(content) => content.text.len() + content.attached_len(window),
                Self::Reply(blocks) => blocks.iter().map(block_len).sum(),
            }
    }
}

impl Content<'_> {
    /// How much the model is sent of each of these files.
    pub(crate) fn file_room(&self, window: usize) -> usize {
        let files = self.attachments.iter().filter(|attachment| !attachment.is_image()).count();
        (window / 3).min(MAX_FILE_BYTES) / files.max(1)
    }

    fn attached_len(&self, window: usize) -> usize {
        let room = self.file_room(window);
        self.attachments.iter().map(|attachment| attachment_bytes(attachment, room)).sum()
    }
}

impl Step<'_> {
    /// How much the model is sent of the result's text.
    pub(crate) fn result_room(&self, window: usize) -> usize {
        if self.is_whole { usize::MAX } else { (window / 4).min(MAX_RESULT_BYTES) }
    }
}

/// Prompts and replies alternate, none is blank, and a reply with calls is followed by another reply.
///
/// `head` is given each of the user's messages with its text, and says what is to stand before that.
pub(crate) fn repair<'a>(
    history: impl IntoIterator<Item = Said<'a>>,
    mut head: impl FnMut(&Said<'a>, &str) -> Option<String>,
) -> Vec<Entry<'a>> {
    let mut entries = Vec::new();
    let mut unanswered: Vec<&str> = Vec::new();
    let mut reply_is_due = false;
    let mut history = history.into_iter().peekable();
    while let Some(said @ Said { role, parts, is_cut, .. }) = history.next() {
        match role {
            // Unless its turn ended with it, it is written afresh.
            _ if is_cut && history.peek().is_none_or(|next| next.role != Role::User) => {}
            Role::User => {
                entries.extend(reply_is_due.then(|| Entry::reply(NO_REPLY)));
                let mut content = prompt(parts);
                if let Some(head) = head(&said, &content.text) {
                    content.text = format!("{head}\n\n{}", content.text).into();
                }
                entries.push(Entry::Prompt(content));
                reply_is_due = true;
            }
            Role::Assistant => {
                entries.extend((!reply_is_due).then(|| Entry::prompt(NO_PROMPT)));
                let reply = Entry::Reply(blocks(parts));
                unanswered = reply.steps().map(|step| &*step.call.call_id).collect();
                reply_is_due = !unanswered.is_empty();
                entries.push(reply);
            }
            Role::Tool => {
                if let Some(Entry::Reply(blocks)) = entries.last_mut() {
                    fill_in(blocks, &mut unanswered, parts);
                }
            }
            Role::Unspecified => {}
        }
    }
    entries
}

fn prompt(parts: &[Part]) -> Content<'_> {
    let attachments: Vec<_> = parts.iter().filter_map(Part::as_attachment).collect();
    let text = match parts {
        [Part { kind: Some(Kind::Text(text)), .. }] => text.into(),
        parts => Part::joined_text(parts).into(),
    };
    Content {
        text: unless_blank(text, if attachments.is_empty() { NO_PROMPT } else { "" }),
        attachments,
    }
}

/// Each call's outcome is unknown until its result turns up.
fn blocks(parts: &[Part]) -> Vec<Block<'_>> {
    let mut blocks = Vec::new();
    for Part { kind, provider_data } in parts {
        let is_repeat = |id: &str| {
            blocks.iter().any(|block| matches!(block, Block::Step(step) if step.call.call_id == id))
        };
        blocks.push(match kind {
            // What was imported, or broke off, may still have its thinking in it.
            Some(Kind::Text(text)) => match thinking::answer(text) {
                answer if answer.trim().is_empty() => continue,
                answer => Block::Text { text: answer.into(), provider_data },
            },
            Some(Kind::Reasoning(text)) => Block::Reasoning { text, provider_data },
            Some(Kind::ToolCall(call)) if !is_repeat(&call.call_id) => {
                let result = Content { text: ToolResult::UNKNOWN.into(), attachments: Vec::new() };
                Block::Step(Step { call, provider_data, result, failed: true, is_whole: false })
            }
            _ => continue,
        });
    }
    if blocks.iter().all(|block| matches!(block, Block::Reasoning { .. })) {
        blocks.push(Block::Text { text: NO_REPLY.into(), provider_data: &[] });
    }
    blocks
}

/// Gives each call the first result that names it, with the attachments that follow that result.
fn fill_in<'a>(blocks: &mut [Block<'a>], unanswered: &mut Vec<&str>, parts: &'a [Part]) {
    for (index, part) in parts.iter().enumerate() {
        let Some(result) =
            part.as_tool_result().filter(|result| unanswered.contains(&&*result.call_id))
        else {
            continue;
        };
        unanswered.retain(|id| *id != result.call_id);
        for block in &mut *blocks {
            if let Block::Step(step) = block
                && step.call.call_id == result.call_id
            {
                let attachments =
                    parts[index + 1..].iter().map_while(Part::as_attachment).collect();
                step.result =
                    Content { text: unless_blank((&result.text).into(), NO_OUTPUT), attachments };
                step.failed = result.failed;
            }
        }
    }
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
        let result = ("[xyz]", "[ r]").prop_map(|(call_id, text)| {
            Part::from(Kind::ToolResult(ToolResult { call_id, text, failed: false }))
        });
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
        fn any_history_alternates_and_has_nothing_blank(mut history in history()) {
            history.push(prompt());
            let mut users_turn = true;
            for entry in &repair(history.iter().map(Said::from), |_, _| None) {
                match entry {
                    Entry::Prompt(content) => prop_assert!(users_turn && !content.text.trim().is_empty()),
                    Entry::Reply(blocks) => prop_assert!(!users_turn && !blocks.is_empty()),
                }
                prop_assert!(entry.steps().all(|step| !step.result.text.trim().is_empty()));
                users_turn = matches!(entry, Entry::Reply(_)) && entry.steps().next().is_none();
            }
        }

        #[test]
        fn a_later_request_extends_an_earlier_one(mut earlier in history(), later in history()) {
            earlier.push(prompt());
            let first = repair(earlier.iter().map(Said::from), |_, _| None);
            let second = repair(earlier.iter().chain(&later).map(Said::from), |_, _| None);
            prop_assert!(second.starts_with(&first));
        }
    }
}
