//! What a second opinion is shown: a proposal, the user's message, what that may refer to, and a few items. Pure.
//!
//! Shared words only choose what is shown. All of it is bounded, and none of it is a tool's result.

use std::{cmp::Reverse, collections::HashSet};

use afterword_kit::text::{abridge, cut};
use afterword_proto::{
    internal::v1::{Brief, Candidate, Citation, EditRecord, Item, MessageRecord, Neighbour},
    v1::{EditAction, EditOutcome, EditReason, Evidence, Part, Role},
};

use super::{Draft, claim::Claim, decide::decide, secret::holds_secret};
use crate::{sentences::sentence_indices, words::roots};

/// Of a text on each side of the words that matter in it.
const SURROUNDING_BYTES: usize = 500;
/// Of what a skill gains, and of what it loses. A longer change is shown cut, and left to the user.
pub const MAX_CHANGE_BYTES: usize = 12_000;
const REFERENT_BYTES: usize = 600;
/// A message this short may mean nothing without the reply before it.
pub const FOLLOW_UP_BYTES: usize = 80;
/// How many of each sort of neighbour: stored ones, the draft's own, and those that no longer or not yet stand.
const NEIGHBOURS: usize = 3;

/// The user's message that a proposal rests on, with the exchange before it.
pub struct Scene {
    message: String,
    reply_before: Option<Evidence>,
    message_before: Option<Evidence>,
}

impl Scene {
    /// The most rows that it is made from.
    pub const ROWS: u32 = 16;

    /// `rows` go back from the cited one. `None` if that is not among them, because it has been hidden.
    pub fn new(citation: &Citation, rows: &[MessageRecord]) -> Option<Self> {
        rows.first().filter(|row| row.position == citation.position)?;
        let session_id = &citation.evidence.as_ref()?.session_id;
        let said = |row: &MessageRecord| Evidence {
            session_id: session_id.clone(),
            message_id: row.message_id.clone(),
            quote: Part::joined_text(&row.parts),
            role: row.role,
        };
        let mut texts =
            rows.iter().filter(|row| row.role() != Role::Tool && !row.automatic).map(said);
        let is_users = |text: &Evidence| text.role() == Role::User;
        let message = texts.find(is_users).map(|text| text.quote).unwrap_or_default();
        let (reply_before, message_before) = match texts.find(|text| !text.quote.is_empty()) {
            Some(reply) if !is_users(&reply) => (Some(reply), texts.find(is_users)),
            message => (None, message),
        };
        Some(Self { message, reply_before, message_before })
    }

    /// Adds to a memory's evidence what its quote refers to: an earlier sentence that has more of the memory than the
    /// message has. `current` is the item that the candidate names.
    pub fn add_referent(&self, candidate: &mut Candidate, current: Option<&Item>) {
        let Some(proposal) = &candidate.proposal else { return };
        let removes = proposal.action() == EditAction::Remove;
        let item = if removes { current } else { proposal.item.as_ref() };
        let Some(memory) = item.and_then(Item::as_memory) else { return };
        let claimed = roots(&memory.content);
        let shared = |text: &str| roots(text).intersection(&claimed).count();
        let earlier = self.message_before.iter().chain(&self.reply_before);
        let sentences = earlier
            .flat_map(|text| {
                sentence_indices(&text.quote).map(move |(_, said)| (text, said.trim()))
            })
            .filter(|(_, sentence)| sentence.len() <= REFERENT_BYTES);
        let best = sentences.max_by_key(|(_, sentence)| shared(sentence));
        let Some((text, sentence)) = best.filter(|(_, best)| shared(best) > shared(&self.message))
        else {
            return;
        };
        let quote = if removes || holds_secret(sentence) { "" } else { sentence }.to_owned();
        // The same words elsewhere referred to something else.
        candidate.citations.drain(..candidate.citations.len().saturating_sub(1));
        for citation in &mut candidate.citations {
            citation.referent = Some(Evidence { quote: quote.clone(), ..text.clone() });
        }
    }
}

impl Draft {
    /// Whether a second opinion could change what becomes of a candidate.
    pub fn wants_opinion(&self, candidate: &Candidate) -> bool {
        let decision = decide(candidate, &self.ledger, &self.changeset.session_id);
        let is_new_evidence = |edit: &EditRecord| {
            Some(&edit.edit_id) == decision.repeats.as_ref() && !cites_the_same(candidate, edit)
        };
        candidate.doubt() == EditReason::Unchecked
            && (decision.reason == EditReason::Unchecked
                || self.ledger.edits.iter().any(is_new_evidence))
    }

    /// `nearest` are the keys of stored items, the nearest first. The ledger has to know them.
    pub fn brief(&self, candidate: &Candidate, scene: &Scene, nearest: &[String]) -> Option<Brief> {
        let (proposal, citation) = (candidate.proposal.as_ref()?, candidate.citations.last()?);
        let (item, cited) = (proposal.item.as_ref()?, citation.evidence.as_ref()?);
        let current = self.current(item).filter(|_| proposal.action() != EditAction::Add);
        let Claim { text, old, dropped, is_skill, removes, .. } =
            Claim::new(proposal, current.map(EditRecord::item));
        let (claim, old) = match (is_skill, removes) {
            (_, true) => (String::new(), text),
            (true, false) => (text, dropped),
            (false, false) => (item.gist().to_owned(), old),
        };
        let fit = |text: String| match is_skill {
            true => cut(&text, MAX_CHANGE_BYTES + char::MAX.len_utf8()).to_owned(),
            false => text,
        };
        let earlier = |text: &Option<Evidence>, is_needed: bool| {
            let text = text.as_ref()?;
            match citation.referent.as_ref().filter(|said| said.message_id == text.message_id) {
                Some(referent) => Some(excerpt(&text.quote, &referent.quote)),
                None => (removes || is_needed).then(|| excerpt(&text.quote, "")),
            }
        };
        let is_follow_up = scene.message.len() <= FOLLOW_UP_BYTES;
        Some(Brief {
            action: proposal.action,
            is_skill,
            claim: fit(claim),
            old: fit(old),
            message: excerpt(&scene.message, &cited.quote),
            quote: if cited.role() == Role::User { cited.quote.clone() } else { String::new() },
            reply_before: earlier(&scene.reply_before, is_follow_up).unwrap_or_default(),
            message_before: earlier(&scene.message_before, false).unwrap_or_default(),
            call: if cited.role() == Role::User { String::new() } else { cited.quote.clone() },
            neighbours: match removes || is_skill && current.is_some() {
                true => Vec::new(),
                false => self.neighbours(candidate, item, nearest),
            },
            later_messages: Vec::new(),
        })
    }

    fn neighbours(&self, candidate: &Candidate, item: &Item, nearest: &[String]) -> Vec<Neighbour> {
        let is_other = |edit: &&EditRecord| {
            edit.outcome() != EditOutcome::Refused
                && !edit.removes()
                && !edit.item().is_same(item)
                && edit.item().as_skill().is_some() == item.as_skill().is_some()
        };
        let stored = nearest.iter().filter_map(|key| self.ledger.current_at(key));

        let (claimed, own) = (roots(item.gist()), self.edits().iter().rev());
        let mut own: Vec<_> = own.filter(|edit| edit.current).filter(is_other).collect();
        own.sort_by_cached_key(|edit| {
            Reverse(roots(edit.item().gist()).intersection(&claimed).count())
        });

        // What an earlier review made of the same message, in whatever words, and whatever has become of it.
        let earlier = self.ledger.edits.iter().rev().filter(|edit| {
            edit.changeset_id != self.changeset.changeset_id && cites_the_same(candidate, edit)
        });
        let ended = self.ledger.near(item).into_iter().filter(|edit| !edit.current);
        let past = earlier.chain(ended.filter(|_| item.as_memory().is_some()));

        let project = |item: &Item| item.as_memory().map(|memory| memory.project.clone());
        let mut seen = HashSet::new();
        (stored.filter(is_other).take(NEIGHBOURS))
            .chain(own.into_iter().take(NEIGHBOURS))
            .chain(past.filter(is_other).take(NEIGHBOURS))
            .filter(|edit| seen.insert((edit.item().name(), edit.item().gist())))
            .map(|edit| Neighbour {
                item_key: edit.item().key(),
                text: edit.item().gist().to_owned(),
                // What holds in one project outdates nothing that holds everywhere, nor the other way round.
                may_be_outdated: edit.current
                    && project(item).is_some_and(|own| Some(own) == project(edit.item()))
                    && !cites_the_same(candidate, edit),
            })
            .collect()
    }
}

fn cites_the_same(candidate: &Candidate, edit: &EditRecord) -> bool {
    let message = |cited: &Citation| cited.evidence.as_ref().map(|said| said.message_id.clone());
    let last = candidate.citations.last().and_then(message);
    last.is_some() && edit.citations.iter().any(|cited| message(cited) == last)
}

/// The words in their place, with both ends of what is before and after them: a paste is introduced at one of those.
fn excerpt(text: &str, words: &str) -> String {
    match text.split_once(words).filter(|_| !words.is_empty()) {
        Some((before, after)) => {
            let [before, after] = [before, after].map(|side| abridge(side, SURROUNDING_BYTES));
            format!("{before}{words}{after}")
        }
        None => abridge(text, SURROUNDING_BYTES).into_owned(),
    }
}
