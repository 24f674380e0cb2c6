//! Adds messages from elsewhere to a transcript: an import's, or a fork's.

use std::collections::HashSet;

use afterword_kit::{SessionId, new_id};
use afterword_proto::{
    internal::v1::{Blob, MessageRecord},
    v1::{self, Compaction, HistoryCause, SessionUsage},
};

use super::{Change, Tail};
use crate::session::Session;

/// Messages, and what goes with them in a new session. Positions are places in `messages`, from 1.
#[derive(Clone, Default)]
pub(crate) struct Transcript {
    pub(crate) messages: Vec<MessageRecord>,
    /// Oldest first.
    pub(crate) compactions: Vec<Compaction>,
    pub(crate) reset_after: u64,
    pub(crate) reviewed_through: u64,
    /// `None` leaves all of it to explicit reviews.
    pub(crate) automatic_after: Option<u64>,
    pub(crate) created_at: Option<i64>,
    pub(crate) updated_at: Option<i64>,
    pub(crate) pinned: bool,
    pub(crate) archived: bool,
    pub(crate) usage: Option<SessionUsage>,
    pub(crate) origin_session_id: String,
    pub(crate) forgotten_turn_ids: Vec<String>,
    /// More such turns, each by a message of its own, since a turn may not have its id yet.
    pub(crate) forgotten_prompt_ids: HashSet<String>,
}

impl Transcript {
    /// Its messages but for those with these `external_id`s, and the compactions that end at one of them.
    pub(crate) fn without(&self, known: &HashSet<String>) -> Self {
        let is_new = |(_, row): &(u64, &MessageRecord)| {
            !row.external_id.as_ref().is_some_and(|id| known.contains(id))
        };
        let (places, new): (Vec<_>, Vec<_>) = (1..).zip(&self.messages).filter(is_new).unzip();
        let renumber = |place: u64| Some(places.binary_search(&place).ok()? as u64 + 1);
        let compactions = self.compactions.iter().filter_map(|compaction| {
            Some(Compaction {
                through_position: renumber(compaction.through_position)?,
                kept_position: compaction.kept_position.and_then(renumber),
                ..compaction.clone()
            })
        });
        let (messages, compactions) = (new.into_iter().cloned().collect(), compactions.collect());
        Self {
            messages,
            compactions,
            forgotten_prompt_ids: self.forgotten_prompt_ids.clone(),
            ..Self::default()
        }
    }
}

impl Change {
    /// Adds to a session, after hiding what its source has gone back on. It was active when these were said.
    pub(crate) fn extend(&mut self, abandoned: Option<&Tail>, more: Transcript) {
        let Session { updated_at, last_position, .. } = self.state.session;
        let newest = more.messages.iter().map(|row| row.created_at.min(self.now)).max();
        if let Some(tail) = abandoned {
            self.go_back(tail);
        }
        self.import(more.messages);
        self.forget_turns_of(&more.forgotten_prompt_ids);
        for compaction in more.compactions {
            self.record_compaction(Compaction {
                through_position: last_position + compaction.through_position,
                kept_position: compaction.kept_position.map(|place| last_position + place),
                ..compaction
            });
            self.announce(HistoryCause::Compaction);
        }
        self.state.session.updated_at = newest.map_or(updated_at, |at| at.max(updated_at));
    }

    /// Fills a new session.
    pub(crate) fn fill(&mut self, transcript: Transcript) {
        let mut before_reset = transcript.messages;
        let boundary =
            usize::try_from(transcript.reset_after).unwrap_or(usize::MAX).min(before_reset.len());
        let since_reset = before_reset.split_off(boundary);
        if !before_reset.is_empty() {
            self.import(before_reset);
            self.draw_boundary();
        }
        self.import(since_reset);
        transcript
            .compactions
            .into_iter()
            .for_each(|compaction| self.record_compaction(compaction));

        self.commit.forgotten_turn_ids = transcript.forgotten_turn_ids;
        self.forget_turns_of(&transcript.forgotten_prompt_ids);
        let marks = self.state.marks();
        marks.reviewed_through = transcript.reviewed_through;
        marks.automatic_after = transcript.automatic_after.unwrap_or(marks.automatic_after);
        let session = &mut self.state.session;
        session.created_at = transcript.created_at.unwrap_or(self.now);
        session.updated_at = transcript.updated_at.unwrap_or(self.now);
        (session.pinned, session.archived) = (transcript.pinned, transcript.archived);
        (session.usage, session.origin_session_id) =
            (transcript.usage, transcript.origin_session_id);
    }

    fn forget_turns_of(&mut self, message_ids: &HashSet<String>) {
        let rows = self.commit.messages.iter().filter(|row| message_ids.contains(&row.message_id));
        self.commit.forgotten_turn_ids.extend(rows.map(|row| row.turn_id.clone()));
    }

    /// Appends messages, and sorts those that name no turn into turns.
    fn import(&mut self, messages: Vec<MessageRecord>) {
        if messages.is_empty() {
            return;
        }
        self.review_gives_way();
        // A turn that was undone before the import has its own id, and leaves its ordinal to the next.
        let mut rewound_turn = None;
        for message in messages {
            let standing = &self.state.session.standing;
            let (turn_id, turn_ordinal) = match &rewound_turn {
                _ if !message.turn_id.is_empty() => (message.turn_id.clone(), message.turn_ordinal),
                _ if message.starts_turn() => (new_id(), standing.turn_ordinal.saturating_add(1)),
                Some(turn) if message.rewound_by.is_some() => Clone::clone(turn),
                _ => (standing.turn_id.clone(), standing.turn_ordinal),
            };
            rewound_turn = message.rewound_by.as_ref().map(|_| (turn_id.clone(), turn_ordinal));
            self.append(MessageRecord { turn_id, turn_ordinal, ..message });
        }
        self.state.marks().automatic_after = self.state.session.last_position;
        self.drop_automatic_review();
        self.announce(HistoryCause::Import);
    }

    /// Creates a session with this one's launch policy, in this one's commit.
    pub(crate) fn fork(
        &mut self,
        id: SessionId,
        title: String,
        transcript: Transcript,
    ) -> v1::Session {
        let origin = &self.state.session;
        let title = if title.is_empty() { origin.title.clone() } else { title };
        let new = Session::new(id, title, origin.policy.clone(), self.now);
        let mut fork = Self::create(Session { source: origin.source.clone(), ..new }, self.now);
        fork.fill(Transcript { origin_session_id: origin.id.to_string(), ..transcript });
        let tool_set = origin.policy.tool_set.clone().filter(|sha256| !sha256.is_empty());
        fork.commit.blobs.extend(tool_set.map(|sha256| Blob { sha256, data: Vec::new() }));
        let session = fork.session();
        self.fork = Some(Box::new(fork));
        session
    }
}
