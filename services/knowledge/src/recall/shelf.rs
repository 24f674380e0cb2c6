//! An index of passages in memory. It holds keys and vectors, and no text.

use std::collections::{BTreeSet, HashMap};

use super::{
    Bag, Vector,
    keys::{Key, Language},
};

/// A posting has a passage's place above so many bits, and below them how often it has the key.
const COUNT_BITS: u32 = 4;

/// The share of its words that a message lends to the next on each side, and to the one beyond. An answer often has
/// none of the words of its question.
const LOANS: [f32; 2] = [0.5, 0.25];

/// Where a passage is on its shelf.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Place(pub(super) u32);

pub struct Passage<T> {
    /// Where its text is to be found.
    pub origin: T,
    /// The same for passages of which one hit is enough, such as a message and a fork's copy of it.
    pub identity: u64,
    /// No one session may take all of the hits.
    pub session: Option<i64>,
    pub vector: Option<Vector>,
}

/// What scoring by words needs of a passage. A query reads many, so they are small and kept apart from the passages.
#[derive(Clone, Copy)]
pub(super) struct Slot {
    length: f32,
    /// Its length with what it borrows. `None` once it is removed.
    pub(super) extent: Option<f32>,
    /// The messages before and after it.
    neighbours: [Option<Place>; 2],
}

pub struct Shelf<T> {
    /// By place. `None` once it is removed.
    pub(super) passages: Vec<Option<Passage<T>>>,
    pub(super) slots: Vec<Slot>,
    postings: HashMap<Key, Vec<u32>>,
    pub(super) languages: BTreeSet<Language>,
    /// The sum of the slots' extents. They are whole quarters, so it is exact in whatever order it was made.
    extent: f64,
    removed: usize,
    without_vectors: usize,
    bytes: usize,
}

impl<T> Default for Shelf<T> {
    fn default() -> Self {
        Self {
            passages: Vec::new(),
            slots: Vec::new(),
            postings: HashMap::new(),
            languages: BTreeSet::new(),
            extent: 0.0,
            removed: 0,
            without_vectors: 0,
            bytes: 0,
        }
    }
}

impl<T> Shelf<T> {
    /// `after` is the message before it, which it lends its words to and borrows from.
    pub fn push(&mut self, passage: Passage<T>, bag: &Bag, after: Option<Place>) -> Place {
        let place = Place(self.slots.len().try_into().unwrap_or(u32::MAX));
        for (key, count) in &bag.counts {
            let postings = self.postings.entry(*key).or_insert_with(|| {
                self.bytes += size_of::<(Key, Vec<u32>)>() * 2;
                Vec::new()
            });
            if postings.len() == postings.capacity() {
                // Doubling would leave a third of the largest part of an index unused.
                postings.reserve_exact(postings.len() / 4 + 2);
            }
            postings.push(place.0 << COUNT_BITS | (*count).min((1 << COUNT_BITS) - 1));
        }
        self.languages.insert(bag.language);
        self.without_vectors += usize::from(passage.vector.is_none());
        let vector = passage.vector.as_ref().map_or(0, Vector::bytes);
        self.bytes +=
            size_of::<(Passage<T>, Slot)>() + bag.counts.len() * size_of::<u32>() + vector;
        self.passages.push(Some(passage));
        self.link(place, bag.length as f32, after);
        place
    }

    fn link(&mut self, place: Place, length: f32, after: Option<Place>) {
        let own = place.0 as usize;
        self.slots.push(Slot { length, extent: Some(0.0), neighbours: [after, None] });
        self.lengthen(own, length);
        if let Some(before) = after {
            self.slots[before.0 as usize].neighbours[1] = Some(place);
        }
        let mut near = Vec::new();
        self.around(own, |other, loan| near.push((other, loan)));
        for (other, loan) in near {
            self.lengthen(own, loan * self.slots[other].length);
            self.lengthen(other, loan * length);
        }
    }

    fn lengthen(&mut self, slot: usize, words: f32) {
        if let Some(extent) = &mut self.slots[slot].extent {
            *extent += words;
            self.extent += f64::from(words);
        }
    }

    /// Its neighbours must go too.
    pub fn remove(&mut self, place: Place) {
        if let Some(passage) = self.passages[place.0 as usize].take() {
            self.removed += 1;
            self.without_vectors -= usize::from(passage.vector.is_none());
            self.extent -= self.slots[place.0 as usize].extent.take().map_or(0.0, f64::from);
        }
    }

    pub fn get(&self, place: Place) -> Option<&Passage<T>> {
        self.passages.get(place.0 as usize)?.as_ref()
    }

    pub fn passages(&self) -> impl Iterator<Item = &Passage<T>> {
        self.passages.iter().flatten()
    }

    pub fn set_vector(&mut self, place: Place, vector: Vector) {
        if let Some(passage) = &mut self.passages[place.0 as usize] {
            if passage.vector.is_none() {
                self.bytes += vector.bytes();
                self.without_vectors -= 1;
            }
            passage.vector = Some(vector);
        }
    }

    /// How many of its passages have no vector.
    pub fn without_vectors(&self) -> usize {
        self.without_vectors
    }

    /// How many passages it has.
    pub(super) fn count(&self) -> usize {
        self.slots.len() - self.removed
    }

    pub(super) fn mean_extent(&self) -> f64 {
        self.extent / self.count().max(1) as f64
    }

    /// About how much memory it holds.
    pub fn bytes(&self) -> usize {
        self.bytes
    }

    /// Whether so much has been removed that it had better be made anew.
    pub fn is_worn(&self) -> bool {
        self.removed > self.slots.len() / 2 + 1000
    }

    /// Visits the slots that one shares words with, each with the share.
    pub(super) fn around(&self, slot: usize, mut visit: impl FnMut(usize, f32)) {
        for side in [0, 1] {
            let mut reached = slot;
            for loan in LOANS {
                let Some(next) = self.slots[reached].neighbours[side] else { break };
                reached = next.0 as usize;
                visit(reached, loan);
            }
        }
    }

    /// The index of each slot that has had a key, and how often.
    pub(super) fn having(&self, key: Key) -> impl Iterator<Item = (usize, u8)> {
        let postings = self.postings.get(&key).into_iter().flatten();
        postings
            .map(|posting| ((posting >> COUNT_BITS) as usize, (posting % (1 << COUNT_BITS)) as u8))
    }
}
