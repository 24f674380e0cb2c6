//! Part of a transcript, as read from the store.

use std::sync::Arc;

use afterword_kit::{Error, Head, ProfileName, Reason, Result, SessionId, StoreClient};
use afterword_proto::{
    internal::v1::{KnowledgeStamp, ListMessagesRequest, MessageRecord, NewMessage, Rows, Span},
    v1::{Compaction, RecalledItem, Role},
};
use prost::Message;

use crate::conversation::Said;

const SUMMARY_PREAMBLE: &str = include_str!("../prompts/summary.md");

/// A profile and a session id. One id may exist in two profiles.
pub(crate) type SessionKey = (ProfileName, SessionId);

/// The messages that a model may see, after the summary of any that it no longer does. Clones share them.
#[derive(Clone, Default)]
pub(crate) struct History {
    pub(crate) summary: Option<Arc<Summary>>,
    pub(crate) messages: Arc<Vec<Arc<MessageRecord>>>,
    /// No active message is left out, for a summary or by a reset.
    pub(crate) is_whole: bool,
    pub(crate) bytes: usize,
    /// No row up to this position is wanted.
    pub(crate) after: Option<u64>,
}

pub(crate) struct Summary {
    pub(crate) text: String,
    pub(crate) through_position: u64,
    /// How the model is told: as an exchange of its own, so that no user's message is altered.
    exchange: [NewMessage; 2],
}

impl Summary {
    fn new(compaction: Compaction) -> Arc<Self> {
        let Compaction { summary: text, through_position, .. } = compaction;
        let told = NewMessage::text(Role::User, format!("{SUMMARY_PREAMBLE}\n{text}"));
        Arc::new(Self {
            text,
            through_position,
            exchange: [told, NewMessage::text(Role::Assistant, "Understood.")],
        })
    }
}

impl History {
    pub(crate) fn said(&self) -> impl Iterator<Item = Said<'_>> {
        let summary = self.summary.iter().flat_map(|summary| &summary.exchange).map(Said::from);
        summary.chain(self.messages.iter().map(|message| Said::from(&**message)))
    }

    pub(crate) fn extend(&mut self, messages: Vec<MessageRecord>) {
        self.bytes += messages.iter().map(weight).sum::<usize>();
        if !messages.is_empty() {
            Arc::make_mut(&mut self.messages).extend(messages.into_iter().map(Arc::new));
        }
    }

    /// What is left before a position; `None` if the summary reaches that far.
    pub(crate) fn before(mut self, position: u64) -> Option<Self> {
        if self.summary.as_ref().is_some_and(|summary| summary.through_position >= position) {
            return None;
        }
        let kept = self.messages.partition_point(|message| message.position < position);
        let hidden = Arc::make_mut(&mut self.messages).drain(kept..);
        self.bytes -= hidden.map(|message| weight(&message)).sum::<usize>();
        Some(self)
    }

    /// Drops the prompts at its end, which may have been given their items since they were read.
    pub(crate) fn drop_unanswered(&mut self) {
        while self.messages.last().is_some_and(|last| last.role() == Role::User) {
            self.bytes -=
                Arc::make_mut(&mut self.messages).pop().map_or(0, |prompt| weight(&prompt));
        }
    }

    /// Becomes what the store will give once the last message has these items too.
    pub(crate) fn recollect(&mut self, items: Vec<RecalledItem>) {
        if let Some(prompt) = Arc::make_mut(&mut self.messages).last_mut() {
            self.bytes -= weight(prompt);
            Arc::make_mut(prompt).recalled.extend(items);
            self.bytes += weight(prompt);
        }
    }

    /// Becomes what the store will give once it has this compaction.
    pub(crate) fn compact(&mut self, compaction: Compaction) {
        Arc::make_mut(&mut self.messages).retain(|message| {
            message.position > compaction.through_position
                || message.role() == Role::User
                    && compaction.kept_position.is_some_and(|kept| message.position >= kept)
        });
        self.summary = Some(Summary::new(compaction));
        self.is_whole = false;
    }

    /// Appends the rows after the last one here, and returns the stamp of the profile's knowledge as it was before, and its zone.
    ///
    /// With `at`, it fails unless the session is at that revision. Without, rows may be added meanwhile.
    pub(crate) async fn read_on(
        &mut self,
        store: &StoreClient,
        (profile, session_id): &SessionKey,
        span: Span,
        at: Option<&Head>,
    ) -> Result<(KnowledgeStamp, String)> {
        let (mut began_at, mut stamp) = (None, None);
        loop {
            let request = ListMessagesRequest {
                profile: profile.to_string(),
                session_id: session_id.into(),
                rows: Rows::Model.into(),
                span: span.into(),
                after_position: self.messages.last().map(|message| message.position).or(self.after),
                newest_first: false,
                limit: u32::MAX,
                at: at.map(Into::into),
                with_recalled: span == Span::Context,
            };
            let page =
                store.call(request, |mut c, r| async move { c.list_messages(r).await }).await?;
            let head = Head::from(page.head);
            if !head.extends(began_at.get_or_insert_with(|| head.clone())) {
                let message = "history was changed while it was being read; try again";
                return Err(Error::new(Reason::RevisionConflict, message));
            }
            self.is_whole =
                span == Span::Unspecified || (page.reset_after == 0 && page.compaction.is_none());
            if self.summary.is_none() {
                self.summary = page.compaction.map(Summary::new);
            }
            self.extend(page.messages);
            stamp = stamp.or(page.knowledge);
            if !page.more {
                return Ok((stamp.unwrap_or_default(), page.time_zone));
            }
        }
    }
}

fn weight(message: &MessageRecord) -> usize {
    size_of_val(message) + message.encoded_len()
}
