//! The newest part of a session's display. It only ever holds what the server displayed at one moment.

use crate::v1::{event::Kind, *};

#[derive(Clone, Debug, Default)]
pub(super) struct Transcript {
    pub(super) messages: Vec<Message>,
    pub(super) older_token: String,
    /// The events as of which the newest page was read, and `messages` holds.
    paged_at: u64,
    holds_at: Option<u64>,
    /// The newest event that is known to exist and could not be applied.
    wanted: u64,
}

impl Transcript {
    pub(super) fn is_stale(&self) -> bool {
        self.holds_at.is_none_or(|seq| seq < self.wanted)
    }

    pub(super) fn want(&mut self, seq: u64) {
        self.wanted = self.wanted.max(seq);
    }

    pub(super) fn follow(&mut self, event: &Event) {
        let is_rewrite = matches!(&event.kind, Some(Kind::HistoryChanged(change)) if change.cause() != HistoryCause::Compaction);
        if is_rewrite || self.holds_at.and_then(|seq| seq.checked_add(1)) != Some(event.seq) {
            return self.want(event.seq);
        }
        self.holds_at = Some(event.seq);
        if let Some(Kind::MessageAdded(message)) = &event.kind
            && message.visibility() == Visibility::Normal
        {
            self.messages.push(message.clone());
        }
    }

    pub(super) fn take_newest(&mut self, page: ListMessagesResponse) {
        if self.holds_at.is_some_and(|seq| seq > page.event_seq) {
            return;
        }
        // History is only ever cut from its end, so what came before a message that is still there is too.
        let oldest = page.messages.last().filter(|_| !page.next_page_token.is_empty());
        let place = oldest.and_then(|oldest| {
            self.messages.iter().rposition(|own| own.message_id == oldest.message_id)
        });
        if place.is_none() {
            self.older_token = page.next_page_token;
        }
        self.messages.truncate(place.unwrap_or(0));
        self.messages.extend(page.messages.into_iter().rev());
        (self.paged_at, self.holds_at) = (page.event_seq, Some(page.event_seq));
    }

    pub(super) fn take_older(&mut self, token: &str, page: ListMessagesResponse) {
        let fits = self.holds_at.is_some_and(|seq| (self.paged_at..=seq).contains(&page.event_seq));
        if fits && !token.is_empty() && token == self.older_token {
            self.older_token = page.next_page_token;
            self.messages.splice(..0, page.messages.into_iter().rev());
        }
    }
}
