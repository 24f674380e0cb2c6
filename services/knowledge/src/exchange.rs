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
    pub is_rewound: bool,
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

    /// What is kept of a forgotten session that began with this and ended with `last`. One exchange in common proves no copy.
    pub fn forgotten_through(self, last: Self) -> i64 {
        shortened(Sha256::new_with_prefix(
            [self.hash, last.hash].map(i64::to_be_bytes).as_flattened(),
        ))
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
    is_rewound: bool,
    hash: Sha256,
    has_reply: bool,
    /// A reply that was cut short. It counts only if no other takes its place.
    cut: String,
}

impl Open {
    fn add(&mut self, text: &str) {
        text.split_whitespace().for_each(|word| self.hash.update(word));
    }

    fn add_reply(&mut self, text: &str) {
        self.add(text);
        self.has_reply |= !text.trim().is_empty();
    }
}

impl Exchanges {
    pub fn push(&mut self, row: &MessageRecord) {
        let (place, is_rewound) = (self.rows, row.rewound_by.is_some());
        self.rows += 1;
        if row.visibility() != Visibility::Normal || row.role() == Role::Tool {
            return;
        }
        let text = Part::joined_text(&row.parts);
        if row.role() == Role::User {
            self.close();
            if text.len() >= MIN_BYTES || text.split_whitespace().count() >= MIN_WORDS {
                let open = Open {
                    place,
                    is_rewound,
                    hash: Sha256::new(),
                    has_reply: false,
                    cut: String::new(),
                };
                self.open.insert(open).add(&text);
            }
        } else if let Some(open) = self.open.as_mut().filter(|open| open.is_rewound == is_rewound) {
            open.cut.clear();
            if row.interrupted { open.cut = text } else { open.add_reply(&text) }
        }
    }

    pub fn finish(mut self) -> Vec<Exchange> {
        self.close();
        self.found
    }

    fn close(&mut self) {
        let Some(mut open) = self.open.take() else { return };
        let cut = std::mem::take(&mut open.cut);
        open.add_reply(&cut);
        let Open { place, is_rewound, hash, has_reply, .. } = open;
        self.found.extend(has_reply.then(|| Exchange { place, is_rewound, hash: shortened(hash) }));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn row(role: Role, text: &str) -> MessageRecord {
        let (role, visibility) = (role.into(), Visibility::Normal.into());
        MessageRecord { role, visibility, parts: vec![Part::text(text)], ..Default::default() }
    }

    fn hashes(rows: &[(Role, &str)]) -> Vec<i64> {
        let mut exchanges = Exchanges::default();
        rows.iter().for_each(|(role, text)| exchanges.push(&row(*role, text)));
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
    fn a_reply_that_another_has_replaced_is_no_part_of_its_exchange() {
        let reply = |text: &str| row(Role::Assistant, text);
        let mut exchanges = Exchanges::default();
        for row in [
            row(Role::User, "I keep bees"),
            MessageRecord { rewound_by: Some("retry".into()), ..reply("Wasps?") },
            MessageRecord { interrupted: true, ..reply("Go") },
            reply("Good."),
        ] {
            exchanges.push(&row);
        }
        assert_eq!(
            [exchanges.finish()[0].forgotten()],
            *hashes(&[(Role::User, "I keep bees"), (Role::Assistant, "Good.")])
        );
    }

    #[test]
    fn a_greeting_or_a_prompt_alone_is_no_exchange() {
        assert!(
            hashes(&[(Role::User, "Hi"), (Role::Assistant, "Hello!"), (Role::User, "I keep bees")])
                .is_empty()
        );
    }
}
