//! Finds the few passages of a conversation that can hold a quote.
//!
//! Each passage has a sieve of its words and pairs of words. Neighbours share a shelf, with one sieve for them all, so
//! a search looks at the passages of only a few shelves.

use super::sieve::{Fingerprint, Sieve};
use crate::rules::{
    passage::Passage,
    quote::{Folded, Quote},
};

const BITS_PER_KEY: usize = 10;
const SHELF_BYTES: usize = 4 << 10;

#[derive(Default)]
pub(super) struct Passages {
    shelves: Vec<Shelf>,
    bytes: usize,
}

struct Shelf {
    sieve: Sieve,
    /// The bytes of its passages' sieves. Its own is as good as theirs while it is no smaller.
    filled: usize,
    passages: Vec<(Passage, Sieve)>,
}

impl Passages {
    pub(super) fn insert(&mut self, passage: Passage, text: &str) {
        let keys = keys(Folded::new(text).words());
        let mut sieve = Sieve::new((keys.len() * BITS_PER_KEY).div_ceil(8));
        let has_room = |shelf: &mut Shelf| shelf.filled + sieve.bytes() <= SHELF_BYTES;
        let mut shelf = self.shelves.pop_if(has_room).unwrap_or_else(|| {
            self.bytes += SHELF_BYTES;
            Shelf { sieve: Sieve::new(SHELF_BYTES), filled: 0, passages: Vec::new() }
        });
        for key in keys {
            sieve.insert(key);
            shelf.sieve.insert(key);
        }
        self.bytes += size_of::<(Passage, Sieve)>() + sieve.bytes();
        shelf.filled += sieve.bytes();
        shelf.passages.push((passage, sieve));
        self.shelves.push(shelf);
    }

    /// All that have the quote, and seldom another, in the order in which they were inserted.
    pub(super) fn that_may_hold(&self, quote: &Quote) -> Vec<Passage> {
        let keys = keys(quote.folded().words());
        let passes = |sieve: &Sieve| keys.iter().all(|key| sieve.may_hold(*key));
        let shelves = self.shelves.iter().filter(|shelf| passes(&shelf.sieve));
        let passages = shelves.flat_map(|shelf| &shelf.passages);
        passages.filter(|(_, sieve)| passes(sieve)).map(|(passage, _)| *passage).collect()
    }

    pub(super) fn bytes(&self) -> usize {
        self.bytes
    }
}

/// Each distinct word, and each distinct pair of neighbours.
fn keys<'a>(words: impl Iterator<Item = &'a str>) -> Vec<Fingerprint> {
    let (mut keys, mut previous) = (Vec::new(), None);
    for word in words.map(Fingerprint::of) {
        keys.push(word);
        keys.extend(previous.replace(word).map(|previous| Fingerprint::of((previous, word))));
    }
    keys.sort_unstable();
    keys.dedup();
    keys
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, test_runner::RngSeed};

    use super::*;
    use crate::rules::passage::Source;

    fn holding(texts: impl IntoIterator<Item = String>) -> Passages {
        let mut passages = Passages::default();
        for (position, text) in (0..).zip(texts) {
            passages.insert(Passage { position, part: 0, source: Source::User }, &text);
        }
        passages
    }

    #[test]
    fn one_word_tells_a_passage_from_thousands_like_it() {
        let passages = holding((0..5000).map(|number| format!("I own {number} hats.")));
        let found = passages.that_may_hold(&Quote::new("I own 1234 hats").unwrap());
        assert_eq!(found.iter().map(|passage| passage.position).collect::<Vec<_>>(), [1234]);
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), cases: 2000, ..Default::default() })]

        #[test]
        fn no_passage_that_has_the_quote_is_passed_over(
            [before, quote, after] in ["(tea|É|я|台|ก|\u{301}|\u{E31}|ﬁ|7|[ '’`*.,\"]){0,8}"; 3],
        ) {
            let text = format!("{before}{quote}{after}");
            if let Ok(quote) = Quote::new(&quote) && quote.find_in(&text).is_some() {
                prop_assert_eq!(holding([text]).that_may_hold(&quote).len(), 1);
            }
        }
    }
}
