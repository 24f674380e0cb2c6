//! Knows a prompt with its reply again in any copy, whatever that copy's ids, dates and white space.
//!
//! The reply is part of the hash, so the same prompt in another conversation is no copy, and a hash confirms no guess at
//! a prompt alone.

use afterword_proto::{
    internal::v1::MessageRecord,
    v1::{Part, Role, Visibility},
};
use sha2::{Digest, Sha256};

use crate::index::shortened;

/// Many conversations share a shorter prompt, such as a greeting, and its reply too.
const MIN_WORDS: usize = 3;
/// For a script without spaces.
const MIN_BYTES: usize = 20;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Exchange {
    /// Its prompt's among the rows that were read, from 0.
    pub place: usize,
    hash: i64,
}

impl Exchange {
    /// What is kept of it if its session is deleted to be forgotten.
    pub fn forgotten(self) -> i64 {
        self.hash
    }

    /// What is kept of it if an item that it taught is erased.
    pub fn unlearned(self) -> i64 {
        !self.hash
    }
}

/// Takes a conversation's rows in order.
#[derive(Default)]
pub struct Exchanges {
    found: Vec<Exchange>,
    rows: usize,
    open: Option<Open>,
}

struct Open {
    place: usize,
    hash: Sha256,
    has_reply: bool,
}

impl Exchanges {
    pub fn push(&mut self, row: &MessageRecord) {
        let place = self.rows;
        self.rows += 1;
        if row.visibility() != Visibility::Normal || row.role() == Role::Tool {
            return;
        }
        let text = Part::joined_text(&row.parts);
        if row.role() == Role::User {
            self.close();
            let is_telling =
                text.len() >= MIN_BYTES || text.split_whitespace().count() >= MIN_WORDS;
            self.open = is_telling.then(|| Open { place, hash: Sha256::new(), has_reply: false });
        }
        if let Some(open) = &mut self.open {
            text.split_whitespace().for_each(|word| open.hash.update(word));
            open.has_reply |= row.role() == Role::Assistant && !text.trim().is_empty();
        }
    }

    pub fn finish(mut self) -> Vec<Exchange> {
        self.close();
        self.found
    }

    fn close(&mut self) {
        let answered = self.open.take().filter(|open| open.has_reply);
        self.found.extend(
            answered.map(|Open { place, hash, .. }| Exchange { place, hash: shortened(hash) }),
        );
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn hashes(rows: &[(Role, &str)]) -> Vec<i64> {
        let mut exchanges = Exchanges::default();
        for (role, text) in rows {
            let (role, visibility) = ((*role).into(), Visibility::Normal.into());
            exchanges.push(&MessageRecord {
                role,
                visibility,
                parts: vec![Part::text(*text)],
                ..Default::default()
            });
        }
        exchanges.finish().into_iter().map(Exchange::forgotten).collect()
    }

    #[test]
    fn a_chat_apps_copy_of_a_turn_is_the_same_exchange() {
        use Role::{Assistant, Tool, User};
        let stored = hashes(&[
            (User, "I keep bees"),
            (Assistant, "Let me see."),
            (Tool, "x"),
            (Assistant, "Good."),
        ]);
        assert_eq!(stored.len(), 1);
        assert_eq!(
            hashes(&[(User, " I keep bees\n"), (Assistant, "Let me see.\n\nGood.")]),
            stored
        );
        assert_ne!(hashes(&[(User, "I keep bees"), (Assistant, "Good.")]), stored);
    }

    #[test]
    fn a_greeting_or_a_prompt_alone_is_no_exchange() {
        assert!(
            hashes(&[(Role::User, "Hi"), (Role::Assistant, "Hello!"), (Role::User, "I keep bees")])
                .is_empty()
        );
    }
}
