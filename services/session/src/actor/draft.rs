//! A turn's text as it streams: shown at once, and on disk within a second.

use std::time::Duration;

use afterword_kit::text::cut;
use afterword_proto::v1::{Delta, watch_response::Item};
use tokio::time::Instant;

use super::feed::Feed;
use crate::plan::State;

/// No more is shown while text of this age is not on disk.
const MAX_UNSTORED: Duration = Duration::from_secs(1);
/// A checkpoint begins this much sooner, so that the stream need not wait for it.
const HEAD_START: Duration = Duration::from_millis(100);
const MAX_DELTA_BYTES: usize = 1 << 20;

pub(super) enum Streamed {
    Text(String),
    Reasoning(String),
}

/// When the oldest text that no checkpoint holds was shown.
#[derive(Default)]
pub(super) struct Unstored(Option<Instant>);

impl Unstored {
    pub(super) fn checkpoint_at(&self) -> Option<Instant> {
        self.0.map(|since| since + MAX_UNSTORED - HEAD_START)
    }

    /// For a checkpoint that begins. Gives the time until which the stream may go on without it.
    pub(super) fn take(&mut self) -> Option<Instant> {
        self.0.take().map(|since| since + MAX_UNSTORED)
    }

    /// Adds to the draft of the state's turn, and tells the watchers.
    pub(super) fn show(&mut self, streamed: &Streamed, state: &mut State, feed: &mut Feed) {
        let Some(turn) = state.turn_mut() else { return };
        let (draft, item, mut text): (_, fn(Delta) -> Item, &str) = match streamed {
            Streamed::Text(text) => (&mut turn.draft.text, Item::TextDelta, text),
            Streamed::Reasoning(text) => (&mut turn.draft.reasoning, Item::ReasoningDelta, text),
        };
        // A provider that does not really stream sends its whole reply as one delta.
        while !text.is_empty() {
            let piece = cut(text, MAX_DELTA_BYTES);
            let (life, offset) = (&turn.life, draft.len() as u64);
            let (run_id, attempt) = (life.id.to_string(), life.attempt);
            feed.publish(item(Delta { run_id, attempt, offset, text: piece.to_owned() }));
            draft.push_str(piece);
            text = &text[piece.len()..];
        }
        self.0.get_or_insert_with(Instant::now);
    }
}
