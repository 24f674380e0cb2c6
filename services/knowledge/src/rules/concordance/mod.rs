//! What the rules need to know of a conversation, whatever is proposed: who used each word, which secrets it gives, and
//! where a quote can be. Pure.
//!
//! It is given each message and file once, and keeps fingerprints rather than text. An [`Inquiry`](super::Inquiry) consults
//! it, and then asks for the few messages that it has to see whole.

mod passages;
mod pieces;
mod secrets;
mod sieve;

use std::{
    collections::{HashMap, HashSet},
    mem::take,
};

use afterword_proto::{
    internal::v1::MessageRecord,
    v1::{Attachment, Part, Role, ToolCall, ToolResult},
};

use self::{
    passages::Passages,
    pieces::Pieces,
    secrets::Secrets,
    sieve::{Fingerprint, Sieve},
};
use super::{
    passage::{Passage, Source, plain_arguments},
    quote::Quote,
    secret::holds_secret,
};
use crate::words::each_word;

/// Their traffic repeats the profile's knowledge, which is evidence of nothing.
const OWN_TOOLS: &[&str] = &["memory", "skill_view", "skill_manage"];
/// They repeat other conversations, or the model's own words: no evidence either, but they can carry what was planted.
const HEARSAY_TOOLS: &[&str] = &["session_search", ToolCall::DELEGATE, ToolCall::SCHEDULE];

/// The words of a larger file go into a sieve of half its size, since a table of figures has millions. A word that the
/// sieve wrongly takes for the file's can only make a proposal wait for approval.
const LARGE_FILE_BYTES: usize = 256 << 10;

/// Where a word occurs.
#[derive(Clone, Copy, Default)]
pub(super) struct Seen {
    pub(super) by_user: bool,
    pub(super) in_result: bool,
    pub(super) in_worked_call: bool,
    pub(super) in_failed_call: bool,
    /// A call that worked had it before any result did, so the agent did not take it from one.
    pub(super) agents_own: bool,
}

impl Seen {
    /// Adds what a later stretch of the conversation shows.
    pub(super) fn add(&mut self, later: Self) {
        self.agents_own |= later.agents_own && !self.in_result;
        self.by_user |= later.by_user;
        self.in_result |= later.in_result;
        self.in_worked_call |= later.in_worked_call;
        self.in_failed_call |= later.in_failed_call;
    }
}

#[derive(Default)]
pub struct Concordance {
    /// By root.
    words: HashMap<Fingerprint, Seen>,
    /// By root: the last call that worked, held no secret, and had the word before the user did.
    backing_calls: HashMap<Fingerprint, Passage>,
    secrets: Secrets,
    passages: Passages,
    /// By hash.
    files: HashSet<Fingerprint>,
    large_files: Vec<Sieve>,
    /// The latest reply's calls, until their results come.
    open_calls: HashMap<String, OpenCall>,
}

struct OpenCall {
    call: ToolCall,
    position: u64,
    part: usize,
}

impl Concordance {
    /// Takes the next of the session's active, displayed messages.
    pub fn push(&mut self, message: &MessageRecord) {
        let (position, parts) = (message.position, message.parts.iter().enumerate());
        match message.role() {
            // Nothing in a schedule's turn is evidence, but the model has read it.
            Role::Assistant if message.automatic => {}
            _ if message.automatic => {
                self.read(&Part::joined_text(&message.parts), |seen| seen.in_result = true)
            }
            Role::User => {
                let text = Part::joined_text(&message.parts);
                self.read(&text, |seen| seen.by_user = true);
                self.passages.insert(Passage { position, part: 0, source: Source::User }, &text);
            }
            Role::Assistant => {
                let calls = parts.filter_map(|(index, part)| {
                    let call = part.as_tool_call()?.clone();
                    Some((call.call_id.clone(), OpenCall { call, position, part: index }))
                });
                self.open_calls = calls.collect();
            }
            Role::Tool | Role::Unspecified => {
                for (index, part) in parts {
                    let Some(result) = part.as_tool_result() else { continue };
                    self.push_result(
                        result,
                        Passage { position, part: index, source: Source::ToolResult },
                    );
                }
            }
        }
    }

    /// Whether an attachment is text that it has not been given yet.
    pub fn lacks(&self, file: &Attachment) -> bool {
        !file.is_image() && !self.files.contains(&Fingerprint::of(&file.sha256))
    }

    /// Goes on with a file that the last message has attached.
    pub fn begin_file(mut self, file: &Attachment) -> FileReader {
        self.files.insert(Fingerprint::of(&file.sha256));
        let large = usize::try_from(file.size).ok().filter(|size| *size > LARGE_FILE_BYTES);
        let sieve = large.map(|size| Sieve::new(size / 2));
        FileReader { concordance: self, sieve, pieces: Pieces::default() }
    }

    /// About how much memory it holds.
    pub fn bytes(&self) -> usize {
        self.words.capacity() * size_of::<(Fingerprint, Seen)>()
            + self.backing_calls.capacity() * size_of::<(Fingerprint, Passage)>()
            + self.secrets.bytes()
            + self.passages.bytes()
            + self.large_files.iter().map(Sieve::bytes).sum::<usize>()
    }

    /// Makes room for the next stretch of a very long conversation. An inquiry has to consult each stretch.
    pub fn clear(&mut self) {
        *self = Self { open_calls: take(&mut self.open_calls), ..Self::default() };
    }

    pub(super) fn seen(&self, root: &str) -> Seen {
        let root = Fingerprint::of(root);
        let seen = self.words.get(&root).copied().unwrap_or_default();
        Seen { in_result: seen.in_result || any_holds(&self.large_files, root), ..seen }
    }

    pub(super) fn backing_call(&self, root: &str) -> Option<Passage> {
        self.backing_calls.get(&Fingerprint::of(root)).copied()
    }

    pub(super) fn gives_a_secret_in(&self, text: &str) -> bool {
        self.secrets.any_in(text)
    }

    /// Oldest first.
    pub(super) fn that_may_hold(&self, quote: &Quote) -> Vec<Passage> {
        self.passages.that_may_hold(quote)
    }

    fn push_result(&mut self, result: &ToolResult, passage: Passage) {
        let open = self.open_calls.remove(&result.call_id);
        let tool = open.as_ref().map_or("", |open| &open.call.name);
        if OWN_TOOLS.contains(&tool) {
            return;
        }
        if !HEARSAY_TOOLS.contains(&tool) {
            if let Some(OpenCall { call, position, part }) = open {
                let passage = Passage { position, part, source: Source::of_call(result) };
                self.push_call(&plain_arguments(&call.arguments), passage);
            }
            self.passages.insert(passage, &result.text);
        }
        self.read(&result.text, |seen| seen.in_result = true);
    }

    fn push_call(&mut self, arguments: &str, passage: Passage) {
        let worked = passage.source == Source::WorkedCall;
        let can_back = worked && !holds_secret(arguments);
        each_word(arguments, |word| {
            let root = Fingerprint::of(word.root());
            let seen = self.words.entry(root).or_default();
            seen.in_failed_call |= !worked;
            seen.in_worked_call |= worked;
            seen.agents_own |= worked && !seen.in_result && !any_holds(&self.large_files, root);
            if can_back && !seen.by_user {
                self.backing_calls.insert(root, passage);
            }
        });
        self.secrets.gather(arguments);
        self.passages.insert(passage, arguments);
    }

    fn read(&mut self, text: &str, note: impl Fn(&mut Seen)) {
        each_word(text, |word| note(self.words.entry(Fingerprint::of(word.root())).or_default()));
        self.secrets.gather(text);
    }

    /// An attached file is no more the user's word than a tool's result is.
    fn read_file(&mut self, text: &str, sieve: Option<&mut Sieve>) {
        let Some(sieve) = sieve else { return self.read(text, |seen| seen.in_result = true) };
        each_word(text, |word| sieve.insert(Fingerprint::of(word.root())));
        self.secrets.gather(text);
    }
}

/// A concordance that is in the middle of a file.
pub struct FileReader {
    concordance: Concordance,
    /// A large file's.
    sieve: Option<Sieve>,
    pieces: Pieces,
}

impl FileReader {
    /// Takes the file's next bytes, which may end anywhere.
    pub fn push(&mut self, data: &[u8]) {
        self.pieces.push(data, |piece| self.concordance.read_file(piece, self.sieve.as_mut()));
    }

    pub fn finish(self) -> Concordance {
        let Self { mut concordance, mut sieve, pieces } = self;
        concordance.read_file(&pieces.finish(), sieve.as_mut());
        concordance.large_files.extend(sieve);
        concordance
    }
}

fn any_holds(files: &[Sieve], root: Fingerprint) -> bool {
    files.iter().any(|file| file.may_hold(root))
}
