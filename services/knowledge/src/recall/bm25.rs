//! What each passage scores by its words.

use afterword_kit::steps;

use super::{Query, Shelf, keys::Key};

/// BM25's constants. Length counts for less than it usually does, since a longer message mostly says more.
const K1: f32 = 1.2;
const B: f32 = 0.4;

/// By shelf and place. How rare a word is, is judged over all the shelves.
pub(super) fn scores<T>(shelves: &[&Shelf<T>], query: &Query) -> Vec<Vec<f32>> {
    let mut languages: Vec<_> =
        shelves.iter().flat_map(|shelf| &shelf.languages).copied().collect();
    languages.sort();
    languages.dedup();
    let total = shelves.iter().map(|shelf| shelf.count()).sum::<usize>() as f32;
    let mut tallies: Vec<_> = shelves.iter().map(|shelf| Tally::new(shelf)).collect();
    for keys in query.keys(&languages) {
        let having = tallies.iter_mut().map(|tally| tally.count(&keys)).sum::<usize>() as f32;
        let rarity = (1.0 + (total - having + 0.5) / (having + 0.5)).ln();
        tallies.iter_mut().for_each(|tally| tally.score(rarity));
    }
    tallies.into_iter().map(|tally| tally.scores).collect()
}

/// One shelf's scores so far, and how often its passages have the word at hand. All are by slot.
struct Tally<'a, T> {
    shelf: &'a Shelf<T>,
    scores: Vec<f32>,
    /// How much of a word a passage needs for half of all that the word can give. A long one needs more.
    damping: Vec<f32>,
    /// In its own text.
    own: Vec<u8>,
    /// With what it borrows.
    counts: Vec<f32>,
}

impl<'a, T> Tally<'a, T> {
    #[expect(clippy::cast_possible_truncation, reason = "only a sum needs the precision")]
    fn new(shelf: &'a Shelf<T>) -> Self {
        let (mean, slots) = ((shelf.mean_extent() as f32).max(1.0), shelf.slots.len());
        let extents = shelf.slots.iter().map(|slot| slot.extent.unwrap_or(0.0));
        let damping = extents.map(|extent| K1 * (1.0 - B + B * extent / mean)).collect();
        Self {
            shelf,
            scores: vec![0.0; slots],
            damping,
            own: vec![0; slots],
            counts: vec![0.0; slots],
        }
    }

    /// Counts a word that has these keys, and returns how many passages have it or borrow it.
    fn count(&mut self, keys: &[Key]) -> usize {
        let Self { shelf, own, counts, .. } = self;
        steps::take(own.len());
        for (slot, count) in keys.iter().flat_map(|key| shelf.having(*key)) {
            // A text may have the word under two languages, and then the greater count is the word's.
            let more = count.saturating_sub(own[slot]);
            if more > 0 && shelf.slots[slot].extent.is_some() {
                own[slot] = count;
                counts[slot] += f32::from(more);
                shelf.around(slot, |other, loan| counts[other] += loan * f32::from(more));
            }
        }
        own.fill(0);
        counts.iter().filter(|count| **count > 0.0).count()
    }

    /// A pass over all slots is done in vector instructions, and costs less than keeping a list of some.
    fn score(&mut self, rarity: f32) {
        for ((score, count), damping) in
            self.scores.iter_mut().zip(&mut self.counts).zip(&self.damping)
        {
            let count = std::mem::take(count);
            *score += rarity * count * (K1 + 1.0) / (count + damping);
        }
    }
}
