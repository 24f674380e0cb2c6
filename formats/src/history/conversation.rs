//! A conversation from a source that may go back on what it had. It is read row by row, as often as is needed, and each
//! reading gives the same messages with the same `external_id`s.

use std::collections::{HashMap, HashSet, VecDeque};

use afterword_kit::text::{cut, preview};
use afterword_proto::v1::{Message, Role, Visibility, part::Kind};
use anyhow::Result;
use prost::Message as _;
use prost_types::Timestamp;

use super::{fingerprint, row::Row};

/// A reply that is larger, with its results, goes on as another.
const MAX_REPLY_PARTS: usize = 500;
const MAX_REPLY_BYTES: usize = 8 << 20;
const MAX_ID_BYTES: usize = 120;

#[derive(Default)]
pub struct Header {
    pub id: String,
    pub title: String,
    pub source: &'static str,
    pub created_at: Option<Timestamp>,
    pub is_archived: bool,
    pub is_pinned: bool,
    /// Its source marks it as not to be remembered, so all of its messages are audit-only.
    pub is_private: bool,
    /// The one that it was forked from.
    pub origin: String,
    /// Where a coding agent worked, and the address of the repository there.
    pub folder: String,
    pub repository: String,
}

pub enum Entry {
    /// It is `rewound` if the source has abandoned it.
    Message(Message),
    /// An audit-only row, whose text the model is sent in place of all before it.
    Summary(Message),
    /// One of the things that cannot be taken over, in the plural.
    Loss(String),
}

#[derive(Clone, Copy)]
pub(super) struct Slot {
    /// The reader's own number for it.
    pub(super) row: usize,
    pub(super) is_abandoned: bool,
    /// It may be more of the reply before it.
    pub(super) goes_on: bool,
}

type Reader<'a> = Box<dyn FnMut(usize, &mut Row) -> Result<()> + 'a>;

pub struct Conversation<'a> {
    pub header: Header,
    slots: Vec<Slot>,
    read: Reader<'a>,
}

impl<'a> Conversation<'a> {
    pub(super) fn new(
        mut header: Header,
        slots: Vec<Slot>,
        read: impl FnMut(usize, &mut Row) -> Result<()> + 'a,
    ) -> Self {
        header.title = preview(&header.title, 200);
        Self { header, slots, read: Box::new(read) }
    }

    pub fn entries(&mut self) -> Entries<'_, 'a> {
        Entries {
            time: self.header.created_at,
            conversation: self,
            next_slot: 0,
            reply: None,
            ready: VecDeque::new(),
            occurrences: HashMap::new(),
        }
    }
}

pub struct Entries<'c, 'a> {
    conversation: &'c mut Conversation<'a>,
    next_slot: usize,
    /// The latest that a row has given, which is also that of a row without one.
    time: Option<Timestamp>,
    reply: Option<Reply>,
    ready: VecDeque<Entry>,
    occurrences: HashMap<String, u32>,
}

/// Sources write a reply as several rows, and the results of its first calls may come before its last.
struct Reply {
    message: Message,
    results: Vec<Message>,
    unanswered: HashSet<String>,
    last_call_id: String,
    bytes: usize,
}

impl Entries<'_, '_> {
    /// So much of some bytes as is the share of the rows that have been read.
    pub fn share_of(&self, bytes: u64) -> u64 {
        bytes.saturating_mul(self.next_slot as u64) / self.conversation.slots.len().max(1) as u64
    }

    fn read(&mut self, slot: Slot) -> Result<()> {
        let mut row = Row::default();
        (self.conversation.read)(slot.row, &mut row)?;
        self.time = row.time.or(self.time);
        if !slot.goes_on {
            self.end_reply();
        }
        let id = cut(&row.id, MAX_ID_BYTES).replace(|c: char| c.is_control() || c == '#', "");
        let created_at = self.time;
        let placed = |message| Message {
            rewound: slot.is_abandoned,
            created_at,
            external_id: id.clone(),
            ..message
        };
        for entry in row.entries {
            match entry {
                Entry::Message(message) => self.take(placed(message)),
                Entry::Summary(message) => {
                    self.end_reply();
                    let summary = self.named(placed(message));
                    let stands = !summary.rewound && !self.conversation.header.is_private;
                    self.ready.push_back(if stands {
                        Entry::Summary(summary)
                    } else {
                        Entry::Message(summary)
                    });
                }
                loss => self.ready.push_back(loss),
            }
        }
        Ok(())
    }

    fn take(&mut self, message: Message) {
        if let Some(reply) = self.reply.as_mut().filter(|reply| reply.takes(&message)) {
            return reply.add(message);
        }
        self.end_reply();
        if (message.role(), message.visibility()) == (Role::Assistant, Visibility::Normal) {
            self.reply = Some(Reply::new(message));
        } else {
            let message = self.named(message);
            self.ready.push_back(Entry::Message(message));
        }
    }

    fn end_reply(&mut self) {
        let Some(Reply { message, results, .. }) = self.reply.take() else { return };
        for message in [message].into_iter().chain(results) {
            let message = self.named(message);
            self.ready.push_back(Entry::Message(message));
        }
    }

    /// The name changes when the source adds to a reply, or takes a message for the user's words or no longer so.
    fn named(&mut self, mut message: Message) -> Message {
        if self.conversation.header.is_private {
            message.set_visibility(Visibility::AuditOnly);
        }
        let mut name = match std::mem::take(&mut message.external_id) {
            id if id.is_empty() => format!("{:016x}", fingerprint(&message)),
            id => id,
        };
        if message.role() == Role::Assistant && message.parts.len() > 1 {
            name += &format!("+{}", message.parts.len());
        }
        name += match message.visibility() {
            Visibility::ModelOnly => "/model",
            Visibility::AuditOnly => "/audit",
            Visibility::Normal | Visibility::Unspecified => "",
        };
        let count =
            self.occurrences.entry(name.clone()).and_modify(|count| *count += 1).or_insert(1);
        let external_id = if *count == 1 { name } else { format!("{name}/{count}") };
        Message { external_id, ..message }
    }
}

impl Iterator for Entries<'_, '_> {
    type Item = Result<Entry>;

    fn next(&mut self) -> Option<Self::Item> {
        while self.ready.is_empty() {
            let Some(slot) = self.conversation.slots.get(self.next_slot).copied() else {
                self.end_reply();
                break;
            };
            self.next_slot += 1;
            if let Err(error) = self.read(slot) {
                return Some(Err(error));
            }
        }
        self.ready.pop_front().map(Ok)
    }
}

impl Reply {
    fn new(mut first: Message) -> Self {
        let parts = std::mem::take(&mut first.parts);
        let mut reply = Self {
            message: first.clone(),
            results: Vec::new(),
            unanswered: HashSet::new(),
            last_call_id: String::new(),
            bytes: 0,
        };
        reply.add(Message { parts, ..first });
        reply
    }

    fn takes(&self, next: &Message) -> bool {
        let has_room = self.message.parts.len() + next.parts.len() <= MAX_REPLY_PARTS
            && self.bytes + next.encoded_len() <= MAX_REPLY_BYTES;
        let is_open = self.results.is_empty() || !self.unanswered.is_empty();
        next.rewound == self.message.rewound
            && next.visibility() == Visibility::Normal
            && match next.role() {
                Role::Tool => self.bytes <= MAX_REPLY_BYTES,
                Role::Assistant => has_room && is_open,
                Role::User | Role::Unspecified => false,
            }
    }

    fn add(&mut self, mut more: Message) {
        self.bytes += more.encoded_len();
        for kind in more.parts.iter_mut().filter_map(|part| part.kind.as_mut()) {
            match kind {
                Kind::ToolCall(call) => {
                    self.last_call_id.clone_from(&call.call_id);
                    self.unanswered.insert(call.call_id.clone());
                }
                Kind::ToolResult(result) => {
                    // A source without ids has one call at a time, and may keep no result of some.
                    if result.call_id.is_empty() {
                        result.call_id.clone_from(&self.last_call_id);
                        self.unanswered.clear();
                    }
                    self.unanswered.remove(&result.call_id);
                }
                _ => {}
            }
        }
        match more.role() {
            Role::Tool => self.results.push(more),
            _ => self.message.parts.extend(more.parts),
        }
    }
}
