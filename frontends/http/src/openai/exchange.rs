//! A conversation as a chat client sees it: prompts, each with the text that answered it. Pure.

use afterword_proto::v1::{Attachment, Message, Part, Role, part::Kind};
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use prost_types::Timestamp;

/// Begins what Afterword itself says in a reply.
pub(super) const NOTICE: &str = "[Afterword: ";
pub(super) const AFRESH: &str =
    "[Afterword: the server was interrupted, and this reply starts afresh";

/// Where the page has a session, as a notice says.
pub(super) fn place_of(session_id: &str) -> String {
    format!("#/chat/{}", utf8_percent_encode(session_id, NON_ALPHANUMERIC))
}

#[derive(Clone, Debug, Default)]
pub(super) struct Prompt {
    pub(super) text: String,
    /// Each has its `sha256`, and a client's its data.
    pub(super) attachments: Vec<Attachment>,
}

impl Prompt {
    pub(super) fn is_empty(&self) -> bool {
        self.text.trim().is_empty() && self.attachments.is_empty()
    }

    pub(super) fn message(&self) -> Message {
        let text = (!self.text.is_empty()).then(|| Part::text(&self.text));
        let parts =
            text.into_iter().chain(self.attachments.iter().cloned().map(Part::from)).collect();
        Message { role: Role::User.into(), parts, ..Message::default() }
    }

    fn hashes(&self) -> impl Iterator<Item = &str> {
        self.attachments.iter().map(|attachment| &*attachment.sha256)
    }
}

impl PartialEq for Prompt {
    fn eq(&self, other: &Self) -> bool {
        self.text.trim() == other.text.trim() && self.hashes().eq(other.hashes())
    }
}

#[derive(Clone, Debug, Default)]
pub(super) struct Exchange {
    /// Empty before a greeting.
    pub(super) prompt: Prompt,
    pub(super) reply: String,
}

impl Exchange {
    pub(super) fn add_reply(&mut self, text: &str) {
        if !text.trim().is_empty() {
            self.reply.push_str(if self.reply.is_empty() { "" } else { "\n\n" });
            self.reply.push_str(text);
        }
    }

    pub(super) fn messages(&self, with_prompt: bool) -> impl Iterator<Item = Message> {
        let reply = || Message {
            role: Role::Assistant.into(),
            text: self.reply.clone(),
            ..Message::default()
        };
        let prompt = (with_prompt && !self.prompt.is_empty()).then(|| self.prompt.message());
        prompt.into_iter().chain((!self.reply.is_empty()).then(reply))
    }
}

/// An exchange in a session.
#[derive(Debug, Default)]
pub(super) struct Stored {
    pub(super) exchange: Exchange,
    /// Of its first two messages.
    pub(super) message_ids: Vec<String>,
    pub(super) last_message_id: String,
    pub(super) said_at: Option<Timestamp>,
    /// Its session is a fork, and has it from its origin.
    pub(super) is_copy: bool,
    /// Its last message is a reply that was not cut short.
    pub(super) is_answered: bool,
    /// Where its reply's last message begins, if that was cut short.
    cut_from: Option<usize>,
}

impl Stored {
    pub(super) fn add(all: &mut Vec<Self>, message: Message) {
        let role = message.role();
        if role == Role::User || all.is_empty() {
            all.push(Self::default());
        }
        let Some(last) = all.last_mut() else { return };
        let has_calls = message.parts.iter().any(|part| part.as_tool_call().is_some());
        last.is_answered = role == Role::Assistant && !message.interrupted && !has_calls;
        last.is_copy = !message.origin_message_id.is_empty();
        if last.message_ids.len() < 2 {
            last.message_ids.push(message.message_id.clone());
        }
        (last.last_message_id, last.said_at) =
            (message.message_id, last.said_at.or(message.created_at));
        match role {
            Role::User => {
                let attached = |part: Part| {
                    if let Kind::Attachment(file) = part.kind? { Some(file) } else { None }
                };
                let attachments = message.parts.into_iter().filter_map(attached).collect();
                last.exchange.prompt = Prompt { text: message.text, attachments };
            }
            Role::Assistant => {
                let start = last.go_on(&message.text);
                last.cut_from = message.interrupted.then_some(start);
            }
            Role::Tool | Role::Unspecified => {}
        }
    }

    /// Adds to its reply, in place of a message that was cut short. Gives where that begins.
    pub(super) fn go_on(&mut self, text: &str) -> usize {
        let start = self.cut_from.take().unwrap_or(self.exchange.reply.len());
        self.exchange.reply.truncate(start);
        self.exchange.add_reply(text);
        start
    }

    /// Whether a client has this reply. It may have only the start of one that it stopped, and of one that it was given a
    /// notice in. Clients also trim and reflow what they are sent.
    pub(super) fn has_reply(&self, theirs: &str, may_be_cut: bool) -> bool {
        // What came before that may never have been stored.
        if theirs.contains(AFRESH) {
            return true;
        }
        let (theirs, has_notice) =
            theirs.split_once(NOTICE).map_or((theirs, false), |(before, _)| (before, true));
        let mut ours = marks(&self.exchange.reply);
        marks(theirs).all(|mark| ours.next() == Some(mark))
            && (ours.next().is_none() || may_be_cut || has_notice || !self.is_answered)
    }
}

/// A text without its white space.
pub(super) fn marks(text: &str) -> impl Iterator<Item = char> {
    text.chars().filter(|mark| !mark.is_whitespace())
}
